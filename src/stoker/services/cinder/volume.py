"""Cinder's volumes."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.cloud.errors import CloudError, Refused
from stoker.cloud.service import Call, Query
from stoker.drivers.base import READY, Condition, Item, Located, Reading, State
from stoker.drivers.collection import RestDriver
from stoker.drivers.description import Chosen, Description
from stoker.drivers.hot_type import Computed, Expansion, ResourceType, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.marker import MARKER_KEY, OWNER_KEY, Marker, unmarked
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.drivers.purge_rules import Delete, precedes, uses
from stoker.schema import coerce
from stoker.schema.properties import (
    Prop,
    PropertyError,
    Unsupported,
    between,
    mapping,
    text_mapping,
)
from stoker.schema.samples import example_of
from stoker.services.cinder.dialect import CINDER
from stoker.services.cinder.metadata import added_keys
from stoker.services.glance.image import Image, snapshot_devices
from stoker.services.nova_family import VOLUMES

# A field that Cinder lacks: the Nova zone of the server that the volume is made for.
SERVER_ZONE = "server_zone"
_SOURCES = ("imageRef", "snapshot_id", "source_volid", "backup_id")
_CINDERS_KEYS = ("readonly", "attached_mode", "src_backup_id", "clone_depth")
_ATTACH_STATES = ("in-use", "reserved", "attaching", "detaching")


def reset_status(volume_id: str, status: str, **more: str) -> tuple[Remedy, str]:
    body = {"os-reset_status": {"status": status, **more}}
    call = Call(CINDER, "POST", f"/volumes/{volume_id}/action", body)
    command = openstack(f"volume set --state {status}", volume_id)
    return Remedy(f"reset the volume's status to {status}", (call,)), command


def forgetting(record_id: str) -> Call:
    return Call(CINDER, "DELETE", f"/attachments/{record_id}")


def forget_command(record_id: str) -> str:
    return openstack("--os-volume-api-version 3.44 volume attachment delete", record_id)


async def _of_volumes(cloud: Cloud, key: str, path: str, ids: Sequence[str]) -> list[Json]:
    """Cinder filters by one volume or not at all."""
    if not ids:
        return []
    query = {"volume_id": ids[0]} if len(ids) == 1 else {}
    listed = await cloud.collect(CINDER, path, key, {**cloud.reach, **query})
    wanted = set(ids)
    return [found for found in listed if found["volume_id"] in wanted]


async def attachment_records(cloud: Cloud, volume_ids: Sequence[str]) -> list[Json]:
    """Unlike a volume's own list, this has the attachments that were only reserved."""
    return await _of_volumes(cloud, "attachments", "/attachments", volume_ids)


def _residue(record: Json, nature: Nature, relation: str) -> Obstacle:
    remedy = Remedy.deleting(forgetting(record["id"]))
    command = forget_command(record["id"])
    return Obstacle(
        nature, "attachment record", record["id"], relation, command, remedy, is_residue=True
    )


async def is_of_failed_attach(nova: RestDriver, record: Json) -> bool:
    """Nova maps a volume before it reserves it, and drops the mapping if the attach fails."""
    server = await nova.one(record["instance"]) if record["status"] == "reserved" else None
    if not server or server["status"] not in ("ACTIVE", "SHUTOFF"):
        return False
    mapped = server[VOLUMES]
    return all(each["id"] != record["volume_id"] for each in mapped)


async def attachment_obstacles(driver: RestDriver, ids: Sequence[str]) -> dict[str, list[Obstacle]]:
    records = await attachment_records(driver.cloud, ids)
    server_ids = sorted({record["instance"] for record in records if record["instance"]})
    nova = driver.peer("server", RestDriver)
    servers = await nova.fetch(server_ids)
    found: dict[str, list[Obstacle]] = {volume_id: [] for volume_id in ids}
    for record in records:
        volume_id, server_id = record["volume_id"], record["instance"]
        server = servers.get(server_id)
        if server and await is_of_failed_attach(nova, record):
            relation = f"is left from a failed attach to server {server_id}"
            obstacle = _residue(record, Nature.PART, relation)
        elif server:
            detach = nova.call("DELETE", server_id, f"/os-volume_attachments/{volume_id}")
            obstacle = Obstacle.about(
                server,
                Nature.FOREIGN,
                "server",
                relation="has the volume attached",
                command=openstack("server remove volume", server_id, volume_id),
                remedy=Remedy.cutting("detach the volume from it", detach),
                leaving=server.get("OS-EXT-STS:task_state") == "deleting",
            )
        elif server_id:
            relation = f"ties the volume to server {server_id}, which is gone"
            obstacle = _residue(record, Nature.PART, relation)
        else:
            obstacle = _residue(record, Nature.FOREIGN, "ties the volume to a host outside Nova")
        found[volume_id].append(obstacle)
    return found


