"""The driver for objects in an ordinary REST collection. Its dialect supplies the details."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar
from urllib.parse import quote

from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.cloud.errors import CloudError, Refused, Unavailable
from stoker.cloud.service import Call, MarkerField, Query
from stoker.drivers.base import Driver, Item, Located, Reading
from stoker.drivers.marker import Marker, unmarked


def segment(text: str) -> str:
    """Text as one step of a URL's path, whatever it holds."""
    if text in ("", ".", ".."):  # These would address the parent, which may get deleted.
        raise CloudError(f"{text!r} cannot be used as an id or key")
    return quote(text, safe="")


IDS_IN_A_URL = 100


class RestDriver(Driver):
    """Creates with the marker in the body, finds by listing, and confirms an absence by id."""

    path: ClassVar[str]
    key: ClassVar[str]  # The JSON key of one object; that of a list adds an "s".
    list_key: ClassVar[str] = ""  # The JSON key of a list, if it is another.
    marker_field: ClassVar[MarkerField | None] = None  # If it is not the dialect's.
    list_suffix: ClassVar[str] = ""
    read_microversion: ClassVar[str] = ""
    # Its lists hide nothing, so a deleted object that one lacks need not be read by id.
    lists_are_whole: ClassVar[bool] = False

    def __init__(self, cloud: Cloud, drivers: Mapping[str, Driver]) -> None:
        super().__init__(cloud, drivers)
        self._gone: set[str] = set()

    def body(self, item: Item) -> Json:
        """The object to create, with its marker."""
        field = self.marker_field or self.service.marker_field
        return item.marker.added_to(item.fields, field, self.service.longest_text)

    def owner_query(self, marker: Marker) -> Query:
        """A filter that lets through at least all of an owner's objects."""
        return self.project_query()

    def project_query(self) -> Query:
        return self.service.project_query(self.cloud.tenant)

    def query_for(self, items: Sequence[Item]) -> Query:
        """An object that was adopted may lack our marker, and then needs the wider filter."""
        if projects := {item.fields.get("project_id", self.cloud.project_id) for item in items} - {
            self.cloud.project_id
        }:
            return {"project_id": sorted({*projects, self.cloud.project_id})}
        markers = (Marker.on(item.seen) for item in items if item.seen)
        is_marked = all(map(items[0].marker.shares_owner, markers))
        return (
            {**self.project_query(), **self.owner_query(items[0].marker)}
            if is_marked
            else self.project_query()
        )

    def call(self, method: str, object_id: str, tail: str = "", body: Json | None = None) -> Call:
        return Call(self.service, method, f"{self.path}/{segment(object_id)}{tail}", body)

    def in_project(self, found: Json) -> bool:
        return self.service.is_own(found, self.cloud.tenant)

    async def listing(self, query: Query) -> list[Json]:
        return await self.cloud.collect(
            self.service,
            self.path + self.list_suffix,
            self.list_key or f"{self.key}s",
            query,
            self.read_microversion,
        )

    async def one(self, object_id: str, path: str = "") -> Json | None:
        """Read by id, which alone can prove an absence."""
        if object_id in self._gone:
            return None
        where = f"{path or self.path}/{segment(object_id)}"
        try:
            reply = await self.cloud.get(
                Call(self.service, "GET", where, microversion=self.read_microversion)
            )
        except Refused as error:
            if not error.says_gone(object_id):
                raise
            self._gone.add(object_id)
            return None
        if not (found := self.service.unwrap(self.key, reply)) or str(found["id"]) != object_id:
            raise Unavailable(f"{self.service.name} sent something other than the {self.name}")
        return found

    async def confirm(
        self, ids: Collection[str], listed: Sequence[Json], path: str = ""
    ) -> dict[str, Reading]:
        """Absence from a list is a hint: lists lag, and skip what they cannot reach."""

        async def by_id(object_id: str) -> Reading:
            try:
                return await self.one(object_id, path)
            except CloudError as error:
                return error

        readings: dict[str, Reading] = {found["id"]: found for found in listed}
        missing = [object_id for object_id in dict.fromkeys(ids) if object_id not in readings]
        readings.update(zip(missing, await asyncio.gather(*map(by_id, missing)), strict=True))
        return readings

    async def fetch(
        self, ids: Collection[str], query: Query | None = None
    ) -> dict[str, Json | None]:
        """Any objects by id, with None for those that are confirmed gone."""
        if self._gone.issuperset(ids):
            return dict.fromkeys(ids)
        readings = await self.confirm(ids, await self.listing(query or self.project_query()))
        result = {}
        for object_id in ids:
            if isinstance(reading := readings[object_id], CloudError):
                raise reading
            result[object_id] = reading
        return result

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        listed = await self.listed(items)
        doubtful = [item.id for item in items if not (item.expected_gone and self.lists_are_whole)]
        return self.ours(items, await self.confirm(doubtful, listed))

    async def listed(self, items: Sequence[Item]) -> list[Json]:
        return await self.listing(self.query_for(items))

    def ours(self, items: Sequence[Item], readings: Mapping[str, Reading]) -> list[Reading]:
        """An object that was handed to another project is gone, as far as we are concerned."""
        return [
            None if isinstance(found, dict) and not self._is_in_place(item, found) else found
            for item, found in ((item, readings.get(item.id)) for item in items)
        ]

    def _is_in_place(self, item: Item, found: Json) -> bool:
        """An admin's template can put an object in another project."""
        chosen = item.fields.get("project_id")
        return self.in_project(found) or bool(chosen and chosen == found.get("project_id"))

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        return self.marked(items, await self.listing(self.query_for(items)))

    def marked(self, items: Sequence[Item], listed: Sequence[Json]) -> list[list[Json]]:
        by_marker: dict[Marker | None, list[Json]] = {}
        for found in sorted(listed, key=lambda f: f.get("created_at") or f.get("created") or ""):
            by_marker.setdefault(Marker.on(found), []).append(found)
        return [[e for e in by_marker.get(i.marker, []) if self._is_in_place(i, e)] for i in items]

    async def owned(self) -> list[Json]:
        listed = await self.listing(self.project_query())
        return await self.with_parts(list(filter(self.is_owned, listed)))

    async def with_parts(self, found: list[Json]) -> list[Json]:
        """The objects, with what a purge has to know of them and no list or read shows."""
        return found

    def is_owned(self, found: Json) -> bool:
        """An object that shows no project is ours only if our own token's scope has listed it."""
        shown = [found[name] for name in self.service.project_fields if name in found]
        return self.cloud.project_id in shown or not (shown or self.cloud.is_acting)

    async def locate(self, ids: Collection[str]) -> dict[str, Located | None]:
        if self.heat_id:
            return await super().locate(ids)
        return {
            object_id: Located(found, {}) if found else None
            for object_id, found in (await self.fetch(ids)).items()
            if not found or self.in_project(found)
        }

    async def survey(self) -> list[Marker]:
        listed = await self.listing(self.project_query())
        return [
            marker for found in listed if self.in_project(found) and (marker := Marker.on(found))
        ]

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        return await self._create(self.service.create_call(self.path, self.key, self.body(item)))

    async def post(self, path: str, body: Json, microversion: str = "") -> list[str]:
        return await self._create(Call(self.service, "POST", path, body, None, microversion))

    async def _create(self, call: Call) -> list[str]:
        made = self.service.unwrap(self.key, await self.cloud.send(call))
        if not (made and made["id"]):
            raise Unavailable(f"{self.service.name} did not say what it had created")
        return [str(made["id"])]

    async def update(self, item: Item, changes: Json) -> None:
        path = f"{self.path}/{segment(item.id)}"
        await self.cloud.send(self.service.update_call(path, self.key, changes))

    def keeping_marker(self, item: Item, changes: Json) -> Json:
        """A new text gets the marker too, if there is room for both."""
        field = self.marker_field or self.service.marker_field
        if field not in changes or (self.has_natural_key and not self.marks_its_objects):
            return changes
        marked = item.marker.in_description(text := changes[field] or "", self.service.longest_text)
        return changes | {field: marked if marked.startswith(text) else text}

    async def update_metadata(
        self, item: Item, keys: Json, step: str = "metadata", key: str = "metadata"
    ) -> None:
        """Set some keys, delete those whose value is None, and leave the rest."""
        if added := {name: value for name, value in keys.items() if value is not None}:
            await self.cloud.send(self.call("POST", item.id, f"/{step}", {key: added}))
        for name in keys:
            if name not in added:
                await self.cloud.send(self.call("DELETE", item.id, f"/{step}/{segment(name)}"))

    async def delete(self, item: Item) -> None:
        await self.cloud.send(self.call("DELETE", item.id))


class DescribedDriver(RestDriver):
    """For an object with the marker in its description, which an ordinary update can change."""

    async def update(self, item: Item, changes: Json) -> None:
        await super().update(item, self.keeping_marker(item, changes))

    async def mark(self, item: Item) -> None:
        await self.update(item, {"description": unmarked(item.seen).get("description")})

    async def unmark(self, item: Item) -> None:
        if Marker.on(item.seen):
            await super().update(item, {"description": unmarked(item.seen)["description"]})


class BrieflyMarkedDriver(RestDriver):
    """For an object that has only a name. The marker leaves it once the id is known."""

    marker_field = "name"

    def changes(self, item: Item, wanted: Json) -> Json:
        plain = {"name": wanted["name"]} if Marker.on(item.seen) else {}
        return super().changes(item, wanted) | plain
