"""What the shell offers for a value, beyond the commands, options and choices that click knows."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

Completer = Callable[[click.Context, click.Parameter, str], list[str]]
# The shell inserts a name without quotes, and users of the REST APIs can choose any name.
_PLAIN = re.compile(r"\w[\w.@+-]*")


def files(ctx: click.Context, param: click.Parameter, begun: str) -> list["CompletionItem"]:
    from click.shell_completion import CompletionItem

    return [CompletionItem(begun, type="file")]


def _from_state(read: Callable[[str, click.Context], list[str]]) -> Completer:
    def complete(ctx: click.Context, param: click.Parameter, begun: str) -> list[str]:
        state = ctx.params.get("state")
        names = set(read(state, ctx) if isinstance(state, str) else ())
        return sorted(name for name in names if name.startswith(begun) and _PLAIN.fullmatch(name))

    return complete


@_from_state
def stacks(state: str, ctx: click.Context) -> list[str]:
    from stoker.operations import names

    return names.owners(state, "stack")


@_from_state
def clusters(state: str, ctx: click.Context) -> list[str]:
    from stoker.operations import names

    return names.owners(state, "cluster")


@_from_state
def outputs(state: str, ctx: click.Context) -> list[str]:
    from stoker.operations import names

    return names.outputs(state, ctx.params["name"])


@_from_state
def leases(state: str, ctx: click.Context) -> list[str]:
    from stoker.operations import names

    return names.leases(state)


@_from_state
def hosts(state: str, ctx: click.Context) -> list[str]:
    from stoker.operations import names

    return names.hosts(state)
