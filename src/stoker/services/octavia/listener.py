"""Listeners."""

from collections.abc import Sequence

from stoker.base.values import Json
from stoker.drivers.base import Item
from stoker.drivers.hot_type import ResourceType, same, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Obstacle
from stoker.drivers.purge_rules import GoesWith
from stoker.schema import coerce
from stoker.schema.properties import (
    TENANT,
    TEXT,
    TEXTS,
    Prop,
)
from stoker.services.neutron.properties import address_range
from stoker.services.octavia.children import BalancerChild, policy_obstacle
from stoker.services.octavia.properties import COMMON, PORT_NUMBER, PROTOCOL


class Listener(BalancerChild):
    name, path, key, cli = "listener", "/lbaas/listeners", "listener", "loadbalancer listener"
    fixed = ("loadbalancer_id", "protocol", "protocol_port")
    defaults = {
        "description": "",
        "default_pool_id": None,
        "allowed_cidrs": None,
        "default_tls_container_ref": None,
        "sni_container_refs": [],
    }
    links = {"loadbalancer_id": "load balancer"}
    check_before_delete = True  # It takes its L7 policies.
    hot_types = (
        ResourceType(
            "OS::Octavia::Listener",
            {
                **COMMON,
                "loadbalancer": Prop(api="loadbalancer_id", names="load balancer", required=True),
                "protocol": PROTOCOL,
                "protocol_port": PORT_NUMBER,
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
            aliases=("OS::Neutron::LBaaS::Listener",),
        ),
    )
    lookup = Lookup(
        (
            "octavia.listener",
            "neutron.lbaas.listener",
        )
    )
    purge = GoesWith("load balancer")

    def claims(self, fields: Json) -> set[str]:
        family = fields["protocol"] if fields["protocol"] in ("UDP", "SCTP") else "TCP"
        return {f"listener:{fields['loadbalancer_id']}:{family}:{fields['protocol_port']}"}

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        return [
            [
                policy_obstacle(policy["id"], "is on the listener")
                for policy in item.seen["l7policies"]
            ]
            for item in items
        ]
