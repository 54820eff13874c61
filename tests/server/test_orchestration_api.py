"""Heat's API, as its clients use it."""

import base64
import json
import re

import pytest
from support.parts import attr, group, network, port, ref, resource, server, value, volume
from support.services import HOT, Service

SIZED = HOT | {
    "description": "Some disks",
    "parameters": {
        "count": {"type": "number", "default": 1},
        "label": {"type": "string"},
        "password": {"type": "string", "hidden": True, "default": "opensesame"},
    },
    "resources": {
        "disks": group({"get_param": "count"}, volume(name={"get_param": "label"})),
        "secret": resource("OS::Heat::RandomString", depends_on="disks"),
    },
    "outputs": {"secret": {"value": attr("secret", "value"), "description": "Made once"}},
}


def trial(**properties):
    return resource("OS::Heat::TestResource", **properties)


def events(service, url, query=""):
    return service.heat("GET", f"{url}/events{query}")["events"]


def test_a_stack_from_its_creation_to_its_deletion(service, world):
    url = service.create(SIZED, parameters={"label": "a"}, tags="x,y")
    assert service.stack(url)["stack_status"] in ("CREATE_IN_PROGRESS", "CREATE_COMPLETE")
    stack = service.wait(url)
    assert (stack["description"], stack["tags"]) == ("Some disks", ["x", "y"])
    assert (stack["parameters"]["label"], stack["parameters"]["password"]) == ("a", "******")
    secret = service.heat("GET", f"{url}/outputs/secret")["output"]["output_value"]

    service.heat("PATCH", url, {"parameters": {"count": 2}}, 202)
    assert service.wait(url, "UPDATE_COMPLETE")["tags"] == ["x", "y"]
    assert [each["name"] for each in world.all("volumes")] == ["a", "a"]
    assert service.outputs(url) == {"secret": secret}
    service.heat("PATCH", url, {"clear_parameters": ["count"]}, 202)
    service.wait(url, "UPDATE_COMPLETE")
    assert world.holds() == {"volumes": 1}

    service.delete(url)
    assert world.holds() == {}
    service.heat("GET", "/stacks/web", status=404)
    assert service.heat("GET", "/stacks")["stacks"] == []
    last = events(service, url)[-1]
    assert (last["resource_name"], last["resource_status"]) == ("web", "DELETE_COMPLETE")
    assert last["physical_resource_id"] == stack["id"]


def test_a_name_leads_to_the_stack_with_the_rest_of_the_address(sim_service):
    url = sim_service.create({})
    root = f"/orchestration/v1/{sim_service.world.project_id}"
    for method, tail in (("GET", ""), ("DELETE", ""), ("GET", "/events?limit=1&sort_dir=desc")):
        answer = sim_service.send(method, f"{root}/stacks/web{tail}")
        assert (answer.status, answer.headers["Location"]) == (302, url + tail)
    assert "already exists" in str(
        sim_service.heat("POST", "/stacks", {"stack_name": "web", "template": HOT}, 409)
    )


def test_nested_templates_are_stacks_with_resources_and_events(sim_service):
    inner = json.dumps(HOT | {"resources": {"disk": volume()}})
    template = {"outer": group(2, {"type": "file:///home/me/inner.yaml"})}
    template["after"] = value(1, depends_on="outer")
    url = sim_service.create(template, files={"file:///home/me/inner.yaml": inner})
    sim_service.wait(url)
    top = sim_service.resources(url)
    assert (sorted(top), top["outer"]["required_by"]) == (["after", "outer"], ["after"])
    nested = next(link["href"] for link in top["outer"]["links"] if link["rel"] == "nested")
    assert sim_service.stack(nested)["parent"] == url.rpartition("/")[2]
    assert sorted(sim_service.resources(nested)) == ["0", "1"]
    sim_service.heat("PATCH", nested, {}, 400)
    deep = sim_service.heat("GET", f"{url}/resources?nested_depth=2&type=OS::Cinder::Volume")
    made = {each["id"] for each in sim_service.world.all("volumes")}
    assert {each["physical_resource_id"] for each in deep["resources"]} == made
    assert "disk" not in {each["resource_name"] for each in events(sim_service, url)}
    assert "disk" in {e["resource_name"] for e in events(sim_service, url, "?nested_depth=2")}
    assert sim_service.heat("GET", f"{url}/files") == {"file:///home/me/inner.yaml": inner}
    assert len(sim_service.heat("GET", "/stacks?show_nested=true")["stacks"]) == 4


