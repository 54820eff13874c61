"""Suspends a stack's servers and alarms, and resumes them. Deployments run those actions."""

from collections.abc import Iterator

from stoker.base.status import Status
from stoker.cloud.errors import Refused
from stoker.drivers.base import State
from stoker.drivers.records import Record
from stoker.engine.model.outcome import Done, Failed, Outcome, Verdict, Wait
from stoker.engine.model.plan import Plan, is_in_snapshot
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.engine.run.job import EntryJob
from stoker.engine.run.run import Run
from stoker.engine.run.runner import Result
from stoker.engine.run.scheduler import Edge, Need
from stoker.stacks.spec import StackSpec
from stoker.store.records import Entry, Owner, Phase

SUSPEND, RESUME = "SUSPEND", "RESUME"
TRIES = 6


class _Switch(EntryJob):
    """Suspends or resumes one object. It goes by what it reads, so it can be repeated."""

    def __init__(self, run: Run, entry: Entry) -> None:
        super().__init__(run, entry)
        self.after: list[_Switch] = []
        self._trouble = "it shows no effect"
        entry.tries = {}

    @property
    def action(self) -> str:
        return self.ledger.owner.status.action

    def keeps_status(self, status: Status) -> bool:
        return False

    def prerequisites(self) -> Iterator[Edge]:
        return (Edge(job, Need.ENDING) for job in self.after)

    async def advance(self) -> Outcome:
        entry, driver, verb = self.entry, self.driver, self.action.lower()
        if isinstance(driver, Record):
            return await self._run_action(driver)
        if not (entry.cloud_id and driver.can_suspend):
            return Done()
        if not await self.gateway.read(entry):
            return Done("it is gone")
        if (condition := driver.condition(entry.seen)).state is State.BUSY:
            return self.poll(condition.reason)
        if not (remedy := driver.suspension(self.item, is_suspended=self.action == SUSPEND)):
            return Done(condition.reason if condition.state is not State.READY else "")
        if wait := self.until_next_try(verb, f"waiting for it to {verb}"):
            return wait
        if self.tries(verb) >= TRIES:
            return Failed(f"could not {remedy.verb}: {self._trouble}")
        self.begin()
        try:
            await self.gateway.apply(remedy)
        except Refused as refusal:
            self._trouble = str(refusal)
            self.count_try(verb, weight=1 if refusal.status in driver.passing_refusals else TRIES)
            return Wait(self._trouble, 0, trouble=True)
        self.count_try(verb)
        return self.after_write(f"waiting for it to {verb}")

    async def _run_action(self, driver: Record) -> Outcome:
        entry = self.entry
        if not self.has_begun:
            signals = self.ledger.signals(entry, entry.fields)
            if not (seen := await driver.switch(self.item, self.action, signals)):
                return Done()
            entry.seen = seen
            self.begin()
            self.ledger.save(entry)
        condition = self.follow(driver)
        if condition.state is State.BUSY:
            return self.poll(condition.reason)
        return Done() if condition.state is State.READY else Failed(condition.reason)


def _add_jobs(run: Run) -> None:
    """What was created last is suspended first."""
    jobs = {
        entry.id: _Switch(run, entry)
        for entry in run.ledger.entries.values()
        if entry.phase is Phase.LIVE and not is_in_snapshot(entry.path)
    }
    for job in jobs.values():
        for leader in (jobs[key] for key in job.entry.after if key in jobs):
            first, second = (job, leader) if job.action == SUSPEND else (leader, job)
            second.after.append(first)
        run.add(job)


async def carry_out(context: Context, owner: Owner) -> Result:
    def end(verdict: Verdict) -> None:
        if verdict is Verdict.DONE:
            StackSpec.of(owner).is_suspended = owner.status.action == SUSPEND

    return await runner.execute_aside(
        context, owner, Plan(), runner.NOWHERE, add_jobs=_add_jobs, end=end
    )
