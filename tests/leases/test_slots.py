"""Slots for servers, floating IPs, preemptible servers and fair shares."""

import math
import random
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace

import pytest
from support.leases import ADDRESS, HOST, HOSTS, Site, external_network
from support.services import Service

from stoker.base.errors import BadInput
from stoker.leases import operations
from stoker.leases.slots import capacity
from stoker.services.blazar.slots import provider_id
from stoker.store.book import Book, Host, HostStatus, Lease, Reservation
from stoker.store.store import Store

pytestmark = [pytest.mark.hosts, pytest.mark.thorough]
SIZE = ("--vcpus", "1", "--memory", "128", "--disk", "1")


@pytest.fixture
def site(world):
    yield (made := Site(world).enrol())
    made.close()


@pytest.fixture
def sim_site(sim):
    return Site(sim).enrol()


def book(site, name, *terms, code=0, by=None):
    whose = () if by else ("--project", site.tenant.project)
    ran = site.lease("create", name, *terms, *whose, "--for", "1h", "--json", code=code, by=by)
    return ran.json()["reservations"][0] if not code else ran.err


def test_slots_take_just_their_number_of_servers_and_leave_nothing(site):
    slots = book(site, "a", "--instances", "2", *SIZE, "--anti-affinity")
    booted = [site.boot(flavorRef=slots["id"]) for _ in range(3)]
    assert [each["status"] for each in booted] == ["ACTIVE", "ACTIVE", "ERROR"]
    assert sorted(each[HOST] for each in booted[:2]) == slots["hosts"]
    assert "no room" in book(site, "b", "--hosts", "2", code=2)
    site.lease("delete", "a", "--yes")
    assert (site.left_of(slots["id"]), site.tenant.all("servers")) == ([], [])
    site.assert_all_free()


def slot_and_address(site):
    site.lease("address add", network := external_network(site.world), ADDRESS)
    wanted = ["--instances", "1", *SIZE, "--floating-ips", "1", "--network", network]
    return [*wanted, "--for", "1h", "--project", site.tenant.project, "--json"]


def start_and_boot(site, name, terms):
    """It gives the id of the slots, which their flavor and aggregate have too."""
    key = site.lease("create", name, *terms).json()["reservations"][0]["id"]
    assert site.boot(flavorRef=key)["status"] == "ACTIVE"
    assert [each["floating_ip_address"] for each in site.tenant.all("floatingips")] == [ADDRESS]
    return key


def end_and_find_nothing(site, name, key):
    site.lease("delete", name, "--yes")
    assert (site.left_of(key), site.tenant.all("floatingips")) == ([], [])
    site.assert_all_free()


def test_a_kill_at_any_write_of_a_start_or_an_end_leaves_nothing(site):
    terms = slot_and_address(site)
    for writes in range(1, 20):
        in_start = site.kill_after(writes, "create", name := f"lease{writes}", *terms)
        key = start_and_boot(site, name, terms)
        in_end = site.kill_after(writes, "delete", name, "--yes")
        end_and_find_nothing(site, name, key)
        if not (in_start or in_end):
            break
    assert 6 <= writes < 19


@pytest.mark.parametrize("gone", ["server", "flavor", "aggregate", "address"])
def test_the_end_leaves_nothing_after_a_delete_by_hand(site, gone):
    key = start_and_boot(site, "a", slot_and_address(site))
    if gone == "server":
        site.tenant.destroy("servers", site.servers()[0]["id"])
    elif gone == "address":
        site.tenant.destroy("floatingips", site.tenant.all("floatingips")[0]["id"])
    elif gone == "flavor":
        site.world.call("flavors", "DELETE", f"/{key}")
    else:
        for host in (pool := site.aggregates()[key])["hosts"]:
            site.by_hand(key, "remove_host", host=host)
        site.world.call("os-aggregates", "DELETE", f"/{pool['id']}")
    end_and_find_nothing(site, "a", key)


