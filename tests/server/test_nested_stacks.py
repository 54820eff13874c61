"""Nested templates and groups as stacks, exports, and files in Swift."""

import json

from support.parts import attr, group, resource, volume
from support.services import HOT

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
