"""Actions and events. Both outlive their cluster."""

from stoker.base.errors import Missing
from stoker.base.status import Status
from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.clusters import journal
from stoker.clusters.model import ClusterStatus
from stoker.operations.caller import Document
from stoker.operations.clustering import records
from stoker.operations.clustering.actions import cancel
from stoker.schema.properties import one_of
from stoker.server.call import ApiRequest
from stoker.server.clustering import common
from stoker.server.routes import READ, WRITE, Reply, Routes
from stoker.stacks.view import event_id

routes = Routes("/v1")


def _describe(action: Document) -> Json:
    body = action.body
    return {
        "id": action.id,
        "name": f"{action.name.lower()}_{body['target'][:8]}",
        "action": action.name,
        "target": body["target"],
        "cluster_id": action.about,
        "status": action.status,
        "status_reason": body["reason"],
        "start_time": action.created_at,
        "end_time": action.updated_at,
        "cause": "RPC Request",
        "interval": -1,
        **dict.fromkeys(("owner", "timeout")),
        **{key: {} for key in ("inputs", "outputs", "data")},
        **{key: [] for key in ("depends_on", "depended_by")},
        **common.provenance(action.project_id, body["user"], action.created_at, action.updated_at),
    }


@routes.on("GET", "/actions", READ, "actions:index")
async def actions(call: ApiRequest) -> Json:
    columns = {"cluster_id": "about", "action": "name", "status": "status"}
    return {"actions": common.documents(call, journal.ACTION, _describe, columns, "name", "target")}


@routes.on("GET", "/actions/{key}", READ, "actions:get")
async def action(call: ApiRequest, key: str) -> Json:
    return {"action": _describe(records.document(call.caller, journal.ACTION, key))}


@routes.on("PATCH", "/actions/{key}", WRITE, "actions:update")
async def update(call: ApiRequest, key: str) -> Reply:
    common.wrapped(call, journal.ACTION, {"status": one_of("CANCELLED", required=True)})
    return common.accepted(call, await cancel(call.caller, key), {})


def _events(call: ApiRequest) -> list[Json]:
    rows: list[Json] = []
    for cluster_name, event in records.events(call.caller):
        is_failure = Status(event.status).is_failed
        scope, _, name = event.path.partition("/")
        is_node = scope == "nodes" and "/" not in name
        if event.path and not (is_node or event.notice or is_failure):
            continue
        is_bad = is_failure or event.status == ClusterStatus.ERROR
        about = f"{event.path}: " * bool(event.path and not is_node)
        rows.append(
            {
                "id": event_id(event),
                "timestamp": timestamp(event.at),
                "cluster_id": event.owner_id,
                "oid": event.cloud_id if is_node else event.owner_id,
                "oname": name if is_node else cluster_name,
                "otype": "NODE" if is_node else "CLUSTER",
                "level": "40"
                if is_bad
                else "30"
                if event.status == ClusterStatus.WARNING
                else "20",
                "status": event.status,
                "status_reason": about + event.reason,
                "action": "",
                "meta_data": {},
                "project": call.caller.project_id,
                "user": None,
            }
        )
    return rows


@routes.on("GET", "/events", READ, "events:index")
async def events(call: ApiRequest) -> Json:
    filters = ("oid", "otype", "oname", "cluster_id", "action", "level")
    return {"events": common.listed(call, _events(call), *filters)}


@routes.on("GET", "/events/{key}", READ, "events:get")
async def event(call: ApiRequest, key: str) -> Json:
    for row in _events(call):
        if row["id"].startswith(key):
            return {"event": row}
    raise Missing(f"The event '{key}' could not be found.")
