"""What the drivers of Designate, Barbican, Swift, Manila and Aodh take for granted."""

from functools import partial

import pytest

pytestmark = pytest.mark.thorough


def client(world, service):
    if not world.has(service):
        pytest.skip(f"it needs `lab up {service}`")
    return partial(world.api, service), partial(world.api, service, ok=False)


def test_designate(world, cloud):
    api, status = client(world, "designate")
    terms = {"name": f"{world.project}.example.", "email": "a@example.org"}
    zone = api("POST", "/zones", terms | {"description": "[marker]"})
    at, record = f"/zones/{zone['id']}", {"type": "A", "records": ["192.0.2.1"]}
    cloud.shows("a create keeps the marker", zone["description"], "[marker]")
    cloud.shows(
        "names are unique across projects", status("POST", "/zones", terms, by="other"), 409
    )
    cloud.shows("a stranger is told that it is gone", status("GET", at, by="other"), 404)
    cloud.shows("and so is an admin who names no project", status("GET", at, by="admin"), 404)
    api("POST", f"{at}/recordsets", www := record | {"name": f"www.{terms['name']}"})
    cloud.shows("a name has one set of each type", status("POST", f"{at}/recordsets", www), 409)
    below = api("POST", "/zones", terms | {"name": f"below.{terms['name']}"})["id"]
    cloud.shows("a zone below it keeps it", status("DELETE", at), 400)
    for path in (f"/zones/{below}", at):
        cloud.shows("a record does not", status("DELETE", path) < 300, True)
        world.until(lambda path=path: status("GET", path) == 404)
    cloud.shows(
        "its 404", world.send("user", "designate", "GET", at)[1], {"type": "zone_not_found"}
    )


def test_barbican(world, cloud):
    api, status = client(world, "barbican")

    def path_of(reference):
        return "/" + "/".join(reference.split("/")[-2:])

    text = {"payload": "word", "payload_content_type": "text/plain"}
    secret = api("POST", "/secrets", text | {"name": "a [marker]"})["secret_ref"]
    cloud.shows("the name keeps the marker", api("GET", path_of(secret))["name"], "a [marker]")
    cloud.shows(
        "an admin's list lacks it", secret in str(api("GET", "/secrets", by="admin")), False
    )
    held = {"type": "generic", "secret_refs": [{"name": "one", "secret_ref": secret}]}
    container = path_of(api("POST", "/containers", held)["container_ref"])
    cloud.shows("a container does not keep its secret", status("DELETE", path_of(secret)), 204)
    cloud.shows("and silently loses it", api("GET", container)["secret_refs"], [])
    gone = world.send("user", "barbican", "GET", path_of(secret))[1]["description"]
    cloud.shows("its 404", "secret not found" in gone.lower(), True)

    wanted = {"type": "key", "meta": {"name": "key", "algorithm": "aes", "bit_length": 256}}
    order = path_of(api("POST", "/orders", wanted)["order_ref"])
    world.until(lambda: api("GET", order)["status"] == "ACTIVE")
    key = path_of(api("GET", order)["secret_ref"])
    api("DELETE", order)
    cloud.shows("an order's secret outlives it", status("GET", key), 200)


def test_swift(world, cloud):
    api, status = client(world, "swift")
    cloud.shows("only a new container gets 201", [status("PUT", "/box") for _ in "12"], [201, 202])
    api("PUT", "/box/photo", {})
    cloud.shows("an object keeps its container", status("DELETE", "/box"), 409)
    cloud.shows("a list has it", [e["name"] for e in api("GET", "/box?format=json")], ["photo"])
    api("DELETE", "/box/photo")
    cloud.shows("an empty one goes", [status(e, "/box") for e in ("DELETE", "HEAD")], [204, 404])


def test_manila(world, cloud):
    api, status = client(world, "manila")
    terms = {"share_proto": "NFS", "size": 1, "metadata": {"stoker_marker": "m"}}
    share = api("POST", "/shares", {"share": terms})["share"]
    cloud.shows("a create keeps the marker", share["metadata"], {"stoker_marker": "m"})
    at = f"/shares/{share['id']}"
    world.until(lambda: api("GET", at)["share"]["status"] == "available")
    copy = api("POST", "/snapshots", {"snapshot": {"share_id": share["id"]}})["snapshot"]["id"]
    world.until(lambda: api("GET", f"/snapshots/{copy}")["snapshot"]["status"] == "available")
    cloud.shows("a snapshot keeps it, with a 403", status("DELETE", at), 403)
    for path in (f"/snapshots/{copy}", at):
        api("DELETE", path)
        world.until(lambda path=path: status("GET", path) == 404)


def test_aodh(world, cloud):
    api, status = client(world, "aodh")
    terms = {"name": world.project, "type": "event", "event_rule": {"event_type": "*"}}
    made = api("POST", "/alarms", terms | {"state": "alarm", "ok_actions": ["http://a.test/"]})
    at = f"/alarms/{made['alarm_id']}"
    cloud.shows("it is given a description", made["description"], "Alarm when * event occurred.")
    reset = {"state": "insufficient data", "ok_actions": []}
    cloud.shows("a PUT resets what it leaves out", api("PUT", at, terms), reset)
    cloud.shows("a stranger is told that it is gone", status("GET", at, by="other"), 404)
    cloud.shows("it goes at once", [status(each, at) for each in ("DELETE", "GET")], [204, 404])
