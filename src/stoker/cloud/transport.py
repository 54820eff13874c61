"""Sends one HTTP request, once. It is imported late, because aiohttp is slow to load."""

import ssl
from collections.abc import Mapping

import aiohttp

from stoker import __version__
from stoker.cloud.errors import Unavailable, Unreachable
from stoker.cloud.service import Call, HttpReply

# Shorter than web servers keep an idle connection, as a write on a dead one has an unknown fate.
KEEP_ALIVE = 2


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
        # aiohttp resends PUT and DELETE on a dropped connection, and has no public switch for that.
        # `test_a_write_is_never_resent_when_the_connection_drops` fails if this stops working.
        self._session._retry_connection = False

    async def close(self) -> None:
        await self._session.close()

    async def request(
        self, call: Call, root: str, proxy: str | None, headers: Mapping[str, str], timeout: float
    ) -> HttpReply:
        service, is_raw = call.service, isinstance(call.body, bytes)
        try:
            async with self._session.request(
                call.method,
                root + call.path,
                params=call.query,
                data=call.body if is_raw else None,
                json=None if is_raw else call.body,
                headers=headers,
                proxy=proxy,
                allow_redirects=False,  # A redirect would carry the token elsewhere.
                timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=10),
            ) as reply:
                return HttpReply(reply.status, reply.headers, await reply.read())
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Unreachable(f"cannot reach {service.name} at {root}: {error}") from error
        except aiohttp.ClientHttpProxyError as error:
            why = f"the proxy answered {error.status}"
            raise Unreachable(f"cannot reach {service.name} at {root}: {why}") from error
        except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError) as error:
            # The error is not repeated, since a proxy's URL may hold a password.
            why = "that address, or the proxy's, is not an HTTP URL"
            raise Unreachable(f"cannot reach {service.name} at {root}: {why}") from error
        except TimeoutError as error:
            raise Unavailable(f"{service.name} did not answer in {timeout} s") from error
        except aiohttp.ClientError as error:
            raise Unavailable(f"the connection to {service.name} broke") from error
