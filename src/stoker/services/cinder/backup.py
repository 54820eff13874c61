"""Backups of volumes."""

from stoker.base.values import Json
from stoker.drivers.base import READY, Condition, Item, State
from stoker.drivers.collection import RestDriver
from stoker.drivers.lookup import Lookup
from stoker.drivers.purge_rules import Delete, needs
from stoker.services.cinder.dialect import CINDER


class Backup(RestDriver):
    name, path, key, service = "backup", "/backups", "backup", CINDER
    cli = "volume backup"
    list_suffix = "/detail"
    pace = 2.0
    lookup = Lookup(("cinder.backup",))
    purge = Delete(ties=(needs("backup", "parent_id", goes_first=True),))

    async def owned(self) -> list[Json]:
        """Cinder does not show the parent of an incremental backup, which is the one before it."""
        backups = sorted(await super().owned(), key=lambda each: each["created_at"])
        latest: dict[str, str] = {}
        for backup in backups:
            if backup.get("is_incremental"):
                backup["parent_id"] = latest.get(backup["volume_id"])
            if backup["status"] in ("available", "restoring"):
                latest[backup["volume_id"]] = backup["id"]
        return backups

    def body(self, item: Item) -> Json:
        fields, description = item.fields, item.marker.in_description(None)
        backup = {"volume_id": fields["source"], "name": fields["name"], "description": description}
        return backup | ({"force": True} if fields.get("is_attached") else {})

    def condition(self, seen: Json) -> Condition:
        status = seen["status"]
        if status.startswith("error"):
            return Condition(State.BROKEN, seen.get("fail_reason") or f"its status is {status}")
        state = {"creating": State.BUSY, "deleting": State.GOING}.get(status)
        return Condition(state, f"Cinder is {status} the backup") if state else READY

    async def unmark(self, item: Item) -> None:
        await self.update(item, {"description": ""})
