"""Submits a change together with the action by which the API's user follows it."""

from dataclasses import dataclass

from stoker.base.values import Json
from stoker.clusters import journal, operations, orders
from stoker.clusters.draft import Edit
from stoker.clusters.model import ClusterStatus
from stoker.engine.run.context import Context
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
