"""Carries out a wish in this process: takes the owner over, runs, and says how it ended."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto

from stoker import kinds
from stoker.cloud.client import Cloud
from stoker.engine.gateway import Readings
from stoker.engine.ledger import Ledger, Watcher
from stoker.engine.outcome import Blocked, Done, Failed
from stoker.engine.plan import Goal, Plan, Wish
from stoker.engine.run import Run
from stoker.kinds.directory import Directory
from stoker.store.records import Entry, Event, Owner, Phase, Progress
from stoker.store.store import Fenced, Store

FLUSH_EVERY = 0.25
DRAIN = 5.0  # For requests under way at a stop: an unanswered create costs the next run 30 s.
HANDOVER = 15.0  # After this, a holder that has not stepped aside is fenced off.
SWEEP_PATIENCE = 30.0
REASONS_IN_A_STATUS = 5


class Verdict(Enum):
    DONE = auto()
    FAILED = auto()
    BLOCKED = auto()
    TIMED_OUT = auto()
    INTERRUPTED = auto()
    SUPERSEDED = auto()


@dataclass
class Context:
    """What a run works with."""

    store: Store
    cloud: Cloud
    deadline: float
    admin: Cloud | None = None
    watcher: Watcher | None = None
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    directory: Callable[[Cloud], Directory] = Directory

    def ledger(self, owner: Owner, plan: Plan | None = None) -> Ledger:
        secrets = plan.secrets if plan else None
        drivers = kinds.bind(self.cloud)
        return Ledger(self.store, owner, drivers, self.cloud.clock, self.watcher, secrets)


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    owner: Owner
    entries: list[Entry]  # As the run left them, with those that it removed.
    undoes: str = ""  # For a rollback, why it was needed.


async def carry_out(
    context: Context,
    owner: Owner,
    action: str,
    wish: Wish,
    plan: Plan,
    *,
    readings: Readings | None = None,
) -> Result:
    """Make this the owner's newest wish, and work on it. `action` starts the owner's status."""
    now = context.cloud.clock.now
    secrets = sorted({*owner.spec.get("secrets", ()), *plan.secrets})
    owner.spec = owner.spec | {"wish": wish.to_json(), "secrets": secrets}
    owner.status, owner.status_reason, owner.updated_at = f"{action}_IN_PROGRESS", "", now()
    context.store.wish(owner, Event(owner.id, now(), "", owner.status, "", owner.id))
    try:
        async with holding(context.store, owner):
            ledger = context.ledger(owner, plan)
            run = Run(
                ledger,
                wish,
                plan,
                context.cloud,
                context.directory(context.cloud),
                context.admin,
                readings,
            )
            verdict = await _supervise(run, context.deadline, context.stop)
            entries = list(ledger.entries.values())
            verdict = _conclude(run, verdict, action)
    except Fenced:
        return Result(Verdict.SUPERSEDED, owner, [])
    return Result(verdict, owner, entries)


@asynccontextmanager
async def holding(store: Store, owner: Owner) -> AsyncIterator[None]:
    """A holder steps aside when it sees a newer wish. The epoch deals with one that cannot."""
    for _ in range(round(HANDOVER / FLUSH_EVERY)):
        if lock := store.try_lock(owner):
            break
        await asyncio.sleep(FLUSH_EVERY)
    try:
        store.fence(owner)
        yield
    finally:
        if lock:
            lock.release()


async def _supervise(run: Run, deadline: float, stop: asyncio.Event) -> Verdict:
    work = asyncio.create_task(run.finish())
    ledger, cut_short = run.ledger, None
    try:
        while not work.done() and not cut_short:
            await asyncio.wait([work], timeout=FLUSH_EVERY)
            ledger.tick()
            if ledger.superseded:
                cut_short = Verdict.SUPERSEDED
            elif stop.is_set():
                cut_short = Verdict.INTERRUPTED
            elif ledger.clock.now() >= deadline:
                cut_short = Verdict.TIMED_OUT
        run.scheduler.halt()
        await asyncio.wait([work], timeout=DRAIN)
    finally:
        work.cancel()
        with suppress(asyncio.CancelledError):
            await work
    endings = [job.ending for job in run.jobs]
    if cut_short and (None in endings or cut_short is Verdict.SUPERSEDED):
        return cut_short
    if all(isinstance(ending, Done) for ending in endings):
        return Verdict.DONE
    failed = any(isinstance(ending, Failed) for ending in endings)
    blocked = any(isinstance(ending, Blocked) for ending in endings)
    return Verdict.BLOCKED if blocked and not failed else Verdict.FAILED


def _conclude(run: Run, verdict: Verdict, action: str) -> Verdict:
    ledger, owner = run.ledger, run.ledger.owner
    if verdict is Verdict.SUPERSEDED:
        ledger.flush()
        return verdict
    reason = _reason(verdict, list(ledger.entries.values()))
    if verdict is Verdict.DONE:
        # As in Heat, an output that cannot be had does not fail what has been built.
        owner.outputs, flaws = run.plan.outputs()
        reason = ledger.mask("; ".join(flaws[:REASONS_IN_A_STATUS]))
    ending = {Verdict.DONE: "COMPLETE", Verdict.INTERRUPTED: "IN_PROGRESS"}.get(verdict, "FAILED")
    owner.status, owner.status_reason = f"{action}_{ending}", reason
    if verdict is Verdict.DONE and run.wish.goal is Goal.PRESENT:
        owner.spec["secrets"] = sorted(run.plan.secrets)
        owner.good_spec, owner.good_revision = owner.spec, owner.revision
    elif verdict is Verdict.DONE and run.wish.goal is not Goal.EMPTY:
        owner.deleted_at, owner.spec, owner.good_spec = ledger.clock.now(), {}, None
    ledger.tell(None, reason)
    ledger.flush()
    if ledger.superseded:
        return Verdict.SUPERSEDED
    _prune(run)
    ledger.flush(conclude=True)
    return verdict


def _prune(run: Run) -> None:
    ledger = run.ledger
    for entry in list(ledger.entries.values()):
        awaited = entry.phase is Phase.TOMBSTONE and run.wish.goal is not Goal.FORGOTTEN
        if entry.phase is Phase.GONE or (ledger.owner.deleted_at and not awaited):
            ledger.drop(entry)


def _reason(verdict: Verdict, entries: list[Entry]) -> str:
    if verdict is Verdict.INTERRUPTED:
        return "interrupted; the same command resumes"
    telling = [Progress.FAILED, Progress.BLOCKED]
    if verdict is Verdict.TIMED_OUT:
        telling.append(Progress.WORKING)
    reasons = [f"{e.path}: {e.reason or 'under way'}" for e in entries if e.progress in telling]
    if (more := len(reasons) - REASONS_IN_A_STATUS) > 0:
        reasons[REASONS_IN_A_STATUS:] = [f"and {more} more"]
    return "; ".join(["timed out"] * (verdict is Verdict.TIMED_OUT) + reasons)


async def sweep(context: Context) -> list[Entry]:
    """Remove what has landed late for owners that are deleted. Returns the entries it found."""
    identity, found = context.cloud.identity, []
    for owner in context.store.deleted_owners_with_entries(identity.project_id, identity.region):
        if not (lock := context.store.try_lock(owner)):
            continue
        try:
            context.store.fence(owner)
            ledger = Ledger(context.store, owner, kinds.bind(context.cloud), context.cloud.clock)
            run = Run(
                ledger,
                Wish(Goal.ABSENT),
                Plan(),
                context.cloud,
                Directory(context.cloud),
                context.admin,
            )
            deadline = min(context.deadline, context.cloud.clock.now() + SWEEP_PATIENCE)
            await _supervise(run, deadline, context.stop)
            found += [entry for entry in ledger.entries.values() if entry.cloud_id]
            for entry in list(ledger.entries.values()):
                if entry.phase in (Phase.GONE, Phase.KEPT):
                    ledger.drop(entry)
            ledger.flush()
        finally:
            lock.release()
    return found
