"""What is printed of a purge. The JSON's shapes are public."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from itertools import groupby
from typing import NamedTuple

from rich.console import Console

from stoker.base.times import shown_span, timestamp
from stoker.base.values import Json
from stoker.cli.output import plans, report
from stoker.operations.purge import KINDS, Candidate, PurgePlan, PurgeResult, Selection
from stoker.operations.types import Progress
from stoker.stacks import view


class _Status(NamedTuple):
    action: str
    reason: str = ""


def _in_order(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda each: (KINDS.index(each.kind), each.name, each.id))


def _describe(statuses: Mapping[Candidate, _Status]) -> list[Json]:
    return [
        {"kind": each.kind, "id": each.id, "name": each.name}
        | {"created_at": None if each.created_at is None else timestamp(each.created_at)}
        | statuses[each]._asdict()
        for each in _in_order(statuses)
    ]


def _describe_scope(plan: PurgePlan, latest: Selection) -> Json:
    return {
        "project": {"id": plan.project.id, "name": plan.project.name},
        "unreachable": _unreachable(plan, latest),
        "uncovered": latest.inventory.uncovered,
    }


def _unreachable(plan: PurgePlan, latest: Selection) -> dict[str, str]:
    return plan.selection.inventory.unreachable | latest.inventory.unreachable


def _show_objects(
    console: Console, selection: Selection, statuses: Mapping[Candidate, _Status]
) -> None:
    shown = _in_order(statuses.keys() - selection.unselected)
    rows = [
        (
            statuses[each].action,
            f"{each.name} ({each.managed_by})" if each.managed_by else each.name,
            each.id,
            _age(each, selection),
            statuses[each].reason,
        )
        for each in shown
    ]
    lines = dict(zip(shown, report.columns(rows), strict=True))
    for kind, group in groupby(shown, lambda each: each.kind):
        of_kind = list(group)
        plural = f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}s"
        report.line(console, f"{plural[0].upper()}{plural[1:]} ({len(of_kind)})", "bold")
        for each in of_kind:
            report.line(console, f"  {lines[each]}", "green" if each in selection.kept else "red")
    if selection.unselected:
        report.line(console, f"{len(selection.unselected)} more are not selected.", "dim")


def _age(candidate: Candidate, selection: Selection) -> str:
    created_at = candidate.created_at
    return "?" if created_at is None else shown_span(max(selection.taken_at - created_at, 0))


def _show_gaps(console: Console, plan: PurgePlan, latest: Selection) -> None:
    for name, why in _unreachable(plan, latest).items():
        text = f"Not checked, as {name} cannot be read: {why}. What its objects may need is kept."
        report.prose(console, text, "red")
    if names := ", ".join(latest.inventory.uncovered):
        text = f"Not checked, as a purge does not cover these services: {names}"
        report.prose(console, text, "yellow")


def show_plan(plan: PurgePlan, *, as_result: bool, as_json: bool) -> None:
    selection = plan.selection
    statuses = dict.fromkeys(selection.going, _Status("delete"))
    statuses |= {each: _Status("keep", why) for each, why in selection.kept.items()}
    listed = {each.id for each in statuses}
    unlisted = (e for e in plan.preview.encounters if e.about.id not in listed or not e.verb)
    preview = replace(plan.preview, encounters=[*unlisted, *plan.neighbours])
    if as_json:
        more = {k: v for k, v in view.describe_preview(preview).items() if k != "changes"}
        report.print_json(
            _describe_scope(plan, selection) | {"objects": _describe(statuses)} | more
        )
        return
    console = report.results() if as_result else report.errors()
    report.line(console, f"Project {plan.project.name} ({plan.project.id})", "bold")
    _show_objects(console, selection, statuses)
    plans.show_encounters(console, preview.encounters)
    for warning in preview.warnings:
        report.prose(console, f"Warning: {warning}", "yellow")
    _show_gaps(console, plan, selection)
    tally = f"{len(selection.going)} to delete, {len(selection.kept)} to keep"
    report.line(console, f"Plan: {tally}.", "bold")


def _remaining(result: PurgeResult, latest: Selection) -> dict[Candidate, _Status]:
    reasons = {c.id: f"it goes with its {e.kind}" for e in latest.going for c in e.contents}
    reasons |= {entry.cloud_id: entry.reason.partition(": ")[0] for entry in result.run.entries}
    statuses = {each: _Status("kept", why) for each, why in latest.kept.items()}
    gone = set() if result.left else set(result.deleted)
    for each in set(latest.going) - gone:
        statuses[each] = _Status("left", reasons.get(each.id) or "it is still there")
    return statuses


def conclude(result: PurgeResult, *, as_json: bool) -> int:
    plan, run, deleted = result.plan, result.run, result.deleted
    latest = result.left or plan.selection
    remaining = _remaining(result, latest)
    blockers = view.describe(run.owner, run.entries)["blockers"]
    blockers += [{"path": each.path, **asdict(each.about)} for each in plan.neighbours]
    if as_json:
        report.print_json(
            _describe_scope(plan, latest)
            | {"status": result.verdict.name, "blockers": blockers}
            | {"deleted": _describe(dict.fromkeys(deleted, _Status("deleted")))}
            | {"left": _describe(remaining)}
        )
    console = report.beside_json(as_json)
    tally = f"{len(deleted)} deleted, {len(latest.kept)} kept"
    if result.left and latest.going:
        tally += f", {len(latest.going)} left"
    waits = [each.path for each in run.entries if each.progress is Progress.WORKING]
    report.headline(console, result.verdict, f"Purge of {plan.project.name}: {tally}.", waits)
    if result.left:
        if not remaining and not latest.inventory.unreachable:
            report.line(console, "A fresh inventory finds nothing.")
        _show_objects(console, latest, remaining)
        _show_gaps(console, plan, latest)
    for entry in run.entries:
        if entry.progress is Progress.FAILED:
            report.prose(console, f"{entry.path} has failed: {entry.reason}", "red")
    report.show_blockers(console, blockers)
    return report.exit_code(result.verdict)
