"""The options, exit codes and care with text that all commands share."""

import re
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from typing import Any, TypeVar

import click

from stoker.base.errors import BadInput
from stoker.cli import completion

F = TypeVar("F", bound=Callable[..., Any])
_UNITS = {"s": 1, "m": 60, "": 60, "h": 3600, "d": 86400}


class ExitCode(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    BLOCKED = 3
    DRIFT = 4
    INTERRUPTED = 130


def printable(text: object) -> str:
    """Names come from templates and from strangers. None may steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


class Duration(click.ParamType[float]):
    name = "duration"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd]?)", str(value).strip())
        if not match or not float(match[1]):
            self.fail(f"{value!r} is not a time such as 90s, 10m or 2h", param, ctx)
        return float(match[1]) * _UNITS[match[2]]


class Span(click.ParamType[float]):
    name = "span"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        from stoker.base import times

        try:
            return times.span(value)
        except BadInput as error:
            self.fail(str(error), param, ctx)


def _default_state() -> str:
    from platformdirs import user_state_path

    return str(user_state_path("stoker") / "state.db")


def _together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


_state = click.option(
    "--state",
    envvar="STOKER_STATE",
    default=_default_state,
    metavar="FILE|URL",
    shell_complete=completion.files,
    show_envvar=True,
    help="The state: a file, or postgresql://... By default a file in your user's state folder.",
)
_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

timeout = click.option(
    "--timeout",
    type=Duration(),
    default="60",
    help="Give up after this long: 90s, 10m; a bare number is minutes.  [default: 60]",
)
# So that one set of options can be passed to every command.
_idle_cloud = click.option("--os-cloud", hidden=True, expose_value=False)
_idle_yes = click.option("--yes", "-y", is_flag=True, hidden=True, expose_value=False)
offline = _together(
    _json, _idle_cloud, _idle_yes, click.option("--state", hidden=True, expose_value=False)
)
reading = _together(_state, _json, _idle_cloud, _idle_yes)
_cloud = click.option(
    "--os-cloud",
    metavar="NAME",
    help="A cloud in clouds.yaml. By default OS_CLOUD, or the OS_* variables.",
)
_admin = click.option(
    "--admin-cloud",
    metavar="NAME",
    help="An admin's cloud in clouds.yaml, used only for hosts and to reset our stuck objects.",
)
writing = _together(
    _cloud,
    _state,
    _json,
    click.option("--yes", "-y", is_flag=True, help="Do not ask."),
    timeout,
)
deleting = _together(writing, _admin)


def _allowed(ctx: click.Context, param: click.Parameter, urls: tuple[str, ...]) -> tuple[str, ...]:
    for url in urls:
        match = re.fullmatch(r"https?://(?:[\w.*-]+|\[[\w:]+\])(?::(\d{1,5}))?(/[^\s?#]*)?", url)
        if not match or int(match[1] or 0) > 65535:
            raise click.BadParameter(f"{url!r} is not the start of an http:// or https:// address")
    return urls


serving = _together(
    _cloud,
    _state,
    _admin,
    _idle_yes,
    click.option("--timeout", type=Duration(), help="Stop after this long: 90s, 10m."),
    click.option(
        "--allow-url",
        multiple=True,
        callback=_allowed,
        metavar="URL",
        help="The start of addresses that the service's users may have fetched or polled. "
        "Its host may have a *.",
    ),
    click.option(
        "--share",
        type=click.IntRange(1),
        default=20,
        show_default=True,
        help="How many stacks of one project this process works on at once.",
    ),
)


def pairs(ctx: click.Context, param: click.Parameter, written: tuple[str, ...]) -> dict[str, str]:
    parts = [pair.partition("=") for pair in written]
    if not all(name and equals for name, equals, _ in parts):
        raise click.BadParameter("each must be written KEY=VALUE")
    return {name: value for name, _, value in parts}


def parameters(text: str) -> Callable[[F], F]:
    return click.option(
        "--parameter", "parameters", multiple=True, callback=pairs, metavar="KEY=VALUE", help=text
    )


force = click.option(
    "--force", is_flag=True, help="Also clear the listed blockers in this project."
)


overrides = _together(
    click.option("--take-over", is_flag=True, help="Stop another command that is working on it."),
    click.option(
        "--allow-duplicate",
        is_flag=True,
        help="Build it although the project has one of this name that the state does not know.",
    ),
)
stack_name = click.argument("name", shell_complete=completion.stacks)


def template(*, required: bool = True) -> Callable[[F], F]:
    return _together(
        click.option(
            "-t",
            "--template",
            type=Path,
            required=required,
            metavar="FILE",
            shell_complete=completion.files,
            help="The HOT template.",
        ),
        click.option(
            "-e",
            "--environment",
            "environments",
            type=Path,
            multiple=True,
            metavar="FILE",
            shell_complete=completion.files,
            help="An environment file. Later ones win.",
        ),
        parameters("A parameter's value. It wins over environment files."),
    )


def plain_url(ctx: click.Context, param: click.Parameter, url: str | None) -> str | None:
    # It ends up in servers' shell scripts.
    if url is not None and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./%~-]*)?", url, re.ASCII):
        raise click.BadParameter("it must be a plain http:// or https:// address")
    return url


skip_signals = click.option(
    "--skip-signals", is_flag=True, help="Wait for no signal from any server."
)
signal_url = click.option(
    "--signal-url",
    callback=plain_url,
    metavar="URL",
    help="Where servers can reach a `stoker serve` on the same state.",
)
signals = _together(signal_url, skip_signals)
