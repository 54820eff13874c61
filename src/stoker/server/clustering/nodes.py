"""Nodes, in a cluster or alone."""

from collections.abc import Sequence
from typing import Any

from stoker.base.errors import BadInput, Conflict
from stoker.base.times import timestamp
from stoker.base.values import Json, present
from stoker.clusters import operations, orders, preview, rollout
from stoker.clusters.draft import Draft
from stoker.clusters.health import servers_among
from stoker.clusters.model import Cluster, Node, Stage, key_of
from stoker.clusters.operations import CLUSTERS, Edit
from stoker.engine.run.context import Context
from stoker.schema.properties import (
    FLAG,
    MAPPING,
    REQUIRED,
    TEXT,
    Prop,
    Schema,
    checked,
    one_of,
    text_mapping,
)
from stoker.server.call import Call
from stoker.server.clustering import lookup, specs
from stoker.server.clustering.catalogue import OPERATIONS
from stoker.server.clustering.lookup import NAME, PROFILE, REQUIRED_NAME, Held, Member
from stoker.server.routes import READ, WRITE, Reply, Routes, unbuilt
from stoker.services.nova.server import Server
from stoker.services.senlin.profiles import SERVER
from stoker.store.documents import Document
from stoker.store.records import Owner

routes = Routes("/v1/nodes")
_OWN: Schema = {"name": NAME, "role": NAME, "metadata": Prop(text_mapping)}
_NEW: Schema = {**_OWN, "name": REQUIRED_NAME, "profile_id": REQUIRED, "cluster_id": TEXT}
_CHANGES: Schema = {**_OWN, "profile_id": TEXT, "tainted": FLAG}
_ADOPTION: Schema = {
    **_OWN,
    "identity": REQUIRED,
    "type": one_of(f"{SERVER}-1.0", required=True),
    "overrides": MAPPING,
    "snapshot": FLAG,
}
_UNBUILT = (
    *("change_password", "pause", "unpause", "suspend", "resume", "lock", "unlock", "start"),
    *("stop", "rescue", "unrescue", "evacuate", "migrate", "snapshot", "abandon"),
)


def _server_id(member: Member) -> str | None:
    servers = servers_among(member.held.entries.get(member.node.scope, []))
    return servers[0].cloud_id if servers else None


def describe(member: Member) -> Json:
    held, node = member.held, member.node
    user = node.senlin.get("user", held.cluster.senlin.get("user"))
    return {
        "id": member.id,
        "name": member.name,
        "cluster_id": "" if held.is_lone else held.id,
        "index": -1 if held.is_lone else node.index,
        "physical_id": _server_id(member),
        "status": "DELETING" if operations.is_going(held.owner) else node.status,
        "status_reason": node.reason,
        "role": node.senlin.get("role", ""),
        "tainted": node.senlin.get("tainted", False),
        "metadata": node.metadata,
        "data": {},
        "dependents": {},
        "init_at": timestamp(node.created_at),
        **held.profile(node),
        **lookup.provenance(held.owner.project_id, user, node.created_at, node.up_at or None),
    }


async def details(member: Member) -> Json:
    """What Nova says of its server now."""
    call, server_id = member.held.call, _server_id(member)
    found = await Server(call.glance().cloud, {}).one(server_id) if server_id else None
    outputs = {"outputs": member.node.outputs} if member.node.outputs else {}
    shown = {key: value for key, value in (found or {}).items() if key != "links"} | outputs
    return call.discreet(shown, member.held.owner.spec.secrets)


# Profiles


async def usable(context: Context, owner: Owner, profile: Document) -> Json:
    """Its spec, once the cloud is known to have all that this names."""
    parsed, trial = specs.spec_of(profile), Cluster()
    trial.profile = trial.add_profile(parsed.spec)
    await preview.check_names(context, owner, trial, [parsed])
    return parsed.spec


def check_same_type(cluster: Cluster, spec: Json) -> None:
    if cluster.profile and (has := cluster.profiles[cluster.profile]["type"]) != spec["type"]:
        raise BadInput(f"the profile's type is {spec['type']}, where it has to be {has}")


