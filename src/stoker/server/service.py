"""The HTTP front: it finds out who is calling, and hands the request to a child process.

It evaluates nothing and never waits for the state's write lock, so it always answers.
"""

import asyncio
import os
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from ipaddress import ip_address, ip_network
from urllib.parse import unquote
from weakref import WeakValueDictionary

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from stoker.base.errors import BadInput, StokerError
from stoker.base.masking import MASK
from stoker.base.values import Json
from stoker.operations.access import Authenticator
from stoker.operations.caller import SIGNATURE, TooLarge
from stoker.server import bodies, signed
from stoker.server.console.front import ConsoleFront, Local
from stoker.server.console.job import PageJob
from stoker.server.console.page import ROOT
from stoker.server.handling import APIS, Answer, ApiJob, answer_to, api_failure
from stoker.server.metrics import Metrics
from stoker.server.routes import PUBLIC, Refusal
from stoker.worker.processes import Executor, ProcessDied
from stoker.worker.resources import Resources
from stoker.worker.worker import Worker

REQUEST_ID = "X-OpenStack-Request-ID"
DRAIN = 10.0  # Seconds that requests under way get at a stop.
LONGEST_SILENCE = 15.0  # Seconds without a poll by the worker, after which we are unhealthy.
AT_ONCE, MOST_WAITING = 16, 256  # Of one project's requests.


