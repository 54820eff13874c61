"""The same outputs and the same refusals as real Heat, whose answers are stored."""

import itertools
import json
import re
from pathlib import Path

import pytest
from support.heat_answers.ask import ANSWERS, REFUSED, as_text, ask_all
from support.heat_answers.cases import CASES
from support.lab_world import LabWorld
from support.sim_world import SimWorld

PARTS = 12
NUMBERS = itertools.count()
STORED = json.loads(ANSWERS.read_text())
# Where Stoker differs on purpose: its own answer, and words from the row of the docs that says so.
DIFFERENT = {
    'wallaby {yaql: {expression: "range(1000).sum()"}}': ([499500], "200 items"),
    "parameter [{type: string, constraints: [{length: {min: 2}}]}, 12]": (
        ["12"],
        "A number for a string",
    ),
    'parameter [{type: string, constraints: [{custom_constraint: ip_addr}]}, ""]': (
        [""],
        "A blank parameter",
    ),
    **{
        f"value {case}": ([ours], "A `Value` that is not of its `type`")
        for case, ours in {
            "string 1.5": "1.5",
            "boolean 'yes'": True,
            "boolean 1": True,
            "comma_delimited_list 'a,b'": ["a", "b"],
            "comma_delimited_list ''": [],
            "json '{\"a\": 1}'": {"a": 1},
            "json [1]": [1],
            "json ''": "",
            "json 1": 1,
        }.items()
    },
    "merge number 1 2 {p: merge}": ([3], "Merging numbers"),
    "merge number 1 2 {default: deep_merge}": ([3], "Merging numbers"),
    "environment My::Thing [{resource_registry: {My::*: one.yaml}}]": (
        ["one"],
        "A wildcard that maps to a file",
    ),
    **{
        f"sections rocky {{resources: {{r: {{type: OS::{text}}}}}}}": (["fine"], row)
        for text, row in {
            "Heat::RandomString, properties: {length: ''}": "A blank property",
            "Heat::TestResource, properties: {fail: 'no'}": "A property's boolean",
            "Heat::TestResource, properties: {value: 1.5}": "A number for a string",
            "Nova::KeyPair, properties: {name: made}": "no `public_key`",
        }.items()
    },
}


@pytest.fixture(scope="module")
def shared_sim(tmp_path_factory):
    world = SimWorld(tmp_path_factory.mktemp("heat"))
    yield world
    world.close()


def answer(sim, case, folder):
    environments = {f"environment-{n}.yaml": each for n, each in enumerate(case.environments)}
    for name, content in ({"root.yaml": case.template} | case.files | environments).items():
        (folder / name).write_bytes(as_text(content).encode())
    name = f"case-{next(NUMBERS)}"
    more = [word for each in environments for word in ("-e", folder / each)]
    ran = sim.stack("apply", name, "-t", folder / "root.yaml", "--json", "--show-secrets", *more)
    assert not re.search(r"unexpected \w+Error", ran.text)
    if ran.code or "so it is null" in (shown := ran.json())["status_reason"]:
        return REFUSED
    return [shown["outputs"]["it"]]


@pytest.mark.parametrize("name", CASES)
def test_stoker_answers_as_heat_does(shared_sim, tmp_path, name):
    expected = DIFFERENT[name][0] if name in DIFFERENT else STORED[name]
    # As text, since to Python 1 equals true.
    assert json.dumps(answer(shared_sim, CASES[name], tmp_path), sort_keys=True) == json.dumps(
        expected, sort_keys=True
    )


def test_each_difference_is_real_and_in_the_docs():
    page = (Path(__file__).parents[2] / "docs" / "templates.md").read_text(encoding="utf-8")
    table = page.partition("## Differences from Heat")[2]
    for name, (ours, row) in DIFFERENT.items():
        assert ours != STORED[name]
        assert row in table


@pytest.mark.lab
@pytest.mark.parametrize(
    "part", [0, *(pytest.param(n, marks=pytest.mark.thorough) for n in range(1, PARTS))]
)
def test_heat_still_answers_as_stored(tmp_path, part):
    names = list(CASES)[part::PARTS]
    assert ask_all(LabWorld(tmp_path), names) == {name: STORED[name] for name in names}
