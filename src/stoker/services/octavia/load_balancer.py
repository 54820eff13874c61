"""Load balancers. Each takes one write at a time."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.cloud.errors import NotDelivered
from stoker.drivers.base import Condition, Driver, Item, Located, Reading, State
from stoker.drivers.collection import RestDriver
from stoker.drivers.compare import canonical
from stoker.drivers.description import Chosen, Description, FoundObject
from stoker.drivers.hot_type import ResourceType, same, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import Delete, needs, used_by, uses
from stoker.schema.properties import Prop, formatted, link
from stoker.schema.samples import example_of
from stoker.services.barbican.dialect import id_in
from stoker.services.neutron.base import where
from stoker.services.neutron.floating_ip import added_addresses
from stoker.services.neutron.router_ports import address_obstacle
from stoker.services.octavia.base import STATUS, OctaviaDriver
from stoker.services.octavia.properties import COMMON, PROJECT, certificates

POLLS_IN_A_TURN = 8
_PORT_IS_GONE = "vip_port_is_gone"


def _certificates(balancer: Json) -> list[str]:
    return [id_in(url) for child in balancer.get("children", ()) for url in certificates(child)]


def _member_addresses(balancer: Json) -> list[tuple[str, Any]]:
    members = (each for each in balancer["children"] if "address" in each)
    return [(m["subnet_id"] or balancer["vip_subnet_id"], canonical(m["address"])) for m in members]


def _port_addresses(port: Json) -> list[tuple[str, Any]]:
    return [(each["subnet_id"], canonical(each["ip_address"])) for each in port["fixed_ips"]]


class LoadBalancer(OctaviaDriver):
    name, path, key = "load balancer", "/lbaas/loadbalancers", "loadbalancer"
    cli = "loadbalancer"
    child_fields = {"listener": "listeners", "pool": "pools"}
    # A cluster's load balancing policy may give a network in place of a subnet.
    fixed = ("vip_network_id",)
    links = {"vip_network_id": "network"}
    pace = 2.0
    addition_names = (*OctaviaDriver.addition_names, "floating_ips")
    check_before_delete = True  # Its delete takes everything under it along.
    hot_types = (
        ResourceType(
            "OS::Octavia::LoadBalancer",
            {
                **COMMON,
                "vip_subnet": link(
                    "subnet",
                    api="vip_subnet_id",
                    required=True,
                    fixed=True,
                    doc="The subnet of its virtual IP address.",
                ),
                "vip_address": formatted(
                    "ip_addr",
                    fixed=True,
                    samples=["10.77.0.10", "10.77.0.11"],
                    sampled_with={"vip_subnet": example_of("subnet", cidr="10.77.0.0/24")},
                    doc="Its virtual IP address. By default, any that is free.",
                ),
                "provider": Prop(
                    fixed=True, samples=["amphora"], doc="The driver, such as amphora or ovn."
                ),
                "flavor": Prop(
                    api="flavor_id",
                    names="load balancer flavor",
                    fixed=True,
                    untested="the lab has no load balancer flavors",
                    doc="One of the operator's load balancer flavors.",
                ),
                "availability_zone": Prop(
                    fixed=True,
                    untested="the lab has no load balancer zones",
                    doc="One of Octavia's availability zones.",
                ),
                "tenant_id": PROJECT,
            },
            same("vip_address", "vip_port_id", "vip_subnet_id", "pools", "flavor_id"),
            with_name,
            doc="A load balancer with one virtual IP address.",
            example={"vip_subnet": example_of("subnet")},
            can_be_external=True,
            aliases=("OS::Neutron::LBaaS::LoadBalancer",),
        ),
    )
    lookup = Lookup(("octavia.loadbalancer", "neutron.lbaas.loadbalancer"))
    purge = Delete(
        ties=(
            # A VIP port that the user has supplied shows no sign of being one.
            needs("port", "vip_port_id", goes_first=True),
            used_by("port", "vip_port_id"),
            needs("subnet", "additional_vips.subnet_id", goes_first=True),
            needs("security group", "vip_sg_ids", goes_first=True),
            needs("subnet", "children.subnet_id", goes_first=True),
            *(
                needs(kind, _certificates, goes_first=True)
                for kind in ("secret", "secret container")
            ),
            uses("port", _member_addresses, _port_addresses),
        ),
        parts="children",
    )

    def __init__(self, cloud: Cloud, drivers: Mapping[str, Driver]) -> None:
        super().__init__(cloud, drivers)
        self._writers: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._above: dict[str, str] = {}

    async def with_parts(self, found: list[Json]) -> list[Json]:
        under = await self.children(found, deep=True)
        return [b | {"children": [child.found for child in under[b["id"]]]} for b in found]

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        """Octavia does not notice when a VIP port is deleted, so Neutron is asked as well."""
        readings = await super().read(items)
        active = {
            balancer["vip_port_id"]: balancer
            for item, balancer in zip(items, readings, strict=True)
            if isinstance(balancer, dict) and balancer[STATUS] == "ACTIVE" and not item.deleting
        }
        ids = sorted(filter(None, active))
        for port_id, port in (await self.peer("port", RestDriver).fetch(ids, {"id": ids})).items():
            if not port:
                active[port_id][_PORT_IS_GONE] = True
        return readings

    def condition(self, seen: Json) -> Condition:
        if seen.get(_PORT_IS_GONE):
            return Condition(State.BROKEN, f"its VIP port {seen['vip_port_id']} has been deleted")
        return super().condition(seen)

    async def above(self, child: Json) -> str:
        """The id of the balancer that a child is under, or nothing if its parent is gone."""
        if "loadbalancer_id" in child:
            return str(child["loadbalancer_id"])
        if "l7policy_id" in child:
            policy = await self.peer("L7 policy", RestDriver).one(child["l7policy_id"])
            return await self.above({"listener_id": policy["listener_id"]}) if policy else ""
        name = "pool" if "pool_id" in child else "listener"
        parent_id = child[f"{name}_id"]
        if parent_id not in self._above:
            parent = await self.peer(name, RestDriver).one(parent_id)
            self._above[parent_id] = parent["loadbalancers"][0]["id"] if parent else ""
        return self._above[parent_id]

    @asynccontextmanager
    async def idle(self, balancer_id: str) -> AsyncIterator[Json | None]:
        """Wait until the balancer accepts a write, and hold back this run's other writes to it."""
        if not balancer_id:
            yield None
            return
        async with self._writers[balancer_id]:
            for polls in range(1, POLLS_IN_A_TURN + 1):
                balancer = await self.one(balancer_id)
                if not balancer or not balancer[STATUS].startswith("PENDING"):
                    yield balancer
                    return
                await asyncio.sleep(self.cloud.clock.backoff(polls, first=0.5, most=4))
        raise NotDelivered(f"load balancer {balancer_id} is busy")

    @asynccontextmanager
    async def turn(self, item: Item) -> AsyncIterator[None]:
        async with self.idle(item.id):
            yield

    def claims(self, fields: Json) -> set[str]:
        address = fields.get("vip_address")
        return {f"vip:{fields.get('vip_subnet_id')}:{address}"} if address else set()

    async def delete(self, item: Item) -> None:
        await self.cloud.send(replace(self.call("DELETE", item.id), query={"cascade": "true"}))

    def delete_command(self, item: Item) -> str:
        return openstack("loadbalancer delete --cascade", item.id)

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        found = await super().obstacles(items)
        ports = [item.seen["vip_port_id"] for item in items]
        for address in await where(self.cloud, "/floatingips", "port_id", [*filter(None, ports)]):
            tie = address_obstacle(address, Nature.LINK, "is associated with the load balancer")
            found[ports.index(address["port_id"])].append(tie)
        return found

    async def describe(self, found: Located, chosen: Chosen) -> Description:
        described = await super().describe(found, chosen)
        described.attributes[found.seen["vip_port_id"]] = "vip_port_id"
        if chosen.is_copy and found.seen["vip_subnet_id"] not in chosen.of("subnet"):
            del described.fields["vip_address"]
        return described

    async def parts_of(self, chosen: Chosen) -> list[FoundObject]:
        found = await self.children(list(chosen.of(self.name).values()), deep=True)
        return [
            FoundObject(each.driver.name, each.found, each.driver.parent_field(each.parent_id))
            for children in found.values()
            for each in reversed(children)
        ]

    async def additions(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        addresses = await added_addresses(self, [{"id": x.seen["vip_port_id"]} for x in items])
        return [a + b for a, b in zip(await super().additions(items), addresses, strict=True)]
