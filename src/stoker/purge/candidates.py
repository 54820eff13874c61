"""What a purge knows of one object in a project, and of them all."""

import re
from dataclasses import dataclass, field

from stoker.base.errors import BadInput, suggestion
from stoker.base.times import created_at
from stoker.base.values import Json
from stoker.drivers.marker import Marker, unmarked
from stoker.drivers.purge_rules import Delete
from stoker.drivers.registry import DRIVERS
from stoker.engine.claims import Claim

PURGED = [driver for driver in DRIVERS if isinstance(vars(driver).get("purge"), Delete)]
# In the order in which they are shown.
KINDS = ("stack", "cluster", "lease", *(driver.name for driver in PURGED))
_SPELLINGS = {kind.replace(" ", "") + end: kind for kind in KINDS for end in ("", "s")}


def kind_named(word: str) -> str:
    if kind := _SPELLINGS.get(re.sub("[ _-]", "", word.lower())):
        return kind
    names = [kind.replace(" ", "-") for kind in KINDS]
    raise BadInput(f"{word!r} is no kind{suggestion(word, names)}: use one of {', '.join(names)}")


def says_keep(found: Json) -> bool:
    """An image has its metadata among its fields."""
    words = [*(found.get("tags") or []), *(found.get("metadata") or {}), *found]
    return any(re.fullmatch(r"keep([=:].*)?", word, re.IGNORECASE) for word in words)


def why_spared(found: Json) -> str:
    return "it is tagged keep" if says_keep(found) else ""


@dataclass(eq=False)
class Thing:
    kind: str
    id: str
    name: str
    born: float | None
    claims: list[Claim]  # What the teardown is given for it. The first is for the thing itself.
    marker: Marker | None = None
    runner: str = ""  # Of a stack: Heat or Stoker.
    spared: str = ""  # Why it stays, whatever is asked for.
    needs: set[str] = field(default_factory=set)  # They stay for as long as it does.
    uses: set[str] = field(default_factory=set)  # They stay if it is kept on purpose.
    holds: set[str] = field(default_factory=set)  # They are selected with it, and would go with it.
    parts: set[str] = field(default_factory=set)  # The ids of what is in it, and is no thing.

    @classmethod
    def of(cls, kind: str, found: Json) -> "Thing":
        name = (
            unmarked(found).get("name")
            or found.get("floating_ip_address")
            or found.get("cidr")
            or ""
        )
        claim = Claim(path_of(kind, name, found["id"]), kind, found)
        spared = why_spared(found)
        return cls(
            kind, found["id"], name, created_at(found), [claim], Marker.on(found), spared=spared
        )

    @property
    def seen(self) -> Json:
        return self.claims[0].seen

    def __str__(self) -> str:
        return f"{self.kind} {self.name or self.id}"


def path_of(kind: str, name: str, object_id: str) -> str:
    short = re.sub(r"[^\w.-]", "_", name)[:30]
    return f"{kind.replace(' ', '-')}/" + "-".join(filter(None, (short, object_id[:8])))


@dataclass
class Inventory:
    things: dict[str, Thing] = field(default_factory=dict)  # By id.
    unreachable: dict[str, str] = field(default_factory=dict)  # By service, why.
    uncovered: list[str] = field(default_factory=list)  # Services that we cannot look into.
    joints: list[Claim] = field(default_factory=list)  # Router interfaces: they go with either end.

    def of(self, kind: str) -> list[Thing]:
        return [thing for thing in self.things.values() if thing.kind == kind]
