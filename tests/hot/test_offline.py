"""`stack validate` and `stack rehearse`, which need no cloud and no state."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner
from support.parts import attr, group, port, ref, resource, server, value, volume
from support.processes import Ran
from support.worlds import TEMPLATES

from stoker.cli import main

HEAD = "heat_template_version: wallaby\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, template, *more, **files):
        if isinstance(template, dict):
            template = json.dumps({"heat_template_version": "wallaby", "resources": template})
        for name, text in {"t": template, **files}.items():
            (tmp_path / f"{name}.yaml").write_text(text)
        result = CliRunner().invoke(
            main, ["stack", command, "-t", "t.yaml", *more], catch_exceptions=False
        )
        assert not (tmp_path / "default.db").exists()
        return Ran(result.exit_code, result.stdout, result.stderr)

    return run


def test_all_errors_are_told_at_once_each_with_its_place(run):
    outer = f"""{HEAD}parameters:
  size: {{type: nubmer, default: 1}}
  needed: {{type: string}}
resources:
  net:
    type: OS::Neutron::Net
    propertes: {{}}
  port:
    type: OS::Neutron::Port
    properties:
      network: {{get_resource: nett}}
      admin_state_up: maybe
      nmae: x
  nodes:
    type: OS::Heat::ResourceGroup
    properties:
      count: 50
      resource_def: {{type: inner.yaml, properties: {{imgae: cirros}}}}
  lost: {{type: missing.yaml}}
outputs:
  it: {{value: {{get_attr: [net, stauts]}}}}
"""
    inner = f"""{HEAD}parameters: {{image: {{type: string}}}}
resources:
  server:
    type: OS::Nova::Sever
  disk:
    type: OS::Cinder::Volume
    properties: {{size: {{get_param: sise}}}}
"""
    ran = run("validate", outer, "--parameter", "sizes=1", "--json", inner=inner).expect(2)
    assert [line.strip() for line in ran.err.splitlines()] == [
        "Error: 11 things are wrong:",
        "--parameter: there is no parameter 'sizes' (did you mean 'size'?)",
        "t.yaml:3: parameter 'size' needs a known type (did you mean 'number'?)",
        "t.yaml:8: unknown key in resource 'net': 'propertes' (did you mean 'properties'?)",
        "t.yaml:12: port: get_resource: there is no resource 'nett' (did you mean 'net'?)",
        "t.yaml:13: port (OS::Neutron::Port): property 'admin_state_up' must be true or false",
        "t.yaml:14: port (OS::Neutron::Port): property 'nmae' is unknown (did you mean 'name'?)",
        "t.yaml:19: nodes/0 (inner.yaml): property 'imgae' is unknown (did you mean 'image'?)",
        "t.yaml:20: cannot read missing.yaml: No such file or directory",
        "t.yaml:22: output 'it': get_attr: net (OS::Neutron::Net) has no attribute 'stauts' (did you mean 'status'?)",
        "inner.yaml:5: nodes/0/server: unknown or unsupported type 'OS::Nova::Sever' (did you mean 'OS::Nova::Server'?) (through t.yaml:19)",
        "inner.yaml:8: nodes/0/disk: get_param: there is no parameter 'sise' (through t.yaml:19)",
    ]
    last = json.loads(ran.out)["errors"][-1]
    assert (last["file"], last["line"], last["subject"], last["through"]) == (
        "inner.yaml",
        8,
        "nodes/0/disk",
        ["t.yaml:19"],
    )


def test_what_follows_from_plain_values_is_checked_too(run):
    resources = {"size": value("big"), "disk": volume(size=attr("size", "value"))}
    assert "property 'size' must be a number" in run("validate", resources).expect(2).err


def test_a_template_can_be_checked_without_values_for_its_parameters(run):
    text = f"""{HEAD}parameters:
  count: {{type: number}}
  kind: {{type: string}}
  given: {{type: json}}
