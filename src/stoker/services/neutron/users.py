"""Follows a port to whatever uses it, and says what that means for a delete."""

import ipaddress
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

from stoker.base.ref import Ref
from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.cloud.errors import NoRoute
from stoker.cloud.service import Call
from stoker.drivers.collection import RestDriver
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.services.neutron.base import where
from stoker.services.neutron.dialect import NEUTRON

AUTOMATIC_OWNERS = ("network:dhcp", "network:distributed", "network:floatingip_agent_gateway")
ROUTER_OWNERS = (
    "network:router_interface",
    "network:router_interface_distributed",
    "network:ha_router_replicated_interface",
)
# These come and go with a router's interface, or with a balancer's own port.
_FOLLOWER_OWNERS = ("network:router_centralized_snat", "ovn-lb-hm:distributed")
AMPHORA_PORT = re.compile(r"octavia-lb-(vrrp|member)-")
_BALANCER_PORT = re.compile(r"(?:lb|octavia-lb|ovn-lb-vip)-([0-9a-f-]{36})")


def subnets_of(port: Json) -> list[str]:
    return [address["subnet_id"] for address in port["fixed_ips"]]


def interface_id(router_id: str, subnet_id: str) -> str:
    return f"{router_id}:subnet_id={subnet_id}"


def route_id(router_id: str, route: Json) -> str:
    return f"{router_id}:{route['destination']}:{route['nexthop']}"


def server_of(port: Json) -> str:
    return str(port["device_id"]) if port["device_owner"].startswith("compute:") else ""


def balancer_of(port: Json) -> str:
    # OVN's address ports may have no device, and must not pass for bare ones.
    match = _BALANCER_PORT.fullmatch(port["device_id"] or port["name"])
    return match[1] if match else ""


def _unbind(port: Json) -> Call:
    body = {"port": {"device_id": "", "device_owner": ""}}
    return Call(NEUTRON, "PUT", f"/ports/{port['id']}", body, headers=unchanged(port))


def unchanged(found: Json) -> dict[str, str]:
    """Makes a write fail if anyone has touched the object since we looked."""
    revision = found.get("revision_number")
    return {} if revision is None else {"If-Match": f"revision_number={revision}"}


def address_obstacle(address: Json, nature: Nature, relation: str) -> Obstacle:
    cut = Call(NEUTRON, "PUT", f"/floatingips/{address['id']}", {"floatingip": {"port_id": None}})
    return Obstacle.about(
        address,
        nature,
        "floating ip",
        relation=relation,
        command=openstack("floating ip unset --port", address["id"]),
        remedy=Remedy.cutting("disassociate it", cut),
        optional=nature is Nature.LINK,  # Deleting a port disassociates it anyway.
    )


