"""`stoker lease`: parse, call, print."""

import json
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import click

from stoker.cli import completion, options
from stoker.cli.commands import lease_site
from stoker.cli.commands import lease_terms as wanted

if TYPE_CHECKING:
    from stoker.cli.session import Session
    from stoker.operations.leases import Lease
    from stoker.operations.types import Context

_name = click.argument("name", shell_complete=completion.leases)
_TIME = "2027-03-01T09:00+01:00, '2027-03-01 08:00' (UTC), now, +2h"
_start = click.option("--start", metavar="TIME", help=f"Such as {_TIME}.")
_end = click.option("--end", metavar="TIME", help="In the same forms as a start.")
_length = click.option("--for", "length", type=options.Span(), help="From its start: 2h, 1d12h.")
_notice = click.option(
    "--notice",
    type=options.Span(),
    help="How long before the end snapshots are made. By default 1h, or a quarter of the lease.",
)


@click.group()
def lease() -> None:
    """Book hosts, slots for servers and floating IPs, now or later.

    \b
    Example:
      stoker lease create training --hosts 2:4 --for 8h --where 'vcpus>=32'
    """


def _moment(text: str | None, now: float) -> float | None:
    from stoker.base import times
    from stoker.cli.output import report

    if text is None:
        return None
    if (moment := times.moment(text, now)).understood:
        report.line(report.errors(), f"Note: {moment.understood}.")
    return moment.at


def _check_one_end(end: str | None, length: float | None, *, required: bool = False) -> None:
    given = (end is not None) + (length is not None)
    if given > 1 or (required and not given):
        raise click.UsageError("give either --end or --for")


def _operate(session: "Session", work: Callable[["Context"], Awaitable["Lease"]]) -> None:
    from stoker.cli.output.lease_report import conclude_lease
    from stoker.operations import leases

    async def work_and_wait(context: "Context") -> int:
        changed = await work(context)
        session.begin()
        return conclude_lease(*await leases.wait(context, changed), as_json=session.as_json)

    sys.exit(session.run(work_and_wait))


@lease.command()
@click.argument("name")
@wanted.reservations
@_start
@_end
@_length
@click.option("--project", help="Whose it is. By default your own; another takes the operator.")
@click.option(
    "--before-end",
    type=click.Choice(["default", "snapshot"]),
    help="With snapshot, each server on a whole host is saved as an image before it is deleted.",
)
@_notice
@options.deleting
def create(name: str, **given: Any) -> None:
    """Book hosts, slots or floating IPs. At the lease's end its servers are deleted.

    \b
    Example:
      stoker lease create training --hosts 2:4 --start '2027-03-01 08:00' --for 8h
    """
    from stoker.cli.session import Session
    from stoker.operations import leases

    own = ("start", "end", "length", "project", "before_end", "notice")
    start, end, length, project, before_end, notice = asked = [given.pop(key) for key in own]
    intended, written = wanted.take_reservations(given, snapshots=before_end == "snapshot")
    _check_one_end(end, length, required=True)
    origin, session = json.dumps([*written[:2], *asked, *written[2:]]), Session(**given)

    async def work(context: "Context") -> "Lease":
        now = context.cloud.clock.now()
        terms = leases.Terms(name, _moment(start, now), _moment(end, now), length, intended, notice)
        return await leases.create(context, project, terms, origin)

    _operate(session, work)


@lease.command()
@wanted.reservations
@click.option("--start", metavar="TIME", help=f"Not before this time, such as {_TIME}.")
@click.option("--for", "length", type=options.Span(), required=True, help="Such as 2h or 1d12h.")
@click.option("--count", type=click.IntRange(1, 50), default=3, help="How many times to give.")
@options.writing
def find(start: str | None, length: float, count: int, **given: Any) -> None:
    """Give the earliest times at which a lease would fit. It books nothing.

    \b
    Example:
      stoker lease find --hosts 4 --for 8h
    """
    from stoker.cli.output import report
    from stoker.cli.session import Session
    from stoker.operations import lease_planning, leases

    intended, _ = wanted.take_reservations(given, snapshots=False)
    session = Session(**given)
    terms = leases.Terms("any", _moment(start, session.runtime.clock.now()), None, length, intended)
    found = session.run(lambda context: lease_planning.earliest(context, terms, count))
    rows = found if session.as_json else [each | {"gets": " ".join(each["gets"])} for each in found]
    report.listing(
        rows, ("start", "end", "gets"), "It fits at no time soon.", as_json=session.as_json
    )


