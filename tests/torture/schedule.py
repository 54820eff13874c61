"""Plays the schedule of a seed, with Stoker whole or with one of its safeguards turned off."""

import traceback
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from support.processes import Killed
from support.sim_world import SimWorld

from stoker.cloud.errors import NoRoute
from stoker.drivers.collection import RestDriver
from stoker.engine.run import clearing
from stoker.engine.run.gateway import Gateway

from . import clusters, leases, stacks, weather, workloads
from .trial import Trial

PLAYS = [stacks, clusters, stacks, leases, stacks, stacks, clusters, stacks, stacks, stacks]
_look, _standing = Gateway.read, clearing.ownership


async def _look_credulously(gateway, entry, **terms):
    try:
        return await _look(gateway, entry, **terms)
    except NoRoute:
        return None


def _standing_carelessly(obstacle, ledger):
    whose = _standing(obstacle, ledger)
    return whose if whose is clearing.Ownership.OURS else clearing.Ownership.CLEARABLE


SABOTAGES = {
    "marker-search": (RestDriver, "marked", lambda kind, items, listed: [[] for _ in items]),
    "404-check": (Gateway, "read", _look_credulously),
    "ownership-test": (clearing, "ownership", _standing_carelessly),
}


@dataclass
class Report:
    replay: str  # The command that tells its story.
    tally: Counter
    fault: str  # Empty if all went well.
    story: str


def play(seed, sabotage=None, *, with_requests=False):
    """A seed is a number, or a case of `workloads` with the number of the write to die at."""
    case, _, number = str(seed).rpartition("/")
    number, stray = int(number), []
    with ExitStack() as stack:
        if sabotage:
            stack.enter_context(mock.patch.object(*SABOTAGES[sabotage]))
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="torture-")))
        sim = stack.enter_context(closing(SimWorld(folder, 0 if case else number)))
        sim.simulation.loop.set_exception_handler(lambda _, about: stray.append(about))
        sim.sleep(weather.LAG)  # No list is then so stale that it lacks what the cloud began with.
        trial, fault = Trial(sim, 0 if case else number), ""
        try:
            if case:
                trial.tally["writes"] += workloads.play(trial, case, number) * (not number)
            else:
                subject = PLAYS[number % len(PLAYS)]
                trial.tally[subject.__name__.rpartition(".")[2]] += 1
                subject.play(trial)
            trial.kill_worker()
            trial.check()
            stray = [about for about in stray if not isinstance(about.get("exception"), Killed)]
            assert not stray, f"nobody has handled {stray}"
        except Exception as error:
            fault = next(iter(trial.judge.charges), str(error) or repr(error))
            trial.tell(traceback.format_exc())
        log = sim.cloud.faults.log
        trial.tally["requests"] += len(log)
        trial.tally["faults"] += sum(bool(each.fault) for each in log)
        options = f"--seed {seed}" + f" --sabotage {sabotage}" * bool(sabotage)
        story = trial.recount(log if with_requests else [])
        return Report(f"make torture ARGS='{options}'", trial.tally, fault, story)


def crashes_of(case):
    """A run with no crash counts the writes."""
    report = play(f"{case}/0")
    assert not report.fault, report.story
    return [f"{case}/{number + 1}" for number in range(report.tally["writes"])]
