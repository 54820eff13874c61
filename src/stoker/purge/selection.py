"""Decides which of a project's objects stay, and why. It makes no calls."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from stoker.base.times import shown_span
from stoker.purge.candidates import Candidate, Inventory, option_name


@dataclass(frozen=True)
class Selectors:
    """The options that narrow a purge."""

    older_than: float | None = None
    only: Sequence[str] = ()
    keep: Sequence[tuple[str, str]] = ()  # A kind, and a pattern for a name or an id.
    marked: str = ""  # The id of an owner.

    def selects(self, candidate: Candidate) -> bool:
        is_marked = candidate.marker is not None and candidate.marker.names_owner(self.marked)
        return (not self.only or candidate.kind in self.only) and (not self.marked or is_marked)

    def why_kept(self, candidate: Candidate, now: float) -> str:
        for kind, pattern in self.keep:
            if _matches(kind, pattern, candidate):
                return f"it matches --keep {option_name(kind)}:{pattern}"
        if self.older_than is None:
            return ""
        if candidate.created_at is None:
            return "its age is unknown"
        is_young = now - candidate.created_at < self.older_than
        return f"it is not {shown_span(self.older_than)} old" if is_young else ""

    def unmatched(self, inventory: Inventory) -> list[str]:
        """The `--keep` patterns that match nothing, which are likely to be typos."""
        return [
            f"{option_name(kind)}:{pattern}"
            for kind, pattern in self.keep
            if kind not in inventory.unread_kinds
            and not any(_matches(kind, pattern, each) for each in inventory.selectable)
        ]


def _matches(kind: str, pattern: str, candidate: Candidate) -> bool:
    names = (candidate.name, candidate.id)
    return kind == candidate.kind and any(fnmatchcase(name, pattern) for name in names)


@dataclass(frozen=True)
class Selection:
    """An inventory, and which of its objects stay."""

    inventory: Inventory
    kept: dict[Candidate, str]  # With the reason for each.
    unselected: set[Candidate]  # Those of them that the selectors never asked for.
    taken_at: float

    @property
    def going(self) -> list[Candidate]:
        return [each for each in self.inventory.selectable if each not in self.kept]


def select(
    inventory: Inventory, selectors: Selectors, now: float, agreed: Collection[str] | None
) -> Selection:
    """If a plan was `agreed` to before, whatever is not among its ids stays too."""
    kept = {
        each: why
        for each in inventory.candidates
        if (why := each.protection or ("" if each.is_part else selectors.why_kept(each, now)))
    }
    _keep_dependencies(inventory, kept, on_purpose=True)
    unselected = set(inventory.selectable) - _selected(inventory, selectors)
    for each in inventory.selectable:
        if each in unselected:
            kept[each] = "it is not selected"
        elif agreed is not None and each.id not in agreed:
            kept.setdefault(each, "it was not in the plan")
    _keep_dependencies(inventory, kept, on_purpose=False)
    return Selection(inventory, {k: v for k, v in kept.items() if not k.is_part}, unselected, now)


def _selected(inventory: Inventory, selectors: Selectors) -> set[Candidate]:
    selected, unvisited = set[Candidate](), list(filter(selectors.selects, inventory.selectable))
    while unvisited:
        selected.add(candidate := unvisited.pop())
        unvisited += candidate.holds - selected
    return selected


def _keep_dependencies(
    inventory: Inventory, kept: dict[Candidate, str], *, on_purpose: bool
) -> None:
    queue = deque((each, each) for each in kept)
    while queue:
        user, shown = queue.popleft()
        for needed in inventory.among(user.needs | (user.uses if on_purpose else set())):
            if needed not in kept:
                is_holder = user in needed.holds
                kept[needed] = f"it holds {shown}" if is_holder else f"{shown} needs it"
                # A part is never shown, so a reason names the object that needs the part.
                queue.append((needed, shown if needed.is_part else needed))
