"""What can be done to a stack. Commands, and any other front door, share these."""

import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

from stoker.clock import Clock
from stoker.engine import runner
from stoker.engine.gateway import Readings
from stoker.engine.plan import Goal, Plan, Wish, is_under
from stoker.engine.preview import Preview, preview_apply, preview_delete
from stoker.engine.runner import Context, Result, Verdict
from stoker.errors import BadInput, suggestion
from stoker.hot.bundle import Bundle
from stoker.stacks.planner import StackPlan, plan_stack
from stoker.store.records import Event, Owner
from stoker.store.store import Store

SORT = "stack"
# Shown what is about to happen. It raises to call the operation off.
Review = Callable[[Preview], None]


def validate(name: str, bundle: Bundle) -> None:
    """All that can be checked without a cloud."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,254}", name):
        raise BadInput(
            f"{name!r} cannot be a stack's name: start with a letter, then use letters, digits, "
            "'_', '.' and '-'"
        )
    plan_stack(bundle, name, str(uuid.UUID(int=0)), "0" * 32)


def living(store: Store) -> list[Owner]:
    return [owner for owner in store.owners(SORT) if owner.deleted_at is None]


def find(store: Store, name: str, *, deleted_too: bool = False) -> Owner:
    owners = store.owners(SORT, name)
    alive = [owner for owner in owners if owner.deleted_at is None]
    if len(alive) > 1:
        raise BadInput(f"{name!r} is ambiguous: use one of {', '.join(o.id for o in alive)}")
    if alive or (owners and deleted_too):
        return (alive or owners)[-1]
    if owners:
        raise BadInput(f"stack {name!r} no longer exists ({owners[-1].status})")
    hint = suggestion(name, (owner.name for owner in living(store)))
    raise BadInput(f"there is no stack {name!r} in {store.path}{hint}")


def _bound(context: Context, name: str) -> Owner | None:
    """Under another project or region, every object would read as gone."""
    identity = context.cloud.identity
    alive = [owner for owner in context.store.owners(SORT, name) if owner.deleted_at is None]
    for owner in alive:
        if (owner.project_id, owner.region) == (identity.project_id, identity.region):
            return owner
    for owner in alive:
        raise BadInput(
            f"stack {name!r} is bound to project {owner.project_name} ({owner.project_id}) in "
            f"region {owner.region!r}, but these credentials are for project "
            f"{identity.project_name} ({identity.project_id}) in region {identity.region!r}. "
            f"It was created with cloud {owner.cloud!r}"
        )
    return None


def _new_owner(context: Context, name: str) -> Owner:
    identity, clock = context.cloud.identity, context.cloud.clock
    binding = (identity.label, identity.region, identity.project_id, identity.project_name)
    return Owner(clock.new_id(), SORT, name, *binding, clock.now(), clock.now())


def _plan(owner: Owner, bundle: Bundle) -> StackPlan:
    return plan_stack(bundle, owner.name, owner.id, owner.project_id)


async def apply(
    context: Context, name: str, bundle: Bundle, review: Review, *, rollback: bool = False
) -> Result:
    owner = _bound(context, name) or _new_owner(context, name)
    planned = _plan(owner, bundle)
    if owner.good_spec:
        _check_immutable(_plan(owner, Bundle(**owner.good_spec["bundle"])), planned)
    preview = await preview_apply(context, owner, planned.plan)
    review(preview)
    wish = Wish(Goal.PRESENT, preview.consent, cautious=rollback)
    action = "UPDATE" if owner.good_spec else "CREATE"
    result = await _converge(context, owner, action, bundle, wish, preview.readings)
    if rollback and result.verdict in (Verdict.FAILED, Verdict.BLOCKED, Verdict.TIMED_OUT):
        return await _roll_back(context, result, wish)
    return result


def _check_immutable(before: StackPlan, after: StackPlan) -> None:
    now = after.root.parameters(False)
    for name, value in before.immutable_parameters().items():
        if now.get(name, value) != value:
            raise BadInput(f"parameter {name!r} is immutable, and cannot be changed")


async def _converge(
    context: Context,
    owner: Owner,
    action: str,
    bundle: Bundle,
    wish: Wish,
    readings: Readings | None = None,
) -> Result:
    owner.spec = {"bundle": asdict(bundle)}
    planned = _plan(owner, bundle)
    return await runner.carry_out(
        context, owner, action, wish, planned.plan, readings=readings, outputs=planned.outputs
    )


async def _roll_back(context: Context, failure: Result, wish: Wish) -> Result:
    """Return to the last spec that converged. Whatever was made since may be destroyed."""
    owner = failure.owner
    cause = owner.status_reason
    if failure.verdict is Verdict.TIMED_OUT:
        context.deadline += context.deadline - owner.updated_at
    made_since = {entry.id for entry in failure.entries if entry.revision > owner.good_revision}
    if owner.good_spec:
        wish = replace(
            wish, consent=frozenset(made_since | (wish.consent or set())), cautious=False
        )
        result = await _converge(
            context, owner, "ROLLBACK", Bundle(**owner.good_spec["bundle"]), wish
        )
    else:
        result = await runner.carry_out(context, owner, "ROLLBACK", Wish(Goal.EMPTY), Plan())
    return replace(result, undoes=cause)


def _entries_to_keep(context: Context, owner: Owner, paths: Sequence[str]) -> frozenset[str]:
    entries, kept = context.store.entries(owner.id), set()
    for path in paths:
        under = {entry.id for entry in entries if is_under(entry.path, path.rstrip("/"))}
        if not under:
            hint = suggestion(path, (entry.path for entry in entries))
            raise BadInput(f"stack {owner.name!r} has nothing at {path!r} to keep{hint}")
        kept |= under
    return frozenset(kept)


def _ended_before(context: Context, name: str) -> Result:
    """So that the same command can always be run again."""
    return Result(Verdict.DONE, find(context.store, name, deleted_too=True), [])


async def plan_delete(
    context: Context, name: str, *, keep: Sequence[str] = (), force: bool = False
) -> Preview:
    if not (owner := _bound(context, name)):
        _ended_before(context, name)
        return Preview()
    kept = _entries_to_keep(context, owner, keep)
    return await preview_delete(context, owner, kept, force=force, patient=True)


async def delete(
    context: Context, name: str, review: Review, *, keep: Sequence[str] = (), force: bool = False
) -> Result:
    if not (owner := _bound(context, name)):
        return _ended_before(context, name)
    kept = _entries_to_keep(context, owner, keep)
    # Only what was shown is forced, so then the list has to be whole.
    preview = await preview_delete(context, owner, kept, force=force, patient=force)
    review(preview)
    wish = Wish(Goal.ABSENT, keep=kept, forced=preview.forced)
    return await runner.carry_out(context, owner, "DELETE", wish, Plan())


async def forget(context: Context, name: str) -> Result:
    """Take the markers off, and let go."""
    if not (owner := _bound(context, name)):
        return _ended_before(context, name)
    return await runner.carry_out(context, owner, "ABANDON", Wish(Goal.FORGOTTEN), Plan())


async def forget_offline(store: Store, clock: Clock, name: str) -> Result:
    """Let go without the cloud, which may be gone for good. The markers stay."""
    owner = find(store, name, deleted_too=True)
    if owner.deleted_at is None:
        owner.status = "ABANDON_IN_PROGRESS"
        store.wish(owner, Event(owner.id, clock.now(), "", owner.status, "", owner.id))
        async with runner.holding(store, owner):
            owner.status, owner.status_reason = "ABANDON_COMPLETE", "its markers were not removed"
            owner.deleted_at, owner.spec, owner.good_spec = clock.now(), {}, None
            event = Event(owner.id, clock.now(), "", owner.status, owner.status_reason, owner.id)
            dropped = [entry.id for entry in store.entries(owner.id)]
            store.commit(owner, dropped=dropped, happened=[event], conclude=True)
    return Result(Verdict.DONE, owner, [])
