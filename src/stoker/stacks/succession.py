"""Keeps the extra members of a scaling group's rolling update, in place of the oldest.

That saves building those twice. It is done only if no object or secret of theirs would have stayed.
"""

import itertools
from collections.abc import Mapping, Sequence

from stoker.base.paths import is_under, lineage
from stoker.base.values import Json, is_known
from stoker.drivers.base import Driver
from stoker.drivers.records import Generated, Record
from stoker.engine.model.preview import Action, Change, Preview
from stoker.stacks.batches import extra_members
from stoker.stacks.group_types import AutoScalingGroup
from stoker.stacks.groups import SUCCESSORS
from stoker.stacks.nodes import Stack
from stoker.store.records import Entry, Phase


def without_successors(groups: dict[str, Json], entries: Sequence[Entry]) -> dict[str, Json]:
    """The next template may suit the old members, so they count until their removal has begun."""

    def undone(path: str, memory: Json) -> Json:
        old = memory.get(SUCCESSORS, {})
        held = [[e for e in entries if is_under(e.path, f"{path}/{name}")] for name in old]
        if not (held and all(held)) or any(map(_is_going, itertools.chain(*held))):
            return memory
        return memory | {"first": min(map(int, old)), SUCCESSORS: {}}

    return {path: undone(path, memory) for path, memory in groups.items()}


def _is_going(entry: Entry) -> bool:
    return entry.status.action == "DELETE" and not (entry.retired or entry.phase is Phase.TOMBSTONE)


def with_successors(
    stack: Stack, preview: Preview, entries: Sequence[Entry], drivers: Mapping[str, Driver]
) -> dict[str, Json]:
    """The new memory of each group that is to have successors."""
    replaced = [each for each in preview.changes if _is_certain_replacement(each)]
    gone = (each for each in preview.changes if each.action is Action.CREATE)
    lost = {each.entry.id for each in (*replaced, *gone) if each.entry}
    staying = [e.path for e in entries if e.id not in lost and _has_identity(e, drivers[e.kind])]
    causes = [*preview.revised, *(each.path for each in replaced)]
    outdated = {scope for path in causes for scope in lineage(path)}
    keeping = {scope for path in staying for scope in lineage(path)}
    found = {}
    for path, node in stack.nodes.items():
        if not (isinstance(node, AutoScalingGroup) and node.members and node.rolling_update):
            continue
        names, existing = [*node.members], stack.membership.members.get(path, {})
        changing = {*node.changing, *(name for name in names if f"{path}/{name}" in outdated)}
        spare = [str(int(names[-1]) + 1 + n) for n in range(len(names))]
        made = sum(name in existing for name in spare)  # By an attempt that has not finished.
        count = max(made, extra_members(len(names), len(changing), node.rolling_update))
        successors = {}
        for old, new in zip(names[:count], spare, strict=False):
            if old not in changing or f"{path}/{old}" in keeping:
                break
            successors[old] = new
        if any(f"{path}/{old}" in outdated for old in successors):
            first = int(names[0]) + len(successors)
            found[path] = stack.memory[path] | {"first": first, SUCCESSORS: successors}
    return found


def _is_certain_replacement(change: Change) -> bool:
    causes = (each for each in change.differences if each.forces and not each.drift)
    return change.action is Action.REPLACE and any(is_known(each.new) for each in causes)


def _has_identity(entry: Entry, driver: Driver) -> bool:
    """A helper that holds no data, such as a server's own port, goes with its resource."""
    if entry.phase is not Phase.LIVE:
        return False
    if isinstance(driver, Record):
        return isinstance(driver, Generated)
    return bool(entry.label) or driver.holds_data
