"""Gives each owner that needs work to one worker."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING

from stoker.errors import BadInput

if TYPE_CHECKING:
    from pgqueuer import Queries

ENTRYPOINT = "stoker.owner"
HEARTBEAT = timedelta(seconds=8)
PATIENCE = 5.0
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
        super().__init__(attend)
        self._url = url
        self._queries: Queries | None = None
        self._consumer: asyncio.Task[None] | None = None
        try:
            import pgqueuer  # noqa: F401
        except ImportError:
            raise BadInput("a state in PostgreSQL needs: pip install 'stoker[postgres]'") from None

    async def offer(self, owner_ids: Sequence[str]) -> None:
        import psycopg

        if not self._consumer or self._consumer.done():
            self._consumer = asyncio.create_task(self._consume())
        if self._queries and owner_ids:
            try:
                async with asyncio.timeout(PATIENCE):
                    await self._queries.enqueue(
                        [ENTRYPOINT] * len(owner_ids),
                        [each.encode() for each in owner_ids],
                        [0] * len(owner_ids),
                        dedupe_key=[*owner_ids],
                        on_conflict="skip",
                    )
            except (psycopg.Error, TimeoutError):
                log.debug("cannot offer", exc_info=True)
                await self.close()

    async def _consume(self) -> None:
        """It ends when its connection does. The work that it has started goes on."""
        import psycopg
        from pgqueuer import Job, PsycopgDriver, Queries, QueueManager

        async def run(job: Job) -> None:
            await asyncio.shield(self._attend((job.payload or b"").decode()))

        logging.getLogger("pgqueuer").addHandler(logging.NullHandler())
        try:
            connecting = psycopg.AsyncConnection.connect(
                self._url, autocommit=True, connect_timeout=5
            )
            async with await connecting as connection:
                queries = Queries(PsycopgDriver(connection))
                await _install(queries)
                manager = QueueManager(queries)
                manager.entrypoint(ENTRYPOINT)(run)
                self._queries = queries
                working = asyncio.create_task(
                    manager.run(timedelta(seconds=1), batch_size=2, heartbeat_timeout=HEARTBEAT)
                )
                try:
                    while not (working.done() or connection.closed):
                        await asyncio.wait([working], timeout=0.5)
                finally:
                    self._queries = None
                    manager.shutdown.set()
                    await asyncio.wait([working], timeout=0 if connection.closed else 1)
                    working.cancel()
                    working.add_done_callback(lambda task: task.cancelled() or task.exception())
        except psycopg.Error:
            log.debug("the queue is out of reach", exc_info=True)

    async def close(self) -> None:
        if self._consumer:
            self._consumer.cancel()
            await asyncio.wait([self._consumer], timeout=PATIENCE)


async def _install(queries: "Queries") -> None:
    import psycopg

    if not await queries.has_table(queries.qbe.settings.queue_table):
        with suppress(psycopg.errors.UniqueViolation, psycopg.errors.DuplicateObject):
            await queries.install()  # Another first worker may be doing the same.
