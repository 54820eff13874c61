"""What other people in the project build on, beside and in the likeness of Stoker's objects."""

from dataclasses import dataclass, field

from .weather import STATUS, TASK


@dataclass
class Stranger:
    deed: str
    objects: list  # Collection and id, in the order of their delete.
    pins: set = field(default_factory=set)  # The collections in which it may hold things back.
    is_part: bool = False  # It holds no data and cannot outlive its parent, so it may go with it.
    locked: str = ""
    late_ground: tuple | None = None  # What it has built on, if a delayed request made that.

    @property
    def ids(self):
        return {object_id for _, object_id in self.objects} | {self.locked}

    def inherit(self):
        """A late arrival that is in use is left to its user, and loses its marker."""
        if self.late_ground and "stoker:" not in str(self.late_ground[1]):
            (collection, found), self.late_ground = self.late_ground, None
            self.objects.append((collection, found["id"]))
            self.is_part, self.pins = False, self.pins | {"networks", "subnets", "security_groups"}

    def leave(self, sim):
        if self.locked:
            sim.call("servers", "POST", f"/{self.locked}/action", {"unlock": None}, ok=False)
        for collection, object_id in self.objects:
            if found := sim.get(collection, object_id):
                for held in found.get("attachments", []):
                    tail = f"/{held['server_id']}/os-volume_attachments/{object_id}"
                    if sim.call("servers", "DELETE", tail, ok=False) >= 400:
                        sim.call("attachments", "DELETE", f"/{held['attachment_id']}")
                    sim.sleep(2)
                sim.destroy(collection, object_id)


def _idle(server):
    return server["status"] == "ACTIVE" and not (server[TASK] or server["locked"])


def _lodger(sim, **network):
    server = sim.boot(**network)
    return [
        ("servers", server),
        *(("ports", port) for port in sim.cloud.nova.servers[server]["own_ports"]),
    ]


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
    made = _lodger(sim, uuid=subnet["network_id"])
    return Stranger("boots a server on a network", made, {"networks", "subnets"})


def borrower(sim, port):
    if not port["device_id"]:
        pins = {"ports", "networks", "subnets", "security_groups", "trunks"}
        return Stranger("boots a server on a port", _lodger(sim, port=port["id"]), pins)
    return None


def doomed_volume(sim, server):
    if _idle(server):
        made = sim.make("volumes", size=1)
        sim.attach(server["id"], made, delete_on_termination=True)
        return Stranger("attaches a volume that would go with the server", [("volumes", made)])
    return None


def lock(sim, server):
    if _idle(server):
        sim.act("servers", server["id"], "lock")
        pins = {"servers", "ports", "volumes", "attachments", "networks", "subnets"}
        pins |= {"security_groups", "server_groups", "trunks"}
        return Stranger("locks a server", [], pins, locked=server["id"])
    return None


def floating_ip(sim, port):
    if port["device_owner"].startswith("network:"):
        return None
    public = sim.call("networks", "GET", "?name=public")["networks"][0]["id"]
    body = {"floatingip": {"floating_network_id": public, "port_id": port["id"]}}
    status, reply = sim.send("user", "neutron", "POST", "/floatingips", body)
    if status == 201:
        return Stranger("gives a port a floating IP", [("floatingips", reply["floatingip"]["id"])])
    return None


def stray_pool(sim, balancer):
    if balancer[STATUS] == "ACTIVE":
        terms = {"protocol": "TCP", "lb_algorithm": "SOURCE_IP"}
        made = sim.make("pools", loadbalancer_id=balancer["id"], **terms)
        return Stranger("adds a pool", [("pools", made)], is_part=True)
    return None


def stray_port(sim, subnet):
    made = sim.make("ports", network_id=subnet["network_id"])
    return Stranger("leaves a bare port", [("ports", made)], is_part=True)


DEEDS = {
    "volumes": [snapshot, clone],
    "networks": [namesake],
    "subnets": [lodger, stray_port],
    "ports": [borrower, floating_ip],
    "servers": [doomed_volume, lock],
    "loadbalancers": [stray_pool],
}
