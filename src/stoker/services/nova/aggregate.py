"""Host aggregates."""

from collections.abc import Sequence
from dataclasses import replace

from stoker.base.values import Json, present
from stoker.cloud.errors import Refused
from stoker.cloud.service import Call, Query
from stoker.drivers.base import Item
from stoker.drivers.compare import merge_tags
from stoker.drivers.hot_type import ResourceType
from stoker.drivers.marker import Marker
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.drivers.purge_rules import NotPurged
from stoker.schema.properties import TEXT, Prop, text_mapping
from stoker.services.cinder.metadata import added_keys
from stoker.services.nova.base import ImmediateDriver


class Aggregate(ImmediateDriver):
    """Its create has no room for a marker, so it is found by its name, which is unique."""

    name, path, key = "aggregate", "/os-aggregates", "aggregate"
    passing_refusals = ()
    has_natural_key = True
    hot_types = (
        ResourceType(
            "OS::Nova::HostAggregate",
            {
                "name": Prop(required=True, doc="Its name, which is unique in the cloud."),
                "availability_zone": Prop(
                    doc="The zone that its hosts form. Dropping it replaces the aggregate."
                ),
                "hosts": Prop(
                    items=TEXT,
                    untested="the lab's hosts are shared with other tests",
                    doc="The names of its compute hosts.",
                ),
                "metadata": Prop(text_mapping, unset={}, doc="Keys and values for the scheduler."),
            },
            doc="A group of compute hosts. Only an admin can create one.",
            example={"name": "example"},
            is_for_admins=True,
        ),
    )
    purge = NotPurged("it belongs to the whole cloud")

    def claims(self, fields: Json) -> set[str]:
        return {f"aggregate:{fields['name']}"}

    def forcing(self, sent: Json, wanted: Json) -> list[str]:
        """Nova renames a zone, but takes none away."""
        name = "availability_zone"
        return [name] if sent.get(name) and not wanted.get(name) else []

    def body(self, item: Item) -> Json:
        return present({name: item.fields.get(name) for name in ("name", "availability_zone")})

    async def listing(self, query: Query) -> list[Json]:
        return [each | {"id": str(each["id"])} for each in await super().listing(query)]

    async def one(self, object_id: str, path: str = "") -> Json | None:
        found = await super().one(object_id, path)
        return found and found | {"id": object_id}

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        listed = await self.listing({})
        return [[each for each in listed if each["name"] == item.fields["name"]] for item in items]

    async def survey(self) -> list[Marker]:
        return []

    def changes(self, item: Item, wanted: Json) -> Json:
        found = super().changes(item, {k: v for k, v in wanted.items() if k != "hosts"})
        hosts = merge_tags(*(each.get("hosts", []) for each in (item.seen, item.fields, wanted)))
        return found | ({"hosts": hosts} if set(hosts) != set(item.seen["hosts"]) else {})

    async def update(self, item: Item, changes: Json) -> None:
        if "name" in changes:
            await super().update(item, {"name": changes["name"]})
        zone = {name: changes[name] for name in changes.keys() & {"availability_zone"}}
        if metadata := changes.get("metadata", {}) | zone:
            await self._act(item, "set_metadata", {"metadata": metadata})
        if "hosts" in changes:
            await self._set_hosts(item, changes["hosts"])

    async def delete(self, item: Item) -> None:
        await self._set_hosts(item, [])
        await super().delete(item)

    async def _set_hosts(self, item: Item, hosts: list[str]) -> None:
        refusals = []
        for host in sorted(set(hosts) ^ set(item.seen["hosts"])):
            try:
                await self._act(
                    item, "add_host" if host in hosts else "remove_host", {"host": host}
                )
            except Refused as refusal:  # One host must not hold up the others.
                refusals.append(refusal)
        if refusals:
            raise refusals[0]

    async def additions(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        return [[*self._added_hosts(item), *self._added_keys(item)] for item in items]

    def _added_hosts(self, item: Item) -> list[Obstacle]:
        return [
            Obstacle(
                Nature.LINK,
                "member host",
                host,
                "is in the aggregate",
                openstack("aggregate remove host", item.id, host),
                Remedy.cutting("take it out", self._action(item, "remove_host", {"host": host})),
                prop="hosts",
            )
            for host in item.seen["hosts"]
            if host not in item.fields.get("hosts", [])
        ]

    def _added_keys(self, item: Item) -> list[Obstacle]:
        def unset(key: str) -> Remedy:
            return Remedy.deleting(self._action(item, "set_metadata", {"metadata": {key: None}}))

        added = added_keys(self, item, ["availability_zone"])
        return [replace(each, remedy=unset(each.id)) for each in added]

    def _action(self, item: Item, action: str, details: Json) -> Call:
        return self.call("POST", item.id, "/action", {action: details})

    async def _act(self, item: Item, action: str, details: Json) -> None:
        await self.cloud.send(self._action(item, action, details))
