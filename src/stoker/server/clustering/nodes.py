"""Nodes, in a cluster or alone."""

from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.clusters import orders
from stoker.clusters.model import NodeStatus
from stoker.operations.clustering import nodes, records
from stoker.operations.clustering.nodes import OPERATIONS
from stoker.operations.clustering.records import NodeRecord
from stoker.schema.properties import (
    FLAG,
    MAPPING,
    REQUIRED,
    TEXT,
    Prop,
    Schema,
    checked,
    one_of,
    text_mapping,
)
from stoker.server.call import ApiRequest
from stoker.server.clustering import common
from stoker.server.clustering.common import NAME, REQUIRED_NAME
from stoker.server.routes import READ, WRITE, Reply, Routes, unbuilt
from stoker.services.senlin.profiles import SERVER

routes = Routes("/v1/nodes")
_OWN: Schema = {"name": NAME, "role": NAME, "metadata": Prop(text_mapping)}
_NEW: Schema = {**_OWN, "name": REQUIRED_NAME, "profile_id": REQUIRED, "cluster_id": TEXT}
_CHANGES: Schema = {**_OWN, "profile_id": TEXT, "tainted": FLAG}
_ADOPTION: Schema = {
    **_OWN,
    "identity": REQUIRED,
    "type": one_of(f"{SERVER}-1.0", required=True),
    "overrides": MAPPING,
    "snapshot": FLAG,
}
_UNBUILT = ("snapshot", "abandon")


def describe(record: NodeRecord) -> Json:
    parent, node = record.parent, record.node
    user = node.senlin.user or parent.cluster.senlin.user
    return {
        "id": record.id,
        "name": record.name,
        "cluster_id": "" if parent.is_lone else parent.id,
        "index": -1 if parent.is_lone else node.index,
        "physical_id": record.server_id,
        "status": NodeStatus.DELETING if parent.owner.spec.options.is_removal else node.status,
        "status_reason": node.reason,
        "role": node.senlin.role,
        "tainted": node.senlin.tainted,
        "metadata": node.metadata,
        "data": {},
        "dependents": {},
        "init_at": timestamp(node.created_at),
        **common.profile_of(parent, node),
        **common.provenance(parent.owner.project_id, user, node.created_at, node.up_at or None),
    }


@routes.on("POST", "", WRITE, "nodes:create")
async def create(call: ApiRequest) -> Reply:
    done, made = await nodes.create(call.caller, common.wrapped(call, "node", _NEW))
    return common.accepted(call, done.action_id, {"node": describe(made)})


def _adoption(call: ApiRequest) -> Json:
    if (given := checked(_ADOPTION, call.body)).get("snapshot"):
        raise unbuilt("a snapshot at adoption")
    return given


@routes.on("POST", "/adopt-preview", WRITE, "nodes:adopt_preview")
async def preview_adoption(call: ApiRequest) -> Json:
    given = _adoption(call)
    _, spec = await nodes.preview_adoption(
        call.caller, given["identity"], given.get("overrides", {})
    )
    return {"node_profile": {"node_preview": spec}}


@routes.on("POST", "/adopt", WRITE, "nodes:adopt")
async def adopt(call: ApiRequest) -> Json:
    return {"node": describe(await nodes.adopt(call.caller, _adoption(call)))}


@routes.on("GET", "", READ, "nodes:index")
async def index(call: ApiRequest) -> Json:
    key = call.query.get("cluster_id")
    found = records.referred_cluster(call.caller, key).nodes if key else records.nodes(call.caller)
    rows = list(map(describe, found))
    return {"nodes": common.listed(call, rows, "name", "status", applied=["cluster_id"])}


@routes.on("GET", "/{key}", READ, "nodes:get")
async def show(call: ApiRequest, key: str) -> Json:
    shown = describe(found := records.node(call.caller, key))
    if call.options({"show_details": FLAG}).get("show_details"):
        shown["details"] = await nodes.details(found)
    return {"node": shown}


@routes.on("PATCH", "/{key}", WRITE, "nodes:update")
async def update(call: ApiRequest, key: str) -> Reply:
    given = common.wrapped(call, "node", _CHANGES)
    done, changed = await nodes.update(records.node(call.caller, key), given)
    return common.accepted(call, done.action_id, {"node": describe(changed)})


@routes.on("DELETE", "/{key}", WRITE, "nodes:delete")
async def delete(call: ApiRequest, key: str) -> Reply:
    return common.accepted(call, (await nodes.delete(call.caller, key)).action_id)


@routes.on("POST", "/{key}/actions", WRITE, "nodes:action")
async def act(call: ApiRequest, key: str) -> Reply:
    found, (word, given) = records.node(call.caller, key), common.chosen(call, ("check", "recover"))
    if word == "check":
        return common.accepted(call, (await nodes.check(found)).action_id)
    action = checked(orders.PARAMETERS[orders.RECOVER], given, strict=False).get("operation")
    return common.accepted(call, (await nodes.recover(found, action)).action_id)


def chosen_operation(call: ApiRequest) -> tuple[str, Json]:
    for word in call.body.keys() & _UNBUILT:
        raise unbuilt(f"the operation {word}: ask Nova")
    return common.chosen(call, OPERATIONS)


@routes.on("POST", "/{key}/ops", WRITE, "nodes:operation")
async def operate(call: ApiRequest, key: str) -> Reply:
    found, (word, given) = records.node(call.caller, key), chosen_operation(call)
    done = await nodes.operate([found], word, given, as_cluster=False)
    return common.accepted(call, done.action_id)
