"""The HTTP client, against the simulated cloud."""

import pytest

from stoker.cloud.errors import NotDelivered, Refused, Unavailable
from stoker.cloud.service import Call
from stoker.services.cinder.dialect import CINDER
from stoker.services.glance.dialect import GLANCE
from stoker.services.neutron.dialect import NEUTRON
from stoker.services.nova.dialect import NOVA
from stoker.services.octavia.dialect import OCTAVIA


def ask(sim, work):
    async def connected():
        async with sim.simulation.connect("demo") as cloud:
            await cloud.get(Call(NEUTRON, "GET", "/networks"))  # So that a connection is reused.
            return await work(cloud)

    return sim.simulation.loop.run_until_complete(connected())


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_a_write_is_never_resent_when_the_connection_drops(sim, method):
    sim.fault("drop", method=method)
    with pytest.raises(Unavailable) as raised:
        ask(sim, lambda cloud: cloud.send(Call(NEUTRON, method, "/networks/x", {})))
    assert not isinstance(raised.value, NotDelivered)
    assert sim.fired() == [1]


def test_glances_reason_is_passed_on(sim):
    with pytest.raises(Refused, match="Glance answered 400: Unable to filter by unknown operator"):
        ask(sim, lambda cloud: cloud.collect(GLANCE, "/images", "images", {"name": "a:b"}))


def test_a_read_is_retried(sim):
    sim.fault("drop", path="/ports", times=2)
    assert ask(sim, lambda cloud: cloud.collect(NEUTRON, "/ports", "ports", {})) == []


def test_pages_are_followed_on_our_own_endpoint_with_our_own_filter(sim):
    ours = [sim.make("networks", name="wanted") for _ in range(5)]
    sim.make("networks", name="other")
    sim.cloud.page_size = 2
    found = ask(
        sim, lambda cloud: cloud.collect(NEUTRON, "/networks", "networks", {"name": "wanted"})
    )
    assert [network["id"] for network in found] == ours


@pytest.mark.parametrize(
    ("service", "path"),
    [(NOVA, "/servers"), (CINDER, "/volumes"), (NEUTRON, "/ports"), (OCTAVIA, "/lbaas/pools")],
)
def test_each_services_own_404_names_the_object(sim, service, path):
    with pytest.raises(Refused) as raised:
        ask(sim, lambda cloud: cloud.get(Call(service, "GET", f"{path}/an-id")))
    assert raised.value.says_gone("an-id")
    assert not raised.value.says_gone("another-id")
    with pytest.raises(Unavailable):
        ask(sim, lambda cloud: cloud.get(Call(service, "GET", "/no-such-route")))


@pytest.mark.parametrize(
    ("service", "listed", "root"),
    [
        (NEUTRON, "https://cloud.test:9696/", "https://cloud.test:9696/v2.0"),
        (NEUTRON, "https://cloud.test/network/v2.0", "https://cloud.test/network/v2.0"),
        (NOVA, "https://cloud.test/v2.1/abc", "https://cloud.test/v2.1/abc"),
        (NOVA, "https://v2.cloud.test/compute", "https://v2.cloud.test/compute/v2.1"),
        (OCTAVIA, "https://cloud.test/v2.0/", "https://cloud.test/v2.0"),
    ],
)
def test_a_catalog_may_leave_the_version_out(service, listed, root):
    assert service.root(listed) == root
