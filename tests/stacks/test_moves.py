"""Renaming and moving resources keeps their objects, and writes nothing but markers."""

import json

import pytest
from support.parts import (
    attachment,
    attr,
    group,
    hinted,
    network,
    port,
    ref,
    resource,
    server,
    server_with_volume,
    volume,
)

pytestmark = pytest.mark.thorough


def renamed(resources, old, new, **hints):
    """The resources with one under a new name, and each reference following it."""
    text = json.dumps(resources).replace(json.dumps(ref(old)), json.dumps(ref(new)))
    changed = json.loads(text)
    definition = changed.pop(old)
    return changed | {new: hinted(definition, **hints) if hints else definition}


def nested(world, resources, name="inner.yaml", **sections):
    return world.template(resources, name, **sections).name


def test_a_rename_keeps_every_object_and_writes_nothing(world):
    before = server_with_volume() | {"secret": resource("OS::Heat::RandomString")}
    world.apply(before)
    ids, start, after = world.ids(), len(world.log()), before
    for old in ("network", "server", "volume", "secret"):
        after = renamed(after, old, f"new_{old}", moved_from=old)
    assert {path: each["action"] for path, each in world.plan(after).items()} == {
        f"new_{old}": "move" for old in ("network", "server", "volume", "secret")
    }
    world.apply(after)
    assert world.writes(start) == []
    assert {path.removeprefix("new_"): each for path, each in world.ids().items()} == ids
    world.assert_settled(after)
    world.delete()
    assert world.holds() == {}


def test_a_hint_is_ignored_where_the_old_path_never_was(sim):
    template = {"data": hinted(volume(), moved_from="never")}
    sim.apply(template)
    sim.assert_settled(template)
    assert "stoker" not in sim.all("volumes")[0]["metadata"]


def test_a_resource_moves_into_a_nested_template_and_out_again(sim):
    sim.apply({"data": volume()})
    data, start = sim.ids()["data"], len(sim.log())
    inside = {"db": resource(nested(sim, {"disk": hinted(volume(), moved_from="data")}))}
    sim.apply(inside)
    assert sim.ids() == {"db/disk": data}
    sim.assert_settled(inside)
    sim.apply({"again": hinted(volume(), moved_from="db/disk")})
    assert (sim.ids(), sim.writes(start)) == ({"again": data}, [])


def test_a_resource_becomes_the_first_member_of_a_group(sim):
    sim.apply({"data": volume()})
    data = sim.ids()["data"]
    grouped = {"disks": group(2, hinted(volume(), moved_from="/data"))}
    sim.apply(grouped)
    assert sim.ids()["disks/0"] == data and sim.holds() == {"volumes": 2}
    sim.assert_settled(grouped)


def test_a_renamed_group_keeps_its_members(sim):
    sim.apply({"disks": group(2, volume())})
    ids, start = sim.ids(), len(sim.log())
    refused = sim.apply({"data": group(2, volume())}, "--yes", code=2).err
    assert refused.count("add this to data: metadata: {stoker: {moved_from: disks}}") == 1
    sim.apply({"data": hinted(group(2, volume()), moved_from="disks")})
    assert (list(sim.ids().values()), sim.writes(start)) == (list(ids.values()), [])


def test_the_old_name_can_be_used_for_something_new(sim):
    sim.apply({"data": volume()})
    first, moved = sim.ids()["data"], {"archive": hinted(volume(), moved_from="data")}
    sim.apply(moved)
    sim.apply(both := moved | {"data": volume()})
    assert sim.ids()["archive"] == first
    assert len({each["name"] for each in sim.all("volumes")}) == 2
    sim.assert_settled(both)


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ({"data": volume(), "new": hinted(volume(), moved_from="data")}, "still has"),
        ({"new": hinted(resource("OS::Neutron::Net"), moved_from="data")}, "OS::Cinder::Volume"),
        ({n: hinted(volume(), moved_from="data") for n in "ab"}, "also moved from data"),
        ({"new": hinted(volume(), moved_form="data")}, "did you mean 'moved_from'"),
    ],
)
def test_a_hint_that_cannot_be_meant_is_refused(sim, template, words):
    sim.apply({"data": volume()})
    ids, start = sim.ids(), len(sim.log())
    assert words in sim.apply(template, "--yes", code=2).err
    assert (sim.ids(), sim.writes(start)) == (ids, [])


def test_the_advice_on_a_likely_rename_works_for_a_group_that_is_half_deleted(sim):
    sim.apply({"old": group(1, volume(metadata={"lab_fail_delete": 99}))})
    assert sim.stack("delete", "web", "--yes").code
    assert "--replace old" in sim.apply({"new": group(1, volume())}, "--yes", code=2).err
    ran = sim.stack("apply", *sim.apply_arguments({"new": group(1, volume())}, "--replace", "old"))
    assert "pass --yes" in ran.err


def test_a_likely_rename_is_refused_with_both_ways_on(world):
    world.apply({"data": volume()})
    data = world.ids()["data"]
    refused = world.apply({"date": volume()}, "--yes", code=2)
    assert "moved_from: data" in refused.err and "--replace data" in refused.err
    assert world.ids() == {"data": data}
    world.apply({"date": volume()}, "--yes", "--replace", "data")
    assert [each["id"] for each in world.all("volumes")] == [world.ids()["date"]] != [data]


