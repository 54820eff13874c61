"""Groups grow, shrink and change in batches."""

import itertools

import pytest
from support.chaos import after_writes
from support.parts import attr, group, network, ref, resource, server, volume

pytestmark = pytest.mark.thorough


def test_removal_policies_pick_the_members_that_go(world):
    def apply(count, *removed, **more):
        policies = [{"resource_list": list(removed)}]
        resources = {"all": group(count, volume(), removal_policies=policies, **more)}
        path = world.template(
            resources, outputs={"removed": {"value": attr("all", "removed_rsrc_list")}}
        )
        removed = world.apply(path, "--yes", "--json").json()["outputs"]["removed"]
        assert world.plan(path) == {}
        assert {each["id"] for each in world.all("volumes")} == set(world.ids().values())
        return [path.removeprefix("all/") for path in world.ids()], removed

    apply(3)
    first = world.ids()
    assert apply(2, 1) == (["0", "2"], ["1"])
    assert apply(2, first["all/0"]) == (["2", "3"], ["0", "1"])
    assert apply(2, first["all/0"], removal_policies_mode="update") == (["1", "2"], ["0"])
    assert world.ids()["all/2"] == first["all/2"]
    world.delete()
    assert world.holds() == {}


def test_a_nested_member_can_be_removed_by_the_id_that_it_gives(sim):
    sim.template(
        {"disk": volume()}, name="inner.yaml", outputs={"OS::stack_id": {"value": ref("disk")}}
    )
    sim.apply({"all": group(2, resource("inner.yaml"))})
    policies = [{"resource_list": [sim.ids()["all/0/disk"]]}]
    sim.apply({"all": group(1, resource("inner.yaml"), removal_policies=policies)}, "--yes")
    assert list(sim.ids()) == ["all/1/disk"]


def watch(sim):
    """Sampled: how many servers there are, and how many of them have an address."""
    samples = []

    def sample():
        servers = sim.all("servers")
        samples.append(
            (len(servers), sum(s["status"] == "ACTIVE" and bool(s["addresses"]) for s in servers))
        )
        sim.later(0.25, sample)

    sample()
    return samples


def fleet(count, policy, **properties):
    return network() | {"all": group(count, server(**properties), update_policy=policy)}


def times_of(sim, start, method, path):
    return [
        each["at"]
        for each in sim.log()[start:]
        if each["method"] == method and each["path"].endswith(path)
    ]


def test_a_group_is_created_in_batches_and_deleted_at_once(sim):
    sim.apply(fleet(5, {"batch_create": {"max_batch_size": 2, "pause_time": 60}}))
    made = times_of(sim, 0, "POST", "/servers")
    assert [later - earlier > 60 for earlier, later in itertools.pairwise(made)] == [
        False,
        True,
        False,
        True,
    ]
    started = sim.now()
    sim.delete()
    assert (sim.now() - started < 15, sim.census()) == (True, {})


@pytest.mark.parametrize(
    "change", [{"user_data": "new"}, {"image": "ubuntu"}, {"flavor": "m1.small"}]
)
@pytest.mark.parametrize(
    ("batch", "in_service", "least", "most"), [(2, 0, 2, 6), (3, 3, 3, 5), (1, 4, 4, 6)]
)
def test_a_rolling_update_keeps_enough_in_service(sim, change, batch, in_service, least, most):
    policy = {"rolling_update": {"max_batch_size": batch, "min_in_service": in_service}}
    sim.apply(fleet(4, policy))
    samples = watch(sim)
    assert "batches" in sim.apply(fleet(4, policy, **change), "--yes").err
    assert min(serving for _, serving in samples) == least
    assert max(count for count, _ in samples) <= most
    assert [sim.census()[each] for each in ("servers", "ports")] == [4, 4]
    sim.assert_settled(fleet(4, policy, **change))


def test_a_rolling_update_stops_at_the_first_bad_batch_and_can_be_undone(world):
    policy = {"rolling_update": {"max_batch_size": 1, "pause_time": 1}}
    world.apply(fleet(3, policy))
    before = world.ids()
    world.apply(fleet(3, policy, user_data="new", metadata={"lab_fail_spawn": 99}), "--yes", code=1)
    assert sorted(each["status"] for each in world.all("servers")) == ["ACTIVE"] * 3 + ["ERROR"]
    world.apply(fleet(3, policy), "--yes")
    assert (world.ids(), world.holds()["servers"]) == (before, 3)
    world.delete()
    assert world.holds() == {}


@pytest.mark.parametrize("writes", range(1, 11))
def test_a_kill_in_a_rolling_update_leaves_no_stand_in(sim, writes):
    policy = {"rolling_update": {"min_in_service": 2}}
    sim.apply(fleet(2, policy))
    later = sim.apply_arguments(fleet(2, policy, user_data="new"), "--yes")
    sim.kill(after_writes(sim, writes), sim.words("apply", later))
    sim.stack("apply", *later).expect(0)
    assert [sim.census()[each] for each in ("servers", "ports")] == [2, 2]
    assert all(each["user_data"] for each in sim.cloud.nova.servers.values())


def scaling(size, batch, in_service, member):
    terms = {"rolling_updates": {"max_batch_size": batch, "min_in_service": in_service}}
    terms |= {"min_size": size, "max_size": size, "resource": member}
    return network() | {"all": resource("OS::Heat::AutoScalingGroup", **terms)}


