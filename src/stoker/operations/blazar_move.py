"""Takes over a real Blazar's hosts, floating IPs and leases, with their ids."""

import json
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field, replace

from stoker.base.errors import BadInput, StokerError
from stoker.base.times import parse_iso
from stoker.base.values import HOST_FACTS, Json
from stoker.cloud.errors import Refused
from stoker.cloud.service import Call
from stoker.engine.claims import Claim
from stoker.engine.model.ledger import Ledger
from stoker.engine.run.context import Context
from stoker.leases import addresses, hosts, operations, site
from stoker.leases.blazar_objects import made_for
from stoker.leases.sizing import terms_of_flavor
from stoker.leases.slots import Room
from stoker.operations import projects
from stoker.operations.moves import Fate, Move
from stoker.schema.properties import checked
from stoker.services.blazar.dialect import BLAZAR
from stoker.services.blazar.placement import offers_of
from stoker.services.blazar.reservations import BY_FLAVOR, RESERVATION, terms_of
from stoker.store.book import (
    Allotment,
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

Held = Mapping[str, list[Json]]  # By a reservation's id: its hosts, or the host of each slot.


@dataclass
class _Moving:
    move: Move
    lease: Lease
    objects: dict[str, list[Claim]] = field(default_factory=dict)  # By a reservation's id.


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
    by_id, held = {str(each["id"]): each for each in known}, defaultdict[str, list[Json]](list)
    for allocation in allocations:
        for each in allocation["reservations"]:
            held[each["id"]].append(by_id[str(allocation["resource_id"])])
    moving = []
    # Running leases and those of whole hosts keep their very hosts, so they come first.
    for found in sorted(leases, key=lambda e: (e["status"] != "ACTIVE", not _is_of_hosts(e))):
        project = names.get(found["project_id"]) or str(found["project_id"])
        moves.append(move := Move(found["id"], found["name"], project))
        if Book(store).find_lease(move.id):
            move.fate = Fate.MOVED
            continue
        with move.attempt():
            moving.append(await _read(context, found, move, held))
    try:
        with store.write():
            owner = site.ensure_site(context)
            for each, offered in zip(known, offers, strict=True):
                _add_host(context, each, offered)
            for each in floating:
                where = (
                    each["floating_ip_address"],
                    each["floating_network_id"],
                    each["subnet_id"],
                )
                addresses.enrol(store, addresses.Address(each["id"], *where, now))
            ledger = context.in_background().ledger(owner)
            for one in moving:
                with one.move.attempt():
                    _store(context, one, held, ledger)
            store.fence(owner)  # A worker has to read the site's entries again.
            ledger.flush()
            if is_dry:
                raise _Tried
    except _Tried:
        moves = [replace(e, fate=Fate.CAN_MOVE) if e.fate is Fate.MOVED else e for e in moves]
    for move in moves:
        yield move


def _is_of_hosts(lease: Json) -> bool:
    return all(each["resource_type"] == "physical:host" for each in lease["reservations"])


def _add_host(context: Context, found: Json, offers: Json) -> None:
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


async def _read(context: Context, found: Json, move: Move, held: Held) -> _Moving:
    moving = _Moving(move, lease := _lease(found, move.project, context.cloud.clock.now()))
    for each in (e for e in lease.reservations if e not in lease.of_hosts and not lease.ended_at):
        nodes = {host["service_name"]: host["hypervisor_hostname"] for host in held[each.id]}
        moving.objects[each.id] = await made_for(context, lease, each, nodes)
    for group in filter(None, (each.get("server_group_id") for each in found["reservations"])):
        move.warnings += [f"server group {group} stays after its end"] * (not lease.ended_at)
    return moving


def _store(context: Context, moving: _Moving, held: Held, ledger: Ledger) -> None:
    """The caller's transaction goes on after a refusal, so this takes back what it has stored."""
    book, lease = Book(context.store), moving.lease
    try:
        if lease.ended_at:
            book.add(lease)
        elif lease.status == LeaseStatus.ACTIVE or lease.of_hosts == lease.reservations:
            _add_as_it_is(book, moving, held)
        else:
            operations.book_new(book, lease, None, context.cloud.clock.now(), is_limited=False)
    except StokerError:
        rows: list[Row] = [*book.allotments_of(lease), *book.bookings_of(lease), lease]
        for row in rows:
            book.remove(row)
        raise
    for claim in (claim for claims in moving.objects.values() for claim in claims):
        ledger.claim(claim.path, claim.kind, "", claim.seen, "Blazar has made it", claim.fields)
    site.record_request(context, lease, "moved here from Blazar")
    moving.move.fate = Fate.MOVED


def _reservation(found: Json) -> Reservation:
    given = {name: value for name, value in found.items() if value not in (None, "", "None")}
    # Blazar keeps a copy of the flavor in the place of the filter.
    is_of_flavor = found["resource_type"] == BY_FLAVOR
    sized = terms_of_flavor(json.loads(given.pop("resource_properties"))) if is_of_flavor else {}
    return Reservation(
        **terms_of(checked(RESERVATION, given, strict=False)) | sized, id=found["id"]
    )


def _lease(found: Json, project_name: str, now: float) -> Lease:
    if found["status"] not in (LeaseStatus.PENDING, LeaseStatus.ACTIVE, LeaseStatus.TERMINATED):
        raise BadInput(f"it is {found['status']}: wait for that, or see `stoker host repair`")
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
        reservations=list(map(_reservation, found["reservations"])),
        notice=next((end - parse_iso(each) for each in warnings), None),
        status=LeaseStatus(found["status"]),
        created_at=parse_iso(found["created_at"]),
        updated_at=now,
        outcome="" if found["status"] == LeaseStatus.ACTIVE else "DONE",
        ended_at=end if found["status"] == LeaseStatus.TERMINATED else None,
    )


def _add_as_it_is(book: Book, moving: _Moving, held: Held) -> None:
    """With the hosts, slots and addresses that Blazar has given it."""
    lease, known = moving.lease, book.hosts()
    ids, span = {host.name: host.id for host in known}, (lease.start, lease.end)
    stage = BookingStage.HELD if lease.status == LeaseStatus.ACTIVE else BookingStage.BOOKED
    bookings = [
        Booking(ids[host["service_name"]], lease.id, each.id, *span, stage)
        for each in lease.of_hosts
        for host in held[each.id]
    ]
    taken = {row[0] for row in book.occupancy(*span, lease.id)}
    if any(each.host_id in taken for each in bookings):
        raise BadInput("one of Stoker's leases has booked its hosts")
    book.add(lease)
    book.add(*bookings)
    room = Room(book, known, lease, lease.start, {each.host_id for each in bookings})
    for each in (each for each in lease.reservations if each not in lease.of_hosts):
        counts = Counter(ids[host["service_name"]] for host in held[each.id])
        own = [Allotment(lease.id, each.id, *span, *pair) for pair in counts.items()]
        found = (claim.fields.get("floating_ip_address") for claim in moving.objects[each.id])
        own += [
            Allotment(lease.id, each.id, *span, address=address) for address in found if address
        ]
        book.add(*room.allot(each, own, is_running=True))
