"""A cluster destroys nothing for a reason that no longer holds, or that its plan did not show."""

import json

import pytest
from support.clusters import BALANCING, EVERYTHING, NETWORK, Fleet, health

from stoker.store.store import Store

REFUSAL = json.dumps({"conflictingRequest": {"code": 409, "message": "Instance is locked"}})


def status_of(world, server):
    return world.get("servers", server)["status"]


def stop(world, server):
    world.act("servers", server, "os-stop")
    world.until(lambda: status_of(world, server) == "SHUTOFF")


def start(world, server):
    world.act("servers", server, "os-start")
    world.until(lambda: status_of(world, server) == "ACTIVE")


@pytest.mark.thorough
def test_a_stopped_and_locked_server_is_left_alone_then_and_later(world):
    fleet = Fleet(world)
    fleet.apply(1, health=health("REBOOT"))
    (server,) = fleet.ids().values()
    stop(world, server)
    world.act("servers", server, "lock")
    before = len(world.log())
    with world.worker():
        world.until(lambda: fleet.show()["blockers"])
        world.sleep(10)
    assert fleet.show()["blockers"][0]["command"] == f"openstack server unlock {server}"

    world.act("servers", server, "unlock")
    start(world, server)
    with world.worker():
        fleet.await_health(1)
    assert (fleet.ids(), world.writes(before)) == ({"web-1": server}, [])


@pytest.mark.parametrize(
    ("action", "rule"),
    [
        ("REBOOT", {"method": "POST", "path": "/action$"}),
        ("REBUILD", {"method": "POST", "path": "/action$"}),
        ("RECREATE", {"method": "DELETE", "path": "/servers/"}),
    ],
)
def test_a_refused_recovery_neither_escalates_nor_runs_once_the_node_is_well(sim, action, rule):
    fleet = Fleet(sim)
    fleet.apply(1, EVERYTHING, health=health(action))
    (server,), whole = fleet.ids().values(), sim.holds()
    stop(sim, server)
    sim.fault("reject", service="nova", status=409, reply=REFUSAL, **rule)
    with sim.worker():
        sim.sleep(100)
    assert sim.fired()[0]
    assert {e["status_reason"].rpartition(" ")[2] for e in fleet.told("recovering it")} == {action}

    sim.heal()
    start(sim, server)
    before = len(sim.log())
    with sim.worker():
        fleet.await_health(1)
        sim.sleep(20)
    assert (fleet.ids(), sim.holds(), sim.writes(before)) == ({"web-1": server}, whole, [])


def test_a_balancer_in_error_is_reported_and_keeps_its_address(sim):
    fleet = Fleet(sim)
    fleet.apply(1, health=health(), loadbalance=BALANCING)
    (balancer,) = sim.all("loadbalancers")
    stored = sim.cloud.octavia.tables["loadbalancers"][balancer["id"]]
    stored["provisioning_status"] = "ERROR"
    with sim.worker():
        sim.sleep(100)
        assert [each["id"] for each in sim.all("loadbalancers")] == [balancer["id"]]
        assert "load balancer" in fleet.show()["status_reason"]
        assert balancer["vip_address"] in sim.cluster("check", "web").expect(4).out
        stored["provisioning_status"] = "ACTIVE"  # As after a failover.
        fleet.await_health(1)
    assert fleet.show()["vip"] == balancer["vip_address"]
    assert fleet.pooled() == sorted(fleet.addresses())
    fleet.assert_deletes_whole()


@pytest.mark.thorough
def test_nothing_is_deleted_or_created_while_octavia_reports_an_error(world):
    """The lab's balancers never fail, so the replies about this one are replaced."""
    fleet = Fleet(world)
    fleet.apply(1, health=health(), loadbalance=BALANCING)
    (balancer,), before = world.all("loadbalancers"), len(world.log())
    broken = balancer | {"provisioning_status": "ERROR"}
    replies = {"": {"loadbalancers": [broken]}, f"/{balancer['id']}": {"loadbalancer": broken}}
    for tail, reply in replies.items():
        rule = {"service": "octavia", "method": "GET", "path": rf"/loadbalancers{tail}(\?|$)"}
        world.fault("reject", status=200, reply=json.dumps(reply), **rule)
    with world.worker():
        world.until(lambda: "ERROR" in fleet.show()["status_reason"])
        world.sleep(10)
        world.heal()
        fleet.await_health(1)
    assert (fleet.show()["vip"], world.writes(before)) == (balancer["vip_address"], [])
    fleet.assert_deletes_whole()


