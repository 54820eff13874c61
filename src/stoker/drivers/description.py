"""What drivers and `stack generate` tell each other about existing objects."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from stoker.base.values import Json


class FoundObject(NamedTuple):
    """An object that a project's inventory does not list, such as a listener."""

    kind: str
    seen: Json
    fields: Json  # Those that the object does not show, such as the id of its parent.


@dataclass(frozen=True)
class Chosen:
    """The objects that a template is being written for."""

    by_kind: Mapping[str, Mapping[str, Json]]  # And then by id.
    is_owned: Callable[[str, Json], bool]  # Whether a stack or cluster has an object of this kind.
    is_copy: bool  # The template is to build new objects, perhaps in another project.

    def of(self, kind: str) -> Mapping[str, Json]:
        return self.by_kind.get(kind, {})


@dataclass
class Description:
    """How an object is written in a template."""

    fields: Json  # In the forms that its type's properties take, but under the API's names.
    variant: int = 0  # Which of its driver's types it is.
    includes: list[str] = field(default_factory=list)  # Ids that need no resource of their own.
    attributes: dict[str, str] = field(default_factory=dict)  # The attribute that gives each id.
    ignored: list[str] = field(default_factory=list)  # For its hint `ignore_changes`.
    omissions: list[str] = field(default_factory=list)  # What it has that no property can say.
