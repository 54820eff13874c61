"""`stoker migrate senlin`. On the lab it needs the real Senlin."""

import pytest
from support.clusters import BALANCING, EVERYTHING, Fleet, health
from support.parts import volume
from support.senlins import senlin_of, spec
from support.services import HOT, Service

SERVER = {"flavor": "m1.tiny", "image": "cirros", "networks": [{"network": "net"}]}
ON_BOTH = pytest.mark.parametrize(
    "world",
    ["sim", pytest.param("lab", marks=[pytest.mark.lab, pytest.mark.thorough])],
    indirect=True,
)


def words(world, *more):
    own = ["--state", str(world.state), "--os-cloud", world.admin_cloud, "--project", world.project]
    return ["migrate", "senlin", *own, "--json", *more]


def migrate(world, *more, code=0):
    return {each["name"]: each for each in world.run(words(world, *more)).json(code)}


def fates(moves):
    return {name: each["fate"] for name, each in moves.items()}


def on_a_volume(world, **terms):
    image = world.call("images", "GET", "?name=cirros")["images"][0]["id"]
    disk = {"source_type": "image", "uuid": image, "destination_type": "volume"}
    disks = [disk | {"volume_size": 1, "boot_index": 0} | terms]
    return {"image": None, "block_device_mapping_v2": disks}


def simple(world, size=2, **more):
    fleet, senlin = Fleet(world), senlin_of(world)
    profile = senlin.add("profile", "small", spec=spec("os.nova.server", **SERVER | more))
    senlin.cluster("web", profile, size)
    return fleet, senlin, profile


@ON_BOTH
def test_a_cluster_moves_with_its_ids_and_then_heals_and_deletes_whole(world):
    world.call("os-keypairs", "POST", body={"keypair": {"name": "own"}})
    fleet, senlin = Fleet(world), senlin_of(world)
    server = SERVER | EVERYTHING | {"key_name": "own"}
    server |= on_a_volume(world, delete_on_termination=True)
    profile = senlin.add("profile", "small", spec=spec("os.nova.server", **server))
    apart = {"servergroup": {"policies": "anti-affinity"}}
    policies = [
        senlin.add("policy", name, spec=spec(f"senlin.policy.{name}", version, **properties))
        for name, version, properties in (
            ("loadbalance", 1.3, {k: BALANCING[k] for k in ("pool", "vip")}),
            ("affinity", 1.0, apart),
            # The interval keeps the real Senlin from healing it first.
            ("health", 1.1, health("RECREATE", interval=3600)),
        )
    ]
    key = senlin.cluster("web", profile, 2, policies)
    hook = {"type": "webhook", "cluster_id": key, "action": "CLUSTER_SCALE_OUT"}
    receiver = senlin.add("receiver", "more", **hook)
    nodes = {each["id"]: each["physical_id"] for each in senlin.nodes()}
    held, pooled, start = world.census(), fleet.pooled(), len(world.log())

    assert set(fates(migrate(world, "--dry-run")).values()) == {"can move"}
    assert "web" not in world.cluster("list").out
    for _ in range(2):
        assert list(fates(migrate(world)).values()) == ["moved"] * 6
    assert world.writes(start) == []
    with Service(world) as service:
        shown = service.senlin("GET", f"/clusters/{key}")
        assert (shown["profile_id"], set(shown["policies"])) == (profile, set(policies))
        assert {e["id"]: e["physical_id"] for e in service.senlin("GET", "/nodes")} == nodes
        assert service.senlin("GET", f"/receivers/{receiver}")["cluster_id"] == key
        service.order("POST", f"/clusters/{key}/actions", {"check": {}})
        assert (set(fleet.ids().values()), world.census()) == (set(nodes.values()), held)
        assert fleet.pooled() == pooled

        lost, kept = nodes.values()
        world.destroy("servers", lost)
        service.order("POST", f"/clusters/{key}/actions", {"recover": {}})
        fleet.await_health(2, without=[lost])
        assert (kept in fleet.ids().values(), world.census(), fleet.pooled()) == (
            True,
            held,
            pooled,
        )
        service.order("DELETE", f"/clusters/{key}")
    assert world.holds() == fleet.bare


