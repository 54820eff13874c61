"""Hosts, their allocations and their properties."""

from collections import defaultdict
from collections.abc import Sequence

from stoker.base.values import Json
from stoker.leases.view import as_blazar_host, blazar_span
from stoker.operations import hosts
from stoker.operations.leases import Host
from stoker.schema import coerce
from stoker.schema.properties import FLAG, REQUIRED, Prop, checked, text_mapping
from stoker.server.call import ApiRequest
from stoker.server.routes import ADMIN, READ, Reply, Routes

routes = Routes("/v1/os-hosts")


def _describe(host: Host) -> Json:
    shown = as_blazar_host(host)
    return dict(shown.pop("extra_capability")) | shown


def _allocations(call: ApiRequest, some: Sequence[Host]) -> list[Json]:
    by_host = defaultdict(list)
    for booking in hosts.bookings(call.caller.store, some):
        ids = {"lease_id": booking.lease_id, "reservation_id": booking.reservation_id}
        if all(call.query.get(name, own) == own for name, own in ids.items()):
            by_host[booking.host_id].append(
                {"id": booking.reservation_id, "lease_id": booking.lease_id} | blazar_span(booking)
            )
    return [{"resource_id": str(host.id), "reservations": by_host[host.id]} for host in some]


def _page(call: ApiRequest) -> Sequence[Host]:
    return call.page(hosts.list_hosts(call.caller.store), lambda host: str(host.id))


@routes.on("GET", "", ADMIN, "blazar:oshosts:get")
async def index(call: ApiRequest) -> Json:
    return {"hosts": list(map(_describe, _page(call)))}


@routes.on("POST", "", ADMIN, "blazar:oshosts:post")
async def create(call: ApiRequest) -> Reply:
    name = checked({"name": REQUIRED}, call.body, strict=False)["name"]
    properties = text_mapping({key: value for key, value in call.body.items() if key != "name"})
    return Reply(201, {"host": _describe(await hosts.add_for(call.caller, name, properties))})


@routes.on("GET", "/allocations", ADMIN, "blazar:oshosts:get_allocations")
async def allocations(call: ApiRequest) -> Json:
    return {"allocations": _allocations(call, _page(call))}


@routes.on("GET", "/properties", READ, "blazar:oshosts:get_resource_properties")
async def properties(call: ApiRequest) -> Json:
    asked = call.options({"all": FLAG, "detail": FLAG})
    found = hosts.properties_for(call.caller, private_too=asked.get("all", False))
    brief = [{"property": each["property"]} for each in found]
    return {"resource_properties": found if asked.get("detail") else brief}


@routes.on("PATCH", "/properties/{name}", ADMIN, "blazar:oshosts:update_resource_properties")
async def set_visibility(call: ApiRequest, name: str) -> Json:
    is_private = checked({"private": Prop(coerce.boolean, required=True)}, call.body)["private"]
    hosts.set_private(call.caller, name, is_private=is_private)
    return {"resource_property": {"property_name": name, "private": is_private}}


@routes.on("GET", "/{key}", ADMIN, "blazar:oshosts:get")
async def show(call: ApiRequest, key: str) -> Json:
    return {"host": _describe(hosts.find(call.caller.store, key))}


@routes.on("GET", "/{key}/allocation", ADMIN, "blazar:oshosts:get_allocations")
async def allocation(call: ApiRequest, key: str) -> Json:
    return {"allocation": _allocations(call, [hosts.find(call.caller.store, key)])[0]}


@routes.on("PUT", "/{key}", ADMIN, "blazar:oshosts:put")
async def update(call: ApiRequest, key: str) -> Json:
    """A null takes a property off."""
    unset = [name for name, value in call.body.items() if value is None]
    given = text_mapping({name: value for name, value in call.body.items() if name not in unset})
    return {"host": _describe(hosts.change(call.caller.request_context(), key, given, unset))}


@routes.on("DELETE", "/{key}", ADMIN, "blazar:oshosts:delete")
async def delete(call: ApiRequest, key: str) -> Reply:
    await hosts.remove_for(call.caller, key)
    return Reply(204)