def test_an_update_that_changes_nothing_still_has_its_events_after_a_marker(sim_service):
    sim_service.wait(url := sim_service.create({"one": value(1)}))
    (marker,) = events(sim_service, url, "?sort_dir=desc&limit=1")
    sim_service.heat("PUT", url, {"template": HOT | {"resources": {"one": value(1)}}}, 202)
    sim_service.wait(url, "UPDATE_COMPLETE")
    news = events(sim_service, url, f"?marker={marker['id']}")
    assert [each["resource_status"] for each in news] == ["UPDATE_IN_PROGRESS", "UPDATE_COMPLETE"]


def test_a_blocked_delete_names_its_blocker_and_finishes_by_itself(service, world):
    service.wait(url := service.create(network()))
    stranger = world.boot(uuid=service.resources(url)["network"]["physical_resource_id"])
    service.heat("DELETE", url, status=204)
    assert stranger in service.wait(url, "DELETE_FAILED")["stack_status_reason"]
    service.heat("PUT", url, {"template": HOT}, 409)
    world.destroy("servers", stranger)
    world.until(lambda: service.stack(url)["stack_status"] == "DELETE_COMPLETE")
    assert world.holds() == {}


def test_previews_change_nothing(sim_service, sim):
    body = {"stack_name": "web", "template": HOT | {"resources": network()}}
    foreseen = sim_service.heat("POST", "/stacks/preview", body)["stack"]["resources"]
    assert {each["resource_name"] for each in foreseen} == {"network", "subnet"}
    sim_service.wait(url := sim_service.create(network() | {"old": value(1), "v": value(1)}))
    start, after = len(sim.log()), network("10.2.0.0/24") | {"port": port(), "v": value(2)}
    changes = sim_service.heat("PUT", f"{url}/preview", {"template": HOT | {"resources": after}})
    assert {k: [r["resource_name"] for r in v] for k, v in changes["resource_changes"].items()} == {
        "unchanged": ["network"],
        "added": ["port"],
        "updated": ["v"],
        "replaced": ["subnet"],
        "deleted": ["old"],
    }
    assert sim.writes(start) == []


def test_a_check_finds_drift_and_a_resource_marked_unhealthy_is_replaced_once(sim_service, sim):
    sim_service.wait(url := sim_service.create({"a": volume(), "b": volume()}))

    def ids():
        return {k: each["physical_resource_id"] for k, each in sim_service.resources(url).items()}

    before = ids()
    sim.destroy("volumes", before["a"])
    sim_service.heat("POST", f"{url}/actions", {"check": None})
    assert "a: " in sim_service.wait(url, "CHECK_FAILED")["stack_status_reason"]
    sim_service.heat("PATCH", f"{url}/resources/b", {"mark_unhealthy": True})
    assert sim_service.resources(url)["b"]["resource_status"] == "CHECK_FAILED"
    rounds = []
    for _ in range(2):
        sim_service.heat("PATCH", url, {}, 202)
        sim_service.wait(url, "UPDATE_COMPLETE")
        rounds.append(ids())
    assert rounds[0] == rounds[1] and not set(rounds[0].values()) & set(before.values())
    assert sim.census() == {"volumes": 2}


@pytest.mark.parametrize(
    ("action", "status", "volumes"),
    [("cancel_update", "ROLLBACK_COMPLETE", 1), ("cancel_without_rollback", "UPDATE_FAILED", 2)],
)
def test_an_update_is_cancelled(sim_service, sim, action, status, volumes):
    sim_service.wait(url := sim_service.create({"a": volume()}))
    sim_service.heat("POST", f"{url}/actions", {action: None}, 409)
    slow = {"a": volume(), "b": volume(), "slow": trial(action_wait_secs={"create": 100})}
    slow["never"] = volume(depends_on="slow")
    sim_service.heat("PUT", url, {"template": HOT | {"resources": slow}}, 202)
    sim.sleep(20)
    sim_service.heat("POST", f"{url}/actions", {action: None})
    sim.sleep(120)
    sim_service.wait(url, status)
    assert sim.census() == {"volumes": volumes}


def test_a_time_out_and_a_rollback(sim_service, sim):
    slow = {"a": volume(), "slow": trial(action_wait_secs={"create": 500})}
    sim_service.wait(
        sim_service.create(slow, timeout_mins=1, disable_rollback=False), "ROLLBACK_COMPLETE"
    )
    assert sim.census() == {}


