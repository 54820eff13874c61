"""Functions on lists and mappings."""

import itertools
import math
from collections.abc import Hashable
from typing import Any

from stoker.base.values import shaping
from stoker.schema import limits
from stoker.schema.coerce import describe


def repeat(argument: Any, *, mappings: bool = True, pairing: bool = True) -> list[Any]:
    loops, template = shaping(argument["for_each"]), argument["template"]
    permute = shaping(argument.get("permutations", True)) if pairing else True
    if not (loops and isinstance(loops, dict)):
        raise TypeError
    if not isinstance(permute, bool):
        raise ValueError("permutations must be true or false")
    for name, items in loops.items():
        if not isinstance(shaping(items), list | None):
            if not (isinstance(items, dict) and mappings and permute):
                raise ValueError(f"{name!r} in for_each must be a list, not {describe(items)}")
    lists = [list(map(shaping, items or [])) for items in loops.values()]
    if not permute and len({len(items) for items in loops.values() if items is not None}) > 1:
        raise ValueError("without permutations, its lists must be equally long")
    count = math.prod(map(len, lists)) if permute else min(map(len, lists))
    if count > limits.MOST_REPEATS:
        raise limits.Excess(f"would give more than {limits.MOST_REPEATS} items")
    limits.weigh(template, times=count)
    written = 0

    def fill(value: Any, row: tuple[Any, ...]) -> Any:
        nonlocal written
        if isinstance(value, dict):
            return {fill(key, row): fill(part, row) for key, part in value.items()}
        if isinstance(value, list):
            return [fill(part, row) for part in value]
        for placeholder, item in zip(loops, row, strict=True) if isinstance(value, str) else ():
            if not (isinstance(placeholder, str) and isinstance(item, str)):
                raise ValueError(f"{placeholder!r} must stand for strings, not {describe(item)}")
            written += value.count(placeholder) * len(item)
            limits.check_length(written)
            value = value.replace(placeholder, item)
        return value

    rows = itertools.product(*lists) if permute else zip(*lists, strict=False)
    return [fill(template, row) for row in rows]


def _all_of(sort: type, argument: Any) -> list[Any]:
    if not isinstance(shaping(argument), list):
        raise TypeError
    for item in argument:
        if not isinstance(shaping(item), sort | None):
            raise ValueError(f"one of its items is {describe(item)}")
    return [item or sort() for item in argument]


def merge(mappings: Any) -> dict[Any, Any]:
    return {key: value for each in _all_of(dict, mappings) for key, value in each.items()}


def replace(argument: Any) -> dict[Any, Any]:
    match _all_of(dict, argument):
        case [given, changes] if changes.keys() <= {"keys", "values"}:
            keys, values = _all_of(dict, [changes.get("keys"), changes.get("values")])
        case _:
            raise TypeError
    result = {}
    for old, value in given.items():
        new = old if keys.get(old) is None else keys[old]
        if new in result or (new != old and new in given):
            raise ValueError(f"two keys would be called {new!r}")
        result[new] = values.get(value, value) if isinstance(value, Hashable) else value
    return result


def _comparable(value: Any) -> Hashable:
    """Equal for equal values, so that long lists need no search for each item."""
    if isinstance(value, dict):
        return frozenset((key, _comparable(part)) for key, part in value.items())
    return tuple(map(_comparable, value)) if isinstance(value, list) else value


def without(argument: Any) -> Any:
    unwanted, items = argument
    if not items:
        return items
    if not (isinstance(items, list) and isinstance(unwanted or [], list)):
        raise TypeError
    left_out = set(map(_comparable, unwanted or []))
    return [item for item in items if _comparable(item) not in left_out]


def concat(lists: Any) -> list[Any]:
    return [item for each in _all_of(list, lists) for item in each]


def concat_unique(lists: Any) -> list[Any]:
    firsts: dict[Hashable, Any] = {}
    for item in concat(lists):
        firsts.setdefault(_comparable(item), item)
    return list(firsts.values())


def contains(argument: Any) -> bool:
    match argument:
        case [value, list(items)]:
            return value in items
        case [str(value), str(text)]:
            return value in text
    raise TypeError
