"""What an owner asks of the engine."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from stoker.values import Json, Unknown


@dataclass(frozen=True, slots=True)
class Fact:
    """What is known of a settled entry. In a preview, parts of it may be unknown."""

    id: str | Unknown
    seen: Json | Unknown


@dataclass(slots=True, eq=False)
class Want:
    """One entry that should exist."""

    path: str
    kind: str
    label: str
    after: list[str]  # The paths that must settle first.
    fields: Callable[[], Json]  # Called once they have.
    draft: Json = field(default_factory=dict)  # The fields, as far as is known beforehand.
    retain: bool = False
    # For a part of the plan whose very shape is unknown until then: gives the wants under `scope`.
    unfold: Callable[[], list["Want"]] | None = None
    scope: str = ""


@dataclass
class Plan:
    wants: list[Want] = field(default_factory=list)
    facts: dict[str, Fact] = field(default_factory=dict)  # The engine fills it in; wants read it.
    secrets: set[str] = field(default_factory=set)  # Never to appear in a message.


class Goal(StrEnum):
    PRESENT = "present"
    EMPTY = "empty"  # The owner stays, with nothing in it.
    ABSENT = "absent"
    FORGOTTEN = "forgotten"


@dataclass(frozen=True)
class Wish:
    """The part of an owner's spec that the engine reads."""

    goal: Goal
    consent: frozenset[str] | None = None  # The entries that may be destroyed; None for all.
    keep: frozenset[str] = frozenset()  # Entries to leave in the cloud.
    forced: frozenset[str] = frozenset()  # Foreign obstacles that the user has agreed to clear.
    cautious: bool = False  # Remove nothing that can wait until all else has worked.

    def to_json(self) -> Json:
        return {
            "goal": self.goal.value,
            "consent": None if self.consent is None else sorted(self.consent),
            "keep": sorted(self.keep),
            "forced": sorted(self.forced),
            "cautious": self.cautious,
        }


def is_under(path: str, scope: str) -> bool:
    return path == scope or path.startswith(scope + "/")
