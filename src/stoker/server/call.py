"""One request, as a handler sees it."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from multidict import MultiMapping

from stoker.base.errors import BadInput, Conflict, Forbidden
from stoker.base.masking import MASK, Secrets
from stoker.base.values import Json, map_leaves
from stoker.engine.run.context import Context
from stoker.operations.authorities import Author, Authorities
from stoker.schema.properties import FLAG, TEXT, Schema, at_least, checked
from stoker.server import tokens
from stoker.server.routes import WRITE, Refusal
from stoker.store.documents import Document, Documents
from stoker.store.records import Owner

T = TypeVar("T")
LONGEST_LIST = 1000
MOST_IN_A_PROJECT = 1000  # Of each sort of thing that a request can make.
LARGEST_DOCUMENT = 256 * 2**10  # A list reads all of a project's.
SIGNATURE = re.compile(r"\b[0-9a-f]{64}\b")
PAGING: Schema = {
    "limit": at_least(0),
    "marker": TEXT,
    **dict.fromkeys(("global_tenant", "global_project"), FLAG),
}


@dataclass(frozen=True)
class Shared:
    """What all requests share."""

    operator: Context
    authorities: Authorities
    public_url: str
    trouble: Callable[[], str]  # What is wrong with the service, if anything.


@dataclass
class Call:
    shared: Shared
    api: str
    method: str
    path: str  # Within its API, and still quoted.
    query: MultiMapping[str]
    headers: Mapping[str, str]
    body: Json
    caller: Author | None
    reply_headers: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.store, self.clock = self.shared.operator.store, self.shared.operator.cloud.clock

    @property
    def author(self) -> Author:
        assert self.caller, "a public route has no author"
        return self.caller

    @property
    def project_id(self) -> str:
        return self.author.project_id

    def glance(self) -> Context:
        return self.shared.authorities.glance(self.author)

    async def context(self) -> Context:
        """For a wish."""
        return await self.shared.authorities.bind(self.author)

    def url(self, *steps: str) -> str:
        return "/".join([self.shared.public_url, self.api, *(quote(s, safe=":") for s in steps)])

    def options(self, schema: Schema, *, strict: bool = False) -> Json:
        return checked(schema, dict(self.query), strict=strict)

    # What is the caller's

    def is_here(self, owner: Owner) -> bool:
        region = self.shared.operator.cloud.identity.region
        return (owner.project_id, owner.region) == (self.project_id, region)

    def living(self, sort: str) -> list[Owner]:
        return list(filter(self.is_here, self.store.living(sort, self.project_id)))

    def documents(self, sort: str, **columns: str) -> list[Document]:
        return Documents(self.store, sort).all(project_id=self.project_id, **columns)

    def add_document(self, sort: str, name: str, body: Json, about: str = "") -> Document:
        documents, now = Documents(self.store, sort), self.clock.now()
        check_room(sort, documents.count(project_id=self.project_id))
        _check_size(sort, body)
        body = body | {"user": self.author.user_id}
        document = Document(self.clock.new_id(), sort, self.project_id, name, now, body, about)
        documents.save(document)
        return document

    def save(self, document: Document) -> None:
        _check_size(document.sort, document.body)
        document.updated_at = self.clock.now()
        Documents(self.store, document.sort).save(document)

    def remove(self, document: Document) -> None:
        Documents(self.store, document.sort).remove(id=document.id)

    def check_owner_room(self, sort: str) -> None:
        check_room(sort, sum(each.sort == sort for each in self.store.outlines(self.project_id)))

    # What they are shown

    @property
    def is_reader(self) -> bool:
        """Then they get no secret: with a signed URL or a password, they could write."""
        return not tokens.has(self.author, WRITE)

    def discreet(self, value: T, secrets: Sequence[str] = ()) -> T:
        if not self.is_reader:
            return value
        known = Secrets(list(secrets))

        def masked(leaf: Any) -> Any:
            if str(leaf) in secrets:
                return MASK
            return SIGNATURE.sub(MASK, known.mask(leaf)) if isinstance(leaf, str) else leaf

        shown: T = map_leaves(value, masked)
        return shown

    def page(self, rows: Sequence[T], id_of: Callable[[T], str]) -> Sequence[T]:
        """A `Link` header leads to the rest."""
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
        """`filters` gives the key that each parameter is about. `order` has keys and directions."""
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


def _check_size(sort: str, body: Json) -> None:
    if len(json.dumps(body)) > LARGEST_DOCUMENT:
        raise Refusal(413, f"a {sort} may have {LARGEST_DOCUMENT // 2**10} kB")


def check_room(sort: str, count: int) -> None:
    if count >= MOST_IN_A_PROJECT:
        raise Conflict(f"this project has its {MOST_IN_A_PROJECT} of the sort {sort!r} already")
