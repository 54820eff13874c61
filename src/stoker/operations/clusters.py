"""What a command can ask of a cluster. Each change is planned, reviewed, and then waited for."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.clusters import journal, operations, preview, server_operations, view
from stoker.clusters.check import ClusterCheck
from stoker.clusters.check import check as check_cluster
from stoker.clusters.controller import ClusterController
from stoker.clusters.draft import Draft, Edit, check_fit
from stoker.clusters.model import Cluster, ClusterStatus
from stoker.clusters.operations import CLUSTERS, drafted
from stoker.clusters.operations import read_profile as read_profile
from stoker.clusters.sizing import Adjustment as Adjustment
from stoker.engine.model.preview import Action, Change, Preview
from stoker.engine.owners import Review
from stoker.engine.preview.forecast import predict_delete
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result
from stoker.engine.submission import refuse_if_in_use, retry_if_stale
from stoker.hot.findings import TemplateError
from stoker.operations import projects
from stoker.operations.stacks import Overrides as Overrides
from stoker.operations.stacks import refuse_duplicate
from stoker.schema.properties import PropertyError
from stoker.services.senlin.document import SpecFile
from stoker.services.senlin.policies import POLICIES, role
from stoker.stacks import planner
from stoker.store import listing
from stoker.store.documents import Documents
from stoker.store.errors import JustDeleted, Stale
from stoker.store.paging import PageRequest
from stoker.store.records import Event, Owner
from stoker.store.specs import Goal, RunOptions
from stoker.store.store import Store


@dataclass(frozen=True)
class ClusterRequest:
    """All that `cluster apply` was given. A size that is None stays as it is."""

    name: str
    profile: SpecFile
    policies: Sequence[SpecFile] = ()
    size: int | None = None
    min: int | None = None
    max: int | None = None

    def __post_init__(self) -> None:
        planner.check_name(self.name, CLUSTERS.sort)
        roles: dict[str, SpecFile] = {}
        for policy in self.policies:
            place, name = policy.written.at("type"), role(policy.spec)
            if (first := roles.setdefault(name, policy)) is not policy:
                message = f"a cluster has one {name} policy, and {first.written.place.file} is one"
                raise TemplateError(place, message)
            try:
                check_fit(self.profile.spec, policy.spec)
            except PropertyError as error:
                raise TemplateError(place, str(error)) from None


@dataclass
class _Proposal:
    """An edit to the cluster as it was read, with all that is known of its effects."""

    owner: Owner
    status: ClusterStatus
    edit: Edit
    preview: Preview
    protected: dict[str, list[str]]  # By node. See `Node.protected`.
    health: ClusterCheck | None = None  # None to leave unhealthy nodes to a worker.


def _effects(context: Context, owner: Owner, edit: Edit) -> list[Change]:
    return preview.compare(Cluster.of(owner), drafted(context, owner, edit).cluster)


async def _carry_out(
    context: Context, propose: Callable[[], Awaitable[_Proposal]], review: Review
) -> Result:
    """Plan, have the plan reviewed, and do what it showed. A plan that lapses is made again."""
    reviewed: list[Preview] = []

    async def attempt() -> Owner:
        proposal = await propose()
        owner, shown = proposal.owner, proposal.preview
        effects = _effects(context, owner, proposal.edit)
        shown.changes[:0] = effects
        if proposal.health:
            after = drafted(context, owner, proposal.edit).cluster
            shown.changes += preview.predict_healing(context, proposal.health, after)
        if not (reviewed and reviewed[-1].has_same_effects(shown)):
            review(shown)
            reviewed.append(shown)
        return _submit(context, proposal, effects)

    return await ClusterController.control(context, await retry_if_stale(attempt))


def _submit(context: Context, proposal: _Proposal, shown: list[Change]) -> Owner:
    """A worker may have moved on since the plan, but not so that the edit would now do more."""
    owner, revision = proposal.owner, proposal.owner.revision

    def edit(draft: Draft) -> None:
        proposal.edit(draft)
        for node in draft.cluster.staying:
            node.protected = proposal.protected.get(node.name, node.protected)

    wiped = [c.path for c in proposal.preview.changes if c.loses_data and c.kind == preview.NODE]
    with context.store.write():
        if revision:
            context.store.refresh(owner)
            is_same = owner.revision == revision
            if not (is_same and set(_effects(context, owner, edit)) <= set(shown)):
                raise Stale(owner)
        names = [path.partition("/")[2] for path in wiped]
        return operations.submit(context, owner, proposal.status, edit, may_wipe=names)


def read_request(
    name: str, profile: str, policies: Sequence[str], *sizes: int | None
) -> ClusterRequest:
    return ClusterRequest(name, read_profile(profile), [POLICIES.read(f) for f in policies], *sizes)


async def apply(
    context: Context, request: ClusterRequest, review: Review, overrides: Overrides
) -> Result:
    async def propose() -> _Proposal:
        owner = CLUSTERS.bound(context, request.name) or CLUSTERS.new(context, request.name)
        if not overrides.take_over:
            await refuse_if_in_use(context, owner)
        if not owner.revision and request.size is None and request.min is None:
            raise BadInput("a new cluster needs --size")
        groups = [await operations.server_group(context, each.spec) for each in request.policies]

        def edit(draft: Draft) -> None:
            draft.cluster.policies = {}
            for policy, group in zip(request.policies, groups, strict=True):
                draft.attach(policy.spec, group)
            draft.set_profile(request.profile.spec)
            draft.resize(request.size, request.min, request.max)

        before, after = Cluster.of(owner), drafted(context, owner, edit).cluster
        named = await preview.check_names(
            context, owner, after, [request.profile, *request.policies]
        )
        if not overrides.allow_duplicate:
            refuse_duplicate(named)
        shown, protected = await preview.predict_objects(context, owner, before, after)
        shown.warnings = list(dict.fromkeys([*named.warnings, *shown.warnings]))
        status = ClusterStatus.UPDATING if owner.revision else ClusterStatus.CREATING
        return _Proposal(owner, status, edit, shown, protected, await check_cluster(context, owner))

    return await _carry_out(context, propose, review)


async def _resize(
    context: Context, name: str, edit: Edit, review: Review, *, heals: bool = True
) -> Result:
    async def propose() -> _Proposal:
        owner = CLUSTERS.existing(context, name)
        health = await check_cluster(context, owner) if heals else None
        return _Proposal(owner, ClusterStatus.RESIZING, edit, Preview(), {}, health)

    return await _carry_out(context, propose, review)


async def scale(
    context: Context,
    name: str,
    change: Adjustment | str | None,
    least: int | None,
    most: int | None,
    review: Review,
) -> Result:
    """`change` may be a scaling policy's event. With None, the size only keeps to its limits."""

    def edit(draft: Draft) -> None:
        draft.resize(draft.cluster.size, least, most)
        if isinstance(change, str):
            draft.scale(change)
        else:
            draft.resize(change.applied_to(draft.cluster) if change else None)

    return await _resize(context, name, edit, review)


