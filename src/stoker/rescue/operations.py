"""Tears down a stack that a real Heat is stuck on."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from stoker.engine import claims, runner
from stoker.engine.context import Context
from stoker.engine.forecast import foresee_delete
from stoker.engine.ledger import Ledger
from stoker.engine.outcome import Verdict
from stoker.engine.owners import Owners
from stoker.engine.plan import Goal, Plan, Wish
from stoker.engine.preview import Preview
from stoker.engine.runner import Result
from stoker.errors import BadInput
from stoker.kinds.heat import HeatStack as Record
from stoker.kinds.marker import Marker
from stoker.rescue import order
from stoker.rescue.objects import Objects
from stoker.rescue.tree import HeatStack, NoSuchStack, find_stack
from stoker.stacks.operations import STACKS
from stoker.store.records import Phase

RESCUES = Owners("rescue")
RECORD = "(Heat's record)"


@dataclass(frozen=True)
class Diagnosis:
    stack: HeatStack
    causes: list[str]  # Why Heat is stuck, in its own words.
    preview: Preview
    ledger: Ledger

    @property
    def is_healthy(self) -> bool:
        status = self.stack.status
        return not (status.endswith("_FAILED") or status.startswith(("DELETE", "ROLLBACK")))


def refuse_if_adopted(context: Context, stack: HeatStack) -> None:
    for owner in STACKS.living(context.store):
        if owner.spec.get("adopted_from") == stack.id:
            raise BadInput(
                f"Stoker has adopted it as stack {owner.name!r}: delete or forget that one first"
            )


async def diagnose(context: Context, name: str, *, force: bool) -> Diagnosis:
    found = await find_stack(context.cloud, name)
    stack = await HeatStack.read(context.cloud, found["stack_name"], found["id"])
    refuse_if_adopted(context, stack)
    objects = Objects(context.kinds())
    await objects.find(list(stack.walk()))
    ours = [(resource, claim) for resource, claim in objects.claims.items() if claim]
    ours += objects.helpers
    for _, claim in ours:
        if (marker := Marker.on(claim.seen)) and not claim.retain:
            raise BadInput(
                f"{claim.path} is marked as part of a Stoker stack, whose id starts "
                f"{marker.owner[:8]}: delete or forget that one first"
            )
    heats = order.left_to_heat(stack, objects.claims.__contains__)
    turns = order.in_turns(stack, heats, ours, RECORD)
    owner = RESCUES.bound(context, stack.name) or RESCUES.new(context, stack.name)
    ledger = claims.stake(context, owner, [*(c for _, c in ours), *turns], "it is Heat's")
    preview = await foresee_delete(context, ledger, (), force=force, patient=force)
    preview.notes += [f"{each.path} ({each.type}) is left to Heat" for each in heats]
    causes = [
        f"{each.path}: {each.shown['resource_status_reason']}"
        for each in stack.walk()
        if each.status.endswith("_FAILED") and not (each.nested and each.nested.resources)
    ]
    reason = stack.shown.get("stack_status_reason", "")
    return Diagnosis(stack, causes or [reason] * bool(reason), preview, ledger)


async def rescue(
    context: Context, name: str, review: Callable[[Diagnosis], None], *, force: bool = False
) -> Result:
    try:
        diagnosis = await diagnose(context, name, force=force)
    except NoSuchStack:
        if owner := RESCUES.bound(context, name):  # Heat has finished while we were dead.
            return await runner.pursue(context, owner, Plan())
        if earlier := context.store.owners(RESCUES.sort, name):
            return Result(Verdict.DONE, earlier[-1], [])
        raise
    review(diagnosis)
    wish = Wish(Goal.ABSENT, forced=diagnosis.preview.forced)
    claims.commit(context, diagnosis.ledger, "DELETE", wish)
    result = await runner.pursue(context, diagnosis.ledger.owner, Plan())
    if any(e.kind == Record.name and e.phase is Phase.KEPT for e in result.entries):
        result.owner.status = "DELETE_FAILED"
        result.owner.status_reason = (
            "Heat's record stays: its delete would destroy what a retained resource needs"
        )
        return replace(result, verdict=Verdict.FAILED)
    return result
