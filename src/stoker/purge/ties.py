"""Works out what the objects of a project need of each other, from their declarations."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping

from stoker.base.ref import ANY_KIND
from stoker.drivers.base import Driver
from stoker.drivers.purge_rules import Role, Tie, keys_of
from stoker.purge.candidates import LISTED, Candidate, Inventory


def add_ties(inventory: Inventory, drivers: Mapping[str, Driver]) -> None:
    for each in inventory.candidates:
        driver = drivers[each.kind]
        each.needs |= {ref.id for ref in driver.needs(driver.fields_of(each.seen), each.seen)}
    for kind, rule in LISTED.items():
        for tie in rule.ties:
            for own, other in _pairs(inventory, kind, tie):
                _apply(tie, own, other)


def _pairs(inventory: Inventory, kind: str, tie: Tie) -> Iterator[tuple[Candidate, Candidate]]:
    by_key = defaultdict[Hashable, list[Candidate]](list)
    for other in inventory.candidates:
        if tie.kind in (other.kind, ANY_KIND):
            for key in keys_of(tie.their, other.seen):
                by_key[key].append(other)
    for own in inventory.of(kind):
        for key in keys_of(tie.own, own.seen):
            yield from ((own, other) for other in by_key[key] if other is not own)


def _apply(tie: Tie, own: Candidate, other: Candidate) -> None:
    match tie.role:
        case Role.NEEDS:
            own.needs.add(other.id)
        case Role.USES:
            own.uses.add(other.id)
        case Role.USED_BY:
            other.uses.add(own.id)
        case Role.HOLDS:
            own.uses.add(other.id)
            own.holds.add(other)
            own.contents.add(other)
        case Role.PART_OF:
            own.is_part = True
            own.uses.add(other.id)
            other.needs.add(own.id)
    if tie.goes_first:
        own.claim.needs.add(other.id)


def could_keep(driver: Driver, other: Candidate) -> bool:
    """Whether an object of this driver's, of which nothing is known, might keep the other."""
    ties = LISTED[driver.name].ties
    outward = {tie.kind for tie in ties if tie.role not in (Role.USED_BY, Role.PRECEDES)}
    other_ties = LISTED[other.kind].ties if other.kind in LISTED else ()
    inward = {tie.kind for tie in other_ties if tie.role in (Role.USED_BY, Role.PART_OF)}
    return bool(
        {other.kind, ANY_KIND} & {*outward, *driver.links.values()}
        or {driver.name, ANY_KIND} & inward
        or driver.name in other.member_kinds
    )
