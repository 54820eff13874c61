"""What servers and alarms ask of a stack's resources, by a signed URL or with a token."""

from collections.abc import Awaitable, Callable

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.clusters import operations, orders
from stoker.engine.run.context import Context
from stoker.operations import software
from stoker.operations.caller import Backend
from stoker.operations.orchestration import StackRecord
from stoker.services.heat.signalled import Receiver, ScalingPolicy
from stoker.stacks.signals import NoSuchAddress, Target
from stoker.stacks.spec import id_at
from stoker.store.records import Entry, Phase


async def signal_url(backend: Backend, url: str, body: Json) -> None:
    owner = (target := Target.at(backend.store, url)).owner
    await _signal(target, body, lambda: backend.acting_for(owner, owner.authority))


async def signal_resource(stack: StackRecord, entry: Entry, body: Json) -> None:
    """It runs with the stack's own authority, as long as that works."""
    caller, name = stack.caller, entry.path.rpartition("/")[2]
    caller.require_writable(stack.owner)
    if entry.phase is not Phase.LIVE:
        raise BadInput(f"{name!r} is {entry.status}, and takes no signal yet")
    target = Target(caller.store, stack.owner, entry)
    try:
        await _signal(target, body, lambda: caller.standing_context(stack.owner))
    except NoSuchAddress:
        raise BadInput(f"an {entry.label} takes no signals") from None


async def _signal(target: Target, body: Json, context: Callable[[], Awaitable[Context]]) -> None:
    if target.entry.kind == ScalingPolicy.name:
        await target.scale(await context(), body)
    elif target.entry.kind == Receiver.name:
        order = await orders.for_receiver(own := await context(), target.entry.fields, body)
        operations.submit(own, *order, "by a receiver")
    else:
        target.receive(body)


def metadata_at_url(backend: Backend, url: str) -> Json:
    return _server_metadata(Target.at(backend.store, url))


def resource_metadata(stack: StackRecord, entry: Entry) -> Json:
    if entry.kind == "server" and not stack.caller.is_reader:
        return _server_metadata(Target(stack.caller.store, stack.owner, entry))
    own = (each for each in stack.entries if each.path == f"{entry.path}/metadata")
    found: Json = next((each.fields.get("metadata", {}) for each in own), {})
    return stack.masked(found) if stack.shows_values else {}


def _server_metadata(server: Target) -> Json:
    own = server.metadata()
    server_id = server.entry.cloud_id or id_at(server.owner, server.entry.path)
    offered = software.offered(server.store, server.owner.project_id, server_id)
    return own | {"deployments": offered}
