"""Finds the cloud objects behind a Heat stack's resources."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from stoker.base.values import Json
from stoker.drivers.base import Driver, Located, State
from stoker.drivers.collection import RestDriver
from stoker.engine.claims import Claim
from stoker.heat_migration.tree import HeatResource
from stoker.services.cinder.volume import attachment_records
from stoker.services.glance.image import snapshot_ids
from stoker.services.neutron.base import where
from stoker.services.nova.server import ROOT_VOLUME, holding
from stoker.services.nova.server_reading import TASK
from stoker.services.nova_family import VOLUMES

# These errors come from the delete itself, which Heat sends only once a `Snapshot` copy is made.
_PAST_THE_COPY = {
    "volume": r"Volume in use|Volume status must be|error_deleting",
    "server": r"is locked|delete failed",
}


class Objects:
    """The objects of a stack's resources, as claims for the teardown.

    In `claims`, a resource has None if its object is gone, and is missing if that is unknown.
    """

    def __init__(self, drivers: Mapping[str, Driver], retained: Collection[str]) -> None:
        self._retained = retained
        self._drivers = drivers
        self._cloud = drivers["server"].cloud
        self.claims: dict[HeatResource, Claim | None] = {}
        self.helpers: list[
            tuple[HeatResource, Claim]
        ] = []  # What was made for a server on the side.
        # By id, the snapshots of the stack's volumes that hold an image's data, with its name.
        self.image_snapshots: dict[str, str] = {}
        self.notes: list[str] = []

    async def find(self, resources: Sequence[HeatResource]) -> None:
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
        await self._note_root_volumes()
        await self._note_image_snapshots()

    async def by_our_ids(self, paths: Mapping[str, str]) -> dict[str, str]:
        """Heat knows an interface that was made from a port by that port, and we by its subnet."""
        by_port = [each for each in paths if ":port_id=" in each]
        found = await self._drivers["router interface"].locate(by_port)
        return {**paths, **{each.seen["id"]: paths[i] for i, each in found.items() if each}}

    def _note(self, resource: HeatResource, driver: Driver, found: Located | None) -> None:
        if not found:
            self.claims[resource] = None
            return
        claim = Claim(resource.path, driver.name, found.seen, resource.type, found.fields)
        wants_copy = resource.policy == "snapshot" or _may_owe_a_copy(resource, driver, found.seen)
        claim.retain = resource.policy == "retain"
        claim.snapshot = wants_copy and bool(driver.copied_as)
        self.claims[resource] = claim

    async def _of_kind(self, driver: Driver, resources: list[HeatResource]) -> None:
        found = await driver.locate([each.id for each in resources])
        for resource in resources:
            if resource.id in found:
                self._note(resource, driver, found[resource.id])

    async def _attachments(self, resources: list[HeatResource]) -> None:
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
        driver = self._drivers["volume attachment"]
        for resource, found in zip(ends, await driver.locate_by([*ends.values()]), strict=True):
            self._note(resource, driver, found)

    async def _note_root_volumes(self) -> None:
        """Tell each volume-backed server that is to be copied which volume it boots from."""
        for claim in filter(None, self.claims.values()):
            if claim.kind == "server" and claim.snapshot and not claim.seen["image"]:
                ids = [each["id"] for each in claim.seen.get(VOLUMES, [])]
                volumes = await self._drivers["volume"].locate(ids)
                devices = sorted(
                    (attachment["device"] or "", volume.seen["id"])
                    for volume in filter(None, volumes.values())
                    for attachment in volume.seen["attachments"]
                    if attachment["server_id"] == claim.id and volume.seen["bootable"] == "true"
                )
                claim.fields |= {ROOT_VOLUME: devices[0][1]} if devices else {}

    async def _note_image_snapshots(self) -> None:
        """Heat's `Snapshot` policy makes such an image of a volume-backed server.

        A volume that Nova has made then stays, as it does when Heat deletes the server.
        """
        helpers = [claim for _, claim in self.helpers]
        volumes = {c.id: c for c in (*self.claims.values(), *helpers) if c and c.kind == "volume"}
        listed = await self._drivers["snapshot"].owned() if volumes else []
        sources = {s["id"]: volumes[s["volume_id"]] for s in listed if s["volume_id"] in volumes}
        for image in await self._drivers["image"].owned() if sources else []:
            for snapshot_id in sorted(sources.keys() & snapshot_ids(image)):
                name = self.image_snapshots[snapshot_id] = image["name"] or image["id"]
                if (volume := sources[snapshot_id]) in helpers and not volume.retain:
                    volume.retain = True
                    self.notes.append(f"{volume.path} stays, as image {name} needs its snapshot")

    async def _helpers(self, resources: list[HeatResource]) -> None:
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


def _may_owe_a_copy(resource: HeatResource, driver: Driver, seen: Json) -> bool:
    """Whether its unknown policy may be `Snapshot`, with the copy not yet made."""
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


def was_made_by_heat(port: Json, resource: HeatResource, server: Json) -> bool:
    if resource.type == "AWS::EC2::Instance":
        is_first = port["created_at"][:19] <= server["created"][:19]
        return "SubnetId" in resource.properties and not port["name"] and is_first
    return bool(re.fullmatch(rf"{re.escape(resource.name)}-port-\d+", port["name"]))
