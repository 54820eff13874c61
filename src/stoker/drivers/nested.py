"""The driver for objects whose collection is under another object, as a zone's record sets are."""

import asyncio
from collections.abc import Collection, Sequence
from typing import ClassVar

from stoker.base.ref import Ref
from stoker.base.values import Json
from stoker.cloud.errors import CloudError, Refused
from stoker.cloud.service import Call
from stoker.drivers.base import Item, Located, Reading
from stoker.drivers.collection import RestDriver, segment
from stoker.drivers.description import Chosen, FoundObject
from stoker.drivers.obstacle import openstack


class NestedDriver(RestDriver):
    """Its `path` has a `{}` for the parent's id. The parent's delete takes it along."""

    parent_field: ClassVar[str]  # It has to be a link.

    @property
    def parent(self) -> RestDriver:
        return self.peer(self.links[self.parent_field], RestDriver)

    def path_in(self, fields: Json) -> str:
        return self.path.format(segment(fields[self.parent_field]))

    def own_call(self, method: str, item: Item) -> Call:
        return Call(self.service, method, f"{self.path_in(item.fields)}/{segment(item.id)}")

    def without_parent(self, fields: Json) -> Json:
        return {name: value for name, value in fields.items() if name != self.parent_field}

    def deleted_with(self, fields: Json, seen: Json) -> set[Ref]:
        return {self.ref(self.parent.name, fields[self.parent_field])}

    async def under(self, parent_id: str) -> list[Json] | None:
        """None if the parent is confirmed gone."""
        parent, key = {self.parent_field: parent_id}, self.list_key or f"{self.key}s"
        try:
            listed = await self.cloud.collect(self.service, self.path_in(parent), key, {})
        except Refused as refusal:
            if refusal.status == 404 and await self.parent.one(parent_id) is None:
                return None
            raise
        return [each | parent for each in listed]

    async def _by_parent(self, ids: Collection[str]) -> dict[str, list[Json] | None]:
        ids = list(dict.fromkeys(ids))
        return dict(zip(ids, await asyncio.gather(*map(self.under, ids)), strict=True))

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        lists = await self._by_parent([item.fields[self.parent_field] for item in items])

        async def reading(item: Item) -> Reading:
            parent = {self.parent_field: item.fields[self.parent_field]}
            if (listed := lists[parent[self.parent_field]]) is None:
                return None
            found = (await self.confirm([item.id], listed, self.path_in(parent)))[item.id]
            return found if found is None or isinstance(found, CloudError) else found | parent

        return list(await asyncio.gather(*map(reading, items)))

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        lists = await self._by_parent([item.fields[self.parent_field] for item in items])
        listed = [each for some in lists.values() for each in some or ()]
        if not self.has_natural_key:
            return self.marked(items, listed)
        return [[e for e in listed if self.claims(e) == self.claims(i.fields)] for i in items]

    async def _in_project(self) -> list[Json]:
        parents = await self.parent.listing(self.parent.project_query())
        lists = await self._by_parent([e["id"] for e in parents if self.parent.in_project(e)])
        return [each for some in lists.values() for each in some or ()]

    async def listing(self, query: object) -> list[Json]:
        return await self._in_project()

    async def locate(self, ids: Collection[str]) -> dict[str, Located | None]:
        listed = {each["id"]: each for each in await self._in_project()}
        return {
            each: Located(found, self.fields_of(found)) if (found := listed.get(each)) else None
            for each in ids
        }

    def is_own_part(self, found: Json) -> bool:
        """Whether the service makes this one by itself."""
        return False

    async def parts_of(self, chosen: Chosen) -> list[FoundObject]:
        lists = await self._by_parent(list(chosen.of(self.parent.name)))
        listed = (each for some in lists.values() for each in some or ())
        return [
            FoundObject(self.name, e, self.fields_of(e)) for e in listed if not self.is_own_part(e)
        ]

    def body(self, item: Item) -> Json:
        has_marker = self.marks_its_objects or not self.has_natural_key
        return self.without_parent(super().body(item) if has_marker else item.fields)

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        call = self.service.create_call(self.path_in(item.fields), self.key, self.body(item))
        return await self._create(call)

    async def update(self, item: Item, changes: Json) -> None:
        call = self.own_call("PUT", item)
        body = self.service.wrap(self.key, self.keeping_marker(item, changes))
        await self.cloud.send(Call(self.service, "PUT", call.path, body))

    async def delete(self, item: Item) -> None:
        await self.cloud.send(self.own_call("DELETE", item))

    def delete_command(self, item: Item) -> str:
        return openstack(f"{self.cli} delete", item.fields[self.parent_field], item.id)
