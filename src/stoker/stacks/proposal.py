"""Plans a stack's inputs against the state and the cloud, and submits the result."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from stoker.base.errors import BadInput, Conflict, suggestion
from stoker.base.paths import is_under, lineage
from stoker.base.values import Json
from stoker.drivers.records import Group
from stoker.engine.model.edits import Edits
from stoker.engine.model.preview import Ground, Preview
from stoker.engine.model.selection import narrow
from stoker.engine.owners import Owners
from stoker.engine.preview.prediction import predict_apply
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.hot.bundle import Bundle
from stoker.schema.limits import MOST_RESOURCES
from stoker.services.nova.zones import list_zones
from stoker.stacks import configs, listing
from stoker.stacks.corrections import corrected_parameters, corrections
from stoker.stacks.group_types import AutoScalingGroup
from stoker.stacks.groups import SUCCESSORS
from stoker.stacks.local_changes import add_local_changes
from stoker.stacks.membership import membership_of
from stoker.stacks.moves import Relocation
from stoker.stacks.planner import StackPlan, plan_stack
from stoker.stacks.spec import SORT, Move, Restored, StackInputs, StackSpec
from stoker.stacks.succession import with_successors, without_successors
from stoker.store.records import Entry, Owner, Phase
from stoker.store.specs import Goal, RunOptions

STACKS = Owners(SORT)


class Choices(Struct, frozen=True):
    """How one apply departs from simply following its template."""

    replace: frozenset[str] = frozenset()  # Paths to replace, whether or not they have changed.
    only: frozenset[str] = frozenset()
    excluded: frozenset[str] = frozenset()
    prune: bool = False  # Remove what was added outside Stoker.


class Restoration(Struct, frozen=True):
    """What a snapshot adds to its template."""

    groups: dict[str, Json]
    copies: dict[str, Restored]  # By `Origin.key`.


class StackRequest(Struct, frozen=True):
    """A template that a user wants a stack to match. A saved plan holds one."""

    name: str
    bundle: Bundle
    signal_url: str | None = None
    skip_signals: bool = False
    rollback: bool = False
    choices: Choices = Choices()
    moves_seen: int | None = None  # For the template of an earlier revision, as in `StackInputs`.
    secret_parameters: list[str] = []
    most_resources: int = MOST_RESOURCES
    restoration: Restoration | None = None

    def action_on(self, *, exists: bool) -> str:
        return "RESTORE" if self.restoration else "UPDATE" if exists else "CREATE"


@dataclass(frozen=True)
class Proposal:
    """What it would take to bring a stack, in the version that was read, to new inputs."""

    owner: Owner
    inputs: StackInputs
    planned: StackPlan  # With the batches that the preview calls for.
    preview: Preview
    choices: Choices
    moves: Sequence[Move]


class PlanRefused(Conflict):
    """The plan has violations. Nothing was changed."""

    def __init__(self, proposal: Proposal) -> None:
        super().__init__(runner.abridged([each.reason for each in proposal.preview.violations]))
        self.owner, self.preview = proposal.owner, proposal.preview


def _plan(
    context: Context,
    owner: Owner,
    inputs: StackInputs,
    edits: Edits,
    choices: Choices,
    preview: Preview | None = None,
) -> StackPlan:
    entries = edits.applied_to(context.store.entries(owner.id))
    in_cloud = preview and Preview([each for each in preview.changes if not each.is_local])
    membership = membership_of(
        entries, lambda path: inputs.origin(owner.name, owner.id, path).own_id, in_cloud
    )
    inputs.bundle.findings.secrets.add(
        [inputs.bundle.parameters.get(name) for name in inputs.secret_parameters]
    )
    planned = plan_stack(inputs, owner.name, owner.id, owner.project_id, membership)
    planned.plan.edits = edits
    if choices.only or choices.excluded:
        narrow(planned.plan, choices.only, choices.excluded, entries)
    return planned


def plan_with_moves(context: Context, relocation: Relocation, choices: Choices) -> StackPlan:
    """A move can change which members a group has, so each calls for a new plan."""
    while True:
        planned = _plan(
            context, relocation.owner, relocation.as_stored(), relocation.edits, choices
        )
        if not relocation.follow(planned.stack):
            return planned


async def propose(
    context: Context,
    owner: Owner,
    inputs: StackInputs,
    *,
    wait_for_cloud: bool,
    marked: Collection[str] = (),
    choices: Choices | None = None,
    is_submitted: bool = False,
) -> Proposal:
    """`marked` has the ids of the entries that are to be replaced in any case.

    Inputs that are submitted already have had their moves, and get no more.
    """
    choices, drafts = choices or Choices(), list[StackPlan]()
    relocation = Relocation(owner, inputs, () if is_submitted else context.store.entries(owner.id))

    if corrected := {} if is_submitted else corrected_parameters(owner, inputs.bundle):
        relocation.edits.fields = corrections(context.in_background().ledger(owner), corrected)

    def draft() -> StackPlan:
        drafts.append(plan_with_moves(context, relocation, choices))
        return drafts[-1]

    async def predict() -> Preview:
        all_marked = {*marked}
        if choices.replace or choices.only or choices.excluded:
            _check_paths(draft(), relocation.entries, choices)
            all_marked |= _ids_to_replace(relocation.entries, choices.replace)
        terms = {"wait_for_cloud": wait_for_cloud, "prune": choices.prune}
        return await predict_apply(context, owner, lambda: draft().plan, all_marked, **terms)

    preview = await predict()
    while relocation.follow(drafts[-1].stack):  # The preview has unfolded more, with more hints.
        preview = await predict()
    inputs = relocation.as_stored()
    planned = _plan(context, owner, inputs, relocation.edits, choices, preview)
    planned.stack.memory |= drafts[-1].stack.memory  # The preview has unfolded the later groups.
    planned.plan.protected |= drafts[-1].plan.protected
    preview.notes += planned.stack.notices
    if paths := [e.path for e in relocation.entries if e.id in relocation.edits.fields]:
        preview.notes.append(
            f"The new value of {', '.join(corrected)} is taken to be what {runner.abridged(paths)} "
            "has had all along, as the cloud does not show that. To give it a new one, replace it"
        )
    add_local_changes(preview, relocation, drafts[-1])
    return Proposal(owner, inputs, planned, preview, choices, relocation.moves)


def _check_paths(planned: StackPlan, entries: Sequence[Entry], choices: Choices) -> None:
    known = {*planned.stack.nodes, *(path for e in entries for path in lineage(e.path) if path)}
    for path in sorted((choices.replace | choices.only | choices.excluded) - known):
        raise BadInput(f"neither the template nor the stack has {path!r}{suggestion(path, known)}")
    for path in sorted(filter(planned.plan.leaves_out, choices.replace)):
        raise BadInput(f"{path} cannot be both replaced and left out")


def _ids_to_replace(entries: Sequence[Entry], paths: Collection[str]) -> set[str]:
    """A path stands for the resources under it. A helper is replaced only by its own path."""
    return {
        entry.id
        for entry in entries
        if entry.phase is Phase.LIVE and not entry.retired and entry.kind != Group.name
        if entry.path in paths or (entry.label and any(is_under(entry.path, p) for p in paths))
    }


async def inputs_for(context: Context, owner: Owner, request: StackRequest) -> StackInputs:
    """The request's template, with what the stack has to remember from its earlier inputs."""
    spec, bundle = StackSpec.of(owner), request.bundle
    before = spec.stored_inputs or StackInputs(bundle, has_arns=True)
    keeps_url = not (request.signal_url or request.skip_signals)
    if good := good_inputs(owner):
        _check_immutable(good.bundle, bundle)
    moves_seen = (
        before.moves_seen if bundle.templates == before.bundle.templates else len(spec.moves)
    )
    still_secret = (
        name
        for name in before.secret_parameters
        if bundle.parameters.get(name) == before.bundle.parameters.get(name)
    )
    if any(memory.get(SUCCESSORS) for memory in before.groups.values()):
        entries = context.store.entries(owner.id)
        before = replace(before, groups=without_successors(before.groups, entries))
    if restoration := request.restoration:
        before = replace(before, groups=restoration.groups, restored=restoration.copies)
    elif before.restored:  # A resource that has been removed starts afresh if it is added again.
        keys = {before.origin("", "", e.path).key for e in context.store.entries(owner.id)}
        before = replace(before, restored={k: v for k, v in before.restored.items() if k in keys})
    return replace(
        before,
        bundle=bundle,
        signal_url=before.signal_url if keeps_url else request.signal_url,
        signal_key=before.signal_key or f"{context.cloud.clock.dice.getrandbits(256):064x}",
        zones=await list_zones(context.cloud) if "Fn::GetAZs" in bundle.mentions else None,
        configs=configs.named_in(context.store, owner, bundle, before.configs or {}),
        moves_seen=moves_seen if request.moves_seen is None else request.moves_seen,
        secret_parameters=sorted({*still_secret, *request.secret_parameters}),
        most_resources=request.most_resources,
    )


