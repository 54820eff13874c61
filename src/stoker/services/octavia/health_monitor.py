"""Health monitors."""

from stoker.base.values import Json
from stoker.drivers.base import Item
from stoker.drivers.hot_type import ResourceType, same
from stoker.schema.properties import Prop, Schema, between, one_of
from stoker.schema.samples import example_of
from stoker.services.octavia.children import BalancerChild
from stoker.services.octavia.properties import ADMIN_STATE, POOL, PROJECT

_MOST_SECONDS = 2**31 - 1
_HTTP_ONLY: Schema = {
    "http_method": Prop(unset="GET", samples=["HEAD", "POST"], doc="The method of an HTTP check."),
    "url_path": Prop(unset="/", samples=["/ready", "/live"], doc="The path of an HTTP check."),
    "expected_codes": Prop(
        unset="200", samples=["200,202", "200-204"], doc="The HTTP statuses of a healthy member."
    ),
}


class HealthMonitor(BalancerChild):
    name, path, key = "health monitor", "/lbaas/healthmonitors", "healthmonitor"
    cli = "loadbalancer healthmonitor"
    expendable = True
    hot_types = (
        ResourceType(
            "OS::Octavia::HealthMonitor",
            {
                "pool": POOL,
                "type": one_of(
                    *("PING", "TCP", "HTTP", "HTTPS", "UDP-CONNECT"),
                    required=True,
                    fixed=True,
                    samples=["TCP", "HTTP"],
                    doc="How each member is checked.",
                ),
                "delay": between(
                    0, _MOST_SECONDS, required=True, samples=[6, 7], doc="Seconds between checks."
                ),
                "timeout": between(
                    0, _MOST_SECONDS, required=True, samples=[2, 4], doc="Seconds for one check."
                ),
                "max_retries": between(
                    1, 10, required=True, doc="Good checks before a member counts as healthy."
                ),
                **_HTTP_ONLY,
                "admin_state_up": ADMIN_STATE,
                "tenant_id": PROJECT,
            },
            same("pools"),
            doc="Checks the members of a pool, so that only healthy ones get requests.",
            example={
                "pool": example_of("pool"),
                "type": "HTTP",
                "delay": 5,
                "timeout": 3,
                "max_retries": 3,
            },
            aliases=("OS::Neutron::LBaaS::HealthMonitor",),
        ),
    )

    def claims(self, fields: Json) -> set[str]:
        return {f"monitor:{fields['pool_id']}"}

    def changes(self, item: Item, wanted: Json) -> Json:
        found = super().changes(item, wanted)
        if item.seen["type"] in ("HTTP", "HTTPS"):
            return found
        # Other types show these fields as null, and Octavia refuses even their usual values.
        return {k: v for k, v in found.items() if k in wanted or k not in _HTTP_ONLY}
