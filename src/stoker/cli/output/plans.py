"""What is printed of a plan, and of drift."""

import json
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from rich.console import Console
from rich.text import Text

from stoker.base.values import Unknown
from stoker.cli.options import printable
from stoker.cli.output import report
from stoker.operations.types import (
    Action,
    Change,
    Difference,
    Encounter,
    Ground,
    Preview,
    Violation,
)
from stoker.stacks import view

LONGEST_VALUE = 100
_ACTIONS = {
    Action.CREATE: ("+ create", "green"),
    Action.UPDATE: ("~ update", "cyan"),
    Action.REPLACE: ("± replace", "yellow"),
    Action.DELETE: ("- delete", "red"),
    Action.KEEP: ("= keep", "green"),
    Action.MOVE: ("> move", "cyan"),
    Action.IMPORT: ("< import", "green"),
    Action.READ: ("< read", "cyan"),
}
_REBUILD = ("! rebuild", "red")
_DRIFTS = {
    Action.CREATE: ("- gone", "red"),
    Action.REPLACE: ("! broken", "red"),
    Action.UPDATE: ("~ changed", "yellow"),
}


def print_preview(preview: Preview, name: str, *, as_json: bool) -> None:
    if as_json:
        report.print_json(view.describe_preview(preview))
    else:
        show_preview(console := report.results(), preview)
        if preview.violations:
            report.line(console, "Apply would refuse this plan:", "bold red")
            for text in violation_lines(name, preview.violations):
                report.line(console, text, "red")


def unprotect_advice(name: str, paths: Sequence[str]) -> str:
    words = ["stoker", "stack", "unprotect", name, *([] if "" in paths else paths)]
    return f"If that is meant, lift the protection first: {shlex.join(words)}"


def violation_lines(name: str, violations: Sequence[Violation]) -> Iterator[str]:
    """Each reason, and the ways to go on from it."""
    for each in violations[: report.MOST_LINES]:
        yield f"{each.reason}."
        if each.ground is Ground.RENAME:
            hint = f"metadata: {{stoker: {{moved_from: {each.path}}}}}"
            yield f"  To keep its data, add this to {each.other}: {hint}"
            yield f"  To lose its data, pass: --replace {shlex.quote(each.path)}"
        elif each.ground is Ground.LEFT_OUT:
            yield f"  Apply {each.other} too, or leave {each.path} out."
    if more := violations[report.MOST_LINES :]:
        yield f"And {len(more)} more like these."
    if protected := sorted({each.other for each in violations if each.ground is Ground.PROTECTED}):
        yield unprotect_advice(name, protected)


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
    added = f"{len(drift.additions)} added outside Stoker, which apply leaves unless it has --prune"
    found = [text for text, applies in ((verdict, count), (added, drift.additions)) if applies]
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
        fate = f"Stoker will {each.verb}" if each.verb else "it stays"
        sign = "-" if each.verb else "?"
        text = f"  {sign} {each.path}: {each.about}; it was added outside Stoker, and {fate}"
        report.prose(console, text, "red" if each.verb else "yellow")
    for output in preview.outputs:
        report.line(console, f"  ~ output  {_difference(output)}", "cyan")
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
    report.line(console, summary_of(preview), "bold")


def summary_of(preview: Preview) -> str:
    counts = Counter(_label(change, _ACTIONS) for change in preview.changes)
    order = (*_ACTIONS.values(), _REBUILD)
    parts = [f"{counts[each]} to {each[0].split()[1]}" for each in order if counts[each]]
    if preview.prune:
        parts.append(f"{len(preview.prune)} to prune")
    if (outputs := len(preview.outputs)) and not parts:
        parts.append(f"{outputs} output{'' if outputs == 1 else 's'} to change")
    summary = f"Plan: {', '.join(parts) or 'no changes'}."
    if losses := sum(change.loses_data for change in preview.changes):
        summary += f" {losses} will lose {'its' if losses == 1 else 'their'} data."
    return summary


def _label(change: Change, labels: dict[Action, tuple[str, str]]) -> tuple[str, str]:
    """The change's word and colour. An update that erases data must not read as a harmless one."""
    erases = labels is _ACTIONS and change.action is Action.UPDATE and change.loses_data
    return _REBUILD if erases else labels[change.action]


def _show(
    console: Console,
    preview: Preview,
    labels: dict[Action, tuple[str, str]],
    describe: Callable[[Difference], str],
) -> None:
    for warning in preview.warnings:
        report.prose(console, f"Warning: {warning}", "yellow")
    changes = sorted(preview.changes, key=lambda change: view.path_order(change.path))
    rows = [
        # The id of a link is just those of its two ends, which have their own lines.
        [
            _label(c, labels)[0],
            c.path,
            c.label or c.kind,
            c.id if len(c.id) <= report.UUID_LENGTH else "",
            _notes(c, is_plan=labels is _ACTIONS),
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
            yield f"  {text}\n", _label(change, labels)[1]
            for each in change.differences:
                yield f"      {printable(describe(each))}\n", ""
                yield from ((f"        {printable(t)}\n", report.diff_style(t)) for t in each.lines)

    if console.is_terminal:
        console.print(Text.assemble(*lines()), soft_wrap=True, end="")
    else:  # A plan may have many thousands.
        console.file.write("".join(text for text, _ in lines()))


def _notes(change: Change, *, is_plan: bool) -> str:
    says_more = change.reason.removesuffix(" changed") != ", ".join(
        sorted({each.name for each in change.differences})
    )
    notes = []
    if says_more and change.reason:
        notes.append(f"drift: {change.reason}" if change.drift and is_plan else change.reason)
    if is_plan and change.loses_data:
        notes.append("its data will be lost")
    elif is_plan and change.reboots:
        notes.append("it will reboot")
    return "; ".join(notes)


def _difference(difference: Difference) -> str:
    why = "forces replacement" if difference.forces else "drift" if difference.drift else ""
    values = "" if difference.lines else f" {_value(difference.old)} -> {_value(difference.new)}"
    return f"{difference.name}:{values}" + (f"  ({why})" if why else "")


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