@pytest.mark.thorough
def test_an_apply_meets_a_live_command_as_that_of_a_stack_does(world):
    fleet = Fleet(world)
    fleet.apply(1, deletion={"grace_period": 3600})
    first = world.start(world.words("scale", ["web", 0, "--yes"], sort="cluster"))
    world.until(lambda: fleet.show()["size"] == 0)

    refusal = fleet.apply(1, code=2).err
    assert "process" in refusal and "--take-over" in refusal
    assert first.is_running and fleet.show()["size"] == 0

    second = world.start(
        world.words("apply", fleet.arguments(1, None, ["--take-over"]), sort="cluster")
    )
    first.wait().expect(1)
    assert fleet.show()["size"] == 1
    fleet.assert_deletes_whole()
    second.wait().expect(1)


@pytest.mark.thorough
def test_an_apply_refuses_to_duplicate_a_cluster_of_another_state(world):
    fleet, other = Fleet(world), world.folder / "other.db"
    fleet.apply(1)
    ours = fleet.ids()
    refusal = world.cluster("apply", *fleet.arguments(1), state=other).expect(2).err
    assert "this state does not know" in refusal and "--allow-duplicate" in refusal
    assert len(world.all("servers")) == 1

    world.cluster("apply", *fleet.arguments(1), "--allow-duplicate", state=other).expect(0)
    assert len(world.all("servers")) == 2
    world.cluster("delete", "web", "--yes", state=other).expect(0)
    assert fleet.ids() == ours


def test_a_change_that_lands_during_the_plan_is_planned_for_and_not_overwritten(sim):
    fleet = Fleet(sim)
    fleet.apply(1)
    sim.fault("delay", service="nova", path="/servers/detail", seconds=30, times=1)
    slow = sim.start(sim.words("scale", ["web", "-1", "--yes"], sort="cluster"))
    sim.sleep(1)
    fleet.do("scale", "3")
    assert "web-3" in slow.wait().expect(0).err
    assert list(fleet.ids()) == ["web-1", "web-2"]


def test_a_server_that_an_older_release_has_recreated_is_not_recreated_again(sim):
    fleet = Fleet(sim)
    fleet.apply(1)
    ids = fleet.ids()
    with Store(str(sim.state)) as store:
        (owner,) = store.living("cluster")
        (entry,) = store.entries(owner.id, "nodes/web-1/server")
        entry.fields["generation"] = 1
        store.commit(owner, [entry])
    fleet.apply(1, {"metadata": {"release": "2"}})
    assert fleet.ids() == ids
    assert fleet.servers()["web-1"]["metadata"]["release"] == "2"


def disk(size, **more):
    return {"source_type": "blank", "destination_type": "volume", "volume_size": size, **more}


def test_dropping_a_volume_from_the_profile_asks_and_spares_the_others(sim):
    fleet = Fleet(sim)
    fleet.apply(1, {"block_device_mapping_v2": [disk(1), disk(2)]})
    ids, (kept,) = fleet.ids(), [each["id"] for each in sim.all("volumes") if each["size"] == 2]
    arguments = fleet.arguments(1, {"block_device_mapping_v2": [disk(2)]})
    unasked = sim.cluster("apply", *[word for word in arguments if word != "--yes"]).expect(2)
    assert "nodes/web-1/volume-0" in unasked.err and len(sim.all("volumes")) == 2

    sim.cluster("apply", *arguments).expect(0)
    assert (fleet.ids(), [each["id"] for each in sim.all("volumes")]) == (ids, [kept])
    assert sim.sessions(kept) == [ids["web-1"]]


def test_a_command_does_not_wipe_a_node_that_fails_after_its_plan(sim):
    fleet = Fleet(sim)
    fleet.apply(1, health=health("RECREATE"))
    (server,) = fleet.ids().values()
    sim.fault("delay", service="nova", method="POST", path="/servers$", seconds=20, times=1)
    scaling = sim.start(sim.words("scale", ["web", 2], sort="cluster"))
    sim.sleep(3)
    stop(sim, server)
    assert "the plan did not show it" in scaling.wait().expect(1).text
    assert fleet.ids()["web-1"] == server

    fleet.do("recover")
    assert fleet.ids()["web-1"] != server


