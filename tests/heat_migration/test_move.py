"""`stoker migrate heat`, with the real Heat."""

import json
import os
from pathlib import Path

import pytest
from support.desks import Desk
from support.heats import heat_of
from support.parts import (
    PUBLIC_KEY,
    attr,
    group,
    network,
    ref,
    resource,
    server,
    server_with_volume,
    volume,
)
from support.services import HOT, Service


def migrate(world, *more):
    words = ["migrate", "heat", "--state", str(world.state), "--os-cloud", world.admin_cloud]
    return world.run([*words, "--project", world.project, "--json", *map(str, more)])


def fates(ran, code):
    return {each["name"]: each["fate"] for each in ran.json(code)}


def test_stacks_move_with_their_ids_and_a_bad_one_stops_no_other(sim):
    (heat := heat_of(sim)).create(server_with_volume(), "web")
    heat.create({"data": volume()}, "busy")
    records = {each["stack_name"]: each for each in sim.cloud.heat.stacks.values()}
    records["busy"]["stack_status"] = "UPDATE_IN_PROGRESS"
    start, ids = len(sim.log()), heat.ids("web")
    tried = migrate(sim, "--dry-run")
    assert fates(tried, 1) == {"web": "can move", "busy": "cannot move"}, tried.err
    assert (sim.writes(start), sim.state.exists()) == ([], False)
    assert fates(migrate(sim), 1) == {"web": "moved", "busy": "cannot move"}
    records["busy"]["stack_status"] = "UPDATE_COMPLETE"
    assert fates(migrate(sim), 0) == {"web": "moved", "busy": "moved"}
    assert (sim.show()["id"], sim.ids()["server"]) == (records["web"]["id"], ids["server"])
    sim.assert_settled(server_with_volume())


def test_only_an_admin_moves_stacks(sim):
    words = ["migrate", "heat", "--state", str(sim.state), "--os-cloud", sim.project]
    assert "only an admin" in sim.run(words).expect(2).err


@pytest.mark.lab
@pytest.mark.thorough
def test_tenants_go_on_with_their_old_ids_secrets_and_alarm_urls(lab):
    hidden = {"word": {"type": "string", "hidden": True}}
    resources = server_with_volume(metadata={"word": {"get_param": "word"}}) | {
        "key": resource("OS::Heat::RandomString"),
        "disks": resource("OS::Heat::AutoScalingGroup", min_size=1, max_size=3, resource=volume()),
        "more": resource(
            "OS::Heat::ScalingPolicy",
            adjustment_type="change_in_capacity",
            auto_scaling_group_id=ref("disks"),
            scaling_adjustment=1,
        ),
    }
    outputs = {"key": {"value": attr("key", "value")}, "url": {"value": attr("more", "alarm_url")}}
    failing = network() | {"bad": resource("OS::Heat::TestResource", fail=True)}
    failing["bad"]["depends_on"] = "subnet"
    failing["late"] = volume() | {"depends_on": "bad"}
    heat = heat_of(lab)
    for name, template, parameters in (
        (
            "web",
            {"parameters": hidden, "resources": resources, "outputs": outputs},
            {"word": "s3cr3t"},
        ),
        ("failed", {"resources": failing}, {}),
    ):
        body = {"stack_name": name, "template": HOT | template, "parameters": parameters}
        heat.api("POST", "/stacks", body | {"tags": "a,b"})
    assert (heat.status(), heat.status("failed")) == ("CREATE_COMPLETE", "CREATE_FAILED")
    old, ids = heat.api("GET", heat.address("web"))["stack"], heat.ids()
    urls = {name: heat.address(name) for name in ("web", "failed")}

    with Service(lab) as service:
        more = ["--signal-url", service.url]
        assert "--heat-config" in str(migrate(lab, *more, "--dry-run").json(1))
        config = Path(os.environ["OS_CLIENT_CONFIG_FILE"]).with_name("heat.conf")
        done = migrate(lab, *more, "--heat-config", config)
        assert fates(done, 0) == {"web": "moved", "failed": "moved"}

        new, kept = service.stack(urls["web"]), ("id", "creation_time", "stack_owner")
        assert [new[key] for key in kept] == [old[key] for key in kept]
        assert sorted(new["tags"]) == ["a", "b"]
        before = {each["output_key"]: each["output_value"] for each in old["outputs"]}
        service.heat("PATCH", urls["web"], {}, 202)
        service.wait(urls["web"], "UPDATE_COMPLETE")
        now = {k: v["physical_resource_id"] for k, v in service.resources(urls["web"]).items()}
        assert (now["server"], now["disks"]) == (ids["server"], ids["disks"])
        assert service.outputs(urls["web"]) == before

        alarm = "/cloudformation/v1/" + before["url"].partition("/v1/")[2]
        service.send("POST", alarm.replace("Signature=", "Signature=x"), {}, by=None).expect(404)
        service.send("POST", alarm, {}, by=None).expect(200)
        service.wait(urls["web"], "UPDATE_COMPLETE")
        assert lab.holds()["volumes"] == 3

        assert service.stack(urls["failed"])["stack_status"] == "CREATE_FAILED"
        for url in urls.values():
            service.delete(url)
    assert lab.holds() == {}


