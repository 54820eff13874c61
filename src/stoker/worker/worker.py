"""Looks after a state until it is stopped: it heals, and finishes what others have left."""

import asyncio
import logging
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from stoker.base.clock import Clock, backoff
from stoker.base.errors import BadInput, StokerError
from stoker.cloud.client import Cloud
from stoker.clusters import operations as clusters
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import Plan
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result
from stoker.leases import site as leases
from stoker.operations import watching
from stoker.operations.authorities import Authorities, author_of
from stoker.operations.registry import CHILD_DRIVERS
from stoker.stacks import lifecycle
from stoker.stacks.watches import Watches
from stoker.store.records import Entry, Event, Owner
from stoker.store.store import Outline, Store
from stoker.worker.dispatch import Dispatcher, QueueDispatcher

LOOK_EVERY = 0.5
REST = 1.0  # After a command has submitted a change, so that it can take the owner over.
SWEEP_EVERY = 10.0, 300.0  # At first, and at last.
WATCHES_EVERY = 5.0
TRIM_EVERY = 3600.0
MOST_EVENTS = 100_000  # Of one owner.
LONGEST_PAUSE = 600.0
LONGEST_RUN = 3600.0

_Resume = Callable[[Context, Owner], Awaitable[Result]]
_NEVER_DONE: dict[str, _Resume] = {
    "cluster": partial(clusters.resume, forever=True),
    "site": leases.resume,
}
_RESUMABLE: dict[str, _Resume] = {
    "stack": lifecycle.resume,
    **dict.fromkeys(("purge", "rescue"), lambda context, o: runner.execute(context, o, Plan())),
}

log = logging.getLogger(__name__)


def background_context(
    store: Store, cloud: Cloud, admin: Cloud | None, stop: asyncio.Event
) -> Context:
    return Context(store, cloud, math.inf, admin, stop=stop, child_drivers=CHILD_DRIVERS)


def _has_work(outline: Outline) -> bool:
    if outline.deleted_at or outline.is_paused:
        return False
    # A purge that is blocked is not tried again: much later, its plan may no longer be wanted.
    is_retried = outline.status == "DELETE_FAILED" and outline.sort != "purge"
    is_unfinished = is_retried or outline.status.is_in_progress
    return outline.sort in _NEVER_DONE or (outline.sort in _RESUMABLE and is_unfinished)


class Say(Protocol):
    def __call__(self, text: str, **about: str) -> None: ...


