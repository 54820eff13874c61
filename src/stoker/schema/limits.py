"""How much a template may ask for. Each limit is met with a quick refusal."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

LARGEST_FILE = 16 * 2**20
LARGEST_TEXT = 32 * 2**20
MOST_VALUES = 1_000_000  # In a file once its aliases are expanded, or in one computed value.
DEEPEST_VALUE = 100
LONGEST_NUMERAL = 3000  # In any base, Python can still write it in decimal.
MOST_ALIKE = 1000  # Equal rules or routes of one resource.
MOST_REPEATS = 100_000
MOST_RESOURCES = 50_000
DEEPEST_NESTING = 10
CPU_SECONDS = 2.0  # For one pattern or one yaql expression.
STACK_CPU_SECONDS, RESOURCE_CPU_SECONDS = 8.0, 0.002  # For all of a stack's, and its functions.
LARGEST_STACK = 64 * 2**20  # All its properties, metadata and outputs.
MOST_PASSED = 128 * 2**20  # To all its nested templates.
_BYTES_IN_A_PART = 8


class Excess(BaseException):
    """It is no `Exception`, so that a library that it interrupts cannot swallow it."""


def weigh(value: Any, times: int = 1) -> int:
    """About how many bytes it takes to store. In memory, a vast value may share its parts."""
    values = text = 0
    unvisited = [(value, 0)]
    while unvisited:
        value, depth = unvisited.pop()
        if isinstance(value, dict | list):
            values += len(value) * times
            if isinstance(value, dict):
                text += sum(len(key) for key in value if isinstance(key, str)) * times
                value = value.values()
            unvisited += [(part, depth + 1) for part in value]
        elif isinstance(value, str):
            text += len(value) * times
        if values > MOST_VALUES or depth > DEEPEST_VALUE:
            raise Excess(f"has more than {MOST_VALUES} parts, or {DEEPEST_VALUE} levels")
        check_length(text)
    return text + values * _BYTES_IN_A_PART


def check_length(length: int) -> None:
    if length > LARGEST_TEXT:
        raise Excess(f"has more than {LARGEST_TEXT // 2**20} MB of text")


def join(delimiter: str, parts: Sequence[str]) -> str:
    check_length(len(delimiter) * len(parts) + sum(map(len, parts)))
    return delimiter.join(parts)


@contextmanager
def briefly() -> Iterator[None]:
    """Counts processor time, so that a busy machine refuses nothing that an idle one takes."""
    if threading.current_thread() is not threading.main_thread() or not hasattr(
        signal, "setitimer"
    ):
        yield
        return

    def give_up(*_: object) -> None:
        raise Excess(f"takes more than {CPU_SECONDS:g} s")

    previous = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
