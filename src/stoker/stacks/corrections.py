"""Lets a hidden parameter of an adopted or recovered stack be corrected, and replaces nothing.

The cloud does not show user data, so a wrong password in it goes unnoticed. A new value for such a
parameter is therefore taken to be what the objects have had all along.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from stoker.base.values import UNKNOWN, Json, is_known
from stoker.drivers.marker import unmarked
from stoker.drivers.records import Generated, Record, TimedRecord
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.plan import DesiredResource, Fact, in_order
from stoker.hot.bundle import Bundle
from stoker.stacks.membership import membership_of
from stoker.stacks.planner import plan_stack
from stoker.stacks.spec import StackInputs, StackSpec
from stoker.store.records import Owner


def corrected_parameters(owner: Owner, bundle: Bundle) -> Json:
    """The new values of the hidden parameters that were never checked against the cloud."""
    spec = StackSpec.of(owner)
    if not (spec.stored_inputs and (spec.adopted_from or spec.is_recovered)):
        return {}
    old, new = spec.inputs.bundle.root_values(), bundle.root_values()
    return {
        name: new[name][1]
        for name, (parameter, value) in old.items()
        if parameter.hidden and name not in spec.verified_parameters
        if name in new and new[name][1] != value
    }


def corrections(ledger: Ledger, parameters: Mapping[str, object]) -> dict[str, Json]:
    """By an entry's id, the fields that the stored template gives with these values instead."""
    inputs = StackSpec.of(ledger.owner).inputs
    before = _replay(ledger, inputs)
    after = _replay(ledger, replace(inputs, bundle=inputs.bundle.given(dict(parameters))))
    found = {}
    for entry_id in before.keys() & after.keys():
        entry = ledger.entries[entry_id]
        driver = ledger.driver(entry)
        shown = driver.as_fields(entry.seen) if entry.cloud_id else {}
        fields = {
            name: value
            for name, value in after[entry_id].items()
            if value != before[entry_id].get(name) and name not in shown and is_known(value)
        }
        is_done_once = isinstance(driver, TimedRecord | Generated) and entry.revision == 1
        if fields and (entry.is_adopted or is_done_once):
            found[entry_id] = fields
    return found


def _replay(ledger: Ledger, inputs: StackInputs) -> dict[str, Json]:
    """The fields of each entry, planned from what is stored. It does not read the cloud."""
    owner, entries, found = ledger.owner, list(ledger.entries.values()), {}
    members = membership_of(entries, lambda path: inputs.origin(owner.name, owner.id, path).own_id)
    plan = plan_stack(inputs, owner.name, owner.id, owner.project_id, members).plan

    def visit(desired_resources: list[DesiredResource]) -> None:
        for desired in in_order(desired_resources):
            if desired.unfold:
                visit(desired.unfold())
            plan.facts[desired.path] = Fact(UNKNOWN, UNKNOWN)
            if entry := ledger.current(desired.path, desired.kind):
                found[entry.id], seen = desired.fields(), unmarked(entry.seen)
                is_value = type(ledger.driver(entry)) is Record
                plan.facts[desired.path] = Fact(
                    entry.cloud_id, found[entry.id] if is_value else seen
                )

    visit(plan.desired_resources)
    return found