@pytest.mark.parametrize("stage", ["serving", "being built", "unanswered"])
def test_a_stopped_node_is_planned_for_and_does_not_halt_an_update(sim, stage):
    fleet, policies = Fleet(sim), {"health": health("REBUILD")}
    first = sim.words("apply", fleet.arguments(1, None, **policies), sort="cluster")
    if stage == "serving":
        sim.run(first).expect(0)
    else:
        statuses = {"ACTIVE"} if stage == "being built" else {"ACTIVE", "BUILD"}
        sim.kill(lambda: any(each["status"] in statuses for each in sim.all("servers")), first)
        sim.sleep(10)
    (server,) = (each["id"] for each in sim.all("servers"))
    stop(sim, server)
    ran = fleet.apply(1, {"metadata": {"release": "2"}}, **policies)
    assert "is SHUTOFF; it is rebuilt or recreated" in ran.text
    (now,) = sim.all("servers")
    assert (now["status"], now["metadata"]["release"]) == ("ACTIVE", "2")


def test_a_stopped_node_that_nothing_heals_is_updated_with_the_rest(sim):
    fleet = Fleet(sim)
    fleet.apply(2)
    stop(sim, fleet.ids()["web-1"])
    fleet.apply(2, {"metadata": {"release": "2"}})
    found = [(each["status"], each["metadata"]["release"]) for each in fleet.servers().values()]
    assert found == [("SHUTOFF", "2"), ("ACTIVE", "2")]


@pytest.mark.parametrize("dies", [False, True])
@pytest.mark.parametrize("sort", ["cluster", "stack"])
def test_a_delete_that_another_takes_over_succeeds_even_if_that_one_dies(sim, sort, dies):
    Fleet(sim).apply(1) if sort == "cluster" else sim.apply(NETWORK)
    words = sim.words("delete", ["web", "--yes"], sort=sort)
    sim.fault("reject", method="DELETE")
    first = sim.start(words)
    sim.sleep(3)
    second = sim.start(words)
    sim.sleep(3)
    if dies:
        second.kill()
    sim.heal()
    assert "DELETE_COMPLETE" in first.wait().expect(0).text
    assert "servers" not in sim.census() if sort == "cluster" else sim.census() == {}
    second.wait()


@pytest.mark.parametrize("sort", ["cluster", "stack"])
def test_a_delete_succeeds_if_another_ends_while_it_plans(sim, sort):
    Fleet(sim).apply(1) if sort == "cluster" else sim.apply(NETWORK)
    words = sim.words("delete", ["web", "--yes"], sort=sort)
    sim.fault("delay", method="GET", seconds=20, times=1)
    slow = sim.start(words)
    sim.sleep(1)
    sim.start(words).wait().expect(0)
    assert slow.is_running
    assert "DELETE_COMPLETE" in slow.wait().expect(0).text


def test_a_node_whose_recovery_has_failed_drops_a_volume_once_a_plan_has_shown_that(sim):
    fleet = Fleet(sim)
    disk = {"source_type": "blank", "destination_type": "volume", "volume_size": 1}
    fleet.apply(1, {"block_device_mapping_v2": [disk]})
    sim.call("servers", "DELETE", f"/{fleet.ids()['web-1']}")
    sim.fault("reject", status=503, method="POST", path="/servers$")
    fleet.do("recover", "--timeout", "10s", code=1)
    sim.heal()
    sim.fault("reject", status=403, times=1, method="POST", path="/servers$")
    assert len(sim.all("volumes")) == 1
    assert "its data will be lost" in fleet.apply(1).text
    assert len(fleet.ids()) == 1 and not sim.all("volumes")


@pytest.mark.parametrize("has_successor", [True, False])
def test_a_node_that_was_to_leave_with_its_data_keeps_it_if_its_recovery_fails(sim, has_successor):
    fleet = Fleet(sim)
    disk = {"source_type": "blank", "destination_type": "volume", "volume_size": 1}
    policies = {"loadbalance": BALANCING, "deletion": {"destroy_after_deletion": False}}
    fleet.apply(2, {"block_device_mapping_v2": [disk]}, **policies)
    volumes, name = {each["id"] for each in sim.all("volumes")}, f"web-{2 - has_successor}"
    sim.fault("reject", status=503, method="POST", path="/servers$")
    ran = fleet.apply(2, {}, ["--timeout", "10s"], code=1, **policies)
    assert "will be lost" not in ran.text
    sim.call("servers", "DELETE", f"/{fleet.ids()[name]}")
    sim.heal()
    sim.fault("reject", status=403, times=2, method="POST", path="/servers$", body=f'"{name}"')
    with sim.worker():
        sim.until(lambda: {each["name"] for each in fleet.show()["nodes"]} == {"web-3", "web-4"})
    assert {each["id"] for each in sim.all("volumes")} == volumes
