"""Encrypts a state with a new key, while other processes go on using it."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from stoker.store import schema
from stoker.store.store import Store

BATCH = 50


def is_under_way(store: Store) -> bool:
    """Whether a rotation has been cut short after its change of key."""
    return bool(store.rows(sa.select(schema.state.c.is_rotating))[0][0])


def has_unused_key(store: Store) -> bool:
    return bool(store.vault.newest_key_id() != store.rows(sa.select(schema.state.c.key_id))[0][0])


def switch_key(store: Store) -> None:
    """It waits for the transactions that use the old key. Later ones use the newest in the file."""
    with store.write() as connection:
        newest = {"key_id": store.vault.newest_key_id(), "is_rotating": True}
        connection.execute(sa.update(schema.state).values(newest))


def batches(store: Store, table: sa.Table) -> Iterator[sa.ColumnElement[bool]]:
    """Conditions that each select a few of the table's rows, and together all."""
    key = sa.tuple_(*table.primary_key)
    query = sa.select(*table.primary_key).order_by(*table.primary_key).limit(BATCH)
    found: Sequence[Any] = store.rows(query)
    while found:
        yield key.in_(list(map(tuple, found)))
        found = store.rows(query.where(key > tuple(found[-1])))


def must_be_sealed(table: sa.Table, row: Any, secretive: Collection[str]) -> bool:
    """`secretive` has the ids of the owners that have secrets."""
    if table in (schema.signals, schema.documents):
        return True
    if table is schema.history and isinstance(row["spec"], dict) and row["spec"].get("secrets"):
        return True
    return row["id" if table is schema.owners else "owner_id"] in secretive


def reseal(store: Store, secretive: Collection[str]) -> int:
    """Encrypt each secret value again, also if it was stored in the clear, and count them."""
    count = 0
    for table, names in schema.SEALABLE.items():
        for batch in batches(store, table):
            with store.write() as connection:
                for row in store.read(sa.select(table).where(batch).with_for_update()):
                    is_secret = must_be_sealed(table, row, secretive)
                    sealed = {
                        name: store.vault.seal(store.vault.open(row[name]))
                        for name in names
                        if row[name] and (is_secret or isinstance(row[name], str))
                    }
                    if sealed:
                        own = (column == row[column.name] for column in table.primary_key)
                        connection.execute(sa.update(table).where(*own).values(sealed))
                        count += len(sealed)
    _drop_old_copies(store)
    with store.write() as connection:
        connection.execute(sa.update(schema.state).values(is_rotating=False))
    return count


def _drop_old_copies(store: Store) -> None:
    """A database keeps the old content of a row in its free space and its log."""
    if store.url:
        store.maintain(f"VACUUM {', '.join(table.name for table in schema.SEALABLE)}")
    else:
        store.maintain("VACUUM")
        store.maintain("PRAGMA wal_checkpoint(TRUNCATE)")
