"""Checks the health of nodes. It changes nothing, and a failed read never counts as unhealthy."""

import asyncio
import hashlib
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from urllib.parse import quote

from stoker.base.errors import Forbidden
from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.cloud.errors import CloudError, Unreachable
from stoker.clusters.model import Cluster, Node, Stage
from stoker.drivers.base import Reading
from stoker.drivers.marker import Marker
from stoker.engine.model.ledger import Ledger
from stoker.engine.run.context import Context
from stoker.schema import limits
from stoker.services.nova.hosts import compute_services
from stoker.services.nova.server import Server
from stoker.services.nova.server_reading import TASK
from stoker.services.senlin.policies import BY_HOST, BY_STATUS, BY_URL, REBOOT
from stoker.store.records import Entry, Phase

USUAL_INTERVAL = 15.0


class Finding(StrEnum):
    """Worst first."""

    GONE = "gone"
    ILL = "ill"
    UNKNOWN = "unknown"
    WELL = "well"


@dataclass(frozen=True)
class Health:
    finding: Finding
    reason: str = ""
    servers: Sequence[Entry] = ()  # The servers that it is about.


WELL = Health(Finding.WELL)


@dataclass(frozen=True)
class HealthPolicy:
    """A health policy, or what holds without one: nodes are watched, and gone ones replaced."""

    interval: float = USUAL_INTERVAL
    grace: float = 300.0
    modes: Collection[str] = (BY_STATUS,)
    needs_all: bool = False
    poll: Json = field(default_factory=dict)
    heals: bool = False
    action: str = REBOOT
    reboot_type: str = "HARD"
    fences: bool = False

    @classmethod
    def of(cls, cluster: Cluster) -> "HealthPolicy":
        if not (policy := cluster.policy("health")):
            return cls()
        detection, (action,) = policy["detection"], policy["recovery"]["actions"]
        modes = {mode["type"]: mode["options"] for mode in detection["detection_modes"]}
        return cls(
            interval=detection["interval"],
            grace=detection["node_update_timeout"],
            modes=list(modes),
            needs_all=detection["recovery_conditional"] == "ALL_FAILED",
            poll=modes.get(BY_URL, {}),
            heals=True,
            action=action["name"],
            reboot_type=action["params"].get("type", "HARD"),
            fences=bool(policy["recovery"]["fencing"]),
        )

    @property
    def with_status(self) -> "HealthPolicy":
        """For a user's check, which counts a stopped server whatever the policy watches."""
        return self if self.needs_all else replace(self, modes={*self.modes, BY_STATUS})

    @property
    def needs_hosts(self) -> bool:
        return self.fences or BY_HOST in self.modes


@dataclass
class Observation:
    """One read of all of a cluster's servers."""

    at: float
    servers: dict[str, Reading]
    hosts: dict[str, Json] | None = None  # Compute services, by the `hostId` that servers show.
    host_trouble: str = ""
    listed: Sequence[Json] = ()  # Also those whose create has not been answered.

    def server(self, entry: Entry) -> Json:
        """As it is, or else as it last was."""
        found = self.servers.get(entry.cloud_id)
        return found if isinstance(found, dict) else entry.seen

    def host(self, entry: Entry) -> Json | None:
        return (self.hosts or {}).get(self.server(entry).get("hostId", ""))


def is_shut_off(server: Json) -> bool:
    return server.get("status") == "SHUTOFF"


def servers_among(entries: Iterable[Entry], *, unanswered: bool = False) -> list[Entry]:
    phases = (Phase.LIVE, Phase.UNANSWERED) if unanswered else (Phase.LIVE,)
    return [e for e in entries if e.kind == Server.name and e.phase in phases and not e.retired]


def pending_servers(ledger: Ledger, node: Node) -> list[Entry]:
    """The servers that a recovery is about to reboot, rebuild or delete, and has not yet."""
    if node.stage == Stage.REMEDY:
        servers = servers_among(ledger.under(node.scope))
        return [
            e for e in servers if node.remedies.get(e.path) not in (None, e.fields.get("remedy"))
        ]
    ids = node.replacing if node.pending else []
    return [entry for each in ids for entry in ledger.with_id(Server.name, each)]


async def read_hosts(context: Context) -> dict[str, Json]:
    services = await compute_services(context.admin or context.cloud)
    project = context.cloud.project_id
    return {
        hashlib.sha224((project + name).encode()).hexdigest(): service
        for name, service in services.items()
    }


async def observe(
    context: Context, marker: Marker, servers: Sequence[Entry], health_policy: HealthPolicy
) -> Observation:
    """One list, and a read by id of each server that is not in it. It raises if the list fails."""
    nova, at = Server(context.cloud, {}), context.cloud.clock.now()
    listed = await nova.listing(nova.owner_query(marker)) if servers else []
    ids = [entry.cloud_id for entry in servers if entry.cloud_id]
    observation = Observation(at, await nova.confirm(ids, listed), listed=listed)
    if health_policy.needs_hosts and servers:
        try:
            observation.hosts = await read_hosts(context)
        except CloudError as error:
            observation.host_trouble = f"the state of its host cannot be read: {error}"
    return observation


