"""A lease gets its hosts and gives them all back, whatever happens on the way."""

import json
import math
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

import pytest
from support.chaos import after_writes, trouble
from support.lab_world import LabWorld
from support.leases import HOST, HOSTS, NOT_FOUND, Site, iso

pytestmark = pytest.mark.hosts


def test_only_the_lessee_boots_on_its_hosts_and_the_end_takes_all_back(site):
    world, tenant = site.world, site.tenant
    site.enrol().assert_all_free()
    site.lease("limits", "--share", "100")
    with world.worker():
        asked = site.lease("create", "first", "--hosts", "1:2", "--for", "1h", "--json", by=tenant)
        (reservation,) = (each["id"] for each in asked.json()["reservations"])
        assert site.pools() == {reservation: HOSTS[:2], "freepool": HOSTS[2:]}
        pool = site.aggregates()[reservation]
        assert pool["availability_zone"] == f"blazar_{reservation}"
        assert pool["metadata"]["blazar:owner"] == tenant.project_id

        own, outsider = site.boot(reservation), world.neighbour()
        assert (own["status"], own[HOST] in HOSTS[:2]) == ("ACTIVE", True)
        assert site.boot(reservation, by=outsider)["status"] == "ERROR"
        assert (ordinary := site.boot())[HOST] not in HOSTS
        tenant.act("servers", own["id"], "lock")

        assert "no lease 'first'" in site.lease("delete", "first", "-y", by=outsider, code=2).err
        assert own["id"] in site.lease("delete", "first", by=tenant, code=2).err
        site.lease("delete", "first", "--yes", by=tenant)
    site.assert_all_free()
    assert world.get("servers", ordinary["id"])["status"] == "ACTIVE"
    site.lease("delete", "first", "--yes")
    site.host("remove", *HOSTS)
    site.host("remove", *HOSTS)
    assert (site.pools(), site.statuses()) == ({}, {})


def test_hosts_join_a_pool_one_at_a_time(sim):
    site = Site(sim).enrol()
    sim.fault("delay", seconds=5, path="/action$", body="add_host", times=1)
    with sim.worker():
        reservation = site.create("first", 3, "--start", iso(math.ceil(sim.now()) + 10))
        sim.until(lambda: sim.fired() == [1])
        sim.sleep(2)
        assert site.aggregates()[reservation]["hosts"] == []
        site.until("first", "ACTIVE")
    assert site.pools() == {reservation: HOSTS}


@pytest.mark.thorough
def test_a_worker_starts_moving_hosts_within_a_second(site):
    world = site.world
    site.enrol()
    with world.worker():
        start = math.ceil(world.now()) + 12
        site.create("first", 3, "--start", iso(start))
        world.sleep(start - world.now() - 1)
        seen = len(world.log())
        assert [hosts for hosts in site.pools().values() if hosts] == [HOSTS]
        world.sleep(3)
        site.until("first", "ACTIVE")
    first = next(each["at"] for each in world.log()[seen:] if each["method"] == "POST")
    print(f"the first host moved {first - start:.2f} s after the start")
    assert first >= start
    assert first < start + 1 or isinstance(world, LabWorld)  # Real time is for benchmarks.


def back_to_back(site):
    """The first lease runs, with a server, and the second starts as it ends."""
    first = site.enrol().create()
    site.boot(first)
    end = iso(math.ceil(site.world.now()) + 8)
    site.lease("set", "first", "--end", end)
    return first, site.create("second", "2:3", "--start", end)


@pytest.mark.thorough
def test_the_report_when_the_host_is_out_of_the_aggregate_already(site):
    world = site.world
    first, second = back_to_back(site)
    victim = next(host for host in HOSTS if host != site.servers()[0][HOST])
    pool = site.aggregates()[first]["id"]
    world.fault("delay", seconds=5, path=f"/{pool}/action", body=f"remove_host.*{victim}", times=1)
    with world.worker():
        world.until(lambda: world.fired() == [1])
        site.by_hand(first, "remove_host", host=victim)
        site.until("first", "TERMINATED")
        site.until("second", "ACTIVE")
    assert (site.pools(), site.servers()) == ({second: HOSTS}, [])
    assert "WARNING" not in site.story() + site.story(victim, "host")


