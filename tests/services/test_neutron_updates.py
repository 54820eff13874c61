"""Updates and drift of Neutron's objects that the generated pairs do not reach."""

import pytest
from support.parts import (
    hinted,
    network,
    port,
    ref,
    resource,
    routed_network,
    server,
    server_with_volume,
    slaac_subnet,
    subnet,
    volume,
)

pytestmark = pytest.mark.thorough
ROUTE = {"destination": "10.8.0.0/24", "nexthop": "10.1.0.9"}
SSH = {"direction": "ingress", "protocol": "tcp", "port_range_min": 22, "port_range_max": 22}


def guarded():
    group = resource("OS::Neutron::SecurityGroup", rules=[{"protocol": "icmp"}])
    return routed_network() | {"group": group, "port": port(security_groups=[ref("group")])}


def ips(world, port_id):
    return sorted(each["ip_address"] for each in world.get("ports", port_id)["fixed_ips"])


def test_a_null_gateway_is_none_and_a_dropped_one_is_the_first_address(world):
    world.apply(network(gateway_ip=None))
    ours = world.ids()["subnet"]
    assert world.get("subnets", ours)["gateway_ip"] is None
    world.assert_settled(network(gateway_ip=None))
    world.apply(network())
    assert world.get("subnets", ours)["gateway_ip"] == "10.1.0.1"


def test_a_port_is_filtered_again_once_its_setting_is_dropped(world):
    world.apply(network() | {"port": port(port_security_enabled=False)})
    world.apply(network() | {"port": port()})
    found = world.get("ports", world.ids()["port"])
    assert found["port_security_enabled"] and len(found["security_groups"]) == 1


def test_port_security_that_was_switched_off_by_hand_comes_back(world):
    world.apply(guarded())
    ids = world.ids()
    world.change("ports", ids["port"], port_security_enabled=False, security_groups=[])
    assert [(each["path"], each["state"]) for each in world.drift()] == [("port", "changed")]
    world.apply(guarded())
    found = world.get("ports", ids["port"])
    assert (found["port_security_enabled"], found["security_groups"]) == (True, [ids["group"]])


@pytest.mark.parametrize("cidr", ["10.1.0.0/23", "10.2.0.0/24"])
def test_a_subnet_is_replaced_under_ports_that_name_no_subnet(world, cidr):
    users = {"port": port(), "server": server()}
    world.apply(routed_network() | users)
    before, after = world.ids(), routed_network() | users | network(cidr)
    world.apply(after, "--yes")
    ids = world.ids()
    assert [ids[path] for path in users] == [before[path] for path in users]
    assert [each["cidr"] for each in world.all("subnets")] == [cidr]
    assert {a["subnet_id"] for p in world.all("ports") for a in p["fixed_ips"]} == {ids["subnet"]}
    assert all(len(each["fixed_ips"]) == 1 for each in world.all("ports"))
    world.assert_settled(after)


def test_a_port_with_fixed_ips_on_a_dual_stack_network(world):
    asked = [{"subnet": ref("subnet"), "ip_address": "10.1.0.5"}]
    single = network() | {"port": port(fixed_ips=asked)}
    dual = single | {"v6": slaac_subnet(), "port": single["port"] | {"depends_on": "v6"}}
    world.apply(dual)
    assert len(ips(world, ours := world.ids()["port"])) == 2
    world.assert_settled(dual)
    world.apply(single, "--yes")
    assert (ips(world, ours), len(world.all("subnets"))) == (["10.1.0.5"], 1)
    world.assert_settled(single)


def test_a_rule_for_all_ports_is_settled(world):
    rule = {"protocol": "tcp", "port_range_min": 1, "port_range_max": 65535}
    template = {"group": resource("OS::Neutron::SecurityGroup", rules=[rule])}
    world.apply(template)
    world.assert_settled(template)


def test_a_port_can_have_160_groups(world):
    room = {"quota": {"security_group": 200, "security_group_rule": 1000}}
    world.api("neutron", "PUT", f"/quotas/{world.project_id}", room, by="admin")
    groups = {f"g{n}": resource("OS::Neutron::SecurityGroup") for n in range(160)}
    world.apply(network() | groups | {"port": port(security_groups=[*map(ref, groups)])})
    world.delete()
    assert world.census() == {}
    assert max(len(each["path"]) for each in world.log()) < 8000


def test_additions_are_reported_and_left_until_they_are_pruned(world):
    template = guarded() | {"server": server(networks=[{"port": ref("port")}])}
    world.apply(template)
    ids, (public,) = world.ids(), world.call("networks", "GET", "?name=public")["networks"]
    rule = world.make("security-group-rules", security_group_id=ids["group"], **SSH)
    address = world.make("floatingips", floating_network_id=public["id"], port_id=ids["port"])
    world.change("routers", ids["router"], routes=[ROUTE])
    world.change("subnets", ids["subnet"], host_routes=[ROUTE])
    world.change("ports", ids["port"], allowed_address_pairs=[{"ip_address": "0.0.0.0/0"}])
    world.attach(ids["server"], data := world.make("volumes", size=1))

    added = world.drift()
    assert {each["state"] for each in added} == {"added"}
    assert sorted(each["path"] for each in added) == [
        *("group", "port", "port", "router", "server", "subnet")
    ]
    start = len(world.log())
    assert rule in world.apply(template).text
    world.apply(template, "--prune", code=2)
    assert world.writes(start) == []

    world.apply(template, "--prune", "--yes")
    assert [each["path"] for each in world.drift()] == ["server"]
    assert world.get("volumes", data)["status"] == "in-use"
    assert world.get("floatingips", address)["port_id"] is None
    assert not world.get("security-group-rules", rule)


