"""Books, changes and deletes leases. Operations and stacks share these."""

import hashlib
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from stoker.base.errors import BadInput, Conflict, Missing, suggestion
from stoker.base.times import LATEST, shown
from stoker.base.values import Json, Named
from stoker.cloud.errors import CloudError, Refused
from stoker.drivers.lookup import NotFound
from stoker.drivers.obstacle import project_of
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.preview import Action, Change, Preview
from stoker.engine.run.context import Context
from stoker.leases import limits, sizing
from stoker.leases import site as sites
from stoker.leases.booking import NoRoom, Search, Shares, check_keys, counted
from stoker.leases.site import WaitResult, record_request
from stoker.leases.slots import Room
from stoker.leases.terms import Terms as Terms
from stoker.leases.terms import terms_from as terms_from
from stoker.services.blazar.slots import flavor_name
from stoker.services.nova.hosts import all_servers
from stoker.services.nova.server import Server
from stoker.store.book import (
    HOSTS,
    Book,
    Booking,
    BookingStage,
    Host,
    Lease,
    LeaseStatus,
    Reservation,
)
from stoker.store.store import Store

MOST_RESERVATIONS = 50
LATE_START = 60.0  # Blazar's times are whole minutes, so one that is just past means now.


def _operator(context: Context) -> Context | None:
    site = sites.site_of(context.store)
    if site and site.region != (region := context.cloud.identity.region):
        raise BadInput(f"these hosts are in region {site.region!r}, and not in {region!r}")
    return sites.operator(context, site)


async def lessee(context: Context, project: str | None) -> tuple[str, str]:
    """The id and name of the project that a lease is for."""
    identity = context.cloud.identity
    if project in (None, identity.project_id, identity.project_name):
        return identity.project_id, identity.project_name
    cloud = sites.as_operator(context, "lease hosts for another project").cloud
    try:
        found = await context.directory(cloud).object(Named("project", project))
    except (NotFound, Refused) as error:
        raise BadInput(str(error)) from error
    return found["id"], found["name"]


def find(store: Store, name: str, project_id: str | None = None) -> Lease:
    """By its id, or else by its name: the one that is not over, or else the last."""
    book = Book(store)
    if (lease := book.find_lease(name)) and project_id in (None, lease.project_id):
        return lease
    named = [each for each in book.leases(name) if project_id in (None, each.project_id)]
    if not named:
        others = (each.name for each in book.leases() if project_id in (None, each.project_id))
        raise Missing(f"there is no lease {name!r} in {store.path}{suggestion(name, others)}")
    kept = [each for each in named if not each.deleted_at]
    found = [each for each in kept if not each.ended_at] or kept or named
    if len({each.project_id for each in found}) > 1 and kept:
        ids = ", ".join(f"{each.id} (of {each.project_name})" for each in found)
        raise BadInput(f"{name!r} is ambiguous: use one of {ids}")
    return found[-1]


def reachable(context: Context, name: str) -> Lease:
    """A member has only the leases of their own project."""
    return find(context.store, name, None if _operator(context) else context.cloud.project_id)


def _check(lease: Lease) -> None:
    if not (lease.name.strip() and lease.name.isprintable() and len(lease.name) <= 80):
        raise BadInput(f"{lease.name!r} cannot be a lease's name: use 1 to 80 printable characters")
    if lease.end <= lease.start:
        raise BadInput(f"its end, {shown(lease.end)}, is not after its start, {shown(lease.start)}")
    if lease.end > LATEST:
        raise BadInput("its end is too far from now")
    if not 0 < len(lease.reservations) <= MOST_RESERVATIONS:
        raise BadInput(f"a lease has from 1 to {MOST_RESERVATIONS} reservations")
    for each in lease.reservations:
        if len(each.addresses) > each.max:
            raise BadInput("it requires more floating IPs than its amount")
        if not 0 < each.min <= each.max:
            raise BadInput(f"the minimum ({each.min}) must be from 1 to the maximum ({each.max})")


def _start(intended: float | None, now: float) -> float:
    if intended is not None and intended < now - LATE_START:
        raise BadInput(f"its start, {shown(intended)}, has passed: it is {shown(now)}")
    return max(intended or 0, math.floor(now))


def _namesake(book: Book, lease: Lease) -> Lease | None:
    """Another lease of the project that has the same name and is not over."""
    namesakes = (each for each in book.leases(lease.name) if each.project_id == lease.project_id)
    return next((each for each in namesakes if each.id != lease.id and not each.ended_at), None)


