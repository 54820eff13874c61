"""Runs tenants' work in child processes that the system limits, so that it stalls nobody else.

`concurrent.futures` does not fit: its workers run one job at a time, while ours mostly wait for the
cloud, and one death breaks its whole pool.
"""

import asyncio
import multiprocessing
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from itertools import count
from typing import Any, Generic, Protocol, TypeVar

from stoker.base.errors import StokerError
from stoker.cloud.errors import FAILED_CALLS
from stoker.operations.config import Processes
from stoker.worker import child_process
from stoker.worker.child_process import OUT_OF_MEMORY, STOP, receive, send

T = TypeVar("T")
S = TypeVar("S")  # What a process's jobs share. It has an event `stop`.
S_co = TypeVar("S_co", covariant=True)
IDLE_LIFE = 300.0
STOP_TIME_LIMIT = 20.0


class ProcessDied(StokerError):
    """The process ended before the job did."""

    def __init__(self, cause: str, *, is_blamed: bool, had_one_key: bool) -> None:
        super().__init__(cause)
        self.is_blamed = is_blamed  # This job was computing when the process passed a limit.
        self.had_one_key = had_one_key


class Executor(Protocol[S_co]):
    async def run(self, job: Callable[[S_co], Awaitable[T]], key: str) -> T:
        """Jobs with one key share a process. Others share it only if there is no other."""

    def start(self) -> None: ...

    async def close(self) -> None:
        """Tell the jobs to stop, and wait for them."""


class InProcess(Generic[S]):
    """For the simulated cloud, which has only one clock and one event loop."""

    def __init__(self, shared: S) -> None:
        self._shared = shared

    async def run(self, job: Callable[[S], Awaitable[T]], key: str) -> T:
        return await job(self._shared)

    def start(self) -> None:
        pass

    async def close(self) -> None:
        pass


async def _nothing(_: object) -> None:
    pass


class _Child:
    def __init__(self, open_shared: Callable[[], Any], limits: Processes) -> None:
        self.keys: dict[int, str] = {}  # By the number of each job that it has.
        self.is_ending = self.has_worked = False
        self.idle_since = asyncio.get_running_loop().time()
        self.ready: asyncio.Future[asyncio.StreamWriter] = asyncio.Future()
        self._answers: dict[int, asyncio.Future[Any]] = {}
        self._numbers, self._limits = count(1), limits
        self._link, self._far_end = socket.socketpair()
        self._blamed = multiprocessing.RawValue("q")  # The child writes a job's number here.
        self.process = multiprocessing.get_context("forkserver").Process(
            target=child_process.main, args=(self._far_end, open_shared, limits, self._blamed)
        )
        self.life = asyncio.create_task(self._live())

    async def _live(self) -> None:
        reader, writer = await asyncio.open_connection(sock=self._link)
        failure: StokerError | None = None
        try:
            with self._far_end:
                await asyncio.to_thread(self.process.start)
            self.ready.set_result(writer)
            while not failure:
                number, result, error = await receive(reader)
                if number is None:
                    FAILED_CALLS.update(result[0])
                    if result[1] and not self.keys:
                        self.stop()
                elif number == STOP:
                    failure = error
                elif not (answer := self._answers.pop(number)).cancelled():
                    answer.set_exception(error) if error else answer.set_result(result)
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        except OSError as error:
            failure = StokerError(f"cannot start a process: {error.strerror}")
        self.is_ending, keys = True, list(self.keys.values())
        writer.close()
        if self.ready.done():
            await asyncio.to_thread(self.process.join)
        else:
            self.ready.set_result(writer)
        for number, answer in self._answers.items():
            if not answer.cancelled():
                answer.set_exception(failure or self._death(number, len(set(keys)) == 1))

    def _death(self, number: int, had_one_key: bool) -> ProcessDied:
        code, is_blamed = self.process.exitcode, self._blamed.value == number
        cause = f"the process that worked on it has ended with code {code}"
        if is_blamed and code == OUT_OF_MEMORY:
            cause = f"it needs more than the {self._limits.megabytes} MB of memory that it may take"
        elif is_blamed:
            cause = f"it computes for more than {self._limits.seconds} s without a break"
        return ProcessDied(cause, is_blamed=is_blamed, had_one_key=had_one_key)

    def submit(self, job: Callable[[Any], Awaitable[T]], key: str | None) -> "asyncio.Future[T]":
        number, answer = next(self._numbers), asyncio.Future[T]()
        self._answers[number] = answer
        self.ready.add_done_callback(lambda ready: send(ready.result(), number, job))
        if key is not None:
            self.keys[number], self.has_worked = key, True
            answer.add_done_callback(lambda _: self._note_end(number))
        return answer

    def _note_end(self, number: int) -> None:
        del self.keys[number]
        self.idle_since = asyncio.get_running_loop().time()

    def stop(self) -> None:
        if not self.is_ending:
            self.is_ending = True
            self.ready.add_done_callback(lambda ready: send(ready.result(), STOP))


