"""Edits to a cluster's desired state. They are pure, so they can be previewed before they count."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from stoker.base.errors import BadInput, suggestion
from stoker.base.masking import Secrets
from stoker.base.values import Json
from stoker.clusters import rollout, sizing
from stoker.clusters.health import HealthPolicy
from stoker.clusters.model import Cluster, Node, NodeStatus, Stage
from stoker.hot.bundle import Bundle
from stoker.schema.limits import LARGEST_STACK, MOST_RESOURCES
from stoker.schema.properties import PropertyError
from stoker.services.senlin.policies import RECREATE, role
from stoker.services.senlin.profiles import STACK, single_things
from stoker.stacks import planner
from stoker.store.records import Owner

LIKE_AN_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_FOR_SERVERS = ("loadbalance", "affinity", "zone_placement", "schedule")


def check_fit(profile: Json, policy: Json) -> None:
    if profile["type"] == STACK and role(policy) in _FOR_SERVERS:
        raise PropertyError([], f"a {role(policy)} policy needs nodes that are servers, not stacks")


@dataclass
class Draft:
    """A copy of a cluster that is being edited."""

    owner: Owner
    now: float
    cluster: Cluster = field(init=False)
    size: int = 0  # Once it is finished: about how many bytes its nodes' templates produce.

    def __post_init__(self) -> None:
        self.cluster = Cluster.of(self.owner)

    def finish(self) -> None:
        cluster = self.cluster
        sizing.check_size(cluster)
        for each in cluster.policy("schedule").get("sizes", ()):
            sizing.check_size(replace(cluster, size=sizing.within_bounds(cluster, each["size"])))
        try:
            for policy in cluster.policies.values():
                check_fit(cluster.profiles[cluster.profile], policy)
        except PropertyError as error:
            raise BadInput(str(error)) from None
        sizing.resize(cluster, self.owner.name, self.now)
        self._check_total()

    def _check_total(self) -> None:
        """The nodes that are stacks share the limits of one stack. A cluster may always shrink."""
        cluster, resources = self.cluster, 0
        counts = Counter(
            n.profile if n.has_own_profile else cluster.profile for n in cluster.counted
        )
        for key, count in counts.items():
            if (profile := cluster.profiles[key])["type"] == STACK:
                stack = planner.validate(Bundle(**profile["bundle"]), "node").stack
                resources += count * stack.resources
                self.size += count * stack.budget.stored.used
        before = Cluster.of(self.owner)
        if cluster.size <= before.size and cluster.profiles.keys() <= before.profiles.keys():
            return
        if resources > MOST_RESOURCES:
            raise BadInput(f"its nodes would have more than {MOST_RESOURCES} resources in all")
        if self.size > LARGEST_STACK:
            raise BadInput(f"its nodes' values would take more than {LARGEST_STACK // 2**20} MB")

    @property
    def secrets(self) -> Secrets:
        """The secrets of the profiles that this draft adds. The owner has those of the others."""
        found, known = Secrets(), Cluster.of(self.owner).profiles
        for profile in (each for key, each in self.cluster.profiles.items() if key not in known):
            found.add(profile["properties"].get("admin_pass"))
            if profile["type"] == STACK:
                found.add(list(planner.validate(Bundle(**profile["bundle"]), "node").plan.secrets))
        return found

    def node(self, name: str) -> Node:
        """By its id, its hook's token or its name, in that order."""
        nodes = self.cluster.nodes
        by_id = (n for n in nodes.values() if name in (n.id(self.owner.id), n.token or None))
        if node := next(by_id, None) or nodes.get(name):
            return node
        raise BadInput(f"cluster {self.owner.name!r} has no node {name!r}{suggestion(name, nodes)}")

    def set_profile(self, profile: Json) -> None:
        cluster = self.cluster
        cluster.profile, cluster.halted, cluster.next_batch_at = cluster.add_profile(profile), "", 0
        cluster.halted_by = []
        if not any(node.up_at for node in cluster.staying):  # There is nothing to go back to.
            cluster.good_profile = cluster.profile
        for node in cluster.staying:
            node.protected = []
            if node.profile == cluster.profile or node.has_own_profile:
                continue
            if node.succeeds and node.fallback:
                sizing.dismiss(cluster, node, "the cluster has another profile now", stays=False)
            elif node.stage == Stage.BUILD and (node.fallback or node.status == NodeStatus.ERROR):
                rollout.switch(
                    node, cluster.profile, NodeStatus.UPDATING, "it gets the new profile"
                )

    def set_own_profile(self, node: Node, profile: Json) -> None:
        if node.profile != (key := self.cluster.add_profile(profile)):
            node.protected = []
            rollout.switch(node, key, NodeStatus.UPDATING, "it has a new profile")

    def scale(self, event: str, count: int | None = None) -> None:
        """By `count` nodes, or else as the policy for that event says."""
        self.resize(sizing.scaled(self.cluster, event, count, self.now))

    def update_metadata(self, nodes: Sequence[Node]) -> None:
        """Bring new metadata to these nodes' servers. Other work on a node does that too."""
        for node in nodes:
            if node.is_up:
                reason = "it gets new metadata"
                node.rework(Stage.BUILD, NodeStatus.UPDATING, reason, keeps_data=True)

    def recover(self, names: Sequence[str], action: str | None, *, is_forced: bool) -> None:
        """Unless it is forced, the order lapses for a node that turns out to be healthy."""
        for node in map(self.node, names):
            if node.is_up:
                node.ordered, node.tried = action or HealthPolicy.of(self.cluster).action, ""
                node.is_forced = is_forced

    def attach(self, policy: Json, group: Json | None) -> None:
        """`group` is the server group of an affinity policy."""
        if role(policy) == "schedule" and policy != Cluster.of(self.owner).policies.get("schedule"):
            self.cluster.sized_at = self.now
        for binding in self.cluster.senlin.policies.values():
            binding.enabled |= binding.role == role(policy) == "loadbalance"
        self.cluster.policies[role(policy)] = policy
        if group:
            self.cluster.groups.setdefault(self.cluster.group, group)

    def resize(self, size: int | None, least: int | None = None, most: int | None = None) -> None:
        """What is None stays. A maximum below zero is none."""
        cluster = self.cluster
        cluster.min = cluster.min if least is None else least
        cluster.max = cluster.max if most is None else None if most < 0 else most
        cluster.size = sizing.within_bounds(cluster, cluster.size) if size is None else size
        if size is not None and "schedule" in cluster.policies:
            cluster.sized_at = self.now

    def stop_unfinished(self) -> None:
        """Give up the nodes that have never come up, and start no more batches of an update."""
        cluster = self.cluster
        for node in reversed(cluster.staying):
            is_counted = node in cluster.counted
            if not (node.up_at or node.adopted) and (cluster.size > cluster.min or not is_counted):
                cluster.size -= is_counted
                sizing.dismiss(cluster, node, "its action was cancelled", stays=False)
        if cluster.outdated:
            cluster.halted = "the update was cancelled"

    def add(self, name: str = "", profile: Json | None = None, server_id: str = "") -> Node:
        cluster = self.cluster
        if name in cluster.nodes:
            raise BadInput(f"cluster {self.owner.name!r} has a node {name!r} already")
        if LIKE_AN_ID.fullmatch(name):
            raise BadInput(f"{name!r} cannot be a node's name, as it could be taken for an id")
        if server_id and any(node.adopted == server_id for node in cluster.nodes.values()):
            raise BadInput(f"server {server_id} is a node already")
        node = sizing.add_node(cluster, self.owner.name, self.now, name, adopted=server_id)
        if profile:
            node.profile, node.has_own_profile = cluster.add_profile(profile), True
        if profile or server_id:
            node.fallback = ""
        cluster.size += 1
        return node

    def remove(self, name: str, *, keep: bool = False, shrinks: bool | None = None) -> None:
        cluster, node = self.cluster, self.node(name)
        if shrinks is None:
            shrinks = cluster.policy("deletion").get("reduce_desired_capacity", True)
        if shrinks and node in cluster.counted:
            cluster.size -= 1
        if node.stage != Stage.LEAVE:
            sizing.dismiss(cluster, node, "a user has removed it", stays=keep or None)

    def replace(self, name: str, server_id: str = "") -> None:
        """The successor serves before the node goes, unless both need one address or volume."""
        cluster, old = self.cluster, self.node(name)
        if old not in cluster.counted:
            raise BadInput(f"node {name!r} is leaving, or is itself a replacement")
        if any(node.succeeds == old.name for node in cluster.staying):
            return
        if not server_id and single_things(cluster.profiles[old.profile]):
            old.ordered, old.is_forced = RECREATE, True
            return
        new = self.add(server_id=server_id)
        cluster.size -= 1
        new.succeeds, new.zone, new.reason = old.name, old.zone, f"it is to replace {old.name}"
        if old.has_own_profile:
            new.profile, new.has_own_profile, new.fallback = old.profile, True, ""

    def complete(self, name: str) -> None:
        """Let a node leave without waiting any longer for its deletion hook."""
        if not (node := self.node(name)).token:
            raise BadInput(f"node {node.name!r} is waiting for no hook")
        grace = self.cluster.policy("deletion").get("grace_period", 0)
        node.token, node.leave_at = "", self.now + grace


Edit = Callable[[Draft], object]
