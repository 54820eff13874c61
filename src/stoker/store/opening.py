"""Opens a state: checks that it is ours and whole, then brings it up to date."""

import re
from contextlib import ExitStack
from enum import Enum, auto
from pathlib import Path

import sqlalchemy as sa

from stoker.store import database, schema
from stoker.store.database import Place, explaining_failure_to_open, transaction


class OpenMode(Enum):
    WRITE = auto()
    READ = auto()  # A state in an older format is read through a copy, and stays as it is.
    JOIN = auto()  # As WRITE, when the parent process has just checked the state.


def is_url(location: str) -> bool:
    """It is true for a mistyped URL too, which would otherwise become a file with its password."""
    return bool(re.search(r"://|^postgres(ql)?:", location))


def place_of(location: str) -> Path | str:
    """A file's whole path, or a URL without its password."""
    if not is_url(location):
        return Path(location).expanduser().resolve()
    from stoker.store import postgres

    return postgres.shown(location)


def connect(location: str, *, create: bool) -> sa.Connection:
    """Without `create`, a missing file gives an empty database in memory."""
    with explaining_failure_to_open(place := place_of(location)):
        if isinstance(place, Path):
            return database.connect_to_file(place if create or place.exists() else None)
        from stoker.store import postgres

        return postgres.engine_for(location).connect()


def open_state(location: str, *, create: bool, mode: OpenMode) -> sa.Connection:
    place = place_of(location)
    with explaining_failure_to_open(place), ExitStack() as to_close:
        connection = to_close.enter_context(connect(location, create=create))
        with transaction(connection):
            if mode is not OpenMode.JOIN:
                database.check_pages(connection, place)
            revision = database.revision_of(connection, place)
        if revision != schema.REVISION and mode is OpenMode.READ:
            copy_state(connection, copy := database.connect_to_file(None), place)
            database.migrate(copy, place, revision)
            return copy
        if revision != schema.REVISION:
            database.migrate(connection, place, revision)
        to_close.pop_all()
    return connection


def copy_state(source: sa.Connection, target: sa.Connection, place: Place) -> None:
    """Copy a state as it is at one moment, in the format that it has, to an empty database."""
    with transaction(source):
        if not (revision := database.revision_of(source, place)):
            return
        with transaction(target, writes=True):
            database.migrate(target, place, None, revision)
            (tables := sa.MetaData()).reflect(target, only=_is_copied)
            for table in tables.sorted_tables:
                _copy_table(source, target, table)


def _is_copied(table: str, _: object) -> bool:
    return table in schema.metadata.tables and table != schema.holds.name


def _copy_table(source: sa.Connection, target: sa.Connection, table: sa.Table) -> None:
    target.execute(sa.delete(table))  # A new state has a row with an id of its own.
    query = sa.select(table).order_by(*table.primary_key).limit(200)
    rows = source.execute(query).mappings().all()
    while rows:
        target.execute(sa.insert(table), [dict(row) for row in rows])
        is_later = sa.tuple_(*table.primary_key) > tuple(
            rows[-1][c.name] for c in table.primary_key
        )
        rows = source.execute(query.where(is_later)).mappings().all()
    if target.dialect.name == "postgresql" and (counter := table.autoincrement_column) is not None:
        sequence = sa.func.pg_get_serial_sequence(table.name, counter.name)
        target.execute(sa.select(sa.func.setval(sequence, sa.func.max(counter))))
