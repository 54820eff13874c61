"""A router's ports, and what depends on them.

The IPv6 subnets of one network share a port, so an interface is a router and a subnet, and is never
removed by the id of its port.
"""

from collections import defaultdict
from collections.abc import Sequence

from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.cloud.service import Call
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.services.neutron.addresses import is_within, subnets_of, version_of
from stoker.services.neutron.base import unchanged, where
from stoker.services.neutron.dialect import NEUTRON

ROUTER_OWNERS = (
    "network:router_interface",
    "network:router_interface_distributed",
    "network:ha_router_replicated_interface",
)
# By the ids of a port and a subnet, what Neutron will not cut off by removing that interface.
Dependents = defaultdict[tuple[str, str], list[Obstacle]]


def interface_id(router_id: str, subnet_id: str) -> str:
    return f"{router_id}:subnet_id={subnet_id}"


def route_id(router_id: str, route: Json) -> str:
    return f"{router_id}:{route['destination']}:{route['nexthop']}"


def address_obstacle(address: Json, nature: Nature, relation: str) -> Obstacle:
    body = {"floatingip": {"port_id": None}}
    cut = Call(NEUTRON, "PUT", f"/floatingips/{address['id']}", body, headers=unchanged(address))
    return Obstacle.about(
        address,
        nature,
        "floating ip",
        relation=relation,
        command=openstack("floating ip unset --port", address["id"]),
        remedy=Remedy.cutting("disassociate it", cut),
        optional=nature is Nature.LINK,  # Deleting a port disassociates it anyway.
    )


def interface_obstacle(port: Json, subnet_id: str, relation: str) -> Obstacle:
    router = port["device_id"]
    path = f"/routers/{router}/remove_router_interface"
    # Neutron never mixes IP versions on a port by itself, so that one was added whole.
    is_whole = len(set(map(version_of, port["fixed_ips"]))) > 1
    return Obstacle.about(
        port,
        Nature.PART,
        "router interface",
        id=interface_id(router, subnets_of(port)[0] if is_whole else subnet_id),
        relation=relation,
        command=openstack("router remove subnet", router, subnet_id),
        remedy=Remedy.cutting("delete it", Call(NEUTRON, "PUT", path, {"subnet_id": subnet_id})),
    )


def route_obstacle(router: Json, route: Json, relation: str) -> Obstacle:
    destination, gateway = route["destination"], route["nexthop"]
    path = f"/routers/{router['id']}/remove_extraroutes"
    option = f"destination={destination},gateway={gateway}"
    return Obstacle(
        Nature.PART,
        "route",
        route_id(router["id"], route),
        relation,
        openstack("router remove route --route", option, router["id"]),
        Remedy.cutting("delete it", Call(NEUTRON, "PUT", path, {"router": {"routes": [route]}})),
        name=f"{destination} via {gateway}",
        project=router["project_id"],
    )


async def dependents_of(cloud: Cloud, ports: Sequence[Json]) -> Dependents:
    """The routes and floating IPs that need these router ports."""
    router_ids = [port["device_id"] for port in ports]
    users = [
        (
            router["id"],
            route["nexthop"],
            route_obstacle(router, route, "leads through the router interface"),
        )
        for router in await where(cloud, "/routers", "id", router_ids)
        for route in router.get("routes") or []
    ] + [
        (
            each["router_id"],
            inner,
            address_obstacle(each, Nature.FOREIGN, "is routed through the router interface"),
        )
        for each in await where(cloud, "/floatingips", "router_id", router_ids)
        if (inner := each["fixed_ip_address"])
    ]
    subnet_ids = [each for port in ports for each in subnets_of(port)] if users else []
    found: Dependents = defaultdict(list)
    for subnet in await where(cloud, "/subnets", "id", subnet_ids):
        for port in (port for port in ports if subnet["id"] in subnets_of(port)):
            found[port["id"], subnet["id"]] = [
                obstacle
                for router_id, address, obstacle in users
                if router_id == port["device_id"] and is_within(address, subnet)
            ]
    return found
