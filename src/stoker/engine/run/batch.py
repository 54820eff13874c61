"""Lets entries that advance on their own share one call."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

In = TypeVar("In")
Out = TypeVar("Out")

GATHER = 0.02
HOLD, LONGEST_HOLD = 3.0, 12.0
STREAM = 8  # While so many items arrive during each hold, the next hold is twice as long.


class Batcher(Generic[In, Out]):
    """Serves one batch at a time. Whatever arrives meanwhile makes up the next."""

    def __init__(
        self,
        serve: Callable[[list[In]], Awaitable[Sequence[Out]]],
        size: int | None = None,
        hold: Callable[[], bool] = lambda: False,
    ) -> None:
        self._serve = serve
        self._size = size
        self._hold = hold  # True while more are about to arrive.
        self._time_limit = HOLD
        self._queue: list[tuple[In, asyncio.Future[Out]]] = []
        self._task: asyncio.Task[None] | None = None

    async def submit(self, item: In) -> Out:
        answer: asyncio.Future[Out] = asyncio.get_running_loop().create_future()
        self._queue.append((item, answer))
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return await answer

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    async def _drain(self) -> None:
        while self._queue:
            await asyncio.sleep(GATHER)
            for _ in range(round(self._time_limit / 0.1)):
                if not self._hold():
                    break
                await asyncio.sleep(0.1)
            is_stream = self._hold() and len(self._queue) >= STREAM
            self._time_limit = min(2 * self._time_limit, LONGEST_HOLD) if is_stream else HOLD
            batch = self._queue[: self._size]
            del self._queue[: self._size]
            try:
                results = await self._serve([item for item, _ in batch])
                for (_, answer), result in zip(batch, results, strict=True):
                    if not answer.done():
                        answer.set_result(result)
            except Exception as error:
                for _, answer in batch:
                    if not answer.done():
                        answer.set_exception(error)
