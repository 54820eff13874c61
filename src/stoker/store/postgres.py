"""A state in PostgreSQL: its connections, and locks that a dead or frozen process loses."""

import json
import threading
import uuid
from contextlib import suppress
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from stoker.errors import BadInput
from stoker.store.database import StoreError, transaction
from stoker.store.locks import Lock, Locks
from stoker.store.schema import holds

HOLD_LIFE = 8.0
# So that a process that is frozen in a transaction does not hold up the rest.
_SETTINGS = "-c idle_in_transaction_session_timeout=8000 -c lock_timeout=30000"
_NOW = sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)
_ESCAPED = "stoker:json"


def _dumps(value: Any) -> str:
    """YAML has infinities, which PostgreSQL's JSON lacks."""
    try:
        return json.dumps(value, separators=(",", ":"), allow_nan=False)
    except ValueError:
        return json.dumps({_ESCAPED: json.dumps(value)})


def _loads(text: str | bytes) -> Any:
    value = json.loads(text)
    return (
        json.loads(value[_ESCAPED])
        if isinstance(value, dict) and list(value) == [_ESCAPED]
        else value
    )


@cache
def engine_for(location: str) -> sa.Engine:
    """No message repeats the address: it may hold a password."""
    try:
        url = sa.make_url(location)
    except (sa.exc.ArgumentError, ValueError):
        raise BadInput("the state's URL cannot be read") from None
    if url.drivername not in ("postgresql", "postgres"):
        raise BadInput("the state is a file, or a postgresql:// URL")
    try:
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            poolclass=sa.NullPool,
            json_serializer=_dumps,
            json_deserializer=_loads,
            connect_args={"options": _SETTINGS, "connect_timeout": 5, "tcp_user_timeout": 15000},
        )
    except ImportError:
        raise BadInput("a state in PostgreSQL needs: pip install 'stoker[postgres]'") from None


def shown(engine: sa.Engine) -> str:
    url = engine.url.set(drivername="postgresql").difference_update_query(["password"])
    return url.render_as_string(hide_password=True)


class _Hold:
    def __init__(self, locks: "Holds", token: str) -> None:
        self._locks = locks
        self._token = token

    def release(self) -> None:
        self._locks.release(self._token)


class Holds(Locks):
    """Rows that run out unless they are renewed, by the database's clock.

    A thread renews them, so that a busy process keeps its own. Only the epoch makes them safe.
    """

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._tokens: set[str] = set()
        self._closed = threading.Event()
        self._renewer: threading.Thread | None = None

    def _execute(self, statement: sa.Executable) -> list[Any]:
        try:
            with transaction(self._connection):
                return list(self._connection.execute(statement).scalars())
        except sa.exc.DBAPIError as error:
            raise StoreError(f"cannot reach the state: {error.orig}") from error

    def take(self, name: str) -> Lock | None:
        terms = {"token": uuid.uuid4().hex, "expires_at": _NOW + HOLD_LIFE}
        claim = insert(holds).values(name=name, **terms)
        claim = claim.on_conflict_do_update(
            index_elements=["name"], set_=terms, where=holds.c.expires_at < _NOW
        )
        for token in self._execute(claim.returning(holds.c.token)):
            self._tokens.add(token)
            if not self._renewer:
                self._renewer = threading.Thread(target=self._renew, daemon=True)
                self._renewer.start()
            return _Hold(self, token)
        return None

    def release(self, token: str) -> None:
        self._tokens.discard(token)
        with suppress(StoreError):  # It runs out by itself.
            self._execute(sa.delete(holds).where(holds.c.token == token).returning(holds.c.name))

    def _renew(self) -> None:
        while not self._closed.is_set():
            with suppress(sa.exc.DBAPIError), self._connection.engine.connect() as connection:
                connection.execution_options(isolation_level="AUTOCOMMIT")
                while not self._closed.wait(HOLD_LIFE / 8):
                    ours = holds.c.token.in_(self._tokens.copy())
                    connection.execute(
                        sa.update(holds).where(ours).values(expires_at=_NOW + HOLD_LIFE)
                    )
            self._closed.wait(HOLD_LIFE / 16)

    def _any(self, condition: sa.ColumnElement[bool]) -> bool:
        return bool(
            self._execute(sa.select(holds.c.name).where(condition, holds.c.expires_at >= _NOW))
        )

    def is_taken(self, name: str) -> bool:
        return self._any(holds.c.name == name)

    def has_worker(self, project_id: str) -> bool:
        return self._any(holds.c.name.startswith(f"worker-{project_id}-", autoescape=True))

    def close(self) -> None:
        self._closed.set()