def test_a_rollback_takes_a_move_back(sim):
    sim.apply({"data": volume()})
    ids, failing = sim.ids(), volume(metadata={"lab_fail_create": 99})
    moved = {"disk": hinted(volume(), moved_from="data"), "failing": failing}
    sim.apply(moved, "--rollback", "--yes", code=1)
    assert (sim.ids(), sim.holds()) == (ids, {"volumes": 1})


def test_an_earlier_revision_gets_its_objects_back_under_their_old_paths(sim):
    sim.apply({"data": volume()})
    ids, start = sim.ids(), len(sim.log())
    sim.apply({"disk": hinted(volume(), moved_from="data")})
    sim.stack("apply", "web", "--revision", 1).expect(0)
    assert (sim.ids(), sim.writes(start)) == (ids, [])


def test_a_hint_works_through_the_api(sim, sim_service):
    url = sim_service.create({"data": volume()})
    sim_service.wait(url)
    data = sim.ids()["data"]
    resources = {"disk": hinted(volume(), moved_from="data")}
    template = {"heat_template_version": "2018-08-31", "resources": resources}
    sim_service.heat("PUT", url, {"template": template}, 202)
    sim_service.wait(url, "UPDATE_COMPLETE")
    assert sim.ids() == {"disk": data}


def test_a_signal_url_outlives_a_rename(sim, sim_service):
    def apply(name, handle):
        outputs = {"url": {"value": attr(name, "endpoint")}}
        sim.apply(sim.template({name: handle}, outputs=outputs), "--signal-url", sim_service.url)
        return sim.stack("output", "web", "url").out.strip()

    handle = resource("OS::Heat::WaitConditionHandle")
    url = apply("handle", handle)
    assert apply("done", hinted(handle, moved_from="handle")) == url
    sim_service.send("POST", url, {"status": "SUCCESS"}, by=None).expect(200)


def test_the_command_moves_within_a_stack(sim):
    before = network() | {"server": server()}
    sim.apply(before)
    ids, start = sim.ids(), len(sim.log())
    for _ in range(2):  # It can be repeated, as after a kill.
        sim.stack("move", "web", "server", "db").expect(0)
    sim.apply(after := renamed(before, "server", "db"))
    assert (sim.ids()["db"], sim.writes(start)) == (ids["server"], [])
    sim.assert_settled(after)


def test_the_command_moves_to_another_stack(world):
    world.apply(network() | {"data": volume(), "port": port()})
    data, name = world.ids()["data"], world.all("volumes")[0]["name"]
    moved = world.stack("move", "web", "data", "disk", "--to", "storage", "--json").json()
    assert [(each["path"], each["id"]) for each in moved["resources"]] == [("disk", data)]
    assert world.plan({"disk": volume()}, name="storage") == {}
    assert world.plan(network() | {"port": port()}) == {}
    world.delete()
    assert [(each["id"], each["name"]) for each in world.all("volumes")] == [(data, name)]
    world.apply({"disk": volume()}, name="storage")
    world.delete(name="storage")
    assert world.holds() == {}


def test_a_move_that_is_killed_at_its_marker_loses_nothing(sim):
    sim.apply({"data": volume()})
    data, words = sim.ids()["data"], ("web", "data", "data", "--to", "storage")
    sim.kill_at("P.*", "/volumes/", "move", *words)
    sim.stack("move", *words).expect(0)
    sim.delete()
    assert sim.ids("storage") == {"data": data}
    sim.delete(name="storage")
    assert sim.holds() == {}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("date", "disk"), "did you mean 'data'"),
        (("data", "other"), "already has"),
        (("data", "../x"), "not a resource's path"),
        (("data", "data"), "the same"),
        (("data", "data", "--to", "no good"), "cannot be a stack's name"),
    ],
)
def test_a_bad_move_changes_nothing(sim, words, cause):
    sim.apply({"data": volume(), "other": volume()})
    ids = sim.ids()
    assert cause in sim.stack("move", "web", *words).expect(2).err
    assert sim.ids() == ids and len(sim.stack("list", "--json").json()) == 1


def test_a_forgotten_resource_stays_without_its_marker(world):
    world.apply(network() | {"data": volume()})
    world.stack("forget", "web", "data").expect(0)
    assert world.plan(network()) == {}
    world.delete()
    assert [each["metadata"] for each in world.all("volumes")] == [{}]


def test_a_volume_that_is_forgotten_while_attached_is_only_detached_by_the_delete(sim):
    sim.apply(network() | {"server": server(), "volume": volume(), "attachment": attachment()})
    sim.stack("forget", "web", "volume").expect(0)
    sim.delete()
    assert sim.holds() == {"volumes": 1}


def test_an_old_hint_does_not_stop_a_rollback_from_a_template_that_used_its_path_again(sim):
    kept = volume(deletion_policy="Retain")
    sim.apply({"data": hinted(kept, moved_from="disk")})
    ids, failing = sim.ids(), volume(metadata={"lab_fail_create": 99}, depends_on="disk")
    sim.apply({"disk": volume(), "failing": failing}, "--rollback", "--yes", code=1)
    assert (sim.show()["status"], sim.ids()) == ("ROLLBACK_COMPLETE", ids)
