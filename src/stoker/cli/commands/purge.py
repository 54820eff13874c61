"""`stoker purge`: parse, call, print."""

import re
import sys
from typing import Any

import click

from stoker.cli import options


def owner_id(ctx: click.Context, param: click.Parameter, text: str | None) -> str:
    if text is None:
        return ""
    if not re.fullmatch(r"[0-9a-f]{12,32}", bare := text.removeprefix("stoker:").replace("-", "")):
        raise click.BadParameter("give the id of a stack or cluster, or the 12 digits in a marker")
    return bare


SELECTORS = ("older_than", "only", "keep", "marked")
selectors = options.together(
    click.option("--older-than", type=options.Span(), help="Leave out what is younger: 12h, 7d."),
    click.option("--only", multiple=True, metavar="KIND", help="Leave out every other kind."),
    click.option(
        "--keep", multiple=True, metavar="KIND:GLOB", help="Leave out by name or id: volume:'db-*'."
    ),
    click.option(
        "--marked", callback=owner_id, metavar="OWNER_ID", help="Only one owner's objects."
    ),
)


@click.command()
@click.option("--dry-run", is_flag=True, help="Show the inventory and the plan. Delete nothing.")
@click.option("--project", help="Another than your own. It takes an admin.")
@selectors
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

    words = (given.pop(key) for key in SELECTORS)
    request = operations.PurgeRequest(project, operations.parse_selectors(*words), force)
    session = Session(**given, needs_key=False, only_reads=dry_run)

    def review(plan: operations.PurgePlan) -> None:
        purge_report.show_plan(plan, as_result=False, as_json=False)
        if plan.selection.going:
            session.confirm(lambda: ask_for_name("project", plan.project.name))
        session.begin()

    if dry_run:
        plan = session.run(lambda context: operations.plan(context, request))
        purge_report.show_plan(plan, as_result=True, as_json=session.as_json)
        is_complete = not plan.selection.inventory.unreachable
        sys.exit(options.ExitCode.DONE if is_complete else options.ExitCode.FAILED)
    done = session.run(
        lambda context: operations.purge(context, request, review), creates_state=True
    )
    sys.exit(purge_report.conclude(done, as_json=session.as_json))
