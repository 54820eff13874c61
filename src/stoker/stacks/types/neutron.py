"""OS::Neutron:: types."""

import ipaddress
from typing import Any

from stoker.hot import coerce
from stoker.hot.properties import (
    ADDRESS,
    ADMIN_STATE,
    FLAG,
    MAPPING,
    REQUIRED,
    TENANT,
    TEXT,
    TEXTS,
    WHOLE,
    Prop,
    PropertyError,
    Schema,
    Unsupported,
    at_least,
    between,
    flag,
    formatted,
    one_of,
)
from stoker.stacks.schema import Extra, ResourceType, Site, same, with_name
from stoker.values import Json, shaping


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
    return with_name(_with_extras(fields, site), site)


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
    elif isinstance(addresses := fields.pop("fixed_ips", []), list):
        fields |= {"fixed_ips": kept} if (kept := list(filter(None, addresses))) else {}
    else:
        fields["fixed_ips"] = addresses
    if fields.get("port_security_enabled") is False:  # Neutron would refuse the default group.
        fields.setdefault("security_groups", [])
    return _ordinary(fields, site)


def _security_group(fields: Json, site: Site) -> Json:
    for given in map(shaping, shaping(fields.pop("rules", []))):
        rule = given | {"security_group_id": site.id}
        if shaping(rule.pop("remote_mode")) == "remote_group_id":
            rule.pop("remote_ip_prefix", None)
            rule.setdefault("remote_group_id", site.id)
        if shaping(rule["direction"]) == "egress":  # As in Heat, one of its own ends the default.
            fields["default_egress"] = False
        site.add_like("rule", given, "security group rule", rule)
    return with_name(fields, site)


def _route_set(fields: Json, site: Site) -> Json:
    for route in map(shaping, shaping(fields.get("routes", []))):
        site.add_like("route", route, "route", route | {"router_id": fields["router_id"]})
    return {}