def _submit(context: Context, lease: Lease, what: str) -> None:
    """Store the lease. If it is yet to start or is over, there is nothing to wait for."""
    is_idle = lease.ended_at or (lease.start > context.cloud.clock.now() and not lease.is_going)
    lease.outcome = Verdict.DONE.name if is_idle else ""
    record_request(context, lease, what)
    Book(context.store).save(lease)


def draft(context: Context, project: tuple[str, str], terms: Terms, origin: str) -> Lease:
    """A lease with these terms that is not booked yet."""
    assert terms.name is not None and terms.reservations is not None
    clock, now = context.cloud.clock, context.cloud.clock.now()
    start = max(terms.start or 0, math.floor(now))
    return Lease(
        id=clock.new_id(),
        name=terms.name,
        project_id=project[0],
        project_name=project[1],
        user_id=context.cloud.identity.user_id,
        start=start,
        end=start + (terms.length or 0) if terms.end is None else terms.end,
        reservations=[replace(each, id=clock.new_id()) for each in terms.reservations],
        notice=terms.notice,
        origin=origin,
        created_at=now,
        updated_at=now,
    )


async def request(context: Context, project: tuple[str, str], terms: Terms, origin: str) -> Lease:
    """Look up what the terms name, ask the site's check, and then `create`."""
    terms = await sizing.resolved(context, terms)
    lease = draft(context, project, terms, origin)
    if not (_operator(context) or _namesake(Book(context.store), lease)):
        _check(lease)
        await limits.ask_the_service(context, lease, None)
    return create(context, project, terms, origin)


def create(context: Context, project: tuple[str, str], terms: Terms, origin: str) -> Lease:
    """A lease of that name with the same `origin` is returned, so a request can be repeated."""
    is_limited, book = not _operator(context), Book(context.store)
    lease = draft(context, project, terms, origin)
    with context.store.write():
        now, namesake = context.cloud.clock.now(), _namesake(book, lease)
        if namesake and namesake.origin == origin and namesake.end > now:
            _submit(context, namesake, "asked for again")
            return namesake
        if namesake:
            raise Conflict(
                f"project {project[1]} has a lease {lease.name!r}: it is {namesake.status}"
            )
        book_new(book, lease, terms.start, now, terms.preferred, is_limited=is_limited)
        _submit(context, lease, f"booked from {shown(lease.start)} to {shown(lease.end)}")
    return lease


def book_new(
    book: Book,
    lease: Lease,
    start: float | None,
    now: float,
    preferred: Collection[int] = (),
    *,
    is_limited: bool,
) -> None:
    _start(start, now)
    _check(lease)
    if lease.end <= now:
        raise BadInput(f"its end, {shown(lease.end)}, has passed")
    hosts = book.hosts()
    check_keys(lease.reservations, hosts)
    book.add(lease)
    _book_all(book, hosts, lease, None, now, set(), preferred, is_limited=is_limited)


def _book_all(
    book: Book,
    hosts: Sequence[Host],
    lease: Lease,
    before: Lease | None,
    now: float,
    in_use: Collection[int],
    preferred: Collection[int] = (),
    *,
    is_limited: bool,
) -> None:
    held, bookings = book.allotments_of(lease), book.bookings_of(lease)
    is_running = bool(before and before.start <= now)
    start = now if is_running else lease.start
    if lease.of_hosts or bookings:
        most = limits.most_hosts(book, hosts, lease, start) if is_limited else len(hosts)
        spared = {each.host_id for each in held if each.host_id and is_running}
        _book(book, hosts, lease, now, bookings, in_use, most, spared, preferred)
    for each in held:
        book.remove(each)
    if others := [each for each in lease.reservations if each.type != HOSTS]:
        whole = {each.host_id for each in book.bookings_of(lease) if each.end > start}
        room = Room(book, hosts, lease, start, whole)
        for reservation in others:
            own = [each for each in held if each.reservation_id == reservation.id]
            book.add(*room.allot(reservation, own, is_running=is_running))
    if is_limited:
        limits.check(book, hosts, lease, before, now)


