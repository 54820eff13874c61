"""How a resource type is declared: its properties, its attributes, and the entries it makes."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Protocol

from stoker.errors import suggestion
from stoker.hot import coerce, formats
from stoker.hot.source import describe
from stoker.values import OWN_PROJECT, IdOf, Json, Named, Unknown


class PropertyError(ValueError):
    def __init__(self, path: Sequence[Any], message: str) -> None:
        super().__init__(message)
        self.path = path


class PropertyErrors(ValueError):
    def __init__(self, errors: Sequence[PropertyError]) -> None:
        super().__init__()
        self.errors = errors


@dataclass(frozen=True)
class Prop:
    read: Callable[[Any], Any] = coerce.text
    api: str = ""  # Its API field, if that has another name.
    required: bool = False
    default: Any = None
    choices: Sequence[Any] = ()
    bounds: tuple[float, float | None] | None = None
    names: str = ""  # The sort of object that it gives by name or id.
    items: "Prop | None" = None  # For a list.
    keys: "Schema | None" = None  # For a mapping.
    old_name: str = ""  # A deprecated spelling.
    blank_counts: bool = False  # Otherwise an empty string or a null is as good as none.


@dataclass(frozen=True)
class Unsupported:
    """A property that Heat has, and that is refused by name."""

    why: str


Schema = Mapping[str, Prop | Unsupported]


def anything(value: Any) -> Any:
    return value


def mapping(value: Any) -> Json:
    if not isinstance(value, dict):
        raise ValueError(f"must be a mapping, not {describe(value)}")
    return {str(key): part for key, part in value.items()}


def one_of(*choices: str, **more: Any) -> Prop:
    return Prop(choices=choices, **more)


def formatted(name: str, **more: Any) -> Prop:
    return Prop(partial(formats.conform, name), **more)


def at_least(least: int, read: Callable[[Any], Any] = coerce.integer, **more: Any) -> Prop:
    return Prop(read, bounds=(least, None), **more)


TEXT = Prop()
REQUIRED = Prop(required=True)
FLAG = Prop(coerce.boolean)
WHOLE = Prop(coerce.integer)
TEXTS = Prop(items=TEXT)
MAPPING = Prop(mapping)
ADDRESS = formatted("ip_addr")
ADMIN_STATE = Prop(coerce.boolean, default=True)
TENANT = Prop(api="project_id", names=OWN_PROJECT)


def misnamed(schema: Schema, values: Json, path: Sequence[Any] = ()) -> list[PropertyError]:
    errors = []
    for name, value in values.items():
        prop = schema.get(name)
        if isinstance(prop, Unsupported) and value:
            errors.append(PropertyError([*path, name], f"is not supported: {prop.why}"))
        elif not prop and not any(
            getattr(each, "old_name", "") == name for each in schema.values()
        ):
            errors.append(PropertyError([*path, name], f"is unknown{suggestion(name, schema)}"))
    return errors


def translate(schema: Schema, values: Any) -> Json:
    """Check properties, and give them as API fields. It raises all that is wrong at once."""
    errors: list[PropertyError] = []
    fields: Json = _read(Prop(keys=schema), values, (), errors)
    if errors:
        raise PropertyErrors(errors)
    return fields


def _read(prop: Prop, value: Any, path: Sequence[Any], errors: list[PropertyError]) -> Any:
    if isinstance(value, Unknown):
        return value
    try:
        if prop.keys is not None:
            return _read_keys(prop.keys, mapping(value), path, errors)
        if prop.items:
            if not isinstance(value, list):
                raise ValueError(f"must be a list, not {describe(value)}")
            items = ((n, item) for n, item in enumerate(value) if item not in (None, ""))
            return [_read(prop.items, item, [*path, n], errors) for n, item in items]
        value = prop.read(value)
        if prop.choices and value not in prop.choices:
            hint = suggestion(value, map(str, prop.choices))
            raise ValueError(f"must be one of {', '.join(map(str, prop.choices))}{hint}")
        if prop.bounds:
            low, high = prop.bounds
            if value < low or (high is not None and value > high):
                raise ValueError(
                    f"must be at least {low}" if high is None else f"must be from {low} to {high}"
                )
    except ValueError as error:
        errors.append(PropertyError(path, str(error)))
        return None
    return Named(prop.names, value) if prop.names else value


def _read_keys(
    schema: Schema, values: Json, path: Sequence[Any], errors: list[PropertyError]
) -> Json:
    unknown = misnamed(schema, values, path)
    errors += unknown
    fields = {}
    for name, prop in schema.items():
        if isinstance(prop, Unsupported):
            continue
        absent = (None,) if prop.blank_counts else (None, "")
        given = [key for key in (name, prop.old_name) if values.get(key) not in absent]
        if len(given) > 1:
            errors.append(
                PropertyError([*path, name], f"cannot be given together with {prop.old_name}")
            )
        value = values[given[0]] if given else prop.default
        if value is not None:
            fields[prop.api or name] = _read(prop, value, [*path, *(given[:1] or [name])], errors)
        elif prop.blank_counts and name in values:
            continue
        elif prop.required and not any(suggestion(each.path[-1], [name]) for each in unknown):
            errors.append(PropertyError([*path, name], "is required"))
    return fields


@dataclass(frozen=True)
class Helper:
    """An entry that a resource needs besides its own."""

    name: str
    kind: str
    fields: Json
    retain: bool = False


@dataclass(frozen=True)
class Neighbour:
    """Another resource of the stack."""

    path: str
    type: str
    properties: Json  # As written, with holes.
    seen: Json | Unknown


class Surroundings(Protocol):
    """What a type may know of the stack."""

    path: str

    @property
    def default_name(self) -> str: ...

    @property
    def address(self) -> str:
        """The URL at which this resource gets its signals."""

    @property
    def listens(self) -> bool: ...

    def neighbour(self, reference: Any) -> Neighbour | None: ...

    def helper(self, name: str) -> Json | Unknown | None:
        """What is known of one of this resource's own helpers, if it has that."""

    def warn(self, warning: PropertyError) -> None: ...


