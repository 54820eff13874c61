"""A volume's attachment to a server: there, or gone, only when Nova and Cinder agree."""

from collections.abc import Mapping, Sequence
from typing import Any

from stoker.base.ref import Ref
from stoker.base.values import Json, present
from stoker.cloud.client import Cloud
from stoker.cloud.errors import Refused
from stoker.drivers.base import READY, WAS_STUCK, Condition, Driver, Item, Reading, State
from stoker.drivers.collection import RestDriver
from stoker.drivers.hot_type import ResourceType
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import GoesWith
from stoker.schema.properties import Prop, link
from stoker.schema.samples import example_of
from stoker.services.cinder.volume import (
    attachment_obstacles,
    attachment_records,
    forget_command,
    forgetting,
    is_of_failed_attach,
    reset_status,
)
from stoker.services.nova.dialect import NOVA
from stoker.services.nova.server_obstacles import lock_obstacle
from stoker.services.nova.server_parts import DEVICES
from stoker.services.nova.server_reading import TASK
from stoker.services.nova.server_volumes import attachment_id
from stoker.services.nova_family import VOLUMES


def _joint_view(fields: Json, server: Json | None, volume: Json | None) -> Json | None:
    if volume is None:
        return None
    mapped = any(each["id"] == volume["id"] for each in (server or {}).get(VOLUMES, []))
    record: Json = next(
        (r for r in volume["attachments"] if r["server_id"] == fields["server_id"]), {}
    )
    if not mapped and not record:
        return None
    return {
        "id": attachment_id(fields),
        "volume_id": volume["id"],
        "volume_status": volume["status"],
        "server": server
        and {key: server.get(key) for key in ("id", "name", "status", "locked", TASK)},
        "mapped": mapped,
        "record": record.get("attachment_id"),
        "actual_device": record.get("device"),
        WAS_STUCK: WAS_STUCK in fields,
    }


