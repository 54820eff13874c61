"""Snapshots, suspension, hooks and event sinks."""

import pytest
import yaml
from support.parts import group, network, port, resource, server_with_volume, volume

from stoker.sim.api import route
from stoker.sim.service import Service

pytestmark = pytest.mark.thorough
STACK = server_with_volume()


def copies(world):
    images = world.call("images", "GET", f"?owner={world.project_id}")["images"]
    return len(images), len(world.call("backups", "GET")["backups"])


def snapshots(world):
    return world.run(
        ["stack", "snapshot", "list", "web", "--state", str(world.state), "--json"]
    ).json()


def status_of(world, name="server"):
    return world.get("servers", world.ids()[name])["status"]


def test_a_restore_brings_back_the_template_and_the_data_and_nothing_leaks(world):
    world.apply(STACK)
    before = world.ids()
    world.stack("snapshot create", "web", "--name", "first").expect(0)
    (made,) = snapshots(world)
    assert (made["status"], copies(world)) == ("COMPLETE", (1, 1))
    world.assert_settled(STACK)

    world.apply(STACK | {"more": volume()})
    plan = world.stack("snapshot restore", "web", "first", "--dry-run", "--json").json()["changes"]
    assert {each["path"] for each in plan if each["loses_data"]} == {"server", "volume", "more"}
    world.stack("snapshot restore", "web", "first").expect(2)  # Nobody has agreed to that.
    world.stack("snapshot restore", "web", "first", "--yes").expect(0)
    after = world.ids()
    assert (after.keys(), after["server"]) == (before.keys(), before["server"])
    assert world.get("servers", after["server"])["image"]["id"] == made["copies"]["server"]
    assert world.get("volumes", before["volume"]) is None
    world.assert_settled(STACK)

    world.stack("snapshot delete", "web", "first", "--yes").expect(0)
    assert (snapshots(world), copies(world), world.show()["status"]) == (
        [],
        (0, 0),
        "UPDATE_COMPLETE",
    )
    world.assert_settled(STACK)
    world.stack("snapshot create", "web").expect(0)
    world.delete()
    assert (copies(world), world.holds()) == ((0, 0), {})


def test_a_second_restore_rebuilds_again(world):
    world.apply(STACK)
    world.stack("snapshot create", "web", "--name", "a").expect(0)
    for _ in range(2):
        start, old = len(world.log()), world.ids()["volume"]
        assert "imageRef" not in world.stack("snapshot restore", "web", "a", "--yes").expect(0).out
        assert world.ids()["volume"] != old
        assert ("POST", f"/v2.1/servers/{world.ids()['server']}/action") in world.writes(start)


@pytest.mark.parametrize("path", ["/backups$", "/action$"])
def test_a_snapshot_that_is_killed_makes_each_copy_once(world, path):
    world.apply(STACK)
    world.kill_at("POST", path, "snapshot create", "web", "--name", "a")
    world.stack("snapshot create", "web", "--name", "a").expect(0)
    assert ([each["status"] for each in snapshots(world)], copies(world)) == (["COMPLETE"], (1, 1))


def test_a_suspended_stack_takes_no_update_until_it_is_resumed(world):
    world.apply(STACK)
    world.stack("resume", "web").expect(2)
    world.kill_at("POST", "/action$", "suspend", "web")
    world.stack("suspend", "web").expect(0)
    assert status_of(world) == "SUSPENDED"
    assert "resume it first" in world.apply(STACK | {"more": volume()}, code=2).err
    world.stack("resume", "web").expect(0)
    assert (status_of(world), world.show()["status"]) == ("ACTIVE", "RESUME_COMPLETE")
    world.assert_settled(STACK)
    world.stack("suspend", "web").expect(0)
    world.delete()
    assert world.holds() == {}


def environment(world, **sections):
    (file := world.folder / "env.yaml").write_text(yaml.safe_dump(sections))
    return "-e", file


def hook(world, *words):
    return world.run(["stack", "hook", *words, "--state", str(world.state), "--json"])


def pass_hook(world, path, name, holds):
    waiting = [{"path": path, "hook": name}]
    world.until(lambda: (ran := hook(world, "list", "web")).code == 0 and ran.json() == waiting)
    world.sleep(5)
    assert world.holds().get("volumes", 0) == holds
    assert hook(world, "clear", "web", path).json() == waiting


def test_hooks_pause_a_group_before_its_members_and_a_resource_after_its_work(sim):
    hooks = {"disks": {"hooks": ["pre-create", "pre-delete"], "*": {"hooks": "post-create"}}}
    more = environment(sim, resource_registry={"resources": hooks})
    running = sim.start(
        sim.words("apply", sim.apply_arguments({"disks": group(1, volume())}, *more))
    )
    pass_hook(sim, "disks", "pre-create", 0)
    assert "is not waiting" in hook(sim, "clear", "web", "disk").expect(2).err
    pass_hook(sim, "disks/0", "post-create", 1)
    running.wait().expect(0)
    running = sim.start(sim.words("delete", ["web", "--yes"]))
    pass_hook(sim, "disks", "pre-delete", 1)
    running.wait().expect(0)
    assert sim.holds() == {}


def test_a_failed_update_keeps_what_a_resource_that_was_not_updated_came_after(sim):
    trial = resource("OS::Heat::TestResource")
    sim.apply(network() | {"data": volume(), "a": trial, "port": port(depends_on=["data", "a"])})
    failing = resource("OS::Heat::TestResource", fail=True)
    sim.apply(network() | {"a": failing, "port": port(depends_on="a")}, "--yes", code=1)
    assert sim.holds()["volumes"] == 1


class Zaqar(Service):
    name, catalog_type, version = "zaqar", "messaging", "/v2"
    got = None

    @route("POST", "/queues/*/messages")
    def post(self, request, queue):
        self.got = [*(self.got or ()), *((queue, e["body"]) for e in request.body["messages"])]
        return 201, {"resources": []}


def test_a_queue_gets_each_event_although_it_fails_at_first(sim):
    sim.cloud.services["zaqar"] = zaqar = Zaqar(sim.cloud)
    sim.fault("reject", service="zaqar", times=1)
    sinks = environment(sim, event_sinks=[{"type": "zaqar-queue", "target": "a b"}])
    sim.apply({"data": volume()}, *sinks)
    sim.delete()
    told = [
        (e["payload"]["resource_action"], e["payload"]["resource_status"]) for _, e in zaqar.got
    ]
    assert [told.count((action, "COMPLETE")) for action in ("CREATE", "DELETE")] == [2, 2]
