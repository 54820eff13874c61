"""What Nova has beside servers: key pairs, server groups, flavors and host aggregates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from stoker.cloud.client import Call, Query
from stoker.cloud.errors import Refused
from stoker.cloud.services import NOVA
from stoker.kinds.base import Item, Reading
from stoker.kinds.collection import Listed
from stoker.kinds.compare import merge_tags, metadata_changes
from stoker.kinds.marker import Marker
from stoker.kinds.obstacle import Nature, Obstacle, openstack
from stoker.kinds.server import TASK
from stoker.values import Json, present


class _Immediate(Listed):
    service = NOVA
    synchronous = True


class KeyPair(_Immediate):
    """Its id is its name. It has no room for a marker, so it is known by its name and key.

    It belongs to a user, not to the project, and other members can neither see nor delete it.
    """

    name, path, key, cli = "key pair", "/os-keypairs", "keypair", "keypair"
    fixed = ("name", "public_key", "type", "user_id")
    passing_refusals = ()
    natural = perilous = True

    def claims(self, fields: Json) -> set[str]:
        return {f"key pair:{fields.get('user_id', '')}:{fields['name']}"}

    def _call(self, method: str, name: str, user: str | None) -> Call:
        return replace(self.call(method, name), query=present({"user_id": user}))

    async def one(self, object_id: str, path: str = "", user: str | None = None) -> Json | None:
        try:
            reply = await self.cloud.get(self._call("GET", object_id, user))
        except Refused as error:
            if error.says_gone(object_id):
                return None
            raise
        found: Json = reply["keypair"] | {"id": object_id}
        return found

    async def _ours(self, item: Item) -> Json | None:
        user = item.seen.get("user_id") or item.fields.get("user_id")
        try:
            found = await self.one(item.fields["name"], user=user)
        except Refused as error:
            if error.status == 403 and item.seen:
                return item.seen | {"out_of_reach": True}
            raise
        return found if found and found["public_key"] == item.fields["public_key"] else None

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        return [await self._ours(item) for item in items]

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        return [[found] if (found := await self._ours(item)) else [] for item in items]

    async def survey(self) -> list[Marker]:
        return []

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        reply = await self.cloud.send(Call(NOVA, "POST", self.path, {"keypair": item.fields}))
        return [item.fields["name"] if "keypair" in reply else ""]

    async def delete(self, item: Item) -> None:
        await self.cloud.send(self._call("DELETE", item.id, item.seen["user_id"]))

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        relation = "owns the key pair: have them or an admin run this delete, or pass --keep"
        return [
            [Obstacle(Nature.FOREIGN, "user", user, relation, openstack("user show", user))]
            * item.seen.get("out_of_reach", False)
            for item in items
            for user in [item.seen["user_id"]]
        ]


class ServerGroup(_Immediate):
    """It has neither tags nor a description, and cannot be renamed: its name keeps the marker."""

    name, path, key = "server group", "/os-server-groups", "server_group"
    read_microversion = "2.64"
    fixed = ("name", "policy", "rules")
    perilous = True  # Its members would no longer be kept together or apart.

    def project_query(self) -> Query:
        return {"all_projects": "True"} if self.cloud.is_acting else {}

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        group = item.fields | {"name": item.marker.in_description(item.fields["name"])}
        return await self.post(self.path, {self.key: group}, self.read_microversion)

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        ids = [member for item in items for member in item.seen["members"]]
        servers = await self.peer("server", Listed).fetch(ids)
        return [
            [
                Obstacle.about(
                    server,
                    Nature.FOREIGN,
                    "server",
                    relation="is in the server group",
                    command=openstack("server delete", server["id"]),
                    leaving=server.get(TASK) == "deleting",
                )
                for server in filter(None, map(servers.get, item.seen["members"]))
            ]
            for item in items
        ]


class Flavor(_Immediate):
    """Its own field `projects` lists those that may use it, if it is not public."""

    name, path, key = "flavor", "/flavors", "flavor"
    list_suffix = "/detail"
    read_microversion = "2.61"
    fixed = (
        *("id", "name", "ram", "vcpus", "disk", "swap", "rxtx_factor"),
        *("OS-FLV-EXT-DATA:ephemeral", "os-flavor-access:is_public"),
    )
    passing_refusals = ()

    def project_query(self) -> Query:
        return {"is_public": "None"}

    def claims(self, fields: Json) -> set[str]:
        return {f"flavor {name}:{fields[name]}" for name in ("id", "name") if name in fields}

    def body(self, item: Item) -> Json:
        fields = {name: value for name, value in item.fields.items() if name in self.fixed}
        return fields | {"description": item.marker.in_description(None)}

    async def one(self, object_id: str, path: str = "") -> Json | None:
        self._gone.discard(object_id)  # Users choose these ids, so one can come back.
        return await super().one(object_id, path)

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        readings = await super().read(items)
        for flavor in readings:
            if isinstance(flavor, dict) and not flavor["os-flavor-access:is_public"]:
                reply = await self.cloud.get(self.call("GET", flavor["id"], "/os-flavor-access"))
                flavor["projects"] = [each["tenant_id"] for each in reply["flavor_access"]]
        # For the same reason, the id alone does not make it the one that we made.
        return [
            None
            if isinstance(flavor, dict) and Marker.on(flavor) != item.marker and "id" in item.fields
            else flavor
            for item, flavor in zip(items, readings, strict=True)
        ]

    def changes(self, item: Item, wanted: Json) -> Json:
        live, sent = item.seen, item.fields
        specs = metadata_changes(*(each.get("extra_specs", {}) for each in (live, sent, wanted)))
        projects = merge_tags(*(each.get("projects", []) for each in (live, sent, wanted)))
        found: Json = {"extra_specs": specs} if specs else {}
        return found | (
            {"projects": projects} if set(projects) != set(live.get("projects", [])) else {}
        )

    async def update(self, item: Item, changes: Json) -> None:
        await self.update_metadata(
            item, changes.get("extra_specs", {}), "os-extra_specs", "extra_specs"
        )
        before = set(item.seen.get("projects", []))
        for project in sorted(before ^ set(changes.get("projects", before))):
            action = "removeTenantAccess" if project in before else "addTenantAccess"
            await self.cloud.send(
                self.call("POST", item.id, "/action", {action: {"tenant": project}})
            )

    async def unmark(self, item: Item) -> None:
        await super().update(item, {"description": None})


class Aggregate(_Immediate):
    """A create takes no marker, but no two have one name."""

    name, path, key = "aggregate", "/os-aggregates", "aggregate"
    defaults: ClassVar[dict[str, Any]] = {"metadata": {}}
    passing_refusals = ()
    natural = True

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

    async def _act(self, item: Item, action: str, details: Json) -> None:
        await self.cloud.send(self.call("POST", item.id, "/action", {action: details}))
