"""Steps each job as soon as it is due and the jobs before it have ended. It knows no cloud."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

from stoker.base.clock import Clock
from stoker.engine.model.outcome import Done, Ending, Failed, Held, Outcome, Wait

STALL = 15.0


class Halted(Exception):
    """Raised in a step that was about to write after the run was told to stop."""


class Need(IntEnum):
    PREFERENCE = 1  # As ENDING, and it is also skipped once nothing has ended for a while.
    ENDING = 2  # The other job must end, however. This is skipped to break a cycle.
    SUCCESS = 3


class Edge(NamedTuple):
    job: "Job"
    need: Need


class Job:
    """Work that advances in short steps, each of which says when the next is due."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.ending: Ending | None = None
        self.waived: dict[Job, Need] = {}  # Edges up to this strength are skipped.

    def prerequisites(self) -> Iterable[Edge]:
        """Asked before every step, as the answer may change."""
        return ()

    async def step(self) -> Outcome:
        return Done()

    def record(self, outcome: Outcome | Held) -> None:
        """Called with the outcome of each step."""

    def queue(self, behind: "Job") -> None:
        """Called with a job that this one has to wait for."""


class Scheduler:
    """Runs jobs concurrently, in the order that their prerequisites allow."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._ready: deque[Job] = deque()
        self._running: dict[Job, asyncio.Task[Outcome]] = {}
        self._timers: dict[Job, asyncio.TimerHandle] = {}
        self._parked: dict[Job, dict[Job, Need]] = {}  # With what each awaits.
        self._waiters: dict[Job, list[Job]] = {}
        self._stepped: deque[Job] = deque()
        self._wake = asyncio.Event()
        self._stall_at = clock.now() + STALL
        self.halted = False
        self._is_kept: Callable[[Job], bool] | None = None

    def add(self, job: Job) -> None:
        job.ending = None
        self._ready.append(job)
        self._wake.set()

    def reconsider(self, job: Job) -> None:
        if self._parked.pop(job, None) is not None:
            self.add(job)

    def halt(self) -> None:
        """Start no more steps. `run` returns when those under way have ended."""
        self.halted = True
        self._wake.set()

    def keep_only(self, is_kept: Callable[[Job], bool]) -> None:
        """Step no other job again. `run` returns when these have ended, or wait for another."""
        self._is_kept = is_kept

    async def run(self) -> None:
        try:
            while True:
                self._wake.clear()
                while self._stepped:
                    self._collect(self._stepped.popleft())
                while self._ready and not self.halted:
                    self._consider(self._ready.popleft())
                if self._running or (self._timers and not self.halted):
                    await self._idle()
                elif self._parked and not (self.halted or self._is_kept):
                    self._break_cycle()
                else:
                    return
        finally:
            for timer in self._timers.values():
                timer.cancel()
            for task in self._running.values():
                task.cancel()
            await asyncio.gather(*self._running.values(), return_exceptions=True)

    async def _idle(self) -> None:
        """One slow job must not hold up those that merely prefer to come after it."""
        with suppress(TimeoutError):
            async with asyncio.timeout(max(self._stall_at - self._clock.now(), 0.01)):
                await self._wake.wait()
        if self._clock.now() >= self._stall_at:
            self._stall_at = self._clock.now() + STALL
            for job, awaited in list(self._parked.items()):
                if max(awaited.values()) is Need.PREFERENCE:
                    job.waived.update(awaited)
                    self.reconsider(job)

    def _consider(self, job: Job) -> None:
        if self._is_kept and not self._is_kept(job):
            return
        awaited: dict[Job, Need] = {}
        stuck = None
        for other, need in job.prerequisites():
            if other.ending is None and need > job.waived.get(other, 0):
                awaited[other] = max(need, awaited.get(other, need))
            elif need is Need.SUCCESS and not isinstance(other.ending, Done):
                stuck = stuck or other
        if awaited:
            self._parked[job] = awaited
            for other in awaited:
                self._waiters.setdefault(other, []).append(job)
            job.queue(next(iter(awaited)))
        elif stuck:
            held = stuck.ending if isinstance(stuck.ending, Held) else None
            self._end(job, held or Held(f"held up by {stuck.name}"))
        else:
            self._running[job] = asyncio.create_task(job.step())
            self._running[job].add_done_callback(lambda _: self._notice(job))

    def _notice(self, job: Job) -> None:
        self._stepped.append(job)
        self._wake.set()

    def _collect(self, job: Job) -> None:
        try:
            outcome = self._running.pop(job).result()
        except Halted:
            return
        if not isinstance(outcome, Wait):
            self._end(job, outcome)
            return
        job.record(outcome)
        if (delay := outcome.until - self._clock.now()) <= 0:
            self._ready.append(job)
        else:
            # A little late, so that the clock has surely passed the time that was asked for.
            self._timers[job] = asyncio.get_running_loop().call_later(delay + 1e-3, self._due, job)

    def _due(self, job: Job) -> None:
        del self._timers[job]
        self.add(job)

    def _end(self, job: Job, ending: Ending) -> None:
        job.ending = ending
        job.record(ending)
        self._stall_at = self._clock.now() + STALL
        for waiter in self._waiters.pop(job, []):
            awaited = self._parked.get(waiter, {})
            if awaited.pop(job, None) is None:
                continue
            if awaited:
                waiter.queue(next(iter(awaited)))
            else:
                self.reconsider(waiter)

    def _break_cycle(self) -> None:
        """Every job left waits for another. Drop a weak edge of a cycle, or else fail one job."""
        job = next(iter(self._parked))
        trail: dict[Job, Job] = {}
        while job not in trail:
            trail[job] = job = next(iter(self._parked[job]))
        cycle = [job]
        while trail[cycle[-1]] is not job:
            cycle.append(trail[cycle[-1]])
        for member in cycle:
            if self._parked[member][trail[member]] is not Need.SUCCESS:
                member.waived[trail[member]] = Need.ENDING
                self.reconsider(member)
                return
        del self._parked[job]
        self._end(job, Failed("these wait for each other: " + ", ".join(j.name for j in cycle)))
