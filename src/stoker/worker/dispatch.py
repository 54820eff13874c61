"""Gives each owner that needs work to one worker."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING

from stoker.base.errors import BadInput
from stoker.store.database import StoreError, cause_of

if TYPE_CHECKING:
    from pgqueuer import Queries

ENTRYPOINT = "stoker.owner"
HEARTBEAT = timedelta(seconds=6)
TIME_LIMIT = 5.0
TRIM_EVERY = 3600.0
log = logging.getLogger(__name__)

# Starts on an owner, unless that is under way, and gives the task.
Attend = Callable[[str], "asyncio.Task[None]"]


class Dispatcher:
    """For a state in a file. Its locks settle any race between workers."""

    def __init__(self, attend: Attend) -> None:
        self._attend = attend

    async def offer(self, owner_ids: Sequence[str]) -> None:
        for owner_id in owner_ids:
            self._attend(owner_id)

    async def close(self) -> None:
        pass


class QueueDispatcher(Dispatcher):
    """Through PgQueuer, which spreads the jobs and gives those of a silent worker to another.

    It fences nothing, and drops an offer for a job that is running. So the epoch is what keeps a
    state safe, and every worker offers all that is due again and again.
    """

    def __init__(self, attend: Attend, url: str) -> None:
        from stoker.store import postgres

        super().__init__(attend)
        self._terms = postgres.connection_terms(url)
        self._queries: Queries | None = None
        self._consumer: asyncio.Task[None] | None = None
        self._trouble = ""
        try:
            import pgqueuer  # noqa: F401
        except ImportError:
            raise BadInput(postgres.NEEDS_EXTRA) from None
        # It would print a traceback for each job while the server is away.
        logging.getLogger("pgqueuer").setLevel(logging.CRITICAL)

    async def offer(self, owner_ids: Sequence[str]) -> None:
        """It raises for as long as the queue does not work."""
        import psycopg

        if not self._consumer or self._consumer.done():
            self._consumer = asyncio.create_task(self._consume())
        if self._queries and owner_ids:
            try:
                async with asyncio.timeout(TIME_LIMIT):
                    await self._queries.enqueue(
                        [ENTRYPOINT] * len(owner_ids),
                        [each.encode() for each in owner_ids],
                        [0] * len(owner_ids),
                        dedupe_key=[*owner_ids],
                        on_conflict="skip",
                    )
            except (psycopg.Error, TimeoutError) as error:
                self._trouble = cause_of(error) or "it does not answer"
                await self.close()
        if self._trouble:
            raise StoreError(f"cannot use the queue: {self._trouble}")

    async def _consume(self) -> None:
        """It ends when a connection does. The work that it has started goes on."""
        from pgqueuer import Queries
        from psycopg import AsyncConnection

        from stoker.worker.queue_driver import TwoConnectionDriver

        try:
            async with (
                await AsyncConnection.connect(**self._terms, autocommit=True) as asking,
                await AsyncConnection.connect(**self._terms, autocommit=True) as listening,
            ):
                await _install(queries := Queries(TwoConnectionDriver(asking, listening)))
                await self._manage(queries, lambda: asking.closed or listening.closed)
        except Exception as error:  # PgQueuer raises plain ones for tables that it cannot use.
            log.debug("the queue is out of reach", exc_info=True)
            self._trouble = cause_of(error)

    async def _manage(self, queries: "Queries", is_cut: Callable[[], bool]) -> None:
        from pgqueuer import Job, QueueManager

        loop, manager = asyncio.get_running_loop(), QueueManager(queries)
        over: asyncio.Future[None] = loop.create_future()

        @manager.entrypoint(ENTRYPOINT)
        async def run(job: Job) -> None:
            work = self._attend((job.payload or b"").decode())
            await asyncio.wait([work, over], return_when=asyncio.FIRST_COMPLETED)

        await manager.verify_structure()
        self._queries, self._trouble, trim_at = queries, "", 0.0
        working = asyncio.create_task(
            manager.run(
                timedelta(seconds=1),
                batch_size=5,  # With more a burst is not spread; with fewer a takeover is slow.
                heartbeat_timeout=HEARTBEAT,
                log_aggregation_interval=timedelta(0),
            )
        )
        try:
            while not (working.done() or is_cut()):
                if loop.time() >= trim_at:  # Nothing reads its log, and nothing else empties it.
                    trim_at = loop.time() + TRIM_EVERY
                    await queries.clear_queue_log(ENTRYPOINT)
                await asyncio.wait([working], timeout=0.5)
            if working.done():
                working.result()
        finally:
            self._queries = None
            working.add_done_callback(lambda task: task.cancelled() or task.exception())
            over.set_result(None)
            manager.shutdown.set()
            try:
                await asyncio.wait([working], timeout=2)
            finally:
                working.cancel()

    async def close(self) -> None:
        if self._consumer:
            self._consumer.cancel()
            await asyncio.wait([self._consumer], timeout=TIME_LIMIT)


async def _install(queries: "Queries") -> None:
    from psycopg import errors

    if not await queries.has_table(queries.qbe.settings.queue_table):
        with suppress(errors.UniqueViolation, errors.DuplicateObject, errors.DuplicateTable):
            await queries.install()  # Another first worker may be doing the same.
