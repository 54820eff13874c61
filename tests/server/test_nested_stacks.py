"""Nested templates and groups as stacks, exports, and files in Swift."""

import json
from urllib.parse import quote

from support.parts import attr, group, ref, resource, volume
from support.services import HOT, as_template

INNER = HOT | {
    "parameters": {"size": {"type": "number"}, "word": {"type": "string", "hidden": True}},
    "resources": {
        "disk": volume(size={"get_param": "size"}),
        "key": resource("OS::Heat::RandomString"),
    },
    "outputs": {"key": {"value": attr("key", "value")}},
}
MEMBER = resource("inner.yaml", size=1, word="hidden-word")
FILES = {"inner.yaml": json.dumps(INNER)}
OUTER = HOT | {
    "resources": {"all": group(2, MEMBER)},
    "outputs": {"keys": {"value": attr("all", "key")}},
}


def nested(service, url, name):
    links = service.resources(url)[name]["links"]
    return next(each["href"] for each in links if each["rel"] == "nested")


def test_a_member_reads_as_a_stack_and_is_replaced_whole_when_it_is_marked(sim_service, sim):
    sim_service.wait(url := sim_service.create(OUTER, files=FILES))
    members = nested(sim_service, url, "all")
    written = sim_service.heat("GET", f"{members}/template")["resources"]
    assert written["1"] == MEMBER | {"properties": {"size": 1, "word": "******"}}
    second = nested(sim_service, members, "1")
    parameters, keys = sim_service.stack(second)["parameters"], sim_service.outputs(url)["keys"]
    assert (parameters["size"], parameters["word"]) == ("1", "******")
    assert sim_service.outputs(second) == {"key": keys[1]}

    before = {each["id"] for each in sim.all("volumes")}
    sim_service.heat("PATCH", f"{members}/resources/1", {"mark_unhealthy": True})
    sim_service.heat("PATCH", url, {}, 202)
    sim_service.wait(url, "UPDATE_COMPLETE")
    assert len(before & {each["id"] for each in sim.all("volumes")}) == 1
    now = sim_service.outputs(url)["keys"]
    assert (now[0] == keys[0], now[1] == keys[1], sim.holds()) == (True, False, {"volumes": 2})


def test_an_export_that_lacks_a_resource_makes_a_failed_stack_that_holds_nothing(sim_service, sim):
    sim_service.wait(url := sim_service.create({"a": volume(), "b": volume()}))
    export = sim_service.heat("DELETE", f"{url}/abandon")
    sim_service.wait(url, "DELETE_COMPLETE")
    del export["resources"]["b"]
    body = {"stack_name": "again", "adopt_stack_data": export}
    url = sim_service.heat("POST", "/stacks", body, 201)["stack"]["links"][0]["href"]
    assert "gives b" in sim_service.wait(url, "ADOPT_FAILED")["stack_status_reason"]
    assert sim_service.resources(url)["b"]["resource_status"] == "ADOPT_FAILED"
    assert "adopt again" in str(sim_service.heat("PATCH", url, {}, 409))
    sim_service.delete(url)
    assert sim.holds() == {"volumes": 2}


def test_a_nested_template_that_succeeds_another_member_reads_as_updated(sim_service):
    def terms(salt):
        inner = as_template({"word": resource("OS::Heat::RandomString", salt=salt)})
        rolling = {"min_in_service": 2}
        own = {"min_size": 2, "max_size": 2, "resource": resource("inner.yaml")}
        whole = {"all": resource("OS::Heat::AutoScalingGroup", rolling_updates=rolling, **own)}
        return {"template": as_template(whole), "files": {"inner.yaml": json.dumps(inner)}}

    sim_service.wait(url := sim_service.create(**terms("old")))
    sim_service.heat("PUT", url, terms("new"), 202)
    sim_service.wait(url, "UPDATE_COMPLETE")
    shown = sim_service.resources(url, "?nested_depth=1")
    assert {name: each["resource_status"] for name, each in shown.items()} == dict.fromkeys(
        ("all", "1", "2"), "UPDATE_COMPLETE"
    )


