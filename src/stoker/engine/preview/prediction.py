"""Compares a plan with the live cloud, to say what an apply would do. It writes nothing."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from stoker.base.errors import BadInput
from stoker.base.values import (
    UNKNOWN,
    Json,
    Named,
    NotKnownYet,
    is_known,
    leaves,
    map_leaves,
)
from stoker.cloud.errors import CloudError, NoSuchService
from stoker.drivers.base import Driver, Item, State
from stoker.drivers.marker import unmarked
from stoker.drivers.records import Record
from stoker.drivers.registry import LOOKUPS
from stoker.engine.model.plan import DesiredResource, Fact, Plan, in_order, is_under
from stoker.engine.model.preview import Action, Change, Preview
from stoker.engine.preview.forecast import VANISHED, Forecast
from stoker.engine.run.context import Context
from stoker.engine.run.gateway import pinned_id
from stoker.store.records import Entry, Owner, Phase

_NEW = Fact(UNKNOWN, UNKNOWN)
_UNSURE = "perhaps: it depends on values not yet known"


async def predict_apply(
    context: Context, owner: Owner, plan: Plan, *, wait_for_cloud: bool
) -> Preview:
    """It raises `BadInput` for what could not work, such as the name of a missing image."""
    async with _Prediction(context, owner, plan, wait_for_cloud=wait_for_cloud) as prediction:
        await prediction.make()
    return prediction.preview


class _Prediction(Forecast):
    def __init__(self, context: Context, owner: Owner, plan: Plan, *, wait_for_cloud: bool) -> None:
        super().__init__(context, context.ledger(owner, plan), plan, wait_for_cloud=wait_for_cloud)
        self._accounted: set[Entry] = set()
        self._own_names = {
            Named(desired.kind, str(desired.draft.get("name")))
            for desired in plan.desired_resources
        }
        self._unanswered: set[Named] = set()

    async def make(self) -> None:
        kinds = [
            self.ledger.drivers[name]
            for name in dict.fromkeys(w.kind for w in self.plan.desired_resources)
        ]
        kinds = [driver for driver in kinds if not isinstance(driver, Record)]
        try:
            for driver in kinds:
                self.context.cloud.route(driver.service)
        except NoSuchService as error:
            raise BadInput(str(error)) from error
        if self.ledger.owner.revision == 0:
            await self._look_for_namesakes(kinds)
        await self.look()
        await self._visit(self.plan.desired_resources)
        # A name that an object was made from need not last as long as that object.
        pinned = {key: cloud_id for e in self._accounted for key, cloud_id in e.names.items()}
        for named, origin in self.plan.lookups.items():
            await self._id_of(named, pinned.get(named.key), origin)
        await self.remove([entry for entry in self.entries if entry not in self._accounted])
        if self.problems:
            lines = (f"{origin}: {why}" if origin else why for why, origin in self.problems.items())
            raise BadInput(self.ledger.mask("\n".join(lines)))

    async def _look_for_namesakes(self, drivers: list[Driver]) -> None:
        ours, owner = self.ledger.marker(), self.ledger.owner
        surveys = await asyncio.gather(*(self.ask(driver.survey) for driver in drivers))
        markers = [marker for survey in surveys for marker in survey or []]
        if count := sum(m.name == ours.name and m.state != ours.state for m in markers):
            self.warn(
                f"{count} objects in this project are marked for a {owner.sort} called "
                f"{owner.name!r} in another state file. They will be left alone, and a second set "
                "made. If you meant that one, stop now and pass its file as --state"
            )

    async def _visit(self, desired_resources: list[DesiredResource]) -> None:
        for desired in in_order(desired_resources):
            if desired.unfold:
                await self._unfold(desired, desired.unfold)
            self.plan.facts[desired.path] = await self._predict(desired)

    async def _unfold(
        self, desired: DesiredResource, unfold: Callable[[], list[DesiredResource]]
    ) -> None:
        try:
            desired_resources = unfold()
        except NotKnownYet:
            inside = [
                e for e in self.entries if is_under(e.path, desired.scope) and e not in self.gone
            ]
            self._accounted.update(inside)
            for entry in inside:
                self.note(Action.REPLACE, entry, _UNSURE)
            if not inside:
                why = "what is in it depends on values not yet known"
                self.preview.changes.append(
                    Change(Action.CREATE, desired.scope, desired.kind, "", why)
                )
            return
        self._own_names |= {
            Named(each.kind, str(each.draft.get("name"))) for each in desired_resources
        }
        await self._visit(desired_resources)

    async def _predict(self, desired: DesiredResource) -> Fact:
        driver, entry = (
            self.ledger.drivers[desired.kind],
            self.ledger.current(desired.path, desired.kind),
        )
        if entry and self.was_seen(entry) and driver.condition(entry.seen).state is State.GOING:
            self.gone.add(entry)
        vanished = entry in self.gone
        if entry and (entry.phase is Phase.PLANNED or vanished):
            entry = None
        wanted = await self._resolve(desired, driver, entry.names if entry else {})
        if entry:
            self._accounted.add(entry)
            entry.retain, entry.snapshot = desired.retain, desired.snapshot
        elif self.is_listed(desired.kind, desired.label):
            shown = map_leaves(wanted, lambda x: x if is_known(x) else "?")
            why = VANISHED if vanished else self.ledger.mask(driver.summary(shown))
            self.preview.changes.append(
                Change(
                    Action.CREATE, desired.path, desired.kind, desired.label, why, drift=vanished
                )
            )
        if isinstance(driver, Record):
            return await self._predict_record(desired, driver, entry, wanted)
        if not entry or self._is_replaced(desired, entry, wanted):
            return _NEW
        if entry.phase is Phase.UNANSWERED:
            self.note(Action.CREATE, entry, "an earlier create may have landed")
            return _NEW
        changed = self._changed_fields(desired, entry, wanted)
        if changed:
            self._note_update(desired, entry, wanted, changed)
        if not entry.proven:
            return Fact(entry.cloud_id, UNKNOWN)
        following = [name for cause in changed for name in driver.derived.get(cause, ())]
        seen = unmarked(entry.seen) | dict.fromkeys([*changed, *following], UNKNOWN)
        seen |= {
            name: wanted[name]
            for name in changed
            if name in ("name", "description", "size") and name in wanted
        }
        for name in desired.extras:
            question = partial(driver.extra, self.ledger.item(entry), name)
            stands = not changed and name not in driver.extras_needing_write
            seen[name] = (await self.ask(question) if stands else None) or UNKNOWN
        return Fact(entry.cloud_id, seen)

    async def _predict_record(
        self, desired: DesiredResource, driver: Record, entry: Entry | None, wanted: Json
    ) -> Fact:
        listed = self.is_listed(desired.kind, desired.label)
        item = self.ledger.item(entry) if entry else Item("", self.ledger.marker(), {})
        if entry and driver.forcing(entry.fields, wanted):
            if listed:
                self._is_replaced(desired, entry, wanted)
        elif entry:
            is_ready = driver.condition(entry.seen).state is State.READY
            if is_ready and not driver.is_stale(item, wanted):
                return Fact("", entry.seen)
            changed = [
                k for k in entry.fields | wanted if repr(entry.fields.get(k)) != repr(wanted.get(k))
            ]
            if listed and (changed or not is_ready):
                self._note_update(desired, entry, wanted, changed)
        seen = await self.ask(partial(driver.predict, item, wanted), desired.origin)
        return Fact("", UNKNOWN if seen is None else seen)

    def _note_update(
        self, desired: DesiredResource, entry: Entry, wanted: Json, changed: list[str]
    ) -> None:
        differences = self.differences(entry, wanted, changed, desired.words)
        erasing = entry.proven and set(changed) & set(self.ledger.driver(entry).erasing)
        why = f"a new {desired.naming(erasing)} rebuilds it" if erasing else desired.naming(changed)
        self.note(
            Action.UPDATE,
            entry,
            why or "it has not finished",
            differences=differences,
            drift=bool(set(changed) & set(self.drifted(entry))),
            destroys=bool(erasing),
            loses_data=bool(erasing),
        )

    def _is_replaced(self, desired: DesiredResource, entry: Entry, wanted: Json) -> bool:
        driver = self.ledger.driver(entry)
        if forcing := driver.forcing(entry.fields, wanted):
            others = [
                k
                for k in wanted.keys() - driver.ignored(wanted)
                if entry.fields.get(k) != wanted[k]
            ]
            differences = self.differences(
                entry, wanted, {*forcing, *others}, desired.words, forcing
            )
            why = f"{desired.naming(forcing)} cannot change in place"
            self.note(Action.REPLACE, entry, why, differences=differences)
            return True
        if self.was_seen(entry):
            condition = driver.condition(entry.seen)
            if condition.state in (State.BROKEN, State.STUCK):
                if entry.proven and not driver.rebuilt_when_broken:
                    self.warn(f"{entry.path} will fail: {condition.reason}, and it is not replaced")
                    return False
                self.note(Action.REPLACE, entry, condition.reason, drift=entry.proven)
                return True
        return False

    def _changed_fields(self, desired: DesiredResource, entry: Entry, wanted: Json) -> list[str]:
        driver = self.ledger.driver(entry)
        heeded = wanted.keys() - driver.ignored(wanted)
        if not self.was_seen(entry) or driver.condition(entry.seen).state is not State.READY:
            return sorted(name for name in heeded if entry.fields.get(name) != wanted[name])
        unknown = {name for name, value in wanted.items() if not is_known(value)}
        assumed = {k: v for k, v in (wanted | entry.fields).items() if k in unknown and is_known(v)}
        known = {name: value for name, value in wanted.items() if name not in unknown} | assumed
        try:
            return sorted(
                (unknown & heeded) | driver.changes(self.ledger.item(entry), known).keys()
            )
        except CloudError as error:
            self.problems[f"{entry.path}: {error}"] = ""
            return []

    async def _resolve(
        self, desired: DesiredResource, driver: Driver, pinned: dict[str, str]
    ) -> Json:
        fields = desired.fields()
        ids: dict[Named, Any] = {}
        for name, value in fields.items():
            for leaf in leaves(value):
                if isinstance(leaf, Named):
                    origin = desired.origin or self.plan.lookups.get(leaf, "")
                    found = await self._id_of(leaf, pinned_id(driver, name, leaf, pinned), origin)
                    ids[leaf] = found or pinned.get(leaf.key, UNKNOWN)
        resolved: Json = map_leaves(fields, lambda x: ids[x] if isinstance(x, Named) else x)
        return resolved

    async def _id_of(self, named: Named, pinned: str | None, origin: str) -> str | None:
        lookup = LOOKUPS[named.kind]
        if (
            Named(lookup.name_is_of or named.kind, named.name) in self._own_names
        ):  # It may not exist yet.
            return named.name if lookup.id_is_name else None
        if named in self._unanswered:
            return None
        if found := await self.ask(partial(self.gateway.id_of, named, pinned), origin):
            self.names.setdefault(found, named.name)
        else:
            self._unanswered.add(named)
        return found