def test_what_another_stack_adds_or_a_hint_ignores_is_no_drift(world):
    ours = guarded()
    world.apply(ours | {"subnet": hinted(ours["subnet"], ignore_changes=["host_routes"])})
    ids = world.ids()
    world.change("subnets", ids["subnet"], host_routes=[ROUTE])
    theirs = {
        "rule": resource("OS::Neutron::SecurityGroupRule", security_group=ids["group"], **SSH),
        "route": resource("OS::Neutron::ExtraRoute", router_id=ids["router"], **ROUTE),
        "ip": resource("OS::Neutron::FloatingIP", floating_network="public", port_id=ids["port"]),
    }
    world.apply(theirs, name="other")
    world.stack("check", "web").expect(0)


def test_deleted_default_rules_and_a_grown_volume_are_drift(world):
    template = guarded() | {"data": volume(), "other": subnet("10.2.0.0/24")}
    world.apply(template)
    ids = world.ids()
    rules = world.get("security-groups", ids["group"])["security_group_rules"]
    for rule in (rule for rule in rules if rule["direction"] == "egress"):
        world.destroy("security-group-rules", rule["id"])
    world.change("subnets", ids["other"], gateway_ip=None)
    world.act("volumes", ids["data"], "os-extend", {"new_size": 2})
    world.until(lambda: world.get("volumes", ids["data"])["status"] == "available")
    assert sorted(each["path"] for each in world.drift()) == ["data", "group", "other"]
    world.apply(template | {"data": volume(size=2)})
    assert len(world.get("security-groups", ids["group"])["security_group_rules"]) == len(rules)
    world.stack("check", "web").expect(0)


def _association():
    address = resource("OS::Neutron::FloatingIP", floating_network="public")
    ends = {"floatingip_id": ref("address"), "port_id": ref("port")}
    join = resource("OS::Neutron::FloatingIPAssociation", **ends)
    inline = resource("OS::Neutron::FloatingIP", floating_network="public", port_id=ref("port"))
    base = routed_network() | {"port": port()}
    return base | {"address": address, "join": join}, base | {"address": inline}


def _gateway():
    join = resource("OS::Neutron::RouterGateway", router_id=ref("router"), network="public")
    inline = resource("OS::Neutron::Router", external_gateway_info={"network": "public"})
    return {"router": resource("OS::Neutron::Router"), "join": join}, {"router": inline}


def _attachment():
    devices = [{"volume_id": ref("volume"), "boot_index": -1}]
    inline = {"volume": volume(), "server": server(block_device_mapping_v2=devices)}
    return server_with_volume(), network() | inline


@pytest.mark.parametrize("templates", [_association, _gateway, _attachment])
def test_a_link_stays_when_a_property_takes_the_place_of_its_resource(world, templates):
    apart, inline = templates()
    world.apply(apart)
    start = len(world.log())
    world.apply(inline, "--yes")
    assert world.writes(start) == []
    world.assert_settled(inline)
    world.apply(apart, "--yes")
    world.assert_settled(apart)


def test_a_subnet_pool_shrinks_within_its_address_scope(world):
    def pool(*prefixes):
        own = resource("OS::Neutron::SubnetPool", prefixes=[*prefixes], address_scope=ref("scope"))
        return {"scope": resource("OS::Neutron::AddressScope", name="scope"), "pool": own}

    world.apply(pool("10.16.0.0/16", "10.18.0.0/16"))
    world.apply(pool("10.16.0.0/16"), "--yes")
    assert [each["prefixes"] for each in world.all("subnetpools")] == [["10.16.0.0/16"]]


def test_a_port_gets_a_new_address_under_an_association_of_its_own_stack(world):
    def template(last):
        ends = {"floatingip_id": ref("address"), "port_id": ref("port"), "depends_on": "uplink"}
        return routed_network() | {
            "port": port(fixed_ips=[{"subnet": ref("subnet"), "ip_address": f"10.1.0.{last}"}]),
            "address": resource("OS::Neutron::FloatingIP", floating_network="public"),
            "association": resource("OS::Neutron::FloatingIPAssociation", **ends),
        }

    world.apply(template(50))
    before = world.ids()["address"]
    world.apply(template(51))
    assert [(e["id"], e["fixed_ip_address"]) for e in world.all("floatingips")] == [
        (before, "10.1.0.51")
    ]
    world.assert_settled(template(51))
    world.delete()
