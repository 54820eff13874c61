"""Each case is a few files, whose template has the one output `it`."""

from dataclasses import dataclass, field
from pathlib import Path

import yaml

from support.parts import resource

FOLDER = Path(__file__).parent
VALUE, GROUP = "OS::Heat::Value", "OS::Heat::ResourceGroup"
CHAIN, SCALING = "OS::Heat::ResourceChain", "OS::Heat::AutoScalingGroup"


class _Loader(yaml.SafeLoader):
    """As Heat's client reads YAML."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_yaml_str)


def read(text):
    return yaml.load(text, _Loader)


@dataclass
class Case:
    template: dict
    files: dict = field(default_factory=dict)
    environments: list = field(default_factory=list)


def template(it, version="wallaby", **sections):
    return {"heat_template_version": version, **sections, "outputs": {"it": {"value": it}}}


def lines(name):
    found = (FOLDER / name).read_text(encoding="utf-8").splitlines()
    return [line for line in found if line and not line.startswith("#")]


PARAMETERS = read("""
text: {type: string, default: "a,b"}
empty: {type: string, default: ""}
key: {type: string, default: k}
pointer: {type: string, default: number}
attribute: {type: string, default: value}
verdict: {type: string, default: nay}
formula: {type: string, default: $.data.len()}
number: {type: number, default: "2"}
fraction: {type: number, default: "0.5"}
flag: {type: boolean, default: "yes"}
list: {type: comma_delimited_list, default: "x,y"}
json: {type: json, default: '{"k": [1, {"deep": true}], "nothing": null, "lists": [[1], [2]]}'}
""")
CONDITIONS = read("""
yea: {get_param: flag}
nay: {not: yea}
wordy: {get_param: text}
zero: {get_param: empty}
""")
RESOURCES = read("""
value: {type: OS::Heat::Value, properties: {value: {a: [1, 2], b: text}}}
absent: {type: OS::Heat::Value, condition: nay, properties: {value: 1}}
none: {type: OS::Heat::None, properties: {any: thing}}
trial: {type: OS::Heat::TestResource, properties: {value: 12}}
random: {type: OS::Heat::RandomString, properties: {length: 12, sequence: hexdigits}}
script: {type: OS::Heat::SoftwareConfig, properties: {config: "#!/bin/sh\\necho é\\n"}}
structured: {type: OS::Heat::StructuredConfig, properties: {config: {a: {get_input: b}}}}
cloud:
  type: OS::Heat::CloudConfig
  properties: {cloud_config: {runcmd: [[echo, "a: b"]], packages: [é], locale: "yes", text: "a\\nb\\n"}}
multipart:
  type: OS::Heat::MultipartMime
  properties:
    parts:
      - {config: {get_resource: script}, filename: x-shellscript.sh}
      - {config: {get_resource: cloud}}
      - {config: plain text, subtype: x-include-url}
group:
  type: OS::Heat::ResourceGroup
  properties:
    count: 2
    resource_def: {type: OS::Heat::Value, properties: {value: [n%index%, "%index%"]}}
nested: {type: inner.yaml, metadata: {m: 1}, deletion_policy: Retain, properties: {list: ["a,b", c]}}
chain:
  type: OS::Heat::ResourceChain
  properties: {resources: [inner.yaml, inner.yaml], resource_properties: {list: z}}
scaling:
  type: OS::Heat::AutoScalingGroup
  properties: {min_size: 2, max_size: 3, resource: {type: OS::Heat::Value, properties: {value: v}}}
""")
FILES = {
    "note.txt": "line\r\nline\n",
    "inner.yaml": read("""
heat_template_version: rocky
parameters: {list: {type: comma_delimited_list}}
resources: {inner: {type: OS::Heat::Value, properties: {value: within}}}
outputs:
  given: {value: {get_param: list}}
  facade: {value: [{resource_facade: metadata}, {resource_facade: deletion_policy}]}
  OS::stack_id: {value: its own id}
