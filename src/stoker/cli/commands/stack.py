"""`stoker stack`: parse, call, print."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.cli import options
from stoker.cli.commands import from_heat, inspection, templates

if TYPE_CHECKING:
    from stoker.hot.bundle import Bundle
    from stoker.stacks.proposal import StackRequest


@click.group()
def stack() -> None:
    """Check templates, and plan, apply, inspect and delete stacks.

    \b
    Example:
      stoker stack apply web -t web.yaml --os-cloud mycloud
    """


def _bundle(
    name: str, state: str, template: Path | None, environments: Sequence[Path], parameters: Json
) -> "Bundle":
    """With no template, it is the one that the stack has, with the parameters that it has."""
    from stoker.hot.bundle import Bundle

    if template:
        return Bundle.read(template, environments, parameters)
    from stoker.stacks.proposal import STACKS
    from stoker.stacks.spec import StackSpec
    from stoker.store.store import Store

    with Store(state, create=False) as store:
        is_known = any(not each.deleted_at for each in store.owners(STACKS.sort, name))
        if not is_known:
            raise click.UsageError(f"There is no stack {name!r} yet, so give its template with -t.")
        if environments:
            raise click.UsageError("-e needs the template too: give it with -t.")
        return StackSpec.of(STACKS.find(store, name)).inputs.bundle.given(parameters)


def _request(name: str, given: dict[str, Any], *, insists: bool) -> "StackRequest":
    """It takes its own options out of `given`."""
    source = {key: given.pop(key) for key in ("template", "environments", "parameters")}
    url, skips = given.pop("signal_url"), given.pop("skip_signals")
    if url and skips:
        raise click.UsageError("--signal-url and --skip-signals do not go together")
    stack = templates.checked(name, _bundle(name, given["state"], **source)).stack
    if insists and stack.signal_users and not (url or skips):
        users = list(dict.fromkeys(stack.signal_users))
        some = ", ".join(users[:5] + ["..."] * (len(users) > 5))
        raise BadInput(
            f"these need an address that servers can reach: {some}\n"
            "Pass --signal-url with the address of a `stoker serve` on this state, "
            "or --skip-signals to wait for none"
        )
    from stoker.stacks.proposal import StackRequest

    return StackRequest(name, stack.bundle, url, skips, given.pop("rollback"))


@stack.command()
@options.stack_name
@options.template(required=False)
@click.option("--rollback", is_flag=True, help="On failure, go back to the last good state.")
@options.overrides
@options.signals
@options.deleting
def apply(name: str, take_over: bool, allow_duplicate: bool, **given: Any) -> None:
    """Create a stack, update it, or repair its drift. Without -t, it keeps its template.

    \b
    Example:
      stoker stack apply web -t web-tier.yaml --parameter count=3
    """
    request = _request(name, given, insists=True)

    from stoker.cli.session import Session
    from stoker.operations import stacks as operations

    session, overrides = Session(**given), operations.Overrides(take_over, allow_duplicate)
    sys.exit(
        session.operate(
            lambda context: operations.apply(context, request, session.review, overrides),
            creates_state=True,
        )
    )


@stack.command()
@options.stack_name
@options.template(required=False)
@click.option("--rollback", is_flag=True, help="Also list what a rollback would delete.")
# So that it takes whatever apply does.
@click.option("--take-over", "--allow-duplicate", is_flag=True, hidden=True, expose_value=False)
@options.signals
@options.writing
def plan(name: str, **given: Any) -> None:
    """Compare the template with the cloud, and show what apply would do. It changes nothing.

    \b
    Example:
      stoker stack plan web -t web-tier.yaml --parameter count=5
    """
    request = _request(name, given, insists=False)

    from stoker.cli.output import plans
    from stoker.cli.session import Session
    from stoker.operations import stacks as operations

    session = Session(**given)
    plans.print_preview(
        session.run(lambda context: operations.plan(context, request)), as_json=session.as_json
    )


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

    session = Session(**common)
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
@options.deleting
def delete(
    name: str, dry_run: bool, force: bool, keep: tuple[str, ...], skip_signals: bool, **common: Any
) -> None:
    """Delete a stack and everything that it created, in whatever state that is.

    \b
    Example:
      stoker stack delete web --keep nodes/0/volume
    """
    from stoker.cli.output import plans
    from stoker.cli.session import Session
    from stoker.stacks.proposal import STACKS

    session = Session(**common)
    if not dry_run:
        sys.exit(
            session.operate(
                lambda context: STACKS.delete(
                    context, name, session.review, keep=keep, force=force, skip_signals=skip_signals
                )
            )
        )
    preview = session.run(lambda context: STACKS.plan_delete(context, name, keep=keep, force=force))
    plans.print_preview(preview, as_json=session.as_json)


@stack.command()
@options.stack_name
@click.option(
    "--force", is_flag=True, help="Do not contact the cloud. Stoker's tags stay on the objects."
)
@options.writing
def forget(name: str, force: bool, **common: Any) -> None:
    """Stop managing a stack, and leave all its objects in the cloud.

    \b
    Example:
      stoker stack forget web
    """
    from stoker.cli.output import report
    from stoker.cli.session import Session, ask, has_terminal
    from stoker.cloud.identity import CannotLogIn, NoCloudChosen
    from stoker.stacks.proposal import STACKS
    from stoker.store.store import Store

    session = Session(**common)
    with Store(session.state, create=False) as store:
        owner = STACKS.find(store, name, deleted_too=True)
        if not session.yes and has_terminal():
            ask(f"Stoker will no longer be able to update or delete {owner.name}. Go ahead?")
        try:
            if not force:
                sys.exit(session.operate(lambda context: STACKS.forget(context, name)))
        except NoCloudChosen:
            pass
        except CannotLogIn as error:
            raise BadInput(
                f"{error}\nTo forget the stack without the cloud, pass --force"
            ) from error
        runtime = session.runtime
        result = runtime.run(STACKS.forget_offline(store, runtime.clock, name))
    report.conclude(result, 0, session.as_json)


for _command in (
    templates.validate,
    templates.rehearse,
    from_heat.rescue,
    from_heat.adopt,
    inspection.list_stacks,
    inspection.show,
    inspection.output,
    inspection.events,
    inspection.graph,
):
    stack.add_command(_command)
