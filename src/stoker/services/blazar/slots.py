"""What reserved slots and floating IPs are made of, in the names that Nova's filters read."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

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


def provider_id(node: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"stoker_{node}"))


def is_preemptible(server: Json) -> bool:
    """Only an admin can give a flavor this spec, and Nova keeps it with the server."""
    specs = server["flavor"].get("extra_specs") or {}
    return str(specs.get("blazar:preemptible")).lower() == "true"


class _SlotPart(KeyedDriver):
    """Its key holds a reservation's id or Stoker's name, so whatever has that key is ours."""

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

    def changes(self, item: Item, wanted: Json) -> Json:
        """A host that was added by hand is taken out, as the lease has not booked it."""
        return super().changes(
            replace(item, fields=item.fields | {"hosts": item.seen["hosts"]}), wanted
        )


class SlotClass(_SlotPart):
    name, service, key_fields = "slot class", PLACEMENT, ("name",)

    async def look(self, fields: Json) -> Json | None:
        return await self._get("resource_classes", fields["name"]) and {"name": fields["name"]}

    async def put(self, fields: Json) -> None:
        await self.cloud.send(self.request("PUT", "resource_classes", fields["name"]))

    async def delete(self, item: Item) -> None:
        await self.cloud.send(self.request("DELETE", "resource_classes", item.fields["name"]))


class SlotProvider(_SlotPart):
    """It holds the slots of all leases on one `node`, and lasts until the host is withdrawn.

    A compute service remembers the providers under its node for minutes. While one of those is
    missing, it fails every server that it is given.
    """

    name, service, key_fields = "slot provider", PLACEMENT, ("node",)

    async def look(self, fields: Json) -> Json | None:
        return await self._get("resource_providers", provider_id(fields["node"]))

    async def put(self, fields: Json) -> None:
        if not (parents := await providers(self.cloud, name=(node := fields["node"]))):
            raise CloudError(f"Placement does not know {node}")
        body = {"uuid": provider_id(node), "name": f"stoker_{node}"}
        body["parent_provider_uuid"] = parents[0]["uuid"]
        await self.cloud.send(self.request("POST", "resource_providers", body=body))

    async def delete(self, item: Item) -> None:
        own = provider_id(item.fields["node"])
        await self.cloud.send(self.request("DELETE", "resource_providers", own))


class SlotInventory(_SlotPart):
    """One reservation's slots in a `provider`. That is a real Blazar's if the lease began there."""

    name, service, key_fields = "slot inventory", PLACEMENT, ("class", "provider")

    async def look(self, fields: Json) -> Json | None:
        found = await self._get("resource_providers", fields["provider"], "inventories")
        own = found["inventories"].get(fields["class"]) if found else None
        return {"total": own["total"]} if own else None

    async def put(self, fields: Json) -> None:
        """Placement refuses it if another lease has written to the provider since the read."""
        steps = "resource_providers", fields["provider"], "inventories"
        body = await self.cloud.get(self.request("GET", *steps))
        body["inventories"][fields["class"]] = {"total": fields["total"], "max_unit": 1}
        await self.cloud.send(self.request("PUT", *steps, body=body))

    async def delete(self, item: Item) -> None:
        steps = item.fields["provider"], "inventories", item.fields["class"]
        await self.cloud.send(self.request("DELETE", "resource_providers", *steps))


class SlotFlavor(_SlotPart):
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
