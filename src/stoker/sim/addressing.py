"""The rules of Neutron's subnets and ports, and how it hands out addresses."""

from ipaddress import collapse_addresses, ip_address, ip_network
from typing import Any

from stoker.sim.api import ApiError, Json, User, is_assumed
from stoker.sim.fabric import TABLES, Fabric, on_subnet, refuse_if
from stoker.sim.service import World

INTERFACE = "network:router_interface"
DEFAULT_DOMAIN = "openstacklocal."
_SECURED = "port_security_enabled"
_LENGTHS = ("default_prefixlen", "min_prefixlen", "max_prefixlen")


def _is_slaac(subnet: Json) -> bool:
    return subnet["ipv6_address_mode"] in ("slaac", "dhcpv6-stateless")


def _slaac_address(subnet: Json, port: Json) -> Json:
    mac = bytes.fromhex(port["mac_address"].replace(":", ""))
    host = int.from_bytes(bytes([mac[0] ^ 2, *mac[1:3], 0xFF, 0xFE, *mac[3:]]))
    return {"subnet_id": subnet["id"], "ip_address": str(ip_network(subnet["cidr"])[host])}


def _pools_around(cidr: str, gateway: str | None) -> list[Json]:
    whole = ip_network(cidr)
    first, last = whole[1], whole[-2 if whole.version == 4 else -1]
    spans: list[tuple[Any, Any]] = [(first, last)]
    if gateway and (taken := ip_address(gateway)) in whole and taken != whole[0]:
        spans = [(first, taken - 1), (taken + 1, last)]
    return [{"start": str(start), "end": str(end)} for start, end in spans if start <= end]


def _refuse_gateway_in_pools(subnet: Json) -> None:
    for pool in subnet["allocation_pools"] if subnet["gateway_ip"] else ():
        start, gateway, end = map(
            int, map(ip_address, (pool["start"], subnet["gateway_ip"], pool["end"]))
        )
        message = f"Gateway ip {subnet['gateway_ip']} conflicts with an allocation pool."
        refuse_if(start <= gateway <= end, "GatewayConflictWithAllocationPools", message)


