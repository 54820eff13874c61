"""What templates mean, seen through `stack apply`."""

import json

import pytest
from support.parts import (
    address,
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


def outputs(sim, resources, expressions, *more, **sections):
    wanted = {name: {"value": expression} for name, expression in expressions.items()}
    path = sim.template(resources, outputs=wanted, **sections)
    return sim.apply(path, "--json", "--show-secrets", *more).json()["outputs"]


def test_a_groups_attributes(sim):
    resources = {"all": group(2, volume(name="disk-%n%"), index_var="%n%")}
    names = ["display_name", "refs", "refs_map", "resource.1", "resource.1.display_name"]
    expressions = {name: {"get_attr": ["all", name]} for name in names}
    expressions["map"] = {"get_attr": ["all", "attributes", "size"]}
    found = outputs(sim, resources, expressions)
    first, second = sim.ids().values()
    assert found == {
        "display_name": ["disk-0", "disk-1"],
        "refs": [first, second],
        "refs_map": {"0": first, "1": second},
        "resource.1": second,
        "resource.1.display_name": "disk-1",
        "map": {"0": "1", "1": "1"},
    }


def test_attributes_hide_the_marker(sim):
    resources = network() | {"server": server(tags=["mine"]), "volume": volume(metadata={"a": 1})}
    found = outputs(
        sim,
        resources,
        {
            "tags": {"get_attr": ["server", "tags"]},
            "metadata": {"get_attr": ["volume", "metadata_values"]},
            "description": {"get_attr": ["network", "show", "description"]},
            "address": {"get_attr": ["server", "networks", ref("network"), 0]},
            "first": {"get_attr": ["server", "first_address"]},
        },
    )
    ip = sim.all("ports")[0]["fixed_ips"][0]["ip_address"]
    assert found == {
        "tags": ["mine"],
        "metadata": {"a": "1"},
        "description": "",
        "address": ip,
        "first": ip,
    }


def test_a_shape_that_depends_on_a_resource_is_planned_once_that_exists(sim):
    sim.template(
        {"extra": volume() | {"condition": "wanted"}},
        name="inner.yaml",
        parameters={"size": {"type": "number"}},
        conditions={"wanted": {"equals": [{"get_param": "size"}, 2]}},
    )

    def stack(size):
        known_late = {"get_attr": ["seed", "size"]}
        return {
            "seed": volume(size=size),
            "many": group(known_late, volume()),
            "inner": resource("inner.yaml", size=known_late),
            "rules": value([{"protocol": "tcp"}] * size),
            "firewall": resource(
                "OS::Neutron::SecurityGroup", rules={"get_attr": ["rules", "value"]}
            ),
        }

    sim.apply(stack(2))
    assert sim.ids().keys() == {"seed", "many/0", "many/1", "inner/extra", "rules", "firewall"}
    start = len(sim.log())
    sim.apply(stack(2))
    assert sim.writes(start) == []
    before = sim.ids()
    assert "inner/extra" in sim.apply(stack(3), code=2).err
    sim.apply(stack(3), "--yes")
    assert sim.ids().keys() == {"seed", "many/0", "many/1", "many/2", "rules", "firewall"}
    assert sim.ids()["many/1"] == before["many/1"]
    assert sim.census() == {"volumes": 4, "security_groups": 1}
    sim.delete()
    assert sim.census() == {}


def test_a_misspelling_is_refused_at_once_also_where_the_shape_is_not_yet_known(sim):
    sim.template({"disk": volume(sise=1)}, name="inner.yaml")
    for count in (0, {"get_attr": ["seed", "size"]}):
        ran = sim.apply({"seed": volume(), "many": group(count, resource("inner.yaml"))}, code=2)
        assert "many/0/disk (OS::Cinder::Volume): property 'sise' is unknown" in ran.err
    assert sim.writes() == []


def test_implicit_orders_reach_across_nested_templates(sim):
    inner = {"port": port(network={"get_param": "network"}), "address": address()}
    sim.template(inner, name="inner.yaml", parameters={"network": {"type": "string"}})
    sim.fault("delay", path="/subnets$|/add_router_interface$", method="POST|PUT", seconds=25)
    sim.apply(routed_network() | {"node": resource("inner.yaml", network=ref("network"))})
    assert sim.writes().count(("POST", "/v2.0/floatingips")) == 1


def test_a_resource_can_be_given_by_the_name_that_the_stack_gives_it(sim):
    firewall = resource("OS::Neutron::SecurityGroup", name="web")
    sim.apply(network() | {"firewall": firewall, "port": port(security_groups=["web"])})
    assert sim.all("ports")[0]["security_groups"] == [sim.ids()["firewall"]]


def test_environments_files_and_parameters(sim):
    (sim.folder / "lib").mkdir()
    (sim.folder / "lib" / "note.txt").write_text("from a file")
    declared = {name: {"type": "string"} for name in "abc"}
    sim.template(
        {},
        name="lib/thing.yaml",
        parameters={"c": declared["c"]},
        outputs={"both": {"value": [{"get_param": "c"}, {"get_file": "note.txt"}]}},
    )
    first, second = sim.folder / "first.yaml", sim.folder / "lib" / "second.yaml"
    first.write_text("parameters: {a: first, b: first}\nparameter_defaults: {c: default}")
    second.write_text("parameters: {b: second}\nresource_registry: {My::Thing: thing.yaml}")
    expressions = {name: {"get_param": name} for name in "abc"} | {
        "d": {"get_attr": ["it", "both"]}
    }
    more = ["-e", first, "-e", second, "--parameter", "a=command=line"]
    found = outputs(sim, {"it": resource("My::Thing")}, expressions, *more, parameters=declared)
    assert found == {
        "a": "command=line",
        "b": "second",
        "c": "default",
        "d": ["default", "from a file"],
    }


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-16", "\r\n")]
)
def test_a_template_as_people_save_it(sim, encoding, newline):
    text = """heat_template_version: 2018-08-31
parameters:
resources:
  größe: &value {type: OS::Heat::Value, properties: {value: [0644, yes, 2024-01-01]}}
  copy: {<<: *value}
outputs:
  it: {value: {get_attr: [größe, value]}}
"""
    path = sim.folder / "saved.yaml"
    path.write_text(text, encoding, newline=newline)
    shown = sim.apply(path, "--json").json()
    assert shown["outputs"] == {"it": [420, True, "2024-01-01"]}
    assert [each["path"] for each in shown["resources"]] == ["copy", "größe"]


