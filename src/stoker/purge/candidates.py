"""What a purge knows of one object in a project, and of them all."""

import re
from dataclasses import dataclass, field
from typing import Self

from stoker.base.errors import BadInput, suggestion
from stoker.base.times import created_at
from stoker.base.values import Json
from stoker.cloud.errors import Unavailable
from stoker.drivers.marker import Marker, unmarked
from stoker.drivers.purge_rules import Delete, GoesWith
from stoker.drivers.registry import DRIVERS, LOOKUPS
from stoker.engine.claims import Claim

# A driver that inherits its rule from a named one is another view of that one's objects.
LISTED_AS = {
    each.name: vars(base).get("name", each.name)
    for each in DRIVERS
    for base in [next(base for base in each.__mro__ if "purge" in vars(base))]
}
RULES = {each.name: each.purge for each in DRIVERS if LISTED_AS[each.name] == each.name}
LISTED = {
    kind: rule
    for kind, rule in RULES.items()
    if isinstance(rule, Delete) or (isinstance(rule, GoesWith) and rule.ties)
}
OWNER_KINDS = ("stack", "cluster", "lease")
# What a user can select, in the order in which it is shown.
KINDS = (*OWNER_KINDS, *(k for k, rule in RULES.items() if isinstance(rule, Delete)))
TAGGED = "it is tagged keep"


def option_name(kind: str) -> str:
    return kind.lower().replace(" ", "-")


def kind_named(word: str) -> str:
    """Accept a kind in the singular or the plural, with any separator."""
    bare = re.sub("[ _-]", "", word.lower())
    for kind in KINDS:
        own = kind.lower().replace(" ", "")
        if bare in (own, f"{own}s", re.sub("y$", "ies", own)):
            return kind
    names = [option_name(kind) for kind in KINDS]
    raise BadInput(f"{word!r} is no kind{suggestion(word, names)}: use one of {', '.join(names)}")


def says_keep(found: Json) -> bool:
    """The fields themselves count too, since that is where an image has its metadata."""
    words = [*(found.get("tags") or []), *(found.get("metadata") or {}), *found]
    return any(re.fullmatch(r"keep([=:].*)?", word, re.IGNORECASE) for word in words)


def path_of(kind: str, name: str, object_id: str) -> str:
    short = re.sub(r"[^\w.-]", "_", name)[:30]
    return f"{kind.replace(' ', '-')}/" + "-".join(filter(None, (short, object_id[:8])))


@dataclass(eq=False)
class Candidate:
    """An object that a purge may delete.

    Where users choose ids, objects of two kinds can share one. So what keeps an object goes by
    ids and keeps both, while what selects or deletes it holds the candidate itself.
    """

    kind: str
    id: str
    name: str
    created_at: float | None
    claims: list[Claim]  # What the teardown is given for it. The first is for the object itself.
    marker: Marker | None = None
    managed_by: str = ""  # Of a stack: Heat or Stoker.
    protection: str = ""  # Why it stays, whatever is selected.
    is_part: bool = False  # It is neither shown nor selected, but its ties count.
    needs: set[str] = field(default_factory=set)  # They stay for as long as it does.
    uses: set[str] = field(default_factory=set)  # They stay if it is kept on purpose.
    holds: set["Candidate"] = field(default_factory=set)  # They are selected with it.
    contents: set["Candidate"] = field(default_factory=set)  # Its own delete takes them along.
    member_kinds: set[str] = field(default_factory=set)  # Of a stack, cluster or lease.

    @classmethod
    def of(cls, kind: str, found: Json) -> Self:
        name_field = LOOKUPS[kind].name_field if kind in LOOKUPS else "name"
        name = unmarked(found).get(name_field) or found.get("cidr") or ""
        claim = Claim(path_of(kind, name, found["id"]), kind, found)
        made = cls(kind, found["id"], name, created_at(found), [claim], Marker.on(found))
        made.protection = TAGGED if says_keep(found) else ""
        return made

    @property
    def claim(self) -> Claim:
        return self.claims[0]

    @property
    def seen(self) -> Json:
        return self.claim.seen

    def __str__(self) -> str:
        return f"{self.kind} {self.name or self.id}"


@dataclass
class Inventory:
    """All that was found in a project, and what could not be read."""

    by_id: dict[str, dict[str, Candidate]] = field(default_factory=dict)  # And then by kind.
    # For each object that is only listed inside another, such as a rule: the id of that other.
    containers: dict[str, str] = field(default_factory=dict)
    unreachable: dict[str, str] = field(default_factory=dict)  # By service, why a listing failed.
    unread_kinds: set[str] = field(default_factory=set)  # The kinds of those listings.
    owned: set[tuple[str, str]] = field(default_factory=set)  # By a stack or cluster: kind and id.
    uncovered: list[str] = field(default_factory=list)  # Services that no driver looks into.

    def add(self, candidate: Candidate) -> None:
        self.by_id.setdefault(candidate.id, {})[candidate.kind] = candidate

    def require_complete(self, consequence: str) -> None:
        for service, why in self.unreachable.items():
            raise Unavailable(f"{consequence}, as {service} cannot be read: {why}")

    def get(self, kind: str, object_id: str) -> Candidate | None:
        """A kind that is another view of a listed kind finds that one's objects."""
        return self.by_id.get(object_id, {}).get(LISTED_AS.get(kind, kind))

    def of(self, kind: str) -> list[Candidate]:
        return [each for each in self.candidates if each.kind == kind]

    def among(self, ids: set[str]) -> list[Candidate]:
        return [c for each in sorted(ids & self.by_id.keys()) for c in self.by_id[each].values()]

    @property
    def candidates(self) -> list[Candidate]:
        return [each for by_kind in self.by_id.values() for each in by_kind.values()]

    @property
    def selectable(self) -> list[Candidate]:
        return [each for each in self.candidates if not each.is_part]
