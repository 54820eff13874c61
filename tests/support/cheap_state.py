"""Makes a new state file cheap for the many tests that are not about creating one."""

import sqlite3
import uuid
from contextlib import contextmanager
from functools import cache
from unittest import mock

from stoker.store import database

_connect, _migrate = database._connect, database.migrate


@cache
def _empty_state():
    """The real migrations make it, once in each process."""
    copy = sqlite3.connect(":memory:", check_same_thread=False)
    with database.connect_to_file(None) as connection:
        _migrate(connection, None, None)
        connection.connection.dbapi_connection.backup(copy)
    return copy


def _connect_without_fsync(path):
    """A killed process loses no commit without fsync, and no test cuts the power."""
    connection = _connect(path)
    connection.execute("PRAGMA synchronous = OFF")
    return connection


def _copy_or_migrate(connection, path, revision, to="head"):
    if revision or to != "head" or connection.dialect.name != "sqlite":
        return _migrate(connection, path, revision, to)
    file = connection.connection.dbapi_connection
    _empty_state().backup(file)
    file.execute("UPDATE state SET id = ?", [str(uuid.uuid4())])
    file.execute("PRAGMA journal_mode = WAL")
    return None


@contextmanager
def cheap_state():
    with mock.patch.multiple(database, _connect=_connect_without_fsync, migrate=_copy_or_migrate):
        yield
