"""Load balancers and what is under them. A balancer takes one write at a time."""

from collections.abc import Sequence

from stoker.base.values import Json
from stoker.cloud.service import Query
from stoker.drivers.base import READY, Condition, Item, State
from stoker.drivers.collection import RestDriver
from stoker.drivers.marker import Marker, unmarked
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.services.octavia.dialect import OCTAVIA

STATUS = "provisioning_status"


def ids_of(references: Sequence[Json] | None) -> set[str]:
    return {reference["id"] for reference in references or []}


class OctaviaDriver(RestDriver):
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

    async def under(self, parent_id: str) -> list[Json] | None:
        """List those under one parent, or give None if the parent itself is gone."""
        raise NotImplementedError

    def part(self, found: Json, relation: str, *parents: str) -> Obstacle:
        command = openstack(f"{self.cli} delete", *parents, found["id"])
        return Obstacle.about(found, Nature.PART, self.name, relation=relation, command=command)

    async def pool_parts(self, pools: Sequence[Json]) -> dict[str, list[Obstacle]]:
        monitors, members = (
            self.peer("health monitor", OctaviaDriver),
            self.peer("member", OctaviaDriver),
        )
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
