"""Draws hosts against time."""

import math
import string
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import cycle

from rich.text import Text

from stoker.base.times import shown, shown_span, timestamp
from stoker.base.values import Json
from stoker.cli.options import printable
from stoker.cli.output import lease_report, report
from stoker.operations.leases import Booking, Calendar, Host, Lease
from stoker.operations.types import Store

TICK_EVERY = 12
# Seconds in a column. Each gives ticks at round times.
_STEPS = (5, 10, 25, 50, 75, 150, 300, 600, 900, 1800, 3600, 7200, 14400, 50400, 201600)
_COLOURS = ("cyan", "green", "magenta", "yellow", "blue", "red")


def show_calendar(calendar: Calendar, store: Store, *, as_json: bool) -> None:
    start, end, hosts, leases = calendar.start, calendar.end, calendar.hosts, calendar.leases
    by_host: dict[int, list[Booking]] = defaultdict(list)
    for booking in calendar.bookings:
        by_host[booking.host_id].append(booking)
    if as_json:
        rows = [_describe(host, by_host[host.id], leases) for host in hosts]
        report.print_json({"start": timestamp(start), "end": timestamp(end), "hosts": rows})
    elif hosts:
        _draw(hosts, by_host, leases, start, end)
    else:
        lease_report.say_no_host(store)


def _describe(host: Host, bookings: Sequence[Booking], leases: Mapping[str, Lease]) -> Json:
    booked = [
        {"lease": leases[each.lease_id].name, "lease_id": each.lease_id}
        | {"start": timestamp(each.start), "end": timestamp(each.end)}
        for each in bookings
    ]
    return {"name": host.name, "bookings": booked}


def _draw(
    hosts: Sequence[Host],
    by_host: Mapping[int, Sequence[Booking]],
    leases: Mapping[str, Lease],
    start: float,
    end: float,
) -> None:
    console, margin = report.results(), max(len(printable(host.name)) for host in hosts) + 2
    room = max(min(console.width, 160) - margin - 8, 2 * TICK_EVERY)
    least = (end - start) / (room - 1)
    step = next((each for each in _STEPS if each >= least), math.ceil(least))
    first = start // step * step
    count = max(math.ceil((end - first) / step), TICK_EVERY)
    marks = dict(
        zip(leases, zip(cycle(string.ascii_letters.swapcase()), cycle(_COLOURS)), strict=False)
    )
    report.line(console, f"From {shown(start)} to {shown(end)}; a column is {shown_span(step)}.")
    for text in _axis(first, step, count):
        report.line(console, " " * margin + text, "dim")
    for host in hosts:
        row = _row(host, by_host[host.id], marks, first, step, count)
        trouble = Text("" if host.is_reservable else f" {host.status}", "red")
        console.print(Text(printable(host.name).ljust(margin)) + row + trouble, soft_wrap=True)
    legend = [
        (
            marks[key][0],
            each.name,
            each.project_name,
            each.status,
            shown(each.start),
            shown(each.end),
        )
        for key, each in leases.items()
    ]
    if legend:
        report.line(console)
        report.table(console, ["", "LEASE", "PROJECT", "STATUS", "START", "END"], legend)
    if any(host.cleaning and by_host[host.id] for host in hosts):
        report.line(console, "~  cleaning time")


def _axis(first: float, step: int, count: int) -> tuple[str, str]:
    form = "%H:%M" if step < 3600 else "%m-%d %Hh" if step < 7200 else "%Y-%m-%d"
    labels = ticks = ""
    for column in range(count):
        if not (at := first + column * step) % (step * TICK_EVERY):
            label = datetime.fromtimestamp(at, UTC).strftime(form)
            labels, ticks = labels.ljust(column) + label, ticks.ljust(column) + "|"
    return labels, ticks


def _row(
    host: Host,
    bookings: Sequence[Booking],
    marks: dict[str, tuple[str, str]],
    first: float,
    step: int,
    count: int,
) -> Text:
    def columns(since: float, until: float) -> range:
        return range(
            max(int((since - first) // step), 0), min(math.ceil((until - first) / step), count)
        )

    cells = [(".", "dim")] * count
    for booking in bookings if host.cleaning else ():
        for column in columns(booking.end, booking.end + host.cleaning):
            cells[column] = "~", "dim"
    # The shortest last, so that none is hidden by a long neighbour.
    for booking in sorted(bookings, key=lambda each: each.start - each.end):
        for column in columns(booking.start, booking.end):
            cells[column] = marks[booking.lease_id]
    return Text.assemble(*cells)
