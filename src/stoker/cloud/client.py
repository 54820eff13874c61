"""Requests to one project of one cloud. Reads are retried here; a write never is."""

import asyncio
import copy
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import parse_qs, urlsplit

from stoker.base.clock import Clock
from stoker.base.values import Json
from stoker.cloud.errors import (
    NoRoute,
    NoSuchService,
    NotDelivered,
    Refused,
    ServerError,
    Unavailable,
)
from stoker.cloud.identity import LOG_IN_TIMEOUT, Identity
from stoker.cloud.service import KEYSTONE, Call, Query, Service

if TYPE_CHECKING:
    from stoker.cloud.web import Web

READS_IN_FLIGHT = 4
WRITES_IN_FLIGHT = 4
READ_TRIES = 3
SHARED_FOR = 5.0
READ_TIMEOUT = 60
WRITE_TIMEOUT = 180
LONGEST_RETRY_AFTER = 300


class _Lane:
    """The load that we put on one service."""

    def __init__(self) -> None:
        self.reads = asyncio.Semaphore(READS_IN_FLIGHT)
        self.writes = asyncio.Semaphore(WRITES_IN_FLIGHT)
        self.writers: set[asyncio.Task[Any] | None] = set()
        self.quiet_until = 0.0


@dataclass
class _Answer:
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    text: str = ""  # Each reader gets a copy of their own.
    good_until: float = 0.0


