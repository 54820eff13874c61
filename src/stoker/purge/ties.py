"""What the objects of a project need of each other."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

from stoker.drivers.base import Driver
from stoker.drivers.purge_rules import Delete
from stoker.engine.claims import Claim
from stoker.purge.candidates import Inventory, Thing, path_of
from stoker.services.neutron.users import (
    AMPHORA_PORT,
    ROUTER_OWNERS,
    balancer_of,
    interface_id,
    server_of,
    subnets_of,
)
from stoker.services.nova.dialect import NOVA
from stoker.services.nova.server import VOLUMES, holding
from stoker.services.octavia.dialect import OCTAVIA


def servers_of(thing: Thing) -> list[str]:
    """Of a port or a volume."""
    if thing.kind == "volume":
        return [each["server_id"] for each in thing.seen["attachments"] if each["server_id"]]
    return [server_of(thing.seen)] if thing.kind == "port" and server_of(thing.seen) else []


def tie(inventory: Inventory, drivers: Mapping[str, Driver]) -> None:
    for thing in inventory.things.values():
        driver = drivers[thing.kind]
        thing.needs |= {ref.id for ref in driver.needs(driver.fields_of(thing.seen), thing.seen)}
        thing.spared = thing.spared or _why_untouchable(thing, driver, inventory)
    inventory.joints += _joints(inventory)
    _tie_ports(inventory)
    _tie_addresses(inventory)
    _tie_servers(inventory)
    _tie_storage(inventory)
    things = inventory.things
    for subnet in inventory.of("subnet"):
        if network := things.get(subnet.seen["network_id"]):
            network.holds.add(subnet.id)
    for group in inventory.of("security group"):  # A group's delete takes the rules that name it.
        rules = group.seen["security_group_rules"]
        group.needs |= {each["remote_group_id"] for each in rules if each["remote_group_id"]}
        group.parts |= {each["id"] for each in rules}


def _why_untouchable(thing: Thing, driver: Driver, inventory: Inventory) -> str:
    seen = thing.seen
    if isinstance(driver.purge, Delete) and (why := driver.purge.unless(seen)):
        return why
    if servers_of(thing) and NOVA.name in inventory.unreachable:
        return "Nova cannot say what has become of its server"
    if thing.kind == "port" and balancer_of(seen) and OCTAVIA.name in inventory.unreachable:
        return "Octavia cannot say what has become of its load balancer"
    return ""


def _joints(inventory: Inventory) -> Iterator[Claim]:
    for port in inventory.of("port"):
        if port.seen["device_owner"] in ROUTER_OWNERS:
            router = port.seen["device_id"]
            for subnet in subnets_of(port.seen):
                seen = port.seen | {"id": interface_id(router, subnet), "port_id": port.id}
                path = path_of("router interface", "", port.id + subnet)
                ends = {"router_id": router, "subnet_id": subnet}
                yield Claim(path, "router interface", seen, fields=ends)


def _tie_ports(inventory: Inventory) -> None:
    """The ports of routers, balancers and Neutron itself are parts of those."""
    things, routers, addresses = inventory.things, defaultdict(set), defaultdict(set)
    for joint in inventory.joints:
        routers[joint.fields["subnet_id"]].add(joint.fields["router_id"])
    for address in inventory.of("floating ip"):
        addresses[address.seen["port_id"]].add(address.id)
    for port in inventory.of("port"):
        seen, balancer = port.seen, things.get(balancer_of(port.seen))
        user = balancer or port
        user.uses |= addresses[port.id] | {r for each in subnets_of(seen) for r in routers[each]}
        # Nova deletes a port that it has made with its server, and nothing shows which those are.
        port.uses |= set(servers_of(port))
        is_own = balancer and (seen["device_owner"] == "Octavia" or balancer.id in seen["name"])
        if (
            is_own
            or seen["device_owner"].startswith("network:")
            or AMPHORA_PORT.match(seen["name"])
        ):
            del things[port.id]
        if balancer:
            balancer.needs |= {port.id, *port.needs}
            balancer.claims[0].needs |= {port.id, *port.needs}
    for trunk in inventory.of("trunk"):
        if parent := things.get(trunk.seen["port_id"]):
            parent.uses.add(trunk.id)


def _tie_addresses(inventory: Inventory) -> None:
    for address in inventory.of("floating ip"):
        behind = (
            j.id for j in inventory.joints if j.fields["router_id"] == address.seen["router_id"]
        )
        address.claims[0].needs |= set(behind)
        # It is of no use without what it leads to.
        address.uses |= {address.seen["port_id"], address.seen["router_id"]} - {None}


def _tie_servers(inventory: Inventory) -> None:
    ports = defaultdict(list)
    for port in inventory.of("port"):
        ports[server_of(port.seen)].append(port.id)
    groups = {m: group.id for group in inventory.of("server group") for m in group.seen["members"]}
    trunks = {trunk.seen["port_id"]: trunk.id for trunk in inventory.of("trunk")}
    for server in inventory.of("server"):
        volumes = [each["id"] for each in server.seen.get(VOLUMES, [])]
        group = {groups[server.id]} if server.id in groups else set()
        server.needs |= {*ports[server.id], *volumes, *group}
        server.uses |= {server.seen["image"]["id"]} if server.seen["image"] else set()
        server.needs |= {trunks[port] for port in ports[server.id] if port in trunks}
        server.claims[0].fields = holding(ports[server.id], volumes)
        server.claims[0].needs |= group


def _tie_storage(inventory: Inventory) -> None:
    """Each of these goes before its source, which some back ends insist on."""

    def rests_on(thing: Thing, source: str | None, *, is_hard: bool) -> None:
        if source:
            (thing.needs if is_hard else thing.uses).add(source)
            thing.claims[0].needs.add(source)

    for volume in inventory.of("volume"):
        rests_on(volume, volume.seen.get("snapshot_id"), is_hard=False)
    for image in inventory.of("image"):
        with suppress(ValueError, TypeError, AttributeError):  # Anyone can write anything there.
            for device in json.loads(image.seen.get("block_device_mapping", "[]")):
                rests_on(image, str(device.get("snapshot_id") or ""), is_hard=True)
    last: dict[str, str] = {}
    for backup in sorted(inventory.of("backup"), key=lambda each: each.born or 0):
        if backup.seen.get("is_incremental"):
            rests_on(backup, last.get(backup.seen["volume_id"]), is_hard=True)
        last[backup.seen["volume_id"]] = backup.id
