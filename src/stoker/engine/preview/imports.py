"""Takes the objects that a plan imports into its edits, while that plan is predicted."""

from stoker.base.errors import BadInput
from stoker.base.paths import parent_of
from stoker.cloud.errors import CloudError
from stoker.drivers.base import Located, State
from stoker.drivers.records import External, Record
from stoker.engine.model.plan import DesiredResource
from stoker.engine.preview.existing import Existing
from stoker.engine.preview.forecast import Forecast
from stoker.store.records import Entry, Phase


class Imports:
    """A resource imports what its hint names, or the object that was external at its path."""

    def __init__(self, forecast: Forecast) -> None:
        self._forecast = forecast
        self._ledger = forecast.ledger
        self._edits = forecast.plan.edits
        self._existing = Existing(forecast.ledger, forecast.gateway)
        self._desired: dict[str, DesiredResource] = {}
        self._ids = {entry.id for entry in self._edits.added}

    def __contains__(self, entry: Entry) -> bool:
        return entry.id in self._ids

    def expect(self, desired_resources: list[DesiredResource]) -> None:
        self._desired |= {desired.path: desired for desired in desired_resources}

    def external_at(self, desired: DesiredResource) -> Entry | None:
        records = (e for e in self._ledger.at(desired.path) if e.kind == External.name)
        return next((e for e in records if e.fields.get("kind") == desired.kind), None)

    def _source(self, desired: DesiredResource) -> str:
        """What it is to import. That is nothing once it has had an object of its own."""
        own = (e for e in self._ledger.at(desired.path) if e.kind == desired.kind and e not in self)
        if any(entry.phase in (Phase.LIVE, Phase.UNANSWERED) for entry in own):
            return ""
        external = self.external_at(desired)
        return desired.imports or (str(external.seen["id"]) if external and external.seen else "")

    async def take(self, desired: DesiredResource) -> None:
        main = desired if desired.label else self._desired.get(parent_of(desired.path), desired)
        is_taken = any(entry in self for entry in self._ledger.at(desired.path))
        if isinstance(self._ledger.drivers[desired.kind], Record) or is_taken:
            return
        if not (source := self._source(main)) or (desired is not main and self._has_own(desired)):
            return
        try:
            if found := await self._find(desired, main, source):
                await self._record(desired, found)
            elif desired is main:
                raise BadInput(f"this project has no such {desired.kind}")
        except (BadInput, CloudError) as error:
            raise self.refusal(main, source, str(error)) from error

    def _has_own(self, helper: DesiredResource) -> bool:
        return any(entry.cloud_id for entry in self._ledger.at(helper.path))

    def refusal(self, desired: DesiredResource, source: str, why: str) -> BadInput:
        return BadInput(self._ledger.mask(f"{desired.origin}: cannot import {source}: {why}"))

    async def _find(
        self, desired: DesiredResource, main: DesiredResource, source: str
    ) -> Located | None:
        if not self._existing.has_own_id(desired):
            return await self._existing.by_natural_key(desired)
        found = await self._existing.by_id(main, source)
        if desired is main or not found:
            return found
        hinted = {each.imports for each in self._desired.values()}
        return await self._existing.helper(desired, main, found.seen["id"], hinted)

    async def _record(self, desired: DesiredResource, found: Located) -> None:
        ledger, driver = self._ledger, self._ledger.drivers[desired.kind]
        # The planned entry of an earlier apply that failed before its create gives way.
        self._edits.retired.update(entry.id for entry in ledger.at(desired.path))
        for earlier in ledger.at(desired.path):
            earlier.retired = True
        entry = ledger.add(desired.path, desired.kind, desired.label)
        await self._existing.fill(entry, desired, found)
        if whose := self._existing.other_owner(entry):
            raise BadInput(whose)
        if (condition := driver.condition(entry.seen)).state is not State.READY:
            raise BadInput(condition.reason)
        entry.needs_marker, entry.revision = True, ledger.owner.revision + 1
        self._edits.added.append(entry)
        self._ids.add(entry.id)
        self._forecast.include(entry)
