"""Snapshots of volumes."""

from stoker.base.values import Json
from stoker.drivers.base import READY, Condition, State
from stoker.drivers.collection import RestDriver
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Remedy, openstack
from stoker.drivers.purge_rules import Delete
from stoker.services.cinder.dialect import CINDER


class Snapshot(RestDriver):
    """Of a volume. Stoker makes none, and only deletes them."""

    name, path, key, service = "snapshot", "/snapshots", "snapshot", CINDER
    cli = "volume snapshot"
    list_suffix = "/detail"
    links = {"volume_id": "volume"}
    holds_data = True
    lookup = Lookup(("cinder.snapshot",))
    purge = Delete()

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
