"""How properties are declared, checked, and turned into API fields."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from stoker.base.errors import BadInput, suggestion
from stoker.base.values import OWN_PROJECT, UNKNOWN, Json, Named, Unknown, is_known
from stoker.schema import coerce, formats
from stoker.schema.coerce import describe


class PropertyError(ValueError):
    def __init__(self, path: Sequence[Any], message: str) -> None:
        super().__init__(message)
        self.path = path


class PropertyErrors(ValueError):
    def __init__(self, errors: Sequence[PropertyError]) -> None:
        super().__init__()
        self.errors = errors

    @property
    def told(self) -> str:
        return "; ".join(f"{'.'.join(map(str, e.path)) or 'it'} {e}" for e in self.errors[:20])


NO_VALUE: Any = object()


@dataclass(frozen=True)
class Prop:
    """One property of a resource type, a spec or a request."""

    read: Callable[[Any], Any] = coerce.text
    api: str = ""  # Its API field, if that has another name.
    required: bool = False
    default: Any = None
    choices: Sequence[Any] = ()
    bounds: tuple[float, float | None] | None = None
    names: str = ""  # The sort of object that it gives by name or id.
    items: "Prop | None" = None  # For a list.
    keys: "Schema | None" = None  # For a mapping.
    old_name: str | None = None  # A deprecated spelling.
    blank_counts: bool = False  # Otherwise an empty string or a null is as good as none.
    null_is_blank: bool = False  # With `blank_counts`: a null is read as an empty string.
    doc: str = ""  # One line, for the reference.
    fixed: bool = False  # Only a replacement can change it.
    on_change: str = ""  # For the reference: what a change does, where `fixed` does not tell it.
    is_link: bool = False  # The object cannot live without the one that this names.
    # The value that the service gives it if it is left out. Any other value is then drift.
    unset: Any = NO_VALUE
    set_by_others: bool = False  # While it is left out, another resource or a service may set it.
    # Values that the update tests try, as a template writes them. They are needed only where the
    # type, choices, bounds or link give none that the cloud accepts. See `samples.example_of`.
    samples: Sequence[Any] = ()
    sampled_with: Json | None = None  # Laid over the type's example meanwhile. None removes one.
    untested: str = ""  # Why no update test can try it.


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


def text_mapping(value: Any) -> Json:
    """For metadata, in which the services take only strings."""
    return {
        key: part if isinstance(part, str) else json.dumps(part) if is_known(part) else UNKNOWN
        for key, part in mapping(value).items()
    }


def link(kind: str, **more: Any) -> Prop:
    """Names another object, which is looked up, created first, deleted last and kept by purge."""
    return Prop(names=kind, is_link=True, **more)


def api_fields(schema: Schema, prefix: str = "") -> Iterator[tuple[str, Prop]]:
    """Every property by its API field. Those inside a list or a mapping have dotted paths."""
    for name, prop in schema.items():
        if isinstance(prop, Prop):
            path = prefix + (prop.api or name)
            yield path, prop
            if prop.items and prop.items.is_link:
                yield path, prop.items
            yield from api_fields((prop.items or prop).keys or {}, f"{path}.")


def one_of(*choices: str, **more: Any) -> Prop:
    return Prop(choices=choices, **more)


def formatted(name: str, **more: Any) -> Prop:
    return Prop(partial(formats.conform, name), **more)


def at_least(least: int, read: Callable[[Any], Any] = coerce.integer, **more: Any) -> Prop:
    return Prop(read, bounds=(least, None), **more)


def flag(default: bool, **more: Any) -> Prop:
    return Prop(coerce.boolean, default=default, **more)


def between(least: int, most: int, **more: Any) -> Prop:
    return Prop(coerce.integer, bounds=(least, most), **more)


TEXT = Prop()
REQUIRED = Prop(required=True)
FLAG = Prop(coerce.boolean)
WHOLE = Prop(coerce.integer)
TEXTS = Prop(items=TEXT)
MAPPING = Prop(mapping)
ADDRESS = formatted("ip_addr")
ADMIN_STATE = flag(True)
TENANT = Prop(api="project_id", names=OWN_PROJECT)


def _is_an_old_name(name: str, schema: Schema) -> bool:
    return any(isinstance(each, Prop) and each.old_name == name for each in schema.values())


def misnamed(schema: Schema, values: Json, path: Sequence[Any] = ()) -> list[PropertyError]:
    errors = []
    for name, value in values.items():
        prop = schema.get(name)
        if isinstance(prop, Unsupported) and value:
            errors.append(PropertyError([*path, name], f"is not supported: {prop.why}"))
        elif not prop and not _is_an_old_name(name, schema):
            errors.append(PropertyError([*path, name], f"is unknown{suggestion(name, schema)}"))
    return errors


def translate(schema: Schema, values: Any) -> Json:
    """Check properties, and give them as API fields. It raises all that is wrong at once."""
    errors: list[PropertyError] = []
    fields: Json = _read(Prop(keys=schema), values, (), errors)
    if errors:
        raise PropertyErrors(errors)
    return fields


def checked(schema: Schema, given: Any, *, strict: bool = True) -> Json:
    """`translate`, for what has no file and line. Unless it is strict, other names pass."""
    if isinstance(given, dict) and not strict:
        given = {name: value for name, value in given.items() if name in schema}
    try:
        return translate(schema, {} if given is None else given)
    except PropertyErrors as faults:
        raise BadInput(faults.told) from None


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
        given = [key for key in (name, prop.old_name) if key and values.get(key) not in absent]
        if len(given) > 1:
            errors.append(
                PropertyError([*path, name], f"cannot be given together with {prop.old_name}")
            )
        value = values[given[0]] if given else prop.default
        if value is None and prop.null_is_blank and name in values:
            value = ""
        if value is not None:
            fields[prop.api or name] = _read(prop, value, [*path, *(given[:1] or [name])], errors)
        elif prop.blank_counts and name in values:
            continue
        elif prop.required and not any(suggestion(each.path[-1], [name]) for each in unknown):
            errors.append(PropertyError([*path, name], "is required"))
    return fields