class VolumeAttachment(Driver):
    name, service = "volume attachment", NOVA
    pace = 2.0
    passing_refusals = (400, 404, 409)  # Nova says 400 for a volume that is not yet free.
    has_natural_key = exclusive = expendable = needs_parent_stopped = True
    own_id = "(?P<server_id>.+)/(?P<volume_id>.+)"
    restated_by = {"server": DEVICES}
    hot_types = (
        ResourceType(
            "OS::Cinder::VolumeAttachment",
            {
                "instance_uuid": link(
                    "server", api="server_id", required=True, fixed=True, doc="The server."
                ),
                "volume_id": link("volume", required=True, fixed=True, doc="The volume."),
                "mountpoint": Prop(
                    api="device",
                    fixed=True,
                    samples=["/dev/vdb", "/dev/vdc"],
                    doc="The device name to ask for. The hypervisor may choose another.",
                ),
            },
            doc="Attaches a volume to a server.",
            example={
                "instance_uuid": example_of("server"),
                "volume_id": example_of("volume"),
            },
        ),
    )
    purge = GoesWith("server")
    heat_id = r"(?P<volume_id>.+)"

    def __init__(self, cloud: Cloud, drivers: Mapping[str, Driver]) -> None:
        super().__init__(cloud, drivers)
        self._reserved: set[str] = set()  # The volumes that were seen in that state.

    def is_restated(self, fields: Json, value: Any) -> bool:
        return any(device.get("uuid") == fields["volume_id"] for device in value)

    def deleted_with(self, fields: Json, seen: Json) -> set[Ref]:
        return {self.ref("server", fields["server_id"])}

    def claims(self, fields: Json) -> set[str]:
        device = {f"device:{fields['server_id']}:{fields['device']}"} if "device" in fields else ()
        return {f"volume:{fields['volume_id']}", *device}

    async def _views(self, items: Sequence[Item]) -> list[Json | None]:
        async def fetch(name: str) -> dict[str, Json | None]:
            driver, ids = self.peer(name, RestDriver), [item.fields[f"{name}_id"] for item in items]
            return await driver.fetch(
                ids, {**self.cloud.reach, **driver.owner_query(items[0].marker)}
            )

        # Nova lets go after Cinder, so in this order a record without a mapping is truly stale.
        servers, volumes = await fetch("server"), await fetch("volume")
        self._reserved |= {
            k for k, each in volumes.items() if each and each["status"] == "reserved"
        }
        return [
            _joint_view(fields, servers[fields["server_id"]], volumes[fields["volume_id"]])
            for fields in (item.fields for item in items)
        ]

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        return [*await self._views(items)]

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        return [[view] if view else [] for view in await self._views(items)]

    def condition(self, seen: Json) -> Condition:
        if not seen["server"]:
            return Condition(State.BROKEN, "its server is gone, but Cinder was not told")
        if seen["server"][TASK] == "deleting":
            return Condition(State.GOING, "Nova is deleting its server")
        if seen["volume_status"] == "detaching":
            reset = reset_status(seen["volume_id"], "in-use")
            return Condition(
                State.GOING,
                "Nova is detaching the volume",
                *reset,
                self.ref("volume", seen["volume_id"]),
            )
        if not seen["mapped"]:
            reason = "is known to Cinder but not to Nova, although the server is still there"
            return Condition(State.STUCK, reason, command=forget_command(seen["record"]))
        if seen.get(WAS_STUCK):
            return Condition(State.BROKEN, "its detach got stuck, so the guest may lack the volume")
        # A shelved server is on no hypervisor, so its volumes are only reserved.
        if seen["record"] or seen["server"]["status"] == "SHELVED_OFFLOADED":
            return READY
        if seen["volume_status"] == "available" or seen["volume_status"].startswith("error"):
            return Condition(State.BROKEN, "Nova has it, but Cinder does not")
        return Condition(State.BUSY, "Nova is attaching the volume")

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        if item.fields["volume_id"] in self._reserved:
            await self._drop_failed_attaches(item.fields["server_id"], item.fields["volume_id"])
        body = present({"volumeId": item.fields["volume_id"], "device": item.fields.get("device")})
        await self.cloud.send(
            self.peer("server", RestDriver).call(
                "POST",
                item.fields["server_id"],
                "/os-volume_attachments",
                {"volumeAttachment": body},
            )
        )
        return [attachment_id(item.fields)]

    async def _drop_failed_attaches(self, server_id: str, volume_id: str) -> None:
        """Cinder would add a second record for the same server, and the first would stay."""
        nova = self.peer("server", RestDriver)
        for record in await attachment_records(self.cloud, [volume_id]):
            if record["instance"] == server_id and await is_of_failed_attach(nova, record):
                await self.cloud.send(forgetting(record["id"]))

    async def delete(self, item: Item) -> None:
        server_id, volume_id = item.fields["server_id"], item.fields["volume_id"]
        if item.seen["server"]:
            # Only Nova closes the hypervisor's session with the storage.
            tail = f"/os-volume_attachments/{volume_id}"
            await self.cloud.send(self.peer("server", RestDriver).call("DELETE", server_id, tail))
            return
        for record in await attachment_records(self.cloud, [volume_id]):
            if record["instance"] == server_id:
                await self.cloud.send(forgetting(record["id"]))

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        return [self._server_obstacles(item.seen["server"] or {}) for item in items]

    def _server_obstacles(self, server: Json) -> list[Obstacle]:
        if server.get("locked"):
            return [lock_obstacle(server)]
        if server.get("status") == "ERROR":
            relation = "is in ERROR, and Nova detaches nothing from it"
            command = openstack("server reboot --hard", server["id"])
            return [
                Obstacle.about(server, Nature.FOREIGN, "server", relation=relation, command=command)
            ]
        return []

    async def write_obstacles(self, item: Item, refusal: Refused) -> list[Obstacle]:
        volume_id = item.fields["volume_id"]
        found = await attachment_obstacles(self.peer("volume", RestDriver), [volume_id])
        server = await self.peer("server", RestDriver).one(item.fields["server_id"]) or {}
        locks = [lock_obstacle(server)] if server.get("locked") else []
        return [*locks, *(each for each in found[volume_id] if each.id != item.fields["server_id"])]

    def delete_command(self, item: Item) -> str:
        return openstack("server remove volume", item.fields["server_id"], item.fields["volume_id"])
