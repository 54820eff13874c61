"""Senlin's actions and receivers. An action ends when its revision, or a later one, has settled."""

from stoker.engine.model.outcome import Verdict
from stoker.engine.run.context import Context
from stoker.store.documents import Document, Documents
from stoker.store.records import Owner
from stoker.store.store import Store

ACTION, RECEIVER, RUNNING = "action", "receiver", "RUNNING"


def begin(context: Context, owner: Owner, name: str, target: str, user_id: str | None) -> Document:
    clock, actions = context.cloud.clock, Documents(context.store, ACTION)
    body = {"user": user_id, "target": target or owner.id, "revision": owner.revision, "reason": ""}
    action = Document(
        clock.new_id(), ACTION, owner.project_id, name, clock.now(), body, owner.id, RUNNING
    )
    actions.save(action)
    return action


def _end(store: Store, action: Document, status: str, reason: str, now: float) -> None:
    action.status, action.updated_at, action.body["reason"] = status, now, reason
    Documents(store, ACTION).save(action)


def settle(store: Store, owner: Owner, verdict: Verdict, reason: str, now: float) -> None:
    for action in Documents(store, ACTION).all(about=owner.id, status=RUNNING):
        if action.body["revision"] <= owner.revision:
            # What a check finds is no failure of the check.
            is_done = verdict is Verdict.DONE or action.name.endswith("_CHECK")
            _end(store, action, "SUCCEEDED" if is_done else "FAILED", reason or "it is done", now)


def time_out(store: Store, owner: Owner, seconds: int, now: float) -> None:
    for action in Documents(store, ACTION).all(about=owner.id, status=RUNNING):
        if now > action.created_at + seconds:
            _end(store, action, "FAILED", f"it has timed out after {seconds} s; work goes on", now)


def cancel(store: Store, owner: Owner, reason: str, now: float) -> None:
    """Actions are laid over each other, so they end together. A delete is never cancelled."""
    for action in Documents(store, ACTION).all(about=owner.id, status=RUNNING):
        if action.name != "CLUSTER_DELETE":
            _end(store, action, "CANCELLED", reason, now)


def close(store: Store, owner: Owner, now: float) -> None:
    """For a cluster that is to be deleted: remove its receivers, and cancel its other work."""
    Documents(store, RECEIVER).remove(about=owner.id)
    for action in Documents(store, ACTION).all(about=owner.id, status=RUNNING):
        if not action.name.endswith("_DELETE"):
            _end(store, action, "CANCELLED", "the cluster is being deleted", now)
