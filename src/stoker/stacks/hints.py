"""Reads the hints in a resource's `metadata`, under the key `stoker`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from stoker.base.errors import suggestion
from stoker.base.values import is_known
from stoker.drivers.hot_type import ResourceType
from stoker.drivers.registry import DRIVERS
from stoker.engine.model.plan import EVERYTHING, DesiredResource
from stoker.schema import coerce
from stoker.schema.properties import Prop, PropertyError, PropertyErrors, Schema, translate

KEY = "stoker"


def _one_or_more(value: Any) -> tuple[str, ...]:
    return tuple(
        coerce.text(each).strip() for each in (value if isinstance(value, list) else [value])
    )


HINTS: Schema = {
    "moved_from": Prop(_one_or_more, doc="The path that its object had before, or a list of such."),
    "import": Prop(api="imports", doc="The id or name of an existing object to take over."),
    "protect": Prop(coerce.boolean, doc="Refuse to delete, replace or rebuild it."),
    "ignore_changes": Prop(_one_or_more, doc="Properties in which a difference is not drift."),
}
_ADDITIONS = {driver.name: driver.addition_names for driver in DRIVERS}


@dataclass(frozen=True)
class Hints:
    moved_from: Sequence[str] = ()
    imports: str = ""
    protect: bool = False
    ignore_changes: Sequence[str] = ()


def read_hints(metadata: Any) -> Hints | None:
    """It raises `PropertyErrors`, with paths from the metadata."""
    if not isinstance(metadata, dict) or metadata.get(KEY) is None:
        return None
    if not is_known(metadata[KEY]):
        raise PropertyError([KEY], "cannot depend on a resource")
    return Hints(**translate({KEY: Prop(keys=HINTS)}, {KEY: metadata[KEY]})[KEY])


def without_hints(metadata: Any) -> Any:
    """The metadata that servers get."""
    return (
        {k: v for k, v in metadata.items() if k != KEY} if isinstance(metadata, dict) else metadata
    )


def misplaced_hints(metadata: Any, properties: Any) -> Iterator[tuple[str, PropertyError]]:
    """Hints that would silently do nothing, each with the section that it is in."""

    def has_hints(value: Any) -> bool:
        return isinstance(value, dict) and not HINTS.keys().isdisjoint(value)

    own = properties.get("metadata") if isinstance(properties, dict) else None
    if isinstance(own, dict) and has_hints(own.get(KEY)):
        message = "is no hint here: move it to a `metadata` beside `properties`"
        yield "properties", PropertyError(["metadata", KEY], message)
    for key, value in metadata.items() if isinstance(metadata, dict) else ():
        if key != KEY and has_hints(value) and suggestion(str(key).lower(), [KEY]):
            yield "metadata", PropertyError([key], f"holds no hints (did you mean {KEY!r}?)")


def ignore(
    names: Sequence[str],
    of: ResourceType,
    main: DesiredResource,
    helpers: Sequence[DesiredResource],
) -> None:
    """Have a resource ignore changes to these properties.

    A property whose items are objects of their own, such as a group's rules, ignores only drift.
    Editing that list in the template still creates and deletes its objects.
    """
    known = [*(of.properties or ()), *_ADDITIONS[of.kind]]
    if unknown := [name for name in names if name not in known]:
        raise PropertyErrors(
            [
                PropertyError(
                    [KEY, "ignore_changes"],
                    f"has {name!r}, which is no property of this type{suggestion(name, known)}",
                )
                for name in unknown
            ]
        )

    def with_fields(properties: set[str]) -> list[str]:
        return sorted(
            properties | {k for k, name in of.property_names.items() if name in properties}
        )

    main.ignored = with_fields(set(names))
    main.frozen = with_fields(set(names) - {helper.prop for helper in helpers})
    for helper in helpers:
        if helper.prop in names:
            helper.ignored = [EVERYTHING]
