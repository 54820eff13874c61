"""Turns the names that users give to existing objects into ids."""

import asyncio
import re
from collections import defaultdict

from stoker.base.errors import suggestion
from stoker.base.values import Json, Named
from stoker.cloud.client import Cloud
from stoker.cloud.errors import NoRoute, Refused
from stoker.cloud.service import Call, Query
from stoker.drivers.lookup import Ambiguous, Lookup, NotFound
from stoker.drivers.marker import unmarked
from stoker.drivers.obstacle import project_of
from stoker.drivers.registry import LOOKUPS

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}")


def _is_shared(found: Json) -> bool:
    is_public = found.get("visibility") in ("public", "community")
    return bool(is_public or found.get("shared") or found.get("router:external"))


class Directory:
    """Looks each name up once, as the `Lookup` of its kind says."""

    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        self._found: dict[Named, Json] = {}
        self._asking: defaultdict[Named, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def id_of(self, named: Named) -> str:
        lookup = LOOKUPS[named.kind]
        resolved = await lookup.resolve(self, named.name) if lookup.resolve else None
        return resolved or str((await self.object(named))[lookup.id_field])

    async def object(self, named: Named) -> Json:
        async with self._asking[named]:
            if named not in self._found:
                self._found[named] = await self._search(named)
        return self._found[named]

    async def _search(self, named: Named) -> Json:
        lookup = LOOKUPS[named.kind]
        is_filtered = lookup.filters_by_name
        if lookup.service and UUID.fullmatch(named.name) and not lookup.id_is_name:
            # A list may leave out what a read by id shows, such as a community image.
            try:
                call = Call(lookup.service, "GET", f"{lookup.path}/{named.name}")
                reply = await self.cloud.get(call)
                for found in (reply, *reply.values()):  # Glance does not wrap the object.
                    if isinstance(found, dict) and found.get("id") == named.name:
                        return found
            except NoRoute:  # That may be a gateway's 404, so the id is looked for in the list.
                is_filtered = False
            except Refused:
                pass
        query = {lookup.name_field: lookup.name_prefix + named.name} if is_filtered else {}
        listed = await self._list(lookup, query)
        exact = [each for each in listed if named.name in (each["id"], each[lookup.name_field])]
        own = [each for each in exact if project_of(each) == self.cloud.project_id]
        matches = own if own and lookup.prefers_own else exact
        if self.cloud.is_acting:  # An admin is shown what the project's own users are not.
            matches = [each for each in matches if each in own or _is_shared(each)] or matches
        if len(matches) > 1:
            ids = ", ".join(each["id"] for each in matches)
            raise Ambiguous(f"the {named.kind} name {named.name!r} is ambiguous: use one of {ids}")
        return matches[0] if matches else await self.missing(named)

    async def missing(self, named: Named) -> Json:
        """Raise `NotFound`, with the closest name that exists."""
        lookup = LOOKUPS[named.kind]
        names = (each[lookup.name_field] or "" for each in await self._list(lookup, {}))
        hint = suggestion(named.name, names)
        raise NotFound(f"the cloud has no {named.kind} {named.name!r}{hint}")

    async def _list(self, lookup: Lookup, query: Query) -> list[Json]:
        assert lookup.service
        listed = await self.cloud.collect(
            lookup.service, lookup.path, lookup.key, {**lookup.query, **query}
        )
        return [unmarked(lookup.unwrap(each)) for each in listed]
