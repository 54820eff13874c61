"""The service with many projects on PostgreSQL, and beside the lab's Heat."""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory
from typing import Any

import openstack
import requests

from bench.commands import CLOUD, heading, judged, row
from bench.isolation import HOT, add_clusters, value
from bench.service import Served, family, megabytes, processor_seconds, serving, simulated

PAGES = (
    "/stacks?limit=20",
    "/stacks?limit=20&global_tenant=1",
    "/clustering/v1/clusters?limit=2",
    "/clustering/v1/clusters?limit=20&global_project=1",
)
IDLE_FOR, ASKED_FOR = 15, 5


def _fill(service: Served, projects: range) -> None:
    def add(number: int) -> None:
        tenant = service.tenant(f"project{number}")
        for each in range(25):
            tenant.create(f"stack{each}", {"v": value(each)}).raise_for_status()
        add_clusters(tenant, 2 + number % 2, {"v": value(1)})
        tenant.wait()

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(add, projects))


def _figures(service: Served) -> list[float]:
    time.sleep(5)
    before = processor_seconds(service.pid)
    time.sleep(IDLE_FOR)
    busy = (processor_seconds(service.pid) - before) / IDLE_FOR
    clients = (service.tenant("admin" if "global" in page else "project0") for page in PAGES)
    pages = [
        1e3 * statistics.median(client.timed(page) for _ in range(41))
        for client, page in zip(clients, PAGES, strict=True)
    ]
    return [*pages, 100 * busy, megabytes(service.pid)]


def measure_scale() -> None:
    """`BENCH_DATABASE` is the URL of an empty database."""
    with simulated(os.environ["BENCH_DATABASE"]) as service:
        _fill(service, range(20))
        small = _figures(service)
        _fill(service, range(20, 200))
        large, largest = _figures(service), max(map(megabytes, family(service.pid)[2:]))
    heading("Measure", "20 projects", "200 projects", "Growth (aim)")
    aims = [(f"`{page}`, ms", 1.5) for page in PAGES]
    aims += [("Idle, percent of a core", 10), ("Memory of all processes, MB", 10)]
    for (title, aim), few, many in zip(aims, small, large, strict=True):
        growth = judged(f"{many / few:.1f}x", f"{aim}x", is_met=many <= aim * few)
        row(title, f"{few:.1f}", f"{many:.1f}", growth)
    print(f"\nThe largest process has {largest:.0f} MB.")


def _rate(url: str, headers: dict[str, str]) -> float:
    """Requests a second, from four clients."""

    def ask(_: int) -> int:
        session, count, until = requests.Session(), 0, time.monotonic() + ASKED_FOR
        while time.monotonic() < until:
            session.get(url, headers=headers).raise_for_status()
            count += 1
        return count

    began = time.monotonic()
    with ThreadPoolExecutor(4) as threads:
        return sum(threads.map(ask, range(4))) / (time.monotonic() - began)


def _rates(root: str, headers: dict[str, str]) -> list[float]:
    def settle() -> None:
        while requests.get(f"{root}/stacks?status=IN_PROGRESS", headers=headers).json()["stacks"]:
            time.sleep(1)

    template = HOT | {"resources": {"v": value(1)}}
    bodies = ({"stack_name": f"load{n}", "template": template} for n in range(100))
    made = [requests.post(f"{root}/stacks", json=each, headers=headers).json() for each in bodies]
    urls = [f"{root}/stacks/load{n}/{each['stack']['id']}" for n, each in enumerate(made)]
    settle()
    found = [_rate(f"{root}/stacks", headers), _rate(urls[0], headers)]
    for url in urls:
        requests.delete(url, headers=headers)
    settle()
    return found


def compare_with_heat() -> None:
    cloud: Any = openstack.connect(f"{CLOUD}-direct")
    headers = {"X-Auth-Token": cloud.auth_token}
    theirs = _rates(cloud.orchestration.get_endpoint(), headers)
    with TemporaryDirectory() as folder, serving("lab-admin", f"{folder}/state.db", {}) as (url, _):
        ours = _rates(f"{url}/orchestration/v1/{cloud.current_project_id}", headers)
    heading("With 100 stacks", "Heat", "Stoker", "Ratio (aim)")
    for title, slow, quick in zip(("GET /stacks", "GET /stacks/ID"), theirs, ours, strict=True):
        ratio = judged(f"{quick / slow:.1f}x", "3x", is_met=quick >= 3 * slow)
        row(f"`{title}`", f"{slow:.0f} a second", f"{quick:.0f} a second", ratio)
