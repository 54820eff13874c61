"""Finds the objects that are marked for a stack which the state does not know."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.cloud.errors import NoSuchService, NotOffered, Refused
from stoker.drivers.collection import RestDriver
from stoker.drivers.description import Chosen, FoundObject
from stoker.drivers.marker import Marker, unmarked
from stoker.drivers.purge_rules import NotPurged
from stoker.engine.run.context import Context
from stoker.purge.candidates import LISTED_AS
from stoker.purge.inventory import take_inventory, unlisted_parts
from stoker.services.heat.dialect import HEAT
from stoker.stacks.spec import default_name_stem
from stoker.store.records import Owner


@dataclass(frozen=True)
class Marked:
    """The objects of one lost stack."""

    owner: str  # The start of its id, as in a marker.
    objects: Sequence[FoundObject]
    # Nobody's objects of the kinds that keep no marker. Only a name can show that one is its own.
    unmarked: Sequence[FoundObject]

    def candidates(self, kind: str) -> list[FoundObject]:
        return [part for part in (*self.objects, *self.unmarked) if part.kind == kind]

    def members(self, stack_name: str, group: str) -> list[int]:
        """The numbers of a group's members, as far as the default names of objects show them."""
        pattern = re.escape(default_name_stem(stack_name, group)) + r"-(\d+)-(.+-)?[0-9a-f]{8}\b"
        matches = (re.match(pattern, name_of(part.seen)) for part in self.objects)
        return sorted({int(match[1]) for match in matches if match})


def name_of(seen: Json) -> str:
    return str(unmarked(seen).get("name") or "")


async def find_marked(context: Context, new: Owner, chosen: str) -> Marked:
    """`chosen` is the start of the lost stack's id. It is needed if several had this name."""
    digest, living = context.ledger(new).marker().name, context.store.outlines()
    drivers, marked, nameless = context.drivers(), list[tuple[str, FoundObject]](), []
    for part in await _unowned_objects(context):
        driver, marker = drivers[part.kind], Marker.on(part.seen)
        is_plain = isinstance(driver, RestDriver) and not driver.has_natural_key
        if not (driver.hot_types and (is_plain or (marker and driver.holds_data))):
            continue
        if not marker and isinstance(driver, RestDriver) and driver.marker_field == "name":
            nameless.append(part)
        elif marker and marker.name == digest and not any(marker.names_owner(o.id) for o in living):
            marked.append((marker.owner, part))
    counts = Counter(owner for owner, _ in marked if owner.startswith(chosen[:12]))
    if not counts:
        project = context.cloud.identity.project_name
        raise BadInput(f"no object in project {project} is marked for a stack called {new.name!r}")
    if len(counts) > 1:
        choices = ", ".join(f"--marked {owner} ({n} objects)" for owner, n in counts.items())
        raise BadInput(f"several stacks were called {new.name!r}. Choose one with {choices}")
    return Marked(next(iter(counts)), [part for owner, part in marked if owner in counts], nameless)


async def _unowned_objects(context: Context) -> list[FoundObject]:
    inventory, drivers = await take_inventory(context, is_closed=False), context.drivers()
    inventory.unreachable.pop(HEAT.name, None)  # Its objects have no markers.
    inventory.require_complete("the stack's objects cannot all be found")
    found = [
        FoundObject(each.kind, each.seen, {})
        for each in inventory.selectable
        if each.kind in drivers
    ]
    by_kind: dict[str, dict[str, Json]] = {}
    for part in found:
        by_kind.setdefault(part.kind, {})[part.seen["id"]] = part.seen
    found += await unlisted_parts(drivers, Chosen(by_kind, lambda kind, seen: False, is_copy=False))
    for driver in drivers.values():
        # Such as flavors, which carry markers but belong to no project.
        is_for_admins = driver.hot_types and driver.hot_types[0].is_for_admins
        is_listed = any(part.kind == driver.name for part in found)
        if not isinstance(driver, RestDriver) or is_listed:
            continue
        if isinstance(driver.purge, NotPurged) or is_for_admins:
            found += [FoundObject(driver.name, each, {}) for each in await _listed(driver)]
        elif (alike := LISTED_AS.get(driver.name)) and not drivers[alike].hot_types:
            own = by_kind.get(alike, {}).items()
            found += [
                FoundObject(driver.name, s, {}) for k, s in own if (alike, k) not in inventory.owned
            ]
    return [part for part in found if (part.kind, part.seen["id"]) not in inventory.owned]


async def _listed(driver: RestDriver) -> list[Json]:
    """Whoever may not list a kind, or is on a cloud without it, has made none."""
    try:
        return [] if driver.has_natural_key else await driver.listing(driver.project_query())
    except (NoSuchService, NotOffered):
        return []
    except Refused as refusal:
        if refusal.status != 403:
            raise
        return []
