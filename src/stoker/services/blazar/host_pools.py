"""What leases are made of, in the names that Blazar's scheduler filter reads."""

import re
from collections.abc import Sequence
from contextlib import suppress

from stoker.base.values import Json
from stoker.cloud.errors import CloudError
from stoker.drivers.base import Driver, Impeded, Item, Reading
from stoker.drivers.collection import RestDriver
from stoker.drivers.obstacle import Obstacle
from stoker.services.nova.aggregate import Aggregate
from stoker.services.nova.dialect import NOVA
from stoker.services.nova.hosts import server_on_host, servers_on
from stoker.services.nova.server import Server
from stoker.services.nova.server_image import ServerImage

FREE_POOL = "freepool"
ZONE_PREFIX = "blazar_"
LESSEE, STOKERS = "blazar:owner", "stoker:owner"
_GUEST = re.compile(r"[0-9a-f]{32}")  # The filter also admits a project whose id is a key.


class HostPool(Aggregate):
    """The free pool, or a reservation's aggregate. Hosts come and go by their placements.

    Its own field `strays` lists hosts that are nobody's, and were put into it by hand.
    """

    name, cli = "host pool", "aggregate"
    adopts = expendable = True

    def changes(self, item: Item, wanted: Json) -> Json:
        seen = item.seen
        hosts = [host for host in seen["hosts"] if host not in wanted.get("strays", ())]
        found = super().changes(item, {k: v for k, v in wanted.items() if k != "strays"})
        if "metadata" in wanted and LESSEE not in wanted["metadata"]:
            ways_in = [key for key in seen["metadata"] if key == LESSEE or _GUEST.fullmatch(key)]
            if ways_in:
                found["metadata"] = found.get("metadata", {}) | dict.fromkeys(ways_in)
        return found | ({"hosts": hosts} if hosts != seen["hosts"] else {})

    async def delete(self, item: Item) -> None:
        """Nova refuses if a host is in it. One that was just taken out would be open to all."""
        await self.cloud.send(self.call("DELETE", item.id))


class Placement(Driver):
    """Which pools a host is in. Its id is the host's name.

    Its fields: the `host`; the ids of the `free` pool, of the `pool` to be in (if any), and of
    those to `leave`; and whether it `must_be_empty` to move.
    """

    name, service = "placement", NOVA
    has_natural_key = adopts = synchronous = expendable = True
    passing_refusals = ()

    async def _look(self, hosts: Sequence[str]) -> list[Json]:
        pools = await self.peer(HostPool.name, HostPool).listing({})
        return [
            {"id": host, "pools": {p["id"]: p["name"] for p in pools if host in p["hosts"]}}
            for host in hosts
        ]

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        return [[seen] for seen in await self._look([item.fields["host"] for item in items])]

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        return list(await self._look([item.id for item in items]))

    def changes(self, item: Item, wanted: Json) -> Json:
        """The next move. A host has one zone, and in no pool it would be open to everyone."""
        pools, free, goal = item.seen["pools"], wanted["free"], wanted["pool"]
        leaving = [each for each in wanted["leave"] if each in pools]
        if goal and goal not in pools and free not in pools:
            pool, joins = free, True
        elif leaving:
            pool, joins = leaving[0], False
        elif goal and goal not in pools:
            pool, joins = goal, True
        elif goal != free and free in pools:
            pool, joins = free, False
        else:
            return {}
        checks = wanted["must_be_empty"] and (joins or pool != free)
        return {f"its membership of aggregate {pool}": (pool, joins, checks)}

    async def update(self, item: Item, changes: Json) -> None:
        ((pool, joins, checks),) = changes.values()
        if checks and (servers := await servers_on(self.cloud, item.id)):
            raise Impeded(*map(server_on_host, servers))
        body = {"add_host" if joins else "remove_host": {"host": item.id}}
        try:
            await self.cloud.send(
                self.peer(HostPool.name, HostPool).call("POST", pool, "/action", body)
            )
        except CloudError as error:
            # Nova has one 404 for a missing aggregate, host or membership. Only a look can tell.
            with suppress(CloudError):
                if (pool in (await self._look([item.id]))[0]["pools"]) == joins:
                    return
            state = "added to" if joins else "removed from"
            name = item.seen["pools"].get(pool, pool)
            raise CloudError(f"it is not yet {state} aggregate {name}: {error}") from error


class LeasedServer(Server):
    """A server whose lease is over. It is another project's, and may be in one of its stacks."""

    name, cli = "leased server", "server"
    check_before_delete = False

    def in_project(self, found: Json) -> bool:
        return True

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        return self.ours(items, await RestDriver.confirm(self, [item.id for item in items], []))

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        """A lock would let a lessee keep the host. Volumes fare as their owner has flagged."""
        return [[] for _ in items]

    async def unmark(self, item: Item) -> None:
        pass


class LeaseImage(ServerImage):
    """The operator has it made, and then hands it to the project in its field `owner`."""

    name = "lease image"

    def in_project(self, found: Json) -> bool:
        return True

    def changes(self, item: Item, wanted: Json) -> Json:
        return {"owner": wanted["owner"]} if item.seen["owner"] != wanted["owner"] else {}

    async def update(self, item: Item, changes: Json) -> None:
        await self.patch(item, [{"op": "replace", "path": "/owner", "value": changes["owner"]}])
