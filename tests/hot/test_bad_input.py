"""Bad input gets one clear message and exit code 2, and changes nothing."""

import sqlite3
from contextlib import closing

import pytest
from support.parts import network

HEAD = "heat_template_version: 2018-08-31\n"
NET = HEAD + "resources:\n  net:\n    type: OS::Neutron::Net\n"
BOMB = "a: &a0 [x, x]\n" + "".join(f"b{n}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))
TEMPLATES = {
    "t.yaml:3: broken YAML": HEAD + "resources: {a: b\n",
    "t.yaml:3: broken YAML: a tab": HEAD + "resources:\n\tnet: {}\n",
    "line 1 has a no-break space": NET.replace(": ", ":\xa0", 1),
    "heat_template_version is missing": "",
    "must hold a mapping, not a list": "- a\n",
    "unknown heat_template_version '2030-01-01'": "heat_template_version: 2030-01-01\n",
    "t.yaml:2: unknown section 'resource' (did you mean 'resources'?)": HEAD + "resource: {}\n",
    "resources must be a mapping": HEAD + "resources: [a]\n",
    "resource 'a' needs a type": HEAD + "resources: {a: }\n",
    "t.yaml:4: net: unknown or unsupported type 'OS::Neutron::Ne'": NET[:-2],
    "t.yaml:6: net (OS::Neutron::Net): property 'nmae' is unknown (did you mean 'name'?)": NET
    + "    properties:\n      nmae: x\n",
    "property 'dhcp_agent_ids' is not supported": NET + "    properties: {dhcp_agent_ids: [a]}\n",
    "property 'shared' must be true or false": NET + "    properties: {shared: maybe}\n",
    "property 'tags.0' must be a string, not a list": NET + "    properties: {tags: [[a]]}\n",
    "property 'network' is required": NET + "  port: {type: OS::Neutron::Port}\n",
    "dependency cycle: net -> other -> net": NET
    + "    depends_on: other\n"
    + "  other: {type: OS::Neutron::Net, properties: {name: {get_resource: net}}}\n",
    "depends_on: there is no resource 'nett' (did you mean 'net'?)": NET + "    depends_on: nett\n",
    "has no attribute 'nmae'": NET + "outputs: {o: {value: {get_attr: [net, nmae]}}}\n",
    "there is no parameter 'p'": NET + "    properties: {name: {get_param: p}}\n",
    "there is no condition 'c'": NET + "    condition: c\n",
    "conditions form a cycle": NET + "    condition: c\nconditions: {c: {not: c}}\n",
    "list_join: it takes [delimiter, list, ...]": NET + "    properties: {name: {list_join: a}}\n",
    "Fn::Join: heat_template_version 2014-10-16 and later no longer": NET
    + "    properties: {name: {'Fn::Join': []}}\n",
    "OS::Neutron::Net takes no update_policy": NET + "    update_policy: {a: b}\n",
    "OS::Neutron::Net takes no Snapshot policy": NET + "    deletion_policy: Snapshot\n",
    "t.yaml:5: parameter 'p' has no value: pass --parameter p=VALUE": NET
    + "parameters: {p: {type: string}}\n",
    "parameter 'p' must be a number": NET + "parameters: {p: {type: number, default: x}}\n",
    "parameter 'p' must be at most 3": NET
    + "parameters: {p: {type: number, default: 4, constraints: [{range: {max: 3}}]}}\n",
    "t.yaml:2: cannot read missing.yaml: No such file": HEAD
    + "resources: {a: {type: missing.yaml}}\n",
    "only https URLs are read": NET + "    properties: {name: {get_file: 'http://a.invalid/b'}}\n",
    "nested more than 10 deep": HEAD + "resources: {a: {type: t.yaml}}\n",
    "aliases expand too far": HEAD + BOMB,
    "nested more than 100 deep": "[" * 150,
    "t.yaml:1: ": "[" * 100_000,
    "is a tag in YAML": HEAD + "description: !!python/name:os.system\n",
    "cannot read a value as int": HEAD + "description: !!int x\n",
    "not text in UTF-8": HEAD + "description: \udce9\n",
}


def refused(world, *arguments, command="apply", **options):
    ran = world.stack(command, *arguments, **options).expect(2)
    assert ran.out == ""
    assert ran.err.count("Error") == 1
    assert world.writes() == []
    return ran.err


@pytest.mark.parametrize("message", TEMPLATES)
def test_a_bad_template(sim, monkeypatch, message):
    monkeypatch.chdir(sim.folder)
    (sim.folder / "t.yaml").write_text(TEMPLATES[message], errors="surrogateescape")
    assert message in refused(sim, "web", "-t", "t.yaml")
    assert not sim.state.exists()


def test_bad_arguments(world):
    template = world.template(network(), parameters={"count": {"type": "number", "default": 1}})
    for message, arguments in {
        "cannot read nowhere.yaml: No such file": ["web", "-t", "nowhere.yaml"],
        "Is a directory": ["web", "-t", template, "-e", world.folder],
        "no parameter 'cuont' (did you mean": ["web", "-t", template, "--parameter", "cuont=1"],
        "KEY=VALUE": ["web", "-t", template, "--parameter", "count"],
        "is not a duration": ["web", "-t", template, "--timeout", "soon"],
        "cannot be a stack's name": ["we b", "-t", template],
    }.items():
        assert message in refused(world, *arguments)
    assert "there is no stack 'web'" in refused(world, "web", "--yes", command="delete")
    assert "there is no stack 'web'" in refused(world, "web", command="show")
    assert not world.state.exists()


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def scramble(path):
    content = path.read_bytes()
    path.write_bytes(content[:4096] + b"\xff" * (len(content) - 4096))


DAMAGE = {
    "text": (lambda path: path.write_text("not a database " * 100), "is damaged"),
    "cut short": (lambda path: path.write_bytes(path.read_bytes()[:9000]), "is damaged"),
    "scrambled": (scramble, "is damaged"),
    "another program's": (lambda path: run_sql(path, "DROP TABLE state"), "not Stoker's"),
    "bad JSON": (lambda path: run_sql(path, "UPDATE owners SET spec = '{'"), "is damaged"),
    "newer": (
        lambda path: run_sql(path, "UPDATE alembic_version SET version_num = '9999'"),
        "from a newer release",
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_state_file_that_cannot_be_used_is_left_as_it_is(world, damage):
    world.apply({})
    spoil, message = DAMAGE[damage]
    spoil(world.state)
    before = world.state.read_bytes()
    assert message in refused(world, *world.apply_arguments(network()))
    assert message in refused(world, "web", "--yes", command="delete")
    assert message in refused(world, command="list")
    assert world.state.read_bytes() == before


def test_a_stack_with_a_kind_from_a_newer_release_is_left_alone(sim):
    sim.apply("values.yaml", count=1)
    run_sql(sim.state, "UPDATE entries SET kind = 'spaceship'")
    assert "from a newer release" in refused(sim, "web", "--yes", command="delete")


def test_a_state_that_is_not_a_file(sim):
    assert "cannot open the state file" in refused(sim, command="list", state=sim.folder)
    assert "hunter2" not in refused(sim, command="list", state="postgresql://me:hunter2@db/stoker")
