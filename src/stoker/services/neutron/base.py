"""What all Neutron kinds share. Their marker is in the description: a create takes no tags."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.cloud.errors import NotOffered, Unavailable
from stoker.cloud.service import Call, Query
from stoker.drivers.base import Item
from stoker.drivers.collection import IDS_IN_A_URL, RestDriver
from stoker.drivers.marker import Marker, unmarked
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.services.neutron.dialect import NEUTRON

_CORE = ("/networks", "/subnets", "/ports")  # Every other collection is from an extension.


async def collect(cloud: Cloud, path: str, query: Query, key: str = "") -> list[Json]:
    """The objects that a filter lets through. An extension that the cloud lacks has none."""
    try:
        return await cloud.collect(
            NEUTRON, path, key or path.split("/")[-1].replace("-", "_"), query
        )
    except NotOffered:
        if path in _CORE:
            raise
        return []


async def where(
    cloud: Cloud, path: str, name: str, values: Collection[str], key: str = ""
) -> list[Json]:
    """The objects whose field has one of these values. An empty filter would list everything."""
    wanted = set(values)
    listed = await collect(cloud, path, {name: sorted(wanted)}, key) if wanted else []
    return [each for each in listed if each.get(name) in wanted]


def unchanged(found: Json) -> dict[str, str]:
    """Headers that make a write fail if anyone has changed the object since it was read."""
    revision = found.get("revision_number")
    return {} if revision is None else {"If-Match": f"revision_number={revision}"}


class NeutronDriver(RestDriver):
    service = NEUTRON
    synchronous = lists_are_whole = is_optional = True
    defaults: ClassVar[Mapping[str, Any]] = {"description": ""}  # `value_specs` can set it.
    afterwards: ClassVar[tuple[str, ...]] = ("tags",)  # Fields that a create cannot carry.

    def body(self, item: Item) -> Json:
        fields = {k: v for k, v in item.fields.items() if k not in self.afterwards}
        return fields | {"description": item.marker.in_description(fields.get("description"))}

    def added_items(
        self, item: Item, field: str, kind: str, describe: Callable[[Json], str], option: str
    ) -> list[Obstacle]:
        """What others have put in a list that the template leaves unset.

        It is one addition, since Neutron only replaces such a list as a whole.
        """
        if field in item.fields or not (added := item.seen.get(field)):
            return []
        clear = self.call("PUT", item.id, body={self.key: {field: []}})
        return [
            Obstacle(
                Nature.PART,
                kind,
                ", ".join(sorted(map(describe, added))),
                f"is on the {self.name}",
                openstack(f"{self.name} set {option}", item.id),
                Remedy.cutting("remove it", replace(clear, headers=unchanged(item.seen))),
                prop=field,
            )
        ]

    def forcing_when_seen(self, item: Item, wanted: Json) -> list[str]:
        """Giving the stack's own project, or dropping that, changes nothing."""
        own = self.cloud.project_id
        is_moved = item.fields.get("project_id", own) != wanted.get("project_id", own)
        return ["project_id"] * is_moved

    async def listed(self, items: Sequence[Item]) -> list[Json]:
        # One list of the project is cheaper than many by id.
        if len(items) > IDS_IN_A_URL and not any("project_id" in item.fields for item in items):
            return await self.listing(self.project_query())
        return await where(self.cloud, self.path, "id", [item.id for item in items], self.list_key)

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
        if fields := {k: v for k, v in changes.items() if k not in self.afterwards}:
            await super().update(item, self.keeping_marker(item, fields))
        if "tags" in changes:
            await self.cloud.send(self.call("PUT", item.id, "/tags", {"tags": changes["tags"]}))

    async def mark(self, item: Item) -> None:
        await NeutronDriver.update(
            self, item, {"description": unmarked(item.seen)["description"] or ""}
        )

    async def unmark(self, item: Item) -> None:
        if Marker.on(item.seen):
            await RestDriver.update(self, item, {"description": unmarked(item.seen)["description"]})
