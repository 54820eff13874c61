"""Images."""

import asyncio
import json
from collections.abc import Sequence
from functools import cached_property

from stoker.base.ref import Ref
from stoker.base.values import Json
from stoker.cloud.service import Query
from stoker.drivers.base import READY, Condition, Item, Reading, State
from stoker.drivers.collection import IDS_IN_A_URL, RestDriver
from stoker.drivers.lookup import Lookup
from stoker.drivers.purge_rules import Delete, needs
from stoker.services.glance.dialect import GLANCE

_HIDDEN = ("false", "true")


def _why_kept(image: Json) -> str:
    if image.get("visibility") == "public":
        return "it is public"
    return "it is protected" if image.get("protected") else ""


def snapshot_devices(image: Json) -> list[Json]:
    """The image of a volume-backed server holds no data, only this list of volume snapshots."""
    try:
        devices = json.loads(image.get("block_device_mapping") or "[]")
        return [each for each in devices if isinstance(each.get("snapshot_id"), str)]
    except (ValueError, TypeError, AttributeError):  # Anyone can write anything there.
        return []


def snapshot_ids(image: Json) -> list[str]:
    return [device["snapshot_id"] for device in snapshot_devices(image)]


class Image(RestDriver):
    name, path, key, service = "image", "/images", "image", GLANCE
    cli = "image"
    pace = 2.0
    holds_data = deletes_while_busy = True
    lookup = Lookup(("glance.image",), is_pinned=True, name_prefix="eq:")
    purge = Delete(
        unless=_why_kept,
        ties=(
            needs("snapshot", snapshot_ids, goes_first=True),
            needs("image", "kernel_id"),
            needs("image", "ramdisk_id"),
            # Glance's Cinder store keeps an image's data in a volume, which may be in the project.
            needs("volume", their="metadata.glance_image_id", goes_first=True),
        ),
    )

    def in_project(self, found: Json) -> bool:
        return found.get("owner") in (None, self.cloud.project_id)

    def needs(self, fields: Json, seen: Json) -> set[Ref]:
        return {self.ref("snapshot", each) for each in snapshot_ids(seen)}

    @cached_property
    def _details(self) -> dict[str, Json]:
        return {}

    async def details(self, image_id: str) -> Json:
        """Any project's image, read once. It is empty if the image is gone."""
        if image_id not in self._details:
            listed = await self.every({"id": f"in:{image_id}"})
            self._details[image_id] = next((e for e in listed if e["id"] == image_id), {})
        return self._details[image_id]

    async def every(self, query: Query) -> list[Json]:
        """An ordinary list leaves out those that are hidden, or for the community."""
        lists = (self.listing({**query, "visibility": "all", "os_hidden": h}) for h in _HIDDEN)
        return list(
            {i["id"]: i for listed in await asyncio.gather(*lists) for i in listed}.values()
        )

    async def owned(self) -> list[Json]:
        return list(filter(self.is_owned, await self.every({"owner": self.cloud.project_id})))

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        """Glance's 404 cannot be told from a gateway's, so a list has to be the proof."""
        ids, found = [item.id for item in items], dict[str, Json]()
        for start in range(0, len(ids), IDS_IN_A_URL):
            listed = await self.every({"id": "in:" + ",".join(ids[start : start + IDS_IN_A_URL])})
            found |= {image["id"]: image for image in listed}
        return self.ours(items, found)

    def condition(self, seen: Json) -> Condition:
        is_going = seen["status"] in ("deleted", "pending_delete")
        return Condition(State.GOING, "Glance is deleting it") if is_going else READY
