"""The HTTP front: it finds the route, checks the caller, and turns any error into a reply."""

import json
import re
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from urllib.parse import unquote

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from stoker.base.errors import BadInput, BadState, Conflict, Forbidden, Missing, StokerError
from stoker.base.masking import MASK
from stoker.base.values import Json
from stoker.cloud.errors import CloudError, NeedsCredentials, Refused
from stoker.operations.access import Authenticator, Unauthenticated
from stoker.operations.caller import SIGNATURE, Backend, Caller, Fenced, StoreError, TooLarge
from stoker.server import bodies, clustering, orchestration, reservation, signed
from stoker.server.call import ApiRequest
from stoker.server.metrics import Metrics
from stoker.server.routes import PUBLIC, Api, Refusal, Reply
from stoker.worker.worker import Worker

APIS = {api.name: api for api in (orchestration.API, clustering.API, reservation.API, signed.API)}
REQUEST_ID = "X-OpenStack-Request-ID"
DRAIN = 10.0  # Seconds that requests under way get at a stop.
LONGEST_SILENCE = 15.0  # Seconds without a poll by the worker, after which we are unhealthy.
# An error gets the status of the first row that fits it.
_STATUSES = (
    (Unauthenticated, 401),
    (TooLarge, 413),
    (Missing, 404),
    (Conflict | Fenced | NeedsCredentials, 409),
    (Forbidden, 403),
    (BadInput | Refused, 400),
    (CloudError, 503),
)


@dataclass
class _Exchange:
    """What is known of a request so far, for its reply and the log."""

    api: Api = signed.API
    route: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    notes: Json = field(default_factory=dict)


def _for_the_log(request: web.BaseRequest, request_id: str) -> Json:
    path = SIGNATURE.sub(MASK, unquote(request.rel_url.raw_path))
    about = {"method": request.method, "path": path, "request_id": request_id}
    if re.fullmatch(r"req-[0-9a-f-]{36}", given := request.headers.get(REQUEST_ID, "")):
        about["global_request_id"] = given
    return about


class ApiServer:
    """Answers the APIs, `/healthz` and `/metrics`, beside a worker in the same process."""

    def __init__(
        self, backend: Backend, worker: Worker, public_url: str, log: Callable[[Json], None]
    ) -> None:
        self._backend = backend
        self._public_url = public_url.rstrip("/")
        self._worker = worker
        self._clock = worker.clock
        self._log = log
        writes = {name: api.writes for name, api in APIS.items()}
        self._authenticator = Authenticator(backend.operator.cloud, writes)
        self._metrics = Metrics(worker)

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
            yield
        finally:
            await runner.cleanup()

    def _trouble(self) -> str:
        if not self._backend.can_read_state():
            return "the state cannot be read"
        if self._clock.now() - self._worker.looked_at > LONGEST_SILENCE:
            return f"no work has been looked for in {LONGEST_SILENCE:g} s"
        return "it is stopping" if self._worker.stop.is_set() else ""

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        path = request.rel_url.raw_path
        if path == "/healthz":
            trouble = self._trouble()
            return web.json_response({"status": trouble or "ok"}, status=503 if trouble else 200)
        if path == "/metrics":
            content_type = {"Content-Type": CONTENT_TYPE_LATEST}
            return web.Response(body=self._metrics.text(), headers=content_type)
        return await self._answer_for_api(request)

    async def _answer_for_api(self, request: web.BaseRequest) -> web.Response:
        started, request_id = self._clock.now(), f"req-{self._clock.new_id()}"
        exchange = _Exchange(headers={REQUEST_ID: request_id})
        try:
            reply = await self._dispatch(request, exchange)
            content = b"" if reply.body is None else json.dumps(reply.body).encode()
        except Exception as error:
            status, message = self._explain(error, exchange.notes)
            reply = Reply(status, exchange.api.describe_error(status, message))
            content = json.dumps(reply.body).encode()
        seconds, method = self._clock.now() - started, request.method if exchange.route else ""
        self._metrics.count(exchange.api.name, method, exchange.route, reply.status, seconds)
        outcome = {"status": reply.status, "seconds": round(seconds, 3)}
        self._log(_for_the_log(request, request_id) | outcome | exchange.notes)
        headers = exchange.headers | {"Content-Type": "application/json"} | dict(reply.headers)
        return web.Response(status=reply.status, body=content, headers=headers)

    async def _dispatch(self, request: web.BaseRequest, exchange: _Exchange) -> Reply:
        name, slash, path = request.rel_url.raw_path[1:].partition("/")
        if name not in APIS:
            raise Refusal(404, f"the APIs are under {', '.join(f'/{each}' for each in APIS)}")
        exchange.api, path, caller = (api := APIS[name]), slash + path, None
        route, quoted = api.find(request.method, path)
        exchange.route = route.path
        exchange.headers |= api.negotiate(request.headers)
        if route.access is not PUBLIC:
            author = await self._authenticator.author(request.headers.get("X-Auth-Token", ""))
            caller = Caller(self._backend, author)
            exchange.notes |= {"user": caller.user_id, "project": caller.project_id}
            caller.require(route.access)
            author.check_access_rules(name, request.method, path)
            if quoted.pop("project", caller.project_id) != caller.project_id:
                raise Forbidden("the token is for another project")
        parts = {key: bodies.check_text(unquote(part)) for key, part in quoted.items()}
        bodies.check_text("".join(request.query.values()))
        body = await bodies.read(request)
        call = ApiRequest(
            self._backend,
            caller,
            self._public_url,
            self._trouble,
            name,
            request.method,
            path,
            request.query,
            request.headers,
            body,
        )
        reply = await route.handler(call, **parts)
        exchange.headers |= call.reply_headers
        if request.method != "GET":
            self._worker.wake.set()
        return reply if isinstance(reply, Reply) else Reply(200, reply)

    def _explain(self, error: Exception, notes: Json) -> tuple[int, str]:
        """A status and a message. The state's location and tracebacks go only to the log."""
        if isinstance(error, StoreError | BadState):
            notes["error"] = str(error)
            return 503, "the state is out of reach: try again"
        if isinstance(error, Refusal):
            return error.status, str(error)
        if isinstance(error, StokerError):
            status = next((code for sort, code in _STATUSES if isinstance(error, sort)), 500)
            return status, str(error).replace(f" in {self._worker.store.path}", "")
        notes["error"] = "".join(traceback.format_exception(error))
        return 500, "Stoker has a bug: its log has the cause, under this request's id"
