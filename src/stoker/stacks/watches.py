"""The stored settings of `stack watch`, and what each watch has found so far."""

import msgspec
from msgspec import Struct

from stoker.base.values import Json
from stoker.store.documents import Document, Documents
from stoker.store.records import Owner
from stoker.store.store import Store


class Watch(Struct):
    """The encoded names are a stored format."""

    every: float  # In seconds.
    repair: bool = False
    notify: str = ""  # A webhook's URL, which may hold a secret.
    due_at: float = 0
    checked_at: float | None = None
    findings: list[Json] = []  # The drift that has been reported, and was still there last time.
    unsent: list[Json] = []  # Messages that the webhook has not taken yet, oldest first.
    trouble: str = ""  # Why the last check, repair or message failed.
    repair_revision: int = 0  # The stack's revision, as the last repair left it.


class Watches:
    """A stack has at most one."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._documents = Documents(store, "watch")

    def of(self, owner_id: str) -> Watch | None:
        document = self._documents.one(about=owner_id)
        return msgspec.convert(document.body, Watch) if document else None

    def save(self, owner: Owner, watch: Watch) -> None:
        about = f"watch-{owner.id}", "watch", owner.project_id, owner.name, owner.created_at
        self._documents.save(Document(*about, msgspec.to_builtins(watch), owner.id))

    def update(self, owner: Owner, **changes: object) -> None:
        """Change some fields, and keep whatever a user has set meanwhile."""
        with self._store.write():
            if watch := self.of(owner.id):
                self.save(owner, msgspec.structs.replace(watch, **changes))

    def remove(self, owner_id: str) -> None:
        self._documents.remove(about=owner_id)

    def due_times(self) -> dict[str, float]:
        """By a stack's id."""
        return {each.about: each.body["due_at"] for each in self._documents.all()}
