"""The driver for a setting or a tie that has no id, such as a quota or a role assignment."""

import asyncio
from collections.abc import Collection, Sequence
from typing import ClassVar

from stoker.base.ref import Ref
from stoker.base.values import Json
from stoker.cloud.errors import Refused
from stoker.cloud.service import Call
from stoker.drivers.base import Driver, Item, Located, Reading
from stoker.drivers.collection import RestDriver, segment


class KeyedDriver(Driver):
    """A subclass says how to `look` at one, `put` it, and `delete` it."""

    key_fields: ClassVar[tuple[str, ...]]  # Its id is their values, joined by slashes.
    has_natural_key = synchronous = expendable = True

    async def look(self, fields: Json) -> Json | None:
        """None if it is confirmed absent."""
        raise NotImplementedError

    async def put(self, fields: Json) -> None:
        raise NotImplementedError

    def request(self, method: str, *steps: str, body: Json | None = None) -> Call:
        return Call(self.service, method, "".join(f"/{segment(step)}" for step in steps), body)

    def id_of(self, fields: Json) -> str:
        return "/".join(str(fields.get(name, "")) for name in self.key_fields)

    def claims(self, fields: Json) -> set[str]:
        return {f"{self.name}:{self.id_of(fields)}"}

    def deleted_with(self, fields: Json, seen: Json) -> set[Ref]:
        return self.needs(fields, {})

    async def _found(self, fields: Json) -> Json | None:
        try:
            found = await self.look(fields)
        except Refused as refusal:
            ends = (self.peer(ref.kind, RestDriver).one(ref.id) for ref in self.needs(fields, {}))
            # Nova answers 400 about the quotas of a project that is gone.
            if refusal.status in (400, 404) and not all(await asyncio.gather(*ends)):
                return None
            raise
        key = {name: fields[name] for name in self.key_fields if name in fields}
        return None if found is None else found | key | {"id": self.id_of(fields)}

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        return list(await asyncio.gather(*(self._found(item.fields) for item in items)))

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        return [[each] if isinstance(each, dict) else [] for each in await self.read(items)]

    async def locate(self, ids: Collection[str]) -> dict[str, Located | None]:
        parts = {each: each.split("/", len(self.key_fields) - 1) for each in ids}
        keys = {
            each: {
                name: value for name, value in zip(self.key_fields, values, strict=True) if value
            }
            for each, values in parts.items()
            if len(values) == len(self.key_fields)
        }
        return dict(zip(keys, await self.locate_by(list(keys.values())), strict=True))

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        await self.put(item.fields)
        return [self.id_of(item.fields)]

    async def update(self, item: Item, changes: Json) -> None:
        await self.put(item.fields | changes)
