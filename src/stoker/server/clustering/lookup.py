"""Finds things as Senlin does, by id, name or the start of an id, and records wishes as actions.

A node that is in no cluster has a *lone* cluster to itself, which this API never shows.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

from stoker.base.errors import BadInput, Conflict, Missing
from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.clusters import journal, operations
from stoker.clusters.model import Cluster, Node
from stoker.clusters.operations import CLUSTERS, Edit
from stoker.engine.run.context import Context
from stoker.schema import coerce
from stoker.schema.properties import TEXT, Prop, Schema, checked
from stoker.server.call import PAGING, Call
from stoker.server.routes import Reply
from stoker.store.documents import Document
from stoker.store.records import Entry, Owner

PROFILE, POLICY, RECEIVER = "profile", "policy", "receiver"
PLAIN_NAME = re.compile(r"[A-Za-z][\w.-]{0,54}", re.ASCII)  # Fit for a path and a host name.


def _name(value: Any) -> str:
    if len(name := coerce.text(value)) > 255 or not name.isprintable():
        raise ValueError("must be up to 255 printable characters")
    return name


NAME, REQUIRED_NAME = Prop(_name), Prop(_name, required=True)


class Named(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=Named)


def profile_ids(cluster: Cluster, node: Node | None = None) -> dict[str, str]:
    """By each profile's digest, the id that it has in this API. A node's own comes first."""
    return {
        **cluster.senlin.get("profiles", {}),
        **(node.senlin.get("profiles", {}) if node else {}),
    }


@dataclass(frozen=True)
class Held:
    """A cluster, as it was read."""

    call: Call
    owner: Owner

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster.of(self.owner)

    @cached_property
    def entries(self) -> dict[str, list[Entry]]:
        """By the scope of their node."""
        found: dict[str, list[Entry]] = {}
        for entry in self.call.store.entries(self.id):
            found.setdefault("/".join(entry.path.split("/")[:2]), []).append(entry)
        return found

    @property
    def id(self) -> str:
        return self.owner.id

    @property
    def name(self) -> str:
        return str(self.cluster.senlin.get("name", self.owner.name))

    @property
    def is_lone(self) -> bool:
        return bool(self.cluster.senlin.get("lone"))

    @property
    def members(self) -> list["Member"]:
        return [Member(self, node) for node in self.cluster.nodes.values()]

    def profile(self, node: Node | None = None) -> Json:
        """Its id and name. One that a command or a template has given has neither."""
        found = profile_ids(self.cluster, node).get((node or self.cluster).profile)
        return {"profile_id": found, "profile_name": self.profile_names.get(found)}

    @cached_property
    def profile_names(self) -> dict[str | None, str]:
        return {each.id: each.name for each in self.call.documents(PROFILE)}

    @property
    def bindings(self) -> dict[str, Json]:
        """By the policy's id. A command may have taken one off since."""
        found: Json = self.cluster.senlin.get("policies", {})
        return {
            k: b for k, b in found.items() if not b["enabled"] or b["role"] in self.cluster.policies
        }


@dataclass(frozen=True)
class Member:
    held: Held
    node: Node

    @property
    def id(self) -> str:
        return self.node.id(self.held.id)

    @property
    def name(self) -> str:
        return str(self.node.senlin.get("name", self.node.name))


def pick(noun: str, key: str, among: Iterable[T]) -> T:
    among = list(among)
    found = [each for each in among if each.id == key] or [e for e in among if e.name == key]
    found = found or [each for each in among if key and each.id.startswith(key)]
    if len(found) > 1:
        raise Conflict(f"more than one {noun} matches {key!r}: use its id")
    if not found:
        raise Missing(f"The {noun} '{key}' could not be found.")
    return found[0]


def referred(noun: str, key: str, among: Iterable[T]) -> T:
    """For what a body names: it is the request that is wrong, and not its address."""
    try:
        return pick(noun, key, among)
    except Missing:
        raise BadInput(f"The specified {noun} '{key}' could not be found.") from None


def all_held(call: Call) -> list[Held]:
    return [Held(call, owner) for owner in call.living(CLUSTERS.sort)]


def clusters(call: Call) -> list[Held]:
    return [held for held in all_held(call) if not held.is_lone]


def members(call: Call) -> list[Member]:
    return [member for held in all_held(call) for member in held.members]


def cluster(call: Call, key: str) -> Held:
    return pick("cluster", key, clusters(call))


def document(call: Call, sort: str, key: str) -> Document:
    return pick(sort, key, call.documents(sort, id=key) or call.documents(sort))


def referred_document(call: Call, sort: str, key: str) -> Document:
    return referred(sort, key, call.documents(sort))


def afresh(call: Call, owner: Owner) -> Held:
    return Held(call, call.store.owner(owner.id) or owner)


def wrapped(call: Call, noun: str, schema: Schema) -> Json:
    if not isinstance(call.body.get(noun), dict):
        raise BadInput(f"the body needs a {noun!r} that is an object")
    return checked(schema, call.body[noun])


def chosen(call: Call, words: Iterable[str]) -> tuple[str, Json]:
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
    call: Call, rows: list[Json], *filters: str, applied: Sequence[str] = ()
) -> Sequence[Json]:
    """`applied` are the filters that the rows have been through."""
    asked = call.options(
        {**PAGING, **dict.fromkeys(("sort", *filters, *applied), TEXT)}, strict=True
    )
    keys = (part.strip().partition(":") for part in asked.get("sort", "").split(",") if part)
    order = [(key, direction or "asc") for key, _, direction in keys]
    return call.listed(rows, {name: name for name in filters}, order)


def accepted(
    call: Call, context: Context, owner: Owner, action: str, target: str = "", body: Any = None
) -> Reply:
    """In the transaction that has made the wish."""
    user = call.caller.user_id if call.caller else None
    begun = journal.begin(context, owner, action, target or owner.id, {"user": user})
    body = {"action": begun.id} if body is None and call.method != "DELETE" else body
    return Reply(202, body, {"Location": call.url("v1", "actions", begun.id)})


def order(
    call: Call,
    context: Context,
    owner: Owner,
    status: str,
    edit: Edit,
    action: str,
    target: str = "",
) -> Reply:
    with call.store.write():
        return accepted(
            call, context, operations.submit(context, owner, status, edit), action, target
        )
