"""Neutron's tables, and the rules of its networks, trunks and security groups."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from stoker.sim.api import ApiError, Json, User
from stoker.sim.quotas import Quotas
from stoker.sim.service import Service, World

_UP = {"name": "", "admin_state_up": True, "status": "ACTIVE"}
_RULE_KEYS = (
    *("protocol", "port_range_min", "port_range_max"),
    *("remote_ip_prefix", "remote_group_id", "remote_address_group_id"),
)
_LIMITED = "network subnet subnetpool port router floatingip rbac_policy"
_LIMITED += " security_group security_group_rule"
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
            **dict.fromkeys(("subnetpool_id", "ipv6_address_mode", "ipv6_ra_mode")),
        },
    ),
    "ports": (
        "Port",
        _UP
        | {"device_id": "", "device_owner": "", "allowed_address_pairs": []}
        | {"binding:vnic_type": "normal", "status": "DOWN"},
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
    "address_groups": ("AddressGroup", {"name": "", "addresses": []}),
    "address_scopes": ("AddressScope", {"name": "", "shared": False}),
    "rbac_policies": ("RbacPolicy", {}),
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
        self.quotas = Quotas(cloud, "quota", _LIMITED)
        self.extensions.append(self.quotas)
        self.absent: set[str] = set()  # The tables of extensions that this cloud lacks.
        self._adders: dict[str, Callable[[User, Json], object]] = {
            "networks": self._add_network,
            "security_groups": self._add_group,
            "security_group_rules": self._add_rule,
            "rbac_policies": self._add_sharing,
            "trunks": lambda user, trunk: self.add_to_trunk(
                user, trunk, [trunk, *trunk["sub_ports"]]
            ),
        }
        self._removers: dict[str, Callable[[User, Json], None]] = {
            "networks": self._remove_network,
            "security_groups": self._remove_group,
            "trunks": self._remove_trunk,
            "rbac_policies": self._remove_sharing,
        }
        # Each is given the object and the new fields, which it may refuse or respell.
        self._changers: dict[str, Callable[[User, Json, Json], None]] = {}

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
        sharing = self.where(
            "rbac_policies", object_id=network["id"], target_tenant=user.project_id
        )
        is_open = bool(network["shared"] or network["router:external"] or sharing)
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
        if (limit := self.quotas.limits.get(made["project_id"], {}).get(table[:-1], -1)) >= 0:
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
        if table in self._changers:
            self._changers[table](user, found, fields)
        found |= fields | {"revision_number": found["revision_number"] + 1}

    def remove(self, user: User, table: str, found: Json) -> None:
        if table in self._removers:
            self._removers[table](user, found)
        self.discard(table, found)

    def discard(self, table: str, found: Json) -> None:
        self.tables[table].pop(found["id"], None)
        for policy in self.where("rbac_policies", object_id=found["id"]):
            self.discard("rbac_policies", policy)

    # Networks and trunks

    def _add_network(self, user: User, network: Json) -> None:
        for_admins = (
            network["shared"] or network["router:external"] or "provider:network_type" in network
        )
        refuse_if(for_admins and not user.admin, "PolicyNotAuthorized", "disallowed by policy", 403)
        self.default_group(user)

    def _remove_network(self, user: User, network: Json) -> None:
        ports = ", ".join(port["id"] for port in self.where("ports", network_id=network["id"]))
        refuse_if(ports, "NetworkInUse", f"There are ports still in use on the network: {ports}")
        for subnet in self.where("subnets", network_id=network["id"]):
            self.discard("subnets", subnet)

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

    # Sharing

    def _add_sharing(self, user: User, policy: Json) -> None:
        table = "policies" if policy["object_type"] == "qos_policy" else f"{policy['object_type']}s"
        self.get(user, table, policy["object_id"])
        is_valid = re.fullmatch(r"\*|[0-9a-f-]{32,36}", policy["target_tenant"])
        refuse_if(not is_valid, "InvalidInput", "That is not a valid target project ID.", 400)
        is_denied = policy["target_tenant"] == "*" and not user.admin
        refuse_if(is_denied, "PolicyNotAuthorized", "disallowed by policy", 403)
        meaning = {name: policy[name] for name in ("object_id", "action", "target_tenant")}
        twins = self.where("rbac_policies", **meaning)
        refuse_if(twins, "DuplicateRbacPolicy", "An RBAC policy already exists with those values.")

    def _remove_sharing(self, user: User, policy: Json) -> None:
        in_use = self.where(
            "ports", network_id=policy["object_id"], project_id=policy["target_tenant"]
        )
        refuse_if(in_use, "RbacPolicyInUse", "Other objects depend on the RBAC policy.")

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
        if (rule["port_range_min"], rule["port_range_max"]) == (1, 65535):
            rule["port_range_min"] = rule["port_range_max"] = None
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
