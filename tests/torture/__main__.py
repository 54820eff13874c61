"""Plays many schedules on all cores, or tells the whole story of one."""

import sys
import time
from collections import Counter
from functools import partial
from multiprocessing import Pool

import click

from . import workloads
from .schedule import SABOTAGES, crashes_of, play


def _play_all(pool, title, seeds, sabotage):
    began, tally, failures = time.monotonic(), Counter(), 0
    for done, report in enumerate(pool.imap(partial(play, sabotage=sabotage), seeds, 10), 1):
        tally += report.tally
        if report.fault:
            failures += 1
            click.echo(f"{report.replay}  # {report.fault[:150]!r}")
        if done % 1000 == 0:
            click.echo(f"{done} played", err=True)
    click.echo(f"{title}: {failures} of {len(seeds)} failed, in {time.monotonic() - began:.0f} s")
    click.echo("  " + ", ".join(f"{name} {count}" for name, count in sorted(tally.items())))
    return failures


@click.command()
@click.option("--schedules", default=10_000, show_default=True)
@click.option("--first", default=0, help="The seed to start from.")
@click.option(
    "--crashes/--no-crashes", default=True, help="Also crash the workloads at each write."
)
@click.option("--seed", help="Replay this one, with every command and request.")
@click.option("--sabotage", type=click.Choice(list(SABOTAGES)), help="Turn a safeguard off.")
@click.option("--processes", type=int, help="By default one for each core.")
def main(schedules, first, crashes, seed, sabotage, processes):
    if seed:
        report = play(seed, sabotage, with_requests=True)
        click.echo(report.story)
        sys.exit(bool(report.fault))
    with Pool(processes, maxtasksperchild=50) as pool:
        failures = _play_all(pool, "Schedules", range(first, first + schedules), sabotage)
        if crashes:
            seeds = [each for found in pool.map(crashes_of, workloads.cases()) for each in found]
            failures += _play_all(pool, "Crashes at each write", seeds, sabotage)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
