"""A stack as JSON. These shapes are public."""

import re
from collections.abc import Iterable
from dataclasses import asdict

from stoker.base.masking import MASK, Secrets
from stoker.base.paths import lineage
from stoker.base.status import INITIAL
from stoker.base.times import timestamp
from stoker.base.values import Json, is_known, map_leaves
from stoker.drivers.records import External, Group
from stoker.engine.model.preview import Action, Change, Difference, Preview
from stoker.stacks.spec import generation_id, id_at
from stoker.store.history import Revision
from stoker.store.records import Entry, Event, Owner, Phase, Progress


def summary(owner: Owner) -> Json:
    return {
        "name": owner.name,
        "id": owner.id,
        "status": owner.status,
        "status_reason": owner.status_reason,
        "project_id": owner.project_id,
        "project": owner.project_name,
        "region": owner.region,
        "created_at": timestamp(owner.created_at),
        "updated_at": timestamp(owner.updated_at),
        "partial": owner.spec.options.is_partial,
    }


def describe(owner: Owner, entries: Iterable[Entry], *, show_secrets: bool = False) -> Json:
    secrets = Secrets(None if show_secrets else owner.spec.secrets)
    outputs = {
        name: MASK if secrets.taint(value) else value for name, value in owner.outputs.items()
    }
    entries = sorted(entries, key=lambda entry: path_order(entry.path))
    if owner.deleted_at is None:
        entries = [entry for entry in entries if entry.phase not in (Phase.GONE, Phase.KEPT)]
    return summary(owner) | {
        "outputs": outputs if owner.deleted_at is None else {},
        **describe_protection(owner),
        "output_errors": owner.spec.output_errors,
        "resources": [row for _, row in resources(owner, entries)],
        "blockers": [
            {"path": entry.path, **blocker} for entry in entries for blocker in entry.blockers
        ],
    }


def describe_protection(owner: Owner) -> Json:
    """`/` stands for the whole stack. `unprotected` has the exceptions under protected paths."""
    marks = {path or "/": is_on for path, is_on in sorted(owner.protection.items())}
    protected = {path for path, is_on in owner.protection.items() if is_on}
    return {
        "protected": [path for path, is_on in marks.items() if is_on],
        "unprotected": [p for p, is_on in marks.items() if not is_on and protected & {*lineage(p)}],
    }


def event_id(event: Event) -> str:
    """It looks like a UUID, as clients expect, and ends in the event's number."""
    return f"{event.owner_id[:24]}{event.id:012x}"


def event_number(owner_id: str, key: str) -> int | None:
    return int(key[24:], 16) if re.fullmatch(f"{owner_id[:24]}[0-9a-f]{{12}}", key) else None


def describe_event(event: Event) -> Json:
    return {
        "time": timestamp(event.at),
        "path": event.path,
        "id": event.cloud_id or None,
        "status": event.status,
        "status_reason": event.reason,
    }


def describe_revision(revision: Revision, *, is_last: bool) -> Json:
    was_overtaken = revision.status.is_in_progress and not is_last
    return {
        "revision": revision.number,
        "time": timestamp(revision.at),
        "user": revision.author or None,
        "summary": revision.summary,
        "status": revision.status,
        "status_reason": "a later change took over" if was_overtaken else revision.status_reason,
    }


def describe_preview(preview: Preview) -> Json:
    return {
        "changes": _describe_changes(preview.changes),
        "rollback_deletes": _describe_changes(preview.rollback_deletes),
        "additions": [{"path": each.path, **asdict(each.about)} for each in preview.additions],
        "clears": [
            {"path": each.path, "action": each.verb, **asdict(each.about)}
            for each in preview.encounters
            if each.verb
        ],
        "blockers": [
            {"path": each.path, **asdict(each.about)}
            for each in preview.encounters
            if not each.verb
        ],
        "prunes": [
            {"path": each.path, "action": each.verb, **asdict(each.about)}
            for each in preview.additions
            if each.verb
        ],
        "outputs": [_describe_output(each) for each in preview.outputs],
        "refusals": [
            {"path": each.path, "cause": each.ground.value, "reason": each.reason}
            for each in preview.violations
        ],
        "warnings": preview.warnings,
    }


