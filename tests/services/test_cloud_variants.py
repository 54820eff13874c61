"""Every type, on clouds that differ from the usual one. The lab runs those that it is set to."""

import pytest
from support.example_stacks import ExampleStack
from support.examples import DECLARED, cloud_drivers, stack_of, updated_example
from support.parts import network, port, resource, server

from stoker.drivers.purge_rules import NotPurged
from stoker.drivers.registry import TYPES

pytestmark = pytest.mark.thorough
LACKS = {
    "dual-stack": (),
    "dns": (),
    "no-routers": ("Router", "FloatingIP", "EIP", "Route"),
    "no-octavia": ("Octavia",),
}
OFF_THE_NETWORK = ("Aodh", "Barbican", "Designate", "Glance", "Swift")  # One variant will do.
IN_A_PROJECT = [
    each
    for each in DECLARED
    if cloud_drivers(each) and not isinstance(cloud_drivers(each)[0].purge, NotPurged)
]


def is_offered(resource_type, variant):
    types = [each["type"] for each in stack_of(resource_type, resource_type.example).values()]
    return not any(word in each for word in LACKS[variant] for each in types)


def with_ipv6(resources):
    """Each network gets a SLAAC subnet, before anything else is put on it."""
    modes = {"ip_version": 6, "ipv6_address_mode": "slaac", "ipv6_ra_mode": "slaac"}
    networks = [name for name, each in resources.items() if each["type"] == "OS::Neutron::Net"]
    return resources | {
        f"{name}_v6": resource(
            "OS::Neutron::Subnet", network={"get_resource": name}, cidr=f"fd00:{n}::/64", **modes
        )
        for n, name in enumerate(networks, 1)
    }


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("variant", "name"),
    [
        (variant, each.name)
        for variant in LACKS
        for each in IN_A_PROJECT
        if is_offered(each, variant)
        if variant == "no-routers" or each.name.split("::")[1] not in OFF_THE_NETWORK
    ],
)
def test_a_type_is_created_updated_and_removed(world, variant, name):
    if variant != "dual-stack":
        world.require(variant)
    stack, declared = ExampleStack(world), TYPES[name]
    for resources in filter(
        None, (stack_of(declared, declared.example), updated_example(declared))
    ):
        resources = with_ipv6(resources) if variant == "dual-stack" else resources
        stack.apply(resources)
        stack.assert_settled(resources)
    if variant.startswith("no-"):  # A purge also lists every kind that the cloud lacks.
        world.purge("--yes")
        stack.assert_nothing_is_left()
    else:
        stack.delete()


@pytest.mark.parametrize(
    ("variant", "needing"),
    [
        ("no-routers", resource("OS::Neutron::Router")),
        (
            "no-octavia",
            resource("OS::Octavia::LoadBalancer", vip_subnet={"get_resource": "subnet"}),
        ),
    ],
)
def test_a_type_that_the_cloud_lacks_fails_soon_and_leaves_the_stack_deletable(
    world, variant, needing
):
    world.require(variant)
    start = world.now()
    ran = world.stack("apply", *world.apply_arguments(network() | {"needing": needing}))
    assert ran.code in (1, 2) and world.now() - start < 90
    world.stack("delete", "web", "--yes")
    assert world.holds() == {}


def test_a_dns_name_is_settled_although_neutron_lower_cases_it(world):
    world.require("dns")
    template = network() | {"port": port(dns_name="Web-One"), "server": server(name="Two")}
    world.apply(template)
    assert world.get("ports", world.ids()["port"])["dns_name"] == "web-one"
    world.assert_settled(template)


def test_a_dns_name_is_settled_although_neutron_ignores_it_under_its_default_domain(world):
    world.require("dns-default")
    world.apply(template := network() | {"port": port(dns_name="web")})
    assert not world.get("ports", world.ids()["port"])["dns_name"]
    world.assert_settled(template)
