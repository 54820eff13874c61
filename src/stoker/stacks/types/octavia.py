"""OS::Octavia:: types, which also go by their old OS::Neutron::LBaaS:: names."""

from dataclasses import replace

from stoker.hot import coerce
from stoker.hot.properties import (
    ADDRESS,
    ADMIN_STATE,
    FLAG,
    REQUIRED,
    TENANT,
    TEXT,
    TEXTS,
    Prop,
    PropertyError,
    Schema,
    at_least,
    between,
    flag,
    formatted,
    one_of,
)
from stoker.stacks.schema import ResourceType, Site, same, with_name
from stoker.stacks.types.neutron import address_range
from stoker.values import Json, is_known


def _pool(fields: Json, site: Site) -> Json:
    if not fields.keys() & {"listener_id", "loadbalancer_id"}:
        raise PropertyError(["listener"], "or loadbalancer is required")
    return with_name(fields, site)


def _policy(fields: Json, site: Site) -> Json:
    targets = {"REDIRECT_TO_POOL": "redirect_pool_id", "REDIRECT_TO_URL": "redirect_url"}
    for action, field in targets.items() if is_known(fields["action"]) else ():
        if (fields["action"] == action) != (field in fields):
            raise PropertyError(
                [field.removesuffix("_id")], f"goes with the action {action}, which needs it"
            )
    return with_name(fields, site)


def _rule(fields: Json, site: Site) -> Json:
    if fields["type"] in ("HEADER", "COOKIE") and "key" not in fields:
        raise PropertyError(["key"], f"is required for the type {fields['type']}")
    return fields


_COMMON: Schema = {"name": TEXT, "description": TEXT, "admin_state_up": ADMIN_STATE}
_PROTOCOL = one_of("TCP", "HTTP", "HTTPS", "TERMINATED_HTTPS", "PROXY", "UDP", required=True)
_PORT = between(1, 65535, required=True)
_POOL = Prop(api="pool_id", names="pool", required=True)
_COUNT = between(0, 2**31 - 1, required=True)

_TYPES = [
    ResourceType(
        "OS::Octavia::LoadBalancer",
        "load balancer",
        {
            **_COMMON,
            "vip_subnet": Prop(api="vip_subnet_id", names="subnet", required=True),
            "vip_address": ADDRESS,
            "provider": TEXT,
            "flavor": Prop(api="flavor_id", names="load balancer flavor"),
            "availability_zone": TEXT,
            "tenant_id": TENANT,
        },
        same("vip_address", "vip_port_id", "vip_subnet_id", "pools", "flavor_id"),
        with_name,
        can_be_external=True,
    ),
    ResourceType(
        "OS::Octavia::Listener",
        "listener",
        {
            **_COMMON,
            "loadbalancer": Prop(api="loadbalancer_id", names="load balancer", required=True),
            "protocol": _PROTOCOL,
            "protocol_port": _PORT,
            "default_pool": Prop(api="default_pool_id", names="pool"),
            "connection_limit": Prop(coerce.integer, default=-1),
            "allowed_cidrs": Prop(items=Prop(address_range)),
            "default_tls_container_ref": TEXT,
            "sni_container_refs": TEXTS,
            "tenant_id": TENANT,
        },
        same("loadbalancers", "default_pool_id"),
        with_name,
        can_be_external=True,
    ),
    ResourceType(
        "OS::Octavia::Pool",
        "pool",
        {
            **_COMMON,
            "listener": Prop(api="listener_id", names="listener"),
            "loadbalancer": Prop(api="loadbalancer_id", names="load balancer"),
            "protocol": _PROTOCOL,
            "lb_algorithm": one_of(
                "ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT", required=True
            ),
            "session_persistence": Prop(
                keys={
                    "type": one_of("SOURCE_IP", "HTTP_COOKIE", "APP_COOKIE", required=True),
                    "cookie_name": TEXT,
                }
            ),
            "tls_enabled": FLAG,
        },
        same("healthmonitor_id", "listeners", "members"),
        _pool,
        can_be_external=True,
    ),
    ResourceType(
        "OS::Octavia::PoolMember",
        "member",
        {
            "pool": _POOL,
            "address": formatted("ip_addr", required=True),
            "protocol_port": _PORT,
            "subnet": Prop(api="subnet_id", names="subnet"),
            "weight": between(0, 256, default=1),
            "monitor_address": ADDRESS,
            "monitor_port": between(1, 65535),
            "admin_state_up": ADMIN_STATE,
            "tags": TEXTS,
        },
    ),
    ResourceType(
        "OS::Octavia::HealthMonitor",
        "health monitor",
        {
            "pool": _POOL,
            "type": one_of("PING", "TCP", "HTTP", "HTTPS", "UDP-CONNECT", required=True),
            "delay": _COUNT,
            "timeout": _COUNT,
            "max_retries": between(1, 10, required=True),
            "http_method": TEXT,
            "url_path": TEXT,
            "expected_codes": TEXT,
            "admin_state_up": ADMIN_STATE,
            "tenant_id": TENANT,
        },
        same("pools"),
    ),
    ResourceType(
        "OS::Octavia::L7Policy",
        "L7 policy",
        {
            **_COMMON,
            "listener": Prop(api="listener_id", names="listener", required=True),
            "action": one_of("REJECT", "REDIRECT_TO_POOL", "REDIRECT_TO_URL", required=True),
            "redirect_pool": Prop(api="redirect_pool_id", names="pool"),
            "redirect_url": TEXT,
            "position": at_least(1),
        },
        same("rules"),
        _policy,
        can_be_external=True,
    ),
    ResourceType(
        "OS::Octavia::L7Rule",
        "L7 rule",
        {
            "l7policy": Prop(api="l7policy_id", names="L7 policy", required=True),
            "type": one_of("HOST_NAME", "PATH", "FILE_TYPE", "HEADER", "COOKIE", required=True),
            "compare_type": one_of(
                "REGEX", "STARTS_WITH", "ENDS_WITH", "CONTAINS", "EQUAL_TO", required=True
            ),
            "key": TEXT,
            "value": REQUIRED,
            "invert": flag(False),
            "admin_state_up": ADMIN_STATE,
        },
        finish=_rule,
    ),
]
TYPES = [
    replace(each, aliases=(each.name.replace("Octavia", "Neutron::LBaaS"),)) for each in _TYPES
]
