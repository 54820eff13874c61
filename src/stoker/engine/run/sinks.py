"""Sends an owner's events to the Zaqar queues that its environment names."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import quote

from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.cloud.errors import CloudError
from stoker.cloud.service import Call, Service
from stoker.engine.run.context import Context
from stoker.store.documents import Document, Documents
from stoker.store.records import Event, Owner

SEND_EVERY, LAST_TRY = 1.0, 10.0
MOST_IN_A_POST = 10  # Zaqar's own default.


class _Zaqar(Service):
    name, catalog_type, version_path = "Zaqar", "messaging", "/v2"


ZAQAR = _Zaqar()


def _message(owner: Owner, event: Event) -> Json:
    action, _, state = event.status.partition("_")
    payload = {
        "resource_name": event.path.rpartition("/")[2] or owner.name,
        "physical_resource_id": event.cloud_id,
        "stack_id": owner.id,
        "resource_action": action,
        "resource_status": state,
        "resource_status_reason": event.reason,
        "version": "0.1",
    }
    own_id = str(uuid.uuid5(uuid.UUID(owner.id), str(event.id)))
    about = {"id": own_id, "timestamp": timestamp(event.at), "type": "os.heat.event"}
    return about | {"version": "0.1", "payload": payload}


async def _send_new(context: Context, owner: Owner, sink: Json, sent: Document) -> None:
    path, name = f"/queues/{quote(sink['target'], safe='')}/messages", sink["target"]
    headers = {"Client-ID": owner.id, "X-Project-ID": owner.project_id}
    events = context.store.events(owner.id, after=sent.body.get(name, 0))
    with suppress(CloudError):  # The next try starts from the same event.
        for start in range(0, len(events), MOST_IN_A_POST):
            some = events[start : start + MOST_IN_A_POST]
            body = {"messages": [{"ttl": sink["ttl"], "body": _message(owner, e)} for e in some]}
            await context.cloud.send(Call(ZAQAR, "POST", path, body, headers=headers))
            sent.body[name] = some[-1].id
            if not owner.deleted_at:
                Documents(context.store, sent.sort).save(sent)


@asynccontextmanager
async def forwarding(context: Context, owner: Owner) -> AsyncIterator[None]:
    """Each event is sent at least once. A queue that fails never fails the operation."""
    if not (sinks := owner.spec.sinks):
        yield
        return
    key = str(uuid.uuid5(uuid.UUID(owner.id), "sinks"))
    sent = Documents(context.store, "sink").one(id=key)
    sent = sent or Document(key, "sink", owner.project_id, "", owner.updated_at, about=owner.id)

    async def send() -> None:
        await asyncio.gather(*(_send_new(context, owner, sink, sent) for sink in sinks))

    async def keep_sending() -> None:
        while True:
            await send()
            await asyncio.sleep(SEND_EVERY)

    task = asyncio.create_task(keep_sending())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
    with suppress(TimeoutError):
        await asyncio.wait_for(send(), LAST_TRY)
