"""The work on one owner. It runs in a child process."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from math import inf

from stoker.base.errors import BadInput
from stoker.base.status import FAILED, Status
from stoker.clusters import operations as clusters
from stoker.clusters.model import ClusterStatus
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import Plan
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result
from stoker.leases import site as leases
from stoker.operations import watching
from stoker.stacks import lifecycle
from stoker.stacks.watches import Watches
from stoker.store.records import Entry, Event, Outline, Owner
from stoker.worker.resources import LASTING_SORTS, Resources, is_lasting

LONGEST_RUN = 3600.0
_RESUME: dict[str, Callable[[Context, Owner], Awaitable[Result]]] = {
    "cluster": partial(clusters.resume, forever=True),
    "site": leases.resume,
    "stack": lifecycle.resume,
    **dict.fromkeys(("purge", "rescue"), lambda context, o: runner.execute(context, o, Plan())),
}


class NoRun(Enum):
    """How a job has ended that did not resume its owner."""

    NOT_NOW = auto()  # Another process is at work on it, or should be.
    LEFT_ALONE = auto()  # We have no credentials for this revision of it.
    CHECKED = auto()  # It was at rest, and was checked or swept.


def has_work(owner: Outline | Owner) -> bool:
    if owner.deleted_at or owner.is_paused or owner.sort not in _RESUME:
        return False
    # A purge that is blocked is not tried again: much later, its plan may no longer be wanted.
    is_retried = owner.status == "DELETE_FAILED" and owner.sort != "purge"
    return owner.sort in LASTING_SORTS or is_retried or owner.status.is_in_progress


@dataclass(frozen=True)
class OwnerJob:
    owner_id: str
    may_resume: bool
    checks: bool  # Its watch is due.
    sweeps: bool  # It has creates that may still land.

    async def __call__(self, shared: Resources) -> Verdict | NoRun:
        store = shared.store
        try:
            store.vault.check_if_used()
        except BadInput:  # The worker's log says so. One that has the key is to get the job.
            return NoRun.NOT_NOW
        if store.locks.is_taken(self.owner_id) or not (owner := store.owner(self.owner_id)):
            return NoRun.NOT_NOW
        if owner.spec.command and store.locks.is_taken(owner.spec.command.lock):
            return NoRun.NOT_NOW  # The command that has submitted it is about to take it.
        if not (served := await shared.context_for(owner)):
            about = f"{owner.sort} {owner.name}"
            shared.say(f"{about} is left alone: it is in project {owner.project_name}")
            return NoRun.LEFT_ALONE
        deadline = inf if is_lasting(owner) else shared.clock.now() + LONGEST_RUN
        context = replace(served.in_background(), deadline=deadline, stop=shared.stop)
        context.watcher = partial(_report, shared, owner)
        if not has_work(owner):
            await self._look_after(shared, context, owner)
            return NoRun.CHECKED
        if not self.may_resume:
            return NoRun.NOT_NOW
        return (await _RESUME[owner.sort](context, owner)).verdict

    async def _look_after(self, shared: Resources, context: Context, owner: Owner) -> None:
        about = f"{owner.sort} {owner.name}"
        if self.checks and not owner.deleted_at:
            for line in await watching.run_once(context, owner):
                shared.say(f"{about}  {line}", owner=owner.id, project=owner.project_id)
        for entry in await runner.sweep_owner(context, owner) if self.sweeps else ():
            shared.say(f"{entry.kind} {entry.cloud_id} of {about} has landed late")


def _report(shared: Resources, owner: Owner, _: Sequence[Entry], events: Sequence[Event]) -> None:
    for event in events:
        if event.notice or not event.path or event.status.endswith("_FAILED"):
            whose = () if owner.sort == leases.SITES.sort else (owner.sort, owner.name)
            about = " ".join(filter(None, (*whose, event.path)))
            text = f"{about}  {event.status}  {event.reason}".rstrip()
            shared.say(text, owner=owner.id, project=owner.project_id)


async def give_up(owner: Outline, reason: str, shared: Resources) -> None:
    """Fail an owner whose work kills its process. Only a new change of it is taken up again."""
    status = owner.status
    if status.is_in_progress:
        status = Status.of(status.action, FAILED)
    elif owner.sort == clusters.CLUSTERS.sort and not status.state:
        status = Status(ClusterStatus.ERROR)
    with shared.store.write():
        shared.store.pause(Event(owner.id, shared.clock.now(), "", status, reason), owner.revision)
        Watches(shared.store).remove(owner.id)
    shared.say(f"{owner.sort} {owner.name}  {status}  {reason}", owner=owner.id)
