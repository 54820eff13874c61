"""On a network, Stoker takes only what it knows to be a part of its own objects."""

import pytest
from support.parts import interface, network, ref, resource, slaac_subnet

pytestmark = pytest.mark.thorough
SLAAC = {"ip_version": 6, "ipv6_address_mode": "slaac", "ipv6_ra_mode": "slaac"}


def routed_subnets(world, router):
    ports = [port for port in world.all("ports") if port["device_id"] == router]
    return sorted(each["subnet_id"] for port in ports for each in port["fixed_ips"])


def plug(world, router, subnet):
    world.call("routers", "PUT", f"/{router}/add_router_interface", {"subnet_id": subnet})


@pytest.mark.parametrize("owner", ["compute:zun", "compute:kuryr", "compute:new", "manila:share"])
def test_a_port_of_an_unknown_owner_blocks_and_stays(world, owner):
    world.apply(network())
    device = {"device_owner": owner, "device_id": "5f0c3a52-7b1e-4f6a-9d21-0c8e4b7a1d33"}
    port = world.make("ports", network_id=world.ids()["network"], **device)
    assert owner in world.delete(code=3).text
    world.delete("--force", code=3)
    assert world.get("ports", port)


def test_a_balancers_own_vip_port_blocks_and_stays(world):
    world.apply(network())
    ids = world.ids()
    port = world.make("ports", network_id=ids["network"])
    balancer = world.make("loadbalancers", **world.as_vip(port))
    assert balancer in world.delete(code=3).text
    assert world.get("ports", port) and world.get("loadbalancers", balancer)


def test_a_port_that_ovn_left_behind_blocks_no_purge(world):
    world.apply(network())
    ids, owner = world.ids(), "ovn-lb-hm:distributed"
    device = {"device_owner": owner, "device_id": f"ovn-lb-hm-{ids['subnet']}"}
    world.make("ports", network_id=ids["network"], **device)
    world.stack("forget", "web", "--yes").expect(0)
    world.purge("--yes")
    assert world.holds() == {}


def test_a_slaac_subnet_is_not_deleted_from_under_a_strangers_server(world):
    world.apply(network() | {"v6": slaac_subnet()})
    ids = world.ids()
    server = world.boot(uuid=ids["network"])
    assert server in world.apply(network(), "--yes", code=3).text
    assert server in world.delete(code=3).text
    assert world.get("subnets", ids["v6"])


def test_a_port_leaves_one_slaac_subnet_although_neutron_puts_it_back_on_another(world):
    rest = network() | {
        "port": resource(
            "OS::Neutron::Port", network=ref("network"), fixed_ips=[{"subnet": ref("subnet")}]
        )
    }
    world.apply(rest | {"a": slaac_subnet()})
    world.boot(uuid=world.ids()["network"])
    world.apply(rest | {"b": slaac_subnet("fd00:2::/64")}, "--yes", code=3)
    world.apply(rest, "--yes", code=3)
    ids = world.ids()
    assert [each["subnet_id"] for each in world.get("ports", ids["port"])["fixed_ips"]] == [
        ids["subnet"]
    ]


def test_our_ipv6_subnet_leaves_a_shared_router_port_alone(world):
    home, router = world.make("networks"), world.make("routers")
    theirs = world.make("subnets", network_id=home, cidr="fd00:2::/64", **SLAAC)
    ours = slaac_subnet()
    ours["properties"]["network"] = home
    world.apply({"v6": ours})
    for subnet in (world.ids()["v6"], theirs):
        plug(world, router, subnet)
    assert "remove port" not in world.delete().text
    assert routed_subnets(world, router) == [theirs]


def test_one_of_two_ipv6_subnets_leaves_a_router(world):
    subnets = {"a": slaac_subnet(), "b": slaac_subnet("fd00:2::/64")}
    rest = network() | subnets | {"router": resource("OS::Neutron::Router"), "to_a": interface("a")}
    route = {"destination": "fd00:9::/64", "nexthop": "fd00:1::9", "router_id": ref("router")}
    rest["route"] = resource("OS::Neutron::ExtraRoute", depends_on="to_a", **route)
    world.apply(rest | {"to_b": interface("b")})
    world.apply(rest, "--yes")
    ids = world.ids()
    assert routed_subnets(world, ids["router"]) == [ids["a"]]
    world.assert_settled(rest)
    world.delete()
    assert world.holds() == {}


def test_a_strangers_rule_for_an_address_group_does_not_pass_for_ours(world):
    group = world.make("security-groups", name="theirs")
    offices = world.make("address-groups", name="offices", addresses=["192.0.2.0/24"])
    ssh = {"protocol": "tcp", "port_range_min": 22, "port_range_max": 22, "direction": "ingress"}
    theirs = world.make(
        "security-group-rules", security_group_id=group, remote_address_group_id=offices, **ssh
    )
    world.apply({"ssh": resource("OS::Neutron::SecurityGroupRule", security_group=group, **ssh)})
    ours = world.ids()["ssh"]
    assert ours != theirs and not world.get("security-group-rules", ours)["remote_address_group_id"]
    world.delete()
    assert world.get("security-group-rules", theirs)
