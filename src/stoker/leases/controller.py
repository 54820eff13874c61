"""Keeps every managed host where the bookings say. Each step is one transaction."""

from stoker.cloud.errors import Unavailable
from stoker.engine.controller.pool import ANYTHING, LETTING_GO
from stoker.engine.model.outcome import Verdict
from stoker.engine.run.context import Context
from stoker.leases.host_reconciler import HostReconciler
from stoker.leases.lease_reconciler import LeaseReconciler
from stoker.leases.pools import FREE
from stoker.leases.slot_reconciler import DISPOSABLE
from stoker.leases.workspace import Workspace
from stoker.services.blazar.host_pools import FREE_POOL, HostPool, LeaseImage
from stoker.store.book import Booking, Host, Lease, Subject
from stoker.store.records import Entry, Owner, Phase

LEAD = 60.0  # A lease's aggregates are made, and its hosts checked, so long before its start.


class LeaseController(Workspace):
    """All leases share one owner, so that each host has one writer and one inventory serves all."""

    def __init__(self, context: Context, owner: Owner) -> None:
        super().__init__(context, owner)
        self._hosts: dict[int, HostReconciler] = {}
        self._last_event = 0
        self._requested_at: dict[str, float] = {}

    def has_news(self) -> bool:
        """Every request about a host or lease adds an event."""
        return self.context.store.last_event(self.owner.id) != self._last_event

    def step(self) -> None:
        self.begin_step()
        with self.context.store.write():
            hosts, leases = self.book.hosts(), self.book.under_way(self.now + LEAD)
            self._hosts = {host.id: HostReconciler(self, host) for host in hosts}
            reconcilers = [LeaseReconciler(self, lease, self._hosts) for lease in leases]
            rows: list[Host | Lease | Booking] = [*hosts, *leases]
            rows += [booking for reconciler in reconcilers for booking in reconciler.bookings]
            before = [{**vars(row)} for row in rows]
            if self.read_error or not self.inventory.taken_at:
                self._report_unreadable([*hosts, *leases])
            elif hosts or self.ledger.entries:
                self._advance(reconcilers)
            for row, was in zip(rows, before, strict=True):
                if vars(row) != was:
                    self.book.save(row)
            self.ledger.flush()
            self._last_event = self.context.store.last_event(self.owner.id)
        moments = [at for lease in leases for at in (lease.start, lease.before_end, lease.end)]
        self.step_at = min([self.step_at, *(at for at in moments if at > self.now)])
        self.read_if_due()

    def _advance(self, reconcilers: list[LeaseReconciler]) -> None:
        self._notice_requests(reconcilers)
        free = self.ensure_pool(FREE_POOL, FREE)
        self.summary.count("the free pool", free)
        for reconciler in reconcilers:
            reconciler.prepare()
        pools = {e.cloud_id for e in self.ledger.under("leases") if e.kind == HostPool.name}
        for host in self._hosts.values():
            host.reconcile(free, pools)
        self._clear_unused()
        for reconciler in reconcilers:
            reconciler.conclude()

    def _notice_requests(self, reconcilers: list[LeaseReconciler]) -> None:
        """A command that is run again is retried at once, and earlier failures do not count."""
        requested_at = {each.host.scope: each.host.updated_at for each in self._hosts.values()}
        requested_at |= {each.lease.scope: each.lease.updated_at for each in reconcilers}
        renewed = {
            scope for scope, at in requested_at.items() if self._requested_at.get(scope, at) != at
        }
        for reconciler in (each for each in reconcilers if each.lease.scope in renewed):
            renewed |= {self._hosts[each.host_id].host.scope for each in reconciler.bookings}
        for scope in (*renewed, *[FREE_POOL] * bool(renewed)):
            self.tasks.reset_failures(scope)
        self._requested_at = requested_at

    def _report_unreadable(self, subjects: list[Subject]) -> None:
        error = self.read_error
        self.summary.waits.append(str(error or "Nova's list of hosts"))
        if error and not isinstance(error, Unavailable):
            for subject in subjects:
                if not subject.outcome and subject.updated_at < self.read_at:
                    subject.outcome, subject.reason = Verdict.FAILED.name, str(error)

    def _clear_unused(self) -> None:
        """Drop the entries that no host or lease needs. Images that were saved stay."""
        for scope in dict.fromkeys(entry.path for entry in self.ledger.entries.values()):
            if scope in self.scopes_in_use:
                continue
            if self.tasks.is_under_way(scope):
                self.summary.waits.append(scope)
                continue
            entries = [e for e in self.ledger.at(scope) if e.phase is not Phase.TOMBSTONE]
            options = ANYTHING if all(map(_is_disposable, entries)) else LETTING_GO
            self.summary.count(scope, self.tasks.clear(scope, options))


def _is_disposable(entry: Entry) -> bool:
    is_failed = entry.kind == LeaseImage.name and entry.seen.get("status") != "active"
    return is_failed or entry.kind in (HostPool.name, *DISPOSABLE)
