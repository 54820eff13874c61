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

from stoker.base.values import Json
from stoker.drivers.recorded import Recorded
from stoker.hot.bundle import Bundle

if TYPE_CHECKING:
    from stoker.store.records import Owner

NOWHERE = "http://signals.invalid"  # For a stack whose signals are skipped.


class StackInputs(Struct):
    """All that a stack is planned from. The encoded names are a stored format."""

    bundle: Bundle
    signal_url: str | None = None  # None if signals are skipped.
    signal_key: str = ""
    zones: list[str] | None = None  # Looked up only for a template that asks.
    groups: dict[str, Json] = {}  # What each group remembers, by its path.
    # For an adopted stack, by path and field: Stoker's usual value, and Heat's that stands in.
    adopted_values: dict[str, Json] = msgspec.field(name="heritage", default_factory=dict)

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


def own_id(stack_id: str, path: str) -> str:
    """A stable id for a resource that has no cloud object."""
    return str(uuid.uuid5(uuid.UUID(stack_id), path))
