"""The OS::Blazar:: types, and the repair of what a real Blazar has stranded."""

import json
from contextlib import closing

import pytest
from support.lab_world import LabWorld
from support.leases import ADDRESS, HOST, HOSTS, NOT_FOUND, Site, external_network, iso
from support.parts import resource, server

pytestmark = pytest.mark.hosts


def template(count=1, end="+1h", **capabilities):
    wanted = {"resource_type": "physical:host", "min": count, "max": count}
    wanted["resource_properties"] = '["<", "$gpus", "10"]'
    hint = {"reservation": {"get_attr": ["lease", "reservations", 0, "id"]}}
    return {
        name: resource("OS::Blazar::Host", name=name, extra_capability={"gpus": 8, **capabilities})
        for name in HOSTS[:2]
    } | {
        "lease": resource(
            "OS::Blazar::Lease", name="first", start_date="now", end_date=end, reservations=[wanted]
        ),
        "server": server(networks=[{"allocate_network": "none"}], scheduler_hints=hint),
    }


@pytest.mark.thorough
def test_a_stack_enrols_hosts_leases_them_and_boots_on_them(site):
    world = site.world
    world.apply(template(rack="a"))
    (booted,) = site.servers()
    reservation = site.show()["reservations"][0]["id"]
    assert site.pools()[reservation] == [booted[HOST]]
    world.assert_settled(template(rack="a"))

    world.apply(template(2, "+2h"))
    assert site.pools() == {reservation: HOSTS[:2]}
    assert [each["id"] for each in site.servers()] == [booted["id"]]
    assert site.host("show", "host4", "--json").json()["properties"] == {"gpus": "8"}
    world.delete()
    assert (site.pools(), site.statuses(), world.holds()) == ({}, {}, {})


def test_a_member_cannot_enrol_by_template_and_a_lease_of_anothers_blocks_a_host(sim_site):
    site, hosts = sim_site, {name: template()[name] for name in HOSTS[:2]}
    site.world.apply(hosts)
    theirs = {"mine": resource("OS::Blazar::Host", name="host6")}
    assert "only the operator" in site.tenant.apply(theirs, name="theirs", code=1).text
    site.create("first", 1)
    assert "stoker lease delete" in site.world.delete(code=3).out
    assert list(site.statuses().values()) == ["LEASED"]


@pytest.mark.parametrize(
    ("cause", "change"),
    [
        (
            "needs vcpus, memory_mb",
            {"reservations": [{"resource_type": "virtual:instance"}]},
        ),
        (
            "must be after start_date",
            {"start_date": "2030-01-02 10:00", "end_date": "2030-01-01 10:00"},
        ),
        ("is not a time", {"end_date": "whenever"}),
    ],
)
def test_a_bad_lease_is_refused_before_anything_is_made(sim, cause, change):
    wrong = template()
    wrong["lease"]["properties"] |= change
    assert cause in sim.apply(wrong, code=2).err
    assert sim.writes() == []


def test_a_template_with_a_lease_can_be_rehearsed(sim):
    assert (
        "Nothing was left" in sim.stack("rehearse", "-t", sim.template(template(5))).expect(0).out
    )


def strand(site, name, hosts, status, ending="UNDONE", known=True, **metadata):
    zone = {"name": name, "availability_zone": f"blazar_{name}"}
    site.world.call("os-aggregates", "POST", body={"aggregate": zone})
    site.by_hand(name, "set_metadata", metadata={"blazar:owner": "someone", **metadata})
    for host in hosts:
        site.by_hand(name, "add_host", host=host)
    lease = {"id": f"of-{name}", "name": name, "status": status, "project_id": "someone"}
    lease["events"] = [{"event_type": "end_lease", "status": ending}]
    lease |= {"reservations": [{"id": name}], "updated_at": iso(site.world.now())}
    site.world.cloud.blazar.leases += [lease] * known


def test_repair_returns_only_what_blazar_is_done_with_and_deletes_no_server(sim_site):
    site = sim_site
    strand(site, "crashed", ["host4", "host5"], "TERMINATING", "IN_PROGRESS")
    strand(site, "forgotten", ["host6"], "", known=False)
    strand(site, "running", ["host1"], "ACTIVE")
    strand(site, "stokers", ["host2"], "", known=False, **{"stoker:owner": "a lease"})
    site.world.cloud.blazar.hosts = [{"id": "3", "service_name": "host3"}]
    stranger = site.squat("host5")
    strand(site, "slow", [], "TERMINATING", "IN_PROGRESS")
    site.world.later(20, lambda: site.world.call("os-aggregates", "DELETE", "/5"))

    def hosts():
        return {name: sorted(each["hosts"]) for name, each in site.aggregates().items()}

    before, found = hosts(), site.host("repair", "--dry-run", "--json").json()
    del before["slow"]
    assert [each["name"] for each in found["stranded"]] == ["crashed", "forgotten", ""]
    assert "--yes" in site.host("repair", code=2).err
    assert hosts() == before

    site.world.kill(
        lambda: "freepool" in hosts() and hosts()["freepool"], site.words("host", "repair", "-y")
    )
    assert f"openstack server delete {stranger}" in site.host("repair", "--yes", code=3).out
    spared = {"running": ["host1"], "stokers": ["host2"]}
    assert hosts() == spared | {"crashed": ["host5"], "freepool": ["host3", "host4", "host6"]}
    site.world.destroy("servers", stranger)
    site.host("repair", "--yes")
    assert hosts() == spared | {"freepool": ["host3", *HOSTS]}
    assert "stranded nothing" in site.host("repair").out


