"""The engine's rules, in situations that only the simulated cloud can stage, or stage quickly."""

import json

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


def times_of(sim, method, ending):
    return [e["at"] for e in sim.log() if e["method"] == method and e["path"].endswith(ending)]


def test_an_unanswered_create_is_sent_again_only_after_30_seconds(sim):
    sim.fault("reject", method="POST", path="/networks$", times=1)
    sim.apply(network())
    first, second = times_of(sim, "POST", "/networks")
    assert 30 <= second - first < 35


def test_a_create_that_was_certainly_not_made_is_sent_again_as_soon_as_allowed(sim):
    sim.fault("reject", method="POST", status=429, headers={"Retry-After": "7"}, times=1)
    sim.apply(network())
    first, second = times_of(sim, "POST", "/networks")
    assert 7 <= second - first < 10


def test_a_create_that_always_fails_is_given_up(sim):
    sim.fault("reject", method="POST", status=500)
    assert "Neutron answered 500" in sim.apply(network(), code=1).out
    assert sim.fired() == [8]


def test_a_late_duplicate_that_someone_uses_is_reported_and_left(sim):
    sim.fault("delay", method="POST", path="/volumes$", seconds=100, times=1)
    sim.kill_at("POST", "/volumes$", "apply", *sim.apply_arguments({"volume": volume()}))
    sim.apply({"volume": volume()})
    sim.sleep(100)
    (duplicate,) = {each["id"] for each in sim.all("volumes")} - {sim.ids()["volume"]}
    sim.make("snapshots", volume_id=duplicate)

    ran = sim.delete()

    assert [each["id"] for each in sim.all("volumes")] == [duplicate]
    assert f"{duplicate}  kept: this duplicate is in use" in ran.out


def test_a_clone_of_an_unanswered_volume_is_not_taken_for_a_duplicate(sim):
    sim.kill_at("POST", "/volumes$", "apply", *sim.apply_arguments({"volume": volume()}))
    sim.sleep(5)
    (ours,) = sim.all("volumes")
    clone = sim.make("volumes", source_volid=ours["id"], metadata=ours["metadata"])
    sim.delete()
    assert [each["id"] for each in sim.all("volumes")] == [clone]


def test_a_server_that_lists_skip_is_neither_replaced_nor_forgotten(sim):
    sim.apply(server_with_volume())
    ids = sim.ids()
    sim.cloud.nova.unlisted.add(ids["server"])
    sim.apply(server_with_volume())
    assert sim.ids() == ids
    sim.delete()
    assert sim.census() == {}


@pytest.mark.parametrize(
    ("status", "reply"),
    [
        (404, {"NeutronError": {"type": "HTTPNotFound", "message": "Not found."}}),
        (404, {"NeutronError": {"type": "PortNotFound", "message": "Port other is not found."}}),
        (404, {"message": "no route matched"}),
        (401, {"error": {"code": 401, "message": "no"}}),
        (200, {}),
        (302, {}),
    ],
)
def test_an_answer_that_is_not_the_services_own_verdict_forgets_nothing(sim, status, reply):
    sim.apply(network())
    sim.fault("reject", status=status, reply=json.dumps(reply))
    sim.delete("--timeout", "1m", code=1)
    sim.heal()
    sim.delete()
    assert sim.census() == {}


def test_an_outage_of_one_service_holds_up_only_what_needs_it(sim):
    sim.apply("web-tier.yaml", count=2)
    sim.fault("reject", service="cinder")
    assert "Cinder answered 503" in sim.delete("--timeout", "2m", code=1).out
    assert sim.census() == {"volumes": 2}


def test_a_blocked_delete_ends_within_seconds_of_its_last_removal(sim):
    sim.apply("web-tier.yaml", count=2)
    sim.make("snapshots", volume_id=sim.ids()["nodes/0/volume"], force=True)
    sim.boot(uuid=sim.ids()["network"])
    sim.delete(code=3)
    assert sim.now() - max(e["at"] for e in sim.log() if e["method"] != "GET") < 5


