"""Subnets."""

import ipaddress
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from stoker.base.values import Json
from stoker.cloud.errors import Refused
from stoker.drivers.base import Item
from stoker.drivers.compare import canonical
from stoker.drivers.hot_type import Expansion, ResourceType, same
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Nature, Obstacle
from stoker.drivers.purge_rules import Delete
from stoker.schema import coerce
from stoker.schema.properties import (
    TEXT,
    Prop,
    PropertyError,
    Schema,
    flag,
    link,
    one_of,
)
from stoker.schema.samples import example_of
from stoker.services.neutron.addresses import SELF_ASSIGNED, overlap, subnets_of
from stoker.services.neutron.base import NeutronDriver, where
from stoker.services.neutron.properties import (
    COMMON,
    SAMPLE_ROUTES,
    address_range,
    id_link,
    route_keys,
    with_defaults,
)
from stoker.services.neutron.router_ports import ROUTER_OWNERS, interface_obstacle
from stoker.services.neutron.users import PortUsers


def _subnet(fields: Json, expansion: Expansion) -> Json:
    if not fields.keys() & {"cidr", "subnetpool_id"}:
        raise PropertyError(["cidr"], "is required, unless there is a subnetpool")
    if fields.get("gateway_ip") == "":
        fields["gateway_ip"] = None
    return with_defaults(fields, expansion)


def _usual_pools(cidr: str, gateway: str | None) -> list[Json]:
    """Every address that a host can have, but for the gateway."""
    whole = ipaddress.ip_network(cidr)
    first, last = whole[1], whole[-2 if whole.version == 4 else -1]
    spans: list[tuple[Any, Any]] = [(first, last)]
    if gateway and (taken := ipaddress.ip_address(gateway)) in whole and taken != whole[0]:
        spans = [(first, taken - 1), (taken + 1, last)]
    return [{"start": str(start), "end": str(end)} for start, end in spans if start <= end]


def _ipv6_mode(doc: str) -> Prop:
    return one_of(
        *("dhcpv6-stateful", "dhcpv6-stateless", "slaac"),
        fixed=True,
        doc=doc,
        sampled_with={"ip_version": 6, "cidr": "fd00:1::/64"},
    )


_POOL: Schema = {
    "start": Prop(required=True, doc="The first address."),
    "end": Prop(required=True, doc="The last address."),
}


def _is_spare_address(item: Item, port: Json, user: Obstacle) -> bool:
    """A balancer's port gets a SLAAC address unasked, and nobody can take that off it."""
    is_unasked = item.seen.get("ipv6_address_mode") in SELF_ASSIGNED and len(port["fixed_ips"]) > 1
    return is_unasked and user.kind == "load balancer" and item.marker.shares_owner(user.marker)