class Cloud:
    def __init__(self, identity: Identity, clock: Clock, unix_socket: str | None = None) -> None:
        # Checking a template needs the drivers, and must not wait for aiohttp to load.
        from stoker.cloud.transport import Transport
        from stoker.cloud.web import Web

        self.identity = identity
        self.project_id = identity.project_id
        self.clock = clock
        self.web = Web(unix_socket)
        self._lanes: defaultdict[Service, _Lane] = defaultdict(_Lane)
        self._routes: dict[Service, tuple[str, str | None]] = {}
        self._answers: defaultdict[str, _Answer] | None = None
        self._transport = Transport(identity.tls, unix_socket)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._transport.close()
        await self.web.close()

    def as_user(self, identity: Identity, web: "Web") -> Self:
        """Over the same connections. Each user has their own share of every service."""
        other = copy.copy(self)
        other.identity, other.project_id, other.web = identity, identity.project_id, web
        other._lanes, other._routes = defaultdict(_Lane), {}
        return other

    async def ask_keystone(
        self, method: str, path: str, headers: Mapping[str, str], body: Json | None = None
    ) -> tuple[Json, str]:
        """With these headers alone. It gives the reply, and the token that it is about."""
        reply = await self._transport.request(
            Call(KEYSTONE, method, path, body), *self.route(KEYSTONE), headers, LOG_IN_TIMEOUT
        )
        return _interpret(KEYSTONE, reply.status, reply.content), reply.headers.get(
            "X-Subject-Token", ""
        )

    def acting_on(self, project_id: str) -> Self:
        """For an admin: the same connections, with another project as the one that is ours."""
        other = copy.copy(self)
        other.project_id = project_id
        return other

    def sharing_reads(self) -> Self:
        """For a preview, in which many kinds ask the same, and nothing is written or awaited."""
        other = copy.copy(self)
        other._answers = defaultdict(_Answer)
        return other

    @property
    def is_acting(self) -> bool:
        return self.project_id != self.identity.project_id

    @property
    def reach(self) -> Query:
        """What Nova and Cinder need in order to list our project. They ignore the one alone."""
        return {"all_tenants": "1", "project_id": self.project_id} if self.is_acting else {}

    @asynccontextmanager
    async def write_slot(self, service: Service) -> AsyncIterator[None]:
        """Hold a place for this task's writes, so that they leave at once and not from a queue."""
        lane, task = self._lanes[service], asyncio.current_task()
        if task in lane.writers:
            yield
            return
        async with lane.writes:
            await self._keep_quiet(lane)
            await self.identity.token()
            lane.writers.add(task)
            try:
                yield
            finally:
                lane.writers.discard(task)

    async def send(self, call: Call) -> Json:
        """Send a write, once."""
        async with self.write_slot(call.service):
            return await self._exchange(call, WRITE_TIMEOUT)

    async def get(self, call: Call) -> Json:
        if self._answers is None:
            return await self._read(call)
        answer = self._answers[repr((self.project_id, call))]
        async with answer.asking:
            if self.clock.now() >= answer.good_until:
                answer.text = json.dumps(await self._read(call))
                answer.good_until = self.clock.now() + SHARED_FOR
        shared: Json = json.loads(answer.text)
        return shared

    async def _read(self, call: Call) -> Json:
        lane, tries = self._lanes[call.service], 0
        while True:
            try:
                async with lane.reads:
                    await self._keep_quiet(lane)
                    return await self._exchange(call, READ_TIMEOUT)
            except Unavailable:
                if (tries := tries + 1) == READ_TRIES:
                    raise
            await asyncio.sleep(self.clock.backoff(tries, first=0.2))

    async def collect(
        self, service: Service, path: str, key: str, query: Query, microversion: str = ""
    ) -> list[Json]:
        """Every page of a list."""
        found: list[Json] = []
        page: Query = {}
        while True:
            try:
                body = await self.get(
                    Call(service, "GET", path, query={**query, **page}, microversion=microversion)
                )
            except Refused as error:
                if page:  # The object that marked our place was deleted meanwhile.
                    raise Unavailable(str(error)) from error
                raise
            if not isinstance(body.get(key), list):
                raise Unavailable(f"{service.name} sent something other than a list of {key}")
            found += body[key]
            previous, page = page, _next_page(body, key)
            if not page:
                return found
            if page == previous:
                raise Unavailable(f"{service.name} sends the same page of {key} again and again")

    def route(self, service: Service) -> tuple[str, str | None]:
        """The root of a service's API, and the proxy that leads there."""
        if service not in self._routes:
            if not (url := self.identity.endpoint(service)):
                raise NoSuchService(
                    f"the cloud has no {service.catalog_type} service ({service.name}) "
                    f"in region {self.identity.region!r}"
                )
            self._routes[service] = service.root(url), self.identity.proxy(url)
        return self._routes[service]

    async def _keep_quiet(self, lane: _Lane) -> None:
        while (left := lane.quiet_until - self.clock.now()) > 0:
            await asyncio.sleep(left + 0.01)

    async def _exchange(self, call: Call, timeout: float) -> Json:
        service = call.service
        root, proxy = self.route(service)
        token = await self.identity.token()
        headers = {"X-Auth-Token": token, **call.headers}
        if version := call.microversion or service.microversion:
            headers["OpenStack-API-Version"] = f"{service.microversion_name} {version}"
        reply = await self._transport.request(call, root, proxy, headers, timeout)
        if reply.status == 401:
            await self.identity.token(rejected=token)
            raise NotDelivered(f"{service.name} did not accept the token")
        if pause := self._retry_after(reply.headers.get("Retry-After")):
            lane = self._lanes[service]
            lane.quiet_until = max(lane.quiet_until, self.clock.now() + pause)
        # Older rate limiters say 413, as Cinder does for a quota, but they name a time.
        if reply.status == 429 or (reply.status == 413 and pause):
            raise NotDelivered(f"{service.name} asks us to slow down")
        body = _interpret(service, reply.status, reply.content)
        if call.method == "GET" and not reply.content:
            raise Unavailable(f"{service.name} sent something other than what was asked for")
        return body

    def _retry_after(self, header: str | None) -> float:
        if not header:
            return 0
        try:
            if header.isdigit():
                return min(int(header), LONGEST_RETRY_AFTER)
            pause = parsedate_to_datetime(header).timestamp() - self.clock.now()
        except ValueError:
            return 0
        return min(pause, LONGEST_RETRY_AFTER)


def _interpret(service: Service, status: int, content: bytes) -> Json:
    try:
        body = json.loads(content or b"{}")
    except ValueError:
        body = None
    if 200 <= status < 300:
        if isinstance(body, dict):
            return body
        if status == 202:  # Some actions are accepted in plain text.
            return {}
        raise Unavailable(f"{service.name} answered {status} with something other than JSON")
    error = service.read_error(body) if isinstance(body, dict) else None
    if status == 404 and not error:
        raise NoRoute(f"a 404 that is not {service.name}'s own says nothing about the object")
    if not 400 <= status < 500 or status == 408:
        # After any other status, a gateway may have given up on a request that is still running.
        sort = ServerError if status in (500, 503) else Unavailable
        raise sort(f"{service.name} answered {status}" + (f": {error[0]}" if error else ""))
    raise Refused(service.name, status, *(error or ("no reason was given", "")))


def _next_page(body: Json, key: str) -> Query:
    """Only the position is taken from the link: its host and filters cannot be trusted."""
    links = [link["href"] for link in body.get(f"{key}_links") or [] if link["rel"] == "next"]
    query = parse_qs(urlsplit(links[0] if links else body.get("next") or "").query)
    return {name: query[name] for name in ("marker", "limit", "offset") if name in query}
