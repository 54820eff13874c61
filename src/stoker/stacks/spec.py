"""A stack's stored spec, and what the planner is told of its current members."""

import hashlib
import hmac
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self
from urllib.parse import quote

import msgspec
from msgspec import Struct

from stoker.base.paths import lineage, relocated
from stoker.base.values import Json
from stoker.drivers.recorded import Recorded
from stoker.hot.bundle import Bundle
from stoker.schema.limits import MOST_RESOURCES

if TYPE_CHECKING:
    from stoker.store.records import Owner

SORT = "stack"
NOWHERE = "http://signals.invalid"  # For a stack whose signals are skipped.


class Move(Struct, frozen=True, array_like=True):
    """Everything that was under one path of a stack is now under another."""

    old: str
    new: str


class Origin(Struct, frozen=True, array_like=True):
    """Where a resource was created. Its default name, its own id and its signal URL follow this.

    So none of them changes when the resource is moved.
    """

    stack_name: str
    stack_id: str
    path: str
    reuse: int = 0  # Tells a resource from an earlier one that has moved away from the same path.
    kept_id: str = ""  # The id that it had before it was adopted.

    @property
    def key(self) -> str:
        return f"{self.path}~{self.reuse}" if self.reuse else self.path

    @property
    def own_id(self) -> str:
        return self.kept_id or own_id(self.stack_id, self.key)


class Restored(Struct, frozen=True):
    """A snapshot's copy, which stands in for what the template gives an object to start from."""

    source: str  # What that is. The copy lapses once the template gives another.
    copy_id: str = ""  # Empty once the snapshot is deleted. The object then stays as it is.
    count: int = 0


class StackInputs(Struct, omit_defaults=True):
    """All that a stack is planned from. The encoded names are a stored format."""

    bundle: Bundle
    signal_url: str | None = None  # None if signals are skipped.
    signal_key: str = ""
    zones: list[str] | None = None  # Looked up only for a template that asks.
    groups: dict[str, Json] = {}  # What each group remembers, by its path.
    # For an adopted stack, by path and field: Stoker's usual value, and Heat's that stands in.
    adopted_values: dict[str, Json] = msgspec.field(name="heritage", default_factory=dict)
    origins: dict[str, Origin] = {}  # For what has been moved, by the path that it has now.
    moves_seen: int = 0  # The bundle has the paths that held after so many of the stack's moves.
    secret_parameters: list[str] = []  # Those whose values are another stack's secret outputs.
    # Copies of the software configs that it names by id. None if nobody has looked for them.
    configs: dict[str, Json] | None = None
    most_resources: int = MOST_RESOURCES  # Its project may have a lower quota.
    restored: dict[str, Restored] = {}  # By `Origin.key`.
    kept_ids: dict[str, str] = {}  # For an adopted stack, by `Origin.key`.
    kept_attributes: dict[str, Json] = {}  # Likewise. They hold the addresses that Heat gave out.
    # Whether `get_resource` gives a nested template's ARN. A stack of format 0003 gets its id.
    has_arns: bool = False

    def origin(
        self, stack_name: str, stack_id: str, path: str, memory: Json | None = None
    ) -> Origin:
        """`memory` is what a group is about to remember, if not what it does now."""
        found = Origin(stack_name, stack_id, path)
        for scope in lineage(path) if self.origins else ():
            if origin := self.origins.get(scope):
                found = msgspec.structs.replace(origin, path=relocated(path, scope, origin.path))
                break
        found = msgspec.structs.replace(found, kept_id=self.kept_ids.get(found.key, ""))
        memory = self.groups.get(path, {}) if memory is None else memory
        if generation := memory.get("generation"):
            return msgspec.structs.replace(found, kept_id=generation_id(found.own_id, generation))
        return found

    def path_at(self, key: str) -> str | None:
        """The present path of the resource that has this `Origin.key` in its signal URL."""
        path, _, reuse = key.rpartition("~")
        first = path if reuse.isdigit() else key
        paths = (relocated(first, origin.path, scope) for scope, origin in self.origins.items())
        return next((p for p in (key, *paths) if self.origin("", "", p).key == key), None)

    def inherited(self, path: str, values: Json) -> Json:
        adopted = self.adopted_values.get(path, {}).items()
        return values | {k: own for k, (usual, own) in adopted if values.get(k) == usual}

    def signature(self, path: str) -> str:
        return hmac.new(self.signal_key.encode(), path.encode(), hashlib.sha256).hexdigest()

    def address(self, stack_id: str, path: str) -> str:
        """The signal URL of one resource. It works for no other, and cannot be guessed."""
        base = (self.signal_url or NOWHERE).rstrip("/")
        return f"{base}/signals/{stack_id}/{quote(path)}/{self.signature(path)}"


class Settings(Struct, omit_defaults=True):
    """What Heat's API keeps beside a template."""

    user: str | None = None
    tags: list[str] = []
    timeout_mins: int | None = None
    disable_rollback: bool = True


class StackSpec(Struct, omit_defaults=True):
    """The details of a stack's spec. The encoded names are a stored format."""

    stored_inputs: StackInputs | None = msgspec.field(name="stack", default=None)
    settings: Settings = msgspec.field(name="heat", default_factory=Settings)
    timeout: float | None = None  # In seconds. A command has its own.
    unhealthy: dict[str, str] = {}  # Why each marked entry is to be replaced, by its id.
    adopted_from: str = ""  # The id of the stack in Heat.
    has_adopted_nothing: bool = False  # Its export lacked a resource.
    is_recovered: bool = False
    verified_parameters: list[str] = []  # Hidden ones that were seen to be right at the adoption.
    moves: list[Move] = []  # All that were ever made within it, oldest first.
    # Resources were moved or forgotten by hand, so its template no longer says what it has.
    is_edited: bool = False
    is_suspended: bool = False  # From the start of a suspension to the end of the resumption.
    snapshot: str = ""  # The id of the one that was last to be made or deleted.

    @classmethod
    def of(cls, owner: "Owner") -> Self:
        return owner.spec.details_as(cls)

    @property
    def inputs(self) -> StackInputs:
        assert self.stored_inputs, "a stack that is new or deleted has no inputs"
        return self.stored_inputs


@dataclass(frozen=True)
class Membership:
    # By a group's path, the members that it has, each with the id that it goes by.
    members: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    changing: Collection[str] = ()  # The paths at or under which this apply changes something.
    # By a resource's path, its own entries and those of its helpers.
    recorded: Mapping[str, Sequence[Recorded]] = field(default_factory=dict)
    proven: Collection[str] = ()  # The paths of the resources that have once been complete.


def id_at(owner: "Owner", path: str) -> str:
    """The id of the resource at this path, if it has no cloud object. A move keeps it."""
    inputs = StackSpec.of(owner).stored_inputs if owner.sort == SORT else None
    return inputs.origin(owner.name, owner.id, path).own_id if inputs else own_id(owner.id, path)


def own_id(stack_id: str, path: str) -> str:
    """A stable id for a resource that has no cloud object."""
    return str(uuid.uuid5(uuid.UUID(stack_id), path))


def default_name_stem(stack_name: str, path: str) -> str:
    """The start of a default name. It is cut short, since a server's name is its host name too."""
    return f"{stack_name}-{path}".replace("/", "-")[:54]


def generation_id(first_id: str, attempt: int) -> str:
    """The id that a resource with no cloud object shows once it has been replaced so often."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{first_id}/{attempt}")) if attempt else first_id
