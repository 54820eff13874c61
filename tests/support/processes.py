"""Real commands that run side by side in the simulated cloud, as if each were a process.

Their coroutines share the simulation's event loop. The synchronous part of each command has a
thread, but only one thread runs at a time, so a seed always gives the same order of events.
"""

import contextvars
import io
import json
import signal
import sqlite3
import sys
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from unittest import mock

import aiohttp

from stoker.cli import main
from stoker.cli.simulated import SimulatedRuntime
from stoker.store.store import Store

SENDER = "x-sender"  # It holds the name of the process, and the time at which it sent the request.
_STREAMS = ("stdin", "stdout", "stderr")
_current = contextvars.ContextVar("process", default=None)


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    def expect(self, code):
        assert self.code == code, self.text
        assert "Traceback" not in self.text
        return self

    def json(self, code=0):
        return json.loads(self.expect(code).out)


class Killed(BaseException):
    """No handler in Stoker catches this, as none would run after a SIGKILL."""


class Process(SimulatedRuntime):
    """A command in the background. It advances whenever simulated time passes.

    Once it is killed it reaches neither the store nor the cloud, so its clean-up has no effect.
    """

    def __init__(self, simulation, words, *, on_call=None, on_output=None, on_exit=None, name=""):
        """`on_call(process, method)` comes before each request, and before each commit to the
        store with the method `COMMIT`. `on_output(process, text)` follows each write to standard
        error. A `name` is sent to the cloud with each request, in the header `SENDER`.
        """
        super().__init__(simulation)
        self.words, self.is_killed = [str(word) for word in words], False
        self.name, self.stdin, self.stdout = name, io.StringIO(), io.StringIO()
        self.stderr = _Watched(partial(on_output, self)) if on_output else io.StringIO()
        self.handlers = {}  # For signals.
        self._on_call, self._on_exit = on_call, on_exit
        self._loop, self._ended = simulation.loop, simulation.loop.create_future()
        self._context = contextvars.copy_context()
        self._context.run(_current.set, self)
        self._work = self._task = self._code = self._crash = None
        self._thread_may_run, self._loop_may_run = threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=self._context.copy().run, args=[self._main], daemon=True).start()
        self._run_thread()

    @property
    def is_running(self):
        return not self._ended.done()

    @property
    def result(self):
        """What it has printed so far, and its exit code once it has one."""
        if self._crash:
            raise self._crash
        code = -signal.SIGKILL if self.is_killed else self._code
        return Ran(code, self.stdout.getvalue(), self.stderr.getvalue())

    def wait(self):
        if self.is_running:
            self._loop.run_until_complete(self._ended)
        return self.result

    def send_signal(self, number):
        if self.is_running and callable(handler := self.handlers.get(number)):
            self._context.copy().run(handler, number, None)
        else:
            self.kill()

    def kill(self):
        if self.is_running and not self.is_killed:
            self.is_killed = True
            if self._task:
                self._task.cancel()

    def before_call(self, method):
        if self._on_call and not self.is_killed:
            self._on_call(self, method)
        if self.is_killed:
            raise Killed

    def run(self, work):
        """Stoker calls this in the command's thread, which then waits for the loop."""
        self._work = work
        self._loop_may_run.release()
        self._thread_may_run.acquire()
        return self._task.result()

    def _main(self):
        self._thread_may_run.acquire()
        try:
            main.main(self.words, "stoker", obj=self)
        except SystemExit as ending:
            self._code = ending.code or 0
        except BaseException as error:
            self._crash = None if self.is_killed else error
        self._loop_may_run.release()

    def _run_thread(self, _=None):
        """Let the command's thread go on until it has a coroutine for the loop, or has ended."""
        with _streams_by_process():
            self._thread_may_run.release()
            self._loop_may_run.acquire()
        if work := self._work:
            self._work = None
            self._task = self._loop.create_task(work, context=self._context)
            self._task.add_done_callback(self._run_thread)
            return
        self._ended.set_result(None)
        if self._on_exit:
            self._on_exit(self)


class _Watched(io.StringIO):
    def __init__(self, on_write):
        super().__init__()
        self._on_write = on_write

    def write(self, text):
        written = super().write(text)
        self._on_write(text)
        return written


class _Stream:
    """A standard stream that belongs to whichever process is running."""

    def __init__(self, name):
        self._name, self._outer = name, getattr(sys, name)

    def __getattr__(self, attribute):
        process = _current.get()
        return getattr(getattr(process, self._name) if process else self._outer, attribute)

    def write(self, text):
        # click keeps a bound method, and tells a text stream by its refusal of bytes.
        return self.__getattr__("write")(text)


@contextmanager
def _streams_by_process():
    before = [getattr(sys, name) for name in _STREAMS]
    if not isinstance(sys.stdout, _Stream):
        sys.stdin, sys.stdout, sys.stderr = map(_Stream, _STREAMS)
    try:
        yield
    finally:
        sys.stdin, sys.stdout, sys.stderr = before


@contextmanager
def processes_on(loop):
    """Give each `Process` its own streams and signal handlers, and the means to be killed."""
    run_forever, set_handler = loop.run_forever, signal.signal
    write, request = Store.write, aiohttp.ClientSession._request

    def run_with_streams():
        with _streams_by_process():
            run_forever()

    def set_own_handler(number, handler):
        if not (process := _current.get()):
            return set_handler(number, handler)
        previous, process.handlers[number] = process.handlers.get(number), handler
        return previous

    @contextmanager
    def write_unless_killed(store, **options):
        process, is_nested = _current.get(), store._connection.in_transaction()
        with write(store, **options) as connection:
            if not process or is_nested or store.url:
                yield connection
                return
            database = connection.connection.dbapi_connection
            before = database.total_changes
            yield connection
            if database.total_changes != before:
                process.before_call("COMMIT")
            elif process.is_killed:
                raise Killed

    async def request_unless_killed(session, method, *arguments, **options):
        if process := _current.get():
            process.before_call(method)
            if process.name:
                sender = f"{process.name} {process.clock.now()}"
                options["headers"] = {**(options.get("headers") or {}), SENDER: sender}
        return await request(session, method, *arguments, **options)

    with ExitStack() as stack:
        for target, name, replacement in [
            (loop, "run_forever", run_with_streams),
            (signal, "signal", set_own_handler),
            (sqlite3, "connect", partial(sqlite3.connect, check_same_thread=False)),
            (Store, "write", write_unless_killed),
            (aiohttp.ClientSession, "_request", request_unless_killed),
        ]:
            stack.enter_context(mock.patch.object(target, name, replacement))
        yield
