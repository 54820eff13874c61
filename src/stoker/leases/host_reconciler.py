"""Decides, in each step, where a managed host should be and what keeps it from getting there."""

from dataclasses import asdict, dataclass

from stoker.base.values import Json
from stoker.drivers.obstacle import openstack, project_of
from stoker.engine.controller.tasks import Task
from stoker.engine.model.outcome import Blocker, Verdict
from stoker.engine.run.job import blocker
from stoker.engine.run.runner import abridged
from stoker.leases.workspace import SCHEDULING, Workspace
from stoker.services.blazar.host_pools import FREE_POOL
from stoker.services.blazar.slots import SlotPool, flavor_name, is_preemptible
from stoker.services.nova.hosts import server_on_host
from stoker.store.book import Booking, BookingStage, Host, HostStatus, Lease

REST = 60.0  # A host that would not move to a lease is not booked again for this long.
LATE_AFTER = 120.0  # A host that is not back this long after its lease is no longer counted on.


@dataclass(eq=False)
class Allocation:
    """A booking that is not yet returned, with what its host needs to know of the lease."""

    booking: Booking
    lease: Lease
    pool_id: str  # The aggregate of its reservation. Empty until that exists.
    is_open: bool = False  # The lease is not over, and its aggregate is ready for hosts.
    is_vacated: bool = False  # The lease has no server left to delete on the host.


