"""What is printed of a plan, and of drift."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from rich.console import Console
from rich.text import Text

from stoker.base.values import Unknown
from stoker.cli.options import printable
from stoker.cli.output import report
from stoker.engine.model.preview import Action, Change, Difference, Encounter, Preview
from stoker.stacks import view

LONGEST_VALUE = 100
_ACTIONS = {
    Action.CREATE: ("+ create", "green"),
    Action.UPDATE: ("~ update", "cyan"),
    Action.REPLACE: ("± replace", "yellow"),
    Action.DELETE: ("- delete", "red"),
    Action.KEEP: ("= keep", "green"),
}
_REBUILD = ("! rebuild", "red")
_DRIFTS = {
    Action.CREATE: ("- gone", "red"),
    Action.REPLACE: ("! broken", "red"),
    Action.UPDATE: ("~ changed", "yellow"),
}


def print_preview(preview: Preview, *, as_json: bool) -> None:
    if as_json:
        report.print_json(view.describe_preview(preview))
    else:
        show_preview(report.results(), preview)


def print_drift(name: str, drift: Preview, *, as_json: bool) -> None:
    if as_json:
        report.print_json(view.describe_drift(name, drift))
        return
    console, count = report.results(), len(drift.changes)
    _show(
        console,
        drift,
        _DRIFTS,
        lambda d: f"{d.name}: is {_value(d.old)}, should be {_value(d.new)}",
    )
    for each in drift.additions:
        report.prose(console, f"  + added  {each.path}: {each.about}", "yellow")
        report.line(console, f"      remove it with: {each.about.command}")
    verb = "has" if count == 1 else "have"
    verdict = f"{count} of its objects {verb} drifted. To put that right, apply it again"
    added = f"{len(drift.additions)} added outside Stoker, which apply leaves"
    found = [verdict] * bool(count) + [added] * bool(drift.additions)
    report.line(console, f"Stack {name}: {'. '.join(found) or 'no drift'}.", "bold")


def show_encounters(console: Console, encounters: Sequence[Encounter]) -> None:
    for encounter in encounters:
        if encounter.verb:
            why = ", because of --force" if encounter.forced else ""
            text = f"  ! {encounter.path}: {encounter.about}; Stoker will {encounter.verb}{why}"
        else:
            text = f"  ■ {encounter.path} will be blocked: {encounter.about}"
        report.prose(console, text, "red" if encounter.forced else "yellow")


def show_preview(console: Console, preview: Preview) -> None:
    _show(console, preview, _ACTIONS, _difference)
    show_encounters(console, preview.encounters)
    for each in preview.additions:
        text = f"  ? {each.path}: {each.about}; it was added outside Stoker, and stays"
        report.prose(console, text, "yellow")
    if preview.rollback_deletes:
        report.line(
            console, "If it fails, the rollback will also delete these from earlier attempts:"
        )
        _show(
            console,
            Preview([replace(c, action=Action.DELETE) for c in preview.rollback_deletes]),
            _ACTIONS,
            _difference,
        )
    for note in preview.notes:
        report.prose(console, f"  {note}", "dim")
    counts = Counter(_label(change, _ACTIONS) for change in preview.changes)
    order = (*_ACTIONS.values(), _REBUILD)
    tally = ", ".join(f"{counts[each]} to {each[0].split()[1]}" for each in order if counts[each])
    summary = f"Plan: {tally or 'no changes'}."
    if losses := sum(change.loses_data for change in preview.changes):
        summary += f" {losses} will lose {'its' if losses == 1 else 'their'} data."
    report.line(console, summary, "bold")


def _label(change: Change, labels: dict[Action, tuple[str, str]]) -> tuple[str, str]:
    """The change's word and colour. An update that erases data must not read as a harmless one."""
    erases = labels is _ACTIONS and change.action is Action.UPDATE and change.loses_data
    return _REBUILD if erases else labels[change.action]


def _show(
    console: Console,
    preview: Preview,
    looks: dict[Action, tuple[str, str]],
    describe: Callable[[Difference], str],
) -> None:
    for warning in preview.warnings:
        report.prose(console, f"Warning: {warning}", "yellow")
    changes = sorted(preview.changes, key=lambda change: view.path_order(change.path))
    rows = [
        # The id of a link is just those of its two ends, which have their own lines.
        [
            _label(c, looks)[0],
            c.path,
            c.label or c.kind,
            c.id * (len(c.id) <= 36),
            _notes(c, is_plan=looks is _ACTIONS),
        ]
        for c in changes
    ]
    is_wide = (
        console.is_terminal and max(map(len, report.columns(rows)), default=0) + 2 > console.width
    )
    if is_wide or not any(row[3] for row in rows):
        rows = [[action, path, sort, notes] for action, path, sort, _, notes in rows]

    def lines() -> Iterator[tuple[str, str]]:
        for change, text in zip(changes, report.columns(rows), strict=True):
            yield f"  {text}\n", _label(change, looks)[1]
            yield from ((f"      {printable(describe(each))}\n", "") for each in change.differences)

    if console.is_terminal:
        console.print(Text.assemble(*lines()), soft_wrap=True, end="")
    else:  # A plan may have many thousands.
        console.file.write("".join(text for text, _ in lines()))


def _notes(change: Change, *, is_plan: bool) -> str:
    says_more = change.reason.removesuffix(" changed") != ", ".join(
        sorted({each.name for each in change.differences})
    )
    notes = [change.reason * says_more, "its data will be lost" * (change.loses_data and is_plan)]
    return "drift: " * (change.drift and is_plan and bool(notes[0])) + "; ".join(
        filter(None, notes)
    )


def _difference(difference: Difference) -> str:
    why = "forces replacement" if difference.forces else "drift" if difference.drift else ""
    return (
        f"{difference.name}: {_value(difference.old)} -> {_value(difference.new)}"
        + f"  ({why})" * bool(why)
    )


def _value(value: Any) -> str:
    def written(part: Any) -> str:
        if isinstance(part, dict):
            return "{" + ", ".join(f"{key}: {written(each)}" for key, each in part.items()) + "}"
        if isinstance(part, list):
            return "[" + ", ".join(map(written, part)) + "]"
        if isinstance(part, str) and ("\n" in part.strip() or len(part) > LONGEST_VALUE):
            return f"({len(part):,} characters of text)"
        return (
            "(known after apply)"
            if isinstance(part, Unknown)
            else json.dumps(part, ensure_ascii=False)
        )

    text = "(none)" if value is None else written(value)
    return text if len(text) <= 3 * LONGEST_VALUE else text[: 3 * LONGEST_VALUE] + "..."
