"""Nova's servers."""

import base64
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from stoker.base.ref import ANY_KIND, Ref
from stoker.base.values import Json
from stoker.cloud.errors import CloudError, Refused
from stoker.cloud.service import Call, Query
from stoker.drivers.base import READY, STOPPED, Condition, Item, Reading, State
from stoker.drivers.collection import RestDriver, segment
from stoker.drivers.lookup import Lookup
from stoker.drivers.marker import Marker, unmarked
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.drivers.purge_rules import Delete, needs, used_by, uses
from stoker.services.cinder.volume import attachment_obstacles
from stoker.services.neutron.base import where
from stoker.services.neutron.users import PortUsers, server_of
from stoker.services.nova.dialect import NOVA
from stoker.services.nova.server_type import SERVER_TYPE

TASK = "OS-EXT-STS:task_state"
VOLUMES = "os-extended-volumes:volumes_attached"
RECENT = 120.0
_CAN_DETACH = ("ACTIVE", "PAUSED", "SHUTOFF")
_POLICIES = {"imageRef": "REBUILD", "flavorRef": "RESIZE", "user_data": "REPLACE"}
_NOT_SENT = ("policies", "port_tags", "generation", "remedy")
_CREATE_ONLY = ("networks", "block_device_mapping_v2", "security_groups", "generation")
_CONSOLES = {"novnc": "vnc", "spice-html5": "spice", "serial": "serial", "webmks": "mks"}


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


def _volumes(fields: Json) -> list[str]:
    devices = fields.get("block_device_mapping_v2", [])
    return [device["uuid"] for device in devices if device["source_type"] == "volume"]


def holding(ports: Sequence[str], volumes: Sequence[str]) -> Json:
    """The fields of a server that was claimed along with these."""
    devices = [{"source_type": "volume", "uuid": volume} for volume in volumes]
    return {"ports": list(ports), "block_device_mapping_v2": devices}


def _policy(fields: Json, name: str) -> str:
    return str((_POLICIES | fields.get("policies", {}))[name])


def _tagged(fields: Json, port: str) -> Json:
    return next(({"tag": e["tag"]} for e in fields.get("port_tags", []) if e["port"] == port), {})


def _encoded(text: str | None) -> str | None:
    return text and base64.b64encode(text.encode()).decode()


def _id_if_shelved(server: Json) -> list[str]:
    is_shelved = "shelv" in f"{server['status']} {server.get(TASK)}".lower()
    return [server["id"]] if is_shelved else []


