"""A server's ports as Neutron has them. Nova's own list is a cache, and lags."""

from collections.abc import Sequence

from stoker.base.values import Json

_MAC, _TYPE = "OS-EXT-IPS-MAC:mac_addr", "OS-EXT-IPS:type"
_DETAILS = ("id", "mac_address", "network_id", "fixed_ips")


def port_fields(server: Json, ports: Sequence[Json]) -> Json:
    """The fields that a reading of the server gets from its ports."""
    by_mac = {port["mac_address"]: port for port in ports}
    addresses = {
        network: current
        for network, cached in server.get("addresses", {}).items()
        if (current := _current_addresses(cached, by_mac))
    }
    return {
        "ports": [port["id"] for port in ports],
        "port_details": [{name: port[name] for name in _DETAILS} for port in ports],
        "addresses": addresses,
    }


def with_floating(server: Json, floating_ips: Sequence[Json]) -> Json:
    """Its `addresses`, with those of the floating IPs that lead to its ports."""
    macs = {port["id"]: port["mac_address"] for port in server.get("port_details", [])}
    found: Json = {}
    for network, cached in server.get("addresses", {}).items():
        found[network] = []
        for mac in dict.fromkeys(each[_MAC] for each in cached):
            found[network] += [e for e in cached if (e[_MAC], e[_TYPE]) == (mac, "fixed")]
            found[network] += [
                {"version": 4, "addr": each["floating_ip_address"], _TYPE: "floating", _MAC: mac}
                for each in floating_ips
                if macs.get(each["port_id"]) == mac
            ]
    return found


def _current_addresses(cached: list[Json], ports: dict[str, Json]) -> list[Json]:
    current = []
    for mac in dict.fromkeys(each.get(_MAC, "") for each in cached):
        known = [each for each in cached if each.get(_MAC) == mac]
        fixed = [each["ip_address"] for each in ports.get(mac, {}).get("fixed_ips", [])]
        if {each["addr"] for each in known if each[_TYPE] == "fixed"} == set(fixed):
            current += known
            continue
        current += [
            {"version": 6 if ":" in address else 4, "addr": address, _TYPE: "fixed", _MAC: mac}
            for address in sorted(fixed, key=lambda address: ":" in address)
        ]
        current += [each for each in known if fixed and each[_TYPE] == "floating"]
    return current
