"""The rules of Neutron's objects: what each needs, what it refuses, and what goes with it."""

from collections.abc import Callable, Mapping
from ipaddress import collapse_addresses, ip_address, ip_network
from typing import Any

from stoker.sim.api import ApiError, Json, User, is_assumed
from stoker.sim.service import Service, World

_UP = {"name": "", "admin_state_up": True, "status": "ACTIVE"}
_RULE_KEYS = ("protocol", "port_range_min", "port_range_max", "remote_ip_prefix", "remote_group_id")
_PROTOCOLS = {"1": "icmp", "6": "tcp", "17": "udp"}
# Each collection's word in errors, and its defaults.
TABLES: dict[str, tuple[str, Json]] = {
    "networks": (
        "Network",
        _UP
        | {"shared": False, "router:external": False, "mtu": 1450, "port_security_enabled": True},
    ),
    "subnets": (
        "Subnet",
        {
            "name": "",
            "enable_dhcp": True,
            "dns_nameservers": [],
            "host_routes": [],
            "subnetpool_id": None,
        },
    ),
    "ports": (
        "Port",
        _UP
        | {"device_id": "", "device_owner": "", "allowed_address_pairs": [], "fixed_ips": []}
        | {"port_security_enabled": True, "binding:vnic_type": "normal", "status": "DOWN"},
    ),
    "routers": ("Router", _UP | {"external_gateway_info": None, "routes": []}),
    "floatingips": ("FloatingIP", dict.fromkeys(("port_id", "router_id", "fixed_ip_address"))),
    "security_groups": ("SecurityGroup", {"name": "", "stateful": True}),
    "security_group_rules": (
        "SecurityGroupRule",
        dict.fromkeys(_RULE_KEYS) | {"ethertype": "IPv4"},
    ),
    "trunks": ("Trunk", _UP | {"sub_ports": []}),
    "subnetpools": (
        "SubnetPool",
        {"name": "", "shared": False, "is_default": False, "min_prefixlen": 8, "max_prefixlen": 32}
        | dict.fromkeys(("address_scope_id", "default_quota")),
    ),
    "address_scopes": ("AddressScope", {}),
    "segments": ("Segment", {}),
    "policies": ("QosPolicy", {}),
}


def refuse_if(condition: object, name: str, message: str, status: int = 409) -> None:
    if condition:
        raise ApiError(status, message, name)


def on_subnet(port: Json, subnet_id: str) -> bool:
    return any(address["subnet_id"] == subnet_id for address in port["fixed_ips"])


def _meaning(rule: Json) -> tuple[object, ...]:
    """Equal for rules that are duplicates, however they are spelt."""
    protocol, prefix = str(rule["protocol"] or "").lower(), rule["remote_ip_prefix"]
    plain = rule | {
        "protocol": _PROTOCOLS.get(protocol, protocol),
        "remote_ip_prefix": None if prefix in ("0.0.0.0/0", "::/0") else prefix,
    }
    return tuple(plain[key] for key in (*_RULE_KEYS, "direction", "ethertype"))