def _book(
    book: Book,
    hosts: Sequence[Host],
    lease: Lease,
    now: float,
    before: Sequence[Booking],
    in_use: Collection[int],
    most: int,
    spared: set[int],
    preferred: Collection[int],
) -> None:
    """Make the bookings of whole hosts fit the lease.

    `in_use` are the hosts that have its servers, and `spared` those that have its slots. Beyond its
    minimum, it gets no more than `most` in all.
    """
    start = max(lease.start, now) if before and before[0].start <= now else lease.start
    search, names = Search(book, hosts, lease, start), {host.id: host for host in hosts}
    running = [each for each in before if each.start <= now < each.end]
    for booking in running:
        if (since := search.taken.get(booking.host_id)) is not None and lease.end > booking.end:
            host = names[booking.host_id]
            raise NoRoom(
                f"{host.name} is booked by another lease from {shown(since)}, so this one can "
                f"last until {shown(max(since - host.cleaning, booking.end))} at the most"
            )
        booking.end = lease.end
    fixed: Shares = {}
    for index, reservation in enumerate(lease.of_hosts):
        own = [b for b in running if b.reservation_id == reservation.id and not b.is_replaced]
        own.sort(key=lambda each: (each.host_id not in in_use, each.stage != BookingStage.HELD))
        for surplus in own[reservation.max :]:
            if surplus.host_id in in_use:
                raise BadInput(
                    f"it has servers on more than {counted(reservation.max)}: empty some first"
                )
            surplus.end = now
        fixed |= {each.host_id: index for each in own[: reservation.max]}
    for booking in before:
        (book.remove if booking.start > now else book.save)(booking)
    unreturned = {b.host_id for b in before if b.start <= now and b.stage != BookingStage.RETURNED}
    preferred = {*preferred, *(each.host_id for each in before)}
    shares = search.choose(fixed, preferred, unreturned | spared)
    for host_id, index in reversed([*shares.items()]) if len(shares) > most else ():
        is_spare = [*shares.values()].count(index) > lease.of_hosts[index].min
        if len(shares) > most and is_spare and host_id not in fixed:
            del shares[host_id]
    book.add(
        *(
            Booking(host_id, lease.id, lease.of_hosts[index].id, start, lease.end)
            for host_id, index in shares.items()
            if host_id not in fixed
        )
    )


def host_ids(store: Store, lease: Lease) -> dict[str, int]:
    """The ids of its hosts, by the `hostId` that Nova shows its project in place of a name."""
    book = Book(store)
    ids = {b.host_id for b in book.bookings_of(lease) if b.stage != BookingStage.RETURNED}
    ids |= {
        each.host_id for each in book.allotments_of(lease) if each.host_id and not lease.ended_at
    }
    return {
        hashlib.sha224((lease.project_id + host.name).encode()).hexdigest(): host.id
        for host in (book.hosts() if ids else ())
        if host.id in ids
    }


async def servers_of(context: Context, lease: Lease) -> dict[int, list[Json]]:
    """The project's servers on the lease's hosts, by the host's id."""
    if lease.start > context.cloud.clock.now() or not (hosts := host_ids(context.store, lease)):
        return {}
    if operator := _operator(context):
        listed = await all_servers(operator.cloud, project_id=lease.project_id)
    else:
        listed = await Server(context.cloud, {}).listing({})
    shared = {each.host_id for each in Book(context.store).allotments_of(lease)}
    flavors = {name for each in lease.reservations for name in (each.id, flavor_name(each.id))}
    found: dict[int, list[Json]] = {}
    for server in listed:
        if project_of(server) == lease.project_id and server["hostId"] in hosts:
            flavor = server["flavor"].get("original_name") or server["flavor"].get("id")
            if hosts[server["hostId"]] not in shared or flavor in flavors:
                found.setdefault(hosts[server["hostId"]], []).append(server)
    return found


async def change(context: Context, name: str, terms_for: Callable[[Lease], Terms]) -> Lease:
    """Change all or nothing, and delete no server. The terms are made from the newest lease."""
    book, lease = Book(context.store), reachable(context, name)
    in_use = await servers_of(context, lease) if terms_for(lease).reservations else {}
    is_limited, sizes = not _operator(context), sizing.Sizes(context)
    await sizes.look_up(terms_for(lease).reservations or (), lease.reservations)
    if is_limited and limits.limits_of(context.store).check_url:
        _amend(context, changed := replace(lease), sizes.filled(terms_for(lease)))
        await limits.ask_the_service(context, changed, lease)
    with context.store.write():
        now, lease = context.cloud.clock.now(), book.lease(lease.id)
        if lease.is_going:
            raise BadInput(f"lease {lease.name!r} is {lease.status}")
        before = replace(lease)
        _amend(context, lease, sizes.filled(terms_for(before)))
        _check(lease)
        if _namesake(book, lease) and not lease.ended_at:
            raise Conflict(f"project {lease.project_name} has a lease {lease.name!r} already")
        bounds = (lease.start, lease.end, lease.reservations)
        if bounds != (before.start, before.end, before.reservations):
            if before.end <= now:
                raise BadInput(f"lease {before.name!r} is over, and can only be renamed")
            if lease.end <= now:
                raise BadInput(f"{shown(lease.end)} has passed: to end it now, delete it")
            hosts = book.hosts()
            check_keys([r for r in lease.reservations if r not in before.reservations], hosts)
            _book_all(book, hosts, lease, before, now, in_use, is_limited=is_limited)
        _submit(
            context, lease, f"changed: it lasts from {shown(lease.start)} to {shown(lease.end)}"
        )
    return lease


