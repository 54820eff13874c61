"""A stack as JSON. These shapes are public."""

from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime

from stoker.engine.preview import Preview
from stoker.kinds.local import Group, Record
from stoker.store.records import Entry, Event, Owner, Phase, Progress
from stoker.values import Json


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def summary(owner: Owner) -> Json:
    return {
        "name": owner.name,
        "id": owner.id,
        "status": owner.status,
        "status_reason": owner.status_reason,
        "project_id": owner.project_id,
        "region": owner.region,
        "created_at": timestamp(owner.created_at),
        "updated_at": timestamp(owner.updated_at),
    }


def describe(owner: Owner, entries: Iterable[Entry]) -> Json:
    entries = sorted(entries, key=lambda entry: path_order(entry.path))
    if owner.deleted_at is None:
        entries = [entry for entry in entries if entry.phase not in (Phase.GONE, Phase.KEPT)]
    return summary(owner) | {
        "outputs": owner.outputs if owner.deleted_at is None else {},
        "resources": _resources(entries),
        "blockers": [
            {"path": entry.path, **blocker} for entry in entries for blocker in entry.blockers
        ],
    }


def describe_event(event: Event) -> Json:
    return {
        "time": timestamp(event.at),
        "path": event.path,
        "id": event.cloud_id or None,
        "status": event.status,
        "status_reason": event.reason,
    }


def describe_preview(preview: Preview) -> Json:
    return {
        "changes": [
            {
                "action": change.action.value,
                "path": change.path,
                "kind": change.kind,
                "id": change.entry and change.entry.cloud_id,
                "reason": change.reason,
                "loses_data": change.loses_data,
            }
            for change in sorted(preview.changes, key=lambda change: path_order(change.path))
        ],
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
    }


def path_order(path: str) -> list[tuple[int, str]]:
    """Member 2 comes before member 10."""
    return [(len(step) * step.isdigit(), step) for step in path.split("/")]


def _resources(entries: list[Entry]) -> list[Json]:
    """One row for each plain resource. Its helpers show only through its status."""
    rows: dict[str, Json] = {}
    past = (Phase.GONE, Phase.KEPT, Phase.TOMBSTONE)
    for entry in sorted(entries, key=lambda entry: (entry.phase in past, entry.retired)):
        if entry.label and entry.kind != Group.name and entry.phase is not Phase.TOMBSTONE:
            rows.setdefault(entry.path, _resource(entry))
    for entry in entries:
        row = None if entry.label else rows.get(entry.path.rpartition("/")[0])
        if row and entry.progress in (Progress.FAILED, Progress.BLOCKED):
            row |= {"status": entry.status, "status_reason": f"{entry.path}: {entry.reason}"}
    return [rows[path] for path in dict.fromkeys(entry.path for entry in entries) if path in rows]


def _resource(entry: Entry) -> Json:
    is_made_record = entry.kind == Record.name and entry.phase is Phase.LIVE
    return {
        "path": entry.path,
        "type": entry.label,
        "id": entry.id if is_made_record else entry.cloud_id or None,
        "status": entry.status,
        "status_reason": entry.reason,
    }
