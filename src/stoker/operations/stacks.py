"""What a user can ask of a stack. A command waits for the result, and an API only submits."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from stoker.base.errors import BadInput, Conflict, Missing
from stoker.base.paths import is_under
from stoker.base.status import COMPLETE, FAILED, IN_PROGRESS, Status
from stoker.base.values import Json
from stoker.engine.model.plan import Plan
from stoker.engine.model.preview import Preview
from stoker.engine.model.protection import Protected as Protected
from stoker.engine.owners import Review
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result
from stoker.engine.submission import InUse as InUse
from stoker.engine.submission import refuse_if_in_use, retry_if_stale, submit_when_settled
from stoker.heat_migration.tree import owners_in_heat
from stoker.purge.owners import refuse_if_being_purged
from stoker.stacks import history, lifecycle, proposal, rollback, saved_plan
from stoker.stacks.proposal import STACKS as STACKS
from stoker.stacks.proposal import PlanRefused as PlanRefused
from stoker.stacks.proposal import Proposal, StackRequest, propose_request
from stoker.stacks.renames import likely_renames
from stoker.stacks.saved_plan import SavedPlan
from stoker.stacks.spec import Settings, StackSpec
from stoker.store.errors import JustDeleted, Stale
from stoker.store.records import Entry, Event, Owner
from stoker.store.specs import Goal, RunOptions

USUAL_MINUTES = 60
MARKED = "Marked unhealthy by api"


class Duplicate(Conflict):
    """The project has objects of an owner with this name that the state does not know."""


@dataclass(frozen=True)
class Overrides:
    """The refusals that a user has switched off."""

    take_over: bool = False  # Of a stack that another command is working on.
    allow_duplicate: bool = False


def refuse_duplicate(preview: Preview) -> None:
    if preview.namesake:
        raise Duplicate(preview.namesake)


def _bound_or_new(context: Context, name: str) -> Owner:
    return STACKS.bound(context, name) or STACKS.new(context, name)


async def _propose(
    context: Context, owner: Owner, request: StackRequest, *, wait_for_cloud: bool
) -> Proposal:
    proposed = await propose_request(context, owner, request, wait_for_cloud=wait_for_cloud)
    await _refuse_heats_objects(context, proposed)
    proposed.preview.violations += likely_renames(proposed)
    if request.rollback:
        proposed.preview.rollback_deletes = await rollback.predict_deletes(context, proposed)
    return proposed


async def _refuse_heats_objects(context: Context, proposed: Proposal) -> None:
    """Heat puts no marker on its objects, so only Heat can say that it has one."""
    if imported := proposed.planned.plan.edits.added:
        # Where Stoker serves Heat's API, its own stacks are listed there.
        own = {each.id for each in context.store.outlines(context.cloud.project_id)}
        in_heat = await owners_in_heat(context.cloud, own)
        for entry in imported:
            if name := in_heat.get(entry.cloud_id):
                raise BadInput(
                    f"{entry.path}: cannot import {entry.cloud_id}: it belongs to Heat's stack "
                    f"{name!r}. To take over that whole stack, adopt it"
                )


async def plan(context: Context, request: StackRequest) -> Preview:
    owner = _bound_or_new(context, request.name)
    return (await _propose(context, owner, request, wait_for_cloud=True)).preview


async def plan_to_save(context: Context, request: StackRequest) -> tuple[Preview, Json]:
    """The plan, and the content of a file that `apply_saved` takes."""
    owner = _bound_or_new(context, request.name)
    proposed = await _propose(context, owner, request, wait_for_cloud=True)
    return proposed.preview, saved_plan.save(context, request, proposed)


async def apply(
    context: Context,
    request: StackRequest,
    review: Review,
    overrides: Overrides | None = None,
    saved: SavedPlan | None = None,
) -> Result:
    """Plan, have the plan reviewed, and do what it showed. A plan that lapses is made again."""
    allowed, reviewed = overrides or Overrides(), list[Preview]()

    async def attempt(owner: Owner, is_busy: bool) -> Proposal:
        proposed = await _propose(context, owner, request, wait_for_cloud=saved is not None)
        preview = proposed.preview
        if saved:
            saved_plan.verify(context, saved, proposed)
        if not allowed.allow_duplicate:
            refuse_duplicate(preview)
        if preview.violations:
            raise PlanRefused(proposed)
        if not (reviewed and reviewed[-1].has_same_effects(preview)):
            review(preview)
            reviewed.append(preview)
        if is_busy:
            raise Stale(owner)
        if owner.status.is_in_progress:  # A process that has only stalled may still write.
            preview.readings.forget_objects()
        _submit_reviewed(context, request, proposed, saved.id if saved else "")
        return proposed

    submitted = await submit_when_settled(
        context, lambda: _bound_or_new(context, request.name), attempt, take_over=allowed.take_over
    )
    readings = submitted.preview.readings
    # A deleted namesake's create may have landed late, and have the name that this one needs.
    deleted = [e for e in context.store.owners(STACKS.sort, request.name) if e.deleted_at]
    unswept = {each.id for each in context.store.owners_to_sweep()} if deleted else set()
    for other in deleted:
        if other.id in unswept:
            await runner.sweep_owner(context.in_background(), other)
    result = await runner.execute(context, submitted.owner, submitted.planned.plan, readings)
    return await lifecycle.roll_back_if_asked(context, result)


def _submit_reviewed(
    context: Context, request: StackRequest, proposed: Proposal, plan_id: str
) -> None:
    owner, preview = proposed.owner, proposed.preview
    options = RunOptions(
        consent=preview.consent,
        rollback_on_failure=request.rollback,
        rollback_consent=frozenset(c.entry.id for c in preview.rollback_deletes if c.entry),
        first_revision=rollback.first_revision(proposed),
        skip_signals=request.skip_signals,
        plan_id=plan_id,
    )
    StackSpec.of(owner).timeout = owner.spec.fallback = None
    _submit(context, proposed, request.action_on(exists=bool(owner.good_spec)), options)


async def submit_saved(
    context: Context, name: str, file: str, check: Callable[[Proposal], None]
) -> Owner:
    """Leave just what a saved plan showed to a worker. `check` is as in `submit_apply`."""
    saved = saved_plan.load(context.store, file, name)

    async def attempt() -> Owner:
        if (owner := _bound_or_new(context, name)).spec.options.plan_id == saved.id:
            return owner  # It was sent twice.
        await refuse_if_in_use(context, owner)
        proposed = await _propose(context, owner, saved.request, wait_for_cloud=True)
        saved_plan.verify(context, saved, proposed)
        refuse_duplicate(proposed.preview)
        with context.store.write():
            _submit_reviewed(context, saved.request, proposed, saved.id)
            check(proposed)
        return owner

    return await retry_if_stale(attempt)


def _submit(context: Context, proposed: Proposal, action: str, options: RunOptions) -> None:
    """Submit, and add a revision unless the apply only repeats the last one."""
    owner, preview = proposed.owner, proposed.preview
    before = StackSpec.of(owner).stored_inputs
    is_same = before is not None and before.bundle == proposed.inputs.bundle
    is_resumed = is_same and owner.status == Status.of(action, IN_PROGRESS)
    is_idle = is_same and owner.status.is_complete and not preview.has_changes
    with context.store.write():
        refuse_if_being_purged(context.store, owner)
        proposal.submit(context, proposed, action, options)
        if not (is_resumed or is_idle):
            history.record(context, owner, history.summary_of(preview))


async def apply_saved(
    context: Context, name: str, file: bytes, review: Review, overrides: Overrides
) -> Result:
    """Do what a saved plan showed. One that was cut short is carried on, and destroys no more."""
    saved = saved_plan.load(context.store, file, name)
    owner = STACKS.bound(context, name)
    if not owner or owner.spec.options.plan_id != saved.id:
        return await apply(context, saved.request, review, overrides, saved)
    if owner.status.is_complete or owner.status.action not in ("CREATE", "UPDATE"):
        raise saved_plan.OutdatedPlan("it has been applied already")
    if not overrides.take_over:
        await refuse_if_in_use(context, owner)
    review(Preview(notes=["An earlier command has begun this plan. This one carries on."]))
    runner.submit(context, owner, owner.status.action, owner.spec.options, Plan())
    return await lifecycle.resume(context, owner)


async def check(context: Context, name: str) -> Preview:
    return await lifecycle.check(context, STACKS.existing(context, name))


async def submit_apply(
    context: Context,
    prepare: Callable[[], Awaitable[tuple[Owner, StackRequest, Settings]]],
    check: Callable[[Proposal], None] = lambda proposal: None,
) -> Owner:
    """Lay new inputs over the last, as Heat does, and leave the work to a worker.

    Nobody reviews a plan, so anything may be replaced, and a rollback goes back one template.
    `prepare` reads the stack, and is called again if that changes meanwhile. `check` is called in
    the transaction that stores the change, and raises to refuse it.
    """

    async def attempt() -> Owner:
        owner, request, settings = await prepare()
        proposed = await propose_request(context, owner, request, wait_for_cloud=False)
        await _refuse_heats_objects(context, proposed)
        rollback.fall_back_to_current(owner)
        spec = StackSpec.of(owner)
        spec.settings, spec.timeout = settings, 60 * (settings.timeout_mins or USUAL_MINUTES)
        options = RunOptions(
            rollback_on_failure=not settings.disable_rollback, first_revision=owner.revision + 1
        )
        with context.store.write():
            _submit(context, proposed, request.action_on(exists=bool(owner.version)), options)
            check(proposed)
        return owner

    return await retry_if_stale(attempt)


def submit_delete(context: Context, owner: Owner) -> None:
    with suppress(JustDeleted):
        runner.submit_removal(context, owner, RunOptions(Goal.ABSENT))


def submit_forget(context: Context, owner: Owner) -> None:
    runner.submit_removal(context, owner, RunOptions(Goal.FORGOTTEN))


def require_staying(owner: Owner) -> None:
    if owner.deleted_at:
        raise Missing(f"stack {owner.name!r} is deleted")
    if owner.spec.options.is_removal:
        raise Conflict(f"stack {owner.name!r} is {owner.status}, and can only be deleted")


def require_at_rest(owner: Owner) -> None:
    require_staying(owner)
    if owner.status.is_in_progress:
        raise Conflict(f"stack {owner.name!r} is {owner.status}: wait for that")


def submit_check(context: Context, owner: Owner) -> None:
    with context.store.write():
        context.store.refresh(owner)
        require_at_rest(owner)
        runner.submit(context, owner, lifecycle.CHECK, owner.spec.options, Plan())


def cancel_with_rollback(context: Context, owner: Owner) -> None:
    with context.store.write():
        context.store.refresh(owner)
        require_staying(owner)
        if owner.status != Status.of("UPDATE", IN_PROGRESS):
            raise Conflict(f"stack {owner.name!r} is {owner.status}, so it has no update to cancel")
        if not rollback.target(owner):
            raise Conflict("it has no template to go back to: cancel without a rollback")
        rollback.submit(context, owner)


def cancel(context: Context, owner: Owner) -> None:
    """Stop the operation that is in progress, and leave everything as it is."""

    def fail(newest: Owner) -> Event:
        require_staying(newest)
        if not newest.status.is_in_progress:
            raise Conflict(f"stack {newest.name!r} is {newest.status}, so nothing can be cancelled")
        newest.status = Status.of(newest.status.action, FAILED)
        newest.status_reason = runner.CANCELLED
        now = context.cloud.clock.now()
        return Event(newest.id, now, "", newest.status, newest.status_reason, newest.id)

    context.store.edit(owner.id, fail)


def mark_unhealthy(
    context: Context, owner: Owner, entry: Entry, *, is_unhealthy: bool, reason: str, shown_id: str
) -> None:
    """Have the next update replace a resource, or take that mark off."""
    store = context.store
    with store.write():
        store.refresh(owner)
        require_at_rest(owner)
        spec, entries = StackSpec.of(owner), store.entries(owner.id)
        living = {each.id for each in entries}
        if entry.id not in living:
            raise BadInput(f"{entry.path!r} has just been replaced")
        # A nested template or a group stands for all the resources in it.
        ids = {entry.id, *(e.id for e in entries if e.label and is_under(e.path, entry.path))}
        spec.unhealthy = {k: v for k, v in spec.unhealthy.items() if k in living - ids}
        if is_unhealthy:
            spec.unhealthy |= dict.fromkeys(sorted(ids), reason := reason or MARKED)
        status = Status.of(lifecycle.CHECK, FAILED if is_unhealthy else COMPLETE)
        now = context.cloud.clock.now()
        store.submit(owner, Event(owner.id, now, entry.path, status, reason, shown_id))
