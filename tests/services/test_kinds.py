"""The standard faults, for every kind. A new kind fails here until it has a row in `SPECIMENS`."""

import pytest
from support.parts import (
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

from stoker.drivers.records import Record
from stoker.drivers.registry import DRIVERS


def one_each(names):
    return dict.fromkeys(names.split(), 1)


ON_SUBNET = {"fixed_ips": [{"subnet": ref("subnet")}]}
ROUTED = one_each("networks subnets routers gateways floatingips associations")
# Each stack, with what the project holds when it stands.
SERVING = (
    routed_network()
    | {
        "group": resource("OS::Neutron::SecurityGroup"),
        "rule": resource("OS::Neutron::SecurityGroupRule", security_group=ref("group")),
        "port": port(security_groups=[ref("group")], **ON_SUBNET),
        "address": address() | {"depends_on": "uplink"},
        "server": server(networks=[{"port": ref("port")}]),
        "volume": volume(),
        "attachment": attachment(),
    },
    ROUTED
    | one_each("security_groups servers volumes attachments")
    | {"ports": 2, "group rules": 3},
)
BALANCING = (
    balancer()
    | {
        "policy": resource("OS::Octavia::L7Policy", listener=ref("listener"), action="REJECT"),
        "test": resource(
            "OS::Octavia::L7Rule",
            l7policy=ref("policy"),
            type="PATH",
            compare_type="EQUAL_TO",
            value="/",
        ),
    },
    one_each("networks subnets ports loadbalancers listeners pools members healthmonitors")
    | one_each("l7policies rules"),
)
ROUTING = (
    routed_network()
    | {
        "router": resource("OS::Neutron::Router"),
        "gateway": resource(
            "OS::Neutron::RouterGateway", router_id=ref("router"), network="public"
        ),
        "route": resource(
            "OS::Neutron::ExtraRoute",
            router_id=ref("router"),
            destination="10.8.0.0/24",
            nexthop="10.1.0.8",
        ),
        "addresses": resource("OS::Neutron::SubnetPool", prefixes=["10.9.0.0/16"]),
        "port": port(**ON_SUBNET),
        "trunk": resource("OS::Neutron::Trunk", port=ref("port")),
        "address": resource("OS::Neutron::FloatingIP", floating_network="public"),
        "link": resource(
            "OS::Neutron::FloatingIPAssociation",
            floatingip_id=ref("address"),
            port_id=ref("port"),
            depends_on="gateway",
        ),
    },
    ROUTED | one_each("routes subnetpools trunks") | {"ports": 2},
)
COMPUTING = (
    {
        "key": resource("OS::Nova::KeyPair", name="key", public_key=PUBLIC_KEY),
        "group": resource("OS::Nova::ServerGroup"),
        "flavor": resource("OS::Nova::Flavor", ram=64, vcpus=1),
        "hosts": resource("OS::Nova::HostAggregate", name="hosts", hosts=["host1"]),
        "server": server(
            networks=[],
            flavor=ref("flavor"),
            key_name=ref("key"),
            scheduler_hints={"group": ref("group")},
        ),
    },
    one_each("keypairs server_groups flavors aggregates servers"),
)
# Each kind's stack, its resource in that, and the end of the path that creates it.
SPECIMENS = {
    "network": (SERVING, "network", "/networks"),
    "subnet": (SERVING, "subnet", "/subnets"),
    "port": (SERVING, "port", "/ports"),
    "floating ip": (SERVING, "address", "/floatingips"),
    "router": (SERVING, "router", "/routers"),
    "router interface": (SERVING, "uplink", "/add_router_interface"),
    "security group": (SERVING, "group", "/security-groups"),
    "security group rule": (SERVING, "rule", "/security-group-rules"),
    "server": (SERVING, "server", "/servers"),
    "volume": (SERVING, "volume", "/volumes"),
    "volume attachment": (SERVING, "attachment", "/os-volume_attachments"),
    "load balancer": (BALANCING, "balancer", "/loadbalancers"),
    "listener": (BALANCING, "listener", "/listeners"),
    "pool": (BALANCING, "pool", "/pools"),
    "member": (BALANCING, "member", "/members"),
    "health monitor": (BALANCING, "monitor", "/healthmonitors"),
    "L7 policy": (BALANCING, "policy", "/l7policies"),
    "L7 rule": (BALANCING, "test", "/rules"),
    "subnet pool": (ROUTING, "addresses", "/subnetpools"),
    "trunk": (ROUTING, "trunk", "/trunks"),
    "floating ip association": (ROUTING, "link", "/floatingips/[^/]+"),
    "router gateway": (ROUTING, "gateway", "/routers/[^/]+"),
    "route": (ROUTING, "route", "/add_extraroutes"),
    "key pair": (COMPUTING, "key", "/os-keypairs"),
    "server group": (COMPUTING, "group", "/os-server-groups"),
    "flavor": (COMPUTING, "flavor", "/flavors"),
    "aggregate": (COMPUTING, "hosts", "/os-aggregates"),
}
# No template can ask for these. The tests of policies, rescues, purges and leases have them.
UNWRITTEN = {kind.name for kind in DRIVERS if not vars(kind).get("hot_types")}

pytestmark = pytest.mark.parametrize(
    "kind", [k.name for k in DRIVERS if not issubclass(k, Record) and k.name not in UNWRITTEN]
)


@pytest.fixture
def stack(sim, kind):
    if SPECIMENS[kind][0] is COMPUTING:
        sim.become_admin()
    return SPECIMENS[kind][0][0]


def on_create(kind):
    return {"method": "POST|PUT", "path": SPECIMENS[kind][2] + "$", "times": 1}


def census(sim):
    """With what is only a field of another object."""
    routers = sim.all("routers")
    fields = {
        "associations": sum(bool(each["port_id"]) for each in sim.all("floatingips")),
        "gateways": sum(bool(each["external_gateway_info"]) for each in routers),
        "routes": sum(len(each["routes"]) for each in routers),
        "group rules": sum(
            len(each["security_group_rules"]) for each in sim.all("security-groups")
        ),
    }
    return sim.census() | {name: count for name, count in fields.items() if count}


def assert_whole(sim, kind):
    assert census(sim) == SPECIMENS[kind][0][1]


@pytest.mark.parametrize("action", ["drop", "reject", "swallow"])
def test_a_create_with_no_good_answer_makes_exactly_one(sim, kind, stack, action):
    sim.fault(action, **on_create(kind))
    sim.apply(stack)
    assert sim.fired() == [1]
    assert_whole(sim, kind)


def test_a_create_that_lands_after_it_was_given_up_leaves_no_duplicate(sim, kind, stack):
    sim.fault("delay", seconds=200, **on_create(kind))
    sim.kill_at("POST|PUT", on_create(kind)["path"], "apply", *sim.apply_arguments(stack))
    sim.apply(stack)
    sim.sleep(200)
    sim.apply(stack)
    assert_whole(sim, kind)
    sim.delete()
    assert sim.census() == {}


def test_a_create_that_lands_after_the_delete_is_swept_by_a_later_run(sim, kind, stack):
    sim.fault("delay", seconds=200, **on_create(kind))
    sim.kill_at("POST|PUT", on_create(kind)["path"], "apply", *sim.apply_arguments(stack))
    sim.delete()
    sim.sleep(200)
    sim.apply({}, name="unrelated")
    assert sim.census() == {}


def test_it_can_be_added_and_removed_on_its_own(sim, kind, stack):
    unwanted = {SPECIMENS[kind][1]}
    while more := {
        name
        for name, body in stack.items()
        if name not in unwanted
        and any(
            str(ref(other)) in str(body) or body.get("depends_on") == other for other in unwanted
        )
    }:
        unwanted |= more
    rest = {name: body for name, body in stack.items() if name not in unwanted}
    sim.apply(rest)
    without, ids = census(sim), sim.ids()
    sim.apply(stack)
    assert_whole(sim, kind)

    sim.fault("swallow", method="DELETE|PUT", times=1)
    sim.fault("lose_reply", method="DELETE|PUT", times=1)
    sim.apply(rest, "--yes")

    assert (census(sim), sim.ids()) == (without, ids)
