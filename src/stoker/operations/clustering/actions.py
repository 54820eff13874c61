"""Submits a change together with the action by which the API's user follows it."""

from dataclasses import dataclass

from stoker.base.errors import Conflict
from stoker.base.values import Json
from stoker.clusters import journal, operations, orders
from stoker.clusters.draft import Draft, Edit
from stoker.clusters.model import ClusterStatus
from stoker.engine.run.context import Context
from stoker.operations.caller import Caller
from stoker.operations.clustering import records
from stoker.operations.clustering.records import ClusterRecord


@dataclass(frozen=True)
class Accepted:
    action_id: str
    cluster: ClusterRecord  # As the change has left it.


def begin(context: Context, record: ClusterRecord, action: str, target: str = "") -> Accepted:
    """Call it in the transaction that has submitted the change."""
    record = record.read_again()
    if not operations.is_going(record.owner):
        record.caller.check_quotas(record.owner)
    begun = journal.begin(context, record.owner, action, target, record.caller.user_id)
    return Accepted(begun.id, record)


def submit(
    context: Context,
    record: ClusterRecord,
    status: ClusterStatus,
    edit: Edit,
    action: str,
    target: str = "",
) -> Accepted:
    with context.store.write():
        operations.submit(context, record.owner, status, edit)
        return begin(context, record, action, target)


async def order(record: ClusterRecord, action: str, given: Json) -> Accepted:
    """Carry out one of `orders.PARAMETERS`."""
    context = await record.caller.standing_context(record.owner)
    return submit(
        context, record, *await orders.prepare(context, record.owner, action, given), action
    )


async def cancel(caller: Caller, key: str) -> str:
    """What the action has finished stays. It gives the action's id."""
    action = records.document(caller, journal.ACTION, key)
    record = records.cluster(caller, action.about)
    context = await caller.standing_context(record.owner)
    with caller.store.write():
        if (
            status := records.document(caller, journal.ACTION, action.id).status
        ) != journal.RUNNING:
            raise Conflict(f"action {action.id} is {status}, so it cannot be cancelled")
        if action.name.endswith("_DELETE"):
            raise Conflict("a delete cannot be cancelled")
        operations.submit(context, record.owner, ClusterStatus.UPDATING, Draft.stop_unfinished)
        journal.cancel(caller.store, record.owner, "a user has cancelled it", caller.clock.now())
    return action.id
