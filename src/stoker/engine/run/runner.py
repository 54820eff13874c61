"""Carries out an owner's spec in this process: takes its lock, runs, and stores the result."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from stoker.base.status import COMPLETE, FAILED, IN_PROGRESS, Status
from stoker.base.values import is_known
from stoker.engine.model.edits import Edits
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import Plan
from stoker.engine.model.preview import Readings
from stoker.engine.model.protection import after_success, refuse_removal, with_hints
from stoker.engine.run.context import Context
from stoker.engine.run.run import Run
from stoker.engine.run.sinks import forwarding
from stoker.store.errors import Fenced, Stale
from stoker.store.history import History
from stoker.store.records import Entry, Event, Owner, Phase, Progress
from stoker.store.specs import Goal, OwnerSpec, RunOptions
from stoker.store.store import Store

FLUSH_EVERY = 0.25
DRAIN = 5.0  # A stop waits so long for answers, as an unanswered create delays the next run.
HANDOVER = 15.0  # After this, a holder that has not stepped aside is fenced off.
SWEEP_TIME_LIMIT = 30.0
REASONS_IN_A_STATUS = 5
NOWHERE = "/"  # A scope with no entries.
INTERRUPTED = "interrupted; the same command resumes"
CANCELLED = "a user has cancelled it"


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    owner: Owner
    entries: list[Entry]  # As the run left them, with those that it removed.
    undoes: str = ""  # For a rollback, why it was needed.
    waits: Sequence[str] = ()  # What a controller was still waiting for.


def submit(context: Context, owner: Owner, action: str, options: RunOptions, plan: Plan) -> None:
    """Store the owner's spec as a new revision. It raises `Stale` if the owner has changed."""
    spec = owner.spec
    spec.options, spec.secrets = options, sorted({*spec.secrets, *plan.secrets})
    spec.command, owner.authority = context.claim_command(), context.authority_over(owner)
    owner.status, owner.status_reason = Status.of(action, IN_PROGRESS), ""
    event = Event(owner.id, context.cloud.clock.now(), "", owner.status, "", owner.id)
    owner.protection = with_hints(plan.edits.protection_of(owner), plan.protected)
    with context.store.write():
        context.store.submit(owner, event)
        if plan.edits:
            store_edits(context.store, owner, plan.edits)


def store_edits(store: Store, owner: Owner, edits: Edits) -> None:
    """Whoever is at work has the old rows in memory, and so is fenced off."""
    stored = store.entries(owner.id)
    if not edits.paths.keys() <= {entry.id for entry in stored}:
        raise Stale(owner)
    store.fence(owner)
    store.commit(owner, [entry for entry in edits.applied_to(stored) if entry not in stored])


def submit_removal(context: Context, owner: Owner, options: RunOptions) -> bool:
    """A delete or a forget replaces any spec. It says whether the owner was at rest as read."""
    with context.store.write():
        was_at_rest = context.store.refresh(owner) and not owner.status.is_in_progress
        refuse_removal(owner, context.store.entries(owner.id) if owner.protection else ())
        action = "DELETE" if options.goal is Goal.ABSENT else "ABANDON"
        is_repeat = owner.status == Status.of(action, IN_PROGRESS)
        submit(context, owner, action, options, Plan())
        history = History(context.store, owner)
        if history.last_number() and not is_repeat:
            summary = "delete" if options.goal is Goal.ABSENT else "forget"
            history.add(owner.updated_at, context.author, summary)
    return was_at_rest and not context.store.locks.is_taken(owner.id)


async def execute(
    context: Context, owner: Owner, plan: Plan, readings: Readings | None = None
) -> Result:
    """Carry out the owner's stored spec, whoever submitted it."""
    try:
        async with holding(context.store, owner, defers=context.defers), forwarding(context, owner):
            ledger, options = context.ledger(owner, plan), owner.spec.options
            run = Run(ledger, options, plan, context.gateway(ledger, readings), context.admin)
            verdict = await _supervise(run, context, context.deadline)
            entries = list(ledger.entries.values())
            verdict = _conclude(run, verdict, owner.status.action, is_background=context.defers)
    except Fenced:
        return Result(Verdict.SUPERSEDED, owner, [])
    return Result(verdict, owner, entries)


