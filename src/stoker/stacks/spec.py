"""What a stack is asked to be, and what the planner is told of how it stands."""

import hashlib
import hmac
import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import quote

from stoker.base.values import Json
from stoker.hot.bundle import Bundle

NOWHERE = "http://signals.invalid"  # For a stack whose signals are skipped.


@dataclass
class Spec:
    """It is stored with the owner, so its fields are a stored format."""

    bundle: Bundle
    signal_url: str | None = None  # None if signals are skipped.
    signal_key: str = ""
    zones: list[str] | None = None  # Looked up only for a template that asks.
    groups: dict[str, Json] = field(default_factory=dict)  # By path, what each remembers.
    # Of an adopted stack, by path and field: Stoker's usual value, and Heat's that stands in.
    heritage: dict[str, Json] = field(default_factory=dict)

    def to_json(self) -> Json:
        return {"stack": vars(self) | {"bundle": self.bundle.to_json()}}

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        return cls(**stored["stack"] | {"bundle": Bundle(**stored["stack"]["bundle"])})

    def inherited(self, path: str, values: Json) -> Json:
        adopted = self.heritage.get(path, {}).items()
        return values | {k: own for k, (usual, own) in adopted if values.get(k) == usual}

    def signature(self, path: str) -> str:
        return hmac.new(self.signal_key.encode(), path.encode(), hashlib.sha256).hexdigest()

    def address(self, stack_id: str, path: str) -> str:
        """The URL of one resource. It is good for no other, and cannot be guessed."""
        base = (self.signal_url or NOWHERE).rstrip("/")
        return f"{base}/signals/{stack_id}/{quote(path)}/{self.signature(path)}"


@dataclass(frozen=True)
class Membership:
    # By a group's path, the members that it has, each with the id that it goes by.
    members: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    changing: Collection[str] = ()  # The paths at or under which this apply changes something.


def own_id(stack_id: str, path: str) -> str:
    """For a resource that has no cloud object to take one from."""
    return str(uuid.uuid5(uuid.UUID(stack_id), path))
