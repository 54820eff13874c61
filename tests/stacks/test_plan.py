"""`stack plan`, `stack check` and `stack graph`."""

import json
import re

import pytest
from support.parts import (
    address,
    attr,
    group,
    network,
    port,
    ref,
    resource,
    routed_network,
    server,
    value,
    volume,
)


def differences(change):
    return {each["property"]: (each["old"], each["new"]) for each in change["differences"]}


@pytest.mark.thorough
def test_a_plan_shows_each_sort_of_change_and_apply_does_just_that(world):
    before = network() | {
        "server": server(name="old"),
        "data": volume(),
        "spare": volume(),
        "fixed": port(),
    }
    assert {change["action"] for change in world.plan(before).values()} == {"create"}
    assert (world.holds(), world.state.exists()) == ({}, False)
    world.apply(before)
    ids = world.ids()
    world.change("networks", ids["network"], admin_state_up=False)
    after = network() | {
        "server": server(name="new", flavor="m1.small"),
        "data": volume(image="cirros"),
        "fixed": port(),
        "extra": port(),
    }

    start = len(world.log())
    plan, text = world.plan(after), world.stack("plan", *world.apply_arguments(after)).expect(0).out
    assert world.writes(start) == []
    assert {path: (c["action"], c["loses_data"], c["drift"]) for path, c in plan.items()} == {
        "data": ("replace", True, False),
        "extra": ("create", False, False),
        "network": ("update", False, True),
        "server": ("update", False, False),
        "spare": ("delete", True, False),
    }
    assert differences(plan["server"]) == {
        "name": ("old", "new"),
        "flavor": ("m1.tiny", "m1.small"),
    }
    assert 'flavor: "m1.tiny" -> "m1.small"' in text
    assert 'image: (none) -> "cirros"  (forces replacement)' in text
    assert "admin_state_up: false -> true  (drift)" in text
    assert re.search(r"replace +data .*its data will be lost", text)

    assert text in world.apply(after, "--yes").err
    assert {path for path, old in ids.items() if world.ids().get(path) != old} == {"data", "spare"}
    world.assert_settled(after)
    world.delete()


def test_check_reports_drift_and_changes_nothing(world):
    resources = routed_network() | {
        "port": port(name="mine"),
        "address": address(),
        "volume": volume(),
    }
    world.apply(resources)
    assert "no drift" in world.stack("check", "web").expect(0).out
    ids = world.ids()
    world.change("ports", ids["port"], name="theirs")
    world.destroy("volumes", ids["volume"])

    start = len(world.log())
    assert 'name: is "theirs", should be "mine"' in world.stack("check", "web").expect(4).out
    found = json.loads(world.stack("check", "web", "--json").expect(4).out)["drift"]
    assert [(each["path"], each["state"], each["differences"]) for each in found] == [
        ("port", "changed", [{"property": "name", "expected": "mine", "actual": "theirs"}]),
        ("volume", "gone", []),
    ]
    assert (world.writes(start), world.ids()) == ([], ids)
    world.apply(resources, "--yes")
    world.stack("check", "web").expect(0)
    world.delete()


def test_neither_check_nor_plan_guesses_when_the_cloud_does_not_answer(sim):
    sim.apply(network())
    sim.fault("reject", status=404)
    assert "timed out" in sim.stack("check", "web").expect(1).err
    assert "timed out" in sim.stack("plan", *sim.apply_arguments(network())).expect(1).err


def test_apply_erases_no_more_than_its_plan_showed(sim):
    resources = network() | {"server": server()}
    sim.apply(resources)
    ubuntu = sim.api("glance", "GET", "/images?name=ubuntu")["images"][0]["id"]
    own = sim.ids()["server"]
    sim.fault("delay", method="PUT", path="/networks/", seconds=20)
    sim.later(5, lambda: sim.act("servers", own, "rebuild", {"imageRef": ubuntu}))
    ran = sim.apply(
        resources | {"network": resource("OS::Neutron::Net", name="renamed")}, "--yes", code=1
    )
    assert "not foreseen" in ran.out
    assert sim.get("servers", own)["image"]["id"] == ubuntu


def test_what_the_cloud_lacks_is_all_told_before_anything_is_made(world):
    parameters = {
        "net": {"type": "string", "constraints": [{"custom_constraint": "neutron.network"}]}
    }
    resources = network() | {"server": server(image="ciros", flavor="m1.tin", key_name="nokey")}
    told = world.apply(world.template(resources, parameters=parameters), code=2, net="nonet").err
    for expected in (
        "'ciros' (did you mean 'cirros'?)",
        "'m1.tin' (did you mean",
        "'nokey'",
        "'nonet'",
    ):
        assert re.search(r"template\.yaml:\d+: .*" + re.escape(expected), told)
    assert world.writes() == []


