"""Compares a plan with the live cloud, to say what an apply would do."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

from stoker.base.errors import BadInput, LacksService
from stoker.base.values import UNKNOWN, Json, Named, NotKnownYet, is_known, leaves, map_leaves
from stoker.cloud.errors import CloudError, NoSuchService
from stoker.drivers.base import Driver, Item, State
from stoker.drivers.marker import unmarked
from stoker.drivers.records import External, Group, Record
from stoker.drivers.registry import LOOKUPS
from stoker.engine.model.decision import Cause, Decision, Generation, decide, is_irreplaceable
from stoker.engine.model.plan import DesiredResource, Fact, Plan, in_order, is_under
from stoker.engine.model.preview import Action, Change, Difference, Preview
from stoker.engine.preview.forecast import Forecast
from stoker.engine.preview.imports import Imports
from stoker.engine.preview.namesakes import find_namesake
from stoker.engine.preview.violations import violations_of
from stoker.engine.run.context import Context
from stoker.engine.run.gateway import pinned_id
from stoker.engine.run.recovery import GRACE
from stoker.store.records import Entry, Owner, Phase

_NEW = Fact(UNKNOWN, UNKNOWN)
_UNSURE = "perhaps: it depends on values not yet known"
_EXTERNAL = "it is external, and is never changed"


async def predict_apply(
    context: Context,
    owner: Owner,
    make_plan: Callable[[], Plan],
    marked: Collection[str] = (),
    *,
    wait_for_cloud: bool,
    prune: bool = False,
) -> Preview:
    """`marked` has the ids of the entries that are to be replaced in any case.

    It raises `BadInput` for what could not work, such as the name of a missing image.
    """

    async def predict(more: set[Entry]) -> "_Prediction":
        all_marked = frozenset([*marked, *(entry.id for entry in more)])
        async with _Prediction(context, owner, make_plan(), all_marked, wait_for_cloud) as made:
            await made.make(prune=prune)
        return made

    # A new server needs a new boot volume, but the volume is decided on first. So the volume is
    # marked, and all is predicted again. That may lead back to an earlier volume and its server.
    renewed: set[Entry] = set()
    prediction = await predict(renewed)
    while more := prediction.to_renew():
        prediction = await predict(renewed := renewed | more)
    if unused := prediction.marked_in_vain(renewed):
        prediction = await predict(renewed - unused)
    return prediction.preview


def _policy(subject: Entry | DesiredResource) -> str:
    return "Retain" if subject.retain else "Snapshot" if subject.snapshot else "Delete"


class _Prediction(Forecast):
    def __init__(
        self,
        context: Context,
        owner: Owner,
        plan: Plan,
        marked: frozenset[str],
        wait_for_cloud: bool,
    ) -> None:
        super().__init__(context, context.ledger(owner, plan), plan, wait_for_cloud=wait_for_cloud)
        self.entries = [entry for entry in self.entries if not plan.leaves_out(entry.path)]
        self.preview.marked = marked
        self._accounted: set[Entry] = set()
        self._decisions: dict[str, tuple[DesiredResource, Decision]] = {}
        self._paths: set[str] = set()
        self._folded: set[str] = set()  # The scopes whose resources are not known yet.
        self._own_names: set[Named] = set()
        self._unanswered: set[Named] = set()
        self._imports = Imports(self)

    async def make(self, *, prune: bool) -> None:
        for desired in {each.kind: each for each in self.plan.desired_resources}.values():
            try:
                for driver in self._drivers_of([desired]):
                    self.context.cloud.route(driver.service)
            except NoSuchService as error:
                raise LacksService(f"{error}, for {desired.label or desired.path}") from None
        await self._wait_for_unanswered_deletes()
        await self.read_all()
        await self._visit(self.plan.desired_resources)
        # A name that an object was made from need not last as long as that object.
        pinned = {key: cloud_id for e in self._accounted for key, cloud_id in e.names.items()}
        for named, origin in self.plan.lookups.items():
            await self._id_of(named, pinned.get(named.key), origin)
        certain = len(self.preview.changes)
        await self.remove([entry for entry in self.entries if entry not in self._accounted])
        self._find_violations(let_go=self.preview.changes[certain:])
        self._ask_about_swapped_data()
        if self.problems:
            lines = (f"{origin}: {why}" if origin else why for why, origin in self.problems.items())
            raise BadInput(self.ledger.mask("\n".join(lines)))
        serving = (d.serving.entry for _, d in self._decisions.values() if d.serving)
        await self.find_additions([entry for entry in serving if entry.proven], prune=prune)
        if not self.ledger.owner.version and self.context.command:
            await find_namesake(self, self._likely_drivers())

    def _find_violations(self, let_go: list[Change]) -> None:
        """A change that is only possible is left to the run, which knows whether it is needed."""
        desired = {path: each for path, (each, _) in self._decisions.items()}
        unsure = [c for c in self.preview.changes if c.reason.startswith(_UNSURE)]
        for change in self.preview.changes:
            if change not in unsure and (change.action is not Action.KEEP or change in let_go):
                self.preview.violations += violations_of(change, self.ledger, self.plan, desired)

    def _drivers_of(self, desired_resources: Collection[DesiredResource]) -> list[Driver]:
        kinds = dict.fromkeys(desired.kind for desired in desired_resources)
        drivers = (self.ledger.drivers[kind] for kind in kinds)
        return [driver for driver in drivers if not isinstance(driver, Record)]

    def _likely_drivers(self) -> list[Driver]:
        """Those of the plan's objects. A part whose shape is unknown may hold anything."""
        if self._folded:
            return [each for each in self.ledger.drivers.values() if each.hot_types]
        return self._drivers_of([desired for desired, _ in self._decisions.values()])

    async def _wait_for_unanswered_deletes(self) -> None:
        """An object that is there now may be gone in a moment, and the plan would be false."""
        sent = [entry.delete_sent_at for entry in self.entries if entry.delete_sent_at]
        if sent and (left := max(sent) + GRACE - self.ledger.clock.now()) > 0:
            await asyncio.sleep(min(left, GRACE))

    def _is_created(self, path: str) -> bool:
        return path in self._decisions and not self._decisions[path][1].serving

    def _is_leaving(self, entry: Entry) -> bool:
        """Whether its object will be deleted, judging by the decisions that are made so far."""
        if entry.retain or entry.phase is not Phase.LIVE or self.plan.leaves_out(entry.path):
            return False
        if entry.path in self._decisions:
            serving = self._decisions[entry.path][1].serving
            return not serving or serving.entry is not entry
        is_borrowed = Named(entry.kind, entry.cloud_id) in self.plan.borrowed
        is_planned = entry.path in self._paths or any(is_under(entry.path, s) for s in self._folded)
        return not (is_borrowed or is_planned)

    def to_renew(self) -> set[Entry]:
        """The entries that would serve a new object, although they may serve only one."""
        return {
            decision.serving.entry
            for desired, decision in self._decisions.values()
            if decision.serving
            and self._is_created(desired.renewed_with)
            and any(
                e.phase is Phase.LIVE and e not in self.gone
                for e in self.ledger.at(desired.renewed_with)
            )
        }

    def marked_in_vain(self, renewed: set[Entry]) -> set[Entry]:
        """Of the renewed entries, those that no earlier object has used, and a new one can."""
        ids = {entry.id: entry for entry in renewed}
        return {
            ids[entry.id]
            for desired, _ in self._decisions.values()
            if self._is_created(desired.renewed_with)
            for entry in self.ledger.at(desired.path)
            if entry.id in ids and not self.ledger.users(entry)
        }

    def _ask_about_swapped_data(self) -> None:
        """Data that is let go while an empty object of its kind appears is likely a mistake."""
        changes = self.preview.changes
        created = {change.kind for change in changes if change.action is Action.CREATE}
        for index, change in enumerate(changes):
            entry = change.entry
            if entry and not change.destroys and is_irreplaceable(entry, self.ledger.driver(entry)):
                is_let_go = change.action is Action.KEEP and entry not in self._accounted
                if change.action is Action.REPLACE or (is_let_go and change.kind in created):
                    why = f"an empty {change.kind} takes its place"
                    reason = "; ".join(filter(None, (change.reason, why)))
                    changes[index] = replace(change, reason=reason, asks=True)

    async def _visit(self, desired_resources: list[DesiredResource]) -> None:
        self._own_names |= {Named(d.kind, str(d.draft.get("name"))) for d in desired_resources}
        self._paths.update(desired.path for desired in desired_resources)
        self._imports.expect(desired_resources)
        self._folded.update(desired.scope for desired in desired_resources if desired.unfold)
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
                change = Change(Action.CREATE, desired.scope, desired.kind, "", why)
                self.preview.changes.append(change)
            return
        self._folded.remove(desired.scope)
        await self._visit(desired_resources)

    async def _generations(self, desired: DesiredResource, driver: Driver) -> list[Generation]:
        current = self.ledger.current(desired.path, desired.kind)
        generations = []
        for entry in self.ledger.at(desired.path):
            is_earlier = entry.retired and entry.phase is Phase.LIVE and entry.kind == desired.kind
            if is_earlier or (entry is current and entry.phase is not Phase.PLANNED):
                exists = False if entry in self.gone else self.was_seen(entry) or None
                wanted = await self._resolve(desired, driver, entry)
                generations.append(Generation(entry, self.ledger.item(entry), wanted, exists))
        return generations

    async def _predict(self, desired: DesiredResource) -> Fact:
        driver = self.ledger.drivers[desired.kind]
        await self._imports.take(desired)
        generations = await self._generations(desired, driver)
        decision = decide(desired, driver, generations, self.preview.marked)
        if decision.objection and decision.outgoing and decision.outgoing.entry in self._imports:
            why = f"it would be replaced, as {decision.objection.reason}"
            raise self._imports.refusal(desired, decision.outgoing.entry.cloud_id, why)
        self._decisions[desired.path] = desired, decision
        policy = _policy(decision.serving.entry) if decision.serving else ""
        for generation in generations:
            if not generation.entry.retired or generation is decision.serving:
                desired.apply_policies_to(generation.entry)
        if self.is_listed(desired.kind, desired.label):
            await self._note_decision(desired, driver, decision)
        if not (serving := decision.serving):
            if not isinstance(driver, Record):
                return _NEW
            blank = Item("", self.ledger.marker(), {})
            wanted = await self._resolve(desired, driver)
            return await self._record_fact(desired, driver, blank, wanted)
        self._accounted.add(serving.entry)
        if isinstance(driver, Record):
            return await self._predict_record(desired, driver, serving)
        fact = await self._predict_object(desired, driver, serving.entry, serving.wanted)
        if serving.entry in self._imports:
            self._note_import(desired, serving.entry)
        elif policy != _policy(desired) and (desired.label or driver.holds_data):
            difference = Difference("deletion_policy", policy, _policy(desired))
            self.preview.add_difference(desired.path, desired.kind, desired.label, difference)
        return fact

    async def _note_decision(
        self, desired: DesiredResource, driver: Driver, decision: Decision
    ) -> None:
        serving, outgoing, objection = decision.serving, decision.outgoing, decision.objection
        is_gone = objection is not None and objection.cause is Cause.GONE
        if outgoing and is_gone:
            self.gone.add(outgoing.entry)
        if serving:
            if outgoing and not is_gone:
                self._note_abandoned(outgoing.entry)
            if serving.entry.retired:
                self.note(Action.KEEP, serving.entry, "the original stays, and is used again")
        elif outgoing and objection and not is_gone:
            self._accounted.add(outgoing.entry)
            self._note_replacement(desired, outgoing, objection.reason, objection.fields)
            if objection.cause is Cause.BROKEN:
                changes = self.preview.changes
                changes[-1] = replace(changes[-1], drift=outgoing.entry.proven)
            await self._resolve(desired, driver)  # A new object needs every name to exist.
        else:
            wanted = await self._resolve(desired, driver)
            change = Change(Action.CREATE, desired.path, desired.kind, desired.label)
            if isinstance(driver, External):
                change = replace(change, action=Action.READ, reason=_EXTERNAL)
            elif outgoing and objection:
                asks = is_irreplaceable(outgoing.entry, driver)
                why = objection.reason + "; the new one will be empty" * asks
                change = replace(change, reason=why, entry=outgoing.entry, drift=True, asks=asks)
            else:
                shown = map_leaves(wanted, lambda x: x if is_known(x) else "?")
                change = replace(change, reason=self.ledger.mask(driver.summary(shown)))
            self.preview.changes.append(change)

    def _note_import(self, desired: DesiredResource, entry: Entry) -> None:
        if external := self._imports.external_at(desired):
            self._accounted.add(external)
        changes = self.preview.changes
        if not (changes and changes[-1].entry is entry):
            self.note(Action.IMPORT, entry, self.ledger.driver(entry).summary(entry.fields))
        elif changes[-1].loses_data:
            raise self._imports.refusal(desired, entry.cloud_id, changes[-1].reason)
        else:
            changes[-1] = replace(changes[-1], action=Action.IMPORT, drift=False)

    def _note_abandoned(self, entry: Entry) -> None:
        """For the new object of a replacement that did not finish."""
        self._accounted.add(entry)
        # Until it is proven, nothing is moved to it but what it has claimed.
        was_used = entry.proven or self.ledger.driver(entry).claims(entry.fields)
        harm = {} if was_used else {"loses_data": False}
        action = Action.KEEP if entry.retain and entry.cloud_id else Action.DELETE
        self.note(action, entry, "it is from a replacement that did not finish", **harm)

    def _note_replacement(
        self, desired: DesiredResource, outgoing: Generation, why: str, forcing: Collection[str]
    ) -> None:
        entry, wanted = outgoing.entry, outgoing.wanted
        compared = wanted.keys() - self.ledger.driver(entry).ignored(wanted) if forcing else set()
        changed = {*forcing, *(name for name in compared if entry.fields.get(name) != wanted[name])}
        differences = self.differences(entry, wanted, changed, desired.words, forcing)
        if not forcing and entry.id in self.preview.marked and desired.renewed_with:
            why = f"a new {desired.renewed_with} cannot use it"
        self.note(Action.REPLACE, entry, why, differences=differences)

    async def _predict_object(
        self, desired: DesiredResource, driver: Driver, entry: Entry, wanted: Json
    ) -> Fact:
        if entry.phase is Phase.UNANSWERED:
            self.note(Action.CREATE, entry, "an earlier create may have landed")
            return _NEW
        condition = driver.condition(entry.seen) if self.was_seen(entry) else None
        if condition and condition.state in (State.BROKEN, State.STUCK):
            self.warn(f"{entry.path} will fail: {condition.reason}, and it is not replaced")
        if changed := self._changed_fields(entry, wanted):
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
        self, desired: DesiredResource, driver: Record, serving: Generation
    ) -> Fact:
        entry, wanted = serving.entry, serving.wanted
        is_ready = driver.condition(entry.seen).state is State.READY
        if is_ready and not driver.is_stale(serving.item, wanted):
            return Fact("", entry.seen)
        changed = [
            k for k in entry.fields | wanted if repr(entry.fields.get(k)) != repr(wanted.get(k))
        ]
        if isinstance(driver, External) and changed:
            self.note(Action.READ, entry, _EXTERNAL)
        elif self.is_listed(desired.kind, desired.label) and (changed or not is_ready):
            self._note_update(desired, entry, wanted, changed)
        elif isinstance(driver, Group) and driver.differs(entry.fields, wanted):
            self.preview.revised.add(desired.path)
        return await self._record_fact(desired, driver, serving.item, wanted)

    async def _record_fact(
        self, desired: DesiredResource, driver: Record, item: Item, wanted: Json
    ) -> Fact:
        seen = await self.ask(partial(driver.predict, item, wanted), desired.origin)
        return Fact("", UNKNOWN if seen is None else seen)

    def _note_update(
        self, desired: DesiredResource, entry: Entry, wanted: Json, changed: list[str]
    ) -> None:
        differences = self.differences(entry, wanted, changed, desired.words)
        driver, why = self.ledger.driver(entry), desired.naming(changed)
        if erasing := entry.proven and driver.erasure(entry.fields, wanted, changed):
            why = f"a new {desired.naming(erasing)} {' and '.join(sorted({*erasing.values()}))}"
        self.note(
            Action.UPDATE,
            entry,
            why or "it has not finished",
            differences=differences,
            drift=bool(set(changed) & set(self.drifted(entry))),
            destroys=bool(erasing),
            loses_data=bool(erasing),
            reboots=not set(changed).isdisjoint(driver.restarting),
        )

    def _changed_fields(self, entry: Entry, wanted: Json) -> list[str]:
        driver = self.ledger.driver(entry)
        compared = wanted.keys() - driver.ignored(wanted)
        if not self.was_seen(entry) or driver.condition(entry.seen).state is not State.READY:
            return sorted(name for name in compared if entry.fields.get(name) != wanted[name])
        unknown = {name for name, value in wanted.items() if not is_known(value)}
        assumed = {k: v for k, v in (wanted | entry.fields).items() if k in unknown and is_known(v)}
        known = {name: value for name, value in wanted.items() if name not in unknown} | assumed
        try:
            changes = self.ledger.changes(
                entry, self.ledger.item_to_update(entry, self._is_leaving), known
            )
        except CloudError as error:
            self.problems[f"{entry.path}: {error}"] = ""
            return []
        return sorted((unknown & compared) | changes.keys())

    async def _resolve(
        self, desired: DesiredResource, driver: Driver, entry: Entry | None = None
    ) -> Json:
        """The desired fields with ids for names, for this entry's object or else for a new one."""
        fields = desired.fields_for(entry) if entry else desired.fields()
        pinned = entry.names if entry else {}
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
        if Named(lookup.name_is_of or named.kind, named.name) in self._own_names:
            return named.name if lookup.id_is_name else None  # It may not exist yet.
        if named in self._unanswered:
            return None
        if found := await self.ask(partial(self.gateway.id_of, named, pinned), origin):
            self.names.setdefault(found, named.name)
            self.preview.resolved[named.key] = found
        else:
            self._unanswered.add(named)
        return found
