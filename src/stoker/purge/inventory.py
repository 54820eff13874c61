"""Lists what a project holds, and protects whatever a failed listing could have kept."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from stoker.base.values import Json
from stoker.cloud.errors import CloudError, NoSuchService, NotOffered
from stoker.cloud.service import Service
from stoker.drivers.base import Driver
from stoker.drivers.collection import RestDriver
from stoker.drivers.description import Chosen, FoundObject
from stoker.drivers.purge_rules import Delete, keys_of
from stoker.engine.run.context import Context
from stoker.purge import owners, ties
from stoker.purge.candidates import LISTED, LISTED_AS, Candidate, Inventory, says_keep
from stoker.services.heat.dialect import HEAT

# Other names in the catalog for services that have drivers, and services that hold no objects.
_NOTHING_TO_PURGE = (
    *("volume", "volumev2", "volumev3", "block-store", "compute_legacy", "cloudformation"),
    *("identity", "placement", "metric", "share", "shared-file-system"),
)


async def take_inventory(context: Context, *, is_closed: bool) -> Inventory:
    """A project is closed if it is disabled or deleted."""
    return await _InventoryReader(context, is_closed=is_closed).read()


async def unlisted_parts(drivers: Mapping[str, Driver], chosen: Chosen) -> list[FoundObject]:
    """What is in or between the chosen objects, and is a resource of its own in a template."""

    async def parts(driver: Driver) -> list[FoundObject]:
        try:
            return await driver.parts_of(chosen)
        except NotOffered:
            if driver.is_optional:
                return []
            raise

    own = (driver for driver in drivers.values() if LISTED_AS.get(driver.name) == driver.name)
    return [part for some in await asyncio.gather(*map(parts, own)) for part in some]


class _InventoryReader:
    def __init__(self, context: Context, *, is_closed: bool) -> None:
        self._context = context
        self._drivers = context.drivers()
        self._is_closed = is_closed
        self._inventory = Inventory()

    async def read(self) -> Inventory:
        inventory, drivers = self._inventory, self._drivers
        # The listings end in any order, but a plan should not depend on that.
        listings = await asyncio.gather(*map(self._list, LISTED))
        for kind, listed in zip(LISTED, listings, strict=True):
            for found in listed:
                self._add(kind, found)
        await self._add_recorded()
        for kind, rule in LISTED.items():
            if isinstance(rule, Delete) and rule.has_unlisted:
                await self._add_unlisted(kind, rule)
        ties.add_ties(inventory, drivers)
        with self._reading("stack", HEAT):
            await owners.add_heat_stacks(self._context, inventory)
        owners.add_own(self._context, inventory)
        self._protect_from_gaps()
        covered = {drivers[k].service.catalog_type for k in LISTED if self._is_in_reach(k)}
        covered |= {HEAT.catalog_type, *_NOTHING_TO_PURGE}
        catalog = self._context.cloud.identity.catalog_types
        inventory.uncovered = [each for each in catalog if each not in covered]
        return inventory

    @contextmanager
    def _reading(self, kind: str, service: Service) -> Iterator[None]:
        """An absent service or extension holds nothing. One that fails may hold anything."""
        try:
            yield
        except NoSuchService:
            pass
        except CloudError as error:
            is_optional = kind in LISTED and self._drivers[kind].is_optional
            if not (is_optional and isinstance(error, NotOffered)):
                self._inventory.unreachable.setdefault(service.name, str(error))
                self._inventory.unread_kinds.add(kind)

    def _is_in_reach(self, kind: str) -> bool:
        return self._drivers[kind].service.lets_admins_act or not self._context.cloud.is_acting

    async def _list(self, kind: str) -> list[Json]:
        with self._reading(kind, self._drivers[kind].service):
            return await self._drivers[kind].owned() if self._is_in_reach(kind) else []
        return []

    def _add(self, kind: str, found: Json) -> None:
        candidate, rule = Candidate.of(kind, found), LISTED[kind]
        self._inventory.add(candidate)
        if not isinstance(rule, Delete):
            candidate.is_part = True
            return
        is_recreated = rule.is_recreated(found) and not self._is_closed
        candidate.is_part = rule.is_managed(found) or is_recreated
        candidate.protection = candidate.protection or rule.unless(found)
        for part in found.get(rule.parts) or []:
            self._inventory.containers[part["id"]] = candidate.id
            if says_keep(part) and not candidate.protection:
                candidate.protection = f"its part {part.get('name') or part['id']} is tagged keep"

    async def _add_recorded(self) -> None:
        """A list that lags may lack a stack's new object, which its delete would still destroy."""
        inventory, cloud = self._inventory, self._context.cloud
        for kind, rule in LISTED.items():
            if isinstance(rule, Delete) and isinstance(self._drivers[kind], RestDriver):
                recorded = self._context.store.live_ids(
                    cloud.project_id, cloud.identity.region, kind
                )
                ids = [each for each in recorded if not inventory.get(kind, each)]
                if ids and kind not in inventory.unread_kinds:
                    await self._add_by_id(kind, ids)

    async def _add_by_id(self, kind: str, ids: list[str]) -> None:
        driver = self._drivers[kind].peer(kind, RestDriver)
        with self._reading(kind, driver.service):
            there = filter(None, (await driver.fetch(ids)).values())
            for found in await driver.with_parts(list(filter(driver.is_owned, there))):
                self._add(kind, found)

    async def _add_unlisted(self, kind: str, rule: Delete) -> None:
        """Read by id those that other objects refer to, such as a soft-deleted server."""
        inventory = self._inventory
        if kind in inventory.unread_kinds:
            return
        ids = {
            str(key)
            for tie in rule.ties
            if tie.own == "id"
            for other in inventory.of(tie.kind)
            for key in keys_of(tie.their, other.seen)
            if not inventory.get(kind, str(key))
        }
        await self._add_by_id(kind, sorted(ids))

    def _protect_from_gaps(self) -> None:
        """Any object that was not listed may be tagged keep, or be needed by one that is."""
        for kind in sorted(self._inventory.unread_kinds):
            for each in self._inventory.candidates:
                # A stack of Heat's can hold an object of any kind.
                is_at_risk = kind not in LISTED or ties.could_keep(self._drivers[kind], each)
                if is_at_risk and not each.protection:
                    each.protection = f"it may be needed by a {kind} that could not be listed"