@pytest.mark.lab
@pytest.mark.thorough
@pytest.mark.parametrize("world", ["lab"], indirect=True)
def test_nodes_that_are_stacks_and_nodes_in_no_cluster_move(world):
    fleet, senlin = Fleet(world), senlin_of(world)
    template = HOT | {"resources": {"data": volume()}}
    stacks = senlin.add("profile", "stacks", spec=spec("os.heat.stack", template=template))
    senlin.cluster("web", stacks, 2)
    small = senlin.add("profile", "small", spec=spec("os.nova.server", **SERVER))
    lone = senlin.add("node", "lone", profile_id=small)
    volumes = {each["id"]: each["name"] for each in world.all("volumes")}
    assert set(fates(migrate(world)).values()) == {"moved"}
    heat = world.run(["migrate", "heat", *words(world)[2:]]).json()
    assert ["node of a cluster" in each["reason"] for each in heat] == [True, True]
    fleet.do("scale", "--size", 3)
    assert volumes.items() < {each["id"]: each["name"] for each in world.all("volumes")}.items()
    with Service(world) as service:
        service.order("DELETE", f"/nodes/{lone}")
    fleet.assert_deletes_whole()


def test_a_volume_that_senlin_would_leave_stays(sim):
    fleet, _, _ = simple(sim, 1, **on_a_volume(sim))
    migrate(sim)
    assert "stoker_marker" in sim.all("volumes")[0]["metadata"]
    fleet.do("delete")
    assert sim.holds() == fleet.bare | {"volumes": 1}


def test_no_node_goes_for_a_wrong_size_and_a_lost_server_comes_back_on_its_port(sim):
    fleet, senlin, _ = simple(sim, 3)
    sim.cloud.senlin.rows["clusters"][0] |= {"desired_capacity": 1, "max_size": 2}
    addresses, (lost, *kept) = fleet.addresses(), (each["physical_id"] for each in senlin.nodes())
    sim.destroy("servers", lost)
    assert "its size is now 3" in str(migrate(sim)["cluster web"]["warnings"])
    with sim.worker():
        fleet.await_health(3)
    assert (set(kept) < set(fleet.ids().values()), fleet.addresses()) == (True, addresses)
    fleet.assert_deletes_whole()


def test_what_cannot_move_says_why_and_stops_nothing_else(sim):
    _, senlin, profile = simple(sim, 1)
    senlin.add("profile", "box", spec=spec("container.dockerinc.docker", image="x"))
    events = spec("senlin.policy.health", **health(modes=["LIFECYCLE_EVENTS"]))
    senlin.cluster("deaf", profile, 1, [senlin.add("policy", "events", spec=events)])
    senlin.cluster("busy", profile, 1)
    senlin.add("node", "in no cluster", profile_id=profile)
    sim.cloud.senlin.rows["clusters"][-1]["status"] = "RESIZING"
    moves = migrate(sim, code=1)
    reasons = {name: e["reason"] for name, e in moves.items() if e["fate"] == "cannot move"}
    assert reasons.keys() == {"profile box", "policy events", "cluster deaf", "cluster busy"}
    assert "no message bus" in reasons["policy events"]
    assert "RESIZING" in reasons["cluster busy"]
    assert moves["node in no cluster"]["fate"] == moves["cluster web"]["fate"] == "moved"


def test_with_senlins_trust_the_service_heals_unasked(sim):
    fleet, senlin, _ = simple(sim, 1)
    trust = {"trustee_user_id": sim.user_id("admin"), "trustor_user_id": sim.user_id()}
    trust |= {"project_id": sim.project_id, "impersonation": True}
    sim.api("keystone", "POST", "/OS-TRUST/trusts", {"trust": trust})
    assert migrate(sim)["cluster web"]["warnings"] == []
    sim.destroy("servers", lost := senlin.nodes()[0]["physical_id"])
    with Service(sim):
        fleet.await_health(1, without=[lost])


def test_a_move_that_is_killed_goes_on(sim):
    fleet, _, _ = simple(sim)
    ids, start = fleet.ids(), len(sim.cloud.faults.log)
    sim.kill(lambda: any(e.method == "PUT" for e in sim.cloud.faults.log[start:]), words(sim))
    assert set(fates(migrate(sim)).values()) == {"moved"}
    assert all(each["tags"] for each in fleet.servers().values())
    assert fleet.ids() == ids
    fleet.assert_deletes_whole()
