"""Load balancers. Each takes one write at a time."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.cloud.errors import NotDelivered
from stoker.drivers.base import Driver, Item
from stoker.drivers.collection import RestDriver
from stoker.drivers.hot_type import ResourceType, same, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import Delete
from stoker.schema.properties import (
    ADDRESS,
    TENANT,
    TEXT,
    Prop,
)
from stoker.services.neutron.base import where
from stoker.services.neutron.users import address_obstacle
from stoker.services.octavia.base import STATUS, OctaviaDriver, ids_of
from stoker.services.octavia.dialect import OCTAVIA
from stoker.services.octavia.properties import COMMON

POLLS_IN_A_TURN = 8


class LoadBalancer(OctaviaDriver):
    name, path, key = "load balancer", "/lbaas/loadbalancers", "loadbalancer"
    cli = "loadbalancer"
    fixed = (
        *("vip_subnet_id", "vip_network_id", "vip_address"),
        *("provider", "flavor_id", "availability_zone"),
    )
    defaults = {"description": ""}
    links = {"vip_subnet_id": "subnet", "vip_network_id": "network"}
    pace = 2.0
    check_before_delete = True  # The cascade takes every child.
    hot_types = (
        ResourceType(
            "OS::Octavia::LoadBalancer",
            {
                **COMMON,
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
            aliases=("OS::Neutron::LBaaS::LoadBalancer",),
        ),
    )
    lookup = Lookup(
        (
            "octavia.loadbalancer",
            "neutron.lbaas.loadbalancer",
        )
    )
    purge = Delete()

    def __init__(self, cloud: Cloud, drivers: Mapping[str, Driver]) -> None:
        super().__init__(cloud, drivers)
        self._writers: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._above: dict[str, str] = {}

    async def above(self, child: Json) -> str:
        """The id of the balancer that a child is under, or nothing if its parent is gone."""
        if "loadbalancer_id" in child:
            return str(child["loadbalancer_id"])
        if "l7policy_id" in child:
            policy = await self.peer("L7 policy", RestDriver).one(child["l7policy_id"])
            return await self.above({"listener_id": policy["listener_id"]}) if policy else ""
        name = "pool" if "pool_id" in child else "listener"
        parent_id = child[f"{name}_id"]
        if parent_id not in self._above:
            parent = await self.peer(name, RestDriver).one(parent_id)
            self._above[parent_id] = parent["loadbalancers"][0]["id"] if parent else ""
        return self._above[parent_id]

    @asynccontextmanager
    async def idle(self, balancer_id: str) -> AsyncIterator[Json | None]:
        """Be the balancer's one writer. Only the first in line polls it."""
        if not balancer_id:
            yield None
            return
        async with self._writers[balancer_id]:
            for polls in range(1, POLLS_IN_A_TURN + 1):
                balancer = await self.one(balancer_id)
                if not balancer or not balancer[STATUS].startswith("PENDING"):
                    yield balancer
                    return
                await asyncio.sleep(self.cloud.clock.backoff(polls, first=0.5, most=4))
        raise NotDelivered(f"load balancer {balancer_id} is busy")

    @asynccontextmanager
    async def turn(self, item: Item) -> AsyncIterator[None]:
        async with self.idle(item.id):
            yield

    def claims(self, fields: Json) -> set[str]:
        address = fields.get("vip_address")
        return {f"vip:{fields.get('vip_subnet_id')}:{address}"} if address else set()

    async def delete(self, item: Item) -> None:
        await self.cloud.send(replace(self.call("DELETE", item.id), query={"cascade": "true"}))

    def delete_command(self, item: Item) -> str:
        return openstack("loadbalancer delete --cascade", item.id)

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        found: dict[str, list[Obstacle]] = {item.id: [] for item in items}
        for name in ("listener", "pool"):
            driver = self.peer(name, OctaviaDriver)
            listed = await driver.listing(self.project_query())
            children = [each for each in listed if found.keys() & ids_of(each["loadbalancers"])]
            below = await self.pool_parts(children) if name == "pool" else {}
            for child in children:
                part = driver.part(child, "is under the load balancer")
                found[child["loadbalancers"][0]["id"]] += [*below.get(child["id"], []), part]
        ports = {item.seen["vip_port_id"]: item.id for item in items if item.seen["vip_port_id"]}
        for address in await where(self.cloud, "/floatingips", "port_id", ports):
            link = address_obstacle(address, Nature.LINK, "is associated with the load balancer")
            found[ports[address["port_id"]]].append(link)
        return [found[item.id] for item in items]


LOOKUPS = [
    Lookup(("octavia.flavor",), "load balancer flavor", OCTAVIA, "/lbaas/flavors", "flavors")
]
