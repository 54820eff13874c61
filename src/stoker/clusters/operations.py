"""What can be done to a cluster. Commands and templates share these."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stoker.base.errors import BadInput, Conflict
from stoker.base.status import Status
from stoker.base.values import Json, Named
from stoker.cloud.errors import CloudError
from stoker.clusters import health, journal, sizing
from stoker.clusters import preview as forecast
from stoker.clusters.controller import ClusterController
from stoker.clusters.draft import Draft, check_fit
from stoker.clusters.health import Finding, Health, HealthPolicy
from stoker.clusters.model import Cluster, ClusterSpec, Node, Stage
from stoker.drivers.lookup import NotFound
from stoker.drivers.marker import Marker
from stoker.engine.controller.controller import never
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import Plan
from stoker.engine.owners import Owners, Review
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result
from stoker.hot.findings import TemplateError
from stoker.schema.properties import PropertyError
from stoker.services.nova.server import Server
from stoker.services.nova.server_group import ServerGroup
from stoker.services.senlin.document import Document
from stoker.services.senlin.policies import BY_STATUS, POLICIES, role
from stoker.services.senlin.profiles import PROFILES, STACK, gather_bundle
from stoker.stacks import planner
from stoker.store.records import Event, Owner
from stoker.store.specs import Goal, RunOptions

CLUSTERS = Owners("cluster")
Edit = Callable[[Draft], object]


def whole_profile(spec: Json, folder: Path | None) -> Json:
    """As it is stored: that of a stack holds its template's files."""
    if spec["type"] != STACK:
        return spec
    bundle = gather_bundle(spec, folder)
    if users := planner.validate(bundle, "node").stack.signal_users:
        raise BadInput(
            f"a node's stack can take no signals, but these need some: {', '.join(users)}"
        )
    return spec | {"bundle": bundle.to_json()}


def read_profile(file: str) -> Document:
    document = PROFILES.read(file)
    return replace(document, spec=whole_profile(document.spec, Path(file).parent))


@dataclass(frozen=True)
class Request:
    name: str
    profile: Document
    policies: Sequence[Document] = ()
    size: int | None = None
    min: int | None = None
    max: int | None = None

    def __post_init__(self) -> None:
        planner.check_name(self.name, CLUSTERS.sort)
        roles: dict[str, Document] = {}
        for policy in self.policies:
            place, name = policy.written.at("type"), role(policy.spec)
            if (first := roles.setdefault(name, policy)) is not policy:
                message = f"a cluster has one {name} policy, and {first.written.place.file} is one"
                raise TemplateError(place, message)
            try:
                check_fit(self.profile.spec, policy.spec)
            except PropertyError as error:
                raise TemplateError(place, str(error)) from None


async def server_group(context: Context, policy: Json) -> Json | None:
    """For an affinity policy: the user's own group of that name, or else the one to make."""
    if role(policy) != "affinity":
        return None
    wanted = POLICIES.fields(policy)["servergroup"]
    for group in await ServerGroup(context.cloud, {}).listing({}) if "name" in wanted else ():
        if wanted["name"] in (group["name"], group["id"]):
            if group["policy"] != wanted["policies"]:
                raise BadInput(f"server group {wanted['name']!r} has the policy {group['policy']}")
            return {"id": group["id"]}
    return {"name": wanted.get("name", "cluster"), "policy": wanted["policies"]}


def submit(context: Context, owner: Owner, status: str, edit: Edit, why: str = "") -> Owner:
    """Change the newest wish in one transaction, whoever holds the cluster."""

    def change(owner: Owner) -> Event:
        draft = _drafted(context, owner, edit)
        # First, while the spec still tells which profiles are new.
        owner.spec.secrets = sorted({*owner.spec.secrets, *draft.secrets})
        owner.spec.details = ClusterSpec(draft.cluster.to_json())
        owner.spec.options, owner.spec.command = RunOptions(Goal.PRESENT), None
        owner.status, owner.status_reason, owner.updated_at = Status(status), "", draft.now
        owner.authority = context.authority
        return Event(owner.id, draft.now, "", status, why, owner.id)

    if owner.revision:
        return context.store.edit(owner.id, change)
    context.store.submit(owner, change(owner))
    return owner


def submit_delete(context: Context, owner: Owner) -> Owner:
    runner.submit_removal(context, owner, RunOptions(Goal.ABSENT))
    return owner


def is_going(owner: Owner) -> bool:
    return owner.spec.options.is_removal


def _drafted(context: Context, owner: Owner, edit: Edit) -> Draft:
    if is_going(owner):
        raise Conflict(f"cluster {owner.name!r} is being deleted: finish that first")
    edit(draft := Draft(owner, context.cloud.clock.now()))
    draft.finish()
    return draft


