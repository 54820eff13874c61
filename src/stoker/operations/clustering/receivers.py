"""Receivers. Each is a signed URL that starts one action on one cluster."""

import hmac
from contextlib import suppress

from stoker.base.clock import Clock
from stoker.base.errors import Conflict
from stoker.base.values import Json
from stoker.cloud.errors import NeedsCredentials
from stoker.clusters import journal, operations, orders
from stoker.clusters.journal import RECEIVER
from stoker.operations.caller import Backend, Caller
from stoker.operations.clustering import records
from stoker.schema.properties import checked
from stoker.stacks.signals import NoSuchAddress
from stoker.store.documents import Document, Documents


def new_body(clock: Clock, action: str, params: Json) -> Json:
    _check(body := {"action": action, "params": params})
    return body | {"signature": f"{clock.dice.getrandbits(256):064x}"}


def _check(body: Json) -> None:
    checked(orders.PARAMETERS[body["action"]], body["params"], strict=False)


async def create(caller: Caller, name: str, cluster: str, action: str, params: Json) -> Document:
    body = new_body(caller.clock, action, params)
    body["authority"] = (await caller.work_context()).authority
    with caller.store.write():
        owner = records.referred_cluster(caller, cluster).owner
        caller.store.refresh(owner)  # It locks the cluster, so that a delete finds this receiver.
        if operations.is_going(owner):
            raise Conflict(f"cluster {owner.name!r} is being deleted")
        return caller.add_document(RECEIVER, name, body | {"cluster_id": owner.id}, owner.id)


async def update(caller: Caller, key: str, changes: Json) -> Document:
    context, changes = await caller.work_context(), dict(changes)
    with caller.store.write():
        receiver = records.document(caller, RECEIVER, key)
        receiver.name = changes.pop("name", receiver.name)
        receiver.body |= changes | {"authority": context.authority}
        _check(receiver.body)
        caller.save_document(receiver)
    return receiver


def delete(caller: Caller, key: str) -> None:
    caller.remove_document(records.document(caller, RECEIVER, key))


async def trigger(backend: Backend, receiver_id: str, signature: str, sent: Json) -> str:
    """Return the id of the action. Readers see a receiver's id, so only the signature is secret."""
    receiver = Documents(backend.store, RECEIVER).one(id=receiver_id)
    if not (
        receiver
        and hmac.compare_digest(signature.encode(), receiver.body["signature"].encode())
        and (owner := backend.store.owner(receiver.about))
    ):
        raise NoSuchAddress
    context = await backend.acting_for(owner, receiver.body["authority"])
    # The receiver works only while its maker's authority does, but that may end before the
    # cluster's own, which therefore stays.
    with suppress(NeedsCredentials):
        context = await backend.acting_for(owner, owner.authority, must_last=True)
    order = await orders.for_receiver(context, receiver.body, sent)
    with backend.store.write():
        owner = operations.submit(context, *order)
        return journal.begin(context, owner, receiver.body["action"], "", None).id
