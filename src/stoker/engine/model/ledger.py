"""One owner's entries in memory, with the indexes that the engine asks of them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Protocol

from stoker.base.clock import Clock
from stoker.base.errors import BadInput
from stoker.base.masking import Secrets
from stoker.base.paths import is_under, lineage
from stoker.base.ref import ANY_KIND, Ref
from stoker.base.status import COMPLETE, Status
from stoker.base.values import Json, Named
from stoker.drivers.base import Driver, Item
from stoker.drivers.marker import Marker
from stoker.drivers.records import Generated, Record
from stoker.engine.model.plan import EVERYTHING, Plan
from stoker.engine.model.protection import mark_of
from stoker.store.hooks import Hooks
from stoker.store.records import Entry, Event, Outline, Owner, Phase
from stoker.store.store import Store

IDLE_CHECK = 1.0
ALSO_NEEDS = "also_needs"  # A claimed entry's field, with needs that its driver cannot see.


_Key = tuple[str, str | Ref]  # The name of an index, and a value in it.


class Watcher(Protocol):
    def __call__(self, changed: Sequence[Entry], events: Sequence[Event]) -> None:
        """Called with the entries and events that a commit has just stored."""


def _scopes(path: str) -> Iterable[str]:
    return accumulate(path.split("/"), lambda above, step: f"{above}/{step}")


class Ledger:
    """An owner's entries in memory. Changes collect here until `flush` commits them."""

    def __init__(
        self,
        store: Store,
        owner: Owner,
        drivers: Mapping[str, Driver],
        clock: Clock,
        watcher: Watcher | None = None,
        plan: Plan | None = None,
    ) -> None:
        self._plan = plan = plan or Plan()
        self.owner = owner
        self.protection = plan.edits.protection_of(owner)
        self.drivers = drivers
        self.clock = clock
        self.entries: dict[str, Entry] = {}
        self.superseded = False
        self.spares_other_owners = not owner.spec.takes_all
        self.spared: Mapping[str, str] = owner.spec.spared
        self._store = store
        self.hooks = Hooks(store, owner)
        self._flushed_at = 0.0
        self._watcher = watcher
        self.secrets = plan.secrets
        # Objects may still hold the secrets of earlier specs.
        self._old_secrets = Secrets(owner.spec.secrets)
        self._changed: dict[str, Entry] = {}
        self._dropped: list[str] = []
        self._dropped_unseen: list[Entry] = []  # The watcher has yet to see their last status.
        self._events: list[Event] = []
        # Dicts serve as ordered sets, so that a seeded run repeats exactly.
        self._index: defaultdict[_Key, dict[Entry, None]] = defaultdict(dict)
        self._within: defaultdict[str, dict[Entry, None]] | None = None
        self._keys: dict[Entry, set[_Key]] = {}
        for entry in plan.edits.applied_to(store.entries(owner.id)):
            if entry.kind not in drivers:
                raise BadInput(
                    f"{owner.sort} {owner.name!r} is from a newer release of Stoker: this one "
                    f"does not know what a {entry.kind} is"
                )
            self.entries[entry.id] = entry
            self._reindex(entry)

    def add(self, path: str, kind: str, label: str) -> Entry:
        entry = Entry(self.clock.new_id(), self.owner.id, path, kind, label, self.owner.revision)
        self.entries[entry.id] = entry
        self.save(entry)
        return entry

    def claim(
        self, path: str, kind: str, label: str, found: Json, why: str, fields: Json | None = None
    ) -> Entry:
        """Make an object ours that we did not create. `fields` would have made it."""
        entry = self.add(path, kind, label)
        entry.fields = fields or {}
        entry.phase, entry.cloud_id, entry.seen, entry.proven = Phase.LIVE, found["id"], found, True
        entry.status = Status.of("ADOPT", COMPLETE)
        self.save(entry)
        self.add_event(entry, why)
        return entry

    def save(self, entry: Entry) -> None:
        """Reindex an entry whose object or phase has changed, and store it at the next flush."""
        self._reindex(entry)
        self._file(entry)
        self.touch(entry)

    def touch(self, entry: Entry) -> None:
        """Store an entry at the next flush. This is enough if only its progress changed."""
        self._changed[entry.id] = entry

    def drop(self, entry: Entry) -> None:
        self._unindex(entry)
        if self._within is not None:
            for scope in _scopes(entry.path):
                del self._within[scope][entry]
                if not self._within[scope]:
                    del self._within[scope]
        del self.entries[entry.id]
        if self._changed.pop(entry.id, None):
            self._dropped_unseen.append(entry)
        self._dropped.append(entry.id)

    def add_event(self, entry: Entry | None, reason: str, *, notice: bool = False) -> None:
        about = (entry.path, entry.status) if entry else ("", self.owner.status)
        cloud_id = self.mask(entry.cloud_id) if entry else self.owner.id
        self._events.append(
            Event(self.owner.id, self.clock.now(), *about, self.mask(reason), cloud_id, notice)
        )

    def announce(self, path: str, status: str, reason: str, cloud_id: str = "") -> None:
        """Add an event about something that is made of several entries, such as a node."""
        at = self.clock.now()
        self._events.append(
            Event(self.owner.id, at, path, status, self.mask(reason), cloud_id, True)
        )

    def mask(self, text: str) -> str:
        return self._old_secrets.mask(self.secrets.mask(text))

    def is_secret(self, value: Any) -> bool:
        return self.secrets.taint(value) or self._old_secrets.taint(value)

    def signals(self, entry: Entry, fields: Json) -> list[Json]:
        driver = self.driver(entry)
        path = driver.listens_to(entry.path, fields) if isinstance(driver, Record) else ""
        source = (
            entry if path == entry.path else next((e for e in self.at(path) if not e.retired), None)
        )
        return self._store.signals(source.id) if source else []

    def retain_objects(self, objects: Iterable[Named]) -> None:
        """Have these objects stay when their entries go, along with their helpers."""
        for entry in (entry for each in objects for entry in self.with_id(each.kind, each.name)):
            for part in self.entries.values():
                part.retain |= is_under(part.path, entry.path)

    def tick(self) -> None:
        """Commit pending changes. With none, check now and then whether the spec was replaced."""
        if (
            self._changed
            or self._dropped
            or self._events
            or self.clock.now() >= self._flushed_at + IDLE_CHECK
        ):
            self.flush()
        elif self._watcher:
            self._watcher([], [])

    def flush(self, *, conclude: bool = False) -> None:
        """Commit. It raises `Fenced` if another process has taken over."""
        changed, events = list(self._changed.values()), self._events
        terms = {"conclude": conclude, "is_secret": bool(self.secrets or self._old_secrets)}
        newest = self._store.commit(self.owner, changed, self._dropped, events, **terms)
        self.superseded, self._flushed_at = not newest, self.clock.now()
        changed += self._dropped_unseen
        self._changed, self._dropped, self._dropped_unseen, self._events = {}, [], [], []
        if self._watcher:
            self._watcher(changed, events)

    def driver(self, entry: Entry) -> Driver:
        return self.drivers[entry.kind]

    def marker(self, entry_id: str = "", attempt: int = 0) -> Marker:
        name = f"{self.owner.sort}/{self.owner.name}"
        return Marker.of(self._store.id, name, self.owner.id, entry_id, attempt)

    def owner_of(self, marker: Marker) -> Outline | None:
        """The living owner in this state and project that a marker names."""
        others = self._store.outlines(self.owner.project_id)
        return next((other for other in others if marker.names_owner(other.id)), None)

    def knows_owner(self, marker: Marker) -> bool:
        """Whether a marker is from this state, or from an owner that it has recovered."""
        return marker.state == self.marker().state or self.owner_of(marker) is not None

    def item(self, entry: Entry) -> Item:
        marker = self.marker(entry.id, entry.attempt)
        state = entry.fields, entry.seen, "delete" in entry.tries
        return Item(
            entry.cloud_id, marker, *state, is_helper=not entry.label, has_sibling=self.with_id
        )

    def item_to_update(self, entry: Entry, is_leaving: Callable[[Entry], bool]) -> Item:
        """The item, told which of the objects that it needs are about to be deleted."""
        needed = {
            ref: self.with_ref(ref) for ref in self.driver(entry).needs(entry.fields, entry.seen)
        }
        leaving = (ref for ref, found in needed.items() if found and all(map(is_leaving, found)))
        return replace(self.item(entry), leaving=frozenset(leaving))

    def at(self, path: str) -> list[Entry]:
        return list(self._index.get(("path", path), ()))

    def under(self, scope: str | None) -> list[Entry]:
        """The entries at or below a path, gone ones too. The index is built on first use."""
        if scope is None:
            return list(self.entries.values())
        if self._within is None:
            self._within = defaultdict(dict)
            for entry in self.entries.values():
                self._file(entry)
        return list(self._within.get(scope, ()))

    def _file(self, entry: Entry) -> None:
        if self._within is not None:
            for scope in _scopes(entry.path):
                self._within[scope][entry] = None

    def current(self, path: str, kind: str) -> Entry | None:
        """The entry at this path that is neither replaced nor given up."""
        return next(
            (
                entry
                for entry in self.at(path)
                if entry.kind == kind
                and not entry.retired
                and entry.phase in (Phase.PLANNED, Phase.UNANSWERED, Phase.LIVE)
            ),
            None,
        )

    def ref(self, entry: Entry) -> Ref:
        return self.driver(entry).identity(entry.cloud_id, entry.fields, entry.seen)

    def with_ref(self, ref: Ref) -> list[Entry]:
        """The entries for an object. A reference with no scope matches any scope."""
        found = self._index.get(("object", ref.unscoped), ())
        return [entry for entry in found if not ref.scope or self.ref(entry) == ref]

    def with_id(self, kind: str, cloud_id: str) -> list[Entry]:
        return self.with_ref(Ref(self.owner.region, kind, cloud_id))

    def recorded_by_others(self, ref: Ref, claims: Collection[str] = ()) -> bool:
        """Whether another living owner has the object, or is creating one with these claims."""
        if not self.spares_other_owners or not (driver := self.drivers.get(ref.kind)):
            return False
        return any(
            ref in (own := driver.identity(e.cloud_id, e.fields, e.seen), own.unscoped)
            if e.cloud_id
            else not driver.claims(e.fields).isdisjoint(claims)
            for e in self._store.entries_of_others(self.owner, ref.kind, ref.id)
            if ALSO_NEEDS not in e.fields  # A purge or a rescue has only claimed it, to delete it.
        )

    def users(self, entry: Entry) -> list[Entry]:
        """The entries whose objects cannot live without this one's."""
        refs = (Ref(self.owner.region, kind, entry.cloud_id) for kind in (entry.kind, ANY_KIND))
        found = (user for ref in refs for user in self._index.get(("needs", ref), ()))
        return [user for user in dict.fromkeys(found) if user is not entry]

    def holders(self, claims: Iterable[str]) -> list[Entry]:
        found = (
            entry for claim in sorted(claims) for entry in self._index.get(("claim", claim), ())
        )
        return list(dict.fromkeys(found))

    def kept_for(self, entry: Entry, is_kept: Callable[[Entry], bool]) -> Entry | None:
        """The entry on whose account this one stays: itself, or one that needs it."""
        seen, unvisited = {entry}, [entry]
        while unvisited:
            if is_kept(candidate := unvisited.pop()):
                return candidate
            users = [user for user in self.users(candidate) if user not in seen]
            seen.update(users)
            unvisited += users
        return None

    def changes(self, entry: Entry, item: Item, wanted: Json) -> Json:
        """The driver's changes, without those that would only undo drift in an ignored field."""
        changes = self.driver(entry).changes(item, wanted)
        ignored = list(changes) if EVERYTHING in entry.ignored else entry.ignored
        for name in ignored if entry.proven else ():
            if wanted.get(name) == entry.fields.get(name):
                changes.pop(name, None)
        return changes

    # Protection

    def is_protected(self, entry: Entry) -> bool:
        if not entry.proven or entry.phase is not Phase.LIVE or entry.duplicate:
            return False
        driver = self.driver(entry)
        if driver.needs_parent_stopped:  # A server needs the volumes that are attached to it.
            parents = driver.deleted_with(entry.fields, entry.seen)
            if any(self.is_protected(e) for ref in parents for e in self.with_ref(ref)):
                return True
        if isinstance(driver, Record):
            can_be_lost = isinstance(driver, Generated)
        else:
            can_be_lost = bool(entry.label) or driver.holds_data
        return can_be_lost and self._is_under_protection(entry.path)

    def _is_under_protection(self, path: str) -> bool:
        mark = mark_of(self.protection, path)
        return not self._plan.protected.isdisjoint(lineage(path)) if mark is None else mark

    def protector(self, entry: Entry) -> Entry | None:
        """The protected entry that forbids destroying this one: itself, or one that needs it."""
        if not (self.protection or self._plan.protected) or not entry.proven:
            return None
        found = self.kept_for(entry, self.is_protected)
        # An attachment is protected only for its server's sake, so the server is the one to name.
        if found and not self._is_under_protection(found.path):
            parents = self.driver(found).deleted_with(found.fields, found.seen)
            return next(e for ref in parents for e in self.with_ref(ref) if self.is_protected(e))
        return found

    @property
    def other_projects(self) -> set[str]:
        """Those that the template has put objects in."""
        chosen = (entry.fields.get("project_id") for entry in self.entries.values())
        return set(filter(None, chosen)) - {self.owner.project_id}

    @cached_property
    def protected_elsewhere(self) -> dict[tuple[str, str], str]:
        """By kind and id, the objects that other owners in the project protect, and who does."""
        found = {}
        for outline in self._store.outlines(self.owner.project_id):
            is_other = outline.id != self.owner.id and any(outline.protection.values())
            if is_other and (other := self._store.owner(outline.id)):
                ledger = Ledger(self._store, other, self.drivers, self.clock)
                for entry in filter(ledger.protector, ledger.entries.values()):
                    found[entry.kind, entry.cloud_id] = f"{other.sort} {other.name!r}"
        return found

    # Indexes

    def _unindex(self, entry: Entry) -> None:
        for key in self._keys.pop(entry, ()):
            del self._index[key][entry]
            if not self._index[key]:
                del self._index[key]

    def _reindex(self, entry: Entry) -> None:
        self._unindex(entry)
        if entry.phase is Phase.GONE:
            return
        keys: set[_Key] = {("path", entry.path)}
        driver = self.driver(entry)
        for name in driver.secret:
            if entry.id in self._store.unreadable:  # Without the key, it could not be encrypted.
                entry.fields.pop(name, None)
                entry.seen.pop(name, None)
            self.secrets.add([entry.fields.get(name), entry.seen.get(name)])
        if entry.cloud_id:
            keys.add(("object", self.ref(entry).unscoped))
        if entry.phase is not Phase.PLANNED:
            needs = driver.needs(entry.fields, entry.seen) | driver.deleted_with(
                entry.fields, entry.seen
            )
            claimed = entry.fields.get(ALSO_NEEDS, ()) if entry.cloud_id else ()
            needs.update(driver.ref(ANY_KIND, each) for each in claimed if each)
            keys |= {("needs", ref) for ref in needs}
        if entry.phase in (Phase.UNANSWERED, Phase.LIVE):
            # An object also holds things that were not asked for, such as a chosen address.
            live = entry.fields | {k: v for k, v in entry.seen.items() if k not in driver.fixed}
            keys |= {
                ("claim", claim) for claim in driver.claims(entry.fields) | driver.claims(live)
            }
        self._keys[entry] = keys
        for key in keys:
            self._index[key][entry] = None
