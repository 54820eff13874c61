"""Microversions. Few things depend on one, since the SDK asks for none."""

import re
from collections.abc import Mapping

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.server.call import ApiRequest
from stoker.server.routes import PUBLIC, Refusal, Reply, Routes

routes = Routes()
HEADER = "OpenStack-API-Version"
LATEST = 14


def asked(headers: Mapping[str, str]) -> int | None:
    """The number after `1.`"""
    for part in headers.get(HEADER, "").lower().split(","):
        match part.split():
            case ["clustering", "latest"]:
                return LATEST
            case ["clustering", written]:
                if not (found := re.fullmatch(r"([0-9]{1,3})\.([0-9]{1,3})", written)):
                    raise BadInput(f"{written!r} is no version: write one such as 1.{LATEST}")
                if found[1] != "1" or int(found[2]) > LATEST:
                    raise Refusal(406, f"the versions are 1.0 to 1.{LATEST}")
                return int(found[2])
    return None


def negotiate(headers: Mapping[str, str]) -> dict[str, str]:
    return {HEADER: f"clustering 1.{asked(headers) or 0}", "Vary": HEADER}


def _describe(call: ApiRequest) -> Json:
    media = {"base": "application/json", "type": "application/vnd.openstack.clustering-v1+json"}
    return {
        "id": "1.0",
        "status": "CURRENT",
        "updated": "2016-01-18T00:00:00Z",
        "min_version": "1.0",
        "max_version": f"1.{LATEST}",
        "media-types": [media],
        "links": [{"rel": "self", "href": call.url("v1")}],
    }


@routes.on("GET", "", PUBLIC)
@routes.on("GET", "/versions", PUBLIC)
async def index(call: ApiRequest) -> Reply:
    return Reply(300, {"versions": [_describe(call)]})


@routes.on("GET", "/v1", PUBLIC)
async def show(call: ApiRequest) -> Json:
    return {"version": _describe(call)}
