"""Finds what is wrong with a state's rows."""

from collections import Counter
from collections.abc import Mapping

import sqlalchemy as sa

from stoker.base.errors import BadState
from stoker.base.masking import Secrets
from stoker.store import rotation, schema
from stoker.store.store import Store


def owner_ids(store: Store) -> list[str]:
    return [row.id for row in store.rows(sa.select(schema.owners.c.id))]


def faults(store: Store) -> list[str]:
    found = []
    if not store.url:
        found += [row[0] for row in store.rows(sa.text("PRAGMA integrity_check")) if row[0] != "ok"]
    for table in schema.metadata.sorted_tables:
        for key in table.foreign_keys:
            orphans = sa.select(sa.func.count()).where(key.parent.not_in(sa.select(key.column)))
            if count := store.rows(orphans)[0][0]:
                found.append(
                    f"{count} rows of {table.name} belong to none of {key.column.table.name}"
                )
    if rotation.is_under_way(store) and not store.locks.is_taken("rotation"):
        found.append("a rotation of the key was cut short: run `stoker state rotate-key` again")
    return found


def faults_in_secrets(store: Store, secretive: Mapping[str, Secrets]) -> list[str]:
    """`secretive` has the secrets of each owner that has any, by its id."""
    found: Counter[str] = Counter()
    for table, names in schema.SEALABLE.items():
        for batch in rotation.batches(store, table):
            for row in store.read(sa.select(table).where(batch)):
                secrets = secretive.get(row.get("owner_id") or row["id"])
                for value in filter(None, (row[name] for name in names)):
                    try:
                        store.vault.open(value)
                    except BadState:
                        found[f"in {table.name} cannot be decrypted"] += 1
                    if isinstance(value, dict) and secrets and secrets.taint(value):
                        found[
                            f"in {table.name} are in the clear: rotating the key encrypts them"
                        ] += 1
    return [f"{count} secret values {problem}" for problem, count in found.items()]
