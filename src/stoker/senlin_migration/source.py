"""What a real Senlin shows of one cluster, and the `Cluster` that stands for it."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field

from stoker.base.errors import BadInput
from stoker.base.times import parse_iso
from stoker.base.values import Json
from stoker.clusters.draft import LIKE_AN_ID
from stoker.clusters.model import (
    PLAIN_NAME,
    Cluster,
    ClusterLabels,
    Node,
    NodeLabels,
    NodeStatus,
    PolicyBinding,
    Stage,
    key_of,
)
from stoker.services.senlin.policies import POLICIES, role

_AT_REST = ("ACTIVE", "WARNING", "ERROR", "CRITICAL")


def lone_id(node_id: str) -> str:
    """The id of the cluster that holds a node which Senlin has in none."""
    return str(uuid.uuid5(uuid.UUID(node_id), "cluster"))


@dataclass
class SenlinCluster:
    """A node that is in no cluster has one of these to itself, whose `shown` is the node."""

    id: str
    shown: Json
    nodes: list[Json]
    bindings: list[Json] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def is_lone(self) -> bool:
        return "desired_capacity" not in self.shown

    def made_for(self, policy: str) -> Json:
        """The ids of what Senlin has made for the policy in this role."""
        own = (each for each in self.bindings if f".{policy}-" in each["policy_type"])
        return next((kept["data"] for each in own for kept in (each["data"] or {}).values()), {})

    def as_cluster(self, name: str, specs: Mapping[str, Json], now: float) -> Cluster:
        """`specs` has the profiles and policies by id. The nodes are in the order of `nodes`."""
        for each in (self.shown, *self.nodes):
            if each["status"] not in _AT_REST:
                raise BadInput(f"{each['name']} is {each['status']}: wait for that")
        shown, cluster = self.shown, Cluster(sized_at=now)
        cluster.profile = cluster.good_profile = cluster.add_profile(specs[shown["profile_id"]])
        cluster.senlin = ClusterLabels(user=shown["user"], lone=self.is_lone)
        cluster.senlin.profiles = {cluster.profile: shown["profile_id"]}
        for binding in self.bindings:
            self._bind(cluster, binding, specs[binding["policy_id"]])
        for each in self.nodes:
            self._add_node(cluster, name, each, specs[each["profile_id"]], now)
        cluster.size = len(self.nodes)
        if not self.is_lone:
            cluster.senlin.name, cluster.senlin.timeout = shown["name"], shown["timeout"]
            cluster.senlin.config, cluster.metadata = shown.get("config") or {}, shown["metadata"]
            self._set_size(cluster)
        return cluster

    def _set_size(self, cluster: Cluster) -> None:
        """Senlin lets the number of nodes differ from the size. No node may go on that account."""
        wanted, most, count = self.shown["desired_capacity"], self.shown["max_size"], cluster.size
        cluster.min, cluster.size = self.shown["min_size"], max(wanted, count)
        cluster.max = None if most < 0 else max(most, cluster.size)
        if count > wanted:
            self.warnings.append(
                f"its size is now {count} and not {wanted}, as it has {count} nodes"
            )
        elif count < wanted:
            self.warnings.append(f"it has {count} of its {wanted} nodes, and gets the others")

    def _bind(self, cluster: Cluster, binding: Json, spec: Json) -> None:
        name, is_enabled = role(spec), binding["enabled"]
        if any(each.role == name for each in cluster.senlin.policies.values()):
            raise BadInput(f"it has two {name} policies: detach one")
        bound = PolicyBinding(binding["id"], name, is_enabled)
        cluster.senlin.policies[binding["policy_id"]] = bound
        if is_enabled or name == "loadbalance":
            cluster.policies[name] = spec
        if name == "affinity":
            made, terms = self.made_for(name), POLICIES.fields(spec)["servergroup"]
            own = {"name": terms.get("name", "cluster"), "policy": terms["policies"]}
            theirs = {"id": made["servergroup_id"]}
            cluster.groups[key_of(spec)] = theirs if made["inherited_group"] else own

    def _add_node(self, cluster: Cluster, prefix: str, shown: Json, spec: Json, now: float) -> None:
        name, index = shown["name"], shown["index"]
        if index < 1 or any(each.index == index for each in cluster.nodes.values()):
            index = max(cluster.next_index, *(each["index"] + 1 for each in self.nodes))
        if not PLAIN_NAME.fullmatch(name) or LIKE_AN_ID.fullmatch(name) or name in cluster.nodes:
            name = f"{prefix}-{shown['id'][:8]}"
        node = cluster.nodes[name] = Node(
            name, index, cluster.add_profile(spec), parse_iso(shown["init_at"]), uid=shown["id"]
        )
        cluster.next_index = max(cluster.next_index, index + 1)
        node.has_own_profile, node.metadata = (
            node.profile != cluster.profile,
            shown["metadata"] or {},
        )
        labels = shown["name"], shown["user"], shown["role"] or "", bool(shown.get("tainted"))
        node.senlin = NodeLabels(*labels, {node.profile: shown["profile_id"]})
        node.stage, node.status, node.up_at = Stage.SERVE, NodeStatus.ACTIVE, now
        placement = (shown["data"] or {}).get("placement", {})
        node.zone, group = placement.get("zone", ""), placement.get("servergroup")
        if group and group == self.made_for("affinity").get("servergroup_id"):
            (node.group,) = cluster.groups
