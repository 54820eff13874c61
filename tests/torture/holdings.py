"""What the project holds, whose each object is, and what it needs. Only the cloud is asked."""

import hashlib
import re
from collections import defaultdict

TASK = "OS-EXT-STS:task_state"
STATUS = "provisioning_status"
STRANGERS = "a stranger's"  # The description of the rules that strangers add.
_NAME_IN_MARKER = re.compile(r"stoker:\w{8}:(\w{6}):")
_PARENTS = ("volume_id", "device_id", "network_id", "pool_id", "loadbalancer_id")


def is_going(found):
    states = {found.get("status"), found.get(TASK), found.get(STATUS)}
    return not states.isdisjoint(("deleting", "error_deleting", "PENDING_DELETE"))


def marked_name(found):
    """The digest of its owner's name, if the object carries a marker."""
    places = [
        found.get(key) for key in ("description", "metadata", "tags", "name", "headers", "meta")
    ]
    match = _NAME_IN_MARKER.search(str(places))
    return match and match[1]


def _device(port):
    return (port.get("device_id") or "").removeprefix("lb-")


class Holdings:
    def __init__(self, sim):
        self._cloud, self._user = sim.cloud, sim.cloud.keystone.users[sim.project]
        self.strangers = []
        self.moved = {}  # The stack of each object whose marker may name the one that it came from.

    def by_id(self):
        """Each object with its collection. A key pair's id is its name."""
        return {
            found.get("id") or found.get("alarm_id") or found["name"]: (name, found)
            for name, held in self._cloud.inventory(self._user).items()
            for found in held
        }

    def standing(self):
        """The ids of the objects, and of the rules, that have not been told to go."""
        held = self.by_id()
        doomed = {
            volume["id"]
            for name, found in held.values()
            if name == "servers" and is_going(found)
            for volume in found["volumes"].values()
            if volume["delete_on_termination"]
        }
        there = {key for key, (_, found) in held.items() if not is_going(found)}
        return (there - doomed) | self._cloud.neutron.tables["security_group_rules"].keys()

    def ours(self, stack=None):
        """By collection: all but what strangers have made, or only what one stack has."""
        theirs = {key for stranger in self.strangers for key in stranger.ids}
        theirs |= {key for each in self.strangers if each.objects for key in each.aliases}
        everything, held = self.by_id(), defaultdict(list)
        for key, (name, found) in everything.items():
            user = None if found.get("device_owner") == "compute:nova" else _device(found)
            if theirs.isdisjoint((key, found.get("volume_id"), user)) and (
                not stack or self._belongs(key, stack, everything)
            ):
                held[name].append(found if "id" in found else found | {"id": key})
        return dict(held)

    def _belongs(self, key, stack, everything):
        name, found = everything[key]
        if key in self.moved and (marked_name(found) or not self.moved[key]):
            return self.moved[key] == stack
        if name == "keypairs":
            return key.startswith(f"{stack}-")
        if digest := marked_name(found):
            names = (f"{sort}/{stack}".encode() for sort in ("stack", "cluster"))
            return any(hashlib.sha256(each).hexdigest().startswith(digest) for each in names)
        parent = next((found[field] for field in _PARENTS if found.get(field) in everything), key)
        return parent != key and self._belongs(parent, stack, everything)

    def whole_of(self, name, found):
        """A balancer for its own port, and otherwise the object itself."""
        is_own_port = found.get("device_owner") == "Octavia"
        return self.by_id()[_device(found)] if is_own_port else (name, found)

    def with_needs(self, ids):
        """These objects, and all without which they would not work as they do."""
        everything, needed, unvisited = self.by_id(), set(), list(ids)
        while unvisited:
            if (key := unvisited.pop()) in everything and key not in needed:
                needed.add(key)
                unvisited += self._needs(*everything[key])
        return needed

    def _needs(self, name, found):
        def ids(table, **fields):
            return [each["id"] for each in self._cloud.neutron.where(table, **fields)]

        if name == "servers":
            return [*ids("ports", device_id=found["id"]), *found["volumes"]]
        if name == "ports":
            subnets = [each["subnet_id"] for each in found["fixed_ips"]]
            return [*subnets, *found["security_groups"], *ids("floatingips", port_id=found["id"])]
        fields = {
            "subnets": "network_id",
            "floatingips": "router_id",
            "snapshots": "volume_id",
            "loadbalancers": "vip_port_id",
        }
        return [found.get(fields.get(name))]
