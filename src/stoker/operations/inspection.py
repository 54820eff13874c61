"""What a user can ask about stacks. It reads only the state, and needs no cloud."""

from dataclasses import dataclass
from typing import Any

from stoker.base.errors import BadInput, suggestion
from stoker.stacks.graph import Graph
from stoker.stacks.proposal import STACKS
from stoker.store.records import Entry, Event, Owner
from stoker.store.store import Store


@dataclass(frozen=True)
class StackDetails:
    """A stack as it was last seen."""

    owner: Owner
    entries: list[Entry]
    is_stalled: bool  # It is in progress, but no process is working on it.


def list_stacks(store: Store) -> list[Owner]:
    store.tolerate_lost_key()
    return STACKS.living(store)


def show(store: Store, name: str) -> StackDetails:
    owner = STACKS.find(store, name)
    is_stalled = owner.status.is_in_progress and not store.locks.is_taken(owner.id)
    return StackDetails(owner, store.entries(owner.id), is_stalled)


def output(store: Store, name: str, key: str) -> Any:
    owner = STACKS.find(store, name)
    if owner.good_spec is None:
        raise BadInput(f"stack {name!r} has no outputs yet: it is {owner.status}")
    if key not in owner.outputs:
        hint = suggestion(key, owner.outputs) or f"; it has {', '.join(owner.outputs) or 'none'}"
        raise BadInput(f"stack {name!r} has no output {key!r}{hint}")
    return owner.outputs[key]


def events(store: Store, name: str) -> list[Event]:
    """A deleted stack keeps its events."""
    store.tolerate_lost_key()
    return store.events(STACKS.find(store, name, deleted_too=True).id)


def graph(store: Store, name: str) -> Graph:
    return Graph.of_entries(store.entries(STACKS.find(store, name).id))
