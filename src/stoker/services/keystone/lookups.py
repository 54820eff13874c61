"""Names in another domain, and the stack's own project, which a member may not look up."""

import re
from collections.abc import Awaitable, Callable

from stoker.base.values import OWN_PROJECT, Named
from stoker.cloud.service import KEYSTONE
from stoker.drivers.lookup import Finder, Lookup, NotFound


async def if_own(finder: Finder, name: str) -> str | None:
    identity = finder.cloud.identity
    return identity.project_id if name in ("", identity.project_id, identity.project_name) else None


def in_domain(collection: str) -> Callable[[Finder, str], Awaitable[str | None]]:
    """Reads Heat's `name{domain}`."""

    async def resolve(finder: Finder, written: str) -> str | None:
        if not (match := re.fullmatch(r"(.+)\{(.+)\}", written)):
            return await if_own(finder, written) if collection == "projects" else None
        domain = await finder.object(Named("domain", match[2]))
        query = {"name": match[1], "domain_id": domain["id"]}
        for found in await finder.cloud.collect(KEYSTONE, f"/{collection}", collection, query):
            return str(found["id"])
        raise NotFound(f"domain {match[2]!r} has no {collection[:-1]} {match[1]!r}")

    return resolve


async def _only_own(finder: Finder, name: str) -> str:
    if not (project_id := await if_own(finder, name)):
        raise NotFound(f"it must be in the stack's own project, and {name!r} is another")
    return project_id


async def _own_region(finder: Finder, name: str) -> str:
    if name != (own := finder.cloud.identity.region):
        raise NotFound(f"a stack has one region, {own!r}: apply a second stack in {name!r}")
    return name


LOOKUPS = [
    Lookup(kind=OWN_PROJECT, resolve=_only_own),
    Lookup(kind="own region", resolve=_own_region),
]
