"""How Senlin's API differs from the others."""

from stoker.cloud.errors import Refused
from stoker.cloud.service import HttpReply, Service


class SenlinDialect(Service):
    name, catalog_type, version_path = "Senlin", "clustering", "/v1"

    def own_error(self, reply: HttpReply) -> Refused | None:
        match reply.json:
            case {"code": int(), "error": {"message": str(text)}}:
                return Refused(self.name, reply.status, text)
        return None


SENLIN = SenlinDialect()
