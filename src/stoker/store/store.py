"""Reads and writes owners, entries, events and signals."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import msgspec
import sqlalchemy as sa

from stoker.base.errors import BadState, Conflict
from stoker.base.status import IN_PROGRESS, Status
from stoker.base.values import Json
from stoker.store import schema
from stoker.store.database import StoreError, cause_of, damaged, execute, transaction
from stoker.store.errors import Fenced, JustDeleted, Stale
from stoker.store.locks import FileLocks, Locks, NoLocks
from stoker.store.opening import OpenMode, is_url, open_state, place_of
from stoker.store.records import Entry, Event, Outline, Owner, Phase, Progress, Version
from stoker.store.schema import entries, events, history, owners, signals
from stoker.store.specs import OwnerSpec
from stoker.store.vault import Vault, key_file_of

_COLUMNS = {record: [field.name for field in fields(record)] for record in (Owner, Entry, Event)}
_COLUMNS[Event].remove("id")
_COLUMNS[Owner].remove("version")
LISTED = ("title", "tags", "description", "user_name", "size")
_SUBMITTED = (
    *("spec", "status", "status_reason", "authority", "updated_at", "is_paused", "protection"),
    *LISTED,
)
_RESULT = (
    *("status", "status_reason", "is_paused", "outputs", "protection"),
    *("spec", "good_spec", "good_revision", "deleted_at", "size"),
)
_END_WITH_OWNER = ("watch", "hook", "snapshot", "sink", "heat address")  # Sorts of documents.
_SECRET_COLUMNS = {Owner: schema.SEALABLE[owners], Entry: schema.SEALABLE[entries]}
_EVENT = sa.select(*(events.c[each.name] for each in fields(Event)))
_KEY_ID = sa.select(schema.state.c.key_id).where(schema.state.c.key_id.is_not(None))
_THIS = owners.c.id == sa.bindparam("this")
_EPOCH_AND_REVISION = sa.select(owners.c.epoch, owners.c.revision).where(_THIS)
_LOCK_OWNER = _EPOCH_AND_REVISION.with_for_update(key_share=True)
_UPDATE_OWNER = sa.update(owners).where(_THIS)
_OWN_HISTORY = history.c.owner_id == sa.bindparam("this")
_END_REVISION = sa.update(history).where(
    _OWN_HISTORY,
    history.c.status == sa.bindparam("begun"),
    history.c.number
    == sa.select(sa.func.max(history.c.number))
    .where(_OWN_HISTORY)
    .correlate(None)
    .scalar_subquery(),
)


@cache
def _upsert_entry(dialect: str) -> sa.Executable:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(entries)
    changes = {name: insert.excluded[name] for name in _COLUMNS[Entry]}
    statement: sa.Executable = insert.on_conflict_do_update(index_elements=["id"], set_=changes)
    return statement


def _row(record: Owner | Entry | Event) -> Json:
    row = {name: getattr(record, name) for name in _COLUMNS[type(record)]}
    row["status"] = str(record.status)
    if isinstance(record, Owner):
        row["spec"] = record.spec.encode()
        row["good_spec"] = record.good_spec.encode() if record.good_spec else None
    elif isinstance(record, Event):
        row["is_news"] = record.notice or not record.path
    return row


def _is_at(version: Version) -> sa.ColumnElement[bool]:
    return sa.and_(*(owners.c[name] == value for name, value in version._asdict().items()))


def _mark_as_stored(owner: Owner) -> None:
    owner.version = Version(owner.revision, owner.epoch, str(owner.status))


def _end_revision(connection: sa.Connection, owner: Owner) -> None:
    """Copy the result of an operation that has ended to its row in the owner's history."""
    if not (owner.status.is_complete or owner.status.is_failed):
        return
    terms = {"this": owner.id, "begun": str(Status.of(owner.status.action, IN_PROGRESS))}
    result = {"status": str(owner.status), "status_reason": owner.status_reason}
    connection.execute(_END_REVISION, terms | result)
    if owner.deleted_at:  # Its templates may hold secrets.
        connection.execute(sa.update(history).where(_OWN_HISTORY).values(spec=None), terms)
        documents = schema.documents
        own = documents.c.sort.in_(_END_WITH_OWNER) & (documents.c.about == owner.id)
        connection.execute(sa.delete(documents).where(own))


