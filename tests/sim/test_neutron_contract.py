def test_networks_subnets_and_ports(world, cloud):
    network, subnet = cloud.subnet()
    asked = [{"network_id": network, "description": f"x [m:{n}]", "tags": ["t"]} for n in (0, 1)]
    made = cloud.answers("ports come in bulk", "POST /ports", 201, body={"ports": asked})["ports"]
    a, b = (port["id"] for port in made)
    cloud.shows(
        "each keeps its marker", [port["description"] for port in made], ["x [m:0]", "x [m:1]"]
    )
    cloud.shows("a create drops tags", world.get("ports", a)["tags"], [])

    on_network = {"network_id": network}
    same_address = on_network | {"fixed_ips": made[0]["fixed_ips"]}
    same_mac = on_network | {"mac_address": made[0]["mac_address"]}
    stray = on_network | {"fixed_ips": [{"ip_address": "10.9.9.9"}]}
    overlapping = on_network | {"cidr": "10.0.0.0/25", "ip_version": 4}
    for reason, path, body, *answer in [
        ("an address is unique", "ports", {"port": same_address}, 409, "IpAddressAlreadyAllocated"),
        ("a MAC is unique", "ports", {"port": same_mac}, 409, "MacAddressInUse"),
        ("an address needs a subnet", "ports", {"port": stray}, 400),
        ("one bad port fails a batch", "ports", {"ports": [on_network, same_address]}, 409),
        ("subnets cannot overlap", "subnets", {"subnet": overlapping}, 400, "overlaps"),
        ("a description has 255 places", "networks", {"network": {"description": "x" * 256}}, 400),
        ("only admins share", "networks", {"network": {"shared": True}}, 403),
    ]:
        cloud.answers(reason, f"POST /{path}", *answer, body=body)

    ours = f"/ports?network_id={network}"
    cloud.lists("a batch that fails leaves nothing", ours, a, b)
    cloud.lists("ids can be repeated, and unknown", f"/ports?id={a}&id={b}&id={subnet}", a, b)
    cloud.lists("a filter is exact", f"{ours}&description=x")
    cloud.lists("another project lists none", ours, by="other")
    cloud.lists("an admin lists every project's", ours, a, b, by="admin")
    cloud.lists("or one's", f"/ports?project_id={world.project_id}", a, b, by="admin")
    cloud.pages(ours, a, b)
    for reason, request, by, *answer in [
        ("a stranger is told it is gone", f"GET /ports/{a}", "other", 404, "PortNotFound", a),
        ("and cannot delete it", f"DELETE /networks/{network}", "other", 404, "NetworkNotFound"),
        ("a port holds its network", f"DELETE /networks/{network}", "user", 409, "NetworkInUse"),
        ("and its subnet", f"DELETE /subnets/{subnet}", "user", 409, "SubnetInUse", subnet),
    ]:
        cloud.answers(reason, request, *answer, by=by)
    move = {"subnet": {"cidr": "10.1.0.0/24"}}
    cloud.answers("a range is fixed", f"PUT /subnets/{subnet}", 400, body=move)

    def revision():
        return world.get("ports", a)["revision_number"]

    for reason, tail, body in [
        ("an update", "", {"port": {"name": "new"}}),
        ("a change of tags", "/tags", {"tags": ["t"]}),
    ]:
        old = revision()
        cloud.answers(f"{reason} is taken", f"PUT /ports/{a}{tail}", 200, body=body)
        stale = cloud.if_revision(old, f"PUT /ports/{a}", {"port": {"name": "stale"}})
        cloud.shows(f"{reason} outdates a revision", stale, 412)
    cloud.shows(
        "the marker outlives updates",
        world.get("ports", a),
        {"name": "new", "tags": ["t"], "description": "x [m:0]"},
    )
    cloud.shows("a stale delete fails", cloud.if_revision(old, f"DELETE /ports/{a}"), 412)
    cloud.shows("a current one works", cloud.if_revision(revision(), f"DELETE /ports/{a}"), 204)
    cloud.lists("and at once", ours, b)
    cloud.answers("a second delete names it", f"DELETE /ports/{a}", 404, "PortNotFound", a)

    world.destroy("ports", b)
    cloud.answers("subnets do not hold a network", f"DELETE /networks/{network}", 204)
    cloud.answers("they go with it", f"GET /subnets/{subnet}", 404, "SubnetNotFound", subnet)


