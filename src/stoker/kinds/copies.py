"""Copies of an object's data. The fields of those that we make are `source` and `name`."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from stoker.cloud.client import Cloud, Query
from stoker.cloud.errors import Unavailable
from stoker.cloud.services import CINDER, GLANCE
from stoker.kinds.base import READY, Condition, Item, Kind, Reading, State
from stoker.kinds.collection import Listed
from stoker.kinds.marker import MARKER_KEY, OWNER_KEY, Marker
from stoker.kinds.neutron.base import IDS_IN_A_URL
from stoker.kinds.obstacle import Remedy, openstack
from stoker.kinds.server import TASK
from stoker.values import Json

IDLE_LOOKS = 3
_HIDDEN = ("false", "true")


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


class Snapshot(Listed):
    """Of a volume. Stoker makes none, and only deletes them."""

    name, path, key, service = "snapshot", "/snapshots", "snapshot", CINDER
    cli = "volume snapshot"
    list_suffix = "/detail"
    links = ("volume_id",)
    holds_data = True

    def condition(self, seen: Json) -> Condition:
        status = seen["status"]
        if status == "error_deleting":
            reset = self.call(
                "POST", seen["id"], "/action", {"os-reset_status": {"status": "error"}}
            )
            command = openstack("volume snapshot set --state error", seen["id"])
            return Condition(State.STUCK, f"is in {status}", Remedy("reset it", (reset,)), command)
        if status in ("available", "error"):
            return READY
        state = State.GOING if status == "deleting" else State.BUSY
        return Condition(state, f"Cinder is busy with the snapshot ({status})")


class Image(Listed):
    name, path, key, service = "image", "/images", "image", GLANCE
    cli = "image"
    pace = 2.0
    holds_data = deletes_while_busy = True

    def in_project(self, found: Json) -> bool:
        return found.get("owner") in (None, self.cloud.project_id)

    async def every(self, query: Query) -> list[Json]:
        """An ordinary list leaves out those that are hidden, or for the community."""
        lists = (self.listing({**query, "visibility": "all", "os_hidden": h}) for h in _HIDDEN)
        return list(
            {i["id"]: i for listed in await asyncio.gather(*lists) for i in listed}.values()
        )

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        """Glance's 404 cannot be told from a gateway's, so a list has to be the proof."""
        ids, found = [item.id for item in items], dict[str, Json]()
        for start in range(0, len(ids), IDS_IN_A_URL):
            listed = await self.every({"id": "in:" + ",".join(ids[start : start + IDS_IN_A_URL])})
            found |= {image["id"]: image for image in listed}
        return self.ours(items, found)

    def condition(self, seen: Json) -> Condition:
        is_going = seen["status"] in ("deleted", "pending_delete")
        return Condition(State.GOING, "Glance is deleting it") if is_going else READY


class ServerImage(Image):
    """Nova makes it, and Glance holds it."""

    name = "server image"
    holds_data = False  # Its server still has that.

    def __init__(self, cloud: Cloud, kinds: Mapping[str, Kind]) -> None:
        super().__init__(cloud, kinds)
        self._idle_looks: Counter[str] = Counter()

    def owner_query(self, marker: Marker) -> Query:
        return {OWNER_KEY: marker.owner_tag}

    def query_for(self, items: Sequence[Item]) -> Query:
        return self.owner_query(items[0].marker)

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        servers = await self.peer("server", Listed).fetch([item.fields["source"] for item in items])
        for item in items:  # A host that dies leaves the image waiting for ever.
            is_idle = not (servers[item.fields["source"]] or {}).get(TASK)
            self._idle_looks[item.id] = (self._idle_looks[item.id] + 1) * is_idle
        return await super().read(items)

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
