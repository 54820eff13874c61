"""The OS::Senlin:: types hold real clusters."""

import pytest
from support.clusters import BALANCING, NETWORK, health
from support.services import Service


def template(size=2, flavor="m1.tiny", **more):
    def resource(name, /, **properties):
        return {"type": f"OS::Senlin::{name}", "properties": properties}

    cluster, profile = {"get_resource": "cluster"}, {"get_resource": "profile"}
    server = {
        "flavor": flavor,
        "image": "cirros",
        "networks": [{"subnet": {"get_resource": "sub"}}],
    }
    balancing = BALANCING | {side: {"subnet": {"get_resource": "sub"}} for side in ("pool", "vip")}
    resources = NETWORK | {
        "profile": resource("Profile", type="os.nova.server-1.0", properties=server),
        "health": resource("Policy", type="senlin.policy.health-1.1", properties=health()),
        "cluster": resource(
            "Cluster",
            name="fleet",
            profile=profile,
            desired_capacity=size,
            policies=[{"policy": {"get_resource": "health"}}],
        ),
        "balancing": resource(
            "Policy",
            type="senlin.policy.loadbalance-1.1",
            properties=balancing,
            bindings=[{"cluster": cluster}],
        ),
        "extra": resource("Node", name="extra", profile=profile, cluster=cluster),
        "loner": resource("Node", name="loner", profile=profile),
    }
    return {name: each for name, each in (resources | more).items() if each}


@pytest.mark.thorough
def test_a_stack_holds_a_cluster_that_heals_and_changes(world):
    world.apply(template())
    assert (world.census()["servers"], world.census()["members"]) == (4, 3)
    world.assert_settled(template())

    whole, victim = world.census(), world.all("servers")[0]["id"]
    with world.worker():
        world.destroy("servers", victim)
        world.sleep(60)
        assert world.census() == whole
        world.apply(template(1, "m1.small", balancing=None, extra=None), "--yes")
    assert [world.flavor_of(each["id"]) for each in world.all("servers")] == ["m1.small"] * 2
    assert "loadbalancers" not in world.census()
    world.delete()
    assert world.census() == {}
    assert world.cluster("list", "--json").json() == []


@pytest.mark.parametrize("path", ["/ports$", "/servers$", "/members"])
@pytest.mark.parametrize("resumes", [True, False])
def test_a_killed_stack_takes_its_cluster_along(sim, path, resumes):
    sim.kill_at("POST|PUT", path, "apply", *sim.apply_arguments(template()))
    if resumes:
        sim.apply(template())
        assert (sim.census()["servers"], sim.census()["members"]) == (4, 3)
    sim.delete()
    assert sim.census() == {}


def test_a_cluster_that_was_deleted_by_hand_is_made_again(sim):
    sim.apply(template())
    whole = sim.census()
    sim.cluster("delete", "fleet", "--yes").expect(0)
    sim.apply(template(), "--yes")
    assert sim.census() == whole


def test_a_stack_does_not_take_a_cluster_that_is_not_its_own(sim):
    sim.apply(template())
    held = {each["id"] for each in sim.all("servers")}
    alone = template(balancing=None, extra=None, loner=None)
    assert "called 'fleet' already" in sim.apply(alone, name="second", code=1).text
    sim.delete(name="second")
    assert {each["id"] for each in sim.all("servers")} == held


def test_a_bad_spec_in_a_template_is_refused_with_its_line(sim):
    bad = template()
    bad["profile"]["properties"]["properties"]["flavour"] = "m1.tiny"
    refusal = sim.apply(bad, code=2).err
    assert "template.yaml:" in refusal and "flavour" in refusal
    assert sim.census() == {}


def test_a_receiver_scales_its_cluster_and_an_apply_keeps_that(sim):
    properties = {"cluster": {"get_resource": "cluster"}, "action": "CLUSTER_SCALE_OUT"}
    grow = {"type": "OS::Senlin::Receiver", "properties": properties | {"params": {"count": 2}}}
    path = sim.template(
        template(1, extra=None, loner=None, grow=grow),
        outputs={"url": {"value": {"get_attr": ["grow", "channel", "alarm_url"]}}},
    )
    with Service(sim, "--os-cloud", sim.project) as service:
        arguments = path, "--signal-url", service.url, "--json"
        url = sim.apply(*arguments, "--show-secrets").json()["outputs"]["url"]
        service.send("POST", url, by=None).expect(200)
        sim.sleep(60)
        assert sim.census()["servers"] == 3
    sim.apply(*arguments)
    assert sim.census()["servers"] == 3
