"""What the jobs of one run know of each other, and what they are allowed to destroy."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

from stoker.base.ref import Ref
from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.drivers.base import State
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.plan import DesiredResource, Plan, erasure, is_kept_by, is_under
from stoker.engine.run.gateway import Gateway
from stoker.engine.run.scheduler import Edge, Job, Need, Scheduler
from stoker.store.hooks import Hook
from stoker.store.records import Entry, Phase
from stoker.store.specs import Goal, RunOptions


class EntryWork(Job):
    """A job on one entry, as other jobs see it."""

    entry: Entry
    ended_at_change = 0  # The run's count of changes when this job ended.


class Removal(EntryWork):
    """A job that removes its entry, as other jobs see it."""

    is_expedited = False  # Another job is waiting for something that its object holds.
    started = False

    def cascading_removal(self) -> "Removal | None":
        """The removal of a parent that will take this entry's object along, if there is one."""
        raise NotImplementedError


class _AllConverged(Job):
    def __init__(self, jobs: Mapping[str, Job]) -> None:
        super().__init__("the rest of the update")
        self._jobs = jobs

    def prerequisites(self) -> Iterator[Edge]:
        return (Edge(job, Need.SUCCESS) for job in self._jobs.values())


def needs_consent(entry: Entry, ledger: Ledger) -> bool:
    """Whether anything could be lost with this entry's object."""
    driver = ledger.driver(entry)
    if driver.expendable or entry.duplicate or entry.phase not in (Phase.LIVE, Phase.UNANSWERED):
        return False
    is_broken = entry.seen and driver.condition(entry.seen).state is State.BROKEN
    return entry.proven or not is_broken


class RunState(ABC):
    """The part of a run that its jobs use. `Run` adds the jobs and drives them."""

    converging: Mapping[str, EntryWork]  # By path.

    def __init__(
        self,
        ledger: Ledger,
        options: RunOptions,
        plan: Plan,
        gateway: Gateway,
        admin: Cloud | None,
        scope: str | None,
    ) -> None:
        self.ledger = ledger
        self.options = options
        self.plan = plan
        self.gateway = gateway
        self.admin = admin
        self.scope = scope
        self.scheduler = Scheduler(ledger.clock)
        self.removals: dict[Entry, Removal] = {}
        self.removed: set[Ref] = set()
        self.changes = 0  # Counts the changes that may have cleared a blocker.
        self.all_converged = _AllConverged(self.converging)
        self.hooks: dict[
            Hook, bool
        ] = {}  # Those that it has reached, and whether they are cleared.
        is_rollback = ledger.owner.status.action == "ROLLBACK"
        self.has_hooks = not (is_rollback or options.skip_signals or options.goal is Goal.FORGOTTEN)
        self.begun: set[str] = set()  # The paths at or under which a job has begun to work.
        self.superseding: dict[str, EntryWork] = {}  # By the path that each job supersedes.
        self._folded: list[DesiredResource] = []
        self._followers: dict[str, list[Entry]] = {}
        self._keeps_any = bool(options.keep) or options.goal is Goal.FORGOTTEN
        self._inherited = {e for e in ledger.under(scope) if e.phase is not Phase.PLANNED}

    @abstractmethod
    def remove(self, entry: Entry) -> None:
        """Add a job that removes the entry."""

    @abstractmethod
    def remove_duplicate(self, original: Entry, found: Json) -> None:
        """Record and remove a second object that one create has made."""

    @abstractmethod
    def unfold(self, desired: DesiredResource) -> None:
        """Add the jobs for a part of the plan whose shape has become known."""

    @abstractmethod
    def asks_for(self, path: str, name: str) -> bool:
        """Whether the desired resource at this path sets a field."""

    def wind_down(self) -> None:
        """Start no more jobs, but let those that have begun come to their end."""
        self.scheduler.keep_only(lambda job: job.name in self.begun)

    def is_new(self, entry: Entry) -> bool:
        """Whether this run has created the entry's object."""
        return entry not in self._inherited

    def spare(self, entry: Entry) -> None:
        """Cancel the removal of an entry that is needed after all."""
        if job := self.removals.pop(entry, None):
            self.scheduler.reconsider(job)

    def expedite(self, entry: Entry) -> None:
        """Remove it now instead of last, along with its users that are being removed too."""
        job = self.removals.get(entry)
        if job and not job.is_expedited:
            job.is_expedited = True
            self.scheduler.reconsider(job)
            for user in self.ledger.users(entry):
                self.expedite(user)

    def job_of(self, entry: Entry) -> EntryWork | None:
        if entry.phase is Phase.KEPT:
            return None
        if job := self.removals.get(entry) or self.converging.get(entry.path):
            return job
        gates = (each.path for each in self._folded if is_under(entry.path, each.scope))
        return next((self.converging[path] for path in gates), None)

    def followers(self, entry: Entry) -> list[Entry]:
        """The entries that the template ordered after this one when they were created."""
        return self._followers.get(entry.id, [])

    def is_kept(self, entry: Entry) -> bool:
        if self.options.goal is Goal.FORGOTTEN:
            return True
        return is_kept_by(self.options.keep, entry) and entry in self.removals

    def kept_for(self, entry: Entry) -> Entry | None:
        return self.ledger.kept_for(entry, self.is_kept) if self._keeps_any else None

    def is_leaving(self, entry: Entry) -> bool:
        """Whether this run is going to delete the entry's object."""
        return entry in self.removals and not self.kept_for(entry)

    def protector(self, entry: Entry) -> Entry | None:
        """The protected entry that forbids destroying this one. A run may undo its own work."""
        return None if self.is_new(entry) else self.ledger.protector(entry)

    def has_consent(self, entry: Entry) -> bool:
        consent = self.options.consent
        return consent is None or entry.id in consent or self.is_new(entry)

    def may_destroy(self, entry: Entry) -> bool:
        return self.has_consent(entry) or entry.retain or not needs_consent(entry, self.ledger)

    def may_erase(self, entry: Entry) -> bool:
        is_agreed = erasure(entry.id) in (self.options.consent or ())
        return is_agreed or self.has_consent(entry) or not entry.proven