def test_routers_and_floating_ips(world, cloud):
    network, subnet = cloud.subnet()
    public = cloud.listed("/networks?name=public")[0]["id"]
    port = cloud.new("ports", network_id=network)
    router = cloud.new("routers", external_gateway_info={"network_id": public})["id"]
    address, spare = (cloud.new("floatingips", floating_network_id=public)["id"] for _ in "ab")
    at, end = f"PUT /routers/{router}", {"subnet_id": subnet}
    add, remove = f"{at}/add_router_interface", f"{at}/remove_router_interface"
    tie, link = f"PUT /floatingips/{address}", {"floatingip": {"port_id": port["id"]}}
    route = {"router": {"routes": [{"destination": "10.5.0.0/24", "nexthop": "10.0.0.9"}]}}

    no_way = "ExternalGatewayForFloatingIPNotFound"
    reply = cloud.answers("an association needs a router", tie, 404, no_way, body=link)
    cloud.shows("that 404 does not name the address", address in str(reply), False)
    cloud.answers("a route needs an interface", f"{at}/add_extraroutes", 400, body=route)
    interface = cloud.answers("an interface is added", add, 200, body=end)["port_id"]
    cloud.lists("its port is the only one seen", f"/ports?device_id={router}", interface)
    shown = cloud.answers("an address is associated", tie, 200, body=link)["floatingip"]
    fixed = port["fixed_ips"][0]["ip_address"]
    cloud.shows("it shows its way", shown, {"router_id": router, "fixed_ip_address": fixed})
    cloud.lists("it is found by router", f"/floatingips?router_id={router}", address)
    cloud.lists("and by port", f"/floatingips?port_id={port['id']}", address)

    no_gateway = {"router": {"external_gateway_info": None}}
    same_gateway = {"router": {"external_gateway_info": {"network_id": public}}}
    moved = {"port": {"fixed_ips": [end | {"ip_address": f"10.0.0.{7 + (fixed == '10.0.0.7')}"}]}}
    for reason, request, body, *answer in [
        ("one interface a subnet", add, end, 400, "already has a port"),
        ("one floating IP an address", f"PUT /floatingips/{spare}", link, 409, "AlreadyAssociated"),
        ("an interface holds its router", f"DELETE /routers/{router}", None, 409, "RouterInUse"),
        ("its port is guarded", f"DELETE /ports/{interface}", None, 409, "ServicePortInUse"),
        ("an address holds the interface", remove, end, 409, "RouterInterfaceInUseByFloatingIP"),
        ("and the gateway", at, no_gateway, 409, "RouterExternalGatewayInUseByFloatingIp"),
        ("which can be set as it is", at, same_gateway, 200),
        ("and the port's address", f"PUT /ports/{port['id']}", moved, 400, "floating ip"),
    ]:
        cloud.answers(reason, request, *answer, body=body)

    other = cloud.new("ports", network_id=network)["id"]
    cloud.answers("an address can be taken over", tie, 200, body={"floatingip": {"port_id": other}})
    stale = cloud.if_revision(shown["revision_number"], tie, {"floatingip": {"port_id": None}})
    cloud.shows("which a conditional write notices", stale, 412)
    cloud.answers("an address does not hold its port", f"DELETE /ports/{other}", 204)
    free = dict.fromkeys(("port_id", "router_id", "fixed_ip_address"))
    cloud.shows("it is left, disassociated", world.get("floatingips", address), free)
    cloud.send(tie, link)
    cloud.answers("one in use is not guarded", f"DELETE /floatingips/{address}", 204)

    for reason, request, body, *answer in [
        ("a route is added", f"{at}/add_extraroutes", route, 200),
        ("twice, too", f"{at}/add_extraroutes", route, 200),
        ("it holds the interface", remove, end, 409, "RouterInterfaceInUseByRoute"),
        ("it is removed", f"{at}/remove_extraroutes", route, 200),
        ("twice as well", f"{at}/remove_extraroutes", route, 200),
        ("the interface is removed", remove, end, 200),
        ("with its port", f"GET /ports/{interface}", None, 404, interface),
        ("but only once", remove, end, 404, "RouterInterfaceNotFoundForSubnet"),
        ("a port can be an interface", add, {"port_id": port["id"]}, 200),
        ("and be removed", remove, {"port_id": port["id"]}, 200),
        ("which deletes it", f"GET /ports/{port['id']}", None, 404, port["id"]),
        ("a gateway does not hold its router", f"DELETE /routers/{router}", None, 204),
        ("a spare address goes", f"DELETE /floatingips/{spare}", None, 204),
    ]:
        cloud.answers(reason, request, *answer, body=body)
    cloud.lists("the gateway's port is gone", f"/ports?device_id={router}", by="admin")