def _describe_output(difference: Difference) -> Json:
    described = _describe_difference(difference)
    return {"name": difference.name} | {key: described[key] for key in ("old", "new", "known")}


def _describe_changes(changes: list[Change]) -> list[Json]:
    return [
        {
            "action": change.action.value,
            "path": change.path,
            "kind": change.kind,
            "type": change.label or None,
            "id": change.id or None,
            "reason": change.reason,
            "loses_data": change.loses_data,
            "reboots": change.reboots,
            "drift": change.drift,
            "moved_from": change.moved_from or None,
            "differences": list(map(_describe_difference, change.differences)),
        }
        for change in sorted(changes, key=lambda change: path_order(change.path))
    ]


def _describe_difference(difference: Difference) -> Json:
    return {
        "property": difference.name,
        "old": difference.old,
        "new": map_leaves(difference.new, lambda leaf: leaf if is_known(leaf) else None),
        "known": is_known(difference.new),
        "forces_replacement": difference.forces,
        "drift": difference.drift,
        "diff": list(difference.lines),
    }


def describe_drift(name: str, preview: Preview) -> Json:
    states = {Action.CREATE: "gone", Action.REPLACE: "broken", Action.UPDATE: "changed"}
    return {
        "name": name,
        "drift": [
            {key: change[key] for key in ("path", "type", "kind", "id", "reason")}
            | {
                "state": states[change["action"]],
                "differences": [
                    {"property": each["property"], "expected": each["new"], "actual": each["old"]}
                    for each in change["differences"]
                ],
            }
            for change in describe_preview(preview)["changes"]
        ]
        + [
            {"path": each.path, "type": None, "kind": each.about.kind, "id": each.about.id}
            | {"reason": str(each.about), "state": "added", "differences": []}
            | {"command": each.about.command}
            for each in preview.additions
        ],
        "warnings": preview.warnings,
    }


def path_order(path: str) -> list[tuple[int, str]]:
    """Member 2 comes before member 10."""
    return [(len(step) * step.isdigit(), step) for step in path.split("/")]


def resources(
    owner: Owner, entries: list[Entry], *, groups: bool = False
) -> list[tuple[Entry, Json]]:
    """One row for each resource. Its helpers show only through its status."""
    rows: dict[str, tuple[Entry, Json]] = {}
    past = (Phase.GONE, Phase.KEPT, Phase.TOMBSTONE)
    # Until its successor has been started on, a resource is what it was.
    for entry in sorted(entries, key=lambda e: (e.phase in past, e.status == INITIAL, e.retired)):
        is_shown = entry.label and (groups or entry.kind != Group.name)
        if is_shown and entry.phase is not Phase.TOMBSTONE:
            rows.setdefault(entry.path, (entry, _resource(owner, entry)))
    for entry in entries:
        main = None if entry.label else rows.get(entry.path.rpartition("/")[0])
        if main and entry.progress in (Progress.FAILED, Progress.BLOCKED):
            main[1].update(status=entry.status, status_reason=f"{entry.path}: {entry.reason}")
    return [rows[path] for path in dict.fromkeys(entry.path for entry in entries) if path in rows]


def _resource(owner: Owner, entry: Entry) -> Json:
    shown_id = entry.cloud_id or None
    if entry.phase is Phase.LIVE and not shown_id:
        own = generation_id(id_at(owner, entry.path), entry.attempt * (entry.kind != Group.name))
        shown_id = entry.seen["id"] if entry.kind == External.name else own
    return {
        "path": entry.path,
        "type": entry.label,
        "id": shown_id,
        "status": entry.status,
        "status_reason": entry.reason,
    }
