"""Data is lost only where a plan that was agreed to said so."""

import pytest
from support.parts import (
    PUBLIC_KEY,
    attachment,
    group,
    network,
    resource,
    server,
    server_with_volume,
    volume,
)
from support.services import as_template

pytestmark = pytest.mark.thorough

FAILING = {"failing": volume(metadata={"lab_fail_create": 99})}


def volumes(world):
    return {each["id"] for each in world.all("volumes")}


@pytest.mark.parametrize("status", ["CREATE_FAILED", "UPDATE_FAILED"])
def test_the_apis_rollback_goes_back_one_template(world, service, status):
    first = {"data": volume(), "broken": resource("OS::Heat::TestResource", fail=True)}
    url = service.create(first if status == "CREATE_FAILED" else {})
    if status == "UPDATE_FAILED":
        service.wait(url)
        service.heat("PUT", url, {"template": as_template(first)}, 202)
    service.wait(url, status)
    data = volumes(world)
    second = {"data": volume(), "more": volume()} | FAILING
    service.heat("PUT", url, {"template": as_template(second), "disable_rollback": False}, 202)
    service.wait(url, "ROLLBACK_FAILED")
    assert volumes(world) == data and len(data) == 1


def test_a_rollback_deletes_an_earlier_attempts_volume_only_if_its_plan_showed_that(world):
    world.apply(network())
    broken = network() | {"data": volume(), "broken": resource("OS::Heat::TestResource", fail=True)}
    world.apply(broken, code=1)
    data = world.ids()["data"]
    refused = world.apply(broken, "--rollback", code=2)
    assert "rollback will also delete" in refused.err and data in refused.err
    assert volumes(world) == {data}
    world.apply(broken, "--rollback", "--yes", code=1)
    assert volumes(world) == set()


@pytest.mark.parametrize("more", [[], ["--rollback"]])
def test_a_retained_volume_is_not_let_go_while_its_replacement_can_still_fail(world, more):
    first = {"data": volume(image="cirros", deletion_policy="Retain")}
    world.apply(first)
    original = world.ids()["data"]
    failing = volume(metadata={"lab_fail_create": 99})
    world.apply({"data": failing}, "--yes", *more, code=1)
    world.apply(first, "--yes")
    assert (world.ids()["data"], volumes(world)) == (original, {original})


def test_a_kept_volume_is_freed_from_its_deleted_server_although_nova_fails_to(world):
    kept = {"image": "cirros", "volume_size": 1, "delete_on_termination": False}
    world.apply(network() | {"server": server(image=None, block_device_mapping_v2=[kept])})
    world.fault("reject", service="nova>cinder", method="DELETE")
    world.delete()
    assert [(each["status"], each["attachments"]) for each in world.all("volumes")] == [
        ("available", [])
    ]


def test_a_retained_volume_is_marked_again_if_its_delete_was_killed_and_it_is_applied(sim):
    sim.apply(template := {"data": volume(deletion_policy="Retain")})
    sim.kill_at("DELETE", "stoker_marker$", "delete", "web", "--yes")
    sim.apply(template)
    (own,) = sim.all("volumes")
    assert "stoker_marker" in own["metadata"]


def test_a_marker_whose_removal_is_accepted_but_lost_is_removed_again(world):
    world.apply({"data": volume(deletion_policy="Retain")})
    world.fault("swallow", method="DELETE", path="stoker_marker", times=1)
    assert "DELETE_SKIPPED" in world.delete().err
    assert (world.fired(), world.all("volumes")[0]["metadata"]) == ([1], {})


def test_the_original_serves_again_if_its_successor_has_vanished(sim):
    first, second = {"data": volume()}, {"data": volume(image="cirros")}
    sim.apply(first)
    original = sim.ids()["data"]
    sim.fault("reject", method="DELETE", status=403)
    sim.apply(second, "--yes", code=3)
    sim.heal()
    sim.destroy("volumes", sim.ids()["data"])
    sim.apply(first)
    assert volumes(sim) == {original}


@pytest.mark.parametrize("ending", ["failure", "kill"])
def test_going_back_from_an_unfinished_replacement_says_that_the_original_stays(world, ending):
    first = {"data": volume(image="cirros")}
    world.apply(first)
    original = world.ids()["data"]
    fault = {"lab_fail_create": 99} if ending == "failure" else {"lab_slow_create": 8}
    replacing = {"data": volume(metadata=fault)}
    if ending == "failure":
        world.apply(replacing, "--yes", code=1)
    else:
        world.kill_at("POST", "/volumes$", "apply", *_arguments(world, replacing))
    changes = world.stack("plan", *_arguments(world, first), "--json").json()
    about_original = [each for each in changes["changes"] if each["id"] == original]
    assert [each["action"] for each in about_original] == ["keep"]
    assert not any(each["loses_data"] for each in changes["changes"])
    world.apply(first, "--yes")
    assert volumes(world) == {original}