def test_security_groups(world, cloud):
    group, other = (cloud.new("security-groups", name=name) for name in "ab")
    first = sorted((each["direction"], each["ethertype"]) for each in group["security_group_rules"])
    cloud.shows("a group starts open outward", first, [("egress", "IPv4"), ("egress", "IPv6")])
    group, other = group["id"], other["id"]
    inward = {"security_group_id": group, "direction": "ingress"}
    ssh = inward | {"protocol": "tcp", "port_range_min": 22, "port_range_max": 22}
    udp = inward | {"protocol": "udp"}
    rule = cloud.new("security-group-rules", **ssh)["id"]
    naming = cloud.new("security-group-rules", **inward, remote_group_id=other)["id"]

    create, twin = "POST /security-group-rules", (409, "SecurityGroupRuleExists", rule)
    for reason, fields, *answer in [
        ("a duplicate names its twin", ssh, *twin),
        ("whatever its description", ssh | {"description": "marker"}, *twin),
        ("a protocol's number is its name", ssh | {"protocol": "6"}, *twin),
        ("in either case", ssh | {"protocol": "TCP"}, *twin),
        ("everywhere is no prefix", ssh | {"remote_ip_prefix": "0.0.0.0/0"}, *twin),
        ("ports need a protocol", ssh | {"protocol": None}, 400),
    ]:
        cloud.answers(reason, create, *answer, body={"security_group_rule": fields})
    for reason, rules, status in [
        ("a duplicate fails a batch", [udp, ssh], 409),
        ("and so does one within it", [udp, udp], 409),
    ]:
        cloud.answers(reason, create, status, body={"security_group_rules": rules})
    inward_rules = f"/security-group-rules?security_group_id={group}&direction=ingress"
    cloud.lists("a batch that fails leaves nothing", inward_rules, rule, naming)
    cloud.lists(
        "rules are found by remote", f"/security-group-rules?remote_group_id={other}", naming
    )

    network = cloud.new("networks")["id"]
    port = cloud.new("ports", network_id=network, security_groups=[group])["id"]
    plain = cloud.new("ports", network_id=network)
    (default,) = plain["security_groups"]
    cloud.lists("a port gets the default group", "/security-groups?name=default", default)
    cloud.lists("ports are found by group", f"/ports?security_groups={group}", port)
    cloud.answers("a port holds it", f"DELETE /security-groups/{group}", 409, "SecurityGroupInUse")
    cloud.answers("a rule that names it does not", f"DELETE /security-groups/{other}", 204)
    cloud.lists("that rule goes too", inward_rules, rule)
    world.destroy("ports", plain["id"])
    cloud.answers("the default group stays", f"DELETE /security-groups/{default}", 409, "Default")


def test_trunks_and_subnet_pools(world, cloud):
    pool = cloud.new("subnetpools", name="p", prefixes=["10.8.0.0/24", "10.8.1.0/24"])
    cloud.shows("prefixes are joined", pool["prefixes"], ["10.8.0.0/23"])
    cloud.shows(
        "lengths are read as text", world.get("subnetpools", pool["id"])["min_prefixlen"], "8"
    )
    network, pool = cloud.new("networks")["id"], pool["id"]
    subnet = cloud.new(
        "subnets", network_id=network, subnetpool_id=pool, prefixlen=24, ip_version=4
    )
    cloud.lists("subnets are found by pool", f"/subnets?subnetpool_id={pool}", subnet["id"])
    fewer = {"subnetpool": {"prefixes": ["10.8.0.0/24"]}}
    cloud.answers("a pool cannot shrink", f"PUT /subnetpools/{pool}", 400, body=fewer)
    cloud.answers("a subnet holds its pool", f"DELETE /subnetpools/{pool}", 400, "allocations")

    parent, child = (cloud.new("ports", network_id=network)["id"] for _ in "ab")
    below = {"sub_ports": [{"port_id": child, "segmentation_type": "vlan", "segmentation_id": 5}]}
    trunk = cloud.new("trunks", port_id=parent, **below)["id"]
    details = world.get("ports", parent)["trunk_details"]
    cloud.shows("a parent shows its trunk", details, {"trunk_id": trunk})
    at = f"/trunks/{trunk}"
    for reason, request, body, *answer in [
        ("one trunk a port", "POST /trunks", {"trunk": {"port_id": parent}}, 409),
        ("it holds its parent", f"DELETE /ports/{parent}", None, 409, "AsTrunkParent", trunk),
        ("and its subports", f"DELETE /ports/{child}", None, 409, "PortInUseAsSubPort", trunk),
        ("it is disabled", f"PUT {at}", {"trunk": {"admin_state_up": False}}, 200),
        ("then it takes no change", f"PUT {at}/remove_subports", below, 409, "TrunkDisabled"),
        ("and no delete", f"DELETE {at}", None, 409, "TrunkDisabled"),
        ("it is enabled", f"PUT {at}", {"trunk": {"admin_state_up": True}}, 200),
        ("then it goes", f"DELETE {at}", None, 204),
    ]:
        cloud.answers(reason, request, *answer, body=body)
    cloud.lists("its ports stay", f"/ports?network_id={network}", parent, child)


