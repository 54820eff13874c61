"""What the jobs in one process share: the state, the operator's clouds and the configuration."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Protocol

from stoker.base.clock import Clock
from stoker.cloud.client import Cloud
from stoker.cloud.web import Web
from stoker.clusters import operations as clusters
from stoker.engine.run.context import Context
from stoker.leases import site as leases
from stoker.operations.authorities import author_of
from stoker.operations.caller import Backend
from stoker.operations.config import Config
from stoker.operations.registry import CHILD_DRIVERS
from stoker.store.records import Owner
from stoker.store.store import Store

LASTING_SORTS = (clusters.CLUSTERS.sort, leases.SITES.sort)  # Their work is never done.


class Say(Protocol):
    def __call__(self, text: str, **about: str) -> None: ...


def background_context(
    store: Store, cloud: Cloud, admin: Cloud | None, stop: asyncio.Event
) -> Context:
    return Context(store, cloud, math.inf, admin, stop=stop, child_drivers=CHILD_DRIVERS)


def is_lasting(owner: Owner) -> bool:
    return owner.sort in LASTING_SORTS and not clusters.is_going(owner)


@dataclass
class Resources:
    store: Store
    clock: Clock
    stop: asyncio.Event
    config: Config
    say: Say
    web: Web  # For the operator's own addresses.
    # For the cloud that an owner was made with. It may give one of another project.
    log_in: Callable[[str], Awaitable[Context]]
    backend: Backend | None = None  # None in a worker for which no cloud was chosen.
    pruned_at: float = -math.inf
    presence: ExitStack = field(default_factory=ExitStack)
    _contexts: dict[tuple[str, str], Context] = field(default_factory=dict)

    def serve(self, context: Context) -> None:
        """Show that a project is looked after."""
        place = context.cloud.project_id, context.cloud.identity.region
        if place not in self._contexts:
            self.presence.enter_context(self.store.locks.as_worker(place[0]))
            self._contexts[place] = context

    async def context_for(self, owner: Owner) -> Context | None:
        """A change made through the service runs with its author's authority, or not at all."""
        if not author_of(owner.authority):
            context = await self._own_context(owner)
            if context or not (owner.authority and is_lasting(owner)):
                return context
        if not self.backend:
            return None
        if is_lasting(owner):
            return await self.backend.authorities.unattended(owner.authority)
        context = self.backend.authorities.as_author(owner.authority)
        if (cloud := context.cloud).project_id != owner.project_id:  # An admin has deleted it.
            return replace(context, cloud=cloud.acting_on(owner.project_id), admin=cloud)
        return context

    async def _own_context(self, owner: Owner) -> Context | None:
        place = owner.project_id, owner.region
        if place not in self._contexts:
            self.serve(self.backend.operator if self.backend else await self.log_in(owner.cloud))
        if owner.sort == leases.SITES.sort:  # An admin's cloud that was named will do.
            return next((c for c in self._contexts.values() if leases.operator(c, owner)), None)
        return self._contexts.get(place)
