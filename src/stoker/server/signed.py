"""The URLs that servers and alarms call. Each is good for one resource, and needs no token."""

from stoker.base.values import Json
from stoker.server import errors
from stoker.server.call import Call
from stoker.server.orchestration import software
from stoker.server.routes import PUBLIC, Api, Routes
from stoker.server.triggers import acting_for, signal
from stoker.stacks.signals import Target

routes = Routes()
_ADDRESS = "/{stack}/{path...}/{signature}"


def _target(call: Call) -> Target:
    return Target.at(call.store, f"/{call.api}{call.path}")


@routes.on("GET HEAD", _ADDRESS, PUBLIC)
async def metadata(call: Call, **_: str) -> Json:
    return software.metadata_of(_target(call))


@routes.on("POST PUT", _ADDRESS, PUBLIC)
async def receive(call: Call, **_: str) -> None:
    owner = (target := _target(call)).owner
    await signal(target, call.body, lambda: acting_for(call, owner, owner.authority))


API = Api("signals", routes.all, errors.as_heat)
