"""Updates: in place where the cloud allows, and otherwise by replacement in a safe order."""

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
)

pytestmark = pytest.mark.thorough


def test_changes_in_place_keep_ids_and_what_others_added(world):
    def stack(name, size, flavor, servers):
        made = server_with_volume(name=name, flavor=flavor, tags=[name], metadata={name: "1"})
        made["volume"] = volume(name=name, metadata={name: "1"})
        made["spare"] = volume(size=size)
        made["network"] = resource("OS::Neutron::Net", name=name, tags=[name])
        made["subnet"]["properties"]["dns_nameservers"] = servers
        return made

    world.apply(stack("old", 1, "m1.tiny", ["192.0.2.1", "192.0.2.2"]))
    ids = world.ids()
    world.set_metadata("servers", ids["server"], theirs="1")
    world.api("neutron", "PUT", f"/networks/{ids['network']}/tags", {"tags": ["old", "theirs"]})
    new = stack("new", 2, "m1.small", ["192.0.2.2", "192.0.2.1"])

    assert world.apply(new, "--json").json()["status"] == "UPDATE_COMPLETE"

    assert world.ids() == ids
    found = world.get("servers", ids["server"])
    assert (found["name"], found["status"]) == ("new", "ACTIVE")
    assert found["metadata"] == {"new": "1", "theirs": "1"}
    assert [tag for tag in found["tags"] if not tag.startswith("stoker:")] == ["new"]
    assert world.flavor_of(ids["server"]) == "m1.small"
    assert sorted(world.get("networks", ids["network"])["tags"]) == ["new", "theirs"]
    assert world.get("subnets", ids["subnet"])["dns_nameservers"] == ["192.0.2.2", "192.0.2.1"]
    assert world.get("volumes", ids["spare"])["size"] == 2
    assert world.get("volumes", ids["volume"])["metadata"].keys() & {"old", "new"} == {"new"}
    start = len(world.log())
    world.apply(new)
    assert "cannot shrink" in world.apply(new | {"spare": volume(size=1)}, "--yes", code=2).err
    assert world.writes(start) == []


def test_a_balancer_changes_in_place_and_by_replacement(world):
    world.apply(balancer())
    ids = world.ids()
    world.apply(balancer(algorithm="SOURCE_IP", weight=5, delay=9))
    assert world.ids() == ids
    assert world.get("pools", ids["pool"])["lb_algorithm"] == "SOURCE_IP"
    assert world.get("healthmonitors", ids["monitor"])["delay"] == 9
    assert [member["weight"] for member in world.members(ids["pool"])] == [5]
    held = world.holds()

    world.apply(balancer(protocol="TCP"), "--yes")

    assert world.holds() == held
    (listener,) = world.all("listeners")
    assert (listener["protocol"], listener["default_pool_id"]) == ("TCP", world.ids()["pool"])
    assert len(world.members(world.ids()["pool"])) == 1


def test_a_router_and_a_listener_change_in_place_and_an_interface_moves(world):
    def stack(name, subnet):
        made = balancer()
        made["listener"]["properties"]["name"] = name
        return made | {
            "other": resource("OS::Neutron::Subnet", network=ref("network"), cidr="10.2.0.0/24"),
            "router": resource("OS::Neutron::Router", name=name),
            "uplink": resource(
                "OS::Neutron::RouterInterface", router=ref("router"), subnet=ref(subnet)
            ),
        }

    world.apply(stack("old", "subnet"))
    ids = world.ids()
    world.apply(stack("new", "other"), "--yes")
    assert world.get("routers", ids["router"])["name"] == "new"
    assert world.get("listeners", ids["listener"])["name"] == "new"
    (joined,) = [each for each in world.all("ports") if each["device_id"] == ids["router"]]
    assert [each["subnet_id"] for each in joined["fixed_ips"]] == [ids["other"]]
    world.delete()
    assert world.holds() == {}


def test_rules_change_one_by_one(world):
    def stack(*rules):
        return {
            "group": resource(
                "OS::Neutron::SecurityGroup", description="é" * 255, rules=list(rules)
            )
        }

    def rules():
        found = world.get("security-groups", world.ids()["group"])["security_group_rules"]
        return {(r["direction"], r["ethertype"], r["port_range_min"]): r["id"] for r in found}

    ssh, web = ({"protocol": "tcp", "port_range_min": n, "port_range_max": n} for n in (22, 80))
    usual = {("egress", "IPv4", None), ("egress", "IPv6", None)}
    world.apply(stack(ssh, {"remote_mode": "remote_group_id"}))
    before = rules()
    assert before.keys() == usual | {("ingress", "IPv4", 22), ("ingress", "IPv4", None)}
    assert world.all("security-groups")[0]["description"] == "é" * 255

    world.apply(stack(web | {"direction": "egress"}, ssh, ssh))
    assert rules().keys() == {("egress", "IPv4", 80), ("ingress", "IPv4", 22)}
    world.apply(stack(ssh))
    assert rules().keys() == usual | {("ingress", "IPv4", 22)}
    assert rules()["ingress", "IPv4", 22] == before["ingress", "IPv4", 22]


