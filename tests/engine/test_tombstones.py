"""A create that was given up never claims an object that someone made later."""

import pytest
from support.parts import (
    PUBLIC_KEY,
    attachment,
    network,
    port,
    ref,
    resource,
    routed_network,
    server,
    volume,
)

pytestmark = pytest.mark.thorough

ROUTE = {"destination": "192.0.2.0/24", "nexthop": "10.1.0.9"}
RULE = {"protocol": "tcp", "port_range_min": 22, "port_range_max": 22}


def _ends():
    return routed_network() | {
        "port": port(fixed_ips=[{"subnet": ref("subnet")}]),
        "address": resource("OS::Neutron::FloatingIP", floating_network="public"),
        "group": resource("OS::Neutron::SecurityGroup"),
        "spare": resource("OS::Neutron::Subnet", network=ref("network"), cidr="10.2.0.0/24"),
    }


# For each kind with no room for a marker: its create, the resource, and whether the object exists.
def _cases(world, ids):
    def router():
        return world.get("routers", ids["router"])

    return {
        "key pair": (
            {"method": "POST", "path": "/os-keypairs"},
            resource("OS::Nova::KeyPair", name="web", public_key=PUBLIC_KEY),
            lambda: world.all("os-keypairs"),
        ),
        "attachment": (
            {"method": "POST", "path": "/os-volume_attachments"},
            attachment()
            | {"properties": {"instance_uuid": ids.get("server"), "volume_id": ids.get("volume")}},
            lambda: world.get("volumes", ids["volume"])["attachments"],
        ),
        "interface": (
            {"method": "PUT", "path": "/add_router_interface"},
            resource("OS::Neutron::RouterInterface", router=ids["router"], subnet=ids["spare"]),
            lambda: [
                each
                for each in world.all("ports")
                if each["device_id"] == ids["router"] and ids["spare"] in str(each["fixed_ips"])
            ],
        ),
        "rule": (
            {"method": "POST", "path": "/security-group-rules"},
            resource("OS::Neutron::SecurityGroupRule", security_group=ids["group"], **RULE),
            lambda: [
                each
                for each in world.get("security-groups", ids["group"])["security_group_rules"]
                if each["port_range_min"] == 22
            ],
        ),
        "association": (
            {"method": "PUT", "path": "/floatingips/"},
            resource(
                "OS::Neutron::FloatingIPAssociation",
                floatingip_id=ids["address"],
                port_id=ids["port"],
            ),
            lambda: world.get("floatingips", ids["address"])["port_id"],
        ),
        "route": (
            {"method": "PUT", "path": "/routers/", "body": "192.0.2"},
            resource("OS::Neutron::ExtraRoute", router_id=ids["router"], **ROUTE),
            lambda: router()["routes"],
        ),
    }


KINDS = ["key pair", "attachment", "interface", "rule", "association", "route"]


def _prepare(world, kind):
    more = {"server": server(), "volume": volume()} if kind == "attachment" else {}
    world.apply(_ends() | more, name="ends")
    return _cases(world, world.ids("ends"))[kind]


def _assert_a_second_create_stays(world, kind, status):
    request, thing, exists = _prepare(world, kind)
    world.fault("reject", status=status, times=1, **request)
    world.apply({"thing": thing})
    assert exists() and world.fired() == [1]
    world.delete()
    assert not exists()
    world.apply({"thing": thing})
    world.apply({"value": resource("OS::Heat::Value", value=1)}, name="another")
    assert exists()
    world.stack("check", "web").expect(0)


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_stack_made_again_keeps_its_object(world, kind):
    _assert_a_second_create_stays(world, kind, 503)


@pytest.mark.parametrize("kind", KINDS)
def test_so_it_does_after_a_create_that_may_still_be_on_its_way(sim, kind):
    _assert_a_second_create_stays(sim, kind, 504)


def test_an_object_made_by_hand_later_is_left(world):
    _assert_a_later_key_pair_stays(world, 503, 0)


@pytest.mark.parametrize("seconds", [700, 30 * 86400])
def test_so_it_is_long_after_a_create_that_may_have_been_on_its_way(sim, seconds):
    _assert_a_later_key_pair_stays(sim, 504, seconds)


def _assert_a_later_key_pair_stays(world, status, seconds):
    world.fault("reject", status=status, times=1, method="POST", path="/os-keypairs")
    world.apply({"key": resource("OS::Nova::KeyPair", name="web", public_key=PUBLIC_KEY)})
    world.delete()
    world.sleep(seconds)
    world.call("os-keypairs", "POST", body={"keypair": {"name": "web", "public_key": PUBLIC_KEY}})
    world.apply(network(), name="another")
    assert len(world.all("os-keypairs")) == 1


def test_a_late_key_pair_of_a_stack_that_has_failed_does_not_block_it_hours_later(sim):
    template = {"key": resource("OS::Nova::KeyPair", name="web", public_key=PUBLIC_KEY)}
    sim.fault("delay", seconds=200, times=1, method="POST", path="/os-keypairs")
    sim.fault("reject", status=400, times=1, method="POST", path="/os-keypairs")
    sim.apply(template, code=1)
    sim.until(lambda: sim.all("os-keypairs"))
    sim.apply(network(), name="another")
    assert sim.all("os-keypairs") == []
    sim.sleep(7200)
    sim.apply(template)
    assert len(sim.all("os-keypairs")) == 1


def test_a_key_pair_that_lands_after_its_stack_is_deleted_is_swept(sim):
    sim.fault("delay", seconds=200, times=1, method="POST", path="/os-keypairs")
    sim.apply({"key": resource("OS::Nova::KeyPair", name="web", public_key=PUBLIC_KEY)})
    sim.delete()
    sim.until(lambda: sim.all("os-keypairs"))
    sim.apply(network(), name="another")
    assert sim.all("os-keypairs") == []


def test_a_rollback_deletes_a_link_that_a_lagging_list_has_hidden_at_first(sim):
    sim.apply(network())
    failing = resource("OS::Cinder::Volume", size=1, depends_on="uplink")
    sim.fault("stale", seconds=5, skip=1, times=2, method="GET", path=r"/ports\?device_id")
    sim.fault("reject", status=400, method="POST", path="/volumes$")
    ran = sim.apply(routed_network() | {"volume": failing}, "--rollback", code=1)
    assert "it is there already" in ran.text
    assert sim.all("routers") == []
