"""Prints `docs/types.md`, from the declarations of the types. `make docs` runs it."""

import json
from collections.abc import Iterable, Iterator
from functools import partial

from stoker.base.values import OWN_PROJECT
from stoker.drivers.hot_type import ResourceType
from stoker.drivers.registry import DRIVERS, TYPES
from stoker.operations.registry import CHILD_DRIVERS
from stoker.schema import coerce
from stoker.schema.formats import FORMATS
from stoker.schema.properties import Prop, Schema, Unsupported, anything, mapping, text_mapping
from stoker.services.neutron import properties as neutron
from stoker.stacks.group_types import GROUPS
from stoker.stacks.groups import Group

INTRODUCTION = """\
# Types

`make docs` writes this page from the types' declarations. Any other type or property is refused by
name. [Stacks](stacks.md#updates) says what a change does, and
[Templates](templates.md#differences-from-heat) where a meaning is not Heat's. Each type that makes
a cloud object also has the attribute `show`.
"""
_SORTS: dict[object, str] = {
    coerce.integer: "integer",
    coerce.number: "number",
    coerce.boolean: "boolean",
    mapping: "mapping",
    anything: "anything",
    text_mapping: "mapping",
    neutron.address_range: "a CIDR",
}


def _code(words: Iterable[object]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _sort(prop: Prop) -> str:
    if prop.items:
        return f"list of: {_sort(prop.items)}"
    if prop.choices:
        return _code(prop.choices)
    if prop.names:
        return (
            "the stack's own project"
            if prop.names == OWN_PROJECT
            else f"{prop.names}, by name or id"
        )
    if isinstance(prop.read, partial):
        return FORMATS[prop.read.args[0]][0]
    sort = "mapping" if prop.keys is not None else _SORTS.get(prop.read, "string")
    low, high = prop.bounds or (None, None)
    return sort + f", from {low}" * (low is not None) + f" to {high}" * (high is not None)


def _rows(properties: Schema, fixed: Iterable[str] = (), prefix: str = "") -> Iterator[str]:
    for name, prop in properties.items():
        if isinstance(prop, Unsupported):
            yield f"| `{prefix}{name}` | | Refused: {prop.why} |"
            continue
        notes = [
            "required" * prop.required,
            f"default `{json.dumps(prop.default)}`" * (prop.default not in (None, [], {}, [{}])),
            f"also `{prop.old_name}`" * bool(prop.old_name),
            "a change replaces it" * ((prop.api or name) in fixed),
        ]
        yield f"| `{prefix}{name}` | {_sort(prop)} | {'; '.join(filter(None, notes))} |"
        if inner := (prop.items or prop).keys:
            yield from _rows(inner, (), f"{prefix}{name}{'[]' * bool(prop.items)}.")


def _section(declared: ResourceType | type[Group]) -> Iterator[str]:
    facts = [f"Also called {_code(declared.aliases)}."] * bool(declared.aliases)
    if isinstance(declared, ResourceType):
        fixed = next(
            kind.fixed for kind in (*DRIVERS, *CHILD_DRIVERS) if kind.name == declared.kind
        )
        rows = list(_rows(declared.properties or {}, fixed))
        facts += ["It takes any properties, and every attribute is null."] * (
            declared.properties is None
        )
        facts += ["It needs [signals](stacks.md#signals)."] * declared.needs_signals
        facts += ["It takes `external_id`."] * declared.can_be_external
        facts += ["It takes the `Snapshot` policy."] * declared.can_snapshot
    else:
        rows = [*_rows(declared.properties), *_rows(declared.update_policy, (), "update_policy: ")]
    facts += [f"Attributes: {_code(sorted(declared.attributes))}."] * bool(declared.attributes)
    yield f"## {declared.name}\n"
    if facts:
        yield " ".join(facts) + "\n"
    if rows:
        yield "\n".join(["| Property | Value | Notes |", "| --- | --- | --- |", *rows]) + "\n"


def page() -> str:
    declared: dict[str, ResourceType | type[Group]] = {**TYPES, **GROUPS}
    own = (declared[name] for name in sorted(declared) if declared[name].name == name)
    return "\n".join([INTRODUCTION, *(part for each in own for part in _section(each))])


if __name__ == "__main__":
    print(page(), end="")
