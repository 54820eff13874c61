"""The calendar, and a lease's pages."""

import re
from collections import defaultdict
from datetime import datetime, timedelta

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.operations import leases, review
from stoker.operations.leases import Calendar
from stoker.schema.properties import checked
from stoker.server.console.page import go_to, url
from stoker.server.console.visit import Visit
from stoker.server.handling import Answer
from stoker.server.routes import READ, WRITE, Routes
from stoker.services.blazar.reservations import HOSTS, RESERVATION, terms_of
from stoker.stacks.view import describe_event, describe_preview

routes = Routes("/leases")
SPANS = {"1": 3, "7": 24, "30": 120}  # By the number of days, the hours between two ticks.
MOST_HOSTS, USUAL_LENGTH = 200, 4 * 3600
LOCAL = "%Y-%m-%dT%H:%M"


def _moment(visit: Visit, text: str) -> datetime:
    """A time as a browser sends it, in the viewer's zone."""
    try:
        at = datetime.fromisoformat(text)
    except ValueError:
        raise BadInput(f"{text!r} is not a date and a time") from None
    if not 2000 < at.year < 9000:
        raise BadInput(f"{text!r} is too far from now")
    return at if at.tzinfo else at.replace(tzinfo=visit.visitor.tz)


def _rows(visit: Visit, calendar: Calendar, now: float) -> list[Json]:
    """Of another project's lease, nothing but its times is given."""
    by_host = defaultdict(list)
    for booking in calendar.bookings:
        by_host[booking.host_id].append(booking)

    def bar(start: float, end: float, sort: str, **more: str) -> Json:
        left, right = (
            100
            * (min(max(at, calendar.start), calendar.end) - calendar.start)
            / (calendar.end - calendar.start)
            for at in (start, end)
        )
        return {
            "left": round(left, 2),
            "width": round(right - left, 2),
            "start": start,
            "end": end,
            "sort": sort,
        } | more

    rows = []
    for host in calendar.hosts[:MOST_HOSTS]:
        bars, free_at = [], max(now // 60 * 60, calendar.start)
        for booking in sorted(by_host[host.id], key=lambda each: each.start):
            if host.is_reservable and free_at < booking.start - host.cleaning:
                bars.append(bar(free_at, booking.start - host.cleaning, "free"))
            lease = calendar.leases[booking.lease_id]
            own = (
                {"id": lease.id, "name": lease.name}
                if lease.project_id == visit.caller.project_id
                else {}
            )
            bars.append(bar(booking.start, booking.end, "own" if own else "taken", **own))
            free_at = max(free_at, -(-(booking.end + host.cleaning) // 60) * 60)
        if host.is_reservable and free_at < calendar.end:
            bars.append(bar(free_at, calendar.end, "free"))
        name = host.name if visit.caller.is_admin else f"Host {host.id}"
        rows.append(
            {"id": host.id, "name": name, "bars": bars, "is_reservable": host.is_reservable}
        )
    return rows


@routes.on("GET", "", READ, "blazar:leases:get")
async def calendar(visit: Visit) -> Answer:
    days, now = visit.query.get("days", "7"), visit.caller.clock.now()
    if days not in SPANS:
        raise BadInput(f"a calendar shows {', '.join(SPANS)} days")
    today = datetime.fromtimestamp(now, visit.visitor.tz).date().isoformat()
    first, span = _moment(visit, visit.query.get("from", today)), timedelta(days=int(days))
    start, end = first.timestamp(), (first + span).timestamp()
    ticks = [
        (first + timedelta(hours=h)).timestamp() for h in range(0, 24 * int(days), SPANS[days])
    ]
    found = leases.calendar(visit.caller.store, start, end)
    return visit.show(
        "calendar",
        rows=_rows(visit, found, now),
        more=len(found.hosts[MOST_HOSTS:]),
        ticks=[(round(100 * (at - start) / (end - start), 2), at) for at in ticks],
        now=round(100 * (now - start) / (end - start), 1),
        days=days,
        earlier=(first - span).date(),
        later=(first + span).date(),
        usual_length=USUAL_LENGTH,
        leases=[
            e
            for e in leases.list_for(visit.caller)
            if e.project_id == visit.caller.project_id and not e.ended_at
        ],
    )


@routes.on("GET POST", "/new", WRITE, "blazar:leases:post")
async def book(visit: Visit) -> Answer:
    now, given, trouble = visit.caller.clock.now(), {**visit.query, **visit.form}, ""
    usual = (
        datetime.fromtimestamp(now + later, visit.visitor.tz).strftime(LOCAL)
        for later in (0, USUAL_LENGTH)
    )
    given = (
        {"name": "", "hosts": "1", "host": ""}
        | dict(zip(("start", "end"), usual, strict=True))
        | given
    )
    try:
        if visit.form:
            start, end = (_moment(visit, given[name]) for name in ("start", "end"))
            wanted = {"resource_type": HOSTS, "min": given["hosts"], "max": given["hosts"]}
            # The form may have been open for a while.
            fields: Json = {"start_date": "now" if start.timestamp() <= now else start.isoformat()}
            fields |= {"name": given["name"].strip(), "end_date": end.isoformat()}
            fields["reservations"] = [terms_of(checked(RESERVATION, wanted))]
            chosen = [int(host) for host in re.findall(r"^[0-9]{1,9}$", given["host"])]
            return go_to(url("leases", (await leases.create_for(visit.caller, fields, chosen)).id))
    except BadInput as error:
        trouble = str(error)
    return visit.show("book", 400 if trouble else 200, given=given, trouble=trouble)


@routes.on("GET", "/{key}", READ, "blazar:leases:get")
async def show(visit: Visit, key: str) -> Answer:
    caller = visit.caller
    details = leases.show(caller.store, leases.find_for(caller, key).id)
    # What blocks a host may be another project's.
    events = leases.events(caller.store, key)[-50:] if caller.is_admin else []
    shown = {"described": details.described, "events": list(map(describe_event, reversed(events)))}
    return visit.show("lease", lease=details.lease, is_admin=caller.is_admin, **shown)


@routes.on("POST", "/{key}", WRITE, "blazar:leases:put")
async def extend(visit: Visit, key: str) -> Answer:
    end = _moment(visit, visit.form.get("end", "")).isoformat()
    return go_to(
        url("leases", (await leases.change_for(visit.caller, key, lambda _: {"end_date": end})).id)
    )


@routes.on("GET", "/{key}/end", WRITE, "blazar:leases:delete")
async def plan_end(visit: Visit, key: str) -> Answer:
    preview = await review.plan_lease_end(visit.caller, key)
    return visit.show(
        "plan",
        title=f"End {leases.find_for(visit.caller, key).name}",
        plan=describe_preview(preview),
        action=url("leases", key, "end"),
        hidden={"reviewed": review.digest(preview)},
        verb="End the lease",
        back=url("leases", key),
    )


@routes.on("POST", "/{key}/end", WRITE, "blazar:leases:delete")
async def end(visit: Visit, key: str) -> Answer:
    await review.end_lease(visit.caller, key, visit.form.get("reviewed", ""))
    return go_to(url("leases"))
