"""What an operator can ask of the hosts that are leased, by a command or through Blazar's API."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from stoker.base.errors import Conflict, Forbidden, Missing
from stoker.base.values import Json
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result
from stoker.leases import hosts, site, view
from stoker.leases import repair as blazar
from stoker.leases.hosts import change as change
from stoker.leases.hosts import check_properties as check_properties
from stoker.leases.hosts import find as find
from stoker.leases.repair import HostDiagnosis
from stoker.leases.site import WaitResult
from stoker.operations.caller import Caller
from stoker.operations.leases import finish_for
from stoker.store.book import Book, Booking, Host
from stoker.store.documents import Document, Documents
from stoker.store.records import Event
from stoker.store.store import Store

PUBLIC_PROPERTY = "public host property"  # As in Blazar, all others are private.


def list_hosts(store: Store) -> list[Host]:
    return Book(store).hosts()


def describe(store: Store, some: Sequence[Host]) -> list[Json]:
    return view.describe_hosts(Book(store), some)


def bookings(store: Store, some: Sequence[Host]) -> list[Booking]:
    return Book(store).bookings_on(*some)


def events(store: Store, name: str) -> list[Event]:
    return site.events_of(store, find(store, name))


async def _wait(context: Context, names: Collection[str]) -> tuple[WaitResult, list[Json]]:
    result, store = await hosts.settle(context, names), context.store
    return result, describe(store, [host for host in list_hosts(store) if host.name in names])


async def add(
    context: Context,
    names: Sequence[str],
    properties: Mapping[str, str],
    cleaning: float | None,
    on_start: Callable[[], None],
) -> tuple[WaitResult, list[Json]]:
    found = await hosts.inspect(context, names)
    on_start()
    hosts.enrol(context, found, properties, cleaning)
    return await _wait(context, [each["service_name"] for each in found])


async def remove(context: Context, names: Sequence[str]) -> tuple[WaitResult, list[Json]]:
    return await _wait(context, hosts.withdraw(context, names))


def _as_admin(context: Context) -> Context:
    return replace(context, cloud=context.admin or context.cloud)


async def diagnose_blazar(
    context: Context, on_wait: Callable[[HostDiagnosis], None]
) -> HostDiagnosis:
    return await blazar.diagnose(_as_admin(context), on_wait)


async def repair_blazar(context: Context, diagnosis: HostDiagnosis) -> Result:
    return await blazar.repair(_as_admin(context), diagnosis.stranded)


# The API


async def _finish_for(caller: Caller, name: str) -> None:
    def reason() -> str:
        return "".join(host.reason for host in Book(caller.store).hosts(name))

    await finish_for(caller, lambda context: hosts.settle(context, [name]), reason)


async def add_for(caller: Caller, name: str, properties: Mapping[str, str]) -> Host:
    context = caller.request_context()
    (facts,) = await hosts.inspect(context, [name])
    with caller.store.write():
        if Book(caller.store).hosts(name := facts["service_name"]):
            raise Conflict(f"{name} is enrolled already")
        hosts.enrol(context, [facts], properties, None)
    await _finish_for(caller, name)
    return find(caller.store, name)


async def remove_for(caller: Caller, key: str) -> None:
    find(caller.store, key)  # Unlike a command, the API refuses a host that is withdrawn already.
    (name,) = hosts.withdraw(caller.request_context(), [key])
    await _finish_for(caller, name)


def properties_for(caller: Caller, *, private_too: bool) -> list[Json]:
    if private_too and not caller.is_admin:
        raise Forbidden("only an admin may see the private properties")
    public = {each.name for each in Documents(caller.store, PUBLIC_PROPERTY).all()}
    values = defaultdict(set)
    for host in list_hosts(caller.store):
        for name, value in host.properties.items():
            values[name].add(value)
    return [
        {"property": name, "private": name not in public, "values": sorted(values[name])}
        for name in sorted(values)
        if private_too or name in public
    ]


def set_private(caller: Caller, name: str, *, is_private: bool) -> None:
    public, clock = Documents(caller.store, PUBLIC_PROPERTY), caller.clock
    with caller.store.write():
        if not any(name in host.properties for host in list_hosts(caller.store)):
            raise Missing(f"no host has a property {name!r}")
        public.remove(name=name)
        if not is_private:
            public.save(Document(clock.new_id(), public.sort, "", name, clock.now()))
