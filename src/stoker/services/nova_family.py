"""The part of a dialect that Cinder has inherited from Nova."""

from stoker.cloud.errors import Refused
from stoker.cloud.service import HttpReply, Query, Service, Tenant

VOLUMES = "os-extended-volumes:volumes_attached"  # Those that Nova maps to a server.


class NovaFamily(Service):
    def project_query(self, tenant: Tenant) -> Query:
        """The filter by project is ignored without `all_tenants`."""
        return {"all_tenants": "1", "project_id": tenant.project_id} if tenant.is_acting else {}

    def own_error(self, reply: HttpReply) -> Refused | None:
        match list(reply.json.items()) if isinstance(reply.json, dict) else None:
            case [(name, {"code": int(), "message": str(text)})] if name != "error":
                return Refused(self.name, reply.status, text, name)
        return None
