"""Reads the cloud to say what a delete would do, or what has drifted. It writes nothing."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial
from typing import Any, Self, TypeVar

from stoker.base.diffs import line_diff
from stoker.base.errors import BadInput, StokerError
from stoker.base.masking import MASK
from stoker.base.values import Json, map_leaves
from stoker.cloud.errors import CloudError, NoSuchService, Unavailable, Unreachable
from stoker.drivers import registry
from stoker.drivers.base import State
from stoker.drivers.lookup import NotFound
from stoker.drivers.marker import unmarked
from stoker.drivers.obstacle import Obstacle
from stoker.drivers.records import External, Group, Record
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.outcome import Blocker
from stoker.engine.model.plan import EVERYTHING, Plan, is_kept_by
from stoker.engine.model.preview import Action, Change, Difference, Encounter, Preview
from stoker.engine.run.clearing import Ownership, as_blocker, ownership
from stoker.engine.run.context import Context
from stoker.engine.run.job import blocker
from stoker.engine.run.preserve import needs_copy, waiver
from stoker.engine.run.state import needs_consent
from stoker.store.records import Entry, Phase, paths_by_id

T = TypeVar("T")
OPTIONAL_READ_LIMIT = 15.0  # The most that a question may take if we can do without its answer.


async def predict_delete(
    context: Context, ledger: Ledger, keep: Collection[str], *, force: bool, wait_for_cloud: bool
) -> Preview:
    async with Forecast(context, ledger, Plan(), wait_for_cloud=wait_for_cloud) as forecast:
        await forecast.read_all()
        await forecast.remove(forecast.entries, keep, force=force)
    return forecast.preview


def describe_deletes(context: Context, ledger: Ledger, ids: Collection[str]) -> list[Change]:
    """What deleting these entries would lose, judging by the ledger alone."""
    forecast = Forecast(context, ledger, Plan(), wait_for_cloud=False)
    for entry in forecast.entries:
        if entry.id in ids:
            forecast.note(Action.DELETE, entry)
    return forecast.preview.changes


class Forecast:
    """Reads an owner's objects, and collects what would happen to them in a `Preview`."""

    def __init__(
        self, context: Context, ledger: Ledger, plan: Plan, *, wait_for_cloud: bool
    ) -> None:
        """Without `wait_for_cloud`, a service that does not answer gives a warning, not a wait."""
        self.context = context
        self.plan = plan
        self.ledger = ledger
        self._own_kinds = ledger.drivers
        ledger.drivers = {**ledger.drivers, **registry.bind(context.cloud.sharing_reads())}
        self.gateway = context.gateway(self.ledger)
        self.preview = Preview()
        self.preview.readings.directory = self.gateway.directory
        self.gone: set[Entry] = set()
        self.problems: dict[str, str] = {}  # Each with where it first came up.
        self.names: dict[str, str] = {}  # By id, what the user calls an object.
        self._wait_for_cloud = wait_for_cloud
        self.entries = [
            entry
            for entry in self.ledger.entries.values()
            if entry.phase in (Phase.LIVE, Phase.UNANSWERED)
            and self.is_listed(entry.kind, entry.label)
        ]
        for entry in self.entries:
            self.names |= {cloud_id: key.partition(":")[2] for key, cloud_id in entry.names.items()}
        self.names |= paths_by_id(self.entries)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.gateway.close()
        self.ledger.drivers = self._own_kinds

    def is_listed(self, kind: str, label: str) -> bool:
        return not isinstance(self.ledger.drivers[kind], Record) or (
            bool(label) and kind != Group.name
        )

    async def ask(
        self, question: Callable[[], Awaitable[T]], origin: str = "", *, must_answer: bool = False
    ) -> T | None:
        """Return None if the cloud does not answer. The run that follows asks again."""
        clock, waits = self.ledger.clock, must_answer or self._wait_for_cloud
        while True:
            left = max(self.context.deadline - clock.now(), 1)
            try:
                async with asyncio.timeout(left if waits else min(left, OPTIONAL_READ_LIMIT)):
                    return await question()
            except MemoryError:
                raise
            except Exception as error:  # Not even a bug here may stand in the way of a delete.
                why = self.ledger.mask(str(error) if isinstance(error, CloudError) else repr(error))
                if isinstance(error, NotFound | Unreachable | NoSuchService):
                    self.problems.setdefault(why, origin)
                if must_answer and isinstance(error, Unreachable):
                    raise BadInput(why) from error
                if not waits or not isinstance(error, Unavailable | TimeoutError):
                    self.warn(f"this list may be incomplete: {why}")
                    return None
                if clock.now() >= self.context.deadline:
                    raise StokerError(f"timed out reading the cloud: {why}") from error
            await asyncio.sleep(2)

    def warn(self, warning: str) -> None:
        if warning not in self.preview.warnings:
            self.preview.warnings.append(warning)

    async def read_all(self) -> None:
        # An object is read only in part while its delete is being tried.
        for entry in self.entries:
            entry.tries = {}

        async def at(entry: Entry) -> None:
            if seen := await self.gateway.read(entry):
                self.preview.readings.seen[entry.id] = seen
            else:
                self.gone.add(entry)

        self.preview.readings.taken_at = self.ledger.clock.now()
        live = (entry for entry in self.entries if entry.cloud_id)
        await asyncio.gather(*(self.ask(partial(at, entry)) for entry in live))

    def include(self, entry: Entry) -> None:
        """Add an entry whose object has just been read."""
        self.entries.append(entry)
        self.names[entry.cloud_id] = entry.path
        self.preview.readings.seen[entry.id] = entry.seen

    def was_seen(self, entry: Entry) -> bool:
        return entry.id in self.preview.readings.seen

    def note(self, action: Action, entry: Entry, reason: str = "", **more: Any) -> None:
        driver = self.ledger.driver(entry)
        ends = action in (Action.REPLACE, Action.DELETE)
        destroys = ends and not entry.retain and needs_consent(entry, self.ledger)
        after = ""
        if destroys and needs_copy(entry):
            after = f"a {driver.copy_for(entry.cloud_id, entry.fields)[0]} of it will stay"
        elif action is Action.REPLACE and entry.retain and entry.cloud_id:
            after = "the old one will stay"
        harm: Json = {
            "destroys": destroys,
            "loses_data": destroys and driver.holds_data and not after,
        }
        reason = self.ledger.mask("; ".join(filter(None, (reason, after))))
        shown_id = self.ledger.mask(entry.cloud_id)  # A key pair's is its name.
        details: Json = {"id": shown_id} | harm | more
        change = Change(action, entry.path, entry.kind, entry.label, reason, entry, **details)
        self.preview.changes.append(change)

    # Differences

    def drifted(self, entry: Entry) -> list[str]:
        driver = self.ledger.driver(entry)
        if (
            not (entry.proven and self.was_seen(entry))
            or driver.condition(entry.seen).state is not State.READY
        ):
            return []
        return [name for name in driver.drift(self.ledger.item(entry)) if name not in entry.ignored]

    def differences(
        self,
        entry: Entry,
        wanted: Json,
        changed: Collection[str],
        words: Mapping[str, str],
        forcing: Collection[str] = (),
    ) -> tuple[Difference, ...]:
        driver, drifted = self.ledger.driver(entry), self.drifted(entry)
        live = {} if isinstance(driver, Record) else unmarked(entry.seen)
        defaults = driver.defaults_for(self.ledger.item(entry), wanted) if live else driver.defaults
        found = []
        for name in sorted(changed):
            if name not in (*wanted, *entry.fields, *driver.enforced):
                continue  # It is a step, such as confirming a resize, and no field.
            # A fixed field is compared with what was sent, which the cloud may show otherwise.
            old = (
                live[name] if name in live and name not in driver.fixed else entry.fields.get(name)
            )
            values = [old, wanted.get(name, defaults.get(name))]
            lines = () if name in driver.secret else self._line_diff(*values)
            if name in driver.secret or self.ledger.is_secret(values):
                values = [None if value is None else MASK for value in values]
            old, new = map_leaves(values, lambda x: self._name(x) if isinstance(x, str) else x)
            found.append(
                Difference(words.get(name, name), old, new, name in forcing, name in drifted, lines)
            )
        return tuple(found)

    def _line_diff(self, old: Any, new: Any) -> tuple[str, ...]:
        """Empty unless both are text, one of them has several lines, and secrets can be masked."""
        texts = ["" if each is None else each for each in (old, new)]
        if not all(isinstance(each, str) for each in texts) or "\n" not in "".join(texts).strip():
            return ()
        masked = [self.ledger.mask(each) for each in texts]
        return () if self.ledger.is_secret(masked) else line_diff(masked[0], masked[1])

    def _name(self, text: str) -> str:
        name = self.names.get(text) or text
        return text if self.ledger.is_secret(name) else name

    async def find_additions(self, entries: list[Entry], *, prune: bool = False) -> None:
        """Note what people have added to these objects. What any Stoker owner has made is not."""
        ledger, entries = self.ledger, list(filter(self.was_seen, entries))
        questions = (self.ask(partial(self.gateway.additions, entry)) for entry in entries)
        for entry, found in zip(entries, await asyncio.gather(*questions), strict=True):
            for each in found or []:
                ref = ledger.driver(entry).ref(each.kind, each.id)
                is_anothers = each.marker and not each.marker.shares_owner(ledger.marker())
                if is_anothers or ledger.with_ref(ref) or ledger.recorded_by_others(ref):
                    continue
                if each.prop in entry.ignored or EVERYTHING in entry.ignored:
                    continue
                verb = each.remedy.verb if prune and each.remedy and self._can_prune(each) else ""
                if verb:
                    self.preview.prune.add((entry.id, each.key))
                about = blocker(each).masked(ledger.mask)
                self.preview.additions.append(Encounter(entry.path, each.key, about, verb))

    def _can_prune(self, addition: Obstacle) -> bool:
        """Nothing with data is touched, and nothing of another project."""
        driver = self.ledger.drivers.get(addition.kind)
        is_local = addition.project in (None, self.ledger.owner.project_id)
        return is_local and not (driver and (driver.holds_data or driver.needs_parent_stopped))

    # Deletes

    async def remove(
        self, entries: list[Entry], keep: Collection[str] = (), *, force: bool = False
    ) -> None:
        self.ledger.retain_objects(self.plan.borrowed)
        there = dict.fromkeys(entry for entry in entries if entry not in self.gone)
        asked = {e for e in there if is_kept_by(keep, e)}
        asked -= {entry for entry in asked if isinstance(self.ledger.driver(entry), Record)}
        for entry in there:
            if user := self.ledger.kept_for(entry, asked.__contains__) if asked else None:
                why = "" if user is entry else f"{user.path} needs it"
                self.note(Action.KEEP, entry, why)
            elif entry.kind == External.name:
                self.note(Action.KEEP, entry, "it is external, and stays", id=entry.fields["id"])
            elif not (entry.seen and self.ledger.driver(entry).outlives_entry(entry.seen)):
                self.note(Action.DELETE, entry, self.ledger.driver(entry).summary(entry.fields))
        ending = (Action.DELETE, Action.REPLACE)
        going = [c.entry for c in self.preview.changes if c.entry and c.action in ending]
        # A network has all its subnets' obstacles. Those are reported once, for the subnet.
        going = sorted(filter(self.was_seen, going), key=lambda e: len(self.ledger.users(e)))
        found = await asyncio.gather(*(self.ask(partial(self.gateway.obstacles, e)) for e in going))
        met: dict[tuple[str, str], Encounter] = {}
        for entry, obstacles in zip(going, found, strict=True):
            if obstacles is not None:
                self.preview.readings.obstacles[entry.id] = obstacles
            for obstacle in obstacles or []:
                if encounter := self._encounter(entry, obstacle, force):
                    met.setdefault((obstacle.key, encounter.verb), encounter)
        # An obstacle that one delete clears does not block another.
        cleared = {key for key, verb in met if verb}
        self.preview.encounters = [e for e in met.values() if e.verb or e.key not in cleared]
        for entry in filter(needs_copy, going if force else ()):
            about = Blocker(entry.kind, entry.cloud_id, "", "is to be copied before it goes", "")
            verb = "delete it even if that fails"
            self.preview.encounters.append(Encounter(entry.path, waiver(entry), about, verb, True))

    def _is_a_childs(self, obstacle: Obstacle) -> bool:
        children = (e.cloud_id for e in self.entries if self.ledger.driver(e).is_owner)
        marker = obstacle.marker
        return marker is not None and any(map(marker.names_owner, children))

    def _encounter(self, entry: Entry, obstacle: Obstacle, force: bool) -> Encounter | None:
        whose = ownership(obstacle, self.ledger)
        if whose is Ownership.OURS or obstacle.leaving or self._is_a_childs(obstacle):
            return None
        forced = force and whose is Ownership.FORCEABLE
        verb = ""
        if whose is Ownership.CLEARABLE or forced:
            verb = obstacle.remedy.verb if obstacle.remedy else "delete it"
        about = as_blocker(obstacle, self.ledger).masked(self.ledger.mask)
        return Encounter(entry.path, obstacle.key, about, verb, forced)
