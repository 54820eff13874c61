"""Requests to one project of one cloud. Reads are retried here; a write never is."""

import asyncio
import copy
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlencode
from weakref import WeakValueDictionary

from stoker.base.clock import Clock
from stoker.base.values import Json
from stoker.cloud.errors import (
    FAILED_CALLS,
    CloudError,
    NeedsCredentials,
    NoSuchService,
    NotDelivered,
    NotOffered,
    Refused,
    Unavailable,
)
from stoker.cloud.identity import Identity
from stoker.cloud.service import Call, HttpReply, Query, Service, Tenant, middleware_reason

if TYPE_CHECKING:
    from stoker.cloud.web import Web

READS_IN_FLIGHT = 4
WRITES_IN_FLIGHT = 4
READ_TRIES = 3
SHARED_FOR = 5.0
READ_TIMEOUT = 60
WRITE_TIMEOUT = 180
LONGEST_RETRY_AFTER = 300
LONGEST_QUERY = 4096  # Web servers commonly refuse a request line of 8 kB.
# A 401 is final once a request has got it with this many tokens in a row. If it is not
# keystonemiddleware's, it may be a gateway's passing fault, so it takes more.
REJECTED_TOKENS, REJECTED_TOKENS_AT_A_GATEWAY = 3, 12
_accepted: ContextVar[list[Call]] = ContextVar("accepted")


@contextmanager
def accepted_writes() -> Iterator[list[Call]]:
    """It lists the writes of this task that succeed."""
    with ExitStack() as undo:
        undo.callback(_accepted.reset, _accepted.set(calls := list[Call]()))
        yield calls


class _Lane:
    """The load that we put on one service, and what it has lately said about that."""

    def __init__(self) -> None:
        self.reads = asyncio.Semaphore(READS_IN_FLIGHT)
        self.writes = asyncio.Semaphore(WRITES_IN_FLIGHT)
        self.writers: set[asyncio.Task[Any] | None] = set()
        self.exclusive: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.quiet_until = 0.0
        self.rejected_tokens: defaultdict[tuple[str, str], set[int]] = defaultdict(set)


@dataclass
class _SharedRead:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    text: str = ""  # It is kept as text, so that each reader gets a copy of their own.
    good_until: float = 0.0


