"""Plans and events do not mislead."""

from support.parts import network, resource, server, volume


def test_a_rebuild_is_not_summed_up_as_an_update(sim):
    sim.apply(network() | {"server": server()})
    changed = sim.apply_arguments(network() | {"server": server(image="ubuntu")})
    printed = sim.stack("plan", *changed).expect(0).out
    assert printed.endswith("Plan: 1 to rebuild. 1 will lose its data.\n")


def test_forget_never_says_delete(sim):
    sim.apply({"volume": volume(), "secret": resource("OS::Heat::RandomString")})
    assert "delete" not in sim.stack("forget", "web").expect(0).text.lower()


def test_a_blocker_that_clears_during_the_delete_is_no_failure(sim):
    sim.apply({"quick": volume(), "slow": volume(metadata={"lab_slow_delete": 60})})
    snapshot = sim.make("snapshots", volume_id=sim.ids()["quick"])
    sim.later(30, lambda: sim.cloud.cinder.snapshots.pop(snapshot))
    printed = sim.delete().text
    assert "blocked: snapshot" in printed
    assert "FAILED" not in printed
