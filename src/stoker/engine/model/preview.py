"""What a run would do, or how the cloud has drifted. Secrets are already masked in it."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from stoker.base.values import Json
from stoker.drivers.directory import Directory
from stoker.drivers.obstacle import Obstacle
from stoker.engine.model.outcome import Blocker
from stoker.engine.model.plan import erasure
from stoker.store.records import Entry


class Readings:
    """What a preview read. The run that follows uses it until its first write, to save calls."""

    def __init__(self, taken_at: float = 0.0) -> None:
        self.taken_at = taken_at
        self.seen: dict[str, Json] = {}
        self.obstacles: dict[str, list[Obstacle]] = {}
        self.directory: Directory | None = None

    def forget_objects(self) -> None:
        """For when another process may have written since."""
        self.seen, self.obstacles = {}, {}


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
    asks: bool = False  # It destroys nothing, but an empty object takes the place of one with data.


@dataclass(frozen=True)
class Encounter:
    """An object that is not ours, and is in the way of a delete or was added to one of ours."""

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
    additions: list[Encounter] = field(default_factory=list)  # What others have added to ours.
    rollback_deletes: list[Change] = field(default_factory=list)  # Of objects that exist already.
    marked: frozenset[str] = frozenset()  # The entries that are replaced whatever their properties.
    namesake: str = ""  # What is known of an owner with this name that the state does not have.

    def has_same_effects(self, other: "Preview") -> bool:
        def effects(preview: Preview) -> list[object]:
            changes = (*preview.changes, *preview.rollback_deletes)
            return [*(replace(c, entry=None) for c in changes), *preview.encounters]

        return effects(self) == effects(other)

    @property
    def consent(self) -> frozenset[str]:
        return frozenset(
            erasure(change.entry.id) if change.action is Action.UPDATE else change.entry.id
            for change in self.changes
            if change.entry
            and (
                change.loses_data or change.asks or change.action in (Action.REPLACE, Action.DELETE)
            )
        )

    @property
    def destroys(self) -> bool:
        """Whether the user has to agree before the run."""
        changes = (*self.changes, *self.rollback_deletes)
        return bool(self.forced) or any(change.destroys or change.asks for change in changes)

    @property
    def forced(self) -> frozenset[str]:
        return frozenset(encounter.key for encounter in self.encounters if encounter.forced)
