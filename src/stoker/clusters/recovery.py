"""Decides which nodes are recovered, when, and how."""

import math
from dataclasses import dataclass

from stoker.base.clock import backoff
from stoker.clusters.health import Finding, Health, HealthPolicy, Observation, pending_servers
from stoker.clusters.model import Cluster, Node, NodeStatus, Say, Stage
from stoker.clusters.monitor import Monitor
from stoker.drivers.base import STOPPED
from stoker.drivers.obstacle import openstack
from stoker.engine.controller.controller import Controller
from stoker.engine.model.outcome import Blocker, ClearedBy, Verdict
from stoker.services.senlin.policies import ACTIONS, BY_HOST, REBOOT, REBUILD, RECREATE
from stoker.store.records import Entry, Phase, Progress

SHARE_AT_ONCE = 0.2
LEAST_TO_TRIP = 3
STABLE_AFTER = 600.0  # A node that has been up for this long starts its back-off afresh.


@dataclass(frozen=True)
class _Refusal:
    reason: str
    at: float
    is_blocked: bool


class Recovery:
    """Chooses an action for each unhealthy node, and stands by it only while its reason holds.

    An action is pending until the cloud has accepted it. One that is refused, or whose node gets
    better first, is called off and leaves no trace, so that it neither escalates nor runs later.
    """

    def __init__(
        self, controller: Controller, cluster: Cluster, monitor: Monitor, say: Say
    ) -> None:
        self._controller = controller
        self._cluster = cluster
        self._health_policy = HealthPolicy.of(cluster)
        self._monitor = monitor
        self._say = say
        self._recovered: set[str] = set()  # The nodes that this process has worked on.
        self._refusals: dict[str, _Refusal] = {}  # By node, why its last action was not accepted.
        self.failed_orders: dict[str, _Refusal] = {}  # The same, of what a user had asked for.
        # In a command, the nodes whose disks its plan has said may be wiped. None in a worker.
        self.may_wipe: set[str] | None = None

    def act(self, healths: dict[Node, Health], now: float) -> None:
        cluster, observation, summary = (
            self._cluster,
            self._monitor.observation,
            self._controller.summary,
        )
        if not observation:
            return
        self._check_breaker(healths)
        room = max(1, math.ceil(cluster.size * SHARE_AT_ONCE))
        room -= sum(node.is_disturbed for node in cluster.staying)
        for node, health in healths.items():
            is_gone = health.finding is Finding.GONE
            if health.finding is not Finding.ILL and not is_gone:
                self._refusals.pop(node.name, None)
                if not (node.ordered and node.is_forced):
                    node.ordered = ""
                    continue
                health = Health(Finding.ILL, "a user has asked", self._monitor.servers(node))
            action = RECREATE if is_gone else self._action(node, health, observation)
            if self._is_held(node, health, action, observation, now):
                continue
            if is_gone or node.is_disturbed or room > 0:
                room -= not (is_gone or node.is_disturbed)
                self._start(node, health, action)
            else:
                self._hold(node, f"{health.reason}; waiting for its turn", summary.waits)
        for name, refusal in self.failed_orders.items():
            column = summary.blocks if refusal.is_blocked else summary.failures
            column.append(f"{name}: {refusal.reason}")

    def _is_held(
        self, node: Node, health: Health, action: str, observation: Observation, now: float
    ) -> bool:
        """Whether the action may not start now. If so, the node is told why."""
        summary, is_gone = self._controller.summary, health.finding is Finding.GONE
        refusal, node.blocker = None if is_gone else self._refusals.get(node.name), None
        if now >= max(node.up_at, refusal.at if refusal else 0) + STABLE_AFTER:
            node.recoveries = 0
        due_at = (refusal.at if refusal else node.up_at) + backoff(
            node.recoveries, first=2, most=300
        )
        is_automatic = not (is_gone or node.ordered)
        is_unplanned = self.may_wipe is not None and node.name not in self.may_wipe
        if is_automatic and (self._cluster.tripped or not self._health_policy.heals):
            self._hold(node, health.reason, summary.warnings)
        elif blocker := _lock(health, observation) or self._fence(action, health, observation):
            reason = f"{health.reason}; blocked: {blocker}"
            self._hold(node, reason, summary.blocks)
            node.blocker = blocker
            if node.ordered:
                node.ordered, self.failed_orders[node.name] = "", _Refusal(reason, now, True)
        elif is_automatic and is_unplanned and action != REBOOT:
            reason = f"{health.reason}; {action} wipes its disks, and the plan did not show it"
            self._hold(node, reason, summary.failures)
        elif node.ordered or now >= due_at:
            return False
        elif refusal:
            column = summary.blocks if refusal.is_blocked else summary.failures
            self._hold(node, f"{health.reason}; {refusal.reason}", column)
        else:  # A command that waits does not go round for ever.
            has_given_up = node.tried == RECREATE and node.name in self._recovered
            column = summary.failures if has_given_up else summary.waits
            self._hold(node, f"{health.reason}; backing off", column)
        return True

    def _hold(self, node: Node, reason: str, column: list[str]) -> None:
        column.append(f"{node.name}: {reason}")
        node.is_disturbed = False
        if (node.status, node.reason) != (NodeStatus.ERROR, reason):
            node.status, node.reason = NodeStatus.ERROR, reason
            self._say(node, reason)

    def _check_breaker(self, healths: dict[Node, Health]) -> None:
        """Stop recovery while most nodes fail: the cause is then likely not in the nodes."""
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
                f"recovery is stopped, as {ill} of {len(there)} nodes are unhealthy at once; "
                "`stoker cluster recover` overrides that"
            )
            self._say(None, cluster.tripped)
        elif cluster.tripped and not trips:
            cluster.tripped = ""
            self._say(None, "recovery goes on, as most nodes are healthy again")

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

    def _fence(self, action: str, health: Health, observation: Observation) -> Blocker | None:
        """Nova forgets a server on a dead host at once, while its guest may go on writing."""
        for entry in health.servers if action == RECREATE and self._health_policy.fences else ():
            host = observation.host(entry)
            if host and host["state"] != "up" and not host.get("forced_down"):
                relation = f"is down, and server {entry.cloud_id} may still be running on it"
                command = openstack("compute service set --down", host["host"], "nova-compute")
                return Blocker("host", host["host"], "", relation, f"{command}  # once it is off")
            if observation.hosts is None and health.finding is not Finding.GONE:
                relation = f"has to be fenced, but {observation.host_trouble}"
                command = openstack("server delete", entry.cloud_id)
                return Blocker("server", entry.cloud_id, "", relation, command, ClearedBy.ADMIN)
        return None

    def _start(self, node: Node, health: Health, action: str) -> None:
        is_gone = health.finding is Finding.GONE
        stage = Stage.BUILD if action == RECREATE else Stage.REMEDY
        node.rework(stage, NodeStatus.RECOVERING, f"{health.reason}; recovering it by {action}")
        if action != RECREATE:
            sort = node.reboot_type or self._health_policy.reboot_type
            remedy = {"action": action, "type": sort, "count": node.round}
            node.remedies = {entry.path: remedy for entry in health.servers}
        elif not is_gone:
            node.replacing = [entry.cloud_id for entry in health.servers]
        if is_gone:
            node.tried = node.adopted = ""
        node.pending, node.is_disturbed = "" if is_gone else action, not is_gone
        node.is_forced &= bool(node.ordered)
        node.ordered, node.reboot_type, node.recoveries = "", "", node.recoveries + 1
        self._recovered.add(node.name)
        self._say(node, node.reason)

    def may_go_on(self, node: Node, now: float) -> bool:
        """Whether work on the node may run. It calls off a pending action that has lapsed."""
        tasks, ledger = self._controller.tasks, self._controller.ledger
        if not (servers := pending_servers(ledger, node)):
            if node.pending:
                node.adopted = "" if node.pending == RECREATE else node.adopted
                node.tried, node.pending = node.pending, ""
                self._refusals.pop(node.name, None)
            return True
        task = tasks.get(node.scope)
        if task and task.goal == (node.stage, node.round) and task.has_ended:
            why = f"{node.pending or 'its recovery'} could not be carried out: {task.reason}"
            self._refusals[node.name] = _Refusal(why, now, task.verdict is Verdict.BLOCKED)
            if node.is_forced:
                self.failed_orders[node.name] = self._refusals[node.name]
            self._call_off(node, servers, why)
            return False
        self._controller.summary.waits.append(node.name)
        is_unplanned = self.may_wipe is not None and node.name not in self.may_wipe
        if is_unplanned and node.pending != REBOOT and not node.is_forced:
            why = "it was not in this command's plan"
        elif node.is_forced or not (health := self._monitor.recheck(node)):
            return node.is_forced
        elif _still_holds(node, health, servers):
            return True
        else:
            why = health.reason or "the node is healthy again"
        tasks.cancel(node.scope)
        if not tasks.is_under_way(node.scope):  # A request in flight may yet be accepted.
            self._call_off(node, servers, f"its recovery is called off: {why}")
        return False

    def _call_off(self, node: Node, servers: list[Entry], why: str) -> None:
        ledger = self._controller.ledger
        for entry in servers:
            for successor in ledger.at(entry.path):
                if successor.phase is Phase.PLANNED:
                    ledger.drop(successor)
            entry.retired, entry.tries, entry.blockers = False, {}, []
            entry.progress, entry.reason = Progress.DONE, ""
            ledger.save(entry)
        self._controller.tasks.forget(node.scope)
        node.rework(Stage.VERIFY, NodeStatus.ERROR, why)
        node.is_disturbed = node.is_forced = False
        self._say(node, why)


def _still_holds(node: Node, health: Health, servers: list[Entry]) -> bool:
    """What the recovery itself does to a server, by stopping or deleting it, is no news."""
    if health.finding is Finding.GONE:
        return node.pending == RECREATE
    is_stopping = any(STOPPED in entry.fields for entry in servers)
    return health.finding is Finding.ILL or (is_stopping and health.finding is Finding.UNKNOWN)


def _lock(health: Health, observation: Observation) -> Blocker | None:
    """Nova would let an admin through a lock, so it is honoured here."""
    for entry in health.servers if health.finding is Finding.ILL else ():
        if (server := observation.server(entry)).get("locked"):
            command = openstack("server unlock", entry.cloud_id)
            return Blocker("lock", entry.cloud_id, server["name"], "protects the server", command)
    return None


def _is_gone(health: Health | None) -> bool:
    return health is not None and health.finding is Finding.GONE
