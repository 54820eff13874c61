"""A cluster heals what is confirmed ill or gone, and nothing else."""

import json
from datetime import datetime

import pytest
from support.clusters import BALANCING, EVERYTHING, Fleet, health

HOST = "OS-EXT-SRV-ATTR:host"
URL = {
    "type": "NODE_STATUS_POLL_URL",
    "options": {
        "poll_url": "http://probe/{nodename}",
        "poll_url_healthy_response": "passing",
        "poll_url_retry_limit": 1,
    },
}


def actions_tried(fleet):
    return [event["status_reason"].rpartition(" ")[2] for event in fleet.told("recovering it by")]


@pytest.mark.thorough
def test_deleted_servers_are_noticed_in_time_and_replaced_with_nothing_left_over(world):
    fleet = Fleet(world)
    fleet.apply(2, EVERYTHING, health=health("REBOOT"), loadbalance=BALANCING)
    whole, first = world.holds(), fleet.ids()
    with world.worker():
        world.sleep(3)
        world.call("servers", "DELETE", f"/{first['web-1']}")
        deleted_at = world.now()
        fleet.await_health(2, without=[first["web-1"]])
        noticed = fleet.told(f"server {first['web-1']} is gone")[0]
        assert "RECREATE" in noticed["status_reason"]
        if hasattr(world, "simulation"):  # A busy lab has no times to hold a test to.
            assert datetime.fromisoformat(noticed["time"]).timestamp() <= deleted_at + 2 + 2
        assert fleet.ids()["web-2"] == first["web-2"]

        for server in (second := fleet.ids().values()):
            world.call("servers", "DELETE", f"/{server}")
        fleet.await_health(2, without=second)
    assert world.holds() == whole
    assert fleet.pooled() == sorted(fleet.addresses())
    assert {volume["status"] for volume in world.all("volumes")} == {"in-use"}
    users = [each["server_id"] for volume in world.all("volumes") for each in volume["attachments"]]
    assert sorted(users) == sorted(fleet.ids().values())
    if hasattr(world, "simulation"):  # The lab records no session for a volume given at boot.
        assert sorted(server for server, _ in world.cloud.nova.sessions) == sorted(users)
    assert all(each["port_id"] for each in world.all("floatingips"))
    fleet.assert_deletes_whole()


@pytest.mark.thorough
def test_stopped_and_failed_servers_are_recovered_but_not_while_nova_is_away(world):
    fleet = Fleet(world)
    fleet.apply(3, health=health("REBOOT"))
    ids = fleet.ids()
    with world.worker():
        world.act("servers", ids["web-1"], "os-stop")
        world.act("servers", ids["web-2"], "os-resetState", {"state": "error"}, by="admin")
        world.until(lambda: len(actions_tried(fleet)) == 2)
        fleet.await_health(3)
        assert actions_tried(fleet) == ["REBOOT", "REBOOT"]

        start = len(world.log())
        world.fault("reject", service="nova")
        world.sleep(30)
        assert world.fired()[0] > 1
        world.heal()
        fleet.await_health(3)
        world.sleep(3)
    assert fleet.ids() == ids
    assert world.writes(start) == []
    fleet.assert_deletes_whole()


@pytest.mark.parametrize(
    "rule",
    [
        {"action": "reject", "status": 404},
        {"action": "reject", "status": 401},
        {"action": "swallow", "status": 200},
        {"action": "drop"},
        {"action": "reject", "status": 200, "reply": '{"servers": []}', "path": "/detail"},
    ],
    ids=["gateway 404", "401", "empty reply", "cut", "list without them"],
)
def test_what_is_unknown_heals_nothing(sim, rule):
    fleet = Fleet(sim)
    fleet.apply(3, health=health("RECREATE"))
    ids, start = fleet.ids(), len(sim.log())
    with sim.worker():
        sim.fault(service="nova", **rule)
        sim.sleep(200)
        assert sim.fired()[0] > 3
        sim.heal()
        fleet.await_health(3)
    assert (fleet.ids(), sim.writes(start)) == (ids, [])


def test_without_a_health_policy_only_what_is_gone_is_replaced(sim):
    fleet = Fleet(sim)
    fleet.apply(2)
    ids = fleet.ids()
    sim.destroy("servers", ids["web-1"])
    sim.act("servers", ids["web-2"], "os-stop")
    sim.sleep(5)
    checked = sim.cluster("check", "web").expect(4)
    assert "gone" in checked.out and "SHUTOFF" in checked.out
    assert "web-1" not in fleet.ids()
    with sim.worker():
        sim.sleep(60)
    assert [each["status"] for each in fleet.servers().values()] == ["ACTIVE", "SHUTOFF"]
    fleet.do("recover")
    assert fleet.servers()["web-2"]["status"] == "ACTIVE"
    assert fleet.ids()["web-2"] == ids["web-2"]
    sim.cluster("check", "web").expect(0)


