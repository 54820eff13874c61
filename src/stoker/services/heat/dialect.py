"""How Heat's API differs from the others."""

from stoker.cloud.errors import Refused
from stoker.cloud.service import HttpReply, Service


class HeatDialect(Service):
    name, catalog_type, version_path = "Heat", "orchestration", "/v1"

    def own_error(self, reply: HttpReply) -> Refused | None:
        match reply.json:
            # The type HTTPNotFound is for a path that Heat does not know, and not for a stack.
            case {"error": {"type": str(name), "message": str(text)}} if name != "HTTPNotFound":
                return Refused(self.name, reply.status, text, name)
        return None


HEAT = HeatDialect()
