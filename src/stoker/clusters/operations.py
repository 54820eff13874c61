"""Stores a cluster's desired state, and works on it. Operations and stacks share these."""

from dataclasses import replace
from pathlib import Path

from stoker.base.errors import BadInput, Conflict
from stoker.base.status import Status
from stoker.base.values import Json, Named
from stoker.clusters import journal
from stoker.clusters.controller import ClusterController
from stoker.clusters.draft import Draft, Edit
from stoker.clusters.model import ClusterSpec, ClusterStatus
from stoker.drivers.lookup import NotFound
from stoker.drivers.marker import Marker
from stoker.engine.controller.controller import never
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import Plan
from stoker.engine.owners import Owners
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result
from stoker.services.nova.server import Server
from stoker.services.nova.server_group import ServerGroup
from stoker.services.senlin.document import SpecFile
from stoker.services.senlin.policies import POLICIES, role
from stoker.services.senlin.profiles import PROFILES, STACK, gather_bundle
from stoker.stacks import planner
from stoker.store.records import Event, Owner
from stoker.store.specs import Goal, RunOptions

CLUSTERS = Owners("cluster")


def whole_profile(spec: Json, folder: Path | None) -> Json:
    """The profile as it is stored: a stack's profile includes its template's files."""
    if spec["type"] != STACK:
        return spec
    bundle = gather_bundle(spec, folder)
    if users := planner.validate(bundle, "node").stack.signal_users:
        raise BadInput(
            f"a node's stack can take no signals, but these need some: {', '.join(users)}"
        )
    return spec | {"bundle": bundle.to_json()}


def read_profile(file: str) -> SpecFile:
    document = PROFILES.read(file)
    return replace(document, spec=whole_profile(document.spec, Path(file).parent))


async def server_group(context: Context, policy: Json) -> Json | None:
    """For an affinity policy: the user's own group of that name, or else the one to make."""
    if role(policy) != "affinity":
        return None
    terms = POLICIES.fields(policy)["servergroup"]
    listed = await ServerGroup(context.cloud, {}).listing({}) if "name" in terms else []
    found = [group for group in listed if group["id"] == terms["name"]]
    found = found or [group for group in listed if group["name"] == terms["name"]]
    if len(found) > 1:
        raise BadInput(f"more than one server group is called {terms['name']!r}: give its id")
    if found and found[0]["policy"] != terms["policies"]:
        raise BadInput(f"server group {terms['name']!r} has the policy {found[0]['policy']}")
    own = {"name": terms.get("name", "cluster"), "policy": terms["policies"]}
    return {"id": found[0]["id"]} if found else own


def submit(
    context: Context,
    owner: Owner,
    status: ClusterStatus,
    edit: Edit,
    why: str = "",
    may_wipe: list[str] | None = None,
) -> Owner:
    """Edit the newest desired state in one transaction, whoever is at work on the cluster."""

    def change(owner: Owner) -> Event:
        draft = drafted(context, owner, edit)
        # This comes first, while the spec still tells which profiles are new.
        owner.spec.secrets = sorted({*owner.spec.secrets, *draft.secrets})
        owner.spec.details = ClusterSpec(draft.cluster.to_json(), may_wipe)
        owner.spec.options, owner.spec.command = RunOptions(Goal.PRESENT), context.claim_command()
        owner.status, owner.status_reason, owner.updated_at = Status(status), "", draft.now
        owner.authority = context.authority
        owner.title, owner.size = draft.cluster.title(owner.name), draft.size
        return Event(owner.id, draft.now, "", owner.status, why, owner.id)

    if owner.revision:
        return context.store.edit(owner.id, change)
    context.store.submit(owner, change(owner))
    return owner


def submit_delete(context: Context, owner: Owner, options: RunOptions | None = None) -> Owner:
    """Every way to delete a cluster comes through here, so that none leaves its receivers."""
    with context.store.write():
        runner.submit_removal(context, owner, options or RunOptions(Goal.ABSENT))
        journal.close(context.store, owner, context.cloud.clock.now())
    return owner


def is_going(owner: Owner) -> bool:
    return owner.spec.options.is_removal


def drafted(context: Context, owner: Owner, edit: Edit) -> Draft:
    if is_going(owner):
        raise Conflict(f"cluster {owner.name!r} is being deleted: finish that first")
    edit(draft := Draft(owner, context.cloud.clock.now()))
    draft.finish()
    return draft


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
        other = context.ledger(CLUSTERS.new(context, "")).owner_of(marker)
        whose = f"{other.sort} {other.name!r}" if other else "a stack or cluster of another state"
        raise BadInput(f"server {name!r} belongs to {whose}")
    if server["status"] != "ACTIVE":
        raise BadInput(f"server {name!r} is {server['status']}, and only an ACTIVE one is adopted")
    return server_id


async def resume(context: Context, owner: Owner, *, forever: bool = False) -> Result:
    if is_going(owner):
        result = await runner.execute(context, owner, Plan())
        if result.verdict not in (Verdict.SUPERSEDED, Verdict.INTERRUPTED):
            now = context.cloud.clock.now()
            journal.settle(context.store, owner, result.verdict, owner.status_reason, now)
        return result
    return await (
        ClusterController.control(context, owner, never)
        if forever
        else ClusterController.control(context, owner)
    )
