"""Answers one request whose caller is known. This runs in a child process."""

import json
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import unquote

from multidict import CIMultiDict, MultiDict

from stoker.base.errors import BadInput, BadState, Conflict, Forbidden, Missing, StokerError
from stoker.base.values import Json
from stoker.cloud.errors import CloudError, NeedsCredentials, Refused
from stoker.operations.access import Author, Unauthenticated
from stoker.operations.caller import Caller, Fenced, StoreError, TooLarge
from stoker.server import bodies, clustering, orchestration, reservation, signed
from stoker.server.call import ApiRequest
from stoker.server.routes import Api, Refusal, Reply
from stoker.worker.resources import Resources

APIS = {
    api.name: api
    for api in (orchestration.API, clustering.API, reservation.API, signed.API, signed.HEATS_API)
}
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
class Answer:
    status: int
    content: bytes
    headers: dict[str, str] = field(default_factory=dict)
    notes: Json = field(default_factory=dict)  # For the log.


def explain(error: Exception, notes: Json) -> tuple[int, str]:
    """A status and a message. The state's location and tracebacks go only to `notes`."""
    if isinstance(error, StoreError | BadState):
        notes["error"] = str(error)
        return 503, "the state is out of reach: try again"
    if isinstance(error, Refusal):
        return error.status, str(error)
    if isinstance(error, StokerError):
        return next((code for sort, code in _STATUSES if isinstance(error, sort)), 500), str(error)
    notes["error"] = "".join(traceback.format_exception(error))
    return 500, "Stoker has a bug: its log has the cause, under this request's id"


Failure = Callable[[int, str], Answer]  # Words a status and a message for an API, or as a page.


def api_failure(api: Api, status: int, message: str) -> Answer:
    return Answer(status, json.dumps(api.describe_error(status, message)).encode())


def answer_to(error: Exception, failure: Failure, state: object = None) -> Answer:
    status, message = explain(error, notes := Json())
    answer = failure(status, message.replace(f" in {state}", ""))
    answer.notes = notes
    return answer


async def answered(work: Awaitable[Answer], failure: Failure, shared: Resources) -> Answer:
    """Running out of memory is left to the process, which has to end."""
    try:
        return await work
    except MemoryError:
        raise
    except Exception as error:
        return answer_to(error, failure, shared.store.path)


@dataclass(frozen=True)
class ApiJob:
    api: str
    method: str
    path: str  # Within its API, and still quoted.
    query: list[tuple[str, str]]
    headers: list[tuple[str, str]]
    content: bytes
    author: Author | None  # None on a public route.
    public_url: str

    async def __call__(self, shared: Resources) -> Answer:
        return await answered(self._answer(shared), partial(api_failure, APIS[self.api]), shared)

    async def _answer(self, shared: Resources) -> Answer:
        route, quoted = APIS[self.api].find(self.method, self.path)
        assert shared.backend
        caller = None
        if self.author:
            caller = Caller.admitted(shared.backend, self.author, route.access, route.rule)
            self.author.check_access_rules(self.api, self.method, self.path)
            # The links to a stack have its own project, and an admin may follow them.
            if (
                quoted.pop("project", caller.project_id) != caller.project_id
                and not caller.is_admin
            ):
                raise Forbidden("the token is for another project")
        parts = {key: bodies.check_text(unquote(part)) for key, part in quoted.items()}
        bodies.check_text("".join(value for _, value in self.query))
        request = self.api, self.method, self.path, MultiDict(self.query), CIMultiDict(self.headers)
        call = ApiRequest(
            shared.backend, caller, self.public_url, *request, bodies.parse(self.content)
        )
        result = await route.handler(call, **parts)
        reply = result if isinstance(result, Reply) else Reply(200, result)
        content = b"" if reply.body is None else json.dumps(reply.body).encode()
        return Answer(reply.status, content, call.reply_headers | dict(reply.headers), call.notes)
