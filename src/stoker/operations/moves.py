"""What the moves from Heat, Senlin and Blazar report."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum

from stoker.base.errors import StokerError


class Fate(StrEnum):
    MOVED = "moved"
    CAN_MOVE = "can move"
    CANNOT_MOVE = "cannot move"
    DIFFERS = "moved, but differs"  # From its template, so its next update would change something.


@dataclass
class Move:
    """What became of one stack, cluster, lease or the like."""

    id: str
    name: str
    project: str
    fate: Fate = Fate.CANNOT_MOVE
    reason: str = ""
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A failure becomes the reason, so that it stops no other move."""
        try:
            yield
        except Exception as error:
            is_known = isinstance(error, StokerError)
            told = str(error) if is_known else f"unexpected {type(error).__name__}: {error}"
            self.reason = told.removeprefix("nothing was adopted: ")
            self.fate = Fate.DIFFERS if self.fate is Fate.MOVED else self.fate
