"""Leases. They store no authority: the operator's starts and ends them."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from stoker.base.errors import BadInput, Conflict, Missing
from stoker.base.values import Json
from stoker.engine.model.outcome import Verdict
from stoker.engine.run.context import Context
from stoker.leases import operations
from stoker.leases.site import WaitResult
from stoker.leases.view import as_blazar_lease
from stoker.schema.properties import MAPPING, REQUIRED, TEXT, Prop, Schema, checked
from stoker.server.call import Call, check_room
from stoker.server.routes import PUBLIC, READ, WRITE, Reply, Routes
from stoker.services.blazar.reservations import RESERVATION, check_type, terms_of, time
from stoker.store.book import Book, Lease

discovery, routes = Routes(), Routes("/v1")
TIME_LIMIT = 120.0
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
async def versions(call: Call) -> Reply:
    version = {"id": "v1.0", "status": "CURRENT", "min_version": "1.0", "max_version": "1.0"}
    return Reply(
        300, {"versions": [version | {"links": [{"rel": "self", "href": call.url("v1")}]}]}
    )


async def wait_for(
    call: Call, settle: Callable[[Context], Awaitable[WaitResult]], reason: Callable[[], str]
) -> None:
    """Blazar's clients cannot wait, so the reply does."""
    ending = await settle(replace(call.glance(), deadline=call.clock.now() + TIME_LIMIT))
    if ending.verdict is not Verdict.DONE:
        why = reason() or "; ".join(ending.waits) or "no worker is moving the hosts"
        raise Conflict(f"it is not finished, and goes on in the background: {why}")


def _visible(call: Call, key: str | None = None) -> list[Lease]:
    return [
        each
        for each in Book(call.store).leases(key)
        if not each.deleted_at and (call.author.is_admin or each.project_id == call.project_id)
    ]


def _find(call: Call, key: str) -> Lease:
    for lease in _visible(call, key):
        if lease.id == key:
            return lease
    raise Missing(f"there is no lease {key!r}")


def _reservation(written: Json) -> Json:
    check_type(str(written.get("resource_type")))
    # The client sends what it has for every type, each with its word for nothing.
    given = {name: value for name, value in written.items() if value != "None"}
    return terms_of(checked(RESERVATION, given, strict=False))


@routes.on("GET", "/leases", READ)
async def index(call: Call) -> Json:
    return {"leases": list(map(as_blazar_lease, call.page(_visible(call), lambda each: each.id)))}


@routes.on("POST", "/leases", WRITE)
async def create(call: Call) -> Reply:
    said, context = checked(_NEW, call.body, strict=False), call.glance()
    if call.body.get("events") or not said["reservations"]:
        raise BadInput("a lease needs a reservation, and takes no events")
    said["reservations"] = list(map(_reservation, said["reservations"]))
    check_room("lease", sum(each.project_id == call.project_id for each in _visible(call)))
    terms = operations.terms_from(said, None, call.clock.now())
    project = await operations.lessee(context, None)
    lease = operations.create(context, project, terms, call.clock.new_id())
    return Reply(201, {"lease": as_blazar_lease(lease)})


@routes.on("GET", "/leases/{key}", READ)
async def show(call: Call, key: str) -> Json:
    return {"lease": as_blazar_lease(_find(call, key))}


@routes.on("PUT", "/leases/{key}", WRITE)
async def update(call: Call, key: str) -> Json:
    lease, said = _find(call, key), checked(_CHANGES, call.body)
    current = {each["id"]: each for each in as_blazar_lease(lease)["reservations"]}
    if changes := said.pop("reservations", None):
        for change in changes:
            if (own := str(change.get("id"))) not in current:
                raise BadInput(f"the lease has no reservation {own!r}")
            current[own] |= change
        said["reservations"] = list(map(_reservation, current.values()))
    terms = operations.terms_from(said, lease, call.clock.now())
    return {"lease": as_blazar_lease(await operations.change(call.glance(), lease.id, terms))}


@routes.on("DELETE", "/leases/{key}", WRITE)
async def delete(call: Call, key: str) -> Reply:
    operations.delete(call.glance(), _find(call, key).id)

    def reason() -> str:  # What blocks a host may be another project's.
        return Book(call.store).leases(key)[0].reason if call.author.is_admin else ""

    await wait_for(call, lambda context: operations.settle(context, key), reason)
    return Reply(204)


routes.lack("GET POST", "/floatingips", "reservations of floating IPs")
routes.lack("GET DELETE", "/floatingips/{key}", "reservations of floating IPs")
routes.lack("GET", "/plugins", "a list of plugins")
