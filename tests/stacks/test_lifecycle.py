"""A stack's ordinary life: apply, apply again, repair, delete, keep and forget."""

import json
from pathlib import Path

import pytest
from support.parts import (
    address,
    attachment,
    balancer,
    network,
    port,
    ref,
    resource,
    routed_network,
    server,
    server_with_volume,
    volume,
    web_tier,
)

VARIETY = Path(__file__).parents[1] / "support" / "variety.yaml"


def test_the_web_tier_is_built_repaired_and_removed(world):
    created = world.apply("web-tier.yaml", "--json", count=2).json()
    assert created["status"] == "CREATE_COMPLETE"
    assert world.holds() == web_tier(2)
    ids = world.ids()
    assert created["outputs"] == {
        "vip": world.get("loadbalancers", ids["balancer"])["vip_address"],
        "addresses": [
            world.get("floatingips", ids[f"nodes/{n}/address"])["floating_ip_address"]
            for n in (0, 1)
        ],
    }

    start = len(world.log())
    world.apply("web-tier.yaml", count=2)
    assert world.writes(start) == []

    world.destroy("servers", ids["nodes/0/server"])
    world.destroy("floatingips", ids["nodes/1/address"])
    repaired = world.apply("web-tier.yaml", "--json", count=2).json()
    now = world.ids()
    assert world.holds() == web_tier(2)
    changed = {path for path in ids if ids[path] != now[path]}
    assert changed == {"nodes/0/server", "nodes/0/attachment", "nodes/1/address"}
    assert world.sessions(ids["nodes/0/volume"]) == [now["nodes/0/server"]]
    assert world.get("ports", ids["nodes/0/port"])["device_id"] == now["nodes/0/server"]
    restored = world.get("floatingips", now["nodes/1/address"])
    assert restored["port_id"] == ids["nodes/1/port"]
    assert repaired["outputs"]["addresses"][1] == restored["floating_ip_address"]

    world.apply("web-tier.yaml", "--yes", count=1)
    assert world.holds() == web_tier(1)
    assert [member["id"] for member in world.members(ids["pool"])] == [ids["nodes/0/member"]]

    world.delete()
    assert world.holds() == {}
    assert world.stack("list", "--json").json() == []


def test_ports_are_made_in_bulk(world):
    world.apply("ports.yaml", count=25)
    assert world.holds() == {"networks": 1, "subnets": 1, "ports": 25}
    assert world.writes().count(("POST", "/v2.0/ports")) == 2
    world.delete()
    assert world.holds() == {}


def test_values_need_no_cloud_call(world):
    shown = world.apply("values.yaml", "--json", count=12).json()
    assert shown["outputs"] == {"values": [f"value-{n}" for n in range(12)]}
    assert [each["path"] for each in shown["resources"]] == [f"values/{n}" for n in range(12)]
    world.delete()
    assert world.log() == []


@pytest.mark.thorough
def test_a_server_whose_delete_left_its_port_and_volume_tied_is_restored(world):
    world.apply(server_with_volume())
    ids = world.ids()
    unbinding = {"path": world.all("ports")[0]["id"], "body": '"device_id": ""'}
    world.fault("reject", service="nova>neutron", project="service", **unbinding)
    world.fault("reject", service="nova>cinder", method="DELETE")
    world.destroy("servers", ids["server"])
    world.heal()
    assert [each["device_id"] for each in world.all("ports")] == [ids["server"]]

    world.apply(server_with_volume())

    new = world.ids()["server"]
    assert [each["device_id"] for each in world.all("ports")] == [new]
    assert [each["instance"] for each in world.all("attachments")] == [new]
    world.fault("reject", service="nova>neutron", project="service", **unbinding)
    world.fault("reject", service="nova>cinder", method="DELETE")
    world.delete()
    assert world.holds() == {}


@pytest.mark.thorough
def test_links_that_were_cut_by_hand_are_put_back(world):
    rules = [{"protocol": "tcp", "port_range_min": 22, "port_range_max": 22}]
    stack = routed_network() | {
        "group": resource("OS::Neutron::SecurityGroup", rules=rules),
        "port": port(security_groups=[ref("group")]),
        "server": server(name="web", networks=[{"port": ref("port")}]),
        "address": address(),
        "volume": volume(),
        "attachment": attachment(),
    }
    world.apply(stack)
    ids, held = world.ids(), world.holds()
    (rule,) = [
        r
        for r in world.get("security-groups", ids["group"])["security_group_rules"]
        if r["protocol"]
    ]
    world.destroy("security-group-rules", rule["id"])
    world.change("floatingips", ids["address"], port_id=None)
    unplug = f"/routers/{ids['router']}/remove_router_interface"
    world.api("neutron", "PUT", unplug, {"subnet_id": ids["subnet"]})
    world.change("servers", ids["server"], name="renamed")
    world.api("nova", "DELETE", f"/servers/{ids['server']}/os-volume_attachments/{ids['volume']}")
    world.until(lambda: world.get("volumes", ids["volume"])["status"] == "available")
    world.api("nova", "DELETE", f"/servers/{ids['server']}/os-interface/{ids['port']}")
    world.until(lambda: not world.get("ports", ids["port"])["device_id"])
    world.change("ports", ids["port"], security_groups=[])

    world.apply(stack)

    assert (world.ids(), world.holds()) == (ids, held)
    assert len(world.get("security-groups", ids["group"])["security_group_rules"]) == 3
    assert world.get("floatingips", ids["address"])["port_id"] == ids["port"]
    assert world.get("servers", ids["server"])["name"] == "web"
    found = world.get("ports", ids["port"])
    assert (found["device_id"], found["security_groups"]) == (ids["server"], [ids["group"]])
    assert world.sessions(ids["volume"]) == [ids["server"]]
    world.delete()
    assert world.holds() == {}


