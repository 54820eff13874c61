"""Creates, changes and deletes clusters, and attaches their policies."""

from enum import StrEnum

from stoker.base.errors import BadInput, Conflict
from stoker.base.values import Json
from stoker.clusters import journal, operations, preview
from stoker.clusters.draft import Draft
from stoker.clusters.model import PLAIN_NAME, ClusterStatus, PolicyBinding
from stoker.clusters.operations import CLUSTERS
from stoker.operations.caller import Caller
from stoker.operations.clustering import actions, nodes, records, specs
from stoker.operations.clustering.actions import Accepted
from stoker.operations.clustering.records import POLICY, PROFILE, ClusterRecord
from stoker.services.senlin.policies import role


class BindingChange(StrEnum):
    ATTACH = "CLUSTER_ATTACH_POLICY"
    DETACH = "CLUSTER_DETACH_POLICY"
    UPDATE = "CLUSTER_UPDATE_POLICY"


async def create(caller: Caller, given: Json) -> Accepted:
    caller.check_owner_room(CLUSTERS.sort)
    owner = CLUSTERS.new(caller.request_context(), given["name"])
    return await _set(ClusterRecord(caller, owner), given, ClusterStatus.CREATING, "CLUSTER_CREATE")


async def update(record: ClusterRecord, given: Json) -> Accepted:
    return await _set(record, given, ClusterStatus.UPDATING, "CLUSTER_UPDATE")


async def _set(record: ClusterRecord, given: Json, status: ClusterStatus, action: str) -> Accepted:
    caller, owner, profile = record.caller, record.owner, None
    context = await caller.work_context()
    if "profile_id" in given:
        profile = records.referred_document(caller, PROFILE, given["profile_id"])
        spec = await specs.usable_profile(context, owner, profile)
    # Senlin takes any name, and any number of times. The commands need a plain and unique one.
    if not owner.revision and (
        not PLAIN_NAME.fullmatch(owner.name) or CLUSTERS.bound(context, owner.name)
    ):
        owner.name = f"cluster-{owner.id[:13]}"

    def edit(draft: Draft) -> None:
        cluster, labels = draft.cluster, draft.cluster.senlin
        for key in given.keys() & {"name", "timeout", "config"}:
            setattr(labels, key, given[key])
        labels.user = labels.user or caller.user_id
        cluster.metadata = given.get("metadata", cluster.metadata)
        if profile:
            specs.require_stored(caller, profile)
            specs.check_same_type(cluster, spec)
            for node in cluster.nodes.values():
                nodes.remember_profile(cluster, node)
                node.has_own_profile = given.get("profile_only", False)
            draft.set_profile(spec)
            labels.profiles[cluster.profile] = profile.id
            for node in cluster.nodes.values():
                if not node.has_own_profile:
                    node.senlin.profiles.pop(cluster.profile, None)
        draft.resize(*map(given.get, ("desired_capacity", "min_size", "max_size")))

    return actions.submit(context, record, status, edit, action)


async def delete(caller: Caller, key: str) -> Accepted:
    record = records.cluster(caller, key, any_project=True)
    context = await caller.removal_context(record.owner)
    with caller.store.write():
        record = records.cluster(caller, record.owner.id, any_project=True)  # It may have gone.
        operations.submit_delete(context, record.owner)
        return actions.begin(context, record, "CLUSTER_DELETE")


async def bind(
    record: ClusterRecord, change: BindingChange, key: str, *, enabled: bool
) -> Accepted:
    caller, context = record.caller, await record.caller.work_context()
    policy = records.referred_document(caller, POLICY, key)
    parsed, stays = specs.parse(policy), change is not BindingChange.DETACH
    name, group = role(parsed.spec), None
    keeps_balancer = name == "loadbalance" and change is not BindingChange.ATTACH
    if stays and enabled:
        group = await operations.server_group(context, parsed.spec)
        (trial := Draft(record.owner, caller.clock.now())).attach(parsed.spec, group)
        await preview.check_names(context, record.owner, trial.cluster, [parsed])

    def edit(draft: Draft) -> None:
        cluster, bindings = draft.cluster, ClusterRecord(caller, draft.owner).bindings
        specs.require_stored(caller, policy)
        old = bindings.pop(policy.id, None)
        if not old and change is not BindingChange.ATTACH:
            raise BadInput(f"policy {policy.name!r} is not attached to cluster {record.name!r}")
        before = (
            cluster.policies.pop(name, None) if old and (old.enabled or keeps_balancer) else None
        )
        if stays:
            if name in (*cluster.policies, *(each.role for each in bindings.values())):
                raise Conflict(f"cluster {record.name!r} has a {name} policy already")
            binding_id = old.id if old else caller.clock.new_id()
            bindings[policy.id] = PolicyBinding(binding_id, name, enabled)
        if stays and enabled:
            draft.attach(parsed.spec, group)
        elif stays and keeps_balancer and before:
            cluster.policies[name] = before
        cluster.senlin.policies = bindings

    return actions.submit(context, record, ClusterStatus.UPDATING, edit, change.value)


async def complete_hook(record: ClusterRecord, token: str) -> Accepted:
    """The token is what a hook was sent. The id of an action stands for all that are waiting."""
    context = await record.caller.standing_context(record.owner)
    is_action = record.caller.documents(journal.ACTION, id=token, about=record.id)

    def edit(draft: Draft) -> None:
        waiting = [node.name for node in draft.cluster.nodes.values() if node.token]
        for name in waiting if is_action else [token]:
            draft.complete(name)

    return actions.submit(
        context, record, ClusterStatus.RESIZING, edit, "CLUSTER_COMPLETE_LIFECYCLE"
    )