def test_an_abandoned_stack_is_adopted_from_its_export_by_its_own_project_only(sim_service, sim):
    sim_service.wait(url := sim_service.create(OUTER, files=FILES))
    keys, before = sim_service.outputs(url), {each["id"] for each in sim.all("volumes")}
    body = {"stack_name": "again", "adopt_stack_data": sim_service.heat("GET", f"{url}/export")}
    assert "another stack" in str(sim_service.heat("POST", "/stacks", body, 400))
    sim_service.heat("DELETE", f"{url}/abandon")
    sim_service.wait(url, "DELETE_COMPLETE")

    theirs = f"/orchestration/v1/{sim.cloud.keystone.users[sim.other_cloud].project_id}/stacks"
    assert "is not there" in sim_service.send("POST", theirs, body, by="other").text
    url = sim_service.heat("POST", "/stacks", body, 201)["stack"]["links"][0]["href"]
    sim_service.wait(url, "ADOPT_COMPLETE")
    sim_service.heat("PATCH", url, {}, 202)
    sim_service.wait(url, "UPDATE_COMPLETE")
    assert (sim_service.outputs(url), {each["id"] for each in sim.all("volumes")}) == (keys, before)
    sim_service.delete(url)
    assert sim.holds() == {}


def test_files_come_from_a_container(sim_service, sim):
    sim.api("swift", "PUT", "/templates")
    body = {"stack_name": "web", "template": OUTER, "files_container": "templates"}
    assert "inner.yaml" in str(sim_service.heat("POST", "/stacks", body, 400))
    sim.api("swift", "PUT", "/templates/inner.yaml", INNER)
    sim_service.wait(sim_service.create(OUTER, files_container="templates"))
    assert sim.holds()["volumes"] == 2


def preview(service, url, template, **more):
    body = {"template": template, "files": FILES, **more}
    changes = service.heat("PUT", f"{url}/preview", body)["resource_changes"]
    return {k: sorted(each["resource_name"] for each in v) for k, v in changes.items() if v}


def test_a_preview_lists_nested_templates_as_heat_does(sim_service):
    sim_service.wait(url := sim_service.create({"one": MEMBER}, files=FILES))
    same = preview(sim_service, url, HOT | {"resources": {"one": MEMBER}})
    assert same == {"unchanged": ["disk", "key"], "updated": ["one"]}
    other = preview(sim_service, url, HOT | {"resources": {"one": resource("OS::Heat::None")}})
    assert other == {"replaced": ["one"], "deleted": ["disk", "key"]}


def test_only_new_parameters_make_a_nested_template_updated(sim_service):
    sim_service.wait(url := sim_service.create({"one": MEMBER, "two": MEMBER}, files=FILES))
    resources = {"one": MEMBER, "two": resource("inner.yaml", size=1, word="another-word")}
    sim_service.heat("PUT", url, {"template": HOT | {"resources": resources}, "files": FILES}, 202)
    sim_service.wait(url, "UPDATE_COMPLETE")
    statuses = {name: each["resource_status"] for name, each in sim_service.resources(url).items()}
    assert statuses == {"one": "CREATE_COMPLETE", "two": "UPDATE_COMPLETE"}


def test_a_restricted_change_fails_the_stack_and_not_the_resource(sim_service):
    sim_service.wait(url := sim_service.create({"disk": volume()}))
    registry = {"resources": {"disk": {"restricted_actions": "update"}}}
    body = {"template": HOT | {"resources": {"disk": volume(size=2)}}}
    sim_service.heat("PUT", url, body | {"environment": {"resource_registry": registry}}, 202)
    assert "restricted" in sim_service.wait(url, "UPDATE_FAILED")["stack_status_reason"]
    assert sim_service.resources(url)["disk"]["resource_status"] == "CREATE_COMPLETE"


def test_a_template_that_stands_in_for_another_has_to_have_its_outputs(sim_service):
    files = FILES | {"bare.yaml": json.dumps(INNER | {"outputs": {}})}
    registry = {"My::Type": "inner.yaml", "resources": {"one": {"My::Type": "bare.yaml"}}}
    template = HOT | {"resources": {"one": MEMBER | {"type": "My::Type"}}}
    body = {"stack_name": "web", "template": template, "files": files}
    body["environment"] = {"resource_registry": registry}
    assert "lacks its output 'key'" in str(sim_service.heat("POST", "/stacks", body, 400))


def test_a_deployment_may_be_for_a_server_that_nova_does_not_know(sim_service, sim):
    url = sim_service.create({"run": resource("OS::Heat::SoftwareDeployment", server="elsewhere")})
    sim.sleep(5)
    assert "server elsewhere" in sim_service.resources(url)["run"]["resource_status_reason"]
    sim_service.heat("POST", f"{url}/resources/run/signal", {})
    sim_service.wait(url)


