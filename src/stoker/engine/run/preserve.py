"""Makes exactly one copy of an object's data before the object is deleted."""

from stoker.cloud.errors import Refused
from stoker.drivers.base import State
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.outcome import AGAIN, Blocked, Blocker, ClearedBy, Outcome
from stoker.engine.run.job import EntryJob
from stoker.store.records import Entry, Phase

COPY_TRIES = 3


def needs_copy(entry: Entry) -> bool:
    return entry.snapshot and entry.proven and not entry.duplicate


def waiver(entry: Entry) -> str:
    """The key that a user forces in order to delete an object that cannot be copied."""
    return f"no copy:{entry.id}"


def copy_of(entry: Entry, ledger: Ledger) -> Entry | None:
    kind, _ = ledger.driver(entry).copy_for(entry.cloud_id, entry.fields)
    return ledger.current(_path(entry), kind) if entry.snapshot else None


def _path(entry: Entry) -> str:
    return f"{entry.path}/copy-{entry.id[:8]}"


class DataCopy:
    """The steps of a removal that make the copy."""

    def __init__(self, job: EntryJob) -> None:
        self._job = job
        self._trouble = ""

    async def advance(self) -> Outcome | None:
        """None means that the object may be deleted."""
        job = self._job
        copy = copy_of(job.entry, job.ledger)
        if copy is None or copy.phase is Phase.PLANNED:
            if job.tries("copy") >= COPY_TRIES:
                return self._give_up()
            return job.until_next_try("copy", self._trouble) or await self._create(copy)
        if copy.phase is Phase.UNANSWERED:
            if wait := await job.recover(copy):
                return wait
            return AGAIN if copy.cloud_id else self._discard(copy, "its create never landed")
        seen = await job.gateway.read(copy)
        if seen is None:
            return self._discard(copy, "it vanished")
        condition = job.ledger.driver(copy).condition(seen)
        if condition.state is State.BROKEN:
            return self._discard(copy, condition.reason)
        return None if condition.state is State.READY else job.poll(condition.reason)

    async def _create(self, copy: Entry | None) -> Outcome:
        job, entry = self._job, self._job.entry
        kind, fields = job.driver.copy_for(entry.cloud_id, entry.fields)
        copy = copy or job.ledger.add(_path(entry), kind, "")
        copy.fields = fields | {"name": entry.seen.get("name") or entry.path}
        copy.retain = True
        job.begin(f"making a {copy.kind} first")
        try:
            await job.gateway.create(copy)
        except Refused as refusal:
            return self._discard(copy, str(refusal))
        return job.poll(f"waiting for the {copy.kind}")

    def _discard(self, copy: Entry, why: str) -> Outcome:
        job = self._job
        copy.retired, copy.retain = True, False
        job.ledger.save(copy)
        job.run.remove(copy)
        job.count_try("copy")
        self._trouble = f"the {copy.kind} failed: {why}"
        return AGAIN

    def _give_up(self) -> Blocked | None:
        job, entry = self._job, self._job.entry
        if waiver(entry) in job.run.options.forced:
            job.add_event(f"going without a copy, as {self._trouble}", notice=True)
            return None
        relation = f"is to be copied before it goes, but {self._trouble}"
        command, name = job.driver.delete_command(job.item), entry.seen.get("name") or ""
        about = Blocker(entry.kind, entry.cloud_id, name, relation, command, ClearedBy.FORCE)
        return Blocked((about,))
