"""Declares an order of creation that the cloud needs, and that no property states."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from stoker.base.values import Json


class Drafts(Protocol):
    """The fields of a stack's resources, as far as they are known before anything is created."""

    def of(self, reference: Any) -> Json:
        """The fields of the resource that a value refers to. They are empty if it is none."""

    def has(self, kind: str) -> bool: ...


# The name of a field, or a function of all the fields. It gives one key, or a list of them.
Key = str | Callable[[Json, Drafts], Any]


@dataclass(frozen=True, eq=False)
class After:
    """An object is created after those of this kind with which it shares a key.

    With no keys, it comes after all of that kind.
    """

    kind: str
    own: Key = lambda draft, drafts: True
    their: Key = lambda draft, drafts: True
    if_unknown: bool = False  # Whether a key that is not known yet matches every other.
    when: Callable[[Json, Json], bool] = lambda own, their: True
