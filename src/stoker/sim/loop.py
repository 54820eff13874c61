"""An event loop whose clock jumps ahead whenever everything is waiting."""

import asyncio
import math
import selectors


class _Skipper(selectors.DefaultSelector):
    def __init__(self, speed: float) -> None:
        super().__init__()
        self.now = 0.0
        self._speed = speed

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is None:
            return super().select()
        # Data on a Unix socket is readable as soon as it is written, so no I/O is skipped over.
        events = super().select(timeout / self._speed)
        if not events:
            self.now += timeout
        return events


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self, speed: float = math.inf) -> None:
        """`speed` is how many of its seconds pass in a real one while it waits."""
        self._skipper = _Skipper(speed)
        super().__init__(self._skipper)

    def time(self) -> float:
        return self._skipper.now
