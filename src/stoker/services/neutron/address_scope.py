"""Address scopes."""

from collections.abc import Sequence

from stoker.base.values import Json
from stoker.drivers.base import Item
from stoker.drivers.collection import BrieflyMarkedDriver
from stoker.drivers.hot_type import ResourceType, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import Delete, is_shared
from stoker.schema import coerce
from stoker.schema.properties import Prop, flag
from stoker.services.neutron.base import where
from stoker.services.neutron.dialect import NEUTRON
from stoker.services.neutron.properties import NAME, PROJECT


class AddressScope(BrieflyMarkedDriver):
    name, path, key = "address scope", "/address-scopes", "address_scope"
    service = NEUTRON
    synchronous = is_optional = True
    hot_types = (
        ResourceType(
            "OS::Neutron::AddressScope",
            {
                "name": NAME,
                "tenant_id": PROJECT,
                "ip_version": Prop(
                    coerce.integer, choices=(4, 6), default=4, fixed=True, doc="Its IP version."
                ),
                "shared": flag(
                    False,
                    doc="Whether every project may use it.",
                    on_change="replaces, if it stops being shared",
                ),
            },
            finish=with_name,
            doc="A set of subnet pools whose ranges must not overlap.",
            example={},
            can_be_external=True,
        ),
    )
    lookup = Lookup(("neutron.address_scope",))
    purge = Delete(unless=is_shared)

    def forcing(self, sent: Json, wanted: Json) -> list[str]:
        is_unshared = bool(sent.get("shared")) and not wanted["shared"]
        return super().forcing(sent, wanted) + ["shared"] * is_unshared

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        pools = await where(self.cloud, "/subnetpools", "address_scope_id", [i.id for i in items])
        return [
            [
                Obstacle.about(
                    pool,
                    Nature.FOREIGN,
                    "subnet pool",
                    relation="is in the scope",
                    command=openstack("subnet pool set --no-address-scope", pool["id"]),
                )
                for pool in pools
                if pool["address_scope_id"] == item.id
            ]
            for item in items
        ]
