"""Takes over a real Blazar's hosts, floating IPs and leases, with their ids."""

from collections.abc import AsyncIterator
from dataclasses import replace

from stoker.base.errors import BadInput, StokerError
from stoker.base.times import parse_iso
from stoker.base.values import HOST_FACTS, Json
from stoker.cloud.errors import Refused
from stoker.cloud.service import Call
from stoker.engine.run.context import Context
from stoker.leases import addresses, hosts, operations, site
from stoker.operations import projects
from stoker.operations.heat_move import Fate, Move
from stoker.schema.properties import checked
from stoker.services.blazar.dialect import BLAZAR
from stoker.services.blazar.placement import offers_of
from stoker.services.blazar.reservations import RESERVATION, terms_of
from stoker.store.book import (
    Book,
    Booking,
    BookingStage,
    Host,
    HostStatus,
    Lease,
    LeaseStatus,
    Reservation,
    Row,
)


class _Tried(Exception):
    """It undoes what a dry run has stored."""


async def _listed(
    context: Context, path: str, key: str, *, is_optional: bool = False
) -> list[Json]:
    try:
        return list((await context.cloud.get(Call(BLAZAR, "GET", path)))[key])
    except Refused:
        if is_optional:  # Blazar loads only the plug-ins that its operator has chosen.
            return []
        raise


async def move_all(context: Context, *, is_dry: bool) -> AsyncIterator[Move]:
    """It writes only to the state, in one transaction. The worker then carries the leases on."""
    names, context = await projects.of_the_cloud(context), site.as_operator(context, "move leases")
    known = await _listed(context, "/os-hosts", "hosts")
    allocations = await _listed(context, "/os-hosts/allocations", "allocations")
    floating = await _listed(context, "/floatingips", "floatingips", is_optional=True)
    leases = await _listed(context, "/leases", "leases")
    offers = [await offers_of(context.cloud, each["hypervisor_hostname"]) for each in known]
    store, now, moves = context.store, context.cloud.clock.now(), list[Move]()
    try:
        with store.write():
            site.ensure_site(context)
            ids = {
                str(e["id"]): _add_host(context, e, o) for e, o in zip(known, offers, strict=True)
            }
            for each in floating:
                where = (
                    each["floating_ip_address"],
                    each["floating_network_id"],
                    each["subnet_id"],
                )
                addresses.enrol(store, addresses.Address(each["id"], *where, now))
            held: dict[str, list[int]] = {}
            for allocation in allocations:
                for each in allocation["reservations"]:
                    held.setdefault(each["id"], []).append(ids[str(allocation["resource_id"])])
            # Those with whole hosts keep their very hosts, so they come first.
            for found in sorted(leases, key=lambda e: not _is_of_hosts(e)):
                project = names.get(found["project_id"]) or str(found["project_id"])
                moves.append(move := Move(found["id"], found["name"], project))
                _move(context, found, move, held)
            if is_dry:
                raise _Tried
    except _Tried:
        moves = [replace(e, fate=Fate.CAN_MOVE) if e.fate is Fate.MOVED else e for e in moves]
    for move in moves:
        yield move


def _is_of_hosts(lease: Json) -> bool:
    return all(each["resource_type"] == "physical:host" for each in lease["reservations"])


def _add_host(context: Context, found: Json, offers: Json) -> int:
    book, name, now = Book(context.store), found["service_name"], context.cloud.clock.now()
    if not book.hosts(name):
        facts = {key: found.get(key) for key in (*HOST_FACTS, "service_name")}
        own = {k: str(v) for k, v in found.items() if k not in hosts.RESERVED and v is not None}
        host = Host(
            name=name, facts=facts, properties=own, offers=offers, created_at=now, updated_at=now
        )
        is_free = all(each.id != int(found["id"]) for each in book.hosts())
        # PostgreSQL's sequence would not learn of an id that is given.
        host.id = int(found["id"]) if is_free and not context.store.url else 0
        host.status = HostStatus.FREE
        book.add(host)
    return book.hosts(name)[0].id


def _move(context: Context, found: Json, move: Move, held: dict[str, list[int]]) -> None:
    book, now = Book(context.store), context.cloud.clock.now()
    move.fate = Fate.MOVED
    if book.find_lease(found["id"]):
        return
    try:
        lease = _lease(found, move.project, now)
        if lease.ended_at:
            book.add(lease)
        elif _is_of_hosts(found):
            _add_with_hosts(book, lease, held)
        elif lease.status == LeaseStatus.ACTIVE:
            raise BadInput("it is running with slots or floating IPs: wait for its end")
        else:
            _book_afresh(book, lease, now)
    except StokerError as error:
        move.fate, move.reason = Fate.CANNOT_MOVE, str(error)
    else:
        site.record_request(context, lease, "moved here from Blazar")


def _lease(found: Json, project_name: str, now: float) -> Lease:
    if found["status"] not in (LeaseStatus.PENDING, LeaseStatus.ACTIVE, LeaseStatus.TERMINATED):
        raise BadInput(f"it is {found['status']}: wait for that, or see `stoker host repair`")
    reservations = []
    for each in found["reservations"]:
        given = {name: value for name, value in each.items() if value not in (None, "", "None")}
        terms = terms_of(checked(RESERVATION, given, strict=False))
        reservations.append(Reservation(**terms, id=each["id"]))
    start, end = parse_iso(found["start_date"]), parse_iso(found["end_date"])
    warnings = (e["time"] for e in found["events"] if e["event_type"] == "before_end_lease")
    return Lease(
        id=found["id"],
        name=found["name"],
        project_id=found["project_id"],
        project_name=project_name,
        user_id=found["user_id"] or "",
        start=start,
        end=end,
        reservations=reservations,
        notice=next((end - parse_iso(each) for each in warnings), None),
        status=LeaseStatus(found["status"]),
        created_at=parse_iso(found["created_at"]),
        updated_at=now,
        outcome="" if found["status"] == LeaseStatus.ACTIVE else "DONE",
        ended_at=end if found["status"] == LeaseStatus.TERMINATED else None,
    )


def _add_with_hosts(book: Book, lease: Lease, held: dict[str, list[int]]) -> None:
    stage = BookingStage.HELD if lease.status == LeaseStatus.ACTIVE else BookingStage.BOOKED
    bookings = [
        Booking(host_id, lease.id, each.id, lease.start, lease.end, stage)
        for each in lease.reservations
        for host_id in held.get(each.id, ())
    ]
    taken = {row[0] for row in book.occupancy(lease.start, lease.end, lease.id)}
    if any(each.host_id in taken for each in bookings):
        raise BadInput("one of Stoker's leases has booked its hosts")
    book.add(lease)
    book.add(*bookings)


def _book_afresh(book: Book, lease: Lease, now: float) -> None:
    """The caller's transaction goes on after a refusal, so this takes back what it has stored."""
    try:
        operations.book_new(book, lease, None, now, is_limited=False)
    except StokerError:
        rows: list[Row] = [*book.allotments_of(lease), *book.bookings_of(lease), lease]
        for each in rows:
            book.remove(each)
        raise
