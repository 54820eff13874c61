"""Runs a cluster's health checks when they are due, and keeps the latest results."""

from collections import Counter, defaultdict

from stoker.cloud.errors import CloudError
from stoker.clusters import health, parts
from stoker.clusters.health import Finding, Health, HealthPolicy, Observation
from stoker.clusters.model import Cluster, Node, Stage, scope_of
from stoker.clusters.parts import Fault
from stoker.engine.controller.controller import Controller
from stoker.store.records import Entry

# The seconds between two checks, when they are not the policy's interval.
TO_CONFIRM = 1.0  # A node counts as unhealthy only once two checks in a row have found it so.
SOON = 2.0
AFTER_AN_ERROR = 5.0


class Monitor:
    """Servers, other objects and URLs are read apart, so that a slow service delays no other."""

    def __init__(self, controller: Controller, cluster: Cluster, policy: HealthPolicy) -> None:
        self._controller = controller
        self._ledger = controller.ledger
        self._cluster = cluster
        self._policy = policy
        self._observed_at = self._audited_at = -1.0
        self._answers: dict[str, tuple[float, Health]] = {}  # By node, with when it was asked.
        self._strikes: Counter[str] = Counter()  # By node, the failed checks in a row.
        self._rechecks: dict[Node, tuple[int, float]] = {}  # Its round, and since when.
        self._audit: parts.Audit | None = None
        self._faults: dict[str, list[Fault]] = {}  # By scope.
        self.observation: Observation | None = None
        self.trouble = ""  # Why the servers could not be read the last time.

    def servers(self, node: Node) -> list[Entry]:
        """With one that a pending recovery is about to replace."""
        current = health.servers_among(self._ledger.under(node.scope))
        pending = [] if node.is_up else health.pending_servers(self._ledger, node)
        return list(dict.fromkeys([*current, *pending]))

    @property
    def _watched(self) -> list[Node]:
        nodes = self._cluster.nodes.values()
        return [n for n in nodes if n.is_up or health.pending_servers(self._ledger, n)]

    def health(self, node: Node) -> Health | None:
        """None if it has not been checked since it came up, or a failed check is unconfirmed."""
        found = self._assess(node, node.up_at)
        is_suspect = found and found.finding is Finding.ILL and self._strikes[node.name] < 2
        return None if is_suspect else found

    def is_suspect(self, node: Node) -> bool:
        return self._strikes[node.name] > 0

    def recheck(self, node: Node) -> Health | None:
        """Its health by a check that began after the first call for this recovery, or None."""
        if self._rechecks.get(node, (-1, 0))[0] != node.round:
            self._rechecks[node], self._observed_at = (node.round, self._ledger.clock.now()), -1.0
        if self.trouble:
            return Health(Finding.UNKNOWN, self.trouble)
        since = self._rechecks[node][1]
        return None if self._awaits_answer(node, since) else self._assess(node, since)

    def _awaits_answer(self, node: Node, since: float) -> bool:
        return bool(self._policy.poll) and self._answers.get(node.name, (-1.0,))[0] < since

    def _assess(self, node: Node, since: float) -> Health | None:
        if not self.observation or self.observation.at < since:
            return None
        # A missing port or volume explains a failing URL, and is no reason to touch the server.
        is_moot = self._awaits_answer(node, since) or self.faults(node.scope, node.up_at)
        answer = None if is_moot or not self._policy.poll else self._answers[node.name][1]
        policy = self._policy.with_status if node.ordered or node.pending else self._policy
        return health.assess(node, self.servers(node), self.observation, answer, policy)

    def faults(self, scope: str, since: float = 0.0) -> list[Fault]:
        """Those of the last audit, unless that began before `since` or before the last work."""
        task = self._controller.tasks.get(scope)
        since = max(since, task.ended_at if task and task.is_done else 0)
        return self._faults.get(scope, []) if self._audit and self._audit.at > since else []

    def gone(self, scope: str) -> list[Entry]:
        return [fault.entry for fault in self._faults.get(scope, []) if fault.is_gone]

    def forget_answer(self, node: Node) -> None:
        self._answers.pop(node.name, None)

    def _audit_soon(self) -> None:
        self._audited_at = min(self._audited_at, self._ledger.clock.now() - self._policy.interval)

    def start_due_checks(self) -> None:
        controller, interval, watched = self._controller, self._policy.interval, self._watched
        now, pause = controller.clock.now(), interval
        if self.trouble:
            pause = min(pause, AFTER_AN_ERROR)
        elif 1 in self._strikes.values():
            pause = TO_CONFIRM
        elif any(node.stage != Stage.SERVE for node in watched):
            pause = SOON
        if not controller.is_busy_with("servers"):
            if now >= self._observed_at + pause:
                self._observed_at = now
                controller.spawn("servers", self._observe(watched))
            controller.step_at = min(controller.step_at, self._observed_at + pause)
        if now >= self._audited_at + interval and not controller.is_busy_with("parts"):
            self._audited_at = now
            controller.spawn("parts", self._audit_parts())
        if not self._audit:
            controller.summary.waits.append("a check of its ports, volumes and addresses")
        for node in watched if self._policy.poll else ():
            due_at = self._answers.get(node.name, (-1.0,))[0]
            due_at += interval if node.stage == Stage.SERVE else SOON
            if now >= due_at and not controller.is_busy_with(node.scope):
                controller.spawn(node.scope, self._poll(node.name))

    async def _observe(self, nodes: list[Node]) -> None:
        context, ledger = self._controller.context, self._ledger
        servers = [entry for node in nodes for entry in self.servers(node)]
        try:
            observation = await health.observe(context, ledger.marker(), servers, self._policy)
        except CloudError as error:  # What was seen before is too old to act on.
            self.observation, self.trouble = None, str(error)
            return
        self.observation, self.trouble = observation, ""
        for entry in servers:  # Fencing has to know where a server was, once it is gone.
            host = observation.server(entry).get("hostId")
            if host != entry.seen.get("hostId") and entry.id in ledger.entries:
                entry.seen = entry.seen | {"hostId": host}
                ledger.touch(entry)
        found = {node.name: self._assess(node, node.up_at) for node in self._watched}
        ill = [name for name, each in found.items() if each and each.finding is Finding.ILL]
        self._strikes = Counter({name: self._strikes[name] + 1 for name in ill})
        self._answers = {k: v for k, v in self._answers.items() if k in self._cluster.nodes}
        self._rechecks = {n: v for n, v in self._rechecks.items() if n.name in found}

    async def _poll(self, name: str) -> None:
        cloud = self._controller.context.cloud
        asked_at = cloud.clock.now()
        answer = await health.poll_url(cloud, self._policy.poll, name)
        self._answers[name] = asked_at, answer
        if answer.finding is Finding.ILL and not self._strikes[name]:
            self._observed_at = -1.0
            self._audit_soon()

    async def _audit_parts(self) -> None:
        audit, faults = await parts.audit(self._controller.context, self._ledger), defaultdict(list)
        # A fault is not over just because its object cannot be read now.
        standing = [f for old in self._faults.values() for f in old if f.entry in audit.unread]
        for fault in (*audit.faults, *standing):
            faults[scope_of(fault.entry.path)].append(fault)
        self._audit, self._faults = audit, faults
