"""The options and exit codes that commands share, and the escaping of what they print."""

import re
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from typing import Any, TypeVar

import click

from stoker.base.errors import BadInput
from stoker.cli import completion

F = TypeVar("F", bound=Callable[..., Any])


class ExitCode(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    BLOCKED = 3
    DRIFT = 4
    INTERRUPTED = 130


def printable(text: object) -> str:
    """Escape control characters, since names come from templates and from other users."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


class Span(click.ParamType[float]):
    """A duration such as `90s` or `1h30m`, in seconds."""

    name = "duration"
    bare_unit = ""

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        from stoker.base import times

        try:
            return times.span(value, bare_unit=self.bare_unit)
        except BadInput as error:
            self.fail(str(error), param, ctx)


class Timeout(Span):
    """A duration that is not zero. A bare number is minutes, as in Heat's client."""

    bare_unit = "m"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        if not (seconds := super().convert(value, param, ctx)):
            self.fail("it must be more than zero", param, ctx)
        return seconds


def _default_state() -> str:
    from platformdirs import user_state_path

    return str(user_state_path("stoker") / "state.db")


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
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
    help="Where Stoker records what it owns: a file, or a postgresql:// URL. "
    "By default ~/.local/state/stoker/state.db.",
)
_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

timeout = click.option(
    "--timeout",
    type=Timeout(),
    default="1h",
    show_default=True,
    help="Give up after this long, such as 90s or 1h30m. A bare number is minutes.",
)
# These are accepted and ignored, so that a script can pass the same options to every command.
_ignored_cloud = click.option("--os-cloud", hidden=True, expose_value=False)
_ignored_yes = click.option("--yes", "-y", is_flag=True, hidden=True, expose_value=False)
offline = together(
    _json, _ignored_cloud, _ignored_yes, click.option("--state", hidden=True, expose_value=False)
)
reading = together(_state, _json, _ignored_cloud, _ignored_yes)
_cloud = click.option(
    "--os-cloud",
    metavar="NAME",
    help="A cloud in clouds.yaml. By default OS_CLOUD, or the OS_* variables.",
)
_admin = click.option(
    "--admin-cloud",
    metavar="NAME",
    help="A cloud in clouds.yaml with admin rights. It is used only to manage hosts, "
    "and to reset the state of your own objects when they are stuck.",
)
writing = together(
    _cloud,
    _state,
    _json,
    click.option("--yes", "-y", is_flag=True, help="Go ahead without asking."),
    timeout,
)
deleting = together(writing, _admin)


def _url_prefixes(
    ctx: click.Context, param: click.Parameter, urls: tuple[str, ...]
) -> tuple[str, ...]:
    from stoker.cloud.web import check_start

    return _each_checked(check_start, urls)


def _networks(
    ctx: click.Context, param: click.Parameter, given: tuple[str, ...]
) -> tuple[str, ...]:
    from ipaddress import ip_network

    return _each_checked(ip_network, given)


def _each_checked(check: Callable[[str], object], given: tuple[str, ...]) -> tuple[str, ...]:
    try:
        list(map(check, given))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return given


serving = together(
    _cloud,
    _state,
    _admin,
    _ignored_yes,
    click.option("--timeout", type=Timeout(), help="Stop after this long, such as 90s or 10m."),
    click.option(
        "--allow-url",
        multiple=True,
        callback=_url_prefixes,
        metavar="URL",
        help="Let users of the APIs have Stoker fetch or poll addresses that start like this. "
        "The host may contain a *.",
    ),
    click.option(
        "--allow-network",
        multiple=True,
        callback=_networks,
        metavar="CIDR",
        help="Let an allowed URL lead into this network, although that is not public.",
    ),
    click.option(
        "--config",
        "config_file",
        type=Path,
        envvar="STOKER_CONFIG",
        show_envvar=True,
        metavar="FILE",
        shell_complete=completion.files,
        help="The operator's settings: quotas, retention, webhooks, access rules and more.",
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
    "--force", is_flag=True, help="Also detach or delete the blockers that the plan lists."
)


overrides = together(
    click.option("--take-over", is_flag=True, help="Stop another command that is working on it."),
    click.option(
        "--allow-duplicate",
        is_flag=True,
        help="Go ahead although another state has one of this name in the project.",
    ),
)
project = click.option(
    "--project", metavar="NAME|ID", help="The project that it is in, if that is not your own."
)
projects = together(
    click.option("--project", metavar="NAME|ID", help="List only this project's."),
    click.option("--all-projects", is_flag=True, help="Show the project of each."),
)
show_secrets = click.option("--show-secrets", is_flag=True, help="Do not mask secret values.")
stack_name = click.argument("name", shell_complete=completion.stacks)


def template(*, required: bool = True) -> Callable[[F], F]:
    return together(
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
            help="An environment file. With several, later ones override earlier ones.",
        ),
        parameters("A parameter's value. It overrides environment files."),
    )


def plain_url(ctx: click.Context, param: click.Parameter, url: str | None) -> str | None:
    # The URL is written into shell scripts on servers, so it may have no special characters.
    if url is not None and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./%~-]*)?", url, re.ASCII):
        raise click.BadParameter("it must be a plain http:// or https:// address")
    return url


skip_signals = click.option(
    "--skip-signals", is_flag=True, help="Do not wait for wait conditions and deployments."
)
signal_url = click.option(
    "--signal-url",
    callback=plain_url,
    metavar="URL",
    help="The address at which servers reach a `stoker serve` that uses the same state.",
)
signals = together(signal_url, skip_signals)
