"""The clients that people have, unmodified, against `stoker serve` on the lab."""

import base64
import json
import os
import re
from contextlib import ExitStack, closing
from pathlib import Path

import openstack
import pytest
from support.clusters import NETWORK, health
from support.desks import Desk
from support.leases import ADDRESS, HOSTS, Site, external_network
from support.parts import attr, network, ref, resource, server, volume
from support.services import HOT, Service
from support.worlds import TEMPLATES

pytestmark = pytest.mark.lab
OTHERS = Path(__file__).parents[2] / ".venv-clients/bin"
SERVER = {"flavor": "m1.tiny", "image": "cirros", "networks": [{"network": "net"}]}
DISKS = HOT | {
    "parameters": {"size": {"type": "number", "default": 1}},
    "resources": {"disk": volume(size={"get_param": "size"})},
    "outputs": {"size": {"value": attr("disk", "size")}},
}


@pytest.fixture
def desk(lab):
    with Service(lab) as service:
        yield Desk(service)
    # The lab's real Heat would pass most of these tests too.
    assert re.search('"POST", "path": "/(orchestration|clustering)/', service.log.read_text())


def test_openstack_stack(desk, lab, request):
    request.addfinalizer((listing := ExitStack()).close)
    stack = listing.enter_context(desk.stack_command())

    def shown(command):
        return json.loads(stack(f"{command} -f json"))

    template = TEMPLATES / "web-tier.yaml"
    created = stack("create web --wait --parameter count=1 -t", template)
    assert "Stack CREATE completed successfully" in created
    assert [each["Stack Status"] for each in shown("list")] == ["CREATE_COMPLETE"]
    stack("update web --wait --existing --parameter count=2")
    (output, *_) = shown("show web")["outputs"]
    assert (
        shown(f"output show web {output['output_key']}")["output_value"] == output["output_value"]
    )
    listed = shown("resource list web -n 2 --filter type=OS::Nova::Server")
    assert {each["physical_resource_id"] for each in listed} == {
        s["id"] for s in lab.all("servers")
    }
    assert len(listed) == 2
    assert lab.show()["status"] == "UPDATE_COMPLETE"
    assert shown("event list web --nested-depth 2")[-1]["resource_status"] == "UPDATE_COMPLETE"
    stack("delete web --wait --yes")
    assert lab.holds() == {}
    assert "Stack not found" in stack("show web", code=1)


def test_the_sdk(desk, lab):
    lab.apply(NETWORK, name="base")
    bare = lab.holds()
    with closing(
        openstack.connect(load_yaml_config=False, load_envvars=False, **desk.cloud)
    ) as sdk:
        heat, senlin = sdk.orchestration, sdk.clustering
        stack = heat.create_stack(name="disks", template=DISKS)
        heat.wait_for_status(stack, "CREATE_COMPLETE", ["CREATE_FAILED"], wait=120)
        heat.update_stack(heat.get_stack(stack.id), template=DISKS, parameters={"size": 2})
        heat.wait_for_status(heat.get_stack(stack.id), "UPDATE_COMPLETE", wait=120)
        (made,) = heat.resources(stack)
        assert lab.get("volumes", made.physical_resource_id)["size"] == 2
        assert [each.name for each in heat.stacks()] == ["disks", "base"]
        assert heat.get_stack_environment(stack).parameters == {"size": 2}
        assert "size" in heat.validate_template(DISKS).parameters
        assert list(heat.stack_events(stack))[-1].resource_status == "UPDATE_COMPLETE"
        heat.delete_stack(stack)
        heat.wait_for_delete(stack)

        def finish(action_id):
            senlin.wait_for_status(senlin.get_action(action_id), "SUCCEEDED", ["FAILED"], wait=120)

        spec = {"type": "os.nova.server", "version": 1.0, "properties": SERVER}
        profile = senlin.create_profile(name="small", spec=spec)
        cluster = senlin.create_cluster(name="web", profile_id=profile.id, desired_capacity=1)
        senlin.wait_for_status(cluster, "ACTIVE", wait=120)
        finish(senlin.scale_out_cluster(cluster, 1)["action"])
        nodes = list(senlin.nodes(cluster_id=cluster.id))
        assert {node.physical_id for node in nodes} == {each["id"] for each in lab.all("servers")}
        assert len(nodes) == 2
        finish(senlin.delete_cluster(cluster).id)
        senlin.delete_profile(profile)
        assert list(senlin.clusters()) == list(senlin.profiles()) == []
    assert lab.holds() == bare


