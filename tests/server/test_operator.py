"""What an operator configures and does: quotas, rules, the site's environment, and retention."""

import base64
import hmac
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from support.clusters import Fleet, health
from support.parts import network, resource, server, volume
from support.services import HOT, Service

SECRET = "a secret of the operator's"


def admins(api, method, path, body=None, status=200):
    root = f"/orchestration/v1/{api.world.user('admin').project_id}"
    return api.send(method, root + path, body, by="admin").expect(status)


@pytest.mark.parametrize("author", ["is there", "has gone"])
def test_an_admin_lists_shows_and_deletes_any_projects_stack(sim_service, sim, author):
    sim.colleague("author")
    sim_service.wait(url := sim_service.create(network() | {"vm": server()}, by="author"))
    if author == "has gone":
        sim.dismiss("author")
        sim.sleep(15)
    sim_service.heat("GET", "/stacks?global_tenant=1", status=403)
    assert admins(sim_service, "GET", "/stacks") == {"stacks": []}
    (listed,) = admins(sim_service, "GET", "/stacks?global_tenant=1")["stacks"]
    assert (listed["project"], listed["links"][0]["href"]) == (sim.project_id, url)
    assert not admins(sim_service, "GET", "/stacks?global_tenant=1&tenant=other")["stacks"]
    admins(sim_service, "GET", "/stacks/web", status=404)
    # What an admin adds has to be the tenant's, so it needs the stack's own credentials.
    more = {"template": HOT | {"resources": network() | {"vm": server(), "disk": volume()}}}
    status = 409 if author == "has gone" else 202
    admins(sim_service, "PUT", f"/stacks/web/{listed['id']}", more, status)
    sim.sleep(15)
    assert len(sim.all("volumes")) == (status == 202)
    sim_service.delete(url, by="admin")
    assert sim.census() == {}


def test_an_admin_lists_and_deletes_any_projects_cluster(sim_service, sim):
    sim.apply(network(), name="base")
    profile = sim_service.spec("profile", "os.nova.server", flavor="m1.tiny", image="cirros")
    made = {"cluster": {"name": "web", "profile_id": profile, "desired_capacity": 1}}
    cluster = sim_service.order("POST", "/clusters", made)
    sim_service.senlin("GET", "/clusters?global_project=true", status=403)
    (listed,) = sim_service.senlin("GET", "/clusters?global_project=true", by="admin")
    assert listed == sim_service.senlin("GET", f"/clusters/{cluster['id']}", by="admin")
    sim_service.senlin("GET", f"/clusters/{cluster['id']}", status=404, by="other")
    sim_service.order("DELETE", f"/clusters/{cluster['id']}", by="admin")
    assert "servers" not in sim.census()


def test_the_commands_reach_another_project_for_an_admin_only(world):
    world.apply(network() | {"vm": server(), "disk": volume()})
    there = ["--project", world.project_id]
    assert world.project in world.stack("list", "--all-projects").out
    assert world.stack("list", "--project", "nobody's", "--json").json() == []
    assert world.stack("show", "web", *there, "--json").json()["status"] == "CREATE_COMPLETE"
    refused = world.stack("delete", "web", "--yes", *there, cloud=world.other_cloud).expect(2)
    assert "only an admin" in refused.err and world.census()["servers"] == 1
    world.stack("delete", "web", "--yes", *there, cloud=world.admin_cloud).expect(0)
    assert world.census() == {}


def test_services_are_listed_for_admins(sim_service, sim):
    sim_service.heat("GET", "/services", status=403)
    with sim.worker():
        listed = admins(sim_service, "GET", "/services")["services"]
    assert sorted(each["binary"] for each in listed) == ["stoker-serve", "stoker-worker"]
    assert len(sim_service.senlin("GET", "/services", by="admin")) == 1