def size_property(doc: str, **more: Any) -> Prop:
    return between(1, 2**31 - 1, doc=doc, **more)


_AS_STRINGS = (
    *("availability_zone", "size", "snapshot_id", "volume_type", "source_volid", "status"),
    *("created_at", "bootable", "encrypted", "attachments", "multiattach"),
)


def _volume(fields: Json, expansion: Expansion) -> Json:
    if not fields.keys() & {"size", "snapshot_id", "source_volid", "backup_id"}:
        raise PropertyError(
            ["size"], "is required, unless there is a snapshot, volume or backup to copy"
        )
    sources = sorted(fields.keys() & set(_SOURCES))
    if len(sources) > 1:
        named = " and ".join(sources).replace("imageRef", "image")
        raise PropertyError([], f"can hold only one of {named}")
    return with_name(fields, expansion)


class Volume(RestDriver):
    """The field `read_only` stands for a key of its metadata, which an action sets."""

    name, path, key, service = "volume", "/volumes", "volume", CINDER
    list_suffix = "/detail"
    copied_as, sources = "backup", _SOURCES
    holds_data = True
    rebuilt_when_broken = False  # An admin may yet save its data.
    assigned = ("snapshot_id", "source_volid", "backup_id")
    hot_types = (
        ResourceType(
            "OS::Cinder::Volume",
            {
                "name": Prop(doc="Its name."),
                "description": Prop(unset=None, doc="Its description."),
                "size": size_property(
                    "Its size in GB. By default, that of its source.",
                    samples=[2],
                    on_change="in place; it cannot shrink",
                ),
                "availability_zone": Prop(fixed=True, samples=["nova"], doc="Its zone in Cinder."),
                "volume_type": Prop(
                    names="volume type",
                    samples=["__DEFAULT__", "multiattach"],
                    doc="Its type. A change may migrate its data.",
                ),
                "metadata": Prop(text_mapping, unset={}, doc="Keys and values."),
                "image": Prop(
                    api="imageRef",
                    names="image",
                    old_name="imageRef",
                    fixed=True,
                    samples=["cirros", "ubuntu"],
                    doc="An image to copy.",
                ),
                "snapshot_id": Prop(
                    names="snapshot",
                    fixed=True,
                    untested="no type creates a snapshot",
                    doc="A snapshot to copy.",
                ),
                "source_volid": Prop(
                    names="volume",
                    fixed=True,
                    samples=[example_of("volume", name="a"), example_of("volume", name="b")],
                    doc="A volume to copy.",
                ),
                "scheduler_hints": Prop(
                    mapping,
                    api="OS-SCH-HNT:scheduler_hints",
                    fixed=True,
                    doc="Hints for Cinder's scheduler.",
                ),
                "backup_id": Prop(
                    names="backup",
                    fixed=True,
                    untested="no type creates a backup",
                    doc="A backup to restore.",
                ),
                "read_only": Prop(
                    coerce.boolean,
                    unset=False,
                    doc="Whether servers can only read it.",
                    on_change="in place, while it is detached",
                ),
                "multiattach": Unsupported("Cinder now takes that from the volume's type"),
            },
            {
                "display_name": "name",
                "display_description": "description",
                "metadata_values": "metadata",
                "attachments_list": "attachments",
                # Heat gives these as strings.
                **{name: Computed(str, (name,)) for name in _AS_STRINGS},
                "metadata": Computed(partial(json.dumps, sort_keys=True), ("metadata",)),
            },
            _volume,
            doc="A block storage volume.",
            example={"size": 1},
            attribute_docs={
                **{name: f"Its `{name}`, as a string." for name in _AS_STRINGS},
                "metadata": "Its metadata, as JSON text.",
            },
            can_snapshot=True,
            can_be_external=True,
        ),
    )
    lookup = Lookup(("cinder.volume",))
    purge = Delete(
        # Some back ends refuse to delete the source of a copy-on-write clone.
        ties=(
            uses("snapshot", "snapshot_id", goes_first=True),
            precedes("volume", "source_volid"),
            precedes("image", "volume_image_metadata.image_id"),
        )
    )

    _project_default: str | None = None  # The name of the default volume type, once it is read.

    def owner_query(self, marker: Marker) -> Query:
        return {"metadata": json.dumps({OWNER_KEY: marker.owner_tag})}

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        volume: Json = item.fields | {
            "metadata": item.marker.in_metadata(item.fields.get("metadata"))
        }
        hints = {key: volume.pop(key) for key in ["OS-SCH-HNT:scheduler_hints"] if key in volume}
        volume = {k: v for k, v in volume.items() if k not in ("read_only", SERVER_ZONE)}
        if "backup_id" in volume:  # The restore will overwrite its metadata.
            volume["description"] = item.marker.in_description(volume.get("description"))
        if zone := item.fields.get(SERVER_ZONE, "").partition(":")[0]:
            # Under `cross_az_attach=False`, Nova takes only volumes of its server's zone. On other
            # clouds Cinder may lack that zone, or have the volume's source or type in another.
            body = {"volume": volume | {"availability_zone": zone}, **hints}
            try:
                return await self.post(self.path, body, "3.47")
            except Refused as refusal:
                if refusal.status != 400 or "availability zone" not in refusal.message.lower():
                    raise
        return await self.post(self.path, {"volume": volume, **hints}, "3.47")

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        readings = await super().read(items)
        for item, found in zip(items, readings, strict=True):
            if isinstance(found, dict):
                found["read_only"] = found["metadata"].get("readonly") == "True"
                if not found["read_only"]:  # The key stays behind once the flag is switched off.
                    found["metadata"].pop("readonly", None)
                if "volume_type" in item.fields and not item.deleting:
                    found["default_type"] = await self._default_type(found)
        return readings

    async def _default_type(self, volume: Json) -> str:
        """The type that a new volume would get. A copy gets its source's, so it keeps its own."""
        if volume["snapshot_id"] or volume["source_volid"]:
            return str(volume["volume_type"])
        if self._project_default is None:
            try:
                reply = await self.cloud.get(Call(CINDER, "GET", "/types/default"))
                self._project_default = reply["volume_type"]["name"]
            except Refused:  # The cloud has none.
                self._project_default = ""
        return self._project_default or str(volume["volume_type"])

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        restores = any("backup_id" in item.fields for item in items)
        listed = await self.listing(self.project_query() if restores else self.query_for(items))
        return [
            [found for found in marked if await self._has_source_of(item, found)]
            for item, marked in zip(items, self.marked(items, listed), strict=True)
        ]

    async def _has_source_of(self, item: Item, found: Json) -> bool:
        """Someone's clone of our volume may have its marker too, but it has another source."""
        snapshots = [item.fields.get("snapshot_id")]
        if found["snapshot_id"] and "imageRef" in item.fields:
            # Cinder copies the image of a volume-backed server from that image's snapshot.
            image = await self.peer("image", Image).details(item.fields["imageRef"])
            snapshots = [device["snapshot_id"] for device in snapshot_devices(image)]
        is_same_clone = found["source_volid"] == item.fields.get("source_volid")
        return bool(is_same_clone and found["snapshot_id"] in snapshots)

    def condition(self, seen: Json) -> Condition:
        status = seen["status"]
        if status == "available" or (status in _ATTACH_STATES and seen["attachments"]):
            return READY
        if status in _ATTACH_STATES:
            reset = reset_status(seen["id"], "available", attach_status="detached")
            return Condition(State.READY, f"it is {status}", *reset)
        if status == "deleting":
            return Condition(State.GOING, "Cinder is deleting it")
        if status == "error_deleting":
            return Condition(
                State.STUCK, "is in error_deleting", *reset_status(seen["id"], "error")
            )
        if status == "awaiting-transfer":
            command = "openstack volume transfer request list  # then delete the request"
            return Condition(State.STUCK, "is offered to another project", command=command)
        if status.startswith("error"):
            return Condition(State.BROKEN, f"its status is {status}")
        return Condition(State.BUSY, f"Cinder is busy with it ({status})")

    def changes(self, item: Item, wanted: Json) -> Json:
        if "volume_type" in item.fields and "default_type" in item.seen:
            wanted = {"volume_type": item.seen["default_type"]} | wanted
        found = super().changes(item, {k: v for k, v in wanted.items() if k != SERVER_ZONE})
        if not (wanted.get("description") or item.seen["description"]):  # Null and "" are alike.
            found.pop("description", None)
        if found.get("size", item.seen["size"]) < item.seen["size"]:
            if wanted["size"] >= item.fields.get("size", 0):  # It was grown by hand.
                del found["size"]
            else:
                raise CloudError(f"a volume cannot shrink from {item.seen['size']} GB")
        return found

    @classmethod
    def restored(cls, copy_id: str, count: int) -> Json:
        return {"backup_id": copy_id}

    def as_fields(self, seen: Json) -> Json:
        shown = {k: v for k, v in super().as_fields(seen).items() if k != "imageRef"}
        image = seen.get("volume_image_metadata", {}).get("image_id")
        # A bootable volume may have come from an image although it no longer says which.
        shown |= {"imageRef": image} if image or seen.get("bootable") == "false" else {}
        return shown | {
            "read_only": shown["metadata"].get("readonly") == "True",
            "metadata": {k: v for k, v in shown["metadata"].items() if k not in _CINDERS_KEYS},
        }

    def defaults_for(self, item: Item, wanted: Json) -> Mapping[str, Any]:
        """Heat gives the volume of an `AWS::EC2::Volume` its name as its description too."""
        text = unmarked(item.seen).get("description")
        is_heats = text == item.seen.get("name") and "description" not in item.fields
        return {**self.defaults, "description": text if is_heats else None}

    def ignored(self, wanted: Json) -> set[str]:
        return {SERVER_ZONE}

    def drift(self, item: Item) -> list[str]:
        has_grown = item.seen["size"] > item.fields.get("size", item.seen["size"])
        return [*super().drift(item), *(["size"] if has_grown else [])]

    async def describe(self, found: Located, chosen: Chosen) -> Description:
        described = await super().describe(found, chosen)
        fields = described.fields
        if fields["volume_type"] == "__DEFAULT__":
            del fields["volume_type"]
        # Only an image that still exists can be named. The volume no longer needs it.
        if (image := fields.get("imageRef")) and not await self.peer("image", RestDriver).one(
            image
        ):
            del fields["imageRef"]
        return described

    async def additions(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        # A restore brings the metadata of the volume that was backed up.
        return [
            [] if "backup_id" in item.fields else added_keys(self, item, _CINDERS_KEYS)
            for item in items
        ]

    def first(self, changes: Json) -> Json:
        return {k: v for k, v in changes.items() if k != "volume_type" or "size" not in changes}

    async def update(self, item: Item, changes: Json) -> None:
        if words := {k: v for k, v in changes.items() if k in ("name", "description")}:
            await super().update(item, words)
        await self.update_metadata(item, changes.get("metadata", {}))
        actions = {
            "read_only": {"os-update_readonly_flag": {"readonly": changes.get("read_only")}},
            "size": {"os-extend": {"new_size": changes.get("size")}},
            "volume_type": {
                "os-retype": {
                    "new_type": changes.get("volume_type"),
                    "migration_policy": "on-demand",
                }
            },
        }
        for name, body in actions.items():
            if name in changes:
                await self.cloud.send(self.call("POST", item.id, "/action", body))

    async def mark(self, item: Item) -> None:
        await self.update_metadata(item, item.marker.in_metadata(None))

    async def unmark(self, item: Item) -> None:
        if (description := unmarked(item.seen)["description"]) != item.seen["description"]:
            await super().update(item, {"description": description})
        keys = [key for key in (OWNER_KEY, MARKER_KEY) if key in item.seen["metadata"]]
        await self.update_metadata(item, dict.fromkeys(keys))

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        ids = [item.id for item in items]
        found = await attachment_obstacles(self, ids)
        for snapshot in await _of_volumes(self.cloud, "snapshots", "/snapshots/detail", ids):
            found[snapshot["volume_id"]].append(
                Obstacle.about(
                    snapshot,
                    Nature.FOREIGN,
                    "snapshot",
                    relation="was taken of the volume",
                    command=openstack("volume snapshot delete", snapshot["id"]),
                    remedy=Remedy.deleting(Call(CINDER, "DELETE", f"/snapshots/{snapshot['id']}")),
                    leaving=snapshot["status"] == "deleting",
                )
            )
        for item in items:
            if group := item.seen.get("group_id"):
                command = f"cinder group-update --remove-volumes {item.id} {group}"
                found[item.id].append(
                    Obstacle(Nature.FOREIGN, "volume group", group, "holds the volume", command)
                )
        return [found[volume_id] for volume_id in ids]
