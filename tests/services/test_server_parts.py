"""The ports and volumes that a server asks for keep their identity and their terms."""

import pytest
from support.heats import FakedHeat, heat_of
from support.parts import attr, network, ref, resource, server, volume

pytestmark = pytest.mark.thorough

ROOT = {"image": "cirros", "volume_size": 3, "boot_index": 0}
KEPT = {"image": "cirros", "volume_size": 1, "boot_index": -1, "delete_on_termination": False}
SCRATCH = {"image": "cirros", "volume_size": 2, "boot_index": -1, "delete_on_termination": True}
FRONT, BACK = {"subnet": ref("subnet")}, {"subnet": ref("back")}
SUBNETS = network() | {
    "back": resource("OS::Neutron::Subnet", network=ref("network"), cidr="10.2.0.0/24")
}


def with_disks(*disks, **more):
    usual = {"image": None, "networks": [{"allocate_network": "none"}]}
    return {"server": server(block_device_mapping_v2=list(disks), **usual | more)}


def with_networks(*networks, **more):
    return SUBNETS | {"server": server(networks=list(networks), **more)}


def by_size(world):
    volumes = world.all("volumes")
    assert len({each["size"] for each in volumes}) == len(volumes)
    return {each["size"]: each["id"] for each in volumes}


def plugged(world):
    """The server's ports, by address."""
    ports = world.call("ports", "GET", f"?device_id={world.ids()['server']}")["ports"]
    return {each["fixed_ips"][0]["ip_address"]: each["id"] for each in ports}


def detach(world, server_id, volume_id):
    world.call("servers", "DELETE", f"/{server_id}/os-volume_attachments/{volume_id}")
    attached = "os-extended-volumes:volumes_attached"
    world.until(lambda: volume_id not in str(world.get("servers", server_id)[attached]))


def test_each_dropped_block_device_goes_under_its_own_terms(world):
    world.apply(with_disks(ROOT, KEPT, SCRATCH))
    volumes, ours = by_size(world), world.ids()["server"]

    world.apply(with_disks(ROOT, SCRATCH), "--yes")
    assert (by_size(world), world.ids()["server"]) == (volumes, ours)
    assert [world.attached_to(volumes[size]) for size in (1, 2)] == [[], [ours]]
    world.assert_settled(with_disks(ROOT, SCRATCH))

    # A new item at the position of the dropped one must not take over its volume, or its fate.
    world.apply(with_disks(ROOT, KEPT | {"volume_size": 4}), "--yes")
    assert sorted(by_size(world)) == [1, 3, 4]
    world.delete()
    assert sorted(by_size(world)) == [1, 4]


def test_protection_that_is_dropped_along_with_a_replacement_still_keeps_the_old_volume(world):
    kept_root = ROOT | {"delete_on_termination": False}
    world.apply({"data": volume(size=5, deletion_policy="Retain")} | with_disks(kept_root))
    old = set(by_size(world).values())

    new = {"data": volume(size=5, image="cirros")} | with_disks(ROOT, user_data="new")
    world.apply(new, "--yes")
    assert len(world.all("volumes")) == 4
    world.delete()
    assert {each["id"] for each in world.all("volumes")} == old


def test_a_replaced_server_has_a_new_root_and_is_stopped_before_its_data_moves(world):
    world.apply(with_disks(ROOT, SCRATCH, user_data="one"))
    before, old, start = by_size(world), world.ids()["server"], len(world.log())
    second = with_disks(ROOT, SCRATCH, user_data="two")
    lost = {change["id"] for change in world.plan(second).values() if change["loses_data"]}
    assert lost == {old, before[3]}

    world.apply(second, "--yes")

    after, new = by_size(world), world.ids()["server"]
    assert (after[3] != before[3], after[2]) == (True, before[2])
    assert [world.attached_to(each) for each in after.values()] == [[new], [new]]
    sent = dict.fromkeys(world.writes(start))  # A delete that is slow to show is sent again.
    assert [method for method, path in sent if old in path] == ["POST", "DELETE"]
    world.assert_settled(second)
    start = len(world.log())
    world.delete()
    assert {method for method, _ in world.writes(start)} == {"DELETE"}, "nothing is left to flush"
    assert world.holds() == {}


