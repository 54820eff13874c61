"""What blocks a delete, or would go with it. Drivers report it, and the engine decides."""

import shlex
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self

from stoker.base.ref import Ref
from stoker.base.values import Json
from stoker.cloud.service import Call
from stoker.drivers.marker import Marker

_PROJECT_FIELDS = (
    *("project_id", "tenant_id", "os-vol-tenant-attr:tenant_id"),
    *("os-extended-snapshot-attributes:project_id", "os-backup-project-attr:project_id"),
)


class Nature(Enum):
    PART = auto()  # It holds no data and cannot outlive our object.
    LINK = auto()  # It lives on once its tie to our object is cut.
    FOREIGN = auto()  # It would be harmed, so only the user may decide.


@dataclass(frozen=True)
class Remedy:
    verb: str  # Completes "Stoker will ...".
    calls: tuple[Call, ...]
    cuts: bool = False  # It leaves the far end whole.

    @classmethod
    def deleting(cls, *calls: Call) -> Self:
        return cls("delete it", calls)

    @classmethod
    def cutting(cls, verb: str, *calls: Call) -> Self:
        return cls(verb, calls, cuts=True)


@dataclass(frozen=True)
class Obstacle:
    nature: Nature
    kind: str
    id: str
    relation: str  # How it bears on our object, such as "uses the subnet".
    command: str  # What a user would run to clear it.
    remedy: Remedy | None = None  # A part with none goes with our object's delete.
    name: str = ""
    project: str | None = None
    marker: Marker | None = None
    part_of: Ref | None = None  # It is a part only if this object is ours too.
    optional: bool = False  # The delete is safe even if the remedy fails.
    leaving: bool = False  # It is already on its way out.
    prop: str = ""  # For an addition: the word for it in `ignore_changes`, such as "rules".
    # The links that can put it there too. If Stoker has one, it is no addition, and may be cut.
    made_by: tuple[Ref, ...] = ()
    is_residue: bool = False  # An earlier delete should have removed it, and did not.

    @classmethod
    def about(cls, found: Json, nature: Nature, kind: str, **details: Any) -> Self:
        identity = {
            "id": found["id"],
            "name": found.get("name") or found.get("floating_ip_address") or "",
            "project": project_of(found),
            "marker": Marker.on(found),
        }
        return cls(nature=nature, kind=kind, **(identity | details))

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.id}"

    def __str__(self) -> str:
        return f"{self.kind} {self.id}" + (f" ({self.name})" if self.name else "")


def project_of(found: Json) -> str | None:
    return next((found[name] for name in _PROJECT_FIELDS if found.get(name)), None)


def openstack(words: str, *arguments: str) -> str:
    return f"openstack {words} {shlex.join(arguments)}"
