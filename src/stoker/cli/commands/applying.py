"""`stoker stack plan` and `stoker stack apply`."""

import json
import sys
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from stoker.base.errors import BadInput
from stoker.cli import completion, options
from stoker.cli.commands import templates

if TYPE_CHECKING:
    from stoker.stacks.proposal import StackRequest

USERS_NAMED = 5


def _paths(flag: str, name: str, text: str) -> Any:
    return click.option(flag, name, multiple=True, metavar="PATH", help=text)


_wanted = options.together(
    options.template(required=False),
    click.option(
        "--parameter-from",
        multiple=True,
        callback=options.pairs,
        metavar="KEY=STACK:OUTPUT",
        help="Take a parameter's value from another stack's output.",
    ),
    click.option(
        "--revision",
        type=click.IntRange(1),
        metavar="N",
        help="Use the template and the parameters of an earlier revision.",
    ),
    _paths("--replace", "replace", "Replace this resource, although nothing calls for it."),
    _paths("--only", "only", "Work only on this resource, and on what it needs."),
    _paths("--except", "excluded", "Leave out this resource, and what needs it."),
    click.option(
        "--prune",
        is_flag=True,
        help="Remove the additions that check reports, but never anything with data.",
    ),
    click.option("--rollback", is_flag=True, help="On failure, go back to the last good template."),
    options.signals,
)


@dataclass(frozen=True)
class _Wanted:
    """The options that say what a stack is to become."""

    template: Path | None
    environments: tuple[Path, ...]
    parameters: dict[str, str]
    parameter_from: dict[str, str]
    revision: int | None
    replace: tuple[str, ...]
    only: tuple[str, ...]
    excluded: tuple[str, ...]
    prune: bool
    rollback: bool
    signal_url: str | None
    skip_signals: bool

    @classmethod
    def taken_from(cls, given: dict[str, Any]) -> "_Wanted":
        return cls(**{each.name: given.pop(each.name) for each in fields(cls)})

    def _check_usage(self) -> None:
        if self.signal_url and self.skip_signals:
            raise click.UsageError("--signal-url and --skip-signals do not go together.")
        if self.revision and self.template:
            raise click.UsageError("--revision gives the template, so it does not go with -t.")
        if both := self.parameters.keys() & self.parameter_from.keys():
            raise click.UsageError(
                f"{min(both)} is given by both --parameter and --parameter-from."
            )

    def request(self, name: str, state: str, *, needs_address: bool) -> "StackRequest":
        """With no template, it has the stack's own, with the parameters that the stack has."""
        from stoker.hot.bundle import Bundle

        self._check_usage()
        stored, values, secret = None, dict[str, Any](), list[str]()
        if self.parameter_from or not self.template:
            from stoker.operations import revisions
            from stoker.operations.state import read_state

            with read_state(state) as store:
                values, secret = revisions.outputs_as_parameters(store, self.parameter_from)
                stored = (
                    None if self.template else revisions.stored_inputs(store, name, self.revision)
                )
        if self.template:
            bundle = Bundle.read(self.template, self.environments, self.parameters | values)
        elif not stored:
            raise click.UsageError(f"There is no stack {name!r} yet, so give its template with -t.")
        elif self.environments:
            raise click.UsageError("-e needs the template too: give it with -t.")
        else:
            bundle = stored.bundle.given(self.parameters | values)
            secret += [
                key for key in stored.secret_parameters if key not in self.parameters | values
            ]
        bundle.findings.secrets.add([bundle.parameters[key] for key in secret])
        users = list(dict.fromkeys(templates.checked(name, bundle).stack.signal_users))
        if needs_address and users and not (self.signal_url or self.skip_signals):
            some = ", ".join(users[:USERS_NAMED]) + (", ..." if users[USERS_NAMED:] else "")
            raise BadInput(
                f"these need an address that servers can reach: {some}\n"
                "Pass --signal-url with the address of a `stoker serve` on this state, "
                "or --skip-signals to wait for none"
            )
        from stoker.stacks.proposal import Choices, StackRequest

        paths = (self.replace, self.only, self.excluded)
        replace, only, excluded = (frozenset(path.strip("/") for path in some) for some in paths)
        return StackRequest(
            name,
            bundle,
            self.signal_url,
            self.skip_signals,
            self.rollback,
            Choices(replace, only, excluded, self.prune),
            moves_seen=stored.moves_seen if stored else None,
            secret_parameters=secret,
        )


