"""Chooses which object serves a desired resource. A preview and a run both ask here."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from stoker.base.values import Json
from stoker.drivers.base import Driver, Item, State
from stoker.drivers.records import Record
from stoker.engine.model.plan import EVERYTHING, DesiredResource
from stoker.store.records import Entry

GONE = "it was deleted outside Stoker"


@dataclass(frozen=True)
class Generation:
    """One of the entries at a path, and what is known of its object."""

    entry: Entry
    item: Item
    wanted: Json  # The desired fields, with names meaning what they meant to this entry.
    exists: bool | None  # None if the cloud has not said.


class Cause(Enum):
    GONE = auto()
    MARKED = auto()
    PROPERTIES = auto()
    BROKEN = auto()


@dataclass(frozen=True)
class Objection:
    """Why an object cannot serve."""

    cause: Cause
    reason: str
    fields: Sequence[str] = ()  # Those that cannot change in place.


@dataclass(frozen=True)
class Decision:
    serving: Generation | None  # It stays, and is updated if it differs. None to create one.
    outgoing: Generation | None = None  # The current one, if it cannot serve.
    objection: Objection | None = None  # To that one.


def decide(
    desired: DesiredResource,
    driver: Driver,
    generations: Sequence[Generation],
    marked: Collection[str],
) -> Decision:
    """Keep the current object, go back to a replaced one that still exists, or create one.

    `marked` has the ids of the entries that are to be replaced in any case.
    """
    current = next((each for each in generations if not each.entry.retired), None)
    objection = _objection(desired, driver, current, marked) if current else None
    if current and not objection:
        return Decision(current)
    earlier = (each for each in generations if each.entry.retired)
    usable = (each for each in earlier if not _objection(desired, driver, each, marked))
    return Decision(next(usable, None), current, objection)


def _objection(
    desired: DesiredResource, driver: Driver, generation: Generation, marked: Collection[str]
) -> Objection | None:
    entry, item = generation.entry, generation.item
    # A record that has failed is started again, and never replaced for that.
    is_readable = generation.exists and not isinstance(driver, Record)
    condition = driver.condition(item.seen) if is_readable else None
    if generation.exists is False and entry.proven and EVERYTHING in desired.ignored:
        return None
    if generation.exists is False or (condition and condition.state is State.GOING):
        return Objection(Cause.GONE, GONE)
    wanted = generation.wanted
    if forcing := driver.forcing(entry.fields, wanted) or driver.forcing_when_seen(item, wanted):
        return Objection(
            Cause.PROPERTIES, f"{desired.naming(forcing)} cannot change in place", forcing
        )
    if entry.id in marked:
        return Objection(Cause.MARKED, "it is marked for replacement")
    if condition and condition.state in (State.BROKEN, State.STUCK):
        may_be_lost = driver.rebuilt_when_broken or condition.is_empty or not entry.proven
        is_repairable = driver.repairs(item, generation.wanted)
        if may_be_lost and desired.replaced_when_broken and not is_repairable:
            return Objection(Cause.BROKEN, condition.reason)
    return None


def is_irreplaceable(entry: Entry, driver: Driver) -> bool:
    """Whether a new object in its place would lack data that no template can give back."""
    return entry.proven and driver.holds_data and not driver.rebuilt_when_broken
