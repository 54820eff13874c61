"""One reading of Nova's aggregates and hosts."""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.drivers.obstacle import project_of
from stoker.services.blazar.host_pools import HostPool
from stoker.services.nova.hosts import (
    HOST,
    all_servers,
    compute_services,
    servers_on,
    with_soft_deleted,
)


@dataclass
class HostInventory:
    taken_at: float  # When the reading began.
    aggregates: dict[str, Json]  # By id.
    services: dict[str, Json]  # By host.
    # By host, for the hosts that were asked for.
    servers: dict[str, list[Json]] = field(default_factory=dict)
    # By project, for those that were asked for: whether it has a server that has no host yet.
    scheduling: dict[str, bool] = field(default_factory=dict)
    of_lessees: dict[str, list[Json]] = field(default_factory=dict)  # Likewise, all its servers.

    @classmethod
    async def take(
        cls,
        cloud: Cloud,
        hosts: Collection[str] = (),
        projects: Collection[str] = (),
        lessees: Collection[str] = (),
    ) -> Self:
        """Aggregates are read before servers, so none is missed in an aggregate that is closed."""
        began = cloud.clock.now()
        pools, services = await asyncio.gather(
            HostPool(cloud, {}).listing({}), compute_services(cloud)
        )
        inventory = cls(began, {each["id"]: each for each in pools}, services)
        for project in projects:
            building = await all_servers(cloud, project_id=project, status="BUILD")
            inventory.scheduling[project] = any(
                (project_of(each), each["status"]) == (project, "BUILD") and not each.get(HOST)
                for each in building
            )
        for project in lessees:
            inventory.of_lessees[project] = await with_soft_deleted(cloud, project_id=project)
        found = await asyncio.gather(*(servers_on(cloud, host) for host in hosts))
        inventory.servers = dict(zip(hosts, found, strict=True))
        return inventory

    @cached_property
    def _memberships(self) -> dict[str, list[Json]]:
        found = defaultdict(list)
        for aggregate in self.aggregates.values():
            for host in aggregate["hosts"]:
                found[host].append(aggregate)
        return found

    def aggregates_of(self, host: str) -> list[Json]:
        return self._memberships.get(host, [])

    def service_fault(self, host: str) -> str:
        if not (service := self.services.get(host)):
            return "Nova no longer knows it"
        if service["state"] != "up":
            return "its compute service is down"
        return "" if service["status"] == "enabled" else "its compute service is disabled"

    def zoning(self, host: str, ours: Collection[str] = ()) -> Json | None:
        """Another aggregate that gives the host a zone. Nova allows one, and a lease needs it."""
        others = (each for each in self.aggregates_of(host) if each["id"] not in ours)
        return next((each for each in others if each["availability_zone"]), None)
