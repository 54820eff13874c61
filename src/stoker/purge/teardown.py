"""Turns a selection into the claims that the engine's teardown deletes."""

from collections import defaultdict
from dataclasses import replace

from stoker.drivers.purge_rules import Delete, GoesWith
from stoker.engine.claims import Claim
from stoker.purge.candidates import LISTED, Candidate, Inventory
from stoker.purge.selection import Selection


def claims_for(selection: Selection) -> list[Claim]:
    inventory, going = selection.inventory, selection.going
    ids = {each.id for each in going}
    going += [
        each
        for each in inventory.candidates
        if isinstance(LISTED.get(each.kind), GoesWith) and each.needs & ids
    ]
    # What goes with its container gets no claim of its own. If a stranger then blocks the
    # container, as a port blocks a network, the container is left whole.
    claims = {each: _claim(inventory, each, ids) for each in going}
    containers = {}
    for each in going:
        for content in each.contents & claims.keys():
            claims[each].needs |= claims.pop(content).needs | content.needs
            containers[content.id] = each.id
    for each, claim in claims.items():
        linked = claim.needs | (each.needs if each.kind in LISTED else set())
        claim.needs |= {containers[content] for content in linked & containers.keys()}
        claim.needs.discard(each.id)
    return [*claims.values(), *(claim for each in going for claim in each.claims[1:])]


def _claim(inventory: Inventory, candidate: Candidate, going: set[str]) -> Claim:
    claim = replace(candidate.claim, needs=set(candidate.claim.needs))
    if not isinstance(rule := LISTED.get(candidate.kind), Delete):
        return claim
    by_kind = defaultdict[str, list[str]](list)
    for needed in inventory.among(candidate.needs):
        if needed.id in going:
            by_kind[needed.kind].append(needed.id)
        elif needed.is_part:  # What the part needs is free only once this object has gone.
            claim.needs |= needed.needs
    return replace(claim, fields=claim.fields | rule.fields(by_kind) | rule.in_a_purge)
