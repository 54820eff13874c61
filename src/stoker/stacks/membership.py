"""Tells the planner what a stack has at present."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from stoker.drivers.recorded import Recorded
from stoker.drivers.records import Group
from stoker.engine.model.preview import Preview
from stoker.stacks.spec import Membership, generation_id
from stoker.store.records import Entry, Phase, paths_by_id

_SENT = (Phase.LIVE, Phase.UNANSWERED, Phase.TOMBSTONE)


def membership_of(
    entries: Sequence[Entry], own_id: Callable[[str], str], preview: Preview | None = None
) -> Membership:
    """`own_id` gives the id of the resource at a path, for one that has no cloud object."""
    recorded = recorded_by_resource(entries)
    members: defaultdict[str, dict[str, str]] = defaultdict(dict)
    entries = [each for each in entries if each.phase in (Phase.LIVE, Phase.UNANSWERED)]
    for entry in sorted(entries, key=lambda entry: not entry.retired):
        group, _, name = entry.path.rpartition("/")
        if group and entry.label:
            attempt = entry.attempt * (entry.kind != Group.name)
            members[group][name] = entry.cloud_id or generation_id(own_id(entry.path), attempt)
    for entry in entries:
        references = entry.fields.get("references", {}) if entry.kind == Group.name else {}
        members[entry.path] |= {k: v for k, v in references.items() if k in members[entry.path]}
    steps = (change.path.split("/") for change in (preview.changes if preview else ()))
    changing = {"/".join(each[: n + 1]) for each in steps for n in range(len(each))}
    filled = {path: found for path, found in members.items() if found}
    return Membership(filled, changing, recorded, {each.path for each in entries if each.proven})


def recorded_by_resource(entries: Sequence[Entry], prefix: str = "") -> dict[str, list[Recorded]]:
    """Each resource's own entries and its helpers', by its path without the prefix."""
    entries = [e for e in entries if e.phase in _SENT and not e.duplicate]
    paths = {key: path.removeprefix(prefix) for key, path in paths_by_id(entries).items()}
    found: defaultdict[str, list[Recorded]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: (entry.retired, entry.path)):
        path, name = entry.path.removeprefix(prefix), ""
        if not entry.label:
            path, _, name = path.rpartition("/")
        found[path].append(
            Recorded(
                name,
                entry.cloud_id,
                entry.fields,
                entry.retain,
                entry.is_adopted,
                entry.names,
                paths,
            )
        )
    return dict(found)
