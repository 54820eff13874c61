"""Zones and record sets. A change takes effect at once."""

from dataclasses import replace

from stoker.sim.api import ApiError, Json, Reply, Request
from stoker.sim.service import Service, World
from stoker.sim.tables import Table, Tables

_SETTLED = {"status": "ACTIVE", "action": "NONE", "description": None}


class Designate(Service):
    name, catalog_type, version = "designate", "dns", "/v2"

    def __init__(self, cloud: World) -> None:
        super().__init__(cloud)
        self.zones = Table(
            "/zones",
            "zone",
            _SETTLED
            | {"ttl": 3600, "type": "PRIMARY", "serial": 1, "masters": [], "attributes": {}},
            has_envelope=False,
            unique=("name",),
            missing=lambda key: ApiError(404, "Could not find Zone", "zone_not_found"),
            on_delete=self._refuse_if_parent,
        )
        self.records = Table(
            "/zones/*/recordsets",
            "recordset",
            _SETTLED | {"ttl": None},
            has_envelope=False,
            unique=("zone_id", "name", "type"),
            parent=("zone_id", self.zones.rows),
            missing=lambda key: ApiError(404, "Could not find RecordSet", "recordset_not_found"),
            on_create=self._put_in_zone,
        )
        self.more = Tables(cloud.new_object, self.zones, self.records)

    def error_body(self, error: ApiError) -> Json:
        return {"code": error.status, "type": error.name or "bad_request", "message": error.message}

    def handle(self, request: Request) -> Reply:
        """Even an admin sees only one project."""
        user = request.user
        project_id = user.admin and request.headers.get("x-auth-sudo-project-id")
        user = replace(user, admin=False, project_id=project_id or user.project_id)
        return super().handle(replace(request, user=user))

    def _put_in_zone(self, made: Json) -> None:
        made["zone_name"] = self.zones.rows[made["zone_id"]]["name"]
        if not made["name"].endswith(made["zone_name"]):
            raise ApiError(400, "RecordSet is not contained within it's parent zone")

    def _refuse_if_parent(self, zone: Json) -> None:
        if any(each["name"].endswith(f".{zone['name']}") for each in self.zones.rows.values()):
            raise ApiError(400, "Please delete any subzones first", "zone_has_sub_zone")
