"""Routes as data: each says who may call it, so that no handler can forget to ask."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from stoker.base.errors import StokerError
from stoker.base.values import Json
from stoker.operations.access import Access

PUBLIC, READ, WRITE, ADMIN = Access


class Refusal(StokerError):
    """An error that is about HTTP itself, and so names its status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def unbuilt(what: str) -> Refusal:
    return Refusal(501, f"Stoker does not offer {what}")


@dataclass(frozen=True)
class Reply:
    status: int
    body: Any = None
    headers: Mapping[str, str] = field(default_factory=dict)


# A handler gets the parts of the path by name. It returns a `Reply`, or the body of a 200.
Handler = Callable[..., Awaitable[Any]]


@dataclass(frozen=True)
class ApiRoute:
    method: str
    path: str  # `{name}` stands for one step, and `{name...}` for several.
    access: Access
    handler: Handler
    rule: str = ""  # The name by which the operator's policy file overrides `access`.
    unbuilt: str = ""

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        steps = re.sub(r"{(\w+)\.\.\.}", r"(?P<\1>.+)", self.path)
        return re.compile(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", steps))


@dataclass
class Routes:
    """Collects the routes of a module. The first that matches a request is taken."""

    root: str = ""
    all: list[ApiRoute] = field(default_factory=list)

    def on(
        self, methods: str, path: str, access: Access, rule: str = ""
    ) -> Callable[[Handler], Handler]:
        assert bool(rule) == (access is not PUBLIC)

        def add(handler: Handler) -> Handler:
            self.all += [
                ApiRoute(each, self.root + path, access, handler, rule) for each in methods.split()
            ]
            return handler

        return add

    def lack(self, methods: str, path: str, what: str) -> None:
        """Add a route of the original service that Stoker answers with 501."""

        async def refuse(call: object, **_: str) -> None:
            raise unbuilt(what)

        for method in methods.split():
            access = READ if method == "GET" else WRITE
            self.all.append(ApiRoute(method, self.root + path, access, refuse, unbuilt=what))


@dataclass(frozen=True)
class Api:
    """One of the services that Stoker stands in for."""

    name: str  # Its type in the catalog, and the first step of its paths.
    routes: list[ApiRoute]
    describe_error: Callable[[int, str], Json]
    # Checks a request's version headers, and returns those for the reply.
    negotiate: Callable[[Mapping[str, str]], Mapping[str, str]] = lambda headers: {}
    optional: str = "^$"  # A pattern for the part that any path may have, and that means nothing.

    @property
    def writes(self) -> list[tuple[str, str]]:
        """The method and a sample path of each route that a member can change something with."""
        built = (route for route in self.routes if route.access is WRITE and not route.unbuilt)
        return [(route.method, re.sub(r"{[\w.]+}", "x", route.path)) for route in built]

    def find(self, method: str, path: str) -> tuple[ApiRoute, dict[str, str]]:
        path, is_known = re.sub(self.optional, "", path).rstrip("/"), False
        for route in self.routes:
            if match := route.pattern.fullmatch(path):
                if route.method == method:
                    return route, match.groupdict()
                is_known = True
        if is_known:
            raise Refusal(405, "this address does not take that method")
        raise Refusal(404, "there is no such address")


def joined(*some: Routes) -> list[ApiRoute]:
    return [route for routes in some for route in routes.all]
