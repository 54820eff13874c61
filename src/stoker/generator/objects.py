"""Chooses the objects for a template, and has each one's driver describe it."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from stoker.base.values import Json
from stoker.drivers.base import Driver, Located, State
from stoker.drivers.description import Chosen, Description, FoundObject
from stoker.drivers.marker import Marker
from stoker.engine.run.context import Context
from stoker.purge.candidates import OWNER_KINDS, Candidate, Inventory
from stoker.purge.inventory import take_inventory, unlisted_parts
from stoker.purge.selection import Selectors
from stoker.schema.properties import api_fields

SETTLING = 30.0


@dataclass(frozen=True, eq=False)
class Described:
    driver: Driver
    seen: Json
    description: Description

    @property
    def id(self) -> str:
        return str(self.seen["id"])


async def describe_project(
    context: Context, selectors: Selectors, *, is_copy: bool
) -> tuple[list[Described], list[str]]:
    """The chosen objects, and warnings about those that are left out."""
    inventory, drivers = await _inventory_at_rest(context), context.drivers()
    # A rule keeps its marker when it is let go, so only listed objects show who is still there.
    others = {
        each.marker.owner
        for each in inventory.selectable
        if each.marker and each.marker.state != context.store.id[:8]
        if not each.marker.names_owner(selectors.marked)
    }

    def is_owned(kind: str, seen: Json) -> bool:
        marker = Marker.on(seen)
        return bool(marker and marker.owner in others) or (kind, seen["id"]) in inventory.owned

    by_kind: defaultdict[str, dict[str, Json]] = defaultdict(dict)
    warnings, untyped, elsewhere = [], Counter[str](), Counter[str]()
    for each in _selected(inventory, selectors, context.cloud.clock.now()):
        if is_owned(each.kind, each.seen):
            if each.marker and (each.kind, each.id) not in inventory.owned:
                elsewhere[each.marker.owner] += 1
            continue
        if not drivers[each.kind].hot_types:
            untyped[each.kind] += 1
        elif (condition := drivers[each.kind].condition(each.seen)).state is not State.READY:
            warnings.append(f"{each} is left out: {condition.reason}")
        else:
            by_kind[each.kind][each.id] = each.seen
    warnings += [f"no resource type makes a {k}: {n} left out" for k, n in untyped.items()]
    warnings += [
        f"a stack or cluster of another state ({owner}) has marked objects: {count} left out"
        for owner, count in elsewhere.items()
    ]
    chosen = Chosen(by_kind, is_owned, is_copy)
    objects = [
        FoundObject(kind, seen, {}) for kind, own in by_kind.items() for seen in own.values()
    ]
    objects += [p for p in await unlisted_parts(drivers, chosen) if not is_owned(p.kind, p.seen)]

    async def describe(part: FoundObject) -> Described:
        driver = drivers[part.kind]
        description = await driver.describe(Located(part.seen, part.fields), chosen)
        shown, known = (
            description.fields,
            api_fields(driver.hot_types[description.variant].properties or {}),
        )
        description.fields = {name: shown[name] for name, _ in known if name in shown}
        return Described(driver, part.seen, description)

    described = await asyncio.gather(*map(describe, objects))
    included = {each for found in described for each in found.description.includes}
    return [each for each in described if each.id not in included], warnings


async def _inventory_at_rest(context: Context) -> Inventory:
    """An object that is busy is given a short time to settle."""
    drivers, clock = context.drivers(), context.cloud.clock
    until = min(context.deadline, clock.now() + SETTLING)
    while True:
        inventory = await take_inventory(context, is_closed=False)
        inventory.require_complete("a template would be incomplete")
        states = (
            drivers[each.kind].condition(each.seen).state
            for each in inventory.selectable
            if each.kind not in OWNER_KINDS and (each.kind, each.id) not in inventory.owned
        )
        if State.BUSY not in states or clock.now() >= until:
            return inventory
        await asyncio.sleep(SETTLING / 10)


def _selected(inventory: Inventory, selectors: Selectors, now: float) -> Iterable[Candidate]:
    found = (
        each
        for each in inventory.selectable
        if each.kind not in OWNER_KINDS
        if selectors.selects(each) and not selectors.why_kept(each, now)
    )
    return sorted(found, key=lambda each: (each.name, each.created_at or 0, each.id))
