"""Deletes what has outlived the operator's retention."""

from stoker.clusters.journal import ACTION
from stoker.store import retention
from stoker.store.documents import Documents
from stoker.store.outbox import Outbox
from stoker.worker.resources import Resources

EVERY = 60.0
_PRUNED_EVERY = 3600.0  # This reads all events, so it is done less often.


async def tidy(shared: Resources) -> None:
    store, kept, now = shared.store, shared.config.retention, shared.clock.now()
    if not (lock := store.locks.take("housekeeping")):
        return
    try:
        if now >= shared.pruned_at + min(_PRUNED_EVERY, kept.events, kept.deleted):
            shared.pruned_at = now
            retention.prune_owners(store, now - kept.deleted)
            retention.prune_events(store, now - kept.events, kept.events_per_owner)
            Documents(store, ACTION).remove(before=now - kept.actions)
            if lost := Outbox(store).drop_older(now - kept.undelivered):
                shared.say(f"{lost} messages for webhooks were never accepted, and are dropped")
        if shared.backend and (count := await shared.backend.authorities.prune(kept.authorities)):
            shared.say(
                f"{count} trusts or application credentials were not needed, and are deleted"
            )
    finally:
        lock.release()