async def poll_url(cloud: Cloud, options: Json, node_name: str) -> Health:
    url = options["poll_url"].replace("{nodename}", quote(node_name, safe=""))
    for attempt in range(max(options["poll_url_retry_limit"], 1)):
        await asyncio.sleep(options["poll_url_retry_interval"] if attempt else 0)
        try:
            status, text = await cloud.web.visit(url, verify=options["poll_url_ssl_verify"])
        except Forbidden as error:
            return Health(Finding.UNKNOWN, f"its URL is not asked: {error}")
        except Unreachable as error:
            counts = options["poll_url_conn_error_as_unhealthy"]
            health = Health(Finding.ILL if counts else Finding.UNKNOWN, f"its URL gives {error}")
            continue
        try:
            with limits.briefly():
                if status < 400 and re.search(options.get("poll_url_healthy_response", ""), text):
                    return WELL
        except limits.Excess as excess:
            return Health(Finding.UNKNOWN, f"matching the healthy response {excess}")
        what = status if status >= 400 else "something other than the healthy response"
        health = Health(Finding.ILL, f"its URL answers {what}")
    return health


def _presence(entry: Entry, observation: Observation, is_overdue: bool) -> Health | None:
    """What holds whatever the policy says. None if the server is there and at rest."""
    name = f"server {entry.cloud_id}"
    if entry.cloud_id not in observation.servers:
        return Health(Finding.UNKNOWN, "it has not been checked yet")
    if isinstance(server := observation.servers[entry.cloud_id], CloudError):
        return Health(Finding.UNKNOWN, f"{name} cannot be read: {server}")
    if server is None:
        return Health(Finding.GONE, f"{name} is gone: Nova confirms that it was deleted", [entry])
    if server["status"] in ("DELETED", "SOFT_DELETED") or server.get(TASK) == "deleting":
        return Health(Finding.GONE, f"{name} is gone: Nova is deleting it", [entry])
    if (task := server.get(TASK)) and is_overdue:
        return Health(Finding.ILL, f"{name} is stuck in {task}", [entry])
    if task or server["status"] not in ("ACTIVE", "ERROR", "SHUTOFF"):
        # Someone has paused, shelved or moved it on purpose.
        return Health(Finding.UNKNOWN, f"{name} is {task or server['status']}")
    return None


def _by_status(entry: Entry, observation: Observation) -> Health:
    status = observation.server(entry)["status"]
    ill = Health(Finding.ILL, f"server {entry.cloud_id} is {status}", [entry])
    return WELL if status == "ACTIVE" else ill


def _by_host(entry: Entry, observation: Observation) -> Health:
    if observation.hosts is None:
        return Health(Finding.UNKNOWN, observation.host_trouble)
    if not (host := observation.host(entry)):
        return Health(Finding.UNKNOWN, "Nova does not list its host")
    if host["state"] == "up" and host["status"] == "enabled":
        return WELL
    state = "down" if host["state"] != "up" else "disabled"
    return Health(Finding.ILL, f"its host {host['host']} is {state}", [entry])


def worst(healths: Sequence[Health]) -> Health:
    finding = min((each.finding for each in healths), key=list(Finding).index, default=Finding.WELL)
    alike = [each for each in healths if each.finding is finding]
    reason = "; ".join(dict.fromkeys(each.reason for each in alike if each.reason))
    return Health(finding, reason, list(dict.fromkeys(p for each in alike for p in each.servers)))


def assess(
    node: Node,
    servers: Sequence[Entry],
    observation: Observation,
    answer: Health | None,
    health_policy: HealthPolicy,
) -> Health:
    """`answer` is that of the node's URL, if it has given one since it came up."""
    is_new = not node.is_proven and observation.at < node.up_at + health_policy.grace
    is_overdue = bool(node.tried) and not is_new and node.is_up
    if basic := [h for entry in servers if (h := _presence(entry, observation, is_overdue))]:
        return worst(basic)
    if node.is_stopped and all(observation.server(e)["status"] != "ERROR" for e in servers):
        if any(is_shut_off(observation.server(entry)) for entry in servers):
            return Health(Finding.UNKNOWN, "it was stopped on purpose")
    found = [
        worst([test(entry, observation) for entry in servers])
        for mode, test in ((BY_STATUS, _by_status), (BY_HOST, _by_host))
        if mode in health_policy.modes
    ]
    if BY_URL in health_policy.modes:
        if answer is None or (answer.finding is Finding.ILL and is_new):
            found.append(Health(Finding.UNKNOWN, "it is starting, and its URL is not healthy yet"))
        else:
            found.append(Health(answer.finding, answer.reason, servers))
    if health_policy.needs_all and any(each.finding is not Finding.ILL for each in found):
        return WELL if any(each.finding is Finding.WELL for each in found) else _unsure(found)
    return worst(found)


def _unsure(found: Sequence[Health]) -> Health:
    return worst([each for each in found if each.finding is Finding.UNKNOWN])
