"""How many nodes a cluster is to have, where new ones go, and which ones leave."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from stoker.base.errors import BadInput, Conflict
from stoker.clusters.model import MOST_NODES, Cluster, Node, NodeStatus, Stage
from stoker.services.senlin.policies import BY_COUNT, BY_PERCENT, EXACT, SCALE_IN
from stoker.services.senlin.profiles import single_things


class CoolingDown(Conflict):
    pass


@dataclass(frozen=True)
class Adjustment:
    type: str
    number: float
    min_step: int = 1
    best_effort: bool = False  # It stops at a bound, and is not refused.

    def applied_to(self, cluster: Cluster) -> int:
        size = int(self.number) if self.type == EXACT else cluster.size + self._step(cluster.size)
        return within_bounds(cluster, size) if self.best_effort else size

    def _step(self, size: int) -> int:
        if self.type != BY_PERCENT or not self.number:
            return int(self.number)
        step = max(int(abs(size * self.number / 100)), self.min_step, 1)
        return int(math.copysign(step, self.number))


def within_bounds(cluster: Cluster, size: int) -> int:
    return max(cluster.min, min(size, MOST_NODES if cluster.max is None else cluster.max))


def scaled(cluster: Cluster, event: str, nodes: int | None, now: float) -> int:
    """The size after a scale-in or scale-out, which starts its policy's cool-down."""
    terms = cluster.policy(event).get("adjustment", {})
    if (left := cluster.cool_at.get(event, 0) - now) > 0 and terms:
        raise CoolingDown(f"the policy for {event} is cooling down for {math.ceil(left)} s more")
    sort, number = (
        (BY_COUNT, nodes or 1) if nodes or not terms else (terms["type"], terms["number"])
    )
    if event == SCALE_IN and sort != EXACT:
        number = -number
    adjustment = Adjustment(sort, number, terms.get("min_step", 1), terms.get("best_effort", False))
    size = adjustment.applied_to(cluster)
    if (size > cluster.size) if event == SCALE_IN else (size < cluster.size):
        raise BadInput(f"{event} cannot take the size from {cluster.size} to {size}")
    if size != cluster.size and terms:
        cluster.cool_at[event] = now + terms["cooldown"]
    return size


def check_size(cluster: Cluster) -> None:
    size, least, most = cluster.size, cluster.min, cluster.max
    if most is not None and least > most:
        raise BadInput(f"the minimum ({least}) is above the maximum ({most})")
    if size < least:
        raise BadInput(f"a size of {size} is below the minimum ({least})")
    limit = MOST_NODES if most is None else min(most, MOST_NODES)
    if size > limit:
        raise BadInput(f"a size of {size} is above the maximum ({limit})")
    if size > 1 and (single := single_things(cluster.profiles[cluster.profile])):
        name = ".".join(map(str, single[0]))
        raise BadInput(f"the profile's {name} can serve only one node, and there would be {size}")


def _zone_weights(cluster: Cluster) -> dict[str, int]:
    return {z["name"]: z["weight"] for z in cluster.policy("zone_placement").get("zones", [])}


def add_node(cluster: Cluster, cluster_name: str, now: float, name: str = "", **more: Any) -> Node:
    index = next(n for n in count(cluster.next_index) if f"{cluster_name}-{n}" not in cluster.nodes)
    name, cluster.next_index = name or f"{cluster_name}-{index}", index + 1
    node = Node(name, index, cluster.good_profile if cluster.halted else cluster.profile, now)
    if node.profile != cluster.good_profile:
        node.fallback = cluster.good_profile
    node.group, node.zone = cluster.group, cluster.policy("affinity").get("availability_zone", "")
    if weights := _zone_weights(cluster):
        present = Counter(
            each.zone for each in cluster.counted if each.name != more.get("succeeds")
        )
        node.zone = min(weights, key=lambda zone: (present[zone] + 0.5) / weights[zone])
    cluster.nodes[name] = node = replace(node, **more)
    return node


def would_stay(cluster: Cluster, node: Node) -> bool:
    """Whether its objects stay if it leaves. A node that never came up is deleted in any case."""
    return bool(node.up_at) and not cluster.policy("deletion").get("destroy_after_deletion", True)


def dismiss(cluster: Cluster, node: Node, reason: str, *, stays: bool | None = None) -> None:
    if stays is None:
        stays = would_stay(cluster, node)
    node.rework(Stage.LEAVE, NodeStatus.DELETING, reason)
    node.stays, node.ordered, node.fallback, node.succeeds = stays, "", "", ""
    for other in cluster.staying:
        if other.succeeds == node.name:
            dismiss(cluster, other, f"{node.name}, which it was to replace, is leaving")


def _order(cluster: Cluster) -> Callable[[Node], Any]:
    ages = {key: age for age, key in enumerate(cluster.profiles)}
    orders: dict[str, Callable[[Node], Any]] = {
        "OLDEST_FIRST": lambda node: node.index,
        "YOUNGEST_FIRST": lambda node: -node.index,
        "OLDEST_PROFILE_FIRST": lambda node: (ages[node.profile], node.index),
        # A hash and not a random number, so that the nodes that go are those in the plan.
        "RANDOM": lambda node: hashlib.sha256(f"{node.name} {node.created_at}".encode()).digest(),
    }
    order = orders[cluster.policy("deletion").get("criteria", "YOUNGEST_FIRST")]
    return lambda node: (not node.senlin.tainted, order(node))


def resize(cluster: Cluster, cluster_name: str, now: float) -> None:
    """Add or dismiss nodes until there are as many as its size."""
    missing = cluster.size - len(cluster.counted)
    for _ in range(missing):
        add_node(cluster, cluster_name, now)
    if missing < 0:
        _shrink(cluster)


def _shrink(cluster: Cluster) -> None:
    left, weights = sorted(cluster.counted, key=_order(cluster)), _zone_weights(cluster)
    present = Counter(node.zone for node in left)

    def priority(node: Node) -> tuple[bool, bool, float]:
        crowding = (present[node.zone] - 0.5) / weights.get(node.zone, 1e-9) if weights else 0
        return node.has_own_profile, node.status == NodeStatus.ACTIVE, -crowding

    while len(left) > cluster.size:
        left.remove(victim := min(left, key=priority))
        present[victim.zone] -= 1
        dismiss(cluster, victim, "the cluster is being scaled in")
