"""Prints how a run ended and how a stack stands, and has the helpers that all reports use."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.text import Text

from stoker.base.errors import BadInput
from stoker.base.masking import MASK, Secrets
from stoker.base.values import Json
from stoker.cli.options import ExitCode, printable
from stoker.cli.output.progress import duration, is_shown, state_word
from stoker.operations.types import (
    Blocker,
    ClearedBy,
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
UUID_LENGTH = 36
RESUME = "To resume, run the same command again."
# Takes a result, the seconds that it took and whether to print JSON. It returns the exit code.
Conclusion = Callable[[Result, float, bool], int]
_EXIT_CODES = {
    Verdict.DONE: ExitCode.DONE,
    Verdict.BLOCKED: ExitCode.BLOCKED,
    Verdict.INTERRUPTED: ExitCode.INTERRUPTED,
}
_CUT_SHORT = {Verdict.TIMED_OUT: "timed out", Verdict.INTERRUPTED: "interrupted"}
_OPTION_HINTS: dict[str, str] = {
    ClearedBy.FORCE: "or have Stoker clear it: delete with --force",
    ClearedBy.ADMIN: "that takes an admin; or have Stoker do it: pass --admin-cloud NAME",
}
_TALLY_ORDER = (
    "created",
    "imported",
    "updated",
    "replaced",
    "deleted",
    "forgotten",
    "kept",
    "unchanged",
)
# The command that resumes each action of a stack. For any other it is `apply`.
_RESUMED_BY = {"DELETE": "delete", "ABANDON": "forget"}


def results() -> Console:
    return Console(highlight=False, markup=False, emoji=False)


def errors() -> Console:
    return Console(stderr=True, highlight=False, markup=False, emoji=False)


def beside_json(as_json: bool) -> Console:
    """The console for text. With `--json`, standard output holds only the JSON."""
    return errors() if as_json else results()


def exit_code(verdict: Verdict) -> ExitCode:
    return _EXIT_CODES.get(verdict, ExitCode.FAILED)


def line(console: Console, text: str = "", style: str = "") -> None:
    """Print without wrapping, so that commands can be copied and tables stay aligned."""
    console.print(Text(printable(text), style), soft_wrap=True)


def prose(console: Console, text: str, style: str = "") -> None:
    """Print wrapped between words on a terminal, and as one line in a log."""
    console.print(Text(printable(text), style), soft_wrap=not console.is_terminal)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def write_file(file: Path, text: str) -> None:
    try:
        with click.open_file(str(file), "w", encoding="utf-8", atomic=True) as stream:
            stream.write(text)
    except OSError as error:
        raise BadInput(f"cannot write {file}: {error.strerror}") from error


def print_text(text: str) -> None:
    """Print a user's text exactly, unless its control characters would reach a terminal."""
    if sys.stdout.isatty():
        text = "\n".join(map(printable, text.split("\n")))
    sys.stdout.write(text)


def diff_style(text: str) -> str:
    return {"+": "green", "-": "red", "@": "cyan"}.get(text[:1], "")


def status_of(owner: Owner) -> str:
    return f"{owner.status} (in part)" if owner.spec.options.is_partial else owner.status


def protection(owner: Owner) -> str:
    found = view.describe_protection(owner)
    protected = "everything" if "/" in found["protected"] else ", ".join(found["protected"])
    return (
        f"{protected}, except {', '.join(found['unprotected'])}"
        if found["unprotected"]
        else protected
    )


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
    """Secrets are masked, since this text often ends up in logs."""
    if outputs:
        hidden = Secrets(list(secrets))
        masked = f"{MASK} (secret; `stack output` prints it)"
        line(console)
        rows = (
            (key, masked if value == MASK or hidden.taint(value) else plain(value))
            for key, value in outputs.items()
        )
        table(console, ["OUTPUT", "VALUE"], rows)


def show_resources(console: Console, resources: list[Json], keys: Sequence[str]) -> None:
    if resources:
        heading = [key.removeprefix("status_").upper() for key in keys]
        table(console, heading, ([resource[key] for key in keys] for resource in resources))


