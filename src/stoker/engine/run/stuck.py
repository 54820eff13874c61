"""Objects in a state that only an admin can reset: waits for them, resets them, or reports them."""

from stoker.cloud.errors import Refused
from stoker.drivers.base import WAS_STUCK, Condition
from stoker.engine.model.outcome import Blocked, Blocker, ClearedBy, Outcome, Wait
from stoker.engine.run.job import EntryJob

ADMIN_FIX_TRIES = 3
ADMIN_FIX_AFTER_SECONDS = 120.0
STUCK_AFTER_SECONDS = 300.0


async def wait_out(job: EntryJob, condition: Condition) -> Outcome:
    """Wait for a busy object, but only for a while if its state is known to get stuck."""
    waited = job.waited_for(condition.reason)
    if not condition.admin_fix or waited <= ADMIN_FIX_AFTER_SECONDS:
        return job.poll(condition.reason)
    if job.driver.expendable and WAS_STUCK not in job.entry.fields:
        job.entry.fields = job.entry.fields | {WAS_STUCK: True}
        job.ledger.save(job.entry)
    if wait := await try_admin_fix(job, condition):
        return wait
    if waited > STUCK_AFTER_SECONDS:
        return blocked(job, f"seems stuck: {condition.reason}", condition)
    return job.poll(condition.reason)


def _admin_can_fix(job: EntryJob, condition: Condition) -> bool:
    """The admin's credentials are used only on objects that this owner records."""
    ours = job.ledger.with_ref(condition.fix_target or job.ledger.ref(job.entry))
    return bool(condition.admin_fix and ours) and job.tries("admin fix") < ADMIN_FIX_TRIES


async def try_admin_fix(job: EntryJob, condition: Condition) -> Wait | None:
    if not (condition.admin_fix and job.run.admin and _admin_can_fix(job, condition)):
        return None
    if wait := job.until_next_try("admin fix", condition.reason):
        return wait
    try:
        await job.gateway.apply(condition.admin_fix, job.run.admin)
    except Refused as refusal:
        job.add_event(f"the admin could not {condition.admin_fix.verb}: {refusal}")
    else:
        job.add_event(f"the admin was asked to {condition.admin_fix.verb}", notice=True)
        job.allow_now("delete")
    job.count_try("admin fix")
    return job.poll("waiting for the admin's fix to take effect")


def blocked(job: EntryJob, relation: str, condition: Condition) -> Blocked:
    """Report the job as blocked by the state of its own object, which it has tried to reset."""
    cleared_by = ClearedBy.ADMIN if _admin_can_fix(job, condition) and not job.run.admin else ""
    return report(job, relation, condition, cleared_by)


def report(job: EntryJob, relation: str, condition: Condition, cleared_by: str = "") -> Blocked:
    """The blocker is the object that has to be reset, such as an attachment's volume."""
    target = condition.fix_target or job.ledger.ref(job.entry)
    name = next((each.seen.get("name") for each in job.ledger.with_ref(target)), "") or ""
    command = condition.command or job.driver.delete_command(job.item)
    return Blocked((Blocker(target.kind, target.id, name, relation, command, cleared_by),))
