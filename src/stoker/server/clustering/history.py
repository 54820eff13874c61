"""Actions and events. Both outlive their cluster."""

from stoker.base.errors import Missing
from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.clusters import journal
from stoker.clusters.operations import CLUSTERS
from stoker.server.call import Call
from stoker.server.clustering import lookup
from stoker.server.routes import READ, Routes
from stoker.stacks.view import event_id
from stoker.store.documents import Document

routes = Routes("/v1")
LATEST_EVENTS = 10_000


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
        **lookup.provenance(action.project_id, body["user"], action.created_at, action.updated_at),
    }


@routes.on("GET", "/actions", READ)
async def actions(call: Call) -> Json:
    rows = list(map(_describe, call.documents(journal.SORT)))
    return {
        "actions": lookup.listed(call, rows, "name", "cluster_id", "action", "target", "status")
    }


@routes.on("GET", "/actions/{key}", READ)
async def action(call: Call, key: str) -> Json:
    return {"action": _describe(lookup.document(call, journal.SORT, key))}


routes.lack("PATCH", "/actions/{key}", "cancelling an action: a newer one takes its place")


def _events(call: Call) -> list[Json]:
    names = {each.id: each.name for each in call.store.owners(CLUSTERS.sort, None, call.project_id)}
    rows: list[Json] = []
    for event in call.store.events_in(call.project_id, CLUSTERS.sort, LATEST_EVENTS):
        scope, _, name = event.path.partition("/")
        is_node = scope == "nodes" and "/" not in name
        if event.path and not (is_node or event.notice or event.status.endswith("_FAILED")):
            continue
        is_bad = event.status.endswith(("ERROR", "_FAILED"))
        about = f"{event.path}: " * bool(event.path and not is_node)
        rows.append(
            {
                "id": event_id(event),
                "timestamp": timestamp(event.at),
                "cluster_id": event.owner_id,
                "oid": event.cloud_id if is_node else event.owner_id,
                "oname": name if is_node else names[event.owner_id],
                "otype": "NODE" if is_node else "CLUSTER",
                "level": "40" if is_bad else "30" if event.status == "WARNING" else "20",
                "status": event.status,
                "status_reason": about + event.reason,
                "action": "",
                "meta_data": {},
                "project": call.project_id,
                "user": None,
            }
        )
    return rows


@routes.on("GET", "/events", READ)
async def events(call: Call) -> Json:
    filters = ("oid", "otype", "oname", "cluster_id", "action", "level")
    return {"events": lookup.listed(call, _events(call), *filters)}


@routes.on("GET", "/events/{key}", READ)
async def event(call: Call, key: str) -> Json:
    for row in _events(call):
        if row["id"].startswith(key):
            return {"event": row}
    raise Missing(f"The event '{key}' could not be found.")
