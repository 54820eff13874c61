"""What Nova plugs into a server: interfaces and volumes."""

import string
from collections.abc import Sequence

from stoker.sim.api import ApiError, Json, Reply, Request, User, route
from stoker.sim.cinder import Cinder
from stoker.sim.compute import Compute
from stoker.sim.glance import Glance
from stoker.sim.neutron import Neutron
from stoker.sim.service import World

TASK = "OS-EXT-STS:task_state"


class Attachments(Compute):
    def __init__(self, cloud: World, neutron: Neutron, cinder: Cinder, glance: Glance) -> None:
        super().__init__(cloud)
        self.neutron, self.cinder, self.glance = neutron, cinder, glance
        self.cross_az_attach = True  # Nova's option of that name.
        self.sessions: set[tuple[str, str]] = set()  # Open on a hypervisor: server and volume.

    def _get(self, user: User, server_id: str) -> Json:
        server = self.servers.get(server_id)
        if not server or not user.owns(server):
            raise ApiError(404, f"Instance {server_id} could not be found.")
        return server

    def _changeable(self, user: User, server_id: str, *states: str) -> Json:
        server = self._get(user, server_id)
        if server["locked"] and not user.admin:
            raise ApiError(409, f"Instance {server_id} is locked")
        if states and (server["status"] not in states or server[TASK]):
            state = server[TASK] or server["status"].lower()
            raise ApiError(409, f"Cannot do that to instance {server_id} while it is {state}")
        return server

    # Interfaces

    def _usable(self, user: User, network: Json) -> Json | None:
        neutron = self.neutron
        try:
            if "port" not in network:
                neutron.get(user, "networks", network["uuid"])
                return None
            port = neutron.get(user, "ports", network["port"])
        except ApiError as error:
            raise ApiError(400, error.message) from None
        if port["device_id"]:
            raise ApiError(409, f"Port {port['id']} is still in use.")
        return port

    def _plug(self, user: User, server: Json, network: Json, groups: Sequence[str] = ()) -> str:
        neutron = self.neutron
        if not (port := self._usable(user, network)):
            asked = {"security_groups": list(groups)} if groups else {}
            port = neutron.add(user, "ports", asked | {"network_id": network["uuid"]})
            server["own_ports"].append(port["id"])
        binding = {"device_id": server["id"], "device_owner": "compute:nova", "status": "ACTIVE"}
        neutron.change(user, "ports", port, binding)
        return str(port["id"])

    def _unplug(self, server: Json, port: Json) -> None:
        neutron, path = self.neutron, f"/v2.0/ports/{port['id']}"
        unbound = {"device_id": "", "device_owner": "", "status": "DOWN"}
        if port["id"] in server["own_ports"]:
            pinned = neutron.where("trunks", port_id=port["id"])
            if self.cloud.inner_call_works("nova>neutron", server, "DELETE", path) and not pinned:
                neutron.discard("ports", port)
        elif self.cloud.inner_call_works("nova>neutron", server, "PUT", path, unbound):
            neutron.change(self.cloud.admin, "ports", port, unbound)

    def _unplug_all(self, server: Json) -> None:
        for port in self.neutron.where("ports", device_id=server["id"]):
            self._unplug(server, port)

    @route("POST", "/servers/*/os-interface")
    def attach_port(self, request: Request, server_id: str) -> Reply:
        server = self._changeable(request.user, server_id, "ACTIVE", "SHUTOFF")
        asked = request.body["interfaceAttachment"]
        network = {"port": asked["port_id"]} if "port_id" in asked else {"uuid": asked["net_id"]}
        port_id = self._plug(request.user, server, network)
        server["port_tags"] |= {port_id: asked["tag"]} if "tag" in asked else {}
        return 200, {"interfaceAttachment": {"port_id": port_id}}

    @route("DELETE", "/servers/*/os-interface/*")
    def detach_port(self, request: Request, server_id: str, port_id: str) -> Reply:
        server = self._changeable(request.user, server_id, "ACTIVE", "SHUTOFF")
        ports = self.neutron.where("ports", id=port_id, device_id=server_id)

        def finish() -> None:  # Only the host finds out that a port is not attached.
            if ports and ports[0]["device_id"] == server_id:
                self._unplug(server, ports[0])

        self.cloud.later(1, finish)
        return 202, None

    # Volumes

    def _map(self, user: User, server: Json, volume_id: str, asked: Json) -> Json:
        zone = self.cinder.get(user, "volumes", volume_id)["availability_zone"]
        if not self.cross_az_attach and server["asked_zone"] not in (None, zone):
            raise ApiError(400, "Server and volumes are not in the same availability zone.")
        if volume_id in server["volumes"]:
            raise ApiError(400, f"Invalid volume: volume {volume_id} already attached")
        record = self.cinder.reserve(user, volume_id, server["id"])
        is_flagged = asked.get("delete_on_termination", False)
        server["volumes"][volume_id] = {"id": volume_id, "delete_on_termination": is_flagged}
        return record

    def _connect(self, server: Json, record: Json, letter: str) -> None:
        self.cinder.complete(record, f"/dev/sd{letter}")
        self.sessions.add((server["id"], record["volume_id"]))

    def _release(self, server: Json, volume_id: str) -> bool:
        cinder = self.cinder
        own = [each for each in cinder.records_of(volume_id) if each["instance"] == server["id"]]
        for record in own[-1:]:  # Nova has forgotten those of attaches that failed.
            path = f"/v3/{server['project_id']}/attachments/{record['id']}"
            if not self.cloud.inner_call_works("nova>cinder", server, "DELETE", path):
                return False
            cinder.forget(record)
        server["volumes"].pop(volume_id, None)
        return volume_id in cinder.volumes

    @route("POST", "/servers/*/os-volume_attachments")
    def attach_volume(self, request: Request, server_id: str) -> Reply:
        server = self._changeable(request.user, server_id, "ACTIVE", "SHUTOFF")
        asked = request.body["volumeAttachment"]
        record = self._map(request.user, server, asked["volumeId"], asked)

        def finish(works: bool) -> None:
            if works and asked["volumeId"] in server["volumes"] and server_id in self.servers:
                # The hypervisor picks the name, whatever was asked for.
                self._connect(server, record, string.ascii_lowercase[len(server["volumes"]) % 26])
            else:
                self._release(server, asked["volumeId"])
                server["volumes"].pop(asked["volumeId"], None)  # Even if Cinder was not told.

        self.perform("attach", server, 1.5, finish)
        return 200, {"volumeAttachment": asked | {"serverId": server_id}}

    def _mapping(self, server: Json, volume_id: str) -> Json:
        if volume_id not in server["volumes"]:
            raise ApiError(404, f"Instance {server['id']} is not attached to volume {volume_id}")
        mapping: Json = server["volumes"][volume_id]
        return mapping

    @route("GET", "/servers/*/os-volume_attachments/*")
    def show_volume(self, request: Request, server_id: str, volume_id: str) -> Reply:
        self._mapping(self._get(request.user, server_id), volume_id)
        return 200, {"volumeAttachment": {"serverId": server_id, "volumeId": volume_id}}

    @route("PUT", "/servers/*/os-volume_attachments/*")
    def update_volume(self, request: Request, server_id: str, volume_id: str) -> Reply:
        is_flagged = request.body["volumeAttachment"]["delete_on_termination"]
        self._mapping(self._get(request.user, server_id), volume_id)["delete_on_termination"] = (
            is_flagged
        )
        return 202, None

    @route("DELETE", "/servers/*/os-volume_attachments/*")
    def detach_volume(self, request: Request, server_id: str, volume_id: str) -> Reply:
        self._mapping(self._get(request.user, server_id), volume_id)
        server = self._changeable(request.user, server_id, "ACTIVE", "SHUTOFF")
        volume = self.cinder.get(request.user, "volumes", volume_id)
        if server.get("root_volume") == volume_id:
            raise ApiError(400, "Cannot detach a root device volume")
        if volume["status"] != "in-use":
            raise ApiError(400, "Invalid volume: its status must be 'in-use' to detach.")
        volume["status"] = "detaching"

        def finish(works: bool) -> None:
            if works:
                self.sessions.discard((server_id, volume_id))
                self._release(server, volume_id)
            elif volume["status"] == "detaching":
                volume["status"] = "in-use"

        self.perform("detach", server, 1.5, finish)
        return 202, None
