"""A kill at any instant, and seeded mixtures of faults. The judge looks only at the cloud."""

import itertools
import random
from contextlib import closing, suppress

import pytest
from parts import web_tier
from worlds import SimWorld, Survived


def after_writes(sim, count):
    start = len(sim.log())
    return lambda: len(sim.writes(start)) >= count


@pytest.mark.parametrize("then", ["apply", "delete"])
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


def trouble(sim, dice):
    for _ in range(dice.randint(1, 4)):
        chance = {"chance": dice.uniform(0.05, 0.25), "times": dice.randint(1, 25)}
        action, details = dice.choice(
            [
                ("reject", {}),
                ("reject", {"status": 404}),
                ("reject", {"status": 401}),
                ("reject", {"status": 429, "headers": {"Retry-After": "3"}}),
                ("swallow", {"method": "POST|GET"}),
                ("lose_reply", {}),
                ("drop", {}),
                ("delay", {"seconds": dice.choice([5, 25, 70, 200])}),
            ]
        )
        sim.fault(action, **chance, **details)


def vandalise(sim, dice):
    for _ in range(dice.randint(0, 3)):
        collection = dice.choice(
            ["servers", "floatingips", "volumes", "pools", "listeners", "ports"]
        )
        if found := [each for each in sim.all(collection) if each.get("device_owner") != "Octavia"]:
            sim.call(collection, "DELETE", f"/{dice.choice(found)['id']}", ok=False)
    sim.sleep(dice.choice([0, 1, 10]))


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


@pytest.mark.parametrize("seed", range(15))
def test_a_random_schedule_of_faults_leaks_and_doubles_nothing(tmp_path, seed):
    run_schedule(tmp_path, seed)
