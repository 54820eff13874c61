"""Rebuilds a lost stack's state. It writes nothing to the cloud."""

from collections.abc import Mapping
from dataclasses import dataclass

from stoker.base.errors import BadInput, suggestion
from stoker.base.paths import parent_of
from stoker.base.values import Json
from stoker.drivers.records import Generated
from stoker.engine.model.preview import Preview
from stoker.engine.run.context import Context
from stoker.engine.run.runner import abridged
from stoker.recovery.marked import Marked, find_marked, name_of
from stoker.recovery.matching import Certainties, MarkerMatching
from stoker.stacks.group_types import AutoScalingGroup, ResourceGroup
from stoker.stacks.groups import GroupNode
from stoker.stacks.planner import plan_stack
from stoker.stacks.proposal import STACKS, StackRequest, inputs_for, propose
from stoker.stacks.spec import StackInputs, StackSpec
from stoker.store.records import Entry, Owner

RECOVERED = "recover from the markers"


@dataclass(frozen=True)
class RecoveryRequest:
    stack: StackRequest
    marked: str  # The start of the lost stack's id, if several had its name.
    objects: Mapping[str, str]  # By path, the id of its object, or nothing if it has none.
    secrets: Mapping[str, str]  # By path, the value that was generated for it.


@dataclass(frozen=True)
class Recovered:
    """The result of a recovery."""

    owner: Owner
    entries: list[Entry]
    preview: Preview  # What the next apply would do.
    lost_secrets: list[str]  # By path.
    warnings: list[str]


class NotRecovered(BadInput):
    def __init__(self, why: str) -> None:
        super().__init__(f"nothing was recovered: {why}")


async def recover(context: Context, request: RecoveryRequest) -> Recovered:
    if STACKS.bound(context, name := request.stack.name):
        raise BadInput(f"this state has a stack {name!r} already, so there is nothing to recover")
    owner = STACKS.new(context, name)
    marked = await find_marked(context, owner, request.marked)
    # With the same start of its id, the stack knows its markers as its own.
    owner.id = f"{marked.owner[:8]}-{marked.owner[8:]}{owner.id[13:]}"
    inputs = await inputs_for(context, owner, request.stack)
    matching = await _match(context, owner, inputs, marked, request)
    warnings, lost = _check(matching, marked, request), sorted(matching.lost_secrets)
    matching.store(StackSpec(inputs, is_recovered=True), RECOVERED)
    preview = (await propose(context, owner, inputs, wait_for_cloud=False)).preview
    return Recovered(owner, context.store.entries(owner.id), preview, lost, warnings)


async def _match(
    context: Context, owner: Owner, inputs: StackInputs, marked: Marked, request: RecoveryRequest
) -> MarkerMatching:
    """Each attempt can prove more: the members of a group, an object, or a secret."""
    known = Certainties(request.objects, request.secrets)
    while True:
        planned = plan_stack(inputs, owner.name, owner.id, owner.project_id)
        await (matching := MarkerMatching(context, owner, planned, marked, known)).run()
        if (groups := _groups(matching, marked)) != inputs.groups:
            inputs.groups = groups
            continue
        proofs = await matching.proofs()
        objects = {**proofs.objects, **known.objects} if matching.doubts() else known.objects
        if known == (known := Certainties(objects, {**proofs.secrets, **known.secrets})):
            return matching


def _groups(matching: MarkerMatching, marked: Marked) -> dict[str, Json]:
    """What each group remembered of its members, as far as their names show it."""
    stack, found = matching.planned.stack, dict[str, Json]()
    for path, node in stack.nodes.items():
        if isinstance(node, GroupNode) and (numbers := marked.members(stack.name, path)):
            if isinstance(node, AutoScalingGroup):
                size = numbers[-1] - numbers[0] + 1
                found[path] = {"first": numbers[0], "size": size, "is_adopted": True}
            elif isinstance(node, ResourceGroup) and len(numbers) >= len(node.members or ()):
                gaps = (str(n) for n in range(numbers[-1]) if n not in numbers)
                found[path] = {"removed": {name: name for name in gaps}}
    return stack.spec.groups | found


def _check(matching: MarkerMatching, marked: Marked, request: RecoveryRequest) -> list[str]:
    """Refuse whatever is in doubt, and give warnings about the rest."""
    ledger, stack = matching.ledger, matching.planned.stack
    generated = {
        entry.path if entry.label else parent_of(entry.path)
        for entry in ledger.entries.values()
        if isinstance(ledger.driver(entry), Generated)
    }
    for given, paths, what in (
        (request.objects, matching.visited, "resource"),
        (request.secrets, generated, "generated secret"),
    ):
        for path in given.keys() - paths:
            raise NotRecovered(f"the template has no {what} {path!r}{suggestion(path, paths)}")
    unmatched = [part for part in marked.objects if not ledger.with_id(part.kind, part.seen["id"])]
    doubts = matching.doubts() | {
        path: ids
        for path, kind in matching.missing.items()
        if path not in request.objects
        if (ids := [part.seen["id"] for part in unmatched if part.kind == kind])
    }
    if doubts:
        names = {p.seen["id"]: name_of(p.seen) for p in (*marked.objects, *marked.unmarked)}
        lines = [
            f"  {path}: {' or '.join(f'{each} {names[each]}'.strip() for each in ids)}"
            for path, ids in sorted(doubts.items())
        ]
        raise NotRecovered(
            "it is not certain which object each of these has. Say so with --match PATH=ID, or "
            "with --match PATH= if it has none:\n" + "\n".join(lines)
        )
    for entry in ledger.entries.values():
        twins = ledger.with_ref(ledger.ref(entry)) if entry.cloud_id else ()
        if len(twins) > 1 and not ledger.driver(entry).shareable:
            raise NotRecovered(f"{twins[0].path} and {twins[1].path} would have the same object")
    warnings = [
        f"{part.kind} {part.seen['id']} {name_of(part.seen)}".strip()
        + " is marked for this stack, but is not in the template. It is left alone"
        for part in unmatched
    ]
    if users := list(dict.fromkeys(stack.signal_users)):
        warnings.append(
            f"{abridged(users)} have new signal URLs, and what they were sent is lost. "
            "Servers and alarms still use the old URLs"
        )
    return warnings
