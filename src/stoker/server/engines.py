"""The daemons that share the state, as Heat and Senlin list their engines."""

import uuid

from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.server.call import ApiRequest
from stoker.worker.worker import LOOK_EVERY, running_daemons


def describe(call: ApiRequest) -> list[Json]:
    """One that has died is not listed, since its lock has gone with it."""
    return [
        {
            **dict.fromkeys(("id", "engine_id"), str(uuid.uuid5(uuid.NAMESPACE_DNS, repr(each)))),
            **dict.fromkeys(("host", "hostname"), each.host),
            **dict.fromkeys(("status", "state"), "up"),
            **dict.fromkeys(("deleted_at", "disabled_reason")),
            "binary": f"stoker-{each.command}",
            "topic": "stoker",
            "report_interval": LOOK_EVERY,
            "created_at": timestamp(each.started_at),
            "updated_at": timestamp(call.backend.clock.now()),
        }
        | ({"status": "enabled"} if call.api == "clustering" else {})
        for each in running_daemons(call.backend.store)
    ]
