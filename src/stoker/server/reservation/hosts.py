"""Hosts, their allocations and their properties."""

from collections import defaultdict
from collections.abc import Sequence

from stoker.base.errors import Conflict, Forbidden, Missing
from stoker.base.values import Json
from stoker.leases import hosts
from stoker.leases.view import as_blazar_host
from stoker.schema import coerce
from stoker.schema.properties import FLAG, REQUIRED, Prop, checked, text_mapping
from stoker.server.call import Call
from stoker.server.reservation.leases import wait_for
from stoker.server.routes import ADMIN, READ, Reply, Routes
from stoker.store.book import Book, Host
from stoker.store.documents import Document, Documents

routes = Routes("/v1/os-hosts")
PUBLIC_PROPERTY = "public host property"  # As in Blazar, the rest are private.


def _describe(host: Host) -> Json:
    shown = as_blazar_host(host)
    return dict(shown.pop("extra_capability")) | shown


def _allocations(call: Call, some: Sequence[Host]) -> list[Json]:
    by_host = defaultdict(list)
    for booking in Book(call.store).bookings_on(*some):
        ids = {"lease_id": booking.lease_id, "reservation_id": booking.reservation_id}
        if all(call.query.get(name, own) == own for name, own in ids.items()):
            by_host[booking.host_id].append(
                {"id": booking.reservation_id, "lease_id": booking.lease_id}
            )
    return [{"resource_id": str(host.id), "reservations": by_host[host.id]} for host in some]


def _page(call: Call) -> Sequence[Host]:
    return call.page(Book(call.store).hosts(), lambda host: str(host.id))


def _properties(call: Call) -> list[Json]:
    public = {each.name for each in Documents(call.store, PUBLIC_PROPERTY).all()}
    values = defaultdict(set)
    for host in Book(call.store).hosts():
        for name, value in host.properties.items():
            values[name].add(value)
    return [
        {"property": name, "private": name not in public, "values": sorted(values[name])}
        for name in sorted(values)
    ]


async def _settle(call: Call, name: str) -> None:
    def reason() -> str:
        return "".join(host.reason for host in Book(call.store).hosts(name))

    await wait_for(call, lambda context: hosts.settle(context, [name]), reason)


@routes.on("GET", "", ADMIN)
async def index(call: Call) -> Json:
    return {"hosts": list(map(_describe, _page(call)))}


@routes.on("POST", "", ADMIN)
async def create(call: Call) -> Reply:
    name, context = checked({"name": REQUIRED}, call.body, strict=False)["name"], call.glance()
    properties = text_mapping({key: value for key, value in call.body.items() if key != "name"})
    (facts,) = await hosts.inspect(context, [name])
    if Book(call.store).hosts(name := facts["service_name"]):
        raise Conflict(f"{name} is enrolled already")
    hosts.enrol(context, [facts], properties, None)
    await _settle(call, name)
    return Reply(201, {"host": _describe(hosts.find(call.store, name))})


@routes.on("GET", "/allocations", ADMIN)
async def allocations(call: Call) -> Json:
    return {"allocations": _allocations(call, _page(call))}


@routes.on("GET", "/properties", READ)
async def properties(call: Call) -> Json:
    asked = call.options({"all": FLAG, "detail": FLAG})
    if asked.get("all") and not call.author.is_admin:
        raise Forbidden("only an admin may see the private properties")
    found = [each for each in _properties(call) if asked.get("all") or not each["private"]]
    brief = [{"property": each["property"]} for each in found]
    return {"resource_properties": found if asked.get("detail") else brief}


@routes.on("PATCH", "/properties/{name}", ADMIN)
async def set_visibility(call: Call, name: str) -> Json:
    is_private = checked({"private": Prop(coerce.boolean, required=True)}, call.body)["private"]
    if name not in (each["property"] for each in _properties(call)):
        raise Missing(f"no host has a property {name!r}")
    public = Documents(call.store, PUBLIC_PROPERTY)
    with call.store.write():
        public.remove(name=name)
        if not is_private:
            public.save(Document(call.clock.new_id(), public.sort, "", name, call.clock.now()))
    return {"resource_property": {"property_name": name, "private": is_private}}


@routes.on("GET", "/{key}", ADMIN)
async def show(call: Call, key: str) -> Json:
    return {"host": _describe(hosts.find(call.store, key))}


@routes.on("GET", "/{key}/allocation", ADMIN)
async def allocation(call: Call, key: str) -> Json:
    return {"allocation": _allocations(call, [hosts.find(call.store, key)])[0]}


@routes.on("PUT", "/{key}", ADMIN)
async def update(call: Call, key: str) -> Json:
    """A null takes a property off."""
    unset = [name for name, value in call.body.items() if value is None]
    given = text_mapping({name: value for name, value in call.body.items() if name not in unset})
    return {"host": _describe(hosts.change(call.glance(), key, given, unset))}


@routes.on("DELETE", "/{key}", ADMIN)
async def delete(call: Call, key: str) -> Reply:
    (name,) = hosts.withdraw(call.glance(), [hosts.find(call.store, key).name])
    await _settle(call, name)
    return Reply(204)
