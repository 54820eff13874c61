"""Answers one request for a page, whose visitor is known."""

from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote

from stoker.operations.access import Author
from stoker.operations.caller import Caller, LocalCaller
from stoker.server import bodies, errors
from stoker.server.console import changing, clusters, home, leases, page, stacks
from stoker.server.console.visit import Visit
from stoker.server.handling import Answer, answered
from stoker.server.routes import Api, joined
from stoker.worker.resources import Resources

_ROUTES = (home.routes, changing.routes, stacks.routes, clusters.routes, leases.routes)
PAGES = Api("console", joined(*_ROUTES), errors.as_heat)


@dataclass(frozen=True)
class PageJob:
    method: str
    path: str  # Within the console, and still quoted.
    query: dict[str, str]
    form: dict[str, str]
    uploads: dict[str, tuple[str, str]]
    author: Author
    visitor: page.Visitor
    public_url: str

    async def __call__(self, shared: Resources) -> Answer:
        return await answered(self._answer(shared), partial(page.failure, self.visitor), shared)

    async def _answer(self, shared: Resources) -> Answer:
        route, quoted = PAGES.find(self.method, self.path)
        assert shared.backend
        sort = LocalCaller if self.visitor.is_local else Caller
        caller = sort.admitted(shared.backend, self.author, route.access, route.rule)
        self.author.check_access_rules(PAGES.name, self.method, self.path)
        parts = {key: unquote(part) for key, part in quoted.items()}
        bodies.check_text("".join([*parts.values(), *self.query.values(), *self.form.values()]))
        visit = Visit(caller, self.visitor, self.query, self.form, self.uploads, self.public_url)
        answer: Answer = await route.handler(visit, **parts)
        answer.notes["action"] = route.rule
        return answer
