"""Ports."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from typing import Any

from stoker.base.values import UNKNOWN, Json, Named, shaping
from stoker.cloud.client import Cloud
from stoker.cloud.errors import Refused
from stoker.drivers.base import Driver, Item, Located, Reading
from stoker.drivers.compare import canonical, covers
from stoker.drivers.description import Chosen, Description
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
from stoker.services.neutron.addresses import (
    SELF_ASSIGNED,
    allocating,
    asked_for,
    giving_up,
    is_automatic,
    subnets_of,
    usual_addresses,
    version_of,
    with_former,
)
from stoker.services.neutron.base import NeutronDriver, unchanged, where
from stoker.services.neutron.floating_ip import added_addresses, associations_of
from stoker.services.neutron.orders import after_subnets
from stoker.services.neutron.properties import (
    COMMON,
    ENABLED,
    VALUE_SPECS,
    fixed_ips,
    id_link,
    lower_cased,
    qos_policy,
    with_defaults,
)
from stoker.services.neutron.router_ports import ROUTER_OWNERS, address_obstacle
from stoker.services.neutron.users import AMPHORA_PORT, PortUsers, balancer_of, server_of

_SECURED = "port_security_enabled"
# A read adds these to a port, where they apply.
_USUAL = "usual_security"  # The values of the security fields that a new port would get.
_LOST = "lost_ips"  # The addresses that it had, of an IP version of which it now has none.
_LACKING = "lacks_an_ip"  # It names no subnet, and its network could give it another address.


def _inherited_security(fields: Json, expansion: Expansion) -> Json:
    """Neutron copies a network's setting only to new ports, so a change has to be passed on."""
    given = fields.get("network_id")
    network = expansion.here.neighbour(given.name if isinstance(given, Named) else given)
    if not (network and isinstance(network.seen, dict)):
        return {}
    value = network.seen.get(_SECURED)
    is_filtered = fields.get("security_groups") or fields.get("allowed_address_pairs")
    is_off = value is False and _SECURED in network.properties and not is_filtered
    return {_SECURED: value} if is_off or value == UNKNOWN else {}


def finish_port(fields: Json, expansion: Expansion) -> Json:
    fields.pop("replacement_policy", None)
    if shaping(fields.pop("no_fixed_ips", False)):
        fields["fixed_ips"] = []
    elif isinstance(addresses := fields.pop("fixed_ips", []), list):
        fields |= {"fixed_ips": kept} if (kept := list(filter(None, addresses))) else {}
    else:
        fields["fixed_ips"] = addresses
    fields = _inherited_security(fields, expansion) | fields
    if fields.get(_SECURED) is False:  # Neutron would refuse the default group.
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
        set_by_others=True,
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


def _versions(port: Json) -> set[int]:
    return set(map(version_of, asked_for(port["fixed_ips"], [])))


def _leaving_subnets(item: Item, wanted: Sequence[Json]) -> set[str]:
    leaving = {ref.id for ref in item.leaving if ref.kind == "subnet"}
    return leaving.intersection(subnets_of(item.seen)) - {each.get("subnet_id") for each in wanted}


def _needs_addresses(item: Item, wanted: list[Json] | None) -> bool:
    if _leaving_subnets(item, wanted or []):
        return True
    if wanted is None:
        chosen = [version_of(each) for each in asked_for(item.seen["fixed_ips"], [])]
        has_more = "fixed_ips" in item.fields and len(chosen) > len(set(chosen))
        return has_more or _LACKING in item.seen
    live = asked_for(item.seen["fixed_ips"], wanted)
    if item.seen["device_owner"] in ROUTER_OWNERS:  # A router adds IPv6 subnets to its ports.
        live = [a for a in live if version_of(a) == 4 or any(covers(a, each) for each in wanted)]
    return not covers(live, wanted)


