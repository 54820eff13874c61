"""The site is the one owner of all hosts and leases in a state. Only its operator moves hosts."""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from stoker.base.errors import Forbidden
from stoker.base.status import Status
from stoker.engine.controller.controller import never
from stoker.engine.model.outcome import Verdict
from stoker.engine.owners import Owners
from stoker.engine.run.context import Context
from stoker.engine.run.runner import FLUSH_EVERY, Result
from stoker.leases.controller import LeaseController
from stoker.store.book import Book, Subject
from stoker.store.records import Event, Owner
from stoker.store.store import Store

SITES = Owners("site")
WORKER_WAIT = 3.0  # The seconds within which a running worker takes the site.
OTHER_WORK = 20.0  # The seconds that a command goes on for other leases that are due.


@dataclass(frozen=True)
class WaitResult:
    """How a wait for hosts or leases has ended."""

    verdict: Verdict
    waits: Sequence[str] = ()
    lacks_worker: bool = False


def site_of(store: Store) -> Owner | None:
    return next(iter(SITES.living(store)), None)


def operator(context: Context, site: Owner | None) -> Context | None:
    """The context with the operator's credentials, if it has them.

    Until the first host is enrolled, the operator is the admin cloud, or else the user.
    """
    permissions = context.permissions
    for cloud in filter(
        None, [permissions.operator] if permissions else [context.admin, context.cloud]
    ):
        place = cloud.identity.project_id, cloud.identity.region
        if not site or place == (site.project_id, site.region):
            cloud = cloud.acting_on(place[0])
            return replace(context, cloud=cloud, admin=cloud, child_tasks={}, permissions=None)
    return None


def as_operator(context: Context, action: str) -> Context:
    site = site_of(context.store)
    if not (found := operator(context, site)):
        if context.permissions or not site:
            raise Forbidden(f"only an admin may {action}")
        raise Forbidden(
            f"only the operator may {action}: these hosts are managed in project "
            f"{site.project_name} of region {site.region!r}, with cloud {site.cloud!r}"
        )
    return found


def ensure_site(context: Context) -> Owner:
    with context.store.write():
        if not (site := site_of(context.store)):
            site = SITES.new(context, "hosts")
            site.status = Status("ACTIVE")
            context.store.submit(
                site, Event(site.id, site.created_at, "", site.status, "", site.id)
            )
    return site


def record_request(context: Context, subject: Subject, what: str) -> None:
    """Add an event for a request. It also wakes the process that is moving the hosts."""
    site = site_of(context.store)
    assert site
    subject.updated_at = context.cloud.clock.now()
    context.store.add_event(Event(site.id, subject.updated_at, subject.scope, subject.status, what))


def events_of(store: Store, subject: Subject) -> list[Event]:
    """With paths that are relative to the subject's."""
    site = site_of(store)
    assert site
    return [
        replace(event, path=event.path.removeprefix(subject.scope).lstrip("/"))
        for event in store.events(site.id, subject.scope)
    ]


def has_controller(store: Store) -> bool:
    site = site_of(store)
    return site is not None and store.locks.is_taken(site.id)


async def resume(context: Context, owner: Owner) -> Result:
    """Move hosts until the worker stops."""
    own = replace(as_operator(context, "move hosts"), watcher=lambda _, news: _relay(context, news))
    return await LeaseController.control(own, owner, never)


def _relay(context: Context, events: Sequence[Event]) -> None:
    """Pass the notices to the watcher, each under the name of its host or lease."""

    def named(event: Event) -> Event:
        sort, _, key = event.path.partition("/")
        lease = Book(context.store).find_lease(key) if sort == "leases" else None
        return replace(event, path=f"lease {lease.name}" if lease else key and f"host {key}")

    if context.watcher and (news := [named(event) for event in events if event.notice]):
        context.watcher([], news)


def _verdict(subjects: Sequence[Subject]) -> Verdict | None:
    outcomes = {each.outcome for each in subjects}
    worst = (each for each in (Verdict.FAILED, Verdict.BLOCKED) if each.name in outcomes)
    return None if "" in outcomes else next(worst, Verdict.DONE)


async def wait_until_settled(context: Context, read: Callable[[], Sequence[Subject]]) -> WaitResult:
    """Wait until each subject has an outcome, and do the work if no other process is doing it."""
    store, clock, site = context.store, context.cloud.clock, site_of(context.store)
    assert site
    heard, leave_at, waits = store.last_event(site.id), math.inf, list[str]()
    last_busy_at, own = clock.now(), operator(context.in_background(), site)

    def relay() -> None:
        nonlocal heard
        with store.write(locks=False):
            events, heard = store.events(site.id, after=heard), store.last_event(site.id)
        _relay(context, events)

    def until(controller: LeaseController) -> Verdict | None:
        nonlocal leave_at
        relay()
        if verdict := _verdict(read()):
            leave_at = min(leave_at, clock.now() + OTHER_WORK)
        return verdict if not controller.summary.waits or clock.now() >= leave_at else None

    while not (verdict := _verdict(read())):
        if context.stop.is_set() or clock.now() >= context.deadline:
            how = Verdict.INTERRUPTED if context.stop.is_set() else Verdict.TIMED_OUT
            return WaitResult(how, waits or ["the process that is moving the hosts"])
        if store.locks.is_taken(site.id):
            last_busy_at = clock.now()
        elif own:
            waits = list((await LeaseController.control(own, site, until)).waits)
        elif clock.now() > last_busy_at + WORKER_WAIT:
            return WaitResult(Verdict.BLOCKED, lacks_worker=True)
        await asyncio.sleep(FLUSH_EVERY)
        relay()
    return WaitResult(verdict)
