"""A hidden value is never shown, whatever a template, a library or a service makes of it."""

import base64
import html
import json
import shlex
from urllib.parse import quote

import pytest
from support.parts import attr, network, ref, resource, server, value, volume

from stoker.base.masking import MASK, Secrets

HIDDEN = {"get_param": "pw"}
PARAMETERS = {"pw": {"type": "string", "hidden": True}}
CORE = "Tr0ub4dor"  # Every secret here holds it.
AWKWARD = f"<{CORE}> é'\"\\&\n second line of it"


def assert_hidden(*texts):
    assert CORE.lower() not in "".join(texts).lower()


def yaql(expression, data=HIDDEN):
    return {"yaql": {"expression": expression, "data": data}}


def as_key(template):
    return {"map_merge": {"repeat": {"for_each": {"%k%": [HIDDEN]}, "template": template}}}


USES = {
    "a key from repeat": as_key({"%k%": "x"}),
    "a key from map_replace": {"map_replace": [{"k": "x"}, {"keys": {"k": HIDDEN}}]},
    "a key from yaql": yaql("dict($.data.toUpper() => 'x')"),
    "split": {"k": {"str_split": [",", HIDDEN, 0]}},
    "edited": {"k": {"str_replace": {"template": HIDDEN, "params": {",": ";"}}}},
    "edited by repeat": {
        "k": {"list_join": ["", {"repeat": {"for_each": {",": ["+"]}, "template": HIDDEN}}]}
    },
    "in a URL": {"k": {"make_url": {"host": "h", "password": HIDDEN}}},
    "a nested template's list": {"k": attr("inner", "first")},
}


@pytest.mark.parametrize("use", USES)
def test_no_plan_report_or_event_shows_it(sim, use):
    sim.template(
        {},
        name="inner.yaml",
        parameters={"words": {"type": "comma_delimited_list"}},
        outputs={"first": {"value": {"get_param": ["words", 0]}}},
    )
    resources = {
        "inner": resource("inner.yaml", words=HIDDEN),
        "disk": volume(metadata=USES[use]),
    }
    path = sim.template(resources, parameters=PARAMETERS, outputs={"it": {"value": USES[use]}})
    told = [sim.apply(path, pw=f"{CORE}1,a").text]
    assert CORE.lower() in str(sim.all("volumes")[0]["metadata"]).lower()
    arguments = sim.apply_arguments(path, pw=f"{CORE}2,b")
    told += [sim.stack("plan", *arguments, *more).expect(0).text for more in ([], ["--json"])]
    told += [sim.apply(path, pw=f"{CORE}2,b").text]
    told += [sim.stack(command, "web").text for command in ("show", "events")]
    assert MASK in told[1]
    assert_hidden(*told)


def test_the_keys_of_a_hidden_mapping_are_hidden(sim):
    parameters = {"pw": {"type": "json", "hidden": True}}
    path = sim.template({}, parameters=parameters, outputs={"it": {"value": HIDDEN}})
    assert_hidden(sim.apply(path, pw=json.dumps({CORE: True})).text)


def test_a_hidden_key_does_not_become_the_path_of_a_member(sim):
    servers = {"map_replace": [{"k": ref("server")}, {"keys": {"k": HIDDEN}}]}
    resources = network() | {
        "server": server(user_data_format="SOFTWARE_CONFIG"),
        "config": resource("OS::Heat::SoftwareConfig", config="true"),
        "all": resource("OS::Heat::SoftwareDeploymentGroup", config=ref("config"), servers=servers),
    }
    outputs = {"it": {"value": attr("all", "deploy_stdouts")}}
    path = sim.template(resources, parameters=PARAMETERS, outputs=outputs)
    ran = sim.apply(path, "--skip-signals", pw=CORE)
    assert_hidden(ran.text, str(sim.ids()), sim.stack("events", "web").text)
    assert list(json.loads(sim.stack("output", "web", "it").out)) == [CORE]
    sim.assert_settled(path, "--skip-signals", pw=CORE)


FAILURES = {
    "a long yaql error": value(yaql("int($.data)")),
    "a yaql error about what it made": value(yaql("int($.data.toUpper().substring(0, 10))")),
    "a yaql expression": value(yaql({"list_join": [" ", [HIDDEN] * 2]}, 1)),
    "an unknown property": {"type": "OS::Cinder::Volume", "properties": as_key({"%k%": 1})},
    "a placeholder": value({"str_replace_strict": {"template": "", "params": as_key({"%k%": 1})}}),
    "a name": value({"get_param": HIDDEN}),
}


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("secret", [CORE + "x" * 300, AWKWARD], ids=["long", "awkward"])
def test_no_error_shows_it(sim, failure, secret):
    path = sim.template({"it": FAILURES[failure]}, parameters=PARAMETERS)
    arguments = ["-t", path, "--parameter", f"pw={secret}", "--json"]
    assert_hidden(sim.stack("validate", *arguments).expect(2).text)


@pytest.mark.parametrize(
    "written", ["!{}", "!!{} a", "!a!{}", "*{}", "!{} [a]", "@{}", '"\\q{}"', "{}: a", "!!int {}"]
)
def test_no_error_in_an_environment_file_shows_it(sim, written):
    (environment := sim.folder / "e.yaml").write_text(f"parameters:\n  pw: {written.format(CORE)}")
    path = sim.template({}, parameters=PARAMETERS)
    refusal = sim.stack("validate", "-t", path, "-e", environment, "--json").expect(2).text
    assert "e.yaml:2" in refusal
    assert_hidden(refusal)


ECHOES = {
    "quoted": repr,
    "quoted in a text with both quotes": lambda secret: repr(f"'\"{secret}"),
    "in JSON": json.dumps,
    "in JSON twice": lambda secret: json.dumps(json.dumps(secret)),
    "in a URL": quote,
    "in HTML": html.escape,
    "for a shell": shlex.quote,
    "in lower case": str.lower,
    "on one line": lambda secret: " ".join(secret.split()),
    "cut short": lambda secret: f"{secret[:14]}...",
}


@pytest.mark.parametrize("echo", ECHOES)
def test_it_is_masked_however_a_service_repeats_it(echo):
    masked = Secrets(AWKWARD).mask(f"Invalid input: {ECHOES[echo](AWKWARD)}. Try again.")
    assert masked.startswith("Invalid input: ") and masked.endswith(". Try again.")
    assert_hidden(masked)
    assert "second" not in masked


@pytest.mark.parametrize("before", ["a=", "ab=", "abc="])
def test_it_is_masked_inside_user_data(before):
    encoded = base64.b64encode(f"{before}{AWKWARD}\n".encode()).decode()
    assert len(Secrets(AWKWARD).mask(encoded)) <= len(MASK) + 12


def test_secrets_that_overlap_are_both_masked_and_the_rest_is_left():
    secrets = Secrets(["abcdef", "defghi", "password123", "zq"])
    assert secrets.mask("abcdefghi: bad password 'zq'") == f"{MASK}: bad password '{MASK}'"
    assert secrets.masked({"abcdef": ["zq", 1]}) == {MASK: [MASK, 1]}
