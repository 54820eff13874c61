"""Servers, from their build to their delete."""

import json
import string
from collections.abc import Mapping
from datetime import datetime

from stoker.sim.api import ApiError, Json, Reply, Request, User, require_admin, route
from stoker.sim.attachments import TASK, Attachments
from stoker.sim.cinder import Cinder
from stoker.sim.glance import Glance
from stoker.sim.hosts import HOST
from stoker.sim.neutron import Neutron
from stoker.sim.service import World

LAUNCHED = "OS-SRV-USG:launched_at"
_PRIVATE = {
    "volumes",
    "own_ports",
    "old_flavor",
    "project_id",
    "group",
    "user_data",
    "adminPass",
    "port_tags",
    "root_volume",
    "shelve_image",
    "asked_zone",
}
LARGEST_USER_DATA = 65535


class Nova(Attachments):
    name, catalog_type = "nova", "compute"
    version = catalog_path = "/v2.1"

    def __init__(self, cloud: World, neutron: Neutron, cinder: Cinder, glance: Glance) -> None:
        super().__init__(cloud, neutron, cinder, glance)
        self.servers = {}
        self.usual_network = ""  # For a server that asks for none in particular.
        self.soft_deletes = False
        self._deleted: list[tuple[float, str, str]] = []  # When, which, and whose.
        self.unlisted: set[str] = set()  # Servers in a cell that lists cannot reach.

    def holdings(self) -> Mapping[str, Mapping[str, Json]]:
        return {
            "servers": self.servers,
            "server_groups": self.groups,
            "keypairs": self.key_pairs,
            "flavors": self.flavors,
            "aggregates": self.aggregates,
        }

    def _views(self, user: User, servers: list[Json]) -> list[Json]:
        hidden = _PRIVATE if user.admin else _PRIVATE | {HOST}
        addresses: dict[str, Json] = {server["id"]: {} for server in servers}
        tables = self.neutron.tables
        floating = {
            each["port_id"]: each["floating_ip_address"] for each in tables["floatingips"].values()
        }
        for port in tables["ports"].values():
            if port["device_id"] in addresses:
                name = tables["networks"][port["network_id"]]["name"]
                held = [("fixed", each["ip_address"]) for each in port["fixed_ips"]]
                held += [("floating", floating[port["id"]])] if port["id"] in floating else []
                addresses[port["device_id"]].setdefault(name, []).extend(
                    {"addr": address, "version": 6 if ":" in address else 4}
                    | {"OS-EXT-IPS:type": sort, "OS-EXT-IPS-MAC:mac_addr": port["mac_address"]}
                    for sort, address in held
                )
        return [
            {key: value for key, value in server.items() if key not in hidden}
            | {"tenant_id": server["project_id"], "addresses": addresses[server["id"]]}
            | {"os-extended-volumes:volumes_attached": list(server["volumes"].values())}
            for server in servers
        ]

    @route("GET", "/servers(?:/detail)?")
    def index(self, request: Request) -> Reply:
        user, tag, project = request.user, request.param("tags"), request.user.project_id
        host, deleted = (
            request.param(name) if user.admin else None for name in ("host", "deleted")
        )
        if request.param("all_tenants"):
            require_admin(request, "servers:detail:get_all_tenants")
            project = request.param("project_id") or ""
        found = [
            server
            for server in self.servers.values()
            if project in ("", server["project_id"])
            and (not tag or tag in server["tags"])
            and host in (None, server.get(HOST))
            and request.param("status") in (None, server["status"])
            and (server["status"] == "SOFT_DELETED") == bool(deleted)
            and server["id"] not in self.unlisted
        ]
        listed = self._views(user, found)
        if since := request.param("changes-since"):
            listed += [
                {"id": server_id, "tenant_id": owner, "status": "DELETED"}
                for at, server_id, owner in self._deleted
                if at >= datetime.fromisoformat(since).timestamp() and project in ("", owner)
            ]
        return self.page(request, "servers", listed)

    @route("GET", "/servers/*")
    def show(self, request: Request, server_id: str) -> Reply:
        return 200, {"server": self._views(request.user, [self._get(request.user, server_id)])[0]}

    @route("POST", "/servers")
    def create(self, request: Request) -> Reply:
        user, asked = request.user, request.body["server"]
        devices = [
            d for d in asked.get("block_device_mapping_v2", []) if d["source_type"] == "volume"
        ]
        image = asked.get("imageRef")
        if asked["flavorRef"] not in self.flavors or not (image in self.glance.images or devices):
            raise ApiError(400, "Invalid flavorRef or imageRef provided.")
        boot_order = [each["boot_index"] for each in asked.get("block_device_mapping_v2", [])]
        if boot_order and 0 not in boot_order:
            raise ApiError(400, "Block Device Mapping is Invalid: Boot sequence is not valid.")
        if any(len(tag) > 60 for tag in asked.get("tags", [])):
            raise ApiError(400, "Invalid input for field/attribute tags: it is too long")
        if len(asked.get("user_data", "")) > LARGEST_USER_DATA:
            raise ApiError(400, "Invalid input for field/attribute user_data: it is too long")
        if "key_name" in asked and f"{user.project_id}/{asked['key_name']}" not in self.key_pairs:
            raise ApiError(400, "Invalid key_name provided.")
        networks = asked["networks"] if isinstance(asked["networks"], list) else []
        if asked["networks"] == "auto" and self.usual_network:
            networks = [{"uuid": self.usual_network}]
        for network in networks:
            self._usable(user, network)
        groups = [each["name"] for each in asked.get("security_groups", [])]
        self._check_fit(asked["flavorRef"], image)
        has_own_root = any(device["boot_index"] == 0 for device in devices)
        for device in self.glance.snapshot_devices(image):
            source = {"snapshot_id": device["snapshot_id"], "name": ""}
            made = self.cinder.make_for_nova(user, "volumes", source)
            devices.append(device | {"uuid": made["id"]})
        devices.sort(key=lambda device: device["boot_index"] != 0)
        root = next((device["uuid"] for device in devices if device["boot_index"] == 0), None)
        server = self.cloud.new_object(
            user,
            {"metadata": {}, "tags": [], "key_name": None, "locked": False, TASK: "spawning"},
            {
                key: value
                for key, value in asked.items()
                if key in ("name", "metadata", "tags", "key_name", "user_data", "adminPass")
            },
            {
                "status": "BUILD",
                "flavor": self.as_embedded(asked["flavorRef"]),
                "image": {"id": image} if image and not has_own_root else "",
                "root_volume": root,
                "asked_zone": asked.get("availability_zone"),
                "group": request.body.get("os:scheduler_hints", {}).get("group"),
                "port_tags": {each["port"]: each["tag"] for each in networks if "tag" in each},
            },
            {"volumes": {}, "own_ports": [], "accessIPv4": "", "accessIPv6": ""},
        )
        hints, group = (
            request.body.get("os:scheduler_hints", {}),
            self.groups.get(server["group"], {}),
        )
        server |= {"hostId": "", LAUNCHED: None, "created": server["created_at"]}
        server |= self.place(server, asked.get("availability_zone"), hints, group.get("policy"))
        records = [self._map(user, server, device["uuid"], device) for device in devices]
        self.servers[server["id"]] = server

        def finish(works: bool) -> None:
            if server[TASK] != "spawning":
                return
            try:
                if HOST not in server:
                    raise ApiError(500, "No valid host was found.")
                if not works:
                    raise ApiError(500, "hypervisor failed to spawn")
                for network in networks:
                    self._plug(user, server, network, groups)
            except ApiError as error:
                self._unplug_all(server)
                for volume_id in list(server["volumes"]):
                    self._release(server, volume_id)
                self._fail(server, error.message)
                return
            for letter, record in zip(string.ascii_lowercase, records, strict=False):
                self._connect(server, record, letter)
            server.update({"status": "ACTIVE", TASK: None, LAUNCHED: server["created"]})

        self.perform("spawn", server, 3, finish)
        return 202, {"server": {"id": server["id"]}}

    def _check_fit(self, flavor_id: str, image_id: str | None) -> None:
        needed = int(self.glance.images.get(image_id or "", {}).get("min_ram", 0))
        if needed > self.flavors.get(flavor_id, {}).get("ram", needed):
            raise ApiError(400, "Flavor's memory is too small for requested image.")

    def _fail(self, server: Json, message: str) -> None:
        server |= {"status": "ERROR", TASK: None, "fault": {"code": 500, "message": message}}

    @route("PUT", "/servers/*")
    def update(self, request: Request, server_id: str) -> Reply:
        self._get(request.user, server_id)["name"] = request.body["server"]["name"]
        return self.show(request, server_id)

    @route("PUT", "/servers/*/tags")
    def set_tags(self, request: Request, server_id: str) -> Reply:
        server = self._get(request.user, server_id)
        if server["status"] not in ("ACTIVE", "SHUTOFF"):
            raise ApiError(409, f"Cannot 'update tag' instance {server_id} in its state")
        server["tags"] = request.body["tags"]
        return 200, request.body

    @route("POST", "/servers/*/metadata")
    def set_metadata(self, request: Request, server_id: str) -> Reply:
        server = self._changeable(request.user, server_id, "ACTIVE", "SHUTOFF")
        server["metadata"] |= request.body["metadata"]
        return 200, request.body

    @route("DELETE", "/servers/*/metadata/*")
    def unset_metadata(self, request: Request, server_id: str, key: str) -> Reply:
        del self._changeable(request.user, server_id, "ACTIVE", "SHUTOFF")["metadata"][key]
        return 204, None

    @route("DELETE", "/servers/*")
    def delete(self, request: Request, server_id: str) -> Reply:
        server = self._changeable(request.user, server_id)
        if self.soft_deletes and server["status"] != "BUILD":
            server["status"] = "SOFT_DELETED"
        else:
            self._destroy(server)
        return 204, None

    def _destroy(self, server: Json) -> None:
        def finish(works: bool) -> None:
            self._unplug_all(server)
            ports = self.neutron.where("ports", device_id=server["id"])
            if not works or any(port["id"] in server["own_ports"] for port in ports):
                self._fail(server, "Conflict" if works else "hypervisor failed to destroy")
                return
            for volume_id, mapping in list(server["volumes"].items()):
                # Nova only logs what goes wrong here.
                self.sessions.discard((server["id"], volume_id))
                if self._release(server, volume_id) and mapping["delete_on_termination"]:
                    self.cinder.destroy(self.cinder.volumes[volume_id])
            self.glance.images.pop(server.get("shelve_image", ""), None)
            if self.servers.pop(server["id"], None):
                self._deleted.append((self.cloud.now(), server["id"], server["project_id"]))

        if server[TASK] != "deleting":  # Otherwise it is accepted, and nothing more happens.
            server[TASK] = "deleting"
            self.perform("destroy", server, 1.5, finish)

    @route("POST", "/servers/*/action")
    def act(self, request: Request, server_id: str) -> Reply:
        user, ((action, details),) = request.user, request.body.items()
        if action in ("lock", "unlock"):
            self._get(user, server_id)["locked"] = action == "lock"
        elif action == "os-resetState":
            require_admin(request, action)
            self._get(user, server_id).update({"status": details["state"].upper(), TASK: None})
        elif action == "forceDelete":
            self._destroy(self._changeable(user, server_id))
        elif action == "revertResize":
            server = self._changeable(user, server_id, "VERIFY_RESIZE")
            if "old_flavor" not in server:
                raise ApiError(400, "Instance has not been resized.")
            server |= {"status": "ACTIVE", "flavor": server.pop("old_flavor")}
        elif action == "shelve":
            server = self._changeable(user, server_id, "ACTIVE", "SHUTOFF")
            server["status"] = "SHELVED_OFFLOADED"
            for volume_id in server["volumes"]:
                self.sessions.discard((server_id, volume_id))
                self.cinder.volumes[volume_id] |= {"status": "reserved", "attachments": []}
            if not server.get("root_volume"):
                image = self._image_of(user, server, {"name": f"{server['name']}-shelved"})
                image["status"], server["shelve_image"] = "active", image["id"]
        elif action == "unshelve":
            self._unshelve(self._changeable(user, server_id, "SHELVED_OFFLOADED"))
        elif action == "confirmResize":
            server = self._changeable(user, server_id, "VERIFY_RESIZE")
            if not server.pop("old_flavor", None):
                raise ApiError(400, "Instance has not been resized.")
            self._after(server, 2.5, {"status": "ACTIVE"})
        elif action == "changePassword":
            self._changeable(user, server_id, "ACTIVE")["adminPass"] = details["adminPass"]
        elif action == "rebuild":
            server = self._changeable(user, server_id, "ACTIVE", "SHUTOFF", "ERROR")
            if server.get("root_volume"):
                raise ApiError(
                    400, "Unable to rebuild with a different image for a volume-backed server."
                )
            self._check_fit(server["flavor"]["id"], details["imageRef"])
            after = "SHUTOFF" if server["status"] == "SHUTOFF" else "ACTIVE"
            server |= {key: details[key] for key in details.keys() & {"user_data", "adminPass"}}
            server |= {
                "status": "REBUILD",
                TASK: "rebuilding",
                "image": {"id": details["imageRef"]},
            }
            self._after(server, 3, {"status": after})
            return 202, {"server": {"id": server_id}}
        elif action == "reboot":
            server = self._changeable(user, server_id, "ACTIVE", "SHUTOFF", "ERROR", "PAUSED")
            if not server[LAUNCHED]:
                raise ApiError(409, f"Cannot reboot instance {server_id}: it has never run")
            server |= {"status": "HARD_REBOOT", TASK: "rebooting_hard"}
            self.perform(
                "reboot",
                server,
                2,
                lambda works: self._after(server, 0, {"status": "ACTIVE" if works else "ERROR"}),
            )
        elif action == "createImage":
            server = self._changeable(user, server_id, "ACTIVE", "SHUTOFF")
            image = self._image_of(user, server, details)
            if server.get("root_volume"):
                self._snapshot_volumes(user, server, image)
                return 202, {"image_id": image["id"]}
            server[TASK] = "image_snapshot"
            self._after(server, 3, {})
            self.perform(
                "upload", server, 2.5, lambda works: works and image.update(status="active")
            )
            return 202, {"image_id": image["id"]}
        elif action == "resize":
            server = self._changeable(user, server_id, "ACTIVE", "SHUTOFF")
            if self.as_embedded(details["flavorRef"]) == server["flavor"]:
                raise ApiError(400, "A resize needs another flavor.")
            self._check_fit(details["flavorRef"], server["image"] and server["image"]["id"])
            server |= {"status": "RESIZE", TASK: "resize_prep", "old_flavor": server["flavor"]}
            done = {
                "status": "VERIFY_RESIZE",
                TASK: None,
                "flavor": self.as_embedded(details["flavorRef"]),
            }
            self.cloud.later(3, lambda: server.update(done))
        else:
            before, after = {
                "restore": ("SOFT_DELETED", "ACTIVE"),
                "os-stop": ("ACTIVE", "SHUTOFF"),
                "os-start": ("SHUTOFF", "ACTIVE"),
                "pause": ("ACTIVE", "PAUSED"),
                "unpause": ("PAUSED", "ACTIVE"),
                "suspend": ("ACTIVE", "SUSPENDED"),
                "resume": ("SUSPENDED", "ACTIVE"),
                "rescue": ("ACTIVE", "RESCUE"),
                "unrescue": ("RESCUE", "ACTIVE"),
            }[action]
            self._changeable(user, server_id, before)["status"] = after
        return 202, None

    def _image_of(self, user: User, server: Json, asked: Json) -> Json:
        image = self.glance.reserve(user, asked)
        if not server.get("root_volume"):
            image |= {"instance_uuid": server["id"], "image_type": "snapshot"}
        return image

    def _snapshot_volumes(self, user: User, server: Json, image: Json) -> None:
        devices = []
        for volume_id, mapping in server["volumes"].items():
            asked = {"volume_id": volume_id, "name": f"snapshot for {image['name']}", "force": True}
            snapshot = self.cinder.make_for_nova(user, "snapshots", asked)
            devices.append(
                {
                    "source_type": "snapshot",
                    "destination_type": "volume",
                    "snapshot_id": snapshot["id"],
                    "boot_index": 0 if volume_id == server["root_volume"] else None,
                    "delete_on_termination": mapping["delete_on_termination"],
                }
            )
        image |= {"status": "active", "size": 0, "block_device_mapping": json.dumps(devices)}

    def _unshelve(self, server: Json) -> None:
        image_id = server.pop("shelve_image", None)
        if image_id and not self.glance.images.pop(image_id, None):
            self._fail(server, f"Unshelve attempted but the image {image_id} cannot be found.")
            return
        for letter, volume_id in zip(string.ascii_lowercase, server["volumes"], strict=False):
            for record in self.cinder.records_of(volume_id):
                if record["instance"] == server["id"]:
                    self._connect(server, record, letter)
        server["status"] = "ACTIVE"

    def _after(self, server: Json, seconds: float, result: Json) -> None:
        task = server[TASK]
        self.cloud.later(
            seconds, lambda: server[TASK] == task and server.update(result | {TASK: None})
        )

    @route("POST", "/servers/*/remote-consoles")
    def open_console(self, request: Request, server_id: str) -> Reply:
        self._get(request.user, server_id)
        if (sort := request.body["remote_console"]["type"]) != "novnc":
            raise ApiError(400, f"Unavailable console type {sort}.")
        return 200, {
            "remote_console": {"url": f"http://console.invalid/?token={self.cloud.new_id()}"}
        }
