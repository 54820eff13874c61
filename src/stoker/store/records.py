"""The rows of the state. Their fields and enum values are a stored format."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from stoker.base.status import INITIAL, Status
from stoker.base.values import Json
from stoker.store.specs import OwnerSpec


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


class Version(NamedTuple):
    """One of these changes whenever a spec is submitted, a run starts, or a run ends."""

    revision: int
    epoch: int
    status: str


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
    spec: OwnerSpec = field(default_factory=OwnerSpec)
    revision: int = 0  # Rises with each desired state that is submitted.
    epoch: int = 0  # Rises with each process that takes the owner. Only the last may write.
    status: Status = INITIAL
    status_reason: str = ""
    outputs: Json = field(default_factory=dict)
    good_spec: OwnerSpec | None = None  # The last spec that converged.
    good_revision: int = 0
    deleted_at: float | None = None
    authority: str = ""  # The stored credentials to run with, if the spec came through the service.
    is_paused: bool = False  # Its user has interrupted the run, so no worker resumes it.
    # By path, whether what is under it is protected. The longest path that matches counts.
    protection: dict[str, bool] = field(default_factory=dict)
    # These repeat parts of the spec, so that a list needs no spec. See `store/listing.py`.
    title: str | None = None  # Its name in the APIs, or "" if they hide it. None if not filled in.
    tags: str = ""  # Each has a comma before and after it.
    description: str = ""
    user_name: str = ""
    size: int = 0  # About how many bytes its values take.
    version: Version | None = None  # As it was last read or written. None if it is not stored.


@dataclass(slots=True, eq=False)
class Entry:
    """One cloud object, or one generation of it."""

    id: str
    owner_id: str
    path: str
    kind: str
    label: str = ""  # What users call it, such as a HOT type. A helper has none.
    revision: int = 0  # The owner's revision when its create was sent.
    phase: Phase = Phase.PLANNED
    attempt: int = 0
    sent_at: float = 0.0
    cloud_id: str = ""
    fields: Json = field(default_factory=dict)  # What was sent.
    seen: Json = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)  # The id that each name was resolved to.
    after: list[str] = field(default_factory=list)  # The entries that it was created after.
    retain: bool = False
    snapshot: bool = False  # A copy of its data is to stay when it goes.
    retired: bool = False  # A newer generation has taken its path.
    duplicate: bool = False  # A second result of one create.
    proven: bool = False  # It has been seen in working order.
    tries: Json = field(default_factory=dict)  # Action -> [count, time of the next try].
    status: Status = INITIAL
    progress: Progress = Progress.QUEUED
    reason: str = ""
    blockers: list[Json] = field(default_factory=list)
    started_at: float | None = None
    finished_at: float | None = None
    delete_sent_at: float | None = None  # Of a delete that has had no answer, and may yet land.
    ignored: list[str] = field(default_factory=list)  # Fields and additions that are never drift.
    needs_marker: bool = False  # It was imported, moved or forgotten, so its marker is outdated.
    public_id: str | None = None  # For a nested template or a group: its id as a stack.

    @property
    def is_adopted(self) -> bool:
        """Whether its object existed before this entry did."""
        return bool(self.cloud_id) and not self.attempt


@dataclass(frozen=True, slots=True)
class Event:
    owner_id: str
    at: float
    path: str  # Empty for the owner itself.
    status: str
    reason: str
    cloud_id: str = ""
    notice: bool = False  # It concerns something that is not ours, so it is always printed.
    id: int = 0  # Once it is stored. Later ones have higher ids.


def paths_by_id(entries: Iterable[Entry]) -> dict[str, str]:
    """A quota has its project's id, which still stands for the project."""
    owners_last = sorted(entries, key=lambda each: each.cloud_id not in each.fields.values())
    return {each.cloud_id: each.path for each in owners_last if each.cloud_id}


class Outline(NamedTuple):
    """An owner without its spec, which may be large."""

    id: str
    sort: str
    name: str
    cloud: str
    region: str
    project_id: str
    status: Status
    status_reason: str
    is_paused: bool
    revision: int
    authority: str
    created_at: float
    updated_at: float
    deleted_at: float | None
    protection: dict[str, bool]
