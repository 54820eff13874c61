"""The contract between the engine and the driver for one sort of cloud object."""

import re
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple, TypeVar

from stoker.base.ref import Ref
from stoker.base.values import Json, is_known, present
from stoker.cloud.client import Cloud
from stoker.cloud.errors import CloudError, Refused
from stoker.cloud.service import Service
from stoker.drivers.compare import covers, merge_tags, metadata_changes
from stoker.drivers.description import Chosen, Description, FoundObject
from stoker.drivers.hot_type import ResourceType
from stoker.drivers.lookup import Lookup
from stoker.drivers.marker import Marker, unmarked
from stoker.drivers.obstacle import Obstacle, Remedy, openstack
from stoker.drivers.order import After
from stoker.drivers.purge_rules import PurgeRule, ids_at
from stoker.schema.properties import NO_VALUE, api_fields

# There, confirmed gone, or unknown.
Reading = Json | None | CloudError


STOPPED = "stopped_by_stoker"
# A field of a link whose removal got stuck. A reset makes it look whole, although it may not be.
WAS_STUCK = "was_stuck"


@dataclass(frozen=True)
class Item:
    """What a driver is told of an entry."""

    id: str
    marker: Marker
    fields: Json
    seen: Json = field(default_factory=dict)
    deleting: bool = False  # A delete has been sent.
    expected_gone: bool = False  # A delete was accepted, or its parent is confirmed gone.
    prepared: Json = field(default_factory=dict)  # For a create: what `prepare` gave.
    is_helper: bool = False  # It was made for another resource, as a server's own port is.
    # For an update: the objects that it needs now, and that this apply is going to delete.
    leaving: frozenset[Ref] = frozenset()
    # Whether its owner has an object of this kind and id, which is then no addition.
    has_sibling: Callable[[str, str], object] = field(default=lambda *_: False, compare=False)


class Located(NamedTuple):
    """An object that was found by an id alone."""

    seen: Json
    fields: Json  # Those that the object does not show, such as the id of its parent.


class State(Enum):
    READY = auto()
    BUSY = auto()
    GOING = auto()
    BROKEN = auto()  # Of no use, but it can be deleted.
    STUCK = auto()  # It cannot even be deleted.


@dataclass(frozen=True)
class Condition:
    state: State
    reason: str = ""
    admin_fix: Remedy | None = None  # What an admin can do if a delete makes no headway.
    command: str = ""  # The same, for a person.
    fix_target: Ref | None = None  # The object that the admin's fix touches, if that is another.
    is_empty: bool = False  # It has lost its data, so it may be replaced.


READY = Condition(State.READY)
K = TypeVar("K", bound="Driver")


class Impeded(CloudError):
    """No write can succeed until someone clears these obstacles."""

    def __init__(self, *obstacles: Obstacle) -> None:
        super().__init__("; ".join(f"{each} {each.relation}" for each in obstacles))
        self.obstacles = obstacles


