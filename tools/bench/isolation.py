"""What a small tenant notices while another sends the costliest requests that we know of."""

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bench.commands import heading, judged, row
from bench.service import Client, Served, megabytes, percentile, simulated

MOST_TIMES, MOST_MEGABYTES = 5, 1024
HOT = {"heat_template_version": "2018-08-31"}


def value(content: Any) -> dict[str, Any]:
    return {"type": "OS::Heat::Value", "properties": {"value": content}}


def group(count: int, member: dict[str, Any]) -> dict[str, Any]:
    properties = {"count": count, "resource_def": member}
    return {"all": {"type": "OS::Heat::ResourceGroup", "properties": properties}}


def _built(tenant: Client, resources: dict[str, Any], then: str = "", **more: Any) -> str:
    reply = tenant.create("big", resources, **more)
    tenant.wait()
    return f"served, and read in {tenant.timed(then):.1f} s" if then else _outcome(reply)


def _outcome(reply: Any) -> str:
    return "served" if reply.ok else f"refused ({reply.status_code})"


def _large_values(service: Served, tenant: Client) -> str:
    text = {"str_replace": {"template": "x" * 1000, "params": {"x": "%index%" + "y" * 30000}}}
    return _built(tenant, group(200, value(text)))


def _yaql(service: Served, tenant: Client) -> str:
    calls = ({"yaql": {"expression": f"range({n}, 6000).select($ * 2).sum()"}} for n in range(25))
    resources = {f"v{n}": value(call) for n, call in enumerate(calls)}
    return _outcome(tenant.send("POST", "/validate", {"template": HOT | {"resources": resources}}))


def _misspelt(service: Served, tenant: Client) -> str:
    resources = {f"value_{n}": value({"get_resource": f"valeu_{n}"}) for n in range(2000)}
    return _built(tenant, resources)


def _nested(service: Served, tenant: Client) -> str:
    files = {"member.yaml": json.dumps(HOT | {"resources": {"v": value(1)}})}
    return _built(
        tenant, group(1000, {"type": "member.yaml"}), "/stacks?show_nested=1", files=files
    )


def _details(service: Served, tenant: Client) -> str:
    strings = {f"s{n}": {"type": "OS::Heat::RandomString"} for n in range(2000)}
    path = f"/stacks/big/{tenant.create('big', strings).json()['stack']['id']}/resources"
    tenant.wait()
    seconds = service.reader_of(tenant).timed(f"{path}?with_detail=1")
    return f"served, and read in {seconds:.1f} s"


def add_clusters(tenant: Client, count: int, resources: dict[str, Any], size: int = 1) -> Any:
    template = HOT | {"resources": resources}
    spec = {"type": "os.heat.stack", "version": "1.0", "properties": {"template": template}}
    tenant.send("POST", "/clustering/v1/profiles", {"profile": {"name": "p", "spec": spec}})
    for number in range(count):
        body = {"name": f"c{number}", "profile_id": "p", "desired_capacity": size}
        reply = tenant.send("POST", "/clustering/v1/clusters", {"cluster": body})
    return reply


def _clusters(service: Served, tenant: Client) -> str:
    add_clusters(tenant, 300, {"v": value(1)})
    return f"served, and read in {tenant.timed('/clustering/v1/clusters?limit=1'):.2f} s"


INPUTS: dict[str, Callable[[Served, Client], str]] = {
    "200 values of 30 MB": _large_values,
    "25 slow yaql expressions": _yaql,
    "10,000 values": lambda service, tenant: _built(tenant, group(10_000, value(1))),
    "2,000 misspelt references": _misspelt,
    "`show_nested`, 1,000 members": _nested,
    "A reader's `with_detail`, 2,000 strings": _details,
    "A cluster of 100 stacks with 1,000 values": lambda service, tenant: _outcome(
        add_clusters(tenant, 1, group(1000, value(1)), 100)
    ),
    "300 clusters, and a page of one": _clusters,
}


def measure() -> None:
    with simulated() as service, ThreadPoolExecutor() as threads:
        small = service.tenant("small")
        small.create("web", {"v": value(1)})
        small.wait()

        def watch(until: Callable[[], bool]) -> tuple[float, float, float]:
            lists, checks, peak = list[float](), list[float](), 0.0
            while len(lists) < 100 or not until():
                lists.append(small.timed("/stacks"))
                checks.append(small.timed("/healthz"))
                peak = peak if len(lists) % 5 else max(peak, megabytes(service.pid))
                time.sleep(0.01)
            return percentile(lists), max(checks), peak

        quiet = watch(lambda: True)[0]
        print(
            f"\nOn a quiet service, the 99th percentile of `GET /stacks` is {quiet * 1e3:.1f} ms."
        )
        heading("Input", "Result", "99th percentile (aim)", "Slowest `/healthz`", "Memory (aim)")
        for title, send in INPUTS.items():
            began, work = time.perf_counter(), threads.submit(send, service, service.tenant(title))
            slow, health, peak = watch(work.done)
            row(
                title,
                f"{work.result()}; {time.perf_counter() - began:.0f} s",
                judged(f"{slow / quiet:.1f}x", f"{MOST_TIMES}x", is_met=slow <= MOST_TIMES * quiet),
                f"{health * 1e3:.0f} ms",
                judged(f"{peak:.0f} MB", "1 GB", is_met=peak < MOST_MEGABYTES),
            )
