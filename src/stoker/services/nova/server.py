"""Nova's servers."""

import base64
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from stoker.base.ref import ANY_KIND, Ref
from stoker.base.values import Json, present
from stoker.cloud.errors import CloudError, Refused
from stoker.cloud.service import Call, Query
from stoker.drivers.base import READY, STOPPED, Condition, Impeded, Item, Located, Reading, State
from stoker.drivers.collection import RestDriver, segment
from stoker.drivers.description import Chosen, Description, FoundObject
from stoker.drivers.lookup import Lookup
from stoker.drivers.marker import Marker, unmarked
from stoker.drivers.obstacle import Obstacle, Remedy, openstack
from stoker.drivers.order import After
from stoker.drivers.purge_rules import Delete, needs, used_by, uses
from stoker.services.cinder.metadata import added_keys
from stoker.services.glance.image import Image, snapshot_devices
from stoker.services.neutron.base import where
from stoker.services.neutron.users import server_of
from stoker.services.nova import server_obstacles
from stoker.services.nova.dialect import NOVA
from stoker.services.nova.server_description import attachments_among, describe_server
from stoker.services.nova.server_obstacles import ATTACHMENTS, added_ports, added_volumes
from stoker.services.nova.server_parts import DEVICES
from stoker.services.nova.server_ports import with_floating
from stoker.services.nova.server_reading import CAN_DETACH, LEFT, NOVAS_PORT, STUCK, TASK, completed
from stoker.services.nova.server_type import SERVER_TYPE
from stoker.services.nova.server_volumes import (
    IMAGE_VOLUMES,
    attached_ids,
    boot_time_devices,
    detachable_ids,
    stuck_volume,
    volume_devices,
)
from stoker.services.nova_family import VOLUMES

ROOT_VOLUME = "root_volume"  # A field of a volume-backed server that Stoker has not made.
RECENT = 120.0  # Seconds for which a list of changes is asked to go back.
_POLICIES = {"imageRef": "REBUILD", "flavorRef": "RESIZE", "user_data": "REPLACE"}
_NOT_SENT = ("policies", "port_tags", "generation", "remedy", "restores")
_CREATE_ONLY = ("networks", "generation")
_ACTIONS = {"restore", "confirmResize", "revertResize", "os-start"}
_CONSOLES = {"novnc": "vnc", "spice-html5": "spice", "serial": "serial", "webmks": "mks"}


def holding(ports: Sequence[str], volumes: Sequence[str]) -> Json:
    """The fields of a claimed server whose ports and volumes were claimed too."""
    devices = [{"source_type": "volume", "uuid": volume} for volume in volumes]
    return {"ports": list(ports), DEVICES: devices}


def _policy(fields: Json, name: str) -> str:
    return str((_POLICIES | fields.get("policies", {}))[name])


def _tagged(fields: Json, port: str) -> Json:
    return next(({"tag": e["tag"]} for e in fields.get("port_tags", []) if e["port"] == port), {})


def _encoded(text: str | None) -> str | None:
    return text and base64.b64encode(text.encode()).decode()


def _id_if_shelved(server: Json) -> list[str]:
    is_shelved = "shelv" in f"{server['status']} {server.get(TASK)}".lower()
    return [server["id"]] if is_shelved else []


def _port_changes(item: Item, wanted: Json) -> Json:
    live, ports = item.seen["ports"], wanted.get("ports", [])
    detach = [port for port in item.fields.get("ports", []) if port in live and port not in ports]
    attach = [{"port_id": port} | _tagged(wanted, port) for port in ports if port not in live]
    found: Json = {"ports": {"detach": detach, "attach": attach}} if detach or attach else {}
    if "groups" in (port := item.seen.get(NOVAS_PORT, {})):
        groups = wanted.get("security_groups") or port["default"]
        found |= {"security_groups": groups} if set(groups) != set(port["groups"]) else {}
    return found


