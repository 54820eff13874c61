"""Senlin's actions. One is finished when its revision of the wish, or a later one, has settled."""

from stoker.base.values import Json
from stoker.engine.model.outcome import Verdict
from stoker.engine.run.context import Context
from stoker.store.documents import Document, Documents
from stoker.store.records import Owner

SORT, RUNNING = "action", "RUNNING"
LIFE = 30 * 86400.0


def begin(context: Context, owner: Owner, name: str, target: str, details: Json) -> Document:
    clock, actions = context.cloud.clock, Documents(context.store, SORT)
    body = details | {"target": target, "revision": owner.revision, "reason": ""}
    action = Document(
        clock.new_id(), SORT, owner.project_id, name, clock.now(), body, owner.id, RUNNING
    )
    actions.remove(project_id=owner.project_id, before=clock.now() - LIFE)
    actions.save(action)
    return action


def settle(context: Context, owner: Owner, verdict: Verdict, reason: str) -> None:
    actions = Documents(context.store, SORT)
    for action in actions.all(about=owner.id, status=RUNNING):
        if action.body["revision"] <= owner.revision:
            # What a check finds is no failure of the check.
            is_done = verdict is Verdict.DONE or action.name.endswith("_CHECK")
            action.status, action.updated_at = (
                "SUCCEEDED" if is_done else "FAILED",
                context.cloud.clock.now(),
            )
            action.body["reason"] = reason or "it is done"
            actions.save(action)
