"""What other people in the project build on, beside and in the likeness of Stoker's objects."""

from collections.abc import Callable
from dataclasses import dataclass, field

from support.parts import PUBLIC_KEY
from support.worlds import collection_of

from .holdings import STATUS, STRANGERS, TASK

_NETWORK = {"networks", "subnets"}


@dataclass(eq=False)
class Stranger:
    deed: str
    objects: list  # Collection and id, in the order of their delete.
    pins: set = field(default_factory=set)  # The collections in which it may hold things back.
    is_part: bool = False  # It holds no data and cannot outlive its ground, so it may go with it.
    is_linked: Callable = bool  # Whether its address, route or attachment is in place.
    ground: tuple = ()  # The objects with which its part or link may go. With none, it never may.
    aliases: tuple = ()  # What plans and blockers may call it, besides its objects' ids.
    undo: Callable = bool
    late_ground: tuple = ()  # What it has built on, if a delayed request made that.
    forfeits: set = field(default_factory=set)  # What it has lost in a way that was agreed to.

    @property
    def ids(self):
        return {object_id for _, object_id in self.objects}

    @property
    def names(self):
        return self.ids | set(self.aliases)

    def inherit(self):
        """A late arrival that is in use is left to its user, and loses its marker."""
        if self.late_ground and "stoker:" not in str(self.late_ground[1]):
            (collection, found), self.late_ground = self.late_ground, ()
            self.objects.append((collection, found["id"]))
            self.is_part, self.pins = False, self.pins | {*_NETWORK, "security_groups"}

    def leave(self, sim):
        self.undo()
        for name, object_id in self.objects:
            if found := sim.get(collection := collection_of(name), object_id):
                for held in found.get("attachments", []):
                    tail = f"/{held['server_id']}/os-volume_attachments/{object_id}"
                    if sim.call("servers", "DELETE", tail, ok=False) >= 400:
                        sim.call("attachments", "DELETE", f"/{held['attachment_id']}")
                    sim.sleep(2)
                sim.destroy(collection, object_id, by="admin" if name == "ports" else "user")


def _idle(server):
    return server["status"] == "ACTIVE" and not (server[TASK] or server["locked"])


def _public(sim):
    return sim.call("networks", "GET", "?name=public")["networks"][0]["id"]


def _keeps_addresses(sim, **fields):
    """It gives a test of whether such ports still have all the addresses that they have now."""

    def addresses():
        ports = sim.cloud.neutron.where("ports", **fields)
        subnets = sim.cloud.neutron.tables["subnets"]
        return {e["ip_address"] for p in ports for e in p["fixed_ips"] if e["subnet_id"] in subnets}

    at_first = addresses()
    return lambda: at_first <= addresses()


def _lodger(sim, deed, pins, **network):
    server = sim.boot(**network)
    ports = [("ports", port) for port in sim.cloud.nova.servers[server]["own_ports"]]
    is_linked = _keeps_addresses(sim, device_id=server)
    return Stranger(deed, [("servers", server), *ports], pins, is_linked=is_linked)


def snapshot(sim, volume):
    if volume["status"] in ("available", "in-use"):
        made = sim.make("snapshots", volume_id=volume["id"], force=True)
        return Stranger("takes a snapshot", [("snapshots", made)], {"volumes"})
    return None


def clone(sim, volume):
    made = sim.make("volumes", source_volid=volume["id"], metadata=volume["metadata"])
    return Stranger("clones a volume, marker and all", [("volumes", made)])


def namesake(sim, network):
    made = sim.make("networks", name=network["name"])
    return Stranger("makes a network of the same name", [("networks", made)])


def lodger(sim, subnet):
    return _lodger(sim, "boots a server on a network", _NETWORK, uuid=subnet["network_id"])


def container(sim, subnet):
    terms = {"network_id": subnet["network_id"], "device_owner": "compute:zun", "device_id": "pod"}
    made = sim.make("ports", **terms)
    is_linked = _keeps_addresses(sim, id=made)
    deed, objects = "runs a container on a network", [("ports", made)]
    return Stranger(deed, objects, _NETWORK, is_linked=is_linked, aliases=("pod",))


def balancer_with_own_port(sim, subnet):
    port = sim.make("ports", network_id=subnet["network_id"])
    objects = [("loadbalancers", sim.make("loadbalancers", vip_port_id=port)), ("ports", port)]
    is_linked = _keeps_addresses(sim, id=port)
    return Stranger("gives a balancer an unmarked port", objects, _NETWORK, is_linked=is_linked)


def borrower(sim, port):
    if not port["device_id"]:
        pins = {"ports", "networks", "subnets", "security_groups", "trunks"}
        stranger = _lodger(sim, "boots a server on a port", pins, port=port["id"])
        stranger.is_linked = lambda: bool(port["device_id"])
        return stranger
    return None


