"""Declares a type as another way to write a native one."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from stoker.base.values import Json, shaping
from stoker.drivers.hot_type import Expansion, ResourceType
from stoker.schema.properties import Prop, Schema, Unsupported, translate

AS_NATIVE = "the native type's tests cover it"
NOT_IN_HEAT = Unsupported("Heat never implemented it either")


def pairs(doc: str) -> Prop:
    keys = {
        "Key": Prop(required=True, doc="The key."),
        "Value": Prop(required=True, doc="Its value."),
    }
    return Prop(items=Prop(keys=keys), doc=doc)


def as_mapping(given: Any) -> Json:
    return {shaping(shaping(each)["Key"]): each["Value"] for each in shaping(given or [])}


def front(
    name: str,
    native: ResourceType,
    kind: str,
    properties: Schema,
    convert: Callable[[Json, Expansion], Json],
    example: Json,
    attributes: Mapping[str, Any] | None = None,
    **more: Any,
) -> ResourceType:
    """`convert` gives the native type's properties, and None for those that it leaves out."""

    def finish(fields: Json, expansion: Expansion) -> Json:
        assert native.properties
        given = {k: v for k, v in convert(fields, expansion).items() if v is not None}
        return native.finish(translate(native.properties, given), expansion)

    return ResourceType(
        name,
        {
            k: replace(p, untested=AS_NATIVE) if isinstance(p, Prop) else p
            for k, p in properties.items()
        },
        attributes or {},
        finish,
        kind=kind,
        doc=f"`{native.name}`, with CloudFormation's names.",
        example=example,
        needs_signals=native.needs_signals,
        can_snapshot=native.can_snapshot,
        **more,
    )
