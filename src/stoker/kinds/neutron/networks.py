"""Networks, subnets and their pools, ports and trunks."""

import ipaddress
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from stoker.cloud.errors import Refused
from stoker.kinds.base import Item, Reading
from stoker.kinds.marker import unmarked
from stoker.kinds.neutron.base import NeutronKind, where
from stoker.kinds.neutron.users import PortUsers, address_obstacle, subnets_of, unchanged
from stoker.kinds.obstacle import Nature, Obstacle, openstack
from stoker.values import Json, is_known


class Network(NeutronKind):
    name, path, key = "network", "/networks", "network"
    fixed = (
        *("availability_zone_hints", "provider:network_type"),
        *("provider:physical_network", "provider:segmentation_id"),
    )
    defaults: ClassVar[dict[str, Any]] = {"tags": [], "qos_policy_id": None, "description": ""}
    perilous = True  # It takes every subnet along.

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        ids = [item.id for item in items]
        ports = await where(self.cloud, "/ports", "network_id", ids)
        having = [item.id for item in items if item.seen.get("subnets")]
        subnets = await where(self.cloud, "/subnets", "network_id", having)
        users = await PortUsers.of(self, ports, trunks=True)
        found: dict[str, list[Obstacle]] = {network: [] for network in ids}
        for port in ports:
            found[port["network_id"]] += users.of_any_port(port, "network")
        for subnet in subnets:
            command = openstack("subnet delete", subnet["id"])
            found[subnet["network_id"]].append(
                Obstacle.about(
                    subnet, Nature.PART, "subnet", relation="is on the network", command=command
                )
            )
        return [found[network] for network in ids]


class Subnet(NeutronKind):
    name, path, key = "subnet", "/subnets", "subnet"
    fixed = (
        *("network_id", "cidr", "ip_version", "subnetpool_id", "prefixlen"),
        *("ipv6_ra_mode", "ipv6_address_mode"),
    )
    defaults: ClassVar[dict[str, Any]] = {"tags": [], "dns_nameservers": [], "host_routes": []}
    links = ("network_id", "subnetpool_id")

    def changes(self, item: Item, wanted: Json) -> Json:
        found = super().changes(item, wanted)
        servers, live = wanted.get("dns_nameservers", []), item.seen["dns_nameservers"]
        if servers != live and sorted(servers) == sorted(live):  # Here the order matters.
            found["dns_nameservers"] = servers
        return found

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        network_ids = [item.seen["network_id"] for item in items]
        ids = {item.id for item in items}
        ports = await where(self.cloud, "/ports", "network_id", network_ids)
        ports = [port for port in ports if ids.intersection(subnets_of(port))]
        users = await PortUsers.of(self, ports, trunks=True)
        return [
            [
                obstacle
                for port in ports
                if item.id in subnets_of(port)
                for obstacle in users.of_any_port(port, "subnet")
            ]
            for item in items
        ]


def _merged(prefixes: list[str]) -> list[str]:
    ranges: list[Any] = [ipaddress.ip_network(prefix, strict=False) for prefix in prefixes]
    return [str(each) for each in ipaddress.collapse_addresses(ranges)]


class SubnetPool(NeutronKind):
    name, path, key = "subnet pool", "/subnetpools", "subnetpool"
    fixed = ("shared",)
    defaults: ClassVar[dict[str, Any]] = {"tags": [], "address_scope_id": None}

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        lengths = ("default_prefixlen", "min_prefixlen", "max_prefixlen")  # Shown as strings.
        return [
            pool | {name: int(pool[name]) for name in lengths} if isinstance(pool, dict) else pool
            for pool in await super().read(items)
        ]

    def changes(self, item: Item, wanted: Json) -> Json:
        # Neutron joins prefixes that touch.
        return super().changes(item, wanted | {"prefixes": _merged(wanted["prefixes"])})

    def forcing(self, sent: Json, wanted: Json) -> list[str]:
        old, new = sent["prefixes"], wanted["prefixes"]
        try:
            grows = is_known(new) and _merged([*old, *new]) == _merged(new)
        except TypeError:  # They are of the other IP version.
            grows = False
        return super().forcing(sent, wanted) + ["prefixes"] * (not grows)

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        subnets = await where(self.cloud, "/subnets", "subnetpool_id", [item.id for item in items])
        return [
            [
                Obstacle.about(
                    subnet,
                    Nature.FOREIGN,
                    "subnet",
                    relation="has its addresses from the pool",
                    command=openstack("subnet delete", subnet["id"]),
                )
                for subnet in subnets
                if subnet["subnetpool_id"] == item.id
            ]
            for item in items
        ]


