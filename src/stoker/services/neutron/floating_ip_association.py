"""Associations of floating IPs with ports."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from stoker.base.ref import Ref
from stoker.base.values import Json, present
from stoker.cloud.errors import CloudError, Refused
from stoker.drivers.base import Driver, Impeded, Item, Reading
from stoker.drivers.hot_type import ResourceType
from stoker.drivers.marker import Marker
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import GoesWith
from stoker.schema.properties import (
    formatted,
    link,
)
from stoker.schema.samples import example_of
from stoker.services.neutron.base import unchanged, where
from stoker.services.neutron.dialect import NEUTRON
from stoker.services.neutron.floating_ip import ROUTED_PORTS, FloatingIp
from stoker.services.neutron.orders import after_way_out
from stoker.services.neutron.router_ports import address_obstacle


def _association_id(fields: Json) -> str:
    return f"{fields['floatingip_id']}:{fields.get('port_id') or fields['server_id']}"


class Association(Driver):
    """Of a floating IP with a port, or with the first IPv4 address of a server."""

    name, service = "floating ip association", NEUTRON
    # Nova's type for an association names a server instead of a port.
    fixed = ("server_id",)
    links = {"server_id": "server"}
    created_after = after_way_out(lambda own, drafts: True)
    synchronous = has_natural_key = exclusive = expendable = True
    own_id = "(?P<floatingip_id>.+):(?P<port_id>.+)"
    restated_by = {"floating ip": "port_id"}
    hot_types = (
        ResourceType(
            "OS::Neutron::FloatingIPAssociation",
            {
                "floatingip_id": link(
                    "floating ip", required=True, fixed=True, doc="The floating IP."
                ),
                "port_id": link(
                    "port",
                    required=True,
                    fixed=True,
                    doc="The port that it is to lead to.",
                    samples=ROUTED_PORTS,
                ),
                "fixed_ip_address": formatted(
                    "ip_addr",
                    fixed=True,
                    doc="The address of that port that it leads to, if the port has several.",
                    samples=["10.1.0.21"],
                ),
            },
            doc="Points a floating IP at a port.",
            example={"floatingip_id": example_of("floating ip"), "port_id": ROUTED_PORTS[0]},
        ),
    )
    purge = GoesWith("floating ip")

    @property
    def _addresses(self) -> FloatingIp:
        return self.peer("floating ip", FloatingIp)

    def is_restated(self, fields: Json, value: Any) -> bool:
        return bool(value == fields.get("port_id"))

    def deleted_with(self, fields: Json, seen: Json) -> set[Ref]:
        return {self.ref("floating ip", fields["floatingip_id"])}

    def claims(self, fields: Json) -> set[str]:
        target = fields.get("port_id") or fields["server_id"], fields.get("fixed_ip_address")
        return {f"association:{fields['floatingip_id']}", f"association:{target}"}

    async def _views(self, items: Sequence[Item]) -> list[Json | None]:
        ids = [item.fields["floatingip_id"] for item in items]
        addresses = await self._addresses.fetch(ids, {"id": ids} if len(ids) == 1 else None)
        servers = [item.fields["server_id"] for item in items if "server_id" in item.fields]
        devices = {
            p["id"]: p["device_id"] for p in await where(self.cloud, "/ports", "device_id", servers)
        }

        def view(fields: Json) -> Json | None:
            address = addresses[fields["floatingip_id"]]
            if not address or not address["port_id"]:
                return None
            live = address | {"server_id": devices.get(address["port_id"])}
            if any(
                live[name] != value for name, value in fields.items() if name != "floatingip_id"
            ):
                return None
            shown = {name: address.get(name) for name in ("port_id", "revision_number")}
            return shown | {"id": _association_id(fields)}

        return [view(item.fields) for item in items]

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        return [*await self._views(items)]

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        return [[view] if view else [] for view in await self._views(items)]

    async def prepare(self, item: Item) -> Json:
        fields = item.fields
        address = await self._addresses.one(fields["floatingip_id"]) or {}
        if address.get("port_id") and not item.marker.shares_owner(Marker.on(address)):
            # Neutron would take it from whoever has it now.
            relation = f"is associated with port {address['port_id']}"
            raise Impeded(address_obstacle(address, Nature.FOREIGN, relation))
        if "port_id" in fields:
            return present({name: fields.get(name) for name in ("port_id", "fixed_ip_address")})
        ports = await where(self.cloud, "/ports", "device_id", [fields["server_id"]])
        for port in sorted(ports, key=lambda port: (port["created_at"], port["name"])):
            for each in port["fixed_ips"]:
                if ":" not in each["ip_address"]:
                    return {"port_id": port["id"], "fixed_ip_address": each["ip_address"]}
        raise CloudError(f"server {fields['server_id']} has no IPv4 address")

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        body = {"floatingip": item.prepared}
        reply = await self.cloud.send(
            self._addresses.call("PUT", item.fields["floatingip_id"], body=body)
        )
        return [_association_id(item.fields) if "floatingip" in reply else ""]

    async def write_obstacles(self, item: Item, refusal: Refused) -> list[Obstacle]:
        return await self._addresses.write_obstacles(item, refusal)

    async def delete(self, item: Item) -> None:
        call = self._addresses.call(
            "PUT", item.fields["floatingip_id"], body={"floatingip": {"port_id": None}}
        )
        await self.cloud.send(replace(call, headers=unchanged(item.seen)))

    def delete_command(self, item: Item) -> str:
        return openstack("floating ip unset --port", item.fields["floatingip_id"])
