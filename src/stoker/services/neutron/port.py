"""Ports."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from stoker.base.values import Json, shaping
from stoker.cloud.errors import Refused
from stoker.drivers.base import Item
from stoker.drivers.hot_type import Expansion, Extra, ResourceType, same
from stoker.drivers.lookup import Lookup
from stoker.drivers.marker import unmarked
from stoker.drivers.obstacle import Nature, Obstacle
from stoker.drivers.purge_rules import Delete, needs, part_of, uses
from stoker.schema import coerce
from stoker.schema.properties import (
    Prop,
    Schema,
    formatted,
    link,
    one_of,
)
from stoker.schema.samples import example_of
from stoker.services.neutron.base import NeutronDriver, where
from stoker.services.neutron.orders import after_subnets
from stoker.services.neutron.properties import (
    COMMON,
    ENABLED,
    VALUE_SPECS,
    fixed_ips,
    id_link,
    qos_policy,
    with_defaults,
)
from stoker.services.neutron.users import (
    AMPHORA_PORT,
    PortUsers,
    address_obstacle,
    balancer_of,
    server_of,
    subnets_of,
    unchanged,
)


def finish_port(fields: Json, expansion: Expansion) -> Json:
    fields.pop("replacement_policy", None)
    if shaping(fields.pop("no_fixed_ips", False)):
        fields["fixed_ips"] = []
    elif isinstance(addresses := fields.pop("fixed_ips", []), list):
        fields |= {"fixed_ips": kept} if (kept := list(filter(None, addresses))) else {}
    else:
        fields["fixed_ips"] = addresses
    if fields.get("port_security_enabled") is False:  # Neutron would refuse the default group.
        fields.setdefault("security_groups", [])
    return with_defaults(fields, expansion)


_PAIR: Schema = {
    "ip_address": Prop(required=True, doc="An address, or a range of them."),
    "mac_address": formatted("mac_addr", doc="The default is the port's own."),
}
# A server's `port_extra_properties` takes these too.
PORT_EXTRAS: Schema = {
    "value_specs": VALUE_SPECS,
    "admin_state_up": ENABLED,
    "mac_address": formatted(
        "mac_addr",
        fixed=True,
        doc="Its MAC address. Neutron chooses one by default.",
        samples=["fa:16:3e:00:00:01", "FA-16-3E-00-00-02"],
    ),
    "allowed_address_pairs": Prop(
        items=Prop(keys=_PAIR),
        unset=[],
        doc="Other addresses that it may send from.",
        samples=[
            [
                {"ip_address": "10.1.0.5", "mac_address": "FA:16:3E:00:00:05"},
                {"ip_address": "10.7.0.0/24"},
            ],
            [{"ip_address": "10.1.0.5"}],
        ],
    ),
    "binding:vnic_type": Prop(
        unset="normal", doc="How it is plugged into a server.", samples=["direct", "macvtap"]
    ),
    "port_security_enabled": Prop(
        coerce.boolean, doc="Whether its traffic is filtered. The default is the network's setting."
    ),
    "qos_policy": qos_policy(),
    "propagate_uplink_status": Prop(
        coerce.boolean,
        unset=True,
        set_by_others=True,  # Older releases of Neutron default to false.
        doc="Whether an SR-IOV port follows the state of its physical link.",
        untested="the lab has no SR-IOV",
    ),
    "no_fixed_ips": Prop(coerce.boolean, doc="Whether it is to have no address."),
}


def _network_to_choose_from(port: Json) -> Any:
    """Its network, unless each of its addresses names a subnet."""
    addresses = port.get("fixed_ips")
    is_named = isinstance(addresses, list) and all(
        isinstance(each, dict) and "subnet_id" in each for each in addresses
    )
    return None if is_named else port["network_id"]


def _is_managed(port: Json) -> bool:
    is_internal = port["device_owner"].startswith(("network:", "ovn-lb-hm:"))
    return is_internal or bool(AMPHORA_PORT.match(port["name"]))


def _balancer_that_made(port: Json) -> list[str]:
    balancer = balancer_of(port)
    return [balancer] if port["device_owner"] == "Octavia" or balancer in port["name"] else []


def _paired_addresses(port: Json) -> list[tuple[str, str]]:
    pairs = port.get("allowed_address_pairs") or []
    return [(port["network_id"], each["ip_address"].removesuffix("/32")) for each in pairs]


def _reserved_addresses(port: Json) -> list[tuple[str, str]]:
    addresses = [] if port["device_id"] else port["fixed_ips"]
    return [(port["network_id"], each["ip_address"]) for each in addresses]


class Port(NeutronDriver):
    name, path, key = "port", "/ports", "port"
    check_before_delete = True  # It can be pulled from under a running server.
    # A port takes 0.3 s, in bulk too, and a batch must end well within the search's grace.
    bulk_size = 20
    created_after = (after_subnets(_network_to_choose_from),)
    hot_types = (
        ResourceType(
            "OS::Neutron::Port",
            {
                **COMMON,
                **PORT_EXTRAS,
                "network": id_link(
                    "network",
                    "Its network.",
                    required=True,
                    fixed=True,
                    samples=[example_of("network"), example_of("network", name="second")],
                ),
                "fixed_ips": fixed_ips(
                    "Its addresses. By default it gets one of each IP version on the network.",
                    samples=[
                        [{"ip_address": "10.1.0.11"}, {"ip_address": "10.1.0.12"}],
                        [{"subnet": example_of("subnet")}],
                    ],
                ),
                "security_groups": Prop(
                    items=link("security group"),
                    doc="Its security groups. If left out, it has the project's default group.",
                ),
                # Nova sets these three when it attaches the port.
                "device_id": Prop(unset="", set_by_others=True, doc="The device that uses it."),
                "device_owner": Prop(
                    unset="", set_by_others=True, doc="What sort of device uses it."
                ),
                "dns_name": Prop(
                    unset="",
                    set_by_others=True,
                    doc="Its host name, on a cloud that has a DNS domain.",
                    samples=["First", "second"],
                ),
                "replacement_policy": one_of(
                    "AUTO", doc="Only `AUTO` is supported: it is replaced only if it has to be."
                ),
            },
            same("admin_state_up", "device_id", "device_owner", "fixed_ips", "mac_address", "name")
            | same("network_id", "security_groups", "status", "tenant_id", "allowed_address_pairs")
            | same(
                "port_security_enabled",
                "qos_policy_id",
                "dns_assignment",
                "propagate_uplink_status",
            )
            | {"subnets": Extra(), "network": Extra()},
            finish_port,
            doc="A connection to a network, with its addresses.",
            example={"network": example_of("network"), "depends_on": [example_of("subnet")]},
            can_be_external=True,
        ),
    )
    lookup = Lookup(("neutron.port",))
    purge = Delete(
        ties=(
            part_of("load balancer", _balancer_that_made),
            # A server sends through the trunk that is on its port.
            needs("trunk", lambda port: [port["id"]] if server_of(port) else [], "port_id"),
            # An address that moves between servers is reserved by a port of its own.
            uses("port", _paired_addresses, _reserved_addresses),
        ),
        is_managed=_is_managed,
    )

    def fields_of(self, seen: Json) -> Json:
        """What it needs is read from the port itself, as that may change."""
        return {"network_id": seen["network_id"]}

    def claims(self, fields: Json) -> set[str]:
        addresses = [each.get("ip_address") for each in fields.get("fixed_ips", [])]
        addresses.append(fields.get("mac_address"))
        return {f"address:{fields['network_id']}:{address}" for address in addresses if address}

    def changes(self, item: Item, wanted: Json) -> Json:
        dropped = "security_groups" in item.fields and "security_groups" not in wanted
        return super().changes(item, wanted) | ({"security_groups": None} if dropped else {})

    async def update(self, item: Item, changes: Json) -> None:
        if changes.get("security_groups", []) is None:  # Back to what a new port would get.
            secured = (item.seen | changes).get("port_security_enabled", True)
            groups = await where(self.cloud, "/security-groups", "name", ["default"] * secured)
            changes = changes | {"security_groups": [g["id"] for g in groups if self.in_project(g)]}
        await super().update(item, changes)

    async def extra(self, item: Item, name: str) -> Any:
        """Its `network`, or its `subnets`."""
        ids = [item.seen["network_id"]] if name == "network" else subnets_of(item.seen)
        peers = await self.peer(name.removesuffix("s"), NeutronDriver).fetch(ids, {"id": ids})
        found = [unmarked(peers[each] or {}) for each in ids]
        return found[0] if name == "network" else found

    async def write_obstacles(self, item: Item, refusal: Refused) -> list[Obstacle]:
        if not item.id or "floating ip" not in refusal.message.lower():
            return []
        return [
            address_obstacle(address, Nature.FOREIGN, "holds on to the port's old address")
            for address in await where(self.cloud, "/floatingips", "port_id", [item.id])
        ]

    def is_guarded(self, item: Item) -> bool:
        return bool(unchanged(item.seen))

    async def delete(self, item: Item) -> None:
        await self.cloud.send(replace(self.call("DELETE", item.id), headers=unchanged(item.seen)))

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        # A subport need not show its trunk, so that is looked for once a delete has not worked.
        trunks = any(
            item.deleting or item.seen["device_owner"] == "trunk:subport" for item in items
        )
        users = await PortUsers.of(self, [item.seen for item in items], trunks=trunks)
        return [users.of_our_port(item.seen, item.fields) for item in items]