def has_secrets(owner: Owner) -> bool:
    return any(spec and spec.secrets for spec in (owner.spec, owner.good_spec))


class Store:
    """One connection to a state, which is a SQLite file or a PostgreSQL database."""

    def __init__(
        self, location: str, *, create: bool = True, mode: OpenMode = OpenMode.WRITE
    ) -> None:
        """Without `create`, a file that is not there reads as an empty state."""
        self.locks: Locks
        self.url = location if is_url(location) else None
        self.path = place_of(location)
        self._connection = open_state(location, create=create, mode=mode)
        if isinstance(self.path, Path):
            self.locks = FileLocks(self.path.with_name(self.path.name + ".locks"))
        elif self._connection.dialect.name == "sqlite":  # It is a copy of an older format.
            self.locks = NoLocks()
        else:
            from stoker.store.holds import Holds

            self.locks = Holds(self._connection)
        self.vault = Vault(key_file_of(self.path), self._key_id, self._register_key)
        self.id: str = self._state()["id"]
        self._is_keyless = False
        self.unreadable: set[str] = set()  # The ids of the owners and entries read without the key.
        # By an entry's id, what stands in for its sealed fields and object. None if that is gone.
        self.reread: dict[str, tuple[Json, Json] | None] = {}

    def tolerate_lost_key(self) -> bool:
        """If the key cannot be used, read all that is sealed as empty from now on, and say so."""
        try:
            self.vault.check_if_used()
        except BadState:
            self._is_keyless = True
        return self._is_keyless

    def _opened(self, row: Any, name: str) -> Any:
        if self._is_keyless and isinstance(row[name], str):
            self.unreadable.add(row["id"])
            return {}
        return self.vault.open(row[name])

    def _state(self) -> Any:
        if not (rows := self.read(sa.select(schema.state))):
            raise damaged(self.path, "it has lost its id")
        return rows[0]

    def _key_id(self) -> str | None:
        """In a write, the key then stays the state's until that has been committed."""
        is_writing = self._connection.in_transaction()
        rows = self.rows(_KEY_ID.with_for_update(read=True) if is_writing else _KEY_ID)
        return rows[0][0] if rows else None

    def _register_key(self, key_id: str) -> None:
        with self.write() as connection:
            unset = schema.state.c.key_id.is_(None)
            connection.execute(sa.update(schema.state).where(unset).values(key_id=key_id))

    def _encrypted(self, record: Owner | Entry, is_secret: bool) -> Json:
        row, names = _row(record), _SECRET_COLUMNS[type(record)] if is_secret else ()
        return row | {name: self.vault.seal(row[name]) for name in names if row[name]}

    def _owners(self, query: sa.Select[Any]) -> list[Owner]:
        return [self._owner(row) for row in self.read(query)]

    def _owner(self, row: Any) -> Owner:
        spec, good_spec, outputs = (self._opened(row, name) for name in _SECRET_COLUMNS[Owner])
        try:
            decoded = {
                "spec": OwnerSpec.decode(spec),
                "good_spec": OwnerSpec.decode(good_spec) if good_spec else None,
            }
        except msgspec.ValidationError as error:
            raise damaged(self.path, error) from error
        owner = Owner(**{**row, **decoded, "outputs": outputs, "status": Status(row["status"])})
        _mark_as_stored(owner)
        return owner

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.locks.close()
        self._connection.close()

    def owners(
        self, sort: str, name: str | None = None, project_id: str | None = None
    ) -> list[Owner]:
        """The owner with this id, or those with this name, oldest first, with the deleted ones."""
        query = sa.select(owners).where(owners.c.sort == sort).order_by(owners.c.created_at)
        if name is not None:
            query = query.where((owners.c.name == name) | (owners.c.id == name))
        if project_id is not None:
            query = query.where(owners.c.project_id == project_id)
        found = self._owners(query)
        # An id wins, so that nobody can hide an owner by taking its id as a name.
        return [owner for owner in found if owner.id == name] or found

    def living(self, sort: str, project_id: str | None = None) -> list[Owner]:
        query = sa.select(owners).where(owners.c.sort == sort, owners.c.deleted_at.is_(None))
        if project_id is not None:
            query = query.where(owners.c.project_id == project_id)
        return self._owners(query.order_by(owners.c.created_at))

    def owner(self, owner_id: str) -> Owner | None:
        return next(iter(self._owners(sa.select(owners).where(owners.c.id == owner_id))), None)

    def _outlines(self, *conditions: sa.ColumnElement[bool]) -> list[Outline]:
        query = sa.select(*(owners.c[name] for name in Outline._fields)).where(*conditions)
        rows = self.rows(query.order_by(owners.c.updated_at))
        return [Outline(*row)._replace(status=Status(row.status)) for row in rows]

    def outlines(self, project_id: str | None = None) -> list[Outline]:
        """The owners that are not deleted, without their specs."""
        own = [] if project_id is None else [owners.c.project_id == project_id]
        return self._outlines(owners.c.deleted_at.is_(None), *own)

    def outlines_of(self, ids: Collection[str]) -> list[Outline]:
        return self._outlines(owners.c.id.in_(ids)) if ids else []

    def unfinished(self, lasting_sorts: Collection[str]) -> list[Outline]:
        """The living owners that are in progress, have failed to go, or are of these sorts."""
        status = owners.c.status
        is_unfinished = status.endswith(IN_PROGRESS) | (status == "DELETE_FAILED")
        return self._outlines(
            owners.c.deleted_at.is_(None), is_unfinished | owners.c.sort.in_(lasting_sorts)
        )

    def owners_to_sweep(self) -> list[Outline]:
        """Owners with a tombstone or a live duplicate, and deleted owners that have entries."""
        deleted = sa.select(owners.c.id).where(owners.c.deleted_at.is_not(None))
        conditions = (
            entries.c.phase == Phase.TOMBSTONE.value,
            (entries.c.phase == Phase.LIVE.value) & (entries.c.duplicate == sa.true()),
            entries.c.owner_id.in_(deleted),
        )
        awaited = sa.union(*(sa.select(entries.c.owner_id).where(each) for each in conditions))
        return self._outlines(owners.c.id.in_(awaited))

    def entries(self, owner_id: str, path: str | None = None) -> list[Entry]:
        at = [] if path is None else [entries.c.path == path]
        return self._entries(entries.c.owner_id == owner_id, *at)

    def entries_in(self, project_id: str, kind: str) -> list[Entry]:
        own = sa.select(owners.c.id).where(owners.c.project_id == project_id)
        return self._entries(entries.c.kind == kind, entries.c.owner_id.in_(own))

    def live_ids(self, project_id: str, region: str, kind: str) -> list[str]:
        """The ids of the objects of one kind that a project's owners have."""
        own = sa.select(owners.c.id).where(
            owners.c.project_id == project_id, owners.c.region == region
        )
        query = sa.select(entries.c.cloud_id).where(
            entries.c.kind == kind, entries.c.phase == Phase.LIVE.value, entries.c.owner_id.in_(own)
        )
        return sorted({row[0] for row in self.rows(query)})

    def entries_of_others(self, owner: Owner, kind: str, cloud_id: str) -> list[Entry]:
        """Other living owners' entries of this kind that have the id, or may yet get it."""
        living = sa.select(owners.c.id).where(
            owners.c.id != owner.id, owners.c.region == owner.region, owners.c.deleted_at.is_(None)
        )
        return self._entries(
            entries.c.kind == kind,
            entries.c.cloud_id.in_([cloud_id, ""]),
            entries.c.phase.in_([Phase.LIVE.value, Phase.UNANSWERED.value]),
            entries.c.owner_id.in_(living),
        )

    def _entries(self, *conditions: sa.ColumnElement[bool]) -> list[Entry]:
        query = sa.select(entries).where(*conditions)
        rows = self.read(query.order_by(entries.c.revision, entries.c.path, entries.c.id))
        return [self._entry(row) for row in rows]

    def _entry(self, row: Any) -> Entry:
        decoded: Json = {name: self._opened(row, name) for name in _SECRET_COLUMNS[Entry]}
        try:
            decoded |= {"phase": Phase(row["phase"]), "progress": Progress(row["progress"])}
        except ValueError as error:
            raise damaged(self.path, error) from error
        if row["id"] in self.reread and not decoded["fields"]:
            found = self.reread[row["id"]]
            decoded |= {"fields": found[0], "seen": found[1]} if found else {"phase": Phase.GONE}
        return Entry(**{**row, **decoded, "status": Status(row["status"])})

    def events(self, owner_id: str, under: str = "", after: int = 0) -> list[Event]:
        """An owner's events in order. `after` is an earlier result of `last_event`."""
        query = _EVENT.where(events.c.id > after).order_by(events.c.id)
        if under:
            query = query.where((events.c.path + "/").startswith(f"{under}/", autoescape=True))
        return [Event(**row) for row in self.read(query.where(events.c.owner_id == owner_id))]

    def events_in(self, project_id: str, sort: str, most: int) -> list[Event]:
        """A project's latest events, with those of deleted owners."""
        own = sa.select(owners.c.id).where(owners.c.project_id == project_id, owners.c.sort == sort)
        query = _EVENT.where(events.c.owner_id.in_(own)).order_by(events.c.id.desc())
        return [Event(**row) for row in reversed(self.read(query.limit(most)))]

    def last_event(self, owner_id: str) -> int:
        query = sa.select(sa.func.max(events.c.id)).where(events.c.owner_id == owner_id)
        return self.rows(query)[0][0] or 0

    def add_event(self, event: Event) -> None:
        with self.write() as connection:
            # The lock makes an owner's events commit in the order of their ids.
            connection.execute(_LOCK_OWNER, {"this": event.owner_id})
            connection.execute(sa.insert(events), _row(event))

    def signals(self, entry_id: str) -> list[Json]:
        query = sa.select(signals.c.body).where(signals.c.entry_id == entry_id)
        return [self.vault.open(row["body"]) for row in self.read(query.order_by(signals.c.id))]

    def add_signal(self, entry_id: str, body: Json) -> None:
        """Store a signal. Any process may do this, without the owner's lock."""
        with self.write() as connection:
            connection.execute(
                sa.insert(signals), {"entry_id": entry_id, "body": self.vault.seal(body)}
            )

    def submit(self, owner: Owner, event: Event | None) -> None:
        """Store the owner's spec and status as a new revision, whoever is at work on it.

        It raises `Stale` if the owner has changed since it was read.
        """
        with self.write() as connection:
            if event:
                owner.updated_at, owner.is_paused = event.at, False
            row = self._encrypted(owner, has_secrets(owner)) | {"revision": owner.revision + 1}
            if owner.version is None:
                try:
                    connection.execute(sa.insert(owners), row)
                except sa.exc.IntegrityError:
                    raise Stale(owner) from None
            else:
                update = (
                    sa.update(owners)
                    .where(owners.c.id == owner.id, owners.c.deleted_at.is_(None))
                    .where(_is_at(owner.version))
                    .values({name: row[name] for name in (*_SUBMITTED, "revision")})
                )
                if not connection.execute(update).rowcount:
                    raise Stale(owner)
            if event:
                self.add_event(event)
            _end_revision(connection, owner)
        owner.revision += 1
        _mark_as_stored(owner)

    def refresh(self, owner: Owner) -> bool:
        """Read the owner again, and say whether it was up to date.

        In a transaction, nobody can change it until that ends.
        """
        with self.write() as connection:
            connection.execute(_LOCK_OWNER, {"this": owner.id})
            if not (newest := self.owner(owner.id)) or newest.deleted_at is not None:
                raise JustDeleted(owner)
        was_current = owner.version == newest.version
        for each in fields(Owner):
            setattr(owner, each.name, getattr(newest, each.name))
        return was_current

    def edit(self, owner_id: str, change: Callable[[Owner], Event]) -> Owner:
        """Change the newest spec and submit it, in one transaction."""
        with self.write() as connection:
            connection.execute(_LOCK_OWNER, {"this": owner_id})
            if not (owner := self.owner(owner_id)) or owner.deleted_at is not None:
                raise Conflict("another command has just deleted it")
            owner.status_reason = ""
            self.submit(owner, change(owner))
        return owner

    def pause(self, event: Event, revision: int) -> None:
        """End this revision's operation with the event's status, without reading any spec."""
        result = {"status": str(event.status), "status_reason": event.reason}
        with self.write() as connection:
            is_current = (owners.c.id == event.owner_id) & (owners.c.revision == revision)
            paused = sa.update(owners).where(is_current).values(result | {"is_paused": True})
            if connection.execute(paused).rowcount:
                self.add_event(event)
                begun = str(Status.of(Status(event.status).action, IN_PROGRESS))
                connection.execute(_END_REVISION, {"this": event.owner_id, "begun": begun} | result)

    def set_authority(self, owner: Owner, authority: str) -> None:
        with self.write() as connection:
            connection.execute(_UPDATE_OWNER, {"this": owner.id, "authority": authority})
        owner.authority = authority

    def hand_over(self, moved: Sequence[Entry], to: Owner) -> None:
        """Give entries to another owner. Both owners must be fenced in the same transaction."""
        with self.write() as connection:
            those = entries.c.id.in_([entry.id for entry in moved])
            connection.execute(sa.update(entries).where(those).values(owner_id=to.id))

    def fence(self, owner: Owner, *, if_unchanged: bool = False) -> None:
        """Become the owner's only writer, unless a later revision has been submitted.

        With `if_unchanged` it also fails if any run has started or ended since the owner was read.
        """
        is_current = owners.c.revision == owner.revision
        with self.write() as connection:
            stored = connection.execute(
                sa.update(owners)
                .where(owners.c.id == owner.id)
                .where(_is_at(owner.version) if if_unchanged and owner.version else is_current)
                .values(epoch=owners.c.epoch + 1)
                .returning(owners.c.revision, owners.c.epoch, owners.c.status)
            ).first()
        if stored is None:
            raise Fenced(f"a later command has taken over {owner.sort} {owner.name!r}")
        owner.epoch, owner.version = stored.epoch, Version(*stored)

    def commit(
        self,
        owner: Owner,
        changed: Collection[Entry] = (),
        dropped: Collection[str] = (),
        happened: Sequence[Event] = (),
        *,
        conclude: bool = False,
        is_secret: bool = False,
    ) -> bool:
        """Write all or nothing, and say whether the owner's revision is still the newest.

        With `conclude` the owner's status is written too, unless a later revision has replaced it.
        """
        writes = bool(changed or dropped or happened or conclude)
        is_secret = is_secret or has_secrets(owner)
        with self.write(locks=writes, locks_rows=True) as connection:
            this = {"this": owner.id}
            epoch, revision = connection.execute(
                _LOCK_OWNER if writes else _EPOCH_AND_REVISION, this
            ).one()
            if epoch != owner.epoch:
                raise Fenced(f"another process has taken over {owner.sort} {owner.name!r}")
            if changed:
                rows = [self._encrypted(entry, is_secret) for entry in changed]
                connection.execute(_upsert_entry(connection.dialect.name), rows)
            if dropped:
                removal = sa.delete(entries).where(entries.c.id == sa.bindparam("dropped"))
                connection.execute(removal, [{"dropped": entry_id} for entry_id in dropped])
            if happened:
                connection.execute(sa.insert(events), [_row(event) for event in happened])
            if conclude and revision == owner.revision:
                row = self._encrypted(owner, is_secret)
                connection.execute(_UPDATE_OWNER, {name: row[name] for name in _RESULT} | this)
                _end_revision(connection, owner)
                _mark_as_stored(owner)
        return bool(revision == owner.revision)

    def read(self, query: sa.Executable) -> Sequence[Any]:
        return [row._mapping for row in self.rows(query)]

    def rows(self, query: sa.Executable) -> Sequence[Any]:
        try:
            return execute(self._connection, query)
        except (sa.exc.DBAPIError, ValueError) as error:
            if self.url:
                raise self._unreachable(error) from error
            raise damaged(self.path, getattr(error, "orig", error)) from error

    def maintain(self, statement: str) -> None:
        """Run a statement that cannot be in a transaction."""
        try:
            with self._connection.begin():  # It sends nothing.
                self._connection.exec_driver_sql(statement).close()
        except sa.exc.DBAPIError as error:
            raise self._unreachable(error) from error

    def _unreachable(self, error: Exception) -> StoreError:
        verb = "use" if self.url else "write"
        return StoreError(f"cannot {verb} the state {self.path}: {cause_of(error)}")

    @contextmanager
    def write(self, *, locks: bool = True, locks_rows: bool = False) -> Iterator[sa.Connection]:
        """All that is read and written inside is one transaction. Nothing may be awaited there."""
        try:
            with (
                self.vault.with_one_key(),
                transaction(self._connection, writes=locks, locks_rows=locks_rows),
            ):
                yield self._connection
        except sa.exc.DBAPIError as error:
            raise self._unreachable(error) from error
