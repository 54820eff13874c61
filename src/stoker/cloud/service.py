"""The base class of a service's dialect, and the requests and replies that it works on."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from http.client import responses
from typing import Any, ClassVar, Literal
from urllib.parse import parse_qs, urlsplit

from stoker.base.values import Json
from stoker.cloud.errors import (
    FINAL_STATUSES,
    CloudError,
    NoRoute,
    NotOffered,
    Refused,
    ServerError,
    Unavailable,
)

Query = Mapping[str, str | Sequence[str]]
MarkerField = Literal["description", "name", "tags", "metadata"]


@dataclass(frozen=True)
class Call:
    """One request to a service. A body in bytes is sent as it is, and any other as JSON."""

    service: "Service"
    method: str
    path: str
    body: Json | list[Json] | bytes | None = None
    query: Query | None = None
    microversion: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class HttpReply:
    status: int
    headers: Mapping[str, str]
    content: bytes

    @cached_property
    def json(self) -> Any:
        """The body, or None if it is not JSON."""
        try:
            return json.loads(self.content)
        except (ValueError, RecursionError):
            return None


@dataclass(frozen=True)
class Tenant:
    """Whose objects a client works on."""

    project_id: str
    user_id: str
    is_acting: bool  # The token is an admin's, and is scoped to another project.


class Service:
    """A dialect: how one service's API differs from the others.

    The defaults are what most OpenStack services do. Each `services/*/dialect.py` overrides the
    rest, so that neither the client nor `RestDriver` has to know any service.
    """

    name: ClassVar[str]
    catalog_type: ClassVar[str]
    version_path: ClassVar[str]  # Added to a catalog's URL that has no version.
    microversion_name: ClassVar[str] = ""
    microversion: ClassVar[str] = ""  # Sent unless a call asks for another.
    has_envelope: ClassVar[bool] = True  # One object is wrapped, as in {"port": {...}}.
    id_field: ClassVar[str] = "id"
    project_fields: ClassVar[tuple[str, ...]] = ("project_id", "tenant_id")
    marker_field: ClassVar[MarkerField] = "description"  # It has to be one that a create takes.
    longest_text: ClassVar[int] = 255  # Of a name or description.
    lets_admins_act: ClassVar[bool] = True  # An admin can list another project's objects.

    # Requests

    def root(self, catalog_url: str) -> str:
        """Catalogs list some endpoints with their version and some without."""
        url = catalog_url.rstrip("/")
        return url if re.search(r"/v\d[\d.]*(/[^/]+)?$", url) else url + self.version_path

    def headers(self, call: Call) -> dict[str, str]:
        version = call.microversion or self.microversion
        return {"OpenStack-API-Version": f"{self.microversion_name} {version}"} if version else {}

    def root_for(self, url: str, tenant: Tenant) -> str:
        """The root at which an admin reaches another project."""
        return url

    def acting_headers(self, tenant: Tenant) -> dict[str, str]:
        return {}

    def wrap(self, key: str, fields: Json) -> Json:
        return {key: fields} if self.has_envelope else fields

    def create_call(self, path: str, key: str, fields: Json) -> Call:
        return Call(self, "POST", path, self.wrap(key, fields))

    def update_call(self, path: str, key: str, changes: Json) -> Call:
        return Call(self, "PUT", path, self.wrap(key, changes))

    # Replies

    def decode(self, call: Call, reply: HttpReply) -> Json:
        """The body of a successful reply."""
        if isinstance(reply.json, dict):
            return reply.json
        # Some actions are accepted in plain text.
        if reply.status == 202 or (call.method != "GET" and not reply.content):
            return {}
        raise Unavailable(f"{self.name} answered {reply.status} with something other than JSON")

    def unwrap(self, key: str, body: Json) -> Json | None:
        """The one object in a body, with its id under `id`."""
        found = body.get(key) if self.has_envelope else body
        is_object = isinstance(found, dict) and self.id_field in found
        return self.with_id(found) if found and is_object else None

    def with_id(self, found: Json) -> Json:
        return found if self.id_field == "id" else found | {"id": found[self.id_field]}

    # Lists

    def rows(self, key: str, body: Json) -> list[Json]:
        """The objects on one page."""
        if not isinstance(body.get(key), list):
            raise Unavailable(f"{self.name} sent something other than a list of {key}")
        return [self.with_id(row) for row in body[key]]

    def next_page(self, key: str, body: Json, page: Query) -> Query:
        """The query for the page after `page`, or an empty one after the last."""
        links = body.get(f"{key}_links") or []
        return position_in(next((link["href"] for link in links if link["rel"] == "next"), None))

    # Ownership

    def project_query(self, tenant: Tenant) -> Query:
        """A filter that lets through at least all of the tenant's objects."""
        return {}

    def is_own(self, found: Json, tenant: Tenant) -> bool:
        """Services ignore filters, and show an admin everything, so the client has to check."""
        project_id = next((found[name] for name in self.project_fields if found.get(name)), None)
        return project_id in (None, tenant.project_id)

    # Errors

    def own_error(self, reply: HttpReply) -> Refused | None:
        """The error, if the reply has the shape in which this service itself words one."""
        raise NotImplementedError

    def exclusive_key(self, write: Call) -> str | None:
        """Writes with the same key must not overlap."""
        return None

    def is_over_quota(self, refusal: Refused) -> bool:
        return "quota" in refusal.message.lower()

    def error(self, call: Call, reply: HttpReply) -> CloudError:
        """What an unsuccessful reply means."""
        status, own = reply.status, self.own_error(reply)
        reason = own.message if own else middleware_reason(reply)
        if status == 404 and (isinstance(own, NotOffered) or (not own and reason == UNKNOWN_ROUTE)):
            return NotOffered(self.name, 404, f"it does not offer {call.method} {call.path}")
        if status == 404 and not own:
            return NoRoute(f"{self.name}'s address answered 404, but {self.name} itself did not")
        if status in (301, 308):
            moved_to = reply.headers.get("Location", "").partition("?")[0]
            reason = f"it has moved to {moved_to}, so its endpoint in the catalog is out of date"
        if status in FINAL_STATUSES or (400 <= status < 500 and status != 408):
            refusal = own or Refused(self.name, status, reason or responses.get(status, "refused"))
            refusal.over_quota = self.is_over_quota(refusal)
            return refusal
        # After any status but these two, a gateway may have given up on a request that still runs.
        sort = ServerError if status in (500, 503) else Unavailable
        return sort(f"{self.name} answered {status}" + (f": {reason}" if reason else ""))


