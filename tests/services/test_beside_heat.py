"""The real Heat creates each type's example. Stoker adopts it, and has to tell the same of it."""

import json
import os
from contextlib import closing

import pytest
from support.example_stacks import ExampleStack
from support.examples import DECLARED, SUBJECT, cloud_drivers, stack_of
from support.heats import heat_of
from support.lab_world import LabWorld
from support.parts import balancer, network, ref, resource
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


SUBNET = {"network": ref("network"), "cidr": "10.1.0.0/24"}
POOL = {"loadbalancer": ref("balancer"), "protocol": "HTTP", "lb_algorithm": "ROUND_ROBIN"}
ON_NETWORK = {"network": ref("network"), "depends_on": "subnet"}
RANGE = {"allocation_pools": [{"start": "10.1.0.50", "end": "10.1.0.60"}]}
PAIR = {"allowed_address_pairs": [{"ip_address": "10.9.0.0/24"}]}
ADDRESSING = ("gateway_ip", "allocation_pools", "dns_nameservers", "host_routes", "enable_dhcp")
FILTERING = ("port_security_enabled", "security_groups", "allowed_address_pairs")
TLS = ("tls_enabled", "tls_versions", "tls_ciphers", "alpn_protocols", "session_persistence")
# A type, its collection, its usual properties, the fields to compare, and pairs of more properties.
IN_DOUBT = [
    ("OS::Neutron::Subnet", "subnets", SUBNET, ADDRESSING, pair)
    for pair in (
        ({"gateway_ip": "10.1.0.254"}, {}),
        ({}, {"gateway_ip": None}),
        ({"gateway_ip": None}, {}),
        (RANGE, {}),
        (RANGE, {"allocation_pools": None}),
        ({"dns_nameservers": ["10.0.0.2", "10.0.0.1"], "enable_dhcp": False}, {}),
        ({}, {"cidr": "10.1.0.0/23"}),
    )
]
IN_DOUBT += [
    ("OS::Neutron::Port", "ports", ON_NETWORK, FILTERING, pair)
    for pair in (
        ({"port_security_enabled": False}, {}),
        ({}, {"port_security_enabled": False}),
        ({"security_groups": []}, {}),
        ({}, {"security_groups": []}),
        (PAIR, {"allowed_address_pairs": None}),
    )
]
IN_DOUBT += [
    ("OS::Octavia::Pool", "pools", POOL, TLS, ({}, {"tls_enabled": True})),
    ("OS::Octavia::Pool", "pools", POOL, TLS, ({"session_persistence": {"type": "SOURCE_IP"}}, {})),
]


@pytest.mark.parametrize(("type_name", "collection", "usual", "fields", "pair"), IN_DOUBT)
def test_an_update_gives_what_heat_creates(lab, type_name, collection, usual, fields, pair):
    around = {
        "subnets": {"network": network()["network"]},
        "ports": network(),
        "pools": network() | {"balancer": balancer()["balancer"]},
    }[collection]
    before, after = (around | {SUBJECT: resource(type_name, **usual | each)} for each in pair)
    lab.apply(before)
    lab.apply(after, "--yes")
    (heat := heat_of(lab)).create(after, "heats")
    ours, heats = (lab.get(collection, ids[SUBJECT]) for ids in (lab.ids(), heat.ids("heats")))
    lab.delete()
    heat.delete("heats")
    assert {name: ours[name] for name in fields} == {name: heats[name] for name in fields}
