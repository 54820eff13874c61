"""`stoker stack`: parse, call, print."""

import sys
from pathlib import Path
from typing import Any

import click

from stoker.cli import options
from stoker.errors import BadInput, suggestion


@click.group()
def stack() -> None:
    """Apply, inspect and delete stacks.

    \b
    Example:
      stoker stack apply web -t web.yaml --os-cloud mycloud
    """


def _parameters(
    ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    parts = [pair.partition("=") for pair in pairs]
    if not all(name and equals for name, equals, _ in parts):
        raise click.BadParameter("each must be written KEY=VALUE")
    return {name: value for name, _, value in parts}


@stack.command()
@click.argument("name")
@click.option(
    "-t", "--template", type=Path, required=True, metavar="FILE", help="The HOT template."
)
@click.option(
    "-e",
    "--environment",
    "environments",
    type=Path,
    multiple=True,
    metavar="FILE",
    help="An environment file. Later ones win.",
)
@click.option(
    "--parameter",
    "parameters",
    multiple=True,
    callback=_parameters,
    metavar="KEY=VALUE",
    help="A parameter's value. It wins over environment files.",
)
@click.option("--rollback", is_flag=True, help="On failure, go back to the last good state.")
@options.deleting
def apply(
    name: str,
    template: Path,
    environments: tuple[Path, ...],
    parameters: dict[str, str],
    rollback: bool,
    **common: Any,
) -> None:
    """Create a stack, update it, or repair its drift.

    \b
    Example:
      stoker stack apply web -t web-tier.yaml --parameter count=3
    """
    from stoker.cli.session import Session
    from stoker.hot.bundle import Bundle
    from stoker.stacks import operations

    bundle = Bundle.read(template, environments, parameters)
    operations.validate(name, bundle)
    session = Session(**common)
    sys.exit(
        session.operate(
            lambda context: operations.apply(
                context, name, bundle, session.review, rollback=rollback
            ),
            creates_state=True,
        )
    )


@stack.command()
@click.argument("name")
@click.option("--dry-run", is_flag=True, help="Show what would go, stay and block. Change nothing.")
@click.option("--force", is_flag=True, help="Also clear the listed blockers in this project.")
@click.option(
    "--keep",
    multiple=True,
    metavar="PATH",
    help="Leave this resource, and what it needs, in the cloud.",
)
@options.deleting
def delete(name: str, dry_run: bool, force: bool, keep: tuple[str, ...], **common: Any) -> None:
    """Delete a stack, whatever has happened to it.

    \b
    Example:
      stoker stack delete web --keep nodes/0/volume
    """
    from stoker.cli import report
    from stoker.cli.session import Session
    from stoker.stacks import operations, view

    session = Session(**common)
    if not dry_run:
        sys.exit(
            session.operate(
                lambda context: operations.delete(
                    context, name, session.review, keep=keep, force=force
                )
            )
        )
    preview = session.run(
        lambda context: operations.plan_delete(context, name, keep=keep, force=force)
    )
    if session.as_json:
        report.print_json(view.describe_preview(preview))
    else:
        report.show_preview(report.results(), preview)


@stack.command()
@click.argument("name")
@click.option("--force", is_flag=True, help="Do not contact the cloud. The markers then stay.")
@options.writing
def forget(name: str, force: bool, **common: Any) -> None:
    """Let go of everything in a stack, and delete nothing.

    \b
    Example:
      stoker stack forget web
    """
    from stoker.cli import report
    from stoker.cli.session import Session, ask
    from stoker.cloud.identity import CannotLogIn, NoCloudChosen
    from stoker.stacks import operations
    from stoker.store.store import Store

    session = Session(**common)
    with Store(session.state, create=False) as store:
        owner = operations.find(store, name, deleted_too=True)
        if not session.yes and sys.stdin and sys.stdin.isatty():
            ask(f"Stoker will no longer be able to update or delete {owner.name}. Go ahead?")
        try:
            if not force:
                sys.exit(session.operate(lambda context: operations.forget(context, name)))
        except NoCloudChosen:
            pass
        except CannotLogIn as error:
            raise BadInput(
                f"{error}\nTo forget the stack without the cloud, pass --force"
            ) from error
        runtime = session.runtime
        result = runtime.run(operations.forget_offline(store, runtime.clock, name))
    report.conclude(result, 0, as_json=session.as_json)


@stack.command("list")
@options.reading
def list_stacks(state: str, as_json: bool) -> None:
    """List the stacks in the state.

    \b
    Example:
      stoker stack list --json
    """
    from stoker.cli import report
    from stoker.stacks import operations, view
    from stoker.store.store import Store

    with Store(state, create=False) as store:
        owners = operations.living(store)
    if as_json:
        report.print_json([view.summary(owner) for owner in owners])
    elif owners:
        rows = ((o.name, o.status, o.cloud, view.timestamp(o.updated_at), o.id) for o in owners)
        report.table(report.results(), ["NAME", "STATUS", "CLOUD", "UPDATED", "ID"], rows)
    else:
        report.line(report.errors(), f"There are no stacks in {store.path}.")


@stack.command()
@click.argument("name")
@options.reading
def show(name: str, state: str, as_json: bool) -> None:
    """Show a stack as it was last seen: status, resources, blockers and outputs.

    \b
    Example:
      stoker stack show web
    """
    from stoker.cli import report
    from stoker.stacks import operations, view
    from stoker.store.store import Store

    with Store(state, create=False) as store:
        owner = operations.find(store, name)
        described = view.describe(owner, store.entries(owner.id))
        stalled = owner.status.endswith("_IN_PROGRESS") and not store.is_held(owner)
    if as_json:
        report.print_json(described)
    else:
        report.show_stack(owner, described, stalled=stalled)


@stack.command()
@click.argument("name")
@click.argument("key")
@options.reading
def output(name: str, key: str, state: str, as_json: bool) -> None:
    """Print one output: a string as it is, and anything else as JSON.

    \b
    Example:
      curl "http://$(stoker stack output web vip)/"
    """
    from stoker.cli import report
    from stoker.stacks import operations
    from stoker.store.store import Store

    with Store(state, create=False) as store:
        owner = operations.find(store, name)
    if owner.good_spec is None:
        raise BadInput(f"stack {name!r} has no outputs yet: it is {owner.status}")
    if key not in owner.outputs:
        hint = suggestion(key, owner.outputs) or f"; it has {', '.join(owner.outputs) or 'none'}"
        raise BadInput(f"stack {name!r} has no output {key!r}{hint}")
    if as_json:
        report.print_json(owner.outputs[key])
    elif sys.stdout.isatty():
        click.echo("\n".join(map(options.printable, report.plain(owner.outputs[key]).split("\n"))))
    else:
        print(report.plain(owner.outputs[key]))


@stack.command()
@click.argument("name")
@options.reading
def events(name: str, state: str, as_json: bool) -> None:
    """List what has happened to a stack, also a deleted one.

    \b
    Example:
      stoker stack events web
    """
    from stoker.cli import report
    from stoker.stacks import operations, view
    from stoker.store.store import Store

    with Store(state, create=False) as store:
        owner = operations.find(store, name, deleted_too=True)
        found = [view.describe_event(event) for event in store.events(owner.id)]
    if as_json:
        report.print_json(found)
    else:
        rows = ((e["time"], e["path"] or "(stack)", e["status"], e["status_reason"]) for e in found)
        report.table(report.results(), ["TIME", "PATH", "STATUS", "REASON"], rows)
