"""`stoker serve` as a process: its health, metrics, log and stop."""

import json
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress

import pytest
import requests
from parts import volume
from services import HOT, free_port
from test_process import served  # noqa: F401


def test_it_logs_counts_and_drains(served):  # noqa: F811
    url, token = (
        f"http://127.0.0.1:{(port := free_port())}",
        served.cloud.keystone.issue(served.user),
    )
    words = ["serve", "--os-cloud", "demo", "--state", str(served.state)]
    process = served.start([*words, "--bind", f"127.0.0.1:{port}"], stderr=subprocess.PIPE)

    def is_up():
        with suppress(requests.ConnectionError):
            return requests.get(f"{url}/healthz").ok

    served.until(is_up)
    assert "cannot listen" in served.run([*words, "--bind", f"127.0.0.1:{port}"]).expect(2).err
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

    served.start([*words, "--bind", f"127.0.0.1:{port}"])
    served.until(is_up)
    address = reply.headers["Location"]
    served.until(
        lambda: "CREATE_COMPLETE" in requests.get(address, headers={"X-Auth-Token": token}).text
    )
    assert served.census() == {"volumes": 1}


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--bind", "8440"], "HOST:PORT"),
        (["--bind", "0.0.0.0:8440"], "--public-url"),
        (["--allow-url", "example.org"], "http://"),
    ],
)
def test_bad_options(sim, words, complaint):
    assert complaint in sim.run(["serve", *words]).expect(2).err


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
    monkeypatch.setattr("stoker.worker.LOOK_EVERY", 30)
    sim.sleep(20)
    assert "looked for" in health().expect(503)["status"]
