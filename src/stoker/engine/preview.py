"""Says what a run would do, judging by the live cloud, and writes nothing."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from graphlib import TopologicalSorter
from typing import TypeVar

from stoker.cloud.errors import CloudError, NoSuchService, Unavailable, Unreachable
from stoker.engine.clearing import Standing, as_blocker, standing
from stoker.engine.gateway import Gateway, Readings, pinned_id
from stoker.engine.outcome import Blocker
from stoker.engine.plan import Fact, Plan, Want, is_under
from stoker.engine.run import needs_consent
from stoker.engine.runner import Context
from stoker.errors import BadInput, StokerError
from stoker.kinds.base import Kind, State
from stoker.kinds.directory import NotFound
from stoker.kinds.local import Record
from stoker.kinds.marker import unmarked
from stoker.kinds.obstacle import Obstacle
from stoker.store.records import Entry, Owner, Phase
from stoker.values import UNKNOWN, Json, Named, NotKnownYet, is_known, leaves, map_leaves

T = TypeVar("T")
GLANCE = 15.0  # The most that a question may take if we can do without its answer.


class Action(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    REPLACE = "replace"
    DELETE = "delete"
    KEEP = "keep"


@dataclass(frozen=True)
class Change:
    action: Action
    path: str
    kind: str
    reason: str = ""
    entry: Entry | None = None
    destroys: bool = False  # The user has to agree to it.
    loses_data: bool = False


@dataclass(frozen=True)
class Encounter:
    """Something that is not ours, which a delete will meet."""

    path: str
    key: str
    about: Blocker
    verb: str  # What will be done about it. Empty if it blocks.
    forced: bool = False


@dataclass
class Preview:
    changes: list[Change] = field(default_factory=list)
    encounters: list[Encounter] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    readings: Readings = field(default_factory=Readings)

    @property
    def consent(self) -> frozenset[str]:
        ending = (Action.REPLACE, Action.DELETE)
        return frozenset(c.entry.id for c in self.changes if c.action in ending and c.entry)

    @property
    def destroys(self) -> bool:
        return bool(self.forced) or any(change.destroys for change in self.changes)

    @property
    def forced(self) -> frozenset[str]:
        return frozenset(encounter.key for encounter in self.encounters if encounter.forced)


async def preview_apply(context: Context, owner: Owner, plan: Plan) -> Preview:
    """It raises `BadInput` for what could not work, such as the name of a missing image."""
    forecast = _ApplyForecast(context, owner, plan)
    try:
        await forecast.predict()
    finally:
        await forecast.gateway.close()
    return forecast.preview


async def preview_delete(
    context: Context, owner: Owner, keep: Collection[str], *, force: bool, patient: bool
) -> Preview:
    """Unless `patient`, it says less when the cloud is ailing, rather than wait."""
    forecast = _Forecast(context, owner, Plan(), patient=patient)
    try:
        await forecast.look()
        await forecast.remove(forecast.real, keep, force=force)
    finally:
        await forecast.gateway.close()
    return forecast.preview


class _Forecast:
    def __init__(self, context: Context, owner: Owner, plan: Plan, *, patient: bool) -> None:
        self.context = context
        self.plan = plan
        self.ledger = context.ledger(owner, plan)
        self.gateway = Gateway(context.cloud, self.ledger)
        self.preview = Preview()
        self.gone: set[Entry] = set()
        self.problems: dict[str, None] = {}
        self._patient = patient
        self.real = [
            entry
            for entry in self.ledger.entries.values()
            if entry.phase in (Phase.LIVE, Phase.UNANSWERED)
            and not isinstance(self.ledger.kind(entry), Record)
        ]

    async def ask(self, question: Callable[[], Awaitable[T]]) -> T | None:
        """None if the cloud cannot say. The run that follows will ask again, and insist."""
        clock = self.ledger.clock
        while True:
            left = max(self.context.deadline - clock.now(), 1)
            try:
                async with asyncio.timeout(left if self._patient else min(left, GLANCE)):
                    return await question()
            except Exception as error:  # Not even a bug here may stand in the way of a delete.
                why = str(error) if isinstance(error, CloudError) else repr(error)
                if isinstance(error, NotFound | Unreachable | NoSuchService):
                    self.problems[why] = None
                if not self._patient or not isinstance(error, Unavailable | TimeoutError):
                    if (
                        warning := f"this list may be incomplete: {why}"
                    ) not in self.preview.warnings:
                        self.preview.warnings.append(warning)
                    return None
                if clock.now() >= self.context.deadline:
                    raise StokerError(f"timed out looking at the cloud: {why}") from error
            await asyncio.sleep(2)

    async def look(self) -> None:
        async def at(entry: Entry) -> None:
            if seen := await self.gateway.look(entry):
                self.preview.readings.seen[entry.id] = seen
            else:
                self.gone.add(entry)

        self.preview.readings.taken_at = self.ledger.clock.now()
        live = (entry for entry in self.real if entry.phase is Phase.LIVE)
        await asyncio.gather(*(self.ask(partial(at, entry)) for entry in live))

    def was_seen(self, entry: Entry) -> bool:
        return entry.id in self.preview.readings.seen

    def note(self, action: Action, entry: Entry, reason: str = "") -> None:
        ends = action in (Action.REPLACE, Action.DELETE) and not entry.retain
        destroys = ends and needs_consent(entry, self.ledger)
        loses_data = destroys and self.ledger.kind(entry).holds_data
        self.preview.changes.append(
            Change(action, entry.path, entry.kind, reason, entry, destroys, loses_data)
        )

    async def remove(
        self, entries: list[Entry], keep: Collection[str] = (), *, force: bool = False
    ) -> None:
        there = dict.fromkeys(entry for entry in entries if entry not in self.gone)
        asked = {e for e in there if (e.retain or e.id in keep) and not e.duplicate}
        for entry in there:
            if keeper := self.ledger.keeper(entry, asked.__contains__) if asked else None:
                why = "" if keeper is entry else f"{keeper.path} needs it"
                self.note(Action.KEEP, entry, why)
            else:
                self.note(Action.DELETE, entry)
        ending = (Action.DELETE, Action.REPLACE)
        going = [c.entry for c in self.preview.changes if c.entry and c.action in ending]
        # A network meets all that its subnets meet. The innermost is the one to name.
        going = sorted(filter(self.was_seen, going), key=lambda e: len(self.ledger.users(e)))
        found = await asyncio.gather(*(self.ask(partial(self.gateway.obstacles, e)) for e in going))
        met: dict[tuple[str, str], Encounter] = {}
        for entry, obstacles in zip(going, found, strict=True):
            for obstacle in obstacles or []:
                if encounter := self._encounter(entry, obstacle, force):
                    met.setdefault((obstacle.key, encounter.verb), encounter)
        # What one delete clears on its way blocks no other.
        cleared = {key for key, verb in met if verb}
        self.preview.encounters = [e for e in met.values() if e.verb or e.key not in cleared]

    def _encounter(self, entry: Entry, obstacle: Obstacle, force: bool) -> Encounter | None:
        whose = standing(obstacle, self.ledger)
        if whose is Standing.OURS or obstacle.leaving:
            return None
        forced = force and whose is Standing.FORCEABLE
        verb = ""
        if whose is Standing.CLEARABLE or forced:
            verb = obstacle.remedy.verb if obstacle.remedy else "delete it"
        return Encounter(entry.path, obstacle.key, as_blocker(obstacle, self.ledger), verb, forced)


class _ApplyForecast(_Forecast):
    def __init__(self, context: Context, owner: Owner, plan: Plan) -> None:
        super().__init__(context, owner, plan, patient=False)
        self._accounted: set[Entry] = set()
        self._own_names = {(want.kind, str(want.draft.get("name"))) for want in plan.wants}
        self._unanswered: set[Named] = set()

    async def predict(self) -> None:
        kinds = [self.ledger.kinds[name] for name in dict.fromkeys(w.kind for w in self.plan.wants)]
        kinds = [kind for kind in kinds if not isinstance(kind, Record)]
        try:
            for kind in kinds:
                self.context.cloud.route(kind.service)
        except NoSuchService as error:
            raise BadInput(str(error)) from error
        if self.ledger.owner.revision == 0:
            await self._look_for_namesakes(kinds)
        await self.look()
        await self._visit(self.plan.wants)
        await self.remove([entry for entry in self.real if entry not in self._accounted])
        if self.problems:
            raise BadInput(self.ledger.mask("\n".join(self.problems)))

    async def _look_for_namesakes(self, kinds: list[Kind]) -> None:
        ours, owner = self.ledger.marker(), self.ledger.owner
        surveys = await asyncio.gather(*(self.ask(kind.survey) for kind in kinds))
        markers = [marker for survey in surveys for marker in survey or []]
        if count := sum(m.name == ours.name and m.state != ours.state for m in markers):
            self.preview.warnings.append(
                f"{count} objects in this project are marked for a {owner.sort} called "
                f"{owner.name!r} in another state file. They will be left alone, and a second set "
                "made. If you meant that one, stop now and pass its file as --state"
            )

    async def _visit(self, wants: list[Want]) -> None:
        by_path = {want.path: want for want in wants}
        for path in TopologicalSorter({w.path: w.after for w in wants}).static_order():
            if want := by_path.get(path):
                if want.unfold:
                    await self._unfold(want, want.unfold)
                self.plan.facts[path] = await self._predict(want)

    async def _unfold(self, want: Want, unfold: Callable[[], list[Want]]) -> None:
        try:
            await self._visit(unfold())
        except NotKnownYet:
            for entry in self.real:
                if is_under(entry.path, want.scope) and entry not in self.gone:
                    self._accounted.add(entry)
                    self.note(Action.REPLACE, entry, "perhaps: it depends on values not yet known")

    async def _predict(self, want: Want) -> Fact:
        kind, entry = self.ledger.kinds[want.kind], self.ledger.current(want.path, want.kind)
        fields = want.fields()
        if isinstance(kind, Record):
            return Fact("", fields)
        if entry and self.was_seen(entry) and kind.condition(entry.seen).state is State.GOING:
            self.gone.add(entry)
        if entry is None or entry.phase is Phase.PLANNED or entry in self.gone:
            await self._resolve(fields, kind, {})
            why = "it was deleted outside Stoker" if entry in self.gone else ""
            self.preview.changes.append(Change(Action.CREATE, want.path, want.kind, why))
            return Fact(UNKNOWN, UNKNOWN)
        self._accounted.add(entry)
        entry.retain = want.retain
        wanted = await self._resolve(fields, kind, entry.names)
        if why := self._reason_to_replace(entry, wanted):
            self.note(Action.REPLACE, entry, why)
            return Fact(UNKNOWN, UNKNOWN)
        if entry.phase is Phase.UNANSWERED:
            self.note(Action.CREATE, entry, "an earlier create may have landed")
            return Fact(UNKNOWN, UNKNOWN)
        changed = self._changed_fields(entry, wanted)
        if changed:
            self.note(Action.UPDATE, entry, ", ".join(changed))
        if not entry.proven:
            return Fact(entry.cloud_id, UNKNOWN)
        following = [name for cause in changed for name in kind.derived.get(cause, ())]
        seen = unmarked(entry.seen) | dict.fromkeys([*changed, *following], UNKNOWN)
        return Fact(entry.cloud_id, seen)

    def _reason_to_replace(self, entry: Entry, wanted: Json) -> str:
        kind = self.ledger.kind(entry)
        if forcing := kind.forcing(entry.fields, wanted):
            return f"{', '.join(forcing)} cannot change in place"
        if self.was_seen(entry):
            condition = kind.condition(entry.seen)
            spared = entry.proven and not kind.rebuilt_when_broken
            if condition.state in (State.BROKEN, State.STUCK) and not spared:
                return condition.reason
        return ""

    def _changed_fields(self, entry: Entry, wanted: Json) -> list[str]:
        kind = self.ledger.kind(entry)
        unknown = {name for name, value in wanted.items() if not is_known(value)}
        if not self.was_seen(entry) or kind.condition(entry.seen).state is not State.READY:
            return sorted(name for name, value in wanted.items() if entry.fields.get(name) != value)
        assumed = {k: v for k, v in (wanted | entry.fields).items() if k in unknown and is_known(v)}
        known = {name: value for name, value in wanted.items() if name not in unknown} | assumed
        try:
            return sorted(unknown | kind.changes(self.ledger.item(entry), known).keys())
        except CloudError as error:
            self.problems[f"{entry.path}: {error}"] = None
            return []

    async def _resolve(self, fields: Json, kind: Kind, pinned: dict[str, str]) -> Json:
        ids = {}
        for name, value in fields.items():
            for leaf in leaves(value):
                if not isinstance(leaf, Named):
                    continue
                question = partial(self.gateway.id_of, leaf, pinned_id(kind, name, leaf, pinned))
                if (leaf.kind, leaf.name) in self._own_names or leaf in self._unanswered:
                    ids[leaf] = pinned.get(leaf.key, UNKNOWN)
                elif found := await self.ask(question):
                    ids[leaf] = found
                else:
                    self._unanswered.add(leaf)
                    ids[leaf] = pinned.get(leaf.key, UNKNOWN)
        resolved: Json = map_leaves(
            fields, lambda leaf: ids[leaf] if isinstance(leaf, Named) else leaf
        )
        return resolved