conditions:
  big: {{equals: [{{get_param: kind}}, big]}}
resources:
  many:
    type: OS::Heat::ResourceGroup
    properties: {{count: {{get_param: count}}, resource_def: {{type: OS::Neutron::Net}}}}
  theirs: {{type: OS::Neutron::Net, external_id: {{get_param: kind}}}}
  disk:
    type: OS::Cinder::Volume
    condition: big
    deletion_policy: {{get_param: kind}}
    metadata: {{resource_facade: metadata}}
    properties:
      size: {{if: [big, 100, {{get_param: count}}]}}
      name: {{get_attr: [{{get_param: kind}}, name]}}
      description: {{get_param: [given, text]}}
outputs:
  it: {{condition: big, value: {{if: [big, {{get_resource: disk}}, 0]}}}}
"""
    ran = run("validate", text).expect(0)
    assert "no value: count, given, kind" in ran.out and not ran.err
    shown = run("validate", text, "--json", "--parameter", "count=1").json()
    assert shown["unset_parameters"] == ["given", "kind"]
    faulty = text.replace("[given, text]", "[giver, text]").replace("size:", "sise:")
    refusal = run("validate", faulty).expect(2).err
    assert "2 things" in refusal and "'giver'" in refusal and "'sise'" in refusal
    assert "'count' has no value" in run("rehearse", text).expect(2).err


def test_warnings_do_not_fail_it(run):
    text = (
        "heat_template_version: 2015-04-30\noutputs:\n  a: {value: 1}\n  a: {value: {yaql: {}}}\n"
    )
    ran = run("validate", text).expect(0)
    assert "t.yaml:4: duplicate key 'a': line 4 wins over line 3" in ran.err
    assert "yaql is plain data here" in ran.err
    assert ran.out == "t.yaml is valid: 0 resources.\n"


def doubling(times):
    chain = {f"v{n}": value([attr(f"v{n - 1}", "value")] * 2) for n in range(1, times)}
    return chain | {"v0": value("x" * 2**20)}


def repeated(template, count=1000):
    return {"repeat": {"for_each": {"@": ["x"] * count}, "template": template}}


PATTERN = "parameters: {p: {type: string, default: %s, constraints: [{allowed_pattern: '(a+)+b'}]}}"
EXCESSES = {
    "more than 50000 resources": {"a": group(1000, group(1000, value(1)))},
    "must be from 0 to 50000": {"a": group(10**9, value(1))},
    "more than 100000 items": {
        "a": value({"repeat": {"for_each": dict.fromkeys("abc", ["x"] * 100), "template": 1}})
    },
    "more than 1000000 parts": {"a": value(repeated(repeated([1, 2])))},
    "more than 32 MB of text": doubling(40),
    "str_replace has more than": {
        "a": value({"str_replace": {"template": "a" * 10**4, "params": {"a": "b" * 10**4}}})
    },
    "yaql takes more than": {
        "a": value({"yaql": {"expression": "range(9999).select(range(9999).sum()).sum()"}})
    },
    "makes a number of more": {
        "a": value({"yaql": {"expression": "shiftBitsLeft(1, 99999999999)"}})
    },
    "pattern of parameter 'p' takes more than": HEAD + PATTERN % ("a" * 60),
    "larger than 16 MB": HEAD + "#" * 2**24,
    "one holds itself": HEAD + "description: &a [*a]",
}


@pytest.mark.parametrize("message", EXCESSES)
def test_a_template_that_asks_too_much_is_refused(run, monkeypatch, message):
    monkeypatch.setattr("stoker.schema.limits.CPU_SECONDS", 0.3)
    assert message in run("validate", EXCESSES[message]).expect(2).err


def test_the_limits_leave_the_promised_room(run):
    chain = {f"n{n}": f"{HEAD}resources: {{r: {{type: n{n + 1}.yaml}}}}" for n in range(1, 10)}
    resources = {
        "many": group(20_000, value(1)),
        "large": value("x" * 5 * 2**20),
        "deep": {"type": "n1.yaml"},
    }
    ran = run("validate", resources, **chain, n10=HEAD + "resources: {r: {type: 'OS::Heat::None'}}")
    assert "20002 resources" in ran.expect(0).out


@pytest.mark.parametrize(("expression", "times"), [("$.data.len()", 1), ("random()", 6)])
def test_yaql_is_asked_once_unless_it_could_answer_otherwise(run, monkeypatch, expression, times):
    asked = []
    monkeypatch.setattr("stoker.hot.functions.query.evaluate", lambda it: asked.append(it) or 1)
    # Python takes these for equal, and yaql does not.
    calls = [{"yaql": {"expression": expression, "data": [each]}} for each in (1, True, 1.0)]
    inner = json.dumps({"heat_template_version": "wallaby", "resources": {"v": value(calls)}})
    run("validate", {"many": group(3, {"type": "inner.yaml"})}, inner=inner).expect(0)
    assert len(asked) == times * len(calls)


def test_validate_loads_nothing_that_speaks_to_a_cloud_or_a_state():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "stoker",
        "stack",
        "validate",
        "-t",
        TEMPLATES / "web-tier.yaml",
    ]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not [
        each for each in ("aiohttp", "sqlalchemy", "rich", "openstack", "yaql") if each in loaded
    ]


BORROWING = {
    "port": port(
        network="lan",
        fixed_ips=[{"subnet": "part", "ip_address": "192.168.7.7"}],
        security_groups=["web"],
    ),
    "address": resource("OS::Neutron::FloatingIP", floating_network="ext-net", port_id=ref("port")),
    "server": server(
        image="Debian 12", flavor="big", key_name="ada", networks=[{"port": ref("port")}]
    ),
    "plain": server(networks=[]),
    "disk": volume(volume_type="ssd"),
    "mount": resource(
        "OS::Cinder::VolumeAttachment", instance_uuid=ref("server"), volume_id="data"
    ),
    "handle": resource("AWS::CloudFormation::WaitConditionHandle"),
    "wait": resource(
        "AWS::CloudFormation::WaitCondition", Handle=ref("handle"), Timeout="1", Count=3
    ),
}


def test_a_rehearsal_takes_what_is_named_to_exist_and_answers_the_signals(run):
    ran = run("rehearse", BORROWING, "--json")
    assert (ran.json()["status"], len(ran.json()["resources"])) == (
        "CREATE_COMPLETE",
        len(BORROWING),
    )
    assert "image 'Debian 12'" in ran.err and "Nothing was left behind" in ran.err


@pytest.mark.parametrize("seed", range(6))
def test_a_rehearsal_gets_through_chaos_and_a_seed_repeats(run, seed):
    first, second = (run("rehearse", BORROWING, "--chaos", str(seed)).expect(0) for _ in range(2))
    assert first == second
    assert "spoilt 0" not in first.out


def test_a_rehearsal_fails_where_a_real_cloud_would(run):
    resources = {
        "network": resource("OS::Neutron::Net"),
        "subnet": resource("OS::Neutron::Subnet", network=ref("network"), cidr="10.0.0.0/24"),
        "port": port(),
        "address": resource(
            "OS::Neutron::FloatingIP", floating_network="public", port_id=ref("port")
        ),
    }
    ran = run("rehearse", resources, "--json").expect(1)
    assert json.loads(ran.out)["status"] == "CREATE_FAILED"
    assert "not reachable from subnet" in ran.err and "Nothing was left behind" in ran.err


def test_a_rehearsal_would_notice_a_leak(run, monkeypatch):
    monkeypatch.setattr("stoker.engine.run.teardown.Remove._is_shared", lambda job: True)
    assert "Left behind: volumes" in run("rehearse", {"disk": volume()}).expect(1).out
