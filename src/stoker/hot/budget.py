"""How much time and room one whole stack may take, beyond the limits on each of its values."""

import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from stoker.schema import limits


class Room:
    """Adds up the sizes of values. One that is evaluated again counts once."""

    def __init__(self, most: int, what: str) -> None:
        self.used = 0
        self._most, self._what = most, what
        self._sizes: dict[Hashable, int] = {}

    def take(self, key: Hashable, value: Any) -> None:
        size = limits.weigh(value)
        self.used += size - self._sizes.get(key, 0)
        self._sizes[key] = size
        if self.used > self._most:
            raise limits.Excess(f"brings {self._what} to more than {self._most // 2**20} MB")


class Budget:
    """Each method raises `Excess` once its share is used up."""

    def __init__(self) -> None:
        self.stored = Room(limits.LARGEST_STACK, "the stack's values")
        self.passed = Room(limits.MOST_PASSED, "all that nested templates are given")
        self._seconds = limits.STACK_CPU_SECONDS
        self._spent = 0.0
        self._since: float | None = None

    def add_resource(self) -> None:
        self._seconds += limits.RESOURCE_CPU_SECONDS

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Counts processor time, so that a busy machine refuses nothing that an idle one takes."""
        outer, now = self._since, time.thread_time()
        if self._spent + now - (now if outer is None else outer) > self._seconds:
            raise limits.Excess(f"brings the stack's computing to more than {self._seconds:.0f} s")
        if outer is not None:
            yield
            return
        self._since = now
        try:
            yield
        finally:
            self._spent, self._since = self._spent + time.thread_time() - now, None
