"""Adds the orders that templates leave out: those that drivers declare, and those by name."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from stoker.base.values import UNKNOWN, IdOf, Json, Named, leaves
from stoker.drivers.order import After, Key
from stoker.drivers.registry import CREATED_AFTER
from stoker.engine.model.plan import DesiredResource, is_under


class _Index:
    """Finds the resources that one has to wait for, without comparing every pair."""

    def __init__(self, desired_resources: Mapping[str, DesiredResource]) -> None:
        self._desired_resources = desired_resources
        self._of_kind: defaultdict[str, list[DesiredResource]] = defaultdict(list)
        self._by_key: dict[After, dict[Hashable, list[DesiredResource]]] = {}
        self._by_name: dict[Named, DesiredResource] = {}
        for desired in desired_resources.values():
            self._of_kind[desired.kind].append(desired)
            if isinstance(name := desired.draft.get("name"), str):
                self._by_name[Named(desired.kind, name)] = desired

    def of(self, reference: Any) -> Json:
        found = self._desired_resources.get(reference.path) if isinstance(reference, IdOf) else None
        return found.draft if found else {}

    def has(self, kind: str) -> bool:
        return bool(self._of_kind[kind])

    def leaders(self, desired: DesiredResource) -> Iterator[DesiredResource]:
        draft = desired.draft
        yield from (
            self._by_name[x] for x in leaves(draft) if isinstance(x, Named) and x in self._by_name
        )
        for order in CREATED_AFTER.get(desired.kind, ()):
            for key in self._keys(order.own, draft):
                yield from (x for x in self._matching(order, key) if order.when(draft, x.draft))

    def _keys(self, key: Key, draft: Json) -> list[Hashable]:
        found = draft.get(key, []) if isinstance(key, str) else key(draft, self)
        return list(leaves(found))

    def _matching(self, order: After, key: Hashable) -> Sequence[DesiredResource]:
        if key == UNKNOWN:
            return self._of_kind[order.kind] if order.if_unknown else ()
        if order not in self._by_key:
            self._by_key[order] = defaultdict(list)
            for other in self._of_kind[order.kind]:
                for their in self._keys(order.their, other.draft):
                    self._by_key[order][their].append(other)
        by_key = self._by_key[order]
        return by_key[key] + by_key[UNKNOWN] if order.if_unknown else by_key[key]


def add_implicit_edges(
    new: Sequence[DesiredResource], desired_resources: Mapping[str, DesiredResource]
) -> None:
    """Order each new resource behind those that it needs, unless they are themselves behind it."""
    index = _Index(desired_resources)
    followers: defaultdict[DesiredResource, list[DesiredResource]] = defaultdict(list)
    for desired in new:
        for leader in index.leaders(desired):
            followers[leader].append(desired)
    for leader, behind in followers.items():
        ahead = _ahead_of(leader, desired_resources)
        # A resource that is being unfolded will come behind all that is new inside it.
        scopes = [desired_resources[path].scope for path in ahead if desired_resources[path].unfold]
        for desired in behind:
            inside = any(is_under(desired.path, scope) for scope in scopes)
            if desired.path not in ahead and not inside and leader.path not in desired.after:
                desired.after = [*desired.after, leader.path]


def _ahead_of(
    desired: DesiredResource, desired_resources: Mapping[str, DesiredResource]
) -> set[str]:
    ahead, unvisited = {desired.path}, [desired]
    while unvisited:
        fresh = set(unvisited.pop().after) - ahead
        ahead |= fresh
        unvisited += [desired_resources[path] for path in fresh if path in desired_resources]
    return ahead
