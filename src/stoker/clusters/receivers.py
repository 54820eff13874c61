"""What a call to a receiver's URL does, whether a stack or the service has made the receiver."""

from collections.abc import Callable
from typing import Any

from stoker.clusters import operations
from stoker.clusters.actions import Draft
from stoker.clusters.operations import CLUSTERS
from stoker.engine.context import Context
from stoker.errors import BadInput
from stoker.specs.policies import SCALE_IN, SCALE_OUT
from stoker.store.records import Owner
from stoker.values import Json


async def trigger(context: Context, receiver: Json, body: Any = None) -> Owner:
    """Make the wish that its `action` and `params` stand for. The body may give a `count`."""
    said = body if isinstance(body, dict) else {}
    given = said.get("params", said)
    count = (receiver["params"] | (given if isinstance(given, dict) else {})).get("count")
    if count is not None and not (str(count).isdecimal() and 0 < len(str(count).lstrip("0")) < 10):
        raise BadInput("count must be a whole number above zero")
    owner, action = CLUSTERS.existing(context, receiver["cluster_id"]), receiver["action"]
    edit: Callable[[Draft], object]
    if action in (SCALE_IN, SCALE_OUT):
        status, edit = "RESIZING", operations.scaling(action, count and int(count))
    else:
        status, edit = "RECOVERING", operations.recovery(await operations.ill(context, owner.id))
    return operations.wish(context, owner, status, edit, "by a receiver")