def _volume_changes(item: Item, wanted: Json) -> Json:
    live, devices = volume_devices(item.seen), volume_devices(wanted)
    detach = [volume for volume in detachable_ids(item.seen) if volume not in devices]
    attach = [
        present({"volumeId": volume, "device": devices[volume].get("device_name")})
        for volume in detachable_ids(wanted)
        if volume not in live
    ]
    return {DEVICES: {"detach": detach, "attach": attach}} if detach or attach else {}


class Server(RestDriver):
    """A server. Its `user_data` is plain text, and it has some fields that Nova lacks.

    `ports` lists the ids of its ports, `port_tags` has their device tags, and `policies` says how
    a change of image, flavor or user data is made. A new `remedy` (an `action` and a `count`)
    reboots or rebuilds it, and a higher `restores` rebuilds it from the image that it is to have.
    """

    name, path, key, service = "server", "/servers", "server", NOVA
    list_suffix = "/detail"
    read_microversion = "2.46"  # The last that shows the flavor's id.
    links = {
        "ports": "port",
        "block_device_mapping_v2.uuid": "volume",
        "security_groups": "security group",
        "os:scheduler_hints": ANY_KIND,
    }
    erasing = ("imageRef", "user_data")
    restarting = ("flavorRef", *erasing)
    addition_names = ("volumes",)
    secret = ("adminPass",)
    extras_needing_write = ("console_urls",)
    copied_as, sources = "server image", ("imageRef",)
    derived = {"ports": ("addresses", "port_details")}
    pace = 2.0
    check_before_delete = holds_data = deletes_while_busy = can_suspend = True
    hot_types = (SERVER_TYPE,)
    created_after = (After("trunk", "ports", "port_id"),)  # A bound port can get no trunk.
    lookup = Lookup(("nova.server",), filters_by_name=False)
    purge = Delete(
        ties=(
            needs("port", their=lambda port: [server_of(port)]),
            # Nova deletes the ports that it has made with the server, and nothing shows which.
            used_by("port", their=lambda port: [server_of(port)]),
            needs("volume", f"{VOLUMES}.id"),
            needs("volume", their="attachments.server_id"),
            needs("server group", their="members", goes_first=True),
            # One of its images holds a shelved server's disk, and only a name tells which.
            needs("image", _id_if_shelved, "instance_uuid", goes_first=True),
            uses("image", "image.id"),
        ),
        has_unlisted=True,  # Those that are soft-deleted.
        fields=lambda going: holding(going["port"], going["volume"]),
    )

    def owner_query(self, marker: Marker) -> Query:
        return {"tags": marker.owner_tag}

    def needs(self, fields: Json, seen: Json) -> set[Ref]:
        # A port that was attached by hand is the port's obstacle, not the server's need.
        return super().needs(fields, {})

    def fields_of(self, seen: Json) -> Json:
        """Only the caller knows which of its ports and volumes are deleted too. See `holding`."""
        return {}

    def as_fields(self, seen: Json) -> Json:
        shown = {k: v for k, v in unmarked(seen).items() if k not in ("security_groups", DEVICES)}
        if text := seen.get("OS-EXT-SRV-ATTR:user_data"):  # Only an admin is shown this.
            shown["user_data"] = base64.b64decode(text).decode(errors="replace")
        return shown | {
            "flavorRef": seen["flavor"].get("id"),
            "imageRef": seen["image"]["id"] if seen["image"] else None,
            "availability_zone": seen.get("OS-EXT-AZ:availability_zone"),
            "config_drive": bool(seen.get("config_drive")),
        }

    def fields_as_found(self, seen: Json, wanted: Json) -> Json:
        found, attached = super().fields_as_found(seen, wanted), attached_ids(seen)
        if "ports" in wanted:
            found["ports"] = [port for port in wanted["ports"] if port in seen.get("ports", [])]
        if DEVICES in wanted:
            devices = wanted[DEVICES]
            found[DEVICES] = [d for d in devices if "uuid" not in d or d["uuid"] in attached]
        if not seen["image"] and "imageRef" in wanted:  # It boots from a volume in any case.
            found["imageRef"] = wanted["imageRef"]
        return found

    async def helpers_of(self, object_id: str, kind: str) -> list[Json]:
        if kind == "port":
            return await where(self.cloud, "/ports", "device_id", [object_id])
        ids = attached_ids(await self.one(object_id) or {}) if kind == "volume" else []
        volumes = await self.peer("volume", RestDriver).fetch(ids)
        return [each for each in volumes.values() if each and not each["name"]]

    def forcing(self, sent: Json, wanted: Json) -> list[str]:
        strict = [name for name in _POLICIES if _policy(wanted, name) == "REPLACE"]
        strict += _CREATE_ONLY
        if ("imageRef" in sent) != ("imageRef" in wanted):  # It boots in another way.
            strict.append("imageRef")
        devices = boot_time_devices(wanted)
        boots_from_volume = any(device.get("boot_index") == 0 for device in devices)
        if boots_from_volume and "user_data" not in self.ignored(wanted):
            strict.append("user_data")  # A rebuild would leave its root disk as it is.
        changed = {name for name in strict if sent.get(name) != wanted.get(name)}
        if boot_time_devices(sent) != devices:
            changed.add(DEVICES)
        kept = [port for port in wanted.get("ports", []) if port in sent.get("ports", [])]
        if any(_tagged(sent, port) != _tagged(wanted, port) for port in kept):
            changed.add("port_tags")
        return [*super().forcing(sent, wanted), *sorted(changed)]

    def forcing_when_seen(self, item: Item, wanted: Json) -> list[str]:
        """Nova cannot rebuild a server whose image has given it a boot volume."""
        names = set(self.erasing) - self.ignored(wanted) if item.seen.get(IMAGE_VOLUMES) else set()
        return sorted(name for name in names if item.fields.get(name) != wanted.get(name))

    def ignored(self, wanted: Json) -> set[str]:
        return {*_NOT_SENT, *([] if _policy(wanted, "user_data") == "REBUILD" else ["user_data"])}

    def copy_for(self, object_id: str, fields: Json) -> tuple[str, Json]:
        """An image of a volume-backed server would hold no data, and block its volumes' deletes."""
        if ROOT_VOLUME in fields:
            return "backup", {"source": fields[ROOT_VOLUME], "is_attached": True}
        return super().copy_for(object_id, fields)

    @classmethod
    def restored(cls, copy_id: str, count: int) -> Json:
        return {"imageRef": copy_id, "restores": count}

    def suspension(self, item: Item, *, is_suspended: bool) -> Remedy | None:
        """One that is stopped stays so."""
        action, before = ("suspend", "ACTIVE") if is_suspended else ("resume", "SUSPENDED")
        is_due = item.seen["status"] == before
        return Remedy(f"{action} it", (self._action(item.id, action),)) if is_due else None

    def claims(self, fields: Json) -> set[str]:
        ports = {f"port:{port}" for port in fields.get("ports", [])}
        return ports | {f"volume:{volume}" for volume in volume_devices(fields)}

    def without(self, item: Item, claims: set[str]) -> Json | None:
        if item.seen["status"] not in CAN_DETACH or any(c.startswith("volume:") for c in claims):
            return None
        ports = [port for port in item.fields.get("ports", []) if f"port:{port}" not in claims]
        return item.fields | {"ports": ports}

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        server: Json = item.fields | {"tags": item.marker.in_tags(item.fields.get("tags"))}
        server = {k: v for k, v in server.items() if k not in _NOT_SENT}
        if ports := server.pop("ports", None):
            server["networks"] = [{"port": port} | _tagged(item.fields, port) for port in ports]
        devices = server.get(DEVICES)
        if devices and "imageRef" in server and all(each["boot_index"] for each in devices):
            # Once there is a mapping, Nova needs the root disk in it too.
            root = {"source_type": "image", "destination_type": "local", "boot_index": 0}
            root |= {"uuid": server["imageRef"], "delete_on_termination": True}
            server[DEVICES] = [root, *devices]
        if "security_groups" in server:
            server["security_groups"] = [{"name": group} for group in server["security_groups"]]
        if "user_data" in server:
            server["user_data"] = _encoded(server["user_data"])
        hints = {key: server.pop(key) for key in ["os:scheduler_hints"] if key in server}
        return await self.post(self.path, {"server": server, **hints})

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        return await completed(self, items, await super().read(items))

    async def lagging_fields(self, items: Sequence[Item]) -> list[Json]:
        ports = [port for item in items for port in item.seen.get("ports", [])]
        floating = await where(self.cloud, "/floatingips", "port_id", ports)
        return [{"addresses": with_floating(item.seen, floating)} for item in items]

    async def confirm(
        self, ids: Collection[str], listed: Sequence[Json], path: str = ""
    ) -> dict[str, Reading]:
        """A list of recent changes names the deleted, which spares a read of each."""
        if len({*ids} - {each["id"] for each in listed} - self._gone) > 2:
            since = datetime.fromtimestamp(self.cloud.clock.now() - RECENT, UTC)
            query = {**self.project_query(), "changes-since": f"{since:%Y-%m-%dT%H:%M:%SZ}"}
            with suppress(CloudError):
                changed = await self.listing(query)
                self._gone |= {each["id"] for each in changed if each["status"] == "DELETED"}
        return await super().confirm(ids, listed, path)

    def condition(self, seen: Json) -> Condition:
        status, task = seen["status"], seen.get(TASK)
        if left := seen.get(LEFT):
            if set(left.values()) == {"deleting"}:
                return Condition(State.GOING, "Cinder is deleting its boot volume")
            return Condition(State.BROKEN, "the server is gone, but its boot volume is left")
        if task in ("deleting", "soft-deleting"):
            # Nova ignores another delete until an admin has cleared the task.
            return Condition(State.GOING, "Nova is deleting it", *self._reset(seen, "error"))
        if status == "ERROR" and not (task or "").startswith(("reboot", "rebuild")):
            fault = (seen.get("fault") or {}).get("message", "Nova gives no reason")
            return Condition(State.BROKEN, f"it is in ERROR: {fault}", *self._reset(seen, "active"))
        if status == "BUILD":
            return Condition(State.BUSY, "Nova is building it")
        if task or status in ("UNKNOWN", "RESIZE", "REBUILD", "REVERT_RESIZE"):
            return Condition(State.BUSY, f"Nova is busy with it ({task or status})")
        return READY if status == "ACTIVE" else Condition(State.READY, f"it is {status}")

    def _reset(self, server: Json, state: str) -> tuple[Remedy, str]:
        call = self._action(server["id"], "os-resetState", {"state": state})
        command = openstack(f"server set --state {state}", server["id"])
        return Remedy("reset its state", (call,)), command

    def changes(self, item: Item, wanted: Json) -> Json:
        if remedy := self.repairs(item, wanted):
            return remedy
        return self._step_to_ready(item, wanted) | self._changed_fields(item, wanted)

    def _step_to_ready(self, item: Item, wanted: Json) -> Json:
        """What has to be done before the server takes any other change."""
        # A rebuild leaves a server stopped, and so does a replacement that was then given up.
        if ("remedy" in wanted or STOPPED in item.fields) and item.seen["status"] == "SHUTOFF":
            return {"os-start": True}
        if item.seen["status"] == "SOFT_DELETED":
            return {"restore": True}
        if item.seen["status"] == "VERIFY_RESIZE":
            is_right = item.seen["flavorRef"] == wanted["flavorRef"]
            return {"confirmResize" if is_right else "revertResize": True}
        return {STUCK: item.seen[STUCK]} if STUCK in item.seen else {}

    def _changed_fields(self, item: Item, wanted: Json) -> Json:
        apart = {"ports", "user_data", "security_groups", DEVICES, *_CREATE_ONLY, *_NOT_SENT}
        if not item.seen["imageRef"]:  # It boots from a volume, whatever image it was given.
            apart.add("imageRef")
        found = super().changes(item, {k: v for k, v in wanted.items() if k not in apart})
        text = wanted.get("user_data")
        if "user_data" not in self.ignored(wanted) and text != item.fields.get("user_data"):
            found["user_data"] = text
        if wanted.get("restores", 0) > item.fields.get("restores", 0) and item.seen["imageRef"]:
            found |= {name: wanted[name] for name in ("imageRef", "restores")}
        found |= _port_changes(item, wanted) | _volume_changes(item, wanted)
        if found.keys() & set(self.erasing) and _policy(wanted, "imageRef").endswith("EPHEMERAL"):
            found["preserve_ephemeral"] = True
        return found

    def stop(self, item: Item) -> Remedy | None:
        is_running = item.seen["status"] == "ACTIVE"
        return Remedy("stop it", (self._action(item.id, "os-stop"),)) if is_running else None

    def repairs(self, item: Item, wanted: Json) -> Json:
        remedy = wanted.get("remedy")
        return {"remedy": remedy} if remedy and remedy != item.fields.get("remedy") else {}

    def first(self, changes: Json) -> Json:
        """The resize comes before the rebuild, as a new image may need the larger flavor."""
        if steps := changes.keys() & {*_ACTIONS, STUCK}:
            return {name: changes[name] for name in steps}
        rebuild = [*self.erasing, "preserve_ephemeral", "restores"]
        slow = [["ports"], [DEVICES], ["flavorRef"], rebuild, ["adminPass"]]
        later = [name for step in [s for s in slow if changes.keys() & s][1:] for name in step]
        now = {name: value for name, value in changes.items() if name not in later}
        if "flavorRef" in now and "imageRef" in changes:
            now["image_after"] = {k: changes[k] for k in rebuild if k in changes}
        return now

    async def update(self, item: Item, changes: Json) -> None:
        send = self.cloud.send
        if STUCK in changes:
            raise Impeded(*map(stuck_volume, changes[STUCK].items()))
        for action in changes.keys() & _ACTIONS:
            try:
                await send(self._action(item.id, action))
            except Refused as refusal:
                # A confirmation that is under way shows only in Nova's refusal of a second one.
                if refusal.status != 400:
                    raise
        if "remedy" in changes:
            await send(self._remedy(item, changes["remedy"]))
        if "name" in changes:
            await super().update(item, {"name": changes["name"]})
        if "tags" in changes:
            await send(self.call("PUT", item.id, "/tags", {"tags": changes["tags"]}))
        await self.update_metadata(item, changes.get("metadata", {}))
        if "security_groups" in changes:
            body = {"port": {"security_groups": changes["security_groups"]}}
            await send(
                self.peer("port", RestDriver).call("PUT", item.seen[NOVAS_PORT]["id"], "", body)
            )
        if ports := changes.get("ports"):
            await self._swap(item, "/os-interface", "interfaceAttachment", **ports)
        if volumes := changes.get(DEVICES):
            attach = [e for e in volumes["attach"] if e["volumeId"] not in attached_ids(item.seen)]
            await self._swap(item, ATTACHMENTS, "volumeAttachment", volumes["detach"], attach)
        if changes.keys() & set(self.erasing):
            await self._rebuild(item, changes)
        if "flavorRef" in changes:
            try:
                await send(self._action(item.id, "resize", {"flavorRef": changes["flavorRef"]}))
            except Refused as refusal:
                if not ("image_after" in changes and "image" in refusal.message.lower()):
                    raise
                # The new flavor is too small for the old image, so the order has to be reversed.
                await self._rebuild(item, changes["image_after"])
        if "adminPass" in changes:
            await send(self._action(item.id, "changePassword", {"adminPass": changes["adminPass"]}))

    async def _swap(
        self, item: Item, path: str, key: str, detach: list[str], attach: list[Json]
    ) -> None:
        """It attaches only once nothing is left to detach, as the server may have no room."""
        for object_id in detach:
            try:
                await self.cloud.send(self.call("DELETE", item.id, f"{path}/{segment(object_id)}"))
            except Refused as refusal:
                # Cinder lets go of a volume before Nova does, which then refuses a second detach.
                if refusal.status != 400 or "in-use" not in refusal.message:
                    raise
        for body in [] if detach else attach:
            await self.cloud.send(self.call("POST", item.id, path, {key: body}))

    async def _rebuild(self, item: Item, changes: Json) -> None:
        details = {"imageRef": item.seen["imageRef"]}
        details |= {k: changes[k] for k in ("imageRef", "preserve_ephemeral") if k in changes}
        details |= {"user_data": _encoded(changes["user_data"])} if "user_data" in changes else {}
        details |= {name: item.fields[name] for name in ["adminPass"] if name in item.fields}
        if snapshot_devices(await self.peer("image", Image).details(details["imageRef"])):
            # Nova would accept this, and write the image's zero bytes over the root disk.
            raise CloudError(
                "it cannot be rebuilt from the image of a volume-backed server: "
                "set image_update_policy to REPLACE"
            )
        await self.cloud.send(self._action(item.id, "rebuild", details))

    def _remedy(self, item: Item, remedy: Json) -> Call:
        if remedy["action"] == "REBUILD":
            details = {name: item.fields[name] for name in ["adminPass"] if name in item.fields}
            return self._action(
                item.id, "rebuild", details | {"imageRef": item.seen["image"]["id"]}
            )
        is_soft = remedy.get("type") == "SOFT" and item.seen["status"] == "ACTIVE"
        return self._action(item.id, "reboot", {"type": "SOFT" if is_soft else "HARD"})

    async def extra(self, item: Item, name: str) -> Any:
        """Its `console_urls`, with None for each sort that the cloud does not offer."""
        urls: Json = dict.fromkeys(_CONSOLES)
        for sort, protocol in _CONSOLES.items():
            body = {"remote_console": {"protocol": protocol, "type": sort}}
            with suppress(CloudError):
                reply = await self.cloud.send(self.call("POST", item.id, "/remote-consoles", body))
                urls[sort] = reply["remote_console"]["url"]
        return urls

    async def mark(self, item: Item) -> None:
        await self.update(item, {"tags": item.marker.in_tags(unmarked(item.seen)["tags"])})

    async def unmark(self, item: Item) -> None:
        if Marker.on(item.seen) and LEFT not in item.seen:
            await self.update(item, {"tags": unmarked(item.seen)["tags"]})

    async def delete(self, item: Item) -> None:
        if left := item.seen.get(LEFT):
            for volume_id in (each for each, status in left.items() if status != "deleting"):
                await self.cloud.send(self.peer("volume", RestDriver).call("DELETE", volume_id))
        elif item.seen["status"] == "SOFT_DELETED":  # It would keep its ports and volumes.
            await self.cloud.send(self._action(item.id, "forceDelete"))
        else:
            await super().delete(item)

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        return await server_obstacles.of_delete(self, items)

    async def describe(self, found: Located, chosen: Chosen) -> Description:
        return await describe_server(self, found.seen, chosen)

    async def parts_of(self, chosen: Chosen) -> list[FoundObject]:
        return attachments_among(chosen)

    async def additions(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        return [
            [*added_ports(self, item), *added_volumes(self, item), *added_keys(self, item)]
            for item in items
        ]

    async def write_obstacles(self, item: Item, refusal: Refused) -> list[Obstacle]:
        return await server_obstacles.of_write(self, item)

    def _action(self, server_id: str, action: str, details: Json | None = None) -> Call:
        return self.call("POST", server_id, "/action", {action: details})
