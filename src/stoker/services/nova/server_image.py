"""The image that keeps a server's disk once the server is deleted."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.cloud.errors import Unavailable
from stoker.cloud.service import Query
from stoker.drivers.base import READY, Condition, Driver, Item, Reading, State
from stoker.drivers.collection import RestDriver
from stoker.drivers.marker import MARKER_KEY, OWNER_KEY, Marker
from stoker.services.glance.image import Image, snapshot_devices
from stoker.services.nova.server_reading import TASK

IDLE_READS = 3  # With the server idle for this many reads, no upload is coming.


class ServerImage(Image):
    """Nova makes it, and Glance holds it. Its fields are `source`, a server's id, and `name`."""

    name = "server image"
    holds_data = False  # It is deleted only while its server still has the data.

    def __init__(self, cloud: Cloud, drivers: Mapping[str, Driver]) -> None:
        super().__init__(cloud, drivers)
        self._idle_reads: Counter[str] = Counter()

    def owner_query(self, marker: Marker) -> Query:
        return {OWNER_KEY: marker.owner_tag}

    def query_for(self, items: Sequence[Item]) -> Query:
        return self.owner_query(items[0].marker)

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        servers = await self.peer("server", RestDriver).fetch(
            [item.fields["source"] for item in items]
        )
        for item in items:  # A host that dies leaves the image waiting for ever.
            is_idle = not (servers[item.fields["source"]] or {}).get(TASK)
            self._idle_reads[item.id] = self._idle_reads[item.id] + 1 if is_idle else 0
        return await super().read(items)

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        details = {"name": item.fields["name"], "metadata": item.marker.in_metadata(None)}
        call = self.peer("server", RestDriver).call(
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
        if seen["status"] == "queued" and self._idle_reads[seen["id"]] >= IDLE_READS:
            return Condition(
                State.BROKEN, "Nova has finished with the server, and uploaded nothing"
            )
        return Condition(State.BUSY, "Nova is saving its disk as an image")

    async def delete(self, item: Item) -> None:
        """Nova has made snapshots for it if the server boots from a volume. Glance leaves them."""
        snapshots = self.peer("snapshot", RestDriver)
        ids = [device["snapshot_id"] for device in snapshot_devices(item.seen)]
        left = [each for each in (await snapshots.fetch(ids)).values() if each]
        for snapshot in left:
            if snapshot["status"] != "deleting":
                await self.cloud.send(snapshots.call("DELETE", snapshot["id"]))
        if not left:
            await super().delete(item)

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
