"""One attempt to make an owner's entries match its plan."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.drivers.base import State
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.outcome import Blocked, Done, Failed, Held, Verdict
from stoker.engine.model.plan import DesiredResource, Plan, is_under
from stoker.engine.run.converge import Converge
from stoker.engine.run.gateway import Gateway
from stoker.engine.run.preserve import copy_of
from stoker.engine.run.scheduler import Halted
from stoker.engine.run.state import EntryWork, RunState
from stoker.engine.run.teardown import Remove
from stoker.store.records import Entry, Phase, Progress
from stoker.store.specs import RunOptions

OUTPUTS_TIME_LIMIT = 15.0
MOST_ROUNDS = 10  # Of trying blocked entries again. A try can itself count as a change.


class Run(RunState):
    """One attempt to bring an owner's entries to a plan: a job for each, until all have ended."""

    def __init__(
        self,
        ledger: Ledger,
        options: RunOptions,
        plan: Plan,
        gateway: Gateway,
        admin: Cloud | None = None,
        scope: str | None = None,
    ) -> None:
        """With a scope it leaves all other paths alone, and other runs may work on those."""
        self.converging: dict[str, Converge] = {}
        self._others: list[EntryWork] = []
        super().__init__(ledger, options, plan, gateway, admin, scope)
        for entry in ledger.under(scope):
            if not plan.leaves_out(entry.path):
                self._prepare(entry)

    def _prepare(self, entry: Entry) -> None:
        """Reset the retry counts and the progress that an earlier run left."""
        if entry.phase is Phase.GONE:
            self.ledger.drop(entry)
        elif entry.phase is Phase.KEPT:
            entry.finished_at = None
        else:
            entry.progress, entry.reason, entry.tries = Progress.QUEUED, "", {}
            # A controller retries by itself, and is blocked until a try has ended otherwise.
            entry.blockers = entry.blockers if self.scope else []
            entry.started_at = entry.finished_at = None
            self.ledger.touch(entry)
            self._keeps_any |= entry.retain
            for predecessor in entry.after:
                self._followers.setdefault(predecessor, []).append(entry)

    async def finish(self) -> None:
        """Returns when nothing more can be done, or the scheduler is halted."""
        self._add(self.plan.desired_resources, self.scope)
        # A marker that lands late would stay on an object that has been let go by then.
        skipped = {e for e in self.ledger.entries.values() if e.needs_marker and self.is_kept(e)}
        await self._update_markers(skip=skipped.__contains__)
        if self.options.rollback_on_failure:
            self.scheduler.add(self.all_converged)
        await self.scheduler.run()
        self._search_tombstones_again()
        await self.scheduler.run()
        for _ in range(MOST_ROUNDS):
            if self.scheduler.halted or not self._retry_blocked():
                break
            await self.scheduler.run()
        # The run may have gone back to an object that it was about to let go.
        await self._update_markers(skip=lambda e: e not in skipped or e in self.removals)
        for job in self.jobs:
            if isinstance(job.ending, Blocked):
                self.ledger.add_event(job.entry, job.entry.reason)
        if all(isinstance(job.ending, Done) for job in self.converging.values()):
            await self._read_outputs_again()

    async def _update_markers(self, skip: Callable[[Entry], bool]) -> None:
        if self.scope is None:
            with suppress(Halted):
                await self.gateway.update_markers(skip)

    @property
    def verdict(self) -> Verdict | None:
        """None while any job has not ended."""
        endings = [job.ending for job in self.jobs]
        if None in endings:
            return None
        if all(isinstance(ending, Done) for ending in endings):
            return Verdict.DONE
        failed = any(isinstance(ending, Failed) for ending in endings)
        blocked = any(isinstance(ending, Blocked) for ending in endings)
        return Verdict.BLOCKED if blocked and not failed else Verdict.FAILED

    async def _read_outputs_again(self) -> None:
        """Read the objects that outputs use again, since a floating IP, say, changes its server."""

        async def at(job: Converge) -> None:
            if job.ended_at_change < self.changes:
                seen = await self.gateway.read(job.entry)
                if not (seen and job.driver.condition(seen).state is State.READY):
                    return
            try:
                await self.gateway.catch_up(job.entry)
            finally:
                job.publish()

        self.plan.consulted.clear()
        self.plan.outputs()
        jobs = (self.converging[path] for path in sorted(self.plan.consulted & {*self.converging}))
        used = [job for job in jobs if job.entry.cloud_id]
        with suppress(TimeoutError):  # The outputs then use the earlier readings.
            async with asyncio.timeout(OUTPUTS_TIME_LIMIT):
                await asyncio.gather(*map(at, used), return_exceptions=True)

    @property
    def jobs(self) -> list[EntryWork]:
        return [*self.converging.values(), *self.removals.values(), *self._others]

    def add(self, job: EntryWork) -> None:
        """Add a job that neither converges nor removes its entry."""
        self._others.append(job)
        self.scheduler.add(job)

    def _add(self, desired_resources: list[DesiredResource], scope: str | None) -> None:
        self._folded += [desired for desired in desired_resources if desired.unfold]
        self._keeps_any |= bool(self.plan.borrowed) or any(
            desired.retain for desired in desired_resources
        )
        self.ledger.retain_objects(self.plan.borrowed)
        for desired in desired_resources:
            self.converging[desired.path] = job = Converge(self, desired)
            self.superseding |= dict.fromkeys(desired.supersedes, job)
            self.scheduler.add(job)
        unwanted = [
            entry
            for entry in self.ledger.under(self.scope)
            if (scope is None or is_under(entry.path, scope)) and self._is_unwanted(entry)
        ]
        copies = {copy_of(entry, self.ledger) for entry in unwanted}  # Each stays with its source.
        for entry in unwanted:
            if entry not in copies:
                entry.retired |= entry.path in self.converging
                self.remove(entry)

    def _is_unwanted(self, entry: Entry) -> bool:
        if entry.phase in (Phase.KEPT, Phase.GONE) or entry in self.removals:
            return False
        if job := self.converging.get(entry.path):
            return job.entry is not entry
        if self.plan.leaves_out(entry.path):
            return False
        return not any(is_under(entry.path, desired.scope) for desired in self._folded)

    def unfold(self, desired: DesiredResource) -> None:
        assert desired.unfold
        desired_resources = desired.unfold()
        self._folded.remove(desired)
        desired.unfold, desired.after = (
            None,
            [*desired.after, *(each.path for each in desired_resources)],
        )
        self._add(desired_resources, desired.scope)

    def asks_for(self, path: str, name: str) -> bool:
        return bool(self.converging[path].desired.draft.get(name))

    def remove(self, entry: Entry) -> None:
        self.removals[entry] = job = Remove(self, entry)
        self.scheduler.add(job)

    def remove_duplicate(self, original: Entry, found: Json) -> None:
        twin = replace(original, id=self.ledger.clock.new_id(), cloud_id=found["id"], seen=found)
        twin.retired, twin.duplicate, twin.tries = True, True, {}
        self.ledger.entries[twin.id] = twin
        self.ledger.save(twin)
        self.remove(twin)

    def _search_tombstones_again(self) -> None:
        for entry, job in self.removals.items():
            if entry.phase is Phase.TOMBSTONE and job.ending is not None:
                self.scheduler.add(job)

    def _retry_blocked(self) -> bool:
        """Restart the blocked jobs that a later change may have freed. Say if there were any."""
        jobs = self.jobs
        blocked = [
            job
            for job in jobs
            if isinstance(job.ending, Blocked) and job.ended_at_change < self.changes
        ]
        if not blocked:
            return False
        for job in blocked:
            job.entry.tries = {action: [n - 1, 0] for action, (n, _) in job.entry.tries.items()}
        held = [job for job in (*jobs, self.all_converged) if isinstance(job.ending, Held)]
        for again in (*blocked, *held):
            self.scheduler.add(again)
        return True