@dataclass
class PortUsers:
    """What is known of the users of some ports, from a few shared calls."""

    driver: RestDriver
    devices: dict[str, Json | None] = field(default_factory=dict)
    addresses: list[Json] = field(default_factory=list)
    trunks: list[Json] = field(default_factory=list)
    pins: dict[str, list[Obstacle]] = field(default_factory=dict)

    @classmethod
    async def of(cls, driver: RestDriver, ports: Sequence[Json], *, trunks: bool) -> Self:
        cloud = driver.cloud
        users = cls(driver)
        # Another project's server reads as gone, so its ports are not followed.
        ports = [port for port in ports if driver.in_project(port)]
        for name, device_of in (("server", server_of), ("load balancer", balancer_of)):
            users.devices |= await driver.peer(name, RestDriver).fetch(
                sorted({*map(device_of, ports)} - {""})
            )
        interfaces = [port for port in ports if port["device_owner"] in ROUTER_OWNERS]
        users.pins = await interface_pins(cloud, interfaces)
        plain = [port["id"] for port in ports if not port["device_owner"].startswith("network:")]
        users.addresses = await where(cloud, "/floatingips", "port_id", plain)
        if plain and (trunks or any(port.get("trunk_details") for port in ports)):
            # Not every cloud has trunks. Missing one is safe: Neutron guards a trunk's ports.
            with suppress(NoRoute):
                users.trunks = await cloud.collect(NEUTRON, "/trunks", "trunks", {})
        return users

    def of_our_port(self, port: Json, sent: Json) -> list[Obstacle]:
        found = [
            address_obstacle(address, Nature.LINK, "is associated with the port")
            for address in self.addresses
            if address["port_id"] == port["id"]
        ]
        if self._is_orphan(port) or port["device_id"] != sent.get("device_id", ""):
            found += self.holders_of(port)
        return found + self.trunks_on(port)

    def holders_of(self, port: Json) -> list[Obstacle]:
        if self._is_orphan(port):
            return [_stale_binding(port)]
        return self._device(port, "uses the port") if self._has_device(port) else []

    def of_any_port(self, port: Json, noun: str) -> list[Obstacle]:
        """What a port means for the subnet or network that it is on."""
        relation = f"uses the {noun}"
        if port["device_owner"] in (*AUTOMATIC_OWNERS, *_FOLLOWER_OWNERS):
            return []
        if port["project_id"] != self.driver.cloud.project_id:
            if AMPHORA_PORT.match(port["name"]):
                return []
            device = f" (for {port['device_owner']} {port['device_id']})" * bool(port["device_id"])
            return [_port_obstacle(port, Nature.FOREIGN, relation + device)]
        if self._has_device(port) and not self._is_orphan(port):
            return self._device(port, relation)
        if any(address["port_id"] == port["id"] for address in self.addresses):
            return [_port_obstacle(port, Nature.FOREIGN, f"{relation}, and has a floating IP")]
        bare = replace(_port_obstacle(port, Nature.PART, relation), part_of=self.network_of(port))
        return [*self.trunks_on(port, bare.part_of), bare]

    def _has_device(self, port: Json) -> bool:
        if port["device_owner"] == "trunk:subport":
            return False
        return bool(port["device_id"] or port["device_owner"] or balancer_of(port))

    def _is_orphan(self, port: Json) -> bool:
        device = server_of(port) or balancer_of(port)
        return device in self.devices and self.devices[device] is None

    def _device(self, port: Json, relation: str) -> list[Obstacle]:
        if port["device_owner"] in ROUTER_OWNERS:
            return [*self.pins.get(port["id"], []), interface_obstacle(port, relation)]
        if server := self.devices.get(server_of(port)):
            detach = self.driver.peer("server", RestDriver).call(
                "DELETE", server["id"], f"/os-interface/{port['id']}"
            )
            return [
                Obstacle.about(
                    server,
                    Nature.FOREIGN,
                    "server",
                    relation=f"{relation}, through port {port['id']}",
                    command=openstack("server remove port", server["id"], port["id"]),
                    remedy=Remedy.cutting("detach that port from it", detach),
                    leaving=server.get("OS-EXT-STS:task_state") == "deleting",
                )
            ]
        if balancer := self.devices.get(balancer_of(port)):
            delete = self.driver.peer("load balancer", RestDriver).call("DELETE", balancer["id"])
            return [
                Obstacle.about(
                    balancer,
                    Nature.FOREIGN,
                    "load balancer",
                    relation=relation,
                    command=openstack("loadbalancer delete --cascade", balancer["id"]),
                    remedy=Remedy.deleting(replace(delete, query={"cascade": "true"})),
                    leaving=balancer["provisioning_status"] == "PENDING_DELETE",
                )
            ]
        # Nothing is known of this sort of device, so not even --force touches it.
        return [
            Obstacle(
                Nature.FOREIGN,
                "device",
                port["device_id"] or port["id"],
                f"{relation}, through port {port['id']}",
                openstack("port delete", port["id"]),
                name=port["device_owner"],
            )
        ]

    def network_of(self, port: Json) -> Ref:
        return self.driver.ref("network", port["network_id"])

    def trunks_on(self, port: Json, part_of: Ref | None = None) -> list[Obstacle]:
        found = []
        for trunk in self.trunks:
            path = f"/trunks/{trunk['id']}"
            if trunk["port_id"] == port["id"]:
                enable = Call(NEUTRON, "PUT", path, {"trunk": {"admin_state_up": True}})
                first = [] if trunk["admin_state_up"] else [enable]
                nature, remedy = Nature.PART, Remedy.deleting(*first, Call(NEUTRON, "DELETE", path))
                command = openstack("network trunk delete", trunk["id"])
            elif any(sub["port_id"] == port["id"] for sub in trunk["sub_ports"]):
                body = {"sub_ports": [{"port_id": port["id"]}]}
                cut = Call(NEUTRON, "PUT", f"{path}/remove_subports", body)
                # A server may be sending through it, as through any port that it uses.
                nature, remedy = Nature.FOREIGN, Remedy.cutting("take the port out of it", cut)
                command = openstack("network trunk unset --subport", port["id"], trunk["id"])
            else:
                continue
            relation = f"is built on port {port['id']}"
            found.append(
                Obstacle.about(
                    trunk, nature, "trunk", relation=relation, command=command, remedy=remedy
                )
            )
        return [replace(obstacle, part_of=part_of) for obstacle in found]


