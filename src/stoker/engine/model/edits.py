"""Changes to the ledger that come before a run: moves, imports and corrections."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from stoker.base.values import Json
from stoker.store.records import Entry, Owner


@dataclass
class Edits:
    """A preview sees the entries as these leave them, and a submit stores them with the spec.

    They name entries by id, so applying them again changes nothing.
    """

    paths: dict[str, str] = field(default_factory=dict)  # New paths, by an entry's id.
    retired: set[str] = field(default_factory=set)  # Entries whose path a moved one takes.
    added: list[Entry] = field(default_factory=list)  # For objects that exist already.
    fields: dict[str, Json] = field(default_factory=dict)  # Corrections, by an entry's id.
    protection: dict[str, bool] | None = None  # The owner's marks, at the paths after the moves.

    def __bool__(self) -> bool:
        return bool(self.paths or self.added or self.fields)

    def protection_of(self, owner: Owner) -> dict[str, bool]:
        return owner.protection if self.protection is None else self.protection

    def touches(self, entry: Entry) -> bool:
        return any(entry.id in each for each in (self.paths, self.retired, self.fields))

    def applied_to(self, entries: Iterable[Entry]) -> list[Entry]:
        edited = {
            entry.id: replace(
                entry,
                path=self.paths.get(entry.id, entry.path),
                fields=entry.fields | self.fields.get(entry.id, {}),
                retired=entry.retired or entry.id in self.retired,
            )
            if self.touches(entry)
            else entry
            for entry in entries
        }
        return [*edited.values(), *(replace(e) for e in self.added if e.id not in edited)]
