"""Pauses a job at the hooks of its resource, and of each template or group around that."""

from fnmatch import fnmatchcase

from stoker.base.paths import lineage
from stoker.base.status import IN_PROGRESS, Status
from stoker.engine.model.outcome import Wait
from stoker.engine.run.state import RunState
from stoker.store.hooks import Hook
from stoker.store.records import Entry

LOOK_EVERY = 0.5


def _matches(path: str, pattern: str) -> bool:
    steps, patterns = path.split("/"), pattern.split("/")
    return len(steps) == len(patterns) and all(map(fnmatchcase, steps, patterns))


def before(run: RunState, entry: Entry, action: str) -> Wait | None:
    """`action` is what is about to be done to the entry: `create`, `update` or `delete`."""
    for path in reversed([*lineage(entry.path)]) if run.ledger.owner.spec.hooks else ():
        holder, own = entry, action
        if path != entry.path:
            if not (found := [e for e in run.ledger.at(path) if e.label]):
                continue
            holder = min(found, key=lambda each: each.retired)
            own = "delete" if holder in run.removals else "update" if holder.proven else "create"
        if wait := _at(run, holder, f"pre-{own}"):
            return wait
    return None


def after(run: RunState, entry: Entry, action: str) -> Wait | None:
    return _at(run, entry, f"post-{action}")


def _at(run: RunState, entry: Entry, name: str) -> Wait | None:
    ledger, hook = run.ledger, Hook(entry.path, name)
    patterns = (pattern for pattern, names in ledger.owner.spec.hooks.items() if name in names)
    if not (entry.label and run.has_hooks and any(_matches(entry.path, p) for p in patterns)):
        return None
    action, now = name.partition("-")[2].upper(), ledger.clock.now()
    is_cleared = run.hooks.get(hook) or ledger.hooks.is_cleared(hook, now)
    # Heat's client finds the waiting hooks by these very words in the events.
    reason = f"{action} paused until " * (not is_cleared) + f"Hook {name} is cleared"
    if run.hooks.get(hook) != is_cleared:
        run.hooks[hook] = is_cleared
        entry.status, entry.reason = Status.of(action, IN_PROGRESS), reason
        ledger.touch(entry)
        ledger.add_event(entry, reason, notice=not is_cleared)
    return None if is_cleared else Wait("", now + LOOK_EVERY)