def test_an_abandoned_stack_leaves_its_objects(sim_service, sim):
    sim_service.wait(url := sim_service.create({"a": volume()}))
    exported = sim_service.heat("DELETE", f"{url}/abandon")
    sim_service.wait(url, "DELETE_COMPLETE")
    (left,) = sim.all("volumes")
    assert (exported["resources"]["a"]["resource_id"], left["metadata"]) == (left["id"], {})


def test_a_stack_outlives_the_service_that_took_it(sim):
    with Service(sim) as service:
        url = service.create(network() | {"server": server()})
    with Service(sim) as service:
        service.wait(url)
    assert sim.census()["servers"] == 1


@pytest.mark.thorough
def test_validation_needs_no_values_and_names_what_is_wrong(service):
    parameters = service.heat("POST", "/validate", {"template": SIZED})["Parameters"]
    assert parameters["label"]["Type"] == "String"
    # Horizon posts its form back, so a mask would become the password.
    assert parameters["password"]["Default"] == "opensesame"
    defaults = {"template": SIZED, "environment": {"parameter_defaults": {"password": "other"}}}
    parameters = service.heat("POST", "/validate", defaults)["Parameters"]
    assert parameters["password"]["Default"] == "other"
    wrong = {"template": HOT | {"resources": {"a": volume(sise=2)}}}
    assert (
        "did you mean 'size'" in service.heat("POST", "/validate", wrong, 400)["error"]["message"]
    )
    unknown = {
        "stack_name": "web",
        "template": HOT | {"resources": network() | {"s": server(image="x")}},
    }
    assert "no image" in service.heat("POST", "/stacks", unknown, 400)["error"]["message"]
    assert service.heat("GET", "/stacks")["stacks"] == []


def test_every_type_describes_itself(sim_service):
    names = sim_service.heat("GET", "/resource_types")["resource_types"]
    assert {"OS::Nova::Server", "OS::Heat::ResourceGroup"} <= set(names)
    for name in names:
        shown = sim_service.heat("GET", f"/resource_types/{name}")
        template = sim_service.heat("GET", f"/resource_types/{name}/template?template_type=hot")
        assert template["parameters"].keys() == shown["properties"].keys()


def test_lists_are_filtered_sorted_and_paged(sim, sim_service):
    for name, tags in (("b", "x"), ("a", "x,y"), ("c", None)):
        sim_service.wait(sim_service.create({}, name, tags=tags))
        sim.sleep(1)

    def names(query):
        return "".join(
            s["stack_name"] for s in sim_service.heat("GET", f"/stacks?{query}")["stacks"]
        )

    assert [names(q) for q in ("", "tags=x", "not_tags_any=y", "status=FAILED", "name=a")] == [
        *("cab", "ab", "cb", "", "a")
    ]
    url = f"/orchestration/v1/{sim_service.world.project_id}/stacks"
    first = sim_service.send("GET", f"{url}?sort_keys=stack_name&sort_dir=asc&limit=2")
    rest = sim_service.send("GET", first.headers["Link"].partition(">")[0][1:])
    assert [s["stack_name"] for s in first.body["stacks"] + rest.body["stacks"]] == ["a", "b", "c"]


def test_a_scaling_policy_by_its_url(sim_service, sim):
    up = {"scaling_adjustment": 1, "adjustment_type": "change_in_capacity", "cooldown": 300}
    resources = {
        "group": resource("OS::Heat::AutoScalingGroup", min_size=1, max_size=3, resource=volume()),
        "up": resource("OS::Heat::ScalingPolicy", auto_scaling_group_id=ref("group"), **up),
    }
    outputs = {"url": {"value": attr("up", "alarm_url")}}
    sim_service.wait(url := sim_service.create(HOT | {"resources": resources, "outputs": outputs}))
    alarm = sim_service.outputs(url)["url"]
    sim_service.send("POST", alarm.replace("/up/", "/group/"), by=None).expect(404)
    sim_service.send("POST", alarm, by=None).expect(200)
    sim_service.wait(url, "UPDATE_COMPLETE")
    assert "cooling down" in sim_service.send("POST", alarm, by=None).text
    assert [each["user_id"] for each in sim.all("volumes")] == [sim.user_id()] * 2


