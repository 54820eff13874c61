"""The hint `import`, and dropping `external_id`."""

import pytest
from support.heats import heat_of
from support.parts import attachment, hinted, network, resource, server, volume

FAILING = {"failing": volume(metadata={"lab_fail_create": 99}, depends_on="data")}


def imported(object_id, **properties):
    return {"data": hinted(volume(**properties), **{"import": object_id})}


def volumes(world):
    return [each["id"] for each in world.all("volumes")]


def test_an_import_shows_its_differences_and_then_the_object_is_ours(world):
    own = world.make("volumes", name="old", size=1, metadata={"backup": "daily"})
    template = imported(own, name="new", size=2)
    change = world.plan(template)["data"]
    assert (change["action"], change["id"]) == ("import", own)
    assert {each["property"] for each in change["differences"]} == {"name", "size"}

    world.apply(template)

    (found,) = world.all("volumes")
    assert (found["id"], found["name"], found["size"]) == (own, "new", 2)
    assert found["metadata"]["backup"] == "daily" and "stoker_marker" in found["metadata"]
    assert world.plan(template) == world.plan({"data": volume(name="new", size=2)}) == {}
    world.delete()
    assert world.holds() == {}


@pytest.mark.thorough
def test_a_server_is_imported_with_the_port_that_nova_has_made(world):
    world.apply(network())
    own = world.boot(uuid=world.ids()["network"])
    ports, template = (
        world.all("ports"),
        network() | {"server": hinted(server(), **{"import": own})},
    )
    assert {c["action"] for c in world.plan(template).values()} == {"import"}
    world.apply(template)
    assert [p["id"] for p in world.all("ports")] == [p["id"] for p in ports]
    assert world.get("servers", own)["name"] == "strangers"
    world.assert_settled(template)
    world.delete()
    assert world.holds() == {}


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("replaced", "it would be replaced"),
        ("another stack's", "it belongs to stack 'other'"),
        ("another state's", "another state"),
        ("Heat's", "it belongs to Heat's stack"),
        ("another project's", "no volume"),
        ("twice", "this stack has it at"),
    ],
)
def test_an_import_is_refused_with_nothing_changed(sim, case, message):
    if case == "Heat's":
        own = heat_of(sim).create({"data": volume()}, name="old")["data"]
    elif case.startswith("another st"):
        state = sim.folder / "other.db" if "state" in case else None
        sim.stack("apply", *sim.apply_arguments({"v": volume()}, name="other"), state=state).expect(
            0
        )
        (own,) = volumes(sim)
    else:
        own = sim.make("volumes", "other" if "project" in case else "user", size=1)
    template = imported(own, **{"image": "cirros"} if case == "replaced" else {})
    template |= {"twin": template["data"]} if case == "twice" else {}
    start = len(sim.log())
    assert message in " ".join(sim.apply(template, "--yes", code=2).err.split())
    assert sim.writes(start) == []
    assert "web" not in [each["name"] for each in sim.stack("list", "--json").json()]


def test_dropping_external_id_takes_the_object_over(world):
    own = world.make("volumes", name="data", size=1)
    external = {"data": resource("OS::Cinder::Volume", external_id=own)}
    assert world.plan(external)["data"]["action"] == "read"
    world.apply(external)
    assert [c["action"] for c in world.plan({"data": volume()}).values()] == ["import"]
    world.apply({"data": volume()})
    assert volumes(world) == [own]
    world.assert_settled({"data": volume()})
    world.delete()
    assert world.holds() == {}


@pytest.mark.parametrize("is_first", [True, False])
def test_a_rollback_lets_an_imported_object_go_and_does_not_delete_it(sim, is_first):
    own = sim.make("volumes", size=1)
    if not is_first:
        sim.apply(network())
    sim.apply(network() | imported(own) | FAILING, "--rollback", "--yes", code=1)
    assert volumes(sim) == [own]
    sim.delete()
    assert volumes(sim) == [own] and sim.get("volumes", own)["metadata"] == {}


def test_an_import_that_is_killed_is_finished_by_the_same_command(sim):
    own = sim.make("volumes", size=1)
    template = (
        imported(own, size=2) | network() | {"server": server(), "join": attachment(volume="data")}
    )
    sim.kill_at("POST", "/networks$", "apply", *sim.apply_arguments(template))
    sim.apply(template)
    assert volumes(sim) == [own] and sim.get("volumes", own)["size"] == 2
    sim.assert_settled(template)


def test_an_object_that_could_not_be_unmarked_keeps_its_marker_when_it_is_imported_again(sim):
    sim.apply({"data": volume()})
    own = sim.ids()["data"]
    sim.fault("reject", method="DELETE", status=403)
    sim.stack("forget", "web", "data", "--yes").expect(1)
    sim.heal()
    sim.apply(imported(own))
    assert "stoker_marker" in sim.get("volumes", own)["metadata"]


def test_a_saved_plan_imports_what_it_showed(sim):
    own, file = sim.make("volumes", size=1), sim.folder / "plan"
    sim.stack("plan", *sim.apply_arguments(imported(own), "--out", file)).expect(0)
    sim.stack("apply", "web", "--plan", file).expect(0)
    assert sim.ids() == {"data": own}


def test_the_api_imports_too(sim, sim_service):
    own = sim.make("volumes", size=1)
    url = sim_service.create(imported(own, size=2))
    sim_service.wait(url)
    assert volumes(sim) == [own] and sim.get("volumes", own)["size"] == 2
    sim_service.delete(url)
    assert sim.holds() == {}