async def execute_aside(
    context: Context,
    owner: Owner,
    plan: Plan,
    scope: str,
    *,
    add_jobs: Callable[[Run], None] = lambda run: None,
    end: Callable[[Verdict], None] = lambda verdict: None,
) -> Result:
    """Carry out an operation that leaves all entries outside `scope` as they are.

    `end` is called in the transaction that stores the result, and may change the owner.
    """
    try:
        async with holding(context.store, owner, defers=context.defers), forwarding(context, owner):
            ledger = context.ledger(owner, plan)
            run = Run(ledger, RunOptions(), plan, context.gateway(ledger), context.admin, scope)
            run.has_hooks = False
            add_jobs(run)
            verdict = await _supervise(run, context, context.deadline)
            entries = [job.entry for job in run.jobs]
            ledger.flush()
            if ledger.superseded or (verdict is Verdict.INTERRUPTED and context.defers):
                return Result(Verdict.SUPERSEDED if ledger.superseded else verdict, owner, entries)
            with context.store.write():
                _set_status(owner, verdict, owner.status.action, explain(verdict, entries))
                ledger.add_event(None, owner.status_reason)
                end(verdict)
                _drop_finished(run)
                ledger.flush(conclude=True)
    except Fenced:
        return Result(Verdict.SUPERSEDED, owner, [])
    return Result(verdict, owner, entries)


def _set_status(owner: Owner, verdict: Verdict, action: str, reason: str) -> None:
    state = {Verdict.DONE: COMPLETE, Verdict.INTERRUPTED: IN_PROGRESS}.get(verdict, FAILED)
    owner.status, owner.status_reason = Status.of(action, state), reason
    owner.is_paused = verdict is Verdict.INTERRUPTED


@asynccontextmanager
async def holding(store: Store, owner: Owner, *, defers: bool = False) -> AsyncIterator[None]:
    """Hold the owner's lock. Its last holder stops at a newer spec, or else is fenced off."""
    for _ in range(round(HANDOVER / FLUSH_EVERY)):
        if lock := store.locks.take(owner.id):
            break
        if defers:
            raise Fenced(f"another process holds {owner.sort} {owner.name!r}")
        await asyncio.sleep(FLUSH_EVERY)
    try:
        store.fence(owner, if_unchanged=defers)
        yield
    finally:
        if lock:
            lock.release()


def reason_to_stop(context: Context, ledger: Ledger, deadline: float) -> Verdict | None:
    if ledger.superseded:
        return Verdict.SUPERSEDED
    if context.stop.is_set():
        return Verdict.INTERRUPTED
    return Verdict.TIMED_OUT if ledger.clock.now() >= deadline else None


async def _supervise(run: Run, context: Context, deadline: float) -> Verdict:
    work = asyncio.create_task(run.finish())
    cut_short, is_cancelled = None, False
    try:
        while not work.done() and not cut_short:
            await asyncio.wait([work], timeout=FLUSH_EVERY)
            run.ledger.tick()
            if run.ledger.superseded and _follow_cancellation(run, context.store):
                is_cancelled = True
            cut_short = reason_to_stop(context, run.ledger, deadline)
        run.scheduler.halt()
        run.gateway.halted = True
        await asyncio.wait([work], timeout=DRAIN)
    finally:
        work.cancel()
        try:
            with suppress(asyncio.CancelledError):
                await work
        finally:
            await run.gateway.close()
            await context.end_children(DRAIN)
    if cut_short is Verdict.SUPERSEDED or is_cancelled:
        run.ledger.owner.revision -= is_cancelled  # So that the cancellation's status stays.
        return Verdict.SUPERSEDED
    return run.verdict or cut_short or Verdict.FAILED


def _follow_cancellation(run: Run, store: Store) -> bool:
    """As in Heat, what has begun is finished after a cancellation, unless another change comes."""
    (newest,) = store.outlines_of([run.ledger.owner.id])
    if is_cancelled := newest.status.is_failed and newest.status_reason == CANCELLED:
        run.ledger.owner.revision, run.ledger.superseded = newest.revision, False
        run.wind_down()
    return is_cancelled