def test_a_node_that_was_told_to_stop_is_not_healed_until_it_is_started(sim):
    fleet = Fleet(sim)
    fleet.apply(2, health=health("REBOOT"))
    fleet.do("operate", "stop", "web-1")
    with sim.worker():
        sim.sleep(60)
    assert [each["status"] for _, each in sorted(fleet.servers().items())] == ["SHUTOFF", "ACTIVE"]

    fleet.do("operate", "start", "web-1")
    assert (fleet.servers()["web-1"]["status"], actions_tried(fleet)) == ("ACTIVE", [])
    sim.act("servers", fleet.ids()["web-1"], "os-stop")
    with sim.worker():
        sim.until(lambda: actions_tried(fleet) == ["REBOOT"])
        fleet.await_health(2)


def test_a_paused_server_is_left_alone(sim):
    fleet = Fleet(sim)
    fleet.apply(1, health=health("RECREATE"))
    sim.act("servers", fleet.ids()["web-1"], "pause")
    with sim.worker():
        sim.sleep(60)
    assert fleet.servers()["web-1"]["status"] == "PAUSED"


@pytest.mark.parametrize(
    ("first", "profile", "tried"),
    [
        ("REBOOT", {}, ["REBOOT", "REBUILD", "RECREATE"]),
        ("REBUILD", {}, ["REBUILD", "RECREATE"]),
        (
            "REBOOT",
            {
                "image": None,
                "block_device_mapping_v2": [
                    {"source_type": "image", "uuid": "cirros", "destination_type": "volume"}
                    | {"volume_size": 1, "boot_index": 0}
                ],
            },
            ["REBOOT", "RECREATE"],
        ),
    ],
    ids=["from reboot", "from rebuild", "booted from a volume"],
)
def test_recovery_escalates_until_the_url_is_healthy(sim, first, profile, tried):
    fleet, sick = Fleet(sim), set()
    sim.cloud.sites["probe"] = lambda path, body: (
        (200, "failing") if fleet.ids().get(path.strip("/")) in sick else (200, "passing")
    )
    fleet.apply(2, profile, health=health(first, [URL], node_update_timeout=5))
    ids, volumes = fleet.ids(), {each["id"] for each in sim.all("volumes")}
    with sim.worker():
        sim.sleep(10)
        sick.add(ids["web-1"])
        fleet.await_health(2, without=sick)
    assert actions_tried(fleet) == tried
    assert fleet.ids()["web-2"] == ids["web-2"]
    assert {each["id"] for each in sim.all("volumes")} == volumes


def test_a_node_that_never_gets_well_is_tried_ever_less_often(sim):
    fleet = Fleet(sim)
    sim.cloud.sites["probe"] = lambda path, body: (500, "")
    fleet.apply(1, health=health("RECREATE", [URL], node_update_timeout=0))
    with sim.worker():
        sim.sleep(400)
    times = [e["at"] for e in sim.log() if e["method"] == "POST" and e["path"].endswith("/servers")]
    assert 4 < len(times) < 12
    assert times[-1] - times[-2] > 60


def test_the_cap_limits_how_many_servers_are_disturbed_at_once(sim):
    fleet = Fleet(sim)
    fleet.apply(10, health=health("RECREATE"))
    stopped, fewest = list(fleet.ids().values())[:5], 5
    for server in stopped:
        sim.act("servers", server, "os-stop")
    sim.sleep(5)
    with sim.worker():
        for _ in range(200):
            sim.sleep(0.3)
            statuses = [each["status"] for each in sim.all("servers")]
            fewest = min(fewest, statuses.count("ACTIVE") + statuses.count("SHUTOFF") - 5)
        fleet.await_health(10, without=stopped)
    assert fewest == 3


def test_the_breaker_stops_recovery_but_gone_servers_are_replaced(sim):
    fleet = Fleet(sim)
    fleet.apply(5, health=health("RECREATE"))
    gone, *stopped, _ = fleet.ids().values()
    for server in stopped:
        sim.act("servers", server, "os-stop")
    sim.destroy("servers", gone)
    sim.sleep(5)
    with sim.worker():
        sim.sleep(120)
        assert len(fleet.ids()) == 5
        assert set(stopped) < set(fleet.ids().values())
        assert "nodes are unhealthy at once" in fleet.show()["status_reason"]
        fleet.do("recover", "--action", "reboot")
        fleet.await_health(5)
    assert set(stopped) < set(fleet.ids().values())


