"""Compute hosts, which only an admin can see."""

import asyncio
import json

from stoker.base.values import HOST_FACTS, Json
from stoker.cloud.client import Cloud
from stoker.drivers.obstacle import Nature, Obstacle, openstack, project_of
from stoker.services.nova.dialect import NOVA

HOST = "OS-EXT-SRV-ATTR:host"


async def compute_services(cloud: Cloud) -> dict[str, Json]:
    """By the name of their host."""
    listed = await cloud.collect(NOVA, "/os-services", "services", {"binary": "nova-compute"})
    return {each["host"]: each for each in listed if each["binary"] == "nova-compute"}


async def hypervisors(cloud: Cloud) -> list[Json]:
    """What Blazar keeps of each. Aggregates know a host by its `service_name`."""
    return [
        {name: each.get(name) for name in HOST_FACTS}
        | {"service_name": each["service"]["host"], "cpu_info": json.dumps(each.get("cpu_info"))}
        for each in await cloud.collect(NOVA, "/os-hypervisors/detail", "hypervisors", {})
    ]


async def all_servers(cloud: Cloud, **filters: str) -> list[Json]:
    """Of every project. Nova drops some filters silently, so callers check them again."""
    query = {"all_tenants": "1", **filters}
    return await cloud.collect(NOVA, "/servers/detail", "servers", query)


async def with_soft_deleted(cloud: Cloud, **filters: str) -> list[Json]:
    """Ordinary lists hide those."""
    live, hidden = await asyncio.gather(
        all_servers(cloud, **filters),
        all_servers(cloud, **filters, deleted="true", status="SOFT_DELETED"),
    )
    return [*{e["id"]: e for e in (*live, *hidden) if e["status"] != "DELETED"}.values()]


async def servers_on(cloud: Cloud, host: str) -> list[Json]:
    return [each for each in await with_soft_deleted(cloud, host=host) if each.get(HOST) == host]


def server_on_host(server: Json) -> Obstacle:
    return Obstacle.about(
        server,
        Nature.FOREIGN,
        "server",
        relation=f"of project {project_of(server)} is on {server[HOST]}",
        command=openstack("server delete", server["id"]),
    )