class Fabric(Service):
    def __init__(self, cloud: World) -> None:
        super().__init__(cloud)
        self.tables: dict[str, dict[str, Json]] = {table: {} for table in TABLES}
        self.quotas: dict[tuple[str, str], int] = {}
        self.has_trunks = True
        self._taken: set[tuple[str, str]] = set()
        self._cursor: dict[str, int] = {}
        self._adders: dict[str, Callable[[User, Json], object]] = {
            "networks": self._add_network,
            "subnets": self._add_subnet,
            "ports": self._add_port,
            "security_groups": self._add_group,
            "security_group_rules": self._add_rule,
            "trunks": lambda user, trunk: self.add_to_trunk(
                user, trunk, [trunk, *trunk["sub_ports"]]
            ),
            "subnetpools": lambda user, pool: self._shape_pool(pool, pool),
        }
        self._removers: dict[str, Callable[[User, Json], None]] = {
            "networks": self._remove_network,
            "subnets": self._remove_subnet,
            "ports": self._remove_port,
            "security_groups": self._remove_group,
            "trunks": self._remove_trunk,
            "subnetpools": self._remove_pool,
        }

    def holdings(self) -> Mapping[str, Mapping[str, Json]]:
        return {
            name: table for name, table in self.tables.items() if name != "security_group_rules"
        }

    def where(self, table: str, **fields: Any) -> list[Json]:
        wanted = fields.items()
        return [found for found in self.tables[table].values() if wanted <= found.items()]

    def sees(self, user: User, found: Json) -> bool:
        network = self.tables["networks"].get(found.get("network_id") or found["id"])
        if user.owns(found) or not network:
            return user.owns(found)
        is_open = network["shared"] or network["router:external"]
        return user.owns(network) or (is_open and "mac_address" not in found)

    def get(self, user: User, table: str, object_id: str) -> Json:
        found = self.tables[table].get(object_id)
        if not found or not self.sees(user, found):
            noun = TABLES[table][0]
            raise ApiError(404, f"{noun} {object_id} could not be found.", f"{noun}NotFound")
        return found

    def add(self, user: User, table: str, fields: Json) -> Json:
        common = {"description": "", "revision_number": 1}
        made = self.cloud.new_object(user, common, TABLES[table][1], fields, {"tags": []})
        refuse_if(len(made["description"]) > 255, "BadRequest", "description is too long", 400)
        if (limit := self.quotas.get((made["project_id"], table), -1)) >= 0:
            used = len(self.where(table, project_id=made["project_id"]))
            refuse_if(
                used >= limit, "OverQuota", f"Quota exceeded for resources: ['{table[:-1]}']."
            )
        if table in self._adders:
            self._adders[table](user, made)
        self.tables[table][made["id"]] = made
        return made

    def change(self, user: User, table: str, found: Json, fields: Json) -> None:
        fields = dict(fields)
        for fixed in fields.keys() & {"network_id", "cidr", "ip_version", "floating_network_id"}:
            raise ApiError(400, f"Cannot update read-only attribute {fixed}")
        if table == "subnetpools":
            self._shape_pool(found, fields)
        # First, so that a refusal takes no address.
        for group in fields.get("security_groups", []):
            self.get(user, "security_groups", group)
        if table == "ports" and "fixed_ips" in fields:
            moves = not all(
                any(a.items() <= b.items() for b in found["fixed_ips"]) for a in fields["fixed_ips"]
            )
            pinned = moves and self.where("floatingips", port_id=found["id"])
            refuse_if(pinned, "BadRequest", "Its fixed_ip is associated to a floating ip.", 400)
            fields["fixed_ips"] = self._assign(user, found, fields["fixed_ips"])
        found |= fields | {"revision_number": found["revision_number"] + 1}

    def remove(self, user: User, table: str, found: Json) -> None:
        if table in self._removers:
            self._removers[table](user, found)
        self.discard(table, found)

    def discard(self, table: str, found: Json) -> None:
        self.tables[table].pop(found["id"], None)
        if table == "ports":
            self._taken -= {(each["subnet_id"], each["ip_address"]) for each in found["fixed_ips"]}
            for address in self.where("floatingips", port_id=found["id"]):
                address |= TABLES["floatingips"][1]

    # Networks, subnets and ports

    def _add_network(self, user: User, network: Json) -> None:
        for_admins = (
            network["shared"] or network["router:external"] or "provider:network_type" in network
        )
        refuse_if(for_admins and not user.admin, "PolicyNotAuthorized", "disallowed by policy", 403)
        self.default_group(user)

    def _shape_pool(self, pool: Json, fields: Json) -> None:
        old, new = (
            list(collapse_addresses(ip_network(p, strict=False) for p in prefixes))  # type: ignore[type-var]
            for prefixes in (
                pool["prefixes"] + fields.get("prefixes", []),
                (pool | fields)["prefixes"],
            )
        )
        refuse_if(old != new, "IllegalSubnetPoolPrefixUpdate", "Existing prefixes must stay.", 400)
        fields |= {"prefixes": list(map(str, new))}
        pool.setdefault("default_prefixlen", pool["min_prefixlen"])
        for name in ("default_prefixlen", "min_prefixlen", "max_prefixlen"):
            fields[name] = str((pool | fields)[name])

    def _remove_pool(self, user: User, pool: Json) -> None:
        in_use = self.where("subnets", subnetpool_id=pool["id"])
        refuse_if(in_use, "SubnetPoolDeleteError", "Subnet pool has existing allocations.", 400)

    def _from_pool(self, user: User, subnet: Json) -> str:
        pool = self.get(user, "subnetpools", subnet["subnetpool_id"])
        prefixes, length = (
            pool["prefixes"],
            int(subnet.get("prefixlen") or pool["default_prefixlen"]),
        )
        if is_assumed(pool) and subnet["ip_version"] == 6:
            prefixes, length = ["2001:db8::/32"], subnet.get("prefixlen", 64)
        taken = [
            ip_network(each["cidr"]) for each in self.where("subnets", subnetpool_id=pool["id"])
        ]
        for whole in map(ip_network, prefixes):
            for part in whole.subnets(new_prefix=length) if whole.prefixlen <= length else ():
                if not any(part.overlaps(other) for other in taken):
                    return str(part)
        raise ApiError(
            409, "Insufficient prefix space to allocate subnet.", "SubnetAllocationError"
        )

    def _add_subnet(self, user: User, subnet: Json) -> None:
        self.get(user, "networks", subnet["network_id"])
        addresses = ip_network(subnet.get("cidr") or self._from_pool(user, subnet), strict=False)
        refuse_if(
            addresses.version != subnet["ip_version"],
            "InvalidInput",
            "Cidr and ip_version differ.",
            400,
        )
        for other in self.where("subnets", network_id=subnet["network_id"]):
            overlaps = addresses.overlaps(ip_network(other["cidr"])) and not is_assumed(other)
            refuse_if(overlaps, "InvalidInput", f"{addresses} overlaps with another subnet.", 400)
        subnet["cidr"] = str(addresses)
        subnet.setdefault("gateway_ip", str(addresses[1]))
        subnet.setdefault(
            "allocation_pools", [{"start": str(addresses[2]), "end": str(addresses[-2])}]
        )

    def _add_port(self, user: User, port: Json) -> None:
        network = self.get(user, "networks", port["network_id"])
        if mac := port.get("mac_address"):
            twins = self.where("ports", network_id=network["id"], mac_address=mac)
            refuse_if(twins, "MacAddressInUse", f"The network has a port with MAC {mac}.")
        port.setdefault("mac_address", "fa:16:3e:" + bytes.fromhex(port["id"][:6]).hex(":"))
        if "security_groups" not in port:
            secured = port["port_security_enabled"] and not port["device_owner"].startswith(
                "network:"
            )
            port["security_groups"] = [self.default_group(user)] if secured else []
        for group in port["security_groups"]:
            self.get(user, "security_groups", group)
        subnets = self.where("subnets", network_id=network["id"])
        first = {each["ip_version"]: each for each in reversed(subnets)}.values()
        asked, port["fixed_ips"] = port["fixed_ips"] or [{"subnet_id": s["id"]} for s in first], []
        port["fixed_ips"] = self._assign(user, port, asked)

    def _assign(self, user: User, port: Json, asked: list[Json]) -> list[Json]:
        held = {(each["subnet_id"], each["ip_address"]) for each in port["fixed_ips"]}
        given: list[tuple[str, str]] = []
        for wish in asked:
            address = wish.get("ip_address")
            subnet = wish.get("subnet_id") and self.get(user, "subnets", wish["subnet_id"])
            fitting = [
                each
                for each in ([subnet] if subnet else self.tables["subnets"].values())
                if each["network_id"] == port["network_id"]
                and (not address or ip_address(address) in ip_network(each["cidr"]))
            ]
            on_network = (
                [subnet] if subnet else self.where("subnets", network_id=port["network_id"])
            )
            fitting = fitting or [each for each in on_network if is_assumed(each)]
            refuse_if(not fitting, "InvalidInput", "The address is not valid for the network.", 400)
            subnet_id = fitting[0]["id"]
            kept = (a for s, a in sorted(held) if s == subnet_id and (s, a) not in given)
            pair = subnet_id, address or next(kept, None) or self._free_address(fitting[0])
            in_use = pair in self._taken and pair not in held
            refuse_if(
                in_use, "IpAddressAlreadyAllocated", f"IP address {pair[1]} already allocated"
            )
            given.append(pair)
        self._taken -= held
        self._taken.update(given)
        return [{"subnet_id": subnet_id, "ip_address": address} for subnet_id, address in given]

    def _free_address(self, subnet: Json) -> str:
        pool = subnet["allocation_pools"][0]
        start = ip_address(pool["start"])
        size = int(ip_address(pool["end"])) - int(start) + 1
        for _ in range(min(size, 2**16)):
            self._cursor[subnet["id"]] = offset = self._cursor.get(subnet["id"], size // 2) + 1
            if (subnet["id"], address := str(start + offset % size)) not in self._taken:
                return address
        raise ApiError(409, "No more IP addresses available.", "IpAddressGenerationFailure")

    def _remove_network(self, user: User, network: Json) -> None:
        ports = ", ".join(port["id"] for port in self.where("ports", network_id=network["id"]))
        refuse_if(ports, "NetworkInUse", f"There are ports still in use on the network: {ports}")
        for subnet in self.where("subnets", network_id=network["id"]):
            self.discard("subnets", subnet)

    def _remove_subnet(self, user: User, subnet: Json) -> None:
        in_use = any(on_subnet(port, subnet["id"]) for port in self.tables["ports"].values())
        refuse_if(in_use, "SubnetInUse", f"Ports have an IP allocation from subnet {subnet['id']}.")

    def _remove_port(self, user: User, port: Json) -> None:
        bound = port["device_owner"].startswith("compute:") and not user.admin
        refuse_if(bound, "PolicyNotAuthorized", "rule:delete_port is disallowed by policy", 403)
        serves = port["device_owner"].startswith("network:")
        refuse_if(
            serves, "ServicePortInUse", f"Port {port['id']} has owner {port['device_owner']}."
        )
        for trunk in self.tables["trunks"].values():
            message = f"Port {port['id']} is in use by trunk {trunk['id']}."
            refuse_if(trunk["port_id"] == port["id"], "PortInUseAsTrunkParent", message)
            is_sub = any(sub["port_id"] == port["id"] for sub in trunk["sub_ports"])
            refuse_if(is_sub, "PortInUseAsSubPort", message)

    def add_to_trunk(self, user: User, trunk: Json, ends: list[Json]) -> None:
        taken = [p["port_id"] for t in self.tables["trunks"].values() for p in (t, *t["sub_ports"])]
        for end in ends:
            port = self.get(user, "ports", end["port_id"])
            refuse_if(
                port["id"] in taken,
                "TrunkPortInUse",
                f"Port {port['id']} is in use by another trunk.",
            )

    def _remove_trunk(self, user: User, trunk: Json) -> None:
        refuse_if(not trunk["admin_state_up"], "TrunkDisabled", f"Trunk {trunk['id']} is disabled.")

    # Security groups

    def default_group(self, user: User) -> str:
        found = self.where("security_groups", project_id=user.project_id, name="default")
        return str((found or [self.add(user, "security_groups", {"name": "default"})])[0]["id"])

    def _add_group(self, user: User, group: Json) -> None:
        self.tables["security_groups"][group["id"]] = group
        for family in ("IPv4", "IPv6"):
            rule = {"security_group_id": group["id"], "direction": "egress", "ethertype": family}
            self.add(user, "security_group_rules", rule)

    def _add_rule(self, user: User, rule: Json) -> None:
        for group in filter(None, (rule["security_group_id"], rule["remote_group_id"])):
            self.get(user, "security_groups", group)
        lone_port = rule["port_range_min"] is not None and not rule["protocol"]
        refuse_if(
            lone_port, "BadRequest", "Must also specify protocol if port range is given.", 400
        )
        meaning = _meaning(rule)
        for twin in self.where("security_group_rules", security_group_id=rule["security_group_id"]):
            if _meaning(twin) == meaning:
                message = f"Security group rule already exists. Rule id is {twin['id']}."
                raise ApiError(409, message, "SecurityGroupRuleExists")

    def _remove_group(self, user: User, group: Json) -> None:
        in_use = any(
            group["id"] in port["security_groups"] for port in self.tables["ports"].values()
        )
        refuse_if(in_use, "SecurityGroupInUse", f"Security Group {group['id']} in use.")
        is_kept = group["name"] == "default" and not user.admin
        refuse_if(is_kept, "SecurityGroupCannotRemoveDefault", "Only an admin can delete it.")
        for end in ("security_group_id", "remote_group_id"):
            for rule in self.where("security_group_rules", **{end: group["id"]}):
                self.discard("security_group_rules", rule)
