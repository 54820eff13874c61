"""Servers, their images and key pairs, and what people do to them by hand."""

import json

import pytest
from support.parts import PUBLIC_KEY, attachment, network, port, resource, server, volume

pytestmark = pytest.mark.thorough

OFFLINE = [{"allocate_network": "none"}]


def drift_of(world):
    return json.loads(world.stack("check", "web", "--json").expect(4).out)["drift"]


def save_image(world):
    """The image of a volume-backed server. Its name could pass for a filter of Glance's."""
    root = {"image": "cirros", "volume_size": 1, "boot_index": 0}
    source = server(image=None, networks=OFFLINE, block_device_mapping_v2=[root])
    world.apply({"server": source}, name="source")
    world.act("servers", world.ids("source")["server"], "createImage", {"name": "ubuntu:22.04"})
    world.until(lambda: [each["status"] for each in world.all("snapshots")] == ["available"])
    return "ubuntu:22.04"


def test_what_is_made_from_the_image_of_a_volume_backed_server_is_never_left(world):
    saved_image = save_image(world)

    def template(image):
        return {"server": server(image=image, networks=OFFLINE), "copy": volume(image=saved_image)}

    held = world.holds()
    world.fault("lose_reply", method="POST", path="/volumes$", times=1)
    world.apply(template(saved_image))
    assert (world.fired(), world.holds()["volumes"]) == ([1], 3)
    world.assert_settled(template(saved_image))

    # Nova cannot rebuild it, as it boots from a volume.
    assert world.plan(template("cirros"))["server"]["action"] == "replace"
    world.apply(template("cirros"), "--yes")
    assert world.holds()["volumes"] == 2
    assert "image_update_policy" in world.apply(template(saved_image), "--yes", code=1).text
    world.delete()
    assert world.holds() == held


@pytest.mark.parametrize("moment", ["POST /servers$", "DELETE /servers/"])
def test_a_kill_does_not_leave_the_boot_volume_that_nova_made(world, moment):
    template = {"server": server(image=save_image(world), networks=OFFLINE)}
    held = world.holds()
    if moment.startswith("POST"):
        world.kill_at(*moment.split(), "apply", *world.apply_arguments(template))
    else:
        world.apply(template)
        world.kill_at(*moment.split(), "delete", "web", "--yes")
    world.sleep(10)
    world.delete()
    assert world.holds() == held


def test_a_server_is_resized_before_it_is_rebuilt_from_an_image_that_needs_that(world):
    def template(image, flavor):
        return {"server": server(image=image, flavor=flavor, networks=OFFLINE)}

    world.apply(template("cirros", "m1.tiny"))
    ours, large = world.ids()["server"], world.upload_image(name="large", min_ram=1024)

    world.apply(template("large", "m1.small"), "--yes")
    assert world.flavor_of(ours) == "m1.small"
    assert world.get("servers", ours)["image"]["id"] == large

    # Now the rebuild has to come first. After one, Nova accepts no flavor with a smaller disk.
    lean = {"name": f"lean-{world.project}", "ram": 512, "vcpus": 1, "disk": 20}
    made = world.call("flavors", "POST", body={"flavor": lean}, by="admin")["flavor"]["id"]
    try:
        world.apply(template("cirros", lean["name"]), "--yes")
        assert (world.ids()["server"], world.flavor_of(ours)) == (ours, lean["name"])
        world.assert_settled(template("cirros", lean["name"]))
    finally:
        world.call("flavors", "DELETE", f"/{made}", by="admin")


def test_what_is_added_to_a_server_or_volume_is_reported_and_left(world):
    template = network() | {
        "server": server(depends_on="subnet"),
        "volume": volume(),
        "attachment": attachment(),
        "spare": volume(),
        "port": port(depends_on="subnet"),
    }
    world.apply(template)
    ids = world.ids()
    theirs, their_port = world.make("volumes", size=1), ids["port"]
    world.attach(ids["server"], theirs)
    plug = {"interfaceAttachment": {"port_id": their_port}}
    world.call("servers", "POST", f"/{ids['server']}/os-interface", plug)
    world.set_metadata("servers", ids["server"], backup="nightly")
    world.act("volumes", ids["spare"], "os-extend", {"new_size": 2})
    world.until(lambda: world.get("volumes", ids["spare"])["status"] == "available")

    drift = drift_of(world)

    added = [each for each in drift if each["state"] == "added"]
    assert [each["path"] for each in added] == ["server"] * 3
    assert all(name in str(added) for name in (theirs, their_port, "backup"))
    assert [each["path"] for each in drift if each not in added] == ["spare"]
    start = len(world.log())
    world.apply(template)
    assert world.writes(start) == []
    world.apply(template | {"spare": volume(size=2)})
    assert "spare" not in world.stack("check", "web").expect(4).out


def test_a_security_group_that_is_added_to_a_server_is_drift(world):
    template = network() | {"server": server(depends_on="subnet", security_groups=["default"])}
    world.apply(template)
    (own,) = world.all("ports")
    groups = [*own["security_groups"], world.make("security-groups", name="open")]
    world.change("ports", own["id"], security_groups=groups)
    assert "security_groups" in world.stack("check", "web").expect(4).out
    world.apply(template)
    assert world.get("ports", own["id"])["security_groups"] == own["security_groups"]


def test_objects_of_one_name_are_told_apart_by_kind_and_by_user(world):
    world.become_admin()
    name, other = world.project_id, world.user_id("other")

    def key(**more):
        return resource("OS::Nova::KeyPair", name=name, public_key=PUBLIC_KEY, **more)

    def is_there():
        paths = (f"/os-keypairs/{name}", f"/os-keypairs/{name}?user_id={other}", f"/flavors/{name}")
        return [world.api("nova", "GET", path, ok=False) == 200 for path in paths]

    flavor = resource("OS::Nova::Flavor", flavorid=name, name=name, ram=64, vcpus=1)
    world.apply({"ours": key(), "theirs": key(user=other), "flavor": flavor})
    assert is_there() == [True, True, True]
    world.apply({"theirs": key(user=other), "flavor": flavor}, "--yes")
    assert is_there() == [False, True, True]
    world.apply({"ours": key()}, name="second")
    world.delete()
    assert is_there() == [True, False, False]
    world.delete(name="second")
    assert is_there() == [False, False, False]


def test_what_is_added_to_a_flavor_or_an_aggregate_is_reported(world):
    world.become_admin()
    name, stranger = world.project_id, world.neighbour().project_id
    flavor = resource("OS::Nova::Flavor", ram=64, vcpus=1, is_public=False, extra_specs={"a": "1"})
    aggregate = resource("OS::Nova::HostAggregate", name=name, availability_zone=name)
    template = {"flavor": flavor, "aggregate": aggregate}
    world.apply(template)
    world.assert_settled(template)
    ids = world.ids()
    world.call("flavors", "POST", f"/{ids['flavor']}/os-extra_specs", {"extra_specs": {"b": "2"}})
    world.act("flavors", ids["flavor"], "addTenantAccess", {"tenant": stranger})
    world.act("os-aggregates", ids["aggregate"], "set_metadata", {"metadata": {"ssd": "true"}})
    assert {(each["path"], each["id"], each["state"]) for each in drift_of(world)} == {
        ("flavor", "b", "added"),
        ("flavor", stranger, "added"),
        ("aggregate", "ssd", "added"),
    }
    world.delete()
