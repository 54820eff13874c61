"""What a purge does with the objects of a kind. Each driver declares one of these rules.

A purge keeps whatever a kept object links to. A rule's ties add what no link states, such as a
reference that only the other object holds.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any

from stoker.base.values import Json, leaves

# A dotted path into an object, or a function of it. Two objects are tied if they share a key.
Keys = str | Callable[[Json], Iterable[Hashable]]


def ids_at(value: Any, path: Sequence[str]) -> Iterator[str]:
    """The strings at a path, which may lead through lists."""
    if not path:
        yield from (leaf for leaf in leaves(value) if leaf and isinstance(leaf, str))
    elif isinstance(value, list):
        for each in value:
            yield from ids_at(each, path)
    elif isinstance(value, dict):
        yield from ids_at(value.get(path[0]), path[1:])


def keys_of(keys: Keys, found: Json) -> set[Hashable]:
    return set(
        filter(None, ids_at(found, keys.split(".")) if isinstance(keys, str) else keys(found))
    )


class Role(Enum):
    """What a tie means, told from the object that declares it to the other one."""

    NEEDS = auto()  # The other stays for as long as this one does.
    USES = auto()  # The other stays if this one is kept on purpose, not merely left unselected.
    USED_BY = auto()  # This one stays if the other is kept on purpose.
    HOLDS = auto()  # The other is selected and kept with this one, and goes with its delete.
    PART_OF = auto()  # The other one's service manages this one, so a purge leaves it alone.
    PRECEDES = auto()  # It keeps nothing, and only orders the deletes.


@dataclass(frozen=True)
class Tie:
    role: Role
    kind: str  # Of the other object. It may be `ANY_KIND`.
    own: Keys = "id"
    their: Keys = "id"
    goes_first: bool = False  # If both are deleted, this one has to go before the other.


needs = partial(Tie, Role.NEEDS)
uses = partial(Tie, Role.USES)
used_by = partial(Tie, Role.USED_BY)
holds = partial(Tie, Role.HOLDS)
part_of = partial(Tie, Role.PART_OF)
precedes = partial(Tie, Role.PRECEDES, goes_first=True)


@dataclass(frozen=True)
class Delete:
    """A purge lists these objects with `Driver.owned`, and deletes them."""

    unless: Callable[[Json], str] = lambda found: ""  # Gives the reason why one has to stay.
    ties: tuple[Tie, ...] = ()
    # Whether the service creates and deletes this one by itself. Only its ties then count.
    is_managed: Callable[[Json], bool] = lambda found: False
    # Whether the service would create this one again for as long as the project is in use.
    is_recreated: Callable[[Json], bool] = lambda found: False
    parts: str = ""  # The field that lists the objects inside it. Any of them can be tagged keep.
    # Whether a listing omits some, which then show only as an id at the other end of a tie.
    has_unlisted: bool = False
    # More fields for its delete, from the ids, by kind, of what it needs and what goes too.
    fields: Callable[[Mapping[str, list[str]]], Json] = lambda going: {}
    # More again, which hold only in a purge, as that judges everything in the project.
    in_a_purge: Json = field(default_factory=dict)


@dataclass(frozen=True)
class GoesWith:
    """These objects are parts of an object of another kind, and are deleted with it.

    With ties, they are also listed, and each is removed if anything that it links to is deleted.
    """

    kind: str
    ties: tuple[Tie, ...] = ()


@dataclass(frozen=True)
class NotPurged:
    """These objects do not belong to a project."""

    why: str


PurgeRule = Delete | GoesWith | NotPurged


def is_shared(found: Json) -> str:
    return "it is shared with every project" if found.get("shared") else ""
