"""A one-off health check of a cluster, for a user or for a plan. It changes nothing."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass

from stoker.cloud.errors import CloudError
from stoker.clusters import health, parts
from stoker.clusters.health import Finding, Health, HealthPolicy, Observation
from stoker.clusters.model import Cluster, Node, NodeStatus, scope_of
from stoker.clusters.parts import Fault
from stoker.drivers.base import STOPPED
from stoker.drivers.marker import Marker
from stoker.engine.model.ledger import Ledger
from stoker.engine.run.context import Context
from stoker.store.records import Entry, Owner


@dataclass(frozen=True)
class NodeCheck:
    node: Node
    of_server: Health
    faults: list[Fault]  # Of its other objects.
    unread: list[str]

    @property
    def health(self) -> Health:
        """Of the node as a whole."""
        faults = [Health(Finding.ILL, fault.reason) for fault in self.faults]
        unread = [Health(Finding.UNKNOWN, reason) for reason in self.unread]
        return health.worst([self.of_server, *faults, *unread])


@dataclass(frozen=True)
class ClusterCheck:
    owner: Owner
    nodes: list[NodeCheck]
    shared_faults: list[Fault]  # Of the load balancer and the server groups.

    @property
    def with_ill_servers(self) -> list[str]:
        return [each.node.name for each in self.nodes if each.of_server.finding is Finding.ILL]


def _stopped(ledger: Ledger, servers: list[Entry], observation: Observation) -> str:
    """The id of one of them that is stopped. Building a node leaves such a server as it is."""
    for entry in servers:
        marker = ledger.marker(entry.id, entry.attempt)
        unanswered = (each for each in observation.listed if Marker.on(each) == marker)
        server = observation.server(entry) if entry.cloud_id else next(unanswered, {})
        if health.is_shut_off(server) and STOPPED not in entry.fields:
            return str(server.get("id", entry.cloud_id))
    return ""


async def check(context: Context, owner: Owner) -> ClusterCheck:
    cluster, ledger = Cluster.of(owner), context.ledger(owner)
    policy = HealthPolicy.of(cluster).with_status
    pending = {node: health.pending_servers(ledger, node) for node in cluster.staying}
    servers = {n: pending[n] or health.servers_among(ledger.under(n.scope)) for n in pending}
    unfinished = {
        node: health.servers_among(ledger.under(node.scope), unanswered=True)
        for node in pending
        if not node.is_up
    }

    async def observe() -> Observation | CloudError:
        listed = [
            entry for entries in (*servers.values(), *unfinished.values()) for entry in entries
        ]
        listed = list(dict.fromkeys(listed))
        try:
            return await health.observe(context, ledger.marker(), listed, policy)
        except CloudError as error:
            return error

    observation, audit = await asyncio.gather(observe(), parts.audit(context, ledger))
    faults: dict[Node | None, list[Fault]] = defaultdict(list)
    unread: dict[Node | None, list[str]] = defaultdict(list)
    for fault in audit.faults:
        faults[cluster.node_of(fault.entry.path)].append(fault)
    for entry, reason in audit.unread.items():
        unread[cluster.node_of(entry.path)].append(reason)

    async def of_server(node: Node) -> Health:
        if isinstance(observation, CloudError):
            return Health(Finding.UNKNOWN, str(observation))
        if not (node.is_up or pending[node]):
            if not node.is_stopped and (stopped := _stopped(ledger, unfinished[node], observation)):
                return Health(Finding.ILL, f"server {stopped} is SHUTOFF", unfinished[node])
            finding = Finding.ILL if node.status == NodeStatus.ERROR else Finding.UNKNOWN
            return Health(finding, node.reason or "it is being created")
        # A missing port or volume explains a failing URL, and is no reason to touch the server.
        is_whole = all(scope_of(fault.entry.path) != node.scope for fault in faults[node])
        answer = None
        if policy.poll and is_whole:
            answer = await health.poll_url(context.cloud, policy.poll, node.name)
        return health.assess(node, servers[node], observation, answer, policy)

    found = zip(servers, await asyncio.gather(*map(of_server, servers)), strict=True)
    # The objects of a node that is being built are not expected to be in place.
    nodes = [NodeCheck(n, h, faults[n] if n.is_up else [], unread[n]) for n, h in found]
    return ClusterCheck(owner, nodes, faults[None])
