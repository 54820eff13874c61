"""Requests to addresses that users give, such as health URLs. They carry no token."""

import aiohttp

from stoker import __version__
from stoker.cloud.errors import Unreachable
from stoker.values import Json

TIMEOUT = 10
LONGEST_REPLY = 65536
AT_ONCE = 50


class Web:
    def __init__(self, unix_socket: str | None) -> None:
        self._unix_socket = unix_socket
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def visit(
        self, url: str, body: Json | None = None, *, verify: bool = True
    ) -> tuple[int, str]:
        """The status, and the start of the reply. With a body it is a POST."""
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.UnixConnector(self._unix_socket, force_close=True)
            if self._unix_socket
            else aiohttp.TCPConnector(force_close=True, limit=AT_ONCE),
            headers={"User-Agent": f"stoker/{__version__}"},
            cookie_jar=aiohttp.DummyCookieJar(),
            # Not a total: the wait for our turn says nothing about the far end.
            timeout=aiohttp.ClientTimeout(sock_connect=TIMEOUT, sock_read=TIMEOUT),
        )
        method, content = "GET" if body is None else "POST", b""
        try:
            async with self._session.request(method, url, json=body, ssl=verify) as reply:
                while len(content) < LONGEST_REPLY and not reply.content.at_eof():
                    content += await reply.content.read(LONGEST_REPLY - len(content))
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            # The address is not repeated: it may hold a secret.
            why = getattr(error, "strerror", None) or type(error).__name__
            raise Unreachable(f"no answer ({why})") from error
        return reply.status, content.decode(errors="replace")
