"""A stack's plan with all that its entries know. It needs no cloud."""

from collections.abc import Sequence
from contextlib import suppress

from stoker.base.errors import BadInput
from stoker.base.values import NotKnownYet
from stoker.drivers.marker import unmarked
from stoker.engine.model.plan import DesiredResource, Fact, in_order
from stoker.stacks.membership import membership_of
from stoker.stacks.planner import StackPlan, plan_stack
from stoker.stacks.spec import StackSpec, id_at
from stoker.store.records import Entry, Owner, Phase


def as_built(owner: Owner, entries: Sequence[Entry]) -> StackPlan:
    """A part whose shape depends on what has not been made yet stays folded."""
    membership = membership_of(entries, lambda path: id_at(owner, path))
    inputs = StackSpec.of(owner).inputs
    planned = plan_stack(inputs, owner.name, owner.id, owner.project_id, membership)
    for entry in entries:
        if entry.phase is Phase.LIVE and entry.proven and not entry.retired:
            seen = unmarked(entry.seen) if entry.cloud_id else entry.seen
            planned.plan.facts[entry.path] = Fact(entry.cloud_id, seen)

    def unfold(desired_resources: list[DesiredResource]) -> None:
        for desired in in_order(desired_resources):
            with suppress(NotKnownYet, BadInput):
                unfold(desired.unfold()) if desired.unfold else None

    unfold(planned.plan.desired_resources)
    planned.stack.is_as_built = True
    return planned