def test_repair_stops_unless_it_can_read_every_lease(sim_site):
    site, blazar = sim_site, sim_site.world.cloud.blazar
    strand(site, "hidden", HOSTS, "ACTIVE", known=False)
    blazar.allocations = [{"resource_id": "4", "reservations": [{"lease_id": "of-hidden"}]}]
    assert "does not show every project's" in site.host("repair", "--yes", code=1).err
    blazar.allocations = []
    for rule in ({"path": "leases"}, {"path": "os-hosts", "status": 403}):
        site.world.fault("reject", service="blazar", **rule)
        assert "nothing was changed" in site.host("repair", "--yes", code=1).err
        site.world.heal()
    assert site.pools() == {"hidden": HOSTS}


@pytest.fixture
def real(tmp_path):
    """A site whose hosts the real Blazar has, with functions that call that and book a lease."""
    with closing(LabWorld(tmp_path)) as world, closing(Site(world)) as site:

        def blazar(method, path, body=None, **options):
            return world.api("blazar", method, path, body, **options)

        def lease(name, *others):
            wanted = {"resource_type": "physical:host", "min": 3, "max": 3}
            wanted |= {"hypervisor_properties": "", "resource_properties": ""}
            dates = {
                "start_date": "now",
                "end_date": iso(world.now() + 3600)[:16].replace("T", " "),
            }
            body = {"name": name + world.project, "reservations": list(others) or [wanted]}
            body |= {"events": []} | dates
            made = blazar("POST", "/leases", body)["lease"]
            world.until(
                lambda: blazar("GET", f"/leases/{made['id']}")["lease"]["status"] == "ACTIVE"
            )
            own = (each for each in made["reservations"] if "floating" not in each["resource_type"])
            return made["id"], next(own)["id"]

        known = {each["service_name"] for each in blazar("GET", "/os-hosts")["hosts"]}
        for name in HOSTS:
            if name in known:  # A run that has failed could not withdraw it.
                site.by_hand("freepool", "add_host", host=name)
            else:
                blazar("POST", "/os-hosts", {"name": name})
        try:
            yield site, blazar, lease
        finally:
            for each in blazar("GET", "/leases")["leases"]:
                blazar("DELETE", f"/leases/{each['id']}", ok=False)
            for each in blazar("GET", "/floatingips")["floatingips"]:
                blazar("DELETE", f"/floatingips/{each['id']}", ok=False)
            for host in blazar("GET", "/os-hosts")["hosts"]:
                blazar("DELETE", f"/os-hosts/{host['id']}", ok=False)


@pytest.mark.lab
@pytest.mark.thorough
def test_repair_cures_a_mess_that_the_real_blazar_has_made(real):
    site, blazar, lease = real
    world, (first, reservation) = site.world, lease("first")
    assert site.host("repair", "--json").json()["stranded"] == []
    path = f"/{site.aggregates()[reservation]['id']}/action"
    rule = {"path": path, "body": "remove_host", "skip": 1, "times": 1}
    world.fault("reject", project="service", **rule, **NOT_FOUND)
    assert blazar("DELETE", f"/leases/{first}", ok=False) >= 400
    assert site.pools()[reservation]

    ran = site.host("repair", "--yes", "--json")
    assert json.loads(ran.out)["stranded"][0]["name"] == reservation
    site.assert_all_free()
    blazar("DELETE", f"/leases/{lease('second')[0]}")


@pytest.mark.lab
@pytest.mark.thorough
def test_a_running_lease_of_the_real_blazar_moves_and_ends_here(real):
    site, _, lease = real
    world, (key, reservation) = site.world, lease("first")
    server, pool = site.boot(reservation, by=world), site.aggregates()[reservation]["id"]
    for more, fate in ((["--dry-run"], "can move"), ([], "moved"), ([], "moved")):
        ran = world.run(world.words("blazar", ["--json", *more], sort="migrate"))
        assert {each["id"]: each["fate"] for each in ran.json()}[key] == fate
    with world.worker():
        world.sleep(8)
    assert (site.show(key)["status"], site.aggregates()[reservation]["id"]) == ("ACTIVE", pool)
    assert world.get("servers", server["id"])["status"] == "ACTIVE"
    site.lease("delete", key, "--yes")
    assert world.get("servers", server["id"]) is None
    site.assert_all_free()


@pytest.mark.lab
@pytest.mark.thorough
def test_running_slots_and_floating_ips_of_the_real_blazar_move_and_end_here(real):
    site, blazar, lease = real
    world, network = site.world, external_network(site.world)
    blazar("POST", "/floatingips", {"floating_network_id": network, "floating_ip_address": ADDRESS})
    slots = {"resource_type": "virtual:instance", "vcpus": 1, "memory_mb": 128, "disk_gb": 1}
    slots |= {"amount": 2, "affinity": None, "resource_properties": ""}
    address = {"resource_type": "virtual:floatingip", "network_id": network, "amount": 1}
    key, flavor = lease("first", slots, address)
    server, (floating,) = site.boot(by=world, flavorRef=flavor), world.all("floatingips")
    ran = world.run(world.words("blazar", ["--json"], sort="migrate"))
    assert {each["id"]: each["fate"] for each in ran.json()}[key] == "moved"
    with world.worker():
        world.sleep(8)
    assert (site.show(key)["status"], site.show(key)["degraded"]) == ("ACTIVE", False)
    assert [each["id"] for each in world.all("floatingips")] == [floating["id"]]
    more = [site.boot(by=world, flavorRef=flavor) for _ in range(2)]
    assert [world.get("servers", e["id"])["status"] for e in (server, *more)] == [
        *("ACTIVE", "ACTIVE", "ERROR")
    ]
    site.lease("delete", key, "--yes")
    assert (site.left_of(flavor), world.all("servers"), world.all("floatingips")) == ([], [], [])
    site.assert_all_free()