@dataclass
class Site:
    """Where a resource stands, and the helpers that it asks for."""

    here: Surroundings
    helpers: list[Helper] = field(default_factory=list)

    @property
    def id(self) -> IdOf:
        return IdOf(self.here.path)

    def add(self, name: str, kind: str, fields: Json, *, retain: bool = False) -> IdOf:
        self.helpers.append(Helper(name, kind, fields, retain))
        return IdOf(f"{self.here.path}/{name}")

    def add_like(self, word: str, meaning: Json, kind: str, fields: Json) -> None:
        """One of a list. It is named for what it says, so that editing the list spares the rest."""
        name = f"{word}-{hashlib.sha256(repr(sorted(meaning.items())).encode()).hexdigest()[:6]}"
        while any(helper.name == name for helper in self.helpers):
            name += "+"
        self.add(name, kind, fields)


def with_name(fields: Json, site: Site) -> Json:
    return {"name": site.here.default_name} | fields


@dataclass(frozen=True)
class Computed:
    compute: Callable[..., Any]
    sources: tuple[str, ...]  # The fields that it takes as arguments.


@dataclass(frozen=True)
class Extra:
    """An attribute that the kind gets with a call of its own, if the template mentions it."""


@dataclass(frozen=True)
class Sited:
    """An attribute that the cloud has no say in."""

    compute: Callable[[Surroundings], Any]


@dataclass(frozen=True)
class ResourceType:
    name: str
    kind: str
    properties: Schema | None  # None if it takes any, and ignores them.
    # A string is the name of a field of the object.
    attributes: Mapping[str, str | Computed | Extra | Sited] = field(default_factory=dict)
    # Turns the translated properties into the kind's fields. It runs once with unknown values and
    # once without, and must ask for the same number of helpers both times.
    finish: Callable[[Json, Site], Json] = lambda fields, site: fields
    other_attributes: str = ""  # If it takes any name as an attribute: the field that holds them.
    reference: str = ""  # The field that `get_resource` gives, if that is not its id.
    aliases: tuple[str, ...] = ()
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
