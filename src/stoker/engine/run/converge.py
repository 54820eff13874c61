"""Makes the cloud match one desired resource."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from stoker.base.status import IN_PROGRESS, Status
from stoker.base.values import Json
from stoker.cloud.errors import Refused, Unavailable
from stoker.drivers.base import READY, State
from stoker.drivers.compare import either
from stoker.drivers.marker import unmarked
from stoker.drivers.records import Group, Pause, Record
from stoker.engine.model.decision import Cause, Generation, Objection, decide, is_irreplaceable
from stoker.engine.model.outcome import AGAIN, Done, Failed, Outcome, Wait
from stoker.engine.model.plan import DesiredResource, Fact, is_under
from stoker.engine.run import hooks, stuck
from stoker.engine.run.clearing import apply_remedies, clear
from stoker.engine.run.job import EntryJob
from stoker.engine.run.recovery import GRACE, has_expired, is_anothers
from stoker.engine.run.scheduler import Edge, Need
from stoker.engine.run.state import RunState
from stoker.store.records import Entry, Phase, Progress

CREATE_TRIES = 5  # After refusals that may pass.
UPDATE_TRIES = 6
MOST_UNANSWERED = 8
MOST_VANISHED = 3


def _restricted(action: str) -> Failed:
    """Clients look for Heat's words."""
    return Failed(f"{action} is restricted for resource.", is_untouched=True)


