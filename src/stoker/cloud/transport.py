"""Sends one HTTP request, once. It is imported late, because aiohttp is slow to load."""

import ssl
from collections.abc import Mapping
from typing import NamedTuple

import aiohttp

from stoker import __version__
from stoker.cloud.errors import Unavailable, Unreachable
from stoker.cloud.service import Call

# Shorter than web servers keep an idle connection, as a write on a dead one has an unknown fate.
KEEP_ALIVE = 2


class HttpReply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: bytes


class Transport:
    """A pool of connections, which all users of one cloud share."""

    def __init__(self, tls: ssl.SSLContext | bool, unix_socket: str | None) -> None:
        self._session = aiohttp.ClientSession(
            # The client limits its requests. A write must not queue here once its time is recorded.
            connector=aiohttp.UnixConnector(unix_socket, keepalive_timeout=KEEP_ALIVE, limit=0)
            if unix_socket
            else aiohttp.TCPConnector(ssl=tls, keepalive_timeout=KEEP_ALIVE, limit=0),
            headers={"Accept": "application/json", "User-Agent": f"stoker/{__version__}"},
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        # aiohttp resends PUT and DELETE on a dropped connection, and has no public switch.
        self._session._retry_connection = False

    async def close(self) -> None:
        await self._session.close()

    async def request(
        self, call: Call, root: str, proxy: str | None, headers: Mapping[str, str], timeout: float
    ) -> HttpReply:
        service = call.service
        try:
            async with self._session.request(
                call.method,
                root + call.path,
                params=call.query,
                json=call.body,
                headers=headers,
                proxy=proxy,
                allow_redirects=False,  # A redirect would carry the token elsewhere.
                timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=10),
            ) as reply:
                return HttpReply(reply.status, reply.headers, await reply.read())
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Unreachable(f"cannot reach {service.name} at {root}: {error}") from error
        except TimeoutError as error:
            raise Unavailable(f"{service.name} did not answer in {timeout} s") from error
        except aiohttp.ClientError as error:
            raise Unavailable(f"the connection to {service.name} broke") from error
