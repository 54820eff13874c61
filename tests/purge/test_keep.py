"""What is kept stays usable, whatever it needs and whichever listing fails."""

import json

import pytest
from support.heats import FakedHeat, heat_of
from support.messes import image, own_images, tangle
from support.parts import (
    attachment,
    balancer,
    ref,
    resource,
    routed_network,
    server_with_volume,
    volume,
)

from stoker.drivers.purge_rules import Delete, GoesWith
from stoker.drivers.registry import DRIVERS

thorough = pytest.mark.thorough


def unowned(world, template):
    """Make a template's objects, and leave them without a stack."""
    world.apply(template, name="maker")
    ids = world.ids("maker")
    world.stack("forget", "maker").expect(0)
    return ids


def tag(world, collection, object_id):
    world.call(collection, "PUT", f"/{object_id}/tags", {"tags": ["keep"]})


def floating_ip(world, port):
    (public,) = world.call("networks", "GET", "?name=public")["networks"]
    return world.make("floatingips", floating_network_id=public["id"], port_id=port)


def test_every_rule_names_kinds_that_exist():
    kinds = {driver.name for driver in DRIVERS} | {""}
    for driver in DRIVERS:
        if isinstance(rule := driver.purge, Delete | GoesWith):
            assert {tie.kind for tie in rule.ties} <= kinds, driver.name
        if isinstance(rule, GoesWith):
            assert rule.kind in kinds, driver.name


@thorough
def test_a_shelved_server_keeps_its_image_and_can_be_unshelved(world):
    server = world.boot(uuid=unowned(world, routed_network())["network"])
    world.set_metadata("servers", server, keep="")
    world.act("servers", server, "shelve")
    world.until(lambda: world.get("servers", server)["status"] == "SHELVED_OFFLOADED")
    shelved = own_images(world)
    image(world)
    world.purge("--only", "image", "--yes")
    world.purge("--yes")
    assert own_images(world) == shelved != []
    world.act("servers", server, "unshelve")
    world.until(lambda: world.get("servers", server)["status"] == "ACTIVE")


@thorough
@pytest.mark.parametrize("is_users_port", [True, False])
def test_a_balancer_keeps_its_vip_port_with_its_floating_ip_and_router(world, is_users_port):
    ids = unowned(world, routed_network())
    given = {"vip_subnet_id": ids["subnet"]}
    if is_users_port:
        given = world.as_vip(world.make("ports", network_id=ids["network"]))
    made = world.make("loadbalancers", tags=["keep"], **given)
    address = floating_ip(world, vip := world.get("loadbalancers", made)["vip_port_id"])
    before = world.census()
    world.make("ports", network_id=ids["network"])
    world.purge("--yes")
    assert (world.census(), world.get("floatingips", address)["port_id"]) == (before, vip)

    world.change("loadbalancers", made, tags=[])
    world.settle("loadbalancers", made)
    world.purge("--yes")
    assert world.census() == {}


def test_a_kept_rule_keeps_its_balancer_and_the_servers_behind_it(sim):
    ids = unowned(sim, balancer())
    backend = sim.boot(uuid=ids["network"])
    (port,) = (each for each in sim.all("ports") if each["device_id"] == backend)
    member = {"address": port["fixed_ips"][0]["ip_address"], "protocol_port": 80}
    sim.api("octavia", "POST", f"/pools/{ids['pool']}/members", {"member": member})
    sim.sleep(2)
    policy = sim.make("l7policies", listener_id=ids["listener"], action="REJECT")
    rule = {"type": "PATH", "compare_type": "EQUAL_TO", "value": "/", "tags": ["keep"]}
    sim.call("l7policies", "POST", f"/{policy}/rules", {"rule": rule})
    before = sim.census()
    sim.boot(uuid=ids["network"])
    sim.purge("--yes")
    assert (sim.census(), bool(sim.get("servers", backend))) == (before, True)


