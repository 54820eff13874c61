"""`stoker migrate`."""

import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from stoker.cli import completion, options

_dry_run = click.option("--dry-run", is_flag=True, help="Say what cannot move, and change nothing.")

_projects = click.option(
    "--project", "projects", multiple=True, help="Only this project, by name or id."
)


@click.group()
def migrate() -> None:
    """Move all that a cloud's Heat, Senlin or Blazar has into Stoker.

    \b
    Example:
      stoker migrate heat --dry-run --os-cloud admin
    """


def _conclude(moves: list[Any], noun: str, *, as_json: bool) -> None:
    from stoker.cli.output import report
    from stoker.operations.moves import Fate

    if as_json:
        report.print_json(list(map(asdict, moves)))
    counts = Counter(each.fate for each in moves)
    told = ", ".join(f"{counts[fate]} {fate}" for fate in Fate if counts[fate])
    is_done = not (counts[Fate.CANNOT_MOVE] or counts[Fate.DIFFERS])
    style = "bold green" if is_done else "bold red"
    report.line(report.beside_json(as_json), f"{noun}: {told or 'none were found'}.", style)
    sys.exit(options.ExitCode.DONE if is_done else options.ExitCode.FAILED)


def _run(move_all: Any, noun: str, common: dict[str, Any], *, only_reads: bool) -> None:
    from stoker.cli.output import report
    from stoker.cli.session import Session
    from stoker.operations.types import Context

    session, moves = Session(**common, only_reads=only_reads), list[Any]()
    console = report.beside_json(session.as_json)

    async def work(context: Context) -> None:
        session.end_view()
        async for move in move_all(context.in_background()):
            moves.append(move)
            about = "/".join(filter(None, (move.project, move.name)))
            report.line(console, f"{about}: {move.fate}" + f": {move.reason}" * bool(move.reason))
            for warning in move.warnings:
                report.prose(console, f"  Warning: {warning}", "yellow")

    session.run(work, creates_state=not only_reads)
    _conclude(moves, noun, as_json=session.as_json)


@migrate.command()
@_projects
@click.option(
    "--heat-config",
    type=Path,
    metavar="FILE",
    shell_complete=completion.files,
    help="Heat's heat.conf, to read hidden parameters and trusts from its database.",
)
@options.signal_url
@_dry_run
@options.writing
def heat(
    projects: tuple[str, ...],
    heat_config: Path | None,
    signal_url: str | None,
    dry_run: bool,
    **common: Any,
) -> None:
    """Move Heat's stacks, with their ids. It changes nothing in the cloud but markers.

    \b
    Example:
      stoker migrate heat --heat-config /etc/heat/heat.conf --os-cloud admin
    """
    from stoker.operations import heat_move

    request = heat_move.MoveRequest(projects, heat_config, signal_url, dry_run)
    _run(lambda context: heat_move.move_all(context, request), "Stacks", common, only_reads=dry_run)


@migrate.command()
@_dry_run
@options.writing
def blazar(dry_run: bool, **common: Any) -> None:
    """Move Blazar's hosts and leases, with their ids. Stop blazar-manager straight afterwards.

    \b
    Example:
      stoker migrate blazar --os-cloud admin
    """
    from stoker.operations import blazar_move

    # Its dry run books the leases in a transaction that it then undoes.
    _run(lambda own: blazar_move.move_all(own, is_dry=dry_run), "Leases", common, only_reads=False)


@migrate.command()
@_projects
@_dry_run
@options.writing
def senlin(projects: tuple[str, ...], dry_run: bool, **common: Any) -> None:
    """Move Senlin's profiles, policies, clusters, nodes and receivers, with their ids.

    \b
    Example:
      stoker migrate senlin --os-cloud admin
    """
    from stoker.operations import senlin_move

    def move_all(context: Any) -> Any:
        return senlin_move.move_all(context, projects, is_dry=dry_run)

    _run(move_all, "Senlin's objects", common, only_reads=dry_run)
