"""One request, as a handler sees it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast
from urllib.parse import quote, urlencode

from multidict import MultiMapping

from stoker.base.errors import BadInput, Forbidden
from stoker.base.values import Json
from stoker.operations.access import Access
from stoker.operations.caller import Backend, Caller, Page, PageRequest
from stoker.schema.properties import FLAG, TEXT, Schema, at_least, checked

T = TypeVar("T")
LONGEST_LIST = 1000
PAGING: Schema = {
    "limit": at_least(0),
    "marker": TEXT,
    **dict.fromkeys(("global_tenant", "global_project"), FLAG),
}


@dataclass
class ApiRequest:
    """The HTTP side of a request. What it may do is up to the operations, given its `caller`."""

    backend: Backend
    user: Caller | None  # None on a public route.
    public_url: str
    api: str
    method: str
    path: str  # Within its API, and still quoted.
    query: MultiMapping[str]
    headers: Mapping[str, str]
    body: Json
    reply_headers: dict[str, str] = field(default_factory=dict)
    notes: Json = field(default_factory=dict)  # For the log.

    @property
    def caller(self) -> Caller:
        return cast(Caller, self.user)

    def url(self, *steps: str) -> str:
        return "/".join([self.public_url, self.api, *(quote(s, safe=":") for s in steps)])

    def options(self, schema: Schema, *, strict: bool = False) -> Json:
        return checked(schema, dict(self.query), strict=strict)

    def wants_all_projects(self, rule: str) -> bool:
        asked = self.options(PAGING)
        if is_asked := bool(asked.get("global_tenant") or asked.get("global_project")):
            self.caller.enforce(rule, Access.ADMIN)
        return is_asked

    def page_request(self, order: Sequence[tuple[str, str]] = ()) -> PageRequest:
        asked = self.options({**PAGING, "with_count": FLAG})
        limit = min(asked.get("limit") or LONGEST_LIST, LONGEST_LIST)
        return PageRequest(limit, asked.get("marker"), order, asked.get("with_count", False))

    def rows_of(self, page: Page[T], id_of: Callable[[T], str]) -> list[T]:
        """A `Link` header leads to the rest."""
        if page.has_more:
            query = [(k, v) for k, v in self.query.items() if k != "marker"]
            query.append(("marker", id_of(page.rows[-1])))
            following = f"{self.url()}{quote(self.path, safe='/%:')}?{urlencode(query)}"
            self.reply_headers["Link"] = f'<{following}>; rel="next"'
        return page.rows

    def page(self, rows: Sequence[T], id_of: Callable[[T], str]) -> Sequence[T]:
        """For a list that is not a table of the state."""
        if self.wants_all_projects("global"):
            raise Forbidden("this list shows only the caller's own project")
        asked = self.page_request()
        if asked.marker is not None:
            if asked.marker not in (ids := list(map(id_of, rows))):
                raise BadInput(f"the marker {asked.marker!r} is not in this list")
            rows = rows[ids.index(asked.marker) + 1 :]
        return self.rows_of(Page(list(rows[: asked.limit]), len(rows) > asked.limit), id_of)

    def listed(
        self, rows: list[Json], filters: Mapping[str, str], order: Sequence[tuple[str, str]] = ()
    ) -> Sequence[Json]:
        """Filter, sort and page.

        `filters` maps each query parameter to the key that it tests. `order` has pairs of a key
        and a direction.
        """
        for name, key in filters.items():
            if wanted := self.query.getall(name, None):
                rows = [row for row in rows if str(row[key]).lower() in map(str.lower, wanted)]
        for key, direction in reversed(order):
            if direction not in ("asc", "desc") or any(
                isinstance(row.get(key, {}), dict | list) for row in rows
            ):
                raise BadInput(f"this list cannot be sorted by {key!r}, {direction!r}")
            rows.sort(key=lambda row: _rank(row[key]), reverse=direction == "desc")
        return self.page(rows, lambda row: str(row["id"]))


def _rank(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (0, value or "")
