"""Nothing foreign is destroyed, and whatever blocks is named."""

import pytest
from support.parts import (
    address,
    balancer,
    network,
    port,
    ref,
    resource,
    routed_network,
    server,
    server_with_volume,
    volume,
)


@pytest.mark.thorough
def test_a_strangers_server_on_our_network_blocks_only_the_network(world):
    world.apply("server-volume.yaml")
    ids = world.ids()
    stranger = world.boot(uuid=ids["network"])
    bare = world.make("ports", network_id=ids["network"])

    ran = world.delete(code=3)

    # The bare port stays too, since removing it would free nothing.
    assert world.holds() == {"servers": 1, "ports": 2, "subnets": 1, "networks": 1}
    assert world.get("servers", stranger)["status"] == "ACTIVE"
    assert f"server {stranger} (strangers)" in ran.out
    assert f"openstack server remove port {stranger}" in ran.out
    shown = world.show()
    assert shown["status"] == "DELETE_FAILED"
    assert stranger in shown["status_reason"]
    assert [(each["path"], each["id"]) for each in shown["blockers"]] == [("subnet", stranger)]

    world.destroy("servers", stranger)
    assert bare in world.delete().err
    assert world.holds() == {}


def test_a_strangers_snapshot_blocks_only_its_volume(world):
    world.apply("web-tier.yaml", count=1)
    snapshot = world.make("snapshots", volume_id=world.ids()["nodes/0/volume"], force=True)

    ran = world.delete(code=3)

    assert world.holds() == {"volumes": 1, "snapshots": 1}
    assert f"openstack volume snapshot delete {snapshot}" in ran.out
    world.destroy("snapshots", snapshot)
    world.delete()
    assert world.holds() == {}


def test_a_strangers_volume_and_address_on_our_server_survive(world):
    world.apply("server-volume.yaml")
    ids = world.ids()
    volumes = [world.make("volumes", size=1) for _ in range(2)]
    world.attach(ids["server"], volumes[0], delete_on_termination=True)
    world.attach(ids["server"], volumes[1])
    public = world.get("floatingips", ids["address"])["floating_network_id"]
    world.change("floatingips", ids["address"], port_id=None)
    theirs = world.make("floatingips", floating_network_id=public, port_id=ids["port"])

    assert "will be blocked" not in world.delete().err

    assert world.holds() == {"volumes": 2, "floatingips": 1}
    assert [world.get("volumes", each)["status"] for each in volumes] == ["available"] * 2
    assert world.get("floatingips", theirs)["port_id"] is None


def test_a_strangers_volume_survives_a_server_in_error(world):
    world.apply(server_with_volume())
    server, theirs = world.ids()["server"], world.make("volumes", size=1)
    world.attach(server, theirs, delete_on_termination=True)
    world.act("servers", server, "os-resetState", {"state": "error"}, by="admin")
    world.delete()
    assert world.holds() == {"volumes": 1}
    assert world.get("volumes", theirs)["status"] == "available"


@pytest.mark.thorough
def test_a_shelved_server_is_not_drift_and_spares_a_strangers_volume(world):
    world.apply(server_with_volume())
    server, theirs = world.ids()["server"], world.make("volumes", size=1)
    world.attach(server, theirs, delete_on_termination=True)
    world.act("servers", server, "shelve")
    world.until(lambda: world.get("servers", server)["status"] == "SHELVED_OFFLOADED")
    start = len(world.log())
    world.apply(server_with_volume(), "--timeout", "2m")
    assert world.writes(start) == []
    world.delete()
    assert world.holds() == {"volumes": 1}
    assert world.get("volumes", theirs)["status"] == "available"


@pytest.mark.thorough
def test_a_trunk_on_a_port_that_nova_made_does_not_keep_the_server(world):
    world.apply(server_with_volume())
    ids = world.ids()
    plug = {"interfaceAttachment": {"net_id": ids["network"]}}
    plugged = world.api("nova", "POST", f"/servers/{ids['server']}/os-interface", plug)
    world.make("trunks", port_id=plugged["interfaceAttachment"]["port_id"])
    world.delete()
    assert world.holds() == {}


def test_force_cuts_the_links_of_a_stranger_that_uses_our_port_and_volume(world):
    world.apply(network() | {"port": port(), "volume": volume()})
    ids = world.ids()
    stranger = world.boot(port=ids["port"])
    world.attach(stranger, ids["volume"])
    world.make("snapshots", volume_id=ids["volume"], force=True)
    held = world.holds()

    start = len(world.log())
    planned = world.stack("delete", "web", "--dry-run", "--json").json()
    assert {each["kind"] for each in planned["blockers"]} == {"server", "snapshot"}
    assert world.writes(start) == []
    assert stranger in world.delete(code=3).out
    assert world.holds() == held
    assert world.get("ports", ids["port"])["device_id"] == stranger

    assert "because of --force" in world.delete("--force").err
    assert world.holds() == {"servers": 1}
    assert world.get("servers", stranger)["status"] == "ACTIVE"
    assert world.sessions(ids["volume"]) == []


def test_a_lock_is_honoured(world):
    world.apply(server_with_volume())
    ids = world.ids()
    world.act("servers", ids["server"], "lock")

    ran = world.delete("--admin-cloud", world.admin_cloud, code=3)

    assert f"openstack server unlock {ids['server']}" in ran.out
    assert world.sessions(ids["volume"]) == [ids["server"]]
    world.delete("--force")
    assert world.holds() == {}


