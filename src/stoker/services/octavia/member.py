"""Pool members."""

from collections.abc import Sequence

from stoker.base.values import Json
from stoker.cloud.errors import Refused
from stoker.cloud.service import Call
from stoker.drivers.base import Item
from stoker.drivers.compare import canonical
from stoker.drivers.hot_type import ResourceType
from stoker.drivers.purge_rules import GoesWith
from stoker.schema.properties import (
    ADDRESS,
    ADMIN_STATE,
    TEXTS,
    Prop,
    between,
    formatted,
)
from stoker.services.octavia.children import Grandchild
from stoker.services.octavia.dialect import OCTAVIA
from stoker.services.octavia.properties import POOL, PORT_NUMBER


def _endpoint(member: Json) -> str:
    return f"{canonical(member['address'])}:{member['protocol_port']}"


class Member(Grandchild):
    name, path, key = "member", "/lbaas/pools/{}/members", "member"
    parent, cli = "pool_id", "loadbalancer member"
    fixed = ("pool_id", "address", "protocol_port", "subnet_id")
    defaults = {"tags": [], "monitor_address": None, "monitor_port": None}
    links = {"pool_id": "pool", "subnet_id": "subnet"}
    shareable = True
    pace = 2.0
    bulk_size = 100
    hot_types = (
        ResourceType(
            "OS::Octavia::PoolMember",
            {
                "pool": POOL,
                "address": formatted("ip_addr", required=True),
                "protocol_port": PORT_NUMBER,
                "subnet": Prop(api="subnet_id", names="subnet"),
                "weight": between(0, 256, default=1),
                "monitor_address": ADDRESS,
                "monitor_port": between(1, 65535),
                "admin_state_up": ADMIN_STATE,
                "tags": TEXTS,
            },
            aliases=("OS::Neutron::LBaaS::PoolMember",),
        ),
    )
    purge = GoesWith("load balancer")

    def claims(self, fields: Json) -> set[str]:
        return {f"member:{fields['pool_id']}:{_endpoint(fields)}"}

    def bulk_key(self, fields: Json) -> str:
        return str(fields["pool_id"])

    async def create(self, items: Sequence[Item]) -> list[str]:
        if len(items) == 1:
            return await super().create(items)
        pool = items[0].fields["pool_id"]
        endpoints = [
            _endpoint(m) for m in (*(i.fields for i in items), *(await self.under(pool) or []))
        ]
        if len(set(endpoints)) < len(endpoints):  # The batch would take it over, not refuse.
            raise Refused(OCTAVIA.name, 409, "the pool has such a member already")
        body = {"members": [self.body(item) for item in items]}
        await self.cloud.send(
            Call(OCTAVIA, "PUT", self._path(pool), body, {"additive_only": "true"})
        )
        return [""] * len(items)
