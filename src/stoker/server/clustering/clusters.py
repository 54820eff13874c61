"""Clusters: making, reading, changing and deleting them."""

from stoker.base.errors import Missing
from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.clusters import view
from stoker.hot.evaluate import dig
from stoker.operations.clustering import clusters, records
from stoker.operations.clustering.nodes import details
from stoker.operations.clustering.records import POLICY, ClusterRecord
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
from stoker.server.call import ApiRequest
from stoker.server.clustering import common, nodes, versions
from stoker.server.clustering.common import NAME, REQUIRED_NAME
from stoker.server.routes import READ, WRITE, Reply, Routes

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


def describe(record: ClusterRecord) -> Json:
    owner, cluster = record.owner, record.cluster
    updated_at = owner.updated_at if owner.revision > 1 else None
    return {
        "id": record.id,
        "name": record.name,
        "status": view.summary(owner)["status"],
        "status_reason": owner.status_reason,
        "desired_capacity": cluster.size,
        "min_size": cluster.min,
        "max_size": -1 if cluster.max is None else cluster.max,
        "nodes": [node.id for node in record.nodes],
        "policies": list(record.bindings),
        "metadata": cluster.metadata,
        "timeout": cluster.senlin.timeout,
        "config": cluster.senlin.config,
        "data": {},
        "dependents": {},
        "init_at": timestamp(owner.created_at),
        **common.profile_of(record),
        **common.provenance(owner.project_id, cluster.senlin.user, owner.created_at, updated_at),
    }


@routes.on("GET", "", READ, "clusters:index")
async def index(call: ApiRequest) -> Json:
    query = common.query_of(call, {"name": "title", "init_at": "created_at"}, "name", "status")
    everywhere = call.wants_all_projects("clusters:global_index")
    page = records.page_of_clusters(call.caller, *query, everywhere=everywhere)
    return {"clusters": list(map(describe, call.rows_of(page, lambda each: each.id)))}


@routes.on("GET", "/{key}", READ, "clusters:get")
async def show(call: ApiRequest, key: str) -> Json:
    return {"cluster": describe(records.cluster(call.caller, key, any_project=True))}


@routes.on("POST", "", WRITE, "clusters:create")
async def create(call: ApiRequest) -> Reply:
    done = await clusters.create(call.caller, common.wrapped(call, "cluster", _NEW))
    return common.accepted(call, done.action_id, {"cluster": describe(done.cluster)})


@routes.on("PATCH", "/{key}", WRITE, "clusters:update")
async def update(call: ApiRequest, key: str) -> Reply:
    given = common.wrapped(call, "cluster", {**_CHANGES, "profile_only": FLAG})
    if (versions.asked(call.headers) or versions.LATEST) < 6:
        given.pop("profile_only", None)
    done = await clusters.update(records.cluster(call.caller, key), given)
    return common.accepted(call, done.action_id, {"cluster": describe(done.cluster)})


@routes.on("DELETE", "/{key}", WRITE, "clusters:delete")
async def delete(call: ApiRequest, key: str) -> Reply:
    """It works from any status, so `force` has nothing to add."""
    return common.accepted(call, (await clusters.delete(call.caller, key)).action_id)


@routes.on("GET", "/{key}/attrs/{path}", READ, "clusters:collect")
async def collect(call: ApiRequest, key: str, path: str) -> Json:
    steps = [step for step in path.replace("[", ".").replace("]", "").split(".") if step != "$"]
    found = []
    for node in records.cluster(call.caller, key).nodes:
        shown = nodes.describe(node)
        if steps[:1] == ["details"]:
            shown["details"] = await details(node)
        if (value := dig(shown, steps, loosely=True)) != "":
            found.append({"id": node.id, "value": value})
    return {"cluster_attributes": found}


def _bindings(record: ClusterRecord) -> list[Json]:
    return [
        {
            "id": record.bindings[policy.id].id,
            "cluster_id": record.id,
            "cluster_name": record.name,
            "policy_id": policy.id,
            "policy_name": policy.name,
            "policy_type": policy.body["type"],
            "enabled": record.bindings[policy.id].enabled,
            "data": {},
        }
        for policy in record.caller.documents(POLICY)
        if policy.id in record.bindings
    ]


@routes.on("GET", "/{key}/policies", READ, "cluster_policies:index")
async def policies(call: ApiRequest, key: str) -> Json:
    rows = _bindings(records.cluster(call.caller, key))
    return {"cluster_policies": common.listed(call, rows, "enabled", "policy_name", "policy_type")}


@routes.on("GET", "/{key}/policies/{policy}", READ, "cluster_policies:get")
async def policy(call: ApiRequest, key: str, policy: str) -> Json:
    record, wanted = (
        records.cluster(call.caller, key),
        records.document(call.caller, POLICY, policy),
    )
    for binding in _bindings(record):
        if binding["policy_id"] == wanted.id:
            return {"cluster_policy": binding}
    raise Missing(f"policy {wanted.name!r} is not attached to cluster {record.name!r}")
