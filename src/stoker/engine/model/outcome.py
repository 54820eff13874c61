"""How a step ends, and how a run does."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from enum import Enum, StrEnum, auto


class ClearedBy(StrEnum):
    """What would let Stoker clear a blocker by itself. The values are shown in JSON."""

    FORCE = "force"
    ADMIN = "admin-cloud"


@dataclass(frozen=True)
class Blocker:
    """Something that an operation cannot get past, and the command that would clear it."""

    kind: str
    id: str
    name: str
    relation: str
    command: str
    cleared_by: str = ""  # A `ClearedBy`, or nothing.

    def __str__(self) -> str:
        name = f" ({self.name})" if self.name else ""
        return f"{self.kind} {self.id}{name} {self.relation}"

    def masked(self, mask: Callable[[str], str]) -> "Blocker":
        return Blocker(*(mask(str(each)) for each in astuple(self)))


@dataclass(frozen=True)
class Done:
    reason: str = ""


@dataclass(frozen=True)
class Wait:
    reason: str
    until: float
    trouble: bool = False  # Something has gone wrong, so the user is told at once.


@dataclass(frozen=True)
class Blocked:
    blockers: tuple[Blocker, ...]

    @property
    def reason(self) -> str:
        return "blocked: " + "; ".join(map(str, self.blockers))


@dataclass(frozen=True)
class Failed:
    reason: str
    is_untouched: bool = False  # The object is as it was, so it keeps its status.


@dataclass(frozen=True)
class Held:
    """The scheduler did not start the job, because a job that must succeed first did not."""

    reason: str


Outcome = Done | Wait | Blocked | Failed
Ending = Done | Blocked | Failed | Held
AGAIN = Wait("", until=0)


class Verdict(Enum):
    DONE = auto()
    FAILED = auto()
    BLOCKED = auto()
    TIMED_OUT = auto()
    INTERRUPTED = auto()
    SUPERSEDED = auto()
