"""OS::Neutron:: types."""

import hashlib
import ipaddress
from typing import Any

from stoker.hot import coerce
from stoker.stacks.schema import (
    ADMIN_STATE,
    FLAG,
    TEXT,
    TEXTS,
    WHOLE,
    Prop,
    PropertyError,
    ResourceType,
    Schema,
    Site,
    mapping,
    one_of,
    same,
    shaping,
    unsupported,
)
from stoker.values import IdOf, Json


def address_range(value: Any) -> str:
    try:
        ipaddress.ip_network(coerce.text(value), strict=False)
    except ValueError:
        raise ValueError("must be a CIDR, such as 10.0.0.0/24") from None
    return str(value)


def _named(names: str, **more: Any) -> Prop:
    """A reference whose API field and deprecated spelling both end in `_id`."""
    field = more.pop("field", names) + "_id"
    return Prop(api=field, names=names, old_name=field, **more)


def _with_extras(fields: Json, site: Site) -> Json:
    extras = shaping(fields.pop("value_specs", {}))
    for name in extras.keys() & {"project_id", "tenant_id"}:
        raise PropertyError(["value_specs", name], "is not supported: a stack has one project")
    return {**fields, **extras}


def _ordinary(fields: Json, site: Site) -> Json:
    return {"name": site.default_name} | _with_extras(fields, site)


def _subnet(fields: Json, site: Site) -> Json:
    if not fields.keys() & {"cidr", "subnetpool_id"}:
        raise PropertyError(["cidr"], "is required, unless there is a subnetpool")
    if fields.get("gateway_ip") == "":
        fields["gateway_ip"] = None
    return _ordinary(fields, site)


def _interface(fields: Json, site: Site) -> Json:
    if ("subnet_id" in fields) == ("port_id" in fields):
        raise PropertyError(["subnet"], "or else port must be given, but not both")
    return fields


def finish_port(fields: Json, site: Site) -> Json:
    fields.pop("replacement_policy", None)
    if shaping(fields.pop("no_fixed_ips", False)):
        fields["fixed_ips"] = []
    elif not fields.get("fixed_ips"):
        fields.pop("fixed_ips", None)
    return _ordinary(fields, site)


def _security_group(fields: Json, site: Site) -> Json:
    names = set()
    for given in map(shaping, shaping(fields.pop("rules", []))):
        rule = given | {"security_group_id": IdOf(site.path)}
        if shaping(rule.pop("remote_mode")) == "remote_group_id":
            rule.pop("remote_ip_prefix", None)
            rule.setdefault("remote_group_id", IdOf(site.path))
        if shaping(rule["direction"]) == "egress":  # As in Heat, one of its own ends the default.
            fields["default_egress"] = False
        # Named for what it says, so that editing the list leaves the other rules alone.
        digest = hashlib.sha256(repr(sorted(given.items())).encode()).hexdigest()
        name = f"rule-{digest[:6]}"
        while name in names:
            name += "+"
        names.add(name)
        site.add(name, "security group rule", rule)
    return {"name": site.default_name} | fields


_COMMON: Schema = {"name": TEXT, "tags": TEXTS, "value_specs": Prop(mapping), "tenant_id": None}
_QOS = Prop(api="qos_policy_id", names="QoS policy")
_FIXED_IPS = Prop(items=Prop(keys={"subnet": _named("subnet"), "ip_address": TEXT}))
_REQUIRED = Prop(required=True)
_IPV6_MODE = one_of("dhcpv6-stateful", "dhcpv6-stateless", "slaac")
_PORT_NUMBER = Prop(coerce.integer, bounds=(0, 65535))
_RULE: Schema = {
    "description": TEXT,
    "direction": one_of("ingress", "egress", default="ingress"),
    "ethertype": one_of("IPv4", "IPv6", default="IPv4"),
    "port_range_min": _PORT_NUMBER,
    "port_range_max": _PORT_NUMBER,
    "remote_ip_prefix": Prop(address_range),
}
PORT_EXTRAS: Schema = {
    "value_specs": Prop(mapping),
    "admin_state_up": ADMIN_STATE,
    "mac_address": TEXT,
    "allowed_address_pairs": Prop(items=Prop(keys={"ip_address": _REQUIRED, "mac_address": TEXT})),
    "binding:vnic_type": TEXT,
    "port_security_enabled": FLAG,
    "qos_policy": _QOS,
    "propagate_uplink_status": FLAG,
    "no_fixed_ips": FLAG,
}

