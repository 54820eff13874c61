"""Adds to a reading of a server what only Neutron and Cinder know of it."""

from collections import defaultdict
from collections.abc import Sequence

from stoker.base.values import Json
from stoker.drivers.base import Item, Reading, State
from stoker.drivers.collection import RestDriver
from stoker.services.neutron.base import where
from stoker.services.nova.server_parts import DEVICES
from stoker.services.nova.server_ports import port_fields
from stoker.services.nova.server_volumes import (
    IMAGE_VOLUMES,
    attached_ids,
    detachable_ids,
    find_image_volumes,
    image_volumes_to_delete,
)
from stoker.services.nova_family import VOLUMES

TASK = "OS-EXT-STS:task_state"
CAN_DETACH = ("ACTIVE", "PAUSED", "SHUTOFF")
# Fields of a reading: the port of a server whose network Nova has picked, the statuses of the
# volumes that a deleted server has left, and those of the volumes that are stuck.
NOVAS_PORT, LEFT, STUCK = "novas_port", "volumes_left", "stuck_volumes"
LONGEST_ATTACH = 300.0  # Seconds. A volume that takes longer to attach or detach is stuck.
_MOVING = {"reserved", "attaching", "detaching"}  # Statuses of a volume.
_MOVING_SINCE = "volumes_moving_since"


async def completed(
    driver: RestDriver, items: Sequence[Item], readings: Sequence[Reading]
) -> list[Reading]:
    there = [(i, each) for i, each in zip(items, readings, strict=True) if isinstance(each, dict)]
    settled = [
        (item, server)
        for item, server in there
        if not item.deleting and driver.condition(server).state is State.READY
    ]
    await _read_ports(driver, settled)
    await _read_volumes(driver, settled)
    for item, server in there:
        if IMAGE_VOLUMES in item.seen:  # The image may be gone by now.
            server.setdefault(IMAGE_VOLUMES, item.seen[IMAGE_VOLUMES])
            continue
        found = await find_image_volumes(driver, item, server)
        if found or server["status"] != "BUILD":
            server[IMAGE_VOLUMES] = found
    return [
        await _remains(driver, item) if reading is None else reading
        for item, reading in zip(items, readings, strict=True)
    ]


async def _read_ports(driver: RestDriver, settled: Sequence[tuple[Item, Json]]) -> None:
    by_server = defaultdict(list)
    for port in await where(driver.cloud, "/ports", "device_id", [i.id for i, _ in settled]):
        by_server[port["device_id"]].append(port)
    for item, server in settled:
        ports = by_server[item.id]
        server |= port_fields(server, ports) | {"flavorRef": server["flavor"]["id"]}
        server["imageRef"] = server["image"] and server["image"]["id"]
        if ports and item.fields.get("networks") == "auto":
            port = min(ports, key=lambda port: port["created_at"])
            server[NOVAS_PORT] = {"id": port["id"]}
            if port.get("port_security_enabled", True):
                usual = await where(driver.cloud, "/security-groups", "name", ["default"])
                server[NOVAS_PORT]["groups"] = port["security_groups"]
                server[NOVAS_PORT]["default"] = [g["id"] for g in usual if driver.in_project(g)]


async def _read_volumes(driver: RestDriver, settled: Sequence[tuple[Item, Json]]) -> None:
    """Nova lists a volume from the start of its attach. Only Cinder shows how far that is."""
    ids = [each for item, _ in settled for each in detachable_ids(item.fields)]
    volumes = await driver.peer("volume", RestDriver).fetch(ids)
    for item, server in settled:
        attached, detachable = attached_ids(server), detachable_ids(item.fields)
        missing = [each for each in detachable if each not in attached]
        server[DEVICES] = [d for d in item.fields.get(DEVICES, []) if d.get("uuid") not in missing]
        if IMAGE_VOLUMES in item.seen:  # One that was detached is no longer the server's.
            server[IMAGE_VOLUMES] = [e for e in item.seen[IMAGE_VOLUMES] if e in attached]
        statuses = {e: (volumes[e] or {}).get("status") for e in detachable if e in attached}
        moving = {key: status for key, status in statuses.items() if status in _MOVING}
        if server["status"] in CAN_DETACH and moving:
            now = driver.cloud.clock.now()
            server[_MOVING_SINCE] = since = item.seen.get(_MOVING_SINCE, now)
            if now - since < LONGEST_ATTACH:
                server[TASK] = "attaching or detaching a volume"
            else:
                server[STUCK] = moving


async def _remains(driver: RestDriver, item: Item) -> Json | None:
    """A server does not count as gone until the volumes that Nova made for it are."""
    if not (volumes := await image_volumes_to_delete(driver, item)):
        return None
    left = {each["id"]: each["status"] for each in volumes}
    return item.seen | {
        "status": "DELETED",
        TASK: None,
        VOLUMES: [],
        "locked": False,
        LEFT: left,
    }
