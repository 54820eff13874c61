"""Follows a port to whatever uses it, and says what that means for a delete."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

from stoker.base.ref import Ref
from stoker.base.values import Json
from stoker.cloud.errors import NoRoute, NoSuchService, Refused
from stoker.cloud.service import Call
from stoker.drivers.collection import RestDriver
from stoker.drivers.marker import Marker
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.services.neutron.addresses import giving_up, subnets_of
from stoker.services.neutron.base import collect, unchanged, where
from stoker.services.neutron.dialect import NEUTRON
from stoker.services.neutron.router_ports import (
    ROUTER_OWNERS,
    Dependents,
    address_obstacle,
    dependents_of,
    interface_obstacle,
)

# Neutron deletes these itself, with the subnet or with a router's interface.
_AUTOMATIC_OWNERS = (
    *("network:dhcp", "network:distributed", "network:floatingip_agent_gateway"),
    "network:router_centralized_snat",
)
# OVN sends a subnet's health checks from one port, which can outlast the last monitor.
_MONITOR_OWNER = "ovn-lb-hm:distributed"
# Nova writes `compute:` and the server's zone. Zun and Kuryr use that prefix for containers.
_NOVA_OWNERS = ("compute:nova", "compute:None")
_CONTAINER_OWNERS = ("compute:zun", "compute:kuryr")
_BALANCER_OWNERS = ("", "Octavia", "neutron:LOADBALANCERV2")
AMPHORA_PORT = re.compile(r"octavia-lb-(vrrp|member)-")
_BALANCER_PORT = re.compile(r"(?:lb|octavia-lb|ovn-lb-vip(?:-additional-\d+)?)-([0-9a-f-]{36})")


def server_of(port: Json) -> str:
    owner = port["device_owner"]
    is_server = owner.startswith("compute:") and owner not in _CONTAINER_OWNERS
    return str(port["device_id"]) if is_server else ""


def balancer_of(port: Json) -> str:
    """The id of the balancer that made the port. OVN gives it only in the port's name."""
    match = _BALANCER_PORT.fullmatch(port["device_id"] or port["name"])
    return match[1] if match and port["device_owner"] in _BALANCER_OWNERS else ""


def _has_device(port: Json) -> bool:
    if port["device_owner"] == "trunk:subport":
        return False
    return bool(port["device_id"] or port["device_owner"] or balancer_of(port))


def _unbind(port: Json) -> Call:
    body = {"port": {"device_id": "", "device_owner": ""}}
    return Call(NEUTRON, "PUT", f"/ports/{port['id']}", body, headers=unchanged(port))


