"""Saved plans, history, partial applies and ignored changes: working on a stack as a team."""

import json

import pytest
from support.parts import attr, hinted, network, port, resource, server, value, volume

pytestmark = pytest.mark.thorough

DATA = {"data": volume()}
SECRET = "s3cret-of-the-shop"


def save_plan(world, template, *more, **parameters):
    file = world.folder / "plan.json"
    world.stack("plan", *world.apply_arguments(template, "--out", file, *more, **parameters))
    return file


def with_secret(world, script="start"):
    text = {"str_replace": {"template": f"#!/bin/sh\nlogin PW\n{script}\n", "params": {}}}
    text["str_replace"]["params"] = {"PW": {"get_param": "password"}}
    return world.template(
        network() | {"server": server(user_data=text, user_data_format="RAW")},
        parameters={"password": {"type": "string", "hidden": True}},
        outputs={"password": {"value": {"get_param": "password"}}},
    )


def test_a_saved_plan_is_applied_without_a_question_and_only_once(world):
    world.apply(DATA | network())
    file = save_plan(world, network())
    (world.folder / "template.yaml").unlink()
    world.stack("apply", "web", "--plan", file).expect(0)
    assert "volumes" not in world.holds()
    assert "already" in world.stack("apply", "web", "--plan", file).expect(2).err


def test_a_saved_plan_is_refused_when_the_stack_or_the_cloud_has_moved_on(sim):
    sim.apply(DATA | network())
    file = save_plan(sim, DATA | network() | {"port": port()})
    sim.destroy("volumes", sim.ids()["data"])
    start = len(sim.log())
    assert "create data" in sim.stack("apply", "web", "--plan", file).expect(2).err
    assert sim.writes(start) == []
    file = save_plan(sim, network())
    sim.apply(network() | {"port": port()}, "--yes")
    assert "out of date" in sim.stack("apply", "web", "--plan", file).expect(2).err


def test_a_saved_plan_outlives_changes_that_do_not_matter(sim):
    sim.apply(DATA)
    file = save_plan(sim, DATA | network())
    sim.make("networks", name="unrelated")
    sim.apply(DATA)
    sim.stack("apply", "web", "--plan", file).expect(0)


def test_a_saved_plan_is_carried_on_after_a_kill(sim):
    file = save_plan(sim, DATA | network())
    sim.kill_at("POST", "/networks", "apply", "web", "--plan", file)
    sim.stack("apply", "web", "--plan", file).expect(0)
    assert sim.holds() == {"volumes": 1, "networks": 1, "subnets": 1}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[:40], "not a plan"),
        (lambda text: text.replace('"create"', '"keep"'), "edited"),
        (lambda text: text.replace("sealed:", "sealed:AAAA"), "damaged"),
    ],
)
def test_a_spoilt_plan_is_refused(sim, spoil, cause):
    file = save_plan(sim, DATA)
    file.write_text(spoil(file.read_text()))
    assert cause in sim.stack("apply", "web", "--plan", file).expect(2).err
    assert sim.holds() == {}


def test_secrets_stay_out_of_plans_history_and_json(sim):
    first = sim.apply(with_secret(sim), "--json", password=SECRET)
    file = save_plan(sim, with_secret(sim, "restart"), password=SECRET)
    (change,) = [
        c for c in json.loads(file.read_text())["plan"]["changes"] if c["path"] == "server"
    ]
    assert change["differences"][0]["diff"][-3:] == [" login ******", "-start", "+restart"]
    sim.stack("apply", "web", "--plan", file).expect(0)
    texts = [first.text, file.read_text()] + [
        sim.stack(*words).expect(0).text
        for words in (
            ("show", "web", "--json"),
            ("template", "web", "--json"),
            ("diff", "web", 1, 2),
        )
    ]
    assert not [text for text in texts if SECRET in text]
    assert SECRET.encode() not in sim.state.read_bytes()
    assert (
        sim.stack("show", "web", "--json", "--show-secrets").json()["outputs"]["password"] == SECRET
    )
    assert sim.stack("output", "web", "password").out.strip() == SECRET