def test_a_flavor_gives_its_devices_and_traits(sim):
    gpus = {"inventories": {"VGPU": {"total": 2, "reserved": 0}}, "traits": ["CUSTOM_A100"]}
    sim.cloud.nova.devices |= {"host5": gpus, "host6": gpus | {"traits": []}}
    specs = {"resources:VGPU": "1", "trait:CUSTOM_A100": "required"}
    sim.cloud.nova.add_flavor({"name": "gpu", "ram": 512, "extra_specs": specs})
    site = Site(sim).enrol()
    assert "have room for 2" in book(site, "a", "--instances", "3", "--flavor", "gpu", code=2)
    assert book(site, "a", "--instances", "2", "--flavor", "gpu")["hosts"] == ["host5"]
    (first,) = site.lease(
        "find", "--instances", "1", "--flavor", "gpu", "--for", "1h", "--count", "1", "--json"
    ).json()
    assert (first["start"], first["gets"]) == (site.show("a")["end"], ["host5"])
    assert [each["name"] for each in site.lease("list", "--json").json()] == ["a"]


def test_the_end_deletes_only_the_floating_ip_that_the_lease_made(site):
    world, address, network = site.world, ADDRESS, external_network(site.world)
    assert "allocation pool" in site.lease("address add", network, "203.0.113.5", code=2).err
    site.lease("address add", network, address)
    terms = ("--floating-ips", "1", "--network", network)

    assert book(site, "a", *terms)["addresses"] == [address]
    assert [each["floating_ip_address"] for each in site.tenant.all("floatingips")] == [address]
    assert "0 are free" in book(site, "b", *terms, code=2)
    site.lease("delete", "a", "--yes")
    assert site.tenant.all("floatingips") == []

    book(site, "b", *terms)
    site.tenant.destroy("floatingips", site.tenant.all("floatingips")[0]["id"])
    own = {"floating_network_id": network, "floating_ip_address": address}
    theirs = world.call("floatingips", "POST", body={"floatingip": own})["floatingip"]["id"]
    site.lease("delete", "b", "--yes")
    assert world.get("floatingips", theirs)


def test_only_preemptible_servers_go_when_a_lease_starts(sim_site, sim):
    spot = sim.cloud.nova.add_flavor(
        {"name": "spot", "extra_specs": {"blazar:preemptible": "true"}}
    )
    for _ in HOSTS:
        sim_site.boot(by=sim, flavorRef=spot["id"])
    squatter = sim_site.squat("host6")
    sim_site.create("a", 2)
    assert [each[HOST] for each in sim_site.servers()] == ["host6", "host6"]
    assert sim.get("servers", squatter)


def test_one_member_cannot_take_the_site_and_is_told_the_limit(sim_site, sim):
    def asked(name, *terms, code=2):
        return sim_site.lease("create", name, *terms, code=code, by=sim_site.tenant).err

    sim_site.tenant.state, later = sim.state, ("--start", "+1d", "--for", "1h")
    assert "--longest" in asked("a", "--hosts", "1", "--start", "+1d", "--for", "15d")
    assert "--ahead" in asked("a", "--hosts", "1", "--start", "+200d", "--for", "1h")
    assert "1 of the 3 hosts" in asked("a", "--hosts", "2", *later)
    asked("a", "--hosts", "1:3", *later, code=0)
    assert len(sim_site.show("a")["reservations"][0]["hosts"]) == 1
    assert "--share" in asked("b", "--instances", "1", *SIZE, *later)
    sim_site.lease("limits", "--share", "100", code=2, by=sim_site.tenant)
    sim_site.lease("limits", "--exempt", sim_site.tenant.project)
    asked("b", "--hosts", "2", *later, code=0)
    (used,) = sim.run(
        ["lease", "usage", "--state", str(sim.state), "--end", "+2d", "--json"]
    ).json()
    assert (used["leases"], used["host_hours"]) == (2, 3)
    sim_site.lease("limits", "--exempt", "", "--check-url", "http://check.invalid")
    assert "site's check" in asked("c", "--hosts", "1", "--start", "+3d", "--for", "1h")


