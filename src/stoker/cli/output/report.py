"""What is printed after a run, and of a stack as it stands."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
from rich.console import Console
from rich.text import Text

from stoker.base.masking import MASK, Secrets
from stoker.base.values import Json
from stoker.cli.options import ExitCode, printable
from stoker.cli.output.progress import duration, is_shown, state_word
from stoker.operations.types import (
    Blocker,
    Entry,
    Event,
    Owner,
    Phase,
    Progress,
    Result,
    Verdict,
    abridged,
)
from stoker.stacks import view

MOST_LINES = 20
# Prints how a run has ended after so many seconds, as JSON or not, and gives the exit code.
Conclusion = Callable[[Result, float, bool], int]
_EXIT_CODES = {
    Verdict.DONE: ExitCode.DONE,
    Verdict.BLOCKED: ExitCode.BLOCKED,
    Verdict.INTERRUPTED: ExitCode.INTERRUPTED,
}
_CUT_SHORT = {Verdict.TIMED_OUT: "timed out", Verdict.INTERRUPTED: "interrupted"}
_OPTION_HINTS = {
    "force": "or, in a delete, have Stoker clear it: --force",
    "admin-cloud": "that takes an admin; or have Stoker do it: --admin-cloud NAME",
}


def results() -> Console:
    return Console(highlight=False, markup=False, emoji=False)


def errors() -> Console:
    return Console(stderr=True, highlight=False, markup=False, emoji=False)


def beside_json(as_json: bool) -> Console:
    """Where words go: JSON has standard output to itself."""
    return errors() if as_json else results()


def exit_code(verdict: Verdict) -> ExitCode:
    return _EXIT_CODES.get(verdict, ExitCode.FAILED)


def line(console: Console, text: str = "", style: str = "") -> None:
    """Never wrapped, so that commands can be copied and tables stay straight."""
    console.print(Text(printable(text), style), soft_wrap=True)


def prose(console: Console, text: str, style: str = "") -> None:
    """Wrapped between words on a terminal. In a log it stays one line."""
    console.print(Text(printable(text), style), soft_wrap=not console.is_terminal)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def columns(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[printable("" if cell is None else cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def table(console: Console, heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    first, *rest = columns([heading, *rows])
    line(console, first, "bold")
    console.file.write("".join(f"{text}\n" for text in rest))


def plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def show_blockers(console: Console, blockers: Sequence[Json]) -> None:
    for each in blockers:
        about = Blocker(**{name: value for name, value in each.items() if name != "path"})
        line(console)
        prose(console, f"{each['path']} is blocked: {about}", "yellow")
        line(console, f"    clear it with: {about.command}")
        if about.cleared_by:
            line(console, f"    {_OPTION_HINTS[about.cleared_by]}", "dim")


def show_outputs(console: Console, outputs: Json, secrets: Iterable[str]) -> None:
    """This ends up in logs, so a secret is shown only to one who asks for it."""
    if outputs:
        hidden = Secrets(list(secrets))
        masked = f"{MASK} (holds a secret; --json shows it)"
        line(console)
        rows = (
            (key, masked if hidden.taint(value) else plain(value)) for key, value in outputs.items()
        )
        table(console, ["OUTPUT", "VALUE"], rows)


def show_resources(console: Console, resources: list[Json], keys: Sequence[str]) -> None:
    if resources:
        heading = [key.removeprefix("status_").upper() for key in keys]
        table(console, heading, ([resource[key] for key in keys] for resource in resources))


def late_arrival(entry: Entry) -> Text:
    fate = "it is now deleted" if entry.phase is Phase.GONE else entry.reason
    text = f"{entry.kind} {entry.cloud_id} appeared after its owner was deleted: {fate}"
    return Text(printable(text), "yellow")


def conclude(result: Result, seconds: float, as_json: bool) -> int:
    described = view.describe(result.owner, result.entries)
    if as_json:
        print_json(described)
    if not as_json or result.verdict is not Verdict.DONE or result.undoes:
        console = beside_json(as_json)
        closing_report(console, result, described, seconds, result.owner.spec.secrets)
        if result.verdict not in (Verdict.DONE, Verdict.SUPERSEDED):
            line(console)
            then = (
                "Clear the way, then run" if result.verdict is Verdict.BLOCKED else "To go on, run"
            )
            line(console, f"{then} the same command again.")
    code = exit_code(result.verdict)
    return ExitCode.FAILED if result.undoes and code is ExitCode.DONE else code


def _noun(owner: Owner) -> str:
    return "Heat's stack" if owner.sort == "rescue" else owner.sort.title()


def _headline_style(verdict: Verdict) -> str:
    return "bold " + {Verdict.DONE: "green", Verdict.FAILED: "red"}.get(verdict, "yellow")


def _summary(result: Result, entries: Sequence[Entry], seconds: float) -> str:
    owner = result.owner
    # A record, such as a value, has nothing in the cloud that could be kept.
    renamed = {"deleted": "forgotten"} if owner.status.action == "ABANDON" else {}
    words = Counter(renamed.get(word, word) for word in map(state_word, entries))
    tally = ", ".join(f"{count} {word}" for word, count in words.items())
    cut_short = _CUT_SHORT.get(result.verdict)
    status = f"{owner.status}, {cut_short}" if cut_short else owner.status
    summary = f"{_noun(owner)} {owner.name}: {status} after {duration(seconds)}"
    return f"{summary} ({tally})." if tally else f"{summary}."


def closing_report(
    console: Console, result: Result, described: Json, seconds: float, secrets: Iterable[str]
) -> None:
    owner, verdict = result.owner, result.verdict
    if verdict is Verdict.SUPERSEDED:
        line(
            console,
            f"{_noun(owner)} {owner.name}: a later command has taken over.",
            "bold yellow",
        )
        return
    entries = sorted(filter(is_shown, result.entries), key=lambda e: view.path_order(e.path))
    line(console, _summary(result, entries, seconds), _headline_style(verdict))
    if result.undoes:
        prose(console, f"It was rolled back because of this: {result.undoes}", "red")
    failed = [entry for entry in entries if entry.progress is Progress.FAILED]
    if owner.status_reason and verdict in (Verdict.DONE, Verdict.FAILED) and not failed:
        line(console, owner.status_reason)
    _list(console, "Kept:", [e for e in entries if e.phase is Phase.KEPT])
    _list(console, "Failed:", failed)
    if verdict is Verdict.TIMED_OUT:
        _list(console, "Still waiting for:", [e for e in entries if e.progress is Progress.WORKING])
    show_blockers(console, described["blockers"])
    _list(console, "Held up by that:", [e for e in entries if e.progress is Progress.HELD])
    if verdict is Verdict.DONE:
        show_outputs(console, described["outputs"], secrets)


def headline(console: Console, verdict: Verdict, text: str, waits: Sequence[str]) -> None:
    """For an owner that works in parts: how it stands, and what was still awaited."""
    line(console, text, _headline_style(verdict))
    if verdict is Verdict.SUPERSEDED:
        line(console, "A later command has taken over.")
    elif verdict in _CUT_SHORT:
        prose(console, f"{_CUT_SHORT[verdict].capitalize()} while waiting for {abridged(waits)}.")


def listing(found: list[Json], keys: Sequence[str], if_none: str, *, as_json: bool) -> None:
    if as_json:
        print_json(found)
    elif found:
        table(results(), [key.upper() for key in keys], ([each[k] for k in keys] for each in found))
    else:
        line(errors(), if_none)


def show_facts(console: Console, facts: dict[str, object]) -> None:
    for text in columns([(name, value) for name, value in facts.items() if value]):
        line(console, text)


def show_events(events: Iterable[Event], noun: str, *, as_json: bool) -> None:
    found = [view.describe_event(event) for event in events]
    if as_json:
        print_json(found)
    else:
        rows = (
            (e["time"], e["path"] or f"({noun})", e["status"], e["status_reason"]) for e in found
        )
        table(results(), ["TIME", "PATH", "STATUS", "REASON"], rows)


def _list(console: Console, title: str, entries: Sequence[Entry]) -> None:
    if not entries:
        return
    line(console)
    line(console, title, "bold")
    for text in columns([(e.path, e.kind, e.cloud_id, e.reason) for e in entries[:MOST_LINES]]):
        line(console, f"  {text}")
    if len(entries) > MOST_LINES:
        line(console, f"  and {len(entries) - MOST_LINES} more: see its events")


def show_stack(owner: Owner, described: Json, *, stalled: bool) -> None:
    console = results()
    facts: dict[str, object] = {
        "Stack": f"{owner.name} ({owner.id})",
        "Status": owner.status,
        "Project": f"{owner.project_name} ({owner.project_id}) in {owner.region}",
        "Updated": described["updated_at"],
        "Reason": owner.status_reason,
    }
    show_facts(console, facts)
    if stalled:
        line(console, "Nothing is working on it. Run the last command again to resume.", "yellow")
    if described["resources"]:
        line(console)
    show_resources(
        console, described["resources"], ("path", "type", "status", "id", "status_reason")
    )
    show_blockers(console, described["blockers"])
    show_outputs(console, described["outputs"], owner.spec.secrets)