def test_quotas_are_the_sites_unless_a_project_has_its_own(sim):
    own = {"stacks": 2, "resources_per_stack": 2, "stored_megabytes": 1, "documents": 1}
    with Service(sim, quotas={"stacks": 0}, projects={sim.project_id: own}) as api:
        others = f"/orchestration/v1/{sim.user('other').project_id}/stacks"
        api.send("POST", others, {"stack_name": "a", "template": HOT}, by="other").expect(409)

        def refusal(status, resources):
            body = {"stack_name": "more", "template": HOT | {"resources": resources}}
            return api.heat("POST", "/stacks", body, status)["error"]["message"]

        text = {"v": resource("OS::Heat::Value", value="x" * 300_000)}
        assert "more than 2 resources" in refusal(400, network() | {"disk": volume()})
        api.create(text)
        assert "1 MB in all" in refusal(413, text)
        api.create({}, name="second")
        assert "limit of 2 for: stack" in refusal(409, {})
        api.heat("POST", "/software_configs", {"config": "x" * 2**18}, 413)
        api.heat("POST", "/software_configs", {})
        api.heat("POST", "/software_configs", {}, 409)


def test_a_policy_file_overrides_rules_by_the_peers_names(sim):
    rules = {
        "stacks:delete": "rule:context_is_admin",
        "software_configs:create": "role:reader",
        "resource_types:OS::Cinder::*": "rule:deny_everybody",
        "clusters:index": "!",
    }
    (sim.folder / "policy.yaml").write_text(yaml.safe_dump(rules))
    sim.colleague("reader", "reader")
    with Service(sim, policy_file="policy.yaml") as api:
        url = api.create({})
        assert "rule stacks:delete" in str(api.heat("DELETE", url, status=403))
        api.heat("POST", "/software_configs", {}, by="reader")
        api.heat("PUT", url, {"template": HOT}, 403, by="reader")
        api.heat("PUT", url, {"template": HOT | {"resources": {"disk": volume()}}}, 403)
        api.senlin("GET", "/clusters", status=403)
        api.delete(url, by="admin")
    assert sim.census() == {}


def test_the_sites_environment_comes_before_a_requests_own(sim):
    size = {"size": {"type": "number"}}
    sim.template({"disk": volume(size={"get_param": "size"})}, "disk.yaml", parameters=size)
    site = {"resource_registry": {"Site::Disk": "disk.yaml"}, "parameter_defaults": {"size": 2}}
    (sim.folder / "site.yaml").write_text(yaml.safe_dump(site))
    with Service(sim, environment="site.yaml") as api:
        api.wait(api.create({"a": resource("Site::Disk")}))
        own = {"parameter_defaults": {"size": 3}}
        api.wait(api.create({"a": resource("Site::Disk")}, name="own", environment=own))
    assert sorted(each["size"] for each in sim.all("volumes")) == [2, 3]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("quotas:\n  stacks: 1\n  stakcs: 2", "stoker.yaml:3: quotas.stakcs: there is no such"),
        ("retention:\n  events: 30", "stoker.yaml:2: retention.events: '30' is not a duration"),
        ("projects:\n  abc:\n    stacks: -1", "stoker.yaml:3: stacks: Expected `int` >= 0"),
        ("webhooks:\n- url: http://a\n  secret: short", "stoker.yaml:3: webhooks.0.secret"),
        ("allow_networks: [10.0.0.1/8]", "stoker.yaml:1: allow_networks"),
        ("policy_file: missing.yaml", "cannot use the policy file"),
        ("environment: missing.yaml", "cannot read"),
    ],
)
def test_a_mistake_in_the_configuration_is_named_with_its_line(sim, text, complaint):
    (file := sim.folder / "stoker.yaml").write_text(text)
    assert complaint in sim.run(sim.worker_words("--config", str(file))).expect(2).err


def test_what_is_old_is_pruned_and_credentials_go_when_nothing_needs_them(sim):
    sim.colleague("second")
    with Service(sim, retention={"deleted": "10m", "events": "15m"}) as api:
        api.wait(stays := api.create({"disk": volume()}))
        api.wait(goes := api.create({}, name="goes", by="second"))
        api.delete(goes, by="second")
        sim.sleep(400)
        assert [user.name for user, _ in sim.cloud.keystone.grants.values()] == ["demo"]
        assert api.stack(goes)["stack_status"] == "DELETE_COMPLETE"
        sim.sleep(1500)
        api.heat("GET", goes, status=404)
        assert len(api.heat("GET", f"{stays}/events")["events"]) == 1  # The newest of all stays.
        api.delete(stays)
        assert sim.census() == {}