class Subnet(NeutronDriver):
    name, path, key = "subnet", "/subnets", "subnet"
    is_optional = False
    enforced = ("gateway_ip", "allocation_pools")
    check_before_delete = True  # Neutron deletes a SLAAC subnet whoever has an address from it.
    hot_types = (
        ResourceType(
            "OS::Neutron::Subnet",
            {
                **COMMON,
                "network": id_link("network", "Its network.", required=True, fixed=True),
                "cidr": Prop(
                    address_range,
                    fixed=True,
                    doc="Its range of addresses. It is required unless there is a `subnetpool`.",
                    samples=["10.1.0.0/24", "10.1.0.0/23"],
                ),
                "subnetpool": link(
                    "subnet pool",
                    api="subnetpool_id",
                    fixed=True,
                    doc="The pool that its range is taken from.",
                    sampled_with={"cidr": None},
                ),
                "prefixlen": Prop(
                    coerce.integer,
                    fixed=True,
                    doc="The length of the prefix that is taken from the pool.",
                    samples=[25, 26],
                    sampled_with={"cidr": None, "subnetpool": example_of("subnet pool")},
                ),
                "ip_version": Prop(
                    coerce.integer,
                    default=4,
                    choices=(4, 6),
                    fixed=True,
                    doc="The IP version of its range.",
                    samples=[4],
                ),
                "gateway_ip": Prop(
                    blank_counts=True,
                    null_is_blank=True,
                    doc="Its gateway. The default is its first address; `null` means no gateway.",
                    samples=["10.1.0.254", "10.1.0.100"],
                ),
                "enable_dhcp": flag(True, doc="Whether DHCP serves it."),
                "dns_nameservers": Prop(
                    items=TEXT,
                    unset=[],
                    doc="The name servers that DHCP announces, in order.",
                    samples=[["192.0.2.1", "192.0.2.2"], ["192.0.2.3"]],
                ),
                "allocation_pools": Prop(
                    items=Prop(keys=_POOL),
                    doc="The addresses that ports get. The default is all but the gateway.",
                    samples=[
                        [{"start": f"10.1.0.{n}", "end": f"10.1.0.{n + 9}"} for n in starts]
                        for starts in ((10, 30), (50,))
                    ],
                ),
                "host_routes": Prop(
                    items=Prop(keys=route_keys()),
                    unset=[],
                    set_by_others=True,
                    doc="The routes that DHCP announces.",
                    samples=SAMPLE_ROUTES,
                ),
                "ipv6_ra_mode": _ipv6_mode("What Neutron's router advertisements say."),
                "ipv6_address_mode": _ipv6_mode("How ports get their IPv6 addresses."),
                "segment": Prop(
                    api="segment_id",
                    names="segment",
                    doc="The segment of a routed network that it is on.",
                    on_change="replaces, unless it had none",
                    untested="Stoker has no type that makes a segment",
                ),
            },
            same("name", "network_id", "tenant_id", "allocation_pools", "gateway_ip", "host_routes")
            | same("ip_version", "cidr", "dns_nameservers", "enable_dhcp"),
            _subnet,
            doc="A range of IP addresses on a network.",
            example={"network": example_of("network"), "cidr": "10.1.0.0/24"},
            can_be_external=True,
        ),
    )
    lookup = Lookup(("neutron.subnet",))
    purge = Delete()

    def defaults_for(self, item: Item, wanted: Json) -> Mapping[str, Any]:
        whole = ipaddress.ip_network(item.seen["cidr"])
        is_delegated = item.seen.get("subnetpool_id") == "prefix_delegation"
        if whole.num_addresses < 4 or is_delegated:
            return self.defaults
        # Which of its first two addresses an IPv6 subnet gets depends on Neutron's release.
        usual = [str(whole[n]) for n in ((1,) if whole.version == 4 else (0, 1))]
        live = item.seen["gateway_ip"]
        is_usual = live in usual and "gateway_ip" not in item.fields
        default = live if is_usual else usual[-1 if item.seen.get("subnetpool_id") else 0]
        try:
            pools = _usual_pools(item.seen["cidr"], wanted.get("gateway_ip", default))
        except ValueError:  # The gateway is not known yet, or is one that Neutron will refuse.
            return self.defaults
        return {**self.defaults, "gateway_ip": default, "allocation_pools": pools}

    def changes(self, item: Item, wanted: Json) -> Json:
        found = super().changes(item, wanted)
        servers = wanted.get("dns_nameservers", [])
        if [*map(canonical, servers)] != [*map(canonical, item.seen["dns_nameservers"])]:
            found["dns_nameservers"] = servers  # Here the order matters.
        return found

    def forcing(self, sent: Json, wanted: Json) -> list[str]:
        moves = sent.get("segment_id") not in (None, wanted.get("segment_id"))
        return super().forcing(sent, wanted) + ["segment_id"] * moves

    def claims(self, fields: Json) -> set[str]:
        return {f"ranges:{fields['network_id']}"} if "cidr" in fields else set()

    def conflicts(self, fields: Json, other: Json) -> bool:
        return overlap(fields.get("cidr"), other.get("cidr"))

    async def write_obstacles(self, item: Item, refusal: Refused) -> list[Obstacle]:
        if refusal.error_type != "GatewayIpInUse":
            return []
        ports = await where(self.cloud, "/ports", "network_id", [item.seen["network_id"]])
        # Traffic stops when the interface goes, so that is left to the user.
        return [
            replace(found, nature=Nature.FOREIGN, remedy=None)
            for port in ports
            if port["device_owner"] in ROUTER_OWNERS and item.id in subnets_of(port)
            for found in [interface_obstacle(port, item.id, "holds the old gateway address")]
        ]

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
                for obstacle in users.of_any_port(port, item.marker, item.id)
                if not _is_spare_address(item, port, obstacle)
            ]
            for item in items
        ]

    async def additions(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        describe = "{destination} via {nexthop}".format_map
        return [
            self.added_items(item, "host_routes", "host route", describe, "--no-host-route")
            for item in items
        ]
