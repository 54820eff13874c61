"""Why a write to an owner is refused: someone else has been quicker."""

from stoker.base.errors import Conflict, StokerError
from stoker.store.records import Owner


class Fenced(StokerError):
    """Another process has taken the owner over, so this one may write no more."""


class Stale(Conflict):
    """The owner has changed since it was read, so what was decided from it has lapsed."""

    def __init__(self, owner: Owner) -> None:
        super().__init__(f"another command or request has just changed {owner.sort} {owner.name!r}")


class JustDeleted(Conflict):
    """The owner has been deleted since it was read. To a delete, that is success."""

    def __init__(self, owner: Owner) -> None:
        super().__init__(f"another command has just deleted {owner.sort} {owner.name!r}")
