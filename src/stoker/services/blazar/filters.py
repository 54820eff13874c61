"""Blazar's filters on the properties of hosts, with `or` and `not`."""

import json
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

from stoker.base.errors import BadInput

# As Blazar writes it: `[op, "$key", value]` or `["and", ...]`. The empty one lets all hosts pass.
Filter = list[Any]

DEEPEST = 20
LONGEST = 10_000
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_SHORT = re.compile(rf"\$?([\w:.-]+) *({'|'.join(_TESTS)}) *([^\s=<>!].*)")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?", re.ASCII)
_EXAMPLE = """write vcpus>=8, or [">=", "$vcpus", "8"]"""


def parse(text: str) -> Filter:
    """Blazar's JSON, or the short form of one test."""
    text = text.strip()
    if len(text) > LONGEST:
        raise BadInput(f"a filter may have at most {LONGEST} characters")
    if short := _SHORT.fullmatch(text):
        return [short[2], f"${short[1]}", short[3]]
    try:
        written = json.loads(text or "[]", parse_float=str, parse_constant=str)
        return _checked(written, DEEPEST) if written != [] else []
    except (json.JSONDecodeError, RecursionError):
        raise BadInput(f"the filter {text!r} cannot be read: {_EXAMPLE}") from None
    except ValueError as error:
        raise BadInput(f"the filter {text!r} is wrong: {error}") from None


def _checked(part: Any, depth: int) -> Filter:
    if not depth:
        raise ValueError(f"it is nested more than {DEEPEST} deep")
    match part:
        case ["and" | "or", _, *_] | ["not", _]:
            return [part[0], *(_checked(each, depth - 1) for each in part[1:])]
        case ["and" | "or" | "not" as word, *_]:
            raise ValueError(f"{word!r} takes {'one test' if word == 'not' else 'tests'}")
        case [str(word), *_] if word not in _TESTS:
            raise ValueError(f"{word!r} is none of {', '.join(sorted(_TESTS))}, and, or, not")
        case [str(word), str(key), str() | int() as value] if key[1:] and key[0] == "$":
            return [word, key, value if isinstance(value, str) else json.dumps(value)]
        case [str(), str(key), str() | int()]:
            raise ValueError(f"a property is written with a '$' in front, unlike {key!r}")
    raise ValueError(f"{json.dumps(part)} is no test: {_EXAMPLE}")


def all_of(parts: Sequence[Filter]) -> Filter:
    parts = [part for part in parts if part]
    return ["and", *parts] if len(parts) > 1 else next(iter(parts), [])


def tests(part: Filter) -> Iterator[tuple[str, str, str]]:
    """Each as its operator, key and value."""
    if part and part[0] in _TESTS:
        yield part[0], part[1][1:], part[2]
    else:
        for each in part[1:]:
            yield from tests(each)


def matches(part: Filter, properties: Mapping[str, Any]) -> bool:
    """A test on a property that the host lacks is false."""
    if not part:
        return True
    if test := _TESTS.get(part[0]):
        if (value := properties.get(part[1][1:])) is None:
            return False
        have, wanted = number(str(value)), number(part[2])
        if have is not None and wanted is not None:
            return test(have, wanted)
        # Otherwise "many" would be more than 8.
        is_comparable = have is wanted or test in (operator.eq, operator.ne)
        return is_comparable and test(str(value), part[2])
    results = (matches(each, properties) for each in part[1:])
    return all(results) if part[0] == "and" else any(results) == (part[0] == "or")


@lru_cache(maxsize=4096)
def number(text: str) -> Decimal | None:
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def in_words(part: Filter) -> str:
    if not part or part[0] in _TESTS:
        return " ".join(next(((key, word, value) for word, key, value in tests(part)), ()))
    inner = [in_words(each) if each[0] in _TESTS else f"({in_words(each)})" for each in part[1:]]
    return f"not {inner[0]}" if part[0] == "not" else f" {part[0]} ".join(inner)