def _arguments(world, template):
    return world.apply_arguments(template, "--yes")


def test_unhealthy_members_show_in_the_plan_and_are_replaced_in_batches(world, service):
    policy = {"rolling_update": {"max_batch_size": 1, "min_in_service": 2}}
    template = {"nodes": group(3, volume(metadata={"lab_slow_create": 3}), update_policy=policy)}
    url = service.create(template)
    service.wait(url)
    before, nested = volumes(world), service.resources(url)["nodes"]["links"][-1]["href"]
    for name in "012":
        service.heat("PATCH", f"{nested}/resources/{name}", {"mark_unhealthy": True})
    planned = world.plan(template)
    assert {path: each["action"] for path, each in planned.items()} == {
        f"nodes/{name}": "replace" for name in "012"
    }
    service.heat("PATCH", url, {}, 202)
    most_at_once = 0
    while service.stack(url)["stack_status"] == "UPDATE_IN_PROGRESS":
        creating = [each for each in world.all("volumes") if each["status"] == "creating"]
        most_at_once = max(most_at_once, len(creating))
        world.sleep(0.5)
    service.wait(url, "UPDATE_COMPLETE")
    assert most_at_once == 1
    assert len(volumes(world) - before) == len(volumes(world)) == 3


def test_a_retained_volume_is_not_swapped_for_an_empty_one_unasked(world):
    def template(name):
        kept = {name: volume(deletion_policy="Retain"), "attachment": attachment(volume=name)}
        return network() | {"server": server()} | kept

    world.apply(template("data"))
    data, start = world.ids()["data"], len(world.log())
    assert "empty volume" in world.apply(template("dtaa"), code=2).err
    assert (world.writes(start), world.get("volumes", data)["status"]) == ([], "in-use")


def test_a_volume_that_was_deleted_by_hand_is_not_made_again_unasked(world):
    world.apply({"data": volume()})
    world.destroy("volumes", world.ids()["data"])
    assert "will be empty" in world.apply({"data": volume()}, code=2).err
    assert volumes(world) == set()
    world.apply({"data": volume()}, "--yes")
    assert volumes(world) == {world.ids()["data"]}


def test_a_volume_that_vanishes_after_the_plan_is_not_made_again_either(sim):
    template = {"first": volume(), "data": volume(depends_on="first")}
    sim.apply(template)
    data = sim.ids()["data"]
    template["first"] = volume(size=2)
    sim.fault("delay", seconds=20, method="POST", path="/action$", times=1)
    sim.later(10, lambda: sim.call("volumes", "DELETE", f"/{data}"))
    assert "would be empty" in sim.apply(template, "--yes", code=1).text
    assert volumes(sim) == {sim.ids()["first"]}


def test_a_replaced_server_is_stopped_before_its_volume_is_detached(world):
    world.apply(server_with_volume())
    old, start = world.ids()["server"], len(world.log())
    world.apply(server_with_volume(user_data="new", user_data_format="RAW"), "--yes")
    to_old = [path.partition(old)[2] for _, path in world.writes(start) if old in path]
    assert to_old.index("/action") < to_old.index(f"/os-volume_attachments/{world.ids()['volume']}")
    (attached,) = world.get("volumes", world.ids()["volume"])["attachments"]
    assert attached["server_id"] == world.ids()["server"] != old


def test_a_second_apply_after_a_create_that_was_never_sent_fails_as_the_first_did(world):
    body = {"keypair": {"name": "web", "public_key": PUBLIC_KEY}}
    world.call("os-keypairs", "POST", body=body)
    template = {"key": resource("OS::Nova::KeyPair", name="web", public_key=PUBLIC_KEY)}
    for _ in range(2):
        assert "exists already" in world.apply(template, code=1).text
    world.delete()
    assert len(world.all("os-keypairs")) == 1


def test_a_volume_that_was_half_let_go_has_its_marker_once_it_serves_again(sim):
    def template(**properties):
        return {"volume": volume(**properties) | {"deletion_policy": "Retain"}}

    sim.apply(template())
    original = sim.ids()["volume"]
    sim.fault("lose_reply", method="DELETE", path="/metadata/stoker_")
    sim.fault("reject", status=503, method="GET", path=f"/volumes/{original}")
    sim.apply(template(image="cirros"), "--yes", "--timeout", "4s", code=1)
    sim.heal()
    assert "stoker_owner" not in sim.get("volumes", original)["metadata"]
    sim.apply(template(), "--yes")
    assert sim.ids()["volume"] == original
    assert "stoker_owner" in sim.get("volumes", original)["metadata"]