def test_a_node_on_a_dead_host_is_blocked_until_that_is_fenced(sim):
    fleet, admin = Fleet(sim), ("--admin-cloud", sim.admin_cloud)
    policy = health("REBOOT", ["HYPERVISOR_STATUS_POLLING"], {"fencing": ["COMPUTE"]})
    fleet.apply(2, EVERYTHING, admin, health=policy)
    ids, whole = fleet.ids(), sim.holds()
    host = sim.cloud.nova.hosts[sim.cloud.nova.servers[ids["web-1"]][HOST]]
    with sim.worker(*admin):
        host["state"] = "down"
        sim.sleep(60)
        (blocker,) = fleet.show()["blockers"]
        assert blocker["id"] == host["host"] and "service set --down" in blocker["command"]
        assert fleet.ids() == ids
        host["forced_down"] = True
        fleet.await_health(2, without=[ids["web-1"]])
    assert actions_tried(fleet) == ["RECREATE"]
    assert (sim.holds(), fleet.show()["blockers"]) == (whole, [])


def test_a_successor_waits_until_the_old_server_is_gone(sim):
    fleet = Fleet(sim)
    fleet.apply(1, EVERYTHING, health=health("RECREATE"))
    old, (volume,) = fleet.ids()["web-1"], sim.all("volumes")
    sim.set_metadata("servers", old, lab_slow_destroy="40")
    sim.act("servers", old, "os-stop")
    with sim.worker():
        for _ in range(100):
            sim.sleep(1)
            assert len(sim.all("servers")) <= 1
        fleet.await_health(1, without=[old])
    assert sim.sessions(volume["id"]) == [fleet.ids()["web-1"]]


def test_a_first_boot_that_fails_is_tried_again(sim):
    fleet = Fleet(sim)
    for host in sim.cloud.nova.hosts.values():
        host["status"] = "disabled"
    assert "No valid host" in fleet.apply(2, code=1).text
    with sim.worker():
        sim.sleep(30)
        sim.cloud.nova.hosts["host1"]["status"] = "enabled"
        fleet.await_health(2)
    fleet.assert_deletes_whole()


def test_a_member_or_a_balancer_that_was_deleted_by_hand_comes_back(sim):
    fleet = Fleet(sim)
    fleet.apply(2, health=health(), loadbalance=BALANCING)
    whole, (pool,) = sim.census(), sim.all("pools")
    with sim.worker():
        sim.call("pools", "DELETE", f"/{pool['id']}/members/{sim.members(pool['id'])[0]['id']}")
        sim.sleep(30)
        assert sim.census() == whole
        sim.destroy("loadbalancers", sim.all("loadbalancers")[0]["id"], "?cascade=true")
        sim.sleep(90)
    assert sim.census() == whole
    assert fleet.pooled() == sorted(fleet.addresses())


@pytest.mark.exhaustive
def test_a_thousand_healthy_nodes_cost_at_most_three_calls_a_check(sim):
    fleet = Fleet(sim)
    fleet.apply(1000, health=health(interval=10))
    with sim.worker():
        sim.sleep(4)
        start = len(sim.log())
        sim.sleep(20)
    assert 2 <= len(sim.log()) - start <= 2 * 3


def test_show_warns_when_no_worker_runs(sim):
    Fleet(sim).apply(1)
    assert "No worker is running" in sim.cluster("show", "web").expect(0).err
    with sim.worker():
        assert "No worker" not in sim.cluster("show", "web").expect(0).text


def test_a_node_whose_server_vanishes_during_a_remedy_is_not_well_without_it(sim):
    fleet = Fleet(sim)
    fleet.apply(1, health=health("REBUILD"))
    (old,) = fleet.ids().values()
    refusal = json.dumps({"badRequest": {"code": 400, "message": "Not just now."}})
    sim.fault("reject", method="POST", path="/servers$", status=400, reply=refusal, times=1)

    with sim.worker():
        sim.act("servers", old, "os-stop")
        sim.until(lambda: sim.get("servers", old)["status"] == "REBUILD")
        sim.destroy("servers", old)
        fleet.await_health(1, without=[old])

    assert sim.fired() == [1]
