"""Pool members."""

from collections.abc import Sequence

from stoker.base.values import Json
from stoker.cloud.errors import Refused
from stoker.cloud.service import Call
from stoker.drivers.base import Item
from stoker.drivers.compare import canonical
from stoker.drivers.hot_type import ResourceType
from stoker.schema.properties import TEXT, Prop, between, formatted, link
from stoker.schema.samples import example_of
from stoker.services.octavia.children import Grandchild
from stoker.services.octavia.dialect import OCTAVIA
from stoker.services.octavia.properties import ADMIN_STATE, POOL

_ADDRESSES = ["192.0.2.11", "192.0.2.12"]


def _endpoint(member: Json) -> str:
    return f"{canonical(member['address'])}:{member['protocol_port']}"


class Member(Grandchild):
    name, path, key = "member", "/lbaas/pools/{}/members", "member"
    parent, cli = "pool_id", "loadbalancer member"
    shareable = True
    pace = 2.0
    bulk_size = 100
    hot_types = (
        ResourceType(
            "OS::Octavia::PoolMember",
            {
                "pool": POOL,
                "address": formatted(
                    "ip_addr",
                    required=True,
                    fixed=True,
                    samples=_ADDRESSES,
                    doc="The address that requests are sent to.",
                ),
                "protocol_port": between(
                    1, 65535, required=True, fixed=True, doc="The port that requests are sent to."
                ),
                "subnet": link(
                    "subnet",
                    api="subnet_id",
                    fixed=True,
                    doc="The subnet through which it is reached. By default, the load balancer's.",
                ),
                "weight": between(0, 256, default=1, doc="Its relative share of the requests."),
                "monitor_address": formatted(
                    "ip_addr",
                    unset=None,
                    samples=_ADDRESSES,
                    doc="Another address for the health checks.",
                ),
                "monitor_port": between(
                    1, 65535, unset=None, doc="Another port for the health checks."
                ),
                "admin_state_up": ADMIN_STATE,
                "tags": Prop(items=TEXT, unset=[], doc="Its tags. Those that others add stay."),
            },
            doc="An address and port to which a pool sends requests.",
            example={"pool": example_of("pool"), "address": "192.0.2.10", "protocol_port": 80},
            aliases=("OS::Neutron::LBaaS::PoolMember",),
        ),
    )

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
        # Unlike a single create, a batch overwrites an existing member with the same endpoint.
        if len(set(endpoints)) < len(endpoints):
            raise Refused(OCTAVIA.name, 409, "the pool has such a member already")
        body = {"members": [self.body(item) for item in items]}
        await self.cloud.send(
            Call(OCTAVIA, "PUT", self._path(pool), body, {"additive_only": "true"})
        )
        return [""] * len(items)
