"""Finds why a real Heat is stuck on a stack, and what of it Stoker may delete."""

import copy
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from stoker.base.errors import BadInput, StokerError
from stoker.drivers.marker import Marker
from stoker.engine import claims
from stoker.engine.claims import Claim
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.preview import Preview
from stoker.engine.owners import Owners
from stoker.engine.preview.forecast import predict_delete
from stoker.engine.run.context import Context
from stoker.heat_migration import history, order
from stoker.heat_migration.objects import Objects, is_being_copied
from stoker.heat_migration.tree import HeatResource, HeatStack, find_stack
from stoker.stacks.proposal import STACKS
from stoker.stacks.spec import StackSpec
from stoker.store.records import Owner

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
    """Why Heat is stuck on a stack, and what one round of a rescue would do about it."""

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
        if StackSpec.of(owner).adopted_from == stack.id:
            raise BadInput(
                f"Stoker has adopted it as stack {owner.name!r}: delete or forget that one first"
            )


def _refuse_if_unsafe(stack: HeatStack, found: Iterable[tuple[HeatResource, Claim]]) -> None:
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


def reclaim(
    context: Context, owner: Owner, wanted: Sequence[Claim], emptied: Collection[str]
) -> Ledger:
    """Replace an earlier run's claims by the `wanted` ones, as the stack may have changed since.

    The copies that it made stay, and so do the ports and volumes of the deleted servers at the
    `emptied` paths, which could not be found again.
    """
    ledger = claims.claim_all(context, owner, wanted, "it is Heat's")
    ids = {each.id for each in wanted}
    copies = {driver.copied_as for driver in ledger.drivers.values()}
    for entry in list(ledger.entries.values()):
        is_orphan = not entry.label and entry.path.rpartition("/")[0] in emptied
        if not (entry.cloud_id in ids or entry.kind in copies or is_orphan):
            ledger.drop(entry)
    return ledger


async def diagnose(context: Context, name: str, *, force: bool) -> Diagnosis:
    shown = await find_stack(context.cloud, name)
    stack = await HeatStack.read(context.cloud, shown["stack_name"], shown["id"])
    refuse_if_adopted(context, stack)
    await history.recall(context.cloud, stack)
    passed = await history.passed(context.cloud, stack)
    objects = Objects(context.drivers(), passed)
    await objects.find(list(stack.walk()))
    passed = await objects.by_our_ids(passed)
    found = [*((r, claim) for r, claim in objects.claims.items() if claim), *objects.helpers]
    _refuse_if_unsafe(stack, found)
    images = objects.image_snapshots
    owner = RESCUES.bound(context, stack.name) or RESCUES.new(context, stack.name)
    # Retained objects with another owner's marker get no claim, which would remove that marker.
    passed |= {claim.id: claim.path for _, claim in found if Marker.on(claim.seen)}
    found = [(r, claim) for r, claim in found if not Marker.on(claim.seen)]
    emptied = {resource.path for resource, claim in objects.claims.items() if not claim}
    undecided = {resource for resource, _ in found if resource.policy is None}
    while True:
        ours = [(r, copy.deepcopy(claim)) for r, claim in found if r not in undecided]
        theirs = {claim.id: claim.path for r, claim in found if r in undecided}
        heats = order.left_to_heat(stack, (objects.claims.keys() - undecided).__contains__)
        turns = order.in_turns(stack, heats, ours, RECORD)
        for turn in turns:
            turn.fields = turn.fields | {"undecided": sorted(each.id for each in undecided)}
        owner.spec.spared = {i: f"Heat has retained it as {path}" for i, path in passed.items()}
        owner.spec.spared |= {i: f"is {path}, which is left to Heat" for i, path in theirs.items()}
        owner.spec.spared |= {i: f"holds the data of image {name}" for i, name in images.items()}
        ledger = reclaim(context, owner, [*(claim for _, claim in ours), *turns], emptied)
        preview = await predict_delete(context, ledger, (), force=force, wait_for_cloud=force)
        # If a delete waits for a resource that is left to Heat, Heat has to do both.
        waiting = {e.path for e in preview.encounters if not e.verb and e.about.id in theirs}
        if not (more := {resource for resource, claim in ours if claim.path in waiting}):
            break
        undecided |= more
    preview.notes += [f"{each.path} ({each.type}) is left to Heat" for each in heats]
    preview.notes += [IN_ROUNDS] * bool(undecided) + objects.notes
    return Diagnosis(stack, _causes(stack), preview, ledger)
