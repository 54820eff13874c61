"""Commands that edit what a stack records: move, forget, protect and unprotect."""

import sys
from typing import TYPE_CHECKING, Any

import click

from stoker.base.errors import BadInput
from stoker.cli import completion, options

if TYPE_CHECKING:
    from stoker.cli.session import Session
    from stoker.operations.refactoring import Edited

_paths = click.argument("paths", nargs=-1, metavar="[PATH]...")


def _report(edited: "Edited", text: str, *, as_json: bool) -> None:
    from stoker.cli.output import report
    from stoker.stacks import view

    # A replacement that has not finished has two objects at one path.
    resources = [row for each in edited.entries for _, row in view.resources(edited.owner, [each])]
    if as_json:
        report.print_json(
            {"stack": edited.owner.name, "resources": resources, "warnings": edited.warnings}
        )
    else:
        report.show_resources(report.results(), resources, ("path", "type", "id"))
        report.prose(report.results(), text, "bold")
    for warning in edited.warnings:
        report.prose(report.errors(), f"Warning: {warning}. {report.RESUME}", "yellow")
    sys.exit(options.ExitCode.FAILED if edited.warnings else options.ExitCode.DONE)


@click.command()
@options.stack_name
@click.argument("path")
@click.argument("new_path")
@click.option(
    "--to",
    metavar="STACK",
    shell_complete=completion.stacks,
    help="Move it to this stack, which is created if there is none.",
)
@options.writing
def move(name: str, path: str, new_path: str, to: str | None, **common: Any) -> None:
    """Give a resource another path, or move it to another stack. Its object stays as it is.

    \b
    Example:
      stoker stack move shop db_data data --to storage
    """
    from stoker.cli.session import Session
    from stoker.operations import refactoring

    session = Session(**common)
    edited = session.run(lambda context: refactoring.move(context, name, path, new_path, to))
    where = f" in {'the new ' if edited.is_new else ''}stack {edited.owner.name}" if to else ""
    files = "both templates" if to else "the template"
    text = f"Moved {path} to {new_path}{where}. Change {files} to match before the next apply."
    _report(edited, text, as_json=session.as_json)


@click.command()
@options.stack_name
@_paths
@click.option("--force", is_flag=True, help="Do not contact the cloud. The markers then stay.")
@options.writing
def forget(name: str, paths: tuple[str, ...], force: bool, **common: Any) -> None:
    """Let go of some resources, or with no path of a whole stack. It deletes nothing.

    \b
    Example:
      stoker stack forget web old_volume
    """
    from stoker.cli.session import Session, ask, has_terminal
    from stoker.operations import inspection, refactoring
    from stoker.operations.state import read_state

    if paths and force:
        raise click.UsageError("--force is for forgetting a whole stack.")
    session = Session(**common, needs_key=bool(paths))
    with read_state(session.state) as store:
        inspection.events(store, name)  # An unknown name is refused before anything is asked.
    if not session.yes and has_terminal():
        ask(f"Stoker will no longer update or delete {', '.join(paths) or name}. Go ahead?")
    if not paths:
        sys.exit(_forget_stack(session, name, offline=force))
    edited = session.run(lambda context: refactoring.forget(context, name, paths))
    text = "Forgotten, and left in the cloud. If the template still has it, apply makes a new one."
    _report(edited, text, as_json=session.as_json)


def _forget_stack(session: "Session", name: str, *, offline: bool) -> int:
    from stoker.cli.output import report
    from stoker.cli.session import explaining_refusals
    from stoker.cloud.identity import CannotLogIn, NoCloudChosen
    from stoker.operations.stacks import STACKS
    from stoker.operations.state import open_state

    try:
        if not offline:
            return session.operate(lambda context: STACKS.forget(context, name))
    except NoCloudChosen:
        pass
    except CannotLogIn as error:
        raise BadInput(f"{error}\nTo forget the stack without the cloud, pass --force") from error
    with open_state(session.state) as store, explaining_refusals():
        result = session.runtime.run(STACKS.forget_offline(store, session.runtime.clock, name))
    return report.conclude(result, 0, session.as_json)


def _set_protection(
    name: str, paths: tuple[str, ...], state: str, as_json: bool, *, to: bool
) -> None:
    from stoker.cli.output import report
    from stoker.cli.session import current_runtime
    from stoker.operations import refactoring
    from stoker.operations.state import local_account, open_state
    from stoker.stacks import view

    runtime = current_runtime()
    with open_state(state) as store:
        owner = runtime.run(
            refactoring.set_protection(store, runtime.clock, local_account(), name, paths, to=to)
        )
    if as_json:
        report.print_json({"stack": owner.name, **view.describe_protection(owner)})
    else:
        text = f"Protected in stack {owner.name}: {report.protection(owner) or 'nothing'}."
        report.prose(report.results(), text, "bold")


@click.command()
@options.stack_name
@_paths
@options.reading
def protect(name: str, paths: tuple[str, ...], state: str, as_json: bool) -> None:
    """Forbid deleting, replacing or rebuilding these resources. With no path, it is all of them.

    \b
    Example:
      stoker stack protect shop db db_data
    """
    _set_protection(name, paths, state, as_json, to=True)


@click.command()
@options.stack_name
@_paths
@options.reading
def unprotect(name: str, paths: tuple[str, ...], state: str, as_json: bool) -> None:
    """Lift the protection of these resources. With no path, it is all of them.

    \b
    Example:
      stoker stack unprotect shop db
    """
    _set_protection(name, paths, state, as_json, to=False)
