"""Clusters: making, reading, changing and deleting them."""

from dataclasses import replace

from stoker.base.errors import Missing
from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.clusters import operations, view
from stoker.clusters.draft import Draft
from stoker.clusters.operations import CLUSTERS
from stoker.hot.evaluate import dig
from stoker.schema.properties import (
    FLAG,
    MAPPING,
    REQUIRED,
    TEXT,
    Prop,
    Schema,
    at_least,
    text_mapping,
)
from stoker.server.call import Call
from stoker.server.clustering import lookup, nodes, versions
from stoker.server.clustering.lookup import (
    NAME,
    PLAIN_NAME,
    POLICY,
    PROFILE,
    RECEIVER,
    REQUIRED_NAME,
    Held,
)
from stoker.server.routes import READ, WRITE, Reply, Routes
from stoker.store.documents import Documents

routes = Routes("/v1/clusters")
_CHANGES: Schema = {
    "name": NAME,
    "profile_id": TEXT,
    "metadata": Prop(text_mapping),
    "timeout": at_least(0),
    "config": MAPPING,
}
_NEW: Schema = {
    **_CHANGES,
    "name": REQUIRED_NAME,
    "profile_id": REQUIRED,
    "desired_capacity": at_least(0),
    "min_size": at_least(0),
    "max_size": at_least(-1),
}


def describe(held: Held) -> Json:
    owner, cluster = held.owner, held.cluster
    updated_at = owner.updated_at if owner.revision > 1 else None
    return {
        "id": held.id,
        "name": held.name,
        "status": view.summary(owner)["status"],
        "status_reason": owner.status_reason,
        "desired_capacity": cluster.size,
        "min_size": cluster.min,
        "max_size": -1 if cluster.max is None else cluster.max,
        "nodes": [member.id for member in held.members],
        "policies": list(held.bindings),
        "metadata": cluster.metadata,
        "timeout": cluster.senlin.get("timeout"),
        "config": cluster.senlin.get("config", {}),
        "data": {},
        "dependents": {},
        "init_at": timestamp(owner.created_at),
        **held.profile(),
        **lookup.provenance(
            owner.project_id, cluster.senlin.get("user"), owner.created_at, updated_at
        ),
    }


@routes.on("GET", "", READ)
async def index(call: Call) -> Json:
    rows = list(map(describe, lookup.clusters(call)))
    return {"clusters": lookup.listed(call, rows, "name", "status")}


@routes.on("GET", "/{key}", READ)
async def show(call: Call, key: str) -> Json:
    return {"cluster": describe(lookup.cluster(call, key))}


async def _wish(call: Call, held: Held, said: Json, status: str, action: str) -> Reply:
    context, profile = await call.context(), None
    if "profile_id" in said:
        profile = lookup.referred_document(call, PROFILE, said["profile_id"])
        spec = await nodes.usable(context, held.owner, profile)

    def edit(draft: Draft) -> None:
        cluster = draft.cluster
        cluster.senlin |= {k: said[k] for k in ("name", "timeout", "config") if k in said}
        cluster.senlin.setdefault("user", call.author.user_id)
        cluster.metadata = said.get("metadata", cluster.metadata)
        if profile:
            nodes.check_same_type(cluster, spec)
            for node in cluster.nodes.values():
                nodes.remember_profile(cluster, node)
                node.has_own_profile = said.get("profile_only", False)
            draft.set_profile(spec)
            cluster.senlin.setdefault("profiles", {})[cluster.profile] = profile.id
            for node in cluster.nodes.values():
                if not node.has_own_profile:
                    node.senlin.get("profiles", {}).pop(cluster.profile, None)
        draft.resize(*map(said.get, ("desired_capacity", "min_size", "max_size")))

    with call.store.write():
        owner = operations.submit(context, held.owner, status, edit)
        shown = {"cluster": describe(replace(held, owner=owner))}
        return lookup.accepted(call, context, owner, action, body=shown)


@routes.on("POST", "", WRITE)
async def create(call: Call) -> Reply:
    said = lookup.wrapped(call, "cluster", _NEW)
    call.check_owner_room(CLUSTERS.sort)
    held = Held(call, owner := CLUSTERS.new(call.glance(), said["name"]))
    # Senlin takes any name, and any number of times. The commands need one of its own.
    if not PLAIN_NAME.fullmatch(owner.name) or CLUSTERS.bound(call.glance(), owner.name):
        owner.name = f"cluster-{owner.id[:13]}"
    return await _wish(call, held, said, "CREATING", "CLUSTER_CREATE")


@routes.on("PATCH", "/{key}", WRITE)
async def update(call: Call, key: str) -> Reply:
    said = lookup.wrapped(call, "cluster", {**_CHANGES, "profile_only": FLAG})
    if (versions.asked(call.headers) or versions.LATEST) < 6:
        said.pop("profile_only", None)
    return await _wish(call, lookup.cluster(call, key), said, "UPDATING", "CLUSTER_UPDATE")


@routes.on("DELETE", "/{key}", WRITE)
async def delete(call: Call, key: str) -> Reply:
    """From any status, so `force` has nothing to add."""
    context, held = await call.context(), lookup.cluster(call, key)
    with call.store.write():
        Documents(call.store, RECEIVER).remove(about=held.id)
        return lookup.accepted(
            call, context, operations.submit_delete(context, held.owner), "CLUSTER_DELETE"
        )


@routes.on("GET", "/{key}/attrs/{path}", READ)
async def collect(call: Call, key: str, path: str) -> Json:
    steps = [step for step in path.replace("[", ".").replace("]", "").split(".") if step != "$"]
    found = []
    for member in lookup.cluster(call, key).members:
        shown = nodes.describe(member)
        if steps[:1] == ["details"]:
            shown["details"] = await nodes.details(member)
        if (value := dig(shown, steps, loosely=True)) != "":
            found.append({"id": member.id, "value": value})
    return {"cluster_attributes": found}


def _bindings(held: Held) -> list[Json]:
    return [
        {
            "id": held.bindings[policy.id]["id"],
            "cluster_id": held.id,
            "cluster_name": held.name,
            "policy_id": policy.id,
            "policy_name": policy.name,
            "policy_type": policy.body["type"],
            "enabled": held.bindings[policy.id]["enabled"],
            "data": {},
        }
        for policy in held.call.documents(POLICY)
        if policy.id in held.bindings
    ]


@routes.on("GET", "/{key}/policies", READ)
async def policies(call: Call, key: str) -> Json:
    rows = _bindings(lookup.cluster(call, key))
    return {"cluster_policies": lookup.listed(call, rows, "enabled", "policy_name", "policy_type")}


@routes.on("GET", "/{key}/policies/{policy}", READ)
async def policy(call: Call, key: str, policy: str) -> Json:
    held, wanted = lookup.cluster(call, key), lookup.document(call, POLICY, policy)
    for binding in _bindings(held):
        if binding["policy_id"] == wanted.id:
            return {"cluster_policy": binding}
    raise Missing(f"policy {wanted.name!r} is not attached to cluster {held.name!r}")
