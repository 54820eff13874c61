"""Receivers: a URL that sets off one action on one cluster, with the authority of its maker."""

from functools import partial

from stoker.base.values import Json
from stoker.clusters import orders
from stoker.clusters.journal import RECEIVER
from stoker.operations.caller import Document
from stoker.operations.clustering import receivers, records
from stoker.schema.properties import MAPPING, REQUIRED, Prop, Schema, mapping, one_of
from stoker.server.call import ApiRequest
from stoker.server.clustering import common
from stoker.server.clustering.common import NAME, REQUIRED_NAME
from stoker.server.routes import PUBLIC, READ, WRITE, Reply, Routes, unbuilt

routes = Routes("/v1")
_CHANGES: Schema = {"name": NAME, "action": one_of(*orders.PARAMETERS), "params": MAPPING}
_NEW: Schema = {
    "name": REQUIRED_NAME,
    "type": one_of("webhook", required=True),
    "cluster_id": REQUIRED,
    "action": one_of(*orders.PARAMETERS, required=True),
    "params": Prop(mapping, default={}),
    "actor": MAPPING,
}


def _describe(call: ApiRequest, receiver: Document) -> Json:
    body = receiver.body
    url = f"{call.url('v1', 'webhooks', receiver.id, 'trigger')}?V=2&signature={body['signature']}"
    made = receiver.project_id, body["user"], receiver.created_at, receiver.updated_at
    return {
        "id": receiver.id,
        "name": receiver.name,
        "type": "webhook",
        "actor": {},
        "channel": {"alarm_url": call.caller.masked(url)},
        **{key: body[key] for key in ("cluster_id", "action", "params")},
        **common.provenance(*made),
    }


@routes.on("GET", "/receivers", READ, "receivers:index")
async def index(call: ApiRequest) -> Json:
    columns, others = {"name": "name", "cluster_id": "about"}, ("type", "action", "user")
    rows = common.documents(call, RECEIVER, partial(_describe, call), columns, *others)
    return {"receivers": rows}


@routes.on("POST", "/receivers", WRITE, "receivers:create")
async def create(call: ApiRequest) -> Reply:
    if isinstance(given := call.body.get(RECEIVER), dict) and given.get("type") == "message":
        raise unbuilt("message receivers")
    given = common.wrapped(call, RECEIVER, _NEW)
    made = await receivers.create(
        call.caller, given["name"], given["cluster_id"], given["action"], given["params"]
    )
    return Reply(201, {RECEIVER: _describe(call, made)})


@routes.on("GET", "/receivers/{key}", READ, "receivers:get")
async def show(call: ApiRequest, key: str) -> Json:
    return {RECEIVER: _describe(call, records.document(call.caller, RECEIVER, key))}


@routes.on("PATCH", "/receivers/{key}", WRITE, "receivers:update")
async def update(call: ApiRequest, key: str) -> Json:
    receiver = await receivers.update(call.caller, key, common.wrapped(call, RECEIVER, _CHANGES))
    return {RECEIVER: _describe(call, receiver)}


@routes.on("DELETE", "/receivers/{key}", WRITE, "receivers:delete")
async def delete(call: ApiRequest, key: str) -> Reply:
    receivers.delete(call.caller, key)
    return Reply(204)


routes.lack("POST", "/receivers/{key}/notify", "message receivers")


@routes.on("POST", "/webhooks/{key}/trigger", PUBLIC)
async def trigger(call: ApiRequest, key: str) -> Reply:
    signature = call.query.get("signature", "")
    return common.accepted(call, await receivers.trigger(call.backend, key, signature, call.body))
