"""What a resource has in the ledger already, so that the items of a list keep their objects."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from stoker.base.values import IdOf, Json, Named

# How well an item fits an entry. Earlier values count for more. None if it must not have it.
Fit = tuple[bool, ...] | None


@dataclass(frozen=True)
class Recorded:
    """One entry of a resource: its own, which has no name, or a helper's."""

    name: str
    id: str
    fields: Json
    retain: bool
    is_adopted: bool
    names: Mapping[str, str]  # The id that each name in its fields was resolved to.
    paths: Mapping[str, str]  # The path of each of the owner's objects, by id.

    def has(self, field: str, desired: Any) -> bool:
        return self.matches(self.fields.get(field), desired)

    def matches(self, stored: Any, desired: Any) -> bool:
        """Whether a value with names and future ids in it means the same as one that was sent."""
        match desired, stored:
            case IdOf(path), str():
                return self.paths.get(stored) == path
            case Named(), str():
                return stored in (desired.name, self.names.get(desired.key))
            case dict(), dict() if desired.keys() == stored.keys():
                return all(self.matches(stored[key], desired[key]) for key in desired)
            case list(), list() if len(desired) == len(stored):
                return all(map(self.matches, stored, desired))
        return bool(desired == stored)


@dataclass(frozen=True)
class Slot:
    """The helper that stands for one item of a list."""

    name: str
    recorded: Recorded | None


def assign_slots(
    word: str,
    positions: Iterable[int],
    recorded: Sequence[Recorded],
    fit: Callable[[int, Recorded], Fit],
    reserved: Iterable[str] = (),
) -> dict[int, Slot]:
    """Give each item the entry that fits it best, or else a name that no entry has.

    A helper is named after its item's position when it is first made, and keeps that name.
    """
    positions = list(positions)
    pairs = [
        ((*score, each.name == f"{word}-{position}"), position, each)
        for position in positions
        for each in recorded
        if (score := fit(position, each)) is not None
    ]
    slots: dict[int, Slot] = {}
    taken = set(reserved)
    for _, position, each in sorted(pairs, key=lambda pair: pair[0], reverse=True):
        if position not in slots and each.name not in taken:
            slots[position] = Slot(each.name, each)
            taken.add(each.name)
    taken |= {each.name for each in recorded}
    for position in positions:
        if position not in slots:
            name = next(name for n in count(position) if (name := f"{word}-{n}") not in taken)
            slots[position] = Slot(name, None)
            taken.add(name)
    return slots
