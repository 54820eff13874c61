"""Checks the hidden parameters that a user gives for an adoption, as Heat does not reveal them."""

import json

from stoker.base.masking import Secrets
from stoker.base.values import Json, is_known, leaves
from stoker.drivers.compare import covers
from stoker.heat_migration import history
from stoker.heat_migration.matching import HeatMatching, NotAdopted
from stoker.stacks.leaves import Leaf


async def verify_hidden(matching: HeatMatching) -> list[str]:
    """Refuse a value that the cloud or Heat's events contradict. It returns those they confirm."""
    stack, confirmed = matching.planned.stack, []
    for name, (parameter, value) in stack.bundle.root_values().items():
        texts = [each for each in leaves(value) if isinstance(each, str) and each]
        if not (parameter.hidden and texts):
            continue
        is_confirmed = False
        for path, ours, theirs in await _uses(matching, Secrets(texts)):
            is_confirmed |= covers(theirs, ours)
            written, recorded = json.dumps(ours, default=str), json.dumps(theirs)
            quoted = (json.dumps(text)[1:-1] for text in texts)
            if any(text in written and text not in recorded for text in quoted):
                raise NotAdopted(f"{path} has another value of the hidden parameter {name}")
        confirmed += [name] * is_confirmed
    return confirmed


async def _uses(matching: HeatMatching, secrets: Secrets) -> list[tuple[str, object, object]]:
    """Each value that holds the secret, with what the cloud shows or Heat has recorded for it."""
    found: list[tuple[str, object, object]] = []

    def compare(path: str, ours: Json, theirs: Json) -> None:
        both = (name for name in ours if theirs.get(name) is not None and is_known(ours[name]))
        found.extend((path, ours[k], theirs[k]) for k in both if secrets.taint(ours[k]))

    for entry in matching.ledger.entries.values():
        if entry.cloud_id:
            compare(entry.path, entry.fields, matching.ledger.driver(entry).as_fields(entry.seen))
    for path, node in matching.planned.stack.nodes.items():
        given = node.position.given("properties", True) if isinstance(node, Leaf) else None
        if isinstance(given, dict) and secrets.taint(given) and path in matching.resources:
            resource = matching.resources[path]
            compare(path, given, await history.last_properties(matching.context.cloud, resource))
    return found
