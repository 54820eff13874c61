"""`stoker stack snapshot`, `suspend`, `resume` and `hook`."""

import sys
from typing import Any

import click

from stoker.cli import options


def _switch(name: str, action: str, common: dict[str, Any]) -> None:
    from stoker.cli.session import Session
    from stoker.operations import stack_actions

    (session := Session(**common)).begin()
    sys.exit(session.operate(lambda context: stack_actions.switch(context, name, action)))


@click.command()
@options.stack_name
@options.writing
def suspend(name: str, **common: Any) -> None:
    """Suspend a stack's servers and switch off its alarms. It takes no update until it is resumed.

    \b
    Example:
      stoker stack suspend web
    """
    _switch(name, "SUSPEND", common)


@click.command()
@options.stack_name
@options.writing
def resume(name: str, **common: Any) -> None:
    """Resume a stack that is suspended.

    \b
    Example:
      stoker stack resume web
    """
    _switch(name, "RESUME", common)


@click.group()
def snapshot() -> None:
    """Keep a stack's template and data, and go back to them.

    \b
    Example:
      stoker stack snapshot create web --name before-upgrade
    """


@snapshot.command("create")
@options.stack_name
@click.option("--name", "title", default="", metavar="NAME", help="A name for the snapshot.")
@options.writing
def create_snapshot(name: str, title: str, **common: Any) -> None:
    """Keep the template, an image of each server and a backup of each volume.

    \b
    Example:
      stoker stack snapshot create web --name before-upgrade
    """
    from stoker.cli.session import Session
    from stoker.operations import stack_actions

    (session := Session(**common)).begin()
    sys.exit(session.operate(lambda context: stack_actions.create_snapshot(context, name, title)))


@snapshot.command("list")
@options.stack_name
@options.reading
def list_snapshots(name: str, state: str, as_json: bool) -> None:
    """List a stack's snapshots.

    \b
    Example:
      stoker stack snapshot list web
    """
    from stoker.cli.output import report
    from stoker.operations import stack_actions
    from stoker.operations.stacks import STACKS
    from stoker.operations.state import read_state

    with read_state(state) as store:
        found = stack_actions.list_snapshots(store, STACKS.find(store, name))
    keys = ("id", "name", "creation_time", "status", "status_reason")
    report.listing(found, keys, f"Stack {name} has no snapshots.", as_json=as_json)


@snapshot.command("restore")
@options.stack_name
@click.argument("key", metavar="SNAPSHOT")
@click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
@options.deleting
def restore_snapshot(name: str, key: str, dry_run: bool, **common: Any) -> None:
    """Go back to a snapshot, by its id or name. What was written since is lost.

    \b
    Example:
      stoker stack snapshot restore web before-upgrade
    """
    from stoker.cli.output import plans
    from stoker.cli.session import Session
    from stoker.operations import stack_actions, stacks
    from stoker.operations.types import Context
    from stoker.stacks.proposal import StackRequest

    def request(context: Context) -> StackRequest:
        return stack_actions.restoring(context.store, stacks.STACKS.existing(context, name), key)

    session = Session(**common, only_reads=dry_run)
    if not dry_run:
        sys.exit(session.operate(lambda own: stacks.apply(own, request(own), session.review)))
    preview = session.run(lambda context: stacks.plan(context, request(context)))
    plans.print_preview(preview, name, as_json=session.as_json)


@snapshot.command("delete")
@options.stack_name
@click.argument("key", metavar="SNAPSHOT")
@options.deleting
def delete_snapshot(name: str, key: str, **common: Any) -> None:
    """Delete a snapshot, with its images and backups.

    \b
    Example:
      stoker stack snapshot delete web before-upgrade
    """
    from stoker.cli.output import report
    from stoker.cli.session import Session
    from stoker.operations import stack_actions
    from stoker.operations.stacks import STACKS
    from stoker.operations.types import Context, Result

    async def delete(context: Context) -> Result:
        shown = stack_actions.show_snapshot(context.store, STACKS.existing(context, name), key)
        for path, copy_id in shown["copies"].items():
            report.line(report.errors(), f"  - delete  the copy of {path}  {copy_id}", "red")
        session.confirm()
        session.begin()
        return await stack_actions.delete_snapshot(context, name, key)

    sys.exit((session := Session(**common)).operate(delete))


@click.group()
def hook() -> None:
    """See where a stack's hooks have paused it, and let it go on.

    \b
    Example:
      stoker stack hook clear web db
    """


@hook.command("list")
@options.stack_name
@options.reading
def list_hooks(name: str, state: str, as_json: bool) -> None:
    """List the hooks at which a stack is waiting.

    \b
    Example:
      stoker stack hook list web
    """
    from stoker.cli.output import report
    from stoker.operations import stack_actions
    from stoker.operations.stacks import STACKS
    from stoker.operations.state import read_state

    with read_state(state) as store:
        found = stack_actions.waiting_hooks(store, STACKS.find(store, name))
    report.listing(found, ("path", "hook"), f"Stack {name} waits at no hook.", as_json=as_json)


@hook.command("clear")
@options.stack_name
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--hook", "which", metavar="HOOK", help="Only this hook, such as pre-update.")
@options.reading
def clear_hooks(name: str, paths: tuple[str, ...], which: str, state: str, as_json: bool) -> None:
    """Let these resources go on, or with no path all that are waiting.

    \b
    Example:
      stoker stack hook clear web db
    """
    from stoker.cli.output import report
    from stoker.operations import stack_actions
    from stoker.operations.stacks import STACKS
    from stoker.operations.state import open_state

    with open_state(state, create=False) as store:
        found = stack_actions.clear_hooks(store, STACKS.find(store, name), paths, which)
    report.listing(found, ("path", "hook"), f"Stack {name} waits at no hook.", as_json=as_json)