def test_key_pairs_and_names_are_found_as_their_project_sees_them(sim):
    sim.call("os-keypairs", "POST", body={"keypair": {"name": "own"}})
    sim.make("networks", by="other", name="theirs-too")
    shared = sim.make("networks", by="admin", name="theirs-too", shared=True)
    sim.make("subnets", by="admin", network_id=shared, cidr="10.7.0.0/24", ip_version=4)
    resources = {
        "key": resource("OS::Nova::KeyPair", name="made", public_key=PUBLIC_KEY),
        "one": server(key_name=ref("key"), networks=[{"network": "theirs-too"}]),
        "two": server(key_name="own", networks=[{"network": "theirs-too"}]),
    }
    heat_of(sim).create(resources)
    assert fates(migrate(sim), 0) == {"web": "moved"}
    sim.assert_settled(resources)
    sim.delete()
    assert sim.holds() == {"keypairs": 1}


def _mixture(number):
    """A template with a nested one, a group and a hidden parameter. Some have a server."""
    inner = HOT | {"parameters": {"word": {"type": "string", "hidden": True}}}
    inner["resources"] = {"net": resource("OS::Neutron::Net", name=f"inner{number}")}
    resources = {
        "nested": resource("inner.yaml", word={"get_param": "word"}),
        "group": group(2, resource("OS::Heat::RandomString")),
    }
    if number < 2:
        resources |= network() | {
            "key": resource("OS::Nova::KeyPair", name=f"key{number}", public_key=PUBLIC_KEY)
        }
        resources["server"] = server(key_name=ref("key"), metadata={"word": {"get_param": "word"}})
    template = HOT | {"parameters": inner["parameters"], "resources": resources}
    template["outputs"] = {"words": {"value": attr("group", "value")}}
    return {"template": template, "files": {"inner.yaml": json.dumps(inner)}}


@pytest.mark.lab
@pytest.mark.thorough
def test_thirty_stacks_of_three_projects_move_and_the_stock_client_goes_on(lab):
    worlds, old = [lab, lab.neighbour(), lab.neighbour()], {}
    for world in worlds:
        heat = heat_of(world)
        for number in range(10):
            body = _mixture(number) | {"stack_name": f"s{number}", "parameters": {"word": "s3cr3t"}}
            if (world, number) == (lab, 9):
                body["template"]["resources"]["bad"] = resource("OS::Heat::TestResource", fail=True)
            heat.api("POST", "/stacks", body)
            heat.status(f"s{number}")
        old[world] = [heat.api("GET", heat.address(f"s{n}"))["stack"] for n in range(10)]
    servers = {world: {each["id"] for each in world.all("servers")} for world in worlds}
    config = Path(os.environ["OS_CLIENT_CONFIG_FILE"]).with_name("heat.conf")
    others = [word for world in worlds[1:] for word in ("--project", world.project)]
    moves = migrate(lab, *others, "--heat-config", config).json()
    assert [each["fate"] for each in moves] == ["moved"] * 30
    assert sum("CREATE_FAILED" in each["reason"] for each in moves) == 1

    with Service(lab) as service:
        for world, stacks in old.items():
            with Desk(service, world).stack_command() as stack:
                ids = [each["id"] for each in stacks]
                assert sorted(stack("list -f value -c ID").split()) == sorted(ids)
                stack("update --existing --wait", ids[0])
                outputs = json.loads(stack("show -f json", ids[0]))["outputs"]
                assert outputs[0]["output_value"] == stacks[0]["outputs"][0]["output_value"]
                assert {each["id"] for each in world.all("servers")} == servers[world]
                stack("delete --yes", *ids)
                world.until(lambda world=world: world.holds() == {})
            # Heat still has its records, so it was Stoker that the client has reached.
            assert len(heat_of(world).stacks()) == len(ids)
