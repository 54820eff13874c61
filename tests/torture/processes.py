"""Commands that can die before any store write or cloud call."""

import asyncio
import contextvars
from contextlib import contextmanager, suppress
from unittest import mock

from click.testing import CliRunner
from support.worlds import Killed, Ran

from stoker.cli import main
from stoker.cli.simulated import SimulatedRuntime
from stoker.cloud.transport import Transport
from stoker.store.store import Store

_current = contextvars.ContextVar("process")


class Process(SimulatedRuntime):
    """Once dead, it reaches neither the store nor the cloud, so no clean-up of its has effect."""

    def __init__(self, sim, fuse=None, *, reads_count=True):
        """It dies at the moment with the number `fuse`."""
        super().__init__(sim.simulation)
        self.moments, self.is_dead = 0, False
        self._loop, self._fuse, self._reads_count = sim.simulation.loop, fuse, reads_count
        self._task, self._waits = None, True

    def command(self, words):
        """None if it died."""
        with suppress(Killed):
            result = CliRunner().invoke(main, words, obj=self, catch_exceptions=False)
            return None if self.is_dead else Ran(result.exit_code, result.stdout, result.stderr)
        return None

    def start(self, words):
        """It works whenever the simulation's time passes."""
        self._waits = False
        self.command(words)
        return self

    def run(self, work):
        context = contextvars.copy_context()
        context.run(_current.set, self)
        self._task = self._loop.create_task(work, context=context)
        return self._loop.run_until_complete(self._task) if self._waits else None

    def kill(self):
        """It raises whatever else has ended it."""
        was_alive = not self.is_dead
        self._die()
        with suppress(Killed, asyncio.CancelledError):
            self._loop.run_until_complete(self._task)
            assert not was_alive, "a worker has ended by itself"

    def defuse(self):
        self._fuse = None

    def _die(self):
        if not self.is_dead:
            self.is_dead = True
            self._task.cancel()

    def reach(self, *, writes):
        if writes or self._reads_count:
            self.moments += 1
            if self.moments == self._fuse:
                self._die()
        self.check_pulse()

    def check_pulse(self):
        if self.is_dead:
            raise Killed


@contextmanager
def mortality():
    """A death just after one write is one just before the next, so these are all that differ."""
    write, request = Store.write, Transport.request

    @contextmanager
    def mortal_write(store, **terms):
        is_inner = store._connection.in_transaction()
        with write(store, **terms) as connection:
            database = connection.connection.dbapi_connection
            before = database.total_changes
            yield connection
            if (process := _current.get(None)) and not is_inner:
                if database.total_changes != before:
                    process.reach(writes=True)
                process.check_pulse()

    async def mortal_request(transport, call, *rest):
        _current.get().reach(writes=call.method != "GET")
        return await request(transport, call, *rest)

    with (
        mock.patch.object(Store, "write", mortal_write),
        mock.patch.object(Transport, "request", mortal_request),
    ):
        yield
