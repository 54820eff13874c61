"""Floating IPs, and their associations with ports."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from stoker.cloud.errors import CloudError, Refused
from stoker.cloud.services import NEUTRON
from stoker.kinds.base import Impeded, Item, Kind, Reading
from stoker.kinds.marker import Marker
from stoker.kinds.neutron.base import NeutronKind, where
from stoker.kinds.neutron.users import address_obstacle, unchanged
from stoker.kinds.obstacle import Nature, Obstacle, openstack
from stoker.values import Json, present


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

    async def hindrances(self, item: Item, refusal: Refused) -> list[Obstacle]:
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


def _association_id(fields: Json) -> str:
    return f"{fields['floatingip_id']}:{fields.get('port_id') or fields['server_id']}"


class Association(Kind):
    """Of a floating IP with a port, or with the first IPv4 address of a server."""

    name, service = "floating ip association", NEUTRON
    fixed = ("floatingip_id", "port_id", "server_id", "fixed_ip_address")
    links = ("floatingip_id", "port_id", "server_id")
    synchronous = natural = exclusive = expendable = True

    @property
    def _addresses(self) -> FloatingIp:
        return self.peer("floating ip", FloatingIp)

    def carriers(self, fields: Json, seen: Json) -> set[str]:
        return {fields["floatingip_id"]}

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

    async def hindrances(self, item: Item, refusal: Refused) -> list[Obstacle]:
        return await self._addresses.hindrances(item, refusal)

    async def delete(self, item: Item) -> None:
        call = self._addresses.call(
            "PUT", item.fields["floatingip_id"], body={"floatingip": {"port_id": None}}
        )
        await self.cloud.send(replace(call, headers=unchanged(item.seen)))

    def delete_command(self, item: Item) -> str:
        return openstack("floating ip unset --port", item.fields["floatingip_id"])
