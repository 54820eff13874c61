"""Decides, in each step, what a lease that is about to start, running or ending needs."""

from dataclasses import asdict
from functools import partial

from stoker.base.times import shown
from stoker.base.values import Json
from stoker.drivers.obstacle import project_of
from stoker.engine.controller.controller import StepSummary
from stoker.engine.controller.tasks import Task
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import single_plan
from stoker.leases import limits
from stoker.leases.booking import Search, counted
from stoker.leases.host_reconciler import Allocation, HostReconciler
from stoker.leases.slot_reconciler import SlotReconciler
from stoker.leases.workspace import SCHEDULING, Workspace
from stoker.services.blazar.host_pools import LESSEE, STOKERS, ZONE_PREFIX, LeasedServer, LeaseImage
from stoker.store.book import Booking, BookingStage, Lease, LeaseStatus, Reservation

_CAN_BE_SAVED = ("ACTIVE", "SHUTOFF", "PAUSED", "SUSPENDED")


class LeaseReconciler:
    """Keeps a lease's aggregates, clears its servers at its end, and sets its status.

    `prepare` runs before the hosts are reconciled, and `conclude` after.
    """

    def __init__(self, work: Workspace, lease: Lease, hosts: dict[int, HostReconciler]) -> None:
        self._work = work
        self._hosts = hosts
        self.lease = lease
        self.is_over = lease.end <= work.now
        self.bookings = [
            b for b in work.book.bookings_of(lease) if b.stage != BookingStage.RETURNED
        ]
        self._summary = StepSummary()
        self._slots = SlotReconciler(work, lease, hosts, self._summary, self._delete)
        self._pools: dict[str, Task] = {}  # By the id of their reservation.
        self._allocations: dict[Booking, Allocation] = {}
        for booking in self.bookings:
            pool_id = work.pool_id(f"{lease.scope}/pools/{booking.reservation_id}")
            self._allocations[booking] = allocation = Allocation(booking, lease, pool_id)
            hosts[booking.host_id].allocations.append(allocation)

    def _host_of(self, booking: Booking) -> HostReconciler:
        return self._hosts[booking.host_id]

    def _of(self, reservation: Reservation) -> list[Booking]:
        return [each for each in self.bookings if each.reservation_id == reservation.id]

    def say(self, reason: str, status: str = "") -> None:
        self._work.say(self.lease.scope, status or self.lease.status, reason)

    def prepare(self) -> None:
        work, lease = self._work, self.lease
        if lease.start <= work.now and lease.status == LeaseStatus.PENDING:
            if self.is_over and not lease.is_going:
                self.say("its whole time passed while no worker was running", "WARNING")
            if not self.is_over:
                self._become(LeaseStatus.STARTING)
        if self.is_over:
            self._become(LeaseStatus.DELETING if lease.is_going else LeaseStatus.TERMINATING)
        elif work.now >= lease.before_end > lease.start and lease.warned_of != lease.end:
            lease.warned_of = lease.end
            self.say(f"it ends at {shown(lease.end)}, and its servers are deleted then", "ENDING")
        self._slots.prepare()
        for reservation in lease.of_hosts:
            self._pools[reservation.id] = pool = self._ensure_pool(reservation)
            self._summary.count("its aggregate", pool)
            for booking in self._of(reservation):
                self._allocations[booking].is_open = pool.is_done and not self.is_over
                if booking.stage == BookingStage.HELD:
                    self._clear_host(booking, reservation, is_closed=self.is_over and pool.is_done)

    def _ensure_pool(self, reservation: Reservation) -> Task:
        work, scope = self._work, f"{self.lease.scope}/pools/{reservation.id}"
        seen = work.inventory.aggregates.get(work.pool_id(scope))
        if self.is_over and not (seen and (seen["hosts"] or self._of(reservation))):
            # An empty aggregate can take no server, and the controller deletes it.
            return Task(None, is_done=work.has_seen(self.lease.end))
        managed = {each.host.name for each in self._hosts.values()} if seen else set()
        metadata = {STOKERS: self.lease.id} | (
            {} if self.is_over else {LESSEE: self.lease.project_id}
        )
        fields = {
            "name": reservation.id,
            "availability_zone": ZONE_PREFIX + reservation.id,
            "metadata": metadata,
            "strays": sorted(set(seen["hosts"] if seen else ()) - managed),
        }
        return work.ensure_pool(scope, fields)

    def _clear_host(self, booking: Booking, reservation: Reservation, *, is_closed: bool) -> None:
        work, lease, name = self._work, self.lease, self._host_of(booking).host.name
        saves = reservation.snapshots and work.now >= lease.before_end
        if not (saves or booking.end <= work.now):
            return
        work.watched_hosts.add(name)
        if self.is_over:
            work.watched_projects.add(lease.project_id)
        if (servers := work.inventory.servers.get(name)) is None:
            return
        own = [server for server in servers if project_of(server) == lease.project_id]
        for server in own:
            is_saved = not saves or self._save(server)
            if is_closed and is_saved:
                self._delete(server)
        may_get_more = work.inventory.scheduling.get(lease.project_id, True) and (
            work.now < max(lease.end, work.started_at) + SCHEDULING
        )
        if not self.is_over or (is_closed and not own and not may_get_more):
            self._allocations[booking].is_vacated = True

    def _save(self, server: Json) -> bool:
        """Snapshot a server, and say whether that is over. A prolonged lease gets a new image."""
        work, lease = self._work, self.lease
        scope = f"{lease.scope}/images/{server['id']}-{lease.before_end:.0f}"
        entry = work.ledger.current(scope, LeaseImage.name)
        work.scopes_in_use.add(scope)
        if (entry and entry.proven) or work.ledger.with_id(LeasedServer.name, server["id"]):
            return True
        if not entry and (lease.is_going or server["status"] not in _CAN_BE_SAVED):
            return lease.is_going or server["status"] != "BUILD"
        task, about = work.tasks.get(scope), f"server {server['id']} ({server['name']})"
        if not (task and task.has_given_up):
            fields = {"source": server["id"], "name": f"reserved_{server['name']}"[:255]}
            plan = partial(
                single_plan, scope, LeaseImage.name, fields | {"owner": lease.project_id}
            )
            task = work.tasks.execute(scope, None, plan)
        if task.has_given_up and task.goal is None:
            task.goal = "given up"
            self.say(
                f"{about} could not be saved, and will still be deleted: {task.reason}", "WARNING"
            )
        if self.is_over and not task.has_given_up:
            self._summary.waits.append(f"the image of {about}")
        return task.has_given_up

    def _delete(self, server: Json) -> None:
        scope = f"{self.lease.scope}/servers/{server['id']}"
        if self._work.delete_server(scope, server, "its lease is over", self._summary):
            self.say(f"deleting server {server['id']} ({server['name']})")

    def conclude(self) -> None:
        work, lease, summary = self._work, self.lease, self._summary
        self.bookings = [each for each in self.bookings if each.stage != BookingStage.RETURNED]
        if (work.is_fresh or not lease.outcome) and not self.is_over:
            self._replace_lost_hosts()
        if lease.start > work.now and not self.is_over:
            return
        blockers = work.blockers_under(lease.scope)
        for booking in self.bookings:
            self._count(booking)
            blockers += map(asdict, self._host_of(booking).blockers)
        for reconciler in self._stuck_unbooked_hosts() if self.is_over else ():
            where = summary.blocks if reconciler.blockers else summary.failures
            where.append(
                f"{reconciler.host.name} was added by hand, and stays: {reconciler.trouble}"
            )
            blockers += map(asdict, reconciler.blockers)
        if not (lease.outcome or work.has_seen(lease.updated_at)):
            summary.waits.append("Nova's list of hosts")
        status = self._status_at_end() if self.is_over else self._status_while_running()
        verdict = summary.verdict
        work.summary.waits += [f"{lease.name}: {each}" for each in summary.waits]
        lease.outcome = verdict.name if verdict else ""
        lease.blockers = blockers if summary.blocks else []
        is_news = summary.reason and summary.reason != lease.reason and verdict
        if verdict or summary.reason:
            lease.reason = summary.reason
        if status and status != lease.status:
            self._become(status, lease.reason)
        elif is_news:
            self.say(lease.reason, "WARNING")

    def _stuck_unbooked_hosts(self) -> list[HostReconciler]:
        """Hosts in its aggregates that it has not booked. Nova moves none that has servers."""
        work, booked = self._work, {each.host_id for each in self.bookings}
        pools = {entry.cloud_id for entry in work.ledger.under(f"{self.lease.scope}/pools")}
        return [
            each
            for each in self._hosts.values()
            if each.pools & pools
            and each.host.id not in booked
            and (each.blockers or each.task.has_given_up)
        ]

    def _count(self, booking: Booking) -> None:
        reconciler, summary = self._host_of(booking), self._summary
        name, is_leaving = reconciler.host.name, booking.end <= self._work.now
        is_handed_over = booking.stage == BookingStage.HELD and reconciler.task.is_done
        is_stuck = reconciler.blockers or reconciler.task.has_given_up
        if is_leaving and is_stuck and (reconciler.blockers == [] or not self._is_busy_on(booking)):
            where = summary.blocks if reconciler.blockers else summary.failures
            where.append(f"{name} is not given back yet: {reconciler.trouble}")
        elif is_leaving:
            is_held_up = summary.blocks or summary.failures  # By a server, or by its aggregate.
            if self._allocations[booking].is_vacated or not is_held_up:
                summary.waits.append(name)
        elif reconciler.is_lost:
            if not booking.is_replaced:
                summary.warnings.append(f"{name}: {reconciler.trouble}")
        elif not (is_handed_over or self._pools[booking.reservation_id].has_given_up):
            summary.waits.append(name)

    def _is_busy_on(self, booking: Booking) -> bool:
        return (
            booking.stage == BookingStage.HELD
            and not self._allocations[booking].is_vacated
            and bool(self._summary.waits)
        )

    def _is_serving(self, booking: Booking) -> bool:
        reconciler = self._host_of(booking)
        is_well = not self._work.inventory.service_fault(reconciler.host.name)
        return (
            is_well
            and booking.end > self._work.now
            and self._allocations[booking].pool_id in reconciler.pools
        )

    def _status_while_running(self) -> LeaseStatus | None:
        lease, summary = self.lease, self._summary
        if summary.waits:
            return None
        lease.is_degraded = self._slots.is_short
        status = LeaseStatus.ERROR if summary.failures and lease.is_degraded else LeaseStatus.ACTIVE
        for reservation in lease.of_hosts:
            bookings = [each for each in self._of(reservation) if each.end > self._work.now]
            serving = sum(map(self._is_serving, bookings))
            lease.is_degraded |= serving < sum(not each.is_replaced for each in bookings)
            if serving < reservation.min:
                status = LeaseStatus.ERROR
                is_blocked = any(self._host_of(each).blockers for each in bookings)
                (summary.blocks if is_blocked else summary.failures).append(
                    f"it has {counted(serving)} of the {reservation.min} that it needs"
                )
        return status

    def _status_at_end(self) -> LeaseStatus | None:
        work, lease = self._work, self.lease
        has_more = work.leftovers(lease.scope, self._summary) or self.bookings
        if has_more or self._summary.verdict is not Verdict.DONE:
            if self._summary.verdict is Verdict.DONE:
                self._summary.waits.append("its aggregate")
            return None
        lease.ended_at, lease.is_degraded = work.now, False
        lease.deleted_at = work.now if lease.is_going else None
        for scope in work.tasks.under(lease.scope):
            work.tasks.forget(scope)
        work.reached = {k: v for k, v in work.reached.items() if not k.startswith(lease.scope)}
        if limits.limits_of(work.context.store).check_url:
            work.spawn(f"the end of {lease.id}", limits.tell_of_end(work.context, lease))
        return LeaseStatus.DELETED if lease.is_going else LeaseStatus.TERMINATED

    def _become(self, status: LeaseStatus, reason: str = "") -> None:
        if status != self.lease.status:
            self.lease.status = status
            self.say(f"it is {status}: {reason}" if reason else f"it is {status}")

    def _replace_lost_hosts(self) -> None:
        work, lease, search = self._work, self.lease, None
        used = {each.host_id for each in self.bookings}
        for reservation in lease.of_hosts:
            for booking in self._of(reservation):
                reconciler = self._host_of(booking)
                is_needed = booking.end > work.now and not booking.is_replaced
                if not (is_needed and reconciler.is_lost) or self._is_serving(booking):
                    continue
                start = max(lease.start, work.now)
                hosts = [each.host for each in self._hosts.values()]
                search = search or Search(work.book, hosts, lease, start)
                spares = (h for h in search.free(search.matching(reservation)) if h not in used)
                if not (spare := next(spares, None)):
                    continue
                used.add(spare)
                self._summary.waits.append(f"a host in place of {reconciler.host.name}")
                if work.is_sure_of(reconciler.host.scope):
                    self._swap(booking, Booking(spare, lease.id, reservation.id, start, lease.end))

    def _swap(self, lost: Booking, spare: Booking) -> None:
        """A host that was handed over stays to the end: it may have the lease's data."""
        work, reconciler = self._work, self._host_of(lost)
        work.book.add(spare)
        lost.is_replaced = True
        if lost.stage == BookingStage.BOOKED:
            work.book.remove(lost)
        reconciler.rest()
        names = self._host_of(spare).host.name, reconciler.host.name
        self.say("{} takes the place of {}: ".format(*names) + reconciler.trouble, "WARNING")
        work.step_at = 0
