"""A router's gateway, as a resource of its own."""

from collections.abc import Sequence
from typing import Any

from stoker.base.values import Json
from stoker.drivers.base import Impeded, Item
from stoker.drivers.compare import covers
from stoker.drivers.hot_type import ResourceType
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import GoesWith
from stoker.schema.properties import (
    link,
)
from stoker.schema.samples import example_of
from stoker.services.neutron.base import where
from stoker.services.neutron.orders import after_subnets
from stoker.services.neutron.properties import id_link
from stoker.services.neutron.router import Router, RouterField
from stoker.services.neutron.router_ports import address_obstacle

_BARE_ROUTERS = [example_of("router", name=name, external_gateway_info=None) for name in "ab"]


class RouterGateway(RouterField):
    name = "router gateway"
    created_after = (after_subnets(lambda gateway: gateway["network_id"]),)
    restated_by = {"router": "external_gateway_info"}
    hot_types = (
        ResourceType(
            "OS::Neutron::RouterGateway",
            {
                "router_id": link(
                    "router", required=True, fixed=True, doc="The router.", samples=_BARE_ROUTERS
                ),
                "network": id_link(
                    "network",
                    "The external network.",
                    required=True,
                    fixed=True,
                    samples=["public"],
                ),
            },
            doc="Gives a router a gateway, as its `external_gateway_info` does.",
            example={"router_id": _BARE_ROUTERS[0], "network": "public"},
        ),
    )
    purge = GoesWith("router")
    heat_id = r"(?P<router_id>[^:]+):(?P<network_id>.+)"

    def identify(self, fields: Json) -> str:
        return f"{fields['router_id']}:{fields['network_id']}"

    def is_on(self, router: Json, fields: Json) -> bool:
        return covers(router.get("external_gateway_info"), {"network_id": fields["network_id"]})

    def claims(self, fields: Json) -> set[str]:
        return {f"way out:{fields['router_id']}"}

    def is_restated(self, fields: Json, value: Any) -> bool:
        return bool(value["network_id"] == fields["network_id"])

    async def prepare(self, item: Item) -> Json:
        router = await self.peer("router", Router).one(item.fields["router_id"])
        if router and (other := router["external_gateway_info"]):  # Neutron would just swap it.
            relation = f"has its gateway on network {other['network_id']}"
            command = self.delete_command(item)
            raise Impeded(
                Obstacle.about(router, Nature.FOREIGN, "router", relation=relation, command=command)
            )
        return {}

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        return await self._put(
            item, "", {"external_gateway_info": {"network_id": item.fields["network_id"]}}
        )

    async def delete(self, item: Item) -> None:
        await self._put(item, "", {"external_gateway_info": None})

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        routers = [item.fields["router_id"] for item in items]
        addresses = await where(self.cloud, "/floatingips", "router_id", routers)
        return [
            [
                address_obstacle(address, Nature.FOREIGN, "is routed through the gateway")
                for address in addresses
                if address["router_id"] == router
            ]
            for router in routers
        ]

    def delete_command(self, item: Item) -> str:
        return openstack("router unset --external-gateway", item.fields["router_id"])