def remember_profile(known_in: Cluster, node: Node) -> None:
    """So that it goes by the same id when its cluster, or its cluster's profile, is another."""
    known = lookup.profile_ids(known_in, node)
    node.senlin["profiles"] = {key: each for key, each in known.items() if key == node.profile}


# Making one


def new_lone(call: Call, context: Context) -> Owner:
    call.check_owner_room(CLUSTERS.sort)
    owner = CLUSTERS.new(context, "")
    owner.name = f"node-{owner.id}"
    return owner


def _note(node: Node, said: Json) -> None:
    node.senlin |= {key: said[key] for key in ("name", "role", "tainted") if key in said}
    node.metadata = said.get("metadata", node.metadata)


def _add(
    call: Call, context: Context, owner: Owner, said: Json, profile: Document, server_id: str = ""
) -> Reply:
    spec, added = specs.spec_of(profile).spec, list[str]()

    def edit(draft: Draft) -> None:
        cluster, name = draft.cluster, said["name"]
        check_same_type(cluster, spec)
        if not cluster.profile:
            cluster.senlin["lone"] = True
            draft.set_profile(spec)
        is_plain = lookup.PLAIN_NAME.fullmatch(name)
        own = spec if key_of(spec) != cluster.profile else None
        node = draft.add(name if is_plain and name not in cluster.nodes else "", own, server_id)
        node.senlin = {"user": call.author.user_id, "profiles": {key_of(spec): profile.id}}
        _note(node, said)
        added.append(node.name)

    with call.store.write():
        status = "RESIZING" if owner.revision else "CREATING"
        held = Held(call, operations.submit(context, owner, status, edit))
        member = Member(held, held.cluster.nodes[added[0]])
        body = {"node": describe(member)}
        return lookup.accepted(call, context, held.owner, "NODE_CREATE", member.id, body)


@routes.on("POST", "", WRITE)
async def create(call: Call) -> Reply:
    said, context = lookup.wrapped(call, "node", _NEW), await call.context()
    profile = lookup.referred_document(call, PROFILE, said["profile_id"])
    if "cluster_id" in said:
        owner = lookup.referred("cluster", said["cluster_id"], lookup.clusters(call)).owner
    else:
        owner = new_lone(call, context)
    await usable(context, owner, profile)
    return _add(call, context, owner, said, profile)


async def _adoption(call: Call) -> tuple[Json, Json, Json]:
    """What is asked, the server, and a profile that would make its like."""
    said, context = checked(_ADOPTION, call.body), call.glance()
    if said.get("snapshot"):
        raise unbuilt("a snapshot at adoption")
    server_id = await operations.adoptable(context, said["identity"])
    if not (server := await Server(context.cloud, {}).one(server_id)):
        raise Conflict(f"server {server_id} has just been deleted")
    properties = {
        "flavor": server["flavor"].get("original_name") or server["flavor"].get("id"),
        "image": (server.get("image") or {}).get("id"),
        "key_name": server.get("key_name"),
        "metadata": server.get("metadata") or None,
        "networks": [{"network": name} for name in server.get("addresses", {})] or None,
    }
    spec = {"type": SERVER, "version": "1.0"}
    return said, server, spec | {"properties": present(properties) | said.get("overrides", {})}


@routes.on("POST", "/adopt-preview", WRITE)
async def preview_adoption(call: Call) -> Json:
    return {"node_profile": {"node_preview": (await _adoption(call))[2]}}


@routes.on("POST", "/adopt", WRITE)
async def adopt(call: Call) -> Json:
    (said, server, spec), context = await _adoption(call), await call.context()
    said.setdefault("name", server["name"])
    with call.store.write():
        if any(member.node.adopted == server["id"] for member in lookup.members(call)):
            raise Conflict(f"server {server['id']} is a node already")
        profile = specs.add_profile(call, f"prof-{said['name']}", spec)
        return dict(_add(call, context, new_lone(call, context), said, profile, server["id"]).body)


# The rest


def _find(call: Call, key: str) -> Member:
    return lookup.pick("node", key, lookup.members(call))


