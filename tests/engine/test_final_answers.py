"""An answer that cannot change ends the work soon, and is not retried until the time limit."""

import pytest
from support.parts import PUBLIC_KEY, balancer, network, resource


@pytest.mark.parametrize(
    ("status", "template", "path"),
    [(501, balancer(), "/healthmonitors"), (401, network(), "/subnets")],
)
def test_it_fails_within_minutes(sim, status, template, path):
    sim.fault("reject", method="POST", path=path, status=status)
    start = sim.now()
    assert str(status) in sim.apply(template, code=1).out
    assert sim.now() - start < 180
    sim.heal()
    sim.delete()
    assert sim.holds() == {}


def test_a_resource_that_has_failed_before_its_create_fails_in_the_same_way_again(world):
    key = {"name": "key", "public_key": PUBLIC_KEY}
    world.call("os-keypairs", "POST", body={"keypair": key})
    for _ in range(3):
        ran = world.apply({"key": resource("OS::Nova::KeyPair", **key)}, code=1)
        assert "exists already" in ran.out
    world.delete()
    assert world.holds() == {"keypairs": 1}
