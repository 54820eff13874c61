"""`stoker lease limits` and `stoker lease address`, which are the operator's."""

from typing import Any

import click

from stoker.cli import options


@click.command()
@click.option("--longest", type=options.Span(), help="How long a lease may last. 14d at first.")
@click.option("--ahead", type=options.Span(), help="How far ahead it may start. 180d at first.")
@click.option(
    "--share",
    type=click.IntRange(1, 100),
    metavar="PERCENT",
    help="Of the hosts, and of the floating IPs, that a project may hold at once. 50 at first.",
)
@click.option("--exempt", multiple=True, metavar="PROJECT", help="All with no limit ('' for none).")
@click.option(
    "--check-url", metavar="URL", help="A service that must allow each lease ('' for none)."
)
@click.option(
    "--check-token", envvar="STOKER_CHECK_TOKEN", metavar="TOKEN", help="It is sent to that."
)
@options.deleting
def limits(**given: Any) -> None:
    """Show or set what one project may book.

    \b
    Example:
      stoker lease limits --longest 7d --share 25 --exempt physics
    """
    from stoker.base.times import shown_span
    from stoker.cli.output import report
    from stoker.cli.session import Session
    from stoker.operations import lease_planning

    names = ("longest", "ahead", "share", "exempt", "check_url", "check_token")
    changes = {name: value for name in names if (value := given.pop(name)) not in (None, ())}
    if changes.get("check_url") and not changes["check_url"].startswith(("http://", "https://")):
        raise click.BadParameter("it must start with http:// or https://", param_hint="--check-url")
    session = Session(**given)
    shown = session.run(
        lambda own: lease_planning.set_limits(own, changes), creates_state=bool(changes)
    )
    if session.as_json:
        report.print_json(shown)
        return
    facts = {name.title(): shown_span(shown[name]) for name in ("longest", "ahead")}
    more = {"Share": f"{shown['share']}%", "Exempt": ", ".join(shown["exempt"])}
    report.show_facts(report.results(), {**facts, **more, "Check": shown["check_url"]})


@click.group()
def address() -> None:
    """Manage the floating IPs that can be leased.

    \b
    Example:
      stoker lease address add public 203.0.113.250
    """


def _show(found: list[Any], *, as_json: bool) -> None:
    from stoker.cli.output import report

    rows, keys = [each._asdict() for each in found], ("address", "network_id", "id")
    report.listing(rows, keys, "No floating IP is enrolled.", as_json=as_json)


@address.command()
@click.argument("network")
@click.argument("addresses", nargs=-1, required=True, metavar="IP...")
@options.deleting
def add(network: str, addresses: tuple[str, ...], **common: Any) -> None:
    """Enrol addresses that lie outside their subnet's allocation pools.

    \b
    Example:
      stoker lease address add public 203.0.113.250 203.0.113.251
    """
    from stoker.cli.session import Session
    from stoker.operations import lease_planning
    from stoker.operations.types import Context

    async def work(context: Context) -> list[Any]:
        return [await lease_planning.enrol_address(context, network, each) for each in addresses]

    _show((session := Session(**common)).run(work, creates_state=True), as_json=session.as_json)


@address.command("list")
@options.reading
def list_addresses(state: str, as_json: bool) -> None:
    """List the addresses that are enrolled.

    \b
    Example:
      stoker lease address list
    """
    from stoker.operations import lease_planning
    from stoker.operations.state import read_state

    with read_state(state) as store:
        _show(lease_planning.list_addresses(store), as_json=as_json)


@address.command()
@click.argument("key", metavar="IP")
@options.deleting
def remove(key: str, **common: Any) -> None:
    """Withdraw an address that no lease has booked.

    \b
    Example:
      stoker lease address remove 203.0.113.250
    """
    from stoker.cli.session import Session
    from stoker.operations import lease_planning
    from stoker.operations.types import Context

    async def work(context: Context) -> list[Any]:
        lease_planning.withdraw_address(context, key)
        return lease_planning.list_addresses(context.store)

    _show((session := Session(**common)).run(work), as_json=session.as_json)
