"""Gives each resource of a new owner's plan an object that exists already."""

import asyncio

from stoker.base.values import UNKNOWN, Json, is_known
from stoker.drivers.marker import unmarked
from stoker.drivers.records import Record, TimedRecord
from stoker.engine.model.plan import DesiredResource, Fact, Plan, in_order
from stoker.engine.preview.existing import Existing, mark_complete
from stoker.engine.run.context import Context
from stoker.store.records import Entry, Owner


class Matching:
    """Walks a plan in order. A subclass finds the objects. It writes nothing."""

    is_lenient = False  # Whether parts of the plan may be missing.

    def __init__(self, context: Context, owner: Owner, plan: Plan) -> None:
        self.context = context
        self.plan = plan
        self.ledger = context.in_background().ledger(owner, plan)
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
            await self._visit(self.plan.desired_resources)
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
        driver, facts = self.ledger.drivers[desired.kind], self.plan.facts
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
