"""Keeps one cluster as it is wished. Each node is a part of its own, and waits for no other."""

from functools import partial

from stoker.base.errors import Forbidden
from stoker.base.status import Status
from stoker.base.values import Json
from stoker.cloud.errors import Unreachable
from stoker.clusters import blueprints, journal, rollout, sizing
from stoker.clusters.health import Finding, Health, HealthPolicy
from stoker.clusters.model import BALANCER, Cluster, ClusterSpec, Node, Stage
from stoker.clusters.monitor import Monitor
from stoker.clusters.recovery import Recovery
from stoker.engine.controller.controller import Controller
from stoker.engine.controller.pool import ANYTHING, HARMLESS, LETTING_GO
from stoker.engine.controller.tasks import TIME_LIMIT, Task
from stoker.engine.model.plan import Plan, single_plan
from stoker.engine.run.context import Context
from stoker.services.octavia.member import Member
from stoker.services.senlin.profiles import STACK
from stoker.store.records import Owner, Phase
from stoker.store.specs import RunOptions

REMEDY_TIME_LIMIT = 300.0
_ACTIVITIES = {"UPDATING": "UPDATING", "RECOVERING": "RECOVERING", "DELETING": "RESIZING"}


class ClusterController(Controller):
    def __init__(self, context: Context, owner: Owner) -> None:
        super().__init__(context, owner)
        self.cluster = cluster = Cluster.of(owner)
        self._health_policy = HealthPolicy.of(cluster)
        self._monitor = Monitor(self, cluster, self._health_policy)
        self._recovery = Recovery(cluster, self._health_policy, self._monitor, self._say)
        self._rollout = rollout.Rollout(owner.name, cluster, self._say)
        self._target: Json | None = None  # What members join, while the balancer is in order.
        self._groups: dict[str, str] = {}  # The ids of the server groups that are.
        self._members: dict[Node, Task] = {}
        self._has_settled = False

    def _say(self, node: Node | None, reason: str) -> None:
        if node:
            self.ledger.announce(node.scope, node.status, reason, node.id(self.owner.id))
        else:
            self.ledger.announce("", "WARNING", reason, self.owner.id)

    def step(self) -> None:
        cluster, now = self.cluster, self.clock.now()
        self._reconcile_balancer()
        self._reconcile_groups()
        self._recovery.act(self._update_health(now), now, self.tally)
        self._rollout.act(self._is_in_service, now, self.tally)
        sizing.resize(cluster, self.owner.name, now)
        for node in list(cluster.nodes.values()):
            self._reconcile_node(node, now)
        cluster.forget_unused()
        self._clear_unused()
        self._monitor.keep()

    # What the nodes share

    def _reconcile_balancer(self) -> None:
        self._target = None
        if policy := self.cluster.policy("loadbalance"):
            task = self.tasks.execute(
                BALANCER,
                (policy, self.tasks.sweeps(BALANCER)),
                lambda: blueprints.add_balancer(Plan(), self.owner.name, policy),
            )
            if self.tally.count("the load balancer", task):
                self._target = self.ledger.at(blueprints.TARGET)[0].fields

    def _reconcile_groups(self) -> None:
        self._groups = {"": ""}
        for key, group in self.cluster.groups.items():
            if "id" in group:  # It is the user's own.
                self._groups[key] = group["id"]
                continue
            scope = f"groups/{key}"
            plan = partial(single_plan, scope, "server group", group)
            task = self.tasks.execute(scope, (group, self.tasks.sweeps(scope)), plan)
            if self.tally.count("the server group", task):
                self._groups[key] = str(task.plan.facts[scope].id)

    def _clear_unused(self) -> None:
        """Parts that nothing wants any more, and those where a late create may still land."""
        cluster = self.cluster
        wanted = {scope for n in cluster.nodes.values() for scope in (n.scope, n.member_scope)}
        wanted |= {f"groups/{key}" for key in cluster.groups}
        wanted |= {BALANCER} if "loadbalance" in cluster.policies else set()
        paths = (entry.path.split("/") for entry in self.ledger.entries.values())
        scopes = ("/".join(steps[: 1 if steps[0] == BALANCER else 2]) for steps in paths)
        for scope in [scope for scope in dict.fromkeys(scopes) if scope not in wanted]:
            self.tally.count(scope, self.tasks.clear(scope))

    # Health

    def _update_health(self, now: float) -> dict[Node, Health]:
        monitor, healths = self._monitor, {}
        if not monitor.observation:
            self.tally.waits.append("a health check")
        if monitor.trouble:
            self.tally.warnings.append(f"health is unknown, so nothing heals: {monitor.trouble}")
        for node in self.cluster.staying:
            if not node.is_up:
                continue
            if not (health := monitor.health(node)):
                self.tally.waits += [node.name] * (monitor.is_suspect(node) or bool(node.ordered))
            elif health.finding is Finding.WELL:
                node.is_proven, node.tried = True, ""
                self._serve(node, "it is well")
            elif health.finding is Finding.UNKNOWN:
                if (
                    node.stage == Stage.VERIFY
                    and now >= node.up_at + self._health_policy.grace + 10
                ):
                    self._serve(node, f"its health is unknown: {health.reason}")
            elif node.fallback:
                self._rollout.fail(node, health.reason)
                continue
            if health:
                healths[node] = health
        return healths

    def _serve(self, node: Node, reason: str) -> None:
        node.stage, node.is_disturbed, node.blocker = Stage.SERVE, False, None
        if node.status != "ACTIVE":
            node.status, node.reason = "ACTIVE", ""
            self._say(node, reason)

    def _is_in_service(self, node: Node) -> bool:
        member = self._members.get(node)
        has_joined = "loadbalance" not in self.cluster.policies or bool(member and member.is_done)
        return node.stage == Stage.SERVE and node.status == "ACTIVE" and has_joined

    # A node

    def _reconcile_node(self, node: Node, now: float) -> None:
        if node.is_up and self._lacks_a_part(node):
            node.rework(Stage.BUILD, "RECOVERING", "a part of it is gone, and is made again")
            self._say(node, node.reason)
        is_out = self._reconcile_member(node)
        stage = node.stage
        if stage == Stage.SERVE:
            self._sweep(node)
        elif stage == Stage.VERIFY:
            self.tally.waits += [f"{node.name}: its health check"] * (node.status != "ERROR")
        elif not is_out and (node.is_disturbed or node.status != "RECOVERING"):
            pass  # It leaves the pool first, unless its server is gone already.
        elif stage == Stage.LEAVE:
            self._remove(node, now)
        elif node.group in self._groups:
            self._build(node, now)

    def _sweep(self, node: Node) -> None:
        """It may remake a part, so it is waited for."""
        is_waiting = self.tasks.is_under_way(node.scope)
        if sweeps := self.tasks.sweeps(node.scope):
            task = self._work_on(node, (Stage.SERVE, sweeps), HARMLESS)
            is_waiting = not task.has_ended
            if task.is_done:
                self._note_addresses(node)
        self.tally.waits += [node.name] * is_waiting

    def _lacks_a_part(self, node: Node) -> bool:
        """A remedy or a sweep has found it gone, and has not managed to put it back."""
        phases = {entry.phase for entry in self.ledger.under(node.scope) if not entry.retired}
        is_lacking = not phases.isdisjoint((Phase.PLANNED, Phase.UNANSWERED))
        return is_lacking and not self.tasks.is_under_way(node.scope)

    def _note_addresses(self, node: Node) -> None:
        ports = (p for e in self._monitor.servers(node) for p in e.seen.get("port_details", []))
        node.addresses = [address for port in ports for address in port["fixed_ips"]]

    def _reconcile_member(self, node: Node) -> bool:
        """A node is in the pool only while it serves. True once all is tried to have it out."""
        scope, policy = node.member_scope, self.cluster.policy("loadbalance")
        time_limit = policy.get("lb_status_timeout", TIME_LIMIT)
        self._members.pop(node, None)
        if node.stage != Stage.SERVE or not policy:
            self.tally.count(scope, task := self.tasks.clear(scope, time_limit=time_limit))
            return task.has_ended
        if self._target and (fields := blueprints.member_fields(node, self._target)):
            if (entry := self.ledger.current(scope, Member.name)) and entry.proven:
                self.tasks.assume(scope, (entry.fields, 0))
            plan = partial(single_plan, scope, Member.name, fields)
            task = self.tasks.execute(
                scope, (fields, self.tasks.sweeps(scope)), plan, time_limit=time_limit
            )
            self.tally.count(scope, self._members.setdefault(node, task))
            if task.has_given_up and node.fallback:
                self._rollout.fail(node, task.reason, self.blockers_under(scope))
        elif self._target:
            self.tally.failures.append(f"{node.name} has no address for the load balancer")
        return False

    def _work_on(self, node: Node, goal: object, wish: RunOptions) -> Task:
        profile, time_limit = self.cluster.profiles[node.profile], TIME_LIMIT
        if node.stage == Stage.REMEDY:
            time_limit = max(self._health_policy.grace, REMEDY_TIME_LIMIT)
        elif profile["type"] == STACK and (minutes := profile["properties"].get("timeout")):
            time_limit = 60.0 * int(minutes)
        return self.tasks.execute(node.scope, goal, partial(self._plan, node), wish, time_limit)

    def _plan(self, node: Node) -> Plan:
        ledger, path, tags = self.ledger, f"{node.scope}/server", None
        if node.adopted:
            entry = ledger.current(path, "server") or ledger.claim(
                path, "server", "", {"id": node.adopted}, "a user has had it adopted"
            )
            tags = ledger.item(entry).marker.in_tags(None)
        group_id = self._groups.get(node.group, "")
        return blueprints.node_plan(self.owner, self.cluster, node, group_id, tags)

    def _build(self, node: Node, now: float) -> None:
        cluster, is_remedy = self.cluster, node.stage == Stage.REMEDY
        task = self._work_on(node, (node.stage, node.round), HARMLESS if is_remedy else ANYTHING)
        self.tally.count(node.name, task)
        if task.is_done or (is_remedy and task.has_ended):
            # Whether a remedy has worked is for a check to say: its failure may be Nova's own.
            self._mark_up(node, task, now)
        elif not task.failures or self.tasks.is_under_way(node.scope):
            pass
        elif node.fallback:
            self._rollout.fail(node, task.reason, self.blockers_under(node.scope))
        elif node.adopted and not self.ledger.with_id("server", node.adopted):
            rollout.switch(node, node.profile, "RECOVERING", f"server {node.adopted} is gone")
        elif node in cluster.outdated and not cluster.halted:
            rollout.switch(node, cluster.profile, node.status, "it gets the new profile")
        elif (node.status, node.reason) != ("ERROR", task.reason):
            node.status, node.reason, node.is_disturbed = "ERROR", task.reason, False
            self._say(node, f"{task.reason}; it is tried again, with back-off")

    def _mark_up(self, node: Node, task: Task, now: float) -> None:
        if task.is_done:
            self._note_addresses(node)
            node.outputs = task.plan.outputs()[0]
        else:
            self._say(node, f"{node.tried} has failed: {task.reason}")
        node.up_at, node.is_proven = now, False
        if node.fallback or node.tried:
            node.stage = Stage.VERIFY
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
            self.tally.waits.append(f"{node.name}: its {'hook' if node.token else 'grace period'}")
            return
        task = self.tasks.clear(node.scope, LETTING_GO if node.stays else ANYTHING)
        if self.tally.count(node.name, task):
            del self.cluster.nodes[node.name]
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

    # The record

    def store_step(self) -> None:
        self._store_cluster()
        if (verdict := self.tally.verdict) and not self._has_settled:
            self._has_settled = True
            journal.settle(self.context, self.owner, verdict, self.ledger.mask(self.tally.reason))

    def _store_cluster(self) -> None:
        owner, stored = self.owner, self.cluster.to_json()
        spec = owner.spec.details_as(ClusterSpec)
        if stored != spec.cluster:  # One change may call for another.
            self.step_at = 0
            self.tally.waits += ["the next step"] * (not self.tally.waits)
        secrets = sorted({*owner.spec.secrets, *self.ledger.secrets})
        status, reason = self._status(), self.ledger.mask(self.tally.reason)
        before = owner.status, owner.status_reason, spec.cluster, owner.spec.secrets
        if (status, reason, stored, secrets) == before:
            return
        is_news = status != owner.status or (
            self._monitor.trouble and reason != owner.status_reason
        )
        owner.status, owner.status_reason = Status(status), reason
        spec.cluster, owner.spec.secrets = stored, secrets
        if is_news:
            self.ledger.tell(None, reason)
        self.ledger.flush(conclude=True)

    def _status(self) -> str:
        cluster, tally, before = self.cluster, self.tally, self.owner.status
        tally.warnings[:0] = filter(None, [cluster.tripped])
        statuses = {node.status for node in cluster.nodes.values()}
        if tally.verdict is None and not self._monitor.trouble:
            if before in ("CREATING", "UPDATING", "RESIZING", "RECOVERING"):
                return before
            if doing := next(
                (word for each, word in _ACTIVITIES.items() if each in statuses), None
            ):
                return doing
            if not self._monitor.observation:
                return before
        active = sum(node.status == "ACTIVE" for node in cluster.counted)
        if active < min(cluster.size, max(cluster.min, 1)):
            return "ERROR"
        return "WARNING" if active < cluster.size or tally.reason else "ACTIVE"
