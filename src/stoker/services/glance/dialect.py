"""How Glance's API differs from the others."""

from stoker.base.values import Json
from stoker.cloud.errors import Refused
from stoker.cloud.service import (
    UNKNOWN_ROUTE,
    HttpReply,
    Query,
    Service,
    middleware_reason,
    position_in,
)


class GlanceDialect(Service):
    name, catalog_type, version_path = "Glance", "image", "/v2"
    has_envelope = False
    project_fields = ("owner",)

    def next_page(self, key: str, body: Json, page: Query) -> Query:
        return position_in(body.get("next"))

    def own_error(self, reply: HttpReply) -> Refused | None:
        """Glance has no shape of its own, and words its errors as WebOb does."""
        match reply.json:
            case {"code": str()} if (reason := middleware_reason(reply)) != UNKNOWN_ROUTE:
                return Refused(self.name, reply.status, reason)
        return None


GLANCE = GlanceDialect()
