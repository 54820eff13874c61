"""Routers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.drivers.base import Driver, Item, Located, Reading
from stoker.drivers.description import Chosen, Description, FoundObject
from stoker.drivers.hot_type import ResourceType, same
from stoker.drivers.lookup import Lookup
from stoker.drivers.marker import Marker
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.drivers.purge_rules import Delete
from stoker.schema import coerce
from stoker.schema.properties import (
    Prop,
    Schema,
    link,
)
from stoker.services.neutron.addresses import asked_for, subnets_of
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
from stoker.services.neutron.router_ports import (
    ROUTER_OWNERS,
    dependents_of,
    interface_id,
    interface_obstacle,
    route_id,
    route_obstacle,
)

_GATEWAY: Schema = {
    "network": link("network", api="network_id", required=True, doc="The external network."),
    "enable_snat": Prop(coerce.boolean, doc="Whether outgoing traffic takes the router's address."),
    "external_fixed_ips": fixed_ips(
        "The router's addresses on that network.",
        untested="an address is unique in the whole cloud, which tests share",
    ),
}
_WAY_OUT = "external_gateway_info"
_NEEDS_AGENTS = "the lab runs no L3 agents"


def _external_network(router: Json) -> Any:
    gateway = router.get(_WAY_OUT)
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
    addition_names = ("routes", "interfaces")

    def __init__(self, cloud: Cloud, drivers: Mapping[str, Driver]) -> None:
        super().__init__(cloud, drivers)
        self._resent: set[str] = set()

    async def interfaces(self, router_ids: Sequence[str]) -> list[Json]:
        ports = await where(self.cloud, "/ports", "device_id", router_ids)
        return [port for port in ports if port["device_owner"] in ROUTER_OWNERS]

    def changes(self, item: Item, wanted: Json) -> Json:
        live, sent, gateway = (
            each.get(_WAY_OUT) or {} for each in (item.seen, item.fields, wanted)
        )
        if addresses := gateway.get("external_fixed_ips"):
            shown = asked_for(live.get("external_fixed_ips", []), addresses)
            item = replace(item, seen=item.seen | {_WAY_OUT: live | {"external_fixed_ips": shown}})
        found = super().changes(item, wanted)
        # Only the cloud knows the default of `enable_snat`, so the gateway is sent once without it.
        is_dropped = gateway and "enable_snat" in sent and "enable_snat" not in gateway
        return found | ({_WAY_OUT: gateway} if is_dropped and item.id not in self._resent else {})

    async def update(self, item: Item, changes: Json) -> None:
        await super().update(item, changes)
        if _WAY_OUT in changes:
            self._resent.add(item.id)

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        ports = await self.interfaces([item.id for item in items])
        dependents = await dependents_of(self.cloud, ports)
        found: dict[str, list[Obstacle]] = {item.id: [] for item in items}
        for port, subnet_id, interface in await self._each_interface(ports):
            found[port["device_id"]] += [*dependents[port["id"], subnet_id], interface]
        return [found[item.id] for item in items]

    async def describe(self, found: Located, chosen: Chosen) -> Description:
        described = await super().describe(found, chosen)
        fields = {k: v for k, v in described.fields.items() if v or k not in ("ha", "distributed")}
        if gateway := fields.get(_WAY_OUT):
            snat = {} if gateway.get("enable_snat", True) else {"enable_snat": False}
            fields[_WAY_OUT] = {"network_id": gateway["network_id"]} | snat
        return Description(fields)

    async def parts_of(self, chosen: Chosen) -> list[FoundObject]:
        routers, parts = chosen.of(self.name), []
        ports = await self.interfaces(list(routers))
        subnets = await where(self.cloud, "/subnets", "id", [*chain(*map(subnets_of, ports))])
        gateways = {each["id"]: each["gateway_ip"] for each in subnets}
        for port in ports:
            router = {"router_id": port["device_id"]}
            ends = [{"subnet_id": each["subnet_id"]} for each in port["fixed_ips"]]
            if any(gateways.get(e["subnet_id"]) != e["ip_address"] for e in port["fixed_ips"]):
                parts.append(FoundObject("port", port, {}))
                ends = [{"port_id": port["id"]}]
            for end, subnet_id in zip(ends, subnets_of(port), strict=False):
                seen = {"id": interface_id(port["device_id"], subnet_id)}
                seen["description"] = port.get("description", "")
                parts.append(FoundObject("router interface", seen, router | end))
        return parts + [
            FoundObject(
                "route", {"id": route_id(router_id, route)}, {"router_id": router_id} | route
            )
            for router_id, router in routers.items()
            for route in router.get("routes") or []
        ]

    async def additions(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        found = {item.id: self._added_fields(item) for item in items}
        ports = await self.interfaces(list(found))
        for port, _, interface in await self._each_interface(ports):
            added = replace(interface, prop="interfaces")
            if len(port["fixed_ips"]) > 1:  # A port that a template has added whole is recorded.
                added = replace(added, made_by=(self.ref("port", port["id"]),))
            found[port["device_id"]].append(added)
        return [found[item.id] for item in items]

    async def _each_interface(self, ports: Sequence[Json]) -> list[tuple[Json, str, Obstacle]]:
        """The marker on a shared port speaks for one interface only, so a subnet's own counts."""
        shared = [each for port in ports if len(port["fixed_ips"]) > 1 for each in subnets_of(port)]
        markers = {s["id"]: Marker.on(s) for s in await where(self.cloud, "/subnets", "id", shared)}
        return [
            (port, subnet_id, replace(found, marker=markers.get(subnet_id) or found.marker))
            for port in ports
            for subnet_id in subnets_of(port)
            for found in [interface_obstacle(port, subnet_id, "is on the router")]
        ]

    def _added_fields(self, item: Item) -> list[Obstacle]:
        found = [
            replace(route_obstacle(item.seen, route, "is on the router"), prop="routes")
            for route in item.seen.get("routes") or []
        ]
        if (gateway := item.seen.get(_WAY_OUT)) and not item.fields.get(_WAY_OUT):
            clear = self.call("PUT", item.id, body={"router": {_WAY_OUT: None}})
            added = Obstacle(
                Nature.PART,
                "router gateway",
                f"{item.id}:{gateway['network_id']}",
                "is on the router",
                openstack("router unset --external-gateway", item.id),
                Remedy.cutting("remove it", clear),
                prop=_WAY_OUT,
            )
            found.append(added)
        return found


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