def test_the_report_when_the_removal_keeps_failing(site):
    world = site.world
    first, second = back_to_back(site)
    pool = site.aggregates()[first]["id"]
    world.fault("reject", path=f"/{pool}/action", body="remove_host.*host5", **NOT_FOUND)
    with world.worker():
        site.until("second", "ACTIVE")
        assert site.pools() == {first: ["host5"], "freepool": ["host5"], second: ["host4", "host6"]}
        assert site.show("second")["degraded"]
        assert site.show("first")["status"] == "TERMINATING"
        assert "host5" in site.show("first")["status_reason"]
        assert "WARNING" in site.story("host5", "host")
        assert "host5 is STUCK" in site.create("third", 3, "--start", "+2h", code=2)

        world.heal()
        site.until("first", "TERMINATED")
        world.until(lambda: not site.show("second")["degraded"])
        site.create("third", 3, "--start", "+2h")
    assert site.pools() == {second: HOSTS}


@pytest.mark.thorough
def test_a_kill_at_any_write_of_a_start_or_an_end_loses_no_host(site):
    site.enrol()
    for writes in range(1, 20):
        terms = site.terms(name := f"lease{writes}", 2, "--json")
        in_start = site.kill_after(writes, "create", *terms)
        reservation = site.lease("create", *terms).json()["reservations"][0]["id"]
        assert site.pools() == {reservation: HOSTS[:2], "freepool": HOSTS[2:]}
        site.boot(reservation)
        in_end = site.kill_after(writes, "delete", name, "--yes")
        site.lease("delete", name, "--yes")
        site.assert_all_free()
        if not (in_start or in_end):
            break
    assert 6 <= writes < 19


@pytest.mark.thorough
def test_a_worker_finishes_what_a_kill_has_left_and_a_delete_works_in_mid_start(site):
    site.enrol()
    assert site.kill_after(4, "create", *site.terms("first", 3))
    assert site.kill_after(2, "delete", "first", "--yes")
    with site.world.worker():
        site.until("first", "DELETED")
    site.assert_all_free()


@pytest.mark.lab
@pytest.mark.thorough
def test_racing_processes_never_book_a_host_twice(tmp_path):
    with closing(LabWorld(tmp_path)) as world, closing(Site(world)) as site:
        site.enrol()
        with ThreadPoolExecutor(10) as threads:
            racers = (site.words("lease", "create", *site.terms(f"racer{n}", 1)) for n in range(10))
            codes = sorted(ran.code for ran in threads.map(world.run, racers))
        assert codes == [0] * 3 + [2] * 7
        assert sorted(site.pools().values()) == [[host] for host in HOSTS]


@pytest.mark.thorough
def test_a_strangers_server_blocks_its_own_host_alone(site):
    reservation = site.enrol().create()
    own, stranger = site.boot(reservation), site.squat("host4")
    ran = site.lease("delete", "first", "--yes", code=3)
    assert f"openstack server delete {stranger}" in ran.out
    assert site.pools() == {reservation: ["host4"], "freepool": HOSTS[1:]}
    assert [each["id"] for each in site.servers()] == [stranger] != [own["id"]]
    assert "blazar:owner" not in site.aggregates()[reservation]["metadata"]
    assert site.boot(reservation)["status"] == "ERROR"
    assert site.statuses() == {"host4": "STUCK", "host5": "FREE", "host6": "FREE"}

    site.world.destroy("servers", stranger)
    site.lease("delete", "first", "--yes")
    site.assert_all_free()


