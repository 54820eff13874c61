"""Finds what a real Blazar has made for slots and floating IPs, so that a moved lease owns it."""

from collections.abc import Mapping

from stoker.base.values import Json
from stoker.drivers.base import Driver
from stoker.engine.claims import Claim
from stoker.engine.run.context import Context
from stoker.leases.slot_reconciler import BLAZARS, parts_scope
from stoker.services.blazar import slots
from stoker.services.blazar.placement import providers
from stoker.services.neutron.base import collect
from stoker.store.book import ADDRESSES, Lease, Reservation


async def made_for(
    context: Context, lease: Lease, reservation: Reservation, nodes: Mapping[str, str]
) -> list[Claim]:
    """`nodes` has the hypervisor's name of each host that the reservation has slots on."""
    cloud, scope, key = context.cloud, parts_scope(lease, reservation), reservation.id
    if reservation.type == ADDRESSES:
        tagged = await collect(cloud, "/floatingips", {"tags": f"reservation:{key}"})
        names = ("floating_network_id", "floating_ip_address", "project_id", "tags")
        return [
            Claim(path, slots.LeasedAddress.name, each, fields={name: each[name] for name in names})
            for each in tagged
            if each["project_id"] == lease.project_id and f"reservation:{key}" in each["tags"]
            for path in [f"{scope}/{each['floating_ip_address']}"]
        ]
    name, drivers = slots.class_name(key), context.drivers()
    flavor = {"flavor": key, "size": reservation.size, "specs": {}, "projects": []}
    wanted: dict[str, tuple[type[Driver], Json]] = {
        "class": (slots.SlotClass, {"name": name}),
        "flavor": (slots.SlotFlavor, flavor),
        "pool": (slots.SlotPool, {"name": key}),
    }
    for host, node in nodes.items():
        for each in await providers(cloud, name=f"blazar_{node}"):
            fields = {"class": name, "provider": each["uuid"]}
            wanted[f"slots/{host}{BLAZARS}"] = slots.SlotInventory, fields
    claims = []
    for path, (driver, fields) in wanted.items():
        if found := (await drivers[driver.name].locate_by([fields]))[0]:
            claims.append(Claim(f"{scope}/{path}", driver.name, found.seen, fields=fields))
    return claims
