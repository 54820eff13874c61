"""Networks, subnets and their pools, ports and trunks."""

from collections.abc import Sequence

from stoker.base.values import EXTERNAL_NETWORK, NETWORK_OF_SUBNET, Json, Named
from stoker.drivers.base import Item
from stoker.drivers.hot_type import ResourceType, same, with_name
from stoker.drivers.lookup import Finder, Lookup, NotFound
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import Delete, is_shared
from stoker.schema import coerce
from stoker.schema.properties import (
    ADMIN_STATE,
    FLAG,
    TENANT,
    TEXT,
    TEXTS,
    Prop,
    Schema,
    flag,
    formatted,
    one_of,
)
from stoker.services.neutron.base import NeutronDriver, where
from stoker.services.neutron.dialect import NEUTRON
from stoker.services.neutron.properties import AGENTS, COMMON, QOS_POLICY, with_defaults
from stoker.services.neutron.users import PortUsers

_NETWORK: Schema = {
    "admin_state_up": ADMIN_STATE,
    "port_security_enabled": FLAG,
    "dns_domain": formatted("dns_domain"),
    "availability_zone_hints": TEXTS,
}


def _why_kept(network: Json) -> str:
    return is_shared(network) or ("it is external" if network.get("router:external") else "")


class Network(NeutronDriver):
    name, path, key = "network", "/networks", "network"
    fixed = (
        *("availability_zone_hints", "provider:network_type"),
        *("provider:physical_network", "provider:segmentation_id"),
    )
    defaults = {"tags": [], "qos_policy_id": None, "description": ""}
    check_before_delete = True  # It takes every subnet along.
    hot_types = (
        ResourceType(
            "OS::Neutron::Net",
            {
                **COMMON,
                **_NETWORK,
                "shared": FLAG,
                "qos_policy": QOS_POLICY,
                "dhcp_agent_ids": AGENTS,
            },
            same("status", "name", "subnets", "admin_state_up", "tenant_id", "mtu")
            | same("port_security_enabled", "qos_policy_id", "l2_adjacency", "segments"),
            with_defaults,
            can_be_external=True,
        ),
        ResourceType(
            "OS::Neutron::ProviderNet",
            {
                **_NETWORK,
                "name": TEXT,
                "tags": TEXTS,
                "tenant_id": TENANT,
                "network_type": one_of(
                    "local",
                    "vlan",
                    "vxlan",
                    "gre",
                    "geneve",
                    "flat",
                    api="provider:network_type",
                    required=True,
                ),
                "physical_network": Prop(api="provider:physical_network"),
                "segmentation_id": Prop(coerce.integer, api="provider:segmentation_id"),
                "shared": flag(True),
                "router_external": flag(False, api="router:external"),
            },
            same("status", "subnets", "segments"),
            with_name,
            can_be_external=True,
        ),
    )
    lookup = Lookup(
        (
            "neutron.network",
            "nova.network",
        )
    )
    purge = Delete(unless=_why_kept)

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        ids = [item.id for item in items]
        ports = await where(self.cloud, "/ports", "network_id", ids)
        having = [item.id for item in items if item.seen.get("subnets")]
        subnets = await where(self.cloud, "/subnets", "network_id", having)
        users = await PortUsers.of(self, ports, trunks=True)
        found: dict[str, list[Obstacle]] = {network: [] for network in ids}
        for port in ports:
            found[port["network_id"]] += users.of_any_port(port, "network")
        for subnet in subnets:
            command = openstack("subnet delete", subnet["id"])
            found[subnet["network_id"]].append(
                Obstacle.about(
                    subnet, Nature.PART, "subnet", relation="is on the network", command=command
                )
            )
        return [found[network] for network in ids]


async def _external_network(finder: Finder, name: str) -> str:
    query = {"router:external": "True"}
    listed = await finder.cloud.collect(NEUTRON, "/networks", "networks", query)
    external = [each for each in listed if each.get("router:external")]
    chosen = [each for each in external if each.get("is_default")] or external
    if len(chosen) != 1:
        names = ", ".join(each["name"] for each in external) or "there is none"
        raise NotFound(f"the cloud has no single external network to use as the pool: {names}")
    return str(chosen[0]["id"])


async def _network_of_subnet(finder: Finder, name: str) -> str:
    return str((await finder.object(Named("subnet", name)))["network_id"])


LOOKUPS = [
    Lookup(kind=EXTERNAL_NETWORK, resolve=_external_network),
    Lookup(kind=NETWORK_OF_SUBNET, resolve=_network_of_subnet, name_is_of="subnet"),
    Lookup(("neutron.segment",), "segment", NEUTRON, "/segments", "segments"),
    Lookup(("neutron.qos_policy",), "QoS policy", NEUTRON, "/qos/policies", "policies"),
]