class Port(NeutronKind):
    name, path, key = "port", "/ports", "port"
    fixed = ("network_id", "mac_address")
    defaults: ClassVar[dict[str, Any]] = {
        "tags": [],
        "allowed_address_pairs": [],
        "qos_policy_id": None,
        "device_id": "",
        "device_owner": "",
    }
    links = ("network_id", "fixed_ips", "security_groups")
    perilous = True  # It can be pulled from under a running server.
    # A port takes 0.3 s, in bulk too, and a batch must end well within the search's grace.
    bulk_size = 20

    def fields_of(self, seen: Json) -> Json:
        """What it needs is read from the port itself, as that may change."""
        return {"network_id": seen["network_id"]}

    def claims(self, fields: Json) -> set[str]:
        addresses = [each.get("ip_address") for each in fields.get("fixed_ips", [])]
        addresses.append(fields.get("mac_address"))
        return {f"address:{fields['network_id']}:{address}" for address in addresses if address}

    def changes(self, item: Item, wanted: Json) -> Json:
        dropped = "security_groups" in item.fields and "security_groups" not in wanted
        return super().changes(item, wanted) | ({"security_groups": None} if dropped else {})

    async def update(self, item: Item, changes: Json) -> None:
        if changes.get("security_groups", []) is None:  # Back to what a new port would get.
            secured = (item.seen | changes).get("port_security_enabled", True)
            groups = await where(self.cloud, "/security-groups", "name", ["default"] * secured)
            changes = changes | {"security_groups": [g["id"] for g in groups if self.in_project(g)]}
        await super().update(item, changes)

    async def extra(self, item: Item, name: str) -> Any:
        """Its `network`, or its `subnets`."""
        ids = [item.seen["network_id"]] if name == "network" else subnets_of(item.seen)
        peers = await self.peer(name.removesuffix("s"), NeutronKind).fetch(ids, {"id": ids})
        found = [unmarked(peers[each] or {}) for each in ids]
        return found[0] if name == "network" else found

    async def hindrances(self, item: Item, refusal: Refused) -> list[Obstacle]:
        if not item.id or "floating ip" not in refusal.message.lower():
            return []
        return [
            address_obstacle(address, Nature.FOREIGN, "holds on to the port's old address")
            for address in await where(self.cloud, "/floatingips", "port_id", [item.id])
        ]

    def is_guarded(self, item: Item) -> bool:
        return bool(unchanged(item.seen))

    async def delete(self, item: Item) -> None:
        await self.cloud.send(replace(self.call("DELETE", item.id), headers=unchanged(item.seen)))

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        # A subport need not show its trunk, so that is looked for once a delete has not worked.
        trunks = any(
            item.deleting or item.seen["device_owner"] == "trunk:subport" for item in items
        )
        users = await PortUsers.of(self, [item.seen for item in items], trunks=trunks)
        return [users.of_our_port(item.seen, item.fields) for item in items]


class Trunk(NeutronKind):
    name, path, key, cli = "trunk", "/trunks", "trunk", "network trunk"
    fixed = ("port_id",)
    defaults: ClassVar[dict[str, Any]] = {
        "sub_ports": [],
        "description": "",
        "admin_state_up": True,
    }
    links = ("port_id", "sub_ports")
    perilous = True  # Some drivers let it go while a server sends through it.

    def claims(self, fields: Json) -> set[str]:
        return {f"trunk:{each['port_id']}" for each in (fields, *fields.get("sub_ports", []))}

    async def update(self, item: Item, changes: Json) -> None:
        fields = {name: value for name, value in changes.items() if name != "sub_ports"}
        if "sub_ports" in changes:
            live, wanted = item.seen["sub_ports"], changes["sub_ports"]
            if await self._enable(item):
                fields.setdefault("admin_state_up", False)
            for verb, these, those in (("remove", live, wanted), ("add", wanted, live)):
                if ports := [each for each in these if each not in those]:
                    await self.cloud.send(
                        self.call("PUT", item.id, f"/{verb}_subports", {"sub_ports": ports})
                    )
        await super().update(item, fields)

    async def delete(self, item: Item) -> None:
        await self._enable(item)
        await super().delete(item)

    async def _enable(self, item: Item) -> bool:
        """One that is disabled takes no other change."""
        if was_disabled := not item.seen["admin_state_up"]:
            await super().update(item, {"admin_state_up": True})
        return was_disabled

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        ports = await where(self.cloud, "/ports", "id", [item.seen["port_id"] for item in items])
        users = await PortUsers.of(self, ports, trunks=False)
        found = {port["id"]: users.of_our_port(port, {}) for port in ports}
        # Our own server may stay: it is the template that takes the trunk from under it.
        return [
            [
                each
                for each in found.get(item.seen["port_id"], [])
                if each.kind == "server" and not item.marker.shares_owner(each.marker)
            ]
            for item in items
        ]
