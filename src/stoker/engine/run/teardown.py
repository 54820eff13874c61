"""Removes one entry's object, working from the ledger alone."""

from collections.abc import Iterator

from stoker.base.paths import is_under
from stoker.base.ref import Ref
from stoker.cloud.errors import NotDelivered, Refused, ServerError
from stoker.drivers.base import STOPPED, Condition, Impeded, State
from stoker.drivers.records import Record
from stoker.engine.model.outcome import (
    AGAIN,
    Blocked,
    Blocker,
    Done,
    Failed,
    Held,
    Outcome,
    Wait,
)
from stoker.engine.run import hooks, stuck
from stoker.engine.run.clearing import Ownership, apply_remedies, clear, entry_of, ownership
from stoker.engine.run.gateway import NoEffect
from stoker.engine.run.job import EntryJob
from stoker.engine.run.preserve import DataCopy, copy_of, needs_copy
from stoker.engine.run.recovery import GRACE, has_expired
from stoker.engine.run.scheduler import Edge, Job, Need
from stoker.engine.run.state import EntryWork, Removal, RunState
from stoker.store.records import Entry, Phase, Progress
from stoker.store.specs import Goal

DELETE_TRIES = 6
UNMARK_TRIES = 3
STOP_TRIES = 4
SHUTDOWN_WAIT = 75.0  # Seconds. By default Nova gives a guest 60 to shut down.
ADMIN_FIX_AFTER_TRIES = 2
OBSTACLES_LIFE = 15.0  # Obstacles are read again if the delete has queued for longer than this.


class _Outdated(Exception):
    """The delete must not be sent, because what it was decided from may have changed."""