def test_parts_that_cannot_outlive_our_objects_go_with_them(world):
    group = resource("OS::Neutron::SecurityGroup")
    world.apply(routed_network() | {"port": port(), "group": group})
    ids = world.ids()
    sub = world.make("ports", network_id=ids["network"], security_groups=[ids["group"]])
    tagged = [{"port_id": sub, "segmentation_type": "vlan", "segmentation_id": 7}]
    trunk = world.make("trunks", port_id=ids["port"], sub_ports=tagged)
    world.change("trunks", trunk, admin_state_up=False)
    world.make("subnets", network_id=ids["network"], cidr="10.2.0.0/24", ip_version=4)
    their_network = world.make("networks")
    their_subnet = world.make("subnets", network_id=their_network, cidr="10.3.0.0/24", ip_version=4)
    plug = f"/routers/{ids['router']}/add_router_interface"
    world.api("neutron", "PUT", plug, {"subnet_id": their_subnet})

    world.delete()

    assert world.holds() == {"networks": 1, "subnets": 1}
    assert world.get("subnets", their_subnet)


@pytest.mark.thorough
def test_a_strangers_balancer_and_addressed_port_block_the_subnet(world):
    world.apply(routed_network())
    ids = world.ids()
    theirs = world.make("loadbalancers", vip_subnet_id=ids["subnet"])
    reserved = world.make("ports", network_id=ids["network"])
    public = world.get("routers", ids["router"])["external_gateway_info"]["network_id"]
    floating = world.make("floatingips", floating_network_id=public, port_id=reserved)
    held = world.holds()

    assert floating in world.delete(code=3).out
    assert world.holds() == held
    world.change("floatingips", floating, port_id=None)
    assert f"openstack loadbalancer delete --cascade {theirs}" in world.delete(code=3).out
    assert world.get("ports", reserved)

    world.delete("--force")
    assert world.holds() == {"floatingips": 1}


def test_another_stacks_objects_are_never_parts(world):
    world.apply(balancer())
    ids = world.ids()
    listener = {"loadbalancer": ids["balancer"], "protocol": "TCP", "protocol_port": 22}
    guest = {
        "port": port(network=ids["network"]),
        "listener": resource("OS::Octavia::Listener", **listener),
    }
    world.apply(guest, name="guest")
    theirs = world.ids("guest")

    assert theirs["listener"] in world.delete(code=3).out
    assert [each["id"] for each in world.all("listeners")] == [theirs["listener"]]
    assert world.all("pools") == []
    world.apply({"port": guest["port"]}, "--yes", name="guest")
    assert theirs["port"] in world.delete(code=3).out

    world.delete(name="guest")
    world.delete()
    assert world.holds() == {}


def test_force_never_reaches_into_another_project(world):
    world.apply(network())
    ids = world.ids()
    world.api(
        "neutron", "PUT", f"/networks/{ids['network']}", {"network": {"shared": True}}, by="admin"
    )
    theirs = world.make("ports", by="other", network_id=ids["network"])
    try:
        ran = world.delete("--force", "--admin-cloud", world.admin_cloud, code=3)
        assert f"port {theirs}" in ran.out
        assert "belongs to project" in ran.out
    finally:
        world.destroy("ports", theirs, by="other")
        world.delete()
    assert world.holds() == {}


def test_what_a_stack_only_borrows_is_left(world):
    their_network = world.make("networks", name="theirs")
    spare = world.make("ports", network_id=their_network)
    their_volume = world.make("volumes", size=1)
    stack = server_with_volume(networks=[{"subnet": ref("subnet")}])
    del stack["network"], stack["volume"]
    stack["subnet"]["properties"]["network"] = "theirs"
    stack["attachment"]["properties"]["volume_id"] = their_volume
    world.apply(stack)

    world.delete()

    assert world.holds() == {"networks": 1, "ports": 1, "volumes": 1}
    assert world.get("ports", spare)
    assert world.get("volumes", their_volume)["status"] == "available"


def test_a_copy_of_our_marker_proves_nothing(world):
    world.apply(routed_network() | {"port": port(), "address": address(), "volume": volume()})
    ids = world.ids()
    copy = world.make("volumes", size=1, metadata=world.get("volumes", ids["volume"])["metadata"])
    world.make("networks", description=world.get("networks", ids["network"])["description"])
    world.destroy("volumes", ids["volume"])

    world.delete()

    assert world.holds() == {"volumes": 1, "networks": 1}
    assert world.get("volumes", copy)


@pytest.mark.thorough
def test_a_stranger_in_the_way_of_an_update_is_named(world):
    stack = routed_network() | {"port": port(), "spare": port(), "server": server()}
    world.apply(stack)
    ids = world.ids()
    borrower = world.boot(port=ids["spare"])
    public = world.get("routers", ids["router"])["external_gateway_info"]["network_id"]
    rival = world.make("floatingips", floating_network_id=public, port_id=ids["port"])
    world.act("servers", ids["server"], "lock")
    stack |= {
        "server": server(flavor="m1.small"),
        "second": server(networks=[{"port": ref("spare")}]),
        "address": address(),
        "volume": volume(),
    }

    world.apply(stack, code=3)

    assert {(each["path"], each["kind"], each["id"]) for each in world.show()["blockers"]} == {
        ("server", "lock", ids["server"]),
        ("second", "server", borrower),
        ("address", "floating ip", rival),
    }
    assert world.get("floatingips", rival)["port_id"] == ids["port"]
    assert world.get("ports", ids["spare"])["device_id"] == borrower
    assert world.holds()["volumes"] == 1