def test_a_replaced_server_keeps_its_port_address_and_volume(world):
    def stack(script):
        on_port = server_with_volume(user_data=script, networks=[{"port": ref("port")}])
        return routed_network() | on_port | {"port": port(), "address": address()}

    world.apply(stack("one"))
    ids, held = world.ids(), world.holds()
    start = len(world.log())
    refused = world.apply(stack("two"), code=2)
    assert "user_data cannot change in place; its data will be lost" in refused.err
    assert "--yes" in refused.err
    assert world.writes(start) == []

    world.apply(stack("two"), "--yes")

    now = world.ids()
    assert {path for path in ids if ids[path] != now[path]} == {"server", "attachment"}
    assert world.holds() == held
    assert world.get("ports", ids["port"])["device_id"] == now["server"]
    assert world.sessions(ids["volume"]) == [now["server"]]


def test_a_failed_replacement_rolls_back_to_the_very_same_server(world):
    world.apply(server_with_volume() | {"old": volume()})
    ids, held = world.ids(), world.holds()
    doomed = server_with_volume(user_data="new", metadata={"lab_fail_spawn": 9}) | {"new": volume()}

    ran = world.apply(doomed, "--yes", "--replace", "old", "--rollback", code=1)

    assert "ROLLBACK_COMPLETE" in ran.out
    assert (world.ids(), world.holds()) == (ids, held)
    assert [each["device_id"] for each in world.all("ports")] == [ids["server"]]


def test_a_delete_after_a_failed_replacement_takes_both_generations(world):
    world.apply(server_with_volume())
    world.apply(
        server_with_volume(user_data="new", metadata={"lab_fail_spawn": 9}), "--yes", code=1
    )
    assert world.holds()["servers"] == 2
    world.delete()
    assert world.holds() == {}


def test_a_fixed_address_moves_to_a_renamed_port(world):
    def stack(name):
        fixed = port(fixed_ips=[{"ip_address": "10.1.0.50"}])
        user = {"server": server(networks=[{"port": ref(name)}]), "address": address(name)}
        return routed_network() | {name: fixed} | user

    world.apply(stack("before"))
    ids = world.ids()
    world.apply(stack("after"), "--yes")
    found = world.get("ports", world.ids()["after"])
    assert (found["fixed_ips"][0]["ip_address"], found["device_id"]) == ("10.1.0.50", ids["server"])
    assert world.get("floatingips", ids["address"])["port_id"] == found["id"]
    assert not world.get("ports", ids["before"])


def test_two_attachments_swap_their_volumes(world):
    def stack(first, second):
        ends = {"one": server(), "two": server(), "red": volume(), "blue": volume()}
        return network() | ends | {"a": attachment("one", first), "b": attachment("two", second)}

    world.apply(stack("red", "blue"))
    world.apply(stack("blue", "red"))
    ids = world.ids()
    assert (world.sessions(ids["blue"]), world.sessions(ids["red"])) == ([ids["one"]], [ids["two"]])


def test_at_the_quota_a_create_waits_for_a_delete(world):
    world.apply({"before": resource("OS::Neutron::Net")})
    world.api(
        "neutron", "PUT", f"/quotas/{world.project_id}", {"quota": {"network": 1}}, by="admin"
    )
    world.fault("delay", method="DELETE", path="/networks/", seconds=3)
    world.apply({"after": resource("OS::Neutron::Net", name="after")}, "--yes")
    assert [each["name"] for each in world.all("networks")] == ["after"]

    both = {name: resource("OS::Neutron::Net", name=name) for name in ("after", "more")}
    assert "Quota exceeded" in world.apply(both, code=1).out


def test_a_subnet_is_replaced_under_a_running_server(world):
    def stack(cidr, **port_properties):
        on_subnet = port(fixed_ips=[{"subnet": ref("subnet")}], **port_properties)
        users = {"server": server(networks=[{"port": ref("port")}]), "address": address()}
        return routed_network() | network(cidr) | {"port": on_subnet} | users

    group = {"group": resource("OS::Neutron::SecurityGroup")}
    world.apply(stack("10.1.0.0/24", security_groups=[ref("group")]) | group)
    ids = world.ids()

    world.apply(stack("10.2.0.0/24"), "--yes")

    assert [each["cidr"] for each in world.all("subnets")] == ["10.2.0.0/24"]
    assert world.get("floatingips", ids["address"])["fixed_ip_address"].startswith("10.2.0.")
    found = world.get("ports", ids["port"])
    assert found["device_id"] == ids["server"]
    assert [world.get("security-groups", g)["name"] for g in found["security_groups"]] == [
        "default"
    ]


def test_a_resize_that_was_cut_short_is_undone_when_the_template_goes_back(world):
    world.apply(network() | {"server": server()})
    bigger = world.apply_arguments(network() | {"server": server(flavor="m1.small")})
    world.fault("reject", body="confirmResize", status=429)
    world.kill_at("POST", "/action$", "apply", *bigger)
    ours = world.ids()["server"]
    world.until(lambda: world.get("servers", ours)["status"] == "VERIFY_RESIZE")

    world.apply(network() | {"server": server()})

    assert (world.get("servers", ours)["status"], world.flavor_of(ours)) == ("ACTIVE", "m1.tiny")


def test_an_outgoing_server_in_error_does_not_block_its_attachments_successor(sim):
    sim.apply(server_with_volume())
    sim.act("servers", sim.ids()["server"], "os-resetState", {"state": "error"}, by="admin")
    renamed = {"other": server(), "volume": volume(), "attachment": attachment("other")}

    sim.apply(network() | renamed, "--yes", "--replace", "server")

    assert (sim.census()["servers"], sim.sessions(sim.ids()["volume"])) == (1, [sim.ids()["other"]])
