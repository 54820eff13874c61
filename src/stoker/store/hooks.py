"""The hooks that an owner's run has reached. Any process may clear one, without the lock."""

import uuid
from typing import NamedTuple

from stoker.store.documents import Document, Documents
from stoker.store.records import Owner
from stoker.store.store import Store

_WAITING, _CLEARED = "waiting", "cleared"


class Hook(NamedTuple):
    path: str
    name: str


class Hooks:
    """A hook that was cleared counts for one revision, so the next change pauses again."""

    def __init__(self, store: Store, owner: Owner) -> None:
        self._store, self._owner, self._documents = store, owner, Documents(store, "hook")

    def _find(self, hook: Hook) -> Document | None:
        found = self._documents.one(id=self._id(hook))
        return found if found and found.name == str(self._owner.revision) else None

    def _id(self, hook: Hook) -> str:
        return str(uuid.uuid5(uuid.UUID(self._owner.id), f"hook {hook.name} {hook.path}"))

    def is_cleared(self, hook: Hook, now: float) -> bool:
        """From the first call on, the hook is waiting."""
        if found := self._find(hook):
            return found.status == _CLEARED
        owner, body = self._owner, hook._asdict()
        place = ("hook", owner.project_id, str(owner.revision))
        self._documents.save(Document(self._id(hook), *place, now, body, owner.id, _WAITING))
        return False

    def waiting(self) -> list[Hook]:
        own = {"about": self._owner.id, "name": str(self._owner.revision), "status": _WAITING}
        found = self._documents.all(**own) if self._owner.status.is_in_progress else []
        return sorted(Hook(**each.body) for each in found)

    def clear(self, hook: Hook) -> None:
        with self._store.write():
            if found := self._find(hook):
                found.status = _CLEARED
                self._documents.save(found)
