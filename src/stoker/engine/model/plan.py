"""What an owner asks of the engine."""

from collections.abc import Callable, Collection, Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any

from stoker.base.masking import Secrets
from stoker.base.paths import is_under as is_under
from stoker.base.values import IdOf, Json, Named, Unknown, leaves, map_leaves
from stoker.engine.model.edits import Edits
from stoker.store.records import Entry

SNAPSHOTS = "(snapshots)"  # The copies that a stack's snapshots hold lie under this path.
EVERYTHING = "*"  # In `ignored`: not even the object's absence is drift.


@dataclass(frozen=True, slots=True)
class Fact:
    """What is known of a settled entry. In a preview, parts of it may be unknown."""

    id: str | Unknown
    seen: Json | Unknown


@dataclass(slots=True, eq=False)
class DesiredResource:
    """One entry that should exist."""

    path: str
    kind: str
    label: str
    after: list[str]  # The paths that must settle first.
    fields: Callable[[], Json]  # Called once those have settled.
    draft: Json = field(default_factory=dict)  # The fields, as far as is known beforehand.
    retain: bool = False
    snapshot: bool = False  # Before it is ever deleted, a copy of its data is made.
    exclusive: bool = False  # An old one is confirmed gone before its replacement is made.
    replaced_when_broken: bool = True
    # The path of the only object that may ever use it, as a server does its boot volume.
    renewed_with: str = ""
    prop: str = ""  # For a helper: the property of its resource that it is an item of.
    extras: Sequence[str] = ()  # Attributes that cost a call of their own, such as a console URL.
    origin: str = ""  # Where it was asked for, for a message.
    words: Mapping[str, str] = field(default_factory=dict)  # The user's name for each field.
    clears: Sequence[str] = ()  # Removals under these paths are done before it starts.
    dismisses: Sequence[str] = ()  # The resources under these paths are removed when it starts.
    supersedes: Sequence[str] = ()  # What is under these paths stays until it has succeeded.
    # Gives the resources under `scope`, if it is unknown which there are until `after` settles.
    unfold: Callable[[], list["DesiredResource"]] | None = None
    scope: str = ""
    ignored: Sequence[str] = ()  # The fields and additions that are never drift.
    frozen: Sequence[str] = ()  # The fields in which an existing object keeps its first value.
    restricted: Collection[str] = ()  # Of "update" and "replace", those that are forbidden.
    imports: str = ""  # The id or name of an existing object to take over, if the path has none.
    default_name: str = ""  # What its name starts with if the user has given it none.
    public_id: str | None = None  # For its entry.

    def fields_for(self, entry: Entry) -> Json:
        """The desired fields of an object that exists."""
        fields, frozen = self.fields(), [*self.frozen] if entry.proven else []
        name = fields.get("name")
        if entry.is_adopted and self.default_name and str(name).startswith(self.default_name):
            frozen.append("name")
        kept = {name: entry.fields[name] for name in frozen if name in entry.fields}
        return {name: value for name, value in fields.items() if name not in frozen} | kept

    def apply_policies_to(self, entry: Entry) -> None:
        """An entry gains Retain or Snapshot at once, but loses it only once it is known to stay.

        Otherwise a replacement would delete an object under the terms of its successor.
        """
        is_failed_attempt = bool(entry.cloud_id) and not entry.proven and entry.status.is_failed
        entry.retain |= self.retain and not is_failed_attempt
        entry.snapshot |= self.snapshot
        entry.ignored = list(self.ignored)

    def naming(self, fields: Iterable[str]) -> str:
        return ", ".join(sorted({self.words.get(name, name) for name in fields}))


@dataclass
class Plan:
    """The resources that an owner should have. It is pure data, and knows nothing of the cloud."""

    desired_resources: list[DesiredResource] = field(default_factory=list)
    facts: MutableMapping[str, Fact] = field(default_factory=dict)  # The engine fills it in.
    secrets: Secrets = field(default_factory=Secrets)
    lookups: dict[Named, str] = field(default_factory=dict)  # What must exist, and who says so.
    borrowed: set[Named] = field(default_factory=set)  # Objects that are no longer to be ours.
    # Gives the outputs and their errors. It adds the paths that it reads to `consulted`.
    outputs: Callable[[], tuple[Json, dict[str, str]]] = lambda: ({}, {})
    consulted: set[str] = field(default_factory=set)
    edits: Edits = field(default_factory=Edits)
    protected: set[str] = field(default_factory=set)  # The paths that the template protects.
    # In a partial apply, whether a path is one of those that stay as they are.
    leaves_out: Callable[[str], bool] = lambda path: False

    def add(self, path: str, kind: str, draft: Json, **terms: Any) -> IdOf:
        """Add an entry whose fields may hold the future ids of those that were added before."""

        def fields() -> Json:
            filled: Json = map_leaves(
                draft, lambda x: self.facts[x.path].id if isinstance(x, IdOf) else x
            )
            return filled

        after = list(dict.fromkeys(x.path for x in leaves(draft) if isinstance(x, IdOf)))
        self.desired_resources.append(
            DesiredResource(path, kind, "", after, fields, draft, **terms)
        )
        return IdOf(path)


def is_in_snapshot(path: str) -> bool:
    return is_under(path, SNAPSHOTS)


def single_plan(path: str, kind: str, fields: Json) -> Plan:
    plan = Plan()
    plan.add(path, kind, fields)
    return plan


def in_order(desired_resources: Iterable[DesiredResource]) -> list[DesiredResource]:
    by_path = {desired.path: desired for desired in desired_resources}
    order = TopologicalSorter(
        {path: desired.after for path, desired in by_path.items()}
    ).static_order()
    return [by_path[path] for path in order if path in by_path]


def erasure(entry_id: str) -> str:
    return f"{entry_id}:data"


def is_kept_by(keep: Collection[str], entry: Entry) -> bool:
    """Whether an entry's object stays when the entry goes. `keep` has paths and ids of entries."""
    is_asked = entry.id in keep or any(is_under(entry.path, path) for path in keep)
    return (entry.retain or is_asked) and not entry.duplicate