@routes.on("GET", "", READ)
async def index(call: Call) -> Json:
    members = lookup.members(call)
    if key := call.query.get("cluster_id"):
        members = lookup.referred("cluster", key, lookup.clusters(call)).members
    rows = list(map(describe, members))
    return {"nodes": lookup.listed(call, rows, "name", "status", applied=["cluster_id"])}


@routes.on("GET", "/{key}", READ)
async def show(call: Call, key: str) -> Json:
    shown = describe(member := _find(call, key))
    if call.options({"show_details": FLAG}).get("show_details"):
        shown["details"] = await details(member)
    return {"node": shown}


@routes.on("PATCH", "/{key}", WRITE)
async def update(call: Call, key: str) -> Reply:
    said, member = lookup.wrapped(call, "node", _CHANGES), _find(call, key)
    context, profile = await call.context(), None
    if "profile_id" in said:
        profile = lookup.referred_document(call, PROFILE, said["profile_id"])
        spec = await usable(context, member.held.owner, profile)

    def edit(draft: Draft) -> None:
        cluster, node = draft.cluster, draft.node(member.id)
        if node.stage == Stage.LEAVE:
            raise Conflict(f"node {member.name!r} is being deleted")
        _note(node, said)
        if profile:
            check_same_type(cluster, spec)
            node.has_own_profile = key_of(spec) != cluster.profile
            node.senlin["profiles"] = {key_of(spec): profile.id}
        if profile and key_of(spec) != node.profile:
            rollout.switch(node, cluster.add_profile(spec), "UPDATING", "it has a new profile")
        elif node.metadata != member.node.metadata and node.is_up:
            node.rework(Stage.BUILD, "UPDATING", "it has new metadata")

    with call.store.write():
        held = Held(call, operations.submit(context, member.held.owner, "UPDATING", edit))
        body = {"node": describe(Member(held, held.cluster.nodes[member.node.name]))}
        return lookup.accepted(call, context, held.owner, "NODE_UPDATE", member.id, body)


def removal(member: Member) -> Edit:
    def edit(draft: Draft) -> None:
        draft.remove(member.id)
        draft.node(member.id).stays = False

    return edit


@routes.on("DELETE", "/{key}", WRITE)
async def delete(call: Call, key: str) -> Reply:
    context, member = await call.context(), _find(call, key)
    with call.store.write():
        if member.held.is_lone:
            owner = operations.submit_delete(context, member.held.owner)
        else:
            owner = operations.submit(context, member.held.owner, "RESIZING", removal(member))
        return lookup.accepted(call, context, owner, "NODE_DELETE", member.id)


@routes.on("POST", "/{key}/actions", WRITE)
async def act(call: Call, key: str) -> Reply:
    member, (word, given) = _find(call, key), lookup.chosen(call, ("check", "recover"))
    context, owner = await call.context(), member.held.owner
    status, edit = await orders.prepare(context, owner, orders.CHECK, {})
    if word == "recover":
        action = checked(orders.PARAMETERS[orders.RECOVER], given, strict=False).get("operation")
        status, edit = "RECOVERING", operations.recovery([member.id], action)
    return lookup.order(call, context, owner, status, edit, f"NODE_{word.upper()}", member.id)


def chosen_operation(call: Call) -> tuple[str, Json]:
    for word in call.body.keys() & _UNBUILT:
        raise unbuilt(f"the operation {word}: ask Nova")
    return lookup.chosen(call, OPERATIONS)


def operation(members: Sequence[Member], word: str, given: Any) -> Edit:
    said = checked(OPERATIONS[word], given)

    def edit(draft: Draft) -> None:
        for node in (draft.node(member.id) for member in members):
            if not node.is_up or draft.cluster.profiles[node.profile]["type"] != SERVER:
                raise Conflict(f"node {node.name!r} is {node.status}, or is no server")
            node.ordered, node.tried, node.reboot_type = word.upper(), "", said.get("type", "")

    return edit


@routes.on("POST", "/{key}/ops", WRITE)
async def operate(call: Call, key: str) -> Reply:
    member = _find(call, key)
    edit, context = operation([member], *chosen_operation(call)), await call.context()
    owner = member.held.owner
    return lookup.order(call, context, owner, "RECOVERING", edit, "NODE_OPERATION", member.id)