@lease.command()
@click.option("--start", metavar="TIME", help="By default, 30 days before the end.")
@click.option("--end", metavar="TIME", default="now", help=f"Such as {_TIME}.")
@options.reading
def usage(start: str | None, end: str, state: str, as_json: bool) -> None:
    """Report the host-hours that each project has held.

    \b
    Example:
      stoker lease usage --start '2027-01-01 00:00' --end '2027-02-01 00:00'
    """
    from stoker.cli.output import report
    from stoker.cli.session import current_runtime
    from stoker.operations import lease_planning
    from stoker.operations.state import read_state

    last = _moment(end, now := current_runtime().clock.now()) or now
    with read_state(state) as store:
        found = lease_planning.usage(store, _moment(start, now) or last - 30 * 86400, last)
    keys = ("project", "leases", "host_hours", "address_hours")
    report.listing(found, keys, "No project has held anything then.", as_json=as_json)


@lease.command()
@_name
@click.argument("span", type=options.Span(), metavar="[SPAN]", required=False)
@click.option("--for", "--by", "more", type=options.Span(), help="The same as a plain SPAN.")
@click.option("--end", metavar="TIME", help=f"Its new end, such as {_TIME}.")
@options.deleting
def extend(
    name: str, span: float | None, more: float | None, end: str | None, **common: Any
) -> None:
    """Move a lease's end: later by a span, or to a time.

    \b
    Example:
      stoker lease extend training 2h
    """
    from stoker.cli.session import Session
    from stoker.operations import leases

    if sum(each is not None for each in (span, more, end)) != 1:
        raise click.UsageError("give either a span, such as 2h, or --end")

    async def work(context: "Context") -> "Lease":
        until = _moment(end, context.cloud.clock.now())
        return await leases.extend(context, name, until, span or more or 0)

    _operate(Session(**common), work)


@lease.command("set")
@_name
@click.option("--name", "new_name", help="Its new name.")
@wanted.hosts("Once for each of its reservations. Only hosts without servers are given up.")
@_start
@_end
@_length
@_notice
@options.deleting
def set_lease(name: str, counts: list[tuple[int, int]], **given: Any) -> None:
    """Rename, resize, move or shorten a lease. With no option, finish what is unfinished.

    \b
    Example:
      stoker lease set training --hosts 3:6 --end +1h
    """
    from stoker.cli.session import Session
    from stoker.operations import leases

    own = ("new_name", "start", "end", "length", "notice")
    new_name, start, end, length, notice = (given.pop(key) for key in own)
    _check_one_end(end, length)

    async def work(context: "Context") -> "Lease":
        now = context.cloud.clock.now()
        terms = leases.Terms(new_name, _moment(start, now), _moment(end, now), length, None, notice)
        return await leases.change(context, name, terms, counts)

    _operate(Session(**given), work)


@lease.command()
@_name
@options.deleting
def delete(name: str, **common: Any) -> None:
    """End a lease now, whatever its state: delete its servers, and give its hosts back.

    \b
    Example:
      stoker lease delete training
    """
    from stoker.cli.session import Session
    from stoker.operations import leases

    session = Session(**common)
    _operate(session, lambda context: leases.delete(context, name, session.review))


@lease.command()
@_name
@options.reading
def show(name: str, state: str, as_json: bool) -> None:
    """Show a lease, with its hosts and the hint that boots a server on them.

    \b
    Example:
      stoker lease show training
    """
    from stoker.cli.output import lease_report
    from stoker.operations import leases
    from stoker.operations.state import read_state

    with read_state(state) as store:
        lease_report.show_lease(leases.show(store, name), as_json=as_json)


@lease.command("list")
@options.reading
def list_leases(state: str, as_json: bool) -> None:
    """List the leases, in order of their starts.

    \b
    Example:
      stoker lease list
    """
    from stoker.cli.output import lease_report
    from stoker.operations import leases
    from stoker.operations.state import read_state

    with read_state(state) as store:
        lease_report.list_leases(leases.list_leases(store), store, as_json=as_json)


@lease.command()
@_name
@options.reading
def events(name: str, state: str, as_json: bool) -> None:
    """List what has happened to a lease, also to a deleted one.

    \b
    Example:
      stoker lease events training
    """
    from stoker.cli.output import report
    from stoker.operations import leases
    from stoker.operations.state import read_state

    with read_state(state) as store:
        report.show_events(leases.events(store, name), "lease", as_json=as_json)


@lease.command()
@click.option("--start", metavar="TIME", default="now", help=f"Such as {_TIME}.")
@click.option("--end", metavar="TIME", help="By default the last booking's, within a month.")
@_length
@options.reading
def calendar(start: str, end: str | None, length: float | None, state: str, as_json: bool) -> None:
    """Draw the hosts against time.

    \b
    Example:
      stoker lease calendar --for 7d
    """
    from stoker.cli.output.calendar import show_calendar
    from stoker.cli.session import current_runtime
    from stoker.operations import leases
    from stoker.operations.state import read_state

    _check_one_end(end, length)
    now = current_runtime().clock.now()
    first, last = _moment(start, now) or 0, _moment(end, now)
    with read_state(state) as store:
        found = leases.calendar(store, first, last if length is None else first + length)
        show_calendar(found, store, as_json=as_json)


lease.add_command(lease_site.limits)
lease.add_command(lease_site.address)
