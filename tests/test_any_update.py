"""From any template to any other, an update ends where a first apply would."""

import random
from contextlib import closing, suppress

import pytest
from chaos import after_writes, trouble, vandalise
from parts import resource
from worlds import SimWorld, Survived


def draw(dice):
    """A small stack. A resource's name varies too, and a new name means a new object."""
    names = {}

    def name(base):
        return names.setdefault(base, base + dice.choice(["", "", "", "2"]))

    def ref(base):
        return {"get_resource": name(base)}

    protocol = dice.choice(["TCP", "HTTP"])
    prefix = {"network": "10.1", "network2": "10.2"}[name("network")]
    prefix += dice.choice([".0", ".0", ".1"]) if name("subnet") == "subnet" else ".2"
    address = {"subnet": ref("subnet")} | dice.choice([{}, {"ip_address": f"{prefix}.50"}])
    rules = [{"protocol": each} for each in dice.sample(["tcp", "udp", "icmp"], 2)]
    boot = dice.choice(
        [
            {"image": "cirros"},
            {"image": "ubuntu"},
            {"block_device_mapping_v2": [{"image": "cirros", "volume_size": 1}]},
        ]
    )
    nic = dice.choice([{"port": ref("port")}, {"subnet": ref("subnet")}])
    wanted = {
        "network": resource("OS::Neutron::Net"),
        "subnet": resource("OS::Neutron::Subnet", network=ref("network"), cidr=f"{prefix}.0/24"),
        "router": resource("OS::Neutron::Router", external_gateway_info={"network": "public"}),
        "uplink": resource(
            "OS::Neutron::RouterInterface", router=ref("router"), subnet=ref("subnet")
        ),
        "group": resource("OS::Neutron::SecurityGroup", rules=rules),
        "port": resource(
            "OS::Neutron::Port",
            network=ref("network"),
            fixed_ips=[address],
            security_groups=[ref("group")],
        ),
        "volume": resource("OS::Cinder::Volume", size=1, image=dice.choice([None, None, "cirros"])),
    }
    if dice.random() < 0.8:
        flavor = dice.choice(["m1.tiny", "m1.small"])
        wanted["server"] = resource("OS::Nova::Server", flavor=flavor, networks=[nic], **boot)
        ends = {"instance_uuid": ref("server"), "volume_id": ref("volume")}
        wanted["attachment"] = resource("OS::Cinder::VolumeAttachment", **ends)
    if dice.random() < 0.7:
        wanted["address"] = resource(
            "OS::Neutron::FloatingIP", floating_network="public", port_id=ref("port")
        )
    if dice.random() < 0.7:
        member = {
            "address": {"get_attr": [name("port"), "fixed_ips", 0, "ip_address"]},
            "subnet": ref("subnet"),
        }
        wanted |= {
            "balancer": resource("OS::Octavia::LoadBalancer", vip_subnet=ref("subnet")),
            "listener": resource(
                "OS::Octavia::Listener",
                loadbalancer=ref("balancer"),
                protocol=protocol,
                protocol_port=80,
            ),
            "pool": resource(
                "OS::Octavia::Pool",
                listener=ref("listener"),
                protocol=protocol,
                lb_algorithm="SOURCE_IP",
            ),
            "member": resource(
                "OS::Octavia::PoolMember", pool=ref("pool"), protocol_port=80, **member
            ),
        }
    return {name(base): body for base, body in wanted.items()}


def assert_converges(sim, fresh, stack):
    sim.apply(stack, "--yes")
    fresh.apply(stack)
    assert sim.census() == fresh.census()
    start = len(sim.log())
    sim.apply(stack)
    assert sim.writes(start) == []
    sim.delete()
    assert sim.census() == {}


@pytest.fixture
def clouds(tmp_path, seed):
    (tmp_path / "fresh").mkdir()
    with closing(SimWorld(tmp_path, seed)) as sim, closing(SimWorld(tmp_path / "fresh")) as fresh:
        yield sim, fresh


@pytest.mark.parametrize("seed", range(12))
def test_an_update_ends_where_a_first_apply_would(clouds, seed):
    dice = random.Random(seed)
    clouds[0].apply(draw(dice))
    assert_converges(*clouds, draw(dice))


@pytest.mark.parametrize("seed", range(10))
def test_so_does_one_that_follows_faults_crashes_and_vandals(clouds, seed):
    dice, sim = random.Random(seed), clouds[0]
    sim.apply(draw(dice))
    for _ in range(3):
        trouble(sim, dice)
        arguments = sim.apply_arguments(draw(dice), "--yes", *dice.choice([[], ["--rollback"]]))
        with suppress(Survived):
            sim.kill(after_writes(sim, dice.randint(1, 30)), sim.words("apply", arguments))
        sim.heal()
        vandalise(sim, dice)
    sim.sleep(300)
    assert_converges(*clouds, draw(dice))
