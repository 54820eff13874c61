"""Deletes what a state no longer needs, a little in each transaction."""

from typing import Any

import sqlalchemy as sa

from stoker.store.schema import documents, entries, events, history, owners
from stoker.store.store import Store

BATCH = 2000


def _delete_events(store: Store, *conditions: sa.ColumnElement[bool]) -> None:
    batch = sa.select(events.c.id).where(*conditions).limit(BATCH)
    while found := [row.id for row in store.rows(batch)]:
        with store.write(locks_rows=True) as connection:
            connection.execute(sa.delete(events).where(events.c.id.in_(found)))


def prune_events(store: Store, before: float, most: int) -> None:
    """Delete old events, and all but the latest of each owner.

    The newest of all stays, since SQLite would otherwise use its id again.
    """
    newest = store.rows(sa.select(sa.func.max(events.c.id)))[0][0] or 0
    _delete_events(store, events.c.at < before, events.c.id < newest)
    crowded = sa.select(events.c.owner_id).group_by(events.c.owner_id)
    for (owner_id,) in store.rows(crowded.having(sa.func.count() > most)):
        own = events.c.owner_id == owner_id
        edge = sa.select(events.c.id).where(own).order_by(events.c.id.desc()).offset(most)
        for (last,) in store.rows(edge.limit(1)):
            _delete_events(store, own, events.c.id <= last)


def prune_owners(store: Store, before: float) -> int:
    """Delete the owners that were deleted long ago, unless a create of theirs may still land."""
    has_entries = sa.exists().where(entries.c.owner_id == owners.c.id)
    old = store.rows(sa.select(owners.c.id).where(owners.c.deleted_at < before, ~has_entries))
    for (owner_id,) in old:
        _delete_events(store, events.c.owner_id == owner_id)
        with store.write() as connection:
            own: Any
            for own in (events.c.owner_id, history.c.owner_id, documents.c.about, owners.c.id):
                connection.execute(sa.delete(own.table).where(own == owner_id))
    return len(old)


def authorities_in_use(store: Store) -> list[str]:
    """Those of the owners that are alive, or whose creates may still land."""
    has_entries = sa.exists().where(entries.c.owner_id == owners.c.id)
    query = sa.select(owners.c.authority).where(owners.c.deleted_at.is_(None) | has_entries)
    return [row.authority for row in store.rows(query.distinct())]