@pytest.mark.thorough
def test_openstack_cluster(desk, lab):
    def cluster(command, *more):
        folder = Path(os.environ["LAB_BIN"]).parents[1] / "venv-senlin/bin"
        return desk.openstack(f"cluster {command}", *more, folder=folder)

    def spec(name, properties):
        return desk.file("spec.yaml", {"type": name, "version": 1.0, "properties": properties})

    def settle():
        lab.until(lambda: not desk.service.senlin("GET", "/actions?status=RUNNING"))

    lab.apply(NETWORK, name="base")
    bare = lab.holds()
    cluster("profile create small --spec-file", spec("os.nova.server", SERVER))
    cluster("policy create heal --spec-file", spec("senlin.policy.health", health()))
    cluster("create web --profile small --desired-capacity 1 --wait")
    cluster("policy attach web --policy heal")
    cluster("expand web --count 1")
    cluster("node create lone --profile small")
    settle()
    cluster("members add web --nodes lone")
    settle()
    members = json.loads(cluster("members list web --full-id -f json"))
    assert {each["physical_id"] for each in members} == {s["id"] for s in lab.all("servers")}
    assert len(members) == 3
    cluster("resize web --capacity 1")
    settle()
    assert len(lab.all("servers")) == 1
    assert "alarm_url" in cluster("receiver create up --cluster web --action CLUSTER_SCALE_OUT")
    for command, word in {
        "list": "ACTIVE",
        "show web": "small",
        "node show web-1 --details": "addresses",
        "policy binding list web": "heal",
        "action list": "CLUSTER_RESIZE",
        "event list": "NODE",
        "profile type list": "os.nova.server",
    }.items():
        assert word in cluster(command)
    cluster("delete web --force --wait")
    assert lab.holds() == bare


@pytest.mark.hosts
def test_the_blazar_command(lab):
    """It ignores an endpoint override, and the lab's own Blazar has the usual type."""
    with (
        closing(Site(lab)) as site,
        Service(site.tenant) as service,
        lab.in_catalog("stoker-reservation", f"{service.url}/reservation/v1"),
    ):
        desk = Desk(service)

        def blazar(by, command, *more):
            auth = by._clouds[by.project]["auth"]
            return desk.run(
                Path(os.environ["LAB_BIN"]) / "blazar",
                *("--os-service-type", "stoker-reservation"),
                *command.split(),
                *more,
                OS_AUTH_TYPE="password",
                **{f"OS_{name.upper()}": value for name, value in auth.items()},
            )

        blazar(lab, f"host-create {HOSTS[0]} --extra rack=7")
        assert HOSTS[0] in blazar(lab, "host-list")
        request = 'resource_type=physical:host,min=1,max=1,resource_properties=["==","$rack","7"]'
        blazar(site.tenant, "lease-create job --reservation", request)
        lab.until(lambda: service.blazar("GET", "/leases")[0]["status"] == "ACTIVE")
        (before,) = service.blazar("GET", "/leases")
        assert site.pools() == {before["reservations"][0]["id"]: HOSTS[:1]}
        blazar(site.tenant, "lease-update job --prolong-for 1h")
        shown = json.loads(blazar(site.tenant, "lease-show job -f json"))
        assert shown["end_date"] > before["end_date"]
        assert before["id"] in blazar(lab, "allocation-list host")
        blazar(site.tenant, "lease-delete job")
        assert site.pools() == {"freepool": HOSTS[:1]}

        network = external_network(lab)
        blazar(lab, f"floatingip-create {network} {ADDRESS}")
        slots = "virtual:instance,vcpus=1,memory_mb=128,disk_gb=1,amount=1,affinity=None"
        requests = (slots, f"virtual:floatingip,network_id={network},amount=1")
        options = [word for e in requests for word in ("--reservation", f"resource_type={e}")]
        blazar(site.tenant, "lease-create parts", *options)
        lab.until(lambda: service.blazar("GET", "/leases")[0]["status"] == "ACTIVE")
        flavor = service.blazar("GET", "/leases")[0]["reservations"][0]["flavor_id"]
        assert site.boot(flavorRef=flavor)["status"] == "ACTIVE"
        assert [each["floating_ip_address"] for each in site.tenant.all("floatingips")] == [ADDRESS]
        blazar(site.tenant, "lease-delete parts")
        assert (site.left_of(flavor), site.tenant.all("floatingips")) == ([], [])
        blazar(lab, f"host-delete {HOSTS[0]}")
        assert site.pools() == {}


