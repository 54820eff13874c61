"""Narrows a plan to some of its resources, for a partial apply."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from stoker.base.errors import BadInput
from stoker.base.paths import is_under, lineage, parent_of
from stoker.drivers.marker import unmarked
from stoker.drivers.records import Group, Pause
from stoker.engine.model.plan import DesiredResource, Fact, Plan, is_in_snapshot
from stoker.store.records import Entry, Phase

_STRUCTURAL = (Group.name, Pause.name)


def narrow(
    plan: Plan, only: Collection[str], excluded: Collection[str], entries: Iterable[Entry]
) -> None:
    """Keep `only` with all that it needs, and drop `excluded` with all that needs it."""
    resources = plan.desired_resources
    _refuse_unknown_parts(resources, [*only, *excluded])
    needs: defaultdict[str, set[str]] = defaultdict(set)
    users: defaultdict[str, set[str]] = defaultdict(set)
    for desired in resources:
        # A resource and its helpers go together.
        is_helper = not desired.label and desired.kind not in _STRUCTURAL
        pairs = [(desired.path, path) for path in desired.after]
        if is_helper:
            pairs += [
                (desired.path, parent_of(desired.path)),
                (parent_of(desired.path), desired.path),
            ]
        for user, needed in pairs:
            needs[user].add(needed)
            users[needed].add(user)
    paths = {desired.path for desired in resources}
    chosen = _closure(_under(paths, only), needs) if only else paths
    chosen = chosen - _closure(_under(paths, excluded), users)
    if overlap := sorted(path for path in only if path in paths - chosen):
        raise BadInput(f"{overlap[0]} needs something that is left out, so it cannot be applied")
    decided = {
        desired.scope or desired.path: desired.path in chosen
        for desired in resources
        if desired.kind not in _STRUCTURAL or desired.scope
    }

    def leaves_out(path: str) -> bool:
        if path in paths:
            return path not in chosen
        if (owner := next((each for each in lineage(path) if each in decided), None)) is not None:
            return not decided[owner]
        return bool(_under([path], excluded) or (only and not _under([path], only)))

    plan.leaves_out = lambda path: is_in_snapshot(path) or leaves_out(path)
    plan.desired_resources = [_without(d, leaves_out) for d in resources if d.path in chosen]
    for entry in entries:  # Outputs may need these.
        if entry.proven and entry.phase is Phase.LIVE and not entry.retired:
            if leaves_out(entry.path):
                seen = unmarked(entry.seen) if entry.cloud_id else entry.seen
                plan.facts[entry.path] = Fact(entry.cloud_id, seen)


def _refuse_unknown_parts(resources: Iterable[DesiredResource], paths: Collection[str]) -> None:
    for scope in (desired.scope for desired in resources if desired.unfold):
        if inside := sorted(_under(paths, [scope]) - {scope}):
            raise BadInput(
                f"{inside[0]} cannot be picked, because what {scope} holds depends on other "
                f"resources. Pick {scope} as a whole"
            )


def _under(paths: Iterable[str], scopes: Collection[str]) -> set[str]:
    return {path for path in paths if any(is_under(path, scope) for scope in scopes)}


def _closure(start: set[str], edges: Mapping[str, set[str]]) -> set[str]:
    found, unvisited = set(start), list(start)
    while unvisited:
        new = edges.get(unvisited.pop(), set()) - found
        found |= new
        unvisited += new
    return found


def _without(desired: DesiredResource, leaves_out: Callable[[str], bool]) -> DesiredResource:
    """The resources that it unfolds into may be ordered after some that are left out."""
    if not (unfold := desired.unfold):
        return desired

    def narrowed() -> list[DesiredResource]:
        return [
            _without(replace(d, after=[p for p in d.after if not leaves_out(p)]), leaves_out)
            for d in unfold()
        ]

    return replace(desired, unfold=narrowed)
