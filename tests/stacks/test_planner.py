"""What the planner tells of a template, with no cloud."""

import json

from support.parts import attr, group, resource, value

from stoker.base.values import UNKNOWN
from stoker.hot.bundle import Bundle
from stoker.hot.files import Files
from stoker.stacks.planner import validate


def template(resources, **sections):
    body = {"heat_template_version": "2018-08-31", "resources": resources, **sections}
    return json.dumps(body, indent=1)


def test_it_lists_the_resources_at_every_depth_with_their_metadata():
    leaf = value(1, metadata={"who": {"get_param": "who"}})
    member = resource("inner.yaml", who="n%index%") | {"metadata": {"a": 1}}
    files = {
        "inner.yaml": template({"leaf": leaf}, parameters={"who": {"type": "string"}}),
        "top.yaml": template(
            {
                "many": group(2, member),
                "none": group(0, member),
                "last": value(2, metadata={"late": attr("many", "refs")}),
            }
        ),
    }
    planned = validate(Bundle.read("top.yaml", [], {}, Files(files)), "web")
    found = {each.path: (each.type, each.place.file, each.metadata) for each in planned.resources()}
    assert found == {
        "many": ("OS::Heat::ResourceGroup", "top.yaml", {}),
        "many/0": ("inner.yaml", "top.yaml", {"a": 1}),
        "many/0/leaf": ("OS::Heat::Value", "inner.yaml", {"who": "n0"}),
        "many/1": ("inner.yaml", "top.yaml", {"a": 1}),
        "many/1/leaf": ("OS::Heat::Value", "inner.yaml", {"who": "n1"}),
        "none": ("OS::Heat::ResourceGroup", "top.yaml", {}),
        "last": ("OS::Heat::Value", "top.yaml", {"late": UNKNOWN}),
    }
