"""How Blazar's API differs from the others."""

from stoker.cloud.errors import Refused
from stoker.cloud.service import HttpReply, Service


class BlazarDialect(Service):
    name, catalog_type, version_path = "Blazar", "reservation", "/v1"

    def own_error(self, reply: HttpReply) -> Refused | None:
        match reply.json:
            case {"error_code": int(), "error_message": str(text)}:
                return Refused(self.name, reply.status, text)
        return None


BLAZAR = BlazarDialect()
