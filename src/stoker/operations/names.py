"""The names in a state, for the shell to complete.

A key press must not wait for a server or change anything. So these read only a file, and only
one that needs no migration. Any other state has no names.
"""

from collections.abc import Callable
from pathlib import Path

from stoker.base.errors import StokerError
from stoker.store.book import Book
from stoker.store.format import has_current_format
from stoker.store.store import Store


def _read(location: str, read: Callable[[Store], list[str]]) -> list[str]:
    try:
        if not has_current_format(Path(location).expanduser().resolve()):
            return []
        with Store(location, create=False) as store:
            return read(store)
    except (StokerError, OSError, RuntimeError):  # The last is for `~user` with no such user.
        return []


def owners(location: str, sort: str) -> list[str]:
    return _read(location, lambda store: [o.name for o in store.outlines() if o.sort == sort])


def outputs(location: str, stack_name: str) -> list[str]:
    def read(store: Store) -> list[str]:
        stacks = store.owners("stack", stack_name)
        return [key for stack in stacks if not stack.deleted_at for key in stack.outputs]

    return _read(location, read)


def leases(location: str) -> list[str]:
    return _read(location, lambda store: [lease.name for lease in Book(store).leases()])


def hosts(location: str) -> list[str]:
    return _read(location, lambda store: [host.name for host in Book(store).hosts()])