"""),
}


def _expressions():
    version = None
    for line in lines("expressions.txt"):
        if line[0] == "[" and "," not in line:
            version = line[1:-1]
            continue
        # Heat takes a second for each resource, so a case has only those that it names.
        names = [name for name in RESOURCES if f"[{name}" in line or f": {name}}}" in line]
        names += ["script", "cloud"] * ("multipart" in names)
        sections = {
            "parameters": PARAMETERS,
            "resources": {name: RESOURCES[name] for name in names},
        }
        if version[0] != "2":
            sections["conditions"] = CONDITIONS | (
                {"ring": {"not": "ring"}} if "[ring" in line else {}
            )
        yield f"{version} {line}", Case(template(read(line), version, **sections), FILES)


def _parameters():
    for line in lines("parameters.txt"):
        definition, *given = read(line)
        written = template({"get_param": "p"}, parameters={"p": definition})
        yield (
            f"parameter {line}",
            Case(written, {}, [{"parameters": {"p": each}} for each in given]),
        )


def _arguments():
    """How a value reaches the parameter of a nested template."""
    for sort, values in {
        "string": ["1", "true", "null", "[a]"],
        "number": ["'1'", "null", "x"],
        "boolean": ["'True'", "null"],
        "comma_delimited_list": ["'a,b'", "[]", "[a, null]", "[{k: v}]", "null"],
        "json": ["'{\"a\": 1}'", "[1]", "null"],
    }.items():
        for value in values:
            inner = template({"get_param": "p"}, parameters={"p": {"type": sort}})
            resources = {"r": resource("inner.yaml", p=read(value))}
            outer = template({"get_attr": ["r", "it"]}, resources=resources)
            yield f"argument {sort} {value}", Case(outer, {"inner.yaml": inner})


def _nulls():
    """A null for a nested template's parameter that has a default."""
    for sort, default in {
        "string": "usual",
        "number": 7,
        "boolean": True,
        "comma_delimited_list": ["usual"],
        "json": {"usual": 1},
    }.items():
        inner = template({"get_param": "p"}, parameters={"p": {"type": sort, "default": default}})
        for text in (
            "null",
            "{get_attr: [none, x]}",
            "{get_param: [json, nothing]}",
            "{if: [false, 1]}",
            "{if: [false, 1, null]}",
            "''",
        ):
            resources = {"r": resource("inner.yaml", p=read(text))}
            if "none" in text:
                resources["none"] = RESOURCES["none"]
            outer = template({"get_attr": ["r", "it"]}, resources=resources, parameters=PARAMETERS)
            yield f"default {sort} {text}", Case(outer, {"inner.yaml": inner})
    inner = template({"get_param": "p"}, parameters={"p": {"type": "string", "default": "usual"}})
    member = resource("inner.yaml", p=None)
    for name, (body, environments) in {
        "with parameter_defaults": (member, [{"parameter_defaults": {"p": "fallback"}}]),
        "in a group": (resource(GROUP, count=1, resource_def=member), []),
        "in a chain": (resource(CHAIN, resources=["inner.yaml"], resource_properties={"p": None}), []),
        "in a scaling group": (resource(SCALING, min_size=1, max_size=1, resource=member), []),
    }.items():  # fmt: skip
        path = ["outputs_list", "it"] if "scaling" in name else ["it"]
        outer = template({"get_attr": ["r", *path]}, resources={"r": body})
        yield f"default string null {name}", Case(outer, {"inner.yaml": inner}, environments)


def _typed_values():
    for sort, values in {
        "string": ["1", "true", "1.5", "null", "[a]", "{a: 1}"],
        "number": ["'1'", "'1.5'", "null", "true", "''"],
        "boolean": ["'True'", "'yes'", "1", "null"],
        "comma_delimited_list": ["'a,b'", "[1, {a: b}, [c], null]", "null", "''"],
        "json": ["'{\"a\": 1}'", "[1]", "{a: [1]}", "null", "''", "text", "1"],
    }.items():
        for value in values:
            resources = {"r": resource(VALUE, type=sort, value=read(value))}
            written = template({"get_attr": ["r", "value"]}, resources=resources)
            yield f"value {sort} {value}", Case(written)


def _merges():
    for sort, old, new in [
        ("string", "a", "b"),
        ("comma_delimited_list", "'a,b'", "c"),
        ("comma_delimited_list", "[a]", "[b]"),
        ("json", "{a: {x: 1}, l: [1], s: a, k: 1}", "{a: {y: 2}, l: [2], s: b, k: null}"),
        ("number", "1", "2"),
        ("boolean", "true", "false"),
    ]:
        for strategies in ("{}", "{p: merge}", "{default: deep_merge}"):
            files = [
                {"parameters": {"p": read(value)}, "parameter_merge_strategies": read(strategies)}
                for value in (old, new)
            ]
            written = template({"get_param": "p"}, parameters={"p": {"type": sort}})
            yield f"merge {sort} {old} {new} {strategies}", Case(written, {}, files)