def addresses(port):
    return sorted(each["ip_address"] for each in port["fixed_ips"])


def test_ipv6(world, cloud):
    network, v4 = cloud.subnet()
    on_network, slaac = {"network_id": network}, {"ipv6_address_mode": "slaac", "ip_version": 6}
    at_five = [{"subnet_id": v4, "ip_address": "10.0.0.5"}]
    early = cloud.new("ports", **on_network, fixed_ips=at_five, mac_address="fa:16:3e:00:00:01")
    first = cloud.new("subnets", **on_network, **slaac, ipv6_ra_mode="slaac", cidr="FD00:1::/64")
    usual = {"start": "fd00:1::1", "end": "fd00:1::ffff:ffff:ffff:ffff"}
    shape = {"cidr": "fd00:1::/64", "gateway_ip": "fd00:1::", "allocation_pools": [usual]}
    cloud.shows("an IPv6 subnet's defaults", first, shape)
    first, at = first["id"], f"PUT /ports/{early['id']}"
    both = ["10.0.0.5", "fd00:1::f816:3eff:fe00:1"]
    cloud.shows("SLAAC reaches old ports", addresses(world.get("ports", early["id"])), both)
    late = cloud.new("ports", **on_network, fixed_ips=[{"subnet_id": v4}])
    cloud.shows("and those that ask for IPv4 only", len(late["fixed_ips"]), 2)
    kept = cloud.answers("an update", at, 200, body={"port": {"fixed_ips": at_five}})["port"]
    cloud.shows("keeps the automatic address", addresses(kept), both)
    giving_up = {"port": {"fixed_ips": [*at_five, {"subnet_id": first, "delete_subnet": True}]}}
    left = cloud.answers("unless it says so", at, 200, body=giving_up)["port"]
    cloud.shows("then it is gone", addresses(left), both[:1])
    giving_up = {"port": {"fixed_ips": [{"subnet_id": v4, "delete_subnet": True}]}}
    left = cloud.send(at, giving_up)[1]["port"]
    cloud.shows("until the next update, which can give up any subnet", addresses(left), both[1:])
    chosen = {"port": on_network | {"fixed_ips": [{"subnet_id": first, "ip_address": "fd00:1::9"}]}}
    cloud.answers("such an address cannot be chosen", "POST /ports", 400, body=chosen)

    second = cloud.new("subnets", **on_network, **slaac, ipv6_ra_mode="slaac", cidr="fd00:2::/64")
    second, router = second["id"], cloud.new("routers")["id"]
    add, remove = (f"PUT /routers/{router}/{verb}_router_interface" for verb in ("add", "remove"))
    ports = [cloud.send(add, {"subnet_id": each})[1]["port_id"] for each in (v4, first, second)]
    cloud.shows("IPv6 subnets share a router's port", [p == ports[1] for p in ports], [0, 1, 1])
    cloud.shows("it gets no other address", addresses(world.get("ports", ports[0])), ["10.0.0.1"])
    cloud.answers("a router holds a SLAAC subnet", f"DELETE /subnets/{first}", 409, "SubnetInUse")
    cloud.answers("one of the subnets leaves", remove, 200, body={"subnet_id": first})
    cloud.shows("the other stays", addresses(world.get("ports", ports[1])), ["fd00:2::"])
    cloud.send(add, {"subnet_id": first})
    cloud.answers("the port is removed", remove, 200, body={"port_id": ports[1]})
    cloud.lists("with both subnets", f"/ports?device_id={router}", ports[0])
    cloud.answers("no other port holds a SLAAC subnet", f"DELETE /subnets/{first}", 204)
    cloud.shows("it loses the address", len(world.get("ports", late["id"])["fixed_ips"]), 2)


