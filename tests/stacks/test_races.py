"""Commands and workers that overlap on one stack. Each race is forced with a slow step."""

import pytest
from support.parts import network, resource, volume

pytestmark = pytest.mark.thorough

SLOW = {"data": volume(metadata={"lab_slow_create": 12})}


def start(world, command, *arguments):
    return world.start(world.words(command, arguments))


def start_slow_create(world):
    first = start(world, "apply", *world.apply_arguments(SLOW))
    world.until(lambda: world.all("volumes"))
    return first


def test_an_apply_refuses_to_cut_off_a_live_command(world):
    first = start_slow_create(world)
    refused = world.apply(network(), "--yes", code=2)
    assert "process" in refused.err and "--take-over" in refused.err
    first.wait().expect(0)
    assert world.holds() == {"volumes": 1}


def test_an_apply_takes_over_if_it_is_told_to(world):
    first = start_slow_create(world)
    taken = world.apply(network(), "--yes", "--take-over")
    assert "delete" in taken.err and "data" in taken.err
    first.wait().expect(1)
    assert world.holds() == {"networks": 1, "subnets": 1}


def test_a_delete_wins_over_a_live_command(world):
    first = start_slow_create(world)
    world.delete()
    first.wait().expect(1)
    assert world.holds() == {}


def test_the_api_lays_an_update_over_a_live_command(world, service):
    first = start_slow_create(world)
    url = service.heat("GET", "/stacks")["stacks"][0]["links"][0]["href"]
    template = {"heat_template_version": "2018-08-31", "resources": network()}
    service.heat("PUT", url, {"template": template}, 202)
    first.wait().expect(1)
    service.wait(url, "UPDATE_COMPLETE")
    assert world.holds() == {"networks": 1, "subnets": 1}


def test_a_create_that_a_worker_completes_during_the_plan_is_not_rolled_back(world):
    slow = {"data": volume(metadata={"lab_slow_create": 6})}
    world.kill_at("POST", "/volumes$", "apply", *world.apply_arguments(slow))
    world.until(lambda: world.all("volumes"))
    (data,) = world.all("volumes")
    failing = slow | {
        "failing": volume(metadata={"lab_fail_create": 99}),
        "boot": volume(image="cirros"),
    }
    world.fault("delay", service="glance", seconds=12, times=1)  # The plan looks the image up.
    with world.worker():
        world.apply(failing, "--rollback", "--yes", code=1)
    assert world.fired() == [1]
    assert [each["id"] for each in world.all("volumes")] == [data["id"]]
    assert world.show()["status"] == "ROLLBACK_COMPLETE"


@pytest.mark.parametrize("delay", [2, 6, 14, 25])
def test_an_apply_that_takes_over_from_a_delete_never_claims_a_volume_that_is_gone(world, delay):
    template = {"data": volume(), "image": resource("OS::Heat::Value", value=1)}
    world.apply(template)
    world.fault("delay", method="DELETE", path="/volumes/", seconds=delay)
    deleting = start(world, "delete", "web", "--yes")
    world.until(lambda: world.fired() == [1])
    ran = world.stack("apply", *world.apply_arguments(template, "--yes", "--take-over"))
    deleting.wait()
    world.sleep(delay + 10)
    assert ran.code == 0, ran.text
    assert [each["id"] for each in world.all("volumes")] == [world.ids()["data"]]


def start_slow_delete(sim, *more):
    sim.fault("delay", method="GET", service="cinder", seconds=5, times=1)
    deleting = start(sim, "delete", "web", "--yes", *more)
    sim.sleep(1)
    return deleting


def test_a_volume_that_a_delete_is_to_keep_stays_although_it_is_renamed_during_the_plan(sim):
    sim.apply({"data": volume()})
    deleting = start_slow_delete(sim, "--keep", "data")
    sim.stack("move", "web", "data", "disk").expect(0)
    deleting.wait().expect(0)
    assert sim.holds() == {"volumes": 1}


def test_a_delete_shows_a_volume_that_was_moved_into_the_stack_during_its_plan(sim):
    sim.apply({"data": volume()})
    sim.apply({"precious": volume()}, name="other")
    deleting = start_slow_delete(sim)
    sim.stack("move", "other", "precious", "precious", "--to", "web").expect(0)
    assert "- delete  precious" in deleting.wait().expect(0).err