def _environments():
    def saying(word, **resources):
        return template(
            word, parameters={"value": {"type": "string", "default": ""}}, resources=resources
        ) | {"outputs": {"value": {"value": word}}}

    files = {
        "one.yaml": saying("one"),
        "two.yaml": saying({"get_param": "value"}),
        "outer.yaml": saying(
            {"get_attr": ["inner", "value"]}, inner=resource("My::Thing", value="deep")
        ),
    }
    for type_name, text in [
        ("My::Thing", "[{resource_registry: {My::Thing: one.yaml}}]"),
        ("My::Thing", "[{resource_registry: {My::Thing: one.yaml}}, {resource_registry: {My::Thing: two.yaml}}]"),
        ("My::Thing", "[{resource_registry: {My::Thing: Your::Thing, Your::Thing: OS::Heat::Value}}]"),
        ("My::Thing", "[{resource_registry: {My::Thing: OS::Heat::None}}]"),
        ("My::Thing", "[{resource_registry: {My::*: one.yaml}}]"),
        ("My::Value", "[{resource_registry: {My::*: OS::Heat::*}}]"),
        ("My::Value", "[{resource_registry: {My::*: OS::Heat::*, My::Value: one.yaml}}]"),
        ("My::Value", "[{resource_registry: {My::*: OS::Heat::*, My::V*: OS::Heat::None}}]"),
        ("My::Thing", "[{resource_registry: {My::*: OS::Heat::*}}]"),
        (VALUE, "[{resource_registry: {OS::*: OS::Heat::None}}]"),
        ("My::Thing", "[{resource_registry: {My::Thing: outer.yaml}}]"),
        ("My::Thing", "[{resource_registry: {My::Thing: two.yaml, resources: {r: {My::Thing: one.yaml}}}}]"),
        (VALUE, "[{resource_registry: {resources: {other: {OS::Heat::Value: one.yaml}}}}]"),
        ("outer.yaml", "[{resource_registry: {My::Thing: two.yaml}}]"),
        ("outer.yaml", "[{resource_registry: {My::Thing: two.yaml, resources: {r: {inner: {My::Thing: one.yaml}}}}}]"),
        ("two.yaml", "[{parameter_defaults: {value: fallback, unused: 1}}]"),
        (VALUE, "[{parameters: {unused: 1}}]"),
        (VALUE, "[{parameter: {}}]"),
    ]:  # fmt: skip
        resources = {"r": resource(type_name, value="given")}
        written = template({"get_attr": ["r", "value"]}, resources=resources)
        yield f"environment {type_name} {text}", Case(written, files, read(text))


def _sections():
    for version, text in [
        ("rocky", "{parameters: null, resources: null, conditions: {}, description: null}"),
        ("rocky", "{mappings: {}}"),
        ("2016-04-08", "{conditions: {a: true}}"),
        ("rocky", "{conditions: {a: true, b: a}}"),
        ("rocky", "{conditions: {a: {list_join: ['', [a]]}}}"),
        ("rocky", "{parameter_groups: [{label: a, parameters: [missing]}]}"),
        ("rocky", "{parameters: {p: {type: string, default: a}}, parameter_groups: [{parameters: [p]}, {parameters: [p]}]}"),
        ("rocky", "{parameter_groups: [{label: a}]}"),
        ("2016-04-08", "{resources: {r: {type: OS::Heat::None, condition: true}}}"),
        ("2016-04-08", "{resources: {r: {type: OS::Heat::None, deletion_policy: retain}}}"),
        ("rocky", "{resources: {r: {type: OS::Heat::None, deletion_policy: retain, description: d, metadata: {a: 1}}}}"),
        ("rocky", "{resources: {r: {type: OS::Heat::None, deletion_policy: Keep}}}"),
        ("rocky", "{resources: {r: {type: OS::Heat::RandomString, deletion_policy: Snapshot}}}"),
        ("rocky", "{resources: {r: {type: OS::Heat::RandomString, update_policy: {a: 1}}}}"),
        ("rocky", "{resources: {r: {type: OS::Heat::None, depends_on: missing}}}"),
        ("rocky", "{resources: {r: {type: OS::Heat::None, depends_on: r}}}"),
        ("rocky", "{resources: {r: {type: OS::Heat::None, depends_on: [s]}, s: {type: No::Such, condition: false}}}"),
        ("rocky", "{resources: {r: {type: OS::Heat::None, properties: [a]}}}"),
        ("rocky", "{resources: {a/b: {type: OS::Heat::None}}}"),
        ("rocky", "{resources: {r: {type: OS::Heat::Value}}}"),
        ("rocky", "{resources: {r: {type: OS::Heat::Value, properties: {value: null}}}}"),
        ("rocky", "{resources: {r: {type: OS::Heat::Value, properties: {value: x, type: number}}}}"),
        ("rocky", "{resources: {r: {type: OS::Heat::RandomString, properties: {length: ''}}}}"),
        ("rocky", "{resources: {r: {type: OS::Heat::RandomString, properties: {length: 1, character_classes: [{min: 2}]}}}}"),
        ("rocky", "{resources: {r: {type: OS::Heat::TestResource, properties: {fail: true}}}}"),
        ("rocky", "{resources: {r: {type: OS::Heat::TestResource, properties: {fail: 'no'}}}}"),
        ("rocky", "{resources: {r: {type: OS::Heat::TestResource, properties: {value: 1.5}}}}"),
        ("rocky", "{resources: {r: {type: OS::Nova::KeyPair, properties: {name: made}}}}"),
        ("2014-10-17", "{}"),
        ("mitaka", "{}"),
    ]:  # fmt: skip
        yield f"sections {version} {text}", Case(template("fine", version, **read(text)))


CASES = {
    name: case
    for family in (
        *(_expressions, _parameters, _arguments, _nulls, _typed_values),
        *(_merges, _environments, _sections),
    )
    for name, case in family()
}
