"""How Manila's API differs from the others."""

from stoker.base.values import Json
from stoker.cloud.errors import Gone, Refused
from stoker.cloud.service import Call, HttpReply, Query
from stoker.services.nova_family import NovaFamily

_FULL_PAGE = 1000


class ManilaDialect(NovaFamily):
    name, catalog_type, version_path = "Manila", "sharev2", "/v2"
    microversion = "2.50"  # The last in which a share network has its subnet as a field.

    def headers(self, call: Call) -> dict[str, str]:
        return {"X-OpenStack-Manila-API-Version": call.microversion or self.microversion}

    def next_page(self, key: str, body: Json, page: Query) -> Query:
        """Its link carries a marker that it then ignores, and some lists have no link."""
        is_full = len(body[key]) == _FULL_PAGE
        return {"offset": str(int(str(page.get("offset", 0))) + _FULL_PAGE)} if is_full else {}

    def own_error(self, reply: HttpReply) -> Refused | None:
        """Its 404 for a share names no id."""
        own = super().own_error(reply)
        return (
            Gone(self.name, 404, own.message) if own and own.error_type == "itemNotFound" else own
        )

    def is_over_quota(self, refusal: Refused) -> bool:
        return refusal.status == 413


MANILA = ManilaDialect()
