"""The options that say what a lease is to reserve."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from stoker.cli import options

if TYPE_CHECKING:
    from stoker.operations.leases import Reservation

_AMOUNT = click.IntRange(1, 100_000)


def _counts(ctx: click.Context, param: click.Parameter, written: tuple[str, ...]) -> Any:
    found = [re.fullmatch(r"(\d{1,6})(?::(\d{1,6}))?", each, re.ASCII) for each in written]
    counts = [(int(each[1]), int(each[2] or each[1])) for each in found if each]
    if len(counts) < len(written) or not all(0 < least <= most for least, most in counts):
        raise click.BadParameter("write MIN or MIN:MAX, with 1 <= MIN <= MAX")
    return counts


def hosts(text: str) -> Callable[[options.F], options.F]:
    return click.option(
        "--hosts",
        "counts",
        multiple=True,
        callback=_counts,
        metavar="MIN[:MAX]",
        help=text,
    )


reservations = options.together(
    hosts("How many whole hosts. Give it again for another reservation."),
    click.option(
        "--where",
        multiple=True,
        metavar="FILTER",
        help="vcpus>=8, or Blazar's JSON. With several --hosts, give one for each ('' for none).",
    ),
    click.option("--instances", type=_AMOUNT, metavar="N", help="How many slots for servers."),
    click.option("--flavor", help="The flavor that gives each slot its size and its traits."),
    click.option("--vcpus", type=int, metavar="N", help="Or each slot's processors,"),
    click.option("--memory", "memory_mb", type=int, metavar="MB", help="its memory,"),
    click.option("--disk", "disk_gb", type=int, metavar="GB", help="and its disk."),
    click.option(
        "--affinity/--anti-affinity",
        default=None,
        help="All slots on one host, or each on another.",
    ),
    click.option("--floating-ips", type=_AMOUNT, metavar="N", help="How many floating IPs."),
    click.option("--network", help="Their external network."),
    click.option("--address", multiple=True, metavar="IP", help="One that must be among them."),
)


def take_reservations(
    given: dict[str, Any], *, snapshots: bool
) -> tuple[list["Reservation"], list[Any]]:
    """It takes its options out of `given`. The second result has them as they were written."""
    from stoker.operations.leases import Reservation
    from stoker.schema.properties import checked
    from stoker.services.blazar import filters
    from stoker.services.blazar import reservations as written

    counts, where, flavor = given.pop("counts"), given.pop("where"), given.pop("flavor")
    size = {name: given.pop(name) for name in written.SIZE}
    slots = size | {"amount": given.pop("instances"), "affinity": given.pop("affinity")}
    addresses = {"amount": given.pop("floating_ips"), "network_id": given.pop("network")}
    addresses["required_floatingips"] = list(given.pop("address")) or None
    if flavor and any(each is not None for each in size.values()):
        raise click.UsageError("give either --flavor, or --vcpus, --memory and --disk")
    if slots["amount"] and not flavor and None in size.values():
        raise click.UsageError("--instances needs --flavor, or --vcpus, --memory and --disk")
    sorts = {written.BY_FLAVOR if flavor else written.BY_SIZE: slots | {"flavor_id": flavor}}
    others = [
        {"resource_type": sort}
        | {name: value for name, value in terms.items() if value is not None}
        for sort, terms in (sorts | {written.ADDRESSES: addresses}).items()
        if any(each is not None for each in terms.values())
    ]
    if not (counts or others):
        raise click.UsageError("give --hosts, --instances or --floating-ips")
    tests = [filters.parse(text) for text in where]
    if len(counts) <= 1 or not tests:
        tests = [filters.all_of(tests)] * max(len(counts), 1)
    if counts and len(tests) != len(counts):
        raise click.UsageError("with several --hosts, give one --where for each ('' for none)")
    found = [
        Reservation(least, most, test, snapshots)
        for (least, most), test in zip(counts, tests, strict=False)
    ]
    for each in others:
        found.append(Reservation(**written.terms_of(checked(written.RESERVATION, each))))
        found[-1].where = tests[0] if found[-1].is_of_slots and not counts else []
    return found, [counts, where, *others]