def late_arrival(entry: Entry) -> Text:
    fate = "it is now deleted" if entry.phase is Phase.GONE else entry.reason
    text = f"{entry.kind} {entry.cloud_id} appeared after its create was given up: {fate}"
    return Text(printable(text), "yellow")


def conclude(result: Result, seconds: float, as_json: bool, *, show_secrets: bool = False) -> int:
    described = view.describe(result.owner, result.entries, show_secrets=show_secrets)
    if as_json:
        print_json(described)
    if not as_json or result.verdict is not Verdict.DONE or result.undoes:
        console = beside_json(as_json)
        closing_report(console, result, described, seconds, ())
        if advice := _advice(result):
            line(console)
            prose(console, advice)
    code = exit_code(result.verdict)
    return ExitCode.FAILED if result.undoes and code is ExitCode.DONE else code


def _advice(result: Result) -> str:
    """What the user can do about a run that did not finish."""
    match result.verdict:
        case Verdict.INTERRUPTED:
            return RESUME
        case Verdict.TIMED_OUT:
            return "To keep waiting, run the same command again, perhaps with a longer --timeout."
        case Verdict.BLOCKED:
            return "When the blockers are cleared, run the same command again."
        case Verdict.FAILED if result.owner.spec.options.is_removal:
            return "What is left is still recorded. Try again when the cause is fixed in the cloud."
        case Verdict.FAILED:
            return "Fix the cause, in the template or in the cloud, and then apply again."
    return ""


def nothing_to_do(owner: Owner) -> int:
    fate = "forgotten" if owner.status.action == "ABANDON" else "deleted"
    line(results(), f"{_noun(owner)} {owner.name} was already {fate}. There is nothing to do.")
    return ExitCode.DONE


def _noun(owner: Owner) -> str:
    return "Heat's stack" if owner.sort == "rescue" else owner.sort.title()


def _headline_style(verdict: Verdict) -> str:
    return "bold " + {Verdict.DONE: "green", Verdict.FAILED: "red"}.get(verdict, "yellow")


def _tally(entries: Sequence[Entry], revision: int) -> str:
    """Count the entries by what happened to them. What still needs attention comes last."""
    words = Counter(
        "imported"
        if e.is_adopted and e.revision == revision and state_word(e) in ("unchanged", "updated")
        else state_word(e)
        for e in entries
    )
    created, deleted = (
        {entry.path for entry in entries if state_word(entry) == word}
        for word in ("created", "deleted")
    )
    replaced = len(created & deleted)
    words.update(replaced=replaced, created=-replaced, deleted=-replaced)
    order = dict.fromkeys([*_TALLY_ORDER, *sorted(words)])
    return ", ".join(f"{words[word]} {word}" for word in order if words[word])


def _summary(result: Result, entries: Sequence[Entry], seconds: float) -> str:
    owner, tally = result.owner, _tally(entries, result.owner.revision)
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
    _list(
        console, "Not started because of that:", [e for e in entries if e.progress is Progress.HELD]
    )
    if verdict is Verdict.DONE:
        show_outputs(console, described["outputs"], secrets)


def headline(console: Console, verdict: Verdict, text: str, waits: Sequence[str]) -> None:
    """Print how a cluster, lease or host stands, and what a run cut short was waiting for."""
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
        "Protected": protection(owner),
    }
    show_facts(console, facts)
    if stalled:
        command = f"stoker stack {_RESUMED_BY.get(owner.status.action, 'apply')} {owner.name}"
        line(console, f"Nothing is working on it. To resume: {command}", "yellow")
    if described["resources"]:
        line(console)
    # A link's id joins those of its two ends, which have rows of their own.
    rows = [
        row | {"id": ""} if len(row["id"] or "") > UUID_LENGTH else row
        for row in described["resources"]
    ]
    show_resources(console, rows, ("path", "type", "status", "id", "status_reason"))
    show_blockers(console, described["blockers"])
    show_outputs(console, described["outputs"], ())
