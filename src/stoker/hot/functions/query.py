"""The `yaql` function. Its library takes a while to load, so only templates that use it pay."""

import collections.abc  # noqa: F401  (yaql uses it without importing it)
import hashlib
import json
import re
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Any

from stoker.schema import coerce, limits

LONGEST_NUMBER = 2**16  # In bits.
LONGEST_ERROR = 200
_UNSTEADY = re.compile(r"\b(random|now|localtz|call)\b")  # `call` could name the others.


@cache
def _library() -> tuple[Any, Any]:
    import yaql

    options = {"yaql.limitIterators": limits.MOST_REPEATS, "yaql.memoryQuota": limits.LARGEST_TEXT}
    context = yaql.create_context().create_child_context()
    # One step of the real one can fill the memory, and no quota or timer would see it in time.
    context.register_function(_shift_left, name="shiftBitsLeft", exclusive=True)
    return yaql.YaqlFactory().create(options), context


def _shift_left(value: int, bits_number: int) -> int:
    if bits_number > LONGEST_NUMBER:
        raise limits.Excess(f"makes a number of more than {LONGEST_NUMBER} bits")
    return value << bits_number


@lru_cache(maxsize=1000)
def parse(expression: str) -> Any:
    engine, _ = _library()
    try:
        with limits.briefly():
            return engine(expression)
    except Exception as error:
        raise ValueError(f"its expression is broken: {error}") from None


def evaluate(argument: Any) -> Any:
    if argument.keys() - {"expression", "data"} or not isinstance(argument["expression"], str):
        raise TypeError
    statement, context = parse(argument["expression"]), _library()[1].create_child_context()
    try:
        with limits.briefly():
            result = statement.evaluate({"data": argument.get("data", {})}, context)
            written = json.dumps(result, default=_plain, allow_nan=False)
    except Exception as error:  # An expression can make the library raise anything.
        # A long text is left out. Cutting it could cut a secret, which would then go unmasked.
        details = f": {error}" if len(str(error)) <= LONGEST_ERROR else ""
        raise ValueError(f"{type(error).__name__}{details}") from None
    try:
        return coerce.structure(written)
    except ValueError as error:
        raise ValueError(f"its result {error}") from None


def recall(answers: dict[bytes, Any], argument: Any) -> Any:
    """`evaluate`, once for each question: the library takes milliseconds for the simplest."""
    if _UNSTEADY.search(str(argument["expression"])):
        return evaluate(argument)
    if (key := hashlib.sha256(repr(argument).encode()).digest()) not in answers:
        answers[key] = evaluate(argument)
    return answers[key]


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.strftime("%Y-%m-%dT%H:%M:%S.%f")
    return str(value) if isinstance(value, timedelta) else list(value)
