"""The inside of a pool's process: its limits, and the loop that runs the jobs that it is sent."""

import asyncio
import gc
import multiprocessing
import os
import pickle
import resource
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NoReturn

from stoker.base.errors import StokerError
from stoker.cloud.errors import FAILED_CALLS
from stoker.operations.config import Processes

TICK = 0.5
OUT_OF_MEMORY, OUT_OF_TIME = 86, 87  # Exit codes.
STOP = 0  # In place of a job's number.
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
_job_number = ContextVar("job_number", default=0)


async def receive(reader: asyncio.StreamReader) -> Any:
    return pickle.loads(await reader.readexactly(int.from_bytes(await reader.readexactly(4))))


def send(writer: asyncio.StreamWriter, *message: Any) -> None:
    content = pickle.dumps(message)
    writer.write(len(content).to_bytes(4) + content)


def main(
    link: socket.socket, open_shared: Callable[[], Any], limits: Processes, blamed: Any
) -> None:
    def die(code: int) -> NoReturn:
        blamed.value = _job_number.get()
        os._exit(code)

    for number in (signal.SIGINT, signal.SIGTERM):  # The parent says when to stop.
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGPROF, lambda *_: die(OUT_OF_TIME))
    gc.freeze()  # A collection would write to, and so copy, the pages that are shared.
    _limit(resource.RLIMIT_DATA, limits.megabytes * 2**20)
    _limit(resource.RLIMIT_CORE, 0)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    asyncio.run(_serve(link, open_shared, limits, die))


def _limit(which: int, to: int) -> None:
    with suppress(ValueError):  # The operator has set a lower one.
        resource.setrlimit(which, (to, resource.getrlimit(which)[1]))


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


async def _serve(
    link: socket.socket,
    open_shared: Callable[[], Any],
    limits: Processes,
    die: Callable[[int], NoReturn],
) -> None:
    reader, writer = await asyncio.open_connection(sock=link)
    loop, jobs = asyncio.get_running_loop(), set[asyncio.Task[None]]()

    def tick() -> None:
        """The process ends unless its event loop gets here again in time."""
        signal.setitimer(signal.ITIMER_PROF, limits.seconds)
        # Python runs no handler during a call into C, so the system has a later limit of its own.
        _limit(resource.RLIMIT_CPU, round(time.process_time()) + 2 * limits.seconds)
        loop.call_later(TICK, tick)
        # Python seldom gives memory back, so the pool replaces a process that has taken much.
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT
        send(writer, None, (dict(FAILED_CALLS), peak > limits.megabytes * 2**20 / 3), None)
        FAILED_CALLS.clear()

    async def run(number: int, job: Callable[[Any], Awaitable[Any]]) -> None:
        _job_number.set(number)
        try:
            send(writer, number, await job(shared), None)
        except MemoryError:
            die(OUT_OF_MEMORY)
        except Exception as error:
            send(writer, number, None, _as_text(error))

    tick()
    try:
        async with open_shared() as shared:
            while (message := await receive(reader))[0] != STOP:
                jobs.add(task := asyncio.create_task(run(*message)))
                task.add_done_callback(jobs.discard)
            shared.stop.set()
            await asyncio.gather(*jobs)
    except StokerError as error:
        send(writer, STOP, None, _as_text(error))
    except (asyncio.IncompleteReadError, ConnectionError):
        return
    writer.close()
    await writer.wait_closed()


def _as_text(error: Exception) -> StokerError:
    """Not every exception can be pickled."""
    if isinstance(error, StokerError):
        return StokerError(str(error))
    return StokerError(f"unexpected {''.join(traceback.format_exception(error))}")
