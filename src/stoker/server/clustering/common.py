"""The parts of requests and replies that all of Senlin's routes share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from stoker.base.errors import BadInput
from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.clusters.model import Node
from stoker.operations.caller import Document, PageRequest
from stoker.operations.clustering.records import ClusterRecord
from stoker.schema import coerce
from stoker.schema.properties import TEXT, Prop, Schema, checked
from stoker.server.call import PAGING, ApiRequest
from stoker.server.routes import Reply


def _name(value: Any) -> str:
    if len(name := coerce.text(value)) > 255 or not name.isprintable():
        raise ValueError("must be up to 255 printable characters")
    return name


NAME, REQUIRED_NAME = Prop(_name), Prop(_name, required=True)


def profile_of(record: ClusterRecord, node: Node | None = None) -> Json:
    return {"profile_id": record.profile_id(node), "profile_name": record.profile_name(node)}


def wrapped(call: ApiRequest, noun: str, schema: Schema) -> Json:
    if not isinstance(call.body.get(noun), dict):
        raise BadInput(f"the body needs a {noun!r} that is an object")
    return checked(schema, call.body[noun])


def chosen(call: ApiRequest, words: Iterable[str]) -> tuple[str, Json]:
    """The one action that a body names, and its parameters."""
    match list(call.body.items()):
        case [(word, dict() | None as given)] if word in words:
            return word, given or {}
    raise BadInput(f"the body needs one of {', '.join(words)}, with an object for its parameters")


def provenance(project_id: str, user: str | None, created: float, updated: float | None) -> Json:
    return {
        "project": project_id,
        "user": user,
        "domain": None,
        "created_at": timestamp(created),
        "updated_at": updated and timestamp(updated),
    }


def listed(
    call: ApiRequest, rows: list[Json], *filters: str, applied: Sequence[str] = ()
) -> Sequence[Json]:
    """`applied` names the query's filters that the caller has applied already."""
    return call.listed(rows, {name: name for name in filters}, _order(call, *filters, *applied))


def _order(call: ApiRequest, *filters: str) -> list[tuple[str, str]]:
    asked = call.options({**PAGING, **dict.fromkeys(("sort", *filters), TEXT)}, strict=True)
    keys = (part.strip().partition(":") for part in asked.get("sort", "").split(",") if part)
    return [(key, direction or "asc") for key, _, direction in keys]


def query_of(
    call: ApiRequest, columns: Mapping[str, str], *filters: str
) -> tuple[PageRequest, dict[str, list[str]]]:
    """The page and the filters, under the names of the columns that hold them."""
    order = [(columns.get(key, key), way) for key, way in _order(call, *filters)]
    having = {columns.get(k, k): call.query.getall(k) for k in filters if k in call.query}
    if "status" in having:
        having["status"] = list(map(str.upper, having["status"]))
    return call.page_request(order or [("created_at", "asc")]), having


def documents(
    call: ApiRequest,
    sort: str,
    describe: Callable[[Document], Json],
    columns: Mapping[str, str],
    *others: str,
) -> Sequence[Json]:
    """`columns` has the filters that the database can apply. `others` test encrypted values."""
    keys = {*call.query, *(key for key, _ in _order(call, *columns, *others))}
    if not keys.isdisjoint({*others, "global_project"}):
        return listed(call, list(map(describe, call.caller.documents(sort))), *columns, *others)
    page = call.caller.page_of_documents(sort, *query_of(call, columns, *columns))
    return list(map(describe, call.rows_of(page, lambda each: each.id)))


def accepted(call: ApiRequest, action_id: str, body: Any = None) -> Reply:
    body = {"action": action_id} if body is None and call.method != "DELETE" else body
    return Reply(202, body, {"Location": call.url("v1", "actions", action_id)})