_COMMON: Schema = {"name": TEXT, "tags": TEXTS, "value_specs": MAPPING, "tenant_id": TENANT}
_AGENTS = Unsupported("Neutron's own scheduler picks the agents")
_ROUTE: Schema = {
    "destination": Prop(address_range, required=True),
    "nexthop": formatted("ip_addr", required=True),
}
_NETWORK: Schema = {
    "admin_state_up": ADMIN_STATE,
    "port_security_enabled": FLAG,
    "dns_domain": formatted("dns_domain"),
    "availability_zone_hints": TEXTS,
}
_LENGTH = at_least(0)
_QOS = Prop(api="qos_policy_id", names="QoS policy")
_FIXED_IPS = Prop(items=Prop(keys={"subnet": _named("subnet"), "ip_address": ADDRESS}))
_IPV6_MODE = one_of("dhcpv6-stateful", "dhcpv6-stateless", "slaac")
_PORT_NUMBER = between(0, 65535)
_RULE: Schema = {
    "description": TEXT,
    "direction": one_of("ingress", "egress", default="ingress"),
    "ethertype": one_of("IPv4", "IPv6", default="IPv4"),
    "port_range_min": _PORT_NUMBER,
    "port_range_max": _PORT_NUMBER,
    "remote_ip_prefix": Prop(address_range),
}
PORT_EXTRAS: Schema = {
    "value_specs": MAPPING,
    "admin_state_up": ADMIN_STATE,
    "mac_address": formatted("mac_addr"),
    "allowed_address_pairs": Prop(
        items=Prop(keys={"ip_address": REQUIRED, "mac_address": formatted("mac_addr")})
    ),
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
            **_NETWORK,
            "shared": FLAG,
            "qos_policy": _QOS,
            "dhcp_agent_ids": _AGENTS,
        },
        same("status", "name", "subnets", "admin_state_up", "tenant_id", "mtu")
        | same("port_security_enabled", "qos_policy_id", "l2_adjacency", "segments"),
        _ordinary,
        can_be_external=True,
    ),
    ResourceType(
        "OS::Neutron::ProviderNet",
        "network",
        {
            **_NETWORK,
            "name": TEXT,
            "tags": TEXTS,
            "tenant_id": TENANT,
            "network_type": one_of(
                "local",
                "vlan",
                "vxlan",
                "gre",
                "geneve",
                "flat",
                api="provider:network_type",
                required=True,
            ),
            "physical_network": Prop(api="provider:physical_network"),
            "segmentation_id": Prop(coerce.integer, api="provider:segmentation_id"),
            "shared": flag(True),
            "router_external": flag(False, api="router:external"),
        },
        same("status", "subnets", "segments"),
        with_name,
        can_be_external=True,
    ),
    ResourceType(
        "OS::Neutron::SubnetPool",
        "subnet pool",
        {
            "name": TEXT,
            "tags": TEXTS,
            "tenant_id": TENANT,
            "prefixes": Prop(items=Prop(address_range), required=True),
            "address_scope": Prop(api="address_scope_id", names="address scope"),
            **dict.fromkeys(
                ("default_quota", "default_prefixlen", "min_prefixlen", "max_prefixlen"), _LENGTH
            ),
            "is_default": FLAG,
            "shared": FLAG,
        },
        finish=with_name,
        can_be_external=True,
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
            "enable_dhcp": flag(True),
            "dns_nameservers": TEXTS,
            "allocation_pools": Prop(items=Prop(keys={"start": REQUIRED, "end": REQUIRED})),
            "host_routes": Prop(items=Prop(keys=_ROUTE)),
            "ipv6_ra_mode": _IPV6_MODE,
            "ipv6_address_mode": _IPV6_MODE,
            "segment": Prop(api="segment_id", names="segment"),
        },
        same("name", "network_id", "tenant_id", "allocation_pools", "gateway_ip", "host_routes")
        | same("ip_version", "cidr", "dns_nameservers", "enable_dhcp"),
        _subnet,
        can_be_external=True,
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
            "l3_agent_id": _AGENTS,
            "l3_agent_ids": _AGENTS,
        },
        same("status", "external_gateway_info", "name", "admin_state_up", "tenant_id"),
        _ordinary,
        can_be_external=True,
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
        "OS::Neutron::RouterGateway",
        "router gateway",
        {
            "router_id": Prop(names="router", required=True),
            "network": _named("network", required=True),
        },
    ),
    ResourceType(
        "OS::Neutron::ExtraRoute",
        "route",
        {"router_id": Prop(names="router", required=True), **_ROUTE},
    ),
    ResourceType(
        "OS::Neutron::ExtraRouteSet",
        "record",
        {
            "router": Prop(api="router_id", names="router", required=True),
            "routes": Prop(items=Prop(keys=_ROUTE)),
        },
        finish=_route_set,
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
        can_be_external=True,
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
        | same(
            "port_security_enabled", "qos_policy_id", "dns_assignment", "propagate_uplink_status"
        )
        | {"subnets": Extra(), "network": Extra()},
        finish_port,
        can_be_external=True,
    ),
    ResourceType(
        "OS::Neutron::Trunk",
        "trunk",
        {
            "name": TEXT,
            "description": TEXT,
            "admin_state_up": FLAG,
            "port": Prop(api="port_id", names="port", required=True),
            "sub_ports": Prop(
                items=Prop(
                    keys={
                        "port": Prop(api="port_id", names="port", required=True),
                        "segmentation_type": one_of("vlan", required=True),
                        "segmentation_id": between(1, 4094, required=True),
                    }
                )
            ),
        },
        same("port_id"),
        with_name,
        can_be_external=True,
    ),
    ResourceType(
        "OS::Neutron::FloatingIP",
        "floating ip",
        {
            "floating_network": _named("network", field="floating_network", required=True),
            "floating_subnet": Prop(api="subnet_id", names="subnet"),
            "port_id": Prop(names="port"),
            "fixed_ip_address": ADDRESS,
            "floating_ip_address": ADDRESS,
            "dns_name": TEXT,
            "dns_domain": TEXT,
            "value_specs": MAPPING,
        },
        same("router_id", "tenant_id", "floating_network_id", "fixed_ip_address", "port_id")
        | same("floating_ip_address"),
        _with_extras,
        can_be_external=True,
    ),
    ResourceType(
        "OS::Neutron::FloatingIPAssociation",
        "floating ip association",
        {
            "floatingip_id": Prop(names="floating ip", required=True),
            "port_id": Prop(names="port", required=True),
            "fixed_ip_address": ADDRESS,
        },
    ),
]