@pytest.mark.thorough
def test_a_host_with_a_server_is_never_handed_out_and_another_stands_in(site):
    site.enrol()
    stranger = site.squat("host4")
    reservation = site.create("first", 2)
    assert site.pools() == {"freepool": ["host4"], reservation: HOSTS[1:]}
    assert "host6 takes the place of host4" in site.story()
    assert not site.show()["degraded"]
    site.lease("delete", "first", "--yes")
    assert [each["id"] for each in site.servers()] == [stranger]
    assert site.statuses()["host4"] == "STUCK"


@pytest.mark.thorough
def test_what_is_changed_by_hand_is_put_right(site):
    world = site.world
    site.host("add", *HOSTS[:2])
    reservation = site.create("first", 1)
    right, pool = site.pools(), site.aggregates()[reservation]
    site.by_hand(reservation, "remove_host", host="host4")
    site.by_hand("freepool", "remove_host", host="host5")
    for host in HOSTS[1:]:
        site.by_hand(reservation, "add_host", host=host)
    site.by_hand(reservation, "set_metadata", metadata={"blazar:owner": "thief"})
    with world.worker():
        world.until(lambda: site.pools() == right)
        assert site.aggregates()[reservation]["metadata"] == pool["metadata"]
    site.by_hand(reservation, "remove_host", host="host4")
    world.call("os-aggregates", "DELETE", f"/{pool['id']}")
    with world.worker():
        world.until(lambda: site.pools() == right)
    assert site.boot(reservation)[HOST] == "host4"


@pytest.mark.thorough
def test_what_was_missed_is_caught_up_although_the_project_is_gone(site):
    world = site.world
    site.boot(site.enrol().create())
    end = math.ceil(world.now()) + 10
    site.lease("set", "first", "--end", iso(end))
    site.create("missed", 3, "--start", iso(end), "--for", "1s")
    last = site.create("last", 3, "--start", iso(end + 1))
    site.tenant.delete_project()
    world.sleep(max(end + 2 - world.now(), 0))
    with world.worker():
        site.until("last", "ACTIVE")
        site.until("first", "TERMINATED")
    assert (site.pools(), site.servers()) == ({last: HOSTS}, [])
    assert site.show("missed")["status"] == "TERMINATED"
    assert "passed while no worker was running" in site.story("missed")


@pytest.mark.thorough
def test_a_running_lease_grows_shrinks_and_is_renamed(site):
    reservation = site.enrol().create("first", 1)
    site.lease("set", "first", "--hosts", "2:3", "--name", "renamed")
    assert site.pools() == {reservation: HOSTS}
    servers = [site.boot(reservation) for _ in range(2)]
    assert "empty some first" in site.lease("set", "renamed", "--hosts", 1, code=2).err
    site.tenant.destroy("servers", servers[0]["id"])
    with site.world.worker():
        site.lease("set", "renamed", "--hosts", 1, by=site.tenant)
    assert site.pools()[reservation] == [servers[1][HOST]]
    assert [each["id"] for each in site.servers()] == [servers[1]["id"]]


@pytest.mark.thorough
def test_bad_input_names_its_cause_and_touches_nothing(site):
    site.host("add", "host4", "--property", "gpus=10")
    site.squat("host5")
    zone = {"aggregate": {"name": "zoned", "availability_zone": "blazar_elsewhere"}}
    site.world.call("os-aggregates", "POST", body=zone)
    site.by_hand("zoned", "add_host", host="host6")
    start, past = len(site.world.log()), "2020-01-01 10:00"
    for cause, *words in [
        ("is not after its start", "--start", "+2h", "--end", "+1h"),
        ("has passed", "--start", past),
        ("is not a time", "--start", "soon"),
        ("cannot be read", "--where", '[">", "$gpus"'),
        ("did you mean 'gpus'", "--where", "gpu>1"),
        ("it would fit at no time", "--where", "gpus<9"),
        ("--flavor", "--instances", "1"),
        ("no project 'nobody'", "--project", "nobody"),
    ]:
        assert cause in site.create("first", 1, *words, code=2)
    for cause, *words in [
        ("no compute host 'host9'", "add", "host4", "host9"),
        ("only an empty host", "add", "host5"),
        ("is in zone blazar_elsewhere", "add", "host6"),
        ("no host 'host9' is enrolled", "remove", "host4", "host9"),
        ("cannot be set", "set", "host4", "vcpus=1"),
    ]:
        assert cause in site.host(*words, code=2).err
    member = site.tenant
    assert "only the operator" in member.run(member.words("add", ["host5"], sort="host")).err
    assert [path for _, path in site.world.writes(start) if "tokens" not in path] == []
    assert (site.statuses(), site.lease("list", "--json").json()) == ({"host4": "FREE"}, [])


