"""A mistake in an output costs only that output, as in Heat."""

import pytest
from support.parts import attr, ref, volume

MISTAKES = {
    "parameter": ({"get_param": "missing"}, "there is no parameter 'missing'"),
    "reference": (ref("missing"), "there is no resource 'missing'"),
    "attribute": (attr("absent", "size"), "the condition of resource 'absent' is false"),
    "function": ({"str_split": [",", "a", 3]}, "there is no part 3"),
    "late": ({"list_join": [",", [attr("disk", "size"), 1]]}, "cannot join a number"),
}


@pytest.mark.thorough
def test_the_stack_is_built_and_each_faulty_output_has_its_error(world):
    outputs = {name: {"value": written} for name, (written, _) in MISTAKES.items()}
    outputs["fine"] = {"value": ref("disk")}
    resources = {"disk": volume(), "absent": volume() | {"condition": False}}
    path = world.template(resources, outputs=outputs)

    ran = world.apply(path, "--json")

    shown = ran.json()
    assert shown["status"] == "CREATE_COMPLETE"
    assert shown["outputs"] == dict.fromkeys(MISTAKES) | {"fine": world.all("volumes")[0]["id"]}
    for name, (_, cause) in MISTAKES.items():
        assert cause in shown["output_errors"][name]
        assert name == "late" or cause in ran.err
    world.assert_settled(path)
    world.delete()
