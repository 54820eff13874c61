"""What one project may book. The operator, and whoever books with that authority, has no limit."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct

from stoker.base.errors import Forbidden
from stoker.base.times import shown_span
from stoker.base.values import Json
from stoker.cloud.errors import Unreachable
from stoker.cloud.web import AllowList
from stoker.engine.run.context import Context
from stoker.leases import addresses
from stoker.leases.slots import capacity, peak
from stoker.leases.view import as_blazar_lease
from stoker.store.book import Book, Host, Lease
from stoker.store.documents import Document, Documents
from stoker.store.store import Store

SORT, DAY = "lease limits", 86400
_ANYWHERE = ("0.0.0.0/0", "::/0")


class Limits(Struct, frozen=True, omit_defaults=True):
    """The encoded names are a stored format. A time of 0 is no limit."""

    longest: float = 14 * DAY
    ahead: float = 180 * DAY
    share: int = 50  # The percentage of the hosts, and of the floating IPs, that it holds at once.
    exempt: list[str] = []  # Projects' ids.
    check_url: str = ""  # Of a service like that of Blazar's ExternalServiceFilter.
    check_token: str = ""


def limits_of(store: Store) -> Limits:
    found = Documents(store, SORT).one()
    return msgspec.convert(found.body, Limits) if found else Limits()


def save(store: Store, limits: Limits, now: float) -> None:
    Documents(store, SORT).save(Document(SORT, SORT, "", "", now, msgspec.to_builtins(limits)))


def _refusal(what: str, option: str) -> Forbidden:
    return Forbidden(f"{what}. The operator sets that with `stoker lease limits --{option}`")


def check(
    book: Book, hosts: Sequence[Host], lease: Lease, before: Lease | None, now: float
) -> None:
    """Call it once the lease is booked. A change that asks for no more is always allowed."""
    limits = limits_of(book.store)
    if lease.project_id in limits.exempt:
        return
    length, was = lease.end - lease.start, before.end - before.start if before else 0
    if 0 < limits.longest < length > was:
        raise _refusal(f"a lease may last {shown_span(limits.longest)} at the most", "longest")
    if 0 < limits.ahead < lease.start - now and not (before and lease.start <= before.start):
        raise _refusal(f"a lease may start {shown_span(limits.ahead)} ahead at the most", "ahead")
    if before and _asks_no_more(lease, before):
        return
    start = max(lease.start, now)
    own = [
        lease,
        *(e for e in book.overlapping(start, lease.end, lease.project_id) if e.id != lease.id),
    ]
    spans = [span for each in own for span in holdings(book, hosts, each) if span[2] > start]
    totals = {"hosts": len(hosts), "floating IPs": len(addresses.enrolled(book.store))}
    asked = {noun for noun, *_ in holdings(book, hosts, lease)}
    for noun in sorted(asked):
        most = max(totals[noun] * limits.share // 100, 1)
        held = peak((max(a, start), b, n) for of, a, b, n in spans if of == noun and a < lease.end)
        if held > most + 1e-9:
            what = f"a project may hold {most} of the {totals[noun]} {noun} at once"
            raise _refusal(f"{what}, and this would make it {held:.3g}", "share")


def most_hosts(book: Book, hosts: Sequence[Host], lease: Lease, start: float) -> int:
    """How many whole hosts the project's share leaves for this lease."""
    limits = limits_of(book.store)
    if lease.project_id in limits.exempt:
        return len(hosts)
    others = (e for e in book.overlapping(start, lease.end, lease.project_id) if e.id != lease.id)
    spans = (span for each in others for span in holdings(book, hosts, each))
    held = peak((max(a, start), b, n) for of, a, b, n in spans if of == "hosts" and b > start)
    return int(max(len(hosts) * limits.share // 100, 1) - held)


def _asks_no_more(lease: Lease, before: Lease) -> bool:
    is_within = before.start <= lease.start and lease.end <= before.end
    old = [(each.size, each.min, each.max) for each in before.reservations]
    return (
        is_within
        and len(old) == len(lease.reservations)
        and all(
            each.size == size and each.min <= least and each.max <= most
            for each, (size, least, most) in zip(lease.reservations, old, strict=True)
        )
    )


def holdings(
    book: Book, hosts: Sequence[Host], lease: Lease
) -> Iterator[tuple[str, float, float, float]]:
    """A slot counts as the largest share that it takes of any of its host's resources."""
    for booking in book.bookings_of(lease):
        yield "hosts", booking.start, booking.end, not booking.is_replaced
    for each in book.allotments_of(lease):
        if each.address:
            yield "floating IPs", each.start, each.end, 1
        else:
            total = capacity(next(host for host in hosts if host.id == each.host_id))
            share = max(n / total[name] for name, n in each.size.items() if n and total[name])
            yield "hosts", each.start, each.end, each.count * share


async def _ask(context: Context, step: str, lease: Lease, more: Json) -> tuple[int, str]:
    limits = limits_of(context.store)
    if not limits.check_url or lease.project_id in limits.exempt:
        return 204, ""
    about = {"user_id": lease.user_id, "project_id": lease.project_id}
    about |= {"region_name": context.cloud.identity.region}
    body = {"context": about, "lease": as_blazar_lease(lease)} | more
    url, headers = f"{limits.check_url.rstrip('/')}/{step}", {"X-Auth-Token": limits.check_token}
    web = context.cloud.web.within(AllowList([url], _ANYWHERE))
    try:
        return await web.visit(url, body, headers=headers, follows=False)
    finally:
        await web.close()


async def ask_the_service(context: Context, lease: Lease, before: Lease | None) -> None:
    """As in Blazar, anything but a 204 refuses."""
    more = {"current_lease": as_blazar_lease(before)} if before else {}
    try:
        status, text = await _ask(
            context, "check-update" if before else "check-create", lease, more
        )
    except Unreachable as error:
        raise Forbidden("the site's check of leases cannot be reached: try again later") from error
    if status != 204:
        why = f"it has answered {status}"
        with suppress(ValueError, LookupError, TypeError):
            why = str(json.loads(text)["message"])[:500]
        raise Forbidden(f"the site's check of leases refuses it: {why}")


async def tell_of_end(context: Context, lease: Lease) -> None:
    with suppress(Unreachable):
        await _ask(context, "on-end", lease, {})
