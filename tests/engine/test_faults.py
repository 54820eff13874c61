"""Lost replies, outages and crashes, on both clouds."""

import json

import pytest
from support.parts import (
    PUBLIC_KEY,
    network,
    port,
    resource,
    routed_network,
    server_with_volume,
    web_tier,
)

CREATES = [
    *(("POST", f"/{name}$") for name in ("networks", "subnets", "routers", "security-groups")),
    *(
        ("POST", f"/{name}$")
        for name in ("security-group-rules", "ports", "floatingips", "servers")
    ),
    *(("POST", f"/{name}$") for name in ("volumes", "os-volume_attachments", "loadbalancers")),
    *(("POST", f"/{name}$") for name in ("listeners", "pools", "healthmonitors")),
    ("POST|PUT", r"/members(\?|$)"),
    ("PUT", "/add_router_interface$"),
]


def assert_whole(world, count):
    assert world.holds() == web_tier(count)
    ids = world.ids()
    assert len(world.members(ids["pool"])) == count
    assert len(world.get("security-groups", ids["firewall"])["security_group_rules"]) == 4


def test_the_first_create_reply_of_every_kind_is_lost(world):
    for method, path in CREATES:
        world.fault("lose_reply", method=method, path=path, times=1)
    world.apply("web-tier.yaml", count=2)
    assert world.fired() == [1] * len(CREATES)
    assert_whole(world, 2)

    world.fault("lose_reply", method="DELETE")
    world.fault("drop", method="PUT")
    world.delete()
    assert world.holds() == {}


@pytest.mark.thorough
def test_one_call_in_five_answers_503(world):
    world.fault("reject", chance=0.2)
    world.apply("web-tier.yaml", "--timeout", "15m", count=2)
    assert_whole(world, 2)
    world.delete()
    assert world.holds() == {}
    assert world.fired()[0] > 10


def test_a_gateways_404_makes_nothing_forgotten_or_doubled(world):
    world.apply("server-volume.yaml")
    ids, held = world.ids(), world.holds()
    world.fault("reject", status=404, reply="<html><h1>404 Not Found</h1></html>")

    assert "404" in world.apply("server-volume.yaml", "--timeout", "15s", code=1).out
    assert "Still waiting for" in world.delete("--timeout", "15s", code=1).out
    assert (world.ids(), world.holds()) == (ids, held)

    world.heal(after=20)
    world.delete()
    assert world.holds() == {}


def test_a_hand_made_route_pins_the_router_interface(world):
    world.apply(routed_network())
    routes = [{"destination": "192.0.2.0/24", "nexthop": "10.1.0.9"}]
    world.change("routers", world.ids()["router"], routes=routes)
    assert "192.0.2.0/24" in world.delete().err
    assert world.holds() == {}


def test_kill_9_in_mid_create_and_in_mid_delete(world):
    arguments = world.apply_arguments("web-tier.yaml", count=2)
    # The request outlives the process, and lands after the next run has started to look for it.
    world.fault("delay", method="POST", path="/servers$", seconds=8, times=1)
    world.kill_at("POST", "/loadbalancers$", "apply", *arguments)
    world.kill_at("POST", "/servers$", "apply", *arguments)
    assert world.show()["status"] == "CREATE_IN_PROGRESS"
    assert world.apply("web-tier.yaml", "--json", count=2).json()["status"] == "CREATE_COMPLETE"
    assert_whole(world, 2)

    world.kill_at("DELETE", "/servers/", "delete", "web", "--yes")
    world.kill_at("DELETE", "/ports/", "delete", "web", "--yes")
    world.delete()
    assert world.holds() == {}


def test_a_delete_waits_for_a_create_that_is_still_on_its_way(world):
    world.fault("delay", method="POST", path="/networks$", seconds=12)
    world.kill_at("POST", "/networks$", "apply", *world.apply_arguments(network()))
    landed_by = world.now() + 14

    world.delete()

    world.sleep(max(0, landed_by - world.now()))
    assert world.holds() == {}


def test_deletes_that_are_accepted_but_not_done_are_sent_again(world):
    world.apply(server_with_volume())
    paths = ("/servers/", "/volumes/", "/ports/", "/subnets/", "/networks/")
    for path in paths:
        world.fault("swallow", method="DELETE", path=path, times=1)
    gone = {"itemNotFound": {"code": 404, "message": "Instance could not be found"}}
    world.fault(
        "reject", method="DELETE", path="/servers/", times=1, status=404, reply=json.dumps(gone)
    )
    world.delete()
    assert world.fired() == [1] * 6
    assert world.holds() == {}


def test_a_delete_that_policy_forbids_is_reported_and_the_rest_is_finished(world):
    address = resource(
        "OS::Neutron::FloatingIP", floating_network="public", port_id={"get_resource": "port"}
    )
    world.apply(routed_network() | {"port": port(), "address": address})
    address_id = world.ids()["address"]
    refusal = {"NeutronError": {"type": "PolicyNotAuthorized", "message": "disallowed by policy"}}
    world.fault(
        "reject", method="DELETE", path="/floatingips/", status=403, reply=json.dumps(refusal)
    )

    ran = world.delete(code=3)

    assert world.holds() == {"floatingips": 1}
    assert f"openstack floating ip delete {address_id}" in ran.out
    assert "disallowed by policy" in ran.out


def test_a_stale_list_does_not_make_a_refused_delete_look_done(sim):
    sim.apply({"network": resource("OS::Neutron::Net")})
    refusal = {"NeutronError": {"type": "Conflict", "message": "Try again."}}
    sim.fault("reject", method="DELETE", status=409, reply=json.dumps(refusal), times=1)
    empty = {"status": 200, "reply": '{"networks": []}'}
    sim.fault("reject", method="GET", path=r"/networks\?id=", skip=1, times=1, **empty)

    sim.delete()

    assert (sim.fired(), sim.census()) == ([1, 1], {})


def test_nor_does_one_that_lacks_a_young_object_whose_delete_was_swallowed(sim):
    sim.apply({"network": resource("OS::Neutron::Net")})
    sim.fault("swallow", method="DELETE", times=1)
    empty = {"status": 200, "reply": '{"networks": []}'}
    sim.fault("reject", method="GET", path=r"/networks\?id=", skip=1, times=1, **empty)

    sim.delete()

    assert (sim.fired(), sim.census()) == ([1, 1], {})


def test_an_empty_answer_to_a_read_is_asked_again(sim):
    sim.fault("swallow", method="GET", path="/os-keypairs/", times=1)
    sim.apply({"key": resource("OS::Nova::KeyPair", name="key", public_key=PUBLIC_KEY)})
    assert (sim.fired(), sim.census()) == ([1], {"keypairs": 1})
