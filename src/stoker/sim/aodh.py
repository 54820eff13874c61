"""Alarms. Nothing evaluates them."""

from typing import Any

from stoker.sim.api import ApiError, Json, Reply, Request, route
from stoker.sim.service import Service, World
from stoker.sim.tables import Table, Tables

_USUAL: Json = {"state": "insufficient data", "time_constraints": []}
_USUAL |= {f"{state}_actions": [] for state in ("alarm", "ok", "insufficient_data")}


def _describe(alarm: Json) -> None:
    event = alarm.get("event_rule", {}).get("event_type")
    usual = f"Alarm when {event} event occurred." if event else f"{alarm['type']} alarm rule"
    alarm["description"] = alarm.get("description") or usual


class Aodh(Service):
    name, catalog_type, version = "aodh", "alarming", "/v2"

    def __init__(self, cloud: World) -> None:
        super().__init__(cloud)
        self.alarms = Table(
            "/alarms", "alarm", _USUAL, id_field="alarm_id", has_envelope=False, on_create=_describe
        )
        self.more = Tables(cloud.new_object, self.alarms)

    def error_body(self, error: ApiError) -> Json:
        return {"error_message": {"faultcode": "Client", "faultstring": error.message}}

    @route("GET", "/alarms")
    def index(self, request: Request) -> Reply:
        project_id = request.param("q.value") or request.user.project_id
        found: Any = [e for e in self.alarms.visible(request.user) if e["project_id"] == project_id]
        return 200, found

    @route("PUT", "/alarms/*")
    def replace(self, request: Request, key: str) -> Reply:
        """What is not sent returns to its default."""
        found = self.alarms.get(request.user, key)
        found |= _USUAL | request.body
        return 200, found