class ApiServer:
    """Answers the APIs, `/healthz` and `/metrics`, beside a worker in the same process."""

    def __init__(
        self,
        worker: Worker,
        handlers: Executor[Resources],
        public_url: str,
        log: Callable[[Json], None],
        local: Local | None = None,
    ) -> None:
        """With `local`, it answers only the console."""
        assert worker.shared.backend
        self._worker, self._handlers, self._clock, self._log = worker, handlers, worker.clock, log
        self._public_url = public_url.rstrip("/")
        self._proxies = list(map(ip_network, worker.shared.config.proxies))
        writes = {name: api.writes for name, api in APIS.items()}
        self._authenticator = Authenticator(worker.shared.backend.operator.cloud, writes)
        place = (worker.shared.backend, self._authenticator, self._public_url)
        self._console, self._is_local = ConsoleFront(*place, self._handle_page, local), bool(local)
        self._metrics = Metrics(worker)
        self._turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._waiting: Counter[str] = Counter()

    @asynccontextmanager
    async def listening(self, address: str | tuple[str, int]) -> AsyncIterator[None]:
        """On a Unix socket, or a host's port. At the end, requests under way are answered."""
        server = web.Server(self._answer, access_log=None, auto_decompress=False)
        runner = web.ServerRunner(server, shutdown_timeout=DRAIN)
        await runner.setup()
        try:
            try:
                if isinstance(address, str):
                    await web.UnixSite(runner, address).start()
                else:
                    await web.TCPSite(runner, *address).start()
            except OSError as error:
                raise BadInput(f"cannot listen there: {error.strerror or error}") from error
            self._handlers.start()
            yield
        finally:
            await runner.cleanup()
            await self._handlers.close()

    def _trouble(self) -> str:
        try:
            os.close(os.open(os.devnull, os.O_RDONLY))
            self._worker.store.outlines_of([""])
        except OSError as error:
            return f"it can open no file: {error.strerror}"
        except StokerError:
            return "the state cannot be read"
        if self._clock.now() - self._worker.looked_at > LONGEST_SILENCE:
            return f"no work has been looked for in {LONGEST_SILENCE:g} s"
        return "it is stopping" if self._worker.stop.is_set() else ""

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        path = request.rel_url.raw_path
        if self._is_local or path == ROOT or path.startswith(f"{ROOT}/"):
            return await self._answer_for_console(request)
        if path == "/healthz":
            trouble = self._trouble()
            return web.json_response({"status": trouble or "ok"}, status=503 if trouble else 200)
        if path == "/metrics":
            content_type = {"Content-Type": CONTENT_TYPE_LATEST}
            return web.Response(body=self._metrics.text(), headers=content_type)
        return await self._answer_for_api(request)

    async def _answer_for_console(self, request: web.BaseRequest) -> web.Response:
        notes = self._about(request, f"req-{self._clock.new_id()}")
        response = await self._console.answer(request, notes)
        if is_write := request.method == "POST":
            self._worker.wake.set()
        # An open page asks every second, which would drown the rest of the log.
        if "error" in notes or not (self._is_local or "If-None-Match" in request.headers):
            self._log(notes | {"status": response.status, "audit": is_write})
        return response

    async def _handle_page(self, job: PageJob, key: str, notes: Json) -> Answer:
        async with self._turn(key):
            return await self._handle(job, key, notes)

    async def _answer_for_api(self, request: web.BaseRequest) -> web.Response:
        started, request_id = self._clock.now(), f"req-{self._clock.new_id()}"
        name, slash, path = request.rel_url.raw_path[1:].partition("/")
        api, route, path = APIS.get(name, signed.API), None, slash + path
        headers = {REQUEST_ID: request_id, "Content-Type": "application/json"}
        notes = self._about(request, request_id)
        try:
            if name not in APIS:
                raise Refusal(404, f"the APIs are under {', '.join(f'/{each}' for each in APIS)}")
            route, parts = api.find(request.method, path)
            headers |= api.negotiate(request.headers)
            # A signed URL has no caller, so the stack or receiver that it names takes its place.
            author, key = None, next(iter(parts.values()), "")
            if route.access is not PUBLIC:
                author = await self._authenticator.author(request.headers.get("X-Auth-Token", ""))
                key = author.project.id
                notes |= {"user": author.user.id, "user_name": author.user.name, "project": key}
                notes["action"] = route.rule
            async with self._turn(key):
                sent = (
                    [*request.query.items()],
                    [*request.headers.items()],
                    await bodies.read(request),
                )
                job = ApiJob(name, request.method, path, *sent, author, self._public_url)
                answer = await self._handle(job, key, notes)
        except Exception as error:
            answer = answer_to(error, partial(api_failure, api))
        if is_write := request.method not in ("GET", "HEAD"):
            self._worker.wake.set()
        seconds = self._clock.now() - started
        labels = (request.method, route.path) if route else ("", "")
        self._metrics.count(api.name, *labels, answer.status, seconds)
        outcome = {"status": answer.status, "seconds": round(seconds, 3), "audit": is_write}
        self._log(notes | outcome | answer.notes)
        return web.Response(
            status=answer.status, body=answer.content, headers=headers | answer.headers
        )

    @asynccontextmanager
    async def _turn(self, key: str) -> AsyncIterator[None]:
        if self._waiting[key] >= MOST_WAITING:
            raise Refusal(429, f"this project has {MOST_WAITING} requests under way already")
        self._waiting[key] += 1
        try:
            async with self._turns.setdefault(key, asyncio.Semaphore(AT_ONCE)):
                yield
        finally:
            self._waiting -= Counter([key])

    async def _handle(self, job: ApiJob | PageJob, key: str, notes: Json) -> Answer:
        try:
            if job.method == "GET":  # A read is tried again if another request has killed it.
                with suppress(ProcessDied):
                    return await self._run(job, key)
            return await self._run(job, key)
        except TooLarge:
            raise
        except StokerError as error:
            notes["error"] = str(error)
            raise Refusal(503, "the request was cut short, and may have taken effect") from error

    async def _run(self, job: ApiJob | PageJob, key: str) -> Answer:
        try:
            return await self._handlers.run(job, key)
        except ProcessDied as death:
            if death.is_blamed:
                raise TooLarge(f"the request is too large: {death}") from None
            raise

    def _about(self, request: web.BaseRequest, request_id: str) -> Json:
        path = SIGNATURE.sub(MASK, unquote(request.rel_url.raw_path))
        about = {"method": request.method, "path": path, "request_id": request_id}
        if re.fullmatch(r"req-[0-9a-f-]{36}", given := request.headers.get(REQUEST_ID, "")):
            about["global_request_id"] = given
        return about | {"from": self._client_of(request)}

    def _client_of(self, request: web.BaseRequest) -> str:
        """The last address before our own proxies. A client can make up those before it."""
        client = request.remote or "127.0.0.1"  # A Unix socket has no address.
        with suppress(ValueError):
            for earlier in reversed(
                ",".join(request.headers.getall("X-Forwarded-For", ())).split(",")
            ):
                if not any(ip_address(client) in each for each in self._proxies):
                    break
                client = str(ip_address(earlier.strip()))
        return client