class Driver:
    """Declares one kind of cloud object, and makes the API calls for it.

    A subclass needs `find`, `read`, `create`, `update` and `delete`. The other methods are optional
    hooks. It never sees the store, and an instance serves one run.
    """

    name: ClassVar[str]  # Stored in the ledger.
    service: ClassVar[Service]
    cli: ClassVar[str] = ""  # Its noun in the `openstack` command, if not its name.
    hot_types: ClassVar[tuple[ResourceType, ...]] = ()
    lookup: ClassVar[Lookup | None] = None  # If users can give one by name.
    purge: ClassVar[PurgeRule | None] = None
    # If it has no id of its own: a pattern for the id that Heat gives it, with a group per field.
    heat_id: ClassVar[str] = ""
    own_id: ClassVar[str] = ""  # The same for the id that Stoker records, if that is another.
    is_optional: ClassVar[bool] = False  # It needs an extension that not every cloud has.

    fixed: ClassVar[tuple[str, ...]] = ()  # Fields that only a replacement can change.
    defaults: ClassVar[Mapping[str, Any]] = {}  # What a field returns to when it is dropped.
    enforced: ClassVar[tuple[str, ...]] = ()  # Fields that return to their default after drift too.
    # By its dotted path, each field with the id of an object that it needs, and that object's kind.
    links: ClassVar[Mapping[str, str]] = {}
    created_after: ClassVar[tuple[After, ...]] = ()  # What must exist first, besides its links.
    # For a link: by the kind of each end, the field with which that end can ask for it too.
    restated_by: ClassVar[Mapping[str, str]] = {}
    derived: ClassVar[Mapping[str, tuple[str, ...]]] = {}  # Fields that change with another.
    erasing: ClassVar[tuple[str, ...]] = ()  # Fields whose change in place loses data.
    restarting: ClassVar[tuple[str, ...]] = ()  # Fields whose change in place reboots it.
    addition_names: ClassVar[tuple[str, ...]] = ()  # Each `Obstacle.prop` that is no property.
    secret: ClassVar[tuple[str, ...]] = ()  # Fields whose values are never shown.
    assigned: ClassVar[
        tuple[str, ...]
    ] = ()  # Fields that a generated template leaves to the cloud.
    extras_needing_write: ClassVar[tuple[str, ...]] = ()  # Extras that it takes a write to get.
    copied_as: ClassVar[str] = ""  # The kind of the copy that a Snapshot policy makes.
    sources: ClassVar[tuple[str, ...]] = ()  # The fields that say what its data starts as.
    pace: ClassVar[float] = 1.0  # Seconds between the first polls.
    synchronous: ClassVar[bool] = False  # A write has usually taken effect when it is answered.
    bulk_size: ClassVar[int] = 1
    passing_refusals: ClassVar[tuple[int, ...]] = (404, 409, 412)  # Worth another try.

    has_natural_key: ClassVar[bool] = False  # Found by what it joins, not by a marker.
    marks_its_objects: ClassVar[bool] = False  # Its create carries a marker, beside a natural key.
    adopts: ClassVar[bool] = False  # What its natural key finds is ours, whoever made it.
    shareable: ClassVar[bool] = False  # Two entries that ask for the very same get one object.
    exclusive: ClassVar[bool] = False  # Must be gone before its replacement is made.
    check_before_delete: ClassVar[bool] = False  # Its delete harms others without being refused.
    expendable: ClassVar[bool] = False  # Nothing is lost with it, so nobody need be asked.
    holds_data: ClassVar[bool] = False
    can_suspend: ClassVar[bool] = False
    rebuilt_when_broken: ClassVar[bool] = True
    deletes_while_busy: ClassVar[bool] = False
    needs_parent_stopped: ClassVar[bool] = False  # Taking it from a running parent risks data.
    is_owner: ClassVar[bool] = False  # Its object is another owner, with objects of its own.

    def __init_subclass__(cls) -> None:
        """Add what the properties of its types declare to `fixed`, `links` and `defaults`."""
        schemas = (each.properties or {} for each in vars(cls).get("hot_types", ()))
        props = [pair for schema in schemas for pair in api_fields(schema)]
        own = [(path, prop) for path, prop in props if "." not in path]
        unset = {path: prop for path, prop in own if prop.unset is not NO_VALUE}
        cls.fixed = tuple(dict.fromkeys([*cls.fixed, *(path for path, p in own if p.fixed)]))
        cls.links = {**{path: p.names for path, p in props if p.is_link}, **cls.links}
        cls.defaults = {**{path: p.unset for path, p in unset.items()}, **cls.defaults}
        cls.enforced = (*cls.enforced, *(path for path, p in unset.items() if not p.set_by_others))

    def __init__(self, cloud: Cloud, drivers: Mapping[str, "Driver"]) -> None:
        self.cloud = cloud
        self._drivers = drivers

    def peer(self, name: str, sort: type[K]) -> K:
        """Another driver of the same run."""
        kind = self._drivers[name]
        assert isinstance(kind, sort)
        return kind

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        """For each item, the objects that its create has made, oldest first."""
        raise NotImplementedError

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        """Must not change the cloud. None is for an absence that the service itself confirms."""
        raise NotImplementedError

    async def prepare(self, item: Item) -> Json:
        """Read what a create has to know. It raises `Impeded` if the create would do harm."""
        return {}

    async def create(self, items: Sequence[Item]) -> list[str]:
        """Make all or none with one write. An id may be empty: the engine then finds it.

        Nothing may follow that write here. Whatever it cannot carry shows up in `changes`.
        """
        raise NotImplementedError

    async def update(self, item: Item, changes: Json) -> None:
        """Start on the changes. It is called again for any that a read still shows."""
        raise NotImplementedError

    async def delete(self, item: Item) -> None:
        """Ask for the delete. Only a later read says that it happened."""
        raise NotImplementedError

    async def mark(self, item: Item) -> None:
        """Put the marker on an object that was adopted, if it has room for one."""

    async def unmark(self, item: Item) -> None:
        """Remove the marker from an object that is to stay."""

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        """For each item, what is in the way of its delete or would go too, in clearing order."""
        return [[] for _ in items]

    async def lagging_fields(self, items: Sequence[Item]) -> list[Json]:
        """For outputs: the true values of the fields that a reading has from a cache."""
        return [{} for _ in items]

    async def additions(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        """For each item, the things that are in or on it and change what it does.

        The engine leaves out those that Stoker has made, and reports the rest as drift.
        """
        return [[] for _ in items]

    async def write_obstacles(self, item: Item, refusal: Refused) -> list[Obstacle]:
        """After a refused create or update: what is in the way, such as a dead server's ties."""
        return []

    async def extra(self, item: Item, name: str) -> Any:
        """Something about the object that a read leaves out, as it costs a call of its own."""
        raise NotImplementedError

    async def owned(self) -> list[Json]:
        """Every object of this kind that is known to be our project's, for a purge."""
        raise NotImplementedError

    async def locate(self, ids: Collection[str]) -> dict[str, Located | None]:
        """Objects by the ids that Heat records, with None for those that are gone.

        An id that means nothing here, or another project's object, is left out.
        """
        return await self._locate_like(self.heat_id, ids)

    def id_from_heat(self, recorded: str) -> str:
        """For a kind that has an id of its own."""
        return recorded

    async def locate_own(self, ids: Collection[str]) -> dict[str, Located | None]:
        """The same, by the ids that Stoker records."""
        return await (self._locate_like(self.own_id, ids) if self.own_id else self.locate(ids))

    async def _locate_like(self, pattern: str, ids: Collection[str]) -> dict[str, Located | None]:
        matches = {each: re.fullmatch(pattern, each) for each in ids}
        fields = {each: present(match.groupdict()) for each, match in matches.items() if match}
        return dict(zip(fields, await self.locate_by(list(fields.values())), strict=True))

    async def locate_by(self, keys: Sequence[Json]) -> list[Located | None]:
        """The objects that have these natural keys, whoever has made them."""
        items = [Item("", Marker("", "", "", "", 0), fields) for fields in keys]
        found = zip(await self.find(items) if items else [], keys, strict=True)
        return [Located(matches[0], fields) if matches else None for matches, fields in found]

    async def survey(self) -> list[Marker]:
        """The markers on this kind's objects in the project, whoever put them there."""
        return []

    @asynccontextmanager
    async def turn(self, item: Item) -> AsyncIterator[None]:
        """Held around each write, for a service that accepts only one write at a time."""
        yield

    def condition(self, seen: Json) -> Condition:
        return READY

    def defaults_for(self, item: Item, wanted: Json) -> Mapping[str, Any]:
        """`defaults`, with those that depend on the object or on its other fields."""
        return self.defaults

    def changes(self, item: Item, wanted: Json) -> Json:
        """The fields that need an update in place, with their new values."""
        live, sent = unmarked(item.seen), item.fields
        dropped = {
            name: value
            for name, value in self.defaults_for(item, wanted).items()
            if name in sent or (name in self.enforced and name in live)
        }
        found: Json = {}
        for name, value in (dropped | wanted).items():
            if name == "tags":
                tags = item.seen.get("tags") or []
                merged = merge_tags(tags, sent.get(name, []), value)
                if set(merged) != set(tags):
                    found[name] = merged
            elif name == "metadata":
                if keys := metadata_changes(live.get(name) or {}, sent.get(name, {}), value):
                    found[name] = keys
            # A field that the cloud does not show can only be compared with what was sent.
            elif name not in self.fixed and not covers(live.get(name, sent.get(name)), value):
                found[name] = value
        return found

    def drift(self, item: Item) -> list[str]:
        """The fields that differ from how they were left, even if no update can put them back."""
        return list(self.changes(item, item.fields))

    def stop(self, item: Item) -> Remedy | None:
        """How to stop the object if it is running. The engine then sets its field `STOPPED`."""
        return None

    def repairs(self, item: Item, wanted: Json) -> Json:
        """The changes that are worth sending even if the object is broken."""
        return {}

    def erasure(self, sent: Json, wanted: Json, changed: Collection[str]) -> dict[str, str]:
        """The changed fields that lose data, each with what happens, such as `rebuilds it`."""
        return {name: "rebuilds it" for name in self.erasing if name in changed}

    def is_restated(self, fields: Json, value: Any) -> bool:
        """Whether this value of a field in `restated_by` asks for the very same link."""
        return False

    def outlives_entry(self, seen: Json) -> bool:
        """Whether the cloud has made this object by itself, so that a delete leaves it."""
        return False

    def first(self, changes: Json) -> Json:
        """The changes to send first, if some must end before others can begin."""
        return changes

    def forcing(self, sent: Json, wanted: Json) -> list[str]:
        """The changed fields that call for a replacement."""
        return [name for name in self.fixed if sent.get(name) != wanted.get(name)]

    def forcing_when_seen(self, item: Item, wanted: Json) -> list[str]:
        """The same, for changes that only this object cannot take, as its reading shows."""
        return []

    def ignored(self, wanted: Json) -> set[str]:
        """The fields whose change is no reason to do anything."""
        return set()

    def summary(self, fields: Json) -> str:
        """A few words that describe the object in a plan, if its path says too little."""
        return ""

    def fields_of(self, seen: Json) -> Json:
        """The fields that a delete needs, read from an object that Stoker did not create."""
        names = (*self.fixed, *(path.partition(".")[0] for path in self.links))
        return {name: seen[name] for name in names if seen.get(name)}

    def as_fields(self, seen: Json) -> Json:
        """What an object shows, under the names and in the forms that a create takes."""
        return self.fields_of(seen) | unmarked(seen)

    def fields_as_found(self, seen: Json, wanted: Json) -> Json:
        """The fields to record for an existing object, as if Stoker had sent them.

        Where the object shows nothing, it is taken to be as wanted. Its other tags and metadata
        keys are not recorded, so they stay.
        """
        live, found = self.as_fields(seen), {}
        for name, value in wanted.items():
            if name not in live or covers(live[name], value):
                found[name] = value
            elif name == "metadata" and isinstance(value, dict):
                found[name] = {key: each for key, each in live[name].items() if key in value}
            elif name == "tags" and isinstance(value, list):
                found[name] = [tag for tag in live[name] if tag in value]
            else:
                found[name] = live[name]
        return {name: value for name, value in found.items() if is_known(value)}

    async def helpers_of(self, object_id: str, kind: str) -> list[Json]:
        """The objects of a kind that were made for this one, such as a server's ports."""
        return []

    async def describe(self, found: Located, chosen: Chosen) -> Description:
        """How a generated template says what an existing object is."""
        fields = self.as_fields(found.seen) | found.fields
        return Description({k: v for k, v in fields.items() if k not in self.assigned})

    async def parts_of(self, chosen: Chosen) -> list[FoundObject]:
        """The unlisted objects that a generated template needs beside the chosen ones."""
        return []

    def ref(self, kind: str, object_id: str) -> Ref:
        return Ref(self.cloud.identity.region, kind, object_id)

    def identity(self, object_id: str, fields: Json, seen: Json) -> Ref:
        """The reference to one of this driver's objects."""
        return self.ref(self.name, object_id)

    def needs(self, fields: Json, seen: Json) -> set[Ref]:
        """The objects that this one cannot live without."""
        return {
            self.ref(kind, object_id)
            for path, kind in self.links.items()
            for object_id in ids_at([fields, seen], path.split("."))
        }

    def deleted_with(self, fields: Json, seen: Json) -> set[Ref]:
        """The objects whose delete takes this one along."""
        return set()

    def claims(self, fields: Json) -> set[str]:
        """Things that only one object can hold at a time."""
        return set()

    def conflicts(self, fields: Json, other: Json) -> bool:
        """Whether two objects with a claim in common really cannot exist together."""
        return True

    def without(self, item: Item, claims: set[str]) -> Json | None:
        """The fields with which the object would give up these claims, or None if it cannot."""
        return None

    def copy_for(self, object_id: str, fields: Json) -> tuple[str, Json]:
        """The kind and the fields of the copy that a Snapshot policy makes."""
        return self.copied_as, {"source": object_id}

    @classmethod
    def restored(cls, copy_id: str, count: int) -> Json:
        """What stands in for its `sources` to give it a copy's data. `count` rises each time."""
        raise NotImplementedError

    def suspension(self, item: Item, *, is_suspended: bool) -> Remedy | None:
        """What would suspend or resume it, or None if nothing is left to do."""
        return None

    def is_guarded(self, item: Item) -> bool:
        """Whether its delete is refused if anything that matters has changed since it was read."""
        return False

    def bulk_key(self, fields: Json) -> str:
        """Only items with the same key share a create."""
        return ""

    def in_use(self, item: Item) -> bool:
        """Whether someone has taken up a duplicate, in a way that its obstacles do not show."""
        return False

    def delete_command(self, item: Item) -> str:
        return openstack(f"{self.cli or self.name} delete", item.id)
