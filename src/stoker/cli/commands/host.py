"""`stoker host`: parse, call, print."""

import sys
from typing import TYPE_CHECKING, Any

import click

from stoker.cli import completion, options

if TYPE_CHECKING:
    from stoker.operations.types import Context

_name = click.argument("name", metavar="HOST", shell_complete=completion.hosts)
_properties = click.option(
    "--property",
    "properties",
    multiple=True,
    callback=options.pairs,
    metavar="KEY=VALUE",
    help="Something that a lease's --where can ask for.",
)
_cleaning = click.option(
    "--cleaning-time", "cleaning", type=options.Span(), help="Left free between two leases: 10m."
)


@click.group()
def host() -> None:
    """Manage the compute hosts that can be leased. It needs an admin.

    \b
    Example:
      stoker host add host1 host2 --property gpu=a100
    """


@host.command()
@click.argument("names", metavar="HOST...", nargs=-1, required=True)
@_properties
@_cleaning
@options.deleting
def add(
    names: tuple[str, ...], properties: dict[str, str], cleaning: float | None, **common: Any
) -> None:
    """Enrol empty hosts. From then on they take only the servers of leases.

    \b
    Example:
      stoker host add host1 host2 --property gpu=a100 --cleaning-time 10m
    """
    from stoker.cli.output.lease_report import conclude_hosts
    from stoker.cli.session import Session
    from stoker.operations import hosts

    hosts.check_properties(properties)
    session = Session(**common)

    async def work(context: "Context") -> int:
        result = await hosts.add(context, names, properties, cleaning, session.begin)
        return conclude_hosts(*result, as_json=session.as_json)

    sys.exit(session.run(work, creates_state=True))


@host.command("set")
@_name
@click.argument("pairs", metavar="[KEY=VALUE]...", nargs=-1, callback=options.pairs)
@_properties
@click.option("--unset", multiple=True, metavar="KEY", help="Take a property away.")
@_cleaning
@options.deleting
def set_host(
    name: str,
    pairs: dict[str, str],
    properties: dict[str, str],
    unset: tuple[str, ...],
    cleaning: float | None,
    **common: Any,
) -> None:
    """Change a host's properties or cleaning time. What is booked already stays.

    \b
    Example:
      stoker host set host1 gpu=h100 rack=7 --unset spare
    """
    from stoker.cli.output.lease_report import show_host
    from stoker.cli.session import Session
    from stoker.operations import hosts

    if not (pairs or properties or unset or cleaning is not None):
        raise click.UsageError("say what to change: KEY=VALUE, --unset or --cleaning-time")
    session = Session(**common)

    async def work(context: "Context") -> None:
        changed = hosts.change(context, name, pairs | properties, unset, cleaning)
        show_host(changed, hosts.describe(context.store, [changed])[0], as_json=session.as_json)

    session.run(work)


@host.command()
@click.argument(
    "names", metavar="HOST...", nargs=-1, required=True, shell_complete=completion.hosts
)
@options.deleting
def remove(names: tuple[str, ...], **common: Any) -> None:
    """Withdraw hosts, which opens them to everyone again. Their future bookings move to others.

    \b
    Example:
      stoker host remove host2
    """
    from stoker.cli.output.lease_report import conclude_hosts
    from stoker.cli.session import Session
    from stoker.operations import hosts

    session = Session(**common)

    async def work(context: "Context") -> int:
        session.begin()
        return conclude_hosts(*await hosts.remove(context, names), as_json=session.as_json)

    sys.exit(session.run(work))


@host.command("list")
@options.reading
def list_hosts(state: str, as_json: bool) -> None:
    """List the hosts that are enrolled.

    \b
    Example:
      stoker host list
    """
    from stoker.cli.output import lease_report
    from stoker.operations import hosts
    from stoker.operations.state import read_state

    with read_state(state) as store:
        lease_report.list_hosts(
            hosts.describe(store, hosts.list_hosts(store)), store, as_json=as_json
        )


@host.command()
@_name
@options.reading
def show(name: str, state: str, as_json: bool) -> None:
    """Show a host, with its properties and bookings.

    \b
    Example:
      stoker host show host1
    """
    from stoker.cli.output import lease_report
    from stoker.operations import hosts
    from stoker.operations.state import read_state

    with read_state(state) as store:
        found = hosts.find(store, name)
        lease_report.show_host(found, hosts.describe(store, [found])[0], as_json=as_json)


@host.command()
@_name
@options.reading
def events(name: str, state: str, as_json: bool) -> None:
    """List what has happened to a host.

    \b
    Example:
      stoker host events host1
    """
    from stoker.cli.output import report
    from stoker.operations import hosts
    from stoker.operations.state import read_state

    with read_state(state) as store:
        report.show_events(hosts.events(store, name), "host", as_json=as_json)


@host.command()
@click.option("--dry-run", is_flag=True, help="Show what is stranded. Change nothing.")
@options.deleting
def repair(dry_run: bool, **common: Any) -> None:
    """Return the hosts that a real Blazar has stranded to its free pool. It deletes no server.

    \b
    Example:
      stoker host repair --os-cloud admin --dry-run
    """
    from stoker.cli.output import repair_report
    from stoker.cli.session import Session
    from stoker.operations import hosts

    session = Session(**common, only_reads=dry_run)

    async def work(context: "Context") -> int:
        diagnosis = await hosts.diagnose_blazar(context, repair_report.show_wait)
        is_all = dry_run or not diagnosis.stranded
        repair_report.show_diagnosis(diagnosis, as_result=is_all, as_json=session.as_json)
        if is_all:
            return options.ExitCode.DONE
        session.confirm()
        session.begin()
        result = await hosts.repair_blazar(context, diagnosis)
        return repair_report.conclude(diagnosis, result, as_json=session.as_json)

    sys.exit(session.run(work, creates_state=not dry_run))