def test_gateways_pools_and_port_security(world, cloud):
    network = cloud.new("networks")["id"]
    v4 = {"network_id": network, "ip_version": 4}

    def pools(*spans):
        return {"allocation_pools": [{"start": f"10.{a}", "end": f"10.{b}"} for a, b in spans]}

    closed = cloud.new("subnets", **v4, cidr="10.1.0.0/24", gateway_ip=None)
    cloud.shows("no gateway", closed, {"gateway_ip": None} | pools(("1.0.1", "1.0.254")))
    middle = cloud.new("subnets", **v4, cidr="10.2.0.0/24", gateway_ip="10.2.0.100")
    around = pools(("2.0.1", "2.0.99"), ("2.0.101", "2.0.254"))["allocation_pools"]
    cloud.shows(
        "pools go round it", sorted(middle["allocation_pools"], key=str), sorted(around, key=str)
    )
    at, router = f"PUT /subnets/{middle['id']}", cloud.new("routers")["id"]
    first = {"gateway_ip": "10.2.0.1"}
    plug = f"PUT /routers/{router}/add_router_interface"
    for reason, request, body, *answer in [
        (
            "it cannot be in a pool",
            at,
            {"subnet": first},
            409,
            "GatewayConflictWithAllocationPools",
        ),
        ("both change at once", at, {"subnet": first | pools(("2.0.2", "2.0.254"))}, 200),
        ("a router needs a gateway", plug, {"subnet_id": closed["id"]}, 400),
        ("and takes it", plug, {"subnet_id": middle["id"]}, 200),
        ("then it stays", at, {"subnet": {"gateway_ip": None}}, 409, "GatewayIpInUse"),
    ]:
        cloud.answers(reason, request, *answer, body=body)

    port = cloud.new("ports", network_id=network)
    at, off = f"PUT /ports/{port['id']}", {"port_security_enabled": False}
    groups = {"security_groups": port["security_groups"]}
    pair = {"allowed_address_pairs": [{"ip_address": "10.9.0.0/24"}]}
    for reason, body, *answer in [
        ("groups keep security on", off, 409, "PortSecurityPortHasSecurityGroup"),
        ("without them it goes off", off | {"security_groups": []}, 200),
        ("then groups are refused", groups, 400, "PortSecurityAndIPRequiredForSecurityGroups"),
        ("and so are pairs", pair, 409, "AddressPairAndPortSecurityRequired"),
        ("all come back at once", groups | pair | {"port_security_enabled": True}, 200),
    ]:
        cloud.answers(reason, at, *answer, body={"port": body})
    (shown,) = world.get("ports", port["id"])["allowed_address_pairs"]
    cloud.shows("a pair gets the port's MAC", shown, {"mac_address": port["mac_address"]})
    world.change("networks", network, **off)
    cloud.shows("old ports stay", world.get("ports", port["id"]), {"port_security_enabled": True})
    cloud.shows(
        "new ones follow", cloud.new("ports", network_id=network), off | {"security_groups": []}
    )


def test_rules_that_neutron_respells(cloud):
    inward = {
        "security_group_id": cloud.new("security-groups", name="a")["id"],
        "direction": "ingress",
    }
    tcp, create = inward | {"protocol": "tcp"}, "POST /security-group-rules"
    whole = cloud.new("security-group-rules", **tcp, port_range_min=1, port_range_max=65535)
    cloud.shows("all ports are no range", whole, {"port_range_min": None, "port_range_max": None})
    cloud.answers("so it is a duplicate", create, 409, body={"security_group_rule": tcp})
    offices = cloud.new("address-groups", name="offices", addresses=["192.0.2.0/24"])["id"]
    narrow = {"security_group_rule": tcp | {"remote_address_group_id": offices}}
    cloud.answers("an address group makes it another rule", create, 201, body=narrow)
