"""Health monitors."""

from stoker.base.values import Json
from stoker.drivers.hot_type import ResourceType, same
from stoker.drivers.purge_rules import GoesWith
from stoker.schema.properties import (
    ADMIN_STATE,
    TENANT,
    TEXT,
    between,
    one_of,
)
from stoker.services.octavia.children import BalancerChild
from stoker.services.octavia.properties import POOL

_COUNT = between(0, 2**31 - 1, required=True)


class HealthMonitor(BalancerChild):
    name, path, key = "health monitor", "/lbaas/healthmonitors", "healthmonitor"
    cli = "loadbalancer healthmonitor"
    fixed = ("pool_id", "type")
    defaults = {
        "http_method": "GET",
        "url_path": "/",
        "expected_codes": "200",
    }
    links = {"pool_id": "pool"}
    expendable = True
    hot_types = (
        ResourceType(
            "OS::Octavia::HealthMonitor",
            {
                "pool": POOL,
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
            aliases=("OS::Neutron::LBaaS::HealthMonitor",),
        ),
    )
    purge = GoesWith("load balancer")

    def claims(self, fields: Json) -> set[str]:
        return {f"monitor:{fields['pool_id']}"}
