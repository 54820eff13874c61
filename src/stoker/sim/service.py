"""What every simulated service is built on, and what the services share."""

import asyncio
import json
import random
import re
import uuid
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, ClassVar
from urllib.parse import parse_qs, unquote, urlsplit

from stoker.sim.api import ApiError, Json, Reply, Request, User
from stoker.sim.faults import Faults
from stoker.sim.tables import Tables


class World:
    """The clock, the ids and the faults. One service reaches another through `request`."""

    absent: set[str]
    admin: User

    def __init__(
        self, loop: asyncio.AbstractEventLoop, now: Callable[[], float], seed: int = 0
    ) -> None:
        self.now = now
        self.page_size = 1000
        self.faults = Faults(random.Random(seed))
        self.services: dict[str, Service] = {}
        self._loop = loop
        self._dice = random.Random(seed)

    def project_name(self, project_id: str) -> str:
        raise NotImplementedError

    def new_id(self) -> str:
        return str(uuid.UUID(int=self._dice.getrandbits(128), version=4))

    def new_object(self, user: User, *layers: Json) -> Json:
        created = datetime.fromtimestamp(self.now(), UTC).isoformat()
        made = {"id": self.new_id(), "project_id": user.project_id, "created_at": created}
        for layer in layers:
            made |= json.loads(json.dumps(layer))
        return made

    def later(self, seconds: float, work: Callable[[], object]) -> None:
        self._loop.call_later(seconds, work)

    def inner_call_works(
        self, service: str, found: Json, method: str, path: str, body: Json | None = None
    ) -> bool:
        """Whether a call from one service to another gets through."""
        # Nova speaks to Cinder as the user, and to Neutron as itself.
        as_user = service == "nova>cinder"
        project = self.project_name(found["project_id"]) if as_user else "service"
        rule = self.faults.take(self.now(), service, project, method, path, json.dumps(body))
        return rule is None or rule.action not in ("reject", "swallow")

    def request(
        self,
        user: User,
        service: str,
        method: str,
        target: str,
        body: Json | None = None,
        headers: dict[str, str] | None = None,
    ) -> tuple[int, Any]:
        """A request that bypasses HTTP and the faults."""
        parts = urlsplit(target)
        query = parse_qs(parts.query)
        asked = Request(user, method, unquote(parts.path), query, body or {}, headers or {})
        status, reply = self.services[service].handle(asked)
        return status, json.loads(json.dumps(reply))

    def inventory(self, user: User) -> dict[str, list[Json]]:
        """All that a project holds, but for its default security group."""
        held = {
            name: [
                found
                for found in table.values()
                if user.project_id in map(found.get, ("project_id", "user_id", "made_by"))
                and found.get("name") != "default"
            ]
            for service in self.services.values()
            for name, table in service.all_holdings().items()
        }
        return {name: found for name, found in held.items() if found}


class Service:
    name: ClassVar[str]
    catalog_type: ClassVar[str]
    version: ClassVar[str]  # A pattern for the start of every path.
    catalog_path: ClassVar[str] = ""

    def __init__(self, cloud: World) -> None:
        self.cloud = cloud
        self.more = Tables(cloud.new_object)  # Its collections that need no routes of their own.
        self.extensions: list[Service] = []  # They answer under its address.
        self._failures: dict[tuple[str, str], int] = {}
        members = [member for kind in type(self).__mro__ for member in vars(kind).values()]
        self._routes = [(*m.route, m) for m in members if hasattr(m, "route")]

    def handle(self, request: Request) -> Reply:
        try:
            reply = self._route(request, re.sub(f"^{self.version}", "", request.path))
        except ApiError as error:
            return error.status, self.error_body(error)
        except (KeyError, TypeError, ValueError) as error:
            return 400, self.error_body(ApiError(400, f"Invalid input: {error!r}"))
        return reply or (
            404,
            {"message": "The resource could not be found.", "code": "404 Not Found"},
        )

    def _route(self, request: Request, path: str) -> Reply | None:
        for method, pattern, handler in self._routes:
            if method == request.method and (match := pattern.fullmatch(path)):
                reply: Reply = handler(self, request, *match.groups())
                return reply
        for extension in self.extensions:
            if found := extension._route(request, path):
                return found
        return self.more.handle(request, path)

    def all_holdings(self) -> Mapping[str, Mapping[str, Json]]:
        own = {f"{self.name} {name}": table.rows for name, table in self.more.tables.items()}
        for extension in self.extensions:
            own |= {name: dict(rows) for name, rows in extension.all_holdings().items()}
        return {**self.holdings(), **own}

    def holdings(self) -> Mapping[str, Mapping[str, Json]]:
        """Its tables of objects that belong to a project or a user."""
        return {}

    def error_body(self, error: ApiError) -> Json:
        names = {400: "badRequest", 403: "forbidden", 404: "itemNotFound", 413: "overLimit"}
        name = names.get(error.status, "conflictingRequest")
        return {name: {"code": error.status, "message": error.message}}

    def page(self, request: Request, key: str, found: Iterable[Json]) -> Reply:
        listed = list(found)
        if marker := request.param("marker"):
            ids = [each["id"] for each in listed]
            if marker not in ids:
                raise ApiError(400, f"marker [{marker}] not found")
            listed = listed[ids.index(marker) + 1 :]
        body: Json = {key: listed[: self.cloud.page_size]}
        if len(listed) > self.cloud.page_size:
            link = f"http://internal.invalid/{key}?marker={body[key][-1]['id']}"
            body[f"{key}_links"] = [{"rel": "next", "href": link}]
        return 200, body

    def perform(
        self, step: str, subject: Json, seconds: float, then: Callable[[bool], object]
    ) -> None:
        """Slow work on hardware. The subject's metadata can make it slower, or fail."""
        metadata, key = subject["metadata"], (subject["id"], step)
        failures = self._failures.get(key, 0)
        works = failures >= int(metadata.get(f"lab_fail_{step}", 0))
        self._failures[key] = failures + (not works)
        self.cloud.later(seconds + float(metadata.get(f"lab_slow_{step}", 0)), lambda: then(works))
