"""Requests, routes and errors of the simulated services."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

Json = dict[str, Any]
Reply = tuple[int, Json | None]
RAW = "raw reply"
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


def raw(status: int, text: str = "", headers: dict[str, str] | None = None) -> Reply:
    """A reply that is not JSON."""
    return status, {RAW: text, "headers": headers or {}}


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