def test_a_soft_deleted_server_is_restored_by_apply_and_reclaimed_by_delete(sim):
    sim.cloud.nova.soft_deletes = True
    sim.apply(server_with_volume())
    ids = sim.ids()
    sim.api("nova", "DELETE", f"/servers/{ids['server']}")
    sim.apply(server_with_volume())
    assert sim.get("servers", ids["server"])["status"] == "ACTIVE"
    sim.delete()
    assert sim.census() == {}


def test_an_apply_names_a_volume_whose_detach_is_stuck_and_an_admin_cures_it(sim):
    sim.apply(server_with_volume())
    ids = sim.ids()
    sim.fault("reject", service="nova>cinder", method="DELETE", times=1)
    sim.api("nova", "DELETE", f"/servers/{ids['server']}/os-volume_attachments/{ids['volume']}")
    ran = sim.apply(server_with_volume(), code=3)
    assert f"openstack volume set --state in-use {ids['volume']}" in ran.out
    assert not sim.cloud.nova.sessions
    sim.apply(server_with_volume(), "--admin-cloud", "admin")
    assert sim.ids() == ids and sim.cloud.nova.sessions == {(ids["server"], ids["volume"])}


@pytest.mark.parametrize("is_attached_again", [True, False])
def test_a_reservation_that_a_failed_attach_has_left_is_removed(world, is_attached_again):
    apart = {k: v for k, v in server_with_volume().items() if k != "attachment"}
    world.apply(apart)
    ends = {"volume_uuid": world.ids()["volume"], "instance_uuid": world.ids()["server"]}
    world.call("attachments", "POST", body={"attachment": ends})
    if is_attached_again:
        world.apply(server_with_volume())
        assert [each["status"] for each in world.all("attachments")] == ["attached"]
    world.apply({k: v for k, v in apart.items() if k != "volume"}, "--yes")
    assert not world.all("volumes") and not world.all("attachments")


def test_a_delete_that_nova_has_lost_is_cured_only_by_an_admin(sim):
    sim.apply(network() | {"server": server()})
    sim.cloud.nova.servers[sim.ids()["server"]]["OS-EXT-STS:task_state"] = "deleting"
    assert "seems stuck: Nova is deleting it" in sim.delete(code=3).out
    sim.delete("--admin-cloud", "admin")
    assert sim.census() == {}


def test_a_detach_that_fails_once_is_sent_again(sim):
    stack = server_with_volume(metadata={"lab_fail_detach": 1, "lab_fail_attach": 1})
    sim.apply(stack)
    del stack["attachment"]
    sim.apply(stack)
    assert sim.get("volumes", sim.ids()["volume"])["status"] == "available"
    assert not sim.cloud.nova.sessions


def test_a_volume_that_has_gone_bad_is_not_replaced(sim):
    sim.apply({"volume": volume()})
    ours = sim.ids()["volume"]
    sim.act("volumes", ours, "os-reset_status", {"status": "error"}, by="admin")
    assert "have it repaired" in sim.apply({"volume": volume()}, "--yes", code=1).out
    assert [each["id"] for each in sim.all("volumes")] == [ours]
    sim.delete()
    assert sim.census() == {}


def test_replacing_a_volume_says_that_its_data_will_be_lost(sim):
    sim.apply({"volume": volume()})
    ours = sim.ids()["volume"]
    changed = {"volume": volume(image="cirros")}
    assert "its data will be lost" in sim.apply(changed, code=2).err
    assert [each["id"] for each in sim.all("volumes")] == [ours]
    sim.apply(changed, "--yes")
    assert [each["bootable"] for each in sim.all("volumes")] == ["true"]


def test_a_replacement_that_the_plan_did_not_show_is_not_made(sim):
    stack = network() | {"server": server()}
    sim.apply(stack)
    ours = sim.ids()["server"]
    sim.act("servers", ours, "os-resetState", {"state": "error"}, by="admin")
    sim.fault("reject", service="nova", times=3)  # The plan cannot see the server.
    assert "not foreseen" in sim.apply(stack, "--yes", code=1).out
    assert [each["id"] for each in sim.all("servers")] == [ours]
    sim.apply(stack, "--yes")
    assert [each["status"] for each in sim.all("servers")] == ["ACTIVE"]