def test_a_member_without_a_worker_is_told_and_an_admins_cloud_will_do(sim_site):
    site, terms = sim_site.enrol(), ("first", "--hosts", 1, "--for", "1h")
    assert "no worker" in site.lease("create", *terms, by=site.tenant, code=3).out
    site.lease("create", *terms, "--admin-cloud", site.world.project, by=site.tenant)
    assert len(site.pools()) == 2
    site.lease("set", "first", "--end", "+10s")
    with site.tenant.worker("--admin-cloud", site.world.project):
        site.until("first", "TERMINATED")
    site.assert_all_free()


def test_a_host_that_is_down_is_replaced_or_done_without(sim_site):
    site, hosts = sim_site.enrol(), sim_site.world.cloud.nova.hosts
    reservation = site.create("first", "1:2", "--start", "+5m")
    hosts["host4"]["state"] = "down"
    with site.world.worker():
        site.world.sleep(302)
        assert site.pools() == {"freepool": ["host4"], reservation: HOSTS[1:]}
        assert not site.show()["degraded"]
        hosts["host5"]["state"] = "down"
        site.world.sleep(10)
        assert (site.show()["status"], site.show()["degraded"]) == ("ACTIVE", True)
        hosts["host6"]["status"] = "disabled"
        site.until("first", "ERROR")
        hosts["host4"]["state"] = "up"
        site.until("first", "ACTIVE")
        assert site.pools() == {reservation: HOSTS}
        del hosts["host5"]
        site.by_hand(reservation, "remove_host", host="host5")
        site.lease("delete", "first", "--yes")
        site.host("remove", "host5")
    assert site.pools() == {"freepool": ["host4", "host6"]}


def test_a_host_that_was_added_by_hand_and_got_a_server_is_a_named_blocker(sim_site):
    site = sim_site.enrol()
    reservation = site.create("first", 1)
    site.by_hand(reservation, "add_host", host="host6")
    stranger = site.squat("host6")
    assert stranger in site.lease("delete", "first", "--yes", code=3).out
    assert site.pools() == {"freepool": HOSTS, reservation: ["host6"]}
    assert [each["id"] for each in site.servers()] == [stranger]
    site.world.destroy("servers", stranger, by="admin")
    site.lease("delete", "first", "--yes")
    assert site.pools() == {"freepool": HOSTS}


def test_a_host_that_will_not_join_is_replaced_and_rested(sim_site):
    site = sim_site.enrol()
    site.world.fault("reject", body="add_host.*host4")
    reservation = site.create("first", 2)
    assert site.pools() == {"freepool": ["host4"], reservation: HOSTS[1:]}
    assert site.statuses()["host4"] == "STUCK"


def test_a_server_that_will_not_go_holds_only_its_host_and_a_soft_delete_is_finished(sim_site):
    site, nova = sim_site.enrol(), sim_site.world.cloud.nova
    reservation = site.create()
    stubborn = site.boot(reservation, metadata={"lab_fail_destroy": "99"})
    nova.soft_deletes = True
    site.tenant.call("servers", "DELETE", f"/{site.boot(reservation)['id']}")
    site.boot(reservation)
    assert stubborn["id"] in site.lease("delete", "first", "--yes", code=1).out
    assert (list(nova.servers), site.pools()[reservation]) == ([stubborn["id"]], [stubborn[HOST]])
    nova.servers[stubborn["id"]]["metadata"] = {}
    site.lease("delete", "first", "--yes")
    site.assert_all_free()


