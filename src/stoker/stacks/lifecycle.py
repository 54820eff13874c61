"""Carries out the spec that a stack has: a run, a rollback, a check or another action."""

from contextlib import suppress
from dataclasses import replace

import msgspec

from stoker.base.errors import BadInput, StokerError
from stoker.base.status import COMPLETE, FAILED, IN_PROGRESS, Status
from stoker.drivers.registry import TYPES
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import Plan
from stoker.engine.model.preview import Preview
from stoker.engine.preview.drift import find_drift
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result
from stoker.stacks import nested_removal, rollback, snapshots, suspension
from stoker.stacks.proposal import Choices, adopt_plan, propose
from stoker.stacks.spec import StackSpec
from stoker.store.errors import Fenced, Stale
from stoker.store.records import Owner, Phase
from stoker.store.specs import Goal

CHECK = "CHECK"
CHECK_TIME_LIMIT = 120.0
_NEEDS_ROLLBACK = (Verdict.FAILED, Verdict.BLOCKED, Verdict.TIMED_OUT)


async def resume(context: Context, owner: Owner) -> Result:
    """Carry on with the stored spec. It destroys no more than its author has agreed to."""
    if owner.status == Status.of(CHECK, IN_PROGRESS):
        return await _record_check(context, owner)
    if owner.status.action in (suspension.SUSPEND, suspension.RESUME):
        return await suspension.carry_out(context, owner)
    if snapshots.is_at_work(owner):
        return await snapshots.carry_out(context, owner)
    if nested_removal.path_of(owner):
        return await nested_removal.carry_out(context, owner)
    spec, options = StackSpec.of(owner), owner.spec.options
    if options.goal is not Goal.PRESENT:
        return await runner.execute(context, owner, Plan())
    if spec.timeout:
        context.deadline = owner.updated_at + spec.timeout
    try:
        proposal = await propose(
            context,
            owner,
            spec.inputs,
            wait_for_cloud=False,
            marked=options.replace,
            choices=Choices(only=options.only, excluded=options.excluded),
            is_submitted=True,
        )
    except BadInput as error:  # Something that the template names has gone since it was submitted.
        return await _conclude(context, owner, Status.of(owner.status.action, FAILED), str(error))
    adopt_plan(owner, proposal.planned)
    owner.spec.options = msgspec.structs.replace(options, replace=proposal.preview.marked)
    result = await runner.execute(context, owner, proposal.planned.plan, proposal.preview.readings)
    return await roll_back_if_asked(context, result)


async def roll_back_if_asked(context: Context, result: Result) -> Result:
    owner = result.owner
    if not (owner.spec.options.rollback_on_failure and result.verdict in _NEEDS_ROLLBACK):
        return result
    cause = owner.status_reason
    if result.verdict is Verdict.TIMED_OUT:
        context.deadline += context.deadline - owner.updated_at
    try:
        rollback.submit(context, owner)
    except Stale:
        return Result(Verdict.SUPERSEDED, owner, [])
    except BadInput as error:  # The earlier template no longer fits what the stack has.
        context.store.refresh(owner)
        failed = await _conclude(context, owner, Status.of(rollback.ACTION, FAILED), str(error))
        return replace(failed, undoes=cause)
    return replace(await resume(context, owner), undoes=cause)


async def check(context: Context, owner: Owner) -> Preview:
    words = {name: each.property_names for name, each in TYPES.items()}
    preview = await find_drift(context, owner, words)
    if not owner.status.is_complete and owner.status.action != CHECK:
        warning = f"the stack is {owner.status}: only what it has finished is checked"
        preview.warnings.append(warning)
    return preview


async def _record_check(context: Context, owner: Owner) -> Result:
    context.deadline = min(context.deadline, context.cloud.clock.now() + CHECK_TIME_LIMIT)
    try:
        found = await check(context, owner)
    except StokerError as error:
        return await _conclude(context, owner, Status.of(CHECK, FAILED), str(error))
    drift = {each.path: f"{each.about}, and was added outside Stoker" for each in found.additions}
    drift |= {each.path: each.reason for each in found.changes}
    unfinished = (e for e in context.store.entries(owner.id) if e.phase is Phase.LIVE and e.label)
    drift |= {e.path: "it has never worked" for e in unfinished if not (e.proven or e.retired)}
    why = runner.abridged([f"{path}: {reason}" for path, reason in drift.items()])
    status = Status.of(CHECK, FAILED if drift else COMPLETE)
    return await _conclude(context, owner, status, why, drift)


async def _conclude(
    context: Context, owner: Owner, status: Status, reason: str, drift: dict[str, str] | None = None
) -> Result:
    """End an operation that needs no run. `drift` has a check's findings, by path."""
    with suppress(Fenced):
        async with runner.holding(context.store, owner, defers=context.defers):
            ledger = context.ledger(owner)
            for entry in ledger.entries.values():
                if drift is not None and entry.phase is Phase.LIVE and not entry.retired:
                    entry.reason = drift.get(entry.path, "")
                    entry.status = Status.of(CHECK, FAILED if entry.reason else COMPLETE)
                    ledger.touch(entry)
                    ledger.add_event(entry, entry.reason)
            owner.status, owner.status_reason = status, ledger.mask(reason)
            ledger.add_event(None, reason)
            ledger.flush(conclude=True)
    return Result(Verdict.FAILED if status.is_failed else Verdict.DONE, owner, [])
