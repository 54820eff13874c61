"""What the simulated services are made of: requests, routes, errors and tables."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

if TYPE_CHECKING:
    from stoker.sim.cloud import SimulatedCloud

Json = dict[str, Any]
Reply = tuple[int, Json | None]
Handler = TypeVar("Handler", bound=Callable[..., Reply])


@dataclass(frozen=True)
class User:
    name: str  # A project is named after its first user.
    project_id: str
    admin: bool = False
    is_reader: bool = False
    own_id: str = ""  # The first has their project's.
    through: str = ""  # The id of the trust or application credential that they came by.

    @property
    def id(self) -> str:
        return self.own_id or self.project_id

    def owns(self, found: Json) -> bool:
        return self.admin or found["project_id"] == self.project_id


@dataclass(frozen=True)
class Request:
    user: User
    method: str
    path: str
    query: dict[str, list[str]]
    body: Json
    headers: dict[str, str]  # Names in lower case.

    def param(self, name: str) -> str | None:
        return self.query.get(name, [None])[0]


class ApiError(Exception):
    def __init__(self, status: int, message: str, name: str = "") -> None:
        super().__init__(message)
        self.status, self.message, self.name = status, message, name


def route(method: str, pattern: str) -> Callable[[Handler], Handler]:
    """In the pattern, `*` stands for one step of the path, which is passed to the handler."""

    def mark(handler: Handler) -> Handler:
        handler.__dict__["route"] = method, re.compile(pattern.replace("*", "([^/]+)"))
        return handler

    return mark


class Service:
    name: ClassVar[str]
    catalog_type: ClassVar[str]
    version: ClassVar[str]  # A pattern for the start of every path.
    catalog_path: ClassVar[str] = ""

    def __init__(self, cloud: "SimulatedCloud") -> None:
        self.cloud = cloud
        self._failures: dict[tuple[str, str], int] = {}
        members = [member for kind in type(self).__mro__ for member in vars(kind).values()]
        self._routes = [(*m.route, m) for m in members if hasattr(m, "route")]

    def handle(self, request: Request) -> Reply:
        path = re.sub(f"^{self.version}", "", request.path)
        for method, pattern, handler in self._routes:
            if method == request.method and (match := pattern.fullmatch(path)):
                try:
                    reply: Reply = handler(self, request, *match.groups())
                except ApiError as error:
                    return error.status, self.error_body(error)
                except (KeyError, TypeError, ValueError) as error:
                    return 400, self.error_body(ApiError(400, f"Invalid input: {error!r}"))
                return reply
        return 404, {"message": "The resource could not be found.", "code": "404 Not Found"}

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


def lookup(table: dict[str, Json], key: str, noun: str) -> Json:
    if key not in table:
        raise ApiError(404, f"{noun} {key} could not be found.")
    return table[key]


def is_assumed(*objects: Json | None) -> bool:
    """An object that is only taken to exist is taken to fit whatever is asked of it, too."""
    return any(each and each.get("assumed") for each in objects)


def require_admin(request: Request, action: str) -> None:
    if not request.user.admin:
        raise ApiError(
            403, f"Policy doesn't allow {action} to be performed.", "PolicyNotAuthorized"
        )


def matching(request: Request, found: Iterable[Json]) -> list[Json]:
    """Filters by equality, or for a list by membership. Those for unknown fields are ignored."""
    filters = {name: set(values) for name, values in request.query.items()}

    def fits(value: Any, wanted: set[str]) -> bool:
        return not wanted.isdisjoint(map(str, value if isinstance(value, list) else [value]))

    return [f for f in found if all(fits(f[k], v) for k, v in filters.items() if k in f)]