@dataclass
class Worker:
    """Polls the state, and runs one task for each owner that has work and that nobody holds."""

    store: Store
    clock: Clock
    stop: asyncio.Event
    # For the cloud that an owner was made with. It may give one of another project.
    context_for: Callable[[str], Awaitable[Context]]
    say: Say
    share: int  # Of one project's stacks, it runs so many at once.
    authorities: Authorities | None = None
    looked_at: float = 0.0  # When it last polled the state without an error.
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    _due: dict[str, Outline] = field(default_factory=dict)
    _owners_to_sweep: list[Outline] = field(default_factory=list)
    _watched: dict[str, float] = field(default_factory=dict)  # When each stack is to be checked.
    _tasks: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    _failures: Counter[str] = field(default_factory=Counter)
    _running: Counter[str] = field(default_factory=Counter)  # Of stacks, by project.
    _left_alone: set[tuple[str, int]] = field(default_factory=set)
    _contexts: dict[tuple[str, str], Context] = field(default_factory=dict)
    _presence: ExitStack = field(default_factory=ExitStack)
    _fatal: BaseException | None = None
    _tasks_due: dict[str, float] = field(default_factory=dict)

    def serve(self, context: Context) -> None:
        """Show that a project is looked after."""
        place = context.cloud.project_id, context.cloud.identity.region
        if place not in self._contexts:
            self._presence.enter_context(self.store.locks.as_worker(place[0]))
            self._contexts[place] = context

    async def run(self, deadline: float) -> None:
        with self._presence:
            self.store.vault.check_if_used()
            await self._run(deadline)

    async def _run(self, deadline: float) -> None:
        url, trouble = self.store.url, ""
        dispatcher = QueueDispatcher(self._attend, url) if url else Dispatcher(self._attend)
        try:
            while not self.stop.is_set() and self.clock.now() < deadline:
                if self._fatal:
                    raise self._fatal
                self.wake.clear()
                try:
                    await dispatcher.offer(self._look())
                    trouble, self.looked_at = "", self.clock.now()
                except StokerError as error:  # The next look may work.
                    if trouble != (trouble := str(error)):
                        self.say(trouble)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.wake.wait(), LOOK_EVERY)
            self.stop.set()
            if self._tasks:
                await asyncio.wait(list(self._tasks.values()))
        finally:
            for task in self._tasks.values():
                task.cancel()
            await dispatcher.close()

    def _is_time(self, task: str, every: float) -> bool:
        if is_time := self.clock.now() >= self._tasks_due.get(task, 0):
            self._tasks_due[task] = self.clock.now() + every
        return is_time

    def _look(self) -> list[str]:
        """The ids of the owners that we could start on."""
        self.store.vault.check_if_used()  # Another machine may have made one since.
        outlines = self.store.outlines()
        if self._is_time("sweep", SWEEP_EVERY[0]):
            self._owners_to_sweep = self.store.owners_to_sweep()
        if self._is_time("trim", TRIM_EVERY):
            self.store.trim_events(MOST_EVENTS)
        living = {each.id: each for each in outlines}
        if self._is_time("watches", WATCHES_EVERY):
            self._watched = Watches(self.store).due_times()
        self._due = {each.id: living.get(each.id, each) for each in self._owners_to_sweep}
        self._due |= {o.id: o for o in outlines if _has_work(o) or self._is_to_be_checked(o.id)}
        ours = [o.id for o in self._due.values() if o.id not in self._tasks and self._would_take(o)]
        return sorted({*ours} - self.store.locks.taken(ours))

    def _is_to_be_checked(self, owner_id: str) -> bool:
        return self._watched.get(owner_id, math.inf) <= self.clock.now()

    def _would_take(self, outline: Outline) -> bool:
        return not (self._is_crowded(outline) or (outline.id, outline.revision) in self._left_alone)

    def _is_crowded(self, owner: Owner | Outline) -> bool:
        return owner.sort in _RESUMABLE and self._running[owner.project_id] >= self.share

    def _attend(self, owner_id: str) -> asyncio.Task[None]:
        if owner_id not in self._tasks:
            self._tasks[owner_id] = task = asyncio.create_task(self._work_and_rest(owner_id))
            task.add_done_callback(partial(self._release, owner_id))
        return self._tasks[owner_id]

    def _release(self, owner_id: str, task: asyncio.Task[None]) -> None:
        """A job catches every `Exception`, so whatever else it raises is to end the process."""
        del self._tasks[owner_id]
        self._fatal = self._fatal or (None if task.cancelled() else task.exception())

    async def _work_and_rest(self, owner_id: str) -> None:
        """The pause is part of the job, so that no other worker retries the owner meanwhile."""
        try:
            pause = 0.0 if self.stop.is_set() else await self._work_on(owner_id)
        except Exception as error:  # Not even a bug may stop the care of other owners.
            log.debug("error at %s", owner_id, exc_info=True)
            self._failures[owner_id] += 1
            pause = backoff(self._failures[owner_id], first=2, most=60)
            why = error if isinstance(error, StokerError) else f"unexpected {error!r}"
            self.say(f"{why}; trying again in {pause:.0f} s")
        until, rested = self.clock.now() + pause, self._due.get(owner_id)
        while not self.stop.is_set() and (left := until - self.clock.now()) > 0:
            await asyncio.sleep(min(left + 1e-3, LOOK_EVERY))
            newest = self._due.get(owner_id)
            if pause > REST and (not (newest and rested) or newest.revision != rested.revision):
                break

    async def _context(self, owner: Owner) -> Context | None:
        """A change made through the service runs with its author's authority, or not at all."""
        is_healing = owner.sort in _NEVER_DONE and not clusters.is_going(owner)
        if not author_of(owner.authority):
            if (context := await self._own_context(owner)) or not (owner.authority and is_healing):
                return context
        if not self.authorities:
            return None
        if is_healing:
            return await self.authorities.unattended(owner.authority)
        return self.authorities.as_author(owner.authority)

    async def _own_context(self, owner: Owner) -> Context | None:
        place = owner.project_id, owner.region
        if place not in self._contexts:
            self.serve(await self.context_for(owner.cloud))
        if owner.sort == leases.SITES.sort:  # An admin's cloud that was named will do.
            return next((c for c in self._contexts.values() if leases.operator(c, owner)), None)
        return self._contexts.get(place)

    async def _work_on(self, owner_id: str) -> float:
        """It gives the seconds until it is worth another look."""
        try:
            self.store.vault.check_if_used()
        except BadInput:  # Each look says so. A worker that has the key is to get the job.
            return 0
        if owner_id in self._due and not self._would_take(self._due[owner_id]):
            return 0  # Another worker has offered it.
        if not (owner := self.store.owner(owner_id)) or self.store.locks.is_taken(owner_id):
            return 0
        if owner.spec.command and self.store.locks.is_taken(owner.spec.command.lock):
            return 0  # The command that has submitted it is about to take it.
        if not (served := await self._context(owner)):
            self._left_alone.add((owner.id, owner.revision))
            self.say(
                f"{owner.sort} {owner.name} is left alone: it is in project {owner.project_name}"
            )
            return 0
        is_lasting = owner.sort in _NEVER_DONE and not clusters.is_going(owner)
        deadline = math.inf if is_lasting else self.clock.now() + LONGEST_RUN
        context = replace(served.in_background(), deadline=deadline, stop=self.stop)
        if not _has_work(Outline(*(getattr(owner, name) for name in Outline._fields))):
            if self._is_to_be_checked(owner.id) and not owner.deleted_at:
                await self._watch(context, owner)
            return await self._sweep(context, owner)
        return 0 if self._is_crowded(owner) else await self._resume(context, owner)

    async def _resume(self, context: Context, owner: Owner) -> float:
        counts = owner.sort in _RESUMABLE
        context.watcher = partial(self._report, owner)
        self._running[owner.project_id] += counts
        try:
            result = await (_NEVER_DONE | _RESUMABLE)[owner.sort](context, owner)
        finally:
            self._running[owner.project_id] -= counts
            self.wake.set()
        if result.verdict in (Verdict.DONE, Verdict.SUPERSEDED):
            self._failures.pop(owner.id, None)
            return REST * (result.verdict is Verdict.SUPERSEDED)
        self._failures[owner.id] += 1
        return backoff(self._failures[owner.id] + 2, first=2, most=LONGEST_PAUSE)

    def _report(self, owner: Owner, changed: Sequence[Entry], events: Sequence[Event]) -> None:
        for event in events:
            if event.notice or not event.path or event.status.endswith("_FAILED"):
                whose = () if owner.sort == leases.SITES.sort else (owner.sort, owner.name)
                about = " ".join(filter(None, (*whose, event.path)))
                text = f"{about}  {event.status}  {event.reason}".rstrip()
                self.say(text, owner=owner.id, project=owner.project_id)

    async def _watch(self, context: Context, owner: Owner) -> None:
        context.watcher = partial(self._report, owner)
        for line in await watching.run_once(context, owner):
            self.say(f"stack {owner.name}  {line}", owner=owner.id, project=owner.project_id)
        self._watched = Watches(self.store).due_times()

    async def _sweep(self, context: Context, owner: Owner) -> float:
        if owner.id not in (each.id for each in self._owners_to_sweep):
            return 0
        for entry in await runner.sweep_owner(context, owner):
            self.say(f"{entry.kind} {entry.cloud_id} of {owner.sort} {owner.name} has landed late")
        now = self.clock.now()
        pause = max((now - (owner.deleted_at or owner.updated_at)) / 4, SWEEP_EVERY[0])
        return min(pause, SWEEP_EVERY[1], self._watched.get(owner.id, math.inf) - now)
