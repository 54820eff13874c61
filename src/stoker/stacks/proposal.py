"""Plans a stack's inputs against the state and the cloud, and submits the result."""

from collections.abc import Collection
from dataclasses import dataclass

from msgspec.structs import replace

from stoker.base.errors import BadInput
from stoker.engine.model.preview import Preview
from stoker.engine.owners import Owners
from stoker.engine.preview.prediction import predict_apply
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.hot.bundle import Bundle
from stoker.services.nova.zones import list_zones
from stoker.stacks.membership import membership_of
from stoker.stacks.planner import StackPlan, plan_stack
from stoker.stacks.spec import StackInputs, StackSpec
from stoker.store.records import Owner
from stoker.store.specs import RunOptions

STACKS = Owners("stack")


@dataclass(frozen=True)
class StackRequest:
    """A template that a user wants a stack to match."""

    name: str
    bundle: Bundle
    signal_url: str | None = None
    skip_signals: bool = False
    rollback: bool = False


@dataclass(frozen=True)
class Proposal:
    """What it would take to bring a stack, in the version that was read, to new inputs."""

    owner: Owner
    inputs: StackInputs
    planned: StackPlan  # With the batches that the preview calls for.
    preview: Preview


def plan_for(
    context: Context, owner: Owner, inputs: StackInputs, preview: Preview | None = None
) -> StackPlan:
    membership = membership_of(context.store.entries(owner.id), preview)
    return plan_stack(inputs, owner.name, owner.id, owner.project_id, membership)


async def propose(
    context: Context,
    owner: Owner,
    inputs: StackInputs,
    *,
    wait_for_cloud: bool,
    marked: Collection[str] = (),
) -> Proposal:
    """`marked` has the ids of the entries that are to be replaced in any case."""
    drafts: list[StackPlan] = []

    def draft() -> StackPlan:
        drafts.append(plan_for(context, owner, inputs))
        return drafts[-1]

    preview = await predict_apply(
        context, owner, lambda: draft().plan, marked, wait_for_cloud=wait_for_cloud
    )
    planned = plan_for(context, owner, inputs, preview)
    planned.stack.memory |= drafts[-1].stack.memory  # The preview has unfolded the later groups.
    preview.notes += planned.stack.notices
    return Proposal(owner, inputs, planned, preview)


async def inputs_for(context: Context, owner: Owner, request: StackRequest) -> StackInputs:
    """The request's template, with what the stack has to remember from its earlier inputs."""
    before = StackSpec.of(owner).stored_inputs or StackInputs(request.bundle)
    keeps_url = not (request.signal_url or request.skip_signals)
    asks_for_zones = "Fn::GetAZs" in request.bundle.mentions
    if good := good_inputs(owner):
        _check_immutable(good.bundle, request.bundle)
    return replace(
        before,
        bundle=request.bundle,
        signal_url=before.signal_url if keeps_url else request.signal_url,
        signal_key=before.signal_key or f"{context.cloud.clock.dice.getrandbits(256):064x}",
        zones=await list_zones(context.cloud) if asks_for_zones else None,
    )


async def propose_request(
    context: Context, owner: Owner, request: StackRequest, *, wait_for_cloud: bool
) -> Proposal:
    inputs, marked = await inputs_for(context, owner, request), StackSpec.of(owner).unhealthy
    return await propose(context, owner, inputs, wait_for_cloud=wait_for_cloud, marked=marked)


def good_inputs(owner: Owner) -> StackInputs | None:
    """Those of the last spec that converged."""
    return owner.good_spec.details_as(StackSpec).stored_inputs if owner.good_spec else None


def _check_immutable(before: Bundle, after: Bundle) -> None:
    old, new = before.root_values(), after.root_values()
    for name in old.keys() & new.keys():
        (was, old_value), (now, new_value) = old[name], new[name]
        if was.immutable or now.immutable:
            if was.accept(old_value, custom=False) != now.accept(new_value):
                raise BadInput(f"parameter {name!r} is immutable, and cannot be changed")


def submit(context: Context, proposal: Proposal, action: str, options: RunOptions) -> None:
    """It raises `Stale` if the stack has changed since the proposal was made."""
    options = replace(options, replace=proposal.preview.marked)
    submit_plan(context, proposal.owner, action, proposal.planned, options)


def submit_plan(
    context: Context, owner: Owner, action: str, planned: StackPlan, options: RunOptions
) -> None:
    adopt_plan(owner, planned)
    runner.submit(context, owner, action, options, planned.plan)


def adopt_plan(owner: Owner, planned: StackPlan) -> None:
    # The spec shares the planner's memory, to which groups add as they unfold during the run.
    StackSpec.of(owner).stored_inputs = replace(planned.stack.spec, groups=planned.stack.memory)
