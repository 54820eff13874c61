"""Locks in PostgreSQL that a dead or frozen process loses."""

import asyncio
import os
import socket
import threading
import uuid
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from stoker.store.database import StoreError, cause_of, execute
from stoker.store.locks import Lock, Locks
from stoker.store.postgres import APPLICATION
from stoker.store.schema import holds

HOLD_LIFE = 6.0
RENEW_EVERY = 1.0
LONGEST_SILENCE = 5.0  # In a transaction that others are waiting for.
_NOW = sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)
# The server's own time-outs miss a client that has stopped half-way through a batch or a reply.
_EVICT = sa.text(
    """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE usename = current_user AND application_name = :application AND wait_event_type = 'Client'
    AND state_change < clock_timestamp() - make_interval(secs => :silence)
    AND pid IN (
        SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity
        WHERE wait_event_type = 'Lock' AND datname = current_database()
    )
    """
).bindparams(application=APPLICATION, silence=LONGEST_SILENCE)


class _Hold:
    def __init__(self, locks: "Holds", token: str) -> None:
        self._locks = locks
        self._token = token

    def release(self) -> None:
        self._locks.release(self._token)


class Holds(Locks):
    """Locks as rows that expire unless they are renewed, by the database's clock.

    A process may lose one without noticing, so every commit checks the owner's epoch too.
    A thread renews them, so that a busy process keeps its own. That thread also ends the
    transaction of a frozen process, for which ours may be waiting.
    """

    def __init__(self, connection: sa.Connection) -> None:
        super().__init__()
        self._connection = connection
        self._tokens: set[str] = set()
        self._closed = threading.Event()
        threading.Thread(target=self._renew, daemon=True).start()

    def _execute(self, statement: sa.Executable) -> list[Any]:
        try:
            return [row[0] for row in execute(self._connection, statement)]
        except sa.exc.DBAPIError as error:
            raise StoreError(f"cannot reach the state: {cause_of(error)}") from error

    def take(self, name: str) -> Lock | None:
        holder = f"{socket.gethostname()} {os.getpid()}"  # An operator can see who holds it.
        terms = {"token": f"{holder} {uuid.uuid4().hex}", "expires_at": _NOW + HOLD_LIFE}
        claim = insert(holds).values(name=name, **terms)
        claim = claim.on_conflict_do_update(
            index_elements=["name"], set_=terms, where=holds.c.expires_at < _NOW
        )
        for token in self._execute(claim.returning(holds.c.token)):
            self._tokens.add(token)
            return _Hold(self, token)
        return None

    def release(self, token: str) -> None:
        self._tokens.discard(token)
        with suppress(StoreError):  # The row then expires by itself.
            self._execute(sa.delete(holds).where(holds.c.token == token).returning(holds.c.name))

    def _renew(self) -> None:
        while not self._closed.wait(RENEW_EVERY):
            with suppress(sa.exc.DBAPIError), self._connection.engine.connect() as connection:
                while True:
                    if tokens := self._tokens.copy():
                        renewal = sa.update(holds).values(expires_at=_NOW + HOLD_LIFE)
                        connection.execute(renewal.where(_among(holds.c.token, tokens)))
                    connection.execute(_EVICT)
                    if self._closed.wait(RENEW_EVERY):
                        return

    def _living(self, condition: sa.ColumnElement[bool]) -> list[str]:
        return self._execute(sa.select(holds.c.name).where(condition, holds.c.expires_at >= _NOW))

    def is_taken(self, name: str) -> bool:
        return bool(self._living(holds.c.name == name))

    def taken(self, names: Collection[str]) -> set[str]:
        return set(self._living(_among(holds.c.name, names)) if names else ())

    def starting_with(self, start: str) -> list[str]:
        return self._living(holds.c.name.startswith(start, autoescape=True))

    def machines(self) -> set[str]:
        tokens = self._execute(sa.select(holds.c.token).where(holds.c.expires_at >= _NOW))
        return {token.split()[0] for token in tokens} - {socket.gethostname()}

    async def is_alive(self, name: str) -> bool:
        """A dead process's row stays for some seconds, so only a renewal is proof of life."""
        query = sa.select(holds.c.expires_at).where(
            holds.c.name == name, holds.c.expires_at >= _NOW
        )
        first = latest = self._execute(query)
        while latest and latest == first:
            await asyncio.sleep(RENEW_EVERY / 4)
            latest = self._execute(query)
        return bool(latest)

    def close(self) -> None:
        super().close()
        self._closed.set()


def _among(column: sa.Column[str], values: Collection[str]) -> sa.ColumnElement[bool]:
    """An IN test that sends the values as one array, since a query's parameters are limited."""
    return column == sa.any_(sa.literal([*values], sa.ARRAY(sa.Text)))
