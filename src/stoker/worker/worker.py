"""Looks after a state until it is stopped: it finds what needs work, and starts a job for each."""

import asyncio
import logging
import math
import socket
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from stoker.base.clock import backoff
from stoker.base.errors import StokerError
from stoker.engine.model.outcome import Verdict
from stoker.stacks.watches import Watches
from stoker.store.census import Census, take_census
from stoker.store.outbox import Outbox
from stoker.store.records import Outline
from stoker.store.store import Store
from stoker.worker import housekeeping, jobs, webhooks
from stoker.worker.dispatch import Dispatcher, QueueDispatcher
from stoker.worker.jobs import NoRun, OwnerJob, has_work
from stoker.worker.processes import Executor, ProcessDied
from stoker.worker.resources import LASTING_SORTS, Resources

LOOK_EVERY = 0.5
REST = 1.0  # After a command has submitted a change, so that it can take the owner over.
SWEEP_EVERY = 10.0, 300.0  # At first, and at last.
WATCHES_EVERY = 5.0
LONGEST_PAUSE = 600.0
MOST_DEATHS = 5  # Of an owner's process in a row, if it is not known to have passed a limit.

log = logging.getLogger(__name__)


class RunningDaemon(NamedTuple):
    command: str
    host: str
    started_at: float


def running_daemons(store: Store) -> list[RunningDaemon]:
    found = (name.split()[1:4] for name in sorted(store.locks.starting_with("daemon ")))
    return [RunningDaemon(command, host, float(at)) for command, host, at in found]


