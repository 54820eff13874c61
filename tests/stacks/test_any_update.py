"""From any template to any other, an update ends where a first apply would."""

import random
from contextlib import closing, suppress

import pytest
from support.chaos import after_writes, trouble, vandalise
from support.sim_world import SimWorld
from support.worlds import Survived
from torture.designs import PARTS, Design


def draw(dice):
    """Without the hints and policies that keep an object, which a first apply would not have."""
    resources = Design(dice, dict.fromkeys(PARTS, 0.8), "web").resources
    keeping = ("metadata", "deletion_policy")
    return {
        name: {k: v for k, v in each.items() if k not in keeping}
        for name, each in resources.items()
    }


def agreeing(sim, stack):
    """The options with which an apply loses whatever its plan says."""
    refusals = sim.stack("plan", *sim.apply_arguments(stack, "--json")).json()["refusals"]
    return ["--yes", *(f"--replace={each['path']}" for each in refusals)]


def assert_converges(sim, fresh, stack):
    sim.apply(stack, *agreeing(sim, stack))
    fresh.apply(stack)
    assert sim.census() == fresh.census()
    start = len(sim.log())
    sim.apply(stack)
    assert sim.writes(start) == []
    sim.delete()
    assert sim.census() == {}


@pytest.fixture
def clouds(tmp_path, seed):
    (tmp_path / "fresh").mkdir()
    with closing(SimWorld(tmp_path, seed)) as sim, closing(SimWorld(tmp_path / "fresh")) as fresh:
        yield sim, fresh


@pytest.mark.parametrize("seed", range(12))
def test_an_update_ends_where_a_first_apply_would(clouds, seed):
    dice = random.Random(seed)
    clouds[0].apply(draw(dice))
    assert_converges(*clouds, draw(dice))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.exhaustive
def test_so_does_one_that_follows_faults_crashes_and_vandals(clouds, seed):
    dice, sim = random.Random(seed), clouds[0]
    sim.apply(draw(dice))
    for _ in range(3):
        options = agreeing(sim, stack := draw(dice)) + dice.choice([[], ["--rollback"]])
        arguments = sim.apply_arguments(stack, *options)
        trouble(sim, dice)
        with suppress(Survived):
            sim.kill(after_writes(sim, dice.randint(1, 30)), sim.words("apply", arguments))
        sim.heal()
        vandalise(sim, dice)
    sim.sleep(300)
    assert_converges(*clouds, draw(dice))
