"""What ten times the size costs."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from bench.commands import STEPS, STOKER, WORKLOADS, Cost, heading, judged, row, run, run_step

MOST_TIMES, MOST_MEGABYTES = 12, 400


def _values(size: int, folder: str) -> dict[str, Cost]:
    return {step: run_step(step, WORKLOADS / "values.yaml", folder, size) for step in STEPS}


def _chain(size: int, folder: str) -> dict[str, Cost]:
    links = ["first", *({"get_attr": [f"link{n}", "value"]} for n in range(size - 1))]
    resources = {
        f"link{n}": {"type": "OS::Heat::Value", "properties": {"value": value}}
        for n, value in enumerate(links)
    }
    template = Path(folder) / "chain.yaml"
    template.write_text(yaml.dump({"heat_template_version": "2018-08-31", "resources": resources}))
    return {step: run_step(step, template, folder) for step in STEPS}


def _web_tier(size: int, folder: str) -> dict[str, Cost]:
    words = ["-t", WORKLOADS / "web-tier.yaml", "--parameter", f"count={size}"]
    return {"rehearse": run(STOKER, "stack", "rehearse", *words)}


WORK: dict[str, tuple[int, Callable[[int, str], dict[str, Cost]]]] = {
    "`values.yaml`": (1000, _values),
    "A chain of values": (200, _chain),
    "`web-tier.yaml`, simulated": (100, _web_tier),
}


def measure() -> None:
    heading("Workload", "Step", "Small", "Large", "Growth (aim)", "Peak memory (aim)")
    for title, (size, work) in WORK.items():
        with TemporaryDirectory() as one, TemporaryDirectory() as other:
            smalls, larges = work(size, one), work(10 * size, other)
        for number, (step, small) in enumerate(smalls.items()):
            large = larges[step]
            times, peak = large.seconds / small.seconds, large.megabytes
            row(
                f"{title}, {size:,} and {10 * size:,}" * (number == 0),
                step,
                *(f"{each.seconds:.1f} s" for each in (small, large)),
                judged(f"{times:.1f}x", f"{MOST_TIMES}x", is_met=times <= MOST_TIMES),
                judged(f"{peak:.0f} MB", f"{MOST_MEGABYTES}", is_met=peak < MOST_MEGABYTES),
            )
