"""Opens a state, and the context in which a command works on it."""

import getpass
import os
import socket
import uuid

from stoker.cloud.client import Cloud
from stoker.engine.model.ledger import Watcher
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.operations.registry import CHILD_DRIVERS
from stoker.stacks.spec import SORT as STACK
from stoker.store.opening import OpenMode as OpenMode
from stoker.store.records import Entry
from stoker.store.specs import Command
from stoker.store.store import Store


def open_state(location: str, *, create: bool = False, mode: OpenMode = OpenMode.WRITE) -> Store:
    """Open a file or a PostgreSQL URL. Without `create`, a missing file reads as an empty state."""
    return Store(location, create=create, mode=mode)


def read_state(location: str) -> Store:
    """For a command that changes nothing, and so must not migrate the state either."""
    return open_state(location, mode=OpenMode.READ)


def local_account() -> str:
    return f"{getpass.getuser()} on {socket.gethostname()}"


def command_context(
    store: Store, cloud: Cloud, deadline: float, admin: Cloud | None, watcher: Watcher | None
) -> Context:
    """Return a context that tells other processes which command is working in it."""
    command = Command(f"command-{uuid.uuid4().hex}", local_account(), os.getpid())
    return Context(
        store, cloud, deadline, admin, watcher, child_drivers=CHILD_DRIVERS, command=command
    )


async def delete_late_arrivals(context: Context) -> list[Entry]:
    """Delete the objects that appeared after their create was given up, and return them."""
    return await runner.sweep(context, STACK)
