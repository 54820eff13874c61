"""Times whole commands, and prints tables."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

WORKLOADS = Path(__file__).parents[1] / "workloads"
STOKER = Path(sys.executable).with_name("stoker")
CLOUD = "lab-demo"
STEPS = ("create", "apply again", "delete")


@dataclass(frozen=True)
class Cost:
    seconds: float
    processor_seconds: float
    megabytes: float  # At the peak.


def run(*words: object) -> Cost:
    with TemporaryFile("w+") as output:
        began = time.perf_counter()
        with subprocess.Popen(list(map(str, words)), stdout=output, stderr=output) as process:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
        if status:
            output.seek(0)
            sys.exit(f"{words} failed:\n{output.read()[-2000:]}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def run_step(step: str, template: Path, folder: str, count: int | None = None) -> Cost:
    parameters = ["--parameter", f"count={count}"] * (count is not None)
    words = ["delete"] if step == "delete" else ["apply", "-t", template, *parameters]
    common = ["--yes", "--os-cloud", CLOUD, "--state", Path(folder) / "state.db"]
    return run(STOKER, "stack", *words, "bench", *common)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def judged(figure: str, aim: str, *, is_met: bool) -> str:
    return f"{figure} ({aim})" if is_met else f"**{figure}** ({aim}, missed)"
