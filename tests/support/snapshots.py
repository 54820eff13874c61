"""All that a project holds, in a form that two runs of one template have in common.

It is read with the test's own requests. The drivers say only which collections there are.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from urllib.parse import urlencode

from stoker.base.values import leaves
from stoker.cloud.service import Tenant
from stoker.drivers.collection import RestDriver
from stoker.drivers.marker import Marker, unmarked
from stoker.drivers.purge_rules import NotPurged
from stoker.drivers.registry import DRIVERS
from stoker.services.blazar.host_pools import FREE_POOL
from support.sim_world import SimWorld

COLLECTIONS = {
    (driver.service.name.lower(), driver.path): driver
    for driver in DRIVERS
    if issubclass(driver, RestDriver) and vars(driver).get("hot_types")
}
_USUAL = {
    driver.name
    for (service, path), driver in COLLECTIONS.items()
    if service in ("nova", "cinder", "octavia", "neutron")
    and not re.match("/(vpn|floatingips/)", path)
}
_QUERIES = {
    "flavor": {"is_public": None},
    "volume type": {"is_public": None},
    "share type": {"is_public": "all"},
}
_QUERIES |= {kind: {} for kind in ("segment", "metering rule", "port forwarding")}
_QUERIES |= {f"load balancer {a}{b}": {} for a in ("flavor", "zone") for b in ("", " profile")}
_QUERIES |= {d.name: {} for (_, path), d in COLLECTIONS.items() if path.endswith("_rules")}
_QUOTAS = {
    "nova": "/os-quota-sets",
    "cinder": "/os-quota-sets",
    "neutron": "/quotas",
    "octavia": "/quotas",
}
# Fields that tell of an object's history, or of where the cloud has put it.
_HISTORY = re.compile(
    r".*_at|created|updated|revision_number|standard_attr_id|links|hostId|host_name|attachment_id"
    r"|OS-EXT-SRV-ATTR:(host|hypervisor_hostname|instance_name|reservation_id)|instance_name"
    r"|binding:(host_id|vif_.*)|os-vol-host-attr:host|operating_status|stoker_(marker|owner)|uuid"
    r"|serial|version|\w*timestamp|made_by|self|file|checksum|os_hash_\w+|os_glance_\w+|stores"
    r"|fingerprint|cluster_node_index|provider:segmentation_id"
    # These follow the order in which ports and volumes were attached, and those stay attached.
    r"|device|first_address"
    r"|ip_allocation"  # It tells whether a port was created with an address.
)
# Fields whose value is chosen at random, unless the template gives it.
_CHOSEN = ("ip_address", "mac_address", "floating_ip_address", "vip_address", "public_key")
# Values that a service cannot remove once they were set, and that mean the same as none.
_AS_IF_UNSET = (("readonly", "False"), ("default_quota", 0), ("default_quota", None))
_AS_IF_UNSET += (("description", ""), ("description", None))
_ORDERED = ("dns_nameservers",)
_UUID = r"[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}"


@dataclass
class Snapshot:
    objects: dict  # By collection and id, each object with its ids and addresses replaced.
    outputs: dict
    markers: dict  # By collection and id.
    counts: dict  # From inside the simulated cloud, so it has objects that no project owns too.

    def contents(self):
        return sorted((name, _text(found)) for (name, _), found in self.objects.items())

    def differences(self, other):
        """Lines that say how this differs from the one that it should equal."""
        ours, theirs = self.contents(), other.contents()
        extra = [(name, json.loads(text)) for name, text in _minus(ours, theirs)]
        missing = [(name, json.loads(text)) for name, text in _minus(theirs, ours)]
        lines = []
        for name, found in extra:
            alike = [each for each in missing if each[0] == name]
            if not alike:
                lines.append(f"one {name} too many: {found}")
                continue
            missing.remove(closest := min(alike, key=lambda each: len(_unequal(found, each[1]))))
            lines += [f"{name}.{line}" for line in _unequal(found, closest[1])]
        lines += [f"one {name} too few: {found}" for name, found in missing]
        lines = lines or [f"the count of {line}" for line in _unequal(self.counts, other.counts)]
        return lines or [f"attribute {line}" for line in _unequal(self.outputs, other.outputs)]


def _text(value):
    return json.dumps(value, sort_keys=True)


def _minus(these, those):
    left = list(these)
    for each in those:
        if each in left:
            left.remove(each)
    return left


def _unequal(ours, theirs):
    keys = (key for key in ours | theirs if ours.get(key) != theirs.get(key))
    return [f"{key} is {ours.get(key)!r}, not {theirs.get(key)!r}" for key in keys]


def _listing(world, service, path, driver):
    key = driver.list_key or f"{driver.key}s"
    if "{}" in path:
        above = path.partition("/{}")[0]
        parents = _listing(world, service, above, COLLECTIONS[service, above])
        paths = [path.format(parent["id"]) for parent in parents]
    else:
        paths = [path + driver.list_suffix]
    query = driver.service.project_query(Tenant(world.project_id, world.user_id(), False))
    query = _QUERIES.get(driver.name, {"limit": 100} if service == "barbican" else query)
    query = {"owner": world.project_id} if service == "glance" else query
    found = []
    for each in paths:
        target = f"{each.removeprefix('/lbaas')}?{urlencode(query)}".rstrip("?")
        reply = world.api(service, "GET", target)
        found += reply if isinstance(reply, list) else reply[key]
    found = [each[driver.key] if list(each) == [driver.key] else each for each in found]
    if driver.name == "record set":  # A zone's own SOA and NS come and go with it.
        found = [each for each in found if not driver.is_own_part(None, each)]
    if driver.name == "zone" and any(each["status"] == "PENDING" for each in found):
        world.sleep(1)  # It is still passing on a change of its records.
        return _listing(world, service, path, driver)
    own = (each for each in found if each.get("project_id") in (None, world.project_id))
    return [driver.service.with_id(each) if service != "nova" else each for each in own]


def _id(found):
    return str(found.get("id", found.get("name")))


def _details(world, kind, found):
    """What a list leaves out."""

    def get(service, path, key=None):
        reply = world.api(service, "GET", path.format(found["id"]))
        return reply[key] if key else reply

    if kind == "VPN service":  # Its status tells whether it has ever had a connection.
        return {"status": None}
    if kind == "pool" and not found["tls_enabled"]:  # Octavia keeps these, but does not use them.
        return dict.fromkeys(("alpn_protocols", "tls_versions", "tls_ciphers"))
    if kind == "flavor":
        return get("nova", "/flavors/{}/os-extra_specs")
    if kind == "share":
        return {"rules": get("manila", "/share-access-rules?share_id={}", "access_list")}
    if kind == "share network":
        listed = get("manila", "/security-services?share_network_id={}", "security_services")
        return {"services": [each["id"] for each in listed]}
    if kind == "volume type":
        access = {} if found["is_public"] else get("cinder", "/types/{}/os-volume-type-access")
        return access | {"encryption": get("cinder", "/types/{}/encryption")}
    if kind in ("user", "user group"):
        roles = get("keystone", f"/role_assignments?{kind.split()[-1]}.id={{}}", "role_assignments")
        groups = get("keystone", "/users/{}/groups", "groups") if kind == "user" else []
        return {"roles": roles, "groups": [each["id"] for each in groups]}
    if kind == "project":
        quotas = {service: get(service, f"{path}/{{}}") for service, path in _QUOTAS.items()}
        # Cinder has quotas for each of the cloud's volume types, which other tests make too.
        limits = quotas["cinder"]["quota_set"].items()
        quotas["cinder"] = {k: v for k, v in limits if not ("_" in k and v == -1)}
        return quotas
    return {}


def _containers(world):
    names = [each["name"] for each in world.api("swift", "GET", "?format=json") or ()]
    headers = {name: world.api("swift", "HEAD", f"/{name}") for name in names}
    return {
        ("container", name): {"id": name, "name": name}
        | {k: v for k, v in each.items() if k.startswith("x-container-") and "stoker" not in k}
        for name, each in headers.items()
    }


def _read(world, known_ids):
    """Of objects that belong to no project, such as flavors, only those of the stack count."""
    kinds = {kind for kind, _ in known_ids}
    held = _containers(world) if "container" in kinds else {}
    for (service, path), driver in COLLECTIONS.items():
        if not (world.has(service) and world.offers(path.lstrip("/"))):
            continue
        is_global = isinstance(driver.purge, NotPurged) or driver.name == "segment"
        # The rarer kinds are read only for a stack that has had one, which saves much time.
        if driver.name not in kinds and (is_global or driver.name not in _USUAL):
            if not (driver.name == "secret" and "secret order" in kinds):
                continue
        listed = _listing(world, service, path, driver)
        for each in listed:
            if not is_global or (driver.name, _id(each)) in known_ids:
                held[driver.name, _id(each)] = each | _details(world, driver.name, each)
    # Neutron makes a project's default group whenever it likes.
    default = {id_ for (_, id_), each in held.items() if each.get("name") == "default"}
    return {
        key: each
        for key, each in held.items()
        if key[1] not in default and each.get("security_group_id") not in default
    }, default


def take_snapshot(world, resources, outputs=None, known_ids=()):
    """`known_ids` has the kind and id of each object that the stack has ever had."""
    held, default = _read(world, known_ids)
    for found in held.values():
        if "cluster_node_index" in found.get("metadata", ()):  # No number is ever used again.
            found["name"] = re.sub(r"-\d+$", "", found["name"])
    written = {str(leaf).lower() for leaf in leaves(resources)}
    written |= {each.replace("-", ":") for each in written}  # Either may be in a MAC address.
    for found in held.values():  # Nova names a port after the host name that a server began with.
        if found.get("device_owner", "").startswith("compute:") and found.get("dns_name"):
            found |= {"dns_name": "<host name>", "dns_assignment": []}
    names = dict.fromkeys(default, "<default group>")
    names |= {world.project_id: "<project>", world.user_id(): "<user>"}
    for (kind, id_), found in held.items():
        if id_.lower() not in written and not id_.isdigit():
            names[id_] = f"<{kind} {_without_digest(unmarked(found).get('name') or '')}>"
    pooled = [
        ip_network(each["cidr"])
        for each in held.values()
        if each.get("subnetpool_id") and each["cidr"] not in written
    ]

    def note_addresses(value, subnet=""):
        if isinstance(value, dict):
            subnet = value.get("subnet_id", value.get("vip_subnet_id", ""))
            for key in _CHOSEN:
                if value.get(key) and value[key].lower() not in written:
                    names.setdefault(value[key], f"<{key} {names.get(subnet, '')}>")
            value = [part for key, part in value.items() if key != "allowed_address_pairs"]
        for part in value if isinstance(value, list) else ():
            note_addresses(part)

    note_addresses([found for (kind, _), found in sorted(held.items()) if kind == "port"])
    note_addresses(list(held.values()))

    def plain(value, key=""):
        if isinstance(value, dict):
            value = unmarked(value) if "id" in value else _unmarked_attributes(value)
            kept = ((k, v) for k, v in value.items() if not _HISTORY.fullmatch(k))
            return {plain(k): plain(v, k) for k, v in kept if (k, v) not in _AS_IF_UNSET}
        if isinstance(value, list):
            return sorted(
                map(plain, value), key=lambda each: "" if key in _ORDERED else _text(each)
            )
        is_chosen = key == "id" or (key == "segmentation_id" and str(value) not in written)
        if is_chosen and isinstance(value, int):
            return "<number>"
        if not isinstance(value, str):
            return value
        is_bound = key in ("start", "end")  # Of a pool, from which a port may have got just that.
        text = (not is_bound and names.get(value)) or (
            value if value in written else _in_pooled(value, pooled)
        )
        text = re.sub(
            r"(?<![0-9a-z])[0-9a-f]{32}\b",
            lambda id_: names.get(id_[0], "<id>") if value not in written else id_[0],
            text,
        )
        text = re.sub(_UUID, lambda id_: names.get(id_[0], "<id>"), text)
        return _without_digest(re.sub(r"\bhost-[\da-f-]+", "<host name>", text))

    objects = {key: plain(found) for key, found in held.items()}
    markers = {key: Marker.on(found) for key, found in held.items()}
    return Snapshot(objects, plain(outputs or {}), markers, _counts(world))


def _counts(world):
    """The free pool is left out. It is the cloud's, although the first enrolment creates it."""
    held = world.cloud.inventory(world.user()) if isinstance(world, SimWorld) else {}
    names = (name for name in held for each in held[name] if each.get("name") != FREE_POOL)
    return dict(Counter(names))


def _unmarked_attributes(attributes):
    """Some attributes have a field's name, but another type."""
    types = {"name": str, "description": str, "tags": list, "metadata": dict}
    fields = {k: v for k, v in attributes.items() if isinstance(v, types.get(k, ()))}
    return attributes | unmarked(fields)


def _without_digest(name):
    """A generated name ends in a digest of its stack's id, or in the id of another object."""
    return re.sub(rf"(?<=[a-z0-9])-({_UUID}|[0-9a-f]{{8}})\b", "", name)


def _in_pooled(text, networks):
    """A subnet pool chooses the range, so only the place in that range counts."""
    address, slash, length = text.partition("/")
    try:
        parsed = ip_address(address)
    except ValueError:
        return text
    inside = (int(parsed) - int(each.network_address) for each in networks if parsed in each)
    return next((f"<pooled>+{offset}{slash}{length}" for offset in inside), text)
