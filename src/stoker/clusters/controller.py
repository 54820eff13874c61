"""Keeps one cluster at its desired state. Each node has its own runs, and waits for no other."""

from functools import partial

from stoker.base.errors import Forbidden
from stoker.base.status import Status
from stoker.base.values import Json
from stoker.cloud.errors import Unreachable
from stoker.clusters import balancer, journal, rollout, schedule, sizing
from stoker.clusters.health import Finding, Health, HealthPolicy, is_shut_off
from stoker.clusters.model import (
    BALANCER,
    Cluster,
    ClusterSpec,
    ClusterStatus,
    Node,
    NodeStatus,
    Stage,
    scope_of,
)
from stoker.clusters.monitor import Monitor
from stoker.clusters.node_plan import node_plan, run_options
from stoker.clusters.recovery import Recovery
from stoker.drivers.base import STOPPED
from stoker.engine.controller.controller import Controller
from stoker.engine.controller.pool import ANYTHING, LETTING_GO
from stoker.engine.controller.tasks import TIME_LIMIT, Task
from stoker.engine.model.plan import Plan, single_plan
from stoker.engine.run.context import Context
from stoker.services.nova.server import Server
from stoker.services.nova.server_reading import TASK
from stoker.services.octavia.member import Member
from stoker.services.senlin.profiles import STACK
from stoker.store.records import Owner, Phase

REMEDY_TIME_LIMIT = 300.0
_ACTIVITIES = {
    NodeStatus.UPDATING: ClusterStatus.UPDATING,
    NodeStatus.RECOVERING: ClusterStatus.RECOVERING,
    NodeStatus.DELETING: ClusterStatus.RESIZING,
}
_IN_PROGRESS = (ClusterStatus.CREATING, *_ACTIVITIES.values())


