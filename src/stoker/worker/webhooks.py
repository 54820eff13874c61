"""Tells the operator's webhooks what happens. Messages are signed as Standard Webhooks says."""

import asyncio
import base64
import hashlib
import hmac
import json
from collections.abc import Iterator

from stoker.base.clock import backoff
from stoker.base.errors import StokerError
from stoker.base.status import Status
from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.cloud.web import Web
from stoker.operations.config import Webhook
from stoker.stacks.view import event_id
from stoker.store.book import Book
from stoker.store.outbox import Delivery, Outbox
from stoker.store.records import Event, Outline
from stoker.worker.resources import Resources

LONGEST_PAUSE = 300.0


def _target(webhook: Webhook) -> str:
    """A URL may hold a secret, so the state has only its digest."""
    return hashlib.sha256(webhook.url.encode()).hexdigest()[:32]


def _type(owner: Outline, event: Event) -> str:
    """Such as `stack.create.start`, `cluster.active` or `node.recovering`."""
    status, noun = Status(event.status), owner.sort
    if owner.sort == "site" or event.path.startswith("nodes/"):
        noun = event.path.partition("/")[0].removesuffix("s") or noun
    elif event.path:
        noun = "resource"
    ending = {"IN_PROGRESS": "start", "COMPLETE": "end", "FAILED": "error"}.get(status.state)
    return ".".join([noun, status.action, ending] if ending else [noun, status]).lower()


def _message(book: Book, owner: Outline, event: Event) -> Json:
    about = {"id": owner.id, "name": owner.name, "project_id": owner.project_id}
    sort, _, key = event.path.partition("/")
    if (owner.sort, sort) == ("site", "leases") and (lease := book.find_lease(key)):
        about = {"id": lease.id, "name": lease.name, "project_id": lease.project_id}
        about |= {
            "user_id": lease.user_id,
            "start": timestamp(lease.start),
            "end": timestamp(lease.end),
        }
    what = {"status": event.status, "status_reason": event.reason}
    part = {"path": event.path, "object_id": event.cloud_id} if event.path else {}
    return {
        "id": event_id(event),
        "type": _type(owner, event),
        "timestamp": timestamp(event.at),
        "data": about | what | part,
    }


def signature(secret: str, message_id: str, sent_at: int, body: str) -> str:
    key = secret.encode()
    if secret.startswith("whsec_"):
        key = base64.b64decode(secret.removeprefix("whsec_") + "==")
    digest = hmac.digest(key, f"{message_id}.{sent_at}.{body}".encode(), "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


async def deliver(shared: Resources) -> None:
    """One process at a time does this, so each webhook gets its messages in order."""
    webhooks, outbox = {_target(w): w for w in shared.config.webhooks}, Outbox(shared.store)
    oldest = shared.clock.now() - shared.config.retention.undelivered

    def address(owner: Outline, event: Event) -> Iterator[tuple[str, Json]]:
        if event.at >= oldest:
            yield from ((target, _message(Book(shared.store), owner, event)) for target in webhooks)

    if not (lock := shared.store.locks.take("webhooks")):
        return
    try:
        outbox.queue_news(address)
        due = outbox.targets(shared.clock.now())
        await asyncio.gather(*(_send_all(shared, outbox, each, webhooks.get(each)) for each in due))
    finally:
        lock.release()


async def _send_all(
    shared: Resources, outbox: Outbox, target: str, webhook: Webhook | None
) -> None:
    for delivery in outbox.waiting(target):
        if shared.stop.is_set():
            return
        pause = backoff(delivery.tries + 1, most=LONGEST_PAUSE)
        try:
            if not webhook:
                raise StokerError("it is not in this process's configuration")
            if delivery.due_at > shared.clock.now():
                outbox.postpone(delivery._replace(tries=delivery.tries - 1), delivery.due_at)
                return
            await _send(shared.web, webhook, delivery, int(shared.clock.now()))
        except StokerError as error:
            shared.say(f"a webhook has failed: {error}; trying again in {pause:.0f} s")
            outbox.postpone(delivery, shared.clock.now() + pause)
            return
        outbox.remove(delivery)


async def _send(web: Web, webhook: Webhook, delivery: Delivery, now: int) -> None:
    message = delivery.message
    headers = {
        "webhook-id": message["id"],
        "webhook-timestamp": str(now),
        "webhook-signature": signature(webhook.secret, message["id"], now, json.dumps(message)),
    }
    status, _ = await web.visit(webhook.url, message, headers=headers, follows=False)
    if not 200 <= status < 300:
        raise StokerError(f"it answered {status}")
