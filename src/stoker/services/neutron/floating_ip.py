"""Floating IPs, and their associations with ports."""

from stoker.base.values import Json
from stoker.cloud.errors import Refused
from stoker.drivers.base import Item
from stoker.drivers.hot_type import ResourceType, same
from stoker.drivers.lookup import Lookup
from stoker.drivers.marker import Marker
from stoker.drivers.obstacle import Nature, Obstacle
from stoker.drivers.purge_rules import Delete
from stoker.schema.properties import (
    ADDRESS,
    MAPPING,
    TEXT,
    Prop,
)
from stoker.services.neutron.base import NeutronDriver, where
from stoker.services.neutron.properties import id_property, with_value_specs
from stoker.services.neutron.users import address_obstacle


class FloatingIp(NeutronDriver):
    name, path, key = "floating ip", "/floatingips", "floatingip"
    fixed = ("floating_network_id", "subnet_id", "floating_ip_address", "dns_name", "dns_domain")
    defaults = {"port_id": None}
    links = {"floating_network_id": "network"}
    derived = {"port_id": ("fixed_ip_address", "router_id")}
    hot_types = (
        ResourceType(
            "OS::Neutron::FloatingIP",
            {
                "floating_network": id_property("network", field="floating_network", required=True),
                "floating_subnet": Prop(api="subnet_id", names="subnet"),
                "port_id": Prop(names="port"),
                "fixed_ip_address": ADDRESS,
                "floating_ip_address": ADDRESS,
                "dns_name": TEXT,
                "dns_domain": TEXT,
                "value_specs": MAPPING,
            },
            same("router_id", "tenant_id", "floating_network_id", "fixed_ip_address", "port_id")
            | same("floating_ip_address"),
            with_value_specs,
            can_be_external=True,
        ),
    )
    lookup = Lookup(name_field="floating_ip_address", filters_by_name=False)
    purge = Delete()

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

    def in_use(self, item: Item) -> bool:
        return item.seen["port_id"] not in (None, item.fields.get("port_id"))
