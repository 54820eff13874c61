"""Blazar's API."""

import pytest
from support.api_bodies import date, lease
from support.leases import HOST, HOSTS
from support.services import Service


@pytest.fixture
def api(sim_site):
    with Service(sim_site.tenant) as service:
        for name in HOSTS:
            service.blazar("POST", "/os-hosts", {"name": name, "rack": name[-1]}, 201, by="admin")
        yield service


def test_a_member_leases_hosts_and_the_delete_answers_once_they_are_back(api, sim_site):
    assert "--share" in lease(api, 2, 403)["error_message"]
    api.world.run(api.world.words("limits", ["--share", "100"], "admin", sort="lease")).expect(0)
    made = lease(api)
    key, reservation = made["id"], made["reservations"][0]["id"]
    api.world.until(lambda: api.blazar("GET", f"/leases/{key}.json")["status"] == "ACTIVE")
    assert sim_site.boot(reservation)["status"] == "ACTIVE"
    held = api.blazar("GET", f"/os-hosts/allocations?lease_id={key}", by="admin")
    assert sum(len(each["reservations"]) for each in held) == 2
    assert "earliest" in lease(api, len(HOSTS), 409)["error_message"]
    changes = {"end_date": date(api, 3), "reservations": [{"id": reservation, "min": 3, "max": 3}]}
    assert api.blazar("PUT", f"/leases/{key}", changes)["end_date"][:16] == date(api, 3).replace(
        " ", "T"
    )
    api.world.until(lambda: len(sim_site.pools()[reservation]) == 3)
    api.blazar("DELETE", f"/leases/{key}", status=204)
    sim_site.assert_all_free()
    assert api.blazar("GET", "/leases") == []


def test_properties_choose_hosts_and_are_private_until_an_admin_says(api, sim_site):
    reservation = lease(api, 1, resource_properties=f'["==", "$rack", "{HOSTS[1][-1]}"]')
    api.world.sleep(10)
    assert sim_site.pools()[reservation["reservations"][0]["id"]] == [HOSTS[1]]
    assert api.blazar("GET", "/os-hosts/properties") == []
    api.blazar("GET", "/os-hosts/properties?all=True", status=403)
    api.blazar("PATCH", "/os-hosts/properties/rack", {"private": False}, by="admin")
    assert api.blazar("GET", "/os-hosts/properties") == [{"property": "rack"}]
    first, second = (each["id"] for each in api.blazar("GET", "/os-hosts", by="admin")[:2])
    assert "rack" not in api.blazar("PUT", f"/os-hosts/{first}", {"rack": None}, by="admin")
    api.blazar("DELETE", f"/os-hosts/{second}", status=409, by="admin")
    api.blazar("DELETE", f"/os-hosts/{first}", status=204, by="admin")
    assert HOSTS[0] not in sim_site.pools()["freepool"]


@pytest.mark.hosts
@pytest.mark.thorough
def test_a_lease_that_is_named_after_anothers_id_does_it_no_harm(world):
    world.become_admin()
    tenant, other = world.neighbour(), world.neighbour()

    def run(by, sort, command, *arguments):
        return by.run(by.words(command, arguments, sort=sort)).expect(0)

    def names():
        return [each["name"] for each in run(world, "lease", "list", "--json").json()]

    servers = world.call("servers", "GET", "/detail?all_tenants=1")["servers"]
    run(world, "host", "add", host := max(set(HOSTS) - {each.get(HOST) for each in servers}))
    try:
        terms = ("--hosts", 1, "--for", "1h", "--json")
        key = run(tenant, "lease", "create", "first", "--start", "+1d", *terms).json()["id"]
        run(other, "lease", "create", key, "--start", "+5h", *terms)

        run(tenant, "lease", "extend", key, "1h")
        assert run(world, "lease", "show", key, "--json").json()["name"] == "first"
        with Service(tenant) as api:
            api.blazar("PUT", f"/leases/{key}", {"name": "second"})
            (drawn,) = run(world, "lease", "calendar", "--json").json()["hosts"]
            assert [each["lease"] for each in drawn["bookings"]] == [key, "second"]
            api.blazar("DELETE", f"/leases/{key}", status=204)
        assert names() == [key]
        run(other, "lease", "delete", key, "--yes")
        assert names() == []
    finally:
        for each in run(world, "lease", "list", "--json").json():
            run(world, "lease", "delete", each["id"], "--yes")
        run(world, "host", "remove", host)


def test_other_types_are_refused_by_name(api):
    refusal = lease(api, 1, 400, resource_type="network")
    assert "network" in refusal["error_message"]
