"""Keeps every managed host where the bookings say. Its step is one transaction on the book."""

from collections.abc import Callable
from dataclasses import replace

from stoker.base.values import Json
from stoker.cloud.errors import CloudError, Unavailable
from stoker.engine.controller.controller import Tally
from stoker.engine.controller.pool import ANYTHING, LETTING_GO
from stoker.engine.controller.tasks import Task
from stoker.engine.model.outcome import Verdict
from stoker.engine.run.context import Context
from stoker.leases.host_reconciler import HostReconciler
from stoker.leases.lease_reconciler import LeaseReconciler
from stoker.leases.mover import FREE, Mover
from stoker.leases.survey import Survey
from stoker.services.blazar.host_pools import FREE_POOL, HostPool, LeaseImage
from stoker.store.book import Book, Booking, Host, Lease, Subject
from stoker.store.records import Entry, Owner, Phase

LOOK_EVERY = 5.0
LOOK_AGAIN = 2.0  # After a look that failed, or while something is awaited.
LEAD = 60.0  # A lease's aggregates are made, and its hosts checked, so long before its start.


class LeaseController(Mover):
    """All leases share one owner, so that each host has one writer and one look serves all."""

    def __init__(self, context: Context, owner: Owner) -> None:
        super().__init__(context, owner)
        self.book = Book(context.store)
        self.survey = Survey(0, {}, {})
        self.now = self.started_at = self.clock.now()
        self.custodies: dict[int, HostReconciler] = {}
        self.wanted: set[str] = set()  # The scopes that this step has a use for.
        self.watched_hosts: set[str] = set()
        self.watched_projects: set[str] = set()
        # Hosts that would not move: until when they rest, and why.
        self.resting: dict[int, tuple[float, str]] = {}
        self.is_fresh = False  # This is the first step on this survey.
        self._is_outdated = False
        self._error: CloudError | None = None
        self._asked_at = self._used_at = 0.0
        self._last_event = 0
        self._wishes: dict[str, float] = {}

    def has_news(self) -> bool:
        """Every command that changes the book adds an event."""
        return self.context.store.last_event(self.owner.id) != self._last_event

    def step(self) -> None:
        self.now, self._is_outdated = self.clock.now(), False
        self.wanted, self.watched_hosts, self.watched_projects = set(), set(), set()
        self.is_fresh, self._used_at = self._used_at != self.survey.taken_at, self.survey.taken_at
        with self.context.store.write():
            hosts, leases = self.book.hosts(), self.book.under_way(self.now + LEAD)
            self.custodies = {host.id: HostReconciler(self, host) for host in hosts}
            tenures = [LeaseReconciler(self, lease) for lease in leases]
            rows: list[Host | Lease | Booking] = [*hosts, *leases]
            rows += [booking for tenure in tenures for booking in tenure.bookings]
            before = [{**vars(row)} for row in rows]
            if self._error or not self.survey.taken_at:
                self._report_blindness([*hosts, *leases])
            elif hosts or self.ledger.entries:
                self._advance(tenures)
            for row, was in zip(rows, before, strict=True):
                if vars(row) != was:
                    self.book.save(row)
            self.ledger.flush()
            self._last_event = self.context.store.last_event(self.owner.id)
        moments = [at for lease in leases for at in (lease.start, lease.before_end, lease.end)]
        self.step_at = min([self.step_at, *(at for at in moments if at > self.now)])
        self._keep_looking()

    def _advance(self, tenures: list[LeaseReconciler]) -> None:
        self._notice_wishes(tenures)
        free = self.keep_pool(FREE_POOL, FREE)
        self.tally.count("the free pool", free)
        for tenure in tenures:
            tenure.prepare()
        pools = {e.cloud_id for e in self.ledger.under("leases") if e.kind == HostPool.name}
        for custody in self.custodies.values():
            custody.keep(free, pools)
        self._clear_strays()
        for tenure in tenures:
            tenure.conclude()

    def _notice_wishes(self, tenures: list[LeaseReconciler]) -> None:
        """A command that is run again gets new tries at once, and no verdict from before."""
        wishes = {each.host.scope: each.host.updated_at for each in self.custodies.values()}
        wishes |= {each.lease.scope: each.lease.updated_at for each in tenures}
        renewed = {scope for scope, at in wishes.items() if self._wishes.get(scope, at) != at}
        for tenure in (each for each in tenures if each.lease.scope in renewed):
            renewed |= {self.custodies[each.host_id].host.scope for each in tenure.bookings}
        for scope in (*renewed, *[FREE_POOL] * bool(renewed)):
            self.tasks.reset_failures(scope)
        self._wishes = wishes

    # Looks

    def _keep_looking(self) -> None:
        survey = self.survey
        is_lacking = self.watched_hosts - survey.servers.keys() or (
            self.watched_projects - survey.scheduling.keys()
        )
        pause = LOOK_AGAIN if self.tally.waits or self._error else LOOK_EVERY
        is_urgent = (self._is_outdated or is_lacking) and not self._error
        if not self.is_busy_with("look") and (is_urgent or self.now >= self._asked_at + pause):
            self._asked_at = self.now
            self.spawn(
                "look", self._look(sorted(self.watched_hosts), sorted(self.watched_projects))
            )

    async def _look(self, hosts: list[str], projects: list[str]) -> None:
        try:
            self.survey, self._error = await Survey.take(self.context.cloud, hosts, projects), None
        except CloudError as error:
            if str(error) != str(self._error):
                self.say("", "WARNING", f"no host moves while Nova cannot be read: {error}")
            self._error = error

    def _report_blindness(self, subjects: list[Subject]) -> None:
        self.tally.waits.append(str(self._error or "a look at Nova"))
        if self._error and not isinstance(self._error, Unavailable):
            for subject in subjects:
                if not subject.outcome and subject.updated_at < self._asked_at:
                    subject.outcome, subject.reason = Verdict.FAILED.name, str(self._error)

    def has_seen(self, moment: float) -> bool:
        """Whether the survey is later. If it is not, another is taken."""
        self._is_outdated |= self.survey.taken_at < moment
        return self.survey.taken_at >= moment

    def is_sure_of(self, scope: str) -> bool:
        """Whether the survey shows all that has been done there."""
        task = self.tasks.get(scope)
        return not self.tasks.is_under_way(scope) and self.has_seen(task.ended_at if task else 0)

    # Chores

    def mend(self, scope: str, is_right: bool, execute: Callable[[], Task]) -> Task:
        """Done only when a survey shows it right, whatever the last try has reported."""
        self.wanted.add(scope)
        if not self.is_sure_of(scope):
            task = self.tasks.get(scope)
            return task if task and not task.is_done else Task(None)
        if is_right:
            self.tasks.forget(scope)
            return Task(None, is_done=True)
        self.tasks.redo(scope)
        return execute()

    def keep_pool(self, scope: str, fields: Json) -> Task:
        entry, is_right = self.ledger.current(scope, HostPool.name), False
        if entry and entry.proven and (seen := self.survey.aggregates.get(entry.cloud_id)):
            item = self.ledger.item(entry)
            is_right = not self.ledger.driver(entry).changes(replace(item, seen=seen), fields)
        return self.mend(scope, is_right, lambda: self.make_pool(scope, fields))

    def _clear_strays(self) -> None:
        """What no host or lease has a use for. Only aggregates and failed images are deleted."""
        for scope in dict.fromkeys(entry.path for entry in self.ledger.entries.values()):
            if scope in self.wanted:
                continue
            if self.tasks.is_under_way(scope):
                self.tally.waits.append(scope)
                continue
            entries = [e for e in self.ledger.at(scope) if e.phase is not Phase.TOMBSTONE]
            wish = ANYTHING if all(map(_is_rubbish, entries)) else LETTING_GO
            self.tally.count(scope, self.tasks.clear(scope, wish))

    def leftovers(self, scope: str, tally: Tally) -> bool:
        """Count what is being cleared under a scope, and say whether anything is left there."""
        left = [entry for entry in self.ledger.under(scope) if entry.phase is not Phase.TOMBSTONE]
        for entry in (each for each in left if each.path not in self.wanted):
            task = self.tasks.get(entry.path)
            tally.count(f"its {entry.kind}", task if task and not task.is_done else Task(None))
        return bool(left)

    def say(self, scope: str, status: str, reason: str) -> None:
        self.ledger.announce(scope, status, reason)


def _is_rubbish(entry: Entry) -> bool:
    is_failed = entry.kind == LeaseImage.name and entry.seen.get("status") != "active"
    return is_failed or entry.kind == HostPool.name
