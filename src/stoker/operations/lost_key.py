"""Lets list, forget, delete and purge go on when the key to the state's secrets is lost.

An entry's id, kind, policy and order are stored in clear. The rest is read from the cloud again.
"""

from collections import defaultdict
from collections.abc import Mapping

from stoker.base.values import Json, present
from stoker.drivers.base import Driver, Located
from stoker.drivers.purge_rules import Delete
from stoker.drivers.records import Record
from stoker.engine.children import ChildDriver
from stoker.engine.run.context import Context
from stoker.store.records import Entry

WARNING = (
    "the key to this state's secrets is missing, so stacks that have secrets are known only by "
    "their objects' ids. Their deployments are not told of a delete"
)


async def go_on_without_key(context: Context) -> list[str]:
    """It does nothing if the key is there. Otherwise it returns a warning."""
    store, identity, drivers = context.store, context.cloud.identity, context.drivers()
    if not store.tolerate_lost_key():
        return []
    for owner in (*store.outlines(identity.project_id), *store.owners_to_sweep()):
        if (owner.project_id, owner.region) == (identity.project_id, identity.region):
            entries = [e for e in store.entries(owner.id) if e.id in store.unreadable]
            store.reread |= await _read_again(drivers, entries)
    return [WARNING]


async def _read_again(
    drivers: Mapping[str, Driver], entries: list[Entry]
) -> dict[str, tuple[Json, Json] | None]:
    """By an entry's id, its fields and its object, or None if there is nothing to delete."""
    by_id, by_kind = {entry.id: entry for entry in entries}, defaultdict[str, list[Entry]](list)
    for entry in entries:
        by_kind[entry.kind].append(entry)
    found: dict[str, tuple[Json, Json] | None] = {}
    for kind, some in by_kind.items():
        driver = drivers[kind]
        if isinstance(driver, ChildDriver | Record):
            found |= {e.id: None for e in some if isinstance(driver, Record)}
            continue
        located = await driver.locate_own([entry.cloud_id for entry in some if entry.cloud_id])
        for entry in some:
            if own := located.get(entry.cloud_id):
                leaders = [by_id[each] for each in entry.after if each in by_id]
                found[entry.id] = _fields(driver, own, leaders), own.seen
            elif entry.cloud_id or driver.has_natural_key or driver.expendable:
                found[entry.id] = None  # Any other unanswered create is found by its marker.
    return found


def _fields(driver: Driver, found: Located, leaders: list[Entry]) -> Json:
    needed = defaultdict[str, list[str]](list)
    for each in leaders:
        needed[each.kind].append(each.cloud_id)
    more = driver.purge.fields(needed) if isinstance(driver.purge, Delete) else {}
    shown = driver.as_fields if driver.has_natural_key else driver.fields_of
    return present({"name": found.seen.get("name")}) | shown(found.seen) | found.fields | more
