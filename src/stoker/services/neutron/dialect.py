"""How Neutron's API differs from the others."""

from stoker.cloud.errors import NotOffered, Refused
from stoker.cloud.service import HttpReply, Query, Service, Tenant


class NeutronDialect(Service):
    name, catalog_type, version_path = "Neutron", "network", "/v2.0"
    marker_field = "description"  # A create takes no tags.

    def project_query(self, tenant: Tenant) -> Query:
        return {"project_id": tenant.project_id}

    def own_error(self, reply: HttpReply) -> Refused | None:
        match reply.json:
            case {"NeutronError": {"type": str(name), "message": str(text)}}:
                # That type stands for an absent extension, or for a policy that hides an object.
                sort = NotOffered if name == "HTTPNotFound" else Refused
                return sort(self.name, reply.status, text, name)
        return None


NEUTRON = NeutronDialect()
