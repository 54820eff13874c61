"""Plays many schedules on all cores, or tells the whole story of one."""

import sys
import time
from collections import Counter
from functools import partial
from multiprocessing import Pool

import click

from .schedule import SABOTAGES, play


@click.command()
@click.option("--schedules", default=10_000, show_default=True)
@click.option("--first", default=0, help="The seed to start from.")
@click.option("--seed", type=int, help="Replay this one, with every command and request.")
@click.option("--sabotage", type=click.Choice(list(SABOTAGES)), help="Turn a safeguard off.")
@click.option("--processes", type=int, help="By default one for each core.")
def main(schedules, first, seed, sabotage, processes):
    if seed is not None:
        report = play(seed, sabotage, with_requests=True)
        click.echo(report.story)
        sys.exit(bool(report.fault))
    began, tally, failures = time.monotonic(), Counter(), 0
    with Pool(processes, maxtasksperchild=50) as pool:
        seeds = range(first, first + schedules)
        for done, report in enumerate(pool.imap(partial(play, sabotage=sabotage), seeds, 10), 1):
            tally += report.tally
            if report.fault:
                failures += 1
                again = f"--seed {report.seed}" + f" --sabotage {sabotage}" * bool(sabotage)
                click.echo(f"make torture ARGS='{again}'  # {report.fault[:150]!r}")
            if done % 1000 == 0:
                click.echo(f"{done} played", err=True)
    click.echo(", ".join(f"{count} {name}" for name, count in sorted(tally.items())))
    click.echo(f"{failures} of {schedules} schedules failed, in {time.monotonic() - began:.0f} s")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
