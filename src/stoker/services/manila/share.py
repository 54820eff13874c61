"""Shares, their access rules and their snapshots."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from stoker.base.values import Json, present, shaping
from stoker.cloud.errors import Refused
from stoker.cloud.service import Call
from stoker.drivers.base import READY, Condition, Item, State
from stoker.drivers.collection import RestDriver
from stoker.drivers.hot_type import Expansion, Extra, ResourceType, same, with_name
from stoker.drivers.keyed import KeyedDriver
from stoker.drivers.lookup import Lookup
from stoker.drivers.marker import MARKER_KEY, OWNER_KEY
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.drivers.purge_rules import Delete, GoesWith
from stoker.schema.properties import Prop, at_least, flag, link, one_of, text_mapping
from stoker.services.manila.dialect import MANILA

_RULE = {
    "access_type": one_of("ip", "user", "cert", "cephx", required=True, doc="What `access_to` is."),
    "access_to": Prop(required=True, doc="Who gets access."),
    "access_level": one_of("ro", "rw", default="rw", doc="Whether they may write."),
}
_RECYCLE_BIN = "2.69"


def _condition(status: str) -> Condition:
    if status in ("deleting", "deferred_deleting"):
        return Condition(State.GOING, "Manila is deleting it")
    if status == "error_deleting":
        return Condition(
            State.STUCK, "it is in error_deleting, and an admin has to reset its state"
        )
    if status == "error":
        return Condition(State.BROKEN, "it is in error")
    is_usable = status in ("available", "inactive") or "error" in status
    return READY if is_usable else Condition(State.BUSY, f"it is {status}")


def _share(fields: Json, expansion: Expansion) -> Json:
    for rule in shaping(fields.pop("access_rules", [])):
        expansion.add_like("access_rule", rule, AccessRule.name, rule | {"share_id": expansion.id})
    return with_name({"description": ""} | fields, expansion)


class Share(RestDriver):
    name, path, key, service, list_suffix = "share", "/shares", "share", MANILA, "/detail"
    marker_field, pace = "metadata", 2.0
    holds_data = True
    rebuilt_when_broken = False
    passing_refusals = ()
    hot_types = (
        ResourceType(
            "OS::Manila::Share",
            {
                "name": Prop(doc="Its name."),
                "description": Prop(unset="", doc="Free text about it."),
                "share_protocol": one_of(
                    *("NFS", "CIFS", "GlusterFS", "HDFS", "CEPHFS"),
                    api="share_proto",
                    required=True,
                    fixed=True,
                    doc="How it is mounted.",
                ),
                "size": at_least(
                    1,
                    required=True,
                    samples=[2, 3],
                    untested="it cannot shrink",
                    doc="Its size, in GB. It grows in place.",
                ),
                "snapshot": Prop(
                    api="snapshot_id",
                    names="share snapshot",
                    fixed=True,
                    untested="no type makes one",
                    doc="The snapshot that it starts from.",
                ),
                "share_network": link(
                    "share network",
                    api="share_network_id",
                    fixed=True,
                    untested="it needs a type with share servers",
                    doc="The share network that it is served on.",
                ),
                "share_type": link("share type", fixed=True, doc="Its type."),
                "is_public": flag(
                    False, untested="only an admin may", doc="Whether all projects see it."
                ),
                "metadata": Prop(text_mapping, default={}, doc="Keys and values."),
                "access_rules": Prop(
                    items=Prop(keys=_RULE),
                    samples=[
                        [
                            {"access_type": "ip", "access_to": f"192.0.2.{n}", "access_level": "ro"}
                            for n in some
                        ]
                        for some in ((1, 2), (2, 3))
                    ],
                    doc="Who may mount it.",
                ),
            },
            same(
                "availability_zone", "host", "share_server_id", "created_at", "status", "project_id"
            )
            | {"export_locations": Extra()},
            _share,
            doc="A shared file system.",
            example={"share_protocol": "NFS", "size": 1},
            attribute_docs={"export_locations": "The paths at which it can be mounted."},
            can_be_external=True,
        ),
    )
    lookup = Lookup(("manila.share",))
    purge = Delete()

    def condition(self, seen: Json) -> Condition:
        return _condition(seen["status"])

    async def owned(self) -> list[Json]:
        """An ordinary list leaves out the recycle bin, whose shares still hold their quota."""
        found, query = await super().owned(), {**self.project_query(), "is_soft_deleted": "true"}
        with suppress(Refused):  # An older Manila has none.
            path = self.path + self.list_suffix
            binned = await self.cloud.collect(MANILA, path, "shares", query, _RECYCLE_BIN)
            found += [each for each in binned if self.is_owned(each) and each["is_soft_deleted"]]
        return found

    def changes(self, item: Item, wanted: Json) -> Json:
        """One that was grown by hand is left so, since shrinking could lose data."""
        found = super().changes(
            replace(item, seen=item.seen | {"description": item.seen["description"] or ""}), wanted
        )
        if wanted["size"] < item.seen["size"] and wanted["size"] >= item.fields.get("size", 0):
            found.pop("size")
        return found

    async def update(self, item: Item, changes: Json) -> None:
        names = {
            "name": "display_name",
            "description": "display_description",
            "is_public": "is_public",
        }
        if fields := {names[name]: changes[name] for name in changes.keys() & names.keys()}:
            await super().update(item, fields)
        await self.update_metadata(item, changes.get("metadata", {}))
        if size := changes.get("size"):
            action = {"extend" if size > item.seen["size"] else "shrink": {"new_size": size}}
            await self.cloud.send(self.call("POST", item.id, "/action", action))

    async def mark(self, item: Item) -> None:
        await self.update_metadata(item, item.marker.in_metadata(None))

    async def unmark(self, item: Item) -> None:
        keys = item.seen["metadata"].keys() & {MARKER_KEY, OWNER_KEY}
        await self.update_metadata(item, dict.fromkeys(sorted(keys)))

    async def extra(self, item: Item, name: str) -> Any:
        reply = await self.cloud.get(self.call("GET", item.id, "/export_locations"))
        return [each["path"] for each in reply["export_locations"] if not each.get("is_admin_only")]

    async def delete(self, item: Item) -> None:
        query = present({"share_group_id": item.seen.get("share_group_id")})
        await self.cloud.send(replace(self.call("DELETE", item.id), query=query))

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        """Manila answers 403 to a delete that a snapshot blocks."""
        driver = self.peer(Snapshot.name, Snapshot)
        snapshots = await driver.listing(driver.project_query())
        return [
            [
                Obstacle.about(
                    each,
                    Nature.FOREIGN,
                    driver.name,
                    relation="is a snapshot of the share",
                    command=openstack("share snapshot delete", each["id"]),
                    remedy=Remedy.deleting(driver.call("DELETE", each["id"])),
                    leaving=each["status"] == "deleting",
                )
                for each in snapshots
                if each["share_id"] == item.id
            ]
            for item in items
        ]

    async def additions(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        driver = self.peer(AccessRule.name, AccessRule)
        return [
            [
                Obstacle(
                    Nature.PART,
                    driver.name,
                    rule["id"],
                    "gives access to the share",
                    openstack("share access delete", item.id, rule["id"]),
                    Remedy.deleting(driver.denial(item.id, rule["id"])),
                    name=rule["access_to"],
                    prop="access_rules",
                    made_by=(self.ref(driver.name, driver.id_of(rule | {"share_id": item.id})),),
                )
                for rule in await driver.on(item.id)
            ]
            for item in items
        ]


class AccessRule(KeyedDriver):
    name, service, cli = "share access rule", MANILA, "share access"
    key_fields = ("share_id", "access_type", "access_to")
    fixed = (*key_fields, "access_level")
    links = {"share_id": "share"}
    synchronous = False
    purge = GoesWith("share")

    async def on(self, share_id: str) -> list[Json]:
        query = {"share_id": share_id}
        return await self.cloud.collect(MANILA, "/share-access-rules", "access_list", query)

    async def look(self, fields: Json) -> Json | None:
        if not await self.peer("share", Share).one(fields["share_id"]):
            return None
        own = (
            each
            for each in await self.on(fields["share_id"])
            if self.id_of(fields | each) == self.id_of(fields)
        )
        return next(
            ({k: e[k] for k in (*_RULE, "state")} | {"rule_id": e["id"]} for e in own), None
        )

    def condition(self, seen: Json) -> Condition:
        state = {"active": State.READY, "error": State.BROKEN}.get(seen["state"], State.BUSY)
        return Condition(
            State.GOING if "deny" in seen["state"] else state, f"it is {seen['state']}"
        )

    async def put(self, fields: Json) -> None:
        action = {"allow_access": {name: fields[name] for name in _RULE}}
        await self.cloud.send(
            self.request("POST", "shares", fields["share_id"], "action", body=action)
        )

    def denial(self, share_id: str, rule_id: str) -> Call:
        action = {"deny_access": {"access_id": rule_id}}
        return self.request("POST", "shares", share_id, "action", body=action)

    async def delete(self, item: Item) -> None:
        await self.cloud.send(self.denial(item.fields["share_id"], item.seen["rule_id"]))


class Snapshot(RestDriver):
    name, path, key, service = "share snapshot", "/snapshots", "snapshot", MANILA
    list_suffix, holds_data = "/detail", True
    links = {"share_id": "share"}
    lookup = Lookup(("manila.share_snapshot",))
    purge = Delete()

    def condition(self, seen: Json) -> Condition:
        return _condition(seen["status"])
