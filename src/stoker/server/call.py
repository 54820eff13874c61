"""One request, as a handler sees it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast
from urllib.parse import quote, urlencode

from multidict import MultiMapping

from stoker.base.errors import BadInput, Forbidden
from stoker.base.values import Json
from stoker.operations.authorities import Authorities
from stoker.operations.caller import Backend, Caller, Context, Document, Owner
from stoker.operations.caller import check_room as check_room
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
    trouble: Callable[[], str]  # Says what is wrong with the service, if anything.
    api: str
    method: str
    path: str  # Within its API, and still quoted.
    query: MultiMapping[str]
    headers: Mapping[str, str]
    body: Json
    reply_headers: dict[str, str] = field(default_factory=dict)

    @property
    def caller(self) -> Caller:
        return cast(Caller, self.user)

    def url(self, *steps: str) -> str:
        return "/".join([self.public_url, self.api, *(quote(s, safe=":") for s in steps)])

    def options(self, schema: Schema, *, strict: bool = False) -> Json:
        return checked(schema, dict(self.query), strict=strict)

    # The earlier names, until the clustering and reservation APIs have moved to `caller`.

    def __post_init__(self) -> None:
        self.store, self.clock = self.backend.store, self.backend.clock
        self.shared = self
        self.authorities: Authorities = self.backend.authorities
        if user := self.user:
            self.author, self.project_id, self.is_reader = user, user.project_id, user.is_reader
            self.glance: Callable[[], Context] = user.request_context
            self.context, self.discreet = user.work_context, user.masked
            self.is_here: Callable[[Owner], bool] = user.can_see
            self.living, self.documents = user.living, user.documents
            self.add_document, self.check_owner_room = user.add_document, user.check_owner_room
            self.save: Callable[[Document], None] = user.save_document
            self.remove = user.remove_document

    def page(self, rows: Sequence[T], id_of: Callable[[T], str]) -> Sequence[T]:
        """The rows that the query asks for. A `Link` header leads to the rest."""
        asked = self.options(PAGING)
        if asked.get("global_tenant") or asked.get("global_project"):
            raise Forbidden("a list shows only the caller's own project")
        if "marker" in asked:
            if asked["marker"] not in (ids := list(map(id_of, rows))):
                raise BadInput(f"the marker {asked['marker']!r} is not in this list")
            rows = rows[ids.index(asked["marker"]) + 1 :]
        limit = min(asked.get("limit") or LONGEST_LIST, LONGEST_LIST)
        if len(rows) > limit:
            query = [(k, v) for k, v in self.query.items() if k != "marker"]
            query.append(("marker", id_of(rows[limit - 1])))
            following = f"{self.url()}{quote(self.path, safe='/%:')}?{urlencode(query)}"
            self.reply_headers["Link"] = f'<{following}>; rel="next"'
        return rows[:limit]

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
