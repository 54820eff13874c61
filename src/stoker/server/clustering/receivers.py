"""Receivers: a URL that sets off one action on one cluster, with the authority of its maker."""

import hmac

from stoker.base.values import Json
from stoker.clusters import orders
from stoker.schema.properties import MAPPING, REQUIRED, Prop, Schema, checked, mapping, one_of
from stoker.server import triggers
from stoker.server.call import Call
from stoker.server.clustering import lookup
from stoker.server.clustering.lookup import NAME, RECEIVER, REQUIRED_NAME
from stoker.server.routes import PUBLIC, READ, WRITE, Reply, Routes, unbuilt
from stoker.stacks.signals import NoSuchAddress
from stoker.store.documents import Document, Documents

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


def _describe(call: Call, receiver: Document) -> Json:
    body = receiver.body
    url = f"{call.url('v1', 'webhooks', receiver.id, 'trigger')}?V=2&signature={body['signature']}"
    made = receiver.project_id, body["user"], receiver.created_at, receiver.updated_at
    return {
        "id": receiver.id,
        "name": receiver.name,
        "type": "webhook",
        "actor": {},
        "channel": {"alarm_url": call.discreet(url)},
        **{key: body[key] for key in ("cluster_id", "action", "params")},
        **lookup.provenance(*made),
    }


@routes.on("GET", "/receivers", READ)
async def index(call: Call) -> Json:
    rows = [_describe(call, each) for each in call.documents(RECEIVER)]
    return {"receivers": lookup.listed(call, rows, "name", "type", "cluster_id", "action", "user")}


@routes.on("POST", "/receivers", WRITE)
async def create(call: Call) -> Reply:
    if isinstance(given := call.body.get(RECEIVER), dict) and given.get("type") == "message":
        raise unbuilt("message receivers")
    said = lookup.wrapped(call, RECEIVER, _NEW)
    checked(orders.PARAMETERS[said["action"]], said["params"], strict=False)
    held = lookup.referred("cluster", said["cluster_id"], lookup.clusters(call))
    body = {key: said[key] for key in ("action", "params")} | {
        "cluster_id": held.id,
        "authority": (await call.context()).authority,
        "signature": f"{call.clock.dice.getrandbits(256):064x}",
    }
    made = call.add_document(RECEIVER, said["name"], body, held.id)
    return Reply(201, {RECEIVER: _describe(call, made)})


@routes.on("GET", "/receivers/{key}", READ)
async def show(call: Call, key: str) -> Json:
    return {RECEIVER: _describe(call, lookup.document(call, RECEIVER, key))}


@routes.on("PATCH", "/receivers/{key}", WRITE)
async def update(call: Call, key: str) -> Json:
    said, context = lookup.wrapped(call, RECEIVER, _CHANGES), await call.context()
    receiver = lookup.document(call, RECEIVER, key)
    receiver.name = said.pop("name", receiver.name)
    receiver.body |= said | {"authority": context.authority}
    checked(orders.PARAMETERS[receiver.body["action"]], receiver.body["params"], strict=False)
    call.save(receiver)
    return {RECEIVER: _describe(call, receiver)}


@routes.on("DELETE", "/receivers/{key}", WRITE)
async def delete(call: Call, key: str) -> Reply:
    call.remove(lookup.document(call, RECEIVER, key))
    return Reply(204)


routes.lack("POST", "/receivers/{key}/notify", "message receivers")


@routes.on("POST", "/webhooks/{key}/trigger", PUBLIC)
async def trigger(call: Call, key: str) -> Reply:
    """Its id is no secret: readers see that."""
    receiver, given = Documents(call.store, RECEIVER).one(id=key), call.query.get("signature", "")
    if not (
        receiver
        and hmac.compare_digest(given.encode(), receiver.body["signature"].encode())
        and (owner := call.store.owner(receiver.about))
    ):
        raise NoSuchAddress
    context = await triggers.acting_for(call, owner, receiver.body["authority"])
    order = await orders.for_receiver(context, receiver.body, call.body)
    return lookup.order(call, context, *order, receiver.body["action"])
