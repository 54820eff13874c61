"""Takes a stack back to earlier inputs, destroying only what its author has agreed to."""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from stoker.base.errors import BadInput
from stoker.engine.model.plan import Plan
from stoker.engine.model.preview import Action, Change
from stoker.engine.preview.forecast import describe_deletes
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.stacks import history
from stoker.stacks.corrections import corrected_parameters, corrections
from stoker.stacks.moves import Relocation
from stoker.stacks.proposal import (
    Choices,
    Proposal,
    good_inputs,
    plan_with_moves,
    propose,
    submit_plan,
)
from stoker.stacks.spec import StackInputs, StackSpec
from stoker.store.records import Owner, Phase
from stoker.store.specs import Goal, RunOptions

ACTION = "ROLLBACK"


def target(owner: Owner) -> StackInputs | None:
    """The inputs that a rollback would go back to. None means an empty stack."""
    fallback = owner.spec.fallback
    return msgspec.convert(fallback, StackInputs) if fallback else good_inputs(owner)


def fall_back_to_current(owner: Owner) -> None:
    """Have the next rollback go back one template, as Heat's does, even if that one has failed."""
    inputs = StackSpec.of(owner).stored_inputs
    is_other = inputs != good_inputs(owner) and owner.spec.options.goal is Goal.PRESENT
    owner.spec.fallback = msgspec.to_builtins(inputs) if is_other else None


def first_revision(proposal: Proposal) -> int:
    """Objects that are created from this revision on are the apply's own.

    A command that repeats an unfinished one takes over that one's objects too.
    """
    owner, before = proposal.owner, StackSpec.of(proposal.owner).stored_inputs
    options = owner.spec.options
    is_repeat = owner.status.is_in_progress and options.rollback_on_failure
    if is_repeat and before and before.bundle == proposal.inputs.bundle and options.first_revision:
        return options.first_revision
    return owner.revision + 1


async def predict_deletes(context: Context, proposal: Proposal) -> list[Change]:
    """The objects of earlier attempts that a rollback to the last good inputs would delete."""
    owner, own_from = proposal.owner, first_revision(proposal)
    leftovers = {
        entry.id
        for entry in context.store.entries(owner.id)
        if owner.good_revision < entry.revision < own_from
        and entry.phase in (Phase.LIVE, Phase.UNANSWERED)
        and not entry.is_adopted
    }
    if not leftovers:
        return []
    changes = describe_deletes(context, context.ledger(owner), leftovers)
    if good := good_inputs(owner):
        with suppress(BadInput):  # Such a rollback would fail, but only after its first steps.
            back = await propose(context, owner, _going_back(owner, good), wait_for_cloud=False)
            changes = back.preview.changes
    return [
        change
        for change in changes
        if change.entry
        and change.entry.id in leftovers
        and change.action in (Action.DELETE, Action.REPLACE)
        and change.destroys
    ]


def submit(context: Context, owner: Owner) -> None:
    """It raises `Stale` if another spec has been submitted meanwhile."""
    options, inputs = owner.spec.options, target(owner)
    own_from = options.first_revision or owner.revision
    entries = context.store.entries(owner.id)
    own = {entry.id for entry in entries if entry.revision >= own_from}
    consent = None
    if options.consent is not None or not inputs:
        consent = (options.consent or frozenset()) | options.rollback_consent | own
    # An object that was imported existed before, so going back lets it go.
    imported = frozenset(e.id for e in entries if e.is_adopted and e.revision > owner.good_revision)
    back = RunOptions(consent=consent, keep=imported, skip_signals=options.skip_signals)
    with context.store.write():
        if inputs:
            relocation = Relocation(owner, _going_back(owner, inputs), entries)
            if corrected := corrected_parameters(owner, inputs.bundle):
                ledger = context.in_background().ledger(owner)
                relocation.edits.fields = corrections(ledger, corrected)
            plan_with_moves(context, relocation, Choices())
            relocation.inputs = replace(relocation.inputs, groups=inputs.groups)
            planned = plan_with_moves(context, relocation, Choices())
            submit_plan(context, owner, ACTION, planned, relocation.moves, back)
        else:
            runner.submit(context, owner, ACTION, replace(back, goal=Goal.EMPTY), Plan())
        history.record(context, owner, "roll back")


def _going_back(owner: Owner, inputs: StackInputs) -> StackInputs:
    """Earlier inputs, with what the stack remembers by path as it is after the moves since."""
    now = StackSpec.of(owner).inputs
    return replace(inputs, origins=now.origins, adopted_values=now.adopted_values)