TYPES = [
    ResourceType(
        "OS::Neutron::Net",
        "network",
        {
            **_COMMON,
            "admin_state_up": ADMIN_STATE,
            "shared": FLAG,
            "port_security_enabled": FLAG,
            "qos_policy": _QOS,
            "dns_domain": TEXT,
            "availability_zone_hints": TEXTS,
            "dhcp_agent_ids": None,
        },
        same("status", "name", "subnets", "admin_state_up", "tenant_id", "mtu")
        | same("port_security_enabled", "qos_policy_id", "l2_adjacency"),
        _ordinary,
    ),
    ResourceType(
        "OS::Neutron::Subnet",
        "subnet",
        {
            **_COMMON,
            "network": _named("network", required=True),
            "cidr": Prop(address_range),
            "subnetpool": Prop(api="subnetpool_id", names="subnet pool"),
            "prefixlen": WHOLE,
            "ip_version": Prop(coerce.integer, default=4, choices=(4, 6)),
            "gateway_ip": Prop(blank_counts=True),
            "enable_dhcp": Prop(coerce.boolean, default=True),
            "dns_nameservers": TEXTS,
            "allocation_pools": Prop(items=Prop(keys={"start": _REQUIRED, "end": _REQUIRED})),
            "host_routes": Prop(items=Prop(keys={"destination": _REQUIRED, "nexthop": _REQUIRED})),
            "ipv6_ra_mode": _IPV6_MODE,
            "ipv6_address_mode": _IPV6_MODE,
            "segment": None,
        },
        same("name", "network_id", "tenant_id", "allocation_pools", "gateway_ip", "host_routes")
        | same("ip_version", "cidr", "dns_nameservers", "enable_dhcp"),
        _subnet,
    ),
    ResourceType(
        "OS::Neutron::Router",
        "router",
        {
            **_COMMON,
            "admin_state_up": ADMIN_STATE,
            "external_gateway_info": Prop(
                keys={
                    "network": Prop(api="network_id", names="network", required=True),
                    "enable_snat": FLAG,
                    "external_fixed_ips": _FIXED_IPS,
                }
            ),
            "distributed": FLAG,
            "ha": FLAG,
            "availability_zone_hints": TEXTS,
            **unsupported("l3_agent_id", "l3_agent_ids"),
        },
        same("status", "external_gateway_info", "name", "admin_state_up", "tenant_id"),
        _ordinary,
    ),
    ResourceType(
        "OS::Neutron::RouterInterface",
        "router interface",
        {
            "router": _named("router", required=True),
            "subnet": _named("subnet"),
            "port": _named("port"),
        },
        finish=_interface,
    ),
    ResourceType(
        "OS::Neutron::SecurityGroup",
        "security group",
        {
            "name": TEXT,
            "description": TEXT,
            "stateful": FLAG,
            "rules": Prop(
                items=Prop(
                    keys={
                        **_RULE,
                        "protocol": TEXT,
                        "remote_group_id": Prop(names="security group"),
                        "remote_mode": one_of(
                            "remote_ip_prefix", "remote_group_id", default="remote_ip_prefix"
                        ),
                    }
                )
            ),
        },
        finish=_security_group,
    ),
    ResourceType(
        "OS::Neutron::SecurityGroupRule",
        "security group rule",
        {
            **_RULE,
            "security_group": Prop(api="security_group_id", names="security group", required=True),
            "protocol": Prop(default="tcp"),
            "remote_group": Prop(api="remote_group_id", names="security group"),
        },
    ),
    ResourceType(
        "OS::Neutron::Port",
        "port",
        {
            **_COMMON,
            **PORT_EXTRAS,
            "network": _named("network", required=True),
            "fixed_ips": _FIXED_IPS,
            "security_groups": Prop(items=Prop(names="security group")),
            "device_id": TEXT,
            "device_owner": TEXT,
            "dns_name": TEXT,
            "replacement_policy": one_of("AUTO"),
        },
        same("admin_state_up", "device_id", "device_owner", "fixed_ips", "mac_address", "name")
        | same("network_id", "security_groups", "status", "tenant_id", "allowed_address_pairs")
        | same("port_security_enabled", "qos_policy_id", "dns_assignment"),
        finish_port,
    ),
    ResourceType(
        "OS::Neutron::FloatingIP",
        "floating ip",
        {
            "floating_network": _named("network", field="floating_network", required=True),
            "floating_subnet": Prop(api="subnet_id", names="subnet"),
            "port_id": Prop(names="port"),
            "fixed_ip_address": TEXT,
            "floating_ip_address": TEXT,
            "dns_name": TEXT,
            "dns_domain": TEXT,
            "value_specs": Prop(mapping),
        },
        same("router_id", "tenant_id", "floating_network_id", "fixed_ip_address", "port_id")
        | same("floating_ip_address"),
        _with_extras,
    ),
]
