"""How long help takes, and how much an idle service holds."""

import statistics
import sys
import time
from tempfile import TemporaryDirectory

from bench.commands import CLOUD, STOKER, heading, judged, row, run
from bench.service import megabytes, serving

RUNS, IDLE_FOR = 41, 10
MOST_TIMES, MOST_MEGABYTES = 2, 150


def _idle_service() -> float:
    with TemporaryDirectory() as folder, serving(CLOUD, f"{folder}/state.db", {}) as (_, pid):
        time.sleep(IDLE_FOR)
        return megabytes(pid)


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
