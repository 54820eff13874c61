"""What `stoker worker` and `stoker serve` set up around their work, and their logs."""

import asyncio
import gc
import json
import math
import resource
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import click
from msgspec.structs import replace

from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.cli.options import printable
from stoker.cli.session import Runtime, current_runtime, handling_signals
from stoker.cloud.identity import NoCloudChosen
from stoker.cloud.web import AllowList, Web
from stoker.operations.authorities import Authorities
from stoker.operations.caller import Backend, Context
from stoker.operations.config import Config
from stoker.operations.state import OpenMode, open_state
from stoker.worker.processes import Executor, InProcess, ProcessPool
from stoker.worker.resources import Resources, background_context
from stoker.worker.worker import Worker

Trick = Callable[[], Awaitable[None]]


@dataclass
class Daemon:
    """It is pickled for each child process, which then opens the state and logs in by itself."""

    os_cloud: str | None
    admin_cloud: str | None
    state: str
    timeout: float | None
    allow_url: Sequence[str]
    allow_network: Sequence[str]
    config_file: Path | None
    share: int
    runtime: Runtime = field(default_factory=current_runtime)
    _is_service: bool = False

    def __post_init__(self) -> None:
        config = Config.read(self.config_file) if self.config_file else Config()
        self.config = replace(
            config,
            allow_urls=[*config.allow_urls, *self.allow_url],
            allow_networks=[*config.allow_networks, *self.allow_network],
        )

    def work(self) -> None:
        async def run() -> None:
            async with self._worker() as worker:
                self._say(f"looking after {worker.store.path}")
                await worker.run(self._deadline, "worker")

        self.runtime.run(run())

    def serve(self, address: str | tuple[str, int], public_url: str) -> None:
        from stoker.server.service import ApiServer

        async def run() -> None:
            async with self._worker() as worker:
                worker.store.vault.check()
                handlers = self._executor(worker.shared, self.config.processes.requests, spare=2)
                async with ApiServer(worker, handlers, public_url, self._log).listening(address):
                    self._say(f"serving {worker.store.path} at {public_url}")
                    await worker.run(self._deadline, "serve")

        self._is_service = True
        self.runtime.run(run())

    def console(self, address: tuple[str, int], url: str, tricks: Mapping[str, Trick]) -> None:
        from stoker.server.console.front import Local
        from stoker.server.service import ApiServer

        async def run() -> None:
            async with self._worker() as worker:
                if not worker.shared.backend:
                    raise NoCloudChosen
                handlers, local = self._executor(worker.shared, 2, spare=1), Local(tricks=tricks)
                async with ApiServer(worker, handlers, url, self._log, local).listening(address):
                    click.echo(f"{url}/console/?secret={local.secret}")
                    self._say("open that address in a browser, and keep it to yourself")
                    await worker.run(self._deadline, "console")

        self.runtime.run(run())

    @property
    def _deadline(self) -> float:
        return self.runtime.clock.now() + self.timeout if self.timeout else math.inf

    def _executor(self, shared: Resources, size: int, spare: int = 0) -> Executor[Resources]:
        if not self.runtime.has_processes:
            return InProcess(shared)
        return ProcessPool(partial(self._open, OpenMode.JOIN), self.config.processes, size, spare)

    @asynccontextmanager
    async def _worker(self) -> AsyncIterator[Worker]:
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):  # Some systems call it unlimited, and then refuse that.
            resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        async with self._open(OpenMode.WRITE) as shared, AsyncExitStack() as stack:
            sizes = self.config.processes.stacks, self.config.processes.clusters
            runs, controllers = (self._executor(shared, size) for size in sizes)
            stack.push_async_callback(runs.close)
            stack.push_async_callback(controllers.close)
            if shared.backend:
                shared.serve(shared.backend.operator)
            loop = asyncio.get_running_loop()
            with handling_signals(lambda *_: loop.call_soon_threadsafe(shared.stop.set)):
                yield Worker(shared, runs, controllers, self.share)
            self._say("stopped")

    @asynccontextmanager
    async def _open(self, mode: OpenMode) -> AsyncIterator[Resources]:
        gc.set_threshold(10_000)  # Unlike a command, this makes garbage for ever.
        async with AsyncExitStack() as stack:
            store = stack.enter_context(open_state(self.state, create=True, mode=mode))
            stop, config = asyncio.Event(), self.config

            async def log_in(name: str | None) -> Context:
                cloud, admin = await self.runtime.open_clouds(stack, name, self.admin_cloud)
                return background_context(store, cloud, admin, stop)

            shared = Resources(
                store, self.runtime.clock, stop, config, self._say, Web(None), log_in
            )
            try:
                operator = await log_in(self.os_cloud)
            except NoCloudChosen:
                if self._is_service:
                    raise
                stack.push_async_callback(shared.web.close)
            else:
                authorities = Authorities(
                    operator, AllowList(config.allow_urls, config.allow_networks)
                )
                stack.push_async_callback(authorities.web.close)
                shared.backend, shared.web = (
                    Backend(operator, authorities, config),
                    operator.cloud.web,
                )
            with shared.presence:
                yield shared

    def _log(self, record: Json) -> None:
        click.echo(json.dumps({"time": timestamp(self.runtime.clock.now())} | record), err=True)

    def _say(self, text: str, **about: str) -> None:
        if self._is_service:
            self._log({"message": text} | about)
        else:
            click.echo(printable(f"{timestamp(self.runtime.clock.now())}  {text}"), err=True)
