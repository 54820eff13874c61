"""OS::Octavia:: types."""

from stoker.hot import coerce
from stoker.stacks.schema import (
    ADMIN_STATE,
    FLAG,
    TEXT,
    TEXTS,
    Prop,
    PropertyError,
    ResourceType,
    Schema,
    Site,
    one_of,
    same,
)
from stoker.stacks.types.neutron import address_range
from stoker.values import Json


def _with_name(fields: Json, site: Site) -> Json:
    return {"name": site.default_name} | fields


def _pool(fields: Json, site: Site) -> Json:
    if not fields.keys() & {"listener_id", "loadbalancer_id"}:
        raise PropertyError(["listener"], "or loadbalancer is required")
    return _with_name(fields, site)


_COMMON: Schema = {"name": TEXT, "description": TEXT, "admin_state_up": ADMIN_STATE}
_PROTOCOL = one_of("TCP", "HTTP", "HTTPS", "TERMINATED_HTTPS", "PROXY", "UDP", required=True)
_PORT = Prop(coerce.integer, required=True, bounds=(1, 65535))
_POOL = Prop(api="pool_id", names="pool", required=True)
_COUNT = Prop(coerce.integer, required=True, bounds=(0, 2**31 - 1))

TYPES = [
    ResourceType(
        "OS::Octavia::LoadBalancer",
        "load balancer",
        {
            **_COMMON,
            "vip_subnet": Prop(api="vip_subnet_id", names="subnet", required=True),
            "vip_address": TEXT,
            "provider": TEXT,
            "flavor": Prop(api="flavor_id", names="load balancer flavor"),
            "availability_zone": TEXT,
            "tenant_id": None,
        },
        same("vip_address", "vip_port_id", "vip_subnet_id", "pools", "flavor_id"),
        _with_name,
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
            "tenant_id": None,
        },
        same("loadbalancers", "default_pool_id"),
        _with_name,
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
    ),
    ResourceType(
        "OS::Octavia::PoolMember",
        "member",
        {
            "pool": _POOL,
            "address": Prop(required=True),
            "protocol_port": _PORT,
            "subnet": Prop(api="subnet_id", names="subnet"),
            "weight": Prop(coerce.integer, default=1, bounds=(0, 256)),
            "monitor_address": TEXT,
            "monitor_port": Prop(coerce.integer, bounds=(1, 65535)),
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
            "max_retries": Prop(coerce.integer, required=True, bounds=(1, 10)),
            "http_method": TEXT,
            "url_path": TEXT,
            "expected_codes": TEXT,
            "admin_state_up": ADMIN_STATE,
            "tenant_id": None,
        },
        same("pools"),
    ),
]
