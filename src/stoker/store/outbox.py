"""The messages that webhooks have yet to accept."""

from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import NamedTuple

import sqlalchemy as sa

from stoker.base.values import Json
from stoker.store.records import Event, Outline
from stoker.store.schema import deliveries, events
from stoker.store.store import Store

BATCH = 200


class Delivery(NamedTuple):
    id: int
    target: str
    message: Json
    created_at: float
    due_at: float
    tries: int


class Outbox:
    """An event is marked as news in the transaction that stores it, so a kill cannot lose one."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def has_work(self, now: float) -> bool:
        news = sa.exists().where(events.c.is_news == sa.true())
        due = sa.exists().where(deliveries.c.due_at <= now)
        return any(self._store.rows(sa.select(news, due))[0])

    def queue_news(self, address: Callable[[Outline, Event], Iterable[tuple[str, Json]]]) -> bool:
        """`address` gives an event's messages, each with its target. True if there may be more."""
        query = sa.select(*(events.c[each.name] for each in fields(Event)))
        query = query.where(events.c.is_news == sa.true()).order_by(events.c.id).limit(BATCH)
        with self._store.write() as connection:
            news = [Event(**row) for row in self._store.read(query)]
            owners = {o.id: o for o in self._store.outlines_of({e.owner_id for e in news})}
            for event in news:
                for target, message in address(owners[event.owner_id], event):
                    self.add(target, message, event.at)
            queued = sa.update(events).where(events.c.id.in_([event.id for event in news]))
            connection.execute(queued.values(is_news=False))
        return len(news) == BATCH

    def add(self, target: str, message: Json, at: float) -> None:
        row = {"target": target, "message": message, "created_at": at, "due_at": at, "tries": 0}
        with self._store.write() as connection:
            connection.execute(sa.insert(deliveries), row)

    def targets(self, now: float) -> list[str]:
        query = sa.select(deliveries.c.target).where(deliveries.c.due_at <= now).distinct()
        return [row.target for row in self._store.rows(query)]

    def waiting(self, target: str) -> list[Delivery]:
        """The oldest first."""
        query = sa.select(deliveries).where(deliveries.c.target == target)
        rows = self._store.read(query.order_by(deliveries.c.id).limit(BATCH))
        return [Delivery(**row) for row in rows]

    def remove(self, delivery: Delivery) -> None:
        with self._store.write(locks_rows=True) as connection:
            connection.execute(sa.delete(deliveries).where(deliveries.c.id == delivery.id))

    def postpone(self, failed: Delivery, until: float) -> None:
        """The target's later messages wait too."""
        own = sa.update(deliveries).where(deliveries.c.target == failed.target)
        with self._store.write(locks_rows=True) as connection:
            connection.execute(own.values(due_at=until))
            connection.execute(
                own.where(deliveries.c.id == failed.id).values(tries=failed.tries + 1)
            )

    def drop_older(self, before: float) -> int:
        with self._store.write(locks_rows=True) as connection:
            old = sa.delete(deliveries).where(deliveries.c.created_at < before)
            return connection.execute(old).rowcount
