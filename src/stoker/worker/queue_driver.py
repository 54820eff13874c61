"""Connects PgQueuer to PostgreSQL. It is imported late, because both libraries are an extra."""

from pgqueuer import PsycopgDriver
from psycopg import AsyncConnection


class TwoConnectionDriver(PsycopgDriver):
    """Listens on one connection, and sends queries on another.

    Listening holds a connection for a second at a time, which would allow one query a second.
    """

    def __init__(self, asking: AsyncConnection, listening: AsyncConnection) -> None:
        super().__init__(listening)
        self._asking = PsycopgDriver(asking)

    async def fetch(self, query: str, *args: object) -> list[dict[str, object]]:
        return await self._asking.fetch(query, *args)

    async def execute(self, query: str, *args: object) -> str:
        return await self._asking.execute(query, *args)
