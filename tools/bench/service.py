"""A real `stoker serve` on the simulated cloud, and requests to it."""

import asyncio
import json
import os
import re
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import requests

from bench.commands import STOKER
from stoker.sim.cloud import SimulatedCloud
from stoker.sim.keystone import PASSWORD


def family(pid: int) -> list[int]:
    """A process and all its descendants."""
    found = [pid]
    for listed in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += [each for child in listed.read_text().split() for each in family(int(child))]
    return found


def megabytes(pid: int) -> float:
    """Of the whole family. A page that they share counts once."""
    total = 0
    for each in family(pid):
        with suppress(OSError, IndexError):
            text = Path(f"/proc/{each}/smaps_rollup").read_text()
            total += int(re.findall(r"Pss:\s*(\d+)", text)[0])
    return total / 1024


def processor_seconds(pid: int) -> float:
    stats = (
        Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split() for each in family(pid)
    )
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def percentile(seconds: list[float], rank: int = 99) -> float:
    return statistics.quantiles(seconds, n=100, method="inclusive")[rank - 1]


class Client:
    def __init__(self, url: str, token: str, project_id: str) -> None:
        self._url, self._session = url, requests.Session()
        self.project_id, self._heat = project_id, f"/orchestration/v1/{project_id}"
        self._session.headers["X-Auth-Token"] = token
        self._session.trust_env = False

    def send(self, method: str, path: str, body: Any = None) -> requests.Response:
        root = self._heat * path.startswith(("/stacks", "/validate"))
        return self._session.request(method, self._url + root + path, json=body)

    def timed(self, path: str) -> float:
        began = time.perf_counter()
        self.send("GET", path).raise_for_status()
        return time.perf_counter() - began

    def create(self, name: str, resources: dict[str, Any], **more: Any) -> requests.Response:
        template = {"heat_template_version": "2018-08-31", "resources": resources}
        return self.send("POST", "/stacks", {"stack_name": name, "template": template, **more})

    def wait(self) -> None:
        while self.send("GET", "/stacks?status=IN_PROGRESS&limit=1").json()["stacks"]:
            time.sleep(0.2)


class Served:
    def __init__(self, cloud: SimulatedCloud, url: str, pid: int) -> None:
        self.cloud, self.url, self.pid = cloud, url, pid

    def tenant(self, name: str) -> Client:
        user = self.cloud.keystone.users.get(name) or self.cloud.keystone.add_user(name)
        return Client(self.url, self.cloud.keystone.issue(user), user.project_id)

    def reader_of(self, tenant: Client) -> Client:
        keystone = self.cloud.keystone
        member = next(u for u in keystone.users.values() if u.project_id == tenant.project_id)
        user = keystone.add_colleague(f"reader of {member.name}", member, is_reader=True)
        return Client(self.url, keystone.issue(user), user.project_id)


@contextmanager
def serving(cloud_name: str, state: str, environment: dict[str, str]) -> Iterator[tuple[str, int]]:
    """The service's URL, and its process's id."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    words = [str(STOKER), "serve", "--os-cloud", cloud_name, "--state", state, "--bind", address]
    with subprocess.Popen(
        words, env=os.environ | environment, stderr=subprocess.DEVNULL
    ) as service:
        try:
            while service.poll() is None:
                with suppress(requests.ConnectionError):
                    if requests.get(f"http://{address}/healthz").ok:
                        break
                time.sleep(0.2)
            yield f"http://{address}", service.pid
        finally:
            service.terminate()


@contextmanager
def simulated(state: str = "") -> Iterator[Served]:
    loop = asyncio.new_event_loop()
    cloud = SimulatedCloud(loop, time.time)
    url = loop.run_until_complete(cloud.serve())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    auth = {"auth_url": f"{url}/keystone/v3", "password": PASSWORD}
    auth |= dict.fromkeys(("username", "project_name"), "admin")
    auth |= dict.fromkeys(("user_domain_name", "project_domain_name"), "Default")
    with TemporaryDirectory() as folder:
        (file := Path(folder, "clouds.yaml")).write_text(
            json.dumps({"clouds": {"sim": {"auth": auth}}})
        )
        settings = {"OS_CLIENT_CONFIG_FILE": str(file), "STOKER_KEY_FILE": f"{folder}/key"}
        with serving("sim", state or f"{folder}/state.db", settings) as (address, pid):
            yield Served(cloud, address, pid)
    loop.call_soon_threadsafe(loop.stop)
