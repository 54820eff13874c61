"""An owner's desired state. The encoded names are a stored format."""

from enum import StrEnum
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from stoker.base.values import Json

T = TypeVar("T")


class Goal(StrEnum):
    PRESENT = "present"
    EMPTY = "empty"  # The owner stays, with nothing in it.
    ABSENT = "absent"
    FORGOTTEN = "forgotten"


class RunOptions(Struct, frozen=True):
    """What a run is to reach, and what its author has agreed to."""

    goal: Goal = Goal.PRESENT
    # The entries that may be destroyed, and the `erasure` of each that may be wiped. None for all.
    consent: frozenset[str] | None = None
    keep: frozenset[str] = frozenset()  # The paths or ids of entries to leave in the cloud.
    forced: frozenset[str] = frozenset()  # Foreign obstacles that the user has agreed to clear.
    # Removals then wait until everything else has worked, so that there is something to go back to.
    rollback_on_failure: bool = field(name="cautious", default=False)
    # A rollback may destroy these entries, and whatever was created from this revision on.
    rollback_consent: frozenset[str] = frozenset()
    first_revision: int | None = None
    skip_signals: bool = field(name="deaf", default=False)
    # Entries to replace, although their properties do not call for it.
    replace: frozenset[str] = field(name="condemned", default=frozenset())
    # If it is given, no part that is not listed here may be deleted along with our objects.
    planned_parts: frozenset[str] | None = field(name="foreseen", default=None)
    # A partial apply: the paths to work on, with all that they need, and the paths to leave out.
    only: frozenset[str] = frozenset()
    excluded: frozenset[str] = frozenset()
    # The additions to remove: the id of the entry that each is on, and its `Obstacle.key`.
    prune: frozenset[tuple[str, str]] = frozenset()
    replace_paths: frozenset[str] = frozenset()  # The paths that the user gave for `replace`.
    plan_id: str = ""  # The saved plan that is being applied.
    removing: str = ""  # The path of a nested template or group that is deleted by itself.

    @property
    def is_partial(self) -> bool:
        return bool(self.only or self.excluded)

    @property
    def is_removal(self) -> bool:
        return self.goal in (Goal.ABSENT, Goal.FORGOTTEN)


class Command(Struct, frozen=True):
    """A running `stoker` command. It holds its lock for as long as it lives."""

    lock: str
    account: str  # Who started it and on which machine, for a person to read.
    process: int


class OwnerSpec(Struct, omit_defaults=True):
    """What the engine knows of any owner. Each sort of owner keeps the rest in `details`."""

    options: RunOptions = field(name="wish", default=RunOptions())
    secrets: list[str] = field(default_factory=list)
    output_errors: dict[str, str] = field(default_factory=dict)  # Why an output is null, by name.
    command: Command | None = None  # The one that submitted this, if no API or alarm did.
    # The details to roll back to, if not those of the last spec that converged.
    fallback: Json | None = None
    takes_all: bool = False  # Another owner's marker does not protect an object from this one.
    # By id, objects that must outlive this owner although they have no entry, and why.
    spared: dict[str, str] = field(default_factory=dict)
    # By a pattern for a path, where a run pauses until a user lets it go on.
    hooks: dict[str, list[str]] = field(default_factory=dict)
    sinks: list[Json] = field(default_factory=list)  # The queues that get its events.
    details: Any = field(default_factory=dict)

    def details_as(self, sort: type[T]) -> T:
        """The details, decoded once. Changes to them are stored with the spec."""
        if not isinstance(self.details, sort):
            self.details = msgspec.convert(self.details, sort)
        details: T = self.details
        return details

    def encode(self) -> Json:
        stored: Json = msgspec.to_builtins(self)
        details: Json = stored.pop("details", {})
        return details | stored

    @staticmethod
    def decode(stored: Json) -> "OwnerSpec":
        common = {key: stored[key] for key in _COMMON if key in stored}
        details = {key: value for key, value in stored.items() if key not in _COMMON}
        return msgspec.convert(common | {"details": details}, OwnerSpec)

    def copy(self) -> "OwnerSpec":
        return self.decode(self.encode())


_COMMON = {each.encode_name for each in msgspec.structs.fields(OwnerSpec)} - {"details"}
