"""`stoker serve` as a process: its health, metrics, log and stop."""

import json
import signal
import sqlite3
import subprocess
from contextlib import ExitStack, closing, suppress

import pytest
import requests
from support import tls
from support.parts import volume
from support.real_service import RealService
from support.services import HOT, free_port


def words(world, port):
    return [
        "serve",
        "--os-cloud",
        "demo",
        "--state",
        str(world.state),
        "--bind",
        f"127.0.0.1:{port}",
    ]


def start(world, port=None, log=subprocess.DEVNULL):
    url = f"http://127.0.0.1:{(port := port or free_port())}"
    process = world.start(words(world, port), stderr=log)

    def is_up():
        with suppress(requests.ConnectionError):
            return requests.get(f"{url}/healthz").ok

    world.until(is_up)
    return process, url


@pytest.mark.exhaustive
def test_it_logs_counts_and_drains(served):
    token = served.cloud.keystone.issue(served.user)
    process, url = start(served, port := free_port(), subprocess.PIPE)
    assert "cannot listen" in served.run(words(served, port)).expect(2).err
    slow = volume(metadata={"lab_slow_create": "2"})
    body = {"stack_name": "web", "template": HOT | {"resources": {"disk": slow}}}
    stacks = f"{url}/orchestration/v1/{served.user.project_id}/stacks"
    reply = requests.post(stacks, json=body, headers={"X-Auth-Token": token})
    requests.post(f"{url}/signals/{reply.json()['stack']['id']}/disk/{'a' * 64}")
    metrics = requests.get(f"{url}/metrics").text
    assert 'route="/v1/{project}/stacks",status="201"} 1.0' in metrics
    assert 'stoker_owners{sort="stack"' in metrics
    served.until(lambda: served.census() == {"volumes": 1})
    process.send_signal(signal.SIGTERM)
    log = process.communicate()[1]
    assert process.returncode == 0 and token not in log and "a" * 64 not in log
    (line,) = (each for each in map(json.loads, log.splitlines()) if each.get("status") == 201)
    assert line["request_id"] == reply.headers["X-OpenStack-Request-ID"]

    start(served, port)
    address = reply.headers["Location"]
    served.until(
        lambda: "CREATE_COMPLETE" in requests.get(address, headers={"X-Auth-Token": token}).text
    )
    assert served.census() == {"volumes": 1}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--bind", "8004"], "HOST:PORT"),
        (["--bind", "0.0.0.0:8004"], "--public-url"),
        (["--allow-url", "example.org"], "http://"),
    ],
)
def test_bad_options(sim, options, complaint):
    assert complaint in sim.run(["serve", *options]).expect(2).err


def test_health_fails_with_the_store_and_with_the_loop(sim_service, sim, monkeypatch):
    def health():
        return sim_service.send("GET", "/healthz", by=None)

    assert health().status == 200
    with closing(sqlite3.connect(sim.state)) as database:
        database.execute("ALTER TABLE owners RENAME TO away")
        assert "state" in health().expect(503)["status"]
        assert str(sim.state) not in str(sim_service.heat("GET", "/stacks", status=503))
        database.execute("ALTER TABLE away RENAME TO owners")
    sim.sleep(1)
    assert health().status == 200
    monkeypatch.setattr("stoker.worker.worker.LOOK_EVERY", 30)
    sim.sleep(20)
    assert "looked for" in health().expect(503)["status"]


@pytest.mark.postgres
def test_two_services_share_a_state_in_postgresql(machines):
    """One takes the requests and is killed. The other finishes them with the stored authority."""
    user = machines.cloud.keystone.add_user("tenant")
    token = {"X-Auth-Token": machines.cloud.keystone.issue(user)}
    (first, one), (_, other) = start(machines), start(machines)
    slow = volume(metadata={"lab_slow_create": "3"})
    template = HOT | {"resources": {"slow": slow, "next": volume(depends_on="slow")}}
    spec = {"type": "os.heat.stack", "version": "1.0", "properties": {"template": template}}
    stacks = f"/orchestration/v1/{user.project_id}/stacks"
    for path, body in {
        stacks: {"stack_name": "web", "template": template},
        "/clustering/v1/profiles": {"profile": {"name": "disks", "spec": spec}},
        "/clustering/v1/clusters": {
            "cluster": {"name": "web", "profile_id": "disks", "min_size": 1}
        },
    }.items():
        requests.post(one + path, json=body, headers=token).raise_for_status()
    first.kill()

    def says(path, word):
        return word in requests.get(other + path, headers=token).text

    machines.until(
        lambda: says(stacks, "CREATE_COMPLETE") and says("/clustering/v1/actions", "SUCCEEDED")
    )
    assert len(machines.cloud.inventory(user)["volumes"]) == 4
    stack_id = requests.get(other + stacks, headers=token).json()["stacks"][0]["id"]
    for path in (f"{stacks}/web/{stack_id}", "/clustering/v1/clusters/web"):
        requests.delete(other + path, headers=token).raise_for_status()
    machines.until(lambda: not says(stacks, "web") and not says("/clustering/v1/clusters", "web"))
    assert machines.cloud.inventory(user) == {}


@pytest.mark.postgres
def test_the_manuals_proxy_and_database_settings_work_with_tls(postgres, served, request):
    """nginx has the manual's own `location`, and PostgreSQL takes nothing but TLS."""
    certificate, key = tls.self_signed(served.folder)
    request.addfinalizer((cleanups := ExitStack()).close)
    served.state = cleanups.enter_context(postgres.over_tls(certificate, key, free_port()))
    served.environment["STOKER_KEY_FILE"] = str(served.folder / "key")
    public_url = f"https://localhost:{(port := free_port())}"
    api = RealService(served, "--public-url", public_url)
    with tls.nginx(served.folder, port, api.url, certificate, key):
        inside, api.url = api.url, public_url
        options = {"verify": str(certificate), "headers": {"X-Forwarded-For": "192.0.2.7"}}
        body = {"stack_name": "web", "template": HOT | {"resources": {"disk": volume()}}}
        url = api.heat("POST", "/stacks", body, 201, **options)["stack"]["links"][0]["href"]
        assert url.startswith(public_url) and api.wait(url, **options)
        assert api.send("GET", "/metrics", **options).status == 404
        assert api.send("GET", f"{inside}/metrics").status == 200
    (line,) = (each for each in map(json.loads, api.log.open()) if each.get("audit"))
    who = {"user_name": "demo", "action": "stacks:create", "name": "web"}
    assert line.items() >= who.items() and line["from"] == "127.0.0.1"
    assert served.census() == {"volumes": 1}
