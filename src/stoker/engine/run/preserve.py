"""Makes a copy of an object's data before the object is deleted: one copy, whatever happens."""

from typing import TYPE_CHECKING

from stoker.cloud.errors import Refused
from stoker.drivers.base import State
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.outcome import AGAIN, Blocked, Blocker, Outcome
from stoker.store.records import Entry, Phase

if TYPE_CHECKING:
    from stoker.engine.run.teardown import Remove

COPY_TRIES = 3


def needs_copy(entry: Entry) -> bool:
    return entry.snapshot and entry.proven and not entry.duplicate


def waiver(entry: Entry) -> str:
    """If the user has forced this, an object that cannot be copied goes all the same."""
    return f"no copy:{entry.id}"


def copy_of(entry: Entry, ledger: Ledger) -> Entry | None:
    return ledger.current(_path(entry), ledger.driver(entry).copied_as) if entry.snapshot else None


def _path(entry: Entry) -> str:
    return f"{entry.path}/copy-{entry.id[:8]}"


async def preserve(job: "Remove") -> Outcome | None:
    """None means that the object may go."""
    ledger, entry = job.ledger, job.entry
    copy = copy_of(entry, ledger)
    if copy is None or copy.phase is Phase.PLANNED:
        if job.tries("copy") >= COPY_TRIES:
            return _give_up(job)
        return job.until_next_try("copy", job.copy_trouble) or await _create(job, copy)
    if copy.phase is Phase.UNANSWERED:
        if wait := await job.recover(copy):
            return wait
        return AGAIN if copy.cloud_id else _discard(job, copy, "its create never landed")
    seen = await job.gateway.look(copy)
    if seen is None:
        return _discard(job, copy, "it vanished")
    condition = ledger.driver(copy).condition(seen)
    if condition.state is State.BROKEN:
        return _discard(job, copy, condition.reason)
    return None if condition.state is State.READY else job.poll(condition.reason)


async def _create(job: "Remove", copy: Entry | None) -> Outcome:
    entry = job.entry
    copy = copy or job.ledger.add(_path(entry), job.driver.copied_as, "")
    copy.fields = {"source": entry.cloud_id, "name": entry.seen.get("name") or entry.path}
    copy.retain = True
    job.begin(f"making a {copy.kind} first")
    try:
        await job.gateway.create(copy)
    except Refused as refusal:
        return _discard(job, copy, str(refusal))
    return job.poll(f"waiting for the {copy.kind}")


def _discard(job: "Remove", copy: Entry, why: str) -> Outcome:
    copy.retired, copy.retain = True, False
    job.ledger.save(copy)
    job.run.remove(copy)
    job.spend("copy")
    job.copy_trouble = f"the {copy.kind} failed: {why}"
    return AGAIN


def _give_up(job: "Remove") -> Blocked | None:
    entry = job.entry
    if waiver(entry) in job.run.options.forced:
        job.tell(f"going without a copy, as {job.copy_trouble}", notice=True)
        return None
    relation = f"is to be copied before it goes, but {job.copy_trouble}"
    command, name = job.driver.delete_command(job.item), entry.seen.get("name") or ""
    return Blocked((Blocker(entry.kind, entry.cloud_id, name, relation, command, "force"),))
