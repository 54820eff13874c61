"""The standard faults, for every kind. A new kind fails here until it has a row in `SPECIMENS`."""

import pytest
from parts import (
    PUBLIC_KEY,
    address,
    attachment,
    balancer,
    port,
    ref,
    resource,
    routed_network,
    server,
    volume,
)

from stoker.kinds import KINDS
from stoker.kinds.local import Record

STACK = balancer() | routed_network()
STACK |= {
    "group": resource("OS::Neutron::SecurityGroup"),
    "rule": resource("OS::Neutron::SecurityGroupRule", security_group=ref("group")),
    "port": port(security_groups=[ref("group")], fixed_ips=[{"subnet": ref("subnet")}]),
    "address": address(),
    "server": server(networks=[{"port": ref("port")}]),
    "volume": volume(),
    "attachment": attachment(),
    "addresses": resource("OS::Neutron::SubnetPool", prefixes=["10.9.0.0/16"]),
    "parent": port(fixed_ips=[{"subnet": ref("subnet")}]),
    "trunk": resource("OS::Neutron::Trunk", port=ref("parent")),
    "loose": resource("OS::Neutron::FloatingIP", floating_network="public"),
    "link": resource(
        "OS::Neutron::FloatingIPAssociation", floatingip_id=ref("loose"), port_id=ref("parent")
    ),
    "second": resource("OS::Neutron::Router"),
    "gateway": resource("OS::Neutron::RouterGateway", router_id=ref("second"), network="public"),
    "route": resource(
        "OS::Neutron::ExtraRoute",
        router_id=ref("router"),
        destination="10.8.0.0/24",
        nexthop="10.1.0.8",
    ),
    "key": resource("OS::Nova::KeyPair", name="key", public_key=PUBLIC_KEY),
    "apart": resource("OS::Nova::ServerGroup"),
    "flavor": resource("OS::Nova::Flavor", ram=64, vcpus=1),
    "hosts": resource("OS::Nova::HostAggregate", name="hosts", hosts=["host1"]),
    "policy": resource("OS::Octavia::L7Policy", listener=ref("listener"), action="REJECT"),
    "test": resource(
        "OS::Octavia::L7Rule",
        l7policy=ref("policy"),
        type="PATH",
        compare_type="EQUAL_TO",
        value="/",
    ),
}
# Each kind's resource in the stack, and the end of the path that creates it.
SPECIMENS = {
    "network": ("network", "/networks"),
    "subnet": ("subnet", "/subnets"),
    "port": ("port", "/ports"),
    "floating ip": ("address", "/floatingips"),
    "router": ("router", "/routers"),
    "router interface": ("uplink", "/add_router_interface"),
    "security group": ("group", "/security-groups"),
    "security group rule": ("rule", "/security-group-rules"),
    "server": ("server", "/servers"),
    "volume": ("volume", "/volumes"),
    "volume attachment": ("attachment", "/os-volume_attachments"),
    "load balancer": ("balancer", "/loadbalancers"),
    "listener": ("listener", "/listeners"),
    "pool": ("pool", "/pools"),
    "member": ("member", "/members"),
    "health monitor": ("monitor", "/healthmonitors"),
    "subnet pool": ("addresses", "/subnetpools"),
    "trunk": ("trunk", "/trunks"),
    "floating ip association": ("link", "/floatingips/[^/]+"),
    "router gateway": ("gateway", "/routers/[^/]+"),
    "route": ("route", "/add_extraroutes"),
    "key pair": ("key", "/os-keypairs"),
    "server group": ("apart", "/os-server-groups"),
    "flavor": ("flavor", "/flavors"),
    "aggregate": ("hosts", "/os-aggregates"),
    "L7 policy": ("policy", "/l7policies"),
    "L7 rule": ("test", "/rules"),
}
COPIES = {kind.copied_as for kind in KINDS}  # Only a delete makes these: see `test_policies.py`.
WHOLE = dict.fromkeys(("networks", "subnets", "routers", "floatingips", "security_groups"), 1)
WHOLE |= dict.fromkeys(("servers", "volumes", "attachments", "loadbalancers", "listeners"), 1)
WHOLE |= {"pools": 1, "members": 1, "healthmonitors": 1, "ports": 4, "routers": 2, "floatingips": 2}
WHOLE |= dict.fromkeys(("subnetpools", "trunks", "keypairs", "server_groups", "flavors"), 1)
WHOLE |= dict.fromkeys(("aggregates", "l7policies", "rules"), 1)

pytestmark = pytest.mark.parametrize(
    "kind", [k.name for k in KINDS if not issubclass(k, Record) and k.name not in COPIES]
)


@pytest.fixture(autouse=True)
def _as_admin(sim):
    sim.become_admin()


def on_create(kind):
    return {"method": "POST|PUT", "path": SPECIMENS[kind][1] + "$", "times": 1}


def assert_whole(sim):
    assert sim.census() == WHOLE
    assert len(sim.get("security-groups", sim.ids()["group"])["security_group_rules"]) == 3
    assert traces(sim) == {"link": 2, "gateway": 2, "route": 1}


def traces(sim):
    """What is only a field of another object."""
    routers = sim.all("routers")
    return {
        "link": sum(bool(each["port_id"]) for each in sim.all("floatingips")),
        "gateway": sum(bool(each["external_gateway_info"]) for each in routers),
        "route": sum(len(each["routes"]) for each in routers),
    }


@pytest.mark.parametrize("action", ["drop", "reject", "swallow"])
def test_a_create_with_no_good_answer_makes_exactly_one(sim, kind, action):
    sim.fault(action, **on_create(kind))
    sim.apply(STACK)
    assert sim.fired() == [1]
    assert_whole(sim)


def test_a_create_that_lands_after_it_was_given_up_leaves_no_duplicate(sim, kind):
    sim.fault("delay", seconds=200, **on_create(kind))
    sim.kill_at("POST|PUT", on_create(kind)["path"], "apply", *sim.apply_arguments(STACK))
    sim.apply(STACK)
    sim.sleep(200)
    sim.apply(STACK)
    assert_whole(sim)
    sim.delete()
    assert sim.census() == {}


def test_a_create_that_lands_after_the_delete_is_swept_by_a_later_run(sim, kind):
    sim.fault("delay", seconds=200, **on_create(kind))
    sim.kill_at("POST|PUT", on_create(kind)["path"], "apply", *sim.apply_arguments(STACK))
    sim.delete()
    sim.sleep(200)
    sim.apply({}, name="unrelated")
    assert sim.census() == {}


def test_it_can_be_added_and_removed_on_its_own(sim, kind):
    unwanted = {SPECIMENS[kind][0]}
    while more := {
        name
        for name, body in STACK.items()
        if name not in unwanted and any(str(ref(other)) in str(body) for other in unwanted)
    }:
        unwanted |= more
    if "uplink" in unwanted:
        unwanted |= {"address", "link", "route"}
    rest = {name: body for name, body in STACK.items() if name not in unwanted}
    sim.apply(rest)
    without, ids = (sim.census(), traces(sim)), sim.ids()
    sim.apply(STACK)
    assert_whole(sim)

    sim.fault("swallow", method="DELETE|PUT", times=1)
    sim.fault("lose_reply", method="DELETE|PUT", times=1)
    sim.apply(rest, "--yes")

    assert ((sim.census(), traces(sim)), sim.ids()) == (without, ids)
    if kind == "security group rule":
        assert len(sim.get("security-groups", ids["group"])["security_group_rules"]) == 2
