"""Entries with no cloud object of their own."""

from collections.abc import Sequence
from typing import Any

from stoker.base.values import UNKNOWN, Json, Unknown
from stoker.drivers.base import READY, Condition, Driver, Item, State
from stoker.drivers.collection import RestDriver
from stoker.drivers.lookup import NotFound


class Record(Driver):
    """An entry that only stores its fields. Subclasses compute a value, or wait for something."""

    name = "record"
    expendable = True

    def differs(self, recorded: Json, wanted: Json) -> bool:
        """Whether new fields count as an update of it."""
        return recorded != wanted

    def is_stale(self, item: Item, wanted: Json) -> bool:
        """Whether one that exists has to be started again."""
        return repr(item.fields) != repr(wanted)  # To `==`, 1 is true.

    async def start(self, item: Item, wanted: Json, signals: Sequence[Json]) -> Json:
        """Return the record's new value. `item.seen` has its old one, and is empty if it is new."""
        return wanted

    async def predict(self, item: Item, wanted: Json) -> Json | Unknown:
        """Return the value that the record will have once it is ready."""
        return wanted

    def follow(self, item: Item, signals: Sequence[Json]) -> Json:
        """Return its current value. This is polled while its condition is busy."""
        return item.seen

    def listens_to(self, path: str, fields: Json) -> str:
        """The path of the entry whose signals it gets, if any."""
        return ""

    async def leave(self, item: Item, signals: Sequence[Json]) -> Json | None:
        """Start its DELETE action and return its new value, or return None if it has no action."""
        return None

    async def switch(self, item: Item, action: str, signals: Sequence[Json]) -> Json | None:
        """Likewise for SUSPEND or RESUME. One that is under way or done is not started again."""
        return None


class Group(Record):
    """The point at which all the entries under a path are in place."""

    name = "group"

    def differs(self, recorded: Json, wanted: Json) -> bool:
        """An entry of format 0003, or of an adoption, may lack fields."""
        return any(recorded[name] != wanted[name] for name in recorded.keys() & wanted.keys())


class External(Record):
    """Someone else's object, which is only ever read. Its id is in no entry, so it is not ours."""

    name = "external"

    def is_stale(self, item: Item, wanted: Json) -> bool:
        return True

    async def start(self, item: Item, wanted: Json, signals: Sequence[Json]) -> Json:
        if found := await self.peer(wanted["kind"], RestDriver).one(wanted["id"]):
            return found
        raise NotFound(f"the cloud has no {wanted['kind']} {wanted['id']!r}")

    async def predict(self, item: Item, wanted: Json) -> Json | Unknown:
        return UNKNOWN if isinstance(wanted["id"], Unknown) else await self.start(item, wanted, ())


class Generated(Record):
    """A secret that is made once. Any change replaces it, so a rollback gets the old one back."""

    def forcing(self, sent: Json, wanted: Json) -> list[str]:
        return [name for name in sent | wanted if sent.get(name) != wanted.get(name)]

    def is_stale(self, item: Item, wanted: Json) -> bool:
        return False

    async def predict(self, item: Item, wanted: Json) -> Json | Unknown:
        return UNKNOWN


class TimedRecord(Record):
    """A record that waits. Its value has a `state`, a `reason`, and the time `since` it began."""

    def begun(self, reason: str, **more: Any) -> Json:
        return {"state": "waiting", "reason": reason, "since": self.cloud.clock.now(), **more}

    def ended(self, item: Item, failure: str = "", **more: Any) -> Json:
        return item.seen | {"state": "failed" if failure else "done", "reason": failure, **more}

    def waited(self, item: Item) -> float:
        return float(self.cloud.clock.now() - item.seen["since"])

    def condition(self, seen: Json) -> Condition:
        state = {"waiting": State.BUSY, "failed": State.BROKEN}.get(seen["state"])
        return Condition(state, seen["reason"]) if state else READY

    def is_stale(self, item: Item, wanted: Json) -> bool:
        spoilt = item.seen["state"] == "failed" or item.seen.get("leaving", False)
        return spoilt or super().is_stale(item, wanted)


class Pause(TimedRecord):
    """The pause between two batches of a group."""

    name = "pause"

    def is_stale(self, item: Item, wanted: Json) -> bool:
        return True

    async def start(self, item: Item, wanted: Json, signals: Sequence[Json]) -> Json:
        return self.begun(f"pausing for {wanted['seconds']:g} s before the next batch")

    def follow(self, item: Item, signals: Sequence[Json]) -> Json:
        return self.ended(item) if self.waited(item) >= item.fields["seconds"] else item.seen
