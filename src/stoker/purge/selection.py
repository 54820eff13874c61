"""Decides what of an inventory goes. It is pure."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from stoker.base.times import shown_span
from stoker.purge.candidates import Inventory, Thing

NOT_SELECTED = "it is not selected"


@dataclass(frozen=True)
class Selectors:
    older_than: float | None = None
    only: Sequence[str] = ()
    keep: Sequence[tuple[str, str]] = ()  # A kind, and a pattern for a name or an id.
    marked: str = ""  # The id of an owner.

    def picks(self, thing: Thing) -> bool:
        is_marked = thing.marker is not None and thing.marker.names_owner(self.marked)
        return (not self.only or thing.kind in self.only) and (not self.marked or is_marked)

    def keeps(self, thing: Thing, now: float) -> str:
        for kind, pattern in self.keep:
            if kind == thing.kind and any(fnmatchcase(w, pattern) for w in (thing.name, thing.id)):
                return f"it matches --keep {kind.replace(' ', '-')}:{pattern}"
        if self.older_than is None:
            return ""
        if thing.born is None:
            return "its age is unknown"
        return f"it is not {shown_span(self.older_than)} old" * (now - thing.born < self.older_than)


def why_kept(
    inventory: Inventory, selectors: Selectors, now: float, planned: Collection[str] | None = None
) -> dict[Thing, str]:
    """The things that stay. If a plan was agreed to before, so do all that were not in it."""
    things = inventory.things
    picked, unvisited = set[Thing](), [thing for thing in things.values() if selectors.picks(thing)]
    while unvisited:
        picked.add(thing := unvisited.pop())
        unvisited += {things[each] for each in thing.holds & things.keys()} - picked

    def spread(reasons: dict[Thing, str], *, on_purpose: bool) -> None:
        queue = deque(reasons)
        while queue:
            user = queue.popleft()
            ids = user.needs | (user.uses | _insides(user) if on_purpose else set())
            for needed in (things[each] for each in sorted(ids & things.keys())):
                if needed not in reasons:
                    is_held = user.id in needed.holds
                    reasons[needed] = f"it holds {user}" if is_held else f"{user} needs it"
                    queue.append(needed)

    kept = {t: why for t in things.values() if (why := t.spared or selectors.keeps(t, now))}
    spread(kept, on_purpose=True)
    for thing in things.values():
        if thing not in picked:
            kept[thing] = NOT_SELECTED
        elif planned is not None and thing.id not in planned:
            kept.setdefault(thing, "it was not in the plan")
    spread(kept, on_purpose=False)
    return kept


def _insides(thing: Thing) -> set[str]:
    """A lease outlives its servers, but a network is of no use without its subnets."""
    return thing.holds if thing.kind == "network" else set()
