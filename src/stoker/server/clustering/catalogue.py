"""The types of profile and policy, and what else is the same for every caller."""

from functools import partial

from stoker import __version__
from stoker.base.errors import Missing
from stoker.base.values import Json
from stoker.operations.clustering.nodes import OPERATIONS
from stoker.schema.properties import PropertyError
from stoker.server import engines, schemas
from stoker.server.call import ApiRequest
from stoker.server.clustering import versions
from stoker.server.routes import ADMIN, READ, Routes
from stoker.services.senlin.document import Family
from stoker.services.senlin.policies import POLICIES
from stoker.services.senlin.profiles import PROFILES, SERVER

routes = Routes("/v1")
_SUPPORTED = [{"status": "SUPPORTED", "since": "Stoker 0.1"}]  # The client needs text.


def _identify(family: Family, name: str) -> Json:
    try:
        return family.identify(name)
    except PropertyError as error:
        raise Missing(f"{error.path[0]} {error}") from None


async def index(family: Family, call: ApiRequest) -> Json:
    pairs = [(name, each) for name, declared in family.types.items() for each in declared.versions]
    pairs = [each for each in pairs if not each[0].startswith("stoker.")]  # Clients know Senlin's.
    shown: list[Json] = [{"name": f"{name}-{version}"} for name, version in pairs]
    if (versions.asked(call.headers) or 0) >= 5:
        shown = [{"name": n, "version": v, "support_status": {v: _SUPPORTED}} for n, v in pairs]
    return {f"{family.noun}_types": shown}


async def show(family: Family, call: ApiRequest, name: str) -> Json:
    found = _identify(family, name)
    return {
        f"{family.noun}_type": {
            "name": name,
            "schema": schemas.describe(family.types[found["type"]].properties),
            "support_status": {found["version"]: _SUPPORTED},
        }
    }


for _family in (PROFILES, POLICIES):
    routes.on("GET", f"/{_family.noun}-types", READ, f"{_family.noun}_types:index")(
        partial(index, _family)
    )
    routes.on("GET", f"/{_family.noun}-types/{{name}}", READ, f"{_family.noun}_types:get")(
        partial(show, _family)
    )


@routes.on("GET", "/profile-types/{name}/ops", READ, "profile_types:ops")
async def operations(call: ApiRequest, name: str) -> Json:
    offered = OPERATIONS if _identify(PROFILES, name)["type"] == SERVER else {}
    return {
        "operations": {
            word: {"description": f"Have Nova do this: {word}.", "parameters": schemas.describe(s)}
            for word, s in offered.items()
        }
    }


@routes.on("GET", "/build-info", READ, "build_info:build_info")
async def build_info(call: ApiRequest) -> Json:
    return {"build_info": {k: {"revision": f"stoker {__version__}"} for k in ("api", "engine")}}


@routes.on("GET", "/services", ADMIN, "services:index")
async def services(call: ApiRequest) -> Json:
    return {"services": engines.describe(call)}