class Remove(EntryJob, Removal):
    """Deletes one entry's object, or lets it go, once nothing of ours needs it."""

    def __init__(self, run: RunState, entry: Entry) -> None:
        super().__init__(run, entry)
        self._copy = DataCopy(self)
        self._refusal: Refused | None = None
        self._shutdown_ends = 0.0
        self._is_accepted = False

    @property
    def action(self) -> str:
        return "ABANDON" if self.run.options.goal is Goal.FORGOTTEN else "DELETE"

    # Order

    def prerequisites(self) -> Iterator[Edge]:
        entry, run = self.entry, self.run
        only_searching = entry.phase in (Phase.UNANSWERED, Phase.TOMBSTONE)
        if not self._is_still_due or only_searching:
            return
        if run.is_kept(entry):  # Once it is let go, no rollback or later apply can go back to it.
            yield from self._wait_for_success()
            for user in self.ledger.users(entry) if self.driver.holds_data else ():
                if (removal := run.removals.get(user)) and not run.kept_for(user):
                    yield Edge(removal, Need.ENDING)  # Its delete may leave a residue on ours.
                elif not (removal or self.is_expedited) and (job := run.job_of(user)):
                    yield Edge(job, Need.ENDING)  # It may yet turn out to be replaced.
            return
        yield from map(Edge._make, self.awaited.items())
        yield from self._wait_for_users()
        if cascading_removal := self.cascading_removal():
            yield Edge(cascading_removal, Need.ENDING)
            return
        yield from self._template_order()
        yield from (Edge(job, Need.ENDING) for job, _ in self._restating() if not self.is_expedited)
        yield from self._wait_for_success()

    def _wait_for_success(self) -> Iterator[Edge]:
        """Wait for its successor, and for the whole update if that may be rolled back."""
        entry, run = self.entry, self.run
        if not self.is_expedited:
            if entry.retired and (successor := run.converging.get(entry.path)):
                yield Edge(successor, Need.ENDING if entry.duplicate else Need.SUCCESS)
            for scope, job in run.superseding.items():
                if is_under(entry.path, scope) and not entry.duplicate:
                    yield Edge(job, Need.SUCCESS)
            if run.options.rollback_on_failure:
                yield Edge(run.all_converged, Need.SUCCESS)

    def _restating(self) -> Iterator[tuple[EntryWork, str]]:
        """The jobs of this link's ends that may ask for it themselves, and the field for that."""
        entry, fields = self.entry, self.driver.restated_by
        for ref in self.driver.needs(entry.fields, {}) if fields and entry.cloud_id else ():
            for end in self.ledger.with_ref(ref):
                job = self.run.converging.get(end.path)
                if end.kind in fields and job and job.entry is end:
                    if self.run.asks_for(end.path, fields[end.kind]):
                        yield job, fields[end.kind]

    def _wait_for_users(self) -> Iterator[Edge]:
        """Wait until its users are deleted or updated. An early delete waits only for deletes."""
        for user in self.ledger.users(self.entry):
            if removal := self.run.removals.get(user):
                if user.phase is Phase.TOMBSTONE:
                    yield Edge(removal, Need.ENDING)
                elif removal.cascading_removal() is not self:
                    yield Edge(removal, Need.SUCCESS)
            elif not self.is_expedited and (job := self.run.job_of(user)):
                yield Edge(job, Need.SUCCESS)

    def _template_order(self) -> Iterator[Edge]:
        """Prefer to delete in the reverse of the order of creation."""
        for follower in self.run.followers(self.entry):
            if removal := self.run.removals.get(follower):
                if not removal.cascading_removal() and (
                    removal.is_expedited or not self.is_expedited
                ):
                    yield Edge(removal, Need.PREFERENCE)
            elif not self.is_expedited and (job := self.run.converging.get(follower.path)):
                # One that has not been updated may still rely on it, in a way that no field shows.
                is_old = follower.proven and self.entry.proven
                yield Edge(job, Need.SUCCESS if is_old else Need.ENDING)

    def cascading_removal(self) -> Removal | None:
        entry = self.entry
        if entry.phase is Phase.PLANNED:
            return None
        for ref in self.driver.deleted_with(entry.fields, entry.seen):
            for parent in self.ledger.with_ref(ref):
                job = self.run.removals.get(parent)
                if (
                    job
                    and (job.is_expedited or not self.is_expedited)
                    and not self.run.kept_for(parent)
                ):
                    return job
        return None

    @property
    def _is_still_due(self) -> bool:
        return self.run.removals.get(self.entry) is self

    # Steps

    async def advance(self) -> Outcome:
        entry = self.entry
        if not self._is_still_due:
            return Done()
        if entry.phase in (Phase.UNANSWERED, Phase.TOMBSTONE):
            return await self._sweep()
        has_hooks = entry.phase is Phase.LIVE and entry.proven and not entry.duplicate
        if has_hooks and (wait := hooks.before(self.run, entry, "delete")):
            return wait
        self.started = True
        if entry.phase is not Phase.LIVE or self._is_shared():
            return self._gone()
        if isinstance(self.driver, Record):
            return (
                self.blocked_by_protection()
                or await self._run_leave_action(self.driver)
                or (hooks.after(self.run, entry, "delete") if has_hooks else None)
                or self._gone()
            )
        seen = await self.gateway.read(entry, expected_gone=self._is_expected_gone())
        if seen is None:
            if self.may_yet_appear():
                return self.poll("it was created, but does not show yet")
            if has_hooks and (wait := hooks.after(self.run, entry, "delete")):
                return wait
            return self._gone(
                "" if self.tries("delete") or self._went_with_parent() else "it was gone already"
            )
        if not self.tries("delete") and (blocked := self.blocked_by_protection()):
            return blocked
        if why := self._reason_to_stay():
            return await self._keep(why)
        if not (self.tries("delete") or self.run.may_destroy(entry)):
            return Failed("its removal was not foreseen: apply again")
        return self._still_needed() or await self._destroy(self.driver.condition(seen))

    async def _run_leave_action(self, driver: Record) -> Wait | None:
        entry = self.entry
        if self.run.is_kept(entry) or (
            self.run.options.skip_signals and driver.listens_to(entry.path, entry.fields)
        ):
            return None
        if not entry.seen.get("leaving"):
            if not (
                seen := await driver.leave(self.item, self.ledger.signals(entry, entry.fields))
            ):
                return None
            entry.seen = seen
            self.ledger.save(entry)
        condition = self.follow(driver)
        if condition.state is State.BROKEN:  # A failed DELETE action must not stop the delete.
            self.add_event(f"going on, although {condition.reason}", notice=True)
        return self.poll(condition.reason) if condition.state is State.BUSY else None

    async def _sweep(self) -> Outcome:
        entry = self.entry
        given_up = entry.phase is Phase.TOMBSTONE
        if wait := await self.recover(entry):
            return wait
        if entry.phase is Phase.LIVE:
            if given_up and self._is_still_due:
                entry.retired = entry.duplicate = True
                self.begin("a create that was given up has landed after all")
            return AGAIN
        return (
            self._gone() if entry.phase is Phase.GONE or has_expired(entry, self.ledger) else Done()
        )

    def _is_shared(self) -> bool:
        """Two entries can name one object, as two equal rules do. The last one deletes it."""
        twins = self.ledger.with_ref(self.ledger.ref(self.entry))
        if any(twin is not self.entry and twin.phase is Phase.LIVE for twin in twins):
            return True
        for job, name in self._restating():
            value = isinstance(job.ending, Done) and job.entry.fields.get(name)
            if value and self.driver.is_restated(self.entry.fields, value):
                return True
        # Another owner may have made the same object again after ours was deleted by hand.
        ref = self.ledger.ref(self.entry)
        return self.driver.has_natural_key and self.ledger.recorded_by_others(ref)

    def _is_expected_gone(self) -> bool:
        """Whether absence from a list proves it gone. A lagging list may omit a young object."""
        is_young = self.clock.now() < self.entry.sent_at + GRACE
        return (self._is_accepted and not is_young) or self._went_with_parent()

    def _went_with_parent(self) -> bool:
        deleted_with = self.driver.deleted_with(self.entry.fields, self.entry.seen)
        return not self.run.removed.isdisjoint(deleted_with)

    def _gone(self, reason: str = "") -> Done:
        if self.entry.cloud_id:
            # Removing this run's own failed attempt cannot have cleared anyone's blocker.
            self.run.changes += self.entry.proven or not self.run.is_new(self.entry)
            self.run.removed.add(self.ledger.ref(self.entry))
        self.entry.phase = Phase.GONE
        self.ledger.save(self.entry)
        self._release_copy()
        return Done(reason)

    def _release_copy(self) -> None:
        if (copy := copy_of(self.entry, self.ledger)) and copy not in self.run.removals:
            self.run.remove(copy)

    def _reason_to_stay(self) -> str:
        if self.run.is_kept(self.entry):
            return "kept" if self.run.options.goal is not Goal.FORGOTTEN else "left in the cloud"
        for user in self.ledger.users(self.entry):
            if user.phase is Phase.KEPT and user in self.run.removals and not user.duplicate:
                return f"kept, because {user.path} needs it"
        return ""

    async def _keep(self, why: str) -> Outcome:
        if self.driver.holds_data and self.run.options.goal is not Goal.FORGOTTEN:
            residues = [
                each for each in await self.gateway.obstacles(self.entry) if each.is_residue
            ]
            if isinstance(outcome := await apply_remedies(self, residues), Wait):
                return outcome
        # After a crash the next run may want the object again, and then has to mark it again.
        self.entry.needs_marker = True
        self.ledger.touch(self.entry)
        try:
            await self.gateway.set_marker(self.entry, is_ours=False)
        except (Refused, Impeded, NoEffect) as refusal:
            self.count_try("unmark")
            if self.tries("unmark") < UNMARK_TRIES:
                return Wait(str(refusal), self.next_try("unmark"))
            why += f"; its marker could not be removed ({refusal})"
        self.entry.phase, self.entry.needs_marker = Phase.KEPT, False
        self.ledger.save(self.entry)
        # Once this entry is dropped, an earlier attempt's tombstone would claim the object.
        for earlier in self.ledger.at(self.entry.path) if self.driver.has_natural_key else ():
            if earlier.phase is Phase.TOMBSTONE:
                earlier.phase = Phase.GONE
                self.ledger.save(earlier)
        self._release_copy()
        return Done(why)

    def _still_needed(self) -> Blocked | None:
        """Block the delete if an entry that is staying still uses the object."""
        blockers = tuple(
            Blocker(
                user.kind,
                user.cloud_id,
                user.path,
                f"is still wanted, and uses the {self.entry.kind}",
                self.ledger.driver(user).delete_command(self.ledger.item(user)),
            )
            for user in self.ledger.users(self.entry)
            if user.cloud_id
            and user not in self.run.removals
            and (job := self.run.job_of(user))
            and job.ending is not None
        )
        return Blocked(blockers) if blockers else None

    async def _destroy(self, condition: Condition) -> Outcome:
        driver, state = self.driver, condition.state
        if state is State.GOING or (state is State.BUSY and not driver.deletes_while_busy):
            return await stuck.wait_out(self, condition)
        if self.needs_second_read(condition) and (state is State.STUCK or self.tries("delete")):
            return self.poll(condition.reason)
        if state is State.STUCK:
            return await stuck.try_admin_fix(self, condition) or stuck.blocked(
                self, condition.reason, condition
            )
        why = str(self._refusal or condition.reason or "the delete shows no effect yet")
        if wait := self.until_next_try("delete", why):
            return wait
        copies = needs_copy(self.entry) and not self.tries("delete")
        if driver.check_before_delete or self.entry.duplicate or self.tries("delete") or copies:
            # Obstacles are cleared before the copy is made, so that the copy has the last data.
            if outcome := await self._clear():
                return outcome
        if copies and (outcome := await self._copy.advance()):
            return outcome
        if self.tries("delete") >= DELETE_TRIES:
            if self._refusal:
                cause = condition.reason if condition.admin_fix and state is State.READY else why
                return stuck.blocked(self, f"cannot be deleted: {cause}", condition)
            return Failed(f"still there after {DELETE_TRIES} deletes: {why}")
        if self.tries("delete") >= ADMIN_FIX_AFTER_TRIES + self.tries("admin fix"):
            if outcome := await stuck.try_admin_fix(self, condition):
                return outcome
        if self.driver.needs_parent_stopped and (outcome := await self._stop_outgoing_parents()):
            return outcome
        if outcome := await self._shut_down_first(condition):
            return outcome
        if self.tries("delete") and state is State.BROKEN:
            self.begin(f"sending the delete again, as {condition.reason}")
        else:  # One repeat is usual when a busy service is slow to show the first delete.
            self.begin("sending the delete again" if self.tries("delete") > 1 else "")
        return await self._send()

    async def _shut_down_first(self, condition: Condition) -> Outcome | None:
        """A delete cuts a server's power, so it first gets time to flush a volume that stays."""
        is_running = condition.state is State.READY and self.driver.stop(self.item)
        if self.tries("delete") or not (is_running or STOPPED in self.entry.fields):
            return None
        if not any(map(self._is_lasting_data, self.driver.needs(self.entry.fields, {}))):
            return None
        self._shutdown_ends = self._shutdown_ends or self.clock.now() + SHUTDOWN_WAIT
        if self.clock.now() >= self._shutdown_ends:  # A dead host must not hold up the delete.
            return None
        outcome = await self._stop(self.entry)
        return None if isinstance(outcome, Failed) else outcome

    def _is_lasting_data(self, ref: Ref) -> bool:
        driver, run = self.ledger.drivers.get(ref.kind), self.run
        return bool(driver and driver.holds_data) and not any(
            entry in run.removals and not (run.is_kept(entry) or entry.snapshot)
            for entry in self.ledger.with_ref(ref)
        )

    async def _stop_outgoing_parents(self) -> Outcome | None:
        """Shut down a server that is about to be deleted before its volume is taken from it."""
        for ref in self.driver.deleted_with(self.entry.fields, self.entry.seen):
            for parent in self.ledger.with_ref(ref):
                is_outgoing = parent in self.run.removals and not self.run.is_kept(parent)
                is_outgoing = is_outgoing and not self.run.protector(parent)
                if is_outgoing and (outcome := await self._stop(parent)):
                    return outcome
        return None

    async def _stop(self, parent: Entry) -> Outcome | None:
        driver, reason = self.ledger.driver(parent), f"stopping the old {parent.kind} first"
        if not (seen := await self.gateway.read(parent)):
            return None
        if driver.condition(seen).state is State.BUSY:
            return self.poll(reason)
        if not (remedy := driver.stop(self.ledger.item(parent))):
            return None
        if wait := self.until_next_try("stop", reason):
            return wait
        if self.tries("stop") >= STOP_TRIES:
            return await self._clear() or Failed(f"the old {parent.kind} does not stop")
        parent.fields = parent.fields | {STOPPED: True}
        self.ledger.save(parent)
        self.begin(reason)
        self.count_try("stop")
        try:
            await self.gateway.apply(remedy)
        except Refused as refusal:
            self.add_event(f"could not {remedy.verb}: {refusal}")
            return await self._clear() or self.poll(reason)
        return self.poll(reason)

    async def _send(self) -> Outcome:
        def intend() -> None:
            is_at_risk = self.driver.check_before_delete and not self.driver.is_guarded(self.item)
            stale = is_at_risk and self.clock.now() - queued_at > OBSTACLES_LIFE
            if stale or not self._is_still_due:
                raise _Outdated
            self.entry.delete_sent_at = self.clock.now()
            self.ledger.touch(self.entry)

        queued_at, earlier = self.clock.now(), self.entry.delete_sent_at
        try:
            async with self.gateway.writing(self.entry, intend):
                await self.driver.delete(self.item)
        except _Outdated:
            return AGAIN
        except (NotDelivered, ServerError):
            self.entry.delete_sent_at = earlier
            self.ledger.touch(self.entry)
            raise
        except Refused as refusal:
            self._refusal, self.entry.delete_sent_at = refusal, earlier
            self.count_try("delete", weight=2 if refusal.status == 403 else 1)
            if self.tries("delete") >= DELETE_TRIES or self.tries("delete") <= 2:
                self.allow_now("delete")  # See at once whether it is gone, or what is in the way.
            return AGAIN
        self._refusal, self._is_accepted, self.entry.delete_sent_at = None, True, earlier
        self.count_try("delete")
        return self.after_write("waiting for it to go")

    async def _clear(self) -> Outcome | None:
        obstacles = await self.gateway.obstacles(self.entry)
        deleted_with = (
            self.driver.deleted_with(self.entry.fields, self.entry.seen)
            if self.is_expedited
            else ()
        )
        for obstacle in (
            each for each in obstacles if self.driver.ref(each.kind, each.id) in deleted_with
        ):
            # A server in ERROR cannot detach a volume. If it is to go anyway, it goes first.
            parent = entry_of(obstacle, self.ledger)
            if parent and (removal := self.run.removals.get(parent)) and not removal.is_expedited:
                self.run.expedite(parent)
                return AGAIN
        if self.entry.duplicate:
            users = [o for o in obstacles if ownership(o, self.ledger) is not Ownership.OURS]
            if users or self.driver.in_use(self.item):
                user = f" by {users[0]}" if users else ""
                return await self._keep(f"kept: this duplicate is in use{user}")
        return await clear(self, obstacles)

    # Status and events

    def queue(self, behind: Job) -> None:
        if self._is_still_due:
            super().queue(behind)

    def record(self, outcome: Outcome | Held) -> None:
        entry = self.entry
        if not self._is_still_due:
            return
        mattered = self.has_begun or entry.cloud_id or (entry.proven and entry.label)
        if isinstance(outcome, Done) and not mattered:
            entry.progress, entry.reason = Progress.DONE, ""
            self.ledger.touch(entry)
        else:
            super().record(outcome)
