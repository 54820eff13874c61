"""Routers and their interfaces."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from stoker.cloud.errors import Unavailable
from stoker.cloud.services import NEUTRON
from stoker.kinds.base import Item, Kind, Reading
from stoker.kinds.collection import Listed
from stoker.kinds.marker import Marker
from stoker.kinds.neutron.base import NeutronKind, where
from stoker.kinds.neutron.users import (
    ROUTER_OWNERS,
    interface_id,
    interface_obstacle,
    interface_pins,
    subnets_of,
)
from stoker.kinds.obstacle import Obstacle, openstack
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
            if item.seen and not (matches or item.deleting)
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
