"""A nested template or a group, as the stack of its own that Heat would have made of it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from stoker.base.errors import BadInput
from stoker.base.masking import MASK, Secrets
from stoker.base.paths import is_under
from stoker.base.status import FAILED, IN_PROGRESS, Status
from stoker.base.values import Json, NotKnownYet, is_known, map_leaves, present
from stoker.hot.findings import Findings
from stoker.hot.source import load
from stoker.hot.versions import WALLABY
from stoker.stacks.containers import Container
from stoker.stacks.groups import GroupNode
from stoker.stacks.nesting import Nested
from stoker.stacks.planner import StackPlan
from stoker.store.records import Entry, Progress


@dataclass(frozen=True)
class NestedView:
    """What is not known yet is null."""

    template: Json
    parameters: Json = field(default_factory=dict)  # A hidden one is masked.
    outputs: Json = field(default_factory=dict)
    attributes: Json = field(default_factory=dict)  # Of the resource that holds it.
    metadata: Json = field(default_factory=dict)  # Likewise.


def _known(compute: Callable[..., Any], *arguments: Any) -> Any:
    with suppress(BadInput, NotKnownYet, ValueError):
        return map_leaves(compute(*arguments), lambda leaf: leaf if is_known(leaf) else None)
    return None


def view_of(planned: StackPlan, path: str) -> NestedView:
    """`planned` is the stack as built."""
    node, secrets = planned.stack.nodes.get(path), planned.plan.secrets
    if not isinstance(node, Container) or node.members is None:
        return NestedView({"heat_template_version": WALLABY})
    attributes = _known(node.attribute, []) or {}
    metadata = _known(node.position.given, "metadata", True) or {}
    if isinstance(node, GroupNode):
        resources = {
            name: {"type": member.label}
            | present({key: _known(member.position.given, key, True) for key in _OF_A_MEMBER})
            for name, member in node.members.items()
        }
        template = {"heat_template_version": WALLABY, "resources": secrets.masked(resources)}
        return NestedView(template, attributes=attributes, metadata=metadata)
    assert isinstance(node, Nested)
    values, declared = _known(node.scope.parameters, True) or {}, node.template.parameters
    text = planned.stack.bundle.text_of(node.template.file)
    return NestedView(
        load(text, node.template.file, Findings(Secrets())),
        {k: MASK if p.hidden else secrets.masked(values.get(k)) for k, p in declared.items()},
        {name: _known(node.scope.output, name) for name in node.template.outputs},
        attributes,
        metadata,
    )


_OF_A_MEMBER = ("properties", "metadata")


def status_of(holder: Entry, entries: Sequence[Entry], whole: Status) -> tuple[Status, str]:
    """Its own entry comes after its members, so until then theirs tell how it stands."""
    if holder.progress not in (Progress.QUEUED, Progress.HELD) or whole.is_complete:
        return holder.status, holder.reason
    members = [e for e in entries if is_under(e.path, holder.path) and e is not holder]
    action = "DELETE" if whole.action == "DELETE" else "UPDATE" if holder.proven else "CREATE"
    failed = [e for e in members if e.progress in (Progress.FAILED, Progress.BLOCKED)]
    if failed and (whole.is_failed or holder.progress is Progress.HELD):
        return Status.of(action, FAILED), f"{failed[0].path}: {failed[0].reason}"
    if any(each.started_at for each in members):
        return Status.of(action, IN_PROGRESS if whole.is_in_progress else FAILED), ""
    return holder.status, holder.reason