async def propose_request(
    context: Context, owner: Owner, request: StackRequest, *, wait_for_cloud: bool
) -> Proposal:
    inputs, choices = await inputs_for(context, owner, request), request.choices
    marked, options = {*StackSpec.of(owner).unhealthy}, owner.spec.options
    if request.restoration:  # A volume gets the data only as a new one.
        is_repeat = owner.status.action == "RESTORE" and is_unfinished(owner, inputs)
        is_repeat &= StackSpec.of(owner).inputs.restored.keys() == inputs.restored.keys()
        marked |= options.replace if is_repeat else _restored_volumes(context, owner, inputs)
    if (
        choices.replace
        and options.replace_paths == choices.replace
        and is_unfinished(owner, inputs)
    ):
        # The command is being repeated, and must not replace what it has already made anew.
        marked |= options.replace
        proposal = await propose(
            context,
            owner,
            inputs,
            wait_for_cloud=wait_for_cloud,
            marked=marked,
            choices=replace(choices, replace=frozenset()),
        )
        return dataclasses.replace(proposal, choices=choices)
    ask = partial(
        propose, context, owner, wait_for_cloud=wait_for_cloud, marked=marked, choices=choices
    )
    proposal = await ask(inputs)
    if groups := _successors(context, proposal):
        return await ask(replace(inputs, groups=inputs.groups | groups))
    return proposal


