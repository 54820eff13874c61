"""Requests to addresses that users give, such as health URLs. They carry no token."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from posixpath import normpath

import aiohttp
from yarl import URL

from stoker import __version__
from stoker.base.errors import Forbidden
from stoker.base.values import Json
from stoker.cloud.errors import Unreachable

TIMEOUT = 10
LONGEST_REPLY = 65536
AT_ONCE = 50
MOST_REDIRECTS = 5


@dataclass(frozen=True)
class AllowList:
    """The addresses that users may have fetched, as starts of URLs. A host may have a `*`."""

    starts: Sequence[str] = ()

    def check(self, address: str | URL) -> None:
        try:
            url = URL(address)
            path = normpath("/" + url.path.replace("\\", "/").lstrip("/")) + "/"
            is_allowed = any(
                (url.scheme, url.port) == (start.scheme, start.port)
                and fnmatchcase(url.host or "", start.host or "")
                and path.startswith(start.path.rstrip("/") + "/")
                for start in map(URL, self.starts)
            )
        except ValueError:
            is_allowed = False
        if not is_allowed:
            raise Forbidden("the address is not among those that the operator allows")


class Web:
    """A client for such addresses. With an allow list, it checks every redirect too."""

    def __init__(self, unix_socket: str | None, allowed: AllowList | None = None) -> None:
        self._allowed = allowed
        self._unix_socket = unix_socket
        self._session: aiohttp.ClientSession | None = None

    def within(self, allowed: AllowList) -> "Web":
        return Web(self._unix_socket, allowed)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def visit(
        self, url: str, body: Json | None = None, *, verify: bool = True, most: int = LONGEST_REPLY
    ) -> tuple[int, str]:
        """The status, and the start of the reply. With a body it is a POST."""
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.UnixConnector(self._unix_socket, force_close=True)
            if self._unix_socket
            else aiohttp.TCPConnector(force_close=True, limit=AT_ONCE),
            headers={"User-Agent": f"stoker/{__version__}"},
            cookie_jar=aiohttp.DummyCookieJar(),
            # There is no total limit, since it would count the wait for a free connection.
            timeout=aiohttp.ClientTimeout(sock_connect=TIMEOUT, sock_read=TIMEOUT),
        )
        content = b""
        try:
            target = URL(url)
            for _ in range(MOST_REDIRECTS + 1):
                if self._allowed:
                    self._allowed.check(target)
                async with self._session.request(
                    "GET" if body is None else "POST",
                    target,
                    json=body,
                    ssl=verify,
                    allow_redirects=False,
                ) as reply:
                    if 300 <= reply.status < 400 and "Location" in reply.headers:
                        target = target.join(URL(reply.headers["Location"]))
                        body = body if reply.status in (307, 308) else None
                        continue
                    while len(content) < most and not reply.content.at_eof():
                        content += await reply.content.read(most - len(content))
                    return reply.status, content.decode(errors="replace")
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            # The address is not repeated: it may hold a secret.
            why = getattr(error, "strerror", None) or type(error).__name__
            raise Unreachable(f"no answer ({why})") from error
        raise Unreachable("no answer (too many redirects)")
