"""A kill at any instant, and seeded mixtures of faults. The judge looks only at the cloud."""

import itertools
import random
from contextlib import closing, suppress

import pytest
from support.chaos import after_writes, trouble, vandalise
from support.parts import web_tier
from support.sim_world import SimWorld
from support.worlds import Survived


@pytest.mark.parametrize("then", ["apply", "delete"])
@pytest.mark.exhaustive
def test_a_kill_after_each_write_of_a_create(tmp_path, then):
    for count in itertools.count(1):
        (folder := tmp_path / str(count)).mkdir()
        with closing(SimWorld(folder)) as sim:
            words = sim.words("apply", sim.apply_arguments("web-tier.yaml", count=1))
            try:
                sim.kill(after_writes(sim, count), words)
            except Survived:
                break
            if then == "apply":
                sim.apply("web-tier.yaml", count=1)
                assert sim.holds() == web_tier(1), count
            else:
                sim.delete()
                sim.sleep(60)
                assert sim.census() == {}, count
    assert count > 15


def test_a_kill_after_every_write_of_an_update_and_of_a_delete(sim):
    def to_the_end(words):
        kills = 0
        with suppress(Survived):
            while True:
                sim.kill(after_writes(sim, 1), words)
                kills += 1
        return kills

    sim.apply("server-volume.yaml")
    ids, held = sim.ids(), sim.holds()
    assert (
        to_the_end(sim.words("apply", sim.apply_arguments("server-volume.yaml", attached="second")))
        >= 2
    )
    assert (sim.holds(), sim.sessions(ids["first"]), sim.sessions(ids["second"])) == (
        held,
        [],
        [ids["server"]],
    )
    assert to_the_end(sim.words("delete", ["web", "--yes"])) >= 5
    assert sim.census() == {}


def run_schedule(folder, seed):
    dice = random.Random(seed)
    with closing(SimWorld(folder, seed)) as sim:
        for _ in range(3):
            trouble(sim, dice)
            count = dice.randint(1, 3)
            arguments = sim.apply_arguments("web-tier.yaml", "--yes", count=count)
            words = sim.words(
                *dice.choice([("apply", arguments)] * 3 + [("delete", ["web", "--yes"])])
            )
            with suppress(Survived):
                sim.kill(after_writes(sim, dice.randint(1, 40)), words)
            sim.heal()
            vandalise(sim, dice)
        sim.sleep(300)
        if dice.random() < 0.5:
            sim.apply("web-tier.yaml", "--yes", count=count)
            assert sim.holds() == web_tier(count)
            assert len(sim.members(sim.ids()["pool"])) == count
        else:
            sim.apply({}, name="unrelated")
        if sim.stack("show", "web").code == 0:
            sim.delete()
        assert sim.census() == {}
        assert not sim.cloud.nova.sessions


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.exhaustive
def test_a_random_schedule_of_faults_leaks_and_doubles_nothing(tmp_path, seed):
    run_schedule(tmp_path, seed)