def test_a_plan_has_an_exit_code_and_markdown(sim):
    def plan(template, *more):
        return sim.stack("plan", *sim.apply_arguments(template, "--exit-code", *more))

    sim.apply(DATA)
    plan(DATA).expect(0)
    plan(sim.template(DATA, outputs={"size": {"value": attr("data", "size")}})).expect(4)
    text = plan({"data": volume(name="```\n# mine")}, "--format", "markdown").expect(4).out
    assert "**Plan: 1 to update.**" in text and "\n# mine" not in text and "````diff" in text


def test_history_says_who_did_what_and_an_earlier_revision_can_be_applied(world):
    first = world.template(network(), "first.yaml")
    world.apply(first)
    world.apply(first)
    world.apply(network() | {"failing": volume(metadata={"lab_fail_create": 99})}, code=1)
    world.stack("apply", "web", "--revision", 1, "--yes").expect(0)
    revisions = world.stack("history", "web", "--json").json()
    assert [(each["revision"], each["status"], each["summary"]) for each in revisions] == [
        (1, "CREATE_COMPLETE", "create network, subnet"),
        (2, "UPDATE_FAILED", "create failing"),
        (3, "UPDATE_COMPLETE", "delete failing"),
    ]
    assert all(world.project in each["user"] for each in revisions)
    assert world.stack("template", "web", "--revision", 1).out == first.read_text()
    assert "+  failing:" in world.stack("diff", "web", 1, 2).expect(0).out
    assert "it has 1 to 3" in world.stack("diff", "web", 1, 9).expect(2).err
    assert world.holds() == {"networks": 1, "subnets": 1}


def test_a_partial_apply_takes_what_it_needs_and_says_so(sim):
    template = DATA | network() | {"port": port()}
    sim.apply(template, "--only", "port")
    assert sim.holds() == {"networks": 1, "subnets": 1, "ports": 1} and sim.show()["partial"]
    sim.apply(DATA, "--except", "network", "--except", "subnet", "--except", "port")
    assert sim.holds() == {"networks": 1, "subnets": 1, "ports": 1, "volumes": 1}
    assert "left out" in sim.apply(DATA, "--only", "network", "--yes", code=2).err
    sim.apply(template)
    assert not sim.show()["partial"]


def test_a_replacement_that_is_killed_and_repeated_replaces_once(sim):
    template = network() | {"server": server()}
    sim.apply(template)
    old, words = sim.ids(), sim.apply_arguments(template, "--replace", "server", "--yes")
    start = len(sim.log())
    sim.kill_at("DELETE", "/servers/", "apply", *words)
    sim.stack("apply", *words).expect(0)
    assert [each["id"] for each in sim.all("servers")] == [sim.ids()["server"]] != [old["server"]]
    assert sum(m == "POST" and path.endswith("/servers") for m, path in sim.writes(start)) == 1


def test_a_parameter_comes_from_another_stacks_output_and_stays_secret(sim):
    made = {"secret": resource("OS::Heat::RandomString")}
    sim.apply(sim.template(made, outputs={"key": {"value": attr("secret", "value")}}), name="base")
    key = sim.stack("output", "base", "key").out.strip()
    user = sim.template(
        {"data": volume(metadata={"key": {"get_param": "key"}}), "echo": value(1)},
        parameters={"key": {"type": "string"}},
        outputs={"key": {"value": {"get_param": "key"}}},
    )
    assert key not in sim.apply(user, "--parameter-from", "key=base:key", "--json").text
    assert sim.all("volumes")[0]["metadata"]["key"] == key
    assert "it has key" in sim.apply(user, "--parameter-from", "key=base:kee", code=2).err


def open_port_22(world, group):
    rule = {"direction": "ingress", "protocol": "tcp", "port_range_min": 22, "port_range_max": 22}
    return world.make("security-group-rules", security_group_id=group, **rule)


def test_ignored_changes_are_neither_drift_nor_repaired(world):
    def template(name):
        return {
            "net": hinted(resource("OS::Neutron::Net", name=name), ignore_changes=["name"]),
            "group": hinted(resource("OS::Neutron::SecurityGroup"), ignore_changes=["rules"]),
        }

    world.apply(template("first"))
    world.change("networks", world.ids()["net"], name="by hand")
    open_port_22(world, world.ids()["group"])
    world.assert_settled(template("first"), "--prune")
    world.assert_settled(template("second"))
    mistyped = {"net": hinted(resource("OS::Neutron::Net"), ignore_changes=["nam"])}
    assert "did you mean 'name'" in world.apply(mistyped, code=2).err
