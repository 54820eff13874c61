"""What a user can ask of a lease, by a command or through Blazar's API."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace

from stoker.base.errors import BadInput, Conflict, Missing
from stoker.base.times import LATEST, shown
from stoker.base.values import Json
from stoker.engine.model.outcome import Verdict
from stoker.engine.owners import Review
from stoker.engine.run.context import Context
from stoker.leases import operations, site, view
from stoker.leases.operations import Terms as Terms
from stoker.leases.site import WaitResult as WaitResult
from stoker.operations.caller import Caller, check_room
from stoker.store.book import Book
from stoker.store.book import Booking as Booking
from stoker.store.book import Host as Host
from stoker.store.book import Lease as Lease
from stoker.store.book import LeaseStatus as LeaseStatus
from stoker.store.book import Reservation as Reservation
from stoker.store.records import Event
from stoker.store.store import Store

MONTH = 31 * 86400
REPLY_TIME_LIMIT = 120.0


@dataclass(frozen=True)
class LeaseDetails:
    lease: Lease
    described: Json  # As `--json` prints it.
    lacks_worker: bool  # It has yet to start or end, and no process is running that would do it.


@dataclass(frozen=True)
class Calendar:
    start: float
    end: float
    hosts: list[Host]
    bookings: list[Booking]
    leases: dict[str, Lease]  # By id.


def _details(store: Store, leases: Sequence[Lease]) -> list[LeaseDetails]:
    is_idle, described = not site.has_controller(store), view.describe_leases(Book(store), leases)
    return [
        LeaseDetails(lease, each, is_idle and not lease.ended_at)
        for lease, each in zip(leases, described, strict=True)
    ]


# Commands


def show(store: Store, name: str) -> LeaseDetails:
    return _details(store, [operations.find(store, name)])[0]


def list_leases(store: Store) -> list[LeaseDetails]:
    return _details(store, Book(store).leases())


def events(store: Store, name: str) -> list[Event]:
    return site.events_of(store, operations.find(store, name))


def calendar(store: Store, start: float, end: float | None) -> Calendar:
    """Without an end, it reaches to that of the last booking, or for a month at most."""
    if end is not None and not start < end <= LATEST:
        raise BadInput(f"the calendar's end must be after its start, {shown(start)}")
    book = Book(store)
    bookings = book.bookings_between(start, end or start + MONTH)
    slots = [each for each in book.allotments_between(start, end or start + MONTH) if each.host_id]
    # To whoever wants a whole host, one with slots is taken.
    bookings += [
        Booking(e.host_id or 0, e.lease_id, e.reservation_id, e.start, e.end) for e in slots
    ]
    end = end or min(max((each.end for each in bookings), default=start + 86400), start + MONTH)
    leases = {key: book.lease(key) for key in dict.fromkeys(each.lease_id for each in bookings)}
    return Calendar(start, end, book.hosts(), bookings, leases)


async def create(context: Context, project: str | None, terms: Terms, origin: str) -> Lease:
    """The same `origin` again gives the lease that it has booked, so that a command can resume."""
    return await operations.request(
        context, await operations.lessee(context, project), terms, origin
    )


async def extend(context: Context, name: str, end: float | None, span: float) -> Lease:
    return await operations.change(
        context, name, lambda lease: Terms(end=lease.end + span if end is None else end)
    )


async def change(
    context: Context, name: str, terms: Terms, counts: Sequence[tuple[int, int]]
) -> Lease:
    """`counts` has a new minimum and maximum for each reservation, or is empty."""

    def terms_for(lease: Lease) -> Terms:
        if counts and len(counts) != len(before := lease.reservations):
            raise BadInput(f"give --hosts once for each reservation: it has {len(before)}")
        pairs = zip(lease.reservations, counts, strict=False)
        resized = [replace(each, min=least, max=most) for each, (least, most) in pairs]
        return replace(terms, reservations=resized or None)

    return await operations.change(context, name, terms_for)


async def delete(context: Context, name: str, review: Review) -> Lease:
    lease = operations.reachable(context, name)
    review(await operations.predict_delete(context, lease))
    return operations.delete(context, lease.id)


async def wait(context: Context, lease: Lease) -> tuple[WaitResult, LeaseDetails]:
    """Wait until the lease's hosts are where they should be now."""
    result = await operations.settle(context, lease.id)
    return result, _details(context.store, [Book(context.store).lease(lease.id)])[0]


# The API. A lease stores no authority, because the operator's starts and ends it.


def _is_visible(caller: Caller, lease: Lease) -> bool:
    return not lease.deleted_at and (caller.is_admin or lease.project_id == caller.project_id)


def list_for(caller: Caller) -> list[Lease]:
    return [each for each in Book(caller.store).leases() if _is_visible(caller, each)]


def find_for(caller: Caller, lease_id: str) -> Lease:
    if (lease := Book(caller.store).find_lease(lease_id)) and _is_visible(caller, lease):
        return lease
    raise Missing(f"there is no lease {lease_id!r}")


async def create_for(caller: Caller, fields: Json, preferred: Collection[int] = ()) -> Lease:
    own = sum(each.project_id == caller.project_id for each in list_for(caller))
    check_room("lease", own, caller.quotas.leases)
    terms = operations.terms_from(fields, None, caller.clock.now())
    terms = replace(terms, preferred=frozenset(preferred))
    return await create(caller.request_context(), None, terms, caller.clock.new_id())


async def change_for(caller: Caller, lease_id: str, fields_for: Callable[[Lease], Json]) -> Lease:
    return await operations.change(
        caller.request_context(),
        find_for(caller, lease_id).id,
        lambda lease: operations.terms_from(fields_for(lease), lease, caller.clock.now()),
    )


async def delete_for(caller: Caller, lease_id: str) -> None:
    operations.delete(caller.request_context(), find_for(caller, lease_id).id)

    def reason() -> str:  # What blocks a host may be another project's, so only admins see it.
        return Book(caller.store).lease(lease_id).reason if caller.is_admin else ""

    await finish_for(caller, lambda context: operations.settle(context, lease_id), reason)


async def finish_for(
    caller: Caller, settle: Callable[[Context], Awaitable[WaitResult]], reason: Callable[[], str]
) -> None:
    """Blazar's clients do not poll, so a request waits for its work, and raises if that is slow."""
    deadline = caller.clock.now() + REPLY_TIME_LIMIT
    result = await settle(replace(caller.request_context(), deadline=deadline))
    if result.verdict is not Verdict.DONE:
        why = reason() or "; ".join(result.waits) or "no worker is moving the hosts"
        raise Conflict(f"it is not finished, and goes on in the background: {why}")