def _stale_binding(port: Json) -> Obstacle:
    return Obstacle(
        Nature.PART,
        "port binding",
        port["id"],
        f"ties the port to {port['device_id']}, which is gone",
        openstack("port unset --device --device-owner", port["id"]),
        Remedy.deleting(_unbind(port)),
        is_residue=True,
    )


def _port_obstacle(port: Json, nature: Nature, relation: str) -> Obstacle:
    path = f"/ports/{port['id']}"
    # A member may not delete a port that is still bound, even to a dead server.
    calls = (
        (_unbind(port), Call(NEUTRON, "DELETE", path))
        if server_of(port)
        else (Call(NEUTRON, "DELETE", path, headers=unchanged(port)),)
    )
    command = openstack("port delete", port["id"])
    return Obstacle.about(
        port, nature, "port", relation=relation, command=command, remedy=Remedy.deleting(*calls)
    )


def interface_obstacle(port: Json, relation: str) -> Obstacle:
    router, subnet = port["device_id"], subnets_of(port)[0]
    cut = Call(
        NEUTRON, "PUT", f"/routers/{router}/remove_router_interface", {"port_id": port["id"]}
    )
    return Obstacle.about(
        port,
        Nature.PART,
        "router interface",
        id=interface_id(router, subnet),
        relation=relation,
        command=openstack("router remove subnet", router, subnet),
        remedy=Remedy.deleting(cut),
    )


async def interface_pins(cloud: Cloud, ports: Sequence[Json]) -> dict[str, list[Obstacle]]:
    """For each router port, the routes and floating IPs that Neutron will not cut off."""
    router_ids = [port["device_id"] for port in ports]
    routers = await where(cloud, "/routers", "id", router_ids)
    addresses = await where(cloud, "/floatingips", "router_id", router_ids)
    routes = [(router, route) for router in routers for route in router.get("routes") or []]
    if not routes and not addresses:
        return {}
    subnets = await where(cloud, "/subnets", "id", [s for port in ports for s in subnets_of(port)])

    def behind(port: Json, router_id: str, address: str | None) -> bool:
        ranges = [ipaddress.ip_network(s["cidr"]) for s in subnets if s["id"] in subnets_of(port)]
        if not address or router_id != port["device_id"]:
            return False
        return any(ipaddress.ip_address(address) in addresses for addresses in ranges)

    return {
        port["id"]: [
            *(_route(r, route) for r, route in routes if behind(port, r["id"], route["nexthop"])),
            *(
                address_obstacle(address, Nature.FOREIGN, "is routed through the router interface")
                for address in addresses
                if behind(port, address["router_id"], address["fixed_ip_address"])
            ),
        ]
        for port in ports
    }


def _route(router: Json, route: Json) -> Obstacle:
    destination, gateway = route["destination"], route["nexthop"]
    body = {"router": {"routes": [route]}}
    return Obstacle(
        Nature.PART,
        "route",
        route_id(router["id"], route),
        "leads through the router interface",
        openstack(
            "router remove route --route",
            f"destination={destination},gateway={gateway}",
            router["id"],
        ),
        Remedy.cutting(
            "delete it", Call(NEUTRON, "PUT", f"/routers/{router['id']}/remove_extraroutes", body)
        ),
        name=f"{destination} via {gateway}",
        project=router["project_id"],
    )
