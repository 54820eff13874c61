"""Subnet pools."""

import ipaddress
from collections.abc import Sequence
from typing import Any

from stoker.base.values import Json, is_known
from stoker.drivers.base import Item, Reading
from stoker.drivers.hot_type import ResourceType, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import Delete, is_shared
from stoker.schema.properties import (
    FLAG,
    TENANT,
    TEXT,
    TEXTS,
    Prop,
    at_least,
)
from stoker.services.neutron.base import NeutronDriver, where
from stoker.services.neutron.properties import address_range


def _merged(prefixes: list[str]) -> list[str]:
    ranges: list[Any] = [ipaddress.ip_network(prefix, strict=False) for prefix in prefixes]
    return [str(each) for each in ipaddress.collapse_addresses(ranges)]


_LENGTH = at_least(0)


class SubnetPool(NeutronDriver):
    name, path, key = "subnet pool", "/subnetpools", "subnetpool"
    fixed = ("shared",)
    defaults = {"tags": [], "address_scope_id": None}
    hot_types = (
        ResourceType(
            "OS::Neutron::SubnetPool",
            {
                "name": TEXT,
                "tags": TEXTS,
                "tenant_id": TENANT,
                "prefixes": Prop(items=Prop(address_range), required=True),
                "address_scope": Prop(api="address_scope_id", names="address scope"),
                **dict.fromkeys(
                    ("default_quota", "default_prefixlen", "min_prefixlen", "max_prefixlen"),
                    _LENGTH,
                ),
                "is_default": FLAG,
                "shared": FLAG,
            },
            finish=with_name,
            can_be_external=True,
        ),
    )
    lookup = Lookup(("neutron.subnetpool",))
    purge = Delete(unless=is_shared)
    is_optional = True

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        lengths = ("default_prefixlen", "min_prefixlen", "max_prefixlen")  # Shown as strings.
        return [
            pool | {name: int(pool[name]) for name in lengths} if isinstance(pool, dict) else pool
            for pool in await super().read(items)
        ]

    def changes(self, item: Item, wanted: Json) -> Json:
        # Neutron joins prefixes that touch.
        return super().changes(item, wanted | {"prefixes": _merged(wanted["prefixes"])})

    def forcing(self, sent: Json, wanted: Json) -> list[str]:
        old, new = sent["prefixes"], wanted["prefixes"]
        try:
            grows = is_known(new) and _merged([*old, *new]) == _merged(new)
        except TypeError:  # They are of the other IP version.
            grows = False
        return super().forcing(sent, wanted) + ["prefixes"] * (not grows)

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        subnets = await where(self.cloud, "/subnets", "subnetpool_id", [item.id for item in items])
        return [
            [
                Obstacle.about(
                    subnet,
                    Nature.FOREIGN,
                    "subnet",
                    relation="has its addresses from the pool",
                    command=openstack("subnet delete", subnet["id"]),
                )
                for subnet in subnets
                if subnet["subnetpool_id"] == item.id
            ]
            for item in items
        ]
