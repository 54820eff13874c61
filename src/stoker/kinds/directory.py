"""Turns the names that users give to existing objects into ids."""

import asyncio
import re
from collections import defaultdict

from stoker.cloud.client import Call, Cloud
from stoker.cloud.errors import CloudError, Refused
from stoker.cloud.services import CINDER, GLANCE, NEUTRON, NOVA, OCTAVIA, Service
from stoker.errors import suggestion
from stoker.kinds.obstacle import project_of
from stoker.values import Json, Named

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Where each sort of object is listed, and under which key.
_LISTS: dict[str, tuple[Service, str, str]] = {
    "network": (NEUTRON, "/networks", "networks"),
    "subnet": (NEUTRON, "/subnets", "subnets"),
    "subnet pool": (NEUTRON, "/subnetpools", "subnetpools"),
    "port": (NEUTRON, "/ports", "ports"),
    "router": (NEUTRON, "/routers", "routers"),
    "security group": (NEUTRON, "/security-groups", "security_groups"),
    "QoS policy": (NEUTRON, "/qos/policies", "policies"),
    "image": (GLANCE, "/images", "images"),
    "flavor": (NOVA, "/flavors", "flavors"),
    "key pair": (NOVA, "/os-keypairs", "keypairs"),
    "server": (NOVA, "/servers", "servers"),
    "volume": (CINDER, "/volumes", "volumes"),
    "snapshot": (CINDER, "/snapshots", "snapshots"),
    "load balancer": (OCTAVIA, "/lbaas/loadbalancers", "loadbalancers"),
    "load balancer flavor": (OCTAVIA, "/lbaas/flavors", "flavors"),
    "listener": (OCTAVIA, "/lbaas/listeners", "listeners"),
    "pool": (OCTAVIA, "/lbaas/pools", "pools"),
}
NETWORK_OF_SUBNET = "network of subnet"


class NotFound(CloudError):
    """A name means nothing, or more than one thing."""


class Directory:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self._found: dict[Named, Json] = {}
        self._asking: defaultdict[Named, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def id_of(self, named: Named) -> str:
        if named.kind == NETWORK_OF_SUBNET:
            return str((await self._object(Named("subnet", named.name)))["network_id"])
        return str((await self._object(named))["id"])

    async def _object(self, named: Named) -> Json:
        async with self._asking[named]:
            if named not in self._found:
                self._found[named] = await self._search(named)
        return self._found[named]

    async def _search(self, named: Named) -> Json:
        service, path, key = _LISTS[named.kind]
        if _UUID.fullmatch(named.name) and named.kind != "key pair":
            try:
                # A list may leave out what a read by id shows, such as a community image.
                reply = await self._cloud.get(Call(service, "GET", f"{path}/{named.name}"))
                for found in (reply, *reply.values()):  # Glance alone does not wrap it.
                    if isinstance(found, dict) and found.get("id") == named.name:
                        return found
            except Refused:
                pass
        # Nova reads a name as a pattern, and cannot filter flavors or keys by it.
        query = {} if service is NOVA else {"name": named.name}
        listed = await self._cloud.collect(service, path, key, query)
        if named.kind == "key pair":
            listed = [each["keypair"] | {"id": each["keypair"]["name"]} for each in listed]
        exact = [each for each in listed if named.name in (each["id"], each["name"])]
        own = [each for each in exact if project_of(each) == self._cloud.project_id]
        # Every project has a group called "default", and an admin sees them all.
        matches = own if own and named.kind == "security group" else exact
        if len(matches) > 1:
            ids = ", ".join(each["id"] for each in matches)
            raise NotFound(f"the {named.kind} name {named.name!r} is ambiguous: use one of {ids}")
        if not matches:
            hint = suggestion(named.name, (each["name"] or "" for each in listed))
            raise NotFound(f"the cloud has no {named.kind} {named.name!r}{hint}")
        return matches[0]
