"""The options, exit codes and care with text that all commands share."""

import re
from collections.abc import Callable
from enum import IntEnum
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])
_UNITS = {"s": 1, "m": 60, "": 60, "h": 3600, "d": 86400}


class ExitCode(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    BLOCKED = 3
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
    metavar="FILE",
    show_envvar=True,
    help="The state file. By default one in your user's state folder.",
)
_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

reading = _together(
    _state,
    _json,
    # So that one set of options can be passed to every command.
    click.option("--os-cloud", hidden=True, expose_value=False),
)
writing = _together(
    click.option(
        "--os-cloud",
        metavar="NAME",
        help="A cloud in clouds.yaml. By default OS_CLOUD, or the OS_* variables.",
    ),
    _state,
    _json,
    click.option("--yes", "-y", is_flag=True, help="Do not ask."),
    click.option(
        "--timeout",
        type=Duration(),
        default="60",
        help="Give up after this long: 90s, 10m; a bare number is minutes.  [default: 60]",
    ),
)
deleting = _together(
    writing,
    click.option(
        "--admin-cloud",
        metavar="NAME",
        help="An admin's cloud in clouds.yaml, used only to reset stuck objects of this stack.",
    ),
)
