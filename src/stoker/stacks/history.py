"""A stack's revisions: what is recorded of each change, and the template that each had."""

from collections import defaultdict

from stoker.base.errors import BadInput
from stoker.base.status import Status
from stoker.engine.model.preview import Action, Preview
from stoker.engine.run.context import Context
from stoker.stacks.spec import StackInputs, StackSpec
from stoker.store.history import History
from stoker.store.records import Owner
from stoker.store.specs import OwnerSpec
from stoker.store.store import Store

PATHS_IN_A_SUMMARY = 4


def record(context: Context, owner: Owner, summary: str, status: Status | None = None) -> None:
    History(context.store, owner).add(context.cloud.clock.now(), context.author, summary, status)


def summary_of(preview: Preview) -> str:
    """Such as `create cache; replace db`."""
    paths: defaultdict[Action, list[str]] = defaultdict(list)
    for change in preview.changes:
        paths[change.action].append(change.path)

    def named(some: list[str]) -> str:
        more = len(some) - PATHS_IN_A_SUMMARY
        return ", ".join(some[:PATHS_IN_A_SUMMARY]) + (f" and {more} more" if more > 0 else "")

    parts = [f"{action} {named(paths[action])}" for action in Action if paths[action]]
    if preview.prune:
        parts.append(f"prune {len(preview.prune)}")
    if preview.outputs:
        parts.append(f"outputs {named([each.name for each in preview.outputs])}")
    return "; ".join(parts) or "no change to any resource"


def spec_at(store: Store, owner: Owner, number: int | None) -> OwnerSpec:
    """The spec of a revision, or else the present one."""
    history = History(store, owner)
    if spec := owner.spec if number is None else history.spec(number):
        return spec
    numbers = [each.number for each in history.revisions()]
    known = f"it has {numbers[0]} to {numbers[-1]}" if numbers else "it has none"
    raise BadInput(f"stack {owner.name!r} has no revision {number}: {known}")


def inputs_of(owner: Owner, spec: OwnerSpec) -> StackInputs:
    if not (inputs := spec.details_as(StackSpec).stored_inputs):
        raise BadInput(f"stack {owner.name!r} has no template yet")
    return inputs