def doomed_volume(sim, server):
    if _idle(server):
        made = sim.make("volumes", size=1)
        sim.attach(server["id"], made, delete_on_termination=True)
        volume = sim.cloud.cinder.volumes[made]
        return Stranger(
            "attaches a volume that would go with the server",
            [("volumes", made)],
            is_linked=lambda: volume["status"] == "in-use",
            ground=(server["id"],),
        )
    return None


def lock(sim, server):
    if _idle(server):
        sim.act("servers", server["id"], "lock")
        pins = {"servers", "ports", "volumes", "attachments", "networks", "subnets"}
        pins |= {"security_groups", "server_groups", "trunks"}
        return Stranger(
            "locks a server",
            [],
            pins,
            is_linked=lambda: server["locked"],
            aliases=(server["id"],),
            undo=lambda: server.update(locked=False),
        )
    return None


def floating_ip(sim, port):
    if port["device_owner"].startswith("network:"):
        return None
    body = {"floatingip": {"floating_network_id": _public(sim), "port_id": port["id"]}}
    status, reply = sim.send("user", "neutron", "POST", "/floatingips", body)
    if status == 201:
        made = sim.cloud.neutron.tables["floatingips"][reply["floatingip"]["id"]]
        return Stranger(
            "gives a port a floating IP",
            [("floatingips", made["id"])],
            {"routers", "ports", *_NETWORK},
            is_linked=lambda: bool(made["port_id"]),
            ground=(port["id"],),
        )
    return None


def stray_pool(sim, balancer):
    if balancer[STATUS] == "ACTIVE":
        terms = {"protocol": "TCP", "lb_algorithm": "SOURCE_IP"}
        made = sim.make("pools", loadbalancer_id=balancer["id"], **terms)
        return Stranger("adds a pool", [("pools", made)], is_part=True, ground=(balancer["id"],))
    return None


def stray_port(sim, subnet):
    made = sim.make("ports", network_id=subnet["network_id"])
    subnets = sim.cloud.neutron.where("subnets", network_id=subnet["network_id"])
    ground = tuple(each["id"] for each in subnets)
    return Stranger("leaves a bare port", [("ports", made)], is_part=True, ground=ground)


def rule(sim, group):
    """It is like one that a template may have, but lets in only a group of addresses."""
    terms = {"security_group_id": group["id"], "direction": "ingress", "description": STRANGERS}
    source = sim.make("address-groups", addresses=["10.8.0.0/24"])
    objects, terms["remote_address_group_id"] = [("address_groups", source)], source
    body = {"security_group_rule": terms | {"protocol": "tcp"}}
    status, reply = sim.send("user", "neutron", "POST", "/security-group-rules", body)
    if status == 201:
        objects.insert(0, ("security_group_rules", reply["security_group_rule"]["id"]))
    return Stranger("adds a rule", objects, is_part=True, ground=(group["id"],))


def route(sim, router):
    interfaces = sim.cloud.neutron.where("ports", device_id=router["id"], project_id=sim.project_id)
    if not interfaces:
        return None
    address = interfaces[0]["fixed_ips"][0]
    added = {"destination": "10.7.0.0/24", "nexthop": address["ip_address"] + "9"}
    sim.call("routers", "PUT", f"/{router['id']}/add_extraroutes", {"router": {"routes": [added]}})
    return Stranger(
        "adds a route",
        [],
        is_linked=lambda: added in router["routes"],
        ground=(router["id"], address["subnet_id"]),
        aliases=(added["destination"],),
    )


def subnet_on_router(sim, router):
    network = sim.make("networks", name="theirs")
    number = len(sim.cloud.faults.log) % 250
    subnet = sim.make("subnets", network_id=network, cidr=f"10.6.{number}.0/24", ip_version=4)
    tail = f"/{router['id']}/add_router_interface"
    port = sim.call("routers", "PUT", tail, {"subnet_id": subnet})["port_id"]
    return Stranger(
        "puts a subnet on a router",
        [("subnets", subnet), ("networks", network)],
        {"routers"},
        is_linked=lambda: port in sim.cloud.neutron.tables["ports"],
        ground=(router["id"],),
        aliases=(port,),
        undo=lambda: sim.call(
            "routers", "PUT", tail.replace("add", "remove"), {"port_id": port}, ok=False
        ),
    )


def key_of_same_name(sim, stack):
    """A key pair has no room for a marker, so only time tells it from one that has come late."""
    sim.sleep(2 * 3600)
    name = f"{stack}-key"
    sim.call("os-keypairs", "POST", body={"keypair": {"name": name, "public_key": PUBLIC_KEY}})
    return Stranger("makes a key pair that a stack once had", [("keypairs", name)])


DEEDS = {
    "volumes": [snapshot, clone],
    "networks": [namesake],
    "subnets": [lodger, container, balancer_with_own_port, stray_port],
    "security_groups": [rule],
    "routers": [route, subnet_on_router],
    "ports": [borrower, floating_ip],
    "servers": [doomed_volume, lock],
    "loadbalancers": [stray_pool],
}
