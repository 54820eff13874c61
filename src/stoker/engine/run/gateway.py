"""How the engine calls drivers: reads are batched, and every write follows a commit."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from stoker.base.values import Json, Named, leaves, map_leaves
from stoker.cloud.client import Cloud, accepted_writes
from stoker.cloud.errors import CloudError, NeedsCredentials, NotDelivered, Refused, ServerError
from stoker.drivers.base import Driver, Item, Reading
from stoker.drivers.directory import Directory
from stoker.drivers.marker import Marker
from stoker.drivers.obstacle import Obstacle, Remedy
from stoker.drivers.registry import LOOKUPS
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.preview import Readings
from stoker.engine.run.batch import Batcher
from stoker.engine.run.scheduler import Halted
from stoker.store.records import Entry, Phase

T = TypeVar("T")
PREVIEW_LIFE = 5.0
MARKER_TRIES = 3


class NoEffect(CloudError):
    """A write was accepted, but a read does not show it."""


def pinned_id(driver: Driver, field: str, named: Named, pinned: dict[str, str]) -> str | None:
    """A name keeps its old meaning where a new one would cost a replacement or a resize.

    An image that is uploaded anew must not replace every server that was made from the old one.
    """
    return pinned.get(named.key) if field in driver.fixed or LOOKUPS[named.kind].is_pinned else None


class Gateway:
    """Calls the drivers for all jobs of a run, so that jobs on one kind share a request."""

    def __init__(
        self,
        cloud: Cloud,
        ledger: Ledger,
        directory: Directory,
        readings: Readings | None = None,
    ) -> None:
        self._cloud = cloud
        self._ledger = ledger
        self.halted = False  # From then on, no write starts.
        self.ended_creates: set[Entry] = set()  # These failed in a way that cannot land late.
        self._batchers: dict[tuple[str, ...], Batcher[Any, Any]] = {}
        self._writes: Counter[str] = Counter()
        is_fresh = readings and cloud.clock.now() - readings.taken_at < PREVIEW_LIFE
        self._previewed = readings if readings and is_fresh else Readings()
        self.directory: Directory = self._previewed.directory or directory

    async def close(self) -> None:
        await asyncio.gather(*(batcher.close() for batcher in self._batchers.values()))

    async def read(self, entry: Entry, *, expected_gone: bool = False) -> Json | None:
        """The object, or None if it is confirmed gone. It raises if the cloud cannot say."""
        driver = self._ledger.driver(entry)
        reading: Reading = self._previewed.seen.pop(entry.id, None)
        if reading is None:
            reading = await self._ask(driver.read, driver, entry, expected_gone)
        if isinstance(reading, CloudError):
            raise reading
        if reading is not None and reading != entry.seen:
            entry.seen = reading
            self._ledger.save(entry)
        return reading

    async def search(self, entry: Entry) -> list[Json]:
        kind = self._ledger.driver(entry)
        return await self._ask(kind.find, kind, entry)

    async def obstacles(self, entry: Entry) -> list[Obstacle]:
        driver, previewed = self._ledger.driver(entry), self._previewed
        is_fresh = self._cloud.clock.now() - previewed.taken_at < PREVIEW_LIFE
        if is_fresh and entry.id in previewed.obstacles:
            return previewed.obstacles.pop(entry.id)
        return await self._ask(driver.obstacles, driver, entry)

    async def catch_up(self, entry: Entry) -> None:
        """Correct the fields of its last reading in which its service lags."""
        driver = self._ledger.driver(entry)
        if current := await self._ask(driver.lagging_fields, driver, entry):
            entry.seen = entry.seen | current
            self._ledger.touch(entry)

    async def additions(self, entry: Entry) -> list[Obstacle]:
        ledger, driver = self._ledger, self._ledger.driver(entry)
        return [
            each
            for each in await self._ask(driver.additions, driver, entry)
            if not any(ledger.with_ref(x) or ledger.recorded_by_others(x) for x in each.made_by)
        ]

    async def _ask(
        self,
        method: Callable[[list[Item]], Awaitable[Sequence[T]]],
        driver: Driver,
        entry: Entry,
        expected_gone: bool = False,
    ) -> T:
        key = (driver.name, method.__name__)
        if key not in self._batchers:
            # Each write under way will be followed by a read, so it pays to wait for them.
            self._batchers[key] = Batcher(method, hold=lambda: self._writes[driver.name] > 0)
        answer: T = await self._batchers[key].submit(
            replace(self._ledger.item(entry), expected_gone=expected_gone)
        )
        return answer

    async def resolve(
        self, fields: Json, driver: Driver, pinned: dict[str, str]
    ) -> tuple[Json, Json]:
        """The fields with ids in place of names, and what those names meant."""
        ids = {
            leaf.key: await self.id_of(leaf, pinned_id(driver, name, leaf, pinned))
            for name, value in fields.items()
            for leaf in leaves(value)
            if isinstance(leaf, Named)
        }
        return map_leaves(fields, lambda x: ids[x.key] if isinstance(x, Named) else x), ids

    async def id_of(self, named: Named, pinned: str | None) -> str:
        if self._ledger.with_id(named.kind, named.name):
            return named.name
        return pinned or await self.directory.id_of(named)

    @asynccontextmanager
    async def writing(
        self, entry: Entry, intent: Callable[[], None] = lambda: None
    ) -> AsyncIterator[None]:
        """Waits until a write can leave at once, then commits the intent."""
        driver = self._ledger.driver(entry)
        async with driver.turn(self._ledger.item(entry)):
            self._writes[driver.name] += 1
            try:
                async with self._cloud.write_slot(driver.service):
                    self._before_write(intent)
                    yield
            finally:
                self._writes[driver.name] -= 1

    async def set_marker(self, entry: Entry, *, is_ours: bool) -> None:
        """Add or remove the marker of an object that has just been read, and read it again."""
        driver, own = self._ledger.driver(entry), self._ledger.marker()
        # Other objects have no marker, or one that cannot change.
        is_changeable = type(driver).mark is not Driver.mark and not driver.has_natural_key
        for attempt in range(1, MARKER_TRIES + 1):
            async with self.writing(entry):
                await (driver.mark if is_ours else driver.unmark)(self._ledger.item(entry))
            for pause in (0, self._cloud.clock.backoff(attempt)) if is_changeable else ():
                await asyncio.sleep(pause)
                seen = await self.read(entry)
                if seen is None or own.shares_owner(Marker.on(seen)) == is_ours:
                    return
            if not is_changeable:
                return
        raise NoEffect(f"the change was accepted {MARKER_TRIES} times, but has no effect")

    def _is_taken_again(self, entry: Entry) -> bool:
        """Whether an object that was let go has been imported since, and so keeps its marker."""
        ledger, ref = self._ledger, self._ledger.ref(entry)
        twins = (each for each in ledger.with_ref(ref) if each.phase is Phase.LIVE)
        return entry.phase is Phase.KEPT and (any(twins) or ledger.recorded_by_others(ref))

    async def update_markers(self, skip: Callable[[Entry], bool] = lambda _: False) -> list[str]:
        """Mark the objects that were imported or moved here, and unmark those that were forgotten.

        It returns what went wrong. Those markers are tried again by the next run.
        """

        async def update(entry: Entry) -> str:
            try:
                if not self._is_taken_again(entry) and await self.read(entry):
                    await self.set_marker(entry, is_ours=entry.phase is not Phase.KEPT)
            except CloudError as error:
                return self._ledger.mask(f"the marker of {entry.path} is not updated: {error}")
            entry.needs_marker = False
            self._ledger.touch(entry)
            return ""

        entries = [e for e in self._ledger.entries.values() if e.needs_marker and not skip(e)]
        return list(filter(None, await asyncio.gather(*map(update, entries))))

    async def apply(self, remedy: Remedy, cloud: Cloud | None = None) -> None:
        for call in remedy.calls:
            self._before_write()
            await (cloud or self._cloud).send(call)

    def _before_write(self, intent: Callable[[], None] = lambda: None) -> None:
        if self.halted:
            raise Halted
        self._previewed = Readings()
        intent()
        self._ledger.flush()

    async def create(self, entry: Entry) -> None:
        """Leaves the entry live, unanswered, or (if nothing can have happened) planned."""
        driver = self._ledger.driver(entry)
        if driver.bulk_size > 1:
            key = (driver.name, "create", driver.bulk_key(entry.fields))
            if key not in self._batchers:
                self._batchers[key] = Batcher(self._create_together, driver.bulk_size)
            if await self._batchers[key].submit(entry):
                return
        await self._create([entry])

    async def _create_together(self, entries: list[Entry]) -> list[bool]:
        try:
            await self._create(entries)
        except Refused:
            if len(entries) == 1:
                raise
            return [False] * len(entries)  # One bad item must not fail the others.
        return [True] * len(entries)

    async def _create(self, entries: list[Entry]) -> None:
        ledger, driver = self._ledger, self._ledger.driver(entries[0])
        prepared = [await driver.prepare(ledger.item(entry)) for entry in entries]
        async with self.writing(entries[0], partial(self._intend, entries)):
            items = (
                replace(ledger.item(e), prepared=p) for e, p in zip(entries, prepared, strict=True)
            )
            try:
                with accepted_writes() as accepted:
                    ids = await driver.create(list(items))
            except (Refused, NotDelivered, NeedsCredentials):
                if accepted:  # It takes several requests, and the first has made the object.
                    self.ended_creates.update(entries)
                    raise
                for entry in entries:
                    entry.phase = Phase.PLANNED
                    ledger.save(entry)
                raise
            except ServerError:
                self.ended_creates.update(entries)
                raise
        for entry, cloud_id in zip(entries, ids, strict=True):
            if cloud_id:
                entry.phase, entry.cloud_id = Phase.LIVE, cloud_id
                ledger.save(entry)

    def _intend(self, entries: list[Entry]) -> None:
        for entry in entries:
            entry.phase, entry.attempt = Phase.UNANSWERED, entry.attempt + 1
            entry.sent_at, entry.revision = self._cloud.clock.now(), self._ledger.owner.revision
            self._ledger.save(entry)
