"""What the service keeps beside owners: profiles, policies, receivers, actions, authorities."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import sqlalchemy as sa

from stoker.base.values import Json
from stoker.store.paging import Page, PageRequest, read_page
from stoker.store.schema import documents
from stoker.store.store import Store


@dataclass(eq=False)
class Document:
    id: str
    sort: str
    project_id: str
    name: str
    created_at: float
    body: Json = field(default_factory=dict)  # Stored encrypted.
    about: str = ""  # The id of what it belongs to.
    status: str = ""
    updated_at: float | None = None


class Documents:
    def __init__(self, store: Store, sort: str) -> None:
        self._store = store
        self.sort = sort

    def _where(self, columns: dict[str, str]) -> list[sa.ColumnElement[bool]]:
        return [documents.c[k] == value for k, value in (columns | {"sort": self.sort}).items()]

    def all(self, **columns: str) -> list[Document]:
        """Oldest first."""
        query = sa.select(documents).where(*self._where(columns))
        rows = self._store.read(query.order_by(documents.c.created_at, documents.c.id))
        return list(map(self._opened, rows))

    def page(
        self, asked: PageRequest, having: Mapping[str, Collection[str]], **columns: str
    ) -> Page[Document]:
        """`having` has, by a column's name, the values of which a document must have one."""
        filters = [documents.c[name].in_(values) for name, values in having.items()]
        keys = {name: documents.c[name] for name in ("id", "name", "status", "created_at")}
        changed = {"updated_at": sa.func.coalesce(documents.c.updated_at, 0)}
        visible = sa.select(documents).where(*self._where(columns))
        return read_page(self._store, visible, filters, keys | changed, asked).map(self._opened)

    def _opened(self, row: Any) -> Document:
        return Document(**{**row, "body": self._store.vault.open(row["body"])})

    def one(self, **columns: str) -> Document | None:
        return next(iter(self.all(**columns)), None)

    def names(self, **columns: str) -> dict[str, str]:
        """By id. It decrypts nothing."""
        query = sa.select(documents.c.id, documents.c.name).where(*self._where(columns))
        return {row.id: row.name for row in self._store.rows(query)}

    def count(self, **columns: str) -> int:
        query = sa.select(sa.func.count()).select_from(documents).where(*self._where(columns))
        return int(self._store.rows(query)[0][0])

    def save(self, document: Document) -> None:
        with self._store.write() as connection:
            self.remove(id=document.id)
            row = asdict(document) | {"body": self._store.vault.seal(document.body)}
            connection.execute(sa.insert(documents), row)

    def remove(self, *, before: float | None = None, **columns: str) -> None:
        age = [] if before is None else [documents.c.created_at < before]
        with self._store.write() as connection:
            connection.execute(sa.delete(documents).where(*self._where(columns), *age))
