"""The order in which a group brings up or changes its members."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from stoker.base.values import Json


@dataclass(frozen=True)
class Batch:
    names: Sequence[str]
    pause: float = 0  # Seconds, before the next.


@dataclass(frozen=True)
class Rollout:
    batches: list[Batch] = field(default_factory=list)  # One after another.
    stand_ins: Sequence[str] = ()  # Extra members that exist only during the update.


def _cut(names: Sequence[str], size: int, pause: float) -> list[Batch]:
    return [Batch(names[start : start + size], pause) for start in range(0, len(names), size)]


def _room(size: int, rolling: Json) -> int:
    """How many members may be out of service at once."""
    return max(size - int(rolling.get("min_in_service", 0)), 0)


def extra_members(size: int, changing: int, rolling: Json) -> int:
    """How many more it takes for whole batches to leave enough in service."""
    return max(min(int(rolling["max_batch_size"]), changing) - _room(size, rolling), 0)


def roll_out(
    size: int,
    new: Sequence[str],
    changing: Sequence[str],
    spare: Sequence[str],
    policy: Json,
    outgoing: int,
) -> Rollout:
    """New members come first, so that they serve while the others change.

    Members that are in no batch are in no order. `spare` has names for stand-ins. `outgoing` counts
    former members that serve until the last batch is done.
    """
    creating, rolling = (
        policy.get("batch_create"),
        policy.get("rolling_update") if changing else None,
    )
    if not (rolling or creating or outgoing):
        return Rollout()
    stand_ins: Sequence[str] = ()
    updates = []
    if rolling:
        at_once = min(rolling["max_batch_size"], len(changing))
        if room := _room(size, rolling) + outgoing:
            at_once = min(at_once, room)
        else:
            stand_ins = spare[:at_once]
        updates = _cut(changing, at_once, rolling["pause_time"])
    first = [*new, *stand_ins]
    if creating:
        return Rollout(
            _cut(first, creating["max_batch_size"], creating["pause_time"]) + updates, stand_ins
        )
    return Rollout([Batch(first)] * bool(first) + updates, stand_ins)
