"""What `stoker worker` and `stoker serve` set up around their work, and their logs."""

import asyncio
import gc
import json
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

import click

from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.cli.options import printable
from stoker.cli.session import Runtime, current_runtime, handling_signals
from stoker.cloud.identity import NoCloudChosen
from stoker.cloud.web import AllowList
from stoker.operations.authorities import Authorities
from stoker.operations.caller import Backend, Context
from stoker.operations.state import open_state
from stoker.worker.worker import Worker, background_context


@dataclass
class Daemon:
    os_cloud: str | None
    admin_cloud: str | None
    state: str
    timeout: float | None
    allow_url: Sequence[str]
    share: int
    runtime: Runtime = field(default_factory=current_runtime)
    _is_service: bool = False
    _operator: Context | None = None

    def work(self) -> None:
        async def run() -> None:
            async with self._worker() as worker:
                self._say(f"looking after {worker.store.path}")
                await worker.run(self._deadline)

        self.runtime.run(run())

    def serve(self, address: str | tuple[str, int], public_url: str) -> None:
        from stoker.server.service import ApiServer

        async def run() -> None:
            async with self._worker() as worker:
                assert self._operator and worker.authorities
                worker.store.vault.check()
                backend = Backend(self._operator, worker.authorities)
                service = ApiServer(backend, worker, public_url, self._log)
                async with service.listening(address):
                    self._say(f"serving {worker.store.path} at {public_url}")
                    await worker.run(self._deadline)

        self._is_service = True
        self.runtime.run(run())

    @property
    def _deadline(self) -> float:
        return self.runtime.clock.now() + self.timeout if self.timeout else math.inf

    @asynccontextmanager
    async def _worker(self) -> AsyncIterator[Worker]:
        gc.set_threshold(10_000)  # Unlike a command, this makes garbage for ever.
        async with AsyncExitStack() as stack:
            store, stop = stack.enter_context(open_state(self.state, create=True)), asyncio.Event()

            async def context_for(name: str | None) -> Context:
                if self._operator:
                    return self._operator
                cloud, admin = await self.runtime.open_clouds(stack, name, self.admin_cloud)
                return background_context(store, cloud, admin, stop)

            worker = Worker(store, self.runtime.clock, stop, context_for, self._say, self.share)
            try:
                self._operator = operator = await context_for(self.os_cloud)
            except NoCloudChosen:
                if self._is_service:
                    raise
            else:
                worker.serve(operator)
                allowed = AllowList(self.allow_url)
                worker.authorities = Authorities(operator, allowed)
                stack.push_async_callback(worker.authorities.web.close)
            loop = asyncio.get_running_loop()
            with handling_signals(lambda *_: loop.call_soon_threadsafe(stop.set)):
                yield worker
            self._say("stopped")

    def _log(self, record: Json) -> None:
        click.echo(json.dumps({"time": timestamp(self.runtime.clock.now())} | record), err=True)

    def _say(self, text: str, **about: str) -> None:
        if self._is_service:
            self._log({"message": text} | about)
        else:
            click.echo(printable(f"{timestamp(self.runtime.clock.now())}  {text}"), err=True)
