"""Makes entries for objects that exist already: for an import, an adoption or a recovery."""

from collections.abc import Collection

from stoker.base.errors import BadInput
from stoker.base.status import COMPLETE, Status
from stoker.base.values import Json, Named, is_known, leaves
from stoker.drivers.base import Driver, Located
from stoker.drivers.collection import RestDriver
from stoker.drivers.compare import covers
from stoker.drivers.lookup import NotFound
from stoker.drivers.marker import Marker
from stoker.drivers.registry import LOOKUPS
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.plan import DesiredResource
from stoker.engine.run.gateway import Gateway, pinned_id
from stoker.store.records import Entry, Phase, Progress


class Existing:
    """Finds the objects of desired resources. It writes nothing to the cloud or the store."""

    def __init__(self, ledger: Ledger, gateway: Gateway) -> None:
        self._ledger = ledger
        self._gateway = gateway

    def _driver(self, desired: DesiredResource) -> Driver:
        return self._ledger.drivers[desired.kind]

    def has_own_id(self, desired: DesiredResource) -> bool:
        """Otherwise it is found by what it joins."""
        driver = self._driver(desired)
        return not driver.has_natural_key or bool(desired.label and isinstance(driver, RestDriver))

    async def by_id(self, desired: DesiredResource, given: str) -> Located | None:
        """An object of this project. It may be given by name, if its kind can be looked up."""
        driver = self._driver(desired)
        if desired.kind in LOOKUPS:
            given = await self._gateway.directory.id_of(Named(desired.kind, given))
        return (await driver.locate([given])).get(given)

    async def by_natural_key(self, desired: DesiredResource) -> Located | None:
        driver = self._driver(desired)
        fields, _ = await self._gateway.resolve(desired.fields(), driver, {})
        return (await driver.locate_by([fields]))[0] if is_known(fields) else None

    async def helper(
        self, desired: DesiredResource, main: DesiredResource, main_id: str, taken: Collection[str]
    ) -> Located | None:
        """The oldest of the main object's helpers that fits, and that nothing else has or names."""
        driver = self._driver(desired)
        wanted, _ = await self._gateway.resolve(desired.fields(), driver, {})
        names = {leaf.name for leaf in leaves(main.draft) if isinstance(leaf, Named)}
        compared = {k: v for k, v in wanted.items() if k in (*driver.fixed, "size")}
        found = await self._driver(main).helpers_of(main_id, desired.kind)
        for each in sorted(found, key=lambda each: each["created_at"]):
            is_free = not (each["id"] in taken or self._ledger.with_id(desired.kind, each["id"]))
            if is_free and names.isdisjoint((each["id"], each["name"])):
                addresses = wanted.get("fixed_ips", [])
                has_all = all(any(covers(a, b) for a in each["fixed_ips"]) for b in addresses)
                # A volume need not say any longer which image it was made from.
                live = {"imageRef": compared.get("imageRef")} | driver.as_fields(each)
                if has_all and covers(live, compared):
                    return Located(each, {})
        return None

    async def wanted(self, desired: DesiredResource, seen: Json) -> tuple[Json, dict[str, str]]:
        """The desired fields with ids for names, as they apply to this object, and those ids."""
        driver, fields = self._driver(desired), desired.fields()
        live = driver.as_fields(seen)
        pinned: dict[str, str] = {}
        for name, value in fields.items():
            if isinstance(value, Named) and (own := live.get(name)):
                is_pinned = pinned_id(driver, name, value, {value.key: own})
                # An image that the object was made from may have been deleted and uploaded again.
                is_lost = LOOKUPS[value.kind].is_pinned and await self._is_gone(value.kind, own)
                pinned |= {value.key: own} if is_pinned and (value.name == own or is_lost) else {}
        return await self._gateway.resolve(fields, driver, pinned)

    async def _is_gone(self, kind: str, object_id: str) -> bool:
        try:
            await self._gateway.directory.object(Named(kind, object_id))
        except NotFound:
            return True
        return False

    async def fill(self, entry: Entry, desired: DesiredResource, found: Located) -> None:
        """Record the object in a new entry, with the fields that would have made it."""
        driver = self._driver(desired)
        wanted, entry.names = await self.wanted(desired, found.seen)
        entry.cloud_id, entry.seen = str(found.seen["id"]), found.seen
        entry.fields = driver.fields_as_found(found.seen, wanted) | found.fields
        if not (seen := await self._gateway.read(entry)):
            raise BadInput(f"{desired.kind} {entry.cloud_id} has just gone")
        entry.fields = driver.fields_as_found(seen, wanted) | found.fields
        is_as_wanted = wanted.get("name") == seen.get("name")
        if "name" in wanted and "name" in (live := driver.as_fields(seen)) and not is_as_wanted:
            entry.fields["name"] = live["name"]
        mark_complete(entry, desired)
        self._ledger.save(entry)

    def other_owner(self, entry: Entry) -> str:
        """Who else has the entry's object, or nothing."""
        ledger, driver = self._ledger, self._ledger.driver(entry)
        ref, marker = ledger.ref(entry), Marker.on(entry.seen)
        for twin in ledger.with_ref(ref) if entry.label and not driver.shareable else ():
            if twin is not entry and twin.phase is Phase.LIVE:
                return f"this stack has it at {twin.path}"
        if ledger.recorded_by_others(ref):
            other = marker and ledger.owner_of(marker)
            whose = f"{other.sort} {other.name!r}" if other else "another stack or cluster"
            return f"it belongs to {whose}"
        # A marker that this state knows may be a copy, or be left on an object that was let go.
        if marker and not (driver.expendable or ledger.knows_owner(marker)):
            return f"it is marked for a stack or cluster of another state ({marker.owner})"
        return ""


def mark_complete(entry: Entry, desired: DesiredResource) -> None:
    entry.phase, entry.proven = Phase.LIVE, True
    entry.status, entry.progress = Status.of("CREATE", COMPLETE), Progress.DONE
    desired.apply_policies_to(entry)
