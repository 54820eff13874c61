"""One managed host, for one step of the site: where it should be, and what keeps it from that."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from stoker.drivers.obstacle import openstack
from stoker.engine.controller.tasks import Task
from stoker.engine.model.outcome import Blocker, Verdict
from stoker.engine.run.job import blocker
from stoker.engine.run.runner import abridged
from stoker.services.blazar.host_pools import FREE_POOL
from stoker.services.nova.hosts import server_on_host
from stoker.store.book import Booking, Host, Stage

if TYPE_CHECKING:
    from stoker.leases.controller import LeaseController
    from stoker.leases.lease_reconciler import LeaseReconciler

REST = 60.0  # For a host that would not go to a lease, before it is booked again.
LATE_AFTER = 120.0  # One that is not back by then is no longer counted on.


class HostReconciler:
    def __init__(self, site: "LeaseController", host: Host) -> None:
        self._site = site
        self.host = host
        self.bookings: list[tuple[Booking, LeaseReconciler]] = []  # Not returned, and in order.
        self.task = Task(None)  # Its move.
        self.pools: set[str] = set()  # Those of ours that it is in.
        self.blockers: list[Blocker] = []
        self.trouble = ""
        self.is_lost = False  # Its trouble is such that a lease had better get another.

    @property
    def holder(self) -> "tuple[Booking, LeaseReconciler] | None":
        return next((each for each in self.bookings if each[0].stage == Stage.HELD), None)

    def keep(self, free: Task, lease_pools: set[str]) -> None:
        site, host = self._site, self.host
        ours = lease_pools | {site.pool_id(FREE_POOL)}
        self.pools = {each["id"] for each in site.survey.aggregates_of(host.name)} & ours
        site.wanted.add(host.scope)
        if site.is_sure_of(host.scope):
            self._note_arrival()
        self._find_blockers(ours)
        if not free.is_done:
            self.task = free
        elif (pool := self._destination()) is not None:
            self._go_to(pool)
        if self.task.is_done:
            self._note_returns()
        self._judge()
        self._report()

    def _note_arrival(self) -> None:
        for booking, tenure in self.bookings:
            has_arrived = tenure.pool_of(booking) in self.pools and booking.start <= self._site.now
            if booking.stage == Stage.BOOKED and has_arrived and not self.holder:
                booking.stage = Stage.HELD
                tenure.say(f"{self.host.name} is handed over")

    def _note_returns(self) -> None:
        for booking, tenure in self.bookings:
            if booking.end <= self._site.now and tenure.pool_of(booking) not in self.pools:
                if booking.stage == Stage.HELD:
                    if not tenure.has_vacated(booking):
                        continue
                    tenure.say(f"{self.host.name} is back in the free pool")
                booking.stage = Stage.RETURNED

    def _find_blockers(self, ours: set[str]) -> None:
        site, host, holder = self._site, self.host, self.holder
        is_leased = holder is not None and holder[0].end > site.now
        if host.reason or host.status == "ENROLLING" or (self.bookings and not is_leased):
            site.watched_hosts.add(host.name)
        if host.is_going:
            return
        if zoning := site.survey.zoning(host.name, ours):
            relation = f"puts {host.name} in zone {zoning['availability_zone']}"
            command = openstack("aggregate remove host", zoning["id"], host.name)
            self.blockers.append(
                Blocker("aggregate", zoning["id"], zoning["name"], relation, command)
            )
        for server in [] if is_leased else site.survey.servers.get(host.name, []):
            if not (holder and holder[1].owns(server)):
                self.blockers.append(blocker(server_on_host(server)))

    def _destination(self) -> str | None:
        """The id of a pool, or none at all for one that is withdrawn. None to stay for now."""
        site, free = self._site, self._site.pool_id(FREE_POOL)
        if self.host.name not in site.survey.services:
            return ""  # Nova has taken it out of every aggregate.
        if holder := self.holder:
            booking, tenure = holder
            if booking.end > site.now and tenure.is_open_for(booking):
                return tenure.pool_of(booking)
            is_due = booking.end <= site.now and tenure.has_vacated(booking) and not self.blockers
            return free if is_due or not self.pools else None
        if self.host.is_going and self.pools <= {free}:
            return ""
        if self.pools == {free} and not (self.blockers or site.survey.ailment(self.host.name)):
            for booking, tenure in self.bookings:
                if booking.start <= site.now < booking.end and tenure.is_open_for(booking):
                    return tenure.pool_of(booking)
        return free

    def _go_to(self, pool: str) -> None:
        site, name, holder = self._site, self.host.name, self.holder
        leave = self.pools - {pool, site.pool_id(FREE_POOL)}
        is_theirs = holder is not None and holder[1].pool_of(holder[0]) == pool
        is_open_to_all = not self.pools  # Whatever is on it, nothing more may land.
        self.task = site.mend(
            self.host.scope,
            self.pools == {pool} - {""},
            lambda: site.move(name, pool, leave, must_be_empty=not (is_theirs or is_open_to_all)),
        )

    def _judge(self) -> None:
        site, host, holder = self._site, self.host, self.holder
        until, why_resting = site.resting.get(host.id, (0, ""))
        is_late = holder is not None and site.now > max(holder[0].end, site.started_at) + LATE_AFTER
        lasting = (
            site.survey.ailment(host.name) * (not host.is_going)
            or abridged([str(each) for each in self.blockers])
            or why_resting * (site.now < until)
        )
        self.trouble = lasting or (self.task.reason if self.task.failures else "")
        if holder and is_late and not self.trouble:
            self.trouble = f"lease {holder[1].lease.name} is slow to give it back"
        self.is_lost = bool(lasting) or is_late or self.task.has_given_up

    def rest(self) -> None:
        """It is in the right place only because the lease has given it up."""
        if self.task.has_given_up:
            self._site.resting[self.host.id] = self._site.now + REST, self.trouble

    def _report(self) -> None:
        site, host, holder = self._site, self.host, self.holder
        is_checked = host.name in site.survey.servers and site.has_seen(host.updated_at)
        if host.reason and not self.trouble and not (is_checked and site.is_sure_of(host.scope)):
            return  # It stays unbookable until a look has cleared it.
        if self.trouble != host.reason:
            news = f"is not reservable: {self.trouble}" if self.trouble else "is reservable again"
            site.say(host.scope, "WARNING" if self.trouble else "RECOVERED", f"it {news}")
        host.reason, host.blockers = self.trouble, [asdict(each) for each in self.blockers]
        if host.is_going and self.task.is_done and not self.pools:
            site.book.remove(host)
            site.say(host.scope, "WITHDRAWN", "it is withdrawn, and open to all")
            return
        if self.trouble:
            host.status = "DOWN" if site.survey.ailment(host.name) else "STUCK"
        elif host.is_going:
            host.status = "WITHDRAWING"
        elif holder:
            host.status = "LEASED" if holder[0].end > site.now else "RETURNING"
        elif host.status != "ENROLLING":
            host.status = "FREE"
        elif self.task.is_done and is_checked:
            host.status = "FREE"
            site.say(host.scope, "FREE", "it is in the free pool")
        if self.is_lost:
            verdict = Verdict.BLOCKED if self.blockers else Verdict.FAILED
            host.outcome = verdict.name * site.has_seen(host.updated_at)
        elif host.status in ("ENROLLING", "WITHDRAWING", "STUCK"):
            host.outcome = ""
            site.tally.waits.append(host.name)
        else:
            host.outcome = Verdict.DONE.name
