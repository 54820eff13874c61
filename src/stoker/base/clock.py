"""Time and chance, injected so that a run can be replayed in virtual time."""

import random
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field


def backoff(failures: int, *, first: float = 1.0, most: float = 16.0) -> float:
    """Seconds to pause after so many failures in a row. Each one doubles it."""
    return min(most, first * 2.0 ** min(failures - 1, 20)) if failures else 0.0


@dataclass(frozen=True)
class Clock:
    now: Callable[[], float] = time.time
    dice: random.Random = field(default_factory=random.SystemRandom)

    def new_id(self) -> str:
        return str(uuid.UUID(int=self.dice.getrandbits(128), version=4))

    def backoff(self, failures: int, first: float = 1.0, most: float = 16.0) -> float:
        """A back-off with jitter, so that callers which failed together do not retry together."""
        return backoff(max(failures, 1), first=first, most=most) * self.dice.uniform(0.75, 1.25)
