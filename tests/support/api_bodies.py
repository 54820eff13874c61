"""Requests that several tests of the APIs send."""

from datetime import UTC, datetime

SERVER = {"flavor": "m1.tiny", "image": "cirros", "networks": [{"network": "net"}]}


def create(api, name="web", **more):
    body = {"name": name, "profile_id": api.profile, "desired_capacity": 2, **more}
    return api.order("POST", "/clusters", {"cluster": body})["id"]


def date(api, hours):
    return datetime.fromtimestamp(api.world.now() + 3600 * hours, UTC).strftime("%Y-%m-%d %H:%M")


def lease(api, least=2, status=201, **more):
    reservation = {"resource_type": "physical:host", "min": least, "max": str(least), **more}
    reservation = {"hypervisor_properties": "", "resource_properties": ""} | reservation
    body = {"name": f"job{least}", "start_date": "now", "end_date": date(api, 1), "events": []}
    body |= {"reservations": [reservation], "before_end_date": None}
    return api.blazar("POST", "/leases", body, status)