@dataclass
class PortUsers:
    """What is known of the users of some ports, from a few shared calls."""

    driver: RestDriver
    devices: dict[str, Json | None] = field(default_factory=dict)  # None if it is known to be gone.
    addresses: list[Json] = field(default_factory=list)
    trunks: list[Json] = field(default_factory=list)
    dependents: Dependents = field(default_factory=lambda: defaultdict(list))
    # By port id, the users that leave no mark on the port.
    hidden: defaultdict[str, list[Obstacle]] = field(default_factory=lambda: defaultdict(list))
    may_list_balancers: bool = True

    @classmethod
    async def of(
        cls, driver: RestDriver, ports: Sequence[Json], *, trunks: bool, known: Collection[str] = ()
    ) -> Self:
        """`known` has the ids of ports that cannot have hidden users, which saves asking."""
        cloud = driver.cloud
        users = cls(driver)
        # Another project's server reads as gone, so its ports are not followed.
        ports = [port for port in ports if driver.in_project(port)]
        await users._find_servers(ports)
        with suppress(NoSuchService):
            ids = sorted({*map(balancer_of, ports)} - {""})
            users.devices |= await driver.peer("load balancer", RestDriver).fetch(ids)
        interfaces = [port for port in ports if port["device_owner"] in ROUTER_OWNERS]
        users.dependents = await dependents_of(cloud, interfaces)
        plain = [port["id"] for port in ports if not port["device_owner"].startswith("network:")]
        users.addresses = await where(cloud, "/floatingips", "port_id", plain)
        if plain and (trunks or any(port.get("trunk_details") for port in ports)):
            with suppress(NoRoute):  # Missing a trunk is safe, as Neutron guards a trunk's ports.
                users.trunks = await collect(cloud, "/trunks", {})
        await users._find_balancers([port for port in ports if port["id"] not in known])
        return users

    async def _find_servers(self, ports: Sequence[Json]) -> None:
        """A device that Nova lacks is a dead server only if the port's owner names a zone."""
        servers = self.driver.peer("server", RestDriver)
        found = await servers.fetch(sorted({*map(server_of, ports)} - {""}))
        doubtful = [
            port
            for port in ports
            if server_of(port)
            and not found[server_of(port)]
            and port["device_owner"] not in _NOVA_OWNERS
        ]
        if doubtful:
            zones = await self.driver.cloud.get(
                Call(servers.service, "GET", "/os-availability-zone")
            )
            owners = {f"compute:{zone['zoneName']}" for zone in zones["availabilityZoneInfo"]}
            for port in (port for port in doubtful if port["device_owner"] not in owners):
                found.pop(server_of(port), None)
        self.devices |= found

    async def _find_balancers(self, ports: Sequence[Json]) -> None:
        """Only Octavia knows of a port that it was given, or that it sends health checks from."""
        unmarked = {port["id"] for port in ports if not _has_device(port)}
        monitors = [port for port in ports if port["device_owner"] == _MONITOR_OWNER]
        if not (unmarked or monitors):
            return
        driver = self.driver.peer("load balancer", RestDriver)
        try:
            balancers = await driver.listing(driver.project_query())
        except NoSuchService:
            return
        except Refused as refusal:
            if refusal.status not in (401, 403):
                raise
            self.may_list_balancers = False
            return
        for balancer in balancers:
            if (port_id := balancer["vip_port_id"]) in unmarked:
                self.hidden[port_id].append(self._balancer(balancer, f"uses port {port_id}"))
        watched = await self._watched_subnets() if monitors else {}
        for port in monitors:
            self.hidden[port["id"]] += [
                self._balancer(balancer, f"checks its members through port {port['id']}")
                for balancer in balancers
                if not watched.get(balancer["id"], set()).isdisjoint([None, *subnets_of(port)])
            ]

    async def _watched_subnets(self) -> dict[str, set[str | None]]:
        """By balancer, the subnets of its monitored members. A member may name none."""
        pools = self.driver.peer("pool", RestDriver)
        found: dict[str, set[str | None]] = {}
        for pool in await pools.listing(pools.project_query()):
            if pool.get("healthmonitor_id"):
                path = f"{pools.path}/{pool['id']}/members"
                members = await self.driver.cloud.collect(pools.service, path, "members", {})
                subnets = found.setdefault(pool["loadbalancers"][0]["id"], set())
                subnets.update(member.get("subnet_id") for member in members)
        return found

    def of_our_port(self, port: Json, sent: Json) -> list[Obstacle]:
        found = [
            address_obstacle(address, Nature.LINK, "is associated with the port")
            for address in self.addresses
            if address["port_id"] == port["id"]
        ]
        is_as_sent = all(
            port[name] in ("", sent.get(name)) for name in ("device_id", "device_owner")
        )
        if self._is_orphan(port) or not is_as_sent:
            found += self.holders_of(port)
        elif port["device_owner"].startswith("compute:") and not self.devices.get(server_of(port)):
            found.append(_stale_binding(port))
        return found + self.hidden[port["id"]] + self.trunks_on(port)

    def holders_of(self, port: Json) -> list[Obstacle]:
        if self._is_orphan(port):
            return [_stale_binding(port)]
        return self._device(port, "uses the port", subnets_of(port)) if _has_device(port) else []

    def of_any_port(self, port: Json, owner: Marker, subnet_id: str = "") -> list[Obstacle]:
        """What a port means for the delete of its network, or else of one of its subnets."""
        relation = f"uses the {'subnet' if subnet_id else 'network'}"
        if port["device_owner"] in _AUTOMATIC_OWNERS:
            return []
        if port["project_id"] != self.driver.cloud.project_id:
            if AMPHORA_PORT.match(port["name"]):
                return []
            device = f" (for {port['device_owner']} {port['device_id']})" * bool(port["device_id"])
            return [_port_obstacle(port, Nature.FOREIGN, relation + device)]
        server = self.devices.get(server_of(port))
        if subnet_id and server and all(owner.shares_owner(Marker.on(x)) for x in (port, server)):
            return [_address_on(port, subnet_id, Nature.FOREIGN, relation)]
        is_monitor = port["device_owner"] == _MONITOR_OWNER
        if is_monitor and (self.hidden[port["id"]] or not self.may_list_balancers):
            return self.hidden[port["id"]]
        if _has_device(port) and not (is_monitor or self._is_orphan(port)):
            return self._device(port, relation, [subnet_id] if subnet_id else subnets_of(port))
        if doubt := self._doubt_about(port):
            found = _port_obstacle(port, Nature.FOREIGN, f"{relation}, and {doubt}")
        else:
            found = _port_obstacle(port, Nature.PART, relation)
        can_stay = owner.shares_owner(Marker.on(port)) or set(subnets_of(port)) != {subnet_id}
        if subnet_id and can_stay:
            found = _address_on(port, subnet_id, found.nature, found.relation)
        found = replace(found, part_of=self.network_of(port), is_residue=is_monitor)
        trunks = [] if subnet_id and can_stay else self.trunks_on(port, found.part_of)
        return [*self.hidden[port["id"]], *trunks, found]

    def _doubt_about(self, port: Json) -> str:
        """Why a port with no living device may still matter to someone."""
        if any(address["port_id"] == port["id"] for address in self.addresses):
            return "has a floating IP"
        if port["device_owner"] or port["device_id"]:
            return ""
        if port["status"] == "ACTIVE" or port.get("binding:host_id"):
            return "is plugged into a host"
        return "" if self.may_list_balancers else "may be a load balancer's, which you cannot list"

    def _is_orphan(self, port: Json) -> bool:
        device = server_of(port) or balancer_of(port)
        return device in self.devices and self.devices[device] is None

    def _device(self, port: Json, relation: str, subnet_ids: Sequence[str]) -> list[Obstacle]:
        if port["device_owner"] in ROUTER_OWNERS:
            return [
                obstacle
                for each in subnet_ids
                for obstacle in (
                    *self.dependents[port["id"], each],
                    interface_obstacle(port, each, relation),
                )
            ]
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
            return [self._balancer(balancer, relation)]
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

    def _balancer(self, balancer: Json, relation: str) -> Obstacle:
        delete = self.driver.peer("load balancer", RestDriver).call("DELETE", balancer["id"])
        return Obstacle.about(
            balancer,
            Nature.FOREIGN,
            "load balancer",
            relation=relation,
            command=openstack("loadbalancer delete --cascade", balancer["id"]),
            remedy=Remedy.deleting(replace(delete, query={"cascade": "true"})),
            leaving=balancer["provisioning_status"] == "PENDING_DELETE",
        )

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


def _address_on(port: Json, subnet_id: str, nature: Nature, relation: str) -> Obstacle:
    """For a port that outlives the subnet."""
    staying = [{"subnet_id": each} for each in subnets_of(port) if each != subnet_id]
    body = {"port": {"fixed_ips": staying + giving_up([subnet_id])}}
    cut = Call(NEUTRON, "PUT", f"/ports/{port['id']}", body, headers=unchanged(port))
    address = next(a["ip_address"] for a in port["fixed_ips"] if a["subnet_id"] == subnet_id)
    option = f"subnet={subnet_id},ip-address={address}"
    return Obstacle.about(
        port,
        nature,
        "port",
        relation=relation,
        command=openstack("port unset --fixed-ip", option, port["id"]),
        remedy=Remedy.cutting("take that address from it", cut),
    )