def _read_plan(file: Path) -> bytes:
    context, names = click.get_current_context(), {each.name for each in fields(_Wanted)}
    for param in context.command.params:
        if (
            param.name in names
            and context.get_parameter_source(param.name) is ParameterSource.COMMANDLINE
        ):
            raise click.UsageError(
                f"A saved plan holds all its inputs, so it takes no {param.opts[0]}."
            )
    try:
        return file.read_bytes()
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from error


@click.command()
@options.stack_name
@_wanted
@click.option(
    "--plan",
    "plan_file",
    type=Path,
    metavar="FILE",
    shell_complete=completion.files,
    help="Do just what this saved plan showed, without asking.",
)
@options.overrides
@options.show_secrets
@options.deleting
def apply(
    name: str,
    plan_file: Path | None,
    take_over: bool,
    allow_duplicate: bool,
    show_secrets: bool,
    **given: Any,
) -> None:
    """Create a stack, update it, or repair its drift. Without -t, it keeps its template.

    \b
    Example:
      stoker stack apply web -t web-tier.yaml --parameter count=3
    """
    wanted = _Wanted.taken_from(given)
    source = (
        _read_plan(plan_file)
        if plan_file
        else wanted.request(name, given["state"], needs_address=True)
    )

    from stoker.cli.output import report
    from stoker.cli.session import Session
    from stoker.operations import stacks as operations

    session, overrides = Session(**given), operations.Overrides(take_over, allow_duplicate)
    terms: dict[str, Any] = {"review": session.review, "overrides": overrides}
    if isinstance(source, bytes):
        session.yes = True
        work = partial(operations.apply_saved, name=name, file=source, **terms)
    else:
        work = partial(operations.apply, request=source, **terms)
    conclude = partial(report.conclude, show_secrets=show_secrets)
    sys.exit(session.operate(work, creates_state=not plan_file, conclude=conclude))


@click.command()
@options.stack_name
@_wanted
@click.option(
    "--out",
    type=Path,
    metavar="FILE",
    shell_complete=completion.files,
    help="Also save the plan, for apply --plan.",
)
@click.option(
    "--exit-code",
    is_flag=True,
    help="Exit with 4 if there are changes, or 3 if apply cannot finish.",
)
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "markdown"]),
    default="text",
    show_default=True,
    help="Markdown is for a comment on a pull request.",
)
# These are accepted and ignored, so that plan takes whatever apply does.
@click.option(
    "--take-over",
    "--allow-duplicate",
    "--show-secrets",
    is_flag=True,
    hidden=True,
    expose_value=False,
)
@options.writing
def plan(name: str, out: Path | None, exit_code: bool, style: str, **given: Any) -> None:
    """Compare the template with the cloud, and show what apply would do. It changes nothing.

    \b
    Example:
      stoker stack plan web -t web-tier.yaml --parameter count=5
    """
    if style == "markdown" and given["as_json"]:
        raise click.UsageError("--format markdown and --json do not go together.")
    request = _Wanted.taken_from(given).request(name, given["state"], needs_address=bool(out))

    from stoker.cli.output import markdown, plans, report
    from stoker.cli.session import Session
    from stoker.operations import stacks as operations

    session = Session(**given, only_reads=not out)
    if out:
        preview, saved = session.run(
            partial(operations.plan_to_save, request=request), creates_state=True
        )
        report.write_file(out, json.dumps(saved, indent=2) + "\n")
    else:
        preview = session.run(partial(operations.plan, request=request))
    if style == "markdown":
        click.echo(markdown.plan(name, preview))
    else:
        plans.print_preview(preview, name, as_json=session.as_json)
    if exit_code and (preview.is_blocked or preview.has_changes):
        sys.exit(options.ExitCode.BLOCKED if preview.is_blocked else options.ExitCode.DRIFT)
