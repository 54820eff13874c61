"""What the shell offers for a value, beyond the commands, options and choices that click knows."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stoker.base.errors import StokerError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from stoker.store.store import Store

Completer = Callable[[click.Context, click.Parameter, str], list[str]]
# The shell inserts a name unquoted, and the service's users choose some.
_PLAIN = re.compile(r"\w[\w.@+-]*")


def files(ctx: click.Context, param: click.Parameter, begun: str) -> list["CompletionItem"]:
    from click.shell_completion import CompletionItem

    return [CompletionItem(begun, type="file")]


def _from_state(read: Callable[["Store", click.Context], list[str]]) -> Completer:
    """Only from a file: a key press must not wait for a server, nor print an error."""

    def complete(ctx: click.Context, param: click.Parameter, begun: str) -> list[str]:
        state = ctx.params.get("state")
        try:
            if not (isinstance(state, str) and Path(state).expanduser().is_file()):
                return []
            from stoker.store.store import Store

            with Store(state, create=False) as store:
                names = set(read(store, ctx))
        except (StokerError, OSError, RuntimeError):  # The last is for `~nobody-we-know`.
            return []
        return sorted(name for name in names if name.startswith(begun) and _PLAIN.fullmatch(name))

    return complete


def _owners(sort: str) -> Completer:
    return _from_state(lambda store, _: [o.name for o in store.outlines() if o.sort == sort])


stacks, clusters = _owners("stack"), _owners("cluster")


@_from_state
def outputs(store: "Store", ctx: click.Context) -> list[str]:
    named = store.owners("stack", ctx.params["name"])
    return [key for owner in named if not owner.deleted_at for key in owner.outputs]


@_from_state
def leases(store: "Store", ctx: click.Context) -> list[str]:
    from stoker.store.book import Book

    return [lease.name for lease in Book(store).leases()]


@_from_state
def hosts(store: "Store", ctx: click.Context) -> list[str]:
    from stoker.store.book import Book

    return [host.name for host in Book(store).hosts()]
