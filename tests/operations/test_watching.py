"""`stack watch`: the worker checks for drift, tells a webhook, and repairs what is safe."""

import json

import pytest
from support.parts import network, volume

TEMPLATE = network() | {"data": volume(name="data")}


class Webhook:
    def __init__(self, sim):
        self.messages, self.status = [], 200
        sim.cloud.sites["hook"] = self

    def __call__(self, path, body):
        self.messages += [json.loads(body)] * (self.status == 200)
        return self.status, ""

    def paths(self):
        return [sorted(each["path"] for each in message["drift"]) for message in self.messages]


@pytest.fixture
def hook(sim):
    sim.apply(TEMPLATE)
    return Webhook(sim)


def watch(world, *more):
    return world.stack("watch", "web", *more, "--json").json()["watch"]


def test_the_webhook_is_told_once_of_each_change_also_across_restarts_and_its_outages(sim, hook):
    watch(sim, "--every", "1m", "--notify", "http://hook/T0KEN")
    ids = sim.ids()
    with sim.worker():
        sim.sleep(130)
        assert hook.messages == []
        sim.change("volumes", ids["data"], name="renamed")
        sim.sleep(200)
    hook.status, start = 503, len(sim.log())
    with sim.worker():
        sim.sleep(70)
        sim.api("neutron", "DELETE", f"/subnets/{ids['subnet']}")
        sim.sleep(130)
        assert "503" in watch(sim)["trouble"]
        hook.status = 200
        sim.sleep(200)
    assert hook.paths() == [["data"], ["data", "subnet"]]
    assert sim.writes(start) == []
    assert "T0KEN" not in sim.stack("watch", "web").text
    assert b"T0KEN" not in b"".join(
        f.read_bytes() for f in sim.folder.glob("state.db*") if f.is_file()
    )


def test_it_repairs_only_what_loses_no_data_and_does_so_again(sim, hook):
    watch(sim, "--every", "1m", "--repair", "--notify", "http://hook/")
    ids = sim.ids()
    sim.destroy("volumes", ids["data"])
    for _ in range(2):
        sim.change("networks", ids["network"], admin_state_up=False)
        with sim.worker():
            sim.sleep(200)
            assert sim.get("networks", ids["network"])["admin_state_up"]
    assert sim.all("volumes") == []
    assert [each["repairing"] for each in hook.messages] == [["network"]] * 2
    assert "repair drift" in sim.stack("history", "web").out


def test_it_does_not_finish_what_a_person_has_left_undone(sim, hook):
    watch(sim, "--every", "1m", "--repair")
    sim.apply(TEMPLATE | {"more": volume()}, "--except", "more")
    sim.change("networks", sim.ids()["network"], admin_state_up=False)
    start = len(sim.log())
    with sim.worker():
        sim.sleep(200)
    assert sim.writes(start) == []
    assert [each["path"] for each in watch(sim)["drift"]] == ["network"]


def test_a_watch_ends_when_it_is_switched_off_or_its_stack_is_deleted(sim, hook):
    watch(sim, "--every", "1m")
    assert watch(sim, "--off") is None
    start = len(sim.log())
    with sim.worker():
        sim.sleep(100)
    assert [each for each in sim.log()[start:] if each["service"] != "keystone"] == []
    watch(sim, "--every", "1m")
    sim.delete()
    sim.apply(TEMPLATE)
    assert watch(sim) is None


@pytest.mark.parametrize(
    "more",
    [["--every", "1s"], ["--repair"], ["--every", "1h", "--notify", "hook"], ["--off", "--repair"]],
)
def test_bad_settings_are_refused(sim, hook, more):
    sim.stack("watch", "web", *more).expect(2)
    assert watch(sim) is None


def test_a_real_worker_repairs_drift(world):
    world.apply(network())
    own = world.ids()["network"]
    world.change("networks", own, admin_state_up=False)
    watch(world, "--every", "10s", "--repair")
    with world.worker():
        world.until(lambda: world.get("networks", own)["admin_state_up"])
        world.until(lambda: world.show()["status"] == "UPDATE_COMPLETE")
    world.assert_settled(network())