def test_a_template_in_json(sim):
    text = "😀\t\\ud83d\\ude00"
    template = {"heat_template_version": "rocky", "outputs": {"it": {"value": text}}}
    path = sim.folder / "saved.json"
    path.write_text(json.dumps(template, indent="\t"))
    assert sim.apply(path, "--json").json()["outputs"] == {"it": text}


def test_a_hidden_parameter_appears_in_no_message(sim):
    parameters = {"secret": {"type": "string", "hidden": True}}
    path = sim.template({"port": port(network={"get_param": "secret"})}, parameters=parameters)
    assert "hunter2" not in sim.apply(path, code=2, secret="hunter2").text

    path = sim.template({"volume": volume(name={"get_param": "secret"})}, parameters=parameters)
    echo = '{"badRequest": {"code": 400, "message": "hunter2 is no good"}}'
    sim.fault("reject", method="POST", status=400, reply=echo)
    told = sim.apply(path, code=1, secret="hunter2").text + sim.stack("events", "web").out
    assert "****** is no good" in told
    assert "hunter2" not in told


def test_an_immutable_parameter_cannot_change(sim):
    path = sim.template({}, parameters={"p": {"type": "number", "immutable": True}})
    sim.apply(path, p=1)
    sim.apply(path, p=1)
    assert "immutable" in sim.apply(path, p=2, code=2).err


def test_a_long_chain_needs_no_deep_recursion(sim):
    chain = {f"v{n}": value({"get_attr": [f"v{n - 1}", "value"]} if n else 7) for n in range(1200)}
    assert outputs(sim, chain, {"last": {"get_attr": ["v1199", "value"]}}) == {"last": 7}
    sim.delete()