@pytest.mark.thorough
def test_ansible(desk, lab):
    def play(*tasks):
        listed = [{"openstack.cloud.stack": {"cloud": "desk", "name": "disks"} | t} for t in tasks]
        book = desk.file(
            "book.yaml", [{"hosts": "localhost", "gather_facts": False, "tasks": listed}]
        )
        desk.run(OTHERS / "ansible-playbook", book, LC_ALL="C.UTF-8", HOME=str(lab.folder))

    template = {"template": desk.file("disks.yaml", DISKS)}
    play(template, template, template | {"parameters": {"size": 2}})
    assert [each["size"] for each in lab.all("volumes")] == [2]
    play({"state": "absent"}, {"state": "absent"})
    assert lab.holds() == {}


@pytest.mark.thorough
def test_a_servers_own_tools_curl_and_os_collect_config(desk, lab):
    service = desk.service
    resources = network() | {
        "handle": resource("OS::Heat::WaitConditionHandle"),
        "wait": resource("OS::Heat::WaitCondition", handle=ref("handle"), timeout=200),
        "server": server(user_data_format="SOFTWARE_CONFIG"),
        "config": resource(
            "OS::Heat::SoftwareConfig", group="script", config="date", outputs=[{"name": "said"}]
        ),
        "run": resource("OS::Heat::SoftwareDeployment", server=ref("server"), config=ref("config")),
    }
    outputs = {"data": {"value": attr("wait", "data")}, "said": {"value": attr("run", "said")}}
    url = service.create(HOT | {"resources": resources, "outputs": outputs})
    lab.until(lambda: {"run", "wait"} <= service.resources(url, "?status=IN_PROGRESS").keys())

    curl = service.heat("GET", f"{url}/resources/handle")["resource"]["attributes"]["curl_cli"]
    desk.run("sh", "-c", curl + """ --data-binary '{"status": "SUCCESS", "data": "up"}'""")

    (booted,) = lab.all("servers")
    told = base64.b64decode(lab.get("servers", booted["id"], "admin")["OS-EXT-SRV-ATTR:user_data"])
    address = re.search(rf"{re.escape(service.url)}/signals/[\w/-]+", told.decode())[0]
    settings = lab.folder / "agent.conf"
    settings.write_text(
        f"[DEFAULT]\ncachedir = {lab.folder}/cache\nbackup_cachedir = {lab.folder}/backup\n"
        f"[request]\nmetadata_url = {address}\n"
    )
    # Its other collectors would ask the metadata service of this machine.
    found = desk.run(OTHERS / "os-collect-config", "--config-file", settings, "--print", "request")
    (config,) = json.loads(found)["request"]["deployments"]
    inputs = {each["name"]: each["value"] for each in config["inputs"]}
    assert (config["config"], inputs["deploy_server_id"]) == ("date", booted["id"])
    service.send("POST", inputs["deploy_signal_id"], {"said": "noon"}, by=None).expect(200)

    service.wait(url)
    assert service.outputs(url) == {"data": '{"1": "up"}', "said": "noon"}
    service.delete(url)
