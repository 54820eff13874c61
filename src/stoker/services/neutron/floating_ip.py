"""Floating IPs."""

from collections.abc import Sequence
from dataclasses import replace

from stoker.base.ref import Ref
from stoker.base.values import Json
from stoker.cloud.errors import Refused
from stoker.drivers.base import Driver, Item
from stoker.drivers.hot_type import ResourceType, same
from stoker.drivers.lookup import Lookup
from stoker.drivers.marker import Marker
from stoker.drivers.obstacle import Nature, Obstacle
from stoker.drivers.purge_rules import Delete, precedes, used_by, uses
from stoker.schema.properties import (
    Prop,
    formatted,
    link,
)
from stoker.schema.samples import example_of
from stoker.services.neutron.base import NeutronDriver, where
from stoker.services.neutron.orders import after_subnets, after_way_out
from stoker.services.neutron.properties import (
    VALUE_SPECS,
    id_link,
    with_value_specs,
)
from stoker.services.neutron.router_ports import address_obstacle

# A floating IP can lead only to a port that is behind a router.
ROUTED_PORTS = [
    example_of(
        "port",
        name=f"port{n}",
        fixed_ips=[{"ip_address": f"10.1.0.{n}"}],
        depends_on=[example_of("router interface")],
    )
    for n in (21, 22)
]
_NEEDS_DESIGNATE = "the lab has no Designate"


def associations_of(driver: Driver, address: Json, port: Json) -> tuple[Ref, ...]:
    """An association names either the port, or the server that has it."""
    ends = filter(None, (port["id"], port.get("device_id")))
    return tuple(driver.ref("floating ip association", f"{address['id']}:{end}") for end in ends)


async def added_addresses(driver: Driver, ports: Sequence[Json]) -> list[list[Obstacle]]:
    """For each port, the floating IPs that lead to it, as additions."""
    ids = [port["id"] for port in ports if port["id"]]
    addresses = await where(driver.cloud, "/floatingips", "port_id", ids)
    return [
        [
            replace(
                address_obstacle(address, Nature.FOREIGN, "is associated with it"),
                prop="floating_ips",
                made_by=associations_of(driver, address, port),
            )
            for address in addresses
            if address["port_id"] == port["id"]
        ]
        for port in ports
    ]


class FloatingIp(NeutronDriver):
    name, path, key = "floating ip", "/floatingips", "floatingip"
    created_after = (
        after_subnets(lambda address: address["floating_network_id"]),
        *after_way_out(lambda ip, drafts: "port_id" in ip or drafts.has("floating ip association")),
    )
    derived = {"port_id": ("fixed_ip_address", "router_id")}
    assigned = ("floating_ip_address", "fixed_ip_address", "subnet_id")
    hot_types = (
        ResourceType(
            "OS::Neutron::FloatingIP",
            {
                "floating_network": id_link(
                    "network",
                    "The external network that the address is from.",
                    field="floating_network",
                    required=True,
                    fixed=True,
                    samples=["public"],
                ),
                "floating_subnet": link(
                    "subnet",
                    api="subnet_id",
                    fixed=True,
                    doc="The subnet of that network that the address is from.",
                    samples=["public-subnet"],
                ),
                "port_id": Prop(
                    names="port",
                    unset=None,
                    set_by_others=True,
                    doc="The port that it leads to.",
                    samples=ROUTED_PORTS,
                ),
                "fixed_ip_address": formatted(
                    "ip_addr",
                    doc="The address of that port that it leads to, if the port has several.",
                    samples=["10.1.0.21"],
                    sampled_with={"port_id": ROUTED_PORTS[0]},
                ),
                "floating_ip_address": formatted(
                    "ip_addr",
                    fixed=True,
                    doc="The address itself. Usually only an admin may choose it.",
                    untested="an address is unique in the whole cloud, which tests share",
                ),
                "dns_name": Prop(
                    fixed=True, doc="The name that is published for it.", untested=_NEEDS_DESIGNATE
                ),
                "dns_domain": Prop(
                    fixed=True, doc="The domain of that name.", untested=_NEEDS_DESIGNATE
                ),
                "value_specs": VALUE_SPECS,
            },
            same("router_id", "tenant_id", "floating_network_id", "fixed_ip_address", "port_id")
            | same("floating_ip_address"),
            with_value_specs,
            doc="A public address that can lead to a port.",
            example={"floating_network": "public"},
            can_be_external=True,
        ),
    )
    lookup = Lookup(name_field="floating_ip_address", filters_by_name=False)
    purge = Delete(
        ties=(
            uses("port", "port_id"),
            used_by("port", "port_id"),
            uses("port", "port_forwardings.internal_port_id"),
            used_by("port", "port_forwardings.internal_port_id"),
            uses("router", "router_id"),
            precedes("router interface", "router_id", "router_id"),
        )
    )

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

    async def write_obstacles(self, item: Item, refusal: Refused) -> list[Obstacle]:
        """A fixed address takes one floating IP."""
        port = item.fields.get("port_id") if refusal.status == 409 else None
        return [
            address_obstacle(rival, Nature.FOREIGN, f"is associated with port {port} already")
            for rival in await where(self.cloud, self.path, "port_id", [port] if port else [])
            if item.fields.get("fixed_ip_address") in (None, rival["fixed_ip_address"])
            and rival["id"] != item.fields.get("floatingip_id", item.id)
            and not item.marker.shares_owner(Marker.on(rival))
        ]

    async def additions(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        """An association, if the template gives the address no port."""
        ids = [None if item.fields.get("port_id") else item.seen["port_id"] for item in items]
        ports = {p["id"]: p for p in await where(self.cloud, "/ports", "id", [*filter(None, ids)])}
        return [
            [self._added_association(item.seen, ports.get(port_id, {"id": port_id}))]
            if port_id
            else []
            for item, port_id in zip(items, ids, strict=True)
        ]

    def _added_association(self, address: Json, port: Json) -> Obstacle:
        refs = associations_of(self, address, port)
        cut = address_obstacle(address, Nature.FOREIGN, f"leads to port {port['id']}")
        return replace(cut, kind=refs[0].kind, id=refs[0].id, prop="port_id", made_by=refs)

    def in_use(self, item: Item) -> bool:
        return item.seen["port_id"] not in (None, item.fields.get("port_id"))