UNKNOWN_ROUTE = "The resource could not be found."


def middleware_reason(reply: HttpReply) -> str:
    """The message of an error from WebOb or keystonemiddleware, which most services run."""
    match reply.json:
        case {"code": str(), "message": str(text)} | {"error": {"message": str(text)}}:
            return " ".join(text.replace("<br />", " ").split())
    return ""


def position_in(link: str | None) -> Query:
    """Only the position is taken from a link: its host and filters cannot be trusted."""
    query = parse_qs(urlsplit(link or "").query)
    return {name: query[name] for name in ("marker", "limit", "offset") if name in query}


class KeystoneDialect(Service):
    """It is here, and not under `services/`, because logging in needs it."""

    name, catalog_type, version_path = "Keystone", "identity", "/v3"

    def update_call(self, path: str, key: str, changes: Json) -> Call:
        return Call(self, "PATCH", path, self.wrap(key, changes))

    def own_error(self, reply: HttpReply) -> Refused | None:
        match reply.json:
            case {"error": {"code": int(), "message": str(text)}}:
                return Refused(self.name, reply.status, text)
            case {"receipt": dict(), "required_auth_methods": list()}:
                return Refused(self.name, reply.status, "this user needs a second factor")
        return None


KEYSTONE = KeystoneDialect()