def _successors(context: Context, proposal: Proposal) -> dict[str, Json]:
    stack, preview = proposal.planned.stack, proposal.preview
    is_plain = proposal.choices == Choices() and not (proposal.moves or preview.violations)
    has_scaling = any(isinstance(node, AutoScalingGroup) for node in stack.nodes.values())
    if not (is_plain and has_scaling and (preview.changes or preview.revised)):
        return {}
    ledger = context.in_background().ledger(proposal.owner)
    return with_successors(stack, preview, [*ledger.entries.values()], ledger.drivers)


def _restored_volumes(context: Context, owner: Owner, inputs: StackInputs) -> set[str]:
    volumes = (e for e in context.store.entries(owner.id) if e.kind == "volume" and not e.retired)
    return {e.id for e in volumes if inputs.origin("", "", e.path).key in inputs.restored}


def is_unfinished(owner: Owner, inputs: StackInputs) -> bool:
    """Whether an earlier apply of the same template and parameters has not completed."""
    before = StackSpec.of(owner).stored_inputs
    return not owner.status.is_complete and before is not None and before.bundle == inputs.bundle


def is_settled(owner: Owner) -> bool:
    """Whether the stack is what its template says, so that unattended work may apply it again."""
    spec, good, options = StackSpec.of(owner), good_inputs(owner), owner.spec.options
    is_whole = options.goal is Goal.PRESENT and not (options.is_partial or spec.is_edited)
    is_same = good is not None and good.bundle == spec.inputs.bundle
    return is_whole and is_same and not (owner.status.is_in_progress or spec.is_suspended)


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
    preview, choices = proposal.preview, proposal.choices
    # Heat's clients expect an update that is restricted to be accepted, and then to fail.
    is_bound_to_fail = context.permissions and options.consent is None
    is_bound_to_fail = is_bound_to_fail and all(
        each.ground is Ground.RESTRICTED for each in preview.violations
    )
    if preview.violations and not is_bound_to_fail:
        raise PlanRefused(proposal)
    if StackSpec.of(proposal.owner).is_suspended:
        raise Conflict(f"stack {proposal.owner.name!r} is suspended: resume it first")
    if StackSpec.of(proposal.owner).has_adopted_nothing:
        raise Conflict(
            f"stack {proposal.owner.name!r} has adopted nothing, so an update would create all of "
            "it a second time: delete it, and adopt again"
        )
    options = replace(
        options,
        replace=preview.marked,
        replace_paths=choices.replace,
        only=choices.only,
        excluded=choices.excluded,
        prune=frozenset(preview.prune),
    )
    submit_plan(context, proposal.owner, action, proposal.planned, proposal.moves, options)


def submit_plan(
    context: Context,
    owner: Owner,
    action: str,
    planned: StackPlan,
    moves: Sequence[Move],
    options: RunOptions,
) -> None:
    adopt_plan(owner, planned)
    spec = StackSpec.of(owner)
    spec.moves, spec.is_edited = [*spec.moves, *moves], False
    runner.submit(context, owner, action, options, planned.plan)


def adopt_plan(owner: Owner, planned: StackPlan) -> None:
    # The spec shares the planner's memory, to which groups add as they unfold during the run.
    stack = planned.stack
    restored = {key: each for key, each in stack.spec.restored.items() if key not in stack.lapsed}
    StackSpec.of(owner).stored_inputs = replace(stack.spec, groups=stack.memory, restored=restored)
    owner.spec.hooks = dict(stack.bundle.root_registry.hooks())
    owner.spec.sinks = stack.bundle.event_sinks
    listing.describe(owner, planned.stack.budget.stored.used)
