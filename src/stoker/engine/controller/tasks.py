"""Keeps each part of an owner at its goal: once for each goal, and again after a failure."""

from collections.abc import Callable
from dataclasses import dataclass, field

from stoker.base.clock import backoff
from stoker.base.errors import BadInput
from stoker.engine.controller.pool import ANYTHING, Report, RunPool
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import Plan, is_under
from stoker.engine.run.context import Context
from stoker.store.records import Entry, Phase
from stoker.store.specs import RunOptions

TIME_LIMIT = 1800.0
TRIES = 3  # After so many, a command that is waiting gives up. A worker never does.


def _is_surplus(entry: Entry) -> bool:
    return entry.duplicate and entry.phase is Phase.LIVE


@dataclass(eq=False)
class Task:
    """The work towards one goal under one scope, over all its tries."""

    goal: object
    plan: Plan = field(default_factory=Plan)
    is_done: bool = False
    failures: int = 0
    ended_at: float = 0.0
    due_at: float = 0.0
    reason: str = ""  # Of the last failure.
    verdict: Verdict | None = None

    @property
    def has_ended(self) -> bool:
        """Whether it has succeeded or failed at least once."""
        return self.is_done or self.failures > 0

    @property
    def has_given_up(self) -> bool:
        return not self.is_done and (self.failures >= TRIES or self.verdict is Verdict.BLOCKED)


class Tasks:
    """A controller's tasks by scope. It starts a run for each, and retries with back-off."""

    def __init__(self, context: Context, ledger: Ledger, longest_pause: float) -> None:
        self._ledger = ledger
        self._longest_pause = longest_pause
        self._pool = RunPool(context, ledger)
        self._scoped: dict[str, Task] = {}
        self._under_way: dict[str, Task] = {}

    def get(self, scope: str) -> Task | None:
        return self._scoped.get(scope)

    def is_under_way(self, scope: str) -> bool:
        return scope in self._under_way

    def execute(
        self,
        scope: str,
        goal: object,
        plan: Callable[[], Plan],
        options: RunOptions = ANYTHING,
        time_limit: float = TIME_LIMIT,
    ) -> Task:
        """Ask for a goal, at every step. A run starts only if it is new, or a retry is due."""
        task = self._scoped.get(scope)
        if not task or task.goal != goal:
            task = self._scoped[scope] = Task(goal)
            if scope in self._under_way:
                self._pool.cancel(scope)
        if task.is_done or scope in self._under_way or self._ledger.clock.now() < task.due_at:
            return task
        try:
            task.plan = plan()
        except BadInput as error:
            self._end(task, Report(scope, Verdict.FAILED, str(error)))
        else:
            self._under_way[scope] = task
            self._pool.start(scope, task.plan, options, time_limit)
        return task

    def clear(
        self, scope: str, options: RunOptions = ANYTHING, time_limit: float = TIME_LIMIT
    ) -> Task:
        """Remove all entries under a scope. The objects that `options` keeps stay in the cloud."""
        if not self._ledger.under(scope) and scope not in self._under_way:
            self._scoped.pop(scope, None)
            return Task(None, is_done=True)
        task = self.execute(scope, ("nothing", self.sweeps(scope)), Plan, options, time_limit)
        for entry in self._ledger.under(scope) if task.is_done else ():
            if entry.phase is Phase.KEPT:
                self._ledger.drop(entry)
        return task

    def sweeps(self, scope: str) -> int:
        """A number to put in a goal, so that tombstones are searched at ever longer intervals."""
        entries = self._ledger.under(scope)
        sent = [e.sent_at for e in entries if e.phase is Phase.TOMBSTONE or _is_surplus(e)]
        return int(self._ledger.clock.now() - max(sent)).bit_length() if sent else 0

    def assume(self, scope: str, goal: object) -> None:
        """Count a goal as reached, because the ledger shows that an earlier process reached it."""
        self._scoped.setdefault(scope, Task(goal, is_done=True))

    def redo(self, scope: str) -> None:
        """Have a goal that was reached run again, because the cloud has drifted."""
        if (task := self._scoped.setdefault(scope, Task(None))).is_done:
            self._scoped[scope] = Task(task.goal)

    def forget(self, scope: str) -> None:
        """Drop a scope's task, so that the next one starts with no failures."""
        if scope not in self._under_way:
            self._scoped.pop(scope, None)

    def cancel(self, scope: str) -> None:
        """Stop the run that is under way in a scope, and drop its task."""
        if scope in self._under_way:
            self._pool.cancel(scope)
        self._scoped.pop(scope, None)

    def under(self, scope: str) -> dict[str, Task]:
        return {each: task for each, task in self._scoped.items() if is_under(each, scope)}

    def reset_failures(self, scope: str) -> None:
        """Try again at once under a scope, as if nothing had failed there."""
        for task in self.under(scope).values():
            task.failures, task.due_at, task.verdict = 0, 0, None

    def collect(self) -> bool:
        """Whether anything has ended."""
        reports = self._pool.reports()
        for report in reports:
            self._end(self._under_way.pop(report.scope), report)
        return bool(reports)

    def _end(self, task: Task, report: Report) -> None:
        task.is_done = report.verdict is Verdict.DONE
        task.failures = 0 if task.is_done else task.failures + 1
        task.verdict, task.reason = report.verdict, report.reason
        task.ended_at = self._ledger.clock.now()
        task.due_at = task.ended_at + backoff(task.failures, first=2, most=self._longest_pause)

    async def close(self, *, gently: bool) -> None:
        await self._pool.close(gently=gently)
