"""The URLs that servers and alarms call. Each is good for one resource, and needs no token."""

from stoker.base.values import Json
from stoker.operations import signals
from stoker.server import errors
from stoker.server.call import ApiRequest
from stoker.server.routes import PUBLIC, Api, Routes

routes = Routes()
_ADDRESS = "/{stack}/{path...}/{signature}"


@routes.on("GET HEAD", _ADDRESS, PUBLIC)
async def metadata(call: ApiRequest, **_: str) -> Json:
    return signals.metadata_at_url(call.backend, f"/{call.api}{call.path}")


@routes.on("POST PUT", _ADDRESS, PUBLIC)
async def receive(call: ApiRequest, **_: str) -> None:
    await signals.signal_url(call.backend, f"/{call.api}{call.path}", call.body)


API = Api("signals", routes.all, errors.as_heat)

heats = Routes("/v1")


@heats.on("POST PUT", "/signal/{arn...}", PUBLIC)
async def receive_for_heat(call: ApiRequest, arn: str) -> None:
    await signals.signal_heats_url(call.backend, call.query.get("Signature", ""), call.body)


# It stands where Heat's second API stood, for the alarm URLs of stacks that were moved here.
HEATS_API = Api("cloudformation", heats.all, errors.as_heat)
