"""With a lost key, whatever needs no secret still works."""

from pathlib import Path

import pytest
from support.example_stacks import ExampleStack
from support.examples import DECLARED, cloud_drivers, stack_of
from support.parts import resource, server_with_volume, volume

from stoker.drivers.registry import TYPES

SECRET = {"password": resource("OS::Heat::RandomString")}


def lose_key(world):
    Path(f"{world.state}.key").unlink()
    assert "key" in world.stack("show", "web").expect(2).err


def sealed(world, resources):
    world.apply(SECRET)  # From now on, every entry is encrypted.
    world.apply(SECRET | resources)
    lose_key(world)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", [each.name for each in DECLARED if cloud_drivers(each)])
def test_every_type_is_deleted(sim, name):
    stack = ExampleStack(sim)
    stack.apply(SECRET)
    stack.apply(SECRET | stack_of(TYPES[name], TYPES[name].example))
    lose_key(sim)
    stack.delete()


@pytest.mark.thorough
@pytest.mark.parametrize("command", ["delete", "purge"])
def test_a_delete_or_a_purge_leaves_only_what_is_retained(world, command):
    sealed(world, server_with_volume() | {"kept": volume(size=2, deletion_policy="Retain")})
    assert [each["name"] for each in world.stack("list", "--json").json()] == ["web"]
    ran = world.delete() if command == "delete" else world.purge("--yes", "--only", "stack")
    assert "key to this state's secrets is missing" in ran.err
    assert world.holds() == {"volumes": 1} and world.all("volumes")[0]["size"] == 2
    assert world.stack("list", "--json").json() == []


@pytest.mark.parametrize("more", [[], ["--force"]])
def test_a_forget_deletes_nothing(sim, more):
    sealed(sim, server_with_volume())
    held = sim.holds()
    sim.stack("forget", "web", "--yes", *more).expect(0)
    assert (sim.holds(), sim.stack("list", "--json").json()) == (held, [])
    assert ("stoker_marker" in sim.all("volumes")[0]["metadata"]) == bool(more)


def test_protection_still_holds(sim):
    sim.apply(SECRET)
    sim.apply(SECRET | {"data": volume()})
    sim.stack("protect", "web", "data").expect(0)
    lose_key(sim)
    assert "protected" in sim.delete(code=2).err
    sim.purge("--yes")
    assert sim.holds() == {"volumes": 1}


def test_a_purge_keeps_a_stack_whose_tags_it_cannot_read(sim, sim_service):
    sim_service.wait(sim_service.create(SECRET | {"data": volume()}, tags="keep"))
    lose_key(sim)
    sim.purge("--yes")
    assert sim.holds() == {"volumes": 1}


def test_what_others_have_put_in_a_container_still_blocks(sim):
    sealed(sim, {"box": resource("OS::Swift::Container", name="box")})
    sim.api("swift", "PUT", "/box/photo", {})
    sim.delete(code=3)
    assert sim.api("swift", "HEAD", "/box")["x-container-object-count"] == "1"
