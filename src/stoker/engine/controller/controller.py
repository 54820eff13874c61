"""Holds an owner whose work never ends, such as a cluster, and steps it whenever there is news."""

import asyncio
import re
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from stoker.base.values import Json
from stoker.engine.controller.tasks import Task, Tasks
from stoker.engine.model.outcome import Verdict
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.engine.run.runner import FLUSH_EVERY, Result
from stoker.store.errors import Fenced
from stoker.store.records import Owner

STEP_EVERY = 1.0


@dataclass
class StepSummary:
    """What is pending, failed or blocked after a step."""

    waits: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    blocks: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def count(self, name: str, task: Task) -> bool:
        """Count a task, and say whether it is done."""
        if task.has_given_up:
            is_blocked = task.verdict is Verdict.BLOCKED
            (self.blocks if is_blocked else self.failures).append(f"{name}: {task.reason}")
        elif not task.is_done:
            self.waits.append(name)
        return task.is_done

    @property
    def verdict(self) -> Verdict | None:
        if self.waits:
            return None
        return Verdict.FAILED if self.failures else Verdict.BLOCKED if self.blocks else Verdict.DONE

    @property
    def reason(self) -> str:
        """All reasons in one line. Those that differ only in ids and numbers are given once."""
        alike: dict[str, list[str]] = {}
        for reason in (*self.failures, *self.blocks, *self.warnings):
            alike.setdefault(re.sub(r"[0-9a-f-]{36}|\d+", "", reason), []).append(reason)
        return runner.abridged(
            [
                first + f" (and {len(rest)} more like it)" * bool(rest)
                for first, *rest in alike.values()
            ]
        )


class Controller:
    """Keeps an owner at its spec. Each step decides from the state and the latest readings.

    A step awaits nothing, so nothing changes between its decision and its commit.
    """

    longest_pause: ClassVar[float] = 300.0  # Between two tries at a task.

    def __init__(self, context: Context, owner: Owner) -> None:
        self.context = context
        self.owner = owner
        self.clock = context.cloud.clock
        self.ledger = context.ledger(owner)
        self.tasks = Tasks(context, self.ledger, self.longest_pause)
        self.summary = StepSummary()
        self.step_at = 0.0
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def step(self) -> None:
        """Fill in `summary`, and ask for tasks. Those start only after the step is stored."""
        raise NotImplementedError

    def store_step(self) -> None:
        """Store what the step has decided, if the step did not."""

    def blockers_under(self, scope: str) -> list[Json]:
        return [blocker for entry in self.ledger.under(scope) for blocker in entry.blockers]

    def has_news(self) -> bool:
        """Whether a step should not wait for its time."""
        return False

    def spawn(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        """Start background work that writes nothing, such as a read. A step follows its end."""
        self._tasks[name] = asyncio.create_task(work)

    def is_busy_with(self, name: str) -> bool:
        return name in self._tasks

    @classmethod
    async def control(
        cls,
        context: Context,
        owner: Owner,
        until: Callable[[Self], Verdict | None] = lambda controller: controller.summary.verdict,
    ) -> Result:
        """Step the owner until `until` gives a verdict, or the work is stopped or superseded."""
        try:
            async with runner.holding(context.store, owner, defers=context.defers):
                controller = cls(context, owner)
                verdict = await controller.work(until)
        except Fenced:
            return Result(Verdict.SUPERSEDED, owner, [])
        entries = list(controller.ledger.entries.values())
        return Result(verdict, owner, entries, waits=controller.summary.waits)

    async def work(self, until: Callable[[Self], Verdict | None]) -> Verdict:
        verdict = None
        try:
            while not (verdict := self._turn() or until(self)):
                left = self.step_at - self.clock.now()
                await asyncio.sleep(left + 1e-3 if 0 < left < FLUSH_EVERY else FLUSH_EVERY)
        finally:
            for task in self._tasks.values():
                task.cancel()
            await self.tasks.close(gently=verdict is not None)
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        self.ledger.flush()
        return verdict

    def _turn(self) -> Verdict | None:
        ended = [name for name, task in self._tasks.items() if task.done()]
        for name in ended:
            self._tasks.pop(name).result()
        if self.tasks.collect() or ended or self.clock.now() >= self.step_at or self.has_news():
            self.summary, self.step_at = StepSummary(), self.clock.now() + STEP_EVERY
            self.step()
            self.store_step()
        self.ledger.tick()
        return runner.reason_to_stop(self.context, self.ledger, self.context.deadline)


def never(controller: Controller) -> None:
    """An `until` for a worker."""
