"""What is in the way of a server's delete or update, and what others have added to it."""

from collections.abc import Sequence
from dataclasses import replace

from stoker.base.values import Json
from stoker.cloud.service import Call
from stoker.drivers.base import Item
from stoker.drivers.collection import RestDriver
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.services.cinder.volume import attachment_obstacles
from stoker.services.neutron.base import where
from stoker.services.neutron.users import PortUsers, server_of
from stoker.services.nova.dialect import NOVA
from stoker.services.nova.server_reading import CAN_DETACH, NOVAS_PORT
from stoker.services.nova.server_volumes import (
    IMAGE_VOLUMES,
    attached_ids,
    image_volumes_to_delete,
    volume_devices,
    volume_obstacles,
)
from stoker.services.nova_family import VOLUMES

ATTACHMENTS = "/os-volume_attachments"


def lock_obstacle(server: Json) -> Obstacle:
    """An admin's delete would pass through a lock, so we honour it ourselves."""
    unlock = Call(NOVA, "POST", f"/servers/{server['id']}/action", {"unlock": None})
    return Obstacle(
        Nature.FOREIGN,
        "lock",
        server["id"],
        "protects the server",
        openstack("server unlock", server["id"]),
        Remedy.cutting("unlock the server", unlock),
        name=server["name"],
    )


async def of_delete(driver: RestDriver, items: Sequence[Item]) -> list[list[Obstacle]]:
    # A delete fails if a trunk is on a port that Nova made, and only such ports stay bound.
    failed = [item.id for item in items if item.deleting and item.seen["status"] == "ERROR"]
    ports = await where(driver.cloud, "/ports", "device_id", failed)
    ports = [port for port in ports if port.get("trunk_details")]
    users = await PortUsers.of(driver, ports, trunks=True)
    found = {item.id: await _volume_obstacles(driver, item) for item in items}
    for item in items:
        found[item.id] += [lock_obstacle(item.seen)] if item.seen.get("locked") else []
    for port in ports:
        found[port["device_id"]] += users.trunks_on(port, part_of=users.network_of(port))
    return [found[item.id] for item in items]


async def of_write(driver: RestDriver, item: Item) -> list[Obstacle]:
    ports = await where(driver.cloud, "/ports", "id", item.fields.get("ports", []))
    bound = [p for p in ports if server_of(p) not in ("", item.id) and driver.in_project(p)]
    users = await PortUsers.of(driver, bound, trunks=False)
    holders = (each for port in bound for each in users.holders_of(port))
    volumes = [e for e in volume_devices(item.fields) if e not in attached_ids(item.seen)]
    records = await attachment_obstacles(driver, volumes)
    return [
        *([lock_obstacle(item.seen)] if item.seen.get("locked") else []),
        # A server of the same owner gives the port up in its own update or delete.
        *(each for each in holders if not item.marker.shares_owner(each.marker)),
        *(record for of_volume in records.values() for record in of_volume),
    ]


async def _volume_obstacles(driver: RestDriver, item: Item) -> list[Obstacle]:
    going = await image_volumes_to_delete(driver, item)
    can_detach, ours = item.seen["status"] in CAN_DETACH, volume_devices(item.fields)
    links = [
        _volume_link(driver, item, volume)
        for volume in item.seen.get(VOLUMES, [])
        if volume["id"] not in (each["id"] for each in going)
        and (volume["delete_on_termination"] or (can_detach and volume["id"] not in ours))
    ]
    return links + await volume_obstacles(driver, item, going)


def added_ports(driver: RestDriver, item: Item) -> list[Obstacle]:
    ours = [*item.fields.get("ports", []), item.seen.get(NOVAS_PORT, {}).get("id")]
    return [
        Obstacle(
            Nature.LINK,
            "interface",  # Not "port": it is an addition even if a stack has made the port.
            port,
            "is plugged into the server",
            openstack("server remove port", item.id, port),
            Remedy.cutting("detach it", driver.call("DELETE", item.id, f"/os-interface/{port}")),
            prop="networks",
        )
        for port in item.seen.get("ports", [])
        if port not in ours
    ]


def added_volumes(driver: RestDriver, item: Item) -> list[Obstacle]:
    """Each has the id that an attachment's entry has, so the engine knows those of stacks."""
    ours = [*volume_devices(item.fields), *item.seen.get(IMAGE_VOLUMES, [])]
    return [
        replace(
            _volume_link(driver, item, {"id": volume, "delete_on_termination": False}),
            kind="volume attachment",
            id=f"{item.id}/{volume}",
            relation="joins a volume to the server",
            prop="volumes",
        )
        for volume in attached_ids(item.seen)
        if volume not in ours
    ]


def _volume_link(driver: RestDriver, item: Item, volume: Json) -> Obstacle:
    """`delete_on_termination` is cleared first. Unlike a detach, that works in ERROR too."""
    detach = driver.call("DELETE", item.id, f"{ATTACHMENTS}/{volume['id']}")
    is_flagged = volume["delete_on_termination"]
    body = {"volumeAttachment": {"volumeId": volume["id"], "delete_on_termination": False}}
    spare = replace(detach, method="PUT", body=body, microversion="2.85")
    return Obstacle(
        Nature.LINK,
        "volume",
        volume["id"],
        "would be deleted with the server" if is_flagged else "is attached to the server",
        openstack("server remove volume", item.id, volume["id"]),
        Remedy.cutting("spare it", spare) if is_flagged else Remedy.cutting("detach it", detach),
        optional=not is_flagged,
    )
