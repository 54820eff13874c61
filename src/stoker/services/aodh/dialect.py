"""How Aodh's API differs from the others."""

import re

from stoker.base.values import Json
from stoker.cloud.errors import Refused
from stoker.cloud.service import Call, HttpReply, Query, Service, Tenant

ACTIONS = ("alarm_actions", "ok_actions", "insufficient_data_actions")


class AodhDialect(Service):
    name, catalog_type, version_path = "Aodh", "alarming", "/v2"
    has_envelope, id_field = False, "alarm_id"
    longest_text = 65535

    def decode(self, call: Call, reply: HttpReply) -> Json:
        return (
            {"alarms": reply.json} if isinstance(reply.json, list) else super().decode(call, reply)
        )

    def with_id(self, found: Json) -> Json:
        """Aodh writes its trust into a `trust+` URL, and names the rule after the alarm's type."""
        actions = {
            name: [
                re.sub(r"^(trust\+\w+://)\w+:delete@", r"\1", url) for url in found.get(name) or ()
            ]
            for name in ACTIONS
        }
        return super().with_id(found) | actions | {"rule": found.get(f"{found.get('type')}_rule")}

    def project_query(self, tenant: Tenant) -> Query:
        return {"q.field": "project_id", "q.op": "eq", "q.value": tenant.project_id}

    def own_error(self, reply: HttpReply) -> Refused | None:
        match reply.json:
            case {"error_message": {"faultstring": str(text)}}:
                return Refused(self.name, reply.status, text)
        return None


AODH = AodhDialect()