def test_software_configs_and_deployments(sim_service):
    heat = sim_service.heat
    config = heat("POST", "/software_configs", {"name": "a", "config": "ls"})["software_config"]
    body = {"config_id": config["id"], "server_id": "s"}
    key = heat("POST", "/software_deployments", body)["software_deployment"]["id"]
    assert heat("GET", "/software_deployments/metadata/s") == {"metadata": [config]}
    heat("DELETE", f"/software_configs/{config['id']}", status=400)
    heat("PUT", f"/software_deployments/{key}", {"output_values": {"x": 1}})
    (shown,) = heat("GET", "/software_deployments?server_id=s")["software_deployments"]
    assert shown["output_values"] == {"x": 1}
    heat("DELETE", f"/software_deployments/{key}", status=204)
    heat("DELETE", f"/software_configs/{config['id']}", status=204)
    assert heat("GET", "/software_configs") == {"software_configs": []}


@pytest.mark.parametrize("option", [[], ["--skip-signals"], ["--signal-url", "https://old.test"]])
def test_an_update_replaces_no_server_that_a_command_has_made(sim_service, sim, option):
    resources = network() | {"server": server(user_data_format="SOFTWARE_CONFIG")}
    if option:
        resources["handle"] = resource("OS::Heat::WaitConditionHandle")
        resources["other"] = server(user_data=attr("handle", "curl_cli"))
    sim.apply(resources, *option)
    start, url = len(sim.log()), f"/stacks/web/{sim.show()['id']}"
    sim_service.heat("PATCH", url, {}, 202)
    sim_service.wait(url, "UPDATE_COMPLETE")
    assert [path for _, path in sim.writes(start) if "OS-TRUST" not in path] == []


def test_a_commands_stack_gets_our_address_with_its_first_signal(sim_service, sim):
    sim.apply({"a": value(1)})
    url = f"/stacks/web/{sim.show()['id']}"
    template = HOT | {"resources": {"handle": resource("OS::Heat::WaitConditionHandle")}}
    sim_service.heat("PUT", url, {"template": template}, 202)
    sim_service.wait(url, "UPDATE_COMPLETE")
    shown = sim_service.heat("GET", f"{url}/resources/handle")["resource"]
    statuses = [
        sim_service.send(
            "POST", shown["attributes"]["endpoint"], {"data": "x" * 2 * 10**6}, by=None
        ).status
        for _ in range(9)
    ]
    assert statuses == [200] * 8 + [409]


def test_a_detailed_list_may_end_in_a_slash_like_any_other_address(sim_service):
    sim_service.wait(sim_service.create({"nothing": {"type": "OS::Heat::None"}}))
    (detailed,) = sim_service.heat("GET", "/stacks/detail")["stacks"]
    assert "parameters" in detailed
    assert sim_service.heat("GET", "/stacks/detail/")["stacks"] == [detailed]


@pytest.mark.thorough
@pytest.mark.parametrize("world", [pytest.param("lab", marks=pytest.mark.lab)], indirect=True)
def test_a_deployment_reaches_the_server_of_another_stack(service, world):
    config = resource("OS::Heat::SoftwareConfig", group="script", config="date")
    host = network() | {"server": server(user_data_format="SOFTWARE_CONFIG"), "config": config}
    service.wait(url := service.create(host))
    ends = {
        key: service.resources(url)[key]["physical_resource_id"] for key in ("server", "config")
    }
    app = service.create({"run": resource("OS::Heat::SoftwareDeployment", **ends)}, name="app")

    told = world.get("servers", ends["server"], "admin")["OS-EXT-SRV-ATTR:user_data"]
    address = re.search(rf"{service.url}/signals/[\w/-]+", base64.b64decode(told).decode())[0]

    def deployments():
        return service.send("GET", address, by=None).expect(200)["deployments"]

    world.until(deployments)
    (job,) = deployments()
    inputs = {each["name"]: each["value"] for each in job["inputs"]}
    assert (job["config"], inputs["deploy_server_id"]) == ("date", ends["server"])
    service.send("POST", inputs["deploy_signal_id"], {}, by=None).expect(200)
    service.wait(app)


def test_a_type_whose_service_the_cloud_lacks_is_refused_as_unavailable(sim):
    sim.require("no-manila")
    share = resource("OS::Manila::Share", share_protocol="NFS", size=1)
    with Service(sim) as service:
        body = {"stack_name": "web", "template": HOT | {"resources": {"share": share}}}
        message = service.heat("POST", "/stacks", body, 400)["error"]["message"]
    assert message.startswith("ResourceTypeUnavailable") and message.endswith("OS::Manila::Share")
