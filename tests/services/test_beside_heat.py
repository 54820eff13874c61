"""The real Heat creates each type's example. Stoker adopts it, and has to tell the same of it."""

import json
import os
from contextlib import closing

import pytest
from support.example_stacks import ExampleStack
from support.examples import DECLARED, SUBJECT, cloud_drivers, stack_of
from support.heats import heat_of
from support.lab_world import LabWorld
from support.services import HOT

from stoker.drivers.registry import TYPES

pytestmark = [pytest.mark.lab, pytest.mark.thorough]
# These are different at each reading.
PASSING = {"console_urls", "HeadContainer"}
WRONG_IN_HEAT = {
    "OS::Swift::Container": {"DomainName", "RootURL", "WebsiteURL"},  # They start with `b''://`.
    "OS::Octavia::AvailabilityZone": {"availability_zone_profile_id"},  # It is null.
    "AWS::EC2::EIPAssociation": {"(reference)"},  # It is a name that nothing has.
}
BEYOND_HEAT = {
    **dict.fromkeys(
        ("OS::Neutron::VPNService", "OS::Neutron::IPsecSiteConnection"),
        "it waits for a status of the service that needs a connection",
    ),
    "OS::Neutron::FloatingIPPortForward": "it fails with a KeyError",
    "OS::Octavia::Quota": "it fails with a TypeError",
    "OS::Aodh::LBMemberHealthAlarm": "it needs a real pool, and has no attributes",
}
# Stoker has defaults for these, where Heat needs a value.
NEEDED = {
    "aggregation_method": lambda: "mean",
    "comparison_operator": lambda: "eq",
    "provider_name": lambda: "amphora",
    "segmentation_id": lambda: 100 + os.getpid() % 900,
}


def for_heat(resources):
    for body in resources.values():
        declared = getattr(TYPES.get(body["type"]), "properties", None) or {}
        for name in NEEDED.keys() & declared.keys():
            body["properties"].setdefault(name, NEEDED[name]())
    return resources


def outputs_for(resource_type):
    own = {
        name: {"get_attr": [SUBJECT, name]} for name in resource_type.attributes.keys() - PASSING
    }
    wrong = WRONG_IN_HEAT.get(resource_type.name, ())
    values = own | {"(reference)": {"get_resource": SUBJECT}}
    return {name: {"value": value} for name, value in values.items() if name not in wrong}


@pytest.mark.parametrize(
    "declared",
    [each for each in DECLARED if cloud_drivers(each) and each.name not in BEYOND_HEAT],
    ids=lambda each: each.name,
)
def test_its_attributes_are_heats(tmp_path, declared):
    with closing(LabWorld(tmp_path)) as lab:
        stack, heat = ExampleStack(lab, is_admin=True), heat_of(lab)
        stack.require_services(resources := stack_of(declared, declared.example))
        template = HOT | {"resources": for_heat(resources), "outputs": outputs_for(declared)}
        body = {"stack_name": "web", "template": json.loads(lab.localised(json.dumps(template)))}
        heat.api("POST", "/stacks", body | {"timeout_mins": 2})
        status, shown = heat.status(), heat.api("GET", heat.address("web"))["stack"]
        assert status == "CREATE_COMPLETE", shown["stack_status_reason"]
        heats = {
            e["output_key"]: e["output_value"] for e in shown["outputs"] if "output_error" not in e
        }
        lab.stack("adopt", "web", "--from-heat", "--yes").expect(0)
        ours = lab.show()["outputs"]
        lab.stack("check", "web").expect(0)
        stack.delete()
        unlike = {name: (ours[name], each) for name, each in heats.items() if ours[name] != each}
        assert not unlike, str(unlike)
