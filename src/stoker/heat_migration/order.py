"""Which of a Heat stack's resources are Heat's to delete, and when it is asked to."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from graphlib import TopologicalSorter

from stoker.drivers.purge_rules import GoesWith
from stoker.drivers.records import Record
from stoker.drivers.registry import DRIVERS, TYPES
from stoker.engine.claims import Claim
from stoker.heat_migration.tree import HeatResource, HeatStack
from stoker.services.heat.stack import HeatStackDriver
from stoker.stacks.container_types import GROUPS

# The kinds that leave nothing behind: records, and parts that are deleted with something else.
_HARMLESS = {
    each.name for each in DRIVERS if issubclass(each, Record) or isinstance(each.purge, GoesWith)
}
# Stoker keeps these in its own state, but Heat has made them in another service.
_OTHER_SERVICES = ("OS::Senlin", "OS::Blazar")


def _is_only_a_record(resource: HeatResource) -> bool:
    """Whether it has no cloud object, so that nothing has to wait for Heat to delete it."""
    if resource.nested or resource.type in GROUPS:
        return True
    if not (declared := TYPES.get(resource.type)) or resource.type.startswith(_OTHER_SERVICES):
        return False
    if declared.kind == "deployment":  # Its server may have something to run first.
        actions = resource.properties.get("actions") or []
        return resource.status == "DELETE_FAILED" or (
            isinstance(actions, list) and "DELETE" not in actions
        )
    is_harmless = declared.kind in _HARMLESS and resource.type != "OS::Neutron::ExtraRouteSet"
    return is_harmless and not resource.kind


def left_to_heat(root: HeatStack, is_ours: Callable[[HeatResource], bool]) -> list[HeatResource]:
    return [
        each
        for each in root.walk()
        if each.id and each.policy != "retain" and not (is_ours(each) or _is_only_a_record(each))
    ]


def _dependants(resource: HeatResource) -> Iterator[HeatResource]:
    """Those that Heat deletes just before it."""
    stack = resource.stack
    for name in resource.shown.get("required_by") or ():
        if other := stack.resources.get(name):
            yield other
            yield from other.nested.walk() if other.nested else ()
    if stack.parent:
        yield from _dependants(stack.parent)


def in_turns(
    root: HeatStack,
    heats: Sequence[HeatResource],
    ours: Sequence[tuple[HeatResource, Claim]],
    path: str,
) -> list[Claim]:
    """One claim for each time that Heat is asked to delete, with our deletes ordered in between.

    The last of them deletes Heat's record of the stack.
    """
    theirs, is_forgotten = set(heats), root.is_forgotten

    @cache
    def turn(resource: HeatResource) -> int:
        """How often Heat has to act before this one can go."""
        if is_forgotten:  # The order is lost, but what needed a failed resource is gone already.
            return int(bool(theirs) and resource not in theirs and not resource.failures)
        return max((turn(each) + (each in theirs) for each in _dependants(resource)), default=0)

    for resource in TopologicalSorter({r: _dependants(r) for r in root.walk()}).static_order():
        turn(resource)  # In this order a long chain needs no deep recursion.
    parts, claims = defaultdict[int, list[str]](list), defaultdict[int, list[Claim]](list)
    for resource in heats:
        parts[turn(resource)].append(resource.address)
    for resource, claim in ours:
        claims[turn(resource)] += [claim] * (not claim.retain)
    about, last = {"name": root.name, "id": root.id}, max(claims, default=0)
    seen = {"name": root.name, "status": root.status, "reason": "", "is_asked": False}
    turns = [
        Claim(
            f"{path} (turn {n + 1})",
            HeatStackDriver.name,
            seen | {"id": f"{root.id}:{n}"},
            "",
            about | {"parts": parts[n]},
        )
        for n in range(last)
    ]
    turns.append(Claim(path, HeatStackDriver.name, seen | {"id": root.id}, fields=about))
    for number, heats_turn in enumerate(turns):
        for claim in claims[number]:
            claim.needs.add(heats_turn.id)
        if number < last:
            heats_turn.needs = {each.id for each in (*claims[number + 1], turns[number + 1])}
    return turns
