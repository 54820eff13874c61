"""The volumes on a server: those of its block device mapping, and those that Nova has made."""

from collections.abc import Sequence
from dataclasses import replace

from stoker.base.values import Json
from stoker.drivers.base import Item
from stoker.drivers.collection import RestDriver
from stoker.drivers.obstacle import Nature, Obstacle
from stoker.services.cinder.volume import reset_status
from stoker.services.glance.image import Image, snapshot_devices
from stoker.services.nova.server_parts import DEVICES
from stoker.services.nova_family import VOLUMES

# A field of a reading: the volumes that Nova has made for the server because its image lists
# snapshots. They have no entries, and are deleted with the server.
IMAGE_VOLUMES = "image_volumes"


def attached_ids(server: Json) -> list[str]:
    return [each["id"] for each in server.get(VOLUMES, [])]


def volume_devices(fields: Json) -> dict[str, Json]:
    """The devices of its mapping that are volumes, by volume id."""
    return {d["uuid"]: d for d in fields.get(DEVICES, []) if d["source_type"] == "volume"}


def detachable_ids(fields: Json) -> list[str]:
    return [key for key, device in volume_devices(fields).items() if device.get("boot_index")]


def boot_time_devices(fields: Json) -> list[Json]:
    """The devices that only a create can give a server, as an attach takes no order or bus."""

    def can_attach(device: Json) -> bool:
        index, is_disk = device.get("boot_index"), device.get("device_type", "disk") == "disk"
        is_data = device["source_type"] == "volume" and isinstance(index, int) and index < 0
        return is_data and is_disk and "disk_bus" not in device

    devices = [device for device in fields.get(DEVICES, []) if not can_attach(device)]
    return sorted(
        devices, key=lambda device: (str(device.get("boot_index")), str(device.get("uuid")))
    )


async def find_image_volumes(nova: RestDriver, item: Item, server: Json) -> list[str]:
    """The boot volume always counts. Another does if the image says to delete it."""
    others = [each for each in attached_ids(server) if each not in volume_devices(item.fields)]
    if not others or "imageRef" not in item.fields:
        return []
    image = await nova.peer("image", Image).details(item.fields["imageRef"])
    snapshots = [
        device["snapshot_id"]
        for device in snapshot_devices(image)
        if device.get("boot_index") == 0 or device.get("delete_on_termination")
    ]
    volumes = await nova.peer("volume", RestDriver).fetch(others if snapshots else [])
    unnamed = [each for each in volumes.values() if each and not each["name"]]
    unnamed.sort(key=lambda each: each["created_at"], reverse=True)
    oldest = {each["snapshot_id"]: each["id"] for each in unnamed}
    return [oldest[snapshot] for snapshot in snapshots if snapshot in oldest]


async def image_volumes_to_delete(nova: RestDriver, item: Item) -> list[Json]:
    """Those that still exist, unless the image of a Snapshot policy needs their snapshots."""
    if not (ids := item.seen.get(IMAGE_VOLUMES)):
        return []
    copies = nova.peer("server image", Image)
    images = await copies.listing(copies.owner_query(item.marker))
    saved = [device["snapshot_id"] for image in images for device in snapshot_devices(image)]
    snapshots = await nova.peer("snapshot", RestDriver).fetch(saved)
    needed = {each["volume_id"] for each in snapshots.values() if each}
    volumes = await nova.peer("volume", RestDriver).fetch(ids)
    return [each for each in volumes.values() if each and each["id"] not in needed]


async def volume_obstacles(nova: RestDriver, item: Item, volumes: Sequence[Json]) -> list[Obstacle]:
    """What is in the way of deleting these volumes, besides the server itself."""
    items = [replace(item, id=each["id"], fields={}, seen=each) for each in volumes]
    found = await nova.peer("volume", RestDriver).obstacles(items)
    return [each for of_volume in found for each in of_volume if each.id != item.id]


def attachment_id(fields: Json) -> str:
    return f"{fields['server_id']}/{fields['volume_id']}"


def stuck_volume(id_and_status: tuple[str, str]) -> Obstacle:
    volume_id, status = id_and_status
    _, command = reset_status(volume_id, "in-use" if status == "detaching" else "available")
    return Obstacle(Nature.FOREIGN, "volume", volume_id, f"is stuck in {status}", command)