@thorough
def test_a_port_keeps_the_address_that_it_may_take_over_and_the_groups_that_may_reach_it(world):
    on = {"network_id": unowned(world, routed_network())["network"]}
    floating_ip(world, shared := world.make("ports", **on))
    pair = {"ip_address": world.get("ports", shared)["fixed_ips"][0]["ip_address"]}
    tag(world, "ports", port := world.make("ports", allowed_address_pairs=[pair], **on))
    (default,) = world.get("ports", port)["security_groups"]
    clients = {"remote_group_id": world.make("security-groups", name="clients")}
    world.make("security-group-rules", security_group_id=default, direction="ingress", **clients)
    before = world.census()
    world.make("security-groups", name="unused")
    world.purge("--yes")
    assert world.census() == before


def test_a_kept_network_keeps_its_router_but_not_the_routers_other_networks(sim):
    other = {
        "other": resource("OS::Neutron::Net"),
        "range": resource("OS::Neutron::Subnet", network=ref("other"), cidr="10.2.0.0/24"),
        "link": resource("OS::Neutron::RouterInterface", router=ref("router"), subnet=ref("range")),
    }
    tag(sim, "networks", unowned(sim, routed_network() | other)["network"])
    sim.purge("--yes")
    assert sim.census() == {"networks": 1, "subnets": 1, "routers": 1, "ports": 1}


@pytest.mark.parametrize("is_heats", [False, True])
def test_a_stack_that_only_attaches_a_volume_to_a_kept_server_stays(sim, is_heats):
    server = sim.boot(uuid=unowned(sim, routed_network())["network"])
    data = sim.make("volumes", size=1)
    template = {"link": attachment()}
    template["link"]["properties"] = {"instance_uuid": server, "volume_id": data}
    (FakedHeat(sim).create if is_heats else sim.apply)(template)
    sim.purge("--keep", f"server:{server}", "--yes")
    assert sim.get("volumes", data)["status"] == "in-use"
    assert len(FakedHeat(sim).stacks() or sim.stack("list", "--json").json()) == 1


def test_selecting_a_heat_stack_does_not_select_a_volume_that_it_has_only_attached(sim):
    template = server_with_volume() | {"volume": volume(deletion_policy="Retain")}
    template["z"] = template.pop("attachment")
    ids = FakedHeat(sim).create(template)
    sim.purge("--only", "stack", "--yes")
    assert (sim.census(), bool(sim.get("volumes", ids["volume"]))) == ({"volumes": 1}, True)


def test_force_does_not_delete_a_kept_object_that_is_in_the_way(sim):
    ids = tangle(sim)
    sim.run(sim.purge_words("--only", "volume,network,port,server", "--force", "--yes"))
    assert sim.get("snapshots", ids["snapshot"]) and sim.get("loadbalancers", ids["balancer"])


@thorough
def test_a_stack_that_the_api_has_tagged_keep_is_kept(service, world):
    service.wait(service.create({"data": volume()}, tags="keep"))
    service.wait(service.create({"data": volume()}, name="scratch"))
    world.purge("--yes")
    assert [each["id"] for each in world.all("volumes")] == [world.ids()["data"]]


@thorough
def test_a_heat_stack_that_is_tagged_keep_is_still_kept_after_its_adoption(world):
    heat = heat_of(world)
    heat.tags = ["keep", "prod"]
    ids = heat.create({"data": volume()})
    world.stack("adopt", "web", "--from-heat").expect(0)
    found = world.purge("--dry-run", "--json").json()["objects"]
    assert {each["reason"] for each in found if each["kind"] == "stack"} == {"it is tagged keep"}
    world.purge("--yes")
    assert world.ids() == ids and world.get("volumes", ids["data"])


