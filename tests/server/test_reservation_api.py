"""Blazar's API."""

import pytest
from support.api_bodies import date, lease
from support.leases import HOSTS
from support.services import Service


@pytest.fixture
def api(sim_site):
    with Service(sim_site.tenant) as service:
        for name in HOSTS:
            service.blazar("POST", "/os-hosts", {"name": name, "rack": name[-1]}, 201, by="admin")
        yield service


def test_a_member_leases_hosts_and_the_delete_answers_once_they_are_back(api, sim_site):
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


def test_other_types_are_refused_by_name(api):
    refusal = lease(api, 1, 400, resource_type="virtual:instance")
    assert "virtual:instance reservations are not supported" in refusal["error_message"]
