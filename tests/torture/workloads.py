"""Each workload, with a crash at every one of its writes in turn: to the store, or to the cloud."""

from collections import Counter

_NETWORK = ["networks", "subnets"]
_ROUTED = [*_NETWORK, "routers", "ports", "security_groups"]
_NODE = ["ports", "servers", "volumes", "attachments", "floatingips"]
_BALANCED = ["loadbalancers", "ports", "listeners", "pools", "healthmonitors"]
# With the parameters of a create and of an update, and what the cloud then holds.
WORKLOADS = {
    "web-tier": {
        "create": ({"count": 2}, _ROUTED + _BALANCED + [*_NODE, "members"] * 2),
        "update": ({"count": 1}, _ROUTED + _BALANCED + [*_NODE, "members"]),
    },
    "server-volume": {
        "create": ({}, [*_ROUTED, *_NODE, "volumes"]),
        "update": ({"attached": "second"}, [*_ROUTED, *_NODE, "volumes"]),
    },
    "six-listeners": {
        "create": ({}, [*_NETWORK, "loadbalancers", "ports", *["listeners", "pools"] * 6])
    },
    "ports": {"create": ({"count": 25}, _NETWORK + ["ports"] * 25)},
    "values": {"create": ({"count": 60}, [])},
}


def cases():
    """The workload, the step that is killed, and whether it is run again or a delete follows."""
    for name, steps in WORKLOADS.items():
        yield from (f"{name}/{step}/{then}" for step in steps for then in ("again", "delete"))
        yield f"{name}/delete/delete"


def play(trial, case, fuse):
    """It gives the number of writes that the step has reached."""
    (name, step, then), sim = case.split("/"), trial.sim

    def words(step):
        if step == "delete":
            return sim.words("delete", ["web", "--yes"])
        parameters = WORKLOADS[name][step][0]
        return sim.words("apply", sim.apply_arguments(f"{name}.yaml", "--yes", **parameters))

    if step != "create":
        trial.run(words("create")).expect(0)
    before = trial.tally["calls"]
    process = trial.start(words(step), fuse=fuse, reads_count=False)
    process.wait()
    writes = trial.tally["calls"] - before
    assert process.is_killed == bool(fuse), "it was not killed as planned"
    if then == "again":
        trial.run(words(step)).expect(0)
        assert trial.census() == Counter(WORKLOADS[name][step][1]), trial.census()
        assert len(trial.cloud.nova.sessions) == trial.census()["attachments"]
    if trial.read(sim.words("show", ["web"])):
        trial.run(words("delete")).expect(0)
    sim.sleep(60)
    assert not (trial.census() or trial.cloud.nova.sessions), f"leaked: {trial.ours()}"
    return writes
