"""Load balancers and what is under them. A balancer takes one write at a time."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, ClassVar

from stoker.cloud.client import Call, Cloud, Query
from stoker.cloud.errors import NotDelivered, Refused
from stoker.cloud.services import OCTAVIA
from stoker.kinds.base import READY, Condition, Impeded, Item, Kind, Reading, State
from stoker.kinds.collection import Listed, segment
from stoker.kinds.compare import canonical
from stoker.kinds.marker import Marker, unmarked
from stoker.kinds.neutron.base import where
from stoker.kinds.neutron.users import address_obstacle
from stoker.kinds.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.values import Json

STATUS = "provisioning_status"
POLLS_IN_A_TURN = 8


def _ids(references: Sequence[Json] | None) -> set[str]:
    return {reference["id"] for reference in references or []}


class OctaviaKind(Listed):
    service = OCTAVIA

    def body(self, item: Item) -> Json:
        return item.fields | {"tags": item.marker.in_tags(item.fields.get("tags"))}

    def project_query(self) -> Query:
        return {"project_id": self.cloud.project_id}

    def owner_query(self, marker: Marker) -> Query:
        return {"tags": marker.owner_tag}

    def condition(self, seen: Json) -> Condition:
        status = seen[STATUS]
        if status == "ACTIVE":
            return READY
        if status == "ERROR":
            return Condition(State.BROKEN, "its provisioning status is ERROR")
        state = State.GOING if status in ("PENDING_DELETE", "DELETED") else State.BUSY
        return Condition(state, f"Octavia is working on it ({status})")

    async def mark(self, item: Item) -> None:
        await self.update(item, {"tags": item.marker.in_tags(unmarked(item.seen)["tags"])})

    async def unmark(self, item: Item) -> None:
        if Marker.on(item.seen):
            await self.update(item, {"tags": unmarked(item.seen)["tags"]})

    def part(self, found: Json, relation: str, *parents: str) -> Obstacle:
        command = openstack(f"{self.cli} delete", *parents, found["id"])
        return Obstacle.about(found, Nature.PART, self.name, relation=relation, command=command)

    async def pool_parts(self, pools: Sequence[Json]) -> dict[str, list[Obstacle]]:
        monitors, members = self.peer("health monitor", HealthMonitor), self.peer("member", Member)
        checks = await monitors.fetch(
            [p["healthmonitor_id"] for p in pools if p.get("healthmonitor_id")]
        )
        found = {}
        for pool in pools:
            relation = f"is in pool {pool['id']}"
            listed = await members.under(pool["id"]) if pool["members"] else None
            found[pool["id"]] = [members.part(each, relation, pool["id"]) for each in listed or []]
            if monitor := checks.get(pool.get("healthmonitor_id", "")):
                found[pool["id"]].append(monitors.part(monitor, relation))
        return found


class LoadBalancer(OctaviaKind):
    name, path, key = "load balancer", "/lbaas/loadbalancers", "loadbalancer"
    cli = "loadbalancer"
    fixed = (
        *("vip_subnet_id", "vip_network_id", "vip_address"),
        *("provider", "flavor_id", "availability_zone"),
    )
    defaults: ClassVar[dict[str, Any]] = {"description": ""}
    links = ("vip_subnet_id", "vip_network_id")
    pace = 2.0
    perilous = True  # The cascade takes every child.

    def __init__(self, cloud: Cloud, kinds: Mapping[str, Kind]) -> None:
        super().__init__(cloud, kinds)
        self._writers: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._above: dict[str, str] = {}

    async def above(self, child: Json) -> str:
        """The id of the balancer that a child is under, or nothing if its parent is gone."""
        if "loadbalancer_id" in child:
            return str(child["loadbalancer_id"])
        if "l7policy_id" in child:
            policy = await self.peer("L7 policy", Listed).one(child["l7policy_id"])
            return await self.above({"listener_id": policy["listener_id"]}) if policy else ""
        name = "pool" if "pool_id" in child else "listener"
        parent_id = child[f"{name}_id"]
        if parent_id not in self._above:
            parent = await self.peer(name, Listed).one(parent_id)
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
            kind = self.peer(name, OctaviaKind)
            listed = await kind.listing(self.project_query())
            children = [each for each in listed if found.keys() & _ids(each["loadbalancers"])]
            below = await self.pool_parts(children) if name == "pool" else {}
            for child in children:
                part = kind.part(child, "is under the load balancer")
                found[child["loadbalancers"][0]["id"]] += [*below.get(child["id"], []), part]
        ports = {item.seen["vip_port_id"]: item.id for item in items if item.seen["vip_port_id"]}
        for address in await where(self.cloud, "/floatingips", "port_id", ports):
            link = address_obstacle(address, Nature.LINK, "is associated with the load balancer")
            found[ports[address["port_id"]]].append(link)
        return [found[item.id] for item in items]


class Child(OctaviaKind):
    """Anything under a balancer."""

    lists_are_whole = True

    async def survey(self) -> list[Marker]:
        return []

    def fields_of(self, seen: Json) -> Json:
        """Octavia shows a parent in a list."""
        parents = {
            f"{name}_id": seen[f"{name}s"][0]["id"]
            for name in ("loadbalancer", "pool")
            if f"{name}_id" in self.fixed and seen.get(f"{name}s")
        }
        return super().fields_of(seen) | parents

    def carriers(self, fields: Json, seen: Json) -> set[str]:
        parent = fields.get("pool_id") or fields.get("loadbalancer_id")
        return {parent} if parent else _ids(seen.get("loadbalancers"))

    @asynccontextmanager
    async def turn(self, item: Item) -> AsyncIterator[None]:
        balancers = self.peer("load balancer", LoadBalancer)
        async with balancers.idle(await balancers.above(item.fields)) as balancer:
            if balancer and balancer[STATUS] == "ERROR":
                raise Impeded(
                    Obstacle.about(
                        balancer,
                        Nature.FOREIGN,
                        "load balancer",
                        relation="is in ERROR, and takes no changes",
                        command=openstack("loadbalancer failover", balancer["id"]),
                    )
                )
            yield


def _policy(policy_id: str, relation: str, remedy: Remedy | None = None) -> Obstacle:
    command = openstack("loadbalancer l7policy delete", policy_id)
    return Obstacle(Nature.PART, "L7 policy", policy_id, relation, command, remedy)


class Listener(Child):
    name, path, key, cli = "listener", "/lbaas/listeners", "listener", "loadbalancer listener"
    fixed = ("loadbalancer_id", "protocol", "protocol_port")
    defaults: ClassVar[dict[str, Any]] = {
        "description": "",
        "default_pool_id": None,
        "allowed_cidrs": None,
        "default_tls_container_ref": None,
        "sni_container_refs": [],
    }
    links = ("loadbalancer_id",)
    perilous = True  # It takes its L7 policies.

    def claims(self, fields: Json) -> set[str]:
        family = fields["protocol"] if fields["protocol"] in ("UDP", "SCTP") else "TCP"
        return {f"listener:{fields['loadbalancer_id']}:{family}:{fields['protocol_port']}"}

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        return [
            [_policy(policy["id"], "is on the listener") for policy in item.seen["l7policies"]]
            for item in items
        ]


class Pool(Child):
    name, path, key, cli = "pool", "/lbaas/pools", "pool", "loadbalancer pool"
    fixed = ("listener_id", "loadbalancer_id", "protocol")
    defaults: ClassVar[dict[str, Any]] = {"description": "", "session_persistence": None}
    links = ("listener_id", "loadbalancer_id")
    perilous = True  # It takes its members and monitor.

    def claims(self, fields: Json) -> set[str]:
        return {f"default pool:{fields['listener_id']}"} if "listener_id" in fields else set()

    def changes(self, item: Item, wanted: Json) -> Json:
        found = super().changes(item, wanted)
        if (listener := wanted.get("listener_id")) and listener not in _ids(item.seen["listeners"]):
            found["listeners"] = listener
        return found

    async def update(self, item: Item, changes: Json) -> None:
        if fields := {name: value for name, value in changes.items() if name != "listeners"}:
            await super().update(item, fields)
        else:
            body = {"listener": {"default_pool_id": item.id}}
            await self.cloud.send(
                self.peer("listener", Listed).call("PUT", changes["listeners"], body=body)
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
                    _policy(policy["id"], "redirects to the pool", remedy)
                )
        return [found[item.id] for item in items]


class HealthMonitor(Child):
    name, path, key = "health monitor", "/lbaas/healthmonitors", "healthmonitor"
    cli = "loadbalancer healthmonitor"
    fixed = ("pool_id", "type")
    defaults: ClassVar[dict[str, Any]] = {
        "http_method": "GET",
        "url_path": "/",
        "expected_codes": "200",
    }
    links = ("pool_id",)
    expendable = True

    def claims(self, fields: Json) -> set[str]:
        return {f"monitor:{fields['pool_id']}"}


class L7Policy(Child):
    name, path, key = "L7 policy", "/lbaas/l7policies", "l7policy"
    list_key, cli = "l7policies", "loadbalancer l7policy"
    fixed = ("listener_id",)
    defaults: ClassVar[dict[str, Any]] = {"description": ""}
    links = ("listener_id", "redirect_pool_id")
    expendable = True

    def carriers(self, fields: Json, seen: Json) -> set[str]:
        return {fields["listener_id"]}

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        # Octavia closes the gaps between positions, so only what was sent can be compared.
        return [
            {k: v for k, v in policy.items() if k != "position"}
            if isinstance(policy, dict)
            else policy
            for policy in await super().read(items)
        ]


class Grandchild(Child):
    """It is reached only through the path of its parent."""

    parent: ClassVar[str]  # The field with the parent's id.
    expendable = True

    def _path(self, parent_id: str) -> str:
        return self.path.format(segment(parent_id))

    def _call(self, method: str, item: Item, body: Json | None = None) -> Call:
        return Call(OCTAVIA, method, f"{self._path(item.fields[self.parent])}/{item.id}", body)

    def body(self, item: Item) -> Json:
        return {name: value for name, value in super().body(item).items() if name != self.parent}

    def carriers(self, fields: Json, seen: Json) -> set[str]:
        return {fields[self.parent]}

    async def under(self, parent_id: str) -> list[Json] | None:
        """None if the parent itself is gone."""
        try:
            return await self.cloud.collect(OCTAVIA, self._path(parent_id), f"{self.key}s", {})
        except Refused as error:
            if error.says_gone(parent_id):
                return None
            raise

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        parents = dict.fromkeys(item.fields[self.parent] for item in items)
        return self.marked(items, [m for each in parents for m in await self.under(each) or []])

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        readings: dict[str, Reading] = {}
        for parent in dict.fromkeys(item.fields[self.parent] for item in items):
            if (listed := await self.under(parent)) is not None:
                ids = [item.id for item in items if item.fields[self.parent] == parent]
                readings |= await self.confirm(ids, listed, self._path(parent))
        return self.ours(items, readings)

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        return await self.post(self._path(item.fields[self.parent]), {self.key: self.body(item)})

    async def update(self, item: Item, changes: Json) -> None:
        await self.cloud.send(self._call("PUT", item, {self.key: changes}))

    async def delete(self, item: Item) -> None:
        await self.cloud.send(self._call("DELETE", item))

    def delete_command(self, item: Item) -> str:
        return openstack(f"{self.cli} delete", item.fields[self.parent], item.id)


class L7Rule(Grandchild):
    name, path, key = "L7 rule", "/lbaas/l7policies/{}/rules", "rule"
    parent, cli = "l7policy_id", "loadbalancer l7rule"
    fixed = links = (parent,)
    defaults: ClassVar[dict[str, Any]] = {"key": None}


def _endpoint(member: Json) -> str:
    return f"{canonical(member['address'])}:{member['protocol_port']}"


class Member(Grandchild):
    name, path, key = "member", "/lbaas/pools/{}/members", "member"
    parent, cli = "pool_id", "loadbalancer member"
    fixed = ("pool_id", "address", "protocol_port", "subnet_id")
    defaults: ClassVar[dict[str, Any]] = {"tags": [], "monitor_address": None, "monitor_port": None}
    links = ("pool_id", "subnet_id")
    shareable = True
    pace = 2.0
    bulk_size = 100

    def claims(self, fields: Json) -> set[str]:
        return {f"member:{fields['pool_id']}:{_endpoint(fields)}"}

    def bulk_key(self, fields: Json) -> str:
        return str(fields["pool_id"])

    async def create(self, items: Sequence[Item]) -> list[str]:
        if len(items) == 1:
            return await super().create(items)
        pool = items[0].fields["pool_id"]
        endpoints = [
            _endpoint(m) for m in (*(i.fields for i in items), *(await self.under(pool) or []))
        ]
        if len(set(endpoints)) < len(endpoints):  # The batch would take it over, not refuse.
            raise Refused(OCTAVIA.name, 409, "the pool has such a member already")
        body = {"members": [self.body(item) for item in items]}
        await self.cloud.send(
            Call(OCTAVIA, "PUT", self._path(pool), body, {"additive_only": "true"})
        )
        return [""] * len(items)
