"""Requests to addresses that users give, such as health URLs. They carry no token."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_network
from posixpath import normpath
from typing import Any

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


def check_start(url: str) -> None:
    match = re.fullmatch(r"https?://(?:[\w.*-]+|\[[\w:]+\])(?::(\d{1,5}))?(/[^\s?#]*)?", url)
    if not match or int(match[1] or 0) > 65535:
        raise ValueError(f"{url!r} is not the start of an http:// or https:// address")


@dataclass(frozen=True)
class AllowList:
    """The addresses that users may have fetched, as starts of URLs. A host may have a `*`."""

    starts: Sequence[str] = ()
    networks: Sequence[str] = ()  # Those that a name may lead into, although they are not public.

    def check_address(self, written: str, port: int) -> None:
        """An address that is not public has to be allowed as a number: anyone can name one."""
        address = ip_address(written)
        address = getattr(address, "ipv4_mapped", None) or address
        is_listed = any(
            re.fullmatch(r"\d[\d.*]*|.*:.*", start.host or "")
            and start.port == port
            and fnmatchcase(str(address), start.host or "")
            for start in map(URL, self.starts)
        )
        is_inside = any(address in ip_network(each) for each in self.networks)
        if not (is_listed or is_inside or (address.is_global and not address.is_multicast)):
            raise Forbidden("the address leads into a network that the operator does not allow")

    def check(self, address: str | URL) -> None:
        try:
            url = URL(address)
            path = normpath("/" + url.path.replace("\\", "/").lstrip("/")) + "/"
            is_allowed = any(
                (url.scheme, url.port) == (start.scheme, start.port)
                and _is_host(url.host or "", start.host or "")
                and path.startswith(start.path.rstrip("/") + "/")
                for start in map(URL, self.starts)
            )
        except ValueError:
            is_allowed = False
        if not is_allowed:
            raise Forbidden("the address is not among those that the operator allows")


def _is_host(host: str, pattern: str) -> bool:
    """A pattern of numbers, such as `10.0.*`, must not match a name such as `10.0.example.org`."""
    is_numeric = re.fullmatch(r"\d[\d.*]*", pattern)
    return fnmatchcase(host, pattern) and not (is_numeric and re.search(r"[^\d.]", host))


class _JudgingConnector(aiohttp.TCPConnector):
    """Judges the very addresses that it connects to, so that a second look-up cannot differ."""

    def __init__(self, allowed: AllowList | None) -> None:
        super().__init__(force_close=True, limit=AT_ONCE)
        self._allowed = allowed

    # A resolver of our own would not do, since aiohttp asks none about a numeric host.
    async def _resolve_host(self, host: str, port: int, traces: Any = None) -> list[Any]:
        found = await super()._resolve_host(host, port, traces)
        if self._allowed:
            for each in found:
                self._allowed.check_address(each["host"], port)
        return found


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
        self,
        url: str,
        body: Json | None = None,
        *,
        verify: bool = True,
        most: int = LONGEST_REPLY,
        headers: Mapping[str, str] | None = None,
        follows: bool = True,
    ) -> tuple[int, str]:
        """The status, and the start of the reply. With a body it is a POST."""
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.UnixConnector(self._unix_socket, force_close=True)
            if self._unix_socket
            else _JudgingConnector(self._allowed),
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
                    headers=headers,
                    ssl=verify,
                    allow_redirects=False,
                ) as reply:
                    if follows and 300 <= reply.status < 400 and "Location" in reply.headers:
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
