"""Steps each job as soon as it is due and the jobs before it have ended. It knows no cloud."""

import asyncio
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from stoker.clock import Clock
from stoker.engine.outcome import Done, Ending, Failed, Held, Outcome, Wait


class Halted(Exception):
    """Raised in a step that was about to write after the run was told to stop."""


class Edge(NamedTuple):
    job: "Job"
    strict: bool  # It must succeed. Otherwise it need only end, and a cycle may skip it.


class Job:
    def __init__(self, name: str) -> None:
        self.name = name
        self.ending: Ending | None = None
        self.waived: set[Job] = set()

    def prerequisites(self) -> Iterable[Edge]:
        """Asked before every step, as the answer may change."""
        return ()

    async def step(self) -> Outcome:
        return Done()

    def record(self, outcome: Outcome | Held) -> None:
        """Told how each step ended."""

    def queue(self, behind: "Job") -> None:
        """Told what it is waiting for."""


class Scheduler:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._ready: deque[Job] = deque()
        self._running: dict[Job, asyncio.Task[Outcome]] = {}
        self._timers: dict[Job, asyncio.TimerHandle] = {}
        self._parked: dict[Job, dict[Job, bool]] = {}  # Job -> what it awaits -> strictly?
        self._waiters: dict[Job, list[Job]] = {}
        self._stepped: deque[Job] = deque()
        self._wake = asyncio.Event()
        self.halted = False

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

    async def run(self) -> None:
        try:
            while True:
                self._wake.clear()
                while self._stepped:
                    self._collect(self._stepped.popleft())
                while self._ready and not self.halted:
                    self._consider(self._ready.popleft())
                if self._running or (self._timers and not self.halted):
                    await self._wake.wait()
                elif self._parked and not self.halted:
                    self._break_cycle()
                else:
                    return
        finally:
            for timer in self._timers.values():
                timer.cancel()
            for task in self._running.values():
                task.cancel()
            await asyncio.gather(*self._running.values(), return_exceptions=True)

    def _consider(self, job: Job) -> None:
        edges = [edge for edge in job.prerequisites() if edge.job not in job.waived or edge.strict]
        awaited: dict[Job, bool] = {}
        for other, strict in edges:
            if other.ending is None:
                awaited[other] = strict or awaited.get(other, False)
        if awaited:
            self._parked[job] = awaited
            for other in awaited:
                self._waiters.setdefault(other, []).append(job)
            job.queue(next(iter(awaited)))
        elif stuck := next((e.job for e in edges if e.strict and not _is_done(e.job)), None):
            self._end(job, stuck.ending if isinstance(stuck.ending, Held) else _behind(stuck))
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
        for waiter in self._waiters.pop(job, []):
            awaited = self._parked.get(waiter, {})
            if awaited.pop(job, None) is None:
                continue
            if awaited:
                waiter.queue(next(iter(awaited)))
            else:
                self.reconsider(waiter)

    def _break_cycle(self) -> None:
        """All that is left waits for itself. Orders of mere preference give way."""
        job = next(iter(self._parked))
        trail: dict[Job, Job] = {}
        while job not in trail:
            trail[job] = job = next(iter(self._parked[job]))
        cycle = [job]
        while trail[cycle[-1]] is not job:
            cycle.append(trail[cycle[-1]])
        for member in cycle:
            if not self._parked[member][trail[member]]:
                member.waived.add(trail[member])
                self.reconsider(member)
                return
        del self._parked[job]
        self._end(job, Failed("these wait for each other: " + ", ".join(j.name for j in cycle)))


def _is_done(job: Job) -> bool:
    return isinstance(job.ending, Done)


def _behind(job: Job) -> Held:
    return Held(f"held up by {job.name}")
