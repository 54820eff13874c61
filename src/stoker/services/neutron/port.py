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
from stoker.drivers.purge_rules import Delete
from stoker.schema.properties import (
    ADMIN_STATE,
    FLAG,
    MAPPING,
    REQUIRED,
    TEXT,
    Prop,
    Schema,
    formatted,
    one_of,
)
from stoker.services.neutron.base import NeutronDriver, where
from stoker.services.neutron.properties import (
    COMMON,
    FIXED_IPS,
    QOS_POLICY,
    id_property,
    with_defaults,
)
from stoker.services.neutron.users import PortUsers, address_obstacle, subnets_of, unchanged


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


PORT_EXTRAS: Schema = {
    "value_specs": MAPPING,
    "admin_state_up": ADMIN_STATE,
    "mac_address": formatted("mac_addr"),
    "allowed_address_pairs": Prop(
        items=Prop(keys={"ip_address": REQUIRED, "mac_address": formatted("mac_addr")})
    ),
    "binding:vnic_type": TEXT,
    "port_security_enabled": FLAG,
    "qos_policy": QOS_POLICY,
    "propagate_uplink_status": FLAG,
    "no_fixed_ips": FLAG,
}


class Port(NeutronDriver):
    name, path, key = "port", "/ports", "port"
    fixed = ("network_id", "mac_address")
    defaults = {
        "tags": [],
        "allowed_address_pairs": [],
        "qos_policy_id": None,
        "device_id": "",
        "device_owner": "",
    }
    links = {
        "network_id": "network",
        "fixed_ips.subnet_id": "subnet",
        "security_groups": "security group",
    }
    check_before_delete = True  # It can be pulled from under a running server.
    # A port takes 0.3 s, in bulk too, and a batch must end well within the search's grace.
    bulk_size = 20
    hot_types = (
        ResourceType(
            "OS::Neutron::Port",
            {
                **COMMON,
                **PORT_EXTRAS,
                "network": id_property("network", required=True),
                "fixed_ips": FIXED_IPS,
                "security_groups": Prop(items=Prop(names="security group")),
                "device_id": TEXT,
                "device_owner": TEXT,
                "dns_name": TEXT,
                "replacement_policy": one_of("AUTO"),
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
            can_be_external=True,
        ),
    )
    lookup = Lookup(("neutron.port",))
    purge = Delete()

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
