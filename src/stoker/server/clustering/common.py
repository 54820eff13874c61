"""The parts of requests and replies that all of Senlin's routes share."""

from collections.abc import Iterable, Sequence
from typing import Any

from stoker.base.errors import BadInput
from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.clusters.model import Node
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
    found = record.profile_id(node)
    return {"profile_id": found, "profile_name": record.profile_names.get(found)}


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
    asked = call.options(
        {**PAGING, **dict.fromkeys(("sort", *filters, *applied), TEXT)}, strict=True
    )
    keys = (part.strip().partition(":") for part in asked.get("sort", "").split(",") if part)
    order = [(key, direction or "asc") for key, _, direction in keys]
    return call.listed(rows, {name: name for name in filters}, order)


def accepted(call: ApiRequest, action_id: str, body: Any = None) -> Reply:
    body = {"action": action_id} if body is None and call.method != "DELETE" else body
    return Reply(202, body, {"Location": call.url("v1", "actions", action_id)})
