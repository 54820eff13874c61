"""What was asked of an owner over its life: who, when, what, and how it ended."""

from dataclasses import dataclass

import sqlalchemy as sa

from stoker.base.status import Status
from stoker.store.records import Owner
from stoker.store.schema import history
from stoker.store.specs import OwnerSpec
from stoker.store.store import Store, has_secrets

MOST_REVISIONS = 200  # For each owner. Older ones are deleted.


@dataclass(frozen=True)
class Revision:
    """One change that a user made. These are numbered from 1, unlike `Owner.revision`."""

    number: int
    at: float
    author: str
    summary: str
    status: Status  # It stays in progress if a later change took over before it ended.
    status_reason: str


class History:
    """One owner's revisions. The store fills in each one's result when its run ends."""

    def __init__(self, store: Store, owner: Owner) -> None:
        self._store = store
        self._owner = owner
        self._own = history.c.owner_id == owner.id

    def revisions(self) -> list[Revision]:
        columns = (history.c[name] for name in Revision.__dataclass_fields__)
        rows = self._store.read(sa.select(*columns).where(self._own).order_by(history.c.number))
        return [Revision(**{**row, "status": Status(row["status"])}) for row in rows]

    def last_number(self) -> int:
        """0 for an owner that keeps no history."""
        return (
            self._store.rows(sa.select(sa.func.max(history.c.number)).where(self._own))[0][0] or 0
        )

    def spec(self, number: int) -> OwnerSpec | None:
        query = sa.select(history.c.spec).where(self._own, history.c.number == number)
        stored = next((row.spec for row in self._store.rows(query)), None)
        return OwnerSpec.decode(self._store.vault.open(stored)) if stored else None

    def add(self, at: float, author: str, summary: str, status: Status | None = None) -> None:
        """Record the spec that the owner has now. Call this in the transaction that submits it."""
        owner, spec = self._owner, self._owner.spec.encode()
        with self._store.write() as connection:
            number = self.last_number() + 1
            row = {
                "owner_id": owner.id,
                "number": number,
                "at": at,
                "author": author,
                "summary": summary,
                "status": str(status or owner.status),
                "status_reason": "",
                "spec": self._store.vault.seal(spec) if has_secrets(owner) else spec,
            }
            connection.execute(sa.insert(history), row)
            is_old = history.c.number <= number - MOST_REVISIONS
            connection.execute(sa.delete(history).where(self._own, is_old))
