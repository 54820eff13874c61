"""What can be done to a stack. Commands, and any other front door, share these."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from stoker.clock import Clock
from stoker.engine import runner
from stoker.engine.forecast import find_drift, foresee_delete
from stoker.engine.gateway import Readings
from stoker.engine.plan import Goal, Plan, Wish, is_under
from stoker.engine.prediction import foresee_apply
from stoker.engine.preview import Preview
from stoker.engine.runner import Context, Result, Verdict
from stoker.errors import BadInput, suggestion
from stoker.hot.bundle import Bundle
from stoker.stacks.planner import StackPlan, plan_stack
from stoker.stacks.spec import Spec, Standing, own_id
from stoker.stacks.types import TYPES
from stoker.store.records import Event, Owner, Phase
from stoker.store.store import Store

SORT = "stack"
# Shown what is about to happen. It raises to call the operation off.
Review = Callable[[Preview], None]


@dataclass(frozen=True)
class Request:
    name: str
    bundle: Bundle
    signal_url: str | None = None
    skip_signals: bool = False
    rollback: bool = False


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


def _standing(store: Store, owner: Owner, preview: Preview | None = None) -> Standing:
    members: defaultdict[str, dict[str, str]] = defaultdict(dict)
    entries = [e for e in store.entries(owner.id) if e.phase in (Phase.LIVE, Phase.UNANSWERED)]
    for entry in sorted(entries, key=lambda entry: not entry.retired):
        group, _, name = entry.path.rpartition("/")
        if group and entry.label:
            members[group][name] = entry.cloud_id or own_id(owner.id, entry.path)
    for entry in entries:
        references = entry.fields.get("references", {}) if entry.kind == "group" else {}
        members[entry.path] |= {k: v for k, v in references.items() if k in members[entry.path]}
    steps = (change.path.split("/") for change in (preview.changes if preview else ()))
    changing = {"/".join(each[: n + 1]) for each in steps for n in range(len(each))}
    return Standing({path: found for path, found in members.items() if found}, changing)


def _plan(store: Store, owner: Owner, spec: Spec, preview: Preview | None = None) -> StackPlan:
    return plan_stack(
        spec, owner.name, owner.id, owner.project_id, _standing(store, owner, preview)
    )


@dataclass(frozen=True)
class Proposal:
    owner: Owner
    spec: Spec
    planned: StackPlan  # With the batches that the preview calls for.
    preview: Preview


async def propose(context: Context, owner: Owner, spec: Spec, *, patient: bool) -> Proposal:
    first = _plan(context.store, owner, spec)
    preview = await foresee_apply(context, owner, first.plan, patient=patient)
    planned = _plan(context.store, owner, spec, preview)
    planned.stack.memory |= first.stack.memory  # The preview has seen what comes later.
    preview.notes += planned.stack.notices
    return Proposal(owner, spec, planned, preview)


async def _propose_request(context: Context, request: Request, *, patient: bool) -> Proposal:
    owner = _bound(context, request.name) or _new_owner(context, request.name)
    before = owner.spec.get("stack", {})
    spec = Spec(request.bundle, request.signal_url, groups=before.get("groups", {}))
    if not (request.signal_url or request.skip_signals):
        spec.signal_url = before.get("signal_url")
    spec.signal_key = (
        before.get("signal_key") or f"{context.cloud.clock.dice.getrandbits(256):064x}"
    )
    if "Fn::GetAZs" in request.bundle.mentions:
        spec.zones = await context.directory(context.cloud).zones()
    if owner.good_spec:
        _check_immutable(Spec.from_json(owner.good_spec).bundle, request.bundle)
    return await propose(context, owner, spec, patient=patient)


def _check_immutable(before: Bundle, after: Bundle) -> None:
    old, new = before.root_values(), after.root_values()
    for name in old.keys() & new.keys():
        (was, old_value), (now, new_value) = old[name], new[name]
        if (was.immutable or now.immutable) and was.accept(old_value, custom=False) != now.accept(
            new_value
        ):
            raise BadInput(f"parameter {name!r} is immutable, and cannot be changed")


async def plan(context: Context, request: Request) -> Preview:
    return (await _propose_request(context, request, patient=True)).preview


async def apply(context: Context, request: Request, review: Review) -> Result:
    proposal = await _propose_request(context, request, patient=False)
    owner, preview = proposal.owner, proposal.preview
    review(preview)
    wish = Wish(Goal.PRESENT, preview.consent, cautious=request.rollback, deaf=request.skip_signals)
    action = "UPDATE" if owner.good_spec else "CREATE"
    result = await converge(context, owner, action, proposal.planned, wish, preview.readings)
    if request.rollback and result.verdict in (Verdict.FAILED, Verdict.BLOCKED, Verdict.TIMED_OUT):
        return await _roll_back(context, result, wish)
    return result


async def converge(
    context: Context,
    owner: Owner,
    action: str,
    planned: StackPlan,
    wish: Wish,
    readings: Readings | None = None,
) -> Result:
    owner.spec = owner.spec | planned.stack.spec.to_json()
    owner.spec["stack"]["groups"] = planned.stack.memory  # Groups that unfold later add to it.
    return await runner.carry_out(context, owner, action, wish, planned.plan, readings=readings)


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
        good = _plan(context.store, owner, Spec.from_json(owner.good_spec))
        result = await converge(context, owner, "ROLLBACK", good, wish)
    else:
        result = await runner.carry_out(
            context, owner, "ROLLBACK", Wish(Goal.EMPTY, deaf=wish.deaf), Plan()
        )
    return replace(result, undoes=cause)


async def check(context: Context, name: str) -> Preview:
    owner = _bound(context, name) or find(context.store, name)
    preview = await find_drift(
        context, owner, {name: each.property_names for name, each in TYPES.items()}
    )
    if not owner.status.endswith("_COMPLETE"):
        preview.warnings.append(
            f"the stack is {owner.status}: only what it has finished is checked"
        )
    return preview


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
    return await foresee_delete(context, owner, kept, force=force, patient=True)


async def delete(
    context: Context,
    name: str,
    review: Review,
    *,
    keep: Sequence[str] = (),
    force: bool = False,
    skip_signals: bool = False,
) -> Result:
    if not (owner := _bound(context, name)):
        return _ended_before(context, name)
    kept = _entries_to_keep(context, owner, keep)
    # Only what was shown is forced, so then the list has to be whole.
    preview = await foresee_delete(context, owner, kept, force=force, patient=force)
    review(preview)
    wish = Wish(Goal.ABSENT, keep=kept, forced=preview.forced, deaf=skip_signals)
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
