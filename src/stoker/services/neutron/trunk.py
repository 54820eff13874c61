"""Trunks."""

from collections.abc import Sequence

from stoker.base.values import Json
from stoker.drivers.base import Item
from stoker.drivers.hot_type import ResourceType, same, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.drivers.purge_rules import Delete, used_by
from stoker.schema import coerce
from stoker.schema.properties import (
    Prop,
    Schema,
    between,
    link,
    one_of,
)
from stoker.schema.samples import example_of
from stoker.services.neutron.base import NeutronDriver, where
from stoker.services.neutron.properties import (
    DESCRIPTION,
    NAME,
)
from stoker.services.neutron.users import PortUsers

_SUBPORT: Schema = {
    "port": link("port", api="port_id", required=True, doc="The port."),
    "segmentation_type": one_of("vlan", required=True, doc="How its traffic is tagged."),
    "segmentation_id": between(1, 4094, required=True, doc="Its VLAN id."),
}


def _sample_subport(name: str, vlan: int) -> Json:
    port = example_of("port", name=name)
    return {"port": port, "segmentation_type": "vlan", "segmentation_id": vlan}


class Trunk(NeutronDriver):
    name, path, key, cli = "trunk", "/trunks", "trunk", "network trunk"
    check_before_delete = True  # Some drivers let it go while a server sends through it.
    hot_types = (
        ResourceType(
            "OS::Neutron::Trunk",
            {
                "name": NAME,
                "description": DESCRIPTION,
                "admin_state_up": Prop(
                    coerce.boolean, unset=True, doc="Whether its subports can be changed."
                ),
                "port": link(
                    "port",
                    api="port_id",
                    required=True,
                    fixed=True,
                    doc="The parent port, which a server attaches.",
                ),
                "sub_ports": Prop(
                    items=Prop(keys=_SUBPORT),
                    unset=[],
                    set_by_others=True,
                    doc="The ports that it carries. If it is left out, others may add some.",
                    samples=[
                        [_sample_subport("blue", 10), _sample_subport("green", 20)],
                        [_sample_subport("blue", 30)],
                    ],
                ),
            },
            same("port_id"),
            with_name,
            doc="Carries several networks to a server through one port.",
            example={"port": example_of("port")},
            can_be_external=True,
        ),
    )
    lookup = Lookup()
    purge = Delete(ties=(used_by("port", "port_id"),))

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

    async def additions(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        return [
            [self._added(item, each["port_id"]) for each in item.seen["sub_ports"]]
            if "sub_ports" not in item.fields
            else []
            for item in items
        ]

    def _added(self, trunk: Item, port_id: str) -> Obstacle:
        cut = self.call("PUT", trunk.id, "/remove_subports", {"sub_ports": [{"port_id": port_id}]})
        return Obstacle(
            Nature.FOREIGN,
            "subport",
            port_id,
            "is in the trunk",
            openstack("network trunk unset --subport", port_id, trunk.id),
            Remedy.cutting("take it out", cut),
            prop="sub_ports",
        )

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        ports = await where(self.cloud, "/ports", "id", [item.seen["port_id"] for item in items])
        users = await PortUsers.of(self, ports, trunks=False, known=[port["id"] for port in ports])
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
