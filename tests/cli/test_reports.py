"""The public reports that Stoker exists for."""

import pytest
from support.parts import attachment, network, server, server_with_volume, volume


def detaches(world, since=0):
    return [w for w in world.writes(since) if w[0] == "DELETE" and "os-volume_attachments" in w[1]]


def resets(world):
    return [write for write in world.writes() if write[1].endswith("/action")]


@pytest.mark.parametrize("cinder_was_told", [True, False])
def test_server_deleted_by_hand_before_its_volume_is_detached(world, cinder_was_told):
    world.apply("server-volume.yaml")
    ids = world.ids()
    if not cinder_was_told:
        world.fault("reject", service="nova>cinder", method="DELETE")
    world.destroy("servers", ids["server"])
    world.heal()
    expected = "available" if cinder_was_told else "in-use"
    assert world.get("volumes", ids["first"])["status"] == expected

    world.delete()

    assert world.holds() == {}
    assert detaches(world) == []


@pytest.mark.thorough
def test_an_update_moves_volumes_through_nova(world):
    def stack(**attachments):
        fixed = {"one": server(), "two": server(), "red": volume(), "blue": volume()}
        return network() | fixed | attachments

    def check(volume_name, server_name):
        found, servers = (
            world.get("volumes", ids[volume_name]),
            [ids[server_name]] if server_name else [],
        )
        assert [each["server_id"] for each in found["attachments"]] == servers
        assert found["status"] == ("in-use" if servers else "available")
        assert world.sessions(ids[volume_name]) == servers

    world.apply(stack(link=attachment("one", "red", mountpoint="/dev/vdb")))
    ids = world.ids()
    world.set_metadata("servers", ids["one"], lab_slow_detach="3")
    steps = [
        (
            "another volume on the device",
            {"link": attachment("one", "blue", mountpoint="/dev/vdb")},
            None,
            "one",
        ),
        ("another device", {"link": attachment("one", "blue", mountpoint="/dev/vdc")}, None, "one"),
        ("another server", {"link": attachment("two", "blue", mountpoint="/dev/vdc")}, None, "two"),
        ("another name", {"renamed": attachment("one", "blue")}, None, "one"),
    ]
    for step, attachments, red_on, blue_on in steps:
        start = len(world.log())
        world.apply(stack(**attachments))
        check("red", red_on)
        check("blue", blue_on)
        assert [method for method, _ in world.writes(start)] == ["DELETE", "POST"], step

    world.delete()
    assert world.holds() == {}
    assert world.sessions(ids["blue"]) == []


def test_a_balancer_with_stray_pools_is_deleted(world):
    world.fault("lose_reply", method="POST", path="/loadbalancers$", times=1)
    world.fault("lose_reply", method="POST", path="/pools$", times=2)
    world.fault("drop", method="POST", path="/pools$", times=1)
    world.apply("six-listeners.yaml")
    assert world.fired() == [1, 2, 1]
    held = world.holds()
    assert (held["loadbalancers"], held["listeners"], held["pools"]) == (1, 6, 6)
    balancer = world.ids()["balancer"]
    stray = {"loadbalancer_id": balancer, "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN"}
    strays = [world.make("pools", name="twin", **stray) for _ in range(2)]
    assert world.api("octavia", "DELETE", f"/loadbalancers/{balancer}", ok=False) == 400

    world.delete()

    assert world.holds() == {}
    events = world.stack("events", "web").out
    assert all(pool in events for pool in strays)


@pytest.mark.thorough
def test_a_server_that_falls_into_error_twice_is_deleted(world):
    world.apply(server_with_volume(metadata={"lab_fail_destroy": 2}))
    server_id = world.ids()["server"]

    world.delete()

    assert world.holds() == {}
    assert [w for w in world.writes() if w[1].endswith(server_id)] == [
        ("DELETE", f"/v2.1/servers/{server_id}")
    ] * 3
    assert resets(world) == []


@pytest.mark.thorough
def test_a_server_that_never_goes_is_given_up_on(world):
    world.apply(server_with_volume(metadata={"lab_fail_destroy": 8}))

    ran = world.delete(code=1)

    assert "hypervisor failed to destroy" in ran.out
    assert sum(write[1].endswith(world.ids()["server"]) for write in world.writes()) == 6
    ran = world.delete("--admin-cloud", world.admin_cloud)
    assert "reset its state" in ran.err
    assert world.holds() == {}


def test_a_volume_that_is_already_deleting_is_waited_for(world):
    world.apply({"volume": volume(metadata={"lab_slow_delete": 15})})
    world.api("cinder", "DELETE", f"/volumes/{world.ids()['volume']}")
    start = len(world.log())

    world.delete()

    assert world.holds() == {}
    assert world.writes(start) == []


def test_volumes_that_are_held_for_nobody(world):
    world.apply({"reserved": volume(), "limbo": volume()})
    ids = world.ids()
    gone = "11111111-2222-4333-8444-555555555555"
    world.make("attachments", volume_uuid=ids["reserved"], instance_uuid=gone)
    world.act("volumes", ids["limbo"], "os-reset_status", {"status": "detaching"}, by="admin")

    assert "cannot be deleted: it is detaching" in world.delete(code=3).out

    assert world.holds() == {"volumes": 1}
    world.delete("--admin-cloud", world.admin_cloud)
    assert world.holds() == {}


def test_a_volume_in_error_deleting_blocks_until_an_admin_cures_it(world):
    world.apply(network() | {"volume": volume(metadata={"lab_fail_delete": 2})})
    volume_id = world.ids()["volume"]

    ran = world.delete(code=3)

    assert world.holds() == {"volumes": 1}
    assert f"volume {volume_id}" in ran.out
    assert "error_deleting" in ran.out
    assert "--admin-cloud" in ran.out
    assert resets(world) == []
    world.delete("--admin-cloud", world.admin_cloud)
    assert world.holds() == {}
