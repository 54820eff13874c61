"""Routes as data: each says who may call it, so that no handler can forget to ask."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any

from stoker.base.errors import StokerError
from stoker.base.values import Json


class Access(Enum):
    PUBLIC = "anyone"  # It tells nothing, or its address is the secret.
    READ = "a reader"
    WRITE = "a member"
    ADMIN = "an admin"


PUBLIC, READ, WRITE, ADMIN = Access


class Refusal(StokerError):
    """For what only HTTP has a word for."""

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


# It gets the parts of the path by name. Anything but a `Reply` is the body of a 200.
Handler = Callable[..., Awaitable[Any]]


@dataclass(frozen=True)
class Route:
    method: str
    path: str  # `{name}` stands for one step, and `{name...}` for several.
    access: Access
    handler: Handler
    unbuilt: str = ""

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        steps = re.sub(r"{(\w+)\.\.\.}", r"(?P<\1>.+)", self.path)
        return re.compile(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", steps))

    @property
    def sample(self) -> str:
        return re.sub(r"{[\w.]+}", "x", self.path)


@dataclass
class Routes:
    """The first that matches is taken."""

    root: str = ""
    all: list[Route] = field(default_factory=list)

    def on(self, methods: str, path: str, access: Access) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.all += [Route(each, self.root + path, access, handler) for each in methods.split()]
            return handler

        return add

    def lack(self, methods: str, path: str, what: str) -> None:
        async def refuse(call: object, **_: str) -> None:
            raise unbuilt(what)

        for method in methods.split():
            access = READ if method == "GET" else WRITE
            self.all.append(Route(method, self.root + path, access, refuse, what))


@dataclass(frozen=True)
class Api:
    name: str  # Its type in the catalog, and the first step of its paths.
    routes: list[Route]
    describe_error: Callable[[int, str], Json]
    # It may refuse a request, and gives headers for the reply.
    negotiate: Callable[[Mapping[str, str]], Mapping[str, str]] = lambda headers: {}
    suffix: str = ""  # Any path may end in this.

    def find(self, method: str, path: str) -> tuple[Route, dict[str, str]]:
        path, is_known = path.removesuffix(self.suffix).rstrip("/"), False
        for route in self.routes:
            if match := route.pattern.fullmatch(path):
                if route.method == method:
                    return route, match.groupdict()
                is_known = True
        if is_known:
            raise Refusal(405, "this address does not take that method")
        raise Refusal(404, "there is no such address")


def joined(*some: Routes) -> list[Route]:
    return [route for routes in some for route in routes.all]
