"""Gives each resource of a new stack an object that exists already: to adopt or to recover it."""

import asyncio

from stoker.base.status import COMPLETE, Status
from stoker.base.values import UNKNOWN, Json, is_known
from stoker.drivers.marker import unmarked
from stoker.drivers.records import Record, TimedRecord
from stoker.engine import claims
from stoker.engine.model.plan import DesiredResource, Fact, in_order
from stoker.engine.preview.existing import Existing, mark_complete
from stoker.engine.run.context import Context
from stoker.stacks import history, listing
from stoker.stacks.planner import StackPlan
from stoker.stacks.spec import StackSpec
from stoker.store.records import Entry, Owner
from stoker.store.specs import Goal, RunOptions


class Matching:
    """Walks a plan in order. A subclass finds the objects. Nothing is written until `store`."""

    is_lenient = False  # Whether parts of the stack may be missing.

    def __init__(self, context: Context, owner: Owner, planned: StackPlan) -> None:
        self.context = context
        self.planned = planned
        self.ledger = context.in_background().ledger(owner, planned.plan)
        self.gateway = context.gateway(self.ledger)
        self.existing = Existing(self.ledger, self.gateway)
        self.visited: dict[str, asyncio.Task[Entry | None]] = {}  # By path.

    async def locate(self, desired: DesiredResource, entry: Entry) -> bool:
        """Fill in the entry's object and fields, or say that there is no object."""
        raise NotImplementedError

    async def recall(self, driver: Record, entry: Entry) -> Json:
        """The value of a record. Nothing is waited for again."""
        seen = await driver.start(self.ledger.item(entry), entry.fields, ())
        done = {"data": "{}", "outputs": {}, "state": "done", "reason": "", "made": True}
        return seen | done if isinstance(driver, TimedRecord) else seen

    async def run(self) -> None:
        try:
            await self._visit(self.planned.plan.desired_resources)
        finally:
            for task in self.visited.values():
                task.cancel()
            await asyncio.gather(*self.visited.values(), return_exceptions=True)
            await self.gateway.close()

    async def _visit(self, desired_resources: list[DesiredResource]) -> None:
        """Side by side, so that they share their reads."""
        for desired in in_order(desired_resources):
            self.visited[desired.path] = asyncio.create_task(self._match(desired))
        await asyncio.gather(*(self.visited[desired.path] for desired in desired_resources))

    async def _match(self, desired: DesiredResource) -> Entry | None:
        leaders = [await self.visited[path] for path in desired.after]
        if desired.unfold and (all(leaders) or not self.is_lenient):
            await self._visit(desired.unfold())
        driver, facts = self.ledger.drivers[desired.kind], self.planned.plan.facts
        entry = self.ledger.add(desired.path, desired.kind, desired.label)
        if not await self._fill(desired, entry):
            self.ledger.drop(entry)
            facts[desired.path] = Fact(UNKNOWN, UNKNOWN)
            return None
        mark_complete(entry, desired)
        entry.public_id = desired.public_id
        entry.revision, entry.after = 1, [leader.id for leader in leaders if leader]
        self.ledger.save(entry)
        seen, item = entry.seen, self.ledger.item(entry)
        if not isinstance(driver, Record):
            seen = unmarked(seen) | {n: await driver.extra(item, n) for n in desired.extras}
        facts[desired.path] = Fact(entry.cloud_id, seen)
        return entry

    async def _fill(self, desired: DesiredResource, entry: Entry) -> bool:
        driver = self.ledger.drivers[desired.kind]
        if not isinstance(driver, Record):
            return await self.locate(desired, entry)
        entry.fields, entry.names = await self.gateway.resolve(desired.fields(), driver, {})
        if is_known(entry.fields):
            entry.seen = await self.recall(driver, entry)
        return is_known(entry.fields)

    def store(self, spec: StackSpec, summary: str) -> None:
        """Store the stack and all of its entries in one transaction."""
        context, owner, plan = self.context, self.ledger.owner, self.planned.plan
        spec.inputs.groups = self.planned.stack.memory
        owner.spec.details, owner.spec.secrets = spec, sorted(plan.secrets)
        owner.protection = dict.fromkeys(plan.protected, True)
        outputs = {k: v if is_known(v) else None for k, v in plan.outputs()[0].items()}
        listing.describe(owner)
        owner.spec.hooks = dict(spec.inputs.bundle.root_registry.hooks())
        owner.spec.sinks = spec.inputs.bundle.event_sinks
        with context.store.write():
            claims.commit(context, self.ledger, "ADOPT", RunOptions(Goal.PRESENT, frozenset()))
            history.record(context, owner, summary)
            owner.status, owner.outputs = Status.of("ADOPT", COMPLETE), outputs
            owner.good_spec, owner.good_revision = owner.spec.copy(), owner.revision
            self.ledger.add_event(None, summary)
            self.ledger.flush(conclude=True)
