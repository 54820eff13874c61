"""Images: those that are there from the start, and those that Nova saves."""

import json
from collections.abc import Mapping
from typing import Any

from stoker.sim.api import Json, Reply, Request, User, matching, route
from stoker.sim.service import Service, World


class Glance(Service):
    name, catalog_type, version = "glance", "image", "/v2"

    def __init__(self, cloud: World) -> None:
        super().__init__(cloud)
        public = {"owner": cloud.admin.project_id, "visibility": "public", "status": "active"}
        made = [cloud.new_object(cloud.admin, public, {"name": n}) for n in ("cirros", "ubuntu")]
        self.images = {image["id"]: image for image in made}
        self._members: list[tuple[str, str]] = []

    def holdings(self) -> Mapping[str, Mapping[str, Json]]:
        return {"images": self.images}

    @route("GET", "/images")
    def index(self, request: Request) -> Reply:
        if (ids := request.param("id") or "").startswith("in:"):
            request.query["id"] = ids.removeprefix("in:").split(",")
        if ":" in (name := request.param("name") or ""):
            operator, _, name = name.partition(":")
            if operator != "eq":
                return 400, {
                    "message": "Unable to filter by unknown operator.",
                    "code": "400 Bad Request",
                }
            request.query["name"] = [name]
        for widening in ("visibility", "os_hidden"):
            request.query.pop(widening, None)
        listed = matching(request, self.images.values())
        return 200, {"images": [each for each in listed if each.keys() >= request.query.keys()]}

    @route("POST", "/images")
    def create(self, request: Request) -> Reply:
        usual = {"visibility": "shared", "tags": []} | request.body
        return 201, self.reserve(request.user, {"name": request.body["name"], "metadata": usual})

    @route("POST", "/images/*/(import|actions/reactivate|actions/deactivate)")
    def act(self, request: Request, image_id: str, action: str) -> Reply:
        self.images[image_id]["status"] = "deactivated" if "deactivate" in action else "active"
        return 202, None

    @route("GET", "/images/*/members")
    def members(self, request: Request, image_id: str) -> Reply:
        return 200, {"members": [{"member_id": m} for each, m in self._members if each == image_id]}

    @route("POST", "/images/*/members")
    def offer(self, request: Request, image_id: str) -> Reply:
        self._members.append((image_id, request.body["member"]))
        return 200, request.body

    @route("DELETE", "/images/*/members/*")
    def withdraw(self, request: Request, image_id: str, member: str) -> Reply:
        self._members.remove((image_id, member))
        return 204, None

    @route("GET", "/images/*")
    def show(self, request: Request, image_id: str) -> Reply:
        if image_id not in self.images:
            return 404, {"message": f"No image found with ID {image_id}", "code": "404 Not Found"}
        return 200, self.images[image_id]

    @route("PATCH", "/images/*")
    def patch(self, request: Request, image_id: str) -> Reply:
        steps: Any = request.body
        for step in steps:
            key = step["path"].removeprefix("/")
            if step["op"] != "add":
                del self.images[image_id][key]
            self.images[image_id] |= {key: step["value"]} if step["op"] != "remove" else {}
        return self.show(request, image_id)

    @route("DELETE", "/images/*")
    def delete(self, request: Request, image_id: str) -> Reply:
        return (204, None) if self.images.pop(image_id, None) else self.show(request, image_id)

    def reserve(self, user: User, asked: Json) -> Json:
        state = {"name": asked["name"], "status": "queued", "owner": user.project_id}
        image = self.cloud.new_object(user, asked.get("metadata", {}), state)
        self.images[image["id"]] = image
        return image

    def snapshot_devices(self, image_id: str | None) -> list[Json]:
        """The image of a volume-backed server holds no data, only this list of snapshots."""
        devices = json.loads(self.images.get(image_id or "", {}).get("block_device_mapping", "[]"))
        return [device for device in devices if device.get("snapshot_id")]
