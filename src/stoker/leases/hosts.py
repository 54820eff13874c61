"""Enrols, changes and withdraws hosts. Operations and stacks share these."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import chain

from stoker.base.errors import BadInput, Conflict, Missing, suggestion
from stoker.base.values import HOST_FACTS, Json
from stoker.cloud.errors import Refused
from stoker.engine.run.context import Context
from stoker.leases import site as sites
from stoker.leases.booking import Search
from stoker.leases.inventory import HostInventory
from stoker.leases.site import WaitResult, as_operator, record_request
from stoker.services.blazar.placement import offers_of
from stoker.services.nova.hosts import hypervisors, server_on_host
from stoker.store.book import Book, Booking, BookingStage, Host, HostStatus
from stoker.store.store import Store

LONGEST_VALUE = 1024
# Blazar's API shows a host's own properties beside these.
RESERVED = (
    *HOST_FACTS,
    *("service_name", "id", "name", "status", "reservable", "trust_id", "availability_zone"),
    *("created_at", "updated_at"),
)


def check_properties(properties: Mapping[str, str]) -> None:
    for key, value in properties.items():
        if not re.fullmatch(r"[\w:.-]{1,64}", key):
            raise BadInput(f"{key!r} cannot be a property: use letters, digits, '_', ':', '.', '-'")
        if key in RESERVED:
            raise BadInput(f"{key!r} is reported by Nova or Stoker, and cannot be set")
        if len(value) > LONGEST_VALUE:
            raise BadInput(f"the value of {key!r} has more than {LONGEST_VALUE} characters")


def find(store: Store, name: str) -> Host:
    hosts = Book(store).hosts()
    # An id wins over another host's name, so that each host can always be named.
    by_id = (host for host in hosts if str(host.id) == name)
    by_name = (host for host in hosts if host.name == name)
    by_node = (host for host in hosts if host.facts["hypervisor_hostname"] == name)
    if found := next(chain(by_id, by_name, by_node), None):
        return found
    hint = suggestion(name, (host.name for host in hosts))
    raise Missing(f"no host {name!r} is enrolled in {store.path}{hint}")


def _facts_of(name: str, known: Sequence[Json]) -> Json:
    found = [each for each in known if name in (each["service_name"], each["hypervisor_hostname"])]
    if not found:
        hint = suggestion(name, (each["service_name"] for each in known))
        raise BadInput(f"Nova has no compute host {name!r}{hint}")
    if sum(each["service_name"] == found[0]["service_name"] for each in known) > 1:
        raise BadInput(f"{name!r} shares its compute service, and an aggregate takes all or none")
    return found[0]


async def inspect(context: Context, names: Sequence[str]) -> list[Json]:
    """Return Nova's facts about the hosts, and refuse any that cannot be enrolled."""
    context = as_operator(context, "enrol a host")
    enrolled = {host.name for host in Book(context.store).hosts()}
    try:
        known = await hypervisors(context.cloud)
        found = {each["service_name"]: each for each in (_facts_of(name, known) for name in names)}
        inventory = await HostInventory.take(
            context.cloud, [name for name in found if name not in enrolled]
        )
    except Refused as refusal:
        raise BadInput(f"managing hosts needs an admin, and {refusal}") from refusal
    for name, servers in inventory.servers.items():
        if zoning := inventory.zoning(name):
            raise BadInput(
                f"{name} is in zone {zoning['availability_zone']}, by aggregate {zoning['name']}. "
                "Nova allows a host one zone, and a lease needs that"
            )
        if servers:
            listed = "\n".join(f"{each} {each.relation}" for each in map(server_on_host, servers))
            raise BadInput(f"only an empty host can be enrolled, but\n{listed}")
    return [
        f | {"offers": await offers_of(context.cloud, f["hypervisor_hostname"])}
        for f in found.values()
    ]


