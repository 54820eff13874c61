"""Counts over the whole state, for an operator's metrics."""

from typing import NamedTuple

import sqlalchemy as sa

from stoker.store.schema import deliveries, entries, owners
from stoker.store.store import Store


class Census(NamedTuple):
    by_status: list[tuple[str, str, int]]  # A sort, a status, and how many living owners have both.
    blocked: int
    without_credentials: int
    oldest_message: float | None  # The time of the oldest that a webhook has not accepted.


def take_census(store: Store) -> Census:
    living = sa.select(sa.func.count()).where(owners.c.deleted_at.is_(None))
    groups = (owners.c.sort, owners.c.status)
    by_status = living.with_only_columns(*groups, sa.func.count()).group_by(*groups)
    is_unwell = owners.c.status.endswith("_FAILED") | owners.c.status.in_(["WARNING", "ERROR"])
    blocked = sa.exists().where(entries.c.owner_id == owners.c.id, entries.c.progress == "blocked")
    return Census(
        [tuple(row) for row in store.rows(by_status)],
        store.rows(living.where(is_unwell, blocked))[0][0],
        store.rows(living.where(owners.c.status_reason.contains("it needs credentials")))[0][0],
        store.rows(sa.select(sa.func.min(deliveries.c.created_at)))[0][0],
    )
