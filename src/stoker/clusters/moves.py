"""Moves a node, with its objects, from one cluster to another."""

from collections.abc import Callable

from stoker.base.errors import BadInput, Conflict
from stoker.clusters import operations
from stoker.clusters.draft import Draft
from stoker.clusters.model import Cluster, ClusterStatus, Node, NodeStatus, Stage
from stoker.engine.model.plan import is_under
from stoker.engine.run.context import Context
from stoker.store.records import Owner, Phase


def move(
    context: Context, name: str, source: Owner, target: Owner, then: Callable[[Draft], object]
) -> Owner:
    """In the caller's transaction. `then` edits the target once it has the node."""
    store, before = context.store, Cluster.of(context.store.owner(source.id) or source)
    if not (node := before.nodes.get(name)):
        raise Conflict(f"node {name!r} has just left its cluster")
    entries = [each for each in store.entries(source.id) if is_under(each.path, node.scope)]
    # An object whose create is unanswered can be found only by its old cluster's marker.
    if node.stage != Stage.SERVE or any(each.phase is not Phase.LIVE for each in entries):
        raise Conflict(f"node {name!r} is {node.status}, and only a settled one can move")
    node.uid, profile = node.id(source.id), before.profiles[node.profile]
    groups = {e.path: e.cloud_id for e in store.entries(source.id) if e.kind == "server group"}

    def leave(draft: Draft) -> None:
        draft.cluster.size -= 1
        draft.cluster.markers = {k: v for k, v in draft.cluster.markers.items() if v != name}
        del draft.cluster.nodes[name]

    def join(draft: Draft) -> None:
        cluster = draft.cluster
        if not cluster.profile:
            draft.set_profile(profile)
        if profile["type"] != cluster.profiles[cluster.profile]["type"]:
            raise BadInput(f"node {name!r} has another type of profile than the cluster")
        if name in cluster.nodes:
            raise Conflict(f"the cluster has a node {name!r} already")
        if node.group:  # A server cannot leave its group.
            own = {"id": before.groups[node.group].get("id") or groups[f"groups/{node.group}"]}
            node.group = f"of-{own['id']}"
            cluster.groups[node.group] = own
        _add_to(cluster, node, cluster.add_profile(profile))
        then(draft)

    store.fence(
        operations.submit(context, source, ClusterStatus.RESIZING, leave, f"{name} has left")
    )
    target = operations.submit(context, target, ClusterStatus.RESIZING, join, f"{name} has joined")
    store.fence(target)
    store.hand_over(entries, target)
    return target


def _add_to(cluster: Cluster, node: Node, profile: str) -> None:
    node.index, node.has_own_profile = cluster.next_index, profile != cluster.profile
    node.rework(Stage.BUILD, NodeStatus.UPDATING, "it has joined", keeps_data=True)
    cluster.nodes[node.name] = node
    cluster.next_index += 1
    cluster.size += 1