def test_an_image_uploaded_anew_replaces_no_server(sim):
    sim.apply(server_with_volume())
    images = sim.cloud.glance.images
    images["new"] = images.pop(next(iter(images))) | {"id": "new"}
    start = len(sim.log())
    sim.apply(server_with_volume())
    assert sim.writes(start) == []


def test_an_apply_after_a_blocked_delete_keeps_what_was_left(sim):
    sim.apply(server_with_volume())
    ours = sim.ids()["volume"]
    sim.make("snapshots", volume_id=ours, force=True)
    sim.delete(code=3)
    sim.apply(server_with_volume())
    assert sim.sessions(ours) == [sim.ids()["server"]]


def test_a_balancer_in_error_blocks_changes_under_it(sim):
    sim.apply(balancer())
    sim.cloud.octavia.tables["loadbalancers"][sim.ids()["balancer"]]["provisioning_status"] = (
        "ERROR"
    )
    assert "loadbalancer failover" in sim.delete("--keep", "balancer", code=3).out


def test_a_balancer_in_error_goes_by_cascade(sim):
    sim.apply(balancer())
    sim.cloud.octavia.tables["loadbalancers"][sim.ids()["balancer"]]["provisioning_status"] = (
        "ERROR"
    )
    sim.delete()
    assert sim.census() == {}


def test_a_balancer_has_one_writer(sim):
    sim.apply("six-listeners.yaml")
    assert len(sim.writes()) == 15  # One for each resource: none was refused and sent again.


def test_the_member_batch_does_not_take_over_a_strangers_member(sim):
    stack = balancer()
    sim.apply(stack)
    pool = sim.ids()["pool"]
    theirs = {"address": "10.1.0.20", "protocol_port": 80}
    sim.api("octavia", "POST", f"/pools/{pool}/members", {"member": theirs})
    for n in (20, 21):
        member = {"pool": ref("pool"), "address": f"10.1.0.{n}", "protocol_port": 80}
        stack[f"m{n}"] = resource("OS::Octavia::PoolMember", **member)
    sim.apply(stack, code=1)
    tagged = {member["address"]: bool(member["tags"]) for member in sim.members(pool)}
    assert tagged == {"10.1.0.9": True, "10.1.0.20": False, "10.1.0.21": True}


def test_a_policy_that_redirects_to_our_pool_goes_with_it(sim):
    stack = balancer()
    sim.apply(stack)
    ids = sim.ids()
    sim.make("l7policies", listener_id=ids["listener"], redirect_pool_id=ids["pool"])
    sim.apply({k: v for k, v in stack.items() if k not in ("pool", "member", "monitor")}, "--yes")
    assert sim.census().keys() == {"networks", "subnets", "ports", "loadbalancers", "listeners"}


def test_one_bad_port_does_not_fail_its_batch(sim):
    bad = port(fixed_ips=[{"ip_address": "192.0.2.1"}])
    sim.apply(network() | {"a": port(), "bad": bad, "c": port()}, code=1)
    assert sim.census()["ports"] == 2


def test_a_port_that_is_taken_at_the_last_moment_is_not_pulled_from_its_server(sim):
    sim.apply(network() | {"port": port()})
    ours = sim.cloud.neutron.tables["ports"][sim.ids()["port"]]
    sim.fault("delay", method="DELETE", path="/ports/", seconds=10, times=1)
    taken = {"device_id": "appliance", "device_owner": "manila:share"}
    sim.later(5, lambda: sim.cloud.neutron.change(sim.cloud.admin, "ports", ours, taken))
    assert "appliance" in sim.delete(code=3).out
    assert sim.get("ports", ours["id"])


def test_a_resource_retained_earlier_is_not_swept_away_as_a_part(sim):
    sim.apply(network() | {"port": port(deletion_policy="Retain")})
    ours = sim.ids()["port"]
    sim.apply(network())
    assert "was kept from port" in sim.delete("--force", code=3).out
    assert sim.get("ports", ours)