def _ignores_dns_names(port: Json) -> bool:
    """Neutron takes a name and drops it, unless the operator has set a DNS domain."""
    names = (each["fqdn"] for each in port.get("dns_assignment") or [])
    return port.get("dns_name") == "" and all(each.endswith(".openstacklocal.") for each in names)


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
    is_optional = False
    enforced = (_SECURED, "security_groups")
    addition_names = ("floating_ips",)
    check_before_delete = True  # It can be pulled from under a running server.
    # A port takes 0.3 s, in bulk too, and a batch must end well within the search's grace.
    bulk_size = 20
    created_after = (after_subnets(_network_to_choose_from),)
    assigned = ("mac_address", "device_id", "device_owner", "propagate_uplink_status")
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

    def __init__(self, cloud: Cloud, drivers: Mapping[str, Driver]) -> None:
        super().__init__(cloud, drivers)
        self._default_groups: list[str] = []
        self._left: set[str] = set()  # The subnets that ports have left, since they are to go.
        self._given_up: dict[str, set[str]] = {}  # Those that each port's last update has named.

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        readings = await super().read(items)
        pairs = zip(items, readings, strict=True)
        staying = [(item, p) for item, p in pairs if isinstance(p, dict) and not item.deleting]
        await self._note_lost_addresses(staying)
        await self._note_usual_security(staying)
        return readings

    async def _note_lost_addresses(self, ports: Sequence[tuple[Item, Json]]) -> None:
        short = []
        for item, port in ports:
            had = [*item.seen.get("fixed_ips", []), *item.seen.get(_LOST, [])]
            if lost := [a for a in asked_for(had, []) if version_of(a) not in _versions(port)]:
                port[_LOST] = lost
            is_bare = not port["fixed_ips"] and port.get("ip_allocation") != "deferred"
            if (lost or is_bare) and not item.fields.get("fixed_ips"):
                short.append(port)
        for subnet in allocating(await self._subnets(short)):
            for port in (port for port in short if port["network_id"] == subnet["network_id"]):
                if subnet["ip_version"] not in _versions(port):
                    port[_LACKING] = True

    async def _note_usual_security(self, ports: Sequence[tuple[Item, Json]]) -> None:
        """The network is asked only about ports that are unfiltered, or that have a setting."""
        ports = [(item, p) for item, p in ports if not p["device_owner"].startswith("network:")]
        doubtful = [p for item, p in ports if p.get(_SECURED) is False or _SECURED in item.fields]
        networks = await where(self.cloud, "/networks", "id", [p["network_id"] for p in doubtful])
        secured = {network["id"]: network.get(_SECURED, True) for network in networks}
        for item, port in ports:
            usual, known = {}, item.seen.get(_USUAL, {}).get("security_groups")
            if port in doubtful and port["network_id"] in secured:
                usual[_SECURED] = secured[port["network_id"]]
            # Its id matters only to a port that is about to get it, and `update` asks again.
            if known and port.get("security_groups") in (known, item.fields.get("security_groups")):
                usual["security_groups"] = known
            elif "security_groups" in port and not self.cloud.is_acting:
                with suppress(Refused):
                    usual |= (
                        {"security_groups": ids} if (ids := await self._default_group()) else {}
                    )
            port |= {_USUAL: usual} if usual else {}

    async def _default_group(self) -> list[str]:
        if not self._default_groups:
            groups = await where(self.cloud, "/security-groups", "name", ["default"])
            self._default_groups = [group["id"] for group in groups if self.in_project(group)]
        return self._default_groups

    async def _subnets(self, ports: Sequence[Json]) -> list[Json]:
        found = await where(self.cloud, "/subnets", "network_id", [p["network_id"] for p in ports])
        return [subnet for subnet in found if subnet["id"] not in self._left]

    def fields_of(self, seen: Json) -> Json:
        """What it needs is read from the port itself, as that may change."""
        return {"network_id": seen["network_id"]}

    def claims(self, fields: Json) -> set[str]:
        addresses = [each.get("ip_address") for each in fields.get("fixed_ips", [])]
        addresses.append(fields.get("mac_address"))
        return {
            f"address:{fields['network_id']}:{address}"
            for address in map(canonical, addresses)
            if address
        }

    def defaults_for(self, item: Item, wanted: Json) -> Mapping[str, Any]:
        usual: Json = item.seen.get(_USUAL, {})
        if wanted.get("security_groups") or wanted.get("allowed_address_pairs"):
            usual = usual | {_SECURED: True}  # Neither is possible without it.
        if (item.seen | usual | wanted).get(_SECURED) is False:
            usual = usual | {"security_groups": []}
        return {**self.defaults, **{k: v for k, v in usual.items() if k in item.seen}}

    def changes(self, item: Item, wanted: Json) -> Json:
        """For `fixed_ips`, None stands for what a new port would get."""
        wanted = lower_cased(wanted, "dns_name")
        if pairs := wanted.get("allowed_address_pairs"):
            own = {"mac_address": item.seen["mac_address"]}
            wanted = wanted | {"allowed_address_pairs": [own | pair for pair in pairs]}
        found = super().changes(item, {k: v for k, v in wanted.items() if k != "fixed_ips"})
        if _needs_addresses(item, wanted.get("fixed_ips")):
            found["fixed_ips"] = wanted.get("fixed_ips")
        if _ignores_dns_names(item.seen):
            found.pop("dns_name", None)
        return found

    async def update(self, item: Item, changes: Json) -> None:
        usual = item.seen.get(_USUAL, {}).get("security_groups")
        if usual and changes.get("security_groups") == usual:
            changes = changes | {"security_groups": await self._default_group()}
        if "fixed_ips" not in changes:
            return await super().update(item, changes)
        wanted, lost = changes["fixed_ips"], item.seen.get(_LOST, [])
        leaving = _leaving_subnets(item, wanted or [])
        self._left |= leaving
        subnets = await self._subnets([item.seen]) if wanted is None or lost else []
        if wanted is None:
            wanted = usual_addresses([*item.seen["fixed_ips"], *lost], subnets)
        given_up = giving_up(self._to_give_up(item, leaving))
        if (as_before := with_former(wanted, lost, subnets)) != wanted:
            with suppress(Refused):  # The address may be taken, or not be ours to choose.
                return await super().update(item, changes | {"fixed_ips": as_before + given_up})
        return await super().update(item, changes | {"fixed_ips": wanted + given_up})

    def _to_give_up(self, item: Item, leaving: set[str]) -> set[str]:
        """An update adds an address from each SLAAC subnet that the port is not on.

        So if giving up one has added another, the port first gets them all, and then leaves all.
        """
        if self._given_up.pop(item.id, set()) - leaving:
            return set()
        automatic = {each["subnet_id"] for each in item.seen["fixed_ips"] if is_automatic(each)}
        self._given_up[item.id] = leaving & automatic
        return leaving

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
            replace(
                address_obstacle(address, Nature.FOREIGN, "holds on to the port's old address"),
                made_by=associations_of(self, address, item.seen),
            )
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
        helpers = [item.id for item in items if item.is_helper]
        users = await PortUsers.of(
            self, [item.seen for item in items], trunks=trunks, known=helpers
        )
        return [users.of_our_port(item.seen, item.fields) for item in items]

    async def describe(self, found: Located, chosen: Chosen) -> Description:
        described, port = await super().describe(found, chosen), found.seen
        fields, subnets = described.fields, chosen.of("subnet")
        automatic = {k for k, v in subnets.items() if v.get("ipv6_address_mode") in SELF_ASSIGNED}
        fields["fixed_ips"] = [
            # A copy cannot have the same address on a subnet that it shares with the original.
            {"subnet_id": each["subnet_id"]}
            if chosen.is_copy and each["subnet_id"] not in subnets
            else each
            for each in port["fixed_ips"]
            if each["subnet_id"] not in automatic
        ]
        fields["no_fixed_ips"] = not port["fixed_ips"] or None
        fields["allowed_address_pairs"] = [
            {k: v for k, v in pair.items() if v != port["mac_address"]}
            for pair in port.get("allowed_address_pairs", [])
        ]
        network = chosen.of("network").get(port["network_id"], {})
        if port.get(_SECURED) == network.get(_SECURED, True):
            del fields[_SECURED]
        return described

    async def additions(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        addresses = await added_addresses(self, [item.seen for item in items])
        pairs = "allowed_address_pairs", "address pair", itemgetter("ip_address")
        return [
            found + self.added_items(item, *pairs, "--no-allowed-address")
            for item, found in zip(items, addresses, strict=True)
        ]
