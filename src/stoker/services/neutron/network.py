"""Networks."""

from collections.abc import Sequence

from stoker.base.values import EXTERNAL_NETWORK, NETWORK_OF_SUBNET, Json, Named
from stoker.drivers.base import Item
from stoker.drivers.hot_type import ResourceType, same, with_name
from stoker.drivers.lookup import Finder, Lookup, NotFound
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import Delete, holds, is_shared
from stoker.schema import coerce
from stoker.schema.properties import (
    Prop,
    Schema,
    flag,
    formatted,
    one_of,
)
from stoker.services.neutron.base import NeutronDriver, where
from stoker.services.neutron.dialect import NEUTRON
from stoker.services.neutron.properties import (
    AGENTS,
    ENABLED,
    NAME,
    PROJECT,
    TAGS,
    VALUE_SPECS,
    ZONE_HINTS,
    lower_cased,
    qos_policy,
    with_defaults,
)
from stoker.services.neutron.users import PortUsers

_NETWORK: Schema = {
    "name": NAME,
    "tags": TAGS,
    "tenant_id": PROJECT,
    "admin_state_up": ENABLED,
    "port_security_enabled": Prop(
        coerce.boolean, unset=True, doc="Whether its ports are filtered, unless they say otherwise."
    ),
    "dns_domain": formatted(
        "dns_domain",
        unset="",
        doc="The DNS domain in which its ports are published.",
        samples=["one.example.", "two.example."],
    ),
    "availability_zone_hints": ZONE_HINTS,
}
_SHARED = "Whether every project may use it."
_NEEDS_A_SWITCH = "the lab has no physical network"


def _why_kept(network: Json) -> str:
    return is_shared(network) or ("it is external" if network.get("router:external") else "")


class Network(NeutronDriver):
    name, path, key = "network", "/networks", "network"
    is_optional = False
    # These are set through `value_specs`. An MTU of 0 asks for the largest.
    defaults = {"description": "", "mtu": 0, "router:external": False}
    check_before_delete = True  # Its delete takes every subnet along.
    hot_types = (
        ResourceType(
            "OS::Neutron::Net",
            {
                **_NETWORK,
                "value_specs": VALUE_SPECS,
                # An RBAC policy can share it too, and a project can have a default QoS policy.
                "shared": Prop(coerce.boolean, unset=False, set_by_others=True, doc=_SHARED),
                "qos_policy": qos_policy(set_by_others=True),
                "dhcp_agent_ids": AGENTS,
            },
            same("status", "name", "subnets", "admin_state_up", "tenant_id", "mtu")
            | same("port_security_enabled", "qos_policy_id", "l2_adjacency", "segments"),
            with_defaults,
            doc="A virtual network.",
            example={},
            can_be_external=True,
        ),
        ResourceType(
            "OS::Neutron::ProviderNet",
            {
                **_NETWORK,
                "network_type": one_of(
                    *("local", "vlan", "vxlan", "gre", "geneve", "flat"),
                    api="provider:network_type",
                    required=True,
                    fixed=True,
                    doc="How its traffic is carried.",
                    samples=["vxlan", "local"],
                ),
                "physical_network": Prop(
                    api="provider:physical_network",
                    fixed=True,
                    doc="The physical network that carries it.",
                    untested=_NEEDS_A_SWITCH,
                ),
                "segmentation_id": Prop(
                    coerce.integer,
                    api="provider:segmentation_id",
                    fixed=True,
                    doc="Its VLAN or tunnel id.",
                    untested="an id is unique in the whole cloud, which tests share",
                ),
                "shared": flag(True, doc=_SHARED),
                "router_external": flag(
                    False, api="router:external", doc="Whether routers can have a gateway on it."
                ),
            },
            same("status", "subnets", "segments"),
            with_name,
            doc="A network that an admin maps to the physical network.",
            example={"network_type": "vxlan", "shared": False},
            is_for_admins=True,
            can_be_external=True,
        ),
    )
    lookup = Lookup(("neutron.network", "nova.network"))
    purge = Delete(unless=_why_kept, ties=(holds("subnet", their="network_id"),))

    def changes(self, item: Item, wanted: Json) -> Json:
        return super().changes(item, lower_cased(wanted, "dns_domain"))

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        ids = [item.id for item in items]
        ports = await where(self.cloud, "/ports", "network_id", ids)
        having = [item.id for item in items if item.seen.get("subnets")]
        subnets = await where(self.cloud, "/subnets", "network_id", having)
        users = await PortUsers.of(self, ports, trunks=True)
        found: dict[str, list[Obstacle]] = {network: [] for network in ids}
        for port in ports:
            found[port["network_id"]] += users.of_any_port(port, items[0].marker)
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
]