class Server(RestDriver):
    """`user_data` is plain text. These fields are not Nova's: `ports` lists the ids of its ports,
    `port_tags` has their device tags, and `policies` says how a field's change is carried out.
    A new `generation` replaces it. A new `remedy` (an `action`, and a `count`) gets it running.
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
    secret = ("adminPass",)
    extras_needing_write = ("console_urls",)
    copied_as = "server image"
    derived = {"ports": ("addresses", "port_details")}
    pace = 2.0
    check_before_delete = holds_data = deletes_while_busy = True
    hot_types = (SERVER_TYPE,)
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
        """Only the claimant knows which of its ports and volumes go too."""
        return {}

    def forcing(self, sent: Json, wanted: Json) -> list[str]:
        strict = [name for name in _POLICIES if _policy(wanted, name) == "REPLACE"]
        strict += _CREATE_ONLY
        if ("imageRef" in sent) != ("imageRef" in wanted):  # It boots in another way.
            strict.append("imageRef")
        changed = {name for name in strict if sent.get(name) != wanted.get(name)}
        kept = [port for port in wanted.get("ports", []) if port in sent.get("ports", [])]
        if any(_tagged(sent, port) != _tagged(wanted, port) for port in kept):
            changed.add("port_tags")
        return [*super().forcing(sent, wanted), *sorted(changed)]

    def ignored(self, wanted: Json) -> set[str]:
        return {*_NOT_SENT, *["user_data"] * (_policy(wanted, "user_data") != "REBUILD")}

    def claims(self, fields: Json) -> set[str]:
        ports = {f"port:{port}" for port in fields.get("ports", [])}
        return ports | {f"volume:{volume}" for volume in _volumes(fields)}

    def without(self, item: Item, claims: set[str]) -> Json | None:
        if item.seen["status"] not in _CAN_DETACH or any(c.startswith("volume:") for c in claims):
            return None
        ports = [port for port in item.fields.get("ports", []) if f"port:{port}" not in claims]
        return item.fields | {"ports": ports}

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        server: Json = item.fields | {"tags": item.marker.in_tags(item.fields.get("tags"))}
        server = {k: v for k, v in server.items() if k not in _NOT_SENT}
        if ports := server.pop("ports", None):
            server["networks"] = [{"port": port} | _tagged(item.fields, port) for port in ports]
        devices = server.get("block_device_mapping_v2")
        if devices and "imageRef" in server and all(each["boot_index"] for each in devices):
            # Once there is a mapping, Nova wants the root disk in it too.
            root = {"source_type": "image", "destination_type": "local", "boot_index": 0}
            root |= {"uuid": server["imageRef"], "delete_on_termination": True}
            server["block_device_mapping_v2"] = [root, *devices]
        if "security_groups" in server:
            server["security_groups"] = [{"name": group} for group in server["security_groups"]]
        if "user_data" in server:
            server["user_data"] = _encoded(server["user_data"])
        hints = {key: server.pop(key) for key in ["os:scheduler_hints"] if key in server}
        return await self.post(self.path, {"server": server, **hints})

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        readings = await super().read(items)
        settled = {
            server["id"]: server
            for item, server in zip(items, readings, strict=True)
            if isinstance(server, dict)
            and not item.deleting
            and self.condition(server).state is State.READY
        }
        # Nova's own list of addresses is a cache; Neutron knows.
        for server in settled.values():
            server |= {"ports": [], "port_details": [], "flavorRef": server["flavor"]["id"]}
            server["imageRef"] = server["image"] and server["image"]["id"]
        for port in await where(self.cloud, "/ports", "device_id", settled):
            settled[port["device_id"]]["ports"].append(port["id"])
            details = {
                name: port[name] for name in ("id", "mac_address", "network_id", "fixed_ips")
            }
            settled[port["device_id"]]["port_details"].append(details)
        return readings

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
        # A rebuild leaves a server stopped, and so does a replacement that was then given up.
        if ("remedy" in wanted or STOPPED in item.fields) and item.seen["status"] == "SHUTOFF":
            return {"os-start": True}
        if item.seen["status"] == "SOFT_DELETED":
            return {"restore": True}
        if item.seen["status"] == "VERIFY_RESIZE":
            is_right = item.seen["flavorRef"] == wanted["flavorRef"]
            return {"confirmResize" if is_right else "revertResize": True}
        apart = {"ports", "user_data", *_CREATE_ONLY, *self.ignored(wanted)}
        if not item.seen["imageRef"]:  # It boots from a volume, whatever image it was given.
            apart.add("imageRef")
        found = super().changes(item, {k: v for k, v in wanted.items() if k not in apart})
        text = wanted.get("user_data")
        if "user_data" not in self.ignored(wanted) and text != item.fields.get("user_data"):
            found["user_data"] = text
        live, ports = item.seen["ports"], wanted.get("ports", [])
        detach = [
            port for port in item.fields.get("ports", []) if port in live and port not in ports
        ]
        attach = [port for port in ports if port not in live]
        if detach or attach:
            tagged = [{"port_id": port} | _tagged(wanted, port) for port in attach]
            found["ports"] = {"detach": detach, "attach": tagged}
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
        slow = [["ports"], [*self.erasing, "preserve_ephemeral"], ["flavorRef"], ["adminPass"]]
        later = [name for step in [s for s in slow if changes.keys() & s][1:] for name in step]
        return {name: value for name, value in changes.items() if name not in later}

    async def update(self, item: Item, changes: Json) -> None:
        send = self.cloud.send
        for action in changes.keys() & {"restore", "confirmResize", "revertResize", "os-start"}:
            try:
                await send(self._action(item.id, action))
            except Refused as refusal:
                # Nothing shows that a confirmation is under way, but for this answer to another.
                if refusal.status != 400:
                    raise
        if "remedy" in changes:
            await send(self._remedy(item, changes["remedy"]))
        if "name" in changes:
            await super().update(item, {"name": changes["name"]})
        if "tags" in changes:
            await send(self.call("PUT", item.id, "/tags", {"tags": changes["tags"]}))
        await self.update_metadata(item, changes.get("metadata", {}))
        ports = changes.get("ports", {})
        for port in ports.get("detach", []):
            await send(self.call("DELETE", item.id, f"/os-interface/{segment(port)}"))
        for port in ports["attach"] if ports and not ports["detach"] else []:
            await send(self.call("POST", item.id, "/os-interface", {"interfaceAttachment": port}))
        if changes.keys() & set(self.erasing):
            details = {"imageRef": changes.get("imageRef", item.seen["imageRef"])}
            details |= {"preserve_ephemeral": True} if "preserve_ephemeral" in changes else {}
            details |= (
                {"user_data": _encoded(changes["user_data"])} if "user_data" in changes else {}
            )
            details |= {name: item.fields[name] for name in ["adminPass"] if name in item.fields}
            await send(self._action(item.id, "rebuild", details))
        if "flavorRef" in changes:
            await send(self._action(item.id, "resize", {"flavorRef": changes["flavorRef"]}))
        if "adminPass" in changes:
            await send(self._action(item.id, "changePassword", {"adminPass": changes["adminPass"]}))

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
        if Marker.on(item.seen):
            await self.update(item, {"tags": unmarked(item.seen)["tags"]})

    async def delete(self, item: Item) -> None:
        if item.seen["status"] == "SOFT_DELETED":  # It would keep its ports and volumes.
            await self.cloud.send(self._action(item.id, "forceDelete"))
        else:
            await super().delete(item)

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        # A delete fails if a trunk is on a port that Nova made, and only such ports stay bound.
        failed = [item.id for item in items if item.deleting and item.seen["status"] == "ERROR"]
        ports = await where(self.cloud, "/ports", "device_id", failed)
        ports = [port for port in ports if port.get("trunk_details")]
        users = await PortUsers.of(self, ports, trunks=True)
        found = {
            item.id: [
                self._volume_link(item, volume)
                for volume in item.seen.get(VOLUMES, [])
                if self._is_link(item, volume)
            ]
            + ([lock_obstacle(item.seen)] if item.seen.get("locked") else [])
            for item in items
        }
        for port in ports:
            found[port["device_id"]] += users.trunks_on(port, part_of=users.network_of(port))
        return [found[item.id] for item in items]

    def _is_link(self, item: Item, volume: Json) -> bool:
        detachable = item.seen["status"] in _CAN_DETACH and volume["id"] not in _volumes(
            item.fields
        )
        return bool(volume["delete_on_termination"] or detachable)

    def _volume_link(self, item: Item, volume: Json) -> Obstacle:
        """The flag goes first: unlike a detach, clearing it works on a server in ERROR."""
        detach = self.call("DELETE", item.id, f"/os-volume_attachments/{volume['id']}")
        expected_gone = volume["delete_on_termination"]
        body = {"volumeAttachment": {"volumeId": volume["id"], "delete_on_termination": False}}
        spare = replace(detach, method="PUT", body=body, microversion="2.85")
        return Obstacle(
            Nature.LINK,
            "volume",
            volume["id"],
            "would be deleted with the server" if expected_gone else "is attached to the server",
            openstack("server remove volume", item.id, volume["id"]),
            Remedy.cutting("spare it", spare)
            if expected_gone
            else Remedy.cutting("detach it", detach),
            optional=not expected_gone,
        )

    async def write_obstacles(self, item: Item, refusal: Refused) -> list[Obstacle]:
        ports = await where(self.cloud, "/ports", "id", item.fields.get("ports", []))
        bound = [p for p in ports if server_of(p) not in ("", item.id) and self.in_project(p)]
        users = await PortUsers.of(self, bound, trunks=False)
        holders = (each for port in bound for each in users.holders_of(port))
        records = await attachment_obstacles(self, [] if item.id else _volumes(item.fields))
        return [
            *([lock_obstacle(item.seen)] if item.seen.get("locked") else []),
            # One of our own lets go when its turn comes.
            *(each for each in holders if not item.marker.shares_owner(each.marker)),
            *(record for of_volume in records.values() for record in of_volume),
        ]

    def _action(self, server_id: str, action: str, details: Json | None = None) -> Call:
        return self.call("POST", server_id, "/action", {action: details})
