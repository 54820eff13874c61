"""Scaling at set times."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from support.clusters import Fleet


def schedule(fleet, sizes, **more):
    listed = [{"at": at, "size": size} for at, size in sizes.items()]
    return ["--policy", fleet.spec("times", "stoker.policy.schedule", {"sizes": listed, **more})]


def in_minutes(sim, minutes):
    return (
        f"{datetime.fromtimestamp(sim.now() + 60 * minutes, ZoneInfo('Asia/Kolkata')):%M %H} * * *"
    )


def test_a_worker_follows_it_within_the_bounds_and_catches_up_once(sim):
    fleet = Fleet(sim)
    sizes = {in_minutes(sim, -5): 0, in_minutes(sim, 2): 9, in_minutes(sim, 5): 2}
    fleet.apply(1, more=["--max", 3, *schedule(fleet, sizes, timezone="Asia/Kolkata")])
    with sim.worker():
        sim.sleep(30)
        assert len(fleet.servers()) == 1
        sim.sleep(150)
        assert len(fleet.servers()) == 3
    sim.sleep(600)
    with sim.worker():
        sim.sleep(30)
    assert len(fleet.servers()) == 2
    fleet.do("scale", "1", "--yes")
    with sim.worker():
        sim.sleep(90)
    assert len(fleet.servers()) == 1


@pytest.mark.parametrize(("at", "cause"), [("daily", "cron"), ("0 0 31 2 *", "never")])
def test_a_bad_time_is_refused(sim, at, cause):
    fleet = Fleet(sim)
    assert cause in fleet.apply(1, more=schedule(fleet, {at: 1}), code=2).err
