"""Router interfaces."""

from collections.abc import Sequence
from dataclasses import replace

from stoker.base.values import Json
from stoker.cloud.errors import Unavailable
from stoker.drivers.base import Driver, Impeded, Item, Reading
from stoker.drivers.collection import RestDriver
from stoker.drivers.hot_type import Expansion, ResourceType
from stoker.drivers.marker import Marker
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import GoesWith, used_by
from stoker.schema.properties import (
    PropertyError,
)
from stoker.schema.samples import example_of
from stoker.services.neutron.addresses import subnets_of
from stoker.services.neutron.dialect import NEUTRON
from stoker.services.neutron.properties import id_link
from stoker.services.neutron.router import Router
from stoker.services.neutron.router_ports import (
    ROUTER_OWNERS,
    dependents_of,
    interface_id,
    interface_obstacle,
)

_JOINED = "joined_subnets"  # The subnets that others have put on a port that was added whole.


def _interface(fields: Json, expansion: Expansion) -> Json:
    if ("subnet_id" in fields) == ("port_id" in fields):
        raise PropertyError(["subnet"], "or else port must be given, but not both")
    return fields


class RouterInterface(Driver):
    """Known by its router and subnet, so it is the same one if someone adds it again by hand."""

    name, service = "router interface", NEUTRON
    links = {"fixed_ips.subnet_id": "subnet"}  # Its port shows these.
    synchronous = has_natural_key = exclusive = expendable = True
    hot_types = (
        ResourceType(
            "OS::Neutron::RouterInterface",
            {
                "router": id_link("router", "The router.", required=True, fixed=True),
                "subnet": id_link(
                    "subnet",
                    "The subnet. The router takes its gateway address.",
                    fixed=True,
                    samples=[example_of("subnet"), example_of("subnet", cidr="10.2.0.0/24")],
                ),
                "port": id_link(
                    "port",
                    "A port for the router to use, instead of `subnet`.",
                    fixed=True,
                    sampled_with={"subnet": None},
                ),
            },
            finish=_interface,
            doc="Connects a router to a subnet.",
            example={"router": example_of("router"), "subnet": example_of("subnet")},
        ),
    )
    purge = GoesWith("router", ties=(used_by("subnet", "subnet_id"), used_by("port", "port_id")))
    heat_id = r"(?P<router_id>[^:]+):(?:port_id=(?P<port_id>.+)|(?:subnet_id=)?(?P<subnet_id>.+))"

    @property
    def _routers(self) -> Router:
        return self.peer("router", Router)

    def claims(self, fields: Json) -> set[str]:
        return {f"gateway:{fields.get('subnet_id') or fields['port_id']}"}

    async def owned(self) -> list[Json]:
        return [
            port
            | {"id": interface_id(port["device_id"], subnet), "port_id": port["id"]}
            | {"router_id": port["device_id"], "subnet_id": subnet}
            for port in await self.peer("port", RestDriver).owned()
            if port["device_owner"] in ROUTER_OWNERS
            for subnet in subnets_of(port)
        ]

    def fields_of(self, seen: Json) -> Json:
        """Not its port, which a network's IPv6 subnets share: that would remove them all."""
        return {name: seen[name] for name in ("router_id", "subnet_id") if name in seen}

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        ports = await self._routers.interfaces([item.fields["router_id"] for item in items])
        return [_interfaces(item, ports) for item in items]

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        found = await self.find(items)
        missing = [
            item.seen["port_id"]
            for item, matches in zip(items, found, strict=True)
            if item.seen and not (matches or item.expected_gone)
        ]
        ports = await self.peer("port", RestDriver).fetch(missing, {"id": missing})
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
        await RestDriver.update(
            self.peer("port", RestDriver), _port(item), {"description": description}
        )

    async def mark(self, item: Item) -> None:
        if self.changes(item, item.fields):
            await self.update(item, {})

    async def unmark(self, item: Item) -> None:
        if "port_id" not in item.fields:
            await self.peer("port", RestDriver).unmark(_port(item))

    async def delete(self, item: Item) -> None:
        if joined := _joined(item):
            raise Impeded(*joined)
        await self._change(item, "remove")

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        ports = [item.seen | {"id": item.seen["port_id"]} for item in items]
        dependents = await dependents_of(self.cloud, ports)
        return [
            [each for subnet in subnets_of(port) for each in dependents[port["id"], subnet]]
            + _joined(item)
            for item, port in zip(items, ports, strict=True)
        ]

    def delete_command(self, item: Item) -> str:
        router = item.fields["router_id"]
        subnets = (
            [item.fields["subnet_id"]] if "subnet_id" in item.fields else subnets_of(item.seen)
        )
        return " && ".join(openstack("router remove subnet", router, each) for each in subnets)

    async def _change(self, item: Item, verb: str) -> Json:
        body = {name: value for name, value in item.fields.items() if name != "router_id"}
        router = item.fields["router_id"]
        return await self.cloud.send(
            self._routers.call("PUT", router, f"/{verb}_router_interface", body)
        )


def _interfaces(item: Item, ports: Sequence[Json]) -> list[Json]:
    """Each is its port, with the addresses of this interface only."""
    found = []
    subnet_id, port_id = item.fields.get("subnet_id"), item.fields.get("port_id")
    for port in ports:
        if port["device_id"] != item.fields["router_id"] or port_id not in (None, port["id"]):
            continue
        own = [subnet_id] if subnet_id else subnets_of(item.seen or port)
        if addresses := [each for each in port["fixed_ips"] if each["subnet_id"] in own]:
            view = {"id": interface_id(port["device_id"], own[0]), "port_id": port["id"]}
            if port_id and (joined := [each for each in subnets_of(port) if each not in own]):
                view[_JOINED] = joined
            found.append(port | view | {"fixed_ips": addresses})
    return found


def _joined(item: Item) -> list[Obstacle]:
    """Removing the port would take these off the router too."""
    port = item.seen | {"id": item.seen["port_id"]}
    return [
        replace(
            interface_obstacle(port, each, "shares the router's port"),
            id=interface_id(port["device_id"], each),
            nature=Nature.FOREIGN,
            marker=None,
        )
        for each in item.seen.get(_JOINED, [])
    ]


def _port(interface: Item) -> Item:
    return replace(interface, id=interface.seen["port_id"])
