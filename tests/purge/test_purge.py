"""A purge empties its project, and touches nothing else."""

import json
import random

import pytest
from support.chaos import after_writes, trouble
from support.clusters import Fleet, health
from support.heats import FakedHeat, heat_of
from support.messes import add_owners, image, own_images, share, tangle
from support.parts import PUBLIC_KEY, balancer, server_with_volume, volume


def fates(world, *more):
    found = world.purge("--dry-run", "--json", *more).json()["objects"]
    return {each["id"]: each["reason"] for each in found if each["action"] == "keep"}


def everything(world):
    census = {name.replace("-", "_"): count for name, count in world.census().items()}
    return census | dict.fromkeys(own_images(world), 1)


@pytest.mark.thorough
def test_one_purge_empties_a_tangled_project_and_spares_its_neighbour(world):
    neighbour = world.neighbour()
    tangle(world)
    add_owners(world)
    network, port = share(world, neighbour)
    neighbour.make("volumes", size=1)
    world.call("os-keypairs", "POST", body={"keypair": {"name": "mine", "public_key": PUBLIC_KEY}})
    theirs, before = neighbour.holds(), world.holds()
    assert "--yes" in world.purge(code=2).err
    assert world.holds() == before

    done = json.loads(world.purge("--yes", "--json", code=3).out)
    assert everything(world) == {"networks": 1, "subnets": 1, "rbac_policies": 1, "keypairs": 1}
    assert (heat_of(world).stacks(), neighbour.holds()) == ({}, theirs)
    assert world.stack("list", "--json").json() == world.cluster("list", "--json").json() == []
    (blocker,) = done["blockers"]
    assert (blocker["id"], blocker["path"]) == (port, f"network/joint-{network[:8]}")
    assert neighbour.project_id in blocker["relation"]
    # The lab has Senlin in its catalog once anyone has started that.
    assert set(done["uncovered"]) - {"clustering"} == {"reservation"}

    neighbour.destroy("ports", port)
    assert "A fresh inventory finds nothing" in world.purge("--yes").out
    assert everything(world) == {"keypairs": 1}


@pytest.mark.thorough
@pytest.mark.parametrize("is_deleted", [False, True])
def test_an_admin_purges_another_project_and_none_of_their_own(world, is_deleted):
    target = world.neighbour()
    ids = tangle(target)
    heat_of(target).create({"data": volume()})
    target.apply({"data": volume()}, name="stokers")
    assert "takes an admin" in world.purge("--project", target.project, "--yes", code=2).err
    world.become_admin()
    world.make("volumes", size=1)
    world.make(
        "subnets", network_id=(own := world.make("networks")), cidr="10.1.0.0/24", ip_version=4
    )
    world.boot(uuid=own)
    image(world)
    before = everything(world)
    if is_deleted:
        target.delete_project()
    world.purge("--project", target.project_id if is_deleted else target.project, "--yes")
    assert everything(world) == before
    gone = {"servers": "server", "volumes": "volume", "networks": "network", "routers": "router"}
    assert [world.get(collection, ids[name]) for collection, name in gone.items()] == [None] * 4
    groups = world.call("security-groups", "GET")["security_groups"]
    left = [each["name"] for each in groups if each["project_id"] == target.project_id]
    assert left == ["default"] * (not is_deleted)
    assert (
        world.purge("--project", target.project_id, "--dry-run", "--json").json()["objects"] == []
    )


@pytest.mark.thorough
def test_what_a_kept_server_needs_is_kept_and_still_works(world):
    ids = tangle(world)
    world.set_metadata("servers", ids["server"], keep="")
    kept = fates(world, "--keep", "image:gold*")
    going = {"server group", "snapshot", "clone", "balancer"}
    assert {name for name in ids if ids[name] not in kept} == going
    assert kept[ids["volume"]] == "server strangers needs it"
    world.purge("--keep", "image:gold*", "--yes")
    assert fates(world, "--keep", "image:gold*") == kept
    assert world.get("volumes", ids["volume"])["status"] == "in-use"
    assert world.get("floatingips", ids["address"])["port_id"] == ids["port"]
    assert "loadbalancers" not in world.holds()