LISTINGS = {
    "heat": [r"/stacks($|\?)", "/resources"],
    "nova": ["/servers/detail", "/os-server-groups"],
    "cinder": ["/volumes/detail", "/snapshots/detail", "/backups/detail"],
    "glance": ["/images"],
    "neutron": [
        *("/ports", "/floatingips", "/routers", "/networks", "/subnets", "/subnetpools"),
        *("/trunks", "/security-groups"),
    ],
    "octavia": ["/loadbalancers", "/pools"],
}


def kept_ids(world, code):
    plan = json.loads(world.purge("--dry-run", "--json", code=code).out)
    going = {each["id"] for each in plan["objects"] if each["action"] == "delete"}
    return {each["id"] for each in plan["objects"]} - going, going


def test_no_failed_listing_exposes_anything_that_a_kept_object_protects(sim):
    """Each object in turn is the only one to be kept, and each listing in turn fails."""
    ids = tangle(sim)
    mapping = json.dumps([{"snapshot_id": ids["snapshot"]}])
    ids["image"] = image(sim, block_device_mapping=mapping)
    FakedHeat(sim).create({"data": volume(), "net": resource("OS::Neutron::Net")})
    protected = {}
    for each in sim.purge("--dry-run", "--json").json()["objects"]:
        plan = sim.purge("--dry-run", "--json", "--keep", f"{each['kind']}:{each['id']}").json()
        protected[each["id"]] = {o["id"] for o in plan["objects"] if o["action"] == "keep"}
    for service, paths in LISTINGS.items():
        for path in paths:
            sim.fault("reject", service=service, method="GET", path=path, status=403)
            kept, going = kept_ids(sim, code=1)
            sim.heal()
            hidden = protected.keys() - kept - going
            assert hidden, path
            assert not going & set().union(*(protected[each] for each in hidden)), path


@thorough
@pytest.mark.parametrize("service", ["heat", "neutron", "glance"])
def test_a_purge_with_a_failed_listing_fails_and_deletes_nothing_that_is_kept(world, service):
    if service == "heat":
        heat = heat_of(world)
        heat.tags = ["keep"]
        heat.create({"data": volume()})
    elif service == "neutron":
        server = world.boot(uuid=unowned(world, routed_network())["network"])
        world.set_metadata("servers", server, keep="")
        floating_ip(world, next(p["id"] for p in world.all("ports") if p["device_id"] == server))
    else:
        snapshot = world.make("snapshots", volume_id=world.make("volumes", size=1))
        image(world, tags=["keep"], block_device_mapping=json.dumps([{"snapshot_id": snapshot}]))
    before = world.census()
    world.fault("reject", service=service, method="GET", path=LISTINGS[service][0])
    assert "cannot be read" in world.purge("--yes", code=1).out
    world.heal()
    assert world.census() == before


def test_what_a_failed_listing_cannot_have_protected_is_still_deleted(sim):
    ids = unowned(sim, routed_network() | {"data": volume()})
    sim.fault("reject", service="glance", status=404)  # A gateway's 404 proves no absence.
    sim.purge("--yes", code=1)
    assert (sim.census(), bool(sim.get("volumes", ids["data"]))) == ({"volumes": 1}, True)


def test_a_list_that_lags_does_not_hide_a_kept_part_of_a_stacks_new_balancer(sim):
    sim.sleep(120)
    sim.apply(balancer())
    sim.change("pools", sim.ids()["pool"], tags=["keep"])
    sim.sleep(5)
    sim.fault("stale", method="GET", path=r"/loadbalancers\?", seconds=100)
    sim.purge("--yes")
    sim.heal()
    assert sim.holds().keys() >= {"loadbalancers", "pools"}


def test_a_list_that_lags_does_not_hide_a_stacks_new_volume_from_keep(sim):
    sim.sleep(20)
    sim.apply({"data": volume(name="data")})
    sim.fault("stale", method="GET", path="/volumes/detail", seconds=10)
    sim.purge("--yes", "--keep", "volume:data")
    sim.heal()
    assert sim.holds() == {"volumes": 1}
