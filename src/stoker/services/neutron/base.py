"""What all Neutron kinds share. Their marker is in the description: a create takes no tags."""

from collections.abc import Collection, Sequence
from typing import ClassVar

from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.cloud.errors import Unavailable
from stoker.cloud.service import Call, Query
from stoker.drivers.base import Item
from stoker.drivers.collection import IDS_IN_A_URL, RestDriver
from stoker.drivers.marker import Marker, unmarked
from stoker.services.neutron.dialect import NEUTRON


async def where(cloud: Cloud, path: str, name: str, values: Collection[str]) -> list[Json]:
    """The objects whose field has one of these values. An empty filter would list everything."""
    key, ordered, found = path.strip("/").replace("-", "_"), sorted(set(values)), []
    for start in range(0, len(ordered), IDS_IN_A_URL):
        chunk = ordered[start : start + IDS_IN_A_URL]
        listed = await cloud.collect(NEUTRON, path, key, {name: chunk})
        found += [each for each in listed if each.get(name) in chunk]
    return found


class NeutronDriver(RestDriver):
    service = NEUTRON
    synchronous = lists_are_whole = True
    afterwards: ClassVar[tuple[str, ...]] = ("tags",)  # Fields that a create cannot carry.

    def body(self, item: Item) -> Json:
        fields = {k: v for k, v in item.fields.items() if k not in self.afterwards}
        return fields | {"description": item.marker.in_description(fields.get("description"))}

    def project_query(self) -> Query:
        return {"project_id": self.cloud.project_id}

    async def listed(self, items: Sequence[Item]) -> list[Json]:
        return await where(self.cloud, self.path, "id", [item.id for item in items])

    async def create(self, items: Sequence[Item]) -> list[str]:
        if len(items) == 1:
            return await super().create(items)
        body = {f"{self.key}s": [self.body(item) for item in items]}
        reply = await self.cloud.send(Call(NEUTRON, "POST", self.path, body))
        made = self.marked(items, reply.get(f"{self.key}s") or [])
        if not all(made):
            raise Unavailable("Neutron did not say what it had created")
        return [found[0]["id"] for found in made]

    async def update(self, item: Item, changes: Json) -> None:
        fields = {k: v for k, v in changes.items() if k not in self.afterwards}
        if (text := fields.get("description")) is not None:
            marked = item.marker.in_description(text)
            fields["description"] = marked if marked.startswith(text) else text
        if fields:
            await super().update(item, fields)
        if "tags" in changes:
            await self.cloud.send(self.call("PUT", item.id, "/tags", {"tags": changes["tags"]}))

    async def mark(self, item: Item) -> None:
        await NeutronDriver.update(
            self, item, {"description": unmarked(item.seen)["description"] or ""}
        )

    async def unmark(self, item: Item) -> None:
        if Marker.on(item.seen):
            await RestDriver.update(self, item, {"description": unmarked(item.seen)["description"]})
