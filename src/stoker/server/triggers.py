"""What a signal sets off, and with whose authority if it comes with no token."""

from collections.abc import Awaitable, Callable

from stoker.base.values import Json
from stoker.clusters import operations, orders
from stoker.engine.run.context import Context
from stoker.server.call import Call
from stoker.services.heat.signalled import Receiver, ScalingPolicy
from stoker.stacks.signals import Target
from stoker.store.records import Owner


async def acting_for(call: Call, owner: Owner, authority: str) -> Context:
    """What a command has made has no authority. Only a service of the same project acts on it."""
    return await call.backend.acting_for(owner, authority)


async def signal(target: Target, body: Json, context: Callable[[], Awaitable[Context]]) -> None:
    if target.entry.kind == ScalingPolicy.name:
        await target.scale(await context(), body)
    elif target.entry.kind == Receiver.name:
        order = await orders.for_receiver(own := await context(), target.entry.fields, body)
        operations.submit(own, *order, "by a receiver")
    else:
        target.receive(body)