@dataclass
class Worker:
    """Polls the state. It writes nothing there and reads no spec, so no tenant can hold it up."""

    shared: Resources
    runs: Executor[Resources]  # For work that ends.
    controllers: Executor[Resources]  # For clusters and leases.
    share: int  # Of one project's stacks, it runs so many at once.
    looked_at: float = 0.0  # When it last polled the state without an error.
    waiting_since: float | None = None  # Of the oldest change that nobody is at work on.
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    _due: dict[str, Outline] = field(default_factory=dict)
    _to_sweep: dict[str, Outline] = field(default_factory=dict)
    _watched: dict[str, float] = field(default_factory=dict)  # When each stack is to be checked.
    _tasks: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    _failures: Counter[str] = field(default_factory=Counter)
    _deaths: Counter[str] = field(default_factory=Counter)
    _running: Counter[str] = field(default_factory=Counter)  # Of stacks, by project.
    _left_alone: set[tuple[str, int]] = field(default_factory=set)
    _fatal: BaseException | None = None
    _tasks_due: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.store, self.clock, self.stop = self.shared.store, self.shared.clock, self.shared.stop

    async def run(self, deadline: float, command: str) -> None:
        about = f"{command} {socket.gethostname()} {self.clock.now():.0f} {uuid.uuid4().hex[:8]}"
        self.store.locks.keep(f"daemon {about}")
        self.store.vault.check_if_used()
        url, trouble = self.store.url, ""
        dispatcher = QueueDispatcher(self._attend, url) if url else Dispatcher(self._attend)
        try:
            while not self.stop.is_set() and self.clock.now() < deadline:
                if self._fatal:
                    raise self._fatal
                self.wake.clear()
                try:
                    await dispatcher.offer(self._look())
                    self._start_chores()
                    trouble, self.looked_at = "", self.clock.now()
                except StokerError as error:  # The next look may work.
                    if trouble != (trouble := str(error)):
                        self.shared.say(trouble)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.wake.wait(), LOOK_EVERY)
            self.stop.set()
            await asyncio.gather(self.runs.close(), self.controllers.close())
            if self._tasks:
                await asyncio.wait(list(self._tasks.values()))
        finally:
            for task in self._tasks.values():
                task.cancel()
            await dispatcher.close()

    def census(self) -> Census:
        return take_census(self.store)

    def _is_time(self, task: str, every: float) -> bool:
        if is_time := self.clock.now() >= self._tasks_due.get(task, 0):
            self._tasks_due[task] = self.clock.now() + every
        return is_time

    def _look(self) -> list[str]:
        """The ids of the owners that we could start on."""
        self.store.vault.check_if_used()  # Another machine may have made one since.
        if self._is_time("sweep", SWEEP_EVERY[0]):
            self._to_sweep = {each.id: each for each in self.store.owners_to_sweep()}
        if self._is_time("watches", WATCHES_EVERY):
            self._watched = Watches(self.store).due_times()
        resting = self.store.outlines_of(
            [*self._to_sweep, *filter(self._is_to_be_checked, self._watched)]
        )
        unfinished = filter(has_work, self.store.unfinished(LASTING_SORTS))
        self._due = {each.id: each for each in (*resting, *unfinished)}
        others = [
            each
            for each in self._due.values()
            if each.id not in self._tasks and (each.id, each.revision) not in self._left_alone
        ]
        taken = self.store.locks.taken([each.id for each in others])
        free = [each for each in others if each.id not in taken]
        submitted = (each.updated_at for each in free if each.status.is_in_progress)
        self.waiting_since = min(submitted, default=None)
        return sorted(each.id for each in free if not self._is_crowded(each))

    def _start_chores(self) -> None:
        """They share the controllers' processes, which seldom have much to compute."""
        if self._is_time("housekeeping", housekeeping.EVERY):
            self._start("housekeeping", partial(self._do_chore, housekeeping.tidy))
        if self.shared.config.webhooks and Outbox(self.store).has_work(self.clock.now()):
            self._start("webhooks", partial(self._do_chore, webhooks.deliver))

    async def _do_chore(self, chore: Callable[[Resources], Awaitable[None]]) -> None:
        try:
            await self.controllers.run(chore, "")
        except StokerError as error:
            if not self.stop.is_set():
                self.shared.say(str(error))
                await asyncio.sleep(REST)

    def _is_to_be_checked(self, owner_id: str) -> bool:
        return self._watched.get(owner_id, math.inf) <= self.clock.now()

    def _is_crowded(self, owner: Outline) -> bool:
        return owner.sort not in LASTING_SORTS and self._running[owner.project_id] >= self.share

    def _attend(self, owner_id: str) -> asyncio.Task[None]:
        return self._start(owner_id, partial(self._work_and_rest, owner_id))

    def _start(self, key: str, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        if key not in self._tasks:
            self._tasks[key] = task = asyncio.ensure_future(work())
            task.add_done_callback(partial(self._release, key))
        return self._tasks[key]

    def _release(self, key: str, task: asyncio.Task[None]) -> None:
        """A job catches every `Exception`, so whatever else it raises is to end the process."""
        del self._tasks[key]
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
            self.shared.say(f"{why}; trying again in {pause:.0f} s")
        until, rested = self.clock.now() + pause, self._due.get(owner_id)
        while not self.stop.is_set() and (left := until - self.clock.now()) > 0:
            await asyncio.sleep(min(left + 1e-3, LOOK_EVERY))
            newest = self._due.get(owner_id)
            if pause > REST and (not (newest and rested) or newest.revision != rested.revision):
                break

    async def _work_on(self, owner_id: str) -> float:
        """It gives the seconds until it is worth another look."""
        owner = next(iter(self.store.outlines_of([owner_id])), None)
        # Another worker may have offered it.
        if not owner or self._is_crowded(owner) or (owner.id, owner.revision) in self._left_alone:
            return 0
        try:
            ending = await self._run_job(owner)
        except ProcessDied as death:
            return await self._after_death(owner, death)
        self._deaths.pop(owner.id, None)
        if ending is NoRun.LEFT_ALONE:
            self._left_alone.add((owner.id, owner.revision))
        if isinstance(ending, NoRun):
            return self._pause_at_rest(owner) if ending is NoRun.CHECKED else 0
        self.wake.set()
        if ending in (Verdict.DONE, Verdict.SUPERSEDED):
            self._failures.pop(owner.id, None)
            return REST * (ending is Verdict.SUPERSEDED)
        self._failures[owner.id] += 1
        return backoff(self._failures[owner.id] + 2, first=2, most=LONGEST_PAUSE)

    async def _run_job(self, owner: Outline) -> Verdict | NoRun:
        is_lasting, resumes = owner.sort in LASTING_SORTS, has_work(owner)
        job = OwnerJob(
            owner.id, resumes, self._is_to_be_checked(owner.id), owner.id in self._to_sweep
        )
        executor, counts = self.controllers if is_lasting else self.runs, resumes and not is_lasting
        self._running[owner.project_id] += counts
        try:
            return await executor.run(job, owner.project_id)
        finally:
            self._running[owner.project_id] -= counts

    async def _after_death(self, owner: Outline, death: ProcessDied) -> float:
        if self.stop.is_set():
            return 0
        # Another project may have taken the memory, so in a shared process once proves nothing.
        if death.is_blamed:
            most = 1 if death.had_one_key else 2
        else:
            most = MOST_DEATHS if death.had_one_key and owner.sort not in LASTING_SORTS else 0
        self._deaths[owner.id] += most > 0
        if 0 < most <= self._deaths[owner.id]:
            await self.runs.run(partial(jobs.give_up, owner, str(death)), "")
            del self._deaths[owner.id]
        return REST

    def _pause_at_rest(self, owner: Outline) -> float:
        if self._is_to_be_checked(owner.id):
            self._watched = Watches(self.store).due_times()
        if owner.id not in self._to_sweep:
            return 0
        now = self.clock.now()
        pause = max((now - (owner.deleted_at or owner.updated_at)) / 4, SWEEP_EVERY[0])
        return min(pause, SWEEP_EVERY[1], self._watched.get(owner.id, math.inf) - now)
