"""What the objects under a load balancer share."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from typing import ClassVar

from stoker.base.ref import Ref
from stoker.base.values import Json
from stoker.cloud.errors import Refused
from stoker.cloud.service import Call
from stoker.drivers.base import Impeded, Item, Located, Reading
from stoker.drivers.collection import segment
from stoker.drivers.marker import Marker
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import GoesWith
from stoker.services.octavia.base import STATUS, OctaviaDriver, ids_of
from stoker.services.octavia.dialect import OCTAVIA
from stoker.services.octavia.load_balancer import LoadBalancer


class BalancerChild(OctaviaDriver):
    """Anything under a balancer. Each write to it waits for its turn on that balancer."""

    purge = GoesWith("load balancer")
    lists_are_whole = True

    async def survey(self) -> list[Marker]:
        return []

    def fields_of(self, seen: Json) -> Json:
        """Octavia takes a parent as an id, but shows it in a list."""
        parents = {
            f"{name}_id": seen[f"{name}s"][0]["id"]
            for name in ("loadbalancer", "pool")
            if f"{name}_id" in self.fixed and seen.get(f"{name}s")
        }
        return super().fields_of(seen) | parents

    def deleted_with(self, fields: Json, seen: Json) -> set[Ref]:
        for name in ("pool_id", "loadbalancer_id"):
            if fields.get(name):
                return {self.ref(self.links[name], fields[name])}
        return {self.ref("load balancer", each) for each in ids_of(seen.get("loadbalancers"))}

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


class Grandchild(BalancerChild):
    """A member or an L7 rule, whose URL lies under that of its parent."""

    parent: ClassVar[str]  # The field with the parent's id.
    expendable = True

    def parent_field(self, parent_id: str) -> Json:
        return {self.parent: parent_id}

    def _path(self, parent_id: str) -> str:
        return self.path.format(segment(parent_id))

    def _call(self, method: str, item: Item, body: Json | None = None) -> Call:
        return Call(OCTAVIA, method, f"{self._path(item.fields[self.parent])}/{item.id}", body)

    def body(self, item: Item) -> Json:
        return {name: value for name, value in super().body(item).items() if name != self.parent}

    def deleted_with(self, fields: Json, seen: Json) -> set[Ref]:
        return {self.ref(self.links[self.parent], fields[self.parent])}

    async def under(self, parent_id: str) -> list[Json] | None:
        """List those under one parent, or return None if the parent itself is gone."""
        try:
            return await self.cloud.collect(OCTAVIA, self._path(parent_id), f"{self.key}s", {})
        except Refused as error:
            if error.says_gone(parent_id):
                return None
            raise

    async def list_under(self, parent_ids: Sequence[str]) -> list[Json]:
        return [found for each in parent_ids for found in await self.under(each) or []]

    async def locate(self, ids: Collection[str]) -> dict[str, Located | None]:
        """An id does not tell its parent, so every parent in the project is searched."""
        parents = self.peer(self.links[self.parent], OctaviaDriver)
        found: dict[str, Located] = {}
        for parent in await parents.listing(self.project_query()):
            if not ids_of(parent[parents.child_fields[self.name]]).isdisjoint(ids):
                for each in await self.under(parent["id"]) or []:
                    found[each["id"]] = Located(each, {self.parent: parent["id"]})
        return {each: found.get(each) for each in ids}

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        parents = sorted({item.fields[self.parent] for item in items})
        return self.marked(items, await self.list_under(parents))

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

    def delete_command_under(self, parent_id: str, object_id: str) -> str:
        return openstack(f"{self.cli} delete", parent_id, object_id)

    def delete_command(self, item: Item) -> str:
        return self.delete_command_under(item.fields[self.parent], item.id)
