"""Runs the benchmarks one after another. It needs the lab's variables, and an idle machine."""

import click

from bench import booking, growth, heat, isolation, load, plain, start_up

BENCHMARKS = {
    "heat": heat.compare,
    "calls": heat.list_our_calls,
    "plain": plain.compare,
    "isolation": isolation.measure,
    "scale": load.measure_scale,
    "requests": load.compare_with_heat,
    "growth": growth.measure,
    "start-up": start_up.measure,
    "booking": booking.measure,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
def main(names: tuple[str, ...]) -> None:
    for name in names or [name for name in BENCHMARKS if name not in ("calls", "scale")]:
        BENCHMARKS[name]()


main()
