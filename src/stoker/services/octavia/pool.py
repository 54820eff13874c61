"""Pools."""

from collections.abc import Sequence

from stoker.base.values import Json
from stoker.cloud.service import Call
from stoker.drivers.base import Item
from stoker.drivers.collection import RestDriver
from stoker.drivers.hot_type import Expansion, ResourceType, same, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Obstacle, Remedy
from stoker.drivers.purge_rules import GoesWith
from stoker.schema.properties import (
    FLAG,
    TEXT,
    Prop,
    PropertyError,
    one_of,
)
from stoker.services.octavia.base import ids_of
from stoker.services.octavia.children import BalancerChild, policy_obstacle
from stoker.services.octavia.dialect import OCTAVIA
from stoker.services.octavia.properties import COMMON, PROTOCOL


def _pool(fields: Json, expansion: Expansion) -> Json:
    if not fields.keys() & {"listener_id", "loadbalancer_id"}:
        raise PropertyError(["listener"], "or loadbalancer is required")
    return with_name(fields, expansion)


class Pool(BalancerChild):
    name, path, key, cli = "pool", "/lbaas/pools", "pool", "loadbalancer pool"
    fixed = ("listener_id", "loadbalancer_id", "protocol")
    defaults = {"description": "", "session_persistence": None}
    links = {"listener_id": "listener", "loadbalancer_id": "load balancer"}
    check_before_delete = True  # It takes its members and monitor.
    hot_types = (
        ResourceType(
            "OS::Octavia::Pool",
            {
                **COMMON,
                "listener": Prop(api="listener_id", names="listener"),
                "loadbalancer": Prop(api="loadbalancer_id", names="load balancer"),
                "protocol": PROTOCOL,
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
            aliases=("OS::Neutron::LBaaS::Pool",),
        ),
    )
    lookup = Lookup(
        (
            "octavia.pool",
            "neutron.lbaas.pool",
        )
    )
    purge = GoesWith("load balancer")

    def claims(self, fields: Json) -> set[str]:
        return {f"default pool:{fields['listener_id']}"} if "listener_id" in fields else set()

    def changes(self, item: Item, wanted: Json) -> Json:
        found = super().changes(item, wanted)
        if (listener := wanted.get("listener_id")) and listener not in ids_of(
            item.seen["listeners"]
        ):
            found["listeners"] = listener
        return found

    async def update(self, item: Item, changes: Json) -> None:
        if fields := {name: value for name, value in changes.items() if name != "listeners"}:
            await super().update(item, fields)
        else:
            body = {"listener": {"default_pool_id": item.id}}
            await self.cloud.send(
                self.peer("listener", RestDriver).call("PUT", changes["listeners"], body=body)
            )

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        found = await self.pool_parts([item.seen for item in items])
        if any(item.deleting for item in items):  # Only a policy makes Octavia refuse.
            path = "/lbaas/l7policies"
            for policy in await self.cloud.collect(
                OCTAVIA, path, "l7policies", self.project_query()
            ):
                remedy = Remedy.deleting(Call(OCTAVIA, "DELETE", f"{path}/{policy['id']}"))
                found.get(policy.get("redirect_pool_id", ""), []).append(
                    policy_obstacle(policy["id"], "redirects to the pool", remedy)
                )
        return [found[item.id] for item in items]
