"""Pools."""

from collections.abc import Sequence
from dataclasses import replace

from stoker.base.values import Json
from stoker.drivers.base import Item
from stoker.drivers.collection import RestDriver
from stoker.drivers.hot_type import Expansion, ResourceType, same, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Obstacle, Remedy
from stoker.schema import coerce
from stoker.schema.properties import Prop, PropertyError, link, one_of
from stoker.schema.samples import example_of
from stoker.services.octavia.base import Child, OctaviaDriver, ids_of
from stoker.services.octavia.children import BalancerChild
from stoker.services.octavia.properties import COMMON, protocol

# What a new pool with TLS gets. Null asks for the site's default. An update cannot ask for its
# ALPN list, so that is Octavia's own default.
_TLS_TERMS = {
    "tls_versions": None,
    "tls_ciphers": None,
    "alpn_protocols": ["h2", "http/1.1", "http/1.0"],
}


def _pool(fields: Json, expansion: Expansion) -> Json:
    if not fields.keys() & {"listener_id", "loadbalancer_id"}:
        raise PropertyError(["listener"], "or loadbalancer is required")
    return with_name(fields, expansion)


class Pool(BalancerChild):
    name, path, key, cli = "pool", "/lbaas/pools", "pool", "loadbalancer pool"
    child_fields = {"member": "members", "health monitor": "healthmonitor_id"}
    check_before_delete = True  # Its delete takes its members and monitor along.
    hot_types = (
        ResourceType(
            "OS::Octavia::Pool",
            {
                **COMMON,
                "listener": link(
                    "listener",
                    api="listener_id",
                    fixed=True,
                    samples=[example_of("listener"), example_of("listener", protocol_port=81)],
                    doc="The listener whose default pool it becomes.",
                ),
                "loadbalancer": link(
                    "load balancer",
                    api="loadbalancer_id",
                    fixed=True,
                    doc="The load balancer that it belongs to. Required without a listener.",
                ),
                "protocol": protocol("The protocol that its members speak.", "TCP", "HTTP"),
                "lb_algorithm": one_of(
                    *("ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"),
                    required=True,
                    doc="How a member is chosen for each connection.",
                ),
                "session_persistence": Prop(
                    keys={
                        "type": one_of(
                            *("SOURCE_IP", "HTTP_COOKIE", "APP_COOKIE"),
                            required=True,
                            doc="How a client is recognised.",
                        ),
                        "cookie_name": Prop(doc="The application's cookie, for APP_COOKIE."),
                    },
                    unset=None,
                    samples=[{"type": "APP_COOKIE", "cookie_name": "id"}, {"type": "SOURCE_IP"}],
                    doc="Sends each client to the same member again.",
                ),
                "tls_enabled": Prop(
                    coerce.boolean, unset=False, doc="Whether connections to members use TLS."
                ),
            },
            same("healthmonitor_id", "listeners", "members"),
            _pool,
            doc="A group of members among which a load balancer spreads requests.",
            example={
                "loadbalancer": example_of("load balancer"),
                "protocol": "HTTP",
                "lb_algorithm": "ROUND_ROBIN",
            },
            can_be_external=True,
            aliases=("OS::Neutron::LBaaS::Pool",),
        ),
    )
    lookup = Lookup(("octavia.pool", "neutron.lbaas.pool"))

    def claims(self, fields: Json) -> set[str]:
        return {f"default pool:{fields['listener_id']}"} if "listener_id" in fields else set()

    def changes(self, item: Item, wanted: Json) -> Json:
        found = super().changes(item, wanted)
        listener = wanted.get("listener_id")
        if listener and listener not in ids_of(item.seen["listeners"]):
            found["listeners"] = listener
        return found

    async def update(self, item: Item, changes: Json) -> None:
        if fields := {name: value for name, value in changes.items() if name != "listeners"}:
            if fields.get("tls_enabled"):
                fields |= {k: v for k, v in _TLS_TERMS.items() if item.seen.get(k, "") is None}
            await super().update(item, fields)
        else:
            body = {"listener": {"default_pool_id": item.id}}
            await self.cloud.send(
                self.peer("listener", RestDriver).call("PUT", changes["listeners"], body=body)
            )

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        found = await super().obstacles(items)
        if not any(item.deleting for item in items):
            return found
        # Octavia refuses the delete while a policy redirects to the pool.
        policies = self.peer("L7 policy", OctaviaDriver)
        for policy in await policies.listing(self.project_query()):
            part = Child(policies, policy, policy["listener_id"]).as_part("redirects to the pool")
            remedy = Remedy.deleting(policies.call("DELETE", policy["id"]))
            for item, obstacles in zip(items, found, strict=True):
                if policy.get("redirect_pool_id") == item.id:
                    obstacles.append(replace(part, remedy=remedy))
        return found
