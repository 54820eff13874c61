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
    REQUIRED,
    TEXTS,
    WHOLE,
    Prop,
    PropertyError,
    flag,
    one_of,
)
from stoker.services.neutron.base import NeutronDriver, where
from stoker.services.neutron.properties import (
    COMMON,
    ROUTE,
    address_range,
    id_property,
    with_defaults,
)
from stoker.services.neutron.users import PortUsers, subnets_of


def _subnet(fields: Json, expansion: Expansion) -> Json:
    if not fields.keys() & {"cidr", "subnetpool_id"}:
        raise PropertyError(["cidr"], "is required, unless there is a subnetpool")
    if fields.get("gateway_ip") == "":
        fields["gateway_ip"] = None
    return with_defaults(fields, expansion)


_IPV6_MODE = one_of("dhcpv6-stateful", "dhcpv6-stateless", "slaac")


class Subnet(NeutronDriver):
    name, path, key = "subnet", "/subnets", "subnet"
    fixed = (
        *("network_id", "cidr", "ip_version", "subnetpool_id", "prefixlen"),
        *("ipv6_ra_mode", "ipv6_address_mode"),
    )
    defaults = {"tags": [], "dns_nameservers": [], "host_routes": []}
    links = {"network_id": "network", "subnetpool_id": "subnet pool"}
    hot_types = (
        ResourceType(
            "OS::Neutron::Subnet",
            {
                **COMMON,
                "network": id_property("network", required=True),
                "cidr": Prop(address_range),
                "subnetpool": Prop(api="subnetpool_id", names="subnet pool"),
                "prefixlen": WHOLE,
                "ip_version": Prop(coerce.integer, default=4, choices=(4, 6)),
                "gateway_ip": Prop(blank_counts=True),
                "enable_dhcp": flag(True),
                "dns_nameservers": TEXTS,
                "allocation_pools": Prop(items=Prop(keys={"start": REQUIRED, "end": REQUIRED})),
                "host_routes": Prop(items=Prop(keys=ROUTE)),
                "ipv6_ra_mode": _IPV6_MODE,
                "ipv6_address_mode": _IPV6_MODE,
                "segment": Prop(api="segment_id", names="segment"),
            },
            same("name", "network_id", "tenant_id", "allocation_pools", "gateway_ip", "host_routes")
            | same("ip_version", "cidr", "dns_nameservers", "enable_dhcp"),
            _subnet,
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
