"""What can be done to a stack. Commands, and any other front door, share these."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace

from stoker.base.errors import BadInput, Conflict, StokerError
from stoker.base.values import Json
from stoker.drivers.registry import TYPES
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import Goal, Plan, RunOptions
from stoker.engine.model.preview import Preview
from stoker.engine.owners import Owners, Review
from stoker.engine.preview.forecast import find_drift
from stoker.engine.preview.prediction import predict_apply
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result
from stoker.hot.bundle import Bundle
from stoker.services.nova.zones import list_zones
from stoker.stacks.planner import StackPlan, plan_stack
from stoker.stacks.spec import Membership, Spec, own_id
from stoker.store.records import Owner, Phase
from stoker.store.store import Fenced, Store

STACKS = Owners("stack")
CHECKING = "CHECK_IN_PROGRESS"
CHECK_TIME_LIMIT = 120.0


@dataclass(frozen=True)
class Request:
    name: str
    bundle: Bundle
    signal_url: str | None = None
    skip_signals: bool = False
    rollback: bool = False


def _membership(store: Store, owner: Owner, preview: Preview | None = None) -> Membership:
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
    return Membership({path: found for path, found in members.items() if found}, changing)


def _plan(store: Store, owner: Owner, spec: Spec, preview: Preview | None = None) -> StackPlan:
    return plan_stack(
        spec, owner.name, owner.id, owner.project_id, _membership(store, owner, preview)
    )


@dataclass(frozen=True)
class Proposal:
    owner: Owner
    spec: Spec
    planned: StackPlan  # With the batches that the preview calls for.
    preview: Preview


async def propose(context: Context, owner: Owner, spec: Spec, *, wait_for_cloud: bool) -> Proposal:
    first = _plan(context.store, owner, spec)
    preview = await predict_apply(context, owner, first.plan, wait_for_cloud=wait_for_cloud)
    planned = _plan(context.store, owner, spec, preview)
    planned.stack.memory |= first.stack.memory  # The preview has seen what comes later.
    preview.notes += planned.stack.notices
    return Proposal(owner, spec, planned, preview)


async def spec_for(context: Context, owner: Owner, request: Request) -> Spec:
    before = owner.spec.get("stack", {})
    spec = Spec(request.bundle, request.signal_url, groups=before.get("groups", {}))
    spec.heritage = before.get("heritage", {})
    if not (request.signal_url or request.skip_signals):
        spec.signal_url = before.get("signal_url")
    spec.signal_key = (
        before.get("signal_key") or f"{context.cloud.clock.dice.getrandbits(256):064x}"
    )
    if "Fn::GetAZs" in request.bundle.mentions:
        spec.zones = await list_zones(context.cloud)
    if owner.good_spec:
        _check_immutable(Spec.from_json(owner.good_spec).bundle, request.bundle)
    return spec


async def propose_request(context: Context, request: Request, *, wait_for_cloud: bool) -> Proposal:
    owner = STACKS.bound(context, request.name) or STACKS.new(context, request.name)
    return await propose(
        context, owner, await spec_for(context, owner, request), wait_for_cloud=wait_for_cloud
    )


def _check_immutable(before: Bundle, after: Bundle) -> None:
    old, new = before.root_values(), after.root_values()
    for name in old.keys() & new.keys():
        (was, old_value), (now, new_value) = old[name], new[name]
        if (was.immutable or now.immutable) and was.accept(old_value, custom=False) != now.accept(
            new_value
        ):
            raise BadInput(f"parameter {name!r} is immutable, and cannot be changed")


async def plan(context: Context, request: Request) -> Preview:
    return (await propose_request(context, request, wait_for_cloud=True)).preview


async def apply(context: Context, request: Request, review: Review) -> Result:
    proposal = await propose_request(context, request, wait_for_cloud=False)
    owner, preview = proposal.owner, proposal.preview
    review(preview)
    terms = RunOptions(
        Goal.PRESENT,
        preview.consent,
        rollback_on_failure=request.rollback,
        skip_signals=request.skip_signals,
    )
    action = "UPDATE" if owner.good_spec else "CREATE"
    owner.spec.pop("timeout", None)  # A command has its own.
    planned_on = owner.revision
    try:
        submit(context, owner, action, proposal.planned, terms)
    except Conflict:
        if not planned_on:
            raise
        return await apply(context, request, review)  # A delete has ended since the plan was made.
    result = await runner.execute(context, owner, proposal.planned.plan, preview.readings)
    failed = (entry for entry in result.entries if entry.status.endswith("FAILED"))
    if result.verdict is Verdict.FAILED and any(
        entry.revision <= planned_on and entry.id not in preview.covered for entry in failed
    ):  # A worker has gone on with the last wish since the plan was made.
        return await apply(context, request, review)
    return await _roll_back_if_asked(context, owner, result)


def submit(
    context: Context, owner: Owner, action: str, planned: StackPlan, terms: RunOptions
) -> None:
    owner.spec = owner.spec | planned.stack.spec.to_json()
    owner.spec["stack"]["groups"] = planned.stack.memory  # Groups that unfold later add to it.
    condemned = frozenset(owner.spec.get("unhealthy", ()) if terms.consent is None else ())
    runner.submit(context, owner, action, replace(terms, condemned=condemned), planned.plan)


async def _roll_back_if_asked(context: Context, owner: Owner, failure: Result) -> Result:
    rolls_back = RunOptions.from_json(owner.spec["wish"]).rollback_on_failure
    if not (rolls_back and failure.verdict in (Verdict.FAILED, Verdict.BLOCKED, Verdict.TIMED_OUT)):
        return failure
    cause = owner.status_reason
    if failure.verdict is Verdict.TIMED_OUT:
        context.deadline += context.deadline - owner.updated_at
    return replace(
        await runner.execute(context, owner, submit_rollback(context, owner)), undoes=cause
    )


def submit_rollback(context: Context, owner: Owner) -> Plan:
    """For the last spec that converged. Whatever was made since may be destroyed."""
    terms = replace(RunOptions.from_json(owner.spec["wish"]), rollback_on_failure=False)
    if not owner.good_spec:
        runner.submit(
            context,
            owner,
            "ROLLBACK",
            RunOptions(Goal.EMPTY, skip_signals=terms.skip_signals),
            Plan(),
        )
        return Plan()
    if terms.consent is not None:
        entries = context.store.entries(owner.id)
        made_since = {entry.id for entry in entries if entry.revision > owner.good_revision}
        terms = replace(terms, consent=terms.consent | made_since)
    good = _plan(context.store, owner, Spec.from_json(owner.good_spec))
    submit(context, owner, "ROLLBACK", good, terms)
    return good.plan


async def check(context: Context, name: str) -> Preview:
    owner = STACKS.existing(context, name)
    preview = await find_drift(
        context, owner, {name: each.property_names for name, each in TYPES.items()}
    )
    if not owner.status.endswith("_COMPLETE"):
        preview.warnings.append(
            f"the stack is {owner.status}: only what it has finished is checked"
        )
    return preview


async def resume(context: Context, owner: Owner) -> Result:
    """Carry on with the last wish. It destroys no more than its author has agreed to."""
    if owner.status == CHECKING:
        return await _record_check(context, owner)
    if owner.spec["wish"]["goal"] != Goal.PRESENT:
        return await runner.execute(context, owner, Plan())
    if seconds := owner.spec.get("timeout"):
        context.deadline = owner.updated_at + seconds
    try:
        proposal = await propose(context, owner, Spec.from_json(owner.spec), wait_for_cloud=False)
    except BadInput as error:  # Something that it names has gone since it was wished for.
        return await _end(context, owner, f"{owner.status.partition('_')[0]}_FAILED", str(error))
    owner.spec["stack"]["groups"] = proposal.planned.stack.memory
    result = await runner.execute(context, owner, proposal.planned.plan, proposal.preview.readings)
    return await _roll_back_if_asked(context, owner, result)


async def _record_check(context: Context, owner: Owner) -> Result:
    try:
        context.deadline = min(context.deadline, context.cloud.clock.now() + CHECK_TIME_LIMIT)
        drift = {each.path: each.reason for each in (await check(context, owner.id)).changes}
    except StokerError as error:
        return await _end(context, owner, "CHECK_FAILED", str(error))
    why = runner.abridged([f"{path}: {reason}" for path, reason in drift.items()])
    return await _end(context, owner, "CHECK_FAILED" if drift else "CHECK_COMPLETE", why, drift)


async def _end(
    context: Context, owner: Owner, status: str, reason: str, drift: Json | None = None
) -> Result:
    """Of a wish that needs no run."""
    with suppress(Fenced):
        async with runner.holding(context.store, owner, defers=context.defers):
            ledger = context.ledger(owner)
            for entry in ledger.entries.values():
                if drift is not None and entry.phase is Phase.LIVE and not entry.retired:
                    entry.reason = drift.get(entry.path, "")
                    entry.status = "CHECK_FAILED" if entry.reason else "CHECK_COMPLETE"
                    ledger.touch(entry)
                    ledger.tell(entry, entry.reason)
            owner.status, owner.status_reason = status, ledger.mask(reason)
            ledger.tell(None, reason)
            ledger.flush(conclude=True)
    return Result(Verdict.FAILED if status.endswith("FAILED") else Verdict.DONE, owner, [])
