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
from stoker.engine.run.gateway import Gateway, Readings
from stoker.store.records import Owner
from stoker.store.store import Store

# Makes a kind whose objects are other owners in the same state.
Wiring = Callable[["Context", Mapping[str, Driver]], Driver]


@dataclass(frozen=True)
class Mandate:
    """What a user of the service may have done in their name. A command has none."""

    authority: str  # The id of their stored credentials. It is empty for a mere look.
    apis: frozenset[str]  # Those of the service's that they may write to.
    operator: Cloud | None = None  # Only an admin may have hosts managed.


@dataclass
class Context:
    store: Store
    cloud: Cloud
    deadline: float
    admin: Cloud | None = None
    watcher: Watcher | None = None
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    directory: Callable[[Cloud], Directory] = Directory
    wirings: Sequence[Wiring] = ()
    defers: bool = False  # It leaves an owner to whoever holds it, and does not take it over.
    errands: dict[str, asyncio.Task[None]] = field(default_factory=dict)  # By a child's id.
    mandate: Mandate | None = None

    @property
    def authority(self) -> str:
        return self.mandate.authority if self.mandate else ""

    def kinds(self) -> dict[str, Driver]:
        drivers = registry.bind(self.cloud)
        drivers |= {kind.name: kind for kind in (wire(self, drivers) for wire in self.wirings)}
        return drivers

    def ledger(self, owner: Owner, plan: Plan | None = None) -> Ledger:
        secrets = plan.secrets if plan else None
        return Ledger(self.store, owner, self.kinds(), self.cloud.clock, self.watcher, secrets)

    def gateway(self, ledger: Ledger, readings: Readings | None = None) -> Gateway:
        return Gateway(self.cloud, ledger, self.directory(self.cloud), readings)

    def aside(self) -> Self:
        """For work that goes on beside ours, unseen."""
        return replace(self, watcher=None, defers=True, errands={})

    def is_on_errand(self, child_id: str) -> bool:
        errand = self.errands.get(child_id)
        if errand and errand.done():
            self.errands.pop(child_id).result()
        return child_id in self.errands

    def run_errand(self, child_id: str, work: Callable[[Self], Coroutine[Any, Any, None]]) -> None:
        """Work on another owner for as long as our own run lasts."""
        if not self.is_on_errand(child_id):
            self.errands[child_id] = asyncio.create_task(work(self.aside()))

    async def end_errands(self, patience: float) -> None:
        errands, self.errands = list(self.errands.values()), {}
        if errands and self.stop.is_set():  # They are stopping by themselves.
            await asyncio.wait(errands, timeout=patience)
        for errand in errands:
            errand.cancel()
        await asyncio.gather(*errands, return_exceptions=True)
