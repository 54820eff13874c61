"""Turns the names that users give to existing objects into ids."""

import asyncio
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from stoker.cloud.client import Call, Cloud, Query
from stoker.cloud.errors import CloudError, NoRoute, Refused
from stoker.cloud.services import CINDER, GLANCE, KEYSTONE, NEUTRON, NOVA, OCTAVIA, Service
from stoker.errors import suggestion
from stoker.kinds.marker import unmarked
from stoker.kinds.obstacle import project_of
from stoker.values import EXTERNAL_NETWORK, NETWORK_OF_SUBNET, OWN_PROJECT, Json, Named

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}")


@dataclass(frozen=True)
class _List:
    service: Service
    path: str
    key: str
    name: str = "name"
    answer: str = "id"  # The field by which other objects refer to one of these.
    query: Query = field(default_factory=dict)


_LISTS = {
    "network": _List(NEUTRON, "/networks", "networks"),
    "subnet": _List(NEUTRON, "/subnets", "subnets"),
    "subnet pool": _List(NEUTRON, "/subnetpools", "subnetpools"),
    "address scope": _List(NEUTRON, "/address-scopes", "address_scopes"),
    "segment": _List(NEUTRON, "/segments", "segments"),
    "port": _List(NEUTRON, "/ports", "ports"),
    "trunk": _List(NEUTRON, "/trunks", "trunks"),
    "router": _List(NEUTRON, "/routers", "routers"),
    "floating ip": _List(NEUTRON, "/floatingips", "floatingips", name="floating_ip_address"),
    "security group": _List(NEUTRON, "/security-groups", "security_groups"),
    "QoS policy": _List(NEUTRON, "/qos/policies", "policies"),
    "image": _List(GLANCE, "/images", "images"),
    "flavor": _List(NOVA, "/flavors", "flavors", query={"is_public": "None"}),
    "key pair": _List(NOVA, "/os-keypairs", "keypairs"),
    "server": _List(NOVA, "/servers", "servers"),
    "server group": _List(NOVA, "/os-server-groups", "server_groups"),
    "volume": _List(CINDER, "/volumes", "volumes"),
    "volume type": _List(CINDER, "/types", "volume_types", answer="name"),
    "snapshot": _List(CINDER, "/snapshots", "snapshots"),
    "backup": _List(CINDER, "/backups", "backups"),
    "load balancer": _List(OCTAVIA, "/lbaas/loadbalancers", "loadbalancers"),
    "load balancer flavor": _List(OCTAVIA, "/lbaas/flavors", "flavors"),
    "listener": _List(OCTAVIA, "/lbaas/listeners", "listeners"),
    "pool": _List(OCTAVIA, "/lbaas/pools", "pools"),
    "L7 policy": _List(OCTAVIA, "/lbaas/l7policies", "l7policies"),
    "project": _List(KEYSTONE, "/projects", "projects"),
    "user": _List(KEYSTONE, "/users", "users"),
}


class NotFound(CloudError):
    """A name means nothing, or more than one thing."""


class Directory:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self._found: dict[Named, Json] = {}
        self._asking: defaultdict[Named, asyncio.Lock] = defaultdict(asyncio.Lock)

    @staticmethod
    def knows(kind: str) -> bool:
        return kind in _LISTS

    async def id_of(self, named: Named) -> str:
        identity = self._cloud.identity
        if named.kind in (OWN_PROJECT, "project") and named.name in (
            "",
            identity.project_id,
            identity.project_name,
        ):
            return identity.project_id
        if named.kind == OWN_PROJECT:
            raise NotFound(f"a stack has one project, and {named.name!r} is another")
        if named.kind == NETWORK_OF_SUBNET:
            return str((await self.object(Named("subnet", named.name)))["network_id"])
        if named.kind == EXTERNAL_NETWORK:
            return await self._external_network()
        return str((await self.object(named))[_LISTS[named.kind].answer])

    async def zones(self) -> list[str]:
        listed = await self._cloud.collect(
            NOVA, "/os-availability-zone", "availabilityZoneInfo", {}
        )
        return [zone["zoneName"] for zone in listed]

    async def _external_network(self) -> str:
        listed = await self._cloud.collect(
            NEUTRON, "/networks", "networks", {"router:external": "True"}
        )
        external = [each for each in listed if each.get("router:external")]
        chosen = [each for each in external if each.get("is_default")] or external
        if len(chosen) != 1:
            names = ", ".join(each["name"] for each in external) or "there is none"
            raise NotFound(f"the cloud has no single external network to use as the pool: {names}")
        return str(chosen[0]["id"])

    async def object(self, named: Named) -> Json:
        async with self._asking[named]:
            if named not in self._found:
                self._found[named] = await self._search(named)
        return self._found[named]

    async def _search(self, named: Named) -> Json:
        sort = _LISTS[named.kind]
        if _UUID.fullmatch(named.name) and named.kind != "key pair":
            # A list may leave out what a read by id shows, such as a community image.
            with suppress(Refused, NoRoute):
                reply = await self._cloud.get(
                    Call(sort.service, "GET", f"{sort.path}/{named.name}")
                )
                for found in (reply, *reply.values()):  # Glance alone does not wrap it.
                    if isinstance(found, dict) and found.get("id") == named.name:
                        return found
        # Nova reads a name as a pattern, and cannot filter flavors or keys by it.
        filters = sort.service is not NOVA and named.kind not in ("volume type", "floating ip")
        listed = await self._list(sort, {sort.name: named.name} if filters else {})
        exact = [each for each in listed if named.name in (each["id"], each[sort.name])]
        own = [each for each in exact if project_of(each) == self._cloud.project_id]
        # Every project has a group called "default", and an admin sees them all.
        matches = own if own and named.kind == "security group" else exact
        if len(matches) > 1:
            ids = ", ".join(each["id"] for each in matches)
            raise NotFound(f"the {named.kind} name {named.name!r} is ambiguous: use one of {ids}")
        return matches[0] if matches else await self.missing(named)

    async def missing(self, named: Named) -> Json:
        sort = _LISTS[named.kind]
        hint = suggestion(
            named.name, (each[sort.name] or "" for each in await self._list(sort, {}))
        )
        raise NotFound(f"the cloud has no {named.kind} {named.name!r}{hint}")

    async def _list(self, sort: _List, query: Query) -> list[Json]:
        listed = await self._cloud.collect(
            sort.service, sort.path, sort.key, {**sort.query, **query}
        )
        return [
            each["keypair"] | {"id": each["keypair"]["name"]}
            if "keypair" in each
            else unmarked(each)
            for each in listed
        ]
