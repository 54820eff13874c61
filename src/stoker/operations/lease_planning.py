"""Free times, usage, limits, and the floating IPs that can be leased."""

import math
from collections import Counter
from dataclasses import replace

from msgspec import structs

from stoker.base.errors import BadInput
from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.engine.run.context import Context
from stoker.leases import addresses, limits, operations, site, sizing, view
from stoker.leases.addresses import Address as Address
from stoker.leases.booking import NoRoom
from stoker.leases.terms import Terms
from stoker.store.book import Book, Lease
from stoker.store.store import Store

MOST_TRIES = 200


class _Fits(Exception):
    """It undoes a booking that was only tried."""


def _try(book: Book, lease: Lease, now: float) -> Json:
    try:
        with book.store.write():
            operations.book_new(book, lease, None, now, is_limited=False)
            raise _Fits(*view.describe_leases(book, [lease]))
    except _Fits as fits:
        held = fits.args[0]["reservations"]
    names = [name for each in held for name in (*each["hosts"], *each.get("addresses", ()))]
    return {"start": timestamp(lease.start), "end": timestamp(lease.end), "gets": names}


async def earliest(context: Context, terms: Terms, count: int) -> list[Json]:
    """The first times at which such a lease would fit, one after another. It books nothing."""
    book, now, found = Book(context.store), context.cloud.clock.now(), list[Json]()
    lease = operations.draft(context, ("", ""), await sizing.resolved(context, terms), "")
    length, start = lease.end - lease.start, lease.start
    cleaning = {host.id: host.cleaning for host in book.hosts()}
    for _ in range(MOST_TRIES):
        try:
            found.append(_try(book, replace(lease, start=start, end=start + length), now))
            start += length
        except NoRoom as refusal:
            ends = [until + cleaning[key] for key, _, until in book.occupancy(now, math.inf, "")]
            ends += [each.end for each in book.allotments_between(start, math.inf)]
            if not (later := refusal.earliest or min((e for e in ends if e > start), default=0)):
                raise
            start = math.ceil(later)
        if len(found) == count:
            break
    return found


def usage(store: Store, start: float, end: float) -> list[Json]:
    """By project, what it has held between two times. A slot counts as its share of a host."""
    if end <= start:
        raise BadInput("the end must be after the start")
    book, hours, names = Book(store), Counter[tuple[str, str]](), dict[str, str]()
    hosts = book.hosts()
    leases = book.overlapping(start, end)
    for lease in leases:
        names[lease.project_id] = lease.project_name
        for noun, since, until, amount in limits.holdings(book, hosts, lease):
            seconds = max(min(until, end) - max(since, start), 0)
            hours[lease.project_id, noun] += round(amount * seconds)
    return [
        {"project": name, "project_id": key, "leases": sum(e.project_id == key for e in leases)}
        | {"host_hours": round(hours[key, "hosts"] / 3600, 2)}
        | {"address_hours": round(hours[key, "floating IPs"] / 3600, 2)}
        for key, name in sorted(names.items(), key=lambda pair: -hours[pair[0], "hosts"])
    ]


async def set_limits(context: Context, changes: Json) -> Json:
    """With no changes, anyone may read them."""
    if changes:
        site.as_operator(context, "set the limits of leases")
        if "exempt" in changes:
            found = [await operations.lessee(context, each) for each in changes["exempt"] if each]
            changes = changes | {"exempt": [key for key, _ in found]}
        with context.store.write():
            new = structs.replace(limits.limits_of(context.store), **changes)
            limits.save(context.store, new, context.cloud.clock.now())
    shown = structs.asdict(limits.limits_of(context.store))
    return {name: value for name, value in shown.items() if name != "check_token"}


def list_addresses(store: Store) -> list[Address]:
    return addresses.enrolled(store)


def find_address(store: Store, key: str) -> Address:
    return addresses.find(store, key)


async def enrol_address(context: Context, network: str, address: str) -> Address:
    operator = site.as_operator(context, "enrol a floating IP")
    found = await addresses.inspect(operator, network, address)
    with context.store.write():
        site.ensure_site(operator)
        return addresses.enrol(context.store, found)


def withdraw_address(context: Context, key: str) -> None:
    site.as_operator(context, "withdraw a floating IP")
    addresses.withdraw(context.store, key, context.cloud.clock.now())
