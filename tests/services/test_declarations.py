"""Each declaration says all that the reference, the purge and the standard tests need."""

import pytest
from support.examples import (
    DECLARED,
    DRIVER_OF,
    NoSample,
    cloud_drivers,
    planned,
    properties_of,
    stack_of,
)

from stoker.base.errors import BadInput
from stoker.drivers.purge_rules import GoesWith
from stoker.schema.properties import Prop
from stoker.stacks.container_types import GROUPS

every_type = pytest.mark.parametrize("declared", DECLARED, ids=lambda each: each.name)


def undocumented(schema, prefix=""):
    for name, prop in (schema or {}).items():
        if isinstance(prop, Prop):
            if not prop.doc:
                yield prefix + name
            yield from undocumented((prop.items or prop).keys, f"{prefix}{name}.")


@pytest.mark.parametrize(
    "declared", [*DECLARED, *dict.fromkeys(GROUPS.values())], ids=lambda each: each.name
)
def test_it_and_each_of_its_properties_has_a_line_of_description(declared):
    assert declared.doc
    assert list(undocumented(declared.properties)) == []


@every_type
def test_it_has_a_valid_example_for_the_fault_tests(declared):
    assert declared.example is not None
    planned(stack_of(declared, declared.example))


@every_type
def test_a_purge_knows_what_it_makes(declared):
    for driver in cloud_drivers(declared):
        assert driver.purge, driver.name
        assert not isinstance(driver.purge, GoesWith) or DRIVER_OF[driver.purge.kind].purge


@every_type
def test_each_property_has_samples_for_the_update_law_or_says_why_not(declared):
    faults = []
    for each in properties_of(declared):
        try:
            for step in ("set", "changed"):
                planned(stack_of(declared, each.written(declared.example, each.states()[step])))
        except (NoSample, BadInput) as error:
            faults.append(f"{each}: {error}")
    assert not faults, "\n".join(["Give these `samples`, `sampled_with` or `untested`:", *faults])
