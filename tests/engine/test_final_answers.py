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