class HostReconciler:
    """Moves one host to the aggregate that its bookings call for, and sets its status."""

    def __init__(self, work: Workspace, host: Host) -> None:
        self._work = work
        self.host = host
        self.allocations: list[Allocation] = []  # In order of their starts.
        self.task = Task(None)  # The move that is under way.
        self.pools: set[str] = set()  # The ids of Stoker's aggregates that it is in.
        self.blockers: list[Blocker] = []
        self.trouble = ""
        self.is_lost = False  # Leases that have booked it should get another host.
        self.has_slots = False  # A running lease has slots on it.
        self._has_guests = False  # Servers that are about to go: preemptible, or in a slot.

    @property
    def holder(self) -> Allocation | None:
        return next(
            (each for each in self.allocations if each.booking.stage == BookingStage.HELD), None
        )

    @property
    def provider_scope(self) -> str:
        return f"providers/{self.host.name}"

    def reconcile(self, free: Task, lease_pools: set[str]) -> None:
        work, host = self._work, self.host
        ours = lease_pools | {work.pool_id(FREE_POOL)}
        self.pools = {each["id"] for each in work.inventory.aggregates_of(host.name)} & ours
        work.scopes_in_use |= {host.scope, *[self.provider_scope] * (not host.is_going)}
        names = [each["name"] for each in work.inventory.aggregates_of(host.name)]
        if (held := self.holder) and not held.pool_id and held.booking.reservation_id in names:
            return  # Its lease has come from Blazar, and the aggregate is not recorded yet.
        if work.is_sure_of(host.scope):
            self._note_arrival()
        self._find_blockers(ours)
        if not free.is_done:
            self.task = free
        elif (pool := self._destination()) is not None:
            self._go_to(pool)
        if self.task.is_done:
            self._note_returns()
        self._find_trouble()
        self._report()

    def _tell_lease(self, lease: Lease, news: str) -> None:
        self._work.say(lease.scope, lease.status, f"{self.host.name} {news}")

    def _note_arrival(self) -> None:
        for each in self.allocations:
            has_arrived = each.pool_id in self.pools and each.booking.start <= self._work.now
            if each.booking.stage == BookingStage.BOOKED and has_arrived and not self.holder:
                each.booking.stage = BookingStage.HELD
                self._tell_lease(each.lease, "is handed over")

    def _note_returns(self) -> None:
        for each in self.allocations:
            if each.booking.end <= self._work.now and each.pool_id not in self.pools:
                if each.booking.stage == BookingStage.HELD:
                    if not each.is_vacated:
                        continue
                    self._tell_lease(each.lease, "is back in the free pool")
                each.booking.stage = BookingStage.RETURNED

    def _find_blockers(self, ours: set[str]) -> None:
        work, host, holder = self._work, self.host, self.holder
        is_leased = holder is not None and holder.booking.end > work.now
        if (
            host.reason
            or host.status == HostStatus.ENROLLING
            or (self.allocations and not is_leased)
        ):
            work.watched_hosts.add(host.name)
        if host.is_going:
            return
        self._preempt()
        if zoning := work.inventory.zoning(host.name, ours):
            relation = f"puts {host.name} in zone {zoning['availability_zone']}"
            command = openstack("aggregate remove host", zoning["id"], host.name)
            self.blockers.append(
                Blocker("aggregate", zoning["id"], zoning["name"], relation, command)
            )
        # A lease deletes its own servers only at its end, and not on a host that it gives up early.
        leaving = holder.lease.project_id if holder and holder.lease.end <= work.now else None
        for server in [] if is_leased else work.inventory.servers.get(host.name, []):
            if is_preemptible(server) or self._is_in_a_slot(server):
                self._has_guests = True
            elif project_of(server) != leaving:
                self.blockers.append(blocker(server_on_host(server)))

    def _is_in_a_slot(self, server: Json) -> bool:
        """Only an admin can name a flavor, and its lease deletes the server before it ends."""
        name = server["flavor"].get("original_name")
        flavors = (e for e in self._work.ledger.under("leases") if e.kind == SlotPool.name)
        return any(name == flavor_name(each.fields["name"]) for each in flavors)

    def _preempt(self) -> None:
        work, name = self._work, self.host.name
        due = [e for e in self.allocations if e.booking.start <= work.now < e.booking.end]
        # One may have been let in just before the host left the free pool.
        if self.has_slots or any(work.now < each.booking.start + SCHEDULING for each in due):
            work.watched_hosts.add(name)
        holder = self.holder.lease.project_id if self.holder else None
        for server in work.inventory.servers.get(name, []) if due or self.has_slots else ():
            if is_preemptible(server) and project_of(server) != holder:
                scope = f"preempted/{server['id']}"
                if work.delete_server(scope, server, "a lease starts", work.summary):
                    about = f"server {server['id']} ({server['name']}) of {project_of(server)}"
                    work.say(self.host.scope, "PREEMPTING", f"deleting the preemptible {about}")

    def _destination(self) -> str | None:
        """The id of the aggregate to move to, "" to leave them all, or None to stay put."""
        work, free = self._work, self._work.pool_id(FREE_POOL)
        if self.host.name not in work.inventory.services:
            return ""  # Nova has taken it out of every aggregate.
        if holder := self.holder:
            if holder.booking.end > work.now and holder.is_open:
                return holder.pool_id
            is_due = holder.booking.end <= work.now and holder.is_vacated and not self.blockers
            return free if is_due or not self.pools else None
        if self.host.is_going and self.pools <= {free}:
            return ""
        if self.pools == {free} and not (
            self.blockers or self._has_guests or work.inventory.service_fault(self.host.name)
        ):
            for each in self.allocations:
                if each.booking.start <= work.now < each.booking.end and each.is_open:
                    return each.pool_id
        return free

    def _go_to(self, pool: str) -> None:
        work, name, holder = self._work, self.host.name, self.holder
        leave = self.pools - {pool, work.pool_id(FREE_POOL)}
        is_theirs = holder is not None and holder.pool_id == pool
        is_open_to_all = not self.pools  # It has to join a pool even if it has servers.
        self.task = work.ensure(
            self.host.scope,
            self.pools == {pool} - {""},
            lambda: work.move(name, pool, leave, must_be_empty=not (is_theirs or is_open_to_all)),
        )

    def _find_trouble(self) -> None:
        work, host, holder = self._work, self.host, self.holder
        until, why_resting = work.resting.get(host.id, (0, ""))
        is_late = (
            holder is not None and work.now > max(holder.booking.end, work.started_at) + LATE_AFTER
        )
        lasting = (
            ("" if host.is_going else work.inventory.service_fault(host.name))
            or abridged([str(each) for each in self.blockers])
            or (why_resting if work.now < until else "")
        )
        self.trouble = lasting or (self.task.reason if self.task.failures else "")
        if holder and is_late and not self.trouble:
            self.trouble = f"lease {holder.lease.name} is slow to give it back"
        self.is_lost = bool(lasting) or is_late or self.task.has_given_up

    def rest(self) -> None:
        """Keep a host that would not move from being booked again at once."""
        if self.task.has_given_up:
            self._work.resting[self.host.id] = self._work.now + REST, self.trouble

    def _report(self) -> None:
        work, host, holder = self._work, self.host, self.holder
        is_checked = host.name in work.inventory.servers and work.has_seen(host.updated_at)
        if host.reason and not self.trouble and not (is_checked and work.is_sure_of(host.scope)):
            return  # It stays unbookable until an inventory has cleared it.
        if self.trouble != host.reason:
            news = f"is not reservable: {self.trouble}" if self.trouble else "is reservable again"
            work.say(host.scope, "WARNING" if self.trouble else "RECOVERED", f"it {news}")
        host.reason, host.blockers = self.trouble, [asdict(each) for each in self.blockers]
        has_provider = any(each.cloud_id for each in work.ledger.at(self.provider_scope))
        if host.is_going and self.task.is_done and not (self.pools or has_provider):
            work.book.remove(host)
            work.say(host.scope, "WITHDRAWN", "it is withdrawn, and open to all")
            return
        if self.trouble:
            host.status = (
                HostStatus.DOWN if work.inventory.service_fault(host.name) else HostStatus.STUCK
            )
        elif host.is_going:
            host.status = HostStatus.WITHDRAWING
        elif holder:
            host.status = (
                HostStatus.LEASED if holder.booking.end > work.now else HostStatus.RETURNING
            )
        elif host.status != HostStatus.ENROLLING:
            host.status = HostStatus.FREE
        elif self.task.is_done and is_checked:
            host.status = HostStatus.FREE
            work.say(host.scope, HostStatus.FREE, "it is in the free pool")
        if self.is_lost:
            verdict = Verdict.BLOCKED if self.blockers else Verdict.FAILED
            host.outcome = verdict.name if work.has_seen(host.updated_at) else ""
        elif host.status in (HostStatus.ENROLLING, HostStatus.WITHDRAWING, HostStatus.STUCK):
            host.outcome = ""
            work.summary.waits.append(host.name)
        else:
            host.outcome = Verdict.DONE.name
