"""HOT's loose reading of values: numbers and booleans may be written as strings."""

import json
import math
from collections.abc import Callable
from typing import Any

from stoker.hot.source import describe


def text(value: Any) -> str:
    if isinstance(value, dict | list | None):
        raise ValueError(f"must be a string, not {describe(value)}")
    return str(value)


def number(value: Any) -> int | float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    for read in (int, float) if isinstance(value, str) else ():
        try:
            if math.isfinite(result := read(value)):
                return result
        except (ValueError, OverflowError):
            continue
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
        return [str(item) for item in value]
    if not isinstance(value, str):
        raise ValueError(f"must be a list or a string, not {describe(value)}")
    return value.split(",") if value else []


def structure(value: Any) -> Any:
    """As JSON gives it, so its keys are strings."""
    try:
        written = value if isinstance(value, str) else json.dumps(value)
        return written and json.loads(written, parse_constant=number)
    except (ValueError, RecursionError):
        raise ValueError("must be valid JSON") from None


BY_TYPE: dict[str, Callable[[Any], Any]] = {
    "string": text,
    "number": number,
    "boolean": boolean,
    "comma_delimited_list": delimited_list,
    "json": structure,
}