async def act(
    context: Context, name: str, status: str, edit: Edit, review: Review, why: str = ""
) -> Result:
    owner = CLUSTERS.existing(context, name)
    review(forecast.compare(Cluster.of(owner), _drafted(context, owner, edit).cluster))
    return await ClusterController.control(context, submit(context, owner, status, edit, why))


async def apply(context: Context, request: Request, review: Review) -> Result:
    owner = CLUSTERS.bound(context, request.name) or CLUSTERS.new(context, request.name)
    if not owner.revision and request.size is None and request.min is None:
        raise BadInput("a new cluster needs --size")
    groups = [await server_group(context, policy.spec) for policy in request.policies]

    def edit(draft: Draft) -> None:
        draft.cluster.policies = {}
        for policy, group in zip(request.policies, groups, strict=True):
            draft.attach(policy.spec, group)
        draft.set_profile(request.profile.spec)
        draft.resize(request.size, request.min, request.max)

    before, after = Cluster.of(owner), _drafted(context, owner, edit).cluster
    preview, documents = forecast.compare(before, after), [request.profile, *request.policies]
    preview.warnings += await forecast.check_names(context, owner, after, documents)
    review(preview)
    status = "UPDATING" if owner.revision else "CREATING"
    return await ClusterController.control(context, submit(context, owner, status, edit))


def scaling(event: str, count: int | None = None) -> Edit:
    return lambda draft: draft.resize(sizing.scaled(draft.cluster, event, count, draft.now))


async def adoptable(context: Context, name: str) -> str:
    """The id of a server that is in our project and is no one's."""
    try:
        server_id = await context.directory(context.cloud).id_of(Named("server", name))
    except NotFound as error:
        raise BadInput(str(error)) from error
    nova = Server(context.cloud, {})
    if not (server := await nova.one(server_id)) or not nova.in_project(server):
        raise BadInput(f"this project has no server {name!r}")
    if marker := Marker.on(server):
        raise BadInput(
            f"server {name!r} belongs to a stack or cluster: its id starts {marker.owner[:8]}"
        )
    if server["status"] != "ACTIVE":
        raise BadInput(f"server {name!r} is {server['status']}, and only an ACTIVE one is adopted")
    return server_id


async def check(context: Context, name: str) -> tuple[Owner, dict[Node, Health]]:
    """How each node is now. It takes no lock, and changes nothing."""
    owner = CLUSTERS.existing(context, name)
    cluster, ledger = Cluster.of(owner), context.ledger(owner)
    health_policy = HealthPolicy.of(cluster)
    health_policy = (
        health_policy
        if health_policy.needs_all
        else replace(health_policy, modes={*health_policy.modes, BY_STATUS})
    )
    servers = {node: health.servers_among(ledger.under(node.scope)) for node in cluster.staying}
    try:
        listed = [entry for entries in servers.values() for entry in entries]
        observation = await health.observe(context, ledger.marker(), listed, health_policy)
    except CloudError as error:
        return owner, dict.fromkeys(servers, Health(Finding.UNKNOWN, str(error)))

    async def examine(node: Node) -> Health:
        if node.stage in (Stage.BUILD, Stage.REMEDY):
            finding = Finding.ILL if node.status == "ERROR" else Finding.UNKNOWN
            return Health(finding, node.reason or "it is being made")
        poll = health_policy.poll
        answer = await health.poll_url(context.cloud, poll, node.name) if poll else None
        return health.assess(node, servers[node], observation, answer, health_policy)

    return owner, dict(zip(servers, await asyncio.gather(*map(examine, servers)), strict=True))


async def recover(
    context: Context, name: str, nodes: Sequence[str], action: str | None, review: Review
) -> Result:
    """The nodes that are named, or else those that are ill. The breaker does not hold them back."""
    edit = recovery(nodes or await ill(context, name), action)
    return await act(context, name, "RECOVERING", edit, review)


async def ill(context: Context, name: str) -> list[str]:
    healths = (await check(context, name))[1]
    return [node.name for node, found in healths.items() if found.finding is Finding.ILL]


def recovery(nodes: Sequence[str], action: str | None = None) -> Edit:
    def edit(draft: Draft) -> None:
        for node in map(draft.node, nodes):
            if node.is_up:
                node.ordered, node.tried = action or HealthPolicy.of(draft.cluster).action, ""

    return edit


async def resume(context: Context, owner: Owner, *, forever: bool = False) -> Result:
    if is_going(owner):
        result = await runner.execute(context, owner, Plan())
        if result.verdict not in (Verdict.SUPERSEDED, Verdict.INTERRUPTED):
            journal.settle(context, owner, result.verdict, owner.status_reason)
        return result
    return await (
        ClusterController.control(context, owner, never)
        if forever
        else ClusterController.control(context, owner)
    )
