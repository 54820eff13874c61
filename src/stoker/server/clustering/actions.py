"""What can be asked of a cluster by its `actions` and `ops`."""

from collections.abc import Awaitable, Callable
from functools import partial

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.clusters import orders
from stoker.operations.clustering import actions, clusters, nodes, records
from stoker.operations.clustering.actions import Accepted
from stoker.operations.clustering.clusters import BindingChange
from stoker.operations.clustering.records import ClusterRecord
from stoker.schema.properties import FLAG, MAPPING, REQUIRED, TEXT, Prop, checked, text_mapping
from stoker.server.call import ApiRequest
from stoker.server.clustering import common
from stoker.server.clustering.nodes import chosen_operation, describe
from stoker.server.routes import WRITE, Reply, Routes
from stoker.services.senlin.policies import SCALE_IN, SCALE_OUT

routes = Routes("/v1/clusters/{key}")
_NODES = Prop(items=TEXT, required=True)


async def _order(action: str, record: ClusterRecord, given: Json) -> Accepted:
    return await actions.order(record, action, given)


async def _add_nodes(record: ClusterRecord, given: Json) -> Accepted:
    return await nodes.add_to(record, checked({"nodes": _NODES}, given)["nodes"])


async def _del_nodes(record: ClusterRecord, given: Json) -> Accepted:
    given = checked({"nodes": _NODES, "destroy_after_deletion": FLAG}, given)
    destroy = given.get("destroy_after_deletion", False)
    return await nodes.remove_from(record, given["nodes"], destroy=destroy)


async def _replace_nodes(record: ClusterRecord, given: Json) -> Accepted:
    pairs = checked({"nodes": Prop(text_mapping, required=True)}, given)["nodes"]
    return await nodes.replace_in(record, pairs)


async def _bind(change: BindingChange, record: ClusterRecord, given: Json) -> Accepted:
    given = checked({"policy_id": REQUIRED, "enabled": FLAG}, given)
    return await clusters.bind(
        record, change, given["policy_id"], enabled=given.get("enabled", True)
    )


async def _complete(record: ClusterRecord, given: Json) -> Accepted:
    token = checked({"lifecycle_action_token": REQUIRED}, given)["lifecycle_action_token"]
    return await clusters.complete_hook(record, token)


_ACTIONS: dict[str, Callable[[ClusterRecord, Json], Awaitable[Accepted]]] = {
    "scale_in": partial(_order, SCALE_IN),
    "scale_out": partial(_order, SCALE_OUT),
    "resize": partial(_order, orders.RESIZE),
    "check": partial(_order, orders.CHECK),
    "recover": partial(_order, orders.RECOVER),
    "add_nodes": _add_nodes,
    "del_nodes": _del_nodes,
    "replace_nodes": _replace_nodes,
    "policy_attach": partial(_bind, BindingChange.ATTACH),
    "policy_detach": partial(_bind, BindingChange.DETACH),
    "policy_update": partial(_bind, BindingChange.UPDATE),
    "complete_lifecycle": _complete,
}


@routes.on("POST", "/actions", WRITE, "clusters:action")
async def act(call: ApiRequest, key: str) -> Reply:
    record, (word, given) = records.cluster(call.caller, key), common.chosen(call, _ACTIONS)
    return common.accepted(call, (await _ACTIONS[word](record, given)).action_id)


@routes.on("POST", "/ops", WRITE, "clusters:operation")
async def operate(call: ApiRequest, key: str) -> Reply:
    record, (word, given) = records.cluster(call.caller, key), chosen_operation(call)
    given = checked({"filters": MAPPING, "params": MAPPING}, given)
    wanted = given.get("filters", {})
    if unknown := wanted.keys() - {"id", "name", "role", "status", "index", "profile_id"}:
        raise BadInput(f"nodes cannot be filtered by {', '.join(sorted(unknown))}")
    found = [
        each
        for each in record.nodes
        if all(str(describe(each)[name]) == str(value) for name, value in wanted.items())
    ]
    if not found:
        raise BadInput("no node matches the filters")
    done = await nodes.operate(found, word, given.get("params"), as_cluster=True)
    return common.accepted(call, done.action_id)