def test_a_server_that_never_stops_is_deleted_all_the_same(sim):
    sim.apply(with_disks(ROOT, KEPT))
    sim.fault("reject", body="os-stop", status=409)
    sim.delete()
    assert (sim.fired() != [0], sim.census()) == (True, {"volumes": 1})


def test_a_block_device_that_was_detached_by_hand_is_attached_again(world):
    template = with_disks(ROOT, SCRATCH, availability_zone="nova")
    world.apply(template)
    ours, volumes = world.ids()["server"], by_size(world)
    detach(world, ours, volumes[2])
    assert "block_device_mapping_v2" in world.stack("check", "web").expect(4).out
    world.apply(template)
    assert (by_size(world), world.attached_to(volumes[2])) == (volumes, [ours])
    world.assert_settled(template)


@pytest.mark.hosts
@pytest.mark.parametrize(("zone", "of_volumes"), [("east", "east"), ("west", "nova")])
def test_a_boot_volume_is_made_in_its_servers_zone_if_cinder_has_that(world, zone, of_volumes):
    if zone == "east":
        world.require("zones")
    body = {"aggregate": {"name": world.project, "availability_zone": zone}}
    pool = world.call("os-aggregates", "POST", body=body, by="admin")["aggregate"]["id"]
    world.act("os-aggregates", pool, "add_host", {"host": "host5"}, "admin")
    try:
        world.apply(template := with_disks(ROOT, SCRATCH, availability_zone=zone))
        assert [each["availability_zone"] for each in world.all("volumes")] == [of_volumes] * 2
        world.assert_settled(template)
    finally:
        world.delete()
        world.act("os-aggregates", pool, "remove_host", {"host": "host5"}, "admin")
        world.call("os-aggregates", "DELETE", f"/{pool}", by="admin")


def test_an_interface_keeps_its_port_when_its_neighbour_goes_and_when_it_is_named(world):
    world.apply(with_networks(FRONT, BACK))
    ours = world.ids()["server"]
    back = {address: port for address, port in plugged(world).items() if address[:5] == "10.2."}

    world.apply(with_networks(BACK), "--yes")
    assert (plugged(world), world.holds()["ports"]) == (back, 1)
    world.assert_settled(with_networks(BACK))

    (port,) = back.values()
    world.apply(with_networks({"port": port}), "--yes")
    assert (plugged(world), world.ids()["server"]) == (back, ours)
    world.assert_settled(with_networks({"port": port}))


def test_outputs_follow_a_server_to_another_subnet(world):
    outputs = {
        "first": {"value": attr("server", "first_address")},
        "all": {"value": attr("server", "networks", ref("network"))},
    }
    for interface, prefix in ((FRONT, "10.1."), (BACK, "10.2.")):
        world.apply(world.template(with_networks(interface), outputs=outputs), "--yes")
        (address,) = plugged(world)
        assert address.startswith(prefix)
        assert world.show()["outputs"] == {"first": address, "all": [address]}


@pytest.mark.parametrize("maker", ["Heat", "Nova"])
def test_an_adopted_server_is_replaced_with_a_port(world, maker):
    heat = heat_of(world)
    interface = FRONT if maker == "Heat" else {"network": ref("network")}

    def template(text):
        own = server(networks=[interface], user_data=text, depends_on="subnet")
        return network() | {"server": own}

    heat.create(template("one"))
    if maker == "Nova" and isinstance(heat, FakedHeat):  # Real Heat leaves such a port to Nova.
        (port,) = world.all("ports")
        world.change("ports", port["id"], name="")
        world.cloud.nova.servers[port["device_id"]]["own_ports"].append(port["id"])
    world.stack("adopt", "web", "--from-heat", "--yes").expect(0)
    world.assert_settled(template("one"))

    world.apply(template("two"), "--yes")

    assert (len(plugged(world)), world.holds()["ports"], world.holds()["servers"]) == (1, 1, 1)
    world.assert_settled(template("two"))
    world.delete()
    assert world.holds() == {}