def plan_resize(context: Context, owner: Owner, size: int) -> Preview:
    return Preview(_effects(context, owner, lambda draft: draft.resize(size)))


def submit_resize(context: Context, owner: Owner, size: int) -> Owner:
    """Leave it to a worker."""
    return operations.submit(context, owner, ClusterStatus.RESIZING, lambda d: d.resize(size))


async def add_node(context: Context, name: str, profile: Json | None, review: Review) -> Result:
    return await _resize(context, name, lambda draft: draft.add(profile=profile), review)


async def adopt_node(context: Context, name: str, server: str, review: Review) -> Result:
    server_id = await operations.adoptable(context, server)
    return await _resize(context, name, lambda draft: draft.add(server_id=server_id), review)


async def remove_nodes(
    context: Context, name: str, nodes: Sequence[str], review: Review, *, keep: bool
) -> Result:
    def edit(draft: Draft) -> None:
        for node in nodes:
            draft.remove(node, keep=keep)

    return await _resize(context, name, edit, review)


async def replace_node(
    context: Context, name: str, node: str, server: str | None, review: Review
) -> Result:
    server_id = await operations.adoptable(context, server) if server else ""
    return await _resize(context, name, lambda draft: draft.replace(node, server_id), review)


async def complete_hook(context: Context, name: str, node: str, review: Review) -> Result:
    return await _resize(context, name, lambda draft: draft.complete(node), review, heals=False)


async def recover(
    context: Context, name: str, nodes: Sequence[str], action: str | None, review: Review
) -> Result:
    """The nodes that are named, or else the unhealthy ones, however many those are."""

    async def propose() -> _Proposal:
        health = await check_cluster(context, owner := CLUSTERS.existing(context, name))

        def edit(draft: Draft) -> None:
            draft.recover(nodes or health.with_ill_servers, action, is_forced=bool(nodes))

        return _Proposal(owner, ClusterStatus.RECOVERING, edit, Preview(), {}, health)

    return await _carry_out(context, propose, review)


async def operate(
    context: Context, name: str, nodes: Sequence[str], operation: str, parameters: Json
) -> Result:
    owner = CLUSTERS.existing(context, name)
    owner = await server_operations.operate(context, owner, nodes, operation, parameters)
    return await ClusterController.control(context, owner)


async def check(context: Context, name: str) -> ClusterCheck:
    return await check_cluster(context, CLUSTERS.existing(context, name))


async def delete(context: Context, name: str, review: Review, *, force: bool) -> Result:
    if not (owner := CLUSTERS.bound(context, name)):
        return await CLUSTERS.delete(context, name, review)  # It says what became of it.
    # Only what was shown is forced, so then the list has to be whole.
    ledger = context.ledger(owner)
    shown = await predict_delete(context, ledger, (), force=force, wait_for_cloud=force)
    shown.changes += [
        Change(Action.DELETE, f"receivers/{each.name}", journal.RECEIVER, "", id=each.id)
        for each in Documents(context.store, journal.RECEIVER).all(about=owner.id)
    ]
    review(shown)
    try:
        operations.submit_delete(context, owner, RunOptions(Goal.ABSENT, forced=shown.forced))
    except JustDeleted:
        return CLUSTERS.deleted_meanwhile(context, owner)
    result = await operations.resume(context, owner)
    return await CLUSTERS.follow_delete(context, result, operations.resume)


def show(store: Store, name: str) -> tuple[Owner, Json]:
    owner = CLUSTERS.find(store, name)
    has_worker = store.locks.has_worker(owner.project_id)
    return owner, view.describe(owner, store.entries(owner.id)) | {"has_worker": has_worker}


def list_clusters(store: Store, project: str | None) -> list[Json]:
    return [view.summary(owner) for owner in projects.within(project, CLUSTERS.living(store))]


def events(store: Store, name: str) -> list[Event]:
    return store.events(CLUSTERS.find(store, name, deleted_too=True).id)


def news(store: Store, owner: Owner) -> list[Event]:
    """Of its latest events, those about the cluster or a whole node."""
    latest = listing.list_events(
        store, owner.id, PageRequest(1000, order=[("id", "desc")]), depth=1
    )
    return [each for each in reversed(latest.rows) if each.notice or not each.path]
