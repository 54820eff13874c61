"""Routers, with their interfaces, gateways and routes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from stoker.cloud.errors import Unavailable
from stoker.cloud.services import NEUTRON
from stoker.kinds.base import Impeded, Item, Kind, Reading
from stoker.kinds.collection import Listed
from stoker.kinds.compare import covers
from stoker.kinds.marker import Marker
from stoker.kinds.neutron.base import NeutronKind, where
from stoker.kinds.neutron.users import (
    ROUTER_OWNERS,
    address_obstacle,
    interface_id,
    interface_obstacle,
    interface_pins,
    route_id,
    subnets_of,
)
from stoker.kinds.obstacle import Nature, Obstacle, openstack
from stoker.values import Json


class Router(NeutronKind):
    name, path, key = "router", "/routers", "router"
    fixed = ("distributed", "ha", "availability_zone_hints")
    defaults: ClassVar[dict[str, Any]] = {"tags": [], "external_gateway_info": None}
    links = ("external_gateway_info",)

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


class RouterInterface(Kind):
    """Known by its router and subnet, so it is the same one if someone adds it again by hand."""

    name, service = "router interface", NEUTRON
    fixed = ("router_id", "subnet_id", "port_id")
    links = (*fixed, "fixed_ips")
    synchronous = natural = exclusive = expendable = True

    @property
    def _routers(self) -> Router:
        return self.peer("router", Router)

    def claims(self, fields: Json) -> set[str]:
        return {f"gateway:{fields.get('subnet_id') or fields['port_id']}"}

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        ports = await self._routers.interfaces([item.fields["router_id"] for item in items])
        return [_interfaces(item, ports) for item in items]

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        found = await self.find(items)
        missing = [
            item.seen["port_id"]
            for item, matches in zip(items, found, strict=True)
            if item.seen and not (matches or item.doomed)
        ]
        ports = await self.peer("port", Listed).fetch(missing, {"id": missing})
        still_there = [port for port in ports.values() if port]
        return [
            next(iter(matches or _interfaces(item, still_there)), None)
            for item, matches in zip(items, found, strict=True)
        ]

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        reply = await self._change(item, "add")
        if "subnet_id" not in reply:
            raise Unavailable("Neutron did not say what it had created")
        subnet = item.fields.get("subnet_id") or reply["subnet_id"]
        return [interface_id(item.fields["router_id"], subnet)]

    def changes(self, item: Item, wanted: Json) -> Json:
        # Without a marker on its port, other owners would take it for nobody's.
        return {} if Marker.on(item.seen) or "port_id" in wanted else {"marker": True}

    async def update(self, item: Item, changes: Json) -> None:
        description = item.marker.in_description(item.seen["description"])
        await Listed.update(self.peer("port", Listed), _port(item), {"description": description})

    async def mark(self, item: Item) -> None:
        if self.changes(item, item.fields):
            await self.update(item, {})

    async def unmark(self, item: Item) -> None:
        if "port_id" not in item.fields:
            await self.peer("port", Listed).unmark(_port(item))

    async def delete(self, item: Item) -> None:
        await self._change(item, "remove")

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        ports = [item.seen | {"id": item.seen["port_id"]} for item in items]
        pins = await interface_pins(self.cloud, ports)
        return [pins.get(port["id"], []) for port in ports]

    def delete_command(self, item: Item) -> str:
        return openstack("router remove port", item.fields["router_id"], item.seen["port_id"])

    async def _change(self, item: Item, verb: str) -> Json:
        body = {name: value for name, value in item.fields.items() if name != "router_id"}
        router = item.fields["router_id"]
        return await self.cloud.send(
            self._routers.call("PUT", router, f"/{verb}_router_interface", body)
        )


def _interfaces(item: Item, ports: Sequence[Json]) -> list[Json]:
    return [
        port | {"id": interface_id(port["device_id"], subnet), "port_id": port["id"]}
        for port in ports
        if port["device_id"] == item.fields["router_id"]
        and item.fields.get("port_id") in (None, port["id"])
        and (subnet := item.fields.get("subnet_id") or subnets_of(port)[0]) in subnets_of(port)
    ]


def _port(interface: Item) -> Item:
    return replace(interface, id=interface.seen["port_id"])


class _OnRouter(Kind):
    """It is only a field of its router, so it is known by what it says."""

    service = NEUTRON
    synchronous = natural = exclusive = expendable = True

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


class RouterGateway(_OnRouter):
    name = "router gateway"
    fixed = links = ("router_id", "network_id")

    def identify(self, fields: Json) -> str:
        return f"{fields['router_id']}:{fields['network_id']}"

    def is_on(self, router: Json, fields: Json) -> bool:
        return covers(router["external_gateway_info"], {"network_id": fields["network_id"]})

    def claims(self, fields: Json) -> set[str]:
        return {f"way out:{fields['router_id']}"}

    async def prepare(self, item: Item) -> Json:
        router = await self.peer("router", Router).one(item.fields["router_id"])
        if router and (other := router["external_gateway_info"]):  # Neutron would just swap it.
            relation = f"has its gateway on network {other['network_id']}"
            command = self.delete_command(item)
            raise Impeded(
                Obstacle.about(router, Nature.FOREIGN, "router", relation=relation, command=command)
            )
        return {}

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        return await self._put(
            item, "", {"external_gateway_info": {"network_id": item.fields["network_id"]}}
        )

    async def delete(self, item: Item) -> None:
        await self._put(item, "", {"external_gateway_info": None})

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        routers = [item.fields["router_id"] for item in items]
        addresses = await where(self.cloud, "/floatingips", "router_id", routers)
        return [
            [
                address_obstacle(address, Nature.FOREIGN, "is routed through the gateway")
                for address in addresses
                if address["router_id"] == router
            ]
            for router in routers
        ]

    def delete_command(self, item: Item) -> str:
        return openstack("router unset --external-gateway", item.fields["router_id"])


def _route_of(fields: Json) -> Json:
    return {name: fields[name] for name in ("destination", "nexthop")}


class Route(_OnRouter):
    name = "route"
    fixed = ("router_id", "destination", "nexthop")
    links = ("router_id",)

    def identify(self, fields: Json) -> str:
        return route_id(fields["router_id"], fields)

    def is_on(self, router: Json, fields: Json) -> bool:
        return any(covers(route, _route_of(fields)) for route in router["routes"])

    def claims(self, fields: Json) -> set[str]:
        return {f"route:{self.identify(fields)}"}

    def summary(self, fields: Json) -> str:
        return "{destination} via {nexthop}".format_map(fields)

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        return await self._put(item, "/add_extraroutes", {"routes": [_route_of(item.fields)]})

    async def delete(self, item: Item) -> None:
        await self._put(item, "/remove_extraroutes", {"routes": [_route_of(item.fields)]})

    def delete_command(self, item: Item) -> str:
        route = "destination={destination},gateway={nexthop}".format_map(item.fields)
        return openstack("router remove route --route", route, item.fields["router_id"])
