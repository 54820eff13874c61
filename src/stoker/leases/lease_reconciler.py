"""One lease that is about to start, is running or is ending, for one step of the site."""

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

from stoker.base.values import Json
from stoker.drivers.obstacle import project_of
from stoker.engine.controller.controller import Tally
from stoker.engine.controller.tasks import Task
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import single_plan
from stoker.leases.booking import Search, counted
from stoker.services.blazar.host_pools import LESSEE, STOKERS, ZONE_PREFIX, LeasedServer, LeaseImage
from stoker.store.book import Booking, Lease, Reservation, Stage

if TYPE_CHECKING:
    from stoker.leases.controller import LeaseController
    from stoker.leases.host_reconciler import HostReconciler

SCHEDULING = 60.0  # How long the end waits for a server that was let in, and has no host yet.
_CAN_BE_SAVED = ("ACTIVE", "SHUTOFF", "PAUSED", "SUSPENDED")


class LeaseReconciler:
    def __init__(self, site: "LeaseController", lease: Lease) -> None:
        self._site = site
        self.lease = lease
        self.is_over = lease.end <= site.now
        self.bookings = [b for b in site.book.bookings_of(lease) if b.stage != Stage.RETURNED]
        self._tally = Tally()
        self._pools: dict[str, Task] = {}  # By the id of their reservation.
        self._vacated: set[Booking] = set()
        for booking in self.bookings:
            self._custody(booking).bookings.append((booking, self))

    def _custody(self, booking: Booking) -> "HostReconciler":
        return self._site.custodies[booking.host_id]

    def _of(self, reservation: Reservation) -> list[Booking]:
        return [each for each in self.bookings if each.reservation_id == reservation.id]

    def say(self, reason: str, status: str = "") -> None:
        self._site.say(self.lease.scope, status or self.lease.status, reason)

    # What its hosts ask

    def pool_of(self, booking: Booking) -> str:
        return self._site.pool_id(f"{self.lease.scope}/pools/{booking.reservation_id}")

    def is_open_for(self, booking: Booking) -> bool:
        return not self.is_over and self._pools[booking.reservation_id].is_done

    def owns(self, server: Json) -> bool:
        """While it runs, a host that it gives up keeps its servers, and is blocked by them."""
        return self.is_over and project_of(server) == self.lease.project_id

    def has_vacated(self, booking: Booking) -> bool:
        return booking in self._vacated

    # Before the hosts move

    def prepare(self) -> None:
        site, lease = self._site, self.lease
        if lease.start <= site.now and lease.status == "PENDING":
            if self.is_over and not lease.is_going:
                self.say("its whole time passed while nothing ran", "WARNING")
            self._become("STARTING" if not self.is_over else "")
        if self.is_over:
            self._become("DELETING" if lease.is_going else "TERMINATING")
        for reservation in lease.reservations:
            self._pools[reservation.id] = pool = self._keep_pool(reservation)
            self._tally.count("its aggregate", pool)
            for booking in self._of(reservation):
                if booking.stage == Stage.HELD:
                    self._look_after(booking, reservation, is_closed=self.is_over and pool.is_done)

    def _keep_pool(self, reservation: Reservation) -> Task:
        site, scope = self._site, f"{self.lease.scope}/pools/{reservation.id}"
        seen = site.survey.aggregates.get(site.pool_id(scope))
        if self.is_over and not (seen and (seen["hosts"] or self._of(reservation))):
            # An empty one can take no server, and the site clears it away.
            return Task(None, is_done=site.has_seen(self.lease.end))
        managed = {each.host.name for each in site.custodies.values()} if seen else set()
        metadata = {STOKERS: self.lease.id} | (
            {} if self.is_over else {LESSEE: self.lease.project_id}
        )
        fields = {
            "name": reservation.id,
            "availability_zone": ZONE_PREFIX + reservation.id,
            "metadata": metadata,
            "strays": sorted(set(seen["hosts"] if seen else ()) - managed),
        }
        return site.keep_pool(scope, fields)

    def _look_after(self, booking: Booking, reservation: Reservation, *, is_closed: bool) -> None:
        site, lease, name = self._site, self.lease, self._custody(booking).host.name
        saves = reservation.snapshots and site.now >= lease.before_end
        if not (saves or booking.end <= site.now):
            return
        site.watched_hosts.add(name)
        if self.is_over:
            site.watched_projects.add(lease.project_id)
        if (servers := site.survey.servers.get(name)) is None:
            return
        own = [server for server in servers if project_of(server) == lease.project_id]
        for server in own:
            is_saved = not saves or self._save(server)
            if is_closed and is_saved:
                self._delete(server)
        may_get_more = site.survey.scheduling.get(lease.project_id, True) and (
            site.now < max(lease.end, site.started_at) + SCHEDULING
        )
        if not self.is_over or (is_closed and not own and not may_get_more):
            self._vacated.add(booking)

    def _save(self, server: Json) -> bool:
        """True once there is no more to wait for. A later end gets a new image."""
        site, lease = self._site, self.lease
        scope = f"{lease.scope}/images/{server['id']}-{lease.before_end:.0f}"
        entry = site.ledger.current(scope, LeaseImage.name)
        site.wanted.add(scope)
        if (entry and entry.proven) or site.ledger.with_id(LeasedServer.name, server["id"]):
            return True
        if not entry and (lease.is_going or server["status"] not in _CAN_BE_SAVED):
            return lease.is_going or server["status"] != "BUILD"
        task, about = site.tasks.get(scope), f"server {server['id']} ({server['name']})"
        if not (task and task.has_given_up):
            fields = {"source": server["id"], "name": f"reserved_{server['name']}"[:255]}
            plan = partial(
                single_plan, scope, LeaseImage.name, fields | {"owner": lease.project_id}
            )
            task = site.tasks.execute(scope, None, plan)
        if task.has_given_up and task.goal is None:
            task.goal = "given up"
            self.say(f"{about} could not be saved, and goes all the same: {task.reason}", "WARNING")
        if self.is_over and not task.has_given_up:
            self._tally.waits.append(f"the image of {about}")
        return task.has_given_up

    def _delete(self, server: Json) -> None:
        site, scope = self._site, f"{self.lease.scope}/servers/{server['id']}"
        about = f"server {server['id']} ({server['name']})"
        site.wanted.add(scope)
        if site.ledger.under(scope):
            self._tally.count(about, site.tasks.clear(scope))
            return
        self._tally.waits.append(about)
        if site.is_sure_of(scope):
            site.tasks.forget(scope)
            site.ledger.claim(scope, LeasedServer.name, "", server, "its lease is over")
            self.say(f"deleting {about}")
            site.tasks.clear(scope)

    # After they have

    def conclude(self) -> None:
        site, lease, tally = self._site, self.lease, self._tally
        self.bookings = [each for each in self.bookings if each.stage != Stage.RETURNED]
        if (site.is_fresh or not lease.outcome) and not self.is_over:
            self._replace_lost_hosts()
        if lease.start > site.now and not self.is_over:
            return
        blockers = site.blockers_under(lease.scope)
        for booking in self.bookings:
            self._count(booking)
            blockers += map(asdict, self._custody(booking).blockers)
        for custody in self._stuck_strays() if self.is_over else ():
            where = tally.blocks if custody.blockers else tally.failures
            where.append(f"{custody.host.name} was added by hand, and stays: {custody.trouble}")
            blockers += map(asdict, custody.blockers)
        if not (lease.outcome or site.has_seen(lease.updated_at)):
            tally.waits.append("a look at Nova")
        status = self._wind_up() if self.is_over else self._take_stock()
        verdict = tally.verdict
        site.tally.waits += [f"{lease.name}: {each}" for each in tally.waits]
        lease.outcome = verdict.name if verdict else ""
        lease.blockers = blockers if tally.blocks else []
        is_news = tally.reason and tally.reason != lease.reason and verdict
        if verdict or tally.reason:
            lease.reason = tally.reason
        if status and status != lease.status:
            self._become(status, lease.reason)
        elif is_news:
            self.say(lease.reason, "WARNING")

    def _stuck_strays(self) -> list["HostReconciler"]:
        """Hosts in its aggregates that it has not booked. Nova moves none that has servers."""
        site, booked = self._site, {each.host_id for each in self.bookings}
        pools = {entry.cloud_id for entry in site.ledger.under(f"{self.lease.scope}/pools")}
        return [
            each
            for each in site.custodies.values()
            if each.pools & pools
            and each.host.id not in booked
            and (each.blockers or each.task.has_given_up)
        ]

    def _count(self, booking: Booking) -> None:
        custody, tally = self._custody(booking), self._tally
        name, is_leaving = custody.host.name, booking.end <= self._site.now
        is_stuck = custody.blockers or custody.task.has_given_up
        if is_leaving and is_stuck and (custody.blockers == [] or not self._is_busy_on(booking)):
            where = tally.blocks if custody.blockers else tally.failures
            where.append(f"{name} is not given back yet: {custody.trouble}")
        elif is_leaving:
            is_held_up = tally.blocks or tally.failures  # By a server, or by its aggregate.
            tally.waits += [name] * (self.has_vacated(booking) or not is_held_up)
        elif custody.is_lost:
            if not booking.is_replaced:
                tally.warnings.append(f"{name}: {custody.trouble}")
        elif booking.stage != Stage.HELD or not custody.task.is_done:
            tally.waits += [name] * (not self._pools[booking.reservation_id].has_given_up)

    def _is_busy_on(self, booking: Booking) -> bool:
        return (
            booking.stage == Stage.HELD
            and not self.has_vacated(booking)
            and bool(self._tally.waits)
        )

    def _is_serving(self, booking: Booking) -> bool:
        custody = self._custody(booking)
        is_well = not self._site.survey.ailment(custody.host.name)
        return is_well and booking.end > self._site.now and self.pool_of(booking) in custody.pools

    def _take_stock(self) -> str:
        lease, tally = self.lease, self._tally
        if tally.waits:
            return ""
        lease.is_degraded, status = False, "ACTIVE"
        for reservation in lease.reservations:
            bookings = [each for each in self._of(reservation) if each.end > self._site.now]
            serving = sum(map(self._is_serving, bookings))
            lease.is_degraded |= serving < sum(not each.is_replaced for each in bookings)
            if serving < reservation.min:
                status = "ERROR"
                is_blocked = any(self._custody(each).blockers for each in bookings)
                (tally.blocks if is_blocked else tally.failures).append(
                    f"it has {counted(serving)} of the {reservation.min} that it needs"
                )
        return status

    def _wind_up(self) -> str:
        site, lease = self._site, self.lease
        has_more = site.leftovers(lease.scope, self._tally) or self.bookings
        if has_more or self._tally.verdict is not Verdict.DONE:
            self._tally.waits += ["its aggregate"] * (self._tally.verdict is Verdict.DONE)
            return ""
        lease.ended_at, lease.is_degraded = site.now, False
        lease.deleted_at = site.now if lease.is_going else None
        for scope in site.tasks.under(lease.scope):
            site.tasks.forget(scope)
        return "DELETED" if lease.is_going else "TERMINATED"

    def _become(self, status: str, reason: str = "") -> None:
        if status and status != self.lease.status:
            self.lease.status = status
            self.say(f"it is {status}" + f": {reason}" * bool(reason))

    def _replace_lost_hosts(self) -> None:
        site, lease, search = self._site, self.lease, None
        used = {each.host_id for each in self.bookings}
        for reservation in lease.reservations:
            for booking in self._of(reservation):
                custody = self._custody(booking)
                is_needed = booking.end > site.now and not booking.is_replaced
                if not (is_needed and custody.is_lost) or self._is_serving(booking):
                    continue
                start = max(lease.start, site.now)
                hosts = [each.host for each in site.custodies.values()]
                search = search or Search(site.book, hosts, lease, start)
                spares = (h for h in search.free(search.matching(reservation)) if h not in used)
                if not (spare := next(spares, None)):
                    continue
                used.add(spare)
                self._tally.waits.append(f"a host in place of {custody.host.name}")
                if site.is_sure_of(custody.host.scope):
                    self._swap(booking, Booking(spare, lease.id, reservation.id, start, lease.end))

    def _swap(self, lost: Booking, spare: Booking) -> None:
        """A host that was handed over stays to the end: it may have the lease's data."""
        site, custody = self._site, self._custody(lost)
        site.book.add(spare)
        lost.is_replaced = True
        if lost.stage == Stage.BOOKED:
            site.book.remove(lost)
        custody.rest()
        names = self._custody(spare).host.name, custody.host.name
        self.say("{} takes the place of {}: ".format(*names) + custody.trouble, "WARNING")
        site.step_at = 0