class ClusterController(Controller):
    """Each step reads the latest health checks, and moves every node on by one stage at most."""

    def __init__(self, context: Context, owner: Owner) -> None:
        super().__init__(context, owner)
        self.cluster = cluster = Cluster.of(owner)
        self._health_policy = HealthPolicy.of(cluster)
        self._monitor = Monitor(self, cluster, self._health_policy)
        self._recovery = Recovery(self, cluster, self._monitor, self._say)
        if (may_wipe := owner.spec.details_as(ClusterSpec).may_wipe) is not None:
            is_ours = context.command and context.command == owner.spec.command
            self._recovery.may_wipe = set(may_wipe) if is_ours else None
        self._rollout = rollout.RollingUpdate(owner.name, cluster, self._say)
        self._target: Json | None = None  # What members join, while the balancer is in order.
        self._groups: dict[str, str] = {}  # By key, the ids of the server groups that exist.
        self._members: dict[Node, Task] = {}
        self._repairs: dict[Node, int] = {}  # The round in which each repair began.
        self._reported: dict[str, str] = {}  # By scope, the last fault that was announced.
        self._has_settled = False
        self._schedule_due_at = 0.0

    def _say(self, node: Node | None, reason: str) -> None:
        if node:
            self.ledger.announce(node.scope, node.status, reason, node.id(self.owner.id))
        else:
            self.ledger.announce("", ClusterStatus.WARNING, reason, self.owner.id)

    def step(self) -> None:
        cluster, now = self.cluster, self.clock.now()
        self._reconcile_balancer()
        self._reconcile_groups()
        self._recovery.act(healths := self._update_health(now), now)
        checked = rollout.Checked(healths.keys(), self._is_stopped)
        self._rollout.act(self._is_in_service, checked, now, self.summary)
        # A command does only what its plan has shown.
        if not self.context.command and now >= self._schedule_due_at:
            self._schedule_due_at = now - now % 60 + 61
            schedule.follow(cluster, now, self._say)
        sizing.resize(cluster, self.owner.name, now)
        for node in list(cluster.nodes.values()):
            self._reconcile_node(node, healths.get(node), now)
        cluster.forget_unused()
        self._clear_unused()
        self._monitor.start_due_checks()

    # What the nodes share

    def _reconcile_balancer(self) -> None:
        self._target = None
        if policy := self.cluster.policy("loadbalance"):
            self._redo_if_faulty(BALANCER)
            task = self.tasks.execute(
                BALANCER,
                (policy, self.tasks.sweeps(BALANCER)),
                lambda: balancer.balancer_plan(self.ledger, policy),
            )
            if self.summary.count("the load balancer", task):
                self._target = self.ledger.at(balancer.TARGET)[0].fields

    def _redo_if_faulty(self, scope: str) -> None:
        task, faults = self.tasks.get(scope), self._monitor.faults(scope)
        if not faults:
            self._reported.pop(scope, None)
        elif not task or task.is_done:
            self.tasks.redo(scope)
        # The audit reads the whole balancer, but its first fault is the cause of the rest.
        if faults and scope == BALANCER:
            first = min(faults, key=lambda fault: fault.entry.kind != "load balancer")
            self._warn_once(scope, first.reason)

    def _warn_once(self, scope: str, reason: str) -> None:
        if self._reported.get(scope) != reason:
            self._reported[scope] = reason
            self.ledger.announce(scope, ClusterStatus.WARNING, reason)

    def _reconcile_groups(self) -> None:
        self._groups = {"": ""}
        for key, group in self.cluster.groups.items():
            if "id" in group:  # It is the user's own.
                self._groups[key] = group["id"]
                continue
            scope = f"groups/{key}"
            self._redo_if_faulty(scope)
            plan = partial(single_plan, scope, "server group", group)
            task = self.tasks.execute(scope, (group, self.tasks.sweeps(scope)), plan)
            if self.summary.count("the server group", task):
                self._groups[key] = str(task.plan.facts[scope].id)

    def _clear_unused(self) -> None:
        """Delete the parts that nothing needs, and watch those where a late create may land."""
        cluster = self.cluster
        needed = {scope for n in cluster.nodes.values() for scope in (n.scope, n.member_scope)}
        needed |= {f"groups/{key}" for key in cluster.groups}
        needed |= {BALANCER} if "loadbalance" in cluster.policies else set()
        scopes = (scope_of(entry.path) for entry in self.ledger.entries.values())
        for scope in [scope for scope in dict.fromkeys(scopes) if scope not in needed]:
            self.summary.count(scope, self.tasks.clear(scope))

    # Health

    def _update_health(self, now: float) -> dict[Node, Health]:
        monitor, healths = self._monitor, {}
        if not monitor.observation:
            self.summary.waits.append("a health check")
        if monitor.trouble:
            self.summary.warnings.append(f"health is unknown, so nothing heals: {monitor.trouble}")
        for node in self.cluster.staying:
            if not node.is_up:
                continue
            if not (health := monitor.health(node)):
                is_stopped = any(is_shut_off(each.seen) for each in monitor.servers(node))
                if monitor.is_suspect(node) or node.ordered or is_stopped:
                    self.summary.waits.append(node.name)
            elif health.finding is Finding.WELL:
                node.is_proven, node.tried = True, ""
                if not self._needs_repair(node):
                    self._serve(node, "it is healthy")
            elif health.finding is Finding.UNKNOWN:
                is_late = now >= node.up_at + self._health_policy.grace + 10
                if node.stage == Stage.VERIFY and is_late and not self._needs_repair(node):
                    self._serve(node, f"its health is unknown: {health.reason}")
                elif node.stage == Stage.VERIFY and self._is_busy(node):
                    self.summary.waits.append(node.name)  # It may be a remedy whose reply was lost.
            elif node.fallback and health.finding is not Finding.GONE:  # No profile deletes it.
                self._rollout.fail(node, health.reason)
                continue
            if health:
                healths[node] = health
        return healths

    def _is_stopped(self, node: Node) -> bool:
        return any(isinstance(each, dict) and is_shut_off(each) for each in self._observed(node))

    def _serve(self, node: Node, reason: str) -> None:
        node.stage, node.is_disturbed, node.blocker = Stage.SERVE, False, None
        if node.status != NodeStatus.ACTIVE:
            node.status, node.reason = NodeStatus.ACTIVE, ""
            self._say(node, reason)

    def _is_in_service(self, node: Node) -> bool:
        member = self._members.get(node)
        has_joined = not self.cluster.takes_members or bool(member and member.is_done)
        return node.stage == Stage.SERVE and node.status == NodeStatus.ACTIVE and has_joined

    # A node

    def _reconcile_node(self, node: Node, health: Health | None, now: float) -> None:
        if node.is_up and self._lacks(node, Server.name):
            node.rework(Stage.BUILD, NodeStatus.RECOVERING, "its server is gone, and is made again")
            self._say(node, node.reason)
        is_out = self._reconcile_member(node)
        if node.is_up and self._needs_repair(node) and self._can_repair(node):
            self._repair(node)
        elif node.is_up and self._repairs.get(node) == node.round and self._is_busy(node):
            self.summary.waits.append(node.name)  # Its repair goes on once Nova has finished.
        elif node.stage == Stage.SERVE:
            self._sweep(node)
        elif node.stage == Stage.VERIFY:
            # Recovery accounts for a node that it has found ill.
            is_ill = health and health.finding in (Finding.ILL, Finding.GONE)
            if not (is_ill and node.status == NodeStatus.ERROR):
                self.summary.waits.append(f"{node.name}: its health check")
        elif not is_out and (node.is_disturbed or node.status != NodeStatus.RECOVERING):
            pass  # It leaves the pool first, unless its server is gone already.
        elif node.stage == Stage.LEAVE:
            self._remove(node, now)
        elif node.group in self._groups and self._recovery.may_go_on(node, now):
            self._build(node, now)

    def _sweep(self, node: Node) -> None:
        """Search for creates that were given up, and may have landed since."""
        is_waiting = self.tasks.is_under_way(node.scope)
        if (sweeps := self.tasks.sweeps(node.scope)) and not self._needs_repair(node):
            task = self._work_on(node, (Stage.SERVE, sweeps))
            is_waiting = not task.has_ended
            if task.is_done:
                self._note_addresses(node)
        if is_waiting:
            self.summary.waits.append(node.name)

    def _lacks(self, node: Node, kind: str = "") -> bool:
        """Whether a run has found one of its objects gone, and has not managed to put it back."""
        return not self.tasks.is_under_way(node.scope) and any(
            entry.phase in (Phase.PLANNED, Phase.UNANSWERED) and not entry.retired
            for entry in self.ledger.under(node.scope)
            if kind in ("", entry.kind)
        )

    def _needs_repair(self, node: Node) -> bool:
        """Whether something other than its server is wrong, or a repair has not ended yet."""
        was_stopped = any(STOPPED in entry.fields for entry in self._monitor.servers(node))
        is_faulty = self._monitor.faults(node.scope, node.up_at) or self._lacks(node)
        return bool(is_faulty or was_stopped or self._repairs.get(node) == node.round)

    def _can_repair(self, node: Node) -> bool:
        """A server that is gone or broken is for recovery, and one that is busy for its user."""
        if self._repairs.get(node) == node.round and self.tasks.is_under_way(node.scope):
            return True
        return node.group in self._groups and all(
            isinstance(each, dict)
            and each["status"] in ("ACTIVE", "SHUTOFF")
            and not each.get(TASK)
            for each in self._observed(node)
        )

    def _is_busy(self, node: Node) -> bool:
        """Whether Nova is working on its server, or that is newer than the last check."""
        return any(
            each is None or (isinstance(each, dict) and each.get(TASK))
            for each in self._observed(node)
        )

    def _observed(self, node: Node) -> list[object]:
        observation, servers = self._monitor.observation, self._monitor.servers(node)
        return [observation.servers.get(e.cloud_id) for e in servers] if observation else [None]

    def _repair(self, node: Node) -> None:
        """Put back its ports, volumes and addresses. Its server keeps running as it is."""
        faults = self._monitor.faults(node.scope, node.up_at)
        reason = "; ".join(fault.reason for fault in faults) or "one of its parts is missing"
        if blocker := next((fault.blocker for fault in faults if fault.blocker), None):
            self._warn_once(node.scope, reason)
            node.status, node.reason, node.blocker = NodeStatus.ERROR, reason, blocker
            self.summary.blocks.append(f"{node.name}: {reason}")
            return
        if self._repairs.get(node) != node.round:
            node.round += 1
            node.status, node.reason, node.blocker = NodeStatus.RECOVERING, reason, None
            self._repairs[node] = node.round
            self.ledger.announce(node.scope, ClusterStatus.WARNING, f"{reason}; repairing that")
        task = self._work_on(node, ("repair", node.round))
        if self.summary.count(node.name, task):
            del self._repairs[node]
            self._note_addresses(node)
            node.outputs = task.plan.outputs()[0]
            self._monitor.forget_answer(node)
            self._serve(node, "its parts are repaired")
        elif task.has_given_up:
            node.status, node.reason = NodeStatus.ERROR, f"it could not be repaired: {task.reason}"

    def _note_addresses(self, node: Node) -> None:
        ports = (p for e in self._monitor.servers(node) for p in e.seen.get("port_details", []))
        node.addresses = [address for port in ports for address in port["fixed_ips"]]

    def _reconcile_member(self, node: Node) -> bool:
        """Keep a node in the pool while it serves, and say whether it has been taken out."""
        scope, policy = node.member_scope, self.cluster.policy("loadbalance")
        time_limit = policy.get("lb_status_timeout", TIME_LIMIT)
        self._members.pop(node, None)
        if node.stage != Stage.SERVE or not policy:
            self.summary.count(scope, task := self.tasks.clear(scope, time_limit=time_limit))
            return task.has_ended
        if not (self.cluster.takes_members or self.ledger.current(scope, Member.name)):
            return False
        if self._target and (fields := balancer.member_fields(node, self._target)):
            if (entry := self.ledger.current(scope, Member.name)) and entry.proven:
                self.tasks.assume(scope, (entry.fields, 0))
            self._redo_if_faulty(scope)
            plan = partial(single_plan, scope, Member.name, fields)
            task = self.tasks.execute(
                scope, (fields, self.tasks.sweeps(scope)), plan, time_limit=time_limit
            )
            self.summary.count(scope, self._members.setdefault(node, task))
            if task.has_given_up and node.fallback:
                self._rollout.fail(node, task.reason, self.blockers_under(scope))
        elif self._target:
            self.summary.failures.append(f"{node.name} has no address for the load balancer")
        return False

    def _work_on(self, node: Node, goal: object) -> Task:
        profile, time_limit = self.cluster.profiles[node.profile], TIME_LIMIT
        if node.stage == Stage.REMEDY:
            time_limit = max(self._health_policy.grace, REMEDY_TIME_LIMIT)
        elif profile["type"] == STACK and (minutes := profile["properties"].get("timeout")):
            time_limit = 60.0 * int(minutes)
        lost = self._monitor.gone(node.scope)
        if node.stage == Stage.BUILD and self._health_policy.heals and not self.context.command:
            # Health checks skip a node that is being built, so its policy is applied here.
            lost += [e for e in self._monitor.servers(node) if e.seen.get("status") == "ERROR"]
        options = run_options(self.ledger, node, lost)
        return self.tasks.execute(node.scope, goal, partial(self._plan, node), options, time_limit)

    def _plan(self, node: Node) -> Plan:
        observation, running = self._monitor.observation, {}
        if observation and node.stage != Stage.BUILD:
            servers = self._monitor.servers(node)
            running = {e.path: seen for e in servers if "flavor" in (seen := observation.server(e))}
        return node_plan(self.ledger, self.cluster, node, self._groups.get(node.group, ""), running)

    def _build(self, node: Node, now: float) -> None:
        is_remedy = node.stage == Stage.REMEDY
        task = self._work_on(node, (node.stage, node.round))
        if node.pending:  # Until the cloud has accepted it, `may_go_on` judges the outcome.
            return
        self.summary.count(node.name, task)
        if task.is_done or (is_remedy and task.has_ended):
            # Only a health check can say whether a reboot or rebuild has helped.
            self._mark_up(node, task, now)
        elif not task.failures or self.tasks.is_under_way(node.scope):
            pass
        elif node.fallback:
            self._rollout.fail(node, task.reason, self.blockers_under(node.scope))
        elif node.adopted and not self.ledger.with_id("server", node.adopted):
            rollout.switch(
                node, node.profile, NodeStatus.RECOVERING, f"server {node.adopted} is gone"
            )
        elif self._rollout.update_early(node):
            pass
        elif (node.status, node.reason) != (NodeStatus.ERROR, task.reason):
            node.status, node.reason, node.is_disturbed = NodeStatus.ERROR, task.reason, False
            self._say(node, f"{task.reason}; it is tried again, with back-off")

    def _mark_up(self, node: Node, task: Task, now: float) -> None:
        if task.is_done:
            self._note_addresses(node)
            node.outputs = task.plan.outputs()[0]
        else:
            self._say(node, f"{node.tried} has failed: {task.reason}")
        node.up_at, node.is_proven, node.is_forced = now, False, False
        node.remedies, node.replacing = {}, []
        if self._recovery.may_wipe is not None and node.created_at >= self.owner.updated_at:
            self._recovery.may_wipe.add(node.name)  # This command has made it, so it has no data.
        if node.fallback or node.tried:
            node.stage = Stage.VERIFY
            if task.is_done and node.status == NodeStatus.ERROR:
                node.status, node.reason = NodeStatus.RECOVERING, "it awaits its health check"
        else:
            self._serve(node, "it is up")

    def _remove(self, node: Node, now: float) -> None:
        policy, call = self.cluster.policy("deletion"), f"hook of {node.name}"
        if node.leave_at is None and not self.is_busy_with(call):
            if not (node.up_at and "hooks" in policy):
                node.leave_at = now + (policy.get("grace_period", 0) if node.up_at else 0)
            else:
                node.token = node.token or self.clock.new_id()
                self.spawn(call, self._call_hook(node, policy))
        if node.leave_at is None or now < node.leave_at:
            self.summary.waits.append(
                f"{node.name}: its {'hook' if node.token else 'grace period'}"
            )
            return
        task = self.tasks.clear(node.scope, LETTING_GO if node.stays else ANYTHING)
        if self.summary.count(node.name, task):
            del self.cluster.nodes[node.name]
            self._repairs.pop(node, None)
            self._say(node, "it has left, and its server stays" if node.stays else "it is gone")
        elif task.failures:
            node.reason = task.reason

    async def _call_hook(self, node: Node, policy: Json) -> None:
        servers, hooks = self._monitor.servers(node), policy["hooks"]
        body = {
            "lifecycle_action_token": node.token,
            "lifecycle_transition_type": "termination",
            "node_id": node.id(self.owner.id),
            "node_name": node.name,
            "resource_id": servers[0].cloud_id if servers else None,
        }
        try:
            outcome = (
                f"answered {(await self.context.cloud.web.visit(hooks['params']['url'], body))[0]}"
            )
        except Unreachable as error:
            outcome = f"gave {error}"
        except Forbidden as error:
            outcome = f"was not called, as {error}"
        node.leave_at = self.clock.now() + hooks["timeout"] + policy["grace_period"]
        self._say(node, f"its hook {outcome}; it has {hooks['timeout']} s to complete")

    # Storing the result

    def store_step(self) -> None:
        self._store_cluster()
        if (verdict := self.summary.verdict) and not self._has_settled:
            self._has_settled = True
            reason = self.ledger.mask(self.summary.reason)
            journal.settle(self.context.store, self.owner, verdict, reason, self.clock.now())
        if not verdict and (timeout := self.cluster.senlin.timeout):
            journal.time_out(self.context.store, self.owner, timeout, self.clock.now())
        if verdict:
            self._recovery.failed_orders.clear()

    def _store_cluster(self) -> None:
        owner, stored = self.owner, self.cluster.to_json()
        spec = owner.spec.details_as(ClusterSpec)
        if stored != spec.cluster:  # One change may call for another.
            self.step_at = 0
            self.summary.waits = self.summary.waits or ["the next step"]
        secrets = sorted({*owner.spec.secrets, *self.ledger.secrets})
        status, reason = self._status(), self.ledger.mask(self.summary.reason)
        before = owner.status, owner.status_reason, spec.cluster, owner.spec.secrets
        if (status, reason, stored, secrets) == before:
            return
        is_news = status != owner.status or (
            self._monitor.trouble and reason != owner.status_reason
        )
        owner.status, owner.status_reason = Status(status), reason
        spec.cluster, owner.spec.secrets = stored, secrets
        if is_news:
            self.ledger.add_event(None, reason)
        self.ledger.flush(conclude=True)

    def _status(self) -> str:
        cluster, summary, before = self.cluster, self.summary, str(self.owner.status)
        summary.warnings[:0] = filter(None, [cluster.tripped])
        statuses = {node.status for node in cluster.nodes.values()}
        if summary.verdict is None and not self._monitor.trouble:
            if before in _IN_PROGRESS:
                return before
            if doing := next(
                (word for each, word in _ACTIVITIES.items() if each in statuses), None
            ):
                return doing
            if not self._monitor.observation:
                return before
        active = sum(node.status == NodeStatus.ACTIVE for node in cluster.counted)
        if active < min(cluster.size, max(cluster.min, 1)):
            return ClusterStatus.ERROR
        return (
            ClusterStatus.WARNING
            if active < cluster.size or summary.reason
            else ClusterStatus.ACTIVE
        )
