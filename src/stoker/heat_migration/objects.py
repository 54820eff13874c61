"""Finds the cloud objects behind a Heat stack's resources."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from stoker.base.values import Json, present
from stoker.drivers.base import Driver, Item, State
from stoker.drivers.collection import RestDriver
from stoker.drivers.marker import Marker
from stoker.engine.claims import Claim
from stoker.heat_migration.tree import Resource
from stoker.services.cinder.volume import attachment_records
from stoker.services.neutron.base import where
from stoker.services.nova.server import TASK, holding
from stoker.services.nova.server_volumes import VOLUMES
from stoker.services.octavia.base import OctaviaDriver, ids_of
from stoker.services.octavia.children import Grandchild

_NOBODYS = Marker("", "", "", "", 0)
# Heat makes the copy that `Snapshot` asks for first, so it fails like this only with that done.
_PAST_THE_COPY = {
    "volume": r"Volume in use|Volume status must be|error_deleting",
    "server": r"is locked|delete failed",
}


class Objects:
    """In `claims`, a resource has None if its object is gone, and nothing if we cannot tell."""

    def __init__(self, drivers: Mapping[str, Driver], retained: Collection[str]) -> None:
        self._retained = retained
        self._drivers = drivers
        self._cloud = drivers["server"].cloud
        self.claims: dict[Resource, Claim | None] = {}
        self.helpers: list[tuple[Resource, Claim]] = []

    async def find(self, resources: Sequence[Resource]) -> None:
        by_kind = defaultdict(list)
        for resource in resources:
            if resource.id and (kind := resource.kind):
                by_kind[kind].append(resource)
        attachments = by_kind.pop("volume attachment", [])
        await asyncio.gather(
            *(self._of_kind(self._drivers[k], some) for k, some in by_kind.items())
        )
        await self._attachments(attachments)
        await self._helpers([each for each in by_kind["server"] if each.policy])

    async def by_our_ids(self, paths: Mapping[str, str]) -> dict[str, str]:
        """Heat knows an interface that was made from a port by that port, and we by its subnet."""
        driver, found = self._drivers["router interface"], dict(paths)
        for heats_id, path in paths.items():
            if ":port_id=" in heats_id and (match := re.fullmatch(driver.heat_id, heats_id)):
                (matches,) = await driver.find([Item("", _NOBODYS, present(match.groupdict()))])
                found |= {each["id"]: path for each in matches}
        return found

    def _note(self, resource: Resource, driver: Driver, seen: Json | None, fields: Json) -> None:
        retain, snapshot = resource.policy == "retain", resource.policy == "snapshot"
        snapshot = snapshot or (seen is not None and _may_owe_a_copy(resource, driver, seen))
        terms = {"retain": retain, "snapshot": snapshot and bool(driver.copied_as)}
        claim = Claim(resource.path, driver.name, seen or {}, resource.type, fields, set(), **terms)
        self.claims[resource] = claim if seen else None

    async def _of_kind(self, driver: Driver, resources: list[Resource]) -> None:
        if pattern := driver.heat_id:
            matches = {each: re.fullmatch(pattern, each.id) for each in resources}
            await self._joined(driver, {r: present(m.groupdict()) for r, m in matches.items() if m})
        elif isinstance(driver, Grandchild):
            await self._grandchildren(driver, resources)
        elif isinstance(driver, RestDriver):
            ids = [each.id for each in resources]
            found = (
                {i: await driver.one(i) for i in ids}
                if driver.name == "key pair"
                else await driver.fetch(ids)
            )
            for resource in resources:
                seen = found[resource.id]
                if not seen or driver.in_project(seen):
                    self._note(resource, driver, seen, {})

    async def _joined(self, driver: Driver, ends: Mapping[Resource, Json]) -> None:
        found = (
            await driver.find([Item("", _NOBODYS, each) for each in ends.values()]) if ends else []
        )
        for (resource, fields), matches in zip(ends.items(), found, strict=True):
            self._note(resource, driver, next(iter(matches), None), fields)

    async def _grandchildren(self, kind: Grandchild, resources: list[Resource]) -> None:
        """Heat does not tell the parent, so every possible one is searched."""
        above = kind.peer(kind.links[kind.parent], OctaviaDriver)
        ids, field = {each.id for each in resources}, above.child_fields[kind.name]
        found: dict[str, tuple[Json | None, Json]] = {}
        for parent in await above.listing(above.project_query()):
            if ids & ids_of(parent[field]):
                listed = await kind.under(parent["id"]) or []
                found |= {each["id"]: (each, {kind.parent: parent["id"]}) for each in listed}
        for resource in resources:
            self._note(resource, kind, *found.get(resource.id, (None, {})))

    async def _attachments(self, resources: list[Resource]) -> None:
        """Heat's id for one is that of its volume, which may be on a stranger's server by now."""
        records = await attachment_records(self._cloud, [each.id for each in resources])
        own = {each.id for each in self.claims if each.kind == "server"}
        ends = {}
        for resource in resources:
            given = resource.properties
            named = resource.stack.value(given.get("instance_uuid") or given.get("InstanceId"))
            holders = {each["instance"] for each in records if each["volume_id"] == resource.id}
            if server := named or next(iter(holders & own), None):
                ends[resource] = {"server_id": server, "volume_id": resource.id}
            elif not holders:
                self.claims[resource] = None
        await self._joined(self._drivers["volume attachment"], ends)

    async def _helpers(self, resources: list[Resource]) -> None:
        """The ports that Heat has made for servers, and the volumes that Nova has."""
        servers = {c.id: (r, c) for r in resources if (c := self.claims.get(r))}
        ports = await where(self._cloud, "/ports", "device_id", servers)
        listed = {*self._retained, *(each.id for each in self.claims)}
        expected_gone = [
            volume["id"]
            for resource, claim in servers.values()
            if resource.properties.keys() & {"block_device_mapping", "block_device_mapping_v2"}
            for volume in claim.seen.get(VOLUMES, [])
            if volume["delete_on_termination"] and volume["id"] not in listed
        ]
        volumes = await self._drivers["server"].peer("volume", RestDriver).fetch(expected_gone)
        for resource, claim in servers.values():
            bound = [each for each in ports if each["device_id"] == claim.id]
            attached = [each["id"] for each in claim.seen.get(VOLUMES, [])]
            made = [
                ("port", p)
                for p in bound
                if p["id"] not in listed and was_made_by_heat(p, resource, claim.seen)
            ]
            made += [("volume", v) for v in map(volumes.get, attached) if v and not v["name"]]
            for number, (kind, seen) in enumerate(made):
                helper = Claim(f"{claim.path}/{kind}-{number}", kind, seen, retain=claim.retain)
                self.helpers.append((resource, helper))
            ours = listed | {seen["id"] for _, seen in made}
            claim.fields |= holding([p["id"] for p in bound], [v for v in attached if v in ours])
            # A port that Nova has made goes with the server, and needs these until then.
            claim.needs |= {ref.id for p in bound for ref in self._drivers["port"].needs({}, p)}


def _may_owe_a_copy(resource: Resource, driver: Driver, seen: Json) -> bool:
    """If its policy is lost. In doubt, a copy too many is better than one too few."""
    if not resource.failures or driver.name not in _PAST_THE_COPY:
        return False
    # Heat copies a volume at every attempt, but a server only at the first.
    reasons = resource.failures[:1] if driver.name == "server" else resource.failures
    was_sent = driver.condition(seen).state is State.GOING or seen["status"] == "error_deleting"
    return not (was_sent or any(re.search(_PAST_THE_COPY[driver.name], each) for each in reasons))


def is_being_copied(claim: Claim) -> bool:
    return claim.seen.get("status") == "backing-up" or "image_" in (claim.seen.get(TASK) or "")


def was_made_by_nova(port: Json, server: Json) -> bool:
    """Nova creates a port without a name, while it builds the server."""
    built = server.get("OS-SRV-USG:launched_at") or ""
    return not port["name"] and server["created"][:19] <= port["created_at"][:19] <= built[:19]


def was_made_by_heat(port: Json, resource: Resource, server: Json) -> bool:
    if resource.type == "AWS::EC2::Instance":
        is_first = port["created_at"][:19] <= server["created"][:19]
        return "SubnetId" in resource.properties and not port["name"] and is_first
    return bool(re.fullmatch(rf"{re.escape(resource.name)}-port-\d+", port["name"]))
