"""Decides which nodes are recovered, when, and how."""

import math
from dataclasses import asdict

from stoker.clusters.health import Finding, Health, HealthPolicy, Observation
from stoker.clusters.model import Cluster, Node, Say, Stage
from stoker.clusters.monitor import Monitor
from stoker.drivers.obstacle import openstack
from stoker.engine.controller.controller import Tally
from stoker.engine.controller.tasks import back_off
from stoker.engine.model.outcome import Blocker
from stoker.services.senlin.policies import ACTIONS, BY_HOST, REBUILD, RECREATE
from stoker.store.records import Entry

SHARE_AT_ONCE = 0.2
LEAST_TO_TRIP = 3
STABLE_AFTER = 600.0  # A node that has been up for this long starts its back-off afresh.


class Recovery:
    def __init__(
        self, cluster: Cluster, health_policy: HealthPolicy, monitor: Monitor, say: Say
    ) -> None:
        self._cluster = cluster
        self._health_policy = health_policy
        self._monitor = monitor
        self._say = say
        self._recovered: set[str] = set()  # By this holder.

    def act(self, healths: dict[Node, Health], now: float, tally: Tally) -> None:
        cluster, observation = self._cluster, self._monitor.observation
        if not observation:
            return
        self._check_breaker(healths)
        room = max(1, math.ceil(cluster.size * SHARE_AT_ONCE))
        room -= sum(node.is_disturbed for node in cluster.staying)
        for node, health in healths.items():
            if health.finding is not Finding.ILL and health.finding is not Finding.GONE:
                if not node.ordered:
                    continue
                health = Health(Finding.ILL, "a user has asked", self._monitor.servers(node))
            is_gone = health.finding is Finding.GONE
            if not (is_gone or node.ordered or (self._health_policy.heals and not cluster.tripped)):
                self._hold(node, health.reason, tally.warnings)
                continue
            action = RECREATE if is_gone else self._action(node, health, observation)
            if action == RECREATE and (blocker := self._fence(health, observation)):
                node.blocker = asdict(blocker)
                self._hold(node, f"{health.reason}; blocked: {blocker}", tally.blocks)
                continue
            if now >= node.up_at + STABLE_AFTER:
                node.recoveries = 0
            # A command that waits does not go round for ever.
            has_given_up = node.tried == RECREATE and node.name in self._recovered
            if not node.ordered and now < node.up_at + back_off(node.recoveries):
                reason = f"{health.reason}; backing off"
                self._hold(node, reason, tally.failures if has_given_up else tally.waits)
            elif is_gone or node.is_disturbed or room > 0:
                room -= not (is_gone or node.is_disturbed)
                self._recover(node, health, action)
            else:
                self._hold(node, f"{health.reason}; waiting for its turn", tally.waits)

    def _hold(self, node: Node, reason: str, column: list[str]) -> None:
        column.append(f"{node.name}: {reason}")
        node.is_disturbed = False
        if (node.status, node.reason) != ("ERROR", reason):
            node.status, node.reason = "ERROR", reason
            self._say(node, reason)

    def _check_breaker(self, healths: dict[Node, Health]) -> None:
        """Many at once points to a cause that no reboot cures, such as the health URL's server."""
        cluster = self._cluster
        there = [
            node
            for node in cluster.staying
            if node.is_disturbed or (node.is_up and not _is_gone(healths.get(node)))
        ]
        ill = sum(node.is_disturbed or self._monitor.is_suspect(node) for node in there)
        trips = self._health_policy.heals and ill >= LEAST_TO_TRIP and ill > len(there) / 2
        if trips and not cluster.tripped:
            cluster.tripped = (
                f"recovery is stopped, as {ill} of {len(there)} nodes look ill together; "
                "`stoker cluster recover` overrides that"
            )
            self._say(None, cluster.tripped)
        elif cluster.tripped and not trips:
            cluster.tripped = ""
            self._say(None, "recovery goes on, as most nodes look well again")

    def _action(self, node: Node, health: Health, observation: Observation) -> str:
        after_last = ACTIONS.index(node.tried) + 1 if node.tried else 0
        first = max(ACTIONS.index(node.ordered or self._health_policy.action), after_last)
        possible = (
            action
            for action in ACTIONS[first:-1]
            if health.servers and all(self._can(action, p, observation) for p in health.servers)
        )
        return next(possible, RECREATE)

    def _can(self, action: str, entry: Entry, observation: Observation) -> bool:
        server, host = observation.server(entry), observation.host(entry)
        if host and host["state"] != "up":
            return False
        if host and host["status"] != "enabled" and BY_HOST in self._health_policy.modes:
            return False
        has_run = server.get("OS-SRV-USG:launched_at", True)
        return bool(has_run and (action != REBUILD or server.get("image")))

    def _fence(self, health: Health, observation: Observation) -> Blocker | None:
        """Nova forgets a server on a dead host at once, while its guest may go on writing."""
        for entry in health.servers if self._health_policy.fences else ():
            host = observation.host(entry)
            if host and host["state"] != "up" and not host.get("forced_down"):
                relation = f"is down, and server {entry.cloud_id} may still be running on it"
                command = openstack("compute service set --down", host["host"], "nova-compute")
                return Blocker("host", host["host"], "", relation, f"{command}  # once it is off")
            if observation.hosts is None and health.finding is not Finding.GONE:
                relation = f"has to be fenced, but {observation.host_trouble}"
                command = openstack("server delete", entry.cloud_id)
                return Blocker("server", entry.cloud_id, "", relation, command, "admin-cloud")
        return None

    def _recover(self, node: Node, health: Health, action: str) -> None:
        is_gone = health.finding is Finding.GONE
        for entry in health.servers:
            if action != RECREATE:
                how = {
                    "action": action,
                    "type": node.reboot_type or self._health_policy.reboot_type,
                }
                node.remedies[entry.path] = how | {"count": node.round}
            elif not is_gone or node.adopted:
                node.generations[entry.path] = node.generations.get(entry.path, 0) + 1
        if action == RECREATE:
            node.adopted = ""
        node.tried, node.ordered, node.is_disturbed = "" if is_gone else action, "", not is_gone
        node.recoveries, node.reboot_type = node.recoveries + 1, ""
        self._recovered.add(node.name)
        stage = Stage.BUILD if action == RECREATE else Stage.REMEDY
        node.rework(stage, "RECOVERING", f"{health.reason}; recovering it by {action}")
        self._say(node, node.reason)


def _is_gone(health: Health | None) -> bool:
    return health is not None and health.finding is Finding.GONE