def test_no_secret_shows_whether_old_new_short_derived_or_generated(sim):
    hidden = {"get_param": "secret"}
    resources = {
        "password": resource("OS::Heat::RandomString"),
        "key": resource("OS::Nova::KeyPair", name="key", save_private_key=True),
        "volume": volume(
            name=hidden, description={"digest": ["md5", hidden]}, metadata={"p": ref("password")}
        ),
        "pin": volume(name={"list_join": ["", ["pin-", {"get_param": "pin"}]]}),
        "copy": value([hidden, ref("password")]),
    }
    parameters = {name: {"type": "string", "hidden": True} for name in ("secret", "pin")}
    outputs = {"password": {"value": ref("password")}, "key": {"value": attr("key", "private_key")}}
    path = sim.template(resources, parameters=parameters, outputs=outputs)
    told = [sim.apply(path, secret="hunter2", pin="zq").text]
    first = sim.get("volumes", sim.ids()["volume"])
    sim.change("volumes", first["id"], name="tampered", metadata={})
    arguments = sim.apply_arguments(path, secret="swordfish", pin="xj")
    told += [sim.stack("check", "web", *more).expect(4).text for more in ([], ["--json"])]
    told += [sim.stack("plan", *arguments, *more).expect(0).text for more in ([], ["--json"])]
    told += [sim.stack("apply", *arguments).expect(0).text, sim.stack("show", "web").text]
    second, password = (
        sim.get("volumes", first["id"]),
        sim.stack("output", "web", "password").out.strip(),
    )
    key = sim.stack("output", "web", "key").out.splitlines()[1]
    told += [sim.delete().text, sim.stack("events", "web", "--json").text]

    assert (second["name"], second["metadata"]["p"], len(password)) == ("swordfish", password, 32)
    for secret in (
        "hunter2",
        "swordfish",
        "pin-zq",
        "pin-xj",
        password,
        key,
        first["description"],
        second["description"],
    ):
        assert secret not in "".join(told)


def test_a_generated_value_lasts_until_it_is_changed_and_comes_back_with_a_rollback(sim):
    def apply(*more, code=0, fail=False, **properties):
        resources = {
            "password": resource("OS::Heat::RandomString", **properties),
            "user": resource("OS::Heat::TestResource", value=ref("password"), fail=fail),
        }
        sim.apply(
            sim.template(resources, outputs={"it": {"value": ref("password")}}), *more, code=code
        )
        return sim.show()["outputs"]["it"]

    first = apply()
    assert apply() == first
    assert apply("--rollback", code=1, fail=True, salt="new") == first
    assert apply(salt="new") != first
    classes = {
        "character_classes": [{"class": "digits", "min": 3}],
        "character_sequences": [{"sequence": "#", "min": 5}],
    }
    assert re.fullmatch(r"#{5}\d{3}", "".join(sorted(apply(length=8, **classes))))


def test_a_graph_has_each_resource_and_its_order_and_names_stay_text(sim):
    evil = 'x"];\nevil-->y<b>%%\\'
    sim.template({"a": value(1), "b": value(attr("a", "value"))}, name="inner.yaml")
    resources = network() | {"ports": group(2, port()), evil: volume(depends_on="ports")}
    resources["inner"] = resource("inner.yaml")
    sim.apply(resources)
    drawn = sim.stack("graph", "web", "--json").json()
    assert drawn == sim.stack("graph", "-t", sim.template(resources), "--json").json()
    assert "with -t" in sim.stack("graph", "web", "--parameter", "n=1").expect(2).err
    assert {(edge["from"], edge["to"]) for edge in drawn["edges"]} == {
        ("network", "subnet"),
        ("network", "ports"),
        ("subnet", "ports/0"),
        ("subnet", "ports/1"),
        ("ports", evil),
        ("inner/a", "inner/b"),
    }
    for style, arrow in (("mermaid", " --> "), ("dot", " -> ")):
        lines = sim.stack("graph", "web", "--format", style).expect(0).out.splitlines()
        assert sum(arrow in line for line in lines) == 6
        (line,) = [line for line in lines if "evil" in line]
        assert re.fullmatch(r' *n\d ?\[(label=)?"[^"\[\]]*"\];?', line)
        assert "<b>" not in line