def test_a_cloud_without_trunks_or_balancers(sim):
    sim.cloud.neutron.absent.add("trunks")
    del sim.cloud.services["octavia"]
    assert "no load-balancer service" in sim.apply(balancer(), code=2).err
    sim.apply(network())
    sim.make("ports", network_id=sim.ids()["network"])
    sim.delete()
    assert sim.census() == {}


def test_short_pages_and_short_tokens(sim):
    sim.cloud.page_size, sim.cloud.keystone.token_life = 2, 5
    sim.fault("lose_reply", method="POST", chance=0.5)
    sim.apply("web-tier.yaml", count=5)
    assert sim.census()["servers"] == sim.census()["members"] == 5
    sim.delete()
    assert sim.census() == {}


def test_credentials_that_die_block_and_forget_nothing(sim):
    sim.apply(server_with_volume())
    keystone = sim.cloud.keystone
    user = keystone.users["demo"]
    sim.later(1, lambda: (keystone.users.pop("demo"), keystone.tokens.clear()))
    assert "credentials" in sim.delete(code=3).out
    keystone.users["demo"] = user
    sim.delete()
    assert sim.census() == {}


def test_a_failed_first_apply_rolls_back_to_nothing(sim):
    ran = sim.apply(server_with_volume(metadata={"lab_fail_spawn": 1}), "--rollback", code=1)
    assert "failed to spawn" in ran.out
    assert (sim.census(), sim.show()["status"]) == ({}, "ROLLBACK_COMPLETE")


def test_requests_in_flight_are_bounded_and_reads_are_shared(sim):
    sim.cloud.latency = 1
    sim.apply({"all": resource("OS::Heat::ResourceGroup", count=40, resource_def=volume())})
    sent = times_of(sim, "POST", "/volumes")
    assert max(sum(start <= at < start + 1 for at in sent) for start in sent) == 4
    assert len(sim.log()) - len(sent) < 10


def test_an_order_that_is_reversed_by_an_update_does_not_jam_the_delete(sim):
    sim.apply({"a": volume(), "b": volume(depends_on="a")})
    changed = {
        "a": volume(depends_on="b", metadata={"lab_fail_create": 1}, image="cirros"),
        "b": volume(),
    }
    sim.apply(changed, "--yes", code=1)
    sim.delete()
    assert sim.census() == {}


def test_depends_on_orders_the_delete(sim):
    sim.apply({"a": volume(), "b": volume(depends_on="a", metadata={"lab_slow_delete": 5})})
    ids = sim.ids()
    sim.delete()
    assert times_of(sim, "DELETE", ids["a"])[0] > times_of(sim, "DELETE", ids["b"])[0] + 5


def test_a_server_that_is_still_being_deleted_is_restored_without_asking(sim):
    stack = server_with_volume(metadata={"lab_slow_destroy": 10})
    sim.apply(stack)
    ids = sim.ids()
    sim.api("nova", "DELETE", f"/servers/{ids['server']}")
    sim.apply(stack)
    assert sim.sessions(ids["volume"]) == [sim.ids()["server"]] != [ids["server"]]


def test_a_servers_address_can_be_used_while_it_builds_and_while_it_changes(sim):
    def stack(**metadata):
        script = {"get_attr": ["first", "networks", ref("network"), 0]}
        return network() | {"first": server(metadata=metadata), "second": server(user_data=script)}

    sim.kill_at("GET", "/servers/detail.tags", "apply", *sim.apply_arguments(stack()))
    sim.apply(stack())
    ids = sim.ids()
    assert "1 to update." in sim.apply(stack(changed="yes")).err
    assert sim.ids() == ids


def test_a_create_that_a_proxy_repeated_leaves_one_object(sim):
    sim.kill_at("POST", "/networks$", "apply", *sim.apply_arguments(network()))
    sim.sleep(1)
    (first,) = sim.all("networks")
    sim.make("networks", description=first["description"])
    sim.apply(network())
    assert [each["id"] for each in sim.all("networks")] == [first["id"]]


