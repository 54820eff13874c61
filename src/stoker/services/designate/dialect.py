"""How Designate's API differs from the others."""

from stoker.base.values import Json
from stoker.cloud.errors import Gone, Refused
from stoker.cloud.service import Call, HttpReply, Query, Service, Tenant, position_in


class DesignateDialect(Service):
    name, catalog_type, version_path = "Designate", "dns", "/v2"
    has_envelope = False
    longest_text = 160

    def acting_headers(self, tenant: Tenant) -> dict[str, str]:
        return {"X-Auth-Sudo-Project-ID": tenant.project_id}

    def update_call(self, path: str, key: str, changes: Json) -> Call:
        return Call(self, "PATCH", path, changes)

    def next_page(self, key: str, body: Json, page: Query) -> Query:
        """A page has only 20 objects unless more are asked for."""
        position = position_in((body.get("links") or {}).get("next"))
        return {**position, "limit": "max"} if position else {}

    def own_error(self, reply: HttpReply) -> Refused | None:
        match reply.json:
            case {"code": int(), "type": str(name)}:
                sort = Gone if name in ("zone_not_found", "recordset_not_found") else Refused
                return sort(self.name, reply.status, str(reply.json.get("message") or name), name)
        return None

    def is_over_quota(self, refusal: Refused) -> bool:
        return refusal.error_type == "over_quota"


DESIGNATE = DesignateDialect()
