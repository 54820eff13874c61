"""Kinds whose objects are other owners in the same state, or parts of them."""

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
    """So that the engine knows that nothing was made."""
    try:
        yield
    except BadInput as error:
        raise Refused("Stoker", 400, str(error)) from error


class ChildDriver(Driver):
    """It sets the child's wish, and sends an errand to work on that. It never takes the lock.

    In what it has seen, `trouble` says why the object is not as it is wished, if it is not.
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
        # By an object's id, what an errand was sent to.
        self._children: dict[str, str] = {}

    def look(self, item: Item) -> Json | None:
        """By the item's marker, which the object has to hold."""
        raise NotImplementedError

    async def put(self, item: Item) -> str:
        """Wish for the object to be as the item's fields say. It gives what to `work` on."""
        raise NotImplementedError

    def remove(self, item: Item) -> str:
        raise NotImplementedError

    async def work(self, child_id: str, context: Context) -> None:
        raise NotImplementedError

    def blockers(self, child_id: str) -> list[Json]:
        raise NotImplementedError

    def _start_child(self, item: Item, child_id: str) -> str:
        self.context.run_child(child_id, partial(self.work, child_id))
        seen = self.look(item)
        self._children[object_id := seen["id"] if seen else item.id] = child_id
        return str(object_id)

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        return [[seen] if (seen := self.look(item)) else [] for item in items]

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        return [self.look(item) for item in items]

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        self._check_permissions()
        return [self._start_child(item, await self.put(item))]

    def changes(self, item: Item, wanted: Json) -> Json:
        """Against what was sent: what users have done to the child since is not undone."""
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
            return READY  # Whatever its trouble, it has yet to get our attention.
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
