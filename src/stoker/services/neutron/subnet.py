"""Subnets."""

from collections.abc import Sequence

from stoker.base.values import Json
from stoker.drivers.base import Item
from stoker.drivers.hot_type import Expansion, ResourceType, same
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Obstacle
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
from stoker.services.neutron.base import NeutronDriver, where
from stoker.services.neutron.properties import (
    COMMON,
    SAMPLE_ROUTES,
    address_range,
    id_link,
    route_keys,
    with_defaults,
)
from stoker.services.neutron.users import PortUsers, subnets_of


def _subnet(fields: Json, expansion: Expansion) -> Json:
    if not fields.keys() & {"cidr", "subnetpool_id"}:
        raise PropertyError(["cidr"], "is required, unless there is a subnetpool")
    if fields.get("gateway_ip") == "":
        fields["gateway_ip"] = None
    return with_defaults(fields, expansion)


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


class Subnet(NeutronDriver):
    name, path, key = "subnet", "/subnets", "subnet"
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