def members(world):
    return sorted({int(path.split("/")[1]) for path in world.ids() if path.startswith("all/")})


@pytest.mark.parametrize(
    ("batch", "in_service", "first"), [(4, 4, 3), (2, 20, 2), (5, 5, 5), (3, 1, 0)]
)
def test_extra_members_succeed_the_oldest_if_those_would_be_replaced(sim, batch, in_service, first):
    sim.apply(scaling(5, batch, in_service, server()))
    samples, made = watch(sim), len(sim.cloud.faults.log)
    sim.apply(new := scaling(5, batch, in_service, server(user_data="new")), "--yes")
    assert min(serving for _, serving in samples) >= min(in_service, 5)
    assert members(sim) == [*range(first, first + 5)]
    creates = [e for e in sim.cloud.faults.log[made:] if e.method == "POST"]
    assert sum(each.path.endswith("/servers") for each in creates) == 5
    assert [sim.census()[each] for each in ("servers", "ports")] == [5, 5]
    sim.assert_settled(new)


@pytest.mark.parametrize("change", ["in place", "beside a volume"])
def test_a_member_that_would_keep_anything_has_no_successor(sim, change):
    def apply(**properties):
        own = {"server": server(networks=[{"allocate_network": "none"}], **properties)}
        sim.template(own | ({} if change == "in place" else {"data": volume()}), name="inner.yaml")
        sim.apply(scaling(2, 2, 2, resource("inner.yaml")), "--yes")
        return {
            path: key
            for path, key in sim.ids().items()
            if change == "in place" or path.endswith("data")
        }

    before = apply()
    assert apply(**{"flavor": "m1.small"} if change == "in place" else {"user_data": "2"}) == before
    assert members(sim) == [0, 1]


def test_the_oldest_stay_if_their_successors_fail_and_serve_again_with_the_old_template(world):
    world.apply(scaling(2, 1, 2, server()))
    before = world.ids()
    bad = server(user_data="new", metadata={"lab_fail_spawn": 99})
    world.apply(scaling(2, 1, 2, bad), "--yes", code=1)
    assert sorted(each["status"] for each in world.all("servers")) == ["ACTIVE", "ACTIVE", "ERROR"]
    world.apply(scaling(2, 1, 2, server()), "--yes")
    assert (world.ids(), world.holds()["servers"]) == (before, 2)
    world.apply(scaling(2, 1, 2, server(user_data="new")), "--yes")
    assert (members(world), world.holds()["servers"]) == ([1, 2], 2)
    world.delete()
    assert world.holds() == {}


@pytest.mark.parametrize("writes", range(1, 11))
def test_a_kill_does_not_change_which_members_have_successors(sim, writes):
    sim.apply(scaling(3, 2, 3, server()))
    samples = watch(sim)
    later = sim.apply_arguments(scaling(3, 2, 3, server(user_data="new")), "--yes")
    sim.kill(after_writes(sim, writes), sim.words("apply", later))
    sim.stack("apply", *later).expect(0)
    assert min(serving for _, serving in samples) == 3
    assert (members(sim), sim.census()["servers"], sim.census()["ports"]) == ([2, 3, 4], 3, 3)
    assert all(each["user_data"] for each in sim.cloud.nova.servers.values())


def test_a_chain_runs_in_order_unless_it_is_concurrent(sim):
    (sim.folder / "types.yaml").write_text("resource_registry: {My::Step: OS::Heat::TestResource}")
    for concurrent, seconds in ((False, 30), (True, 10)):
        chain = resource(
            "OS::Heat::ResourceChain",
            resources=["My::Step"] * 3,
            resource_properties={"wait_secs": 10},
            concurrent=concurrent,
        )
        started = sim.now()
        sim.apply({"chain": chain}, "-e", sim.folder / "types.yaml", name=f"chain-{concurrent}")
        assert seconds <= sim.now() - started < seconds + 9


def test_a_scaling_group_follows_its_bounds_and_loses_its_oldest_first(sim):
    def apply(**sizes):
        sim.apply(
            {"all": resource("OS::Heat::AutoScalingGroup", resource=volume(), **sizes)}, "--yes"
        )
        assert sim.census()["volumes"] == len(sim.ids())
        return [int(path.removeprefix("all/")) for path in sim.ids()]

    assert apply(min_size=2, max_size=5) == [0, 1]
    assert apply(min_size=1, max_size=5) == [0, 1]
    assert apply(min_size=1, max_size=5, desired_capacity=4) == [0, 1, 2, 3]
    assert apply(min_size=1, max_size=3) == [1, 2, 3]


def test_a_template_that_stands_in_for_a_type_can_use_the_real_one(sim):
    size = {"size": {"type": "number"}}
    sim.template(
        {"real": volume(size={"get_param": "size"}, name="wrapped")},
        name="disk.yaml",
        parameters=size,
    )
    (sim.folder / "types.yaml").write_text("resource_registry: {OS::Cinder::Volume: disk.yaml}")
    sim.apply(
        {"disk": volume(size=2), "old": resource("OS::Quantum::Net")},
        "-e",
        sim.folder / "types.yaml",
    )
    assert [(each["name"], each["size"]) for each in sim.all("volumes")] == [("wrapped", 2)]
    assert sim.census() == {"volumes": 1, "networks": 1}
