"""What all Octavia drivers share: statuses, markers in tags, and the tree under a balancer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from stoker.base.values import Json
from stoker.cloud.service import Call, Query
from stoker.drivers.base import READY, Condition, Item, State
from stoker.drivers.collection import RestDriver
from stoker.drivers.marker import Marker, unmarked
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.services.octavia.dialect import OCTAVIA

STATUS = "provisioning_status"


def ids_of(references: Sequence[Json] | str | None) -> set[str]:
    """Octavia refers to several objects by a list of mappings, and to one by its id."""
    if isinstance(references, str):
        return {references}
    return {reference["id"] for reference in references or []}


@dataclass(frozen=True)
class Child:
    """An object that was found under another."""

    driver: "OctaviaDriver"
    found: Json
    parent_id: str

    def as_part(self, relation: str) -> Obstacle:
        command = self.driver.delete_command_under(self.parent_id, self.found["id"])
        return Obstacle.about(
            self.found, Nature.PART, self.driver.name, relation=relation, command=command
        )


class OctaviaDriver(RestDriver):
    service = OCTAVIA
    # The kinds that lie directly under it, each with the field in which it shows their ids.
    child_fields: ClassVar[dict[str, str]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.addition_names = (*cls.addition_names, *cls.child_fields.values())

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

    def delete_under(self, parent_id: str, object_id: str) -> Call:
        return Call(OCTAVIA, "DELETE", f"{self.path.format(parent_id)}/{object_id}")

    def delete_command_under(self, parent_id: str, object_id: str) -> str:
        return openstack(f"{self.cli} delete", object_id)

    async def list_under(self, parent_ids: Sequence[str]) -> list[Json]:
        """List at least all the objects of this kind that are under these parents."""
        return await self.listing(self.project_query())

    def parent_field(self, parent_id: str) -> Json:
        """The field with its parent's id, if the object does not show that."""
        return {}

    async def children(self, parents: Sequence[Json], *, deep: bool) -> dict[str, list[Child]]:
        """What is under each parent, by its id. If `deep`, at every depth, the lowest first."""
        found: dict[str, list[Child]] = {parent["id"]: [] for parent in parents}
        for kind, field in self.child_fields.items():
            above = {each: p["id"] for p in parents for each in ids_of(p.get(field))}
            if not above:
                continue
            driver = self.peer(kind, OctaviaDriver)
            listed = await driver.list_under(sorted(set(above.values())))
            listed = [each for each in listed if each["id"] in above]
            below = await driver.children(listed, deep=True) if deep else {}
            for each in listed:
                child = Child(driver, each, above[each["id"]])
                found[child.parent_id] += [*below.get(each["id"], []), child]
        return found

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        found = await self.children([item.seen for item in items], deep=True)
        relation = f"is under the {self.name}"
        return [[child.as_part(relation) for child in found[item.id]] for item in items]

    def _without_siblings(self, item: Item) -> Json:
        """Its object with only the children that its owner lacks. Usually that saves listing."""
        return item.seen | {
            field: [
                {"id": k} for k in ids_of(item.seen.get(field)) if not item.has_sibling(kind, k)
            ]
            for kind, field in self.child_fields.items()
        }

    async def additions(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        found = await self.children(list(map(self._without_siblings, items)), deep=False)
        relation = f"is under the {self.name}"
        return [
            [
                replace(
                    child.as_part(relation),
                    prop=self.child_fields[child.driver.name],
                    remedy=Remedy.deleting(child.driver.delete_under(item.id, child.found["id"])),
                )
                for child in found[item.id]
            ]
            for item in items
        ]
