"""Blazar's routes for leases."""

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.leases.view import as_blazar_lease
from stoker.operations import leases
from stoker.schema.properties import MAPPING, REQUIRED, TEXT, Prop, Schema, checked
from stoker.server.call import ApiRequest
from stoker.server.routes import PUBLIC, READ, WRITE, Reply, Routes
from stoker.services.blazar.reservations import NEEDS, RESERVATION, check_type, terms_of, time

discovery, routes = Routes(), Routes("/v1")
_CHANGES: Schema = {
    "name": TEXT,
    **{name: time() for name in ("start_date", "end_date", "before_end_date")},
    "reservations": Prop(items=MAPPING),
}
_NEW: Schema = {
    **_CHANGES,
    "name": REQUIRED,
    "end_date": time(required=True),
    "reservations": Prop(items=MAPPING, required=True),
}


@discovery.on("GET", "", PUBLIC)
@discovery.on("GET", "/versions", PUBLIC)
@discovery.on("GET", "/v1", PUBLIC)
async def versions(call: ApiRequest) -> Reply:
    version = {"id": "v1.0", "status": "CURRENT", "min_version": "1.0", "max_version": "1.0"}
    return Reply(
        300, {"versions": [version | {"links": [{"rel": "self", "href": call.url("v1")}]}]}
    )


def _reservation(written: Json) -> Json:
    check_type(str(written.get("resource_type")))
    # Blazar's client also sends the fields of other types, with the text "None".
    given = {name: value for name, value in written.items() if value not in ("None", None)}
    return terms_of(checked(RESERVATION, given, strict=False))


@routes.on("GET", "/leases", READ, "blazar:leases:get")
async def index(call: ApiRequest) -> Json:
    page = call.page(leases.list_for(call.caller), lambda each: each.id)
    return {"leases": list(map(as_blazar_lease, page))}


@routes.on("POST", "/leases", WRITE, "blazar:leases:post")
async def create(call: ApiRequest) -> Reply:
    given = checked(_NEW, call.body, strict=False)
    if call.body.get("events") or not given["reservations"]:
        raise BadInput("a lease needs a reservation, and takes no events")
    given["reservations"] = list(map(_reservation, given["reservations"]))
    return Reply(201, {"lease": as_blazar_lease(await leases.create_for(call.caller, given))})


@routes.on("GET", "/leases/{key}", READ, "blazar:leases:get")
async def show(call: ApiRequest, key: str) -> Json:
    return {"lease": as_blazar_lease(leases.find_for(call.caller, key))}


@routes.on("PUT", "/leases/{key}", WRITE, "blazar:leases:put")
async def update(call: ApiRequest, key: str) -> Json:
    def fields_for(lease: leases.Lease) -> Json:
        given = checked(_CHANGES, call.body)
        current = {each["id"]: each for each in as_blazar_lease(lease)["reservations"]}
        for each in current.values():  # The flavor that it shows is the one that it makes.
            each["flavor_id"] = each.get("source_flavor")
        if changes := given.pop("reservations", None):
            for change in changes:
                if (own := str(change.get("id"))) not in current:
                    raise BadInput(f"the lease has no reservation {own!r}")
                current[own] |= change
            given["reservations"] = list(map(_reservation, current.values()))
        return given

    return {"lease": as_blazar_lease(await leases.change_for(call.caller, key, fields_for))}


@routes.on("DELETE", "/leases/{key}", WRITE, "blazar:leases:delete")
async def delete(call: ApiRequest, key: str) -> Reply:
    await leases.delete_for(call.caller, key)
    return Reply(204)


@routes.on("GET", "/plugins", READ, "blazar:plugins:get")
async def plugins(call: ApiRequest) -> Json:
    return {"plugins": [{"resource_type": name, "title": name} for name in NEEDS]}
