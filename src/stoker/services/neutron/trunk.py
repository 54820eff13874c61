"""Trunks."""

from collections.abc import Sequence

from stoker.base.values import Json
from stoker.drivers.base import Item
from stoker.drivers.hot_type import ResourceType, same, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Obstacle
from stoker.drivers.purge_rules import Delete
from stoker.schema.properties import (
    FLAG,
    TEXT,
    Prop,
    between,
    one_of,
)
from stoker.services.neutron.base import NeutronDriver, where
from stoker.services.neutron.users import PortUsers


class Trunk(NeutronDriver):
    name, path, key, cli = "trunk", "/trunks", "trunk", "network trunk"
    fixed = ("port_id",)
    defaults = {
        "sub_ports": [],
        "description": "",
        "admin_state_up": True,
    }
    links = {"port_id": "port", "sub_ports.port_id": "port"}
    check_before_delete = True  # Some drivers let it go while a server sends through it.
    hot_types = (
        ResourceType(
            "OS::Neutron::Trunk",
            {
                "name": TEXT,
                "description": TEXT,
                "admin_state_up": FLAG,
                "port": Prop(api="port_id", names="port", required=True),
                "sub_ports": Prop(
                    items=Prop(
                        keys={
                            "port": Prop(api="port_id", names="port", required=True),
                            "segmentation_type": one_of("vlan", required=True),
                            "segmentation_id": between(1, 4094, required=True),
                        }
                    )
                ),
            },
            same("port_id"),
            with_name,
            can_be_external=True,
        ),
    )
    lookup = Lookup()
    purge = Delete()
    is_optional = True

    def claims(self, fields: Json) -> set[str]:
        return {f"trunk:{each['port_id']}" for each in (fields, *fields.get("sub_ports", []))}

    async def update(self, item: Item, changes: Json) -> None:
        fields = {name: value for name, value in changes.items() if name != "sub_ports"}
        if "sub_ports" in changes:
            live, wanted = item.seen["sub_ports"], changes["sub_ports"]
            if await self._enable(item):
                fields.setdefault("admin_state_up", False)
            for verb, these, those in (("remove", live, wanted), ("add", wanted, live)):
                if ports := [each for each in these if each not in those]:
                    await self.cloud.send(
                        self.call("PUT", item.id, f"/{verb}_subports", {"sub_ports": ports})
                    )
        await super().update(item, fields)

    async def delete(self, item: Item) -> None:
        await self._enable(item)
        await super().delete(item)

    async def _enable(self, item: Item) -> bool:
        """One that is disabled takes no other change."""
        if was_disabled := not item.seen["admin_state_up"]:
            await super().update(item, {"admin_state_up": True})
        return was_disabled

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        ports = await where(self.cloud, "/ports", "id", [item.seen["port_id"] for item in items])
        users = await PortUsers.of(self, ports, trunks=False)
        found = {port["id"]: users.of_our_port(port, {}) for port in ports}
        # Our own server may stay: it is the template that takes the trunk from under it.
        return [
            [
                each
                for each in found.get(item.seen["port_id"], [])
                if each.kind == "server" and not item.marker.shares_owner(each.marker)
            ]
            for item in items
        ]
