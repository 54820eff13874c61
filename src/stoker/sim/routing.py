"""The rules of Neutron's routers and floating IPs."""

from ipaddress import ip_address, ip_network

from stoker.sim.addressing import INTERFACE, Addressing
from stoker.sim.api import ApiError, Json, User, is_assumed
from stoker.sim.fabric import TABLES, on_subnet, refuse_if
from stoker.sim.service import World


class Routing(Addressing):
    def __init__(self, cloud: World) -> None:
        super().__init__(cloud)
        self._adders["routers"] = lambda user, router: self._set_gateway(user, router, router)
        self._adders["floatingips"] = self._add_address
        self._removers["routers"] = self._remove_router
        self._removers["floatingips"] = lambda user, address: self._release_ports(address["id"])

    def change(self, user: User, table: str, found: Json, fields: Json) -> None:
        fields = dict(fields)
        if "external_gateway_info" in fields:
            self._set_gateway(user, found, fields)
        if table == "floatingips" and "port_id" in fields:
            self._associate(user, found, fields)
        for extra in fields.get("routes", []):
            ports = self.where("ports", device_id=found["id"])
            reachable = is_assumed(found, *map(self._subnet_of, ports)) or any(
                self._behind(port, extra["nexthop"]) for port in ports
            )
            refuse_if(
                not reachable, "InvalidRoutes", "the nexthop is not connected with router", 400
            )
        super().change(user, table, found, fields)

    def _subnet_of(self, port: Json) -> Json | None:
        return next((self.tables["subnets"][each["subnet_id"]] for each in port["fixed_ips"]), None)

    def _service_port(self, device: Json, network_id: str, owner: str, asked: list[Json]) -> Json:
        fields: Json = {"network_id": network_id, "device_id": device["id"], "device_owner": owner}
        project = device["project_id"] if owner == INTERFACE else ""
        fields |= {"project_id": project} | ({"fixed_ips": asked} if asked else {})
        return self.add(self.cloud.admin, "ports", fields)

    def _release_ports(self, device_id: str, **more: str) -> None:
        for port in self.where("ports", device_id=device_id, **more):
            self.discard("ports", port)

    def _interfaces(self, router: Json) -> list[Json]:
        return self.where("ports", device_id=router["id"], device_owner=INTERFACE)

    def _behind(self, port: Json, address: str) -> bool:
        subnets = (self.tables["subnets"][each["subnet_id"]] for each in port["fixed_ips"])
        return any(ip_address(address) in ip_network(subnet["cidr"]) for subnet in subnets)

    def _require_external(self, user: User, network_id: str) -> Json:
        network = self.get(user, "networks", network_id)
        refuse_if(not network["router:external"], "BadRequest", "It is not external.", 400)
        return network

    def _set_gateway(self, user: User, router: Json, fields: Json) -> None:
        wanted = fields["external_gateway_info"] or None
        old = router["external_gateway_info"]
        snat = {"enable_snat": (wanted or {}).get("enable_snat", True)}
        if fields is not router and old and wanted and wanted.items() <= (old | snat).items():
            fields["external_gateway_info"] = old | snat
            return
        in_use = self.where("floatingips", router_id=router["id"])
        refuse_if(
            in_use, "RouterExternalGatewayInUseByFloatingIp", "Floating IPs need the gateway."
        )
        if wanted:
            network = self._require_external(user, wanted["network_id"])
        owner = "network:router_gateway"
        self._release_ports(router["id"], device_owner=owner)
        if wanted:
            port = self._service_port(
                router, network["id"], owner, wanted.get("external_fixed_ips", [])
            )
            wanted = {"enable_snat": True} | wanted | {"external_fixed_ips": port["fixed_ips"]}
        fields["external_gateway_info"] = wanted

    def plug(self, user: User, router: Json, ends: Json) -> Json:
        port = "port_id" in ends and self.get(user, "ports", ends["port_id"])
        subnet = self.get(user, "subnets", (port["fixed_ips"][0] if port else ends)["subnet_id"])
        there = any(on_subnet(each, subnet["id"]) for each in self._interfaces(router))
        refuse_if(there, "BadRequest", f"Router already has a port on subnet {subnet['id']}.", 400)
        if not port:
            gateway = {"subnet_id": subnet["id"], "ip_address": subnet["gateway_ip"]}
            refuse_if(not subnet["gateway_ip"], "BadRequest", "It must have a gateway IP.", 400)
            for shared in self._interfaces(router) if subnet["ip_version"] == 6 else ():
                is_ipv6 = any(":" in each["ip_address"] for each in shared["fixed_ips"])
                if is_ipv6 and shared["network_id"] == subnet["network_id"]:
                    self.change(
                        user, "ports", shared, {"fixed_ips": [*shared["fixed_ips"], gateway]}
                    )
                    return shared
            return self._service_port(router, subnet["network_id"], INTERFACE, [gateway])
        refuse_if(port["device_id"], "PortInUse", f"Port {port['id']} has an attached device.")
        self.change(user, "ports", port, {"device_id": router["id"], "device_owner": INTERFACE})
        return port

    def unplug(self, user: User, router: Json, ends: Json) -> Json:
        for port in self._interfaces(router):
            if port["id"] == ends.get("port_id") or on_subnet(port, ends.get("subnet_id", "")):
                break
        else:
            message = f"Router {router['id']} has no such interface."
            raise ApiError(
                404, message, "RouterInterfaceNotFound" + "ForSubnet" * ("port_id" not in ends)
            )
        going = [a for a in port["fixed_ips"] if ends.get("subnet_id") in (None, a["subnet_id"])]
        leaving = port | {"fixed_ips": going}
        for address in self.where("floatingips", router_id=router["id"]):
            needed = self._behind(leaving, address["fixed_ip_address"])
            refuse_if(
                needed, "RouterInterfaceInUseByFloatingIP", "Floating IPs need the interface."
            )
        for extra in router["routes"]:
            needed = self._behind(leaving, extra["nexthop"])
            refuse_if(needed, "RouterInterfaceInUseByRoute", "Routes need the interface.")
        if staying := [each for each in port["fixed_ips"] if each not in going]:
            self.change(user, "ports", port, {"fixed_ips": staying})
        else:
            self.discard("ports", port)
        return leaving

    def _remove_router(self, user: User, router: Json) -> None:
        refuse_if(self._interfaces(router), "RouterInUse", f"Router {router['id']} still has ports")
        self._set_gateway(user, router, {"external_gateway_info": None})

    def _add_address(self, user: User, address: Json) -> None:
        network = self._require_external(user, address["floating_network_id"])
        self._associate(user, address, address)
        asked = [{"ip_address": a} for a in [address.get("floating_ip_address")] if a]
        port = self._service_port(address, network["id"], "network:floatingip", asked)
        address["floating_ip_address"] = port["fixed_ips"][0]["ip_address"]

    def _associate(self, user: User, address: Json, fields: Json) -> None:
        if not fields["port_id"]:
            fields |= TABLES["floatingips"][1]
            return
        port = self.get(user, "ports", fields["port_id"])
        asked = fields.get("fixed_ip_address")
        fitting = [
            e
            for e in port["fixed_ips"]
            if asked in (None, e["ip_address"]) and "." in e["ip_address"]
        ]
        refuse_if(not fitting, "BadRequest", "The port has no such fixed IPv4 address.", 400)
        fixed = fitting[0]
        others = self.where("floatingips", port_id=port["id"], fixed_ip_address=fixed["ip_address"])
        is_taken = any(other is not address for other in others)
        refuse_if(is_taken, "FloatingIPPortAlreadyAssociated", "That fixed IP has a floating IP.")
        for router in self.tables["routers"].values():
            gateway = (router["external_gateway_info"] or {}).get("network_id")
            ends = [
                self.tables["networks"].get(each or "")
                for each in (gateway, address["floating_network_id"])
            ]
            leads_out = ends[0] is ends[1] or is_assumed(router) or (gateway and is_assumed(*ends))
            if leads_out and any(
                on_subnet(each, fixed["subnet_id"]) for each in self._interfaces(router)
            ):
                fields |= {"router_id": router["id"], "fixed_ip_address": fixed["ip_address"]}
                return
        if is_assumed(self._subnet_of(port)):
            fields |= {"router_id": None, "fixed_ip_address": fixed["ip_address"]}
            return
        message = f"The external network is not reachable from subnet {fixed['subnet_id']}."
        raise ApiError(404, message, "ExternalGatewayForFloatingIPNotFound")
