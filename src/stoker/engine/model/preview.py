"""What a run would do, or how the cloud has drifted. Nothing in here is secret."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from stoker.engine.model.outcome import Blocker
from stoker.engine.model.plan import erasure
from stoker.engine.run.gateway import Readings
from stoker.store.records import Entry


class Action(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    REPLACE = "replace"
    DELETE = "delete"
    KEEP = "keep"


@dataclass(frozen=True)
class Difference:
    name: str
    old: Any
    new: Any  # It may have unknown parts.
    forces: bool = False  # It is why the object is replaced.
    drift: bool = False  # The old value is not what Stoker had left there.


@dataclass(frozen=True)
class Change:
    action: Action
    path: str
    kind: str
    label: str
    reason: str = ""
    entry: Entry | None = None
    id: str = ""
    differences: tuple[Difference, ...] = ()
    drift: bool = False
    destroys: bool = False  # The user has to agree to it.
    loses_data: bool = False


@dataclass(frozen=True)
class Encounter:
    """Something that is not ours, which a delete will meet."""

    path: str
    key: str
    about: Blocker
    verb: str  # What will be done about it. Empty if it blocks.
    forced: bool = False


@dataclass
class Preview:
    changes: list[Change] = field(default_factory=list)
    encounters: list[Encounter] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    readings: Readings = field(default_factory=Readings)
    covered: frozenset[str] = frozenset()  # The ids of the entries whose create had been sent.

    @property
    def consent(self) -> frozenset[str]:
        return frozenset(
            erasure(change.entry.id) if change.action is Action.UPDATE else change.entry.id
            for change in self.changes
            if change.entry
            and (change.loses_data or change.action in (Action.REPLACE, Action.DELETE))
        )

    @property
    def destroys(self) -> bool:
        return bool(self.forced) or any(change.destroys for change in self.changes)

    @property
    def forced(self) -> frozenset[str]:
        return frozenset(encounter.key for encounter in self.encounters if encounter.forced)
