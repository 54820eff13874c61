"""What is protected outlives every command and request, until its protection is lifted."""

import pytest
from support.parts import group, hinted, network, resource, server, server_with_volume, volume

pytestmark = pytest.mark.thorough

DATA = {"data": volume()}


def test_a_protected_volume_outlives_all_that_would_destroy_it(world):
    world.apply({"data": hinted(volume(size=2), protect=True)} | network())
    data, start = world.ids()["data"], len(world.log())
    for refused in (
        world.apply(network(), "--yes", code=2),  # Its hint has gone from the template with it.
        world.apply({"data": volume(size=2)}, "--yes", "--replace", "data", code=2),
        world.delete("--force", code=2),
        world.stack("forget", "web").expect(2),
        world.stack("forget", "web", "data").expect(2),
    ):
        assert "stoker stack unprotect web data" in refused.err
    assert world.writes(start) == []
    world.run(world.purge_words("--yes"))
    assert [each["id"] for each in world.all("volumes")] == [data]
    world.stack("unprotect", "web", "data").expect(0)
    world.delete()
    assert world.holds() == {}


@pytest.mark.parametrize(
    ("template", "harmed"),
    [
        (server_with_volume(image="ubuntu"), "server is protected, and would be rebuilt"),
        (server_with_volume(key_name=None, availability_zone="nova"), "would be replaced"),
        (server_with_volume() | network("10.9.0.0/24"), "server is protected and needs it"),
        (network() | {"server": server()}, "server is protected and needs it"),
    ],
)
def test_a_protected_server_keeps_what_it_needs(sim, template, harmed):
    sim.apply(server_with_volume())
    sim.stack("protect", "web", "server").expect(0)
    start = len(sim.log())
    assert harmed in sim.apply(template, "--yes", code=2).err
    assert sim.stack("plan", *sim.apply_arguments(template, "--exit-code")).code == 3
    assert sim.writes(start) == []


def test_a_protected_server_can_still_be_resized(sim):
    sim.apply(server_with_volume())
    sim.stack("protect", "web").expect(0)
    bigger = server_with_volume(flavor="m1.small")
    assert sim.plan(bigger)["server"]["reboots"]
    sim.apply(bigger)
    assert sim.flavor_of(sim.ids()["server"]) == "m1.small"


def test_protection_covers_a_group_but_for_what_is_lifted(sim):
    sim.apply({"disks": group(3, volume())})
    sim.stack("protect", "web", "disks").expect(0)
    shown = sim.stack("unprotect", "web", "disks/2", "--json").json()
    assert (shown["protected"], shown["unprotected"]) == (["disks"], ["disks/2"])
    sim.apply({"disks": group(1, volume())}, "--yes", code=2)
    sim.apply({"disks": group(2, volume())}, "--yes")
    assert sim.holds() == {"volumes": 2}


def test_protection_follows_a_rename(sim):
    sim.apply(DATA)
    sim.stack("protect", "web", "data").expect(0)
    sim.apply({"disk": hinted(volume(), moved_from="data")})
    assert sim.show()["protected"] == ["disk"]
    sim.stack("move", "web", "disk", "disk", "--to", "storage").expect(0)
    sim.delete()
    sim.delete(name="storage", code=2)


def test_a_plan_shows_new_protection_and_deletion_policies(sim):
    sim.apply(DATA)
    change = sim.plan({"data": hinted(volume(deletion_policy="Retain"), protect=True)})["data"]
    assert {each["property"]: each["new"] for each in change["differences"]} == {
        "deletion_policy": "Retain",
        "protect": True,
    }


def test_a_rollback_spares_what_is_protected(sim):
    failing = {"failing": volume(metadata={"lab_fail_create": 99}, depends_on="data")}
    sim.apply(DATA | failing, code=1)
    sim.stack("protect", "web", "data").expect(0)
    data = sim.ids()["data"]
    assert sim.stack("apply", *sim.apply_arguments(DATA | failing, "--rollback", "--yes")).code
    assert sim.get("volumes", data)


def test_the_api_destroys_nothing_that_is_protected(sim, sim_service):
    url = sim_service.create({"data": hinted(volume(), protect=True)})
    sim_service.wait(url)
    empty = {"template": {"heat_template_version": "2018-08-31"}}
    for method, tail, body in (
        ("DELETE", "", None),
        ("DELETE", "/abandon", None),
        ("PUT", "", empty),
    ):
        assert "protected" in sim_service.heat(method, url + tail, body, 409)["error"]["message"]
    sim.sleep(30)
    assert sim.holds() == {"volumes": 1}


def test_force_spares_what_another_stack_protects(sim):
    sim.apply(network(), name="base")
    sim.apply(
        {"db": hinted(server(networks=[{"network": sim.ids("base")["network"]}]), protect=True)}
    )
    assert "protected in stack 'web'" in sim.delete("--force", name="base", code=3).text
    assert sim.holds()["servers"] == sim.holds()["ports"] == 1


@pytest.mark.parametrize(
    ("actions", "changed", "code"),
    [
        ("replace", {"name": "other"}, 0),
        ("update", {"name": "other"}, 2),
        (["update", "replace"], {"value_specs": {"mtu": 1400}, "name": "other"}, 2),
    ],
)
def test_restricted_actions_are_honoured(sim, actions, changed, code):
    environment = sim.folder / "environment.yaml"
    environment.write_text(
        f"resource_registry: {{resources: {{'n*': {{restricted_actions: {actions}}}}}}}"
    )
    sim.apply({"net": resource("OS::Neutron::Net", name="first")}, "-e", environment)
    sim.apply({"net": resource("OS::Neutron::Net", **changed)}, "-e", environment, "-y", code=code)
    assert sim.all("networks")[0]["name"] == ("first" if code else "other")


def test_a_mistyped_path_protects_nothing(sim):
    sim.apply(DATA)
    assert "did you mean 'data'" in sim.stack("protect", "web", "date").expect(2).err
    assert sim.show()["protected"] == []
