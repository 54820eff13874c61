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
    MOVE = "move"  # The object stays as it is, under another path.
    IMPORT = "import"  # An existing object is taken over, and updated where it differs.
    READ = "read"  # It is an external resource, which is never written.


@dataclass(frozen=True)
class Difference:
    name: str
    old: Any
    new: Any  # It may have unknown parts.
    forces: bool = False  # It is why the object is replaced.
    drift: bool = False  # The old value is not what Stoker had left there.
    lines: tuple[str, ...] = ()  # For text of several lines, a unified diff.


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
    reboots: bool = False
    is_local: bool = False  # It changes only the state, and nothing in the cloud.
    moved_from: str = ""


class Ground(StrEnum):
    PROTECTED = "protected"
    RESTRICTED = "restricted"  # By `restricted_actions` in the environment.
    LEFT_OUT = "left out"  # A partial apply would cut off a resource that it leaves out.
    RENAME = "likely rename"


@dataclass(frozen=True)
class Violation:
    """Why an apply refuses a plan."""

    ground: Ground
    path: str  # Of the object that would be harmed.
    reason: str
    other: str  # The path that is protected, that is left out, or that is likely the new name.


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
    # The paths of nested templates with new parameters, even if none of their resources change.
    revised: set[str] = field(default_factory=set)
    namesake: str = ""  # What is known of an owner with this name that the state does not have.

    violations: list[Violation] = field(default_factory=list)
    outputs: list[Difference] = field(default_factory=list)
    prune: set[tuple[str, str]] = field(default_factory=set)  # As in `RunOptions`.
    resolved: dict[str, str] = field(default_factory=dict)  # The id that each name now means.

    @property
    def has_changes(self) -> bool:
        return bool(self.changes or self.outputs or self.prune)

    @property
    def is_blocked(self) -> bool:
        return bool(self.violations or self.namesake) or any(not e.verb for e in self.encounters)

    def add_difference(self, path: str, kind: str, label: str, difference: Difference) -> None:
        """Show a change of policy, beside the update at that path if there is one."""
        for index, change in enumerate(self.changes):
            if change.path == path and change.action is Action.UPDATE:
                self.changes[index] = replace(change, differences=(*change.differences, difference))
                return
        change = Change(Action.UPDATE, path, kind, label, differences=(difference,), is_local=True)
        self.changes.append(change)

    def has_same_effects(self, other: "Preview") -> bool:
        def effects(preview: Preview) -> list[object]:
            changes = (*preview.changes, *preview.rollback_deletes)
            return [*(replace(c, entry=None) for c in changes), *preview.encounters, preview.prune]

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
        return bool(self.forced or self.prune) or any(c.destroys or c.asks for c in changes)

    @property
    def forced(self) -> frozenset[str]:
        return frozenset(encounter.key for encounter in self.encounters if encounter.forced)