class Cloud:
    """Sends calls as one identity, and bounds the load. What a reply means is up to its dialect."""

    def __init__(self, identity: Identity, clock: Clock, unix_socket: str | None = None) -> None:
        # Checking a template needs the drivers, and must not wait for aiohttp to load.
        from stoker.cloud.transport import Transport
        from stoker.cloud.web import Web

        self.identity = identity
        self.project_id = identity.project_id
        self.clock = clock
        self.web = Web(unix_socket)
        self._lanes: defaultdict[Service, _Lane] = defaultdict(_Lane)
        self._shared_reads: defaultdict[str, _SharedRead] | None = None
        self._transport = Transport(identity.tls, unix_socket)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._transport.close()
        await self.web.close()

    def as_user(self, identity: Identity, web: "Web") -> Self:
        """A client for another user, over the same connections but with limits of its own."""
        other = copy.copy(self)
        other.identity, other.project_id, other.web = identity, identity.project_id, web
        other._lanes = defaultdict(_Lane)
        return other

    def acting_on(self, project_id: str) -> Self:
        """For an admin: the same client, with another project as the one that is ours."""
        other = copy.copy(self)
        other.project_id = project_id
        return other

    def sharing_reads(self) -> Self:
        """For a preview, in which many drivers ask the same, and nothing is written or awaited."""
        other = copy.copy(self)
        other._shared_reads = defaultdict(_SharedRead)
        return other

    @property
    def is_acting(self) -> bool:
        return self.project_id != self.identity.project_id

    @property
    def tenant(self) -> Tenant:
        return Tenant(self.project_id, self.identity.user_id, self.is_acting)

    @property
    def reach(self) -> Query:
        return {"all_tenants": "1", "project_id": self.project_id} if self.is_acting else {}

    def route(self, service: Service) -> tuple[str, str | None]:
        """The root of a service's API, and the proxy that leads there."""
        if not (url := self.identity.endpoint(service)):
            raise NoSuchService(
                f"the cloud has no {service.catalog_type} service ({service.name}) "
                f"in region {self.identity.region!r}"
            )
        root = service.root(url)
        return service.root_for(root, self.tenant) if self.is_acting else root, self.identity.proxy(
            url
        )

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
        lock, locks = asyncio.Lock(), self._lanes[call.service].exclusive
        if key := call.service.exclusive_key(call):
            lock = locks.setdefault(key, lock)
        async with self.write_slot(call.service), lock:
            reply = await self._exchange(call, WRITE_TIMEOUT)
        _accepted.get([]).append(call)
        return reply

    async def get(self, call: Call) -> Json:
        if self._shared_reads is None:
            return await self._read(call)
        shared = self._shared_reads[repr((self.project_id, call))]
        async with shared.lock:
            if self.clock.now() >= shared.good_until:
                shared.text = json.dumps(await self._read(call))
                shared.good_until = self.clock.now() + SHARED_FOR
        body: Json = json.loads(shared.text)
        return body

    async def collect(
        self, service: Service, path: str, key: str, query: Query, microversion: str = ""
    ) -> list[Json]:
        """Every page of a list. A filter with several values selects the objects with any of them.

        Such a filter may have any length: it is sent in as many requests as it takes.
        """
        lists = [
            await self._pages(service, path, key, part, microversion) for part in _split(query)
        ]
        if len(lists) == 1:
            return lists[0]
        return list({row.get("id") or repr(row): row for rows in lists for row in rows}.values())

    async def request(self, call: Call, headers: Mapping[str, str], timeout: float) -> HttpReply:
        """Send a call with these headers in place of our token, and do not judge the reply."""
        headers = {**call.service.headers(call), **call.headers, **headers}
        headers |= call.service.acting_headers(self.tenant) if self.is_acting else {}
        return await self._transport.request(call, *self.route(call.service), headers, timeout)

    async def _pages(
        self, service: Service, path: str, key: str, query: Query, microversion: str
    ) -> list[Json]:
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
            found += service.rows(key, body)
            previous, page = page, service.next_page(key, body, page)
            if not page:
                return found
            if page == previous:
                raise Unavailable(f"{service.name} sends the same page of {key} again and again")

    async def _read(self, call: Call) -> Json:
        lane, tries = self._lanes[call.service], 0
        while True:
            try:
                async with lane.reads:
                    await self._keep_quiet(lane)
                    return await self._exchange(call, READ_TIMEOUT)
            except Unavailable as error:
                if (tries := tries + 1) == READ_TRIES or isinstance(error, NotOffered):
                    raise
            await asyncio.sleep(self.clock.backoff(tries, first=0.2))

    async def _keep_quiet(self, lane: _Lane) -> None:
        while (left := lane.quiet_until - self.clock.now()) > 0:
            await asyncio.sleep(left + 0.01)

    async def _exchange(self, call: Call, timeout: float) -> Json:
        try:
            return await self._exchange_once(call, timeout)
        except (Unavailable, NeedsCredentials) as error:
            if not isinstance(error, NotOffered):
                FAILED_CALLS[call.service.name, type(error).__name__] += 1
            raise

    async def _exchange_once(self, call: Call, timeout: float) -> Json:
        lane = self._lanes[call.service]
        token = await self.identity.token()
        reply = await self.request(call, {"X-Auth-Token": token}, timeout)
        if reply.status == 401:
            await self.identity.token(rejected=token)
            raise self._rejection(call, reply, token)
        lane.rejected_tokens.pop((call.method, call.path), None)
        if pause := self._retry_after(reply.headers.get("Retry-After")):
            lane.quiet_until = max(lane.quiet_until, self.clock.now() + pause)
        return interpret(call, reply)

    def _rejection(self, call: Call, reply: HttpReply, token: str) -> CloudError:
        """An expired token and an access rule get the same 401. A new token tells them apart."""
        service = call.service
        rejected = self._lanes[service].rejected_tokens[call.method, call.path]
        rejected.add(hash(token))
        most = REJECTED_TOKENS if middleware_reason(reply) else REJECTED_TOKENS_AT_A_GATEWAY
        if len(rejected) < most:
            return NotDelivered(f"{service.name} did not accept the token")
        why = (
            f"it refuses {call.method} {call.path} with new tokens too. If you log in with an "
            "application credential, its access rules have to allow that request"
        )
        return Refused(service.name, reply.status, why)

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


def interpret(call: Call, reply: HttpReply) -> Json:
    """The body of a reply, or else the error that it stands for."""
    if 200 <= reply.status < 300:
        return call.service.decode(call, reply)
    # Older rate limiters say 413, which can also mean a quota, but they name a time to wait.
    is_limited = reply.status == 413 and reply.headers.get("Retry-After", "0") != "0"
    if reply.status == 429 or is_limited:
        raise NotDelivered(f"{call.service.name} asks us to slow down")
    raise call.service.error(call, reply)


def _split(query: Query) -> Iterator[Query]:
    """Queries that each fit in a URL, and together select the same."""
    lists = {name: value for name, value in query.items() if not isinstance(value, str)}
    name = max(lists, key=lambda name: len(lists[name]), default="")
    if len(values := lists.get(name, ())) < 2 or len(urlencode(query, True)) <= LONGEST_QUERY:
        yield query
        return
    for half in (values[: len(values) // 2], values[len(values) // 2 :]):
        yield from _split({**query, name: half})
