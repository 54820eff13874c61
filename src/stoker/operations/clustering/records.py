"""Finds a caller's clusters, nodes and documents as Senlin does: by id, name or the start of an id.

A node that is in no cluster is stored in a *lone* cluster of its own, which the API never shows.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeVar

from stoker.base.errors import BadInput, Conflict, Missing
from stoker.clusters.health import servers_among
from stoker.clusters.model import Cluster, Node, PolicyBinding, scope_of
from stoker.clusters.operations import CLUSTERS
from stoker.operations.caller import Caller
from stoker.store.documents import Document
from stoker.store.records import Entry, Event, Owner

PROFILE, POLICY = "profile", "policy"
LATEST_EVENTS = 10_000


class _Findable(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=_Findable)


def profile_ids(cluster: Cluster, node: Node | None = None) -> dict[str, str]:
    """By each profile's digest, its id in the API. A node's own id wins over its cluster's."""
    return cluster.senlin.profiles | (node.senlin.profiles if node else {})


@dataclass(frozen=True)
class ClusterRecord:
    """A cluster as it was read for a caller."""

    caller: Caller
    owner: Owner

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster.of(self.owner)

    @cached_property
    def entries_by_scope(self) -> dict[str, list[Entry]]:
        found = defaultdict(list)
        for entry in self.caller.store.entries(self.id):
            found[scope_of(entry.path)].append(entry)
        return found

    @property
    def id(self) -> str:
        return self.owner.id

    @property
    def name(self) -> str:
        return self.cluster.senlin.name or self.owner.name

    @property
    def is_lone(self) -> bool:
        return self.cluster.senlin.lone

    @property
    def nodes(self) -> list["NodeRecord"]:
        return [NodeRecord(self, node) for node in self.cluster.nodes.values()]

    def profile_id(self, node: Node | None = None) -> str | None:
        """None for a profile that a command or a template has given."""
        return profile_ids(self.cluster, node).get((node or self.cluster).profile)

    @cached_property
    def profile_names(self) -> dict[str | None, str]:
        return {each.id: each.name for each in self.caller.documents(PROFILE)}

    @property
    def bindings(self) -> dict[str, PolicyBinding]:
        """By the policy's id, without those that a command has detached since."""
        attached, known = self.cluster.policies, self.cluster.senlin.policies
        return {key: b for key, b in known.items() if not b.enabled or b.role in attached}

    def read_again(self) -> "ClusterRecord":
        return ClusterRecord(self.caller, self.caller.store.owner(self.id) or self.owner)


@dataclass(frozen=True)
class NodeRecord:
    parent: ClusterRecord
    node: Node

    @property
    def id(self) -> str:
        return self.node.id(self.parent.id)

    @property
    def name(self) -> str:
        return self.node.senlin.name or self.node.name

    @property
    def server_id(self) -> str | None:
        servers = servers_among(self.parent.entries_by_scope[self.node.scope])
        return servers[0].cloud_id if servers else None


def pick(noun: str, key: str, among: Iterable[T]) -> T:
    among = list(among)
    found = [each for each in among if each.id == key] or [e for e in among if e.name == key]
    found = found or [each for each in among if key and each.id.startswith(key)]
    if len(found) > 1:
        raise Conflict(f"more than one {noun} matches {key!r}: use its id")
    if not found:
        raise Missing(f"The {noun} '{key}' could not be found.")
    return found[0]


def referred(noun: str, key: str, among: Iterable[T]) -> T:
    """For a key in a request's body. If it is unknown, the request is bad, and not its address."""
    try:
        return pick(noun, key, among)
    except Missing:
        raise BadInput(f"The specified {noun} '{key}' could not be found.") from None


def clusters(caller: Caller, *, lone_too: bool = False) -> list[ClusterRecord]:
    found = (ClusterRecord(caller, owner) for owner in caller.living(CLUSTERS.sort))
    return [each for each in found if lone_too or not each.is_lone]


def nodes(caller: Caller) -> list[NodeRecord]:
    return [node for each in clusters(caller, lone_too=True) for node in each.nodes]


def cluster(caller: Caller, key: str) -> ClusterRecord:
    return pick("cluster", key, clusters(caller))


def node(caller: Caller, key: str) -> NodeRecord:
    return pick("node", key, nodes(caller))


def document(caller: Caller, sort: str, key: str) -> Document:
    return pick(sort, key, caller.documents(sort, id=key) or caller.documents(sort))


def referred_cluster(caller: Caller, key: str) -> ClusterRecord:
    return referred("cluster", key, clusters(caller))


def referred_document(caller: Caller, sort: str, key: str) -> Document:
    return referred(sort, key, caller.documents(sort))


def events(caller: Caller) -> list[tuple[str, Event]]:
    """The project's latest events, also of deleted clusters, each with its cluster's name."""
    store, project_id = caller.store, caller.project_id
    names = {each.id: each.name for each in store.owners(CLUSTERS.sort, None, project_id)}
    latest = store.events_in(project_id, CLUSTERS.sort, LATEST_EVENTS)
    return [(names[event.owner_id], event) for event in latest if event.owner_id in names]