def test_credentials_that_the_service_may_not_delete_go_at_their_users_next_change(sim):
    sim.admin_cloud = "other"
    with Service(sim) as api:
        api.delete(api.create({}))
        (old,) = sim.cloud.keystone.grants
        sim.sleep(400)
        api.wait(api.create({}))
        assert len(sim.cloud.keystone.grants) == 1 and old not in sim.cloud.keystone.grants


class Hook:
    def __init__(self, sim):
        self.types, self.status, self._sim = [], 200, sim
        sim.cloud.sites["hook"] = self

    def __call__(self, path, body):
        headers = self._sim.cloud.site_headers
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.{body}"
        digest = hmac.digest(SECRET.encode(), signed.encode(), "sha256")
        assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
        self.types += [json.loads(body)["type"]] * (self.status == 200)
        return self.status, ""


def test_webhooks_get_every_start_end_and_healing_in_order_despite_outages(sim):
    hook, config = Hook(sim), {"webhooks": [{"url": "http://hook/", "secret": SECRET}]}
    hook.status = 503
    with Service(sim, **config) as api:
        api.delete(api.create({"key": resource("OS::Heat::RandomString")}))
        sim.sleep(3)
        assert "stoker_webhook_age_seconds 0.0" not in api.send("GET", "/metrics").text
    hook.status, fleet = 200, Fleet(sim)
    with Service(sim, **config), sim.worker():
        fleet.apply(1, health=health())
        sim.destroy("servers", sim.all("servers")[0]["id"])
        sim.until(lambda: "node.recovering" in hook.types)
    operations = [f"stack.{a}.{b}" for a in ("create", "delete") for b in ("start", "end")]
    assert hook.types[:4] == operations


def test_metrics_tell_of_blocked_owners_dead_authorities_and_failing_calls(sim_service, sim):
    def figures():
        text = sim_service.send("GET", "/metrics", by=None).text
        return {k: float(v) for k, v in re.findall(r"^(stoker_\S+) (\S+)$", text, re.MULTILINE)}

    sim.colleague("leaver")
    sim_service.wait(url := sim_service.create(network()))
    sim.boot(uuid=sim.all("networks")[0]["id"])
    sim_service.heat("DELETE", url, status=204)
    sim_service.wait(url, "DELETE_FAILED")
    failures = 'stoker_cloud_call_failures_total{cause="ServerError",service="Cinder"}'
    before = figures().get(failures, 0)
    sim.fault("reject", method="POST", path="/volumes$", status=500)
    url = sim_service.create({"disk": volume()}, name="orphan", by="leaver")
    sim.sleep(3)
    sim.dismiss("leaver")
    sim_service.wait(url, "CREATE_FAILED")
    now = figures()
    assert (now["stoker_blocked_owners"], now["stoker_dead_authorities"]) == (2, 1)
    assert now[failures] > before
    rules = (Path(__file__).parents[2] / "tools" / "alerts.yaml").read_text()
    assert set(re.findall(r"stoker_\w+", rules)) <= {name.partition("{")[0] for name in now}


def test_a_list_of_an_earlier_releases_stacks_fills_itself_in(sim_service, sim):
    member = resource("OS::Heat::ResourceGroup", count=1, resource_def=resource("OS::Heat::None"))
    template = HOT | {"description": "Mine.", "resources": {"group": member}}
    sim_service.wait(sim_service.create(template, tags="a,b"))
    before = sim_service.heat("GET", "/stacks?show_nested=1&tags=b")
    with closing(sqlite3.connect(sim.state)) as database, database:
        database.execute("UPDATE owners SET title = NULL, tags = '', description = ''")
        database.execute("UPDATE entries SET public_id = NULL")
    assert sim_service.heat("GET", "/stacks?show_nested=1&tags=b") == before
    assert {each["description"] for each in before["stacks"]} == {"Mine.", ""}
    assert sim_service.heat("GET", "/stacks?tags=B") == {"stacks": []}
