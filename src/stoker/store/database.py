"""Connections and transactions, and the format that a database has."""

import json
import os
import select
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from stoker.base.errors import BadInput, BadState, StokerError
from stoker.store import schema

BUSY_TIMEOUT = 30
# A file, or a URL without its password.
Place = Path | str | None

_OPENING: ContextVar[Path | None] = ContextVar("opening")


class StoreError(StokerError):
    """The state could not be reached or written. What was committed before still stands."""


@cache
def _engine() -> sa.Engine:
    """All files share one engine, so that each statement is compiled once."""
    return sa.create_engine(
        "sqlite://",
        creator=lambda: _connect(_OPENING.get()),
        poolclass=sa.NullPool,
        json_serializer=partial(json.dumps, separators=(",", ":")),
    )


def connect_to_file(path: Path | None) -> sa.Connection:
    """With no path, an empty database in memory."""
    _OPENING.set(path)
    try:
        if path and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))  # It holds user data.
    except OSError as error:
        raise BadInput(f"cannot open the state file {path}: {error.strerror}") from error
    return _engine().connect()


@contextmanager
def explaining_failure_to_open(path: Place) -> Iterator[None]:
    try:
        yield
    except (OSError, sa.exc.OperationalError, sqlite3.OperationalError) as error:
        raise BadInput(f"cannot open {_named(path)}: {cause_of(error)}") from error
    except (sa.exc.DatabaseError, sqlite3.DatabaseError) as error:
        if isinstance(path, str):  # In PostgreSQL this means a missing privilege, not damage.
            raise BadInput(f"cannot open {_named(path)}: {cause_of(error)}") from error
        raise damaged(path, getattr(error, "orig", error)) from error


def cause_of(error: Exception) -> str:
    """The database's message on one line, without the statement or its values."""
    cause = getattr(error, "orig", None) or getattr(error, "strerror", error)
    primary = getattr(getattr(cause, "diag", None), "message_primary", None)
    return " ".join(str(primary or cause).split())


def execute(connection: sa.Connection, statement: sa.Executable) -> Sequence[Any]:
    """Run one statement with no transaction, so that a frozen process holds no locks."""
    if connection.in_transaction():
        return connection.execute(statement).all()
    _drop_if_cut(connection)
    with connection.begin():  # It sends nothing.
        return connection.execute(statement).all()


def _drop_if_cut(connection: sa.Connection) -> None:
    """Reconnect if PostgreSQL has closed the connection, which makes the idle socket readable."""
    if not (_is_file(connection) or connection.invalidated or connection.closed):
        watch = select.poll()
        watch.register(connection.connection.fileno(), select.POLLIN)
        if watch.poll(0):
            connection.invalidate()


@contextmanager
def transaction(
    connection: sa.Connection, *, writes: bool = False, locks_rows: bool = False
) -> Iterator[None]:
    """A transaction. If one is open already, this is part of it.

    With `writes` it excludes all other writers, unless `locks_rows` says that it locks what it
    needs and the database supports that. With neither, it sees the state as it was at one moment.
    """
    if connection.in_transaction():
        yield
        return
    _drop_if_cut(connection)
    with connection.begin():
        if _is_file(connection):
            # One that starts as a reader cannot wait for the write lock; it would just fail.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
        elif writes:
            # At this level, what is read after a lock has all that its last holder wrote.
            alone = "" if locks_rows else "; SELECT pg_advisory_xact_lock(hashtext('stoker'))"
            connection.exec_driver_sql(f"BEGIN ISOLATION LEVEL READ COMMITTED{alone}")
        elif not locks_rows:
            connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
        yield


def _is_file(connection: sa.Connection) -> bool:
    return connection.dialect.name == "sqlite"


def _named(path: Place) -> str:
    return f"the state {path}" if isinstance(path, str) else f"the state file {path}"


def damaged(path: Place, cause: object) -> BadState:
    return BadState(
        f"{_named(path)} is damaged, or is not Stoker's ({cause}). It was left as it is: "
        "restore it from a backup, or choose another with --state"
    )


def _connect(path: Path | None) -> sqlite3.Connection:
    connection = sqlite3.connect(path or ":memory:", timeout=BUSY_TIMEOUT, isolation_level=None)
    connection.execute("PRAGMA foreign_keys = ON")
    # An intent has to outlive a power cut, as the request that follows it will.
    connection.execute("PRAGMA synchronous = FULL")
    return connection


def check_pages(connection: sa.Connection, path: Place) -> None:
    """It reads the whole file."""
    if _is_file(connection):
        if connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
            raise damaged(path, "its pages do not add up")


def revision_of(connection: sa.Connection, path: Place) -> str | None:
    """None for an empty database."""
    tables = sa.inspect(connection).get_table_names()
    if not tables:
        return None
    if not {"alembic_version", "state"} <= set(tables):
        raise damaged(path, "it holds other tables")
    revision = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if not revision:
        raise damaged(path, "it names no format")
    return str(revision)


def migrate(connection: sa.Connection, path: Place, revision: str | None, to: str = "head") -> None:
    from alembic import command, config, script

    settings = config.Config()
    settings.set_main_option("script_location", "stoker.store:migrations")
    known = {
        step.revision for step in script.ScriptDirectory.from_config(settings).walk_revisions()
    }
    if unknown := {revision, to} - {None, "head", *known}:
        raise BadInput(
            f"{_named(path)} is from a newer release of Stoker (format {unknown.pop()}; this "
            f"one reads up to {schema.REVISION}). Upgrade Stoker; it was left as it is"
        )
    with transaction(connection, writes=True):
        settings.attributes["connection"] = connection
        command.upgrade(settings, to)
    use_write_ahead_log(connection)


def use_write_ahead_log(connection: sa.Connection) -> None:
    """With it, SQLite's readers never wait for a writer."""
    if _is_file(connection) and not connection.in_transaction():
        with suppress(sqlite3.OperationalError):  # Another first user is doing the same.
            connection.connection.cursor().execute("PRAGMA journal_mode = WAL")
