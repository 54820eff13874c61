"""Plays a demo: runs its commands in this process, against the simulated cloud."""

import io
import os
from collections.abc import Coroutine
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from stoker.cli.options import ExitCode
from stoker.cli.output import report
from stoker.cli.session import Runtime
from stoker.cloud.client import Cloud
from stoker.demo.cluster import ClusterScenario
from stoker.demo.console import ConsoleScene
from stoker.demo.lease import LeaseScenario
from stoker.demo.purge import PurgeScenario
from stoker.demo.scenario import FILES, USER
from stoker.demo.simulation import Simulation
from stoker.demo.stack import StackScenario

T = TypeVar("T")
SPEED = 10  # Slow enough to watch.
READING_TIME = 6.0  # In the simulation's seconds.
SCENARIOS = {
    "stack": StackScenario,
    "cluster": ClusterScenario,
    "lease": LeaseScenario,
    "purge": PurgeScenario,
}


class SimulatedRuntime(Runtime):
    has_processes = False

    def __init__(self, simulation: Simulation) -> None:
        self.clock = simulation.clock
        self._simulation = simulation

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return self._simulation.loop.run_until_complete(work)

    async def connect(self, cloud_name: str | None, admin_of: str | None = None) -> Cloud:
        return self._simulation.connect(cloud_name or USER)


class _Terminal:
    """Prints a demo, with pauses to read it, and runs its commands."""

    def __init__(self, main: click.Command, simulation: Simulation, state: Path) -> None:
        self._main = main
        self._simulation = simulation
        self._state = state
        self._console = report.results()

    def _say(self, text: str, style: str) -> None:
        report.prose(self._console, text, style)
        if self._console.is_terminal:
            self._simulation.sleep(READING_TIME)

    def heading(self, text: str) -> None:
        report.line(self._console)
        self._say(text, "bold underline")

    def sabotage(self, text: str) -> None:
        self._say(f"Sabotage: {text}", "magenta")

    def confirm(self, text: str) -> None:
        report.line(self._console)
        self._say(f"Checked: {text}", "bold green")

    def stoker(self, *arguments: str) -> int:
        self._say("$ stoker " + " ".join(arguments).replace(f"{FILES}{os.sep}", ""), "bold")
        try:
            self._main.main(
                [*arguments, "--state", str(self._state)], obj=SimulatedRuntime(self._simulation)
            )
        except SystemExit as ending:
            if ending.code == ExitCode.INTERRUPTED:
                raise
            return int(ending.code or 0)


def play_demo(main: click.Command, subject: str) -> None:
    report.line(
        report.results(), f"This cloud is simulated, and its clock runs {SPEED} times as fast."
    )
    with Simulation(speed=SPEED) as simulation:
        state = simulation.folder / "state.db"
        SCENARIOS[subject](simulation, state, _Terminal(main, simulation, state)).play()


def serve_demo(main: click.Command, address: tuple[str, int], url: str) -> None:
    """The scene is set in no time, and then the clock runs as a real one does."""
    from stoker.cli.daemon import Daemon

    report.line(report.errors(), "Setting up a simulated cloud...")
    with Simulation() as simulation:
        state, runtime = str(simulation.folder / "state.db"), SimulatedRuntime(simulation)

        def stoker(*arguments: str) -> None:
            with (
                redirect_stdout(io.StringIO()),
                redirect_stderr(io.StringIO()),
                suppress(SystemExit),
            ):
                main.main([*arguments, "--state", state], obj=runtime)

        scene = ConsoleScene(simulation)
        scene.set_up(stoker)
        simulation.loop.set_speed(1)
        Daemon(USER, None, state, None, (), (), None, 10, runtime).console(
            address, url, scene.tricks
        )
