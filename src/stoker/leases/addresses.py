"""The floating IPs that an operator has set aside for leases."""

import math
from ipaddress import ip_address, ip_network
from typing import NamedTuple

from stoker.base.errors import BadInput, Conflict, Missing
from stoker.base.values import Named
from stoker.cloud.errors import Refused
from stoker.drivers.lookup import NotFound
from stoker.engine.run.context import Context
from stoker.services.neutron.base import where
from stoker.store.book import Book
from stoker.store.documents import Document, Documents
from stoker.store.store import Store

SORT = "reservable address"


class Address(NamedTuple):
    id: str
    address: str
    network_id: str
    subnet_id: str
    created_at: float


def enrolled(store: Store, network_id: str | None = None) -> list[Address]:
    found = Documents(store, SORT).all(**({} if network_id is None else {"about": network_id}))
    return [Address(e.id, e.name, e.about, e.status, e.created_at) for e in found]


def find(store: Store, key: str) -> Address:
    for each in enrolled(store):
        if key in (each.id, each.address):
            return each
    raise Missing(f"no floating IP {key!r} is enrolled")


async def inspect(operator: Context, network: str, written: str) -> Address:
    """It has to lie outside the allocation pools, or Neutron could give it to anyone."""
    try:
        address = ip_address(written.strip())
        found = await operator.directory(operator.cloud).object(Named("network", network))
    except (ValueError, NotFound, Refused) as error:
        raise BadInput(str(error)) from error
    if not found.get("router:external"):
        raise BadInput(f"network {network} is not external")
    for subnet in await where(operator.cloud, "/subnets", "network_id", [found["id"]]):
        if address in ip_network(subnet["cidr"]):
            pools = [
                (ip_address(e["start"]), ip_address(e["end"])) for e in subnet["allocation_pools"]
            ]
            if any(int(first) <= int(address) <= int(last) for first, last in pools):
                raise BadInput(f"{address} is in an allocation pool of subnet {subnet['id']}")
            if str(address) == subnet["gateway_ip"]:
                raise BadInput(f"{address} is the gateway of subnet {subnet['id']}")
            clock = operator.cloud.clock
            return Address(clock.new_id(), str(address), found["id"], subnet["id"], clock.now())
    raise BadInput(f"{address} is in no subnet of network {network}")


def enrol(store: Store, new: Address) -> Address:
    """One that is enrolled already stays as it is, so a command can be repeated."""
    with store.write():
        for each in (each for each in enrolled(store) if each.address == new.address):
            if each.network_id != new.network_id:
                raise Conflict(f"{new.address} is enrolled on network {each.network_id}")
            return each
        place = (new.id, SORT, "", new.address, new.created_at)
        Documents(store, SORT).save(Document(*place, about=new.network_id, status=new.subnet_id))
    return new


def withdraw(store: Store, key: str, now: float) -> None:
    with store.write():
        found, book = find(store, key), Book(store)
        for each in book.allotments_between(now, math.inf):
            if each.address == found.address:
                raise Conflict(f"lease {book.lease(each.lease_id).name} has booked {found.address}")
        Documents(store, SORT).remove(id=found.id)
