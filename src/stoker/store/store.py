"""Reads and writes owners, entries, events and signals."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, Self

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from stoker.errors import BadInput, StokerError
from stoker.store import schema
from stoker.store.database import StoreError, damaged, open_database, transaction
from stoker.store.locks import Locks
from stoker.store.records import Entry, Event, Owner, Phase, Progress
from stoker.store.schema import entries, events, owners, signals
from stoker.values import Json

_COLUMNS = {record: [field.name for field in fields(record)] for record in (Owner, Entry, Event)}
_RESULT = ("status", "status_reason", "outputs", "good_spec", "good_revision", "deleted_at")
_UPSERT_ENTRY = insert(entries).on_conflict_do_update(
    index_elements=["id"], set_={name: insert(entries).excluded[name] for name in _COLUMNS[Entry]}
)


_THIS = owners.c.id == sa.bindparam("this")
_STANDING = sa.select(owners.c.epoch, owners.c.revision).where(_THIS).with_for_update()
_UPDATE_OWNER = sa.update(owners).where(_THIS)


class Fenced(StokerError):
    """Another process has taken the owner over, so this one may write no more."""


class Outline(NamedTuple):
    """An owner without its spec, which may be large."""

    id: str
    sort: str
    cloud: str
    region: str
    project_id: str
    status: str
    updated_at: float


def _row(record: Owner | Entry | Event) -> Json:
    return {name: getattr(record, name) for name in _COLUMNS[type(record)]}


class Store:
    def __init__(self, location: str, *, create: bool = True) -> None:
        """Without `create`, a file that is not there reads as an empty state."""
        if "://" in location:
            # The address is not repeated: it may hold a password.
            raise BadInput("this release keeps its state in a file only, not at a URL")
        self.path = Path(location).expanduser().resolve()
        self._connection = open_database(self.path if create or self.path.exists() else None)
        self.locks = Locks(self.path.with_name(self.path.name + ".locks"))
        try:
            self.id: str = self.read(sa.select(schema.state))[0]["id"]
        except IndexError:
            raise damaged(self.path, "it has lost its id") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def owners(self, sort: str, name: str | None = None) -> list[Owner]:
        """Oldest first, deleted ones too. An id serves as a name."""
        query = sa.select(owners).where(owners.c.sort == sort).order_by(owners.c.created_at)
        if name is not None:
            query = query.where((owners.c.name == name) | (owners.c.id == name))
        return [Owner(**row) for row in self.read(query)]

    def owner(self, owner_id: str) -> Owner | None:
        rows = self.read(sa.select(owners).where(owners.c.id == owner_id))
        return Owner(**rows[0]) if rows else None

    def outlines(self) -> list[Outline]:
        query = sa.select(*(owners.c[name] for name in Outline._fields))
        return [Outline(**row) for row in self.read(query.where(owners.c.deleted_at.is_(None)))]

    def deleted_owners_with_entries(self, project_id: str, region: str) -> list[Owner]:
        query = sa.select(owners).where(
            owners.c.deleted_at.is_not(None),
            owners.c.project_id == project_id,
            owners.c.region == region,
            sa.exists().where(entries.c.owner_id == owners.c.id),
        )
        return [Owner(**row) for row in self.read(query)]

    def entries(self, owner_id: str, path: str | None = None) -> list[Entry]:
        query = sa.select(entries).where(entries.c.owner_id == owner_id)
        if path is not None:
            query = query.where(entries.c.path == path)
        rows = self.read(query.order_by(entries.c.revision, entries.c.path, entries.c.id))
        try:
            return [
                Entry(
                    **{**row, "phase": Phase(row["phase"]), "progress": Progress(row["progress"])}
                )
                for row in rows
            ]
        except ValueError as error:
            raise damaged(self.path, error) from error

    def events(self, owner_id: str, under: str = "", after: int = 0) -> list[Event]:
        """`after` is what `last_event` once gave."""
        query = sa.select(*(events.c[name] for name in _COLUMNS[Event])).order_by(events.c.id)
        query = query.where(events.c.id > after)
        if under:
            query = query.where((events.c.path + "/").startswith(f"{under}/", autoescape=True))
        return [Event(**row) for row in self.read(query.where(events.c.owner_id == owner_id))]

    def last_event(self, owner_id: str) -> int:
        query = sa.select(sa.func.max(events.c.id)).where(events.c.owner_id == owner_id)
        return self.rows(query)[0][0] or 0

    def add_event(self, event: Event) -> None:
        with self.write() as connection:
            connection.execute(sa.insert(events), _row(event))

    def signals(self, entry_id: str) -> list[Json]:
        query = sa.select(signals.c.body).where(signals.c.entry_id == entry_id)
        return [row["body"] for row in self.read(query.order_by(signals.c.id))]

    def add_signal(self, entry_id: str, body: Json) -> None:
        """Any process may, whoever holds the owner."""
        with self.write() as connection:
            connection.execute(sa.insert(signals), {"entry_id": entry_id, "body": body})

    def wish(self, owner: Owner, event: Event) -> None:
        """Record the owner's spec and status as its newest wish, whoever holds it."""
        with self.write() as connection:
            if owner.revision == 0:
                owner.revision = 1
                try:
                    connection.execute(sa.insert(owners), _row(owner))
                except sa.exc.IntegrityError:
                    message = f"another command has just created {owner.sort} {owner.name!r}"
                    raise BadInput(f"{message}; run this one again") from None
            else:
                revision = connection.scalar(
                    sa.update(owners)
                    .where(owners.c.id == owner.id, owners.c.deleted_at.is_(None))
                    .values(spec=owner.spec, status=owner.status, status_reason="")
                    .values(updated_at=event.at, revision=owners.c.revision + 1)
                    .returning(owners.c.revision)
                )
                if revision is None:
                    raise BadInput(f"another command has just deleted {owner.sort} {owner.name!r}")
                owner.revision = revision
            self.add_event(event)

    def edit(self, owner_id: str, change: Callable[[Owner], Event]) -> Owner:
        """Make a new wish out of the newest one, which nobody can alter meanwhile."""
        with self.write():
            if not (owner := self.owner(owner_id)) or owner.deleted_at is not None:
                raise BadInput("another command has just deleted it")
            self.wish(owner, change(owner))
        return owner

    def fence(self, owner: Owner) -> None:
        """Become the owner's only writer."""
        with self.write() as connection:
            epoch = connection.scalar(
                sa.update(owners)
                .where(owners.c.id == owner.id, owners.c.revision == owner.revision)
                .values(epoch=owners.c.epoch + 1)
                .returning(owners.c.epoch)
            )
        if epoch is None:
            raise Fenced(f"a later command has taken over {owner.sort} {owner.name!r}")
        owner.epoch = epoch

    def commit(
        self,
        owner: Owner,
        changed: Collection[Entry] = (),
        dropped: Collection[str] = (),
        happened: Sequence[Event] = (),
        *,
        conclude: bool = False,
    ) -> bool:
        """Write all or nothing, and say whether the owner's wish is still the newest.

        With `conclude` the owner's status is written too, unless a later wish has replaced it.
        """
        with self.write(locks=bool(changed or dropped or happened or conclude)) as connection:
            this = {"this": owner.id}
            epoch, revision = connection.execute(_STANDING, this).one()
            if epoch != owner.epoch:
                raise Fenced(f"another process has taken over {owner.sort} {owner.name!r}")
            if changed:
                connection.execute(_UPSERT_ENTRY, [_row(entry) for entry in changed])
            if dropped:
                removal = sa.delete(entries).where(entries.c.id == sa.bindparam("dropped"))
                connection.execute(removal, [{"dropped": entry_id} for entry_id in dropped])
            if happened:
                connection.execute(sa.insert(events), [_row(event) for event in happened])
            if conclude and revision == owner.revision:
                result = {name: getattr(owner, name) for name in (*_RESULT, "spec")}
                connection.execute(_UPDATE_OWNER, result | this)
        return bool(revision == owner.revision)

    def read(self, query: sa.Executable) -> Sequence[Any]:
        return [row._mapping for row in self.rows(query)]

    def rows(self, query: sa.Executable) -> Sequence[Any]:
        try:
            with transaction(self._connection):
                return self._connection.execute(query).all()
        except (sa.exc.DatabaseError, ValueError) as error:
            raise damaged(self.path, getattr(error, "orig", error)) from error

    @contextmanager
    def write(self, *, locks: bool = True) -> Iterator[sa.Connection]:
        """All that is read and written inside is one transaction. Nothing may be awaited there."""
        try:
            with transaction(self._connection, writes=locks):
                yield self._connection
        except sa.exc.DatabaseError as error:
            raise StoreError(f"cannot write the state file {self.path}: {error.orig}") from error
