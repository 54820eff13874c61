"""The floating IPs that can be leased."""

from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.operations import lease_planning
from stoker.operations.lease_planning import Address
from stoker.schema.properties import REQUIRED, checked
from stoker.server.call import ApiRequest
from stoker.server.routes import ADMIN, READ, Reply, Routes

routes = Routes("/v1/floatingips")


def _describe(each: Address) -> Json:
    where = {"floating_network_id": each.network_id, "subnet_id": each.subnet_id}
    ages = {"created_at": timestamp(each.created_at), "updated_at": None}
    return {"id": each.id, "floating_ip_address": each.address, "reservable": True} | where | ages


@routes.on("GET", "", READ, "blazar:floatingips:get")
async def index(call: ApiRequest) -> Json:
    page = call.page(lease_planning.list_addresses(call.caller.store), lambda each: each.id)
    return {"floatingips": list(map(_describe, page))}


@routes.on("POST", "", ADMIN, "blazar:floatingips:post")
async def create(call: ApiRequest) -> Reply:
    names = ("floating_network_id", "floating_ip_address")
    given = checked(dict.fromkeys(names, REQUIRED), call.body, strict=False)
    context = call.caller.request_context()
    made = await lease_planning.enrol_address(context, *(given[name] for name in names))
    return Reply(201, {"floatingip": _describe(made)})


@routes.on("GET", "/{key}", READ, "blazar:floatingips:get")
async def show(call: ApiRequest, key: str) -> Json:
    return {"floatingip": _describe(lease_planning.find_address(call.caller.store, key))}


@routes.on("DELETE", "/{key}", ADMIN, "blazar:floatingips:delete")
async def delete(call: ApiRequest, key: str) -> Reply:
    lease_planning.withdraw_address(call.caller.request_context(), key)
    return Reply(204)
