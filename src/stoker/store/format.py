"""Tells the format of a state file without opening it as a store, which would migrate it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from stoker.store import schema


def has_current_format(file: Path) -> bool:
    """A file that is missing, empty, busy or not a state has not."""
    address = f"{file.as_uri()}?mode=rw"  # In this mode, a missing file is not created.
    try:
        with closing(sqlite3.connect(address, timeout=1, uri=True)) as connection:
            found = connection.execute("SELECT version_num FROM alembic_version").fetchall()
    except sqlite3.Error:
        return False
    return found == [(schema.REVISION,)]