def test_objects_whose_markers_were_wiped_are_still_ours(sim):
    sim.apply(server_with_volume())
    ids = sim.ids()
    sim.change("networks", ids["network"], description="")
    sim.api("nova", "PUT", f"/servers/{ids['server']}/tags", {"tags": []})
    sim.api("cinder", "DELETE", f"/volumes/{ids['volume']}/metadata/stoker_owner")
    sim.make("ports", network_id=ids["network"])
    sim.apply(server_with_volume())
    assert sim.ids() == ids
    sim.delete()
    assert sim.census() == {}


def test_a_bare_port_on_a_network_that_is_not_ours_is_no_part(sim):
    theirs = sim.make("networks")
    sim.apply({"subnet": resource("OS::Neutron::Subnet", network=theirs, cidr="10.1.0.0/24")})
    reserved = sim.make("ports", network_id=theirs)
    assert f"openstack port delete {reserved}" in sim.delete(code=3).out


def test_a_spell_of_novas_own_404_is_waited_out(sim):
    sim.apply(server_with_volume())
    message = f"Instance {sim.ids()['server']} could not be found."
    reply = json.dumps({"itemNotFound": {"code": 404, "message": message}})
    sim.fault("reject", service="nova", status=404, reply=reply)
    sim.heal(after=90)
    sim.delete()
    assert sim.census() == {}


def test_an_admin_does_not_follow_a_volume_into_another_project(sim):
    sim.stack("apply", *sim.apply_arguments({"volume": volume()}), cloud="admin").expect(0)
    sim.cloud.cinder.volumes[sim.ids()["volume"]]["project_id"] = sim.project_id
    sim.stack("delete", "web", "--yes", cloud="admin").expect(0)
    assert sim.census() == {"volumes": 1}


@pytest.mark.parametrize("ours", [True, False])
def test_a_detach_that_hangs_is_cured_only_if_the_volume_is_ours(sim, ours):
    stack = server_with_volume()
    if not ours:
        del stack["volume"]
        stack["attachment"]["properties"]["volume_id"] = sim.make("volumes", size=1)
    sim.apply(stack)
    del stack["attachment"]
    sim.fault("reject", service="nova>cinder", times=1)
    sim.apply(stack, "--admin-cloud", "admin", code=0 if ours else 3)
    assert [each["status"] for each in sim.all("volumes")] == ["available" if ours else "detaching"]


def test_an_address_that_the_cloud_chose_is_released_for_its_new_holder(sim):
    sim.apply(network() | {"before": port(), "server": server(networks=[{"port": ref("before")}])})
    fixed = [{"ip_address": sim.all("ports")[0]["fixed_ips"][0]["ip_address"]}]
    changed = {"after": port(fixed_ips=fixed), "server": server(networks=[{"port": ref("after")}])}
    sim.apply(network() | changed, "--yes")
    assert [each["id"] for each in sim.all("ports")] == [sim.ids()["after"]]


def test_a_port_from_an_update_that_was_cut_short_is_let_go_again(sim):
    def stack(*names):
        ports = [{"port": ref(name)} for name in names]
        return network() | {"a": port(), "b": port(), "server": server(networks=ports)}

    sim.apply(stack("a"))
    sim.kill_at("POST", "/os-interface$", "apply", *sim.apply_arguments(stack("a", "b")))
    sim.sleep(1)
    assert sim.get("ports", sim.ids()["b"])["device_id"]
    sim.apply(stack("a"))
    assert not sim.get("ports", sim.ids()["b"])["device_id"]


def test_our_own_unanswered_address_is_not_taken_for_a_strangers(sim):
    def stack(cidr):
        on_subnet = port(fixed_ips=[{"subnet": ref("subnet")}])
        return routed_network() | network(cidr) | {"port": on_subnet, "address": address()}

    sim.fault("delay", method="POST", path="/floatingips$", seconds=2, times=1)
    sim.kill_at("POST", "/floatingips$", "apply", *sim.apply_arguments(stack("10.1.0.0/24")))
    sim.sleep(5)
    sim.apply(stack("10.2.0.0/24"), "--yes")
    assert [each["fixed_ip_address"][:5] for each in sim.all("floatingips")] == ["10.2."]
