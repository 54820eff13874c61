"""Copies a state to a file and back. Neither changes its format."""

import os
import tempfile
from pathlib import Path

from stoker.base.errors import BadInput
from stoker.store import database, opening
from stoker.store.database import explaining_failure_to_open, transaction


def back_up(location: str, file: Path) -> None:
    """The file appears whole or not at all, and is a state in its own right."""
    if file.exists():
        raise BadInput(f"{file} exists already")
    try:
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            copy_to_empty(location, str(draft := Path(folder, "state.db")))
            os.link(draft, file)
    except OSError as error:
        raise BadInput(f"cannot write {file}: {error.strerror}") from error


def copy_to_empty(source_location: str, target_location: str) -> None:
    source_place, target_place = map(opening.place_of, (source_location, target_location))
    with (
        explaining_failure_to_open(source_place),
        opening.connect(source_location, create=False) as source,
        transaction(source),
    ):
        database.check_pages(source, source_place)
        if not database.revision_of(source, source_place):
            raise BadInput(f"there is no state at {source_place}")
        with (
            explaining_failure_to_open(target_place),
            opening.connect(target_location, create=True) as target,
        ):
            with transaction(target):
                if database.revision_of(target, target_place):
                    raise BadInput(f"{target_place} holds a state already: choose an empty place")
            opening.copy_state(source, target, source_place)
            database.use_write_ahead_log(target)
