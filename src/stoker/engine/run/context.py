"""What a run works with."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from stoker.cloud.client import Cloud
from stoker.drivers import registry
from stoker.drivers.base import Driver
from stoker.drivers.directory import Directory
from stoker.engine.model.ledger import Ledger, Watcher
from stoker.engine.model.plan import Plan
from stoker.engine.model.preview import Readings
from stoker.engine.run.gateway import Gateway
from stoker.store.records import Owner
from stoker.store.specs import Command
from stoker.store.store import Store

THEN = "+"  # In an authority, it comes before the id of credentials that are kept in reserve.
# Makes a driver whose objects are other owners in the same state.
DriverFactory = Callable[["Context", Mapping[str, Driver]], Driver]


@dataclass(frozen=True)
class Permissions:
    """What the service may do in a user's name. A command is not limited in this way."""

    authority: str  # The id of their stored credentials. It is empty for a read.
    apis: frozenset[str]  # The service's APIs that they may write to.
    operator: Cloud | None = None  # Only an admin may have hosts managed.


@dataclass
class Context:
    """The state, the cloud and the deadline that one operation works with."""

    store: Store
    cloud: Cloud
    deadline: float
    admin: Cloud | None = None
    watcher: Watcher | None = None
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    directory: Callable[[Cloud], Directory] = Directory
    child_drivers: Sequence[DriverFactory] = ()
    defers: bool = False  # It leaves an owner to whoever holds it, and does not take it over.
    child_tasks: dict[str, asyncio.Task[None]] = field(default_factory=dict)  # By a child's id.
    permissions: Permissions | None = None
    command: Command | None = None  # None in a worker or a service.
    requester: str = ""  # Who is asking, if not the user whose credentials it has.

    @property
    def author(self) -> str:
        """Who is asking, for an owner's history."""
        user = self.cloud.identity.user_name or self.cloud.identity.user_id
        way = "through the API" if self.permissions else "by the worker"
        return self.requester or f"{user} ({self.command.account if self.command else way})"

    def claim_command(self) -> Command | None:
        """Show other processes that this command is alive, from now until it ends."""
        if self.command:
            self.store.locks.keep(self.command.lock)
        return self.command

    @property
    def authority(self) -> str:
        return self.permissions.authority if self.permissions else ""

    def authority_over(self, owner: Owner) -> str:
        """What a change is stored with. A command keeps the credentials that alarms rely on."""
        if self.permissions or not owner.authority:
            return self.authority
        return THEN + owner.authority.removeprefix(THEN)

    def drivers(self) -> dict[str, Driver]:
        drivers = registry.bind(self.cloud)
        drivers |= {
            driver.name: driver for driver in (make(self, drivers) for make in self.child_drivers)
        }
        return drivers

    def ledger(self, owner: Owner, plan: Plan | None = None) -> Ledger:
        return Ledger(self.store, owner, self.drivers(), self.cloud.clock, self.watcher, plan)

    def gateway(self, ledger: Ledger, readings: Readings | None = None) -> Gateway:
        return Gateway(self.cloud, ledger, self.directory(self.cloud), readings)

    def in_background(self) -> Self:
        """A context for side work: it shows no progress, and takes over no owner."""
        return replace(self, watcher=None, defers=True, child_tasks={})

    def is_running_child(self, child_id: str) -> bool:
        child_task = self.child_tasks.get(child_id)
        if child_task and child_task.done():
            self.child_tasks.pop(child_id).result()
        return child_id in self.child_tasks

    def run_child(self, child_id: str, work: Callable[[Self], Coroutine[Any, Any, None]]) -> None:
        """Work on another owner for as long as our own run lasts."""
        if not self.is_running_child(child_id):
            self.child_tasks[child_id] = asyncio.create_task(work(self.in_background()))

    async def end_children(self, time_limit: float) -> None:
        child_tasks, self.child_tasks = list(self.child_tasks.values()), {}
        if child_tasks and self.stop.is_set():  # They are stopping by themselves.
            await asyncio.wait(child_tasks, timeout=time_limit)
        for child_task in child_tasks:
            child_task.cancel()
        await asyncio.gather(*child_tasks, return_exceptions=True)