def test_bad_input_deletes_nothing(world):
    world.make("networks")
    for cause, *words in [
        ("did you mean 'volume'", "--only", "volme"),
        ("'sever' is no kind", "--keep", "sever:*"),
        ("KIND:GLOB", "--keep", "network"),
        ("is not a duration", "--older-than", "7"),
        ("give the id of a stack", "--marked", "web"),
    ]:
        assert cause in world.purge("--yes", *words, code=2).err
    world.become_admin()
    world.make_namesake()
    assert "is ambiguous" in world.purge("--yes", "--project", world.project, code=2).err
    assert "no project 'nobody'" in world.purge("--yes", "--project", "nobody", code=2).err
    assert world.holds() == {"networks": 1}


def test_age_keeps_the_young_and_the_unknown_and_what_they_need(sim):
    ids = tangle(sim)
    sim.sleep(8 * 86400)
    del sim.cloud.nova.groups[ids["server group"]]["created_at"]
    sim.make("snapshots", name="young", volume_id=ids["clone"])
    sim.purge("--older-than", "7d", "--yes")
    assert everything(sim) == {"server_groups": 1, "snapshots": 2, "volumes": 2}
    assert fates(sim, "--older-than", "7d")[ids["server group"]] == "its age is unknown"


def test_only_some_kinds(sim):
    ids = tangle(sim)
    sim.call(
        "servers",
        "PUT",
        f"/{ids['server']}/os-volume_attachments/{ids['volume']}",
        {"volumeAttachment": {"delete_on_termination": True}},
    )
    sim.apply(server_with_volume())
    before = sim.census()
    sim.purge("--only", "servers,load-balancer", "--only", "network", "--yes")
    for name, count in {"servers": 1, "attachments": 1, "ports": before["ports"] - 1}.items():
        before[name] = count
    assert sim.census() == {k: v for k, v in before.items() if k not in ("loadbalancers", "pools")}
    sim.purge("--only", "stack", "--yes")
    assert ("servers" in sim.census(), sim.census()["volumes"]) == (False, 2)


def test_a_stack_stays_whole_if_any_of_it_is_kept(sim):
    heat = FakedHeat(sim)
    ids = heat.create(balancer(), name="heats")
    sim.apply(server_with_volume())
    before = sim.census()
    sim.change("listeners", ids["listener"], tags=["keep"])
    sim.make("volumes", size=1)
    ran = sim.purge("--keep", f"volume:{sim.ids()['volume']}", "--keep", "port:typo", "--yes")
    assert "port:typo matches nothing" in ran.err
    assert (sim.census(), heat.status("heats")) == (before, "CREATE_COMPLETE")
    sim.assert_settled(server_with_volume())


def test_selecting_stacks_selects_nothing_that_they_would_leave(sim):
    heat, borrowed = FakedHeat(sim), sim.make("volumes", size=1)
    template = {"kept": volume(deletion_policy="Retain"), "data": volume()}
    ids = heat.create(template | {"lent": {"type": "OS::Cinder::Volume", "external_id": borrowed}})
    sim.apply(template)
    staying = {borrowed, ids["kept"], sim.ids()["kept"]}
    sim.purge("--only", "stack", "--yes")
    assert (heat.stacks(), {each["id"] for each in sim.all("volumes")}) == ({}, staying)


def test_a_stack_that_heat_is_stuck_on(world):
    """Heat no longer tells what it would retain, so only a purge of all takes the stack."""
    heat = heat_of(world)
    ids = heat.create({"data": volume(depends_on="kept"), "kept": volume(deletion_policy="Retain")})
    world.make("snapshots", volume_id=ids["data"])
    assert heat.delete() == "DELETE_FAILED"
    world.purge("--only", "stack,snapshot", "--yes")
    assert (heat.status(), world.holds()) == ("DELETE_FAILED", {"volumes": 2})
    world.purge("--yes")
    assert (heat.stacks(), world.holds()) == ({}, {})


def test_the_objects_of_a_lost_state_go_by_their_marker(sim):
    sim.apply("web-tier.yaml", count=1)
    lost = sim.show()["id"]
    sim.state = sim.folder / "another.db"
    sim.apply(server_with_volume(), "--allow-duplicate")
    sim.purge("--marked", lost, "--yes")
    sim.assert_settled(server_with_volume())
    sim.delete()
    assert sim.census() == {}


