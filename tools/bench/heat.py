"""The same workloads through the lab's Heat and through Stoker, one after the other."""

import os
import re
import sys
import time
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import openstack
import requests
import yaml

from bench.commands import CLOUD, STEPS, WORKLOADS, Cost, heading, judged, row, run_step

# With each count, and for each step the least that Heat's time and calls are to be of ours.
AIMS: dict[str, tuple[int, list[tuple[float, float]]]] = {
    "web-tier.yaml": (8, [(2, 5), (4, 10), (2, 4)]),
    "ports.yaml": (100, [(2.5, 20), (20, 20), (2, 1.7)]),
    "values.yaml": (60, [(20, 0), (20, 0), (20, 0)]),
}
POLL_EVERY = 0.5


class Heat:
    """Asked directly, so that its time has neither a client's start-up nor its slow polls."""

    def __init__(self, template: Path, count: int) -> None:
        self._api: Any = openstack.connect(f"{CLOUD}-direct").orchestration
        node = WORKLOADS / "web-node.yaml"
        written = yaml.safe_load(template.read_text().replace(node.name, node.as_uri()))
        written["heat_template_version"] = str(written["heat_template_version"])
        files = {node.as_uri(): node.read_text()}
        self._body = {"template": written, "files": files, "parameters": {"count": count}}
        self._path = ""

    def run_step(self, step: str) -> None:
        if step == "create":
            name = f"bench-{uuid.uuid4().hex[:8]}"  # Heat frees a name a while after its delete.
            reply = self._api.post("/stacks", json=self._body | {"stack_name": name})
            if not reply.ok:
                sys.exit(f"Heat has refused the stack: {reply.text}")
            self._path = f"/stacks/{name}/{reply.json()['stack']['id']}"
        elif step == "delete":
            self._api.delete(self._path)
        else:
            self._api.put(self._path, json=self._body)
        action = "UPDATE" if step == "apply again" else step.upper()
        while True:
            stack = self._api.get(f"{self._path}?resolve_outputs=false").json()["stack"]
            if stack["stack_status"] == f"{action}_COMPLETE":
                return
            if stack["stack_status"].endswith("FAILED"):
                sys.exit(f"Heat's {step} failed: {stack['stack_status_reason']}")
            time.sleep(POLL_EVERY)


@dataclass(frozen=True)
class Observed:
    seconds: float
    calls: list[dict[str, Any]]  # Those that passed the proxy, but for log-ins and Nova's own.
    cost: Cost | None  # Of a command.

    def __str__(self) -> str:
        own = f" ({self.cost.processor_seconds:.1f} s of CPU)" if self.cost else ""
        return f"{self.seconds:.1f} s{own}, {len(self.calls)} call{'s' * (len(self.calls) != 1)}"


def _observe(work: Callable[[], Cost | None]) -> Observed:
    began = time.time()
    cost = work()
    seconds = time.time() - began
    logged = requests.get(f"{os.environ['LAB_CONTROL']}/log?project=demo").json()
    calls = [call for call in logged if call["at"] >= began and ">" not in call["service"]]
    return Observed(seconds, calls, cost)


def _ratio(theirs: float, ours: float, aim: float) -> str:
    return judged(f"{theirs / ours:.2f}x", f"{aim}x", is_met=theirs >= aim * ours) if aim else ""


def compare() -> None:
    warm_up = Heat(WORKLOADS / "web-tier.yaml", 1)  # The services are slow at their first calls.
    warm_up.run_step("create")
    warm_up.run_step("delete")
    heading("Workload", "Step", "Heat", "Stoker", "Time (aim)", "Calls (aim)")
    for name, (count, aims) in AIMS.items():
        heat = Heat(WORKLOADS / name, count)
        theirs = [_observe(partial(heat.run_step, step)) for step in STEPS]
        with TemporaryDirectory() as folder:
            ours = [_observe(partial(run_step, s, WORKLOADS / name, folder, count)) for s in STEPS]
        for step, slow, quick, aim in zip(STEPS, theirs, ours, aims, strict=True):
            row(
                f"`{name}`, count {count}" * (step == STEPS[0]),
                step,
                slow,
                quick,
                _ratio(slow.seconds, quick.seconds, aim[0]),
                _ratio(len(slow.calls), len(quick.calls), aim[1]),
            )


def list_our_calls() -> None:
    """For tuning: where Stoker's calls go."""
    for name, (count, _) in AIMS.items():
        with TemporaryDirectory() as folder:
            for step in STEPS:
                ours = _observe(partial(run_step, step, WORKLOADS / name, folder, count))
                print(f"\n{name}, {step}: {ours}")
                for shape, times in Counter(map(_shape, ours.calls)).most_common():
                    print(f"{times:5}  {shape}", flush=True)


def _shape(call: dict[str, Any]) -> str:
    path = re.sub(r"[0-9a-f-]{32,36}", "ID", re.sub(r"=.*", "", call["path"]))
    return f"{call['service']} {call['method']} {path}"
