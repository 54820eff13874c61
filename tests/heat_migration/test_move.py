"""`stoker migrate heat`, with the real Heat."""

import os
from contextlib import closing
from pathlib import Path

import pytest
from support.heats import heat_of
from support.lab_world import LabWorld
from support.parts import attr, network, ref, resource, server_with_volume, volume
from support.services import HOT, Service


@pytest.fixture
def lab(tmp_path):
    with closing(LabWorld(tmp_path)) as world:
        yield world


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