@pytest.mark.thorough
def test_a_balancer_that_was_deleted_by_hand_is_rebuilt_or_not_missed(world):
    world.apply(balancer())
    held = world.holds()
    world.destroy("loadbalancers", world.ids()["balancer"], "?cascade=true")
    world.apply(balancer())
    assert world.holds() == held
    assert len(world.members(world.ids()["pool"])) == 1

    world.destroy("pools", world.ids()["pool"])
    world.delete()
    assert world.holds() == {}


@pytest.mark.thorough
def test_a_server_that_fails_to_boot_stops_nothing_else_and_leaks_nothing(world):
    ran = world.apply(server_with_volume(metadata={"lab_fail_spawn": 9}), code=1)
    statuses = {each["path"]: each["status"] for each in world.show()["resources"]}
    assert statuses["server"] == "CREATE_FAILED"
    assert (statuses["volume"], statuses["attachment"]) == ("CREATE_COMPLETE", "INIT_COMPLETE")
    assert "ERROR" in ran.out

    assert world.apply(server_with_volume(), "--json").json()["status"] == "CREATE_COMPLETE"
    assert [each["status"] for each in world.all("servers")] == ["ACTIVE"]
    world.delete()
    assert world.holds() == {}


def test_a_boot_volume_is_ours_and_goes_with_the_stack(world):
    devices = [{"image": "cirros", "volume_size": 1, "delete_on_termination": True}]
    world.apply(network() | {"server": server(image=None, block_device_mapping_v2=devices)})
    (root,) = world.all("volumes")
    assert root["attachments"][0]["server_id"] == world.ids()["server"]
    world.delete()
    assert world.holds() == {}


def test_what_is_kept_stays_with_all_that_it_needs_and_loses_its_marker(world):
    stack = server_with_volume(tags=["mine"]) | {
        "archive": volume(metadata={"mine": "yes"}, deletion_policy="Retain"),
        "spare": port(),
    }
    world.apply(stack)
    ids = world.ids()

    ran = world.delete("--keep", "server")

    assert world.holds() == {"servers": 1, "ports": 1, "subnets": 1, "networks": 1, "volumes": 1}
    assert world.get("servers", ids["server"])["tags"] == ["mine"]
    assert world.get("volumes", ids["archive"])["metadata"] == {"mine": "yes"}
    assert world.sessions(ids["volume"]) == []
    assert "stoker:" not in json.dumps(
        [world.all(each) for each in ("ports", "subnets", "networks")]
    )
    assert ids["network"] in ran.out


@pytest.mark.thorough
def test_forget_deletes_nothing_and_removes_the_markers(world):
    world.apply("web-tier.yaml", count=1)
    pool = world.ids()["pool"]

    world.stack("forget", "web").expect(0)

    assert world.holds() == web_tier(1)
    assert world.stack("list", "--json").json() == []
    world.settle("pools", pool)
    everything = [
        world.all(collection) for collection in web_tier(1) if collection != "security-groups"
    ]
    assert "stoker:" not in json.dumps([everything, world.members(pool)])


def test_a_first_apply_refuses_to_duplicate_a_namesake_in_another_state(world):
    arguments = world.apply_arguments(network())
    assert "Warning" not in world.stack("apply", *arguments).expect(0).err
    ours = world.ids()["network"]

    second = world.folder / "second.db"
    refusal = world.stack("apply", *arguments, "--yes", state=second).expect(2).err
    assert "this state does not know" in refusal and "--allow-duplicate" in refusal
    assert len(world.all("networks")) == 1
    world.stack("apply", *arguments, "--allow-duplicate", state=second).expect(0)
    assert len(world.all("networks")) == 2
    world.stack("delete", "web", "--yes", state=second).expect(0)

    assert [each["id"] for each in world.all("networks")] == [ours]


def test_a_stack_is_bound_to_its_project(world):
    world.apply(network())
    before = world.show()
    for command in (["apply", *world.apply_arguments({})], ["delete", "web"], ["forget", "web"]):
        ran = world.stack(*command, "--yes", cloud=world.other_cloud).expect(2)
        assert f"bound to project {world.project}" in ran.err
    assert world.show() == before
    assert world.holds() == {"networks": 1, "subnets": 1}


def test_names_that_the_cloud_lacks_are_refused_before_anything_is_made(world):
    ran = world.apply(network() | {"server": server(image="nope", flavor="m1.tinny")}, code=2)
    assert "no image 'nope'" in ran.err
    assert "no flavor 'm1.tinny' (did you mean 'm1.tiny'?)" in ran.err
    assert world.writes() == []
    assert world.stack("list", "--json").json() == []


@pytest.mark.thorough
def test_the_less_common_properties_take_effect_and_are_not_drift(world):
    world.apply(VARIETY)
    ids = world.ids()
    assert world.get("networks", ids["network"])["mtu"] == 1400
    assert world.get("subnets", ids["six"])["gateway_ip"] is None
    assert world.get("ports", ids["gateway"])["device_id"] == ids["router"]
    assert world.get("floatingips", ids["address"])["fixed_ip_address"] == "10.7.0.8"
    assert world.get("listeners", ids["listener"])["default_pool_id"] == ids["pool"]
    assert world.get("volumes", ids["copy"])["attachments"][0]["server_id"] == ids["server"]
    ports = [each for each in world.all("ports") if each["device_id"] == ids["server"]]
    assert [each["security_groups"] for each in ports] == [[ids["front"]]] * 2
    start = len(world.log())

    world.apply(VARIETY)

    assert world.writes(start) == []
    world.delete()
    assert world.holds() == {}
