"""HOT's loose reading of values: numbers and booleans may be written as strings."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from stoker.schema.limits import Excess, weigh


def text(value: Any) -> str:
    if isinstance(value, dict | list | None):
        raise ValueError(f"must be a string, not {describe(value)}")
    return str(value)


def number(value: Any) -> int | float:
    """One that fits a float, as it may be reckoned with one."""
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        for read in (float,) if isinstance(value, float) else (int, float):
            with suppress(ValueError, OverflowError):
                if math.isfinite(result := read(value)):
                    return result
    raise ValueError("must be a number")


def integer(value: Any) -> int:
    result = number(value)
    if result != int(result):
        raise ValueError("must be a whole number")
    return int(result)


def boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word in ("true", "t", "yes", "y", "on", "1"):
        return True
    if word in ("false", "f", "no", "n", "off", "0"):
        return False
    raise ValueError("must be true or false")


def delimited_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return [encodable(str(item)) for item in value]
    if not isinstance(value, str):
        raise ValueError(f"must be a list or a string, not {describe(value)}")
    return encodable(value).split(",") if value else []


def structure(value: Any) -> Any:
    """As JSON gives it, so its keys are strings."""
    try:
        written = value if isinstance(value, str) else json.dumps(value)
        result = written and json.loads(written, parse_constant=number, parse_float=number)
        weigh(result)
    except (ValueError, RecursionError):
        raise ValueError("must be valid JSON") from None
    except Excess as excess:
        raise ValueError(str(excess)) from None
    return encodable(result)


def encodable(value: Any) -> Any:
    """Escapes and command lines can give half a surrogate pair, which UTF-8 cannot hold."""
    try:
        (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).encode()
    except UnicodeError:
        raise ValueError("holds something that is no Unicode character") from None
    return value


def pattern(value: Any) -> re.Pattern[str]:
    try:
        return re.compile(value)
    except (TypeError, re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is no regular expression: {error}") from None


BY_TYPE: dict[str, Callable[[Any], Any]] = {
    "string": text,
    "number": number,
    "boolean": boolean,
    "comma_delimited_list": delimited_list,
    "json": structure,
}


def describe(value: Any) -> str:
    """A value's sort, for a message. The value itself may be a secret."""
    sorts = {dict: "a mapping", list: "a list", str: "a string", bool: "a boolean"}
    named = (name for sort, name in sorts.items() if isinstance(value, sort))
    return next(named, "nothing" if value is None else "a number")