def test_blazars_api_books_slots_and_only_raises_their_amount(sim_site, sim):
    wanted = {"resource_type": "virtual:instance", "vcpus": 1, "memory_mb": 64, "disk_gb": 1}
    body = {"name": "a", "start_date": "now", "end_date": "+4m", "events": []}
    with Service(sim, "--admin-cloud", sim.project) as service:
        refusal = service.blazar("POST", "/leases", body | {"reservations": [wanted]}, 400)
        assert "needs amount" in str(refusal)
        wanted |= {"amount": 1, "affinity": "None"}
        lease = service.blazar("POST", "/leases", body | {"reservations": [wanted]}, 201)
        sim_site.until("a", "ACTIVE")
        key, url = lease["reservations"][0]["flavor_id"], f"/leases/{lease['id']}"
        service.blazar("PUT", url, {"reservations": [{"id": key, "amount": 2}]})
        service.blazar("PUT", url, {"reservations": [{"id": key, "amount": 1}]}, 400)
        sim.sleep(10)
        assert [sim_site.boot(by=sim, flavorRef=key)["status"] for _ in "ab"] == ["ACTIVE"] * 2
        sim.sleep(190)
        assert sim_site.story("a").count("its servers are deleted then") == 1
        sim.sleep(100)
        assert (sim_site.show("a")["status"], sim_site.left_of(key)) == ("TERMINATED", [])


@pytest.mark.parametrize("seed", range(5))
def test_mixed_bookings_never_overbook(tmp_path, seed):
    dice, booked = random.Random(seed), 0
    with Store(str(tmp_path / "state.db")) as store:
        book, ages = Book(store), {"created_at": 0, "updated_at": 0}
        facts = {"vcpus": 8, "memory_mb": 8192, "local_gb": 100}
        book.add(
            *(Host(name=f"h{n}", facts=facts, status=HostStatus.FREE, **ages) for n in range(4))
        )
        for number in range(80):
            size = {"VCPU": dice.randint(1, 5), "MEMORY_MB": dice.choice([512, 4096]), "DISK_GB": 1}
            count, affinity = dice.randint(1, 4), dice.choice([None, True, False])
            sorts = [Reservation(1, dice.randint(1, 2), id=f"w{number}")]
            sorts += [
                Reservation(
                    count,
                    count,
                    id=f"s{number}",
                    type="virtual:instance",
                    size=size,
                    affinity=affinity,
                )
            ]
            start, whose = dice.randint(1, 40), {"project_id": "p", "project_name": "p"}
            wanted = dice.choice([sorts, sorts[:1], sorts[1:], sorts[1:]])
            times = {"start": start, "end": start + dice.randint(1, 6)}
            lease = Lease(id=str(number), name="a", reservations=wanted, **times, **whose, **ages)
            with suppress(BadInput), store.write():
                operations.book_new(book, lease, None, 0, is_limited=False)
                booked += 1
        whole = [
            SimpleNamespace(**vars(e), count=1, size=capacity(book.hosts()[0]))
            for e in book.bookings_between(0, math.inf)
        ]
        held = [*whole, *book.allotments_between(0, math.inf)]
        for host in book.hosts():
            for at in range(50):
                used = Counter()
                for each in (e for e in held if e.host_id == host.id and e.start <= at < e.end):
                    used.update({name: each.count * n for name, n in each.size.items()})
                assert used <= capacity(host)
    assert 20 < booked < 80


@pytest.mark.parametrize("path", ["/inventories$", "/os-extra_specs$"])
def test_a_start_that_is_refused_halfway_through_an_object_leaves_nothing(site, path):
    refusal = {"status": 429, "headers": {"Retry-After": "100"}, "times": 1}
    site.world.fault("reject", method="PUT|POST", path=path, **refusal)
    terms = ["--instances", "1", *SIZE, "--for", "1h", "--project", site.tenant.project]
    site.world.run(site.words("lease", "create", "a", *terms, "--timeout", "15s"))
    key = site.show("a")["reservations"][0]["id"]
    assert site.world.fired() == [1]
    site.lease("delete", "a", "--yes")
    assert site.left_of(key) == []


def test_leases_share_a_hosts_provider_which_goes_only_with_the_host(site):
    """A compute service fails its servers for minutes once a provider under it has gone."""
    others = set(site.providers())
    keys = [book(site, name, "--instances", "3", *SIZE, "--anti-affinity")["id"] for name in "ab"]
    assert len(ours := {provider_id(host) for host in HOSTS} & set(site.providers())) == 3
    site.lease("delete", "a", "--yes")
    assert site.left_of(keys[0]) == []
    assert site.boot(flavorRef=keys[1])["status"] == "ACTIVE"
    site.lease("delete", "b", "--yes")
    assert set(site.providers()) == others | ours
    site.host("remove", *HOSTS)
    assert set(site.providers()) == others - ours
