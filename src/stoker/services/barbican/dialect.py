"""How Barbican's API differs from the others."""

from stoker.base.values import Json
from stoker.cloud.errors import Gone, Refused
from stoker.cloud.service import Call, HttpReply, Query, Service, position_in

_GONE = ("secret not found", "secrets container not found", "order not found")


def id_in(reference: str) -> str:
    """Barbican names an object by a URL, whose host may not be the one that we reach."""
    return reference.rstrip("/").rpartition("/")[2]


class BarbicanDialect(Service):
    name, catalog_type, version_path = "Barbican", "key-manager", "/v1"
    marker_field = "name"  # It is all that a create takes, and it can never change.
    lets_admins_act = False

    def wrap(self, key: str, fields: Json) -> Json:
        return fields

    def decode(self, call: Call, reply: HttpReply) -> Json:
        if call.path.endswith("/payload"):
            return {"payload": reply.content.decode(errors="replace")}
        return super().decode(call, reply)

    def unwrap(self, key: str, body: Json) -> Json | None:
        return self.with_id(body) if f"{key}_ref" in body else None

    def with_id(self, found: Json) -> Json:
        reference = found.get("order_ref") or found.get("container_ref") or found["secret_ref"]
        named = {"name": found["meta"].get("name")} if "meta" in found else {}
        return found | named | {"id": id_in(reference)}

    def next_page(self, key: str, body: Json, page: Query) -> Query:
        """A page has only 10 objects unless more are asked for."""
        position = position_in(body.get("next"))
        return {**position, "limit": "100"} if position else {}

    def own_error(self, reply: HttpReply) -> Refused | None:
        match reply.json:
            case {"code": int(), "title": str(), "description": str(text)}:
                is_gone = reply.status == 404 and any(each in text.lower() for each in _GONE)
                return (Gone if is_gone else Refused)(self.name, reply.status, text)
        return None


BARBICAN = BarbicanDialect()
