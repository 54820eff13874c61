"""`stoker stack`: the group, `check` and `delete`."""

import sys
from typing import Any

import click

from stoker.cli import options
from stoker.cli.commands import (
    applying,
    from_heat,
    inspection,
    refactoring,
    revisions,
    stack_actions,
    takeover,
    templates,
    watching,
)


@click.group()
def stack() -> None:
    """Check templates, and plan, apply, inspect and delete stacks.

    \b
    Example:
      stoker stack apply web -t web.yaml --os-cloud mycloud
    """


@stack.command()
@options.stack_name
@options.writing
def check(name: str, **common: Any) -> None:
    """Report how the cloud has drifted from what was applied. It exits with 4 if it has.

    \b
    Example:
      stoker stack check web
    """
    from stoker.cli.output import plans
    from stoker.cli.session import Session
    from stoker.operations import stacks as operations

    session = Session(**common, only_reads=True)
    drift = session.run(lambda context: operations.check(context, name))
    plans.print_drift(name, drift, as_json=session.as_json)
    sys.exit(options.ExitCode.DRIFT if drift.changes or drift.additions else options.ExitCode.DONE)


@stack.command()
@options.stack_name
@click.option("--dry-run", is_flag=True, help="Show what would go, stay and block. Change nothing.")
@options.force
@click.option(
    "--keep",
    multiple=True,
    metavar="PATH",
    help="Leave this resource, and what it needs, in the cloud.",
)
@options.skip_signals
@options.project
@options.deleting
def delete(
    name: str,
    dry_run: bool,
    force: bool,
    keep: tuple[str, ...],
    skip_signals: bool,
    project: str | None,
    **common: Any,
) -> None:
    """Delete a stack and everything that it created, in whatever state that is.

    \b
    Example:
      stoker stack delete web --keep nodes/0/volume
    """
    from stoker.cli.output import plans
    from stoker.cli.session import Session
    from stoker.operations import projects
    from stoker.operations.stacks import STACKS
    from stoker.operations.types import Context, Preview, Result

    session = Session(**common, needs_key=False, only_reads=dry_run)

    async def carry_out(context: Context) -> Result:
        place = await projects.enter(context, STACKS.sort, name, project)
        terms: dict[str, Any] = {"keep": keep, "force": force, "skip_signals": skip_signals}
        return await STACKS.delete(*place, session.review, **terms)

    async def plan(context: Context) -> Preview:
        place = await projects.enter(context, STACKS.sort, name, project)
        return await STACKS.plan_delete(*place, keep=keep, force=force)

    if not dry_run:
        sys.exit(session.operate(carry_out))
    plans.print_preview(session.run(plan), name, as_json=session.as_json)


for _command in (
    applying.apply,
    applying.plan,
    refactoring.move,
    refactoring.forget,
    refactoring.protect,
    refactoring.unprotect,
    revisions.history,
    revisions.template,
    revisions.diff,
    templates.validate,
    templates.rehearse,
    takeover.generate,
    takeover.recover,
    watching.watch,
    stack_actions.snapshot,
    stack_actions.suspend,
    stack_actions.resume,
    stack_actions.hook,
    from_heat.rescue,
    from_heat.adopt,
    inspection.list_stacks,
    inspection.show,
    inspection.output,
    inspection.events,
    inspection.graph,
):
    stack.add_command(_command)
