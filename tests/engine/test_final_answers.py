"""An answer that cannot change ends the work soon, and is not retried until the time limit."""

import pytest
from support.parts import PUBLIC_KEY, balancer, network, resource


@pytest.mark.parametrize(
    ("status", "template", "path"),
    [(501, balancer(), "/healthmonitors"), (401, network(), "/subnets")],
)
@pytest.mark.thorough
def test_it_fails_within_minutes(world, status, template, path):
    world.fault("reject", method="POST", path=path, status=status)
    ran = world.stack("apply", *world.apply_arguments(template, "--timeout", "3m")).expect(1)
    assert str(status) in ran.out and "timed out" not in ran.out
    world.heal()
    world.delete()
    assert world.holds() == {}


def test_a_resource_that_has_failed_before_its_create_fails_in_the_same_way_again(world):
    key = {"name": "key", "public_key": PUBLIC_KEY}
    world.call("os-keypairs", "POST", body={"keypair": key})
    for _ in range(3):
        ran = world.apply({"key": resource("OS::Nova::KeyPair", **key)}, code=1)
        assert "exists already" in ran.out
    world.delete()
    assert world.holds() == {"keypairs": 1}


@pytest.mark.lab
@pytest.mark.thorough
def test_octavias_own_501_is_final(lab):
    ran = lab.apply(balancer(algorithm="SOURCE_IP_PORT"), "--timeout", "3m", code=1)
    assert "501" in ran.out and "SOURCE_IP_PORT" in ran.out
    assert sum(path.endswith("/pools") for _, path in lab.writes()) == 1
    lab.delete()
    assert lab.holds() == {}


@pytest.mark.lab
@pytest.mark.thorough
def test_the_401_of_a_real_access_rule_is_final(lab):
    lab.use_credential(access_rules=[{"service": "compute", "method": "GET", "path": "/**"}])
    start = lab.now()
    ran = lab.stack("apply", *lab.apply_arguments(network(), "--timeout", "3m"))
    assert ran.code in (1, 2) and "401" in ran.text and lab.now() - start < 90
    assert lab.holds() == {}


@pytest.mark.lab
@pytest.mark.thorough
def test_the_reason_of_the_real_glance_is_passed_on(lab):
    terms = {"location": "https://images.example.org/disk.raw", "visibility": "public"}
    image = resource("OS::Glance::WebImage", disk_format="raw", container_format="bare", **terms)
    assert "not authorized" in lab.apply({"image": image}, code=1).out
    lab.delete()
