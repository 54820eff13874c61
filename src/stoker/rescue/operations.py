"""Tears down a stack that a real Heat is stuck on."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from stoker.engine import claims, runner
from stoker.engine.claims import Claim
from stoker.engine.context import Context
from stoker.engine.forecast import foresee_delete
from stoker.engine.ledger import Ledger
from stoker.engine.outcome import Verdict
from stoker.engine.owners import Owners
from stoker.engine.plan import Goal, Plan, Wish
from stoker.engine.preview import Preview
from stoker.engine.runner import Result
from stoker.errors import BadInput, StokerError
from stoker.kinds.heat import HeatStack as Record
from stoker.kinds.marker import Marker
from stoker.rescue import history, order
from stoker.rescue.objects import Objects, is_being_copied
from stoker.rescue.tree import HeatStack, NoSuchStack, Resource, find_stack
from stoker.stacks.operations import STACKS
from stoker.store.records import Phase, Progress

RESCUES = Owners("rescue")
RECORD = "(Heat's record)"
IN_ROUNDS = (
    "Heat no longer tells which of those are to be retained, so it deletes them itself. If it gets "
    "stuck on one, Stoker takes that over in a further round."
)
# How far Heat has got: each resource's path, its status, and whether an attempt has failed.
Stage = frozenset[tuple[str, str, bool]]


@dataclass(frozen=True)
class Diagnosis:
    stack: HeatStack
    causes: list[str]  # Why Heat is stuck, in its own words.
    preview: Preview
    ledger: Ledger
    round: int = 1

    @property
    def stage(self) -> Stage:
        return frozenset((r.path, r.status, bool(r.failures)) for r in self.stack.walk())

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


def _refuse_if_unsafe(stack: HeatStack, found: Iterable[tuple[Resource, Claim]]) -> None:
    for resource, claim in found:
        if (marker := Marker.on(claim.seen)) and not claim.retain:
            raise BadInput(
                f"{claim.path} is marked as part of a Stoker stack, whose id starts "
                f"{marker.owner[:8]}: delete or forget that one first"
            )
        # Asked again, Heat would delete a server without waiting for its image.
        if resource.status == "DELETE_IN_PROGRESS" and is_being_copied(claim):
            raise StokerError(
                f"Heat is still making a copy of {claim.path}: run this again when that is done"
            )


def _causes(stack: HeatStack) -> list[str]:
    causes = [
        f"{each.path}: {each.shown['resource_status_reason']}"
        if each.status.endswith("_FAILED")
        else f"{each.path}: {each.status}"
        for each in stack.walk()
        if each.status.endswith(("_FAILED", "DELETE_IN_PROGRESS"))
        and not (each.nested and each.nested.resources)
    ]
    reason = stack.shown.get("stack_status_reason", "")
    return causes or [reason] * bool(reason)


async def diagnose(context: Context, name: str, *, force: bool) -> Diagnosis:
    shown = await find_stack(context.cloud, name)
    stack = await HeatStack.read(context.cloud, shown["stack_name"], shown["id"])
    refuse_if_adopted(context, stack)
    await history.recall(context.cloud, stack)
    passed = await history.passed(context.cloud, stack)
    objects = Objects(context.kinds(), passed)
    await objects.find(list(stack.walk()))
    passed = await objects.by_our_ids(passed)
    found = [*((r, claim) for r, claim in objects.claims.items() if claim), *objects.helpers]
    _refuse_if_unsafe(stack, found)
    owner = RESCUES.bound(context, stack.name) or RESCUES.new(context, stack.name)
    # To keep an entry is to take off its marker, and these have another owner's.
    passed |= {claim.id: claim.path for _, claim in found if Marker.on(claim.seen)}
    found = [(r, claim) for r, claim in found if not Marker.on(claim.seen)]
    # An earlier run may have seen the definitions that Heat has dropped since.
    staked = {entry.cloud_id for entry in context.store.entries(owner.id)}
    found = [(r, claim) for r, claim in found if r.definition or claim.id not in staked]
    undecided = {resource for resource, _ in found if resource.policy is None}
    while True:
        ours = [(r, copy.deepcopy(claim)) for r, claim in found if r not in undecided]
        theirs = {claim.id: claim.path for r, claim in found if r in undecided}
        heats = order.left_to_heat(stack, (objects.claims.keys() - undecided).__contains__)
        turns = order.in_turns(stack, heats, ours, RECORD)
        for turn in turns:
            turn.fields = turn.fields | {"undecided": sorted(each.id for each in undecided)}
        owner.spec["spared"] = {i: f"Heat has retained it as {path}" for i, path in passed.items()}
        owner.spec["spared"] |= {
            i: f"is {path}, which is left to Heat" for i, path in theirs.items()
        }
        ledger = claims.stake(context, owner, [*(c for _, c in ours), *turns], "it is Heat's")
        preview = await foresee_delete(context, ledger, (), force=force, patient=force)
        # What waits for one that is left to Heat is Heat's too, or neither would move.
        waiting = {e.path for e in preview.encounters if not e.verb and e.about.id in theirs}
        if not (more := {resource for resource, claim in ours if claim.path in waiting}):
            break
        undecided |= more
    preview.notes += [f"{each.path} ({each.type}) is left to Heat" for each in heats]
    preview.notes += [IN_ROUNDS] * bool(undecided)
    return Diagnosis(stack, _causes(stack), preview, ledger)


async def _tear_down(context: Context, diagnosis: Diagnosis) -> Result:
    preview = diagnosis.preview
    wish = Wish(Goal.ABSENT, forced=preview.forced)
    claims.commit(context, diagnosis.ledger, "DELETE", wish)
    result = await runner.pursue(context, diagnosis.ledger.owner, Plan())
    if any(e.kind == Record.name and e.phase is Phase.KEPT for e in result.entries):
        result.owner.status = "DELETE_FAILED"
        result.owner.status_reason = (
            "Heat's record stays: its delete would destroy what a retained resource needs"
        )
        return replace(result, verdict=Verdict.FAILED)
    return result


def _is_heat_stuck(result: Result) -> bool:
    turns = (entry for entry in result.entries if entry.kind == Record.name)
    return result.verdict is Verdict.BLOCKED and any(e.progress is Progress.BLOCKED for e in turns)


async def rescue(
    context: Context, name: str, review: Callable[[Diagnosis], None], *, force: bool = False
) -> Result:
    """In rounds, for as long as each leaves Heat somewhere new. Every round is reviewed."""
    stages: set[Stage] = set()
    result = None
    while result is None or _is_heat_stuck(result):
        try:
            diagnosis = await diagnose(context, name, force=force)
        except NoSuchStack:
            if owner := RESCUES.bound(context, name):  # Heat has finished while we were away.
                return await runner.carry_out(
                    context, owner, "DELETE", Wish.from_json(owner.spec["wish"]), Plan()
                )
            if earlier := context.store.owners(RESCUES.sort, name):
                return Result(Verdict.DONE, earlier[-1], [])
            raise
        if result and diagnosis.stage in stages:
            break
        stages.add(diagnosis.stage)
        review(replace(diagnosis, round=len(stages)))
        result = await _tear_down(context, diagnosis)
    return result