def test_what_appears_later_is_spared_also_after_a_kill(sim):
    ids = tangle(sim)
    late = []
    sim.fault("delay", seconds=5, method="DELETE", service="nova")
    sim.later(
        4,
        lambda: late.append(
            sim.cloud.neutron.add(
                sim.cloud.keystone.users["demo"], "ports", {"network_id": ids["network"]}
            )
        ),
    )
    assert "was not in the plan" in sim.purge("--yes", code=3).out
    assert sim.get("ports", late[0]["id"])

    sim.kill(after_writes(sim, 1), sim.purge_words("--yes"))
    newcomer = sim.make("volumes", size=1)
    assert newcomer in sim.purge("--yes").out
    assert everything(sim) == {"volumes": 1}


def test_a_stack_is_applied_again_only_once_a_killed_purge_has_let_it_go(sim):
    sim.apply(server_with_volume())
    sim.kill(after_writes(sim, 1), sim.purge_words("--yes"))
    assert "--keep stack:web" in sim.apply(server_with_volume(), "--yes", code=2).err
    sim.purge("--yes", "--keep", "stack:web")
    sim.apply(server_with_volume(), "--yes")
    with sim.worker():
        sim.sleep(60)
    sim.assert_settled(server_with_volume())


def test_a_service_that_cannot_be_read_is_named_and_one_that_is_absent_is_skipped(sim):
    sim.apply(server_with_volume())
    sim.stack("forget", "web").expect(0)
    image(sim)
    del sim.cloud.services["octavia"], sim.cloud.services["heat"]
    sim.cloud.neutron.absent.add("trunks")
    sim.fault("reject", service="nova")
    assert "as Nova cannot be read" in sim.purge("--yes", code=1).out
    assert (len(own_images(sim)), sim.census()["volumes"], sim.census()["ports"]) == (1, 1, 1)
    sim.heal()
    sim.cloud.nova.soft_deletes = True
    sim.call("servers", "DELETE", f"/{sim.all('servers')[0]['id']}")
    sim.purge("--yes")
    assert everything(sim) == {}


def test_what_is_public_or_shared_stays(sim):
    neighbour = sim.neighbour()
    network, port = share(sim, neighbour)
    sim.change("networks", network, shared=True)
    sim.make("networks", "admin", project_id=sim.project_id, **{"router:external": True})
    image(sim, visibility="public")
    before = everything(sim)
    assert port in sim.purge("--yes", code=3).out
    assert everything(sim) == before


def test_a_lease_goes_with_its_servers_and_a_worker_does_not_heal_what_is_purged(sim_site):
    site, tenant = sim_site.enrol(), sim_site.tenant
    site.boot(site.create())
    tenant.cluster("apply", *Fleet(tenant).arguments(2, health=health())).expect(0)
    with tenant.worker("--admin-cloud", site.world.project):
        tenant.purge("--yes")
        tenant.sleep(30)
    site.assert_all_free()
    assert everything(tenant) == {}


@pytest.mark.parametrize("seed", range(3))
def test_a_purge_that_is_killed_and_unlucky_still_ends(sim, seed):
    dice = random.Random(seed)
    tangle(sim)
    add_owners(sim)
    sim.kill(after_writes(sim, dice.randint(1, 20)), sim.purge_words("--yes"))
    trouble(sim, dice)
    sim.run(sim.purge_words("--yes"))
    sim.heal()
    sim.purge("--yes")
    assert (everything(sim), heat_of(sim).stacks()) == ({}, {})


@pytest.mark.parametrize("is_given_up", [False, True])
def test_a_kept_object_keeps_the_stack_that_has_not_learned_its_id(sim, is_given_up):
    sim.fault("delay", seconds=100, times=1, method="POST", path="/volumes$")
    sim.fault("reject", status=400, method="POST", path="/volumes$")
    sim.apply({"volume": volume()}, "--timeout", "60s" if is_given_up else "5s", code=1)
    sim.until(lambda: sim.all("volumes"))
    (landed,) = sim.all("volumes")
    sim.purge("--yes", "--keep", f"volume:{landed['id']}")
    assert sim.get("volumes", landed["id"])
    sim.purge("--yes")
    assert everything(sim) == {}
