"""Finds a caller's clusters, nodes and documents as Senlin does: by id, name or the start of an id.

A node that is in no cluster is stored in a *lone* cluster of its own, which the API never shows.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, TypeVar

from stoker.base.errors import BadInput, Conflict, Missing
from stoker.clusters import view
from stoker.clusters.health import servers_among
from stoker.clusters.model import Cluster, Node, PolicyBinding, scope_of
from stoker.clusters.operations import CLUSTERS
from stoker.operations.caller import Caller, Page, PageRequest
from stoker.store import listing
from stoker.store.documents import Document
from stoker.store.listing import Selection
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

    def profile_name(self, node: Node | None = None) -> str | None:
        key = self.profile_id(node)
        return key and self.caller.document_name(PROFILE, key)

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


def _selection(caller: Caller, *, everywhere: bool = False) -> Selection:
    chosen = caller.selection(CLUSTERS.sort, everywhere=everywhere)
    for owner in filter(None, map(caller.store.owner, listing.without_title(caller.store, chosen))):
        owner.title = Cluster.of(owner).title(owner.name)
        listing.fill_in(caller.store, owner, {})
    return chosen


def _records(caller: Caller, ids: Iterable[str]) -> list[ClusterRecord]:
    return [ClusterRecord(caller, each) for each in filter(None, map(caller.store.owner, ids))]


def page_of_clusters(
    caller: Caller, asked: PageRequest, having: Mapping[str, Collection[str]], *, everywhere: bool
) -> Page[ClusterRecord]:
    chosen = _selection(caller, everywhere=everywhere)
    chosen = replace(chosen, having=having, shown_statuses=view.STATUSES)
    page = listing.list_owners(caller.store, chosen, asked)
    return Page(_records(caller, (each.id for each in page.rows)), page.has_more)


def _candidates(caller: Caller, key: str) -> list[ClusterRecord]:
    return _records(caller, listing.find_owners(caller.store, _selection(caller), key))


def cluster(caller: Caller, key: str, *, any_project: bool = False) -> ClusterRecord:
    """With `any_project`, an admin finds another project's by its whole id."""
    for each in _records(caller, [key]):
        is_own = any_project or each.owner.project_id == caller.project_id
        is_cluster = each.owner.sort == CLUSTERS.sort and not each.owner.deleted_at
        if is_own and is_cluster and caller.can_see(each.owner) and not each.is_lone:
            return each
    return pick("cluster", key, _candidates(caller, key))


def node(caller: Caller, key: str) -> NodeRecord:
    return pick("node", key, nodes(caller))


def document(caller: Caller, sort: str, key: str) -> Document:
    return pick(sort, key, _documents(caller, sort, key))


def _documents(caller: Caller, sort: str, key: str) -> list[Document]:
    """Those that the key may mean."""
    by_id = caller.documents(sort, id=key)
    return by_id or caller.documents(sort, name=key) or caller.documents(sort)


def referred_cluster(caller: Caller, key: str) -> ClusterRecord:
    return referred("cluster", key, _candidates(caller, key))


def referred_document(caller: Caller, sort: str, key: str) -> Document:
    return referred(sort, key, _documents(caller, sort, key))


def events(caller: Caller) -> list[tuple[str, Event]]:
    """The project's latest events, also of deleted clusters, each with its cluster's name."""
    store, project_id = caller.store, caller.project_id
    latest = store.events_in(project_id, CLUSTERS.sort, LATEST_EVENTS)
    names = {each.id: each.name for each in store.outlines_of({e.owner_id for e in latest})}
    return [(names[event.owner_id], event) for event in latest if event.owner_id in names]
