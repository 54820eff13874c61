"""A quick batch of what `make torture` runs at length, and proof that its judge can say no."""

import re

import pytest

from torture.schedule import crashes_of, play

ONCE_FAILED = (31191, 100233, 100949, 200112, 201004, 201788, 203111, 300318, 300888)
ONCE_FAILED += (302016, 302923, 303779, 307207, 308071, 309256, 600406, 600905, 603175, 603501)
ONCE_FAILED += (608403, 608975, 609384, 610389, 610390, 613315, 620799, 621124, 621222)
ONCE_FAILED += (630014, 631595, 632112, 632981, 634611)
ONCE_FAILED += (642197, 643579, 645067, 645129, 646117, 647402, 649793)
ONCE_FAILED += (802145, 804274, 805022, 806270, 807028, 807169, 807980, 808566, 821612, 823548)
ONCE_FAILED += (837677, 837949)


@pytest.mark.parametrize(
    "seed",
    [
        *range(10),
        *(pytest.param(n, marks=pytest.mark.exhaustive) for n in (*range(10, 40), *ONCE_FAILED)),
    ],
)
def test_a_schedule_comes_right(seed):
    report = play(seed)
    assert not report.fault, f"{report.story}\nReplay it with: {report.replay}"


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("sabotage", "charge"),
    [
        ("marker-search", "leaked|extra"),
        ("404-check", "leaked|extra"),
        ("ownership-test", "harmed"),
    ],
)
def test_a_safeguard_that_is_turned_off_is_missed(sabotage, charge):
    stacks = (seed for seed in range(1000) if seed % 5 in (0, 2, 4))
    seed = next(seed for seed in stacks if re.match(charge, play(seed, sabotage).fault))
    assert not play(seed).fault


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_a_seed_replays_to_the_last_request(seed):
    first, second = (re.sub(r"torture-\w+", "", play(seed, with_requests=True).story) for _ in "12")
    assert first == second
    assert " POST " in first


@pytest.mark.parametrize("case", ["server-volume/update/again", "values/create/delete"])
@pytest.mark.exhaustive
def test_a_crash_at_each_write_of_a_short_step(case):
    reports = [play(seed) for seed in crashes_of(case)]
    assert len(reports) >= 2
    assert [report.replay for report in reports if report.fault] == []
