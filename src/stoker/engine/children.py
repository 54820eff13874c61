"""Drivers whose objects are other owners in the same state, such as a stack's cluster."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import ClassVar

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.cloud.errors import Refused
from stoker.cloud.service import KEYSTONE
from stoker.drivers.base import READY, Condition, Driver, Item, Reading, State
from stoker.drivers.obstacle import Nature, Obstacle
from stoker.engine.run.context import Context

ATTENTION = "attention"


@contextmanager
def refusing() -> Iterator[None]:
    """Turn bad input into a refusal, which tells the engine that nothing was created."""
    try:
        yield
    except BadInput as error:
        raise Refused("Stoker", 400, str(error)) from error


class ChildDriver(Driver):
    """Stores a child's spec, and starts a background task that works on the child.

    In a reading, `trouble` says why the child does not match its spec, or is empty.
    """

    service = KEYSTONE  # It sends no request, but every driver needs a service that exists.
    pace = 0.5
    rebuilt_when_broken = False
    deletes_while_busy = True
    api: ClassVar[str] = ""  # The service's API that offers the same.
    rewritable: ClassVar[tuple[str, ...]] = ()  # Fields that `put` can change.

    def __init__(self, context: Context, drivers: Mapping[str, Driver]) -> None:
        super().__init__(context.cloud, drivers)
        self.context = context
        # By an object's id, the id of the owner that its background task works on.
        self._children: dict[str, str] = {}

    def read_child(self, item: Item) -> Json | None:
        """Read the child from the state. It is found by the item's marker."""
        raise NotImplementedError

    async def put(self, item: Item) -> str:
        """Store the item's fields as the child's spec, and return the id to pass to `work`."""
        raise NotImplementedError

    def remove(self, item: Item) -> str:
        raise NotImplementedError

    async def work(self, child_id: str, context: Context) -> None:
        raise NotImplementedError

    def blockers(self, child_id: str) -> list[Json]:
        raise NotImplementedError

    def _start_child(self, item: Item, child_id: str) -> str:
        self.context.run_child(child_id, partial(self.work, child_id))
        seen = self.read_child(item)
        self._children[object_id := seen["id"] if seen else item.id] = child_id
        return str(object_id)

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        return [[seen] if (seen := self.read_child(item)) else [] for item in items]

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        return [self.read_child(item) for item in items]

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        self._check_permissions()
        return [self._start_child(item, await self.put(item))]

    def changes(self, item: Item, wanted: Json) -> Json:
        """Compare with what was sent, so that users' own changes to the child are not undone."""
        changed = [name for name in self.rewritable if item.fields.get(name) != wanted.get(name)]
        found = {name: wanted.get(name) for name in changed}
        return found or ({ATTENTION: True} if item.seen["trouble"] else {})

    async def update(self, item: Item, changes: Json) -> None:
        self._check_permissions()
        fields = {k: v for k, v in (item.fields | changes).items() if v is not None}
        self._start_child(item, await self.put(replace(item, fields=fields, prepared=changes)))

    async def delete(self, item: Item) -> None:
        self._check_permissions()
        self._start_child(item, self.remove(item))

    def _check_permissions(self) -> None:
        if (permissions := self.context.permissions) and self.api not in permissions.apis:
            raise Refused("Stoker", 403, f"its author's access rules leave out {self.api}")

    def condition(self, seen: Json) -> Condition:
        if not (child_id := self._children.get(seen["id"])):
            return READY  # This run has not tried yet, so an earlier failure does not count.
        if self.context.is_running_child(child_id):
            state = State.GOING if seen.get("is_going") else State.BUSY
            return Condition(state, f"waiting for the {self.name}")
        return Condition(State.BROKEN, seen["trouble"]) if seen["trouble"] else READY

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        return [
            [
                Obstacle(
                    Nature.FOREIGN, b["kind"], b["id"], b["relation"], b["command"], name=b["name"]
                )
                for b in (
                    self.blockers(self._children[item.id]) if item.id in self._children else ()
                )
            ]
            for item in items
        ]
