"""What `stoker worker` sets up around its work, and its log."""

import asyncio
import math
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

import click

from stoker.authorities import Authorities
from stoker.cli.options import printable
from stoker.cli.session import current_runtime, handling_signals
from stoker.cloud.identity import NoCloudChosen
from stoker.cloud.web import AllowList
from stoker.engine.context import Context
from stoker.engine.ledger import Watcher
from stoker.leases.attend import SITES
from stoker.stacks.view import timestamp
from stoker.store.records import Entry, Event, Owner
from stoker.store.store import Store
from stoker.wiring import WIRINGS
from stoker.worker import Worker


def attend(
    os_cloud: str | None,
    admin_cloud: str | None,
    state: str,
    timeout: float | None,
    allow_url: Sequence[str],
    share: int,
) -> None:
    runtime = current_runtime()
    clock = runtime.clock

    def say(text: str) -> None:
        click.echo(printable(f"{timestamp(clock.now())}  {text}"), err=True)

    def watcher_for(owner: Owner) -> Watcher:
        def watch(changed: Sequence[Entry], events: Sequence[Event]) -> None:
            for event in events:
                if event.notice or not event.path or event.status.endswith("_FAILED"):
                    whose = () if owner.sort == SITES.sort else (owner.sort, owner.name)
                    about = " ".join(filter(None, (*whose, event.path)))
                    say(f"{about}  {event.status}  {event.reason}".rstrip())

        return watch

    async def work() -> None:
        async with AsyncExitStack() as stack:
            store, stop = stack.enter_context(Store(state)), asyncio.Event()
            chosen: Context | None = None

            async def context_for(name: str | None) -> Context:
                if chosen:
                    return chosen
                cloud, admin = await runtime.open_clouds(stack, name, admin_cloud)
                return Context(store, cloud, math.inf, admin, wirings=WIRINGS)

            worker = Worker(store, clock, stop, context_for, watcher_for, say, share=share)
            with suppress(NoCloudChosen):
                worker.serve(chosen := await context_for(os_cloud))
                worker.authorities = Authorities(chosen, AllowList(allow_url), cures=chosen.admin)
                stack.push_async_callback(worker.authorities.web.close)
            say(f"looking after {store.path}")
            loop = asyncio.get_running_loop()
            with handling_signals(lambda *_: loop.call_soon_threadsafe(stop.set)):
                await worker.run(clock.now() + timeout if timeout else math.inf)
            say("stopped")

    runtime.run(work())
