"""Finds projects and users by name."""

from stoker.base.values import OWN_PROJECT
from stoker.cloud.service import KEYSTONE
from stoker.drivers.lookup import Finder, Lookup, NotFound


async def _if_own(finder: Finder, name: str) -> str | None:
    """A member may not list projects, but can always name their own."""
    identity = finder.cloud.identity
    return identity.project_id if name in ("", identity.project_id, identity.project_name) else None


async def _only_own(finder: Finder, name: str) -> str:
    if not (project_id := await _if_own(finder, name)):
        raise NotFound(f"a stack has one project, and {name!r} is another")
    return project_id


LOOKUPS = [
    Lookup(("keystone.project",), "project", KEYSTONE, "/projects", "projects", resolve=_if_own),
    Lookup(("keystone.user",), "user", KEYSTONE, "/users", "users"),
    Lookup(kind=OWN_PROJECT, resolve=_only_own),
]
