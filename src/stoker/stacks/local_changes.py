"""Adds to a preview what changes only in the state: moves, protection and outputs."""

from contextlib import suppress
from dataclasses import replace

from stoker.base.masking import MASK, Secrets
from stoker.base.values import Json, NotKnownYet, is_known
from stoker.drivers.records import Group
from stoker.engine.model.preview import Action, Change, Difference, Preview
from stoker.engine.model.protection import mark_of
from stoker.stacks.moves import Relocation
from stoker.stacks.planner import StackPlan


def add_local_changes(preview: Preview, relocation: Relocation, predicted: StackPlan) -> None:
    """`predicted` is the plan whose facts the preview has filled in."""
    owner, plan = relocation.owner, predicted.plan
    secrets = Secrets([*plan.secrets, *owner.spec.secrets])
    current = {
        entry.path: entry for entry in relocation.entries if entry.label and not entry.retired
    }
    for move in relocation.moves:
        entry = current.get(move.new)
        kind, label, cloud_id = (
            (entry.kind, entry.label, entry.cloud_id) if entry else (Group.name, "", "")
        )
        change = Change(Action.MOVE, move.new, kind, label, f"from {move.old}", is_local=True)
        preview.changes.append(replace(change, id=secrets.mask(cloud_id), moved_from=move.old))
    marks = plan.edits.protection_of(owner)
    for path in sorted(plan.protected):
        if (entry := current.get(path)) and entry.proven and not mark_of(marks, path):
            preview.add_difference(
                path, entry.kind, entry.label, Difference("protect", False, True)
            )
    if owner.good_spec:
        with suppress(NotKnownYet):
            _add_outputs(preview, owner.outputs, plan.outputs()[0], secrets)


def _add_outputs(preview: Preview, old: Json, new: Json, secrets: Secrets) -> None:
    changes_cloud = any(not change.is_local for change in preview.changes)
    for name in old | new:
        values = [old.get(name), new.get(name)]
        is_same = name in old and name in new and values[0] == values[1]
        # With no change in the cloud, an output is unknown only if it takes a write to get.
        if not is_same and (is_known(values) or changes_cloud or name not in old):
            if secrets.taint(values):
                values = [None if value is None else MASK for value in values]
            preview.outputs.append(Difference(name, values[0], values[1]))
