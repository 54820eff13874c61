"""Has a worker check a stack for drift at intervals, report it, and repair what is safe."""

from dataclasses import dataclass

from msgspec.structs import replace

from stoker.base.errors import BadInput, StokerError
from stoker.base.times import shown_span, timestamp
from stoker.base.values import Json
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.preview import Preview
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.stacks import history, lifecycle, proposal, view
from stoker.stacks.proposal import STACKS, Choices, Proposal
from stoker.stacks.spec import StackSpec
from stoker.stacks.watches import Watch, Watches
from stoker.store.records import Owner
from stoker.store.specs import RunOptions
from stoker.store.store import Store

SHORTEST = 10.0
RETRY = 60.0  # Seconds until a check or a message that failed is tried again, at most.
MOST_UNSENT = 20


@dataclass(frozen=True)
class WatchStatus:
    owner: Owner
    watch: Watch | None
    has_worker: bool


def status(store: Store, name: str) -> WatchStatus:
    owner = STACKS.find(store, name)
    return WatchStatus(owner, Watches(store).of(owner.id), store.locks.has_worker(owner.project_id))


def start(store: Store, name: str, every: float, notify: str, *, repair: bool) -> WatchStatus:
    """The first check is due at once. A webhook is not told again what it has been told."""
    if every < SHORTEST:
        raise BadInput(f"a stack can be checked every {shown_span(SHORTEST)} at most")
    with store.write():
        owner, watches = STACKS.find(store, name), Watches(store)
        old = watches.of(owner.id) or Watch(every)
        old = old if old.notify == notify else replace(old, findings=[], unsent=[])
        watches.save(owner, replace(old, every=every, repair=repair, notify=notify, due_at=0))
    return status(store, name)


def stop(store: Store, name: str) -> WatchStatus:
    Watches(store).remove(STACKS.find(store, name).id)
    return status(store, name)


async def run_once(context: Context, owner: Owner) -> list[str]:
    """Check a stack if that is due, and return lines for the worker's log."""
    watches, clock, lines = Watches(context.store), context.cloud.clock, list[str]()
    if not (watch := watches.of(owner.id)) or watch.due_at > clock.now():
        return lines
    trouble = ""
    try:
        if not (owner.status.is_in_progress or owner.spec.options.is_removal):
            await _check_and_repair(context, owner, watch, lines)
        await _send(context, owner)
    except StokerError as error:
        trouble = context.ledger(owner).mask(str(error))
        lines += [f"its watch has failed: {trouble}"] * (trouble != watch.trouble)
    pause = min(watch.every, RETRY) if trouble else watch.every
    watches.update(owner, due_at=clock.now() + pause, trouble=trouble)
    return lines


async def _check_and_repair(context: Context, owner: Owner, watch: Watch, lines: list[str]) -> None:
    watches, now = Watches(context.store), context.cloud.clock.now()
    findings = await _findings(context, owner)
    is_repairable = watch.repair and any(each["state"] != "added" for each in findings)
    repair = await _safe_repair(context, owner, watch) if is_repairable else None
    paths = [change.path for change in repair.preview.changes] if repair else []
    if not context.store.refresh(owner):  # What a command was changing meanwhile is no drift.
        return
    news, unsent = [each for each in findings if each not in watch.findings], watch.unsent
    if news and watch.notify:
        about = {"stack": owner.name, "id": owner.id, "project_id": owner.project_id}
        message = about | {"at": timestamp(now), "drift": findings, "repairing": paths}
        unsent = [*unsent, message][-MOST_UNSENT:]
    lines += [f"{each['path']} has drifted: {each['reason'] or each['state']}" for each in news]
    # The message is stored before the repair, so that a kill between the two cannot lose it.
    watches.update(owner, checked_at=now, findings=findings, unsent=unsent)
    if not repair:
        return
    with context.store.write():
        options = RunOptions(consent=frozenset(), skip_signals=owner.spec.options.skip_signals)
        proposal.submit(context, repair, "UPDATE", options)
        history.record(context, owner, f"repair drift: {history.summary_of(repair.preview)}")
        watches.update(owner, repair_revision=owner.revision)
    result = await runner.execute(context, owner, repair.planned.plan, repair.preview.readings)
    if result.verdict is Verdict.DONE:
        left = await _findings(context, owner)
        watches.update(owner, findings=[each for each in findings if each in left])


async def _findings(context: Context, owner: Owner) -> list[Json]:
    limited = context.in_background()
    limited.deadline = context.cloud.clock.now() + lifecycle.CHECK_TIME_LIMIT
    return list(view.describe_drift(owner.name, await lifecycle.check(limited, owner))["drift"])


async def _safe_repair(context: Context, owner: Owner, watch: Watch) -> Proposal | None:
    """What an apply would do without asking. A stack that someone left unfinished gets none."""
    spec = StackSpec.of(owner)
    if spec.unhealthy or not (
        proposal.is_settled(owner) or owner.revision == watch.repair_revision
    ):
        return None
    excluded = frozenset[str]()
    while True:
        choices = Choices(excluded=excluded)
        proposed = await proposal.propose(
            context, owner, spec.inputs, wait_for_cloud=False, choices=choices, is_submitted=True
        )
        if not (unsafe := _unsafe_paths(proposed.preview)):
            return proposed if proposed.preview.changes else None
        if unsafe <= excluded:
            return None
        excluded |= unsafe


def _unsafe_paths(preview: Preview) -> set[str]:
    asking = (c.path for c in preview.changes if c.destroys or c.asks or c.loses_data)
    return {*asking, *(each.path for each in preview.violations)}


async def _send(context: Context, owner: Owner) -> None:
    watches = Watches(context.store)
    while (watch := watches.of(owner.id)) and watch.unsent:
        code, _ = await context.cloud.web.visit(watch.notify, watch.unsent[0])
        if not 200 <= code < 300:
            raise StokerError(f"the webhook answered {code}")
        watches.update(owner, unsent=watch.unsent[1:])
