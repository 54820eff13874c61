"""Volumes, with their snapshots, backups and attachment records."""

import ast
from collections.abc import Mapping

from stoker.sim.api import (
    ApiError,
    Json,
    Reply,
    Request,
    User,
    is_assumed,
    matching,
    require_admin,
    route,
)
from stoker.sim.glance import Glance
from stoker.sim.service import Service, World

_VOLUME: Json = {
    **dict.fromkeys(("name", "description", "snapshot_id", "source_volid", "group_id")),
    **dict.fromkeys(("encrypted", "multiattach"), False),
    "metadata": {},
    "availability_zone": "nova",
    "volume_type": "__DEFAULT__",
}


class Cinder(Service):
    name, catalog_type = "cinder", "block-storage"
    version, catalog_path = "/v3/[0-9a-f]{32}", "/v3/{}"

    def __init__(self, cloud: World) -> None:
        super().__init__(cloud)
        self.zones = ["nova"]  # If it is empty, every zone exists.
        self.volumes: dict[str, Json] = {}
        self.snapshots: dict[str, Json] = {}
        self.records: dict[str, Json] = {}
        self.backups: dict[str, Json] = {}
        self.types = ["__DEFAULT__", "multiattach"]
        self.tables = {
            "volumes": self.volumes,
            "snapshots": self.snapshots,
            "attachments": self.records,
            "backups": self.backups,
        }

    def holdings(self) -> Mapping[str, Mapping[str, Json]]:
        return self.tables

    def get(self, user: User, table: str, object_id: str) -> Json:
        found = self.tables[table].get(object_id)
        if not found or not user.owns(found):
            raise ApiError(404, f"{table[:-1].title()} {object_id} could not be found.")
        return found

    @route("GET", "/(volumes|snapshots|attachments|backups)(?:/detail)?")
    def index(self, request: Request, table: str) -> Reply:
        metadata = ast.literal_eval(request.query.pop("metadata", ["{}"])[0])
        project = request.query.pop("project_id", [""])[0]
        if not (request.param("all_tenants") and request.user.admin):
            project = request.user.project_id
        found = [
            each
            for each in matching(request, self.tables[table].values())
            if project in ("", each["project_id"])
            and metadata.items() <= each.get("metadata", {}).items()
        ]
        return self.page(request, table, found)

    @route("GET", "/(volumes|snapshots|attachments|backups)/*")
    def show(self, request: Request, table: str, object_id: str) -> Reply:
        return 200, {table[:-1]: self.get(request.user, table, object_id)}

    @route("GET", "/types/default")
    def show_default_type(self, request: Request) -> Reply:
        return 200, {"volume_type": {"id": "type-0", "name": self.types[0]}}

    @route("POST", "/volumes")
    def create(self, request: Request) -> Reply:
        state = {"status": "creating", "attachments": []}
        volume = self.cloud.new_object(request.user, _VOLUME, request.body["volume"], state)
        volume["user_id"] = request.user.id
        glance = self.cloud.services["glance"]
        assert isinstance(glance, Glance)
        for device in glance.snapshot_devices(volume.get("imageRef")):
            if device["boot_index"] == 0:
                volume["snapshot_id"] = device["snapshot_id"]
        sources = {"volumes": "source_volid", "snapshots": "snapshot_id", "backups": "backup_id"}
        for table, field in sources.items():
            if volume.get(field):
                volume.setdefault("size", self.get(request.user, table, volume[field])["size"])
        if (zone := volume["availability_zone"]) not in (self.zones or [zone]):
            raise ApiError(400, f"Availability zone '{zone}' is invalid.")
        if int(volume["size"]) < 1:
            raise ApiError(400, "Invalid input for field/attribute size.")
        if backup := self.backups.get(volume.get("backup_id", "")):  # It brings its own metadata.
            self.cloud.later(0.5, lambda: volume.update(metadata=dict(backup["volume_metadata"])))
        volume["bootable"] = str("imageRef" in volume).lower()
        self.volumes[volume["id"]] = volume
        self.perform(
            "create",
            volume,
            1,
            lambda ok: (
                volume["status"] == "creating"
                and volume.update(status="available" if ok else "error")
            ),
        )
        return 202, {"volume": volume}

    @route("PUT", "/volumes/*")
    def update(self, request: Request, volume_id: str) -> Reply:
        volume = self.get(request.user, "volumes", volume_id)
        volume |= request.body["volume"]
        return 200, {"volume": volume}

    @route("POST", "/volumes/*/metadata")
    def set_metadata(self, request: Request, volume_id: str) -> Reply:
        self.get(request.user, "volumes", volume_id)["metadata"] |= request.body["metadata"]
        return 200, request.body

    @route("DELETE", "/volumes/*/metadata/*")
    def unset_metadata(self, request: Request, volume_id: str, key: str) -> Reply:
        metadata = self.get(request.user, "volumes", volume_id)["metadata"]
        if key not in metadata:
            raise ApiError(404, f"Volume {volume_id} has no metadata with key {key}.")
        del metadata[key]
        return 200, None

    @route("POST", "/volumes/*/action")
    def act(self, request: Request, volume_id: str) -> Reply:
        volume = self.get(request.user, "volumes", volume_id)
        if reset := request.body.get("os-reset_status"):
            require_admin(request, "reset_status")
            if reset.get("attach_status") == "detached":
                for record in self.records_of(volume_id):
                    self.forget(record)
            volume["status"] = reset["status"]
            return 202, None
        before = volume["status"]
        if flag := request.body.get("os-update_readonly_flag"):
            if before != "available":
                raise ApiError(400, "Invalid volume: it must be available to update readonly flag.")
            volume["metadata"]["readonly"] = str(flag["readonly"])
            return 202, None
        if retype := request.body.get("os-retype"):
            change, meanwhile = {"volume_type": retype["new_type"]}, "retyping"
            is_new = retype["new_type"] != volume["volume_type"]
        else:
            change, meanwhile = {"size": request.body["os-extend"]["new_size"]}, "extending"
            is_new = change["size"] > volume["size"]
        if before not in ("available", "in-use") or not is_new:
            raise ApiError(400, "Invalid volume: it cannot be changed in that way now.")
        volume["status"] = meanwhile
        self.cloud.later(1, lambda: volume.update(change, status=before))
        return 202, None

    @route("POST", "/backups")
    def back_up(self, request: Request) -> Reply:
        volume = self.get(request.user, "volumes", request.body["backup"]["volume_id"])
        before, is_forced = volume["status"], request.body["backup"].get("force")
        if before != "available" and not (before == "in-use" and is_forced):
            raise ApiError(400, "Invalid volume: to be backed up, it must be available.")
        state = {
            "status": "creating",
            "size": volume["size"],
            "volume_metadata": volume["metadata"],
            "is_incremental": request.body["backup"].get("incremental", False),
        }
        backup = self.cloud.new_object(request.user, {"name": None}, request.body["backup"], state)
        self.backups[backup["id"]], volume["status"] = backup, "backing-up"

        def finish(works: bool) -> None:
            volume["status"], backup["status"] = before, "available" if works else "error"

        self.perform("backup", volume, 5, finish)
        return 202, {"backup": {"id": backup["id"]}}

    @route("PUT", "/backups/*")
    def update_backup(self, request: Request, backup_id: str) -> Reply:
        self.get(request.user, "backups", backup_id).update(request.body["backup"])
        return 200, {"backup": {"id": backup_id}}

    @route("DELETE", "/backups/*")
    def delete_backup(self, request: Request, backup_id: str) -> Reply:
        backup = self.get(request.user, "backups", backup_id)
        chain = [each for each in self.backups.values() if each["volume_id"] == backup["volume_id"]]
        if any(each["is_incremental"] for each in chain[chain.index(backup) + 1 :][:1]):
            raise ApiError(400, "Invalid backup: Incremental backups exist for this backup.")
        backup["status"] = "deleting"
        self.cloud.later(1, lambda: self.backups.pop(backup_id, None))
        return 202, None

    @route("DELETE", "/volumes/*")
    def delete(self, request: Request, volume_id: str) -> Reply:
        volume = self.get(request.user, "volumes", volume_id)
        deletable = volume["status"] in ("available", "error", "error_extending")
        snapshots = [each for each in self.snapshots.values() if each["volume_id"] == volume_id]
        if not deletable or snapshots or volume["attachments"] or volume["group_id"]:
            message = "status must be available or error, with no attachments, group or snapshots."
            raise ApiError(400, f"Invalid volume: {message}")
        self.destroy(volume)
        return 202, None

    def destroy(self, volume: Json) -> None:
        def finish(works: bool) -> None:
            volume["status"] = "error_deleting"
            if works:
                self.volumes.pop(volume["id"], None)

        volume["status"] = "deleting"
        self.perform("delete", volume, 1, finish)

    @route("POST", "/snapshots")
    def take_snapshot(self, request: Request) -> Reply:
        asked = request.body["snapshot"]
        volume = self.get(request.user, "volumes", asked["volume_id"])
        if volume["status"] != "available" and not asked.get("force"):
            raise ApiError(400, "Invalid volume: its status must be available.")
        state = {"status": "creating", "size": volume["size"]}
        snapshot = self.cloud.new_object(request.user, {"name": None}, asked, state)
        self.snapshots[snapshot["id"]] = snapshot
        self.cloud.later(
            1, lambda: snapshot["status"] == "creating" and snapshot.update(status="available")
        )
        return 202, {"snapshot": snapshot}

    @route("DELETE", "/snapshots/*")
    def delete_snapshot(self, request: Request, snapshot_id: str) -> Reply:
        snapshot = self.get(request.user, "snapshots", snapshot_id)
        if snapshot["status"] not in ("available", "error"):
            raise ApiError(400, "Invalid snapshot: its status must be available or error.")
        snapshot["status"] = "deleting"
        self.cloud.later(1, lambda: self.snapshots.pop(snapshot_id))
        return 202, None

    @route("POST", "/attachments")
    def create_record(self, request: Request) -> Reply:
        asked = request.body["attachment"]
        record = self.reserve(request.user, asked["volume_uuid"], asked["instance_uuid"])
        return 200, {"attachment": record}

    @route("DELETE", "/attachments/*")
    def delete_record(self, request: Request, record_id: str) -> Reply:
        record = self.get(request.user, "attachments", record_id)
        path = f"/v2.1/servers/{record['instance']}/os-volume_attachments/{record['volume_id']}"
        status, _ = self.cloud.request(self.cloud.admin, "nova", "GET", path)
        if status == 200 and record["status"] == "attached":
            raise ApiError(409, "Detach the volume from its instance using the Compute API")
        self.forget(record)
        return 200, {"attachments": []}

    # What Nova asks of Cinder

    def make_for_nova(self, user: User, table: str, asked: Json) -> Json:
        """A volume or a snapshot, which is ready at once."""
        path, key = f"/v3/{user.project_id}/{table}", table[:-1]
        status, reply = self.cloud.request(user, "cinder", "POST", path, {key: asked})
        if status >= 400:
            raise ApiError(400, "Block Device Mapping is Invalid.")
        made = self.tables[table][reply[key]["id"]]
        made["status"] = "available"
        return made

    def records_of(self, volume_id: str) -> list[Json]:
        return [record for record in self.records.values() if record["volume_id"] == volume_id]

    def reserve(self, user: User, volume_id: str, server_id: str) -> Json:
        volume = self.get(user, "volumes", volume_id)
        is_again = volume["status"] == "reserved" and any(
            record["instance"] == server_id for record in self.records_of(volume_id)
        )
        if volume["status"] == "available":
            volume["status"] = "reserved"
        elif not (is_again or volume["volume_type"] == "multiattach" or is_assumed(volume)):
            raise ApiError(400, f"Invalid volume: volume {volume_id} status must be available.")
        ends = {"volume_id": volume_id, "instance": server_id, "project_id": volume["project_id"]}
        record = self.cloud.new_object(user, ends, {"status": "reserved"})
        self.records[record["id"]] = record
        return record

    def complete(self, record: Json, device: str) -> None:
        record["status"], volume = "attached", self.volumes[record["volume_id"]]
        summary = {"attachment_id": record["id"], "server_id": record["instance"], "device": device}
        volume |= {"status": "in-use", "attachments": [*volume["attachments"], summary]}

    def forget(self, record: Json) -> None:
        if self.records.pop(record["id"], None) and record["volume_id"] in self.volumes:
            volume = self.volumes[record["volume_id"]]
            others = [
                each for each in volume["attachments"] if each["attachment_id"] != record["id"]
            ]
            free = "reserved" if self.records_of(volume["id"]) else "available"
            volume |= {"status": "in-use" if others else free, "attachments": others}
