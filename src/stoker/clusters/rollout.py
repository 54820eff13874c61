"""Moves a cluster's nodes to its profile in batches, and stops at the first that goes wrong."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from stoker.base.values import Json
from stoker.clusters import sizing
from stoker.clusters.model import Cluster, Node, NodeStatus, Say, Stage
from stoker.engine.controller.controller import StepSummary
from stoker.services.senlin.profiles import single_things


def surges(cluster: Cluster) -> bool:
    """Behind a balancer, a node is not changed but succeeded, so that no capacity is lost."""
    profile = cluster.profiles[cluster.profile]
    return "loadbalance" in cluster.policies and not single_things(profile)


def switch(node: Node, profile: str, status: NodeStatus, reason: str) -> None:
    """Give a node another profile. An adopted server was made from none, so it is replaced."""
    replacing = [node.adopted] if node.adopted else [] if node.pending else node.replacing
    node.rework(Stage.BUILD, status, reason)
    node.is_recovering &= profile == node.profile  # An update may drop what its plan has shown.
    node.profile, node.adopted, node.replacing = profile, "", replacing


@dataclass(frozen=True)
class Checked:
    """The nodes whose health is known, so that no earlier fault is blamed on the update."""

    nodes: Collection[Node]
    is_stopped: Callable[[Node], bool]


class RollingUpdate:
    """Starts each batch of a rolling update once the last one is in service."""

    def __init__(self, name: str, cluster: Cluster, say: Say) -> None:
        self._name = name
        self._cluster = cluster
        self._say = say
        self._has_halted = False  # In this process, so that a waiting command reports a failure.

    def act(
        self,
        is_in_service: Callable[[Node], bool],
        checked: Checked,
        now: float,
        summary: StepSummary,
    ) -> None:
        cluster, batch = self._cluster, self._cluster.policy("batch")
        for node in cluster.staying:
            if node.succeeds and is_in_service(node):
                old, node.succeeds = cluster.nodes[node.succeeds], ""
                sizing.dismiss(cluster, old, f"{node.name} has taken its place")
                self._say(old, old.reason)
        on_trial = [node for node in cluster.staying if node.fallback]
        if on_trial and all(map(is_in_service, on_trial)):
            for node in on_trial:
                node.fallback = ""
            on_trial, cluster.next_batch_at = [], now + batch.get("pause_time", 0)
        if cluster.halted:
            verdicts = summary.blocks if cluster.halted_by else summary.failures
            (verdicts if self._has_halted else summary.warnings).append(cluster.halted)
        elif on_trial:
            summary.waits += [f"{node.name}: its update" for node in on_trial[:1]]
        elif not cluster.outdated:
            cluster.good_profile = cluster.profile
        elif now < cluster.next_batch_at:
            summary.waits.append("the pause before the next batch")
        elif any(node.is_up and node not in checked.nodes for node in cluster.outdated):
            summary.waits.append("a health check before the next batch")
        else:
            self._start_batch(checked, now, summary)

    def _start_batch(self, checked: Checked, now: float, summary: StepSummary) -> None:
        cluster, batch = self._cluster, self._cluster.policy("batch")
        succeeded = {node.succeeds for node in cluster.staying}
        ready = [node for node in cluster.outdated if node.is_up and node.name not in succeeded]
        ready.sort(key=lambda node: (node.status == NodeStatus.ACTIVE, node.index))
        most = batch.get("max_batch_size", 1)
        room = most if most > 0 else len(ready)
        if not surges(cluster):
            # A floor that the whole cluster is needed for would allow no update at all.
            floor = min(batch.get("min_in_service", 0), cluster.size - 1)
            spare = sum(node.status == NodeStatus.ACTIVE for node in cluster.counted) - floor
            room = min(
                room, max(spare, 0) + sum(node.status != NodeStatus.ACTIVE for node in ready)
            )
        if not ready[:room]:
            summary.warnings.append("the update waits until enough nodes are in service")
        for node in ready[:room]:
            if surges(cluster):
                reason = f"it is to replace {node.name}, with the new profile"
                node = sizing.add_node(
                    cluster,
                    self._name,
                    now,
                    succeeds=node.name,
                    fallback=node.profile,
                    reason=reason,
                )
            else:
                # A stopped server stays so, and cannot show whether the profile works.
                node.fallback = "" if checked.is_stopped(node) else node.profile
                switch(node, cluster.profile, NodeStatus.UPDATING, "it gets the new profile")
            self._say(node, node.reason)
            summary.waits.append(f"{node.name}: its update")

    def update_early(self, node: Node) -> bool:
        """The new profile may cure a node that cannot be built. It says whether it has acted."""
        cluster = self._cluster
        if node not in cluster.outdated or cluster.halted:
            return False
        if not (surges(cluster) and sizing.would_stay(cluster, node)):
            switch(node, cluster.profile, node.status, "it gets the new profile")
        elif any(each.succeeds == node.name for each in cluster.staying):
            return False
        else:  # The plan has said that its data stays, and an update in place might delete that.
            sizing.dismiss(cluster, node, "a node with the new profile takes its place")
            self._say(node, node.reason)
        return True

    def fail(self, node: Node, reason: str, blockers: Sequence[Json] = ()) -> None:
        """A node on trial has gone wrong. The whole batch goes back."""
        cluster, self._has_halted = self._cluster, True
        cluster.halted = f"the update has stopped at {node.name}: {reason}"
        cluster.halted_by = [{"path": node.scope, **each} for each in blockers]
        self._say(None, cluster.halted)
        for each in [each for each in cluster.staying if each.fallback]:
            if each.succeeds:
                sizing.dismiss(cluster, each, "its batch has failed", stays=False)
            else:
                switch(each, each.fallback, NodeStatus.UPDATING, "it goes back to its old profile")
                each.fallback = ""
            self._say(each, each.reason)
