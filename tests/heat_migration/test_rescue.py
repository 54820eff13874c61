"""A stack that Heat is stuck on is torn down, and one that is healthy is taken over."""

import json
from contextlib import closing

import pytest
from support.chaos import after_writes
from support.heats import FakedHeat, heat_of
from support.lab_world import LabWorld
from support.messes import image, own_images
from support.parts import (
    PUBLIC_KEY,
    attr,
    balancer,
    group,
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


@pytest.fixture
def heat(world):
    return heat_of(world)


@pytest.fixture
def faked(sim):
    return FakedHeat(sim)


def rescue(heat, *more, code=0):
    return heat.world.stack("rescue", "web", *more).expect(code)


def assert_rescued(heat):
    assert heat.delete() == "DELETE_FAILED"
    assert "Heat says: " in rescue(heat, code=2).err
    rescue(heat, "--yes")
    assert (heat.stacks(), heat.world.holds()) == ({}, {})
    rescue(heat, "--yes")


def test_a_stray_pool(world, heat):
    ids = heat.create(balancer())
    terms = {"protocol": "TCP", "lb_algorithm": "ROUND_ROBIN"}
    world.make("pools", loadbalancer_id=ids["balancer"], **terms)
    assert_rescued(heat)


@pytest.mark.thorough
def test_a_route_on_the_router(world, heat):
    ids = heat.create(routed_network())
    world.change(
        "routers", ids["router"], routes=[{"destination": "10.8.0.0/24", "nexthop": "10.1.0.8"}]
    )
    assert_rescued(heat)


def strand_a_volume(world, heat):
    ids = heat.create(server_with_volume())
    world.fault("reject", service="nova>cinder", method="DELETE", path="/attachments/")
    world.destroy("servers", ids["server"])
    world.heal()
    assert world.get("volumes", ids["volume"])["status"] == "in-use"


@pytest.mark.thorough
def test_a_volume_left_in_use_by_a_deleted_server(world, heat):
    heat.timeout = 1
    strand_a_volume(world, heat)
    assert_rescued(heat)


@pytest.mark.thorough
def test_a_delete_that_hangs_is_taken_over(world, heat):
    strand_a_volume(world, heat)
    if isinstance(heat, FakedHeat):
        world.cloud.heat.hangs_on.add("attachment")
    heat.api("DELETE", heat.address("web"))
    world.sleep(5)
    assert "Heat makes no headway" in rescue(heat, "--yes").err
    assert (heat.stacks(), world.holds()) == ({}, {})


@pytest.mark.thorough
def test_what_heat_has_retained_or_not_yet_reached_outlives_a_rescue(world, heat):
    """Heat is stuck twice, and by then tells no policy. Both ports look just like strays."""
    ids = heat.create(
        network()
        | {
            "early": port(deletion_policy="Retain", depends_on="first"),
            "first": volume(depends_on="late"),
            "late": port(deletion_policy="Retain", depends_on="kept"),
            "kept": volume(deletion_policy="Retain"),
        }
    )
    world.make("snapshots", volume_id=ids["first"])
    assert heat.delete() == "DELETE_FAILED"
    assert "in a further round" in rescue(heat, "--yes", code=3).err
    ran = rescue(heat, "--yes", "--force", code=3)
    assert "Round 2" in ran.err
    assert "Heat has retained it as early" in ran.out
    assert "Heat has retained it as late" in ran.out
    assert world.holds() == {"networks": 1, "subnets": 1, "ports": 2, "volumes": 1}
    for name in ("early", "late"):
        world.destroy("ports", ids[name])
    rescue(heat, "--yes")
    assert (heat.stacks(), [each["id"] for each in world.all("volumes")]) == ({}, [ids["kept"]])


@pytest.mark.thorough
def test_heat_is_stuck_deep_in_a_nested_stack(world, heat):
    heat.create("web-tier.yaml", count=1)
    world.act("servers", world.all("servers")[0]["id"], "lock")
    heat.api("DELETE", heat.address("web"))
    world.sleep(20)  # Heat does not fail: it tries to detach the volume until it times out.
    rescue(heat, "--yes", "--force")
    assert (heat.stacks(), world.holds(), own_images(world)) == ({}, {}, [])


def record_of(sim):
    return next(iter(sim.cloud.heat.stacks.values()))


def test_a_retained_part_is_not_taken_along(sim, faked):
    template = balancer()
    for name in ("listener", "pool", "member", "monitor"):
        template[name]["deletion_policy"] = "Retain"
    faked.create(template)
    before = sim.census()
    assert faked.delete() == "DELETE_FAILED"
    assert "Heat has retained it as listener" in rescue(faked, "--yes", "--force", code=3).out
    assert sim.census() == before


@pytest.mark.parametrize("policy", ["Retain", "Delete"])
def test_what_is_retained_in_a_nested_stack_that_heat_is_done_with(sim, faked, policy):
    faked.create(network() | {"ports": group(1, port(), deletion_policy=policy)})
    nested = list(sim.cloud.heat.stacks.values())[1]
    nested["template"]["resources"]["0"] |= (
        {"deletion_policy": "Retain"} if policy == "Delete" else {}
    )
    record_of(sim)["resources"]["subnet"]["required_by"] = ["ports"]
    assert faked.delete() == "DELETE_FAILED"
    assert "Heat has retained it as ports/0" in rescue(faked, "--yes", code=3).out
    assert sim.holds()["ports"] == 1


def test_a_stuck_resource_waits_for_one_that_only_heat_may_judge(sim, faked):
    faked.create(
        network() | {"port": port(deletion_policy="Retain"), "v": volume(depends_on="port")}
    )
    record_of(sim)["resources"]["subnet"]["required_by"] = []
    assert faked.delete() == "DELETE_FAILED"
    assert "subnet (OS::Neutron::Subnet) is left to Heat" in rescue(faked, "--yes", code=3).err
    assert sim.holds() == {"networks": 1, "subnets": 1, "ports": 1}


def test_a_failure_that_was_no_attempt_proves_nothing(sim, faked):
    faked.create({"kept": volume(deletion_policy="Retain")})
    record = record_of(sim)
    record |= {"stack_status": "DELETE_FAILED", "is_emptied": True}
    reason = "Worker went down during resource DELETE"
    sim.cloud.heat.record(record, record["resources"]["kept"], "DELETE_FAILED", reason)
    rescue(faked, "--yes")
    assert (faked.stacks(), sim.census()) == ({}, {"volumes": 1})


def test_a_copy_that_heat_may_still_owe_is_made(sim, faked):
    ids = faked.create({"data": volume(deletion_policy="Snapshot"), "scratch": volume()})
    assert faked.delete() == "DELETE_FAILED"
    rescue(faked, "--yes")
    assert (faked.stacks(), sim.census()) == ({}, {"backups": 1})
    assert sim.call("backups", "GET", "/detail")["backups"][0]["volume_id"] == ids["data"]


def test_heat_is_not_disturbed_while_it_makes_a_copy(sim, faked):
    ids = faked.create({"data": volume(deletion_policy="Snapshot")})
    sim.cloud.heat.hangs_on.add("data")
    faked.api("DELETE", faked.address("web"))
    sim.sleep(5)
    sim.cloud.cinder.volumes[ids["data"]]["status"] = "backing-up"
    start = len(sim.log())
    assert "still making a copy of data" in rescue(faked, "--yes", code=1).err
    assert sim.writes(start) == []


def test_rounds_end_if_heat_gets_no_further(sim, faked):
    ids = faked.create(network() | {"share": {"type": "OS::Heat::None", "depends_on": "subnet"}})
    share = {"resource_type": "OS::Trove::Instance", "physical_resource_id": ids["network"]}
    record_of(sim)["resources"]["share"] |= share
    assert faked.delete() == "DELETE_FAILED"
    assert "Heat says: Resource DELETE failed" in rescue(faked, "--yes", code=3).out
    assert sim.holds() == {"networks": 1, "subnets": 1}


@pytest.mark.parametrize("writes", [1, 2, 4, 5])
def test_a_rescue_in_rounds_is_killed_and_goes_on(sim, faked, writes):
    faked.create(server_with_volume() | {"kept": volume(deletion_policy="Retain")})
    assert faked.delete() == "DELETE_FAILED"
    sim.kill(after_writes(sim, writes), sim.words("rescue", ["web", "--yes"]))
    rescue(faked, "--yes")
    assert (faked.stacks(), sim.census()) == ({}, {"volumes": 1})


def test_a_borrowed_object_keeps_the_marker_of_its_owner(sim, faked):
    sim.apply({"data": volume()}, name="lender")
    faked.create({"data": {"type": "OS::Cinder::Volume", "external_id": sim.ids("lender")["data"]}})
    before = sim.all("volumes")
    rescue(faked, "--yes")
    assert (faked.stacks(), sim.all("volumes")) == ({}, before)


@pytest.mark.thorough
@pytest.mark.parametrize("is_stuck", [False, True])
def test_policies_are_honoured_and_what_heat_has_made_on_the_side_goes(world, heat, is_stuck):
    theirs = world.make("volumes", size=1)
    machine = server(networks=[{"subnet": ref("subnet")}], security_groups=[ref("group")])
    if not isinstance(heat, FakedHeat):
        boot = {"image": machine["properties"].pop("image"), "volume_size": 1, "boot_index": 0}
        machine["properties"]["block_device_mapping_v2"] = [boot | {"delete_on_termination": True}]
    ids = heat.create(
        network()
        | {
            "group": resource("OS::Neutron::SecurityGroup"),
            "server": machine,
            "kept": volume(deletion_policy="Retain"),
            "borrowed": {"type": "OS::Cinder::Volume", "external_id": theirs},
        }
    )
    if is_stuck:
        world.act("servers", ids["server"], "lock")
        assert heat.delete() == "DELETE_FAILED"
        rescue(heat, "--yes", code=3)
    else:
        assert "It is not stuck" in rescue(heat, code=2).err
    rescue(heat, "--yes", *["--force"] * is_stuck)
    assert (heat.stacks(), world.holds(), own_images(world)) == ({}, {"volumes": 2}, [])
    assert {each["id"] for each in world.all("volumes")} == {theirs, ids["kept"]}


@pytest.mark.parametrize("is_finished", [False, True])
def test_an_earlier_rescue_does_not_overrule_a_later_retain(sim, faked, is_finished):
    ids = faked.create({"data": volume(), "other": volume()})
    snapshots = [sim.make("snapshots", volume_id=each) for each in ids.values()]
    rescue(faked, "--yes", code=3)
    for each in snapshots:
        sim.destroy("snapshots", each)
    record_of(sim)["template"]["resources"]["data"]["deletion_policy"] = "Retain"
    if is_finished:
        sim.destroy("volumes", ids["other"])
    faked.delete()
    rescue(faked, "--yes")
    assert (faked.stacks(), [each["id"] for each in sim.all("volumes")]) == ({}, [ids["data"]])


@pytest.mark.lab
@pytest.mark.thorough
@pytest.mark.parametrize("world", ["lab"], indirect=True)
def test_the_types_of_aws_and_a_whole_web_tier(world, heat):
    aws = network() | {
        "server": resource(
            "AWS::EC2::Instance", ImageId="cirros", InstanceType="m1.tiny", SubnetId=ref("subnet")
        ),
        "volume": resource("AWS::EC2::Volume", AvailabilityZone="nova", Size=1),
        "link": resource(
            "AWS::EC2::VolumeAttachment",
            InstanceId=ref("server"),
            VolumeId=ref("volume"),
            Device="/dev/vdb",
        ),
    }
    for template, parameters in ((aws, {}), ("web-tier.yaml", {"count": 1})):
        heat.create(template, **parameters)
        assert "left to Heat" not in rescue(heat, "--yes").err
        assert (heat.stacks(), world.holds()) == ({}, {})


def test_a_snapshot_is_made_once_even_across_a_kill(sim, faked):
    faked.create({"data": volume(deletion_policy="Snapshot")})
    sim.kill(after_writes(sim, 1), sim.words("rescue", ["web", "--yes"]))
    rescue(faked, "--yes")
    assert (faked.stacks(), sim.census()) == ({}, {"backups": 1})


def volume_backed_server(world, heat, **terms):
    machine = server(**{} if isinstance(heat, FakedHeat) else terms)
    boot = {"image": machine["properties"].pop("image"), "volume_size": 1, "boot_index": 0}
    machine["properties"]["block_device_mapping_v2"] = [boot | {"delete_on_termination": True}]
    ids = heat.create(network() | {"server": machine})
    (root,) = world.all("volumes")
    if isinstance(heat, FakedHeat):  # As if Nova had made the volume.
        flag = {"volumeAttachment": {"delete_on_termination": True}}
        world.call("servers", "PUT", f"/{ids['server']}/os-volume_attachments/{root['id']}", flag)
        world.change("volumes", root["id"], name="")
        record_of(world)["template"]["resources"]["server"] |= terms
    return ids["server"], root["id"]


@pytest.mark.thorough
def test_a_volume_backed_server_is_copied_as_a_backup_which_blocks_nothing(sim, faked):
    world, heat = sim, faked
    _, root = volume_backed_server(world, heat, deletion_policy="Snapshot")
    assert "a backup of it will stay" in rescue(heat, "--yes").err
    (backup,) = world.call("backups", "GET", "/detail")["backups"]
    assert (backup["volume_id"], backup["status"]) == (root, "available")
    assert (heat.stacks(), world.holds(), own_images(world)) == ({}, {}, [])


@pytest.mark.thorough
def test_force_does_not_empty_the_image_that_was_made_of_a_volume_backed_server(world, heat):
    machine, root = volume_backed_server(world, heat)
    world.call("servers", "POST", f"/{machine}/action", {"createImage": {"name": "copy"}})
    world.until(lambda: [each["status"] for each in world.all("snapshots")] == ["available"])
    assert "stays, as image copy needs its snapshot" in rescue(heat, "--yes", "--force").err
    assert (heat.stacks(), world.holds()) == ({}, {"volumes": 1, "snapshots": 1})
    assert world.get("volumes", root) and len(own_images(world)) == 1


def test_force_is_not_advised_against_a_snapshot_that_an_image_needs(sim, faked):
    snapshot = sim.make("snapshots", volume_id=faked.create({"data": volume()})["data"])
    image(sim, block_device_mapping=json.dumps([{"snapshot_id": snapshot}]))
    blocked = " ".join(rescue(faked, "--yes", code=3).out.split())
    assert "holds the data of image" in blocked and "--force" not in blocked
    rescue(faked, "--yes", "--force", code=3)
    assert sim.get("snapshots", snapshot)


def test_what_only_heat_knows_goes_between_what_needs_it_and_what_it_needs(sim, faked):
    unknown = {"type": "OS::Heat::None", "depends_on": "subnet"}
    faked.create(network() | {"share": unknown, "port": port(depends_on="share")})
    (record,) = sim.cloud.heat.stacks.values()
    record["resources"]["share"]["resource_type"] = "OS::Trove::Instance"
    start = len(sim.log())
    assert "share (OS::Trove::Instance) is left to Heat" in rescue(faked, "--yes").err
    asked = [path.split("/")[-3 if "stacks" in path else -2] for _, path in sim.writes(start)]
    assert asked == ["ports", "stacks", "subnets", "networks", "stacks"]
    assert (faked.stacks(), sim.census()) == ({}, {})


def test_heat_is_not_asked_while_a_stranger_or_a_retained_resource_is_in_the_way(sim, faked):
    ids = faked.create(network() | {"port": port(), "data": volume()})
    stranger = sim.boot(port=ids["port"])
    assert stranger in rescue(faked, "--yes", code=3).out
    assert (faked.status(), "volumes" in sim.holds()) == ("CREATE_COMPLETE", False)
    sim.destroy("servers", stranger)
    (record,) = sim.cloud.heat.stacks.values()
    record["template"]["resources"]["port"]["deletion_policy"] = {"get_param": "policy"}
    record["parameters"]["policy"] = "Retain"
    assert "Heat's record stays" in rescue(faked, "--yes", code=1).out
    assert (faked.status(), sim.holds()) == (
        "CREATE_COMPLETE",
        {"networks": 1, "subnets": 1, "ports": 1},
    )


def test_a_stack_that_heat_does_not_have(sim, faked):
    faked.create({}, name="web2")
    assert "did you mean 'web2'" in rescue(faked, "--yes", code=2).err


def adopt(heat, *more, code=0):
    return heat.world.stack("adopt", "web", "--from-heat", *more).expect(code)


@pytest.mark.thorough
def test_an_adopted_web_tier_has_an_empty_plan_scales_up_and_deletes_cleanly(world, heat):
    heat.create("web-tier.yaml", count=2)
    before = {each["id"] for each in world.all("servers")}
    assert "would still destroy these resources" in adopt(heat).out
    world.assert_settled("web-tier.yaml", count=2)
    assert "delete or forget that one first" in rescue(heat, "--yes", code=2).err

    world.stack("apply", "web", "--parameter", "count=3").expect(0)
    assert world.holds() == web_tier(3)
    assert before < {each["id"] for each in world.all("servers")}
    world.delete()
    assert world.holds() == {}
    rescue(heat, "--yes")
    assert heat.stacks() == {}


def variety(world):
    described = {"list_join": ["/", [{"get_param": "OS::stack_id"}, attr("secret", "value")]]}
    scaling = {"min_size": 1, "max_size": 3, "desired_capacity": 2, "resource": volume()}
    resources = network() | {
        "secret": resource("OS::Heat::RandomString"),
        "key": resource("OS::Nova::KeyPair", name="key", public_key=PUBLIC_KEY),
        "group": resource(
            "OS::Neutron::SecurityGroup", rules=[{"direction": "egress"}, {"protocol": "icmp"}]
        ),
        "server": server(
            key_name=ref("key"),
            networks=[{"network": ref("network")}, {"subnet": ref("subnet")}],
            security_groups=[ref("group")],
            metadata={"about": described, "password": {"get_param": "password"}},
            depends_on="subnet",
        ),
        "disks": resource("OS::Heat::AutoScalingGroup", **scaling),
    }
    outputs = {"secret": {"value": attr("secret", "value")}}
    parameters = {"password": {"type": "string", "hidden": True}}
    return world.template(resources, parameters=parameters, outputs=outputs)


@pytest.mark.thorough
def test_an_adoption_keeps_generated_values_and_asks_for_hidden_ones(world, heat):
    heat.create(template := variety(world), password="opensesame")
    if isinstance(heat, FakedHeat):
        record = next(iter(world.cloud.heat.stacks.values()))
        about = f"{record['id']}/{record['resources']['secret']['attributes']['value']}"
        world.set_metadata("servers", heat.ids()["server"], about=about)
    secret = heat.api("GET", f"{heat.address('web')}/resources/secret")["resource"]["attributes"]
    held, start = world.holds(), len(world.log())
    assert "--parameter password=VALUE" in adopt(heat, code=2).err
    assert (
        world.stack("list", "--json").json(),
        [w for w in world.writes(start) if "tokens" not in w[1]],
    ) == ([], [])
    refusal = adopt(heat, "--parameter", "password=mistyped", code=2).err
    assert "server has another value of the hidden parameter password" in refusal
    assert "opensesame" not in adopt(heat, "--parameter", "password=opensesame").text
    world.assert_settled(template, password="opensesame")
    assert (world.holds(), world.show()["outputs"]) == (held, {"secret": secret["value"]})
    world.delete()
    assert world.holds() == {}


def password_in_user_data(world):
    script = {"str_replace": {"template": "echo $p", "params": {"$p": {"get_param": "password"}}}}
    resources = network() | {"server": server(user_data=script, depends_on="subnet")}
    return world.template(resources, parameters={"password": {"type": "string", "hidden": True}})


@pytest.mark.lab
def test_a_hidden_parameter_is_checked_against_the_events_of_heat(tmp_path):
    with closing(LabWorld(tmp_path)) as lab:
        (heat := heat_of(lab)).create(template := password_in_user_data(lab), password="opensesame")
        assert "another value" in adopt(heat, "--parameter", "password=mistyped", code=2).err
        adopt(heat, "--parameter", "password=opensesame")
        assert lab.plan(template, password="a new one")["server"]["action"] == "replace"


@pytest.mark.parametrize("way", ["apply", "adopt"])
def test_a_hidden_parameter_that_cannot_be_checked_is_corrected_later(sim, faked, way):
    ids = faked.create(template := password_in_user_data(sim), password="opensesame")
    adopt(faked, "--parameter", "password=mistyped")
    start = len(sim.log())
    if way == "apply":
        assert "all along" in sim.apply(template, password="opensesame").err
    else:
        adopt(faked, "--parameter", "password=opensesame")
        assert sim.stack("plan", "web", "--json").json()["changes"] == []
    assert [path for _, path in sim.writes(start) if "abandon" not in path] == []
    assert sim.ids()["server"] == ids["server"]
    sim.assert_settled(template, password="opensesame")
    assert "opensesame" not in sim.stack("template", "web", "--json").text


def test_an_adoption_keeps_a_private_key(sim, faked):
    """Only an older Heat makes one."""
    key = {"key": resource("OS::Nova::KeyPair", name="key", save_private_key=True)}
    faked.create(sim.template(key, outputs={"key": {"value": attr("key", "private_key")}}))
    record_of(sim)["resources"]["key"]["attributes"]["private_key"] = "Heat's"
    adopt(faked)
    assert sim.show()["outputs"] == {"key": "Heat's"}


def test_an_adoption_that_fails_has_changed_nothing_and_one_that_is_killed_goes_on(sim, faked):
    ids = faked.create(server_with_volume() | {"spare": port()})
    sim.cloud.heat.allows_abandon = True
    spare, start = sim.cloud.neutron.tables["ports"].pop(ids["spare"]), len(sim.log())
    assert "the port of spare is not there" in adopt(faked, code=2).err
    assert (sim.stack("list", "--json").json(), sim.writes(start)) == ([], [])

    sim.cloud.neutron.tables["ports"][ids["spare"]] = spare
    sim.kill(after_writes(sim, 2), sim.words("adopt", ["web", "--from-heat"]))
    assert faked.status() == "CREATE_COMPLETE"
    assert "Heat has let go" in adopt(faked).out
    assert faked.stacks() == {}
    assert all("stoker:" in each["description"] for each in sim.all("ports"))
    sim.assert_settled(server_with_volume() | {"spare": port()})