def _sort_of(each: Reservation) -> tuple[object, ...]:
    return each.type, each.where, each.size, each.affinity, each.network


def _amend(context: Context, lease: Lease, terms: Terms) -> None:
    now = context.cloud.clock.now()
    has_started = lease.start <= now
    if terms.start not in (None, lease.start):
        if has_started:
            raise BadInput(f"lease {lease.name!r} has started, so its start cannot move")
        lease.start = _start(terms.start, now)
    if terms.length is not None:
        lease.end = lease.start + terms.length
    lease.end = lease.end if terms.end is None else terms.end
    lease.name = lease.name if terms.name is None else terms.name
    if terms.notice is not None or terms.resets_notice:
        lease.notice = terms.notice
    if (intended := terms.reservations) is None:
        return
    if has_started and list(map(_sort_of, intended)) != list(map(_sort_of, lease.reservations)):
        raise BadInput(f"lease {lease.name!r} has started: only its numbers of hosts can change")
    for new, old in zip(intended, lease.reservations, strict=True) if has_started else ():
        if new.type != HOSTS and new.min < old.min:
            raise BadInput(f"lease {lease.name!r} has started: an amount can only rise")
    ids = [each.id for each in lease.reservations]
    ids += [context.cloud.clock.new_id() for _ in intended[len(ids) :]]
    lease.reservations = [replace(each, id=key) for each, key in zip(intended, ids, strict=False)]


async def predict_delete(context: Context, lease: Lease) -> Preview:
    preview, names = Preview(), {host.id: host.name for host in Book(context.store).hosts()}
    if lease.deleted_at:
        return preview
    ends = lease.end > context.cloud.clock.now()  # If it is over, its servers go in any case.
    preview.changes.append(
        Change(Action.DELETE, lease.name, "lease", "", id=lease.id, destroys=ends)
    )
    try:
        found = await servers_of(context, lease)
    except CloudError as error:
        preview.warnings.append(f"its servers go too, but could not be listed: {error}")
        return preview
    loss: Json = {"destroys": ends, "loses_data": True}
    preview.changes += [
        Change(Action.DELETE, f"{names[host]}/{each['name']}", "server", "", id=each["id"], **loss)
        for host, servers in found.items()
        for each in servers
    ]
    return preview


def delete(context: Context, lease_id: str) -> Lease:
    """End it now, from any state."""
    book, site = Book(context.store), sites.site_of(context.store)
    assert site
    with context.store.write():
        now, lease = context.cloud.clock.now(), book.lease(lease_id)
        if lease.deleted_at:
            return lease
        has_nothing = lease.start > now and not any(
            entry.path.startswith(lease.scope) for entry in context.store.entries(site.id)
        )
        for booking in book.bookings_of(lease):
            booking.end = min(booking.end, now)
            (book.remove if booking.start > now else book.save)(booking)
        for allotment in book.allotments_of(lease):
            allotment.end = min(allotment.end, now)
            (book.remove if allotment.start > now else book.save)(allotment)
        if lease.end > now:
            # Snapshots that are under way keep their time.
            lease.notice = now - lease.before_end
            lease.start, lease.end = min(lease.start, now), now
        lease.is_going, lease.status = True, LeaseStatus.DELETING
        if lease.ended_at or has_nothing:
            lease.ended_at, lease.deleted_at, lease.status = (
                lease.ended_at or now,
                now,
                LeaseStatus.DELETED,
            )
        _submit(context, lease, "asked to delete it")
    return lease


async def settle(context: Context, lease_id: str) -> WaitResult:
    return await sites.wait_until_settled(context, lambda: [Book(context.store).lease(lease_id)])
