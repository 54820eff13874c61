"""A parameter's constraints. Each is read once, into a check that raises for a bad value."""

from collections.abc import Callable
from typing import Any

from stoker.base.errors import suggestion
from stoker.schema import coerce, formats
from stoker.schema.limits import briefly

Check = Callable[[Any], object]


def _numbers(rule: Any, *keys: str) -> list[Any]:
    if not isinstance(rule, dict) or rule.keys() - set(keys):
        raise ValueError(f"takes only {' and '.join(keys)}")
    try:
        return [None if rule.get(key) is None else coerce.number(rule[key]) for key in keys]
    except ValueError:
        raise ValueError("takes numbers") from None


def _bounded(rule: Any, measure: Callable[[Any], float], what: str) -> Check:
    low, high = _numbers(rule, "min", "max")
    if low is None and high is None:
        raise ValueError("needs a min or a max")

    def check(value: Any) -> None:
        if low is not None and measure(value) < low:
            raise ValueError(f"{what}must be at least {low}")
        if high is not None and measure(value) > high:
            raise ValueError(f"{what}must be at most {high}")

    return check


def _length(rule: Any, sort: str) -> Check:
    if any(isinstance(bound, float) for bound in _numbers(rule, "min", "max")):
        raise ValueError("takes whole numbers")
    return _bounded(rule, lambda x: len(x) if hasattr(x, "__len__") else 0, "in length ")


def _modulo(rule: Any, sort: str) -> Check:
    step, offset = _numbers(rule, "step", "offset")
    if step is None or offset is None or step % 1 or offset % 1:
        raise ValueError("needs a whole step and offset")
    if abs(offset) >= abs(step) or step * offset < 0:
        raise ValueError("needs an offset that is smaller than its step, and has the same sign")

    def check(value: float) -> None:
        if value % step != offset:
            raise ValueError(f"must be {offset} plus a multiple of {step}")

    return check


def _allowed_values(rule: Any, sort: str) -> Check:
    if not isinstance(rule, list):
        raise ValueError("takes a list")
    is_list = sort == "comma_delimited_list"
    try:
        choices = rule if is_list else [coerce.BY_TYPE[sort](choice) for choice in rule]
    except ValueError:
        raise ValueError(f"has a value that is no {sort}") from None

    def check(value: Any) -> None:
        if any(each not in choices for each in (value if is_list else [value])):
            raise ValueError(f"must be one of {', '.join(map(str, rule))}")

    return check


def _allowed_pattern(rule: Any, sort: str) -> Check:
    pattern = coerce.pattern(rule)

    def check(value: str) -> None:
        with briefly():
            match = pattern.match(value)
        # As in Heat, the first match must take it all. `fullmatch` would look for a longer one.
        if not match or match.end() < len(value):
            raise ValueError(f"must match {rule}")

    return check


def _custom(rule: Any, sort: str) -> Check:
    known = [*formats.FORMATS, *formats.OBJECTS, *formats.UNCHECKED]
    if rule not in known:
        raise ValueError(f"{rule!r} is unknown{suggestion(rule, known)}")

    def check(value: Any) -> None:
        for each in value if isinstance(value, list) else [value]:
            if rule in formats.FORMATS and each != "":
                formats.conform(rule, each)

    return check


_LIST = "comma_delimited_list"
# How each is read, and the types that it goes with.
CONSTRAINTS: dict[str, tuple[Callable[[Any, str], Check], tuple[str, ...]]] = {
    "range": (lambda rule, sort: _bounded(rule, lambda value: value, ""), ("number",)),
    "length": (_length, ("string", _LIST, "json")),
    "modulo": (_modulo, ("number",)),
    "allowed_values": (_allowed_values, ("string", "number", "boolean", _LIST)),
    "allowed_pattern": (_allowed_pattern, ("string",)),
    "custom_constraint": (_custom, ("string", "number", "boolean", _LIST)),
}
