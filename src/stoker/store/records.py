"""The rows of the state. Their fields and enum values are a stored format."""

from dataclasses import dataclass, field
from enum import StrEnum

from stoker.base.values import Json


class Phase(StrEnum):
    """What we know of an entry's object."""

    PLANNED = "planned"  # No request that could have made it is outstanding.
    UNANSWERED = "unanswered"  # A create was sent, and its fate is unknown.
    LIVE = "live"  # Its id is recorded.
    TOMBSTONE = "tombstone"  # A create that was given up, but could still land.
    KEPT = "kept"  # Left in the cloud on purpose.
    GONE = "gone"  # Confirmed gone, or never made.


class Progress(StrEnum):
    """Where an entry stands in the latest run."""

    QUEUED = "queued"
    WORKING = "working"
    DONE = "done"
    BLOCKED = "blocked"
    FAILED = "failed"
    HELD = "held"  # Behind another entry that is blocked or failed.


@dataclass(slots=True, eq=False)
class Owner:
    """A stack, or anything else that owns entries. The unit of locking."""

    id: str
    sort: str
    name: str
    cloud: str
    region: str
    project_id: str
    project_name: str
    created_at: float
    updated_at: float
    spec: Json = field(default_factory=dict)
    revision: int = 0  # Counts wishes.
    epoch: int = 0  # Counts holders, and fences all but the last.
    status: str = "INIT_COMPLETE"
    status_reason: str = ""
    outputs: Json = field(default_factory=dict)
    good_spec: Json | None = None  # The last wish that converged.
    good_revision: int = 0
    deleted_at: float | None = None
    authority: str = ""  # With which its wish runs, if that came through the service.


@dataclass(slots=True, eq=False)
class Entry:
    """One cloud object, or one generation of it."""

    id: str
    owner_id: str
    path: str
    kind: str
    label: str = ""  # The owner's word for it, such as a HOT type. A helper has none.
    revision: int = 0  # The wish that made it.
    phase: Phase = Phase.PLANNED
    attempt: int = 0
    sent_at: float = 0.0
    cloud_id: str = ""
    fields: Json = field(default_factory=dict)  # What was sent.
    seen: Json = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)  # What users' names meant at the time.
    after: list[str] = field(default_factory=list)  # The entries that it was ordered behind.
    retain: bool = False
    snapshot: bool = False  # A copy of its data is to stay when it goes.
    retired: bool = False  # A newer generation has taken its path.
    duplicate: bool = False  # A second result of one create.
    proven: bool = False  # It has been seen in working order.
    tries: Json = field(default_factory=dict)  # Action -> [count, time of the next try].
    status: str = "INIT_COMPLETE"
    progress: Progress = Progress.QUEUED
    reason: str = ""
    blockers: list[Json] = field(default_factory=list)
    started_at: float | None = None
    finished_at: float | None = None


@dataclass(frozen=True, slots=True)
class Event:
    owner_id: str
    at: float
    path: str  # Empty for the owner itself.
    status: str
    reason: str
    cloud_id: str = ""
    notice: bool = False  # It concerns something not ours, so it must not scroll by unseen.
    id: int = 0  # Once it is stored. Later ones have higher ids.
