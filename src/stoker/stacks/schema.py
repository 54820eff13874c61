"""How a resource type is declared: its properties, its attributes, and the entries it makes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stoker.errors import suggestion
from stoker.hot import coerce
from stoker.hot.source import describe
from stoker.values import IdOf, Json, Named, NotKnownYet, Unknown


class PropertyError(ValueError):
    def __init__(self, path: Sequence[Any], message: str) -> None:
        super().__init__(message)
        self.path = path


@dataclass(frozen=True)
class Prop:
    read: Callable[[Any], Any] = coerce.text
    api: str = ""  # Its API field, if that has another name.
    required: bool = False
    default: Any = None
    choices: Sequence[Any] = ()
    bounds: tuple[int, int] | None = None
    names: str = ""  # The sort of object that it gives by name or id.
    items: "Prop | None" = None  # For a list.
    keys: "Schema | None" = None  # For a mapping.
    old_name: str = ""  # A deprecated spelling.
    blank_counts: bool = False  # Otherwise an empty string is as good as no value.


# None stands for a property that Heat has and we refuse by name.
Schema = Mapping[str, Prop | None]


def anything(value: Any) -> Any:
    return value


def mapping(value: Any) -> Json:
    if not isinstance(value, dict):
        raise ValueError(f"must be a mapping, not {describe(value)}")
    return {str(key): part for key, part in value.items()}


def one_of(*choices: str, **more: Any) -> Prop:
    return Prop(choices=choices, **more)


def unsupported(*names: str) -> Schema:
    return dict.fromkeys(names)


TEXT = Prop()
FLAG = Prop(coerce.boolean)
WHOLE = Prop(coerce.integer)
TEXTS = Prop(items=TEXT)
ADMIN_STATE = Prop(coerce.boolean, default=True)


def check_names(schema: Schema, values: Json, path: Sequence[Any] = ()) -> None:
    old_names = {prop.old_name for prop in schema.values() if prop and prop.old_name}
    for name, value in values.items():
        if name not in schema and name not in old_names:
            raise PropertyError([*path, name], f"is unknown{suggestion(name, schema)}")
        if name in schema and not schema[name] and value not in (None, "", [], {}):
            raise PropertyError([*path, name], "is not supported")


def translate(schema: Schema, values: Any, path: Sequence[Any] = ()) -> Json:
    """Check properties, and give them as API fields."""
    if not isinstance(values, dict):
        raise PropertyError(path, f"must be a mapping, not {describe(values)}")
    check_names(schema, values, path)
    fields = {}
    for name, prop in schema.items():
        if not prop:
            continue
        absent = (None,) if prop.blank_counts else (None, "")
        given = [key for key in (name, prop.old_name) if values.get(key) not in absent]
        if len(given) > 1:
            raise PropertyError([*path, name], f"cannot be given together with {prop.old_name}")
        value = values[given[0]] if given else prop.default
        if value is not None:
            fields[prop.api or name] = _read(prop, value, [*path, *(given or [name])])
        elif prop.required:
            raise PropertyError([*path, name], "is required")
    return fields


def _read(prop: Prop, value: Any, path: Sequence[Any]) -> Any:
    if isinstance(value, Unknown):
        return value
    if prop.keys is not None:
        return translate(prop.keys, value, path)
    if prop.items:
        if not isinstance(value, list):
            raise PropertyError(path, f"must be a list, not {describe(value)}")
        items = ((n, item) for n, item in enumerate(value) if item not in (None, ""))
        return [_read(prop.items, item, [*path, n]) for n, item in items]
    try:
        value = prop.read(value)
    except ValueError as error:
        raise PropertyError(path, str(error)) from None
    if prop.choices and value not in prop.choices:
        raise PropertyError(path, f"must be one of {', '.join(map(str, prop.choices))}")
    if prop.bounds and not prop.bounds[0] <= value <= prop.bounds[1]:
        raise PropertyError(path, f"must be from {prop.bounds[0]} to {prop.bounds[1]}")
    return Named(prop.names, value) if prop.names else value


def shaping(value: Any) -> Any:
    """A value that decides which entries there are. Their planning waits until it is known."""
    if isinstance(value, Unknown):
        raise NotKnownYet
    return value


@dataclass(frozen=True)
class Helper:
    """An entry that a resource needs besides its own."""

    name: str
    kind: str
    fields: Json
    retain: bool = False


@dataclass
class Site:
    """Where a resource stands, and the helpers that it asks for."""

    path: str
    default_name: str
    helpers: list[Helper] = field(default_factory=list)

    def add(self, name: str, kind: str, fields: Json, *, retain: bool = False) -> IdOf:
        self.helpers.append(Helper(name, kind, fields, retain))
        return IdOf(f"{self.path}/{name}")


@dataclass(frozen=True)
class Computed:
    compute: Callable[..., Any]
    sources: tuple[str, ...]  # The fields that it takes as arguments.


@dataclass(frozen=True)
class ResourceType:
    name: str
    kind: str
    properties: Schema
    # Each is a field of the object, or computed from some.
    attributes: Mapping[str, str | Computed] = field(default_factory=dict)
    # Turns the translated properties into the kind's fields. It runs once with unknown values and
    # once without, and must ask for the same number of helpers both times.
    finish: Callable[[Json, Site], Json] = lambda fields, site: fields


def same(*names: str) -> dict[str, str]:
    return {name: name for name in names}
