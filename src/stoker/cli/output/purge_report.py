"""What is printed of a purge. The JSON's shapes are public."""

from collections.abc import Mapping
from dataclasses import asdict, replace

from rich.console import Console

from stoker.base.times import shown_span, timestamp
from stoker.base.values import Json
from stoker.cli.output import plans, report
from stoker.operations.purge import Outcome, Proposal, Stock
from stoker.purge.candidates import KINDS, Inventory, Thing
from stoker.purge.selection import NOT_SELECTED
from stoker.stacks import view
from stoker.store.records import Phase, Progress


def _describe(thing: Thing, action: str, reason: str) -> Json:
    born = None if thing.born is None else timestamp(thing.born)
    shown = {"kind": thing.kind, "id": thing.id, "name": thing.name, "created_at": born}
    return shown | {"action": action, "reason": reason}


def _describe_stock(stock: Stock) -> Json:
    inventory = stock.inventory
    return {
        "project": {"id": stock.project.id, "name": stock.project.name},
        "unreachable": inventory.unreachable,
        "uncovered": inventory.uncovered,
    }


def _in_order(stock: Stock) -> list[Thing]:
    things = stock.inventory.things.values()
    return sorted(things, key=lambda thing: (KINDS.index(thing.kind), thing.name, thing.id))


def _show_things(console: Console, stock: Stock, fates: Mapping[Thing, tuple[str, str]]) -> None:
    """Each with a word for its fate, and the reason."""
    things = [each for each in _in_order(stock) if fates[each][1] != NOT_SELECTED]
    rows = [
        (
            fates[each][0],
            each.name + f" ({each.runner})" * bool(each.runner),
            each.id,
            "?" if each.born is None else shown_span(max(stock.taken_at - each.born, 0)),
            fates[each][1],
        )
        for each in things
    ]
    kind = ""
    for thing, text in zip(things, report.columns(rows), strict=True):
        if thing.kind != kind:
            kind = thing.kind
            report.line(
                console, f"{kind.capitalize()}s ({sum(t.kind == kind for t in things)})", "bold"
            )
        report.line(console, f"  {text}", "green" if thing in stock.kept else "red")
    if others := len(fates) - len(things):
        report.line(console, f"{others} more are not selected.", "dim")


def _show_gaps(console: Console, inventory: Inventory) -> None:
    for name, why in inventory.unreachable.items():
        report.prose(console, f"Not checked, as {name} cannot be read: {why}", "red")
    if inventory.uncovered:
        names = ", ".join(inventory.uncovered)
        report.prose(
            console, f"Not checked, as a purge does not cover these services: {names}", "yellow"
        )


def show_proposal(proposal: Proposal, *, as_result: bool, as_json: bool) -> None:
    stock, preview = proposal.stock, proposal.preview
    fates = {
        thing: ("keep", stock.kept[thing]) if thing in stock.kept else ("delete", "")
        for thing in _in_order(stock)
    }
    met = (
        each
        for each in preview.encounters
        if each.about.id not in stock.inventory.things or not each.verb
    )
    preview = replace(preview, encounters=[*met, *proposal.held])
    if as_json:
        objects = [_describe(thing, *fate) for thing, fate in fates.items()]
        more = {k: v for k, v in view.describe_preview(preview).items() if k != "changes"}
        report.print_json(_describe_stock(stock) | {"objects": objects} | more)
        return
    console = report.results() if as_result else report.errors()
    report.line(console, f"Project {stock.project.name} ({stock.project.id})", "bold")
    _show_things(console, stock, fates)
    plans.show_encounters(console, preview.encounters)
    for warning in preview.warnings:
        report.prose(console, f"Warning: {warning}", "yellow")
    _show_gaps(console, stock.inventory)
    report.line(console, f"Plan: {len(stock.going)} to delete, {len(stock.kept)} to keep.", "bold")


def _fates_of_the_rest(outcome: Outcome) -> dict[Thing, tuple[str, str]]:
    left = outcome.left
    reasons = {each.id: "it goes with its network" for each in left.inventory.of("subnet")}
    reasons |= {entry.cloud_id: entry.reason for entry in outcome.result.entries}
    return {
        thing: ("kept", left.kept[thing])
        if thing in left.kept
        else ("left", reasons.get(thing.id, "").partition(": ")[0] or "it is still there")
        for thing in _in_order(left)
    }


def _gone(outcome: Outcome) -> set[str]:
    """By id, with what went with a network."""
    gone = {each.cloud_id for each in outcome.result.entries if each.phase is Phase.GONE}
    networks = outcome.proposal.stock.inventory.of("network")
    return gone.union(*(each.holds for each in networks if each.id in gone))


def conclude(outcome: Outcome, *, as_json: bool) -> int:
    result, left, verdict = outcome.result, outcome.left, outcome.verdict
    fates, gone = _fates_of_the_rest(outcome), _gone(outcome)
    is_known = left is not outcome.proposal.stock
    deleted = [each for each in _in_order(outcome.proposal.stock) if each.id in gone]
    blockers = view.describe(result.owner, result.entries)["blockers"]
    blockers += [{"path": each.path, **asdict(each.about)} for each in outcome.proposal.held]
    if as_json:
        report.print_json(
            _describe_stock(left)
            | {"status": verdict.name, "blockers": blockers}
            | {"deleted": [_describe(thing, "deleted", "") for thing in deleted]}
            | {"left": [_describe(t, *fate) for t, fate in fates.items() if t.id not in gone]}
        )
    console = report.beside_json(as_json)
    tally = f"{len(deleted)} deleted, {len(left.kept)} kept"
    tally += f", {len(left.going)} left" * bool(left.going and is_known)
    waits = [each.path for each in result.entries if each.progress is Progress.WORKING]
    report.headline(console, verdict, f"Purge of {left.project.name}: {tally}.", waits)
    if is_known:
        if not fates:
            report.line(console, "A fresh inventory finds nothing.")
        _show_things(console, left, fates)
        _show_gaps(console, left.inventory)
    for entry in result.entries:
        if entry.progress is Progress.FAILED:
            report.prose(console, f"{entry.path} has failed: {entry.reason}", "red")
    report.show_blockers(console, blockers)
    return report.exit_code(verdict)
