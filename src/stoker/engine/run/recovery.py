"""Decides whether an object that a search has found is the result of a create with no answer."""

from stoker.base.times import created_at
from stoker.base.values import Json
from stoker.drivers.marker import Marker
from stoker.engine.model.ledger import Ledger
from stoker.store.records import Entry, Phase

GRACE = 30.0  # How long a run waits for a request that got no answer to take effect.
MARKED_TOMBSTONE_LIFE = 24 * 3600.0
# An object with no marker that appears later than this is taken for someone else's work.
UNMARKED_TOMBSTONE_LIFE = 600.0
CLOCK_SKEW = 300.0  # Between our clock and the cloud's.


def has_expired(tombstone: Entry, ledger: Ledger) -> bool:
    is_unmarked = ledger.driver(tombstone).has_natural_key
    life = UNMARKED_TOMBSTONE_LIFE if is_unmarked else MARKED_TOMBSTONE_LIFE
    return ledger.clock.now() > tombstone.sent_at + life


def is_anothers(entry: Entry, found: Json, ledger: Ledger) -> bool:
    """Whether another stack or cluster of this state records the object, or is creating it."""
    driver = ledger.driver(entry)
    ref = driver.identity(found["id"], entry.fields, found)
    return ledger.recorded_by_others(ref, driver.claims(entry.fields))


def is_result_of(entry: Entry, found: Json, ledger: Ledger) -> bool:
    """A marker proves it. An object that was found by a natural key may be anyone's."""
    driver, marker = ledger.driver(entry), Marker.on(found)
    if ledger.with_ref(driver.identity(found["id"], entry.fields, found)):
        return False
    if not driver.has_natural_key or driver.adopts or marker == ledger.item(entry).marker:
        return True
    if marker and not marker.shares_owner(ledger.marker()) and driver.marks_its_objects:
        return False
    if is_anothers(entry, found, ledger):
        return False
    if entry.phase is Phase.TOMBSTONE:
        is_overtaken = set(ledger.holders(driver.claims(entry.fields))) - {entry}
        return not (is_overtaken or has_expired(entry, ledger) or driver.marks_its_objects)
    born = created_at(found)
    return born is None or born < entry.sent_at + UNMARKED_TOMBSTONE_LIFE + CLOCK_SKEW
