"""Images that Glance downloads from a URL."""

from collections.abc import Sequence
from dataclasses import replace

from stoker.base.values import Json, shaping
from stoker.cloud.service import Query
from stoker.drivers.base import Condition, Item, Reading, State
from stoker.drivers.collection import segment
from stoker.drivers.hot_type import Expansion, ResourceType, with_name
from stoker.drivers.marker import MARKER_KEY, OWNER_KEY, Marker
from stoker.schema.properties import TEXT, Prop, at_least, flag, one_of, text_mapping
from stoker.services.glance.image import Image

_PATCH = {"Content-Type": "application/openstack-images-v2.1-json-patch"}
_NOT_IN_THE_RECORD = ("location", "active", "members")
_DISKS = ("raw", "qcow2", "ami", "ari", "aki", "vhd", "vhdx", "vmdk", "vdi", "iso", "ploop")
_OTHER_IMAGE = "it needs another image"


def _image(fields: Json, expansion: Expansion) -> Json:
    return with_name(shaping(fields.pop("extra_properties")) | fields, expansion)


class WebImage(Image):
    """Its create makes an empty record, and its first update starts the download."""

    name = "web image"
    hot_types = (
        ResourceType(
            "OS::Glance::WebImage",
            {
                "name": Prop(doc="Its name."),
                "id": Prop(fixed=True, untested="Glance never frees an id", doc="Its id."),
                "location": Prop(
                    required=True,
                    fixed=True,
                    untested="it needs a web server",
                    doc="The URL of its content.",
                ),
                "disk_format": one_of(
                    *_DISKS, required=True, fixed=True, samples=["raw"], doc="Its disk's format."
                ),
                "container_format": one_of(
                    *("bare", "ami", "ari", "aki", "ovf", "ova", "docker"),
                    required=True,
                    fixed=True,
                    samples=["bare"],
                    doc="What holds the disk.",
                ),
                "min_disk": at_least(0, default=0, doc="The least disk that it boots with, in GB."),
                "min_ram": at_least(
                    0, default=0, doc="The least memory that it boots with, in MB."
                ),
                "protected": flag(False, doc="Whether others are kept from deleting it."),
                "tags": Prop(items=TEXT, default=[], doc="Its tags."),
                "architecture": Prop(doc="The processor that it is for."),
                "os_distro": Prop(doc="Its operating system."),
                "os_version": Prop(doc="That system's version."),
                "kernel_id": Prop(untested=_OTHER_IMAGE, doc="The image with its kernel."),
                "ramdisk_id": Prop(untested=_OTHER_IMAGE, doc="The image with its RAM disk."),
                "owner": Prop(
                    untested="it needs another project", doc="Its project, for an admin."
                ),
                "extra_properties": Prop(text_mapping, default={}, doc="More keys and values."),
                "visibility": one_of(
                    "shared",
                    "community",
                    "public",
                    "private",
                    default="private",
                    doc="Who sees it.",
                ),
                "active": flag(True, doc="Whether it can be booted and downloaded."),
                "members": Prop(
                    items=TEXT,
                    default=[],
                    samples=[["a" * 32, "b" * 32], ["b" * 32]],
                    sampled_with={"visibility": "shared"},
                    doc="The ids of the projects that a shared one is offered to.",
                ),
            },
            finish=_image,
            doc="An image that Glance downloads.",
            example={
                "location": "https://images.example.org/disk.raw",
                "disk_format": "raw",
                "container_format": "bare",
            },
        ),
    )

    def body(self, item: Item) -> Json:
        record = {k: v for k, v in item.fields.items() if k not in _NOT_IN_THE_RECORD}
        return item.marker.in_metadata(record)

    def owner_query(self, marker: Marker) -> Query:
        return {OWNER_KEY: marker.owner_tag, "visibility": "all"}

    def _is_in_place(self, item: Item, found: Json) -> bool:
        return self.in_project(found) or found["owner"] == item.fields.get("owner")

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        readings = await super().read(items)
        for image in (each for each in readings if isinstance(each, dict)):
            image["active"], image["members"] = image["status"] != "deactivated", []
            if image["visibility"] == "shared":
                reply = await self.cloud.get(self.call("GET", image["id"], "/members"))
                image["members"] = [each["member_id"] for each in reply["members"]]
        return readings

    def condition(self, seen: Json) -> Condition:
        if seen.get("os_glance_failed_import") or seen["status"] == "killed":
            return Condition(State.BROKEN, "Glance could not download it")
        is_under_way = seen["status"] == "queued" and seen.get("os_glance_import_task")
        if is_under_way or seen["status"] in ("uploading", "importing", "saving"):
            return Condition(State.BUSY, "Glance is downloading it")
        return super().condition(seen)

    def changes(self, item: Item, wanted: Json) -> Json:
        if item.seen["status"] == "queued":
            return {"location": wanted["location"]}
        dropped = dict.fromkeys((item.fields.keys() - wanted.keys() - {"owner"}) & item.seen.keys())
        unset = dict.fromkeys(wanted.keys() - item.seen.keys())  # Glance shows all that is set.
        return super().changes(replace(item, seen=item.seen | unset), wanted) | dropped

    async def update(self, item: Item, changes: Json) -> None:
        if "location" in changes:
            source = {"method": {"name": "web-download", "uri": changes["location"]}}
            await self.cloud.send(self.call("POST", item.id, "/import", source))
            return
        has = set(item.seen.get("members", ()))
        wanted = set(changes.get("members", has))
        for each in sorted(has - wanted):
            await self.cloud.send(self.call("DELETE", item.id, f"/members/{segment(each)}"))
        await self._patch(item, {k: v for k, v in changes.items() if k not in _NOT_IN_THE_RECORD})
        for each in sorted(wanted - has):
            await self.cloud.send(self.call("POST", item.id, "/members", {"member": each}))
        if "active" in changes:
            verb = "reactivate" if changes["active"] else "deactivate"
            await self.cloud.send(self.call("POST", item.id, f"/actions/{verb}"))

    async def _patch(self, item: Item, changes: Json) -> None:
        """None removes a key."""
        steps = [
            {"path": "/" + name.replace("~", "~0").replace("/", "~1")}
            | ({"op": "remove"} if value is None else {"op": "add", "value": value})
            for name, value in changes.items()
        ]
        if steps:
            await self.cloud.send(replace(self.call("PATCH", item.id), body=steps, headers=_PATCH))

    async def mark(self, item: Item) -> None:
        await self._patch(item, item.marker.in_metadata(None))

    async def unmark(self, item: Item) -> None:
        await self._patch(item, dict.fromkeys(sorted(item.seen.keys() & {MARKER_KEY, OWNER_KEY})))

    async def delete(self, item: Item) -> None:
        if item.seen.get("protected") and item.fields.get("protected"):  # It was we who set that.
            await self._patch(item, {"protected": False})
        await super().delete(item)
