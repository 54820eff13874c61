"""The intrinsic functions that only compute. Each gets its argument fully evaluated and known."""

import itertools
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stoker.hot import coerce
from stoker.hot.source import describe

MOST_REPEATS = 100_000


@dataclass(frozen=True)
class Function:
    compute: Callable[[Any], Any]  # It raises ValueError for a bad argument.
    since: str
    usage: str


def as_text(value: Any) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value, sort_keys=all(isinstance(key, str) for key in value))
    return "" if value is None else str(value)


def _list_join(argument: Any) -> str:
    match argument:
        case [str(delimiter), *lists] if lists and all(isinstance(x, list | None) for x in lists):
            return delimiter.join(as_text(item) for items in lists for item in items or [])
    raise TypeError


def _substitute(template: str, replacements: dict[str, str]) -> str:
    """Longer keys win, and what was put in is not searched again."""
    keys = sorted(filter(None, replacements), key=lambda key: (-len(key), key))

    def replace(text: str, keys: list[str]) -> str:
        key = next((key for key in keys if key in text), None)
        if key is None:
            return text
        rest = keys[keys.index(key) + 1 :]
        return replacements[key].join(replace(part, rest) for part in text.split(key))

    return replace(template, keys)


def _str_replace(argument: Any) -> str:
    match argument:
        case {"template": str(template), "params": dict(params)}:
            return _substitute(
                template, {str(key): as_text(value) for key, value in params.items()}
            )
    raise TypeError


def _str_split(argument: Any) -> Any:
    match argument:
        case [str(), None, *_]:
            return None
        case [str(delimiter), str(text)]:
            return text.split(delimiter)
        case [str(delimiter), str(text), index]:
            parts = text.split(delimiter)
            if not -len(parts) <= (position := coerce.integer(index)) < len(parts):
                raise ValueError(f"there is no part {position}, as the string has {len(parts)}")
            return parts[position]
    raise TypeError


def _repeat(argument: Any) -> list[Any]:
    match argument:
        case {"for_each": dict(loops), "template": template}:
            lists = [
                list(items or [])
                for items in loops.values()
                if isinstance(items, list | dict | None)
            ]
        case _:
            raise TypeError
    if len(lists) < len(loops):
        raise ValueError("each value in for_each must be a list")
    permute = argument.get("permutations", True)
    if permute and math.prod(map(len, lists)) > MOST_REPEATS:
        raise ValueError(f"it would give more than {MOST_REPEATS} items")
    rows = itertools.product(*lists) if permute else zip(*lists, strict=True)

    def fill(value: Any, row: dict[str, Any]) -> Any:
        if isinstance(value, dict):
            return {fill(key, row): fill(part, row) for key, part in value.items()}
        if isinstance(value, list):
            return [fill(part, row) for part in value]
        for placeholder, item in row.items() if isinstance(value, str) else ():
            value = value.replace(placeholder, as_text(item))
        return value

    return [fill(template, dict(zip(map(str, loops), row, strict=True))) for row in rows]


def _all_of(sort: type, argument: Any) -> list[Any]:
    if not isinstance(argument, list):
        raise TypeError
    for item in argument:
        if not isinstance(item, sort | None):
            raise ValueError(f"one of its items is {describe(item)}")
    return [item for item in argument if item is not None]


def _contains(argument: Any) -> bool:
    match argument:
        case [value, list(items)]:
            return value in items
        case [str(value), str(text)]:
            return value in text
    raise TypeError


def _equals(argument: Any) -> bool:
    match argument:
        case [left, right]:
            return bool(left == right)
    raise TypeError


FUNCTIONS = {
    "list_join": Function(_list_join, "2013-05-23", "[delimiter, list, ...]"),
    "str_replace": Function(_str_replace, "2013-05-23", "{template: text, params: mapping}"),
    "repeat": Function(_repeat, "2015-04-30", "{for_each: mapping, template: value}"),
    "str_split": Function(
        _str_split, "2015-10-15", "[delimiter, text] or [delimiter, text, index]"
    ),
    "map_merge": Function(
        lambda maps: {key: value for each in _all_of(dict, maps) for key, value in each.items()},
        "2016-04-08",
        "a list of mappings",
    ),
    "list_concat": Function(
        lambda lists: [item for each in _all_of(list, lists) for item in each],
        "2017-09-01",
        "a list of lists",
    ),
    "contains": Function(_contains, "2017-09-01", "[value, list]"),
}
CONDITION_FUNCTIONS = {
    "equals": Function(_equals, "2016-10-14", "[value, value]"),
    "contains": FUNCTIONS["contains"],
}
# HOT has these too. They are refused by name, lest they pass for data.
UNSUPPORTED = (
    *("yaql", "digest", "filter", "make_url", "map_replace", "list_concat_unique", "Ref"),
    *("resource_facade", "str_replace_strict", "str_replace_vstrict"),
    *(f"Fn::{name}" for name in ("Base64", "GetAZs", "Join", "MemberListToMap", "Replace")),
    *(f"Fn::{name}" for name in ("ResourceFacade", "Select", "Split")),
)
