"""How Neutron gives addresses to ports."""

import ipaddress
from collections.abc import Collection, Sequence

from stoker.base.values import Json, is_known
from stoker.drivers.compare import covers

SELF_ASSIGNED = ("slaac", "dhcpv6-stateless")  # The IPv6 modes in which no address can be chosen.


def subnets_of(port: Json) -> list[str]:
    return [address["subnet_id"] for address in port["fixed_ips"]]


def version_of(address: Json) -> int:
    return 6 if ":" in address["ip_address"] else 4


def is_within(address: str, subnet: Json) -> bool:
    return ipaddress.ip_address(address) in ipaddress.ip_network(subnet["cidr"])


def overlap(*ranges: object) -> bool:
    """Whether two ranges are known to."""
    if not (all(ranges) and is_known(list(ranges))):
        return False
    one, another = (ipaddress.ip_network(str(each), strict=False) for each in ranges)
    return one.overlaps(another)


def is_automatic(address: Json) -> bool:
    """Whether it is derived from a MAC address. Each port gets one from every SLAAC subnet."""
    return ipaddress.ip_address(address["ip_address"]).packed[11:13] == b"\xff\xfe"


def allocating(subnets: Sequence[Json]) -> list[Json]:
    """The subnets from which Neutron chooses for an ordinary port that names none."""
    return [
        each
        for each in subnets
        if each.get("ipv6_address_mode") not in SELF_ASSIGNED and not each.get("service_types")
    ]


def asked_for(live: Sequence[Json], wanted: Sequence[Json]) -> list[Json]:
    """The live addresses, without the automatic ones that nobody has named."""
    return [a for a in live if not is_automatic(a) or any(covers(a, each) for each in wanted)]


def usual_addresses(had: Sequence[Json], subnets: Sequence[Json]) -> list[Json]:
    """What a port that names no subnet gets: one of each IP version, if possible where it was."""

    def is_new(subnet: Json) -> bool:
        return not any(is_within(each["ip_address"], subnet) for each in had)

    chosen: dict[int, str] = {}
    for subnet in sorted(allocating(subnets), key=is_new):
        chosen.setdefault(subnet["ip_version"], subnet["id"])
    return [{"subnet_id": subnet_id} for subnet_id in chosen.values()]


def with_former(
    wanted: Sequence[Json], lost: Sequence[Json], subnets: Sequence[Json]
) -> list[Json]:
    """The wanted addresses, with a lost one wherever it fits and any would do."""
    found = [dict(each) for each in wanted]
    for address in (each["ip_address"] for each in lost):
        homes = [{"subnet_id": each["id"]} for each in subnets if is_within(address, each)]
        if vague := next((each for each in found if each in homes), None):
            vague["ip_address"] = address
    return found


def giving_up(subnet_ids: Collection[str]) -> list[Json]:
    """Items for `fixed_ips`. Without them, a port keeps its automatic addresses."""
    return [{"subnet_id": each, "delete_subnet": True} for each in sorted(subnet_ids)]
