"""`stoker purge`: parse, call, print."""

import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from stoker.cli import options

if TYPE_CHECKING:
    from stoker.engine.run.context import Context
    from stoker.operations.purge import Outcome, Proposal
    from stoker.purge.selection import Selectors


def _owner_id(ctx: click.Context, param: click.Parameter, text: str | None) -> str:
    if text is None:
        return ""
    if not re.fullmatch(r"[0-9a-f]{12,32}", bare := text.removeprefix("stoker:").replace("-", "")):
        raise click.BadParameter("give the id of a stack or cluster, or the 12 digits in a marker")
    return bare


def _selectors(
    older_than: float | None, only: Sequence[str], keep: Sequence[str], marked: str
) -> "Selectors":
    from stoker.purge.candidates import kind_named
    from stoker.purge.selection import Selectors

    patterns = [each.partition(":") for each in keep]
    if not all(pattern for _, _, pattern in patterns):
        raise click.UsageError("write --keep as KIND:GLOB, such as 'volume:db-*' or 'image:*'")
    kept = tuple((kind_named(kind), pattern) for kind, _, pattern in patterns)
    kinds = tuple(kind_named(kind) for each in only for kind in each.split(","))
    return Selectors(older_than, kinds, kept, marked)


@click.command()
@click.option("--dry-run", is_flag=True, help="Show the inventory and the plan. Delete nothing.")
@click.option("--project", help="Another than your own. It takes an admin.")
@click.option("--older-than", type=options.Span(), help="Keep what is younger: 12h, 7d.")
@click.option("--only", multiple=True, metavar="KIND", help="Delete nothing of any other kind.")
@click.option("--keep", multiple=True, metavar="KIND:GLOB", help="By name or id: volume:'db-*'.")
@click.option("--marked", callback=_owner_id, metavar="OWNER_ID", help="Only one owner's objects.")
@options.force
@options.deleting
def purge(dry_run: bool, project: str | None, force: bool, **given: Any) -> None:
    """Delete all that a project holds. What is tagged `keep` stays, with all that it needs.

    \b
    Example:
      stoker purge --older-than 7d --keep 'volume:db-*' --dry-run
    """
    from stoker.cli.output import purge_report
    from stoker.cli.session import Session, ask_for_name
    from stoker.operations import purge as operations

    selectors = _selectors(*(given.pop(key) for key in ("older_than", "only", "keep", "marked")))
    session = Session(**given)

    def review(proposal: "Proposal") -> None:
        purge_report.show_proposal(proposal, as_result=False, as_json=False)
        if proposal.stock.going:
            session.confirm(lambda: ask_for_name("project", proposal.stock.project.name))
        session.begin()

    async def work(context: "Context") -> "Proposal | Outcome":
        context, target = await operations.aim(context, project)
        if dry_run:
            return await operations.propose(context, target, selectors, force=force)
        return await operations.purge(context, target, selectors, review, force=force)

    done = session.run(work, creates_state=not dry_run)
    if isinstance(done, operations.Outcome):
        sys.exit(purge_report.conclude(done, as_json=session.as_json))
    purge_report.show_proposal(done, as_result=True, as_json=session.as_json)
    sys.exit(options.ExitCode.FAILED if done.stock.inventory.unreachable else options.ExitCode.DONE)
