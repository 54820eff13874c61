"""Finds the changes in a preview that an apply has to refuse."""

from collections.abc import Iterator, Mapping

from stoker.engine.model.ledger import Ledger
from stoker.engine.model.plan import DesiredResource, Plan
from stoker.engine.model.preview import Action, Change, Ground, Violation
from stoker.store.records import Phase

_FATES = {
    Action.DELETE: "deleted",
    Action.REPLACE: "replaced",
    Action.KEEP: "left behind",
    Action.UPDATE: "rebuilt",
}


def violations_of(
    change: Change, ledger: Ledger, plan: Plan, desired: Mapping[str, DesiredResource]
) -> Iterator[Violation]:
    """`change` must be certain, and a KEEP must be one that lets the object go."""
    entry, path = change.entry, change.path
    if not (entry and entry.proven and change.action in _FATES) or change.is_local:
        return
    if path in desired and change.action in desired[path].restricted:
        reason = f"its restricted_actions forbid {change.action}, which {path} needs"
        yield Violation(Ground.RESTRICTED, path, f"{reason} ({change.reason})", path)
    if change.action is Action.UPDATE and not change.loses_data:
        return
    fate, protector = _FATES[change.action], ledger.protector(entry)
    if protector is entry:
        yield Violation(Ground.PROTECTED, path, f"{path} is protected, and would be {fate}", path)
    elif protector and change.action in (Action.DELETE, Action.REPLACE):
        reason = f"{path} would be {fate}, but {protector.path} is protected and needs it"
        yield Violation(Ground.PROTECTED, path, reason, protector.path)
    for user in ledger.users(entry) if change.action in (Action.DELETE, Action.REPLACE) else ():
        if user.phase is Phase.LIVE and plan.leaves_out(user.path):
            reason = f"{path} would be {fate}, but {user.path} uses it and is left out"
            yield Violation(Ground.LEFT_OUT, path, reason, user.path)
