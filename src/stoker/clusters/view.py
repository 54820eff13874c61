"""A cluster as JSON. These shapes are public."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict

from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.clusters.check import ClusterCheck
from stoker.clusters.health import servers_among
from stoker.clusters.model import Cluster, Node, NodeStatus, scope_of
from stoker.stacks import view
from stoker.store.records import Entry, Owner, Phase

STATUSES = {
    "DELETE_IN_PROGRESS": "DELETING",
    "DELETE_FAILED": "ERROR",
    "DELETE_COMPLETE": "DELETED",
}


def summary(owner: Owner) -> Json:
    cluster = Cluster.of(owner)
    return view.summary(owner) | {
        "status": STATUSES.get(owner.status, owner.status),
        "size": cluster.size,
        "min": cluster.min,
        "max": cluster.max,
        "active": sum(node.status == NodeStatus.ACTIVE for node in cluster.counted),
    }


def describe(owner: Owner, entries: Iterable[Entry]) -> Json:
    cluster, entries = Cluster.of(owner), [e for e in entries if e.phase is not Phase.GONE]
    by_scope = defaultdict(list)
    for entry in entries:
        by_scope[scope_of(entry.path)].append(entry)
    nodes = sorted(cluster.nodes.values(), key=lambda node: node.index)
    vips = (
        e.seen.get("vip_address") for e in entries if e.kind == "load balancer" and not e.retired
    )
    return summary(owner) | {
        "profile": cluster.profile or None,
        "policies": sorted(cluster.policies),
        "vip": next(vips, None),
        "nodes": [describe_node(owner, node, by_scope[node.scope]) for node in nodes],
        "blockers": [
            *cluster.halted_by,
            *({"path": node.scope, **asdict(node.blocker)} for node in nodes if node.blocker),
            *({"path": entry.path, **blocker} for entry in entries for blocker in entry.blockers),
        ],
    }


def describe_node(owner: Owner, node: Node, entries: list[Entry]) -> Json:
    floating = (entry.seen.get("floating_ip_address") for entry in entries if not entry.retired)
    return {
        "name": node.name,
        "id": node.id(owner.id),
        "index": node.index,
        "status": node.status,
        "status_reason": node.reason,
        "server_id": next((entry.cloud_id for entry in servers_among(entries)), None),
        "addresses": [*(each["ip_address"] for each in node.addresses), *filter(None, floating)],
        "zone": node.zone or None,
        "profile": node.profile,
        "outputs": node.outputs,
        "created_at": timestamp(node.created_at),
    }


def describe_check(found: ClusterCheck) -> Json:
    return {
        "name": found.owner.name,
        "nodes": [
            {"name": e.node.name, "health": e.health.finding.value, "reason": e.health.reason}
            for e in found.nodes
        ],
        "problems": [fault.reason for fault in found.shared_faults],
    }
