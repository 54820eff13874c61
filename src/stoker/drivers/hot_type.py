"""How a resource type is declared: its properties, its attributes, and the entries it makes."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from typing import Any, Protocol

from stoker.base.masking import Secrets
from stoker.base.values import IdOf, Json, Named, Unknown
from stoker.drivers.recorded import Recorded, Slot
from stoker.schema.limits import MOST_ALIKE
from stoker.schema.properties import Prop, PropertyError, Schema


@dataclass(frozen=True)
class Helper:
    """An entry that a resource needs besides its own."""

    name: str
    kind: str
    fields: Json
    retain: bool = False
    prop: str = ""  # The property that it stands for an item of.
    is_renewed: bool = False  # When the resource is replaced, so is this.


@dataclass
class Helpers:
    """Collects the helpers of one resource."""

    prefix: str  # The start of their paths.
    recorded: Sequence[Recorded] = ()
    retain: bool = False  # The resource's own policy retains all of them.
    can_wait: bool = False  # Values that are unknown now will be known when it is asked again.
    # By the word for a list's items. A draft fills it in, and the final values must reuse it.
    slots: dict[str, dict[int, Slot]] = field(default_factory=dict)
    added: list[Helper] = field(default_factory=list)
    borrowed: list[Named] = field(default_factory=list)  # Former helpers that are still in use.

    def put(self, helper: Helper) -> IdOf:
        self.added.append(helper)
        return IdOf(self.prefix + helper.name)

    def recorded_as(self, word: str) -> list[Recorded]:
        return [each for each in self.recorded if each.name.startswith(f"{word}-")]


@dataclass(frozen=True)
class Neighbour:
    """Another resource of the stack."""

    path: str
    type: str
    properties: Json  # As written. Values that depend on other resources are unknown.
    seen: Json | Unknown


class StackView(Protocol):
    """What a type may know of the stack."""

    path: str

    @property
    def default_name(self) -> str: ...

    @property
    def address(self) -> str:
        """The URL at which this resource gets its signals."""

    @property
    def digest(self) -> str:
        """It changes whenever the stack's template or parameters do."""

    @property
    def listens(self) -> bool: ...

    @property
    def knows_configs(self) -> bool:
        """Whether `neighbour` also finds the project's other software configs by their ids."""

    @property
    def secrets(self) -> Secrets: ...

    def neighbour(self, reference: Any) -> Neighbour | None: ...

    def helper(self, name: str) -> Json | Unknown | None:
        """What is known of one of this resource's own helpers, if it has that."""

    def warn(self, warning: PropertyError) -> None: ...


@dataclass
class Expansion:
    """What a type's `finish` is given: its place in the stack, and a way to ask for helpers."""

    here: StackView
    helpers: Helpers
    _alike: Counter[str] = field(default_factory=Counter)

    @property
    def id(self) -> IdOf:
        return IdOf(self.here.path)

    def add(self, name: str, kind: str, fields: Json, prop: str = "") -> IdOf:
        return self.helpers.put(Helper(name, kind, fields, prop=prop))

    def add_like(self, word: str, meaning: Json, kind: str, fields: Json) -> None:
        """Add an item of a list, named after its content so that editing the list spares it."""
        name = f"{word}-{hashlib.sha256(repr(sorted(meaning.items())).encode()).hexdigest()[:6]}"
        if self._alike[name] >= MOST_ALIKE:
            raise PropertyError([f"{word}s"], f"has one {word} more than {MOST_ALIKE} times")
        self.add(name + "+" * self._alike[name], kind, fields, f"{word}s")
        self._alike[name] += 1


def with_name(fields: Json, expansion: Expansion) -> Json:
    return {"name": expansion.here.default_name} | fields


@dataclass(frozen=True)
class Computed:
    """An attribute that is computed from fields of the object."""

    compute: Callable[..., Any]
    sources: tuple[str, ...]  # The fields that it takes as arguments.
    follows: str = ""  # A field of the resources that it uses. When that changes, so does this.


@dataclass(frozen=True)
class Extra:
    """An attribute that the driver gets with a call of its own, if the template mentions it."""


@dataclass(frozen=True)
class FromStack:
    """An attribute that comes from the stack, not from the cloud."""

    compute: Callable[[StackView], Any]


@dataclass(frozen=True)
class ResourceType:
    """A HOT resource type: its properties and attributes, and how they become a driver's fields."""

    name: str
    properties: Schema | None  # None if it takes any, and ignores them.
    # A string is the name of a field of the object.
    attributes: Mapping[str, str | Computed | Extra | FromStack] = field(default_factory=dict)
    # Turns the translated properties into the driver's fields. It runs once with unknown values and
    # once without, and must ask for the same number of helpers both times.
    finish: Callable[[Json, Expansion], Json] = lambda fields, expansion: fields
    other_attributes: str = ""  # If it takes any name as an attribute: the field that holds them.
    reference: str = ""  # The field that `get_resource` gives, if that is not its id.
    is_named_by_content: bool = False  # `get_resource` gives a name that changes with it.
    kind: str = ""  # Its driver's name. A type that is declared in its driver leaves it out.
    doc: str = ""  # One line, for the reference.
    # Properties with which it can be created alone. `{"get_resource": KIND}` stands for the example
    # of another kind. The standard fault tests run it.
    example: Json | None = None
    # A line for each attribute that is not simply a field of the object, for the reference.
    attribute_docs: Mapping[str, str] = field(default_factory=dict)
    aliases: tuple[str, ...] = ()
    is_for_admins: bool = False  # The service lets others use it only by the operator's rule.
    needs_signals: bool = False
    can_snapshot: bool = False
    can_be_external: bool = False
    words: Mapping[str, str] = field(default_factory=dict)  # For fields that `finish` makes.

    @cached_property
    def property_names(self) -> dict[str, str]:
        """By API field."""
        declared = (self.properties or {}).items()
        renamed = {p.api: name for name, p in declared if isinstance(p, Prop) and p.api}
        return renamed | dict(self.words)


def same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


def held_in(source: str, *names: str) -> dict[str, Computed]:
    """Attributes that are the keys of one field."""
    return {name: Computed(itemgetter(name), (source,)) for name in names}