class Converge(EntryJob):
    """Creates, updates or replaces the object of one desired resource, as `decide` says."""

    def __init__(self, run: RunState, desired: DesiredResource) -> None:
        entry = run.ledger.current(desired.path, desired.kind)
        super().__init__(run, entry or run.ledger.add(desired.path, desired.kind, desired.label))
        self.desired = desired
        self._other_types = [e for e in run.ledger.at(desired.path) if e.kind != desired.kind]
        if not entry and self._other_types and isinstance(self.driver, Record):
            self.entry.attempt = max(each.attempt for each in self._other_types) + 1
        self._apply_policies()
        self._creating = not self.entry.proven
        self._was_updating = self.entry.status == Status.of("UPDATE", IN_PROGRESS)
        self._fields: Json | None = None
        self._unanswered = self._vanished = 0
        self._replaced: set[Entry] = set()
        self._why = self._trouble = ""
        self._started: Entry | None = None
        self._extras: Json = {}

    def _apply_policies(self) -> None:
        self.entry.label, self.entry.public_id = self.desired.label, self.desired.public_id
        self.desired.apply_policies_to(self.entry)

    @property
    def action(self) -> str:
        return "CREATE" if self._creating else "UPDATE"

    def keeps_status(self, status: Status) -> bool:
        return status.is_complete and status.action in ("CREATE", "UPDATE")

    def prerequisites(self) -> Iterator[Edge]:
        if self.entry.phase is Phase.UNANSWERED:
            return  # Until its id is known, its object would pass for a stranger's.
        yield from (Edge(self.run.converging[path], Need.SUCCESS) for path in self.desired.after)
        yield from map(Edge._make, self.awaited.items())

    async def advance(self) -> Outcome:
        if self.entry.phase is Phase.UNANSWERED:
            return await self.recover(self.entry) or self._after_recovery()
        if self.desired.unfold:
            self.run.unfold(self.desired)
            return AGAIN
        if "replace" in self.desired.restricted and any(e.proven for e in self._other_types):
            return _restricted("replace")
        if self._fields is None:
            self._fields = self.desired.fields()
        predecessors = (self.run.converging[path].entry for path in self.desired.after)
        # The pauses between batches must not slow a later delete, so they are not recorded.
        self.entry.after = [
            predecessor.id for predecessor in predecessors if predecessor.kind != Pause.name
        ]
        if self._waits_for_outgoing():
            return AGAIN
        return await self._act(self._fields)

    async def _act(self, template: Json) -> Outcome:
        if self._started is self.entry and isinstance(self.driver, Record):
            return self._follow_record(self.driver)
        candidates = [e for e in self.ledger.at(self.entry.path) if self._may_serve(e)]
        if wait := self._wait_for_unanswered_delete(candidates):
            return wait
        observed = [await self._observe(entry, template) for entry in candidates]
        # A removal may have started during the reads.
        generations = [each for each, _ in observed if self._may_serve(each.entry)]
        decision = decide(self.desired, self.driver, generations, self.run.options.replace)
        if decision.outgoing and not decision.outgoing.exists:
            return self._restore(has_earlier=decision.serving is not None)
        if decision.objection and decision.outgoing:
            return await self._give_up_current(decision.objection)
        if (serving := decision.serving) and serving.entry is not self.entry:
            self._switch_to(serving.entry)
            return AGAIN
        if isinstance(self.driver, Record):
            return await self._start_record(self.driver, serving.wanted if serving else template)
        if serving and serving.exists is False:  # Its absence is ignored.
            return self._settle(self.entry.fields, self.entry.names)
        if serving:
            names = next(names for each, names in observed if each is serving)
            return await self._reconcile(serving.wanted, names)
        return await self._create(template)

    def _may_serve(self, entry: Entry) -> bool:
        """Whether it is the current generation, or a replaced one that could be used again."""
        if entry.phase is not Phase.LIVE or entry.kind != self.entry.kind:
            return False
        removal = self.run.removals.get(entry)
        is_intact = removal is not None and not removal.started and entry not in self._replaced
        return entry is self.entry or (is_intact and entry.retired)

    def _wait_for_unanswered_delete(self, entries: list[Entry]) -> Wait | None:
        for entry in entries:
            if entry.delete_sent_at:
                entry.delete_sent_at = min(entry.delete_sent_at, self.clock.now())
                if self.clock.now() < entry.delete_sent_at + GRACE:
                    return self.poll("an earlier delete got no answer, and may still land")
                entry.delete_sent_at = None
        return None

    async def _observe(self, entry: Entry, template: Json) -> tuple[Generation, Json]:
        """Read an entry's object. The second result has the id for each name in the template."""
        exists = isinstance(self.driver, Record) or await self.gateway.read(entry) is not None
        is_special = self.desired.frozen or entry.is_adopted
        template = self.desired.fields_for(entry) if is_special else template
        wanted, names = (
            await self.gateway.resolve(template, self.driver, entry.names) if exists else ({}, {})
        )
        return Generation(entry, self.ledger.item(entry), wanted, exists), names

    async def _give_up_current(self, objection: Objection) -> Outcome:
        if objection.cause is Cause.GONE:
            return await stuck.wait_out(self, self.driver.condition(self.entry.seen))
        is_broken = objection.cause is Cause.BROKEN
        if is_broken and self.needs_second_read(self.driver.condition(self.entry.seen)):
            return self.poll(objection.reason)
        if is_broken and self.run.is_new(self.entry):
            return Failed(objection.reason)
        return self._replace(objection.reason, broken=is_broken)

    def _waits_for_outgoing(self) -> bool:
        run, scopes = self.run, [*self.desired.clears, *self.desired.dismisses]
        for job in list(run.converging.values()) if self.desired.dismisses else ():
            if (
                any(is_under(job.name, s) for s in self.desired.dismisses)
                and job.entry not in run.removals
            ):
                run.remove(job.entry)
        waiting = False
        for entry, removal in (
            list(run.removals.items()) if scopes and not run.options.rollback_on_failure else ()
        ):
            if removal.ending is None and any(is_under(entry.path, scope) for scope in scopes):
                run.expedite(entry)
                waiting |= self.wait_for(removal, Need.ENDING)
        return waiting

    def _settle(self, fields: Json, names: Json) -> Outcome:
        entry = self.entry
        has_worked = self._creating or self.has_begun or self._was_updating
        if has_worked and (wait := hooks.after(self.run, entry, self.action.lower())):
            return wait
        entry.fields, entry.names, entry.proven, entry.tries = fields, names, True, {}
        entry.retain, entry.snapshot = self.desired.retain, self.desired.snapshot
        self.ledger.save(entry)
        self.publish()
        return Done()

    def publish(self) -> None:
        entry = self.entry
        seen = (
            entry.seen if isinstance(self.driver, Record) else unmarked(entry.seen) | self._extras
        )
        self.run.plan.facts[entry.path] = Fact(entry.cloud_id, seen)

    # An entry that never has an object

    async def _start_record(self, driver: Record, template: Json) -> Outcome:
        entry = self.entry
        wanted, _ = await self.gateway.resolve(template, driver, {})
        if entry.phase is Phase.PLANNED:
            entry.fields, entry.sent_at = wanted, self.clock.now()
        is_changed = entry.proven and driver.differs(entry.fields, wanted)
        if is_changed and "update" in self.desired.restricted:
            return _restricted("update")
        if is_changed or not entry.proven:
            if wait := hooks.before(self.run, entry, self.action.lower()):
                return wait
        is_changed |= entry.proven and isinstance(driver, Group) and self._has_changed_members()
        if is_changed and entry.label:
            self.begin()
        if entry.phase is Phase.PLANNED or driver.is_stale(self.item, wanted):
            seen = await driver.start(self.item, wanted, self.ledger.signals(entry, wanted))
            entry.phase, entry.seen = Phase.LIVE, seen
        entry.fields, self._started = wanted, entry
        self.ledger.save(entry)
        return self._follow_record(driver)

    def _has_changed_members(self) -> bool:
        under = self.ledger.under(self.entry.path)
        return self.entry.path in self.run.begun or any(
            e.label and (e in self.run.removals or self.run.is_new(e)) for e in under
        )

    def _follow_record(self, driver: Record) -> Outcome:
        condition = self.follow(driver)
        if condition.state is State.BUSY:
            return self.poll(condition.reason)
        if condition is not READY:
            return Failed(condition.reason)
        return self._settle(self.entry.fields, {})

    # An entry that has an object

    async def _reconcile(self, wanted: Json, names: Json) -> Outcome:
        entry, driver = self.entry, self.driver
        condition = driver.condition(entry.seen)
        if self.needs_second_read(condition) or condition.state is State.BUSY:
            return self.poll(condition.reason)
        if condition.state is not State.READY:
            if driver.repairs(self.item, wanted) and (outcome := await self._update(entry, wanted)):
                return outcome
            if self.run.is_new(entry) or not self.desired.replaced_when_broken:
                return Failed(condition.reason)
            if condition.state is State.STUCK:
                return stuck.report(self, condition.reason, condition)
            return Failed(f"{condition.reason}; have it repaired, or delete it to start afresh")
        item = self.ledger.item_to_update(entry, self.run.is_leaving)
        changes = self.ledger.changes(entry, item, wanted)
        if changes and entry.proven and "update" in self.desired.restricted:
            return _restricted("update")
        if changes and entry.proven and (wait := hooks.before(self.run, entry, "update")):
            return wait
        if driver.erasure(entry.fields, wanted, changes):
            if self.run.protector(entry) is entry and (blocked := self.blocked_by_protection()):
                return blocked
            if not self.run.may_erase(entry):
                return Failed("it would lose its data, which was not foreseen: apply again")
        if changes and (outcome := await self._make_room(wanted)):
            return outcome
        if outcome := await self._update(entry, wanted):
            return outcome
        if outcome := await self._prune():
            return outcome
        self._extras = {name: await driver.extra(self.item, name) for name in self.desired.extras}
        return self._settle(wanted, names)

    async def _prune(self) -> Outcome | None:
        """Remove the additions that the user has agreed to."""
        if not (keys := {key for own, key in self.run.options.prune if own == self.entry.id}):
            return None
        additions = await self.gateway.additions(self.entry)
        return await apply_remedies(self, [each for each in additions if each.key in keys])

    async def _update(self, entry: Entry, wanted: Json) -> Outcome | None:
        driver = self.ledger.driver(entry)
        item = self.ledger.item_to_update(entry, self.run.is_leaving)
        if not (changes := driver.first(self.ledger.changes(entry, item, wanted))):
            return None
        reason = f"changing {self.desired.naming(changes)}"
        action = f"changing {', '.join(sorted(changes))} of {entry.id}"
        if wait := self.until_next_try(action, reason):
            return wait
        if self.tries(action) >= UPDATE_TRIES:
            return Failed(f"{reason} was accepted {UPDATE_TRIES} times, but has no effect")
        self.begin("" if self._creating else reason)
        try:
            async with self.gateway.writing(entry, partial(self._intend, entry, wanted)):
                await driver.update(item, changes)
        except Refused as refusal:
            intended = replace(item, fields=item.fields | wanted)
            if outcome := await clear(self, await driver.write_obstacles(intended, refusal)):
                return outcome
            self.count_try(action)
            if refusal.status not in driver.passing_refusals or self.tries(action) >= UPDATE_TRIES:
                return Failed(str(refusal))
            return Wait(str(refusal), self.next_try(action), trouble=True)
        self.count_try(action)
        for name in changes:
            # A field that reads do not show counts as changed once the update is accepted.
            if name in wanted and name not in entry.seen:
                entry.fields = entry.fields | {name: wanted[name]}
            elif name not in wanted and (name not in entry.seen or self._may_be_set_again(name)):
                entry.fields = {k: v for k, v in entry.fields.items() if k != name}
        self.ledger.save(entry)
        self.run.changes += 1
        return self.after_write(reason)

    def _may_be_set_again(self, name: str) -> bool:
        """Once this field is dropped another resource may set it, so no read can prove the drop."""
        driver = self.driver
        return driver.synchronous and name in driver.defaults and name not in driver.enforced

    def _intend(self, entry: Entry, wanted: Json) -> None:
        """Record both the old and the new values, since a crash may leave either in place."""
        shown = {k: v for k, v in wanted.items() if k in entry.seen and k not in self.driver.fixed}
        entry.fields = either(entry.fields, shown)
        self.ledger.save(entry)

    def _restore(self, *, has_earlier: bool) -> Outcome:
        """With `has_earlier`, a replaced object will serve again, and none is created."""
        if self.may_yet_appear():
            return self.poll("it was created, but does not show yet")
        old = self.entry
        if is_irreplaceable(old, self.driver) and not (has_earlier or self.run.has_consent(old)):
            return Failed(f"it is gone, and a new {old.kind} would be empty: apply again")
        self._vanished += self.run.is_new(old)
        old.phase = Phase.GONE
        self._start_generation(f"{old.kind} {old.cloud_id} is gone, so it is made again")
        if self._vanished >= MOST_VANISHED:
            return Failed(f"it was created {MOST_VANISHED} times, and vanished each time")
        return AGAIN

    def _replace(self, why: str, *, broken: bool = False) -> Outcome:
        old = self.entry
        if blocked := self.blocked_by_protection():
            return blocked
        if old.proven and "replace" in self.desired.restricted:
            return _restricted("replace")
        if old.proven and (wait := hooks.before(self.run, old, "update")):
            return wait
        if not self.run.may_destroy(old):
            return Failed(f"it has to be replaced ({why}), which was not foreseen: apply again")
        old.retired = True
        self._replaced.add(old)
        self._start_generation(f"replacing the old one: {why}")
        self.run.remove(old)
        if broken:  # A broken object goes first, as it may use quota that its successor needs.
            self.run.expedite(old)
        return AGAIN

    def _start_generation(self, why: str) -> None:
        """Start a new generation. Both rows reach the store in one transaction."""
        old = self.entry
        old.progress, old.reason = Progress.QUEUED if old.retired else Progress.DONE, ""
        old.blockers = []
        self.ledger.save(old)
        self.entry = self.ledger.add(old.path, old.kind, old.label)
        self.entry.attempt = old.attempt + 1 if isinstance(self.driver, Record) else 0
        self._creating, self._why = True, why
        self._apply_policies()

    def _after_recovery(self) -> Outcome:
        if self.entry.phase in (Phase.TOMBSTONE, Phase.GONE):
            given_up = self.entry
            self._start_generation("the last create never landed, so it is sent again")
            if given_up.phase is Phase.TOMBSTONE:
                self.run.remove(given_up)
            self._unanswered += 1
            if self._unanswered >= MOST_UNANSWERED:
                return Failed(
                    f"{MOST_UNANSWERED} creates in a row came to nothing: {self._trouble}"
                )
        return AGAIN

    # An entry that has none

    async def _create(self, template: Json) -> Outcome:
        entry, driver = self.entry, self.driver
        if wait := hooks.before(self.run, entry, "create"):
            return wait
        entry.fields, entry.names = await self.gateway.resolve(template, driver, {})
        if outcome := await self._make_room(entry.fields):
            return outcome
        for other in self.ledger.holders(driver.claims(entry.fields)) if driver.shareable else ():
            if other.proven and other.fields == entry.fields and other not in self.run.removals:
                return self._take_over(other.seen)
        if driver.has_natural_key and (found := await self.gateway.search(entry)):
            return self._take_over(found[0])
        self.begin(self._why)
        try:
            await self.gateway.create(entry)
        except Refused as refusal:
            return await self._refused(refusal)
        except Unavailable as error:
            self._trouble = str(error)
            raise
        self.run.changes += 1
        return self.after_write("waiting for it to be ready")

    def _switch_to(self, entry: Entry) -> None:
        self.run.spare(entry)
        self.entry.phase = Phase.GONE
        self.ledger.save(self.entry)
        entry.retired = entry.duplicate = False
        self.entry, self._creating = entry, not entry.proven
        self._apply_policies()
        self.ledger.save(entry)

    async def _make_room(self, wanted: Json) -> Outcome | None:
        """Free what only one object can hold, such as an address, from our entry that has it."""
        claims = self.driver.claims(wanted)
        holders = [
            e for e in self.ledger.holders(claims) if self.driver.conflicts(wanted, e.fields)
        ]
        if self.driver.exclusive or self.desired.exclusive:
            holders += [old for old in self.ledger.at(self.entry.path) if old.phase is Phase.LIVE]
        waiting = False
        for holder in (holder for holder in holders if holder is not self.entry):
            removal = self.run.removals.get(holder)
            if removal and self._restates(holder, wanted):
                continue
            if not removal:
                other = self.run.job_of(holder)
                waiting |= other is not None and self.wait_for(other, Need.ENDING)
            elif (
                not removal.is_expedited
                and (fields := await self._without(holder, claims)) is not None
            ):
                if outcome := await self._update(holder, fields):
                    return outcome
                holder.fields = fields
                self.ledger.save(holder)
            else:
                self.run.expedite(holder)
                waiting |= self.wait_for(removal, Need.SUCCESS)
        return AGAIN if waiting else None

    def _restates(self, link: Entry, wanted: Json) -> bool:
        """Whether a link that is leaving the template joins this very object as it is wanted."""
        driver = self.ledger.driver(link)
        value = wanted.get(driver.restated_by.get(self.entry.kind, ""))
        is_end = self.ledger.ref(self.entry) in driver.needs(link.fields, {})
        return bool(value and is_end and driver.is_restated(link.fields, value))

    async def _without(self, holder: Entry, claims: set[str]) -> Json | None:
        """The fields with which the old object gives up the claims but stays, for a rollback."""
        driver = self.ledger.driver(holder)
        if (
            holder.path != self.entry.path
            or holder.phase is not Phase.LIVE
            or self.desired.exclusive
        ):
            return None
        seen = await self.gateway.read(holder)
        if seen is None or driver.condition(seen).state is not State.READY:
            return None
        return driver.without(self.ledger.item(holder), claims)

    def _take_over(self, found: Json) -> Outcome:
        """Adopt an existing object, if it joins one of ours or a recent attempt has made it."""
        entry, ledger = self.entry, self.ledger
        about = f"{entry.kind} {found['id']} exists already"
        if not self.driver.adopts:
            if is_anothers(entry, found, ledger):
                return Failed(f"{about}, and belongs to another stack or cluster")
            joins_ours = any(map(ledger.with_ref, self.driver.needs(entry.fields, {})))
            tombstones = (e for e in ledger.at(entry.path) if e.phase is Phase.TOMBSTONE)
            if not joins_ours and all(has_expired(each, ledger) for each in tombstones):
                return Failed(f"{about}, and is someone else's")
        earlier = (e for e in ledger.under(entry.path) if e.kind == entry.kind)
        if any(each.attempt and not each.proven for each in earlier):
            entry.attempt = entry.attempt or 1  # It is our own work, which a rollback deletes.
        entry.phase, entry.cloud_id, entry.seen = Phase.LIVE, found["id"], found
        ledger.save(entry)
        self.begin("it is there already")
        return AGAIN

    async def _refused(self, refusal: Refused) -> Outcome:
        # An earlier attempt may have landed after all, and be what stands in the way.
        for old in self.ledger.at(self.entry.path):
            if old.phase is Phase.TOMBSTONE and old.kind == self.entry.kind:
                await self.recover(old)
                if old.cloud_id:
                    self._switch_to(old)
                    return AGAIN
        if refusal.over_quota:
            removals = self.run.removals.values()
            if [job for job in removals if self.wait_for(job, Need.ENDING)]:
                return Wait("over quota until the deletes are done", 0, trouble=True)
            if self.tries("quota") or not removals:
                return Failed(str(refusal))
            self.count_try("quota")  # A delete may have ended while we were being refused.
            return AGAIN
        if outcome := await clear(self, await self.driver.write_obstacles(self.item, refusal)):
            return outcome
        self.count_try("create")
        if (
            refusal.status not in self.driver.passing_refusals
            or self.tries("create") >= CREATE_TRIES
        ):
            return Failed(str(refusal))
        return Wait(str(refusal), self.next_try("create"), trouble=True)
