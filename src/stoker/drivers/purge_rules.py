"""What a purge does with the objects of a kind. Each driver declares one of these rules."""

from collections.abc import Callable
from dataclasses import dataclass

from stoker.base.values import Json


@dataclass(frozen=True)
class Delete:
    """A purge lists these objects and deletes them."""

    unless: Callable[[Json], str] = lambda found: ""  # Gives the reason why one has to stay.


@dataclass(frozen=True)
class GoesWith:
    """These objects are parts of an object of another kind, and are deleted with it."""

    kind: str


@dataclass(frozen=True)
class NotPurged:
    """These objects do not belong to a project."""

    why: str


PurgeRule = Delete | GoesWith | NotPurged


def is_shared(found: Json) -> str:
    return "it is shared with every project" if found.get("shared") else ""
