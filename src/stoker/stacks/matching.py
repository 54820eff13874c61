"""Stores a stack whose objects exist already: to adopt or to recover it."""

from stoker.base.status import COMPLETE, FAILED, Status
from stoker.base.values import is_known
from stoker.engine import claims
from stoker.engine.preview.matching import Matching
from stoker.engine.run.context import Context
from stoker.stacks import history, listing
from stoker.stacks.planner import StackPlan
from stoker.stacks.spec import StackSpec
from stoker.store.records import Owner, Progress
from stoker.store.specs import Goal, RunOptions


class StackMatching(Matching):
    """Nothing is written until `store`."""

    def __init__(self, context: Context, owner: Owner, planned: StackPlan) -> None:
        super().__init__(context, owner, planned.plan)
        self.planned = planned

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
            self._commit(summary)
            owner.status, owner.outputs = Status.of("ADOPT", COMPLETE), outputs
            owner.good_spec, owner.good_revision = owner.spec.copy(), owner.revision
            self.ledger.add_event(None, summary)
            self.ledger.flush(conclude=True)

    def store_failure(self, spec: StackSpec, summary: str, path: str, error: Exception) -> None:
        """Store a stack that has no object, and has failed at the resource that holds this path."""
        context, owner = self.context, self.ledger.owner
        desired = self.planned.stack.desired_resources[path.partition("/")[0]]
        status, reason = Status.of("ADOPT", FAILED), self.ledger.mask(str(error))
        entry = self.ledger.add(desired.path, desired.kind, desired.label)
        entry.status, entry.progress, entry.reason = status, Progress.FAILED, reason
        self.ledger.save(entry)
        spec.has_adopted_nothing = True
        owner.spec.details, owner.spec.secrets = spec, sorted(self.plan.secrets)
        listing.describe(owner)
        with context.store.write():
            self._commit(summary)
            owner.status, owner.status_reason = status, reason
            self.ledger.add_event(None, reason)
            self.ledger.flush(conclude=True)

    def _commit(self, summary: str) -> None:
        claims.commit(self.context, self.ledger, "ADOPT", RunOptions(Goal.PRESENT, frozenset()))
        history.record(self.context, self.ledger.owner, summary)
