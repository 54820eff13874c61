"""Networks, subnets, ports and floating IPs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from stoker.cloud.errors import Refused
from stoker.kinds.base import Item
from stoker.kinds.neutron.base import NeutronKind, where
from stoker.kinds.neutron.users import PortUsers, address_obstacle, subnets_of, unchanged
from stoker.kinds.obstacle import Nature, Obstacle, openstack
from stoker.values import Json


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
        subnets = await where(self.cloud, "/subnets", "network_id", ids)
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
    links = ("network_id",)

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

    async def hindrances(self, item: Item, refusal: Refused) -> list[Obstacle]:
        if not item.id or "floating ip" not in refusal.message.lower():
            return []
        return [
            address_obstacle(address, Nature.FOREIGN, "holds on to the port's old address")
            for address in await where(self.cloud, "/floatingips", "port_id", [item.id])
        ]

    async def delete(self, item: Item) -> None:
        await self.cloud.send(replace(self.call("DELETE", item.id), headers=unchanged(item.seen)))

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        # A subport need not show its trunk, so that is looked for once a delete has not worked.
        trunks = any(
            item.deleting or item.seen["device_owner"] == "trunk:subport" for item in items
        )
        users = await PortUsers.of(self, [item.seen for item in items], trunks=trunks)
        return [users.of_our_port(item.seen, item.fields) for item in items]


class FloatingIp(NeutronKind):
    name, path, key = "floating ip", "/floatingips", "floatingip"
    fixed = ("floating_network_id", "subnet_id", "floating_ip_address", "dns_name", "dns_domain")
    defaults: ClassVar[dict[str, Any]] = {"port_id": None}
    links = ("floating_network_id",)
    derived: ClassVar[dict[str, tuple[str, ...]]] = {"port_id": ("fixed_ip_address", "router_id")}

    def claims(self, fields: Json) -> set[str]:
        return {
            f"floating:{fields['floating_network_id']}:{fields[name]}"
            for name in ("floating_ip_address", "port_id")
            if fields.get(name)
        }

    def changes(self, item: Item, wanted: Json) -> Json:
        found = super().changes(item, wanted)
        together = ("port_id", "fixed_ip_address")  # Neutron takes the address only with the port.
        if found.keys() & together:
            found |= {name: wanted[name] for name in together if name in wanted}
        return found

    def in_use(self, item: Item) -> bool:
        return item.seen["port_id"] not in (None, item.fields.get("port_id"))
