"""`stack generate`: a template of what was made by hand."""

import re

import pytest
import yaml
from support.example_stacks import ExampleStack
from support.examples import DECLARED, cloud_drivers, stack_of
from support.heats import heat_of
from support.messes import tangle
from support.parts import resource, volume

from stoker.drivers.purge_rules import NotPurged
from stoker.drivers.registry import TYPES

UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
IN_A_PROJECT = [
    each.name
    for each in DECLARED
    if cloud_drivers(each) and not isinstance(cloud_drivers(each)[0].purge, NotPurged)
    if each.name != "OS::Glance::WebImage"  # An image does not tell where it came from.
]


def generate(world, *more, code=0):
    file = world.folder / "generated.yaml"
    ran = world.stack("generate", "-o", file, "--json", "--yes", *more)
    return file, ran.json() if code == 0 else ran.expect(code)


def take_over(world, file):
    changes = world.plan(file).values()
    assert [c for c in changes if c["action"] != "import" or c["differences"]] == []
    world.apply(file)
    world.assert_settled(file)


def at_rest(stack):
    for each in stack.world.all("loadbalancers"):
        stack.world.settle("loadbalancers", each["id"])
    return stack.snapshot()


@pytest.mark.exhaustive
@pytest.mark.thorough
@pytest.mark.parametrize("name", IN_A_PROJECT)
def test_every_type_is_generated_imported_unchanged_and_deleted(world, name):
    """A stack that is forgotten leaves its objects as if they had been made by hand."""
    stack = ExampleStack(world)
    stack.apply(stack_of(TYPES[name], TYPES[name].example))
    world.stack("forget", "web", "--yes").expect(0)
    before = at_rest(stack)
    file, made = generate(world)
    assert made["warnings"] == []
    take_over(world, file)
    after = at_rest(stack)
    assert (after.differences(before), after.objects.keys()) == ([], before.objects.keys())
    world.delete()
    stack.assert_nothing_is_left()


def by_hand(world):
    """The tangled project, without what no type makes, and with a plain server and a listener."""
    ids = tangle(world)
    for backup in reversed(world.all("backups") if world.census().get("backups") else []):
        world.destroy("backups", backup["id"])
    for collection, key in (("volumes", "clone"), ("snapshots", "snapshot")):
        world.destroy(collection, ids[key])
    world.call("images", "DELETE", f"/{ids['image']}")
    plain = world.boot(uuid=ids["network"])
    (port,) = world.call("ports", "GET", f"?device_id={plain}")["ports"]
    public = world.get("floatingips", ids["address"])["floating_network_id"]
    for each in (port["id"], world.get("loadbalancers", ids["balancer"])["vip_port_id"]):
        world.make("floatingips", floating_network_id=public, port_id=each)
    ssh = {"protocol": "tcp", "port_range_min": 22, "port_range_max": 22}
    world.make("security-group-rules", security_group_id=ids["group"], direction="ingress", **ssh)
    pool = {"default_pool_id": world.all("pools")[0]["id"], "loadbalancer_id": ids["balancer"]}
    world.make("listeners", protocol="TCP", protocol_port=80, **pool)


@pytest.mark.thorough
def test_a_project_made_by_hand_is_taken_over_whole(world):
    by_hand(world)
    held = world.holds()
    file, made = generate(world)
    assert made["warnings"] == []
    resources = yaml.safe_load(file.read_text())["resources"]
    assert {"home", "gate", "data", "front"} <= resources.keys()
    assert not re.search(UUID, str([each.get("properties") for each in resources.values()]))
    take_over(world, file)
    assert world.holds() == held
    assert "has nothing selected" in generate(world, code=2)[1].err
    world.delete()
    assert world.holds() == {}


@pytest.mark.thorough
def test_without_imports_it_builds_a_copy_in_another_project(world):
    by_hand(world)
    held, neighbour = world.holds(), world.neighbour()
    file, _ = generate(world, "--no-import")
    assert not re.search(UUID, file.read_text())
    neighbour.apply(file)
    assert neighbour.holds() == world.holds() == held


def test_it_leaves_out_what_others_own_and_what_the_selectors_exclude(sim):
    sim.apply({"ours": volume()})
    other = sim.apply_arguments({"elsewhere": volume()}, name="other")
    sim.stack("apply", *other, state=sim.folder / "other.db").expect(0)
    heat_of(sim).create({"heats": volume()}, name="old")
    wanted = sim.make("volumes", name="Data: 1 # {x}", size=1, metadata={"keep": "yes"})
    sim.make("volumes", name="scratch-1", size=1)
    sim.make("networks", name="home")
    file, made = generate(sim, "--only", "volume", "--keep", "volume:scratch-*")
    assert [(each["path"], each["id"]) for each in made["resources"]] == [("data_1_x", wanted)]
    assert "another state" in made["warnings"][0]
    assert [c["differences"] for c in sim.plan(file, name="new").values()] == [[]]


def test_the_rules_of_a_stack_that_another_state_has_forgotten_are_nobodys(sim):
    sim.apply({"firewall": resource("OS::Neutron::SecurityGroup", rules=[{"protocol": "icmp"}])})
    sim.stack("forget", "web", "--yes").expect(0)
    sim.state = sim.folder / "new.db"
    file, _ = generate(sim)
    (group,) = yaml.safe_load(file.read_text())["resources"].values()
    assert group["properties"]["rules"] == [{"protocol": "icmp"}]
    assert "2 imported" in sim.apply(file).out
    sim.delete()
    assert sim.holds() == {}


def test_it_writes_no_template_if_a_listing_fails_or_the_file_exists(sim):
    sim.make("volumes", size=1)
    (file := sim.folder / "mine.yaml").write_text("mine")
    assert "exists already" in sim.stack("generate", "-o", file).expect(2).err
    sim.fault("reject", service="heat", status=403)
    assert "incomplete" in sim.stack("generate", "-o", file, "--yes").expect(1).err
    assert file.read_text() == "mine"
