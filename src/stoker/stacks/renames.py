"""Notices a plan that deletes data and creates the like of it under another name."""

from collections.abc import Container, Iterator
from difflib import SequenceMatcher

from stoker.base.paths import is_under, lineage, parent_of
from stoker.engine.model.preview import Action, Change, Ground, Violation
from stoker.stacks.groups import GroupNode
from stoker.stacks.proposal import Proposal


def likely_renames(proposal: Proposal) -> Iterator[Violation]:
    """Members of a group come and go, so what happens inside one that stays is never a rename."""
    stack, agreed = proposal.planned.stack, proposal.choices.replace
    groups = {
        path
        for path, node in stack.nodes.items()
        if isinstance(node, GroupNode) and path in stack.membership.members
    }

    def counts(change: Change) -> bool:
        is_in_group = not groups.isdisjoint(lineage(parent_of(change.path)))
        return bool(change.label) and not (is_in_group or change.drift)

    changes = list(filter(counts, proposal.preview.changes))
    created = [each for each in changes if each.action is Action.CREATE and not each.entry]
    reported: set[str] = set()
    for old in (each for each in changes if each.action is Action.DELETE and each.loses_data):
        alike = [new for new in created if new.kind == old.kind and new.path != old.path]
        if not alike or (old.entry and old.entry.retired):
            continue
        new = max(alike, key=lambda each: SequenceMatcher(None, old.path, each.path).ratio())
        created.remove(new)
        old_path, new_path = _outermost(old.path, new.path, stack.nodes)
        is_agreed = any(is_under(each.path, path) for each in (old, new) for path in agreed)
        if not is_agreed and old_path not in reported:
            reported.add(old_path)
            reason = (
                f"{old.path} would be deleted with its data, and an empty {new.kind} created as "
                f"{new.path}. That looks like a rename"
            )
            yield Violation(Ground.RENAME, old_path, reason, new_path)


def _outermost(old: str, new: str, wanted: Container[str]) -> tuple[str, str]:
    """If a group or a nested template was renamed, one hint on that serves all that it holds."""
    while True:
        (old_parent, _, old_name), (new_parent, _, new_name) = (
            old.rpartition("/"),
            new.rpartition("/"),
        )
        if old_name != new_name or not (old_parent and new_parent) or old_parent in wanted:
            return old, new
        old, new = old_parent, new_parent