class Addressing(Fabric):
    def __init__(self, cloud: World) -> None:
        super().__init__(cloud)
        self.dns_domain = ""  # If it is set, the cloud has the DNS extension.
        self._taken: set[tuple[str, str]] = set()
        self._cursor: dict[str, int] = {}
        self._adders |= {
            "subnets": self._add_subnet,
            "ports": self._add_port,
            "subnetpools": lambda user, pool: self._shape_pool(user, pool, pool),
            "address_scopes": lambda user, scope: self._check_scope(user, scope, scope),
        }
        self._changers |= {
            "subnets": self._change_subnet,
            "ports": self._change_port,
            "subnetpools": self._shape_pool,
            "address_scopes": self._check_scope,
        }
        self._removers |= {
            "subnets": self._remove_subnet,
            "ports": self._remove_port,
            "subnetpools": self._remove_pool,
            "address_scopes": self._remove_scope,
        }

    def discard(self, table: str, found: Json) -> None:
        super().discard(table, found)
        if table == "ports":
            self._taken -= {(each["subnet_id"], each["ip_address"]) for each in found["fixed_ips"]}
            for address in self.where("floatingips", port_id=found["id"]):
                address |= TABLES["floatingips"][1]

    # Address scopes and subnet pools

    def _check_scope(self, user: User, scope: Json, fields: Json) -> None:
        is_denied = fields.get("shared") and not user.admin
        refuse_if(is_denied, "PolicyNotAuthorized", "disallowed by policy", 403)
        is_unshared = scope["shared"] and fields.get("shared") is False
        refuse_if(is_unshared, "AddressScopeUpdateError", "It cannot be unshared.", 400)

    def _remove_scope(self, user: User, scope: Json) -> None:
        in_use = self.where("subnetpools", address_scope_id=scope["id"])
        refuse_if(in_use, "AddressScopeInUse", f"Subnet pools are in scope {scope['id']}.")

    def _shape_pool(self, user: User, pool: Json, fields: Json) -> None:
        old, new = (
            list(collapse_addresses(ip_network(p, strict=False) for p in prefixes))  # type: ignore[type-var]
            for prefixes in (
                pool["prefixes"] + fields.get("prefixes", []),
                (pool | fields)["prefixes"],
            )
        )
        refuse_if(old != new, "IllegalSubnetPoolPrefixUpdate", "Existing prefixes must stay.", 400)
        scope = (pool | fields).get("address_scope_id")
        others = self.where("subnetpools", address_scope_id=scope) if scope else []
        taken = [ip_network(p) for e in others if e["id"] != pool["id"] for p in e["prefixes"]]
        is_taken = any(ours.overlaps(theirs) for ours in new for theirs in taken)
        refuse_if(is_taken, "AddressScopePrefixConflict", "A scope's prefixes must be unique.")
        fields |= {"prefixes": list(map(str, new))}
        pool.setdefault("default_prefixlen", pool["min_prefixlen"])
        for name in _LENGTHS:
            fields[name] = str((pool | fields)[name])

    def _remove_pool(self, user: User, pool: Json) -> None:
        in_use = self.where("subnets", subnetpool_id=pool["id"])
        refuse_if(in_use, "SubnetPoolDeleteError", "Subnet pool has existing allocations.", 400)

    def _from_pool(self, user: User, subnet: Json) -> str:
        pool = self.get(user, "subnetpools", subnet["subnetpool_id"])
        prefixes = pool["prefixes"]
        length = int(subnet.get("prefixlen") or pool["default_prefixlen"])
        if is_assumed(pool) and subnet["ip_version"] == 6:
            prefixes, length = ["2001:db8::/32"], subnet.get("prefixlen", 64)
        taken = [
            ip_network(each["cidr"]) for each in self.where("subnets", subnetpool_id=pool["id"])
        ]
        for whole in map(ip_network, prefixes):
            for part in whole.subnets(new_prefix=length) if whole.prefixlen <= length else ():
                if not any(part.overlaps(other) for other in taken):
                    return str(part)
        raise ApiError(
            409, "Insufficient prefix space to allocate subnet.", "SubnetAllocationError"
        )

    # Subnets

    def _add_subnet(self, user: User, subnet: Json) -> None:
        self.get(user, "networks", subnet["network_id"])
        addresses = ip_network(subnet.get("cidr") or self._from_pool(user, subnet), strict=False)
        differs = addresses.version != subnet["ip_version"]
        refuse_if(differs, "InvalidInput", "Cidr and ip_version differ.", 400)
        for other in self.where("subnets", network_id=subnet["network_id"]):
            overlaps = addresses.overlaps(ip_network(other["cidr"])) and not is_assumed(other)
            refuse_if(overlaps, "InvalidInput", f"{addresses} overlaps with another subnet.", 400)
        subnet["cidr"] = cidr = str(addresses)
        subnet.pop("prefixlen", None)
        takes_first = addresses.version == 6 and not subnet["subnetpool_id"]
        gateway = subnet.setdefault("gateway_ip", str(addresses[0 if takes_first else 1]))
        subnet["allocation_pools"] = subnet.get("allocation_pools") or _pools_around(cidr, gateway)
        _refuse_gateway_in_pools(subnet)
        for port in self.where("ports", network_id=subnet["network_id"]):
            if _is_slaac(subnet) and port["device_owner"] != INTERFACE:
                port["fixed_ips"].append(_slaac_address(subnet, port))

    def _change_subnet(self, user: User, subnet: Json, fields: Json) -> None:
        gateway = {"subnet_id": subnet["id"], "ip_address": subnet["gateway_ip"]}
        routers = self.where("ports", network_id=subnet["network_id"], device_owner=INTERFACE)
        if fields.get("gateway_ip", subnet["gateway_ip"]) != subnet["gateway_ip"]:
            in_use = any(gateway in port["fixed_ips"] for port in routers)
            refuse_if(in_use, "GatewayIpInUse", "The current gateway ip is in use by a port.")
        _refuse_gateway_in_pools(subnet | fields)

    def _remove_subnet(self, user: User, subnet: Json) -> None:
        ports = [port for port in self.tables["ports"].values() if on_subnet(port, subnet["id"])]
        in_use = [p for p in ports if p["device_owner"] == INTERFACE or not _is_slaac(subnet)]
        refuse_if(in_use, "SubnetInUse", f"Ports have an IP allocation from subnet {subnet['id']}.")
        for port in ports:
            port["fixed_ips"] = [a for a in port["fixed_ips"] if a["subnet_id"] != subnet["id"]]

    # Ports

    def _add_port(self, user: User, port: Json) -> None:
        network = self.get(user, "networks", port["network_id"])
        if mac := port.get("mac_address"):
            twins = self.where("ports", network_id=network["id"], mac_address=mac)
            refuse_if(twins, "MacAddressInUse", f"The network has a port with MAC {mac}.")
        port.setdefault("mac_address", "fa:16:3e:" + bytes.fromhex(port["id"][:6]).hex(":"))
        is_own = port["device_owner"].startswith("network:")
        port.setdefault(_SECURED, network[_SECURED] and not is_own)
        if "security_groups" not in port:
            port["security_groups"] = [self.default_group(user)] if port[_SECURED] else []
        self._check_port(user, port, port)
        subnets = self.where("subnets", network_id=network["id"])
        first = {s["ip_version"]: s for s in reversed(subnets) if not _is_slaac(s)}
        asked = port.get("fixed_ips", [{"subnet_id": s["id"]} for s in first.values()])
        if asked or "fixed_ips" not in port:
            asked += self._automatic(port, asked)
        port["fixed_ips"] = []
        port["fixed_ips"] = self._assign(user, port, asked)

    def _automatic(self, port: Json, asked: list[Json]) -> list[Json]:
        """Any port but a router's is on each SLAAC subnet that its request does not mention."""
        named = {each.get("subnet_id") for each in asked}
        subnets = self.where("subnets", network_id=port["network_id"])
        others = [each for each in subnets if _is_slaac(each) and each["id"] not in named]
        return [{"subnet_id": s["id"]} for s in others if port["device_owner"] != INTERFACE]

    def _check_port(self, user: User, port: Json, fields: Json) -> None:
        new = port | fields
        for group in new["security_groups"] if "security_groups" in fields else ():
            self.get(user, "security_groups", group)
        if not new[_SECURED]:
            needed = "Port security must be enabled"
            name = "PortSecurityAndIPRequiredForSecurityGroups"
            refuse_if(fields.get("security_groups"), name, needed, 400)
            refuse_if(new["security_groups"], "PortSecurityPortHasSecurityGroup", needed)
            refuse_if(new["allowed_address_pairs"], "AddressPairAndPortSecurityRequired", needed)
        for pair in fields.get("allowed_address_pairs", ()):
            pair.setdefault("mac_address", new["mac_address"])
        if not self.dns_domain:
            refuse_if(
                "dns_name" in fields, "HTTPBadRequest", "Unrecognized attribute 'dns_name'", 400
            )
            return
        name = "" if self.dns_domain == DEFAULT_DOMAIN else new.get("dns_name", "").lower()
        assigned = {"fqdn": f"{name or 'host'}.{self.dns_domain}"}
        fields |= {"dns_name": name, "dns_assignment": [assigned]}

    def _add_network(self, user: User, network: Json) -> None:
        super()._add_network(user, network)
        is_unknown = "dns_domain" in network and not self.dns_domain
        refuse_if(is_unknown, "HTTPBadRequest", "Unrecognized attribute 'dns_domain'", 400)
        if self.dns_domain:
            network.setdefault("dns_domain", "")

    def _change_port(self, user: User, port: Json, fields: Json) -> None:
        self._check_port(user, port, fields)  # First, so that a refusal takes no address.
        if "fixed_ips" not in fields:
            return
        asked = [each for each in fields["fixed_ips"] if not each.get("delete_subnet")]
        moves = not all(any(a.items() <= b.items() for b in port["fixed_ips"]) for a in asked)
        pinned = moves and self.where("floatingips", port_id=port["id"])
        refuse_if(pinned, "BadRequest", "Its fixed_ip is associated to a floating ip.", 400)
        asked += self._automatic(port, fields["fixed_ips"])
        fields["fixed_ips"] = self._assign(user, port, asked)

    def _assign(self, user: User, port: Json, asked: list[Json]) -> list[Json]:
        held = {(each["subnet_id"], each["ip_address"]) for each in port["fixed_ips"]}
        given: list[tuple[str, str]] = []
        for each in asked:
            subnet = self._subnet_for(user, port, each)
            address = each.get("ip_address") and str(ip_address(each["ip_address"]))
            if _is_slaac(subnet) and port["device_owner"] != INTERFACE:
                own = _slaac_address(subnet, port)["ip_address"]
                is_chosen = address not in (None, own) and (subnet["id"], address) not in held
                refuse_if(is_chosen, "AllocationOnAutoAddressSubnet", "It is automatic.", 400)
                address = own
            kept = (a for s, a in sorted(held) if s == subnet["id"] and (s, a) not in given)
            pair = subnet["id"], address or next(kept, None) or self._free_address(subnet)
            in_use = pair in self._taken and pair not in held
            refuse_if(
                in_use, "IpAddressAlreadyAllocated", f"IP address {pair[1]} already allocated"
            )
            given.append(pair)
        self._taken -= held
        self._taken.update(given)
        return [{"subnet_id": subnet_id, "ip_address": address} for subnet_id, address in given]

    def _subnet_for(self, user: User, port: Json, asked: Json) -> Json:
        subnets = self.where("subnets", network_id=port["network_id"])
        if "subnet_id" in asked:
            subnets = [self.get(user, "subnets", asked["subnet_id"])]
        address = asked.get("ip_address")
        fitting = [
            each
            for each in subnets
            if each["network_id"] == port["network_id"]
            and (not address or ip_address(address) in ip_network(each["cidr"]))
        ] or [each for each in subnets if is_assumed(each)]
        refuse_if(not fitting, "InvalidInput", "The address is not valid for the network.", 400)
        return fitting[0]

    def _free_address(self, subnet: Json) -> str:
        for pool in subnet["allocation_pools"]:
            start = ip_address(pool["start"])
            size = int(ip_address(pool["end"])) - int(start) + 1
            for _ in range(min(size, 2**16)):
                self._cursor[subnet["id"]] = offset = self._cursor.get(subnet["id"], size // 2) + 1
                if (subnet["id"], address := str(start + offset % size)) not in self._taken:
                    return address
        raise ApiError(409, "No more IP addresses available.", "IpAddressGenerationFailure")

    def _remove_port(self, user: User, port: Json) -> None:
        bound = port["device_owner"].startswith("compute:") and not user.admin
        refuse_if(bound, "PolicyNotAuthorized", "rule:delete_port is disallowed by policy", 403)
        serves = port["device_owner"].startswith("network:")
        refuse_if(
            serves, "ServicePortInUse", f"Port {port['id']} has owner {port['device_owner']}."
        )
        for trunk in self.tables["trunks"].values():
            message = f"Port {port['id']} is in use by trunk {trunk['id']}."
            refuse_if(trunk["port_id"] == port["id"], "PortInUseAsTrunkParent", message)
            is_sub = any(sub["port_id"] == port["id"] for sub in trunk["sub_ports"])
            refuse_if(is_sub, "PortInUseAsSubPort", message)
