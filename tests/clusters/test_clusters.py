"""A cluster ends at the size, profile and policies that were asked for."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.clusters import BALANCING, EVERYTHING, Fleet, health
from support.sim_world import SimWorld
from support.worlds import Survived

from stoker.sim.faults import bad_luck


def flavors(fleet):
    return [fleet.world.flavor_of(server) for server in fleet.ids().values()]


def after_calls(world, count):
    start = len(world.log())
    return lambda: len(world.log()) >= start + count


def test_lost_replies_and_a_kill_in_mid_scale_end_at_the_desired_size(world):
    fleet = Fleet(world)
    world.fault("lose_reply", method="POST", path="/servers$", times=1)
    fleet.apply(1)
    assert world.fired() == [1]
    assert list(fleet.ids()) == ["web-1"]

    words = world.words("scale", ["web", 3], sort="cluster")
    world.kill(lambda: len(world.all("servers")) > 1, words)
    with world.worker():
        fleet.await_health(3)
    assert world.holds() == fleet.bare | {"servers": 3, "ports": fleet.bare["ports"] + 3}

    victim = fleet.ids()["web-1"]
    world.destroy("servers", victim)
    world.kill(lambda: len(world.all("servers")) == 3, world.worker_words("--timeout", "2m"))
    fleet.do("scale", "-1")
    assert [each["status"] for each in fleet.servers().values()] == ["ACTIVE"] * 2
    fleet.assert_deletes_whole()


@pytest.mark.parametrize("calls", range(4, 50, 5))
@pytest.mark.thorough
def test_a_delete_at_any_moment_leaves_the_project_empty(world, calls):
    fleet = Fleet(world)
    arguments = fleet.arguments(2, EVERYTHING, loadbalance=BALANCING, affinity={})
    start = len(world.log())
    world.kill(
        lambda: world.writes(start) and len(world.log()) > start + calls,
        world.words("apply", arguments, sort="cluster"),
    )
    fleet.assert_deletes_whole()


@settings(max_examples=12)
@given(
    seed=st.integers(0, 10_000),
    steps=st.lists(
        st.tuples(
            st.integers(0, 4),
            st.sampled_from(["m1.tiny", "m1.small"]),
            st.booleans(),
            st.integers(5, 80),
        ),
        min_size=1,
        max_size=3,
    ),
)
@pytest.mark.exhaustive
def test_any_changes_kills_and_faults_end_as_last_asked(tmp_path_factory, seed, steps):
    sim = SimWorld(tmp_path_factory.mktemp("any"), seed)
    try:
        fleet = Fleet(sim)
        fleet.apply(1)
        sim.cloud.faults.rules += bad_luck(sim.simulation.clock.dice, sim.project)
        for size, flavor, is_balanced, calls in steps:
            policies = {"health": health(), **({"loadbalance": BALANCING} if is_balanced else {})}
            arguments = fleet.arguments(size, EVERYTHING | {"flavor": flavor}, **policies)
            try:
                sim.kill(after_calls(sim, calls), sim.words("apply", arguments, sort="cluster"))
            except Survived:
                for server in sim.all("servers")[:1]:
                    sim.call("servers", "DELETE", f"/{server['id']}", ok=False)
        sim.heal()
        sim.sleep(200)
        sim.cluster("apply", *arguments).expect(0)
        assert flavors(fleet) == [flavor] * size
        held = sim.census()
        assert held.get("volumes", 0) == held.get("floatingips", 0) == size
        assert held.get("members", 0) == size * is_balanced
        fleet.assert_deletes_whole()
    finally:
        sim.close()


def test_a_delete_takes_over_from_a_worker_in_mid_recovery(sim):
    fleet = Fleet(sim)
    fleet.apply(3, EVERYTHING, health=health())
    with sim.worker():
        sim.destroy("servers", fleet.ids()["web-1"])
        sim.until(lambda: len(sim.all("servers")) == 3)
        fleet.assert_deletes_whole()
        sim.sleep(30)
    assert sim.holds() == fleet.bare


def test_a_second_apply_writes_nothing(sim):
    fleet, policies = Fleet(sim), {"loadbalance": BALANCING, "affinity": {}, "health": health()}
    fleet.apply(2, EVERYTHING, **policies)
    start = len(sim.log())
    fleet.apply(None, EVERYTHING, **policies)
    assert sim.writes(start) == []


def test_scaling_stays_within_its_bounds(sim):
    fleet = Fleet(sim)
    fleet.apply(2, None, ("--min", 1, "--max", 5))
    for change, size in (("+2", 4), ("-50%", 2), ("--out", 3), ("--in", 2), ("5", 5)):
        fleet.do("scale", change)
        assert len(fleet.ids()) == size
    assert "above the maximum (5)" in fleet.do("scale", "+1", code=2).err
    assert "below the minimum (1)" in fleet.do("scale", "0", code=2).err
    fleet.do("scale", "--max", 3)
    assert len(fleet.ids()) == 3


def test_a_scaling_policy_sets_the_step_and_cools_down(sim):
    fleet = Fleet(sim)
    adjustment = {"type": "CHANGE_IN_PERCENTAGE", "number": 50, "min_step": 2, "cooldown": 100}
    policy = {"event": "CLUSTER_SCALE_OUT", "adjustment": adjustment | {"best_effort": True}}
    fleet.apply(2, None, ("--max", 5), scaling=policy)
    fleet.do("scale", "--out")
    assert len(fleet.ids()) == 4
    assert "cooling down" in fleet.do("scale", "--out", code=2).err
    sim.sleep(100)
    fleet.do("scale", "--out")
    assert len(fleet.ids()) == 5


@pytest.mark.parametrize(
    ("criteria", "left"), [("OLDEST_FIRST", "web-3"), ("YOUNGEST_FIRST", "web-1")]
)
def test_the_deletion_policy_chooses_who_goes(sim, criteria, left):
    fleet = Fleet(sim)
    fleet.apply(3, deletion={"criteria": criteria})
    fleet.do("scale", 1)
    assert list(fleet.ids()) == [left]


def test_a_node_waits_for_its_hook(sim):
    fleet, calls = Fleet(sim), []
    sim.cloud.sites["hook"] = lambda path, body: (calls.append(json.loads(body)), (200, ""))[1]
    hooks = {"type": "webhook", "params": {"url": "http://hook/drain"}, "timeout": 600}
    fleet.apply(2, deletion={"criteria": "OLDEST_FIRST", "hooks": hooks})
    ids = fleet.ids()
    assert "its hook" in fleet.do("scale", 1, "--timeout", "60s", code=1).text
    assert fleet.ids() == ids
    assert [call["resource_id"] for call in calls] == [ids["web-1"]]
    fleet.do("node complete", calls[0]["lifecycle_action_token"])
    assert (list(fleet.ids()), len(calls)) == (["web-2"], 1)


def test_nodes_are_spread_over_zones_and_hosts(sim):
    fleet = Fleet(sim)
    made = sim.make("os-aggregates", by="admin", name="east", availability_zone="east")
    for host in ("host1", "host2", "host3", "host4"):
        sim.act("os-aggregates", made, "add_host", {"host": host}, by="admin")
    zones = [{"name": "east", "weight": 200}, {"name": "nova"}]
    fleet.apply(6, zone_placement={"zones": zones}, affinity={})
    assert len({server["hostId"] for server in fleet.servers().values()}) == 6
    fleet.do("scale", 3)
    placed = [server["OS-EXT-AZ:availability_zone"] for server in fleet.servers().values()]
    assert sorted(placed) == ["east", "east", "nova"]
    fleet.assert_deletes_whole()


def test_a_rolling_update_goes_by_batches(sim):
    fleet, fewest = Fleet(sim), [5]
    batch = {"max_batch_size": 2, "pause_time": 30}
    fleet.apply(5, batch=batch)

    def count():
        fewest.append(sum(each["status"] == "ACTIVE" for each in sim.all("servers")))
        sim.later(0.5, count)

    count()
    started = sim.now()
    fleet.apply(None, {"flavor": "m1.small"}, batch=batch)
    assert flavors(fleet) == ["m1.small"] * 5
    assert min(fewest) == 3
    assert sim.now() - started > 2 * 30


def test_an_update_stops_at_the_first_bad_batch(sim):
    fleet = Fleet(sim)
    fleet.apply(3, batch={"max_batch_size": 1, "pause_time": 0})
    ids = fleet.ids()
    bad = {"user_data": "new", "metadata": {"lab_fail_spawn": "99"}}
    assert "has stopped at web-1" in fleet.apply(None, bad, code=1).text
    with sim.worker():
        sim.sleep(120)
    assert [each["status"] for each in fleet.servers().values()] == ["ACTIVE"] * 3
    assert [fleet.ids()[name] for name in ("web-2", "web-3")] == [ids["web-2"], ids["web-3"]]
    fleet.apply(None, {"flavor": "m1.small"})
    assert flavors(fleet) == ["m1.small"] * 3


def test_behind_a_balancer_no_capacity_is_lost_and_no_member_outlives_its_server(sim):
    fleet, looks = Fleet(sim), []
    fleet.apply(2, loadbalance=BALANCING)
    (pool,) = sim.all("pools")

    def look():
        members = sim.members(pool["id"])
        serving = {
            address["addr"]
            for server in sim.all("servers")
            if server["status"] == "ACTIVE" and not server["OS-EXT-STS:task_state"]
            for address in server["addresses"]["net"]
        }
        active = sum(member["provisioning_status"] == "ACTIVE" for member in members)
        looks.append((active >= 2, {member["address"] for member in members} <= serving))
        sim.later(0.2, look)

    look()
    fleet.apply(None, {"flavor": "m1.small"}, loadbalance=BALANCING)
    fleet.do("node replace", next(iter(fleet.ids())))
    assert set(looks) == {(True, True)}
    assert flavors(fleet) == ["m1.small"] * 2
    assert fleet.pooled() == sorted(fleet.addresses())


@pytest.mark.parametrize("is_borrowed", [False, True], ids=["its own", "borrowed"])
def test_a_balancer_that_was_deleted_by_hand_blocks_nothing(sim, is_borrowed):
    fleet, policy = Fleet(sim), dict(BALANCING)
    if is_borrowed:
        subnet = sim.ids("base")["sub"]
        policy["loadbalancer"] = sim.make("loadbalancers", vip_subnet_id=subnet)
    fleet.apply(3, loadbalance=policy)
    sim.destroy("loadbalancers", sim.all("loadbalancers")[0]["id"], "?cascade=true")
    fleet.do("scale", 1, code=int(is_borrowed))
    assert len(fleet.ids()) == 1
    fleet.assert_deletes_whole()


def test_a_borrowed_balancer_and_server_group_are_spared(sim):
    fleet = Fleet(sim)
    balancer = sim.make("loadbalancers", vip_subnet_id=sim.ids("base")["sub"])
    sim.make("os-server-groups", name="ours", policy="anti-affinity")
    fleet.bare = sim.holds()
    group = {"servergroup": {"name": "ours"}}
    fleet.apply(2, loadbalance=BALANCING | {"loadbalancer": balancer}, affinity=group)
    assert len(sim.all("os-server-groups")[0]["members"]) == 2
    fleet.assert_deletes_whole()


def test_a_server_is_adopted_healed_and_let_go(sim):
    fleet, network = Fleet(sim), {"uuid": sim.ids("base")["net"]}
    fleet.apply(1, health=health())
    assert "belongs to" in fleet.do("node adopt", fleet.ids()["web-1"], code=2).err
    stranger = sim.boot(**network)
    fleet.do("node adopt", "strangers")
    assert fleet.show()["size"] == 2
    sim.act("servers", stranger, "os-stop")
    sim.sleep(5)
    fleet.do("recover")
    assert sim.get("servers", stranger)["status"] == "ACTIVE"
    fleet.do("node remove", "web-2", "--keep")
    fleet.do("delete")
    assert [(each["id"], each["tags"]) for each in sim.all("servers")] == [(stranger, [])]


def test_an_adopted_server_that_is_deleted_is_made_from_the_profile(sim):
    fleet = Fleet(sim)
    fleet.apply(0)
    fleet.do("node adopt", stranger := sim.boot(uuid=sim.ids("base")["net"]))
    sim.destroy("servers", stranger)
    fleet.do("recover")
    assert list(fleet.ids()) == ["web-1"]
    fleet.assert_deletes_whole()


def test_a_node_with_its_own_profile_is_passed_by(sim):
    fleet = Fleet(sim)
    fleet.apply(1)
    fleet.do("node add", "--profile", fleet.profile(flavor="m1.large"))
    fleet.apply(None, {"flavor": "m1.small"})
    assert flavors(fleet) == ["m1.small", "m1.large"]


def test_nodes_can_be_stacks(sim):
    fleet = Fleet(sim)
    server = {
        "flavor": {"get_param": "flavor"},
        "image": "cirros",
        "networks": [{"network": "net"}],
    }
    attachment = {"instance_uuid": {"get_resource": "vm"}, "volume_id": {"get_resource": "disk"}}
    sim.template(
        {
            "vm": {"type": "OS::Nova::Server", "properties": server},
            "disk": {"type": "OS::Cinder::Volume", "properties": {"size": 1}},
            "link": {"type": "OS::Cinder::VolumeAttachment", "properties": attachment},
        },
        "node.yaml",
        parameters={"flavor": {"type": "string"}},
        outputs={"server": {"value": {"get_resource": "vm"}}},
    )

    def profile(flavor):
        properties = {"template": "node.yaml", "parameters": {"flavor": flavor}}
        return fleet.spec("stack", "os.heat.stack", properties)

    fleet.apply(2, profile("m1.tiny"), health=health())
    whole, victim = sim.holds(), sim.all("servers")[0]["id"]
    with sim.worker():
        sim.destroy("servers", victim)
        fleet.await_health(2, without=[victim])
    fleet.apply(None, profile("m1.small"))
    assert (sim.holds(), flavors(fleet)) == (whole, ["m1.small"] * 2)
    assert {volume["status"] for volume in sim.all("volumes")} == {"in-use"}
    shown = {node["outputs"]["server"] for node in fleet.show()["nodes"]}
    assert shown == set(fleet.ids().values())
    fleet.assert_deletes_whole()


PROFILE = "type: os.nova.server\nversion: 1.0\nproperties:\n  image: cirros\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PROFILE + "  flavour: m1.tiny\n", "bad.yaml:5: property 'flavour'"),
        (PROFILE + "  flavor: m1.huge\n", "bad.yaml:5"),
        (PROFILE + "  flavor: m1.tiny\n  context: {region_name: two}\n", "bad.yaml:6"),
        (PROFILE + "  flavor: m1.tiny\n  availability_zone: mars\n", "bad.yaml:6"),
        (PROFILE + "\tflavor: m1.tiny\n", "tab"),
        ("type: container.dockerinc.docker\nversion: 1.0\n", "bad.yaml:1"),
        ("type: os.nova.server\nversion: 7\n", "bad.yaml:2"),
        ("", "bad.yaml"),
    ],
)
@pytest.mark.thorough
def test_a_bad_profile_is_refused_with_its_line(world, text, message):
    fleet = Fleet(world)
    fleet.apply(1)
    before, start = fleet.show(), len(world.log())
    (world.folder / "bad.yaml").write_text(text)
    assert message in fleet.apply(2, world.folder / "bad.yaml", code=2).err
    assert (fleet.show(), world.writes(start)) == (before, [])


@pytest.mark.parametrize(
    ("more", "policies", "message"),
    [
        (("--min", 3, "--max", 2), {}, "minimum (3) is above the maximum (2)"),
        ((), {"region_placement": {}}, "region_placement.yaml:"),
        ((), {"health": health(modes=["LIFECYCLE_EVENTS"])}, "LIFECYCLE_EVENTS"),
        ((), {"health": health(interval=1)}, "'detection.interval'"),
        ((), {"batch": {}, "batch_": {}}, "has one batch policy"),
        ((), {"loadbalance": BALANCING | {"vip": {"subnet": "lost"}}}, "loadbalance.yaml:"),
    ],
)
@pytest.mark.thorough
def test_a_bad_policy_or_size_makes_no_cluster(world, more, policies, message):
    fleet = Fleet(world)
    assert message in fleet.apply(2, None, more, code=2, **policies).err
    assert world.holds() == fleet.bare
    assert world.cluster("list", "--json").json() == []


def test_nodes_are_not_deleted_without_consent(sim):
    fleet = Fleet(sim)
    fleet.apply(2)
    for command in (["scale", "web", 1], ["delete", "web"]):
        assert "--yes" in sim.cluster(*command).expect(2).err
    assert len(fleet.ids()) == 2


def test_an_update_that_a_lock_stops_is_blocked_by_name(sim):
    fleet = Fleet(sim)
    fleet.apply(1)
    (server,) = fleet.ids().values()
    sim.act("servers", server, "lock")

    assert f"openstack server unlock {server}" in fleet.apply(1, {"flavor": "m1.small"}, code=3).out

    sim.act("servers", server, "unlock")
    fleet.apply(1, {"flavor": "m1.small"})
    assert (sim.flavor_of(server), fleet.show()["blockers"]) == ("m1.small", [])
