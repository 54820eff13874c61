"""Has a cluster's nodes checked when that is due, and keeps the latest results."""

from collections import Counter

from stoker.cloud.errors import CloudError
from stoker.clusters import health
from stoker.clusters.blueprints import TARGET
from stoker.clusters.health import Finding, Health, HealthPolicy, Observation
from stoker.clusters.model import BALANCER, Cluster, Node, Stage
from stoker.engine.controller.controller import Controller
from stoker.services.octavia.member import Member
from stoker.store.records import Entry

SECOND_LOOK = 1.0
SOON = 2.0
AFTER_AN_ERROR = 5.0


class Monitor:
    def __init__(
        self, controller: Controller, cluster: Cluster, health_policy: HealthPolicy
    ) -> None:
        self._controller = controller
        self._cluster = cluster
        self._health_policy = health_policy
        self._looked_at = self._audited_at = -1.0
        self._has_audited = False
        self._answers: dict[str, tuple[float, Health]] = {}  # By node, with when it was asked.
        self._strikes: Counter[str] = Counter()  # By node, the looks in a row that found it ill.
        self.observation: Observation | None = None
        self.trouble = ""  # Why the last look failed.

    def servers(self, node: Node) -> list[Entry]:
        return health.servers_among(self._controller.ledger.under(node.scope))

    @property
    def _watched(self) -> list[Node]:
        return [n for n in self._cluster.nodes.values() if n.is_up]

    def health(self, node: Node) -> Health | None:
        """None if there is no news since it was last worked on, or that has to be borne out."""
        found = self._assess(node)
        is_suspect = found and found.finding is Finding.ILL and self._strikes[node.name] < 2
        return None if is_suspect else found

    def is_suspect(self, node: Node) -> bool:
        return self._strikes[node.name] > 0

    def _assess(self, node: Node) -> Health | None:
        if not self.observation or self.observation.at < node.up_at:
            return None
        asked_at, answer = self._answers.get(node.name, (-1.0, None))
        answer = answer if asked_at >= node.up_at else None
        return health.assess(
            node, self.servers(node), self.observation, answer, self._health_policy
        )

    def keep(self) -> None:
        controller, interval, watched = (
            self._controller,
            self._health_policy.interval,
            self._watched,
        )
        now, pause = controller.clock.now(), interval
        if self.trouble:
            pause = min(pause, AFTER_AN_ERROR)
        elif 1 in self._strikes.values():
            pause = SECOND_LOOK
        elif any(node.stage == Stage.VERIFY for node in watched):
            pause = SOON
        if not controller.is_busy_with("look"):
            if now >= self._looked_at + pause:
                self._looked_at = now
                controller.spawn("look", self._look(watched))
            controller.step_at = min(controller.step_at, self._looked_at + pause)
        if now >= self._audited_at + interval and not controller.is_busy_with("audit"):
            if target := controller.ledger.current(TARGET, "record"):
                self._audited_at = now
                controller.spawn("audit", self._audit(target.fields.get("pool_id")))
        if controller.is_busy_with("audit") and not self._has_audited:
            controller.tally.waits.append("a look at the pool")
        for node in watched if self._health_policy.poll else ():
            due_at = self._answers.get(node.name, (-1.0,))[0]
            due_at += SOON if node.stage == Stage.VERIFY else interval
            if now >= due_at and not controller.is_busy_with(node.scope):
                controller.spawn(node.scope, self._poll(node.name))

    async def _look(self, nodes: list[Node]) -> None:
        context, ledger = self._controller.context, self._controller.ledger
        servers = [entry for node in nodes for entry in self.servers(node)]
        try:
            observation = await health.observe(
                context, ledger.marker(), servers, self._health_policy
            )
        except CloudError as error:  # What was seen before is too old to act on.
            self.observation, self.trouble = None, str(error)
            return
        self.observation, self.trouble = observation, ""
        for entry in servers:  # Fencing has to know where a server was, once it is gone.
            if (host := observation.server(entry).get("hostId")) != entry.seen.get("hostId"):
                if entry.id in ledger.entries:
                    entry.seen = entry.seen | {"hostId": host}
                    ledger.touch(entry)
        ill = (n for n in self._watched if (h := self._assess(n)) and h.finding is Finding.ILL)
        self._strikes = Counter({node.name: self._strikes[node.name] + 1 for node in ill})
        self._answers = {k: v for k, v in self._answers.items() if k in self._cluster.nodes}

    async def _poll(self, name: str) -> None:
        cloud = self._controller.context.cloud
        asked_at = cloud.clock.now()
        answer = await health.poll_url(cloud, self._health_policy.poll, name)
        self._answers[name] = asked_at, answer
        if answer.finding is Finding.ILL and not self._strikes[name]:
            self._looked_at = -1.0

    async def _audit(self, pool_id: str | None) -> None:
        """Have members put back that were taken out of the pool, and the pool if that is gone."""
        ledger, tasks = self._controller.ledger, self._controller.tasks
        members = {
            node.member_scope: entry.cloud_id
            for node in self._watched
            if (entry := ledger.current(node.member_scope, Member.name)) and entry.proven
        }
        try:
            listed = (
                await Member(self._controller.context.cloud, {}).under(pool_id) if pool_id else []
            )
        except CloudError:
            return
        finally:
            self._has_audited = True
        if listed is None:
            tasks.redo(BALANCER)
            return
        present = {member["id"] for member in listed}
        for scope, member_id in members.items():
            if member_id not in present:
                tasks.redo(scope)
