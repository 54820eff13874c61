"""`deletion_policy: Snapshot`, and `external_id`."""

import contextlib

import pytest
from support.chaos import after_writes
from support.parts import attachment, attr, network, port, ref, resource, server, volume
from support.worlds import Survived

pytestmark = pytest.mark.thorough


def images(world):
    listed = world.api("glance", "GET", "/images")["images"]
    return [image for image in listed if image.get("owner") == world.project_id]


def test_a_server_leaves_one_image_without_a_marker(sim):
    sim.apply(network() | {"server": server(name="precious", deletion_policy="Snapshot")})
    assert "a server image of it will stay" in sim.stack("delete", "web", "--dry-run").out
    sim.fault("lose_reply", service="nova", method="POST", body="createImage", times=1)
    report = sim.delete().out
    (image,) = images(sim)
    assert (image["name"], image["status"], sim.fired(), sim.holds()) == (
        "precious",
        "active",
        [1],
        {},
    )
    assert image["id"] in report
    assert not [key for key in image if "stoker" in key]


def test_a_server_whose_disk_is_never_uploaded_stays_until_that_is_forced(world):
    # The lab's hypervisors upload nothing, whatever their servers' metadata says.
    failing = server(deletion_policy="Snapshot", metadata={"lab_fail_upload": 99})
    world.apply(network() | {"server": failing})
    world.fault("lose_reply", service="nova", method="POST", body="createImage", times=1)
    assert "uploaded nothing" in world.delete(code=3).out
    assert (world.holds()["servers"], images(world), world.fired()) == (1, [], [1])
    world.delete("--force")
    assert (world.holds(), images(world)) == ({}, [])


def precious(**more):
    return network() | {
        "server": server(),
        "volume": volume(deletion_policy="Snapshot", **more),
        "attachment": attachment(),
    }


@pytest.mark.parametrize("action", ["drop", "reject", "swallow", "lose_reply"])
def test_a_volume_leaves_one_backup_whatever_the_answer(world, action):
    world.apply(precious())
    source = world.ids()["volume"]
    world.fault(action, method="POST", path="/backups$", times=1)
    world.delete()
    (backup,) = world.all("backups")
    assert (backup["volume_id"], backup["status"], backup["description"]) == (
        source,
        "available",
        "",
    )
    assert (world.fired(), world.holds()) == ([1], {})


@pytest.mark.parametrize("writes", range(1, 9))
def test_a_kill_at_any_write_of_the_delete_leaves_one_backup(sim, writes):
    sim.apply(precious())
    with contextlib.suppress(Survived):
        sim.kill(after_writes(sim, writes), sim.words("delete", ["web", "--yes"]))
    sim.delete()
    assert sim.census() == {"backups": 1}


def test_a_volume_that_cannot_be_backed_up_stays_until_that_is_forced(world):
    world.apply({"volume": volume(deletion_policy="Snapshot", metadata={"lab_fail_backup": 99})})
    assert "the backup failed" in world.delete(code=3).out
    assert (world.holds(), world.all("backups")) == ({"volumes": 1}, [])
    assert "delete it even if that fails" in world.delete("--force").err
    assert (world.holds(), world.all("backups")) == ({}, [])


def test_a_replaced_volume_is_backed_up_and_can_be_restored(sim):
    sim.apply(precious(size=3))
    sim.cloud.cinder.zones.append("other")
    change = sim.plan(precious(availability_zone="other"))["volume"]
    assert (change["action"], change["loses_data"]) == ("replace", False)
    sim.apply(precious(availability_zone="other"), "--yes")
    (backup,) = sim.all("backups")

    sim.fault("lose_reply", method="POST", path="/volumes$", times=1)
    sim.fault("delay", method="GET", path="/volumes", seconds=2)  # By then the restore has begun.
    sim.apply({"copy": resource("OS::Cinder::Volume", backup_id=backup["id"])}, name="restored")
    assert sim.get("volumes", sim.ids("restored")["copy"])["size"] == 3
    sim.delete(name="restored")
    assert len(sim.all("volumes")) == 1


def test_an_external_resource_is_read_and_never_touched(world):
    theirs = world.make("networks", name="theirs")
    resources = {
        "network": resource("OS::Neutron::Net", external_id=theirs, name="ignored"),
        "port": port(),
    }
    path = world.template(
        resources, outputs={"it": {"value": [ref("network"), attr("network", "name")]}}
    )
    assert world.apply(path, "--json").json()["outputs"] == {"it": [theirs, "theirs"]}
    assert world.ids()["network"] == theirs
    world.assert_settled(path)
    world.delete()
    assert (world.holds(), world.get("networks", theirs)["name"]) == ({"networks": 1}, "theirs")
    world.destroy("networks", theirs)
    assert f"the cloud has no network '{theirs}'" in world.apply(path, code=2).err


def test_a_resource_that_becomes_external_is_let_go_with_its_parts(sim):
    sim.apply({"group": resource("OS::Neutron::SecurityGroup", rules=[{"protocol": "icmp"}])})
    own = sim.ids()["group"]
    sim.apply({"group": resource("OS::Neutron::SecurityGroup", external_id=own)})
    sim.delete()
    kept = sim.get("security-groups", own)
    assert (kept["description"], len(kept["security_group_rules"])) == ("", 3)