def enrol(
    context: Context,
    found: Sequence[Json],
    properties: Mapping[str, str],
    cleaning: float | None,
    origin: str = "",
) -> None:
    """A host that is enrolled already only gets the properties, so a command can be repeated."""
    check_properties(properties)
    context, book = as_operator(context, "enrol a host"), Book(context.store)
    with context.store.write():
        sites.ensure_site(context)
        for facts in map(dict, found):
            offers = facts.pop("offers", {})
            name, now = facts["service_name"], context.cloud.clock.now()
            if not book.hosts(name):
                book.add(
                    Host(name=name, facts=facts, origin=origin, created_at=now, updated_at=now)
                )
            (host,) = book.hosts(name)
            if host.is_going:
                host.is_going, host.status = False, HostStatus.ENROLLING
            host.facts, host.offers, host.outcome = facts, offers, ""
            _amend(context, host, properties, (), cleaning, "asked to enrol it")


def _amend(
    context: Context,
    host: Host,
    properties: Mapping[str, str],
    unset: Collection[str],
    cleaning: float | None,
    what: str,
) -> None:
    host.properties = {k: v for k, v in {**host.properties, **properties}.items() if k not in unset}
    host.cleaning = host.cleaning if cleaning is None else cleaning
    record_request(context, host, what)
    Book(context.store).save(host)


def change(
    context: Context,
    name: str,
    properties: Mapping[str, str],
    unset: Collection[str] = (),
    cleaning: float | None = None,
) -> Host:
    """What is booked already stays as it is."""
    check_properties(properties)
    with context.store.write():
        host = find(context.store, name)
        _amend(as_operator(context, "change a host"), host, properties, unset, cleaning, "changed")
    return host


def withdraw(context: Context, names: Sequence[str]) -> list[str]:
    """Their future bookings move to other hosts. If any cannot, nothing changes."""
    store, book = context.store, Book(context.store)
    with store.write():
        going = [find(store, name) for name in names if not _was_withdrawn(store, name)]
        context = as_operator(context, "withdraw a host")
        for host in going:
            host.is_going, host.outcome, host.status = True, "", HostStatus.WITHDRAWING
            record_request(context, host, "asked to withdraw it")
            book.save(host)
        for each in book.allotments_between(context.cloud.clock.now(), math.inf):
            for host in (host for host in going if host.id == each.host_id):
                name = book.lease(each.lease_id).name
                raise Conflict(
                    f"lease {name} has slots on {host.name}: wait for its end, or delete it"
                )
        for host in going:
            for booking in book.bookings_on(host):
                _rebook(context, host, booking)
    return [host.name for host in going]


def _was_withdrawn(store: Store, name: str) -> bool:
    """Withdrawing such a host again succeeds, so that a command can be repeated."""
    site = sites.site_of(store)
    return bool(site and not Book(store).hosts(name) and store.events(site.id, f"hosts/{name}"))


def _rebook(context: Context, host: Host, booking: Booking) -> None:
    book, now = Book(context.store), context.cloud.clock.now()
    lease = book.lease(booking.lease_id)
    admin_fix = f"stoker lease delete {lease.id}"
    if booking.start <= now or booking.stage != BookingStage.BOOKED:
        awaited = "its end" if now < booking.end else "a worker to finish ending it"
        raise Conflict(
            f"lease {lease.name} has {host.name}: wait for {awaited}, or run `{admin_fix}`"
        )
    hosts = book.hosts()
    search, used = Search(book, hosts, lease, booking.start), book.bookings_of(lease)
    reservation = next(each for each in lease.reservations if each.id == booking.reservation_id)
    spares = set(search.free(search.matching(reservation))) - {each.host_id for each in used}
    if spare := next((each for each in hosts if each.id in spares), None):
        booking.host_id, news = spare.id, f"{spare.name} takes the place of {host.name}"
        book.save(booking)
    elif sum(each.reservation_id == reservation.id for each in used) > reservation.min:
        news = f"it has to do without {host.name}"
        book.remove(booking)
    else:
        raise Conflict(
            f"lease {lease.name} has booked {host.name}, and no other host can stand in: "
            f"enrol one, or run `{admin_fix}`"
        )
    record_request(context, lease, f"{news}, which is withdrawn")


async def settle(context: Context, names: Collection[str]) -> WaitResult:
    book = Book(context.store)
    return await sites.wait_until_settled(
        context, lambda: [h for h in book.hosts() if h.name in names]
    )
