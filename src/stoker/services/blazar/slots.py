"""What reserved slots and floating IPs are made of, in the names that Nova's filters read."""

import uuid
from collections.abc import Sequence
from contextlib import suppress

from stoker.base.values import Json
from stoker.cloud.errors import CloudError, Gone, Refused
from stoker.cloud.service import Call, Query
from stoker.drivers.base import Item
from stoker.drivers.collection import RestDriver
from stoker.drivers.keyed import KeyedDriver
from stoker.services.blazar.placement import PLACEMENT, providers
from stoker.services.neutron.dialect import NEUTRON
from stoker.services.nova.aggregate import Aggregate
from stoker.services.nova.dialect import NOVA


def flavor_name(reservation_id: str) -> str:
    return f"reservation:{reservation_id}"


def class_name(reservation_id: str) -> str:
    return f"CUSTOM_RESERVATION_{reservation_id.upper().replace('-', '_')}"


def is_preemptible(server: Json) -> bool:
    """Only an admin can give a flavor this spec, and Nova keeps it with the server."""
    specs = server["flavor"].get("extra_specs") or {}
    return str(specs.get("blazar:preemptible")).lower() == "true"


class _OfAReservation(KeyedDriver):
    """Its key holds the reservation's id, so whatever has that key is ours."""

    adopts = True

    async def _get(self, *steps: str) -> Json | None:
        try:
            return await self.cloud.get(self.request("GET", *steps))
        except Refused as refusal:
            if not refusal.says_gone(steps[1]):
                raise
            return None


class SlotPool(Aggregate):
    """Its hosts stay in the free pool too, and it gives them no zone."""

    name, cli = "slot pool", "aggregate"
    adopts = expendable = True


class SlotClass(_OfAReservation):
    name, service, key_fields = "slot class", PLACEMENT, ("name",)

    async def look(self, fields: Json) -> Json | None:
        return await self._get("resource_classes", fields["name"]) and {"name": fields["name"]}

    async def put(self, fields: Json) -> None:
        await self.cloud.send(self.request("PUT", "resource_classes", fields["name"]))

    async def delete(self, item: Item) -> None:
        await self.cloud.send(self.request("DELETE", "resource_classes", item.fields["name"]))


class SlotInventory(_OfAReservation):
    """A provider of its own under the `node`, so that no two leases write to the same one."""

    name, service, key_fields = "slot inventory", PLACEMENT, ("class", "node")

    def _uuid(self, fields: Json) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_URL, self.id_of(fields)))

    async def look(self, fields: Json) -> Json | None:
        if not (found := await self._get("resource_providers", self._uuid(fields), "inventories")):
            return None
        total = found["inventories"].get(fields["class"], {}).get("total", 0)
        return {"total": total, "generation": found["resource_provider_generation"]}

    async def put(self, fields: Json) -> None:
        own, node = self._uuid(fields), fields["node"]
        if not (found := await self.look(fields)):
            if not (parents := await providers(self.cloud, name=node)):
                raise CloudError(f"Placement does not know {node}")
            body = {
                "uuid": own,
                "name": f"blazar_{own}",
                "parent_provider_uuid": parents[0]["uuid"],
            }
            found = await self.cloud.send(self.request("POST", "resource_providers", body=body))
        inventory = {fields["class"]: {"total": fields["total"], "max_unit": 1}}
        body = {"resource_provider_generation": found["generation"], "inventories": inventory}
        await self.cloud.send(
            self.request("PUT", "resource_providers", own, "inventories", body=body)
        )

    async def delete(self, item: Item) -> None:
        await self.cloud.send(self.request("DELETE", "resource_providers", self._uuid(item.fields)))


class BlazarsInventory(_OfAReservation):
    """Slots that a real Blazar has made, in a `provider` that it shares among all its leases."""

    name, service, key_fields = "Blazar's slot inventory", PLACEMENT, ("class", "provider")

    async def look(self, fields: Json) -> Json | None:
        found = await self._get("resource_providers", fields["provider"], "inventories")
        own = found["inventories"].get(fields["class"]) if found else None
        return {"total": own["total"]} if own else None

    async def delete(self, item: Item) -> None:
        steps = item.fields["provider"], "inventories", item.fields["class"]
        await self.cloud.send(self.request("DELETE", "resource_providers", *steps))


class SlotFlavor(_OfAReservation):
    """Its id is the reservation's. Its fields are its `size`, its `specs` and its `projects`."""

    name, cli, service, key_fields = "slot flavor", "flavor", NOVA, ("flavor",)
    fixed = ("size",)
    exclusive = True

    async def look(self, fields: Json) -> Json | None:
        if not (specs := await self._get("flavors", fields["flavor"], "os-extra_specs")):
            return None
        access = await self._get("flavors", fields["flavor"], "os-flavor-access") or {}
        projects = [each["tenant_id"] for each in access.get("flavor_access", ())]
        return {"specs": specs["extra_specs"], "projects": projects}

    def changes(self, item: Item, wanted: Json) -> Json:
        lacks = not wanted["specs"].items() <= item.seen["specs"].items()
        lacks |= not {*wanted["projects"]} <= {*item.seen["projects"]}
        return {name: wanted[name] for name in ("specs", "projects")} if lacks else {}

    async def put(self, fields: Json) -> None:
        """The project gets it last, since without its specs it would boot on any host."""
        key, size = fields["flavor"], fields["size"]
        if not (found := await self.look(fields)):
            flavor = {"id": key, "name": flavor_name(key), "os-flavor-access:is_public": False}
            flavor |= {"vcpus": size["VCPU"], "ram": size["MEMORY_MB"], "disk": size["DISK_GB"]}
            await self.cloud.send(self.request("POST", "flavors", body={"flavor": flavor}))
        specs = {"extra_specs": fields["specs"]}
        await self.cloud.send(self.request("POST", "flavors", key, "os-extra_specs", body=specs))
        for project in {*fields["projects"]} - {*(found["projects"] if found else ())}:
            access = {"addTenantAccess": {"tenant": project}}
            await self.cloud.send(self.request("POST", "flavors", key, "action", body=access))

    async def delete(self, item: Item) -> None:
        await self.cloud.send(self.request("DELETE", "flavors", item.fields["flavor"]))


class LeasedAddress(RestDriver):
    """A floating IP in the lessee's project. It is known by its id, and never by its address."""

    name, cli, service = "leased address", "floating ip", NEUTRON
    path, key = "/floatingips", "floatingip"
    synchronous = expendable = True

    def in_project(self, found: Json) -> bool:
        return True

    def query_for(self, items: Sequence[Item]) -> Query:
        return {"floating_ip_address": [item.fields["floating_ip_address"] for item in items]}

    def body(self, item: Item) -> Json:
        return {name: value for name, value in super().body(item).items() if name != "tags"}

    def changes(self, item: Item, wanted: Json) -> Json:
        tags = item.seen.get("tags") or []
        return {} if {*wanted["tags"]} <= {*tags} else {"tags": sorted({*tags, *wanted["tags"]})}

    async def update(self, item: Item, changes: Json) -> None:
        await self.cloud.send(self.call("PUT", item.id, "/tags", changes))

    async def delete(self, item: Item) -> None:
        """Neutron keeps one that forwards ports."""
        for each in item.seen.get("port_forwardings") or ():
            with suppress(Gone):
                path = f"{self.path}/{item.id}/port_forwardings/{each['id']}"
                await self.cloud.send(Call(NEUTRON, "DELETE", path))
        await super().delete(item)
