"""Creates, adopts, changes and deletes nodes, and moves them between clusters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from stoker.base.errors import BadInput, Conflict
from stoker.base.values import Json, present
from stoker.clusters import moves, operations, orders, server_operations
from stoker.clusters.draft import Draft, Edit
from stoker.clusters.model import (
    MOST_NODES,
    PLAIN_NAME,
    Cluster,
    ClusterStatus,
    Node,
    NodeLabels,
    NodeStatus,
    Stage,
    key_of,
)
from stoker.clusters.operations import CLUSTERS
from stoker.clusters.orders import no_change
from stoker.engine.run.context import Context
from stoker.operations.caller import Caller
from stoker.operations.clustering import actions, records, specs
from stoker.operations.clustering.actions import Accepted
from stoker.operations.clustering.records import PROFILE, ClusterRecord, NodeRecord
from stoker.schema.properties import Schema, checked, one_of
from stoker.services.nova.server import Server
from stoker.services.senlin.profiles import SERVER
from stoker.store.documents import Document

OPERATIONS: dict[str, Schema] = {"reboot": {"type": one_of("SOFT", "HARD")}, "rebuild": {}}
OPERATIONS |= server_operations.PARAMETERS


async def details(record: NodeRecord) -> Json:
    """What Nova says of its server now."""
    caller, server_id = record.parent.caller, record.server_id
    found = await Server(caller.request_context().cloud, {}).one(server_id) if server_id else None
    outputs = {"outputs": record.node.outputs} if record.node.outputs else {}
    shown = {key: value for key, value in (found or {}).items() if key != "links"} | outputs
    return caller.masked(shown, record.parent.owner.spec.secrets)


def remember_profile(known_in: Cluster, node: Node) -> None:
    """Keep the id of the node's profile, for when its cluster or its cluster's profile changes."""
    known = records.profile_ids(known_in, node)
    node.senlin.profiles = {key: each for key, each in known.items() if key == node.profile}


def _new_lone(caller: Caller, context: Context) -> ClusterRecord:
    caller.check_owner_room(CLUSTERS.sort)
    owner = CLUSTERS.new(context, "")
    owner.name = f"node-{owner.id}"
    return ClusterRecord(caller, owner)


def _set_labels(node: Node, given: Json) -> None:
    for key in given.keys() & {"name", "role", "tainted"}:
        setattr(node.senlin, key, given[key])
    node.metadata = given.get("metadata", node.metadata)


def _add(
    context: Context, parent: ClusterRecord, given: Json, profile: Document, server_id: str = ""
) -> tuple[Accepted, NodeRecord]:
    caller, spec, added = parent.caller, specs.parse(profile).spec, list[Node]()

    def edit(draft: Draft) -> None:
        cluster, name = draft.cluster, given["name"]
        specs.require_stored(caller, profile)
        specs.check_same_type(cluster, spec)
        if not cluster.profile:
            cluster.senlin.lone = True
            draft.set_profile(spec)
        is_usable = PLAIN_NAME.fullmatch(name) and name not in cluster.nodes
        own = spec if key_of(spec) != cluster.profile else None
        added.append(node := draft.add(name if is_usable else "", own, server_id))
        node.senlin = NodeLabels(user=caller.user_id, profiles={key_of(spec): profile.id})
        _set_labels(node, given)

    status = ClusterStatus.RESIZING if parent.owner.revision else ClusterStatus.CREATING
    with caller.store.write():
        operations.submit(context, parent.owner, status, edit)
        accepted = actions.begin(context, parent, "NODE_CREATE", added[0].id(parent.id))
    return accepted, NodeRecord(accepted.cluster, added[0])


async def create(caller: Caller, given: Json) -> tuple[Accepted, NodeRecord]:
    context = await caller.work_context()
    profile = records.referred_document(caller, PROFILE, given["profile_id"])
    if "cluster_id" in given:
        parent = records.referred_cluster(caller, given["cluster_id"])
    else:
        parent = _new_lone(caller, context)
    await specs.usable_profile(context, parent.owner, profile)
    return _add(context, parent, given, profile)


async def preview_adoption(caller: Caller, identity: str, overrides: Json) -> tuple[Json, Json]:
    """The server, and a profile that would make one like it."""
    context = caller.request_context()
    server_id = await operations.adoptable(context, identity)
    if not (server := await Server(context.cloud, {}).one(server_id)):
        raise Conflict(f"server {server_id} has just been deleted")
    properties = {
        "flavor": server["flavor"].get("original_name") or server["flavor"].get("id"),
        "image": (server.get("image") or {}).get("id"),
        "key_name": server.get("key_name"),
        "metadata": server.get("metadata") or None,
        "networks": [{"network": name} for name in server.get("addresses", {})] or None,
    }
    return server, {"type": SERVER, "version": "1.0", "properties": present(properties) | overrides}


async def adopt(caller: Caller, given: Json) -> NodeRecord:
    server, spec = await preview_adoption(caller, given["identity"], given.get("overrides", {}))
    context, given = await caller.work_context(), {"name": server["name"]} | given
    with caller.store.write():
        if any(each.node.adopted == server["id"] for each in records.nodes(caller)):
            raise Conflict(f"server {server['id']} is a node already")
        profile = specs.create(caller, PROFILE, f"prof-{given['name']}", spec, {})
        return _add(context, _new_lone(caller, context), given, profile, server["id"])[1]


async def update(record: NodeRecord, given: Json) -> tuple[Accepted, NodeRecord]:
    parent, caller, profile = record.parent, record.parent.caller, None
    context = await caller.work_context()
    if "profile_id" in given:
        profile = records.referred_document(caller, PROFILE, given["profile_id"])
        spec = await specs.usable_profile(context, parent.owner, profile)

    def edit(draft: Draft) -> None:
        cluster, node = draft.cluster, draft.node(record.id)
        if node.stage == Stage.LEAVE:
            raise Conflict(f"node {record.name!r} is being deleted")
        metadata = node.metadata
        _set_labels(node, given)
        if profile:
            specs.require_stored(caller, profile)
            specs.check_same_type(cluster, spec)
            node.has_own_profile = key_of(spec) != cluster.profile
            node.senlin.profiles = {key_of(spec): profile.id}
        if profile and key_of(spec) != node.profile:
            draft.set_own_profile(node, spec)
        elif node.metadata != metadata and node.is_up:
            node.rework(Stage.BUILD, NodeStatus.UPDATING, "it has new metadata", keeps_data=True)

    done = actions.submit(context, parent, ClusterStatus.UPDATING, edit, "NODE_UPDATE", record.id)
    return done, NodeRecord(done.cluster, done.cluster.cluster.nodes[record.node.name])


def _submit_removal(context: Context, record: NodeRecord) -> None:
    def edit(draft: Draft) -> None:
        draft.remove(record.id)
        draft.node(record.id).stays = False

    operations.submit(context, record.parent.owner, ClusterStatus.RESIZING, edit)


async def delete(caller: Caller, key: str) -> Accepted:
    context = await caller.work_context()
    with caller.store.write():
        if (record := records.node(caller, key)).parent.is_lone:
            operations.submit_delete(context, record.parent.owner)
        else:
            _submit_removal(context, record)
        return actions.begin(context, record.parent, "NODE_DELETE", record.id)


async def _submit_for(
    parent: ClusterRecord, status: ClusterStatus, edit: Edit, action: str, target: str
) -> Accepted:
    context = await parent.caller.standing_context(parent.owner)
    return actions.submit(context, parent, status, edit, action, target)


async def check(record: NodeRecord) -> Accepted:
    status = ClusterStatus.CHECKING
    return await _submit_for(record.parent, status, orders.no_change, "NODE_CHECK", record.id)


async def recover(record: NodeRecord, action: str | None) -> Accepted:
    def edit(draft: Draft) -> None:
        draft.recover([record.id], action, is_forced=True)

    status = ClusterStatus.RECOVERING
    return await _submit_for(record.parent, status, edit, "NODE_RECOVER", record.id)


async def operate(
    chosen: Sequence[NodeRecord], operation: str, given: Json | None, *, as_cluster: bool
) -> Accepted:
    """On nodes of one cluster. A reboot and a rebuild are recoveries."""
    action = ("CLUSTER_OPERATION", "") if as_cluster else ("NODE_OPERATION", chosen[0].id)
    if operation in server_operations.PARAMETERS:
        parent, ids = chosen[0].parent, [each.id for each in chosen]
        # These are done within the request, so with the caller's own rights.
        parent.caller.require_writable(parent.owner)
        standing = await parent.caller.standing_context(parent.owner)
        own = replace(standing, cloud=parent.caller.request_context().cloud)
        await server_operations.operate(own, parent.owner, ids, operation, given)
        return actions.submit(standing, parent, ClusterStatus.CHECKING, no_change, *action)
    reboot_type = checked(OPERATIONS[operation], given).get("type", "")

    def edit(draft: Draft) -> None:
        for node in (draft.node(each.id) for each in chosen):
            if not node.is_up or draft.cluster.profiles[node.profile]["type"] != SERVER:
                raise Conflict(f"node {node.name!r} is {node.status}, or is no server")
            draft.recover([node.name], operation.upper(), is_forced=True)
            node.reboot_type = reboot_type

    return await _submit_for(chosen[0].parent, ClusterStatus.RECOVERING, edit, *action)


# Moves


def _named(caller: Caller, keys: Sequence[str], within: ClusterRecord | None) -> list[NodeRecord]:
    """Nodes of that cluster, or with None nodes that are in no cluster."""
    among = records.nodes(caller)
    found = [records.referred("node", key, among) for key in keys]
    if not found or len({each.id for each in found}) < len(found):
        raise BadInput("it needs at least one node, and none twice")
    for each in found:
        if within and each.parent.id != within.id:
            raise BadInput(f"node {each.name!r} is not in cluster {within.name!r}")
        if not (within or each.parent.is_lone):
            raise BadInput(f"node {each.name!r} is in cluster {each.parent.name!r} already")
    return found


def _move(context: Context, record: NodeRecord, target: ClusterRecord | None) -> None:
    """With None, out of its cluster."""
    source, name = record.parent, record.node.name

    def label(draft: Draft) -> None:
        draft.cluster.senlin.lone = not target
        remember_profile(source.cluster, draft.cluster.nodes[name])

    moves.move(
        context, name, source.owner, (target or _new_lone(source.caller, context)).owner, label
    )
    if source.is_lone:
        operations.submit_delete(context, source.read_again().owner)


async def add_to(cluster: ClusterRecord, keys: Sequence[str]) -> Accepted:
    context = await cluster.caller.work_context()
    with context.store.write():
        for each in _named(cluster.caller, keys, None):
            _move(context, each, cluster)
        return actions.begin(context, cluster, "CLUSTER_ADD_NODES")


async def remove_from(cluster: ClusterRecord, keys: Sequence[str], *, destroy: bool) -> Accepted:
    context = await cluster.caller.work_context()
    with context.store.write():
        for each in _named(cluster.caller, keys, cluster):
            if destroy:
                _submit_removal(context, each)
            else:
                _move(context, each, None)
        return actions.begin(context, cluster, "CLUSTER_DEL_NODES")


async def replace_in(cluster: ClusterRecord, pairs: Mapping[str, str]) -> Accepted:
    caller, context = cluster.caller, await cluster.caller.work_context()

    def limit_to(most: int) -> None:
        status = ClusterStatus.RESIZING
        operations.submit(context, cluster.owner, status, lambda d: d.resize(None, most=most))

    with context.store.write():
        most = cluster.read_again().cluster.max
        limit_to(MOST_NODES)  # It passes its maximum only within this transaction.
        old, new = _named(caller, list(pairs), cluster), _named(caller, list(pairs.values()), None)
        for each in new:
            _move(context, each, cluster)
        for each in old:
            _move(context, each, None)
        limit_to(-1 if most is None else most)
        return actions.begin(context, cluster, "CLUSTER_REPLACE_NODES")