def test_the_end_waits_for_a_server_that_was_let_in_and_has_no_host_yet(sim_site):
    site = sim_site.enrol()
    late = site.boot(site.create(), wait=False, metadata={"lab_slow_spawn": "30"})
    record = site.world.cloud.nova.servers[late["id"]]
    del record[HOST]
    site.world.later(20, lambda: record.update({HOST: late[HOST]}))
    site.lease("delete", "first", "--yes")
    assert site.tenant.census() == {}


def images(site):
    return [each for each in site.world.cloud.glance.images.values() if "reserved" in each["name"]]


def test_snapshots_are_waited_for_and_become_the_lessees(sim_site):
    site = sim_site.enrol()
    reservation = site.create("first", 3, "--for", "2m", "--before-end", "snapshot")
    site.boot(reservation, name="slow", metadata={"lab_slow_upload": "1"})
    site.boot(reservation, name="hopeless", metadata={"lab_fail_upload": "99"})
    site.world.sleep(200)
    site.world.kill(after_writes(site.world, 2), site.world.worker_words("--timeout", "9s"))
    with site.world.worker():
        site.until("first", "TERMINATED")
    site.assert_all_free()
    (image,) = images(site)
    assert (image["name"], image["status"]) == ("reserved_slow", "active")
    assert (image["owner"], "stoker_marker" in image) == (site.tenant.project_id, False)
    assert "(hopeless) could not be saved" in site.story()


def test_a_later_end_gets_a_new_snapshot_and_a_delete_gets_none(sim_site):
    site = sim_site.enrol()
    site.boot(site.create("first", 1, "--for", "2m", "--before-end", "snapshot", "--notice", "1m"))
    with site.world.worker():
        assert images(site) == []
        site.world.sleep(70)
        assert len(images(site)) == 1
        site.lease("extend", "first", "1m")
        site.world.sleep(60)
        site.lease("extend", "first", "1h")
        site.lease("delete", "first", "--yes")
    assert [each["status"] for each in images(site)] == ["active"] * 2


def test_an_operator_who_has_lost_the_role_is_told(sim_site):
    site = sim_site.enrol()
    site.world.fault("reject", path="aggregates", status=403)
    assert "403" in site.lease("create", *site.terms("first", 1), code=1).out


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.exhaustive
def test_no_host_is_lost_or_left_open_under_seeded_faults(sim_site, seed):
    site, dice = sim_site, random.Random(seed)
    _, second = back_to_back(site)
    trouble(site.world, dice)
    with site.world.worker():
        for _ in range(100):
            site.world.sleep(0.3)
            site.assert_none_is_open_to_all()
        site.world.heal()
        site.world.sleep(260)
    assert (site.pools(), site.servers()) == ({second: HOSTS}, [])
    listed = json.loads(site.lease("list", "--json").out)
    assert [each["status"] for each in listed] == ["TERMINATED", "ACTIVE"]


@pytest.mark.thorough
def test_times_are_booked_as_people_mean_them(site):
    site.enrol()
    for day, (clock, length, seconds) in enumerate(
        [
            ("09.30", "2H", 7200),
            ("9:30", "90min", 5400),
            ("09.30", "1h30m", 5400),
            ("9:30", "7D", 604800),
        ],
        2,
    ):
        start = datetime.fromtimestamp(site.world.now() + day * 86400).replace(
            hour=9, minute=30, second=0, microsecond=0
        )
        site.create("first", 1, "--start", f"{start:%Y-%m-%d} {clock}", "--for", length)
        times = (datetime.fromisoformat(site.show()[key]).timestamp() for key in ("start", "end"))
        assert [*times] == [start.timestamp(), start.timestamp() + seconds]
        site.lease("delete", "first", "--yes")
