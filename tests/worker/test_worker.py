"""What a worker takes on, and what it leaves."""

import asyncio
from collections import Counter

import pytest
from support.machines import PATIENCE
from support.parts import network

from stoker.base.status import Status
from stoker.cli.simulated import SimulatedRuntime
from stoker.cloud.identity import NoCloudChosen
from stoker.stacks.proposal import propose
from stoker.store.store import Store


def test_a_worker_runs_only_so_many_of_one_projects_stacks_at_once(sim, monkeypatch):
    neighbour = sim.neighbour()
    for world, count in ((sim, 5), (neighbour, 1)):
        for number in range(count):
            arguments = world.apply_arguments(network(), name=f"{world.project}-{number}")
            world.kill_at("POST", "/networks$", "apply", *arguments)
    sim.fault("reject", method="POST", path="/subnets$", status=429)

    # With no cloud chosen, it works for each project with that project's own.
    async def connect(runtime, cloud_name):
        if not cloud_name:
            raise NoCloudChosen
        return sim.simulation.connect(cloud_name)

    monkeypatch.setattr(SimulatedRuntime, "connect", connect)
    sim.worker_words = lambda *more: ["worker", "--state", str(sim.state), *more]
    with Store(str(sim.state)) as store, sim.worker("--share", "2"):
        ours, at_once = [each.id for each in store.outlines(sim.project_id)], set()

        def has_built(world, count):
            at_once.add(len(store.locks.taken(ours)))
            return world.census() == {"networks": count, "subnets": count}

        sim.until(lambda: has_built(neighbour, 1))
        sim.sleep(10)
        assert len(store.locks.taken(ours)) == 2
        sim.heal()
        sim.until(lambda: has_built(sim, 5))
    assert max(at_once) == 2


def test_a_worker_that_stalls_as_it_plans_does_not_redo_a_wish_that_has_ended(sim, monkeypatch):
    async def stalling(*arguments, **options):
        await asyncio.sleep(20)
        return await propose(*arguments, **options)

    sim.kill_at("POST", "/networks$", "apply", *sim.apply_arguments(network()))
    sim.sleep(1)
    monkeypatch.setattr("stoker.stacks.lifecycle.propose", stalling)
    start = len(sim.log())
    with Store(str(sim.state)) as store, sim.worker():
        (owner,) = store.living("stack")
        store.fence(owner)  # As another worker would.
        owner.status = Status("CREATE_FAILED")
        store.commit(owner, conclude=True)
        sim.sleep(120)
    assert (sim.show()["status"], sim.writes(start)) == ("CREATE_FAILED", [])


@pytest.mark.postgres
def test_a_worker_that_is_told_to_stop_hands_its_stacks_to_another(machines):
    workers = machines.start_workers(2)
    machines.hold_back_volumes()
    machines.wish_for(6)
    machines.until(lambda: len(machines.holders()) == 6)
    shares = Counter(machines.holders().values())
    staying, leaving = sorted(workers, key=lambda worker: shares[worker.pid])
    leaving.terminate()
    assert leaving.wait(PATIENCE) == 0
    assert leaving.pid not in machines.holders().values()
    assert machines.statuses() == {"CREATE_IN_PROGRESS": 6}

    machines.cloud.faults.rules.clear()
    machines.await_all("CREATE")
    machines.assert_built_once(6)
    assert machines.accepted("/servers") == machines.accepted("/volumes") == 6
    machines.assert_all_can_go([staying])
