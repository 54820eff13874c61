"""Subnet pools."""

import ipaddress
from collections.abc import Mapping, Sequence
from typing import Any

from stoker.base.values import Json, is_known
from stoker.drivers.base import Item, Reading
from stoker.drivers.hot_type import ResourceType, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import Delete, is_shared
from stoker.schema import coerce
from stoker.schema.properties import (
    Prop,
    at_least,
    link,
)
from stoker.services.neutron.addresses import overlap
from stoker.services.neutron.base import NeutronDriver, where
from stoker.services.neutron.properties import (
    NAME,
    PROJECT,
    TAGS,
    address_range,
)

_LENGTHS = ("default_prefixlen", "min_prefixlen", "max_prefixlen")


def _merged(prefixes: list[str]) -> list[str]:
    ranges: list[Any] = [ipaddress.ip_network(prefix, strict=False) for prefix in prefixes]
    return [str(each) for each in ipaddress.collapse_addresses(ranges)]


class SubnetPool(NeutronDriver):
    name, path, key = "subnet pool", "/subnetpools", "subnetpool"
    enforced = (*_LENGTHS, "default_quota")
    hot_types = (
        ResourceType(
            "OS::Neutron::SubnetPool",
            {
                "name": NAME,
                "tags": TAGS,
                "tenant_id": PROJECT,
                "prefixes": Prop(
                    items=Prop(address_range),
                    required=True,
                    doc="The ranges that subnets are taken from.",
                    on_change="replaces, if it shrinks",
                    samples=[["10.16.0.0/16", "10.18.0.0/16"], ["10.16.0.0/14"]],
                ),
                "address_scope": link(
                    "address scope",
                    api="address_scope_id",
                    unset=None,
                    doc="The address scope that it is in.",
                ),
                "default_quota": at_least(
                    0, doc="How many addresses each project may take.", samples=[512, 1024]
                ),
                "default_prefixlen": at_least(
                    0, doc="The prefix length of a subnet that names none.", samples=[24, 25]
                ),
                "min_prefixlen": at_least(
                    0, doc="The shortest prefix that a subnet may have.", samples=[20, 22]
                ),
                "max_prefixlen": at_least(
                    0, doc="The longest prefix that a subnet may have.", samples=[28, 30]
                ),
                "is_default": Prop(
                    coerce.boolean,
                    unset=False,
                    doc="Whether it is the cloud's default pool for its IP version.",
                    untested="there is one default in the whole cloud, which tests share",
                ),
                "shared": Prop(coerce.boolean, fixed=True, doc="Whether every project may use it."),
            },
            finish=with_name,
            doc="A supply of address ranges for subnets.",
            example={"prefixes": ["10.16.0.0/16"], "default_prefixlen": 24},
            can_be_external=True,
        ),
    )
    lookup = Lookup(("neutron.subnetpool",))
    purge = Delete(unless=is_shared)

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        """Neutron shows the lengths as strings."""
        return [
            pool | {name: int(pool[name]) for name in _LENGTHS} if isinstance(pool, dict) else pool
            for pool in await super().read(items)
        ]

    def defaults_for(self, item: Item, wanted: Json) -> Mapping[str, Any]:
        least, most = (64, 128) if ":" in item.seen["prefixes"][0] else (8, 32)
        lengths = wanted.get("min_prefixlen", least), least, most
        # A quota cannot be taken away, but 0 means no limit.
        quota = {"default_quota": 0} if item.seen.get("default_quota") else {}
        return {**self.defaults, **dict(zip(_LENGTHS, lengths, strict=True)), **quota}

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

    def claims(self, fields: Json) -> set[str]:
        return {f"prefixes:{scope}"} if (scope := fields.get("address_scope_id")) else set()

    def conflicts(self, fields: Json, other: Json) -> bool:
        ours, theirs = fields["prefixes"], other.get("prefixes", [])
        return is_known([ours, theirs]) and any(overlap(a, b) for a in ours for b in theirs)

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
