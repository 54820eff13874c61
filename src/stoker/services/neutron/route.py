"""Static routes of a router."""

from collections.abc import Sequence
from typing import Any

from stoker.base.values import Json, shaping
from stoker.drivers.base import Item
from stoker.drivers.compare import covers
from stoker.drivers.hot_type import Expansion, ResourceType
from stoker.drivers.obstacle import openstack
from stoker.drivers.order import After
from stoker.drivers.purge_rules import GoesWith
from stoker.schema.properties import (
    Prop,
    link,
)
from stoker.schema.samples import example_of
from stoker.services.neutron.properties import SAMPLE_ROUTES, route_keys
from stoker.services.neutron.router import RouterField
from stoker.services.neutron.router_ports import route_id


def _route_of(fields: Json) -> Json:
    return {name: fields[name] for name in ("destination", "nexthop")}


def _route_set(fields: Json, expansion: Expansion) -> Json:
    for route in map(shaping, shaping(fields.get("routes", []))):
        expansion.add_like("route", route, "route", route | {"router_id": fields["router_id"]})
    return {}


def _router(**more: Any) -> Prop:
    # A route needs a router that reaches its next hop, and only one router can be the gateway.
    return link("router", required=True, doc="The router.", samples=[example_of("router")], **more)


_AFTER_INTERFACE = {"depends_on": [example_of("router interface")]}


class Route(RouterField):
    name = "route"
    created_after = tuple(  # The router has to reach the next hop.
        After(kind, "router_id", "router_id", if_unknown=True)
        for kind in ("router interface", "router gateway")
    )
    hot_types = (
        ResourceType(
            "OS::Neutron::ExtraRoute",
            {"router_id": _router(fixed=True), **route_keys(fixed=True)},
            doc="A static route of a router.",
            example={"router_id": example_of("router"), **SAMPLE_ROUTES[0][0], **_AFTER_INTERFACE},
        ),
    )
    purge = GoesWith("router")
    heat_id = r"(?P<router_id>[^:]+):(?P<destination>.+/\d+):(?P<nexthop>.+)"

    def identify(self, fields: Json) -> str:
        return route_id(fields["router_id"], fields)

    def is_on(self, router: Json, fields: Json) -> bool:
        return any(covers(route, _route_of(fields)) for route in router.get("routes") or [])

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


HOT_TYPES = [
    ResourceType(
        "OS::Neutron::ExtraRouteSet",
        {
            "router": _router(api="router_id"),
            "routes": Prop(
                items=Prop(keys=route_keys()),
                doc="The routes. The router's other routes are left alone.",
                samples=SAMPLE_ROUTES,
            ),
        },
        finish=_route_set,
        kind="record",
        doc="Several static routes of a router.",
        example={"router": example_of("router"), "routes": SAMPLE_ROUTES[0], **_AFTER_INTERFACE},
    ),
]
