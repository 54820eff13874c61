"""How long help takes, and how much an idle service holds."""

import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.commands import CLOUD, STOKER, heading, judged, row, run

RUNS, IDLE_FOR = 41, 10
MOST_TIMES, MOST_MEGABYTES = 2, 150


def _idle_service() -> float:
    with TemporaryDirectory() as folder:
        place = ["--bind", f"{folder}/socket", "--public-url", "http://stoker.invalid"]
        words = [str(STOKER), "serve", "--os-cloud", CLOUD, "--state", f"{folder}/state.db", *place]
        with subprocess.Popen(words, stderr=subprocess.DEVNULL) as service:
            time.sleep(IDLE_FOR)
            status = Path(f"/proc/{service.pid}/status").read_text()
            service.terminate()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024


def measure() -> None:
    pairs = [
        (run(STOKER, "--help"), run(sys.executable, "-c", "import click")) for _ in range(RUNS)
    ]
    ours, least = (statistics.median(pair[n].seconds for pair in pairs) for n in (0, 1))
    held = _idle_service()
    heading("Measured", "Result (aim)")
    row(
        f"`stoker --help`, {1000 * ours:.0f} ms, against `import click`, {1000 * least:.0f} ms",
        judged(f"{ours / least:.1f}x", f"{MOST_TIMES}x", is_met=ours <= MOST_TIMES * least),
    )
    row(
        f"`stoker serve`, idle for {IDLE_FOR} s",
        judged(f"{held:.0f} MB", f"{MOST_MEGABYTES}", is_met=held < MOST_MEGABYTES),
    )
