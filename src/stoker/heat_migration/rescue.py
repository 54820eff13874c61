"""Tears down a stack that a real Heat is stuck on."""

from collections.abc import Callable
from dataclasses import replace

from stoker.base.status import FAILED, Status
from stoker.engine import claims
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import Plan
from stoker.engine.model.preview import Preview
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result
from stoker.heat_migration.diagnosis import RESCUES, Diagnosis, Stage, diagnose, reclaim
from stoker.heat_migration.tree import NoSuchStack
from stoker.services.heat.stack import HeatStackDriver
from stoker.store.records import Phase, Progress
from stoker.store.specs import Goal, RunOptions


async def _tear_down(context: Context, ledger: Ledger, preview: Preview) -> Result:
    claims.commit(context, ledger, "DELETE", RunOptions(Goal.ABSENT, forced=preview.forced))
    result = await runner.execute(context, ledger.owner, Plan())
    if any(e.kind == HeatStackDriver.name and e.phase is Phase.KEPT for e in result.entries):
        result.owner.status = Status.of("DELETE", FAILED)
        result.owner.status_reason = (
            "Heat's record stays: its delete would destroy what a retained resource needs"
        )
        return replace(result, verdict=Verdict.FAILED)
    return result


def _is_heat_stuck(result: Result) -> bool:
    turns = (entry for entry in result.entries if entry.kind == HeatStackDriver.name)
    return result.verdict is Verdict.BLOCKED and any(e.progress is Progress.BLOCKED for e in turns)


async def rescue(
    context: Context, name: str, review: Callable[[Diagnosis], None], *, force: bool = False
) -> Result:
    """Work in rounds, for as long as each gets Heat further. Every round is reviewed."""
    stages: set[Stage] = set()
    result = None
    while result is None or _is_heat_stuck(result):
        try:
            diagnosis = await diagnose(context, name, force=force)
        except NoSuchStack:
            if owner := RESCUES.bound(context, name):  # Heat has finished while we were away.
                return await _tear_down(context, reclaim(context, owner, [], ()), Preview())
            if earlier := context.store.owners(RESCUES.sort, name):
                return Result(Verdict.DONE, earlier[-1], [])
            raise
        if result and diagnosis.stage in stages:
            break
        stages.add(diagnosis.stage)
        review(replace(diagnosis, round=len(stages)))
        result = await _tear_down(context, diagnosis.ledger, diagnosis.preview)
    return result
