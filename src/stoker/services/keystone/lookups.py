"""Finds the stack's own project, which a member can always name but may not look up."""

from stoker.base.values import OWN_PROJECT
from stoker.drivers.lookup import Finder, Lookup, NotFound


async def if_own(finder: Finder, name: str) -> str | None:
    identity = finder.cloud.identity
    return identity.project_id if name in ("", identity.project_id, identity.project_name) else None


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
