"""What servers and alarms ask of a stack's resources, by a signed URL or with a token."""

from collections.abc import Awaitable, Callable

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.clusters import operations, orders
from stoker.engine.run.context import Context
from stoker.heat_migration import addresses
from stoker.operations import software
from stoker.operations.caller import Backend
from stoker.operations.orchestration import StackRecord
from stoker.services.heat.signalled import Receiver, ScalingPolicy
from stoker.stacks.signals import CoolingDown, NoSuchAddress, Target
from stoker.stacks.spec import StackSpec, id_at
from stoker.store.records import Entry, Event, Phase


async def signal_url(backend: Backend, url: str, body: Json) -> None:
    owner = (target := Target.at(backend.store, url)).owner
    await _signal(target, body, lambda: backend.acting_for(owner, owner.authority))


async def signal_heats_url(backend: Backend, signature: str, body: Json) -> None:
    """For a signed URL that Heat gave out before its stack was moved here."""
    owner = (target := addresses.target_of(backend.store, signature)).owner
    await _signal(target, body, lambda: backend.acting_for(owner, owner.authority))


async def signal_resource(stack: StackRecord, entry: Entry, body: Json) -> None:
    """It runs with the stack's own authority, as long as that works."""
    caller, name = stack.caller, entry.path.rpartition("/")[2]
    caller.require_writable(stack.owner)
    if entry.phase is not Phase.LIVE:
        raise BadInput(f"{name!r} is {entry.status}, and takes no signal yet")
    target = Target(caller.store, stack.owner, entry)

    def note(reason: str) -> None:
        caller.store.add_event(
            Event(stack.owner.id, caller.clock.now(), entry.path, entry.status, reason)
        )

    if StackSpec.of(stack.owner).is_suspended:  # Clients look for Heat's words.
        note("Cannot signal resource during SUSPEND")
        raise BadInput("Signal resource during SUSPEND is not supported.")
    try:
        await _signal(target, body, lambda: caller.standing_context(stack.owner))
    except CoolingDown as error:  # Heat accepts such a signal, and does nothing.
        note(f"a signal was ignored: {error}")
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
    if entry.public_id and stack.spec:
        found = stack.at(entry.path).nested().metadata
    if stack.spec and "size" in stack.spec.groups.get(entry.path, {}):
        found = found | {"scaling_in_progress": stack.owner.status.is_in_progress}
    return stack.masked(found) if stack.shows_values else {}


def _server_metadata(server: Target) -> Json:
    own = server.metadata()
    server_id = server.entry.cloud_id or id_at(server.owner, server.entry.path)
    offered = software.offered(server.store, server.owner.project_id, server_id)
    return own | {"deployments": offered}
