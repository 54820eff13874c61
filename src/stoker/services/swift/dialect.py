"""How Swift's API differs from the others. It speaks mostly in headers."""

import re
from http.client import responses

from stoker.base.values import Json
from stoker.cloud.errors import Gone, Refused, Unavailable
from stoker.cloud.service import Call, HttpReply, Query, Service, Tenant


class SwiftDialect(Service):
    name, catalog_type, version_path = "Swift", "object-store", "/v1"

    def root_for(self, url: str, tenant: Tenant) -> str:
        return re.sub(r"[0-9a-f]{32}$", tenant.project_id, url)

    def headers(self, call: Call) -> dict[str, str]:
        return {"X-Newest": "true"}  # Its replicas may differ.

    def decode(self, call: Call, reply: HttpReply) -> Json:
        headers = {name.lower(): value for name, value in reply.headers.items()}
        if "x-trans-id" not in headers:
            raise Unavailable("Swift's address answered, but Swift itself did not")
        is_list = call.method == "GET" and bool(call.query)
        listed = (reply.json if reply.content else []) if is_list else None
        text = (
            reply.content.decode(errors="replace") if call.method == "GET" and not is_list else ""
        )
        return {"status": reply.status, "headers": headers, "listed": listed, "text": text}

    def with_id(self, found: Json) -> Json:
        return found | {"id": found["name"]}

    def next_page(self, key: str, body: Json, page: Query) -> Query:
        """No page says that it is the last, and a cloud may allow fewer than were asked for."""
        return {"marker": body[key][-1]["name"]} if body[key] else {}

    def own_error(self, reply: HttpReply) -> Refused | None:
        if "X-Trans-Id" not in reply.headers:
            return None
        sort = Gone if reply.status == 404 else Refused
        return sort(self.name, reply.status, responses.get(reply.status, "refused"))


SWIFT = SwiftDialect()
