"""Lists what a project holds. Each object's project is checked here, whatever was asked for."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from stoker.base.values import Json
from stoker.cloud.errors import CloudError, NoRoute, NoSuchService
from stoker.cloud.service import Service
from stoker.drivers.collection import RestDriver
from stoker.drivers.obstacle import project_of
from stoker.engine.run.context import Context
from stoker.purge import owners, ties
from stoker.purge.candidates import PURGED, Inventory, Thing, says_keep
from stoker.services.cinder.dialect import CINDER
from stoker.services.glance.image import Image
from stoker.services.heat.dialect import HEAT
from stoker.services.nova.dialect import NOVA
from stoker.services.octavia.dialect import OCTAVIA
from stoker.services.octavia.member import Member

# Those that we cover, under any of their names, and those that hold nothing of a project's.
_KNOWN_TYPES = (
    *(driver.service.catalog_type for driver in PURGED),
    HEAT.catalog_type,
    *("volume", "volumev2", "volumev3", "block-store", "compute_legacy", "cloudformation"),
    *("identity", "placement"),
)


class _Stocktaking:
    def __init__(self, context: Context, *, is_closed: bool) -> None:
        self._context = context
        self._cloud = context.cloud
        self._drivers = context.drivers()
        self._is_closed = is_closed
        self.inventory = Inventory()

    async def take(self) -> Inventory:
        inventory = self.inventory
        await asyncio.gather(
            *(self._ask(driver.service, partial(self._list, driver.name)) for driver in PURGED)
        )
        await self._ask(NOVA, self._find_soft_deleted)
        await self._ask(OCTAVIA, self._look_under_balancers)
        ties.tie(inventory, self._drivers)
        await self._ask(HEAT, partial(owners.add_heats, self._context, inventory))
        owners.add_stokers(self._context, inventory)
        types = self._cloud.identity.catalog_types
        inventory.uncovered = [each for each in types if each not in _KNOWN_TYPES]
        return inventory

    async def _ask(self, service: Service, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except NoSuchService:
            pass
        except CloudError as error:
            self.inventory.unreachable.setdefault(service.name, str(error))

    def _kind(self, name: str) -> RestDriver:
        return self._drivers[name].peer(name, RestDriver)

    def _is_ours(self, name: str, found: Json) -> bool:
        """Cinder tells only an admin whose a thing is, and lists no others to anyone else."""
        project = found.get("owner") if name == "image" else project_of(found)
        is_scoped = self._kind(name).service is CINDER and not self._cloud.is_acting
        return project == self._cloud.project_id or (project is None and is_scoped)

    def _add(self, name: str, found: Json) -> None:
        # Neutron makes the default group anew for as long as anyone uses the project.
        is_default = name == "security group" and found["name"] == "default"
        if self._is_ours(name, found) and (self._is_closed or not is_default):
            self.inventory.things[found["id"]] = Thing.of(name, found)

    async def _list(self, name: str) -> None:
        driver = self._kind(name)
        try:
            if isinstance(driver, Image):
                listed = await driver.every({"owner": self._cloud.project_id})
            else:
                listed = await driver.listing(driver.project_query())
        except NoRoute:
            if not driver.is_optional:
                raise
            listed = []
        for found in listed:
            self._add(name, found)

    async def _find_soft_deleted(self) -> None:
        """Lists hide them, but their ports and volumes give them away."""
        things = self.inventory.things
        held = {i for thing in things.values() for i in ties.servers_of(thing)} - things.keys()
        if NOVA.name not in self.inventory.unreachable:
            for server in filter(None, (await self._kind("server").fetch(sorted(held))).values()):
                self._add("server", server)

    async def _look_under_balancers(self) -> None:
        """What is under a balancer goes with it, so its `keep` tag keeps the whole."""
        balancers = {each.id: each for each in self.inventory.of("load balancer")}
        members = self._drivers["member"].peer("member", Member)
        for name in ("listener", "pool") if balancers else ():
            driver = self._kind(name)
            for child in await driver.listing(driver.project_query()):
                for thing in filter(None, (balancers.get(b["id"]) for b in child["loadbalancers"])):
                    below = await members.under(child["id"]) if child.get("members") else None
                    thing.parts |= {each["id"] for each in (child, *(below or []))}
                    thing.needs |= {each["subnet_id"] for each in below or [] if each["subnet_id"]}
                    if any(map(says_keep, [child, *(below or [])])):
                        thing.spared = thing.spared or f"its {name} {child['id']} is tagged keep"


async def take_inventory(context: Context, *, is_closed: bool) -> Inventory:
    """A project is closed if it is disabled or deleted."""
    return await _Stocktaking(context, is_closed=is_closed).take()
