"""An event loop whose clock jumps ahead whenever everything is waiting."""

import asyncio
import math
import selectors
import time


class _Skipper(selectors.DefaultSelector):
    def __init__(self, speed: float) -> None:
        super().__init__()
        self.now = 0.0
        self.speed = speed

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is None:
            return super().select()
        # Data on a Unix socket is readable as soon as it is written, so no I/O is skipped over.
        began = time.monotonic()
        events = super().select(timeout / self.speed)
        is_endless = self.speed == math.inf
        self.now += (
            timeout
            if not events
            else 0
            if is_endless
            else min((time.monotonic() - began) * self.speed, timeout)
        )
        return events


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self, speed: float = math.inf) -> None:
        """`speed` is how many of its seconds pass in a real one while it waits."""
        self._skipper = _Skipper(speed)
        super().__init__(self._skipper)

    def time(self) -> float:
        return self._skipper.now

    def set_speed(self, speed: float) -> None:
        self._skipper.speed = speed
