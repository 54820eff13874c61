"""What `check` and `apply` make of changes to a load balancer, and of a provider's limits."""

import pytest
from support.parts import balancer, ref, resource

pytestmark = pytest.mark.thorough
RULE = {"type": "PATH", "compare_type": "EQUAL_TO", "value": "/a"}


def with_policy():
    policy = resource("OS::Octavia::L7Policy", listener=ref("listener"), action="REJECT")
    return {k: v for k, v in balancer().items() if k != "monitor"} | {"policy": policy}


def drift(world, state):
    return [each for each in world.drift() if each["state"] == state]


def test_check_reports_what_was_added_or_set_by_hand_and_apply_leaves_the_additions(world):
    world.apply(with_policy())
    ids = world.ids()
    world.assert_settled(with_policy())

    def add(path, **body):
        (made,) = world.api("octavia", "POST", path, body).values()
        world.settle("loadbalancers", ids["balancer"])
        return made["id"]

    tcp = {"loadbalancer_id": ids["balancer"], "protocol": "TCP"}
    check = {"pool_id": ids["pool"], "type": "TCP", "delay": 5, "timeout": 2, "max_retries": 2}
    member = {"address": "10.1.0.66", "protocol_port": 80}
    added = {
        add("/listeners", listener=tcp | {"protocol_port": 22}): "balancer",
        add("/pools", pool=tcp | {"lb_algorithm": "ROUND_ROBIN"}): "balancer",
        add(f"/pools/{ids['pool']}/members", member=member): "pool",
        add("/healthmonitors", healthmonitor=check): "pool",
        add(
            "/l7policies", l7policy={"listener_id": ids["listener"], "action": "REJECT"}
        ): "listener",
        add(f"/l7policies/{ids['policy']}/rules", rule=RULE): "policy",
    }
    world.change("listeners", ids["listener"], allowed_cidrs=["192.0.2.0/24"])
    world.settle("loadbalancers", ids["balancer"])
    world.change("pools", ids["pool"], session_persistence={"type": "SOURCE_IP"})
    world.settle("loadbalancers", ids["balancer"])

    assert {each["id"]: each["path"] for each in drift(world, "added")} == added
    assert sorted(each["path"] for each in drift(world, "changed")) == ["listener", "pool"]
    before = world.census()
    world.apply(with_policy())
    assert world.get("listeners", ids["listener"])["allowed_cidrs"] is None
    assert not world.get("pools", ids["pool"]).get("session_persistence")
    assert (world.census(), drift(world, "changed")) == (before, [])


def test_another_stacks_rule_is_no_drift_and_is_not_deleted_with_our_policy(world):
    world.apply(with_policy())
    policy = world.ids()["policy"]
    world.apply({"rule": resource("OS::Octavia::L7Rule", l7policy=policy, **RULE)}, name="theirs")
    world.stack("check", "web").expect(0)
    assert "belongs to stack 'theirs'" in world.delete(code=3).text
    world.stack("check", "theirs").expect(0)


def test_a_balancer_without_its_vip_port_is_broken_and_apply_asks_to_replace_it(world):
    template = {name: balancer()[name] for name in ("network", "subnet", "balancer")}
    world.apply(template)
    world.destroy("ports", world.all("loadbalancers")[0]["vip_port_id"])
    (change,) = drift(world, "broken")
    assert (change["path"], "VIP port" in change["reason"]) == ("balancer", True)
    world.apply(template, code=2)
    world.apply(template, "--yes")
    (new,) = world.all("loadbalancers")
    assert world.get("ports", new["vip_port_id"])


def test_a_dropped_position_moves_a_policy_to_the_end(world):
    def stack(**position):
        second = resource(
            "OS::Octavia::L7Policy", listener=ref("listener"), action="REJECT", **position
        )
        return with_policy() | {"second": second | {"depends_on": "policy"}}

    world.apply(stack(position=1))
    assert world.get("l7policies", world.ids()["second"])["position"] == 1
    world.apply(stack())
    assert world.get("l7policies", world.ids()["second"])["position"] == 2
    world.assert_settled(stack())


def test_what_a_provider_does_not_support_fails_at_once(sim):
    template = balancer()
    template["balancer"]["properties"]["provider"] = "ovn"
    assert "does not support a requested option" in sim.apply(template, code=1).text
    assert sum(path.endswith("/listeners") for _, path in sim.writes()) == 1
    sim.delete()
    assert sim.census() == {}