def _conclude(run: Run, verdict: Verdict, action: str, *, is_background: bool) -> Verdict:
    ledger, owner = run.ledger, run.ledger.owner
    if verdict is Verdict.SUPERSEDED or (verdict is Verdict.INTERRUPTED and is_background):
        ledger.flush()
        return verdict
    reason = explain(verdict, list(ledger.entries.values()))
    if verdict is Verdict.DONE:
        # As in Heat, an output that cannot be had does not fail what has been built.
        outputs, errors = run.plan.outputs()
        # After a partial apply, an output may depend on a resource that does not exist yet.
        owner.outputs = {k: v if is_known(v) else owner.outputs.get(k) for k, v in outputs.items()}
        owner.spec.output_errors = {name: ledger.mask(error) for name, error in errors.items()}
        first = list(owner.spec.output_errors.values())[:REASONS_IN_A_STATUS]
        reason = "; ".join(f"{error}, so it is null" for error in first)
    _set_status(owner, verdict, action, reason)
    owner.protection = with_hints(owner.protection, run.plan.protected)
    if verdict is Verdict.DONE and run.options.is_partial:
        owner.status_reason = reason = "; ".join(filter(None, (_part(run.options), reason)))
    elif verdict is Verdict.DONE and run.options.goal is Goal.PRESENT:
        paths = (e.path for e in ledger.entries.values() if e.phase is Phase.LIVE)
        owner.protection = after_success(owner.protection, run.plan.protected, paths)
        owner.spec.secrets, owner.spec.fallback = sorted(run.plan.secrets), None
        owner.good_spec, owner.good_revision = owner.spec.copy(), owner.revision
    elif verdict is Verdict.DONE and run.options.goal is not Goal.EMPTY:
        owner.deleted_at, owner.spec, owner.good_spec = ledger.clock.now(), OwnerSpec(), None
    ledger.add_event(None, reason)
    ledger.flush()
    if ledger.superseded:
        return Verdict.SUPERSEDED
    _drop_finished(run)
    ledger.flush(conclude=True)
    return verdict


def _part(options: RunOptions) -> str:
    parts = {"only": options.only, "without": options.excluded}
    told = (f"{word} {', '.join(sorted(paths))}" for word, paths in parts.items() if paths)
    return f"applied in part: {'; '.join(told)}"


def _drop_finished(run: Run) -> None:
    ledger = run.ledger
    for entry in list(ledger.entries.values()):
        awaited = entry.phase is Phase.TOMBSTONE and run.options.goal is not Goal.FORGOTTEN
        if entry.phase is Phase.GONE or (ledger.owner.deleted_at and not awaited):
            ledger.drop(entry)


def explain(verdict: Verdict, entries: list[Entry]) -> str:
    if verdict is Verdict.INTERRUPTED:
        return INTERRUPTED
    telling = [Progress.FAILED, Progress.BLOCKED]
    if verdict is Verdict.TIMED_OUT:
        telling.append(Progress.WORKING)
    reasons = [f"{e.path}: {e.reason or 'under way'}" for e in entries if e.progress in telling]
    return abridged(["timed out"] * (verdict is Verdict.TIMED_OUT) + reasons)


def abridged(reasons: Sequence[str]) -> str:
    more = len(reasons) - REASONS_IN_A_STATUS
    return "; ".join([*reasons[:REASONS_IN_A_STATUS], *[f"and {more} more"] * (more > 0)])


async def sweep(context: Context, idle_sort: str = "") -> list[Entry]:
    """Remove what has landed late for deleted owners, and return the entries that it found.

    Owners of `idle_sort` have no controller to search for them, so living ones are swept too.
    """
    identity, found = context.cloud.identity, []
    for outline in context.store.owners_to_sweep():
        is_ours = (outline.project_id, outline.region) == (identity.project_id, identity.region)
        if is_ours and (owner := context.store.owner(outline.id)):
            if owner.deleted_at or (owner.sort == idle_sort and await _cannot_wait(context, owner)):
                found += await sweep_owner(context, owner)
    return found


async def _cannot_wait(context: Context, owner: Owner) -> bool:
    """An object with no marker counts as someone else's unless it is found within minutes."""
    command = owner.spec.command
    if command and await context.store.locks.is_alive(command.lock):
        return False
    ledger = context.ledger(owner)
    tombstones = (e for e in ledger.entries.values() if e.phase is Phase.TOMBSTONE)
    return any(ledger.driver(each).has_natural_key for each in tombstones)


async def sweep_owner(context: Context, owner: Owner) -> list[Entry]:
    """Delete the objects that the owner's abandoned creates have made since."""
    try:
        async with holding(context.store, owner, defers=True):
            ledger = context.in_background().ledger(owner)
            awaited = [
                e
                for e in ledger.entries.values()
                if owner.deleted_at or e.phase is Phase.TOMBSTONE or e.duplicate
            ]
            run = Run(
                ledger,
                RunOptions(Goal.ABSENT),
                Plan(),
                context.gateway(ledger),
                context.admin,
                NOWHERE,
            )
            for entry in awaited:
                entry.tries = {}
                run.remove(entry)
            deadline = min(context.deadline, context.cloud.clock.now() + SWEEP_TIME_LIMIT)
            await _supervise(run, context, deadline)
            for entry in run.removals:
                if entry.phase in (Phase.GONE, Phase.KEPT):
                    ledger.drop(entry)
            ledger.flush()
    except Fenced:
        return []
    return [entry for entry in run.removals if entry.cloud_id]