class ProcessPool(Generic[S]):
    """`open_shared` is pickled, and gives each process what its jobs are called with."""

    def __init__(
        self,
        open_shared: Callable[[], AbstractAsyncContextManager[S]],
        limits: Processes,
        size: int,
        spare: int = 0,
    ) -> None:
        """It keeps `spare` processes ready, so that a new key need not wait for one to start."""
        self._open_shared, self._limits = open_shared, limits
        self._size, self._spare = size, min(spare, size)
        self._children: list[_Child] = []
        self._is_closed = False
        # The children are forked from one that has these modules, so they share its memory.
        loaded = [name for name in sys.modules if not name.endswith("__main__")]
        multiprocessing.set_forkserver_preload(loaded)

    def start(self) -> None:
        while len(self._usable) < self._spare:
            self._add()

    @property
    def _usable(self) -> list[_Child]:
        return [each for each in self._children if not each.is_ending]

    def _add(self) -> _Child:
        self._children.append(child := _Child(self._open_shared, self._limits))
        child.life.add_done_callback(lambda _: self._replace(child))
        self._retire_if_idle(child)
        return child

    def _replace(self, ended: _Child) -> None:
        self._children.remove(ended)
        if ended.has_worked and not self._is_closed:  # One that cannot start must not loop.
            self.start()

    async def run(self, job: Callable[[S], Awaitable[T]], key: str) -> T:
        child = await self._child_for(key)
        answer = child.submit(job, key)
        if self._spare and len(self._usable) < self._size and all(c.keys for c in self._usable):
            self._add()
        return await asyncio.shield(answer)

    async def _child_for(self, key: str) -> _Child:
        while True:
            if self._is_closed:
                raise StokerError("it is stopping")
            if child := self._own_or_idle(key):
                return child
            if len(self._usable) < self._size:
                return self._add()
            # All are taken, so it shares one that is only waiting, and not computing.
            probes = {each.submit(_nothing, None): each for each in self._usable}
            await asyncio.wait(probes, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait(probes, timeout=0.002)
            free = [c for probe, c in probes.items() if not (probe.cancel() or probe.exception())]
            if free := [each for each in free if not each.is_ending]:
                return self._own_or_idle(key) or min(free, key=lambda each: len(each.keys))

    def _own_or_idle(self, key: str) -> _Child | None:
        own = (each for each in self._usable if key in each.keys.values())
        return next(own, None) or next((each for each in self._usable if not each.keys), None)

    def _retire_if_idle(self, child: _Child) -> None:
        """A process keeps the memory that its largest job has needed."""
        loop = asyncio.get_running_loop()
        if child.keys or loop.time() < child.idle_since + IDLE_LIFE:
            loop.call_later(IDLE_LIFE / 4, self._retire_if_idle, child)
        elif not child.is_ending and child not in self._usable[: self._spare]:
            child.stop()

    async def close(self) -> None:
        self._is_closed = True
        for child in self._children:
            child.stop()
        if self._children:
            await asyncio.wait([each.life for each in self._children], timeout=STOP_TIME_LIMIT)
        for child in self._children:
            child.process.kill()
