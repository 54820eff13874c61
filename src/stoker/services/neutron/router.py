"""Routers."""

from collections.abc import Sequence
from typing import Any

from stoker.base.values import Json
from stoker.drivers.base import Driver, Item, Reading
from stoker.drivers.hot_type import ResourceType, same
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Obstacle
from stoker.drivers.purge_rules import Delete
from stoker.schema import coerce
from stoker.schema.properties import (
    Prop,
    Schema,
    link,
)
from stoker.services.neutron.base import NeutronDriver, where
from stoker.services.neutron.dialect import NEUTRON
from stoker.services.neutron.orders import after_subnets
from stoker.services.neutron.properties import (
    AGENTS,
    COMMON,
    ENABLED,
    ZONE_HINTS,
    fixed_ips,
    with_defaults,
)
from stoker.services.neutron.users import (
    ROUTER_OWNERS,
    interface_obstacle,
    interface_pins,
)

_GATEWAY: Schema = {
    "network": link("network", api="network_id", required=True, doc="The external network."),
    "enable_snat": Prop(coerce.boolean, doc="Whether outgoing traffic takes the router's address."),
    "external_fixed_ips": fixed_ips("The router's addresses on that network."),
}
_NEEDS_AGENTS = "the lab runs no L3 agents"


def _external_network(router: Json) -> Any:
    gateway = router.get("external_gateway_info")
    return gateway.get("network_id") if isinstance(gateway, dict) else None


class Router(NeutronDriver):
    name, path, key = "router", "/routers", "router"
    created_after = (after_subnets(_external_network),)
    hot_types = (
        ResourceType(
            "OS::Neutron::Router",
            {
                **COMMON,
                "admin_state_up": ENABLED,
                "external_gateway_info": Prop(
                    keys=_GATEWAY,
                    unset=None,
                    set_by_others=True,
                    doc="Its gateway to an external network.",
                    samples=[{"network": "public", "enable_snat": False}, {"network": "public"}],
                ),
                "distributed": Prop(
                    coerce.boolean,
                    fixed=True,
                    doc="Whether it runs on every compute host.",
                    untested=_NEEDS_AGENTS,
                ),
                "ha": Prop(
                    coerce.boolean,
                    fixed=True,
                    doc="Whether it has standby copies.",
                    untested=_NEEDS_AGENTS,
                ),
                "availability_zone_hints": ZONE_HINTS,
                "l3_agent_id": AGENTS,
                "l3_agent_ids": AGENTS,
            },
            same("status", "external_gateway_info", "name", "admin_state_up", "tenant_id"),
            with_defaults,
            doc="A router between subnets, and to an external network.",
            example={"external_gateway_info": {"network": "public"}},
            can_be_external=True,
        ),
    )
    lookup = Lookup(("neutron.router",))
    purge = Delete()

    async def interfaces(self, router_ids: Sequence[str]) -> list[Json]:
        ports = await where(self.cloud, "/ports", "device_id", router_ids)
        return [port for port in ports if port["device_owner"] in ROUTER_OWNERS]

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        ports = await self.interfaces([item.id for item in items])
        pins = await interface_pins(self.cloud, ports)
        return [
            [
                obstacle
                for port in ports
                if port["device_id"] == item.id
                for obstacle in (
                    *pins.get(port["id"], []),
                    interface_obstacle(port, "is on the router"),
                )
            ]
            for item in items
        ]


class RouterField(Driver):
    """It is only a field of its router, so it is known by what it says."""

    service = NEUTRON
    synchronous = has_natural_key = exclusive = expendable = True

    def identify(self, fields: Json) -> str:
        raise NotImplementedError

    def is_on(self, router: Json, fields: Json) -> bool:
        raise NotImplementedError

    async def _views(self, items: Sequence[Item]) -> list[Json | None]:
        ids = sorted({item.fields["router_id"] for item in items})
        routers = await self.peer("router", Router).fetch(ids, {"id": ids})
        return [
            {"id": self.identify(fields)} if router and self.is_on(router, fields) else None
            for fields in (item.fields for item in items)
            for router in [routers[fields["router_id"]]]
        ]

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        return [*await self._views(items)]

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        return [[view] if view else [] for view in await self._views(items)]

    async def _put(self, item: Item, tail: str, fields: Json) -> list[str]:
        call = self.peer("router", Router).call(
            "PUT", item.fields["router_id"], tail, {"router": fields}
        )
        return [self.identify(item.fields) if "router" in await self.cloud.send(call) else ""]