def test_an_arn_stands_for_a_stacks_name_and_id(sim_service):
    template = HOT | {"resources": {"one": MEMBER}, "outputs": {"arn": {"value": ref("one")}}}
    sim_service.wait(url := sim_service.create(template, files=FILES))
    path = f"/stacks/{quote(sim_service.outputs(url)['arn'])}"
    assert sim_service.resources(path).keys() == {"disk", "key"}


def test_a_launch_configuration_has_a_name_that_changes_with_it(sim):
    def name_with(flavor):
        launch = resource("AWS::AutoScaling::LaunchConfiguration", ImageId="cirros")
        launch["properties"]["InstanceType"] = flavor
        sim.apply(sim.template({"launch": launch}, outputs={"name": {"value": ref("launch")}}))
        return sim.show()["outputs"]["name"]

    first, second, third = map(name_with, ("m1.tiny", "m1.small", "m1.small"))
    assert first.startswith("web-launch-")
    assert first != second == third


def test_a_nested_stack_is_deleted_alone_and_comes_back_with_the_next_update(service, world):
    service.wait(url := service.create(OUTER, files=FILES))
    second = nested(service, nested(service, url, "all"), "1")
    doomed = service.resources(second)["disk"]["physical_resource_id"]
    (spared,) = {each["id"] for each in world.all("volumes")} - {doomed}
    world.fault("lose_reply", service="cinder", method="DELETE", times=1)
    for _ in range(2):
        service.heat("DELETE", second, status=204)
    service.wait(url, "UPDATE_COMPLETE")
    assert [each["id"] for each in world.all("volumes")] == [spared]
    assert "all/1 is deleted" in service.stack(url)["stack_status_reason"]
    service.heat("GET", second, status=404)

    service.heat("PATCH", url, {}, 202)
    service.wait(url, "UPDATE_COMPLETE")
    assert len(now := {each["id"] for each in world.all("volumes")}) == 2
    assert spared in now


def test_a_nested_stack_that_is_needed_or_protected_is_not_deleted(sim_service, sim):
    net = HOT | {"resources": {"net": resource("OS::Neutron::Net")}}
    template = {
        "used": resource("net.yaml"),
        "port": resource("OS::Neutron::Port", network=attr("used", "resource.net")),
        "guarded": MEMBER | {"metadata": {"stoker": {"protect": True}}},
    }
    sim_service.wait(
        url := sim_service.create(template, files=FILES | {"net.yaml": json.dumps(net)})
    )
    for name, why in (("used", "port needs used/net"), ("guarded", "protected")):
        assert why in str(sim_service.heat("DELETE", nested(sim_service, url, name), status=409))
    assert sim.holds() == {"networks": 1, "ports": 1, "volumes": 1}


def test_other_zones_give_a_group_a_new_id_and_keep_its_servers(sim_service, sim):
    def in_zone(zone):
        own = {"LaunchConfigurationName": ref("config"), "AvailabilityZones": [zone]}
        step = {"AdjustmentType": "ChangeInCapacity", "ScalingAdjustment": 1}
        launch = {"ImageId": "cirros", "InstanceType": "m1.tiny"}
        resources = {
            "config": resource("AWS::AutoScaling::LaunchConfiguration", **launch),
            "all": resource("AWS::AutoScaling::AutoScalingGroup", MinSize=1, MaxSize=2, **own),
            "up": resource(
                "AWS::AutoScaling::ScalingPolicy", AutoScalingGroupName=ref("all"), **step
            ),
        }
        return HOT | {"resources": resources, "outputs": {"all": {"value": ref("all")}}}

    def group_id():
        shown = sim_service.resources(url)["all"]["physical_resource_id"]
        assert sim_service.stack(nested(sim_service, url, "all"))["id"] == shown
        assert sim_service.outputs(url)["all"] == shown
        return shown

    sim_service.wait(url := sim_service.create(in_zone("a")))
    ids, (server,) = [group_id()], sim.all("servers")
    for _ in range(2):
        sim_service.heat("PUT", url, {"template": in_zone("b")}, 202)
        sim_service.wait(url, "UPDATE_COMPLETE")
        ids.append(group_id())
    assert ids[0] != ids[1] == ids[2]
    assert [each["id"] for each in sim.all("servers")] == [server["id"]]
    sim_service.heat("POST", f"{url}/resources/up/signal", {})
    sim.until(lambda: len(sim.all("servers")) == 2)
