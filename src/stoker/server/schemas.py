"""Declared properties, as the APIs describe them."""

from stoker.base.values import Json
from stoker.schema import coerce
from stoker.schema.properties import Prop, Schema, anything, mapping, text_mapping

_TYPES: dict[object, str] = {
    coerce.integer: "integer",
    coerce.number: "number",
    coerce.boolean: "boolean",
    mapping: "map",
    text_mapping: "map",
    anything: "any",
}


def describe(schema: Schema | None) -> Json:
    """Those that are refused are left out."""
    return {name: _describe(p) for name, p in (schema or {}).items() if isinstance(p, Prop)}


def _describe(prop: Prop) -> Json:
    shown: Json = {"type": _TYPES.get(prop.read, "string"), "required": prop.required}
    shown |= {"description": prop.doc} if prop.doc else {}
    if prop.items:
        shown |= {"type": "list", "schema": {"*": _describe(prop.items)}}
    elif prop.keys is not None:
        shown |= {"type": "map", "schema": describe(prop.keys)}
    if prop.default is not None:
        shown["default"] = prop.default
    if prop.choices:
        shown["constraints"] = [{"allowed_values": list(prop.choices)}]
    elif prop.bounds:
        ends = zip(("min", "max"), prop.bounds, strict=True)
        shown["constraints"] = [{"range": {key: end for key, end in ends if end is not None}}]
    return shown
