"""Copies of an object's data, made to outlive it. Their fields are `source` and `name`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from stoker.cloud.client import Cloud, Query
from stoker.cloud.errors import Unavailable
from stoker.cloud.services import CINDER, GLANCE
from stoker.kinds.base import READY, Condition, Item, Kind, Reading, State
from stoker.kinds.collection import Listed
from stoker.kinds.marker import MARKER_KEY, OWNER_KEY, Marker
from stoker.kinds.server import TASK
from stoker.values import Json

IDLE_LOOKS = 3


class Backup(Listed):
    name, path, key, service = "backup", "/backups", "backup", CINDER
    cli = "volume backup"
    list_suffix = "/detail"
    pace = 2.0

    def body(self, item: Item) -> Json:
        fields, description = item.fields, item.marker.in_description(None)
        return {"volume_id": fields["source"], "name": fields["name"], "description": description}

    def condition(self, seen: Json) -> Condition:
        status = seen["status"]
        if status.startswith("error"):
            return Condition(State.BROKEN, seen.get("fail_reason") or f"its status is {status}")
        state = {"creating": State.BUSY, "deleting": State.GOING}.get(status)
        return Condition(state, f"Cinder is {status} the backup") if state else READY

    async def unmark(self, item: Item) -> None:
        await self.update(item, {"description": ""})


class ServerImage(Listed):
    """Nova makes it, and Glance holds it."""

    name, path, key, service = "server image", "/images", "image", GLANCE
    cli = "image"
    pace = 2.0
    deletes_while_busy = True

    def __init__(self, cloud: Cloud, kinds: Mapping[str, Kind]) -> None:
        super().__init__(cloud, kinds)
        self._idle_looks: Counter[str] = Counter()

    def owner_query(self, marker: Marker) -> Query:
        return {OWNER_KEY: marker.owner_tag}

    def in_project(self, found: Json) -> bool:
        return found.get("owner") in (None, self.cloud.project_id)

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        servers = await self.peer("server", Listed).fetch([item.fields["source"] for item in items])
        for item in items:  # A host that dies leaves the image waiting for ever.
            is_idle = not (servers[item.fields["source"]] or {}).get(TASK)
            self._idle_looks[item.id] = (self._idle_looks[item.id] + 1) * is_idle
        # Glance's 404 cannot be told from a gateway's, so this list has to be the proof.
        listed = await self.listing({"id": "in:" + ",".join(item.id for item in items)})
        return self.ours(items, {image["id"]: image for image in listed})

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        details = {"name": item.fields["name"], "metadata": item.marker.in_metadata(None)}
        call = self.peer("server", Listed).call(
            "POST", item.fields["source"], "/action", {"createImage": details}
        )
        if not (image_id := (await self.cloud.send(call)).get("image_id")):
            raise Unavailable("Nova did not say what it had created")
        return [image_id]

    def condition(self, seen: Json) -> Condition:
        if seen["status"] in ("active", "deactivated"):
            return READY
        if seen["status"] in ("killed", "deleted", "pending_delete"):
            return Condition(State.BROKEN, f"the image is {seen['status']}")
        if seen["status"] == "queued" and self._idle_looks[seen["id"]] >= IDLE_LOOKS:
            return Condition(
                State.BROKEN, "Nova has finished with the server, and uploaded nothing"
            )
        return Condition(State.BUSY, "Nova is saving its disk as an image")

    async def unmark(self, item: Item) -> None:
        patch = [
            {"op": "remove", "path": f"/{key}"}
            for key in (OWNER_KEY, MARKER_KEY)
            if key in item.seen
        ]
        if patch:
            await self.patch(item, patch)

    async def patch(self, item: Item, steps: list[Json]) -> None:
        headers = {"Content-Type": "application/openstack-images-v2.1-json-patch"}
        await self.cloud.send(replace(self.call("PATCH", item.id), body=steps, headers=headers))
