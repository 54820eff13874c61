"""Runs on separate parts of one owner, side by side, so that a slow part holds up no other."""

import asyncio
from dataclasses import dataclass

from stoker.engine.model.ledger import Ledger
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import Plan
from stoker.engine.run.context import Context
from stoker.engine.run.run import Run
from stoker.engine.run.runner import DRAIN, explain
from stoker.store.records import Phase
from stoker.store.specs import Goal, RunOptions

ANYTHING = RunOptions(Goal.PRESENT)
HARMLESS = RunOptions(Goal.PRESENT, consent=frozenset())
LETTING_GO = RunOptions(Goal.FORGOTTEN)


@dataclass(frozen=True)
class Report:
    scope: str
    verdict: Verdict
    reason: str


@dataclass(frozen=True)
class _ActiveRun:
    run: Run
    task: asyncio.Task[None]
    alarm: asyncio.TimerHandle


class RunPool:
    """Concurrent runs on separate scopes of one owner. They share reads and bulk writes."""

    def __init__(self, context: Context, ledger: Ledger) -> None:
        self._context = context
        self._ledger = ledger
        self._gateway = context.gateway(ledger)
        self._runs: dict[str, _ActiveRun] = {}
        self._ended: list[str] = []

    def __contains__(self, scope: str) -> bool:
        return scope in self._runs

    def __bool__(self) -> bool:
        return bool(self._runs)

    def start(self, scope: str, plan: Plan, options: RunOptions, time_limit: float) -> None:
        if not self._runs:  # Drivers cache names and absences, which must not outlive the runs.
            self._ledger.drivers = self._context.drivers()
            self._gateway = self._context.gateway(self._ledger)
        self._ledger.secrets.add(list(plan.secrets))
        run = Run(self._ledger, options, plan, self._gateway, self._context.admin, scope)
        task = asyncio.create_task(run.finish())
        task.add_done_callback(lambda _: self._ended.append(scope))
        alarm = asyncio.get_running_loop().call_later(time_limit, run.scheduler.halt)
        self._runs[scope] = _ActiveRun(run, task, alarm)

    def cancel(self, scope: str) -> None:
        """Stop a run. It is still reported, once the steps under way have ended."""
        self._runs[scope].run.scheduler.halt()

    def reports(self) -> list[Report]:
        ended, reports = self._ended[:], []
        self._ended.clear()
        for scope in ended:
            active = self._runs.pop(scope)
            active.alarm.cancel()
            active.task.result()
            verdict, entries = active.run.verdict or Verdict.TIMED_OUT, self._ledger.under(scope)
            reason = "" if verdict is Verdict.DONE else explain(verdict, entries)
            reason = reason.replace(f"{scope}/", "").replace(f"{scope}: ", "")
            reports.append(Report(scope, verdict, reason))
            for entry in entries:
                if entry.phase is Phase.GONE:
                    self._ledger.drop(entry)
        return reports

    async def close(self, *, gently: bool) -> None:
        self._gateway.halted = True
        for active in self._runs.values():
            active.alarm.cancel()
            active.run.scheduler.halt()
        tasks = [active.task for active in self._runs.values()]
        try:
            if tasks and gently:
                await asyncio.wait(tasks, timeout=DRAIN)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._gateway.close()
            await self._context.end_children(DRAIN)
