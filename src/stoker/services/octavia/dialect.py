"""How Octavia's API differs from the others."""

from stoker.base.values import Json
from stoker.cloud.errors import NotOffered, Refused
from stoker.cloud.service import HttpReply, Query, Service, Tenant


class OctaviaDialect(Service):
    name, catalog_type, version_path = "Octavia", "load-balancer", "/v2"
    marker_field = "tags"

    def project_query(self, tenant: Tenant) -> Query:
        return {"project_id": tenant.project_id}

    def unwrap(self, key: str, body: Json) -> Json | None:
        found = body.get(key)
        is_zone = key == "availability_zone" and isinstance(found, dict)
        return self.with_id(body[key]) if is_zone else super().unwrap(key, body)

    def with_id(self, found: Json) -> Json:
        """An availability zone has only a name."""
        return found if "id" in found else found | {"id": found["name"]}

    def own_error(self, reply: HttpReply) -> Refused | None:
        match reply.json:
            case {"code": 404, "description": ""}:
                return NotOffered(self.name, reply.status, "")
            case {"faultstring": str(text)} | {"code": int(), "description": str(text)}:
                return Refused(self.name, reply.status, text)
        return None


OCTAVIA = OctaviaDialect()
