"""Who may do what through the service, with whose authority, and what bad requests get."""

import json
import re

import pytest
from support.api_bodies import SERVER, create, date, lease
from support.clusters import NETWORK, health
from support.leases import HOSTS
from support.parts import attr, ref, resource, volume
from support.services import HOT, Service

from stoker.operations import access
from stoker.server.routes import ADMIN, PUBLIC, READ
from stoker.server.service import APIS

SECRET = "opensesame"
ROUTES = [(api.name, route) for api in APIS.values() for route in api.routes]
FURNITURE = HOT | {
    "parameters": {"password": {"type": "string", "hidden": True}},
    "resources": {
        "disk": volume(name={"get_param": "password"}),
        "handle": resource("OS::Heat::WaitConditionHandle")
        | {"metadata": {"k": {"get_param": "password"}}},
    },
    "outputs": {"key": {"value": [{"get_param": "password"}, attr("handle", "curl_cli")]}},
}


class Furnished:
    """A project with one of everything, and an address for each route that leads to it."""

    def __init__(self, api):
        self.api, world = api, api.world
        world.apply(NETWORK, name="base")
        self.url = api.create(FURNITURE, parameters={"password": SECRET})
        api.wait(self.url)
        api.profile = api.spec("profile", "os.nova.server", **SERVER, admin_pass=SECRET)
        policy = api.spec("policy", "senlin.policy.health", **health())
        cluster = create(api, desired_capacity=1)
        api.order("POST", "/clusters/web/actions", {"policy_attach": {"policy_id": policy}})
        hook = {"name": "up", "type": "webhook", "cluster_id": cluster, "action": "CLUSTER_CHECK"}
        receiver = api.senlin("POST", "/receivers", {"receiver": hook}, 201)["id"]
        config = api.heat("POST", "/software_configs", {"config": SECRET})["software_config"]["id"]
        deployment = {"config_id": config, "server_id": "s", "input_values": {"k": SECRET}}
        made = api.heat("POST", "/software_deployments", deployment)["software_deployment"]["id"]
        host = api.blazar("POST", "/os-hosts", {"name": HOSTS[0], "rack": "1"}, 201, by="admin")
        snapshot = api.heat("POST", f"{self.url}/snapshots", {})["id"]
        api.wait(self.url, "SNAPSHOT_COMPLETE")
        public = world.call("networks", "GET", "?name=public")["networks"][0]["id"]
        spare = {"network_id": public, "cidr": "203.0.113.0/24", "ip_version": 4}
        pools = [{"start": "203.0.113.2", "end": "203.0.113.9"}]
        world.make("subnets", by="admin", **spare, allocation_pools=pools)
        address = {"floating_network_id": public, "floating_ip_address": "203.0.113.250"}
        self.keys = {
            "snapshots": snapshot,
            "floatingips": api.blazar("POST", "/floatingips", address, 201, by="admin")["id"],
            "software_configs": config,
            "software_deployments": made,
            "profiles": api.profile,
            "policies": policy,
            "clusters": cluster,
            "receivers": receiver,
            "webhooks": receiver,
            "nodes": api.senlin("GET", "/nodes")[0]["id"],
            "actions": api.senlin("GET", "/actions")[0]["id"],
            "events": api.senlin("GET", "/events")[0]["id"],
            "leases": lease(api, 1)["id"],
            "os-hosts": host["id"],
        }
        self.stack_id = self.url.rpartition("/")[2]
        self.event = api.heat("GET", f"{self.url}/resources/handle/events")["events"][0]["id"]
        world.sleep(20)

    def address(self, name, route, project_id):
        words = {"project": project_id, "stack_id": self.stack_id, "resource": "handle"}
        words |= {"server_id": "s", "path": "name", "policy": self.keys["policies"]}
        words |= {"version": "rocky", "stack": self.stack_id, "signature": "0" * 64}
        before = {
            "stacks": "web",
            "outputs": "key",
            "properties": "rack",
            "resource_types": "OS::Heat::None",
            "profile-types": "os.nova.server-1.0",
            "policy-types": "senlin.policy.batch-1.0",
        }
        before |= self.keys | ({"events": self.event} if name == "orchestration" else {})
        steps = route.path.split("/")
        for index, step in enumerate(steps):
            if step.startswith("{"):
                steps[index] = words.get(step.strip("{.}")) or before.get(steps[index - 1], "x")
        return f"/{name}" + "/".join(steps)

    def bodies(self):
        """Good ones, so that it is the caller alone that is at fault."""
        spec = {"type": "os.nova.server", "version": "1.0", "properties": SERVER}
        health_spec = {"type": "senlin.policy.health", "version": "1.0", "properties": health()}
        profile, keys = self.api.profile, self.keys
        reservation = {
            "resource_type": "physical:host",
            "min": 1,
            "max": 1,
            "resource_properties": "",
        }
        sized = {"desired_capacity": 0, "min_size": 0, "max_size": 2, "metadata": {"a": "b"}}
        stack = {"stack_name": "more", "template": FURNITURE, "parameters": {"password": "x"}}
        stack |= {"environment": {"parameters": {}}, "files": {"a": "b"}, "tags": "a"}
        hook = {"name": "up", "type": "webhook", "cluster_id": "web", "action": "CLUSTER_RESIZE"}
        resize = {"adjustment_type": "CHANGE_IN_PERCENTAGE", "number": 1, "min_size": 0}
        return {
            r"/validate$|/stacks(/preview)?$|{stack_id}(/preview)?$": [stack],
            r"{stack_id}/actions": [{"check": None}],
            r"{resource}$": [{"mark_unhealthy": True, "resource_status_reason": "x"}],
            r"/signal$": [{"status": "SUCCESS", "id": "1", "data": "x"}],
            r"software_configs": [{"name": "a", "config": "b", "inputs": [{"name": "c"}]}],
            r"software_deployments": [{"config_id": keys["software_configs"], "server_id": "s"}],
            r"/profiles(/validate)?$": [{"profile": {"name": "p", "spec": spec}}],
            r"/policies(/validate)?$": [{"policy": {"name": "p", "spec": health_spec}}],
            r"/profiles/{key}": [{"profile": {"name": "p", "metadata": {}}}],
            r"/policies/{key}": [{"policy": {"name": "p"}}],
            r"/clusters$": [{"cluster": {"name": "more", "profile_id": profile, **sized}}],
            r"/clusters/{key}$": [{"cluster": {"timeout": 5, "profile_id": profile}}],
            r"/clusters/{key}/actions": [
                {"resize": resize},
                {"recover": {"operation": "rebuild"}},
                {"replace_nodes": {"nodes": {"a": "b"}}},
                {"del_nodes": {"nodes": ["a"], "destroy_after_deletion": True}},
                {"policy_update": {"policy_id": keys["policies"], "enabled": True}},
            ],
            r"/clusters/{key}/ops": [{"reboot": {"filters": {"role": "x"}, "params": {}}}],
            r"/nodes$": [{"node": {"name": "n", "profile_id": "x", "cluster_id": "web"}}],
            r"/nodes/adopt": [{"identity": "x", "type": "os.nova.server-1.0"}],
            r"/nodes/{key}$": [{"node": {"role": "n", "metadata": {}}}],
            r"/nodes/{key}/actions": [{"check": {}}],
            r"/nodes/{key}/ops": [{"reboot": {"type": "SOFT"}}],
            r"/v1/actions/{key}": [{"action": {"status": "CANCELLED"}}],
            r"/receivers$": [{"receiver": hook | {"params": {"number": 1}}}],
            r"/receivers/{key}$": [{"receiver": {"params": {"count": 1}}}],
            r"/leases$": [
                {"name": "a", "end_date": date(self.api, 2), "reservations": [reservation]}
            ],
            r"/leases/{key}": [{"end_date": date(self.api, 2), "reservations": [{"id": "x"}]}],
            r"/os-hosts(/{key})?$": [{"name": "x", "rack": "2"}],
            r"/properties/": [{"private": False}],
        }

    def bodies_for(self, name, route):
        found = [each for pattern, each in self.bodies().items() if re.search(pattern, route.path)]
        return found[-1] if found and route.method in ("POST", "PUT", "PATCH") else [None]

    def everything(self):
        paths = [
            self.address(n, r, self.api.world.project_id) for n, r in ROUTES if r.access is READ
        ]
        return {path: self.api.send("GET", path).text for path in paths}, self.api.world.census()


@pytest.fixture
def furnished(sim_site):
    with Service(sim_site.tenant) as api:
        yield Furnished(api)


def test_every_route_as_a_stranger_a_reader_and_nobody(furnished):
    api, world = furnished.api, furnished.api.world
    world.colleague("reader", "reader")
    before, others = furnished.everything(), world._users["other"].project_id
    # Hosts and enrolled addresses are the site's, and no project's.
    of_the_site = {furnished.keys[name] for name in ("os-hosts", "floatingips")}
    private = [furnished.stack_id, SECRET, *set(furnished.keys.values()) - of_the_site]
    for name, route in ROUTES:
        own = furnished.address(name, route, world.project_id)
        for body in furnished.bodies_for(name, route):

            def ask(address, method=route.method, body=body, **who):
                return api.send(method, address, body, **who)

            where = (route.method, route.path)
            if route.access is PUBLIC:
                answer = ask(own, by=None)
                assert answer.status == 404 or "version" in answer.text, where
                continue
            assert ask(own, by=None).status == ask(own, token="forged").status == 401, where
            if route.access is ADMIN:
                assert ask(own).status == 403, where
            answer = ask(own, by="reader")
            assert answer.status in ((200, 302, 501) if route.access is READ else (403,)), where
            assert not re.search(rf"{SECRET}|\b[0-9a-f]{{64}}\b(?<!hostId.{{68}})", answer.text), (
                where
            )
            if name == "orchestration":
                assert ask(own, by="other").status == 403, where
            answer = ask(theirs := furnished.address(name, route, others), by="other")
            is_ours = any(key in theirs for key in private)
            assert answer.status in (400, 403, 404, 501) or not is_ours, where
            assert not [k for k in private if k in answer.text and k not in f"{theirs}{body}"], (
                where
            )
    assert furnished.everything() == before


def spoilt(value):
    """Each part in turn, with something of another sort in its place."""
    yield from (None, "", -1, 1e18, True, [[]], {"": {}}, "x" * 300, "9" * 400)
    if isinstance(value, dict | list) and value is not FURNITURE:
        for key in value if isinstance(value, dict) else range(len(value)):
            for part in spoilt(value[key]):
                copy = value.copy()
                copy[key] = part
                yield copy


@pytest.mark.exhaustive
def test_no_body_or_query_gets_a_500(furnished):
    api = furnished.api
    api.world.become_admin()
    api._tokens.clear()
    raw = [b"{", b"\xff", b"[]", b'{"a": NaN}', b'{"a": 1e999}', b'{"a": "\\u0000"}']
    raw += [b'{"a": "\\ud800"}', b'{"a":' * 70 + b"1" + b"}" * 70, b"[" * 10**5]
    queries = ["limit=-1", "marker=x", "sort=links:up", "sort_keys=x", "nested_depth=x", "name=%00"]
    seen = set()
    for name, route in ROUTES:
        address = furnished.address(name, route, api.world.project_id)
        if route.method == "GET":
            for query in queries:
                assert api.send("GET", f"{address}?{query}").status in (
                    200,
                    300,
                    302,
                    400,
                    404,
                    501,
                )
        for body in filter(None, furnished.bodies_for(name, route)):
            if (key := (route.handler, str(body))) not in seen:
                seen.add(key)
                for each in spoilt(body):
                    status = api.send(route.method, address, each).status
                    assert status < 500 or status == 501, (route.path, each)
    address = f"/orchestration/v1/{api.world.project_id}/stacks"
    assert {api.send("POST", address, each).status for each in raw} == {400}
    assert api.send("POST", address, b" " * 3 * 2**20).status == 413


def test_what_is_not_built_says_so_in_the_shape_of_its_api(sim_service):
    assert sim_service.senlin("POST", "/receivers/x/notify", {}, 501)["error"]["code"] == 501


def test_tokens_are_cached_briefly_and_keystone_being_down_is_a_503(sim_service, sim):
    sim.colleague("bob")
    sim_service.heat("GET", "/stacks", by="bob")
    sim.fault("reject", service="keystone", status=503, times=100)
    sim_service.heat("GET", "/stacks", by="bob")
    sim_service.heat("GET", "/stacks", status=503)
    sim.heal()
    sim.dismiss("bob")
    sim.sleep(access.CACHED_FOR)
    sim_service.heat("GET", "/stacks", status=401, by="bob")


def test_each_change_runs_as_its_author_and_another_member_takes_over_from_a_dead_one(
    service, world
):
    world.colleague("bob")
    world.colleague("eve")
    service.wait(url := service.create({"a": volume()}, by="bob"))
    slow = resource("OS::Heat::TestResource", action_wait_secs={"create": 8})
    more = {"a": volume(), "b": volume(name="b"), "slow": slow | {"depends_on": "b"}}
    more["c"] = volume(name="c", depends_on="slow")
    service.heat("PUT", url, {"template": HOT | {"resources": more}}, 202, by="eve")
    world.until(lambda: "slow" in service.resources(url, "?status=IN_PROGRESS"))
    world.dismiss("eve")
    if not service.is_simulated:  # Cinder takes a token that it has seen for a while longer.
        world.fault("reject", service="cinder", method="POST", status=401, times=1)
    assert "needs credentials" in service.wait(url, "UPDATE_FAILED")["stack_status_reason"]
    service.heat("PATCH", url, {}, 202)
    service.wait(url, "UPDATE_COMPLETE")
    makers = sorted((each["name"][:1], each["user_id"]) for each in world.all("volumes"))
    assert [user for _, user in makers] == [world.user_id(by) for by in ("eve", "user", "bob")]
    service.delete(url)


@pytest.mark.parametrize(
    ("offers", "status"),
    [
        ({"trust"}, "CREATE_COMPLETE"),
        ({"application_credential"}, "CREATE_COMPLETE"),
        (set(), "CREATE_FAILED"),
    ],
    ids=["trust", "credential", "token"],
)
def test_a_change_outlasts_its_token_where_keystone_allows(sim_service, sim, offers, status):
    sim.cloud.keystone.offers, sim.cloud.keystone.token_life = offers, 100
    slow = resource("OS::Heat::TestResource", action_wait_secs={"create": 120})
    url = sim_service.create({"slow": slow, "a": volume(depends_on="slow")})
    sim.sleep(150)
    sim_service._tokens.clear()
    assert ("needs credentials" in sim_service.wait(url, status)["stack_status_reason"]) != bool(
        offers
    )
    assert [each["user_id"] for each in sim.all("volumes")] == [sim.user_id()] * len(offers)


def test_access_rules_hold_for_routes_and_for_templates(service, world):
    stacks = {"service": "orchestration", "method": "POST", "path": "/v1/{project_id}/stacks"}
    token = world.credential_token(access_rules=[stacks])
    service.heat("GET", "/stacks", status=401, token=token)
    service.senlin("GET", "/clusters", status=401, token=token)
    nodes = {"type": "os.heat.stack-1.0", "properties": {"template": HOT}}
    template = {
        "profile": {"type": "OS::Senlin::Profile", "properties": nodes},
        "cluster": resource("OS::Senlin::Cluster", profile=ref("profile")),
    }
    reason = service.wait(service.create(template, token=token), "CREATE_FAILED")[
        "stack_status_reason"
    ]
    assert "access rules leave out clustering" in reason
    assert service.senlin("GET", "/clusters") == []


def test_a_members_template_enrols_no_host(sim_service, sim):
    template = HOT | {"resources": {"host": resource("OS::Blazar::Host", name=HOSTS[0])}}
    refusal = sim_service.heat("POST", "/stacks", {"stack_name": "a", "template": template}, 403)
    assert "may not use the type OS::Blazar::Host" in str(refusal)
    assert sim_service.blazar("GET", "/os-hosts", by="admin") == []


def test_no_local_file_is_read(sim_service, tmp_path):
    (file := tmp_path / "private.yaml").write_text(json.dumps(HOT | {"description": SECRET}))
    for named in (str(file), file.as_uri()):
        reading = {"outputs": {"o": {"value": {"get_file": named}}}}
        for body in (
            {"template": HOT | reading},
            {"template": HOT | {"resources": {"r": {"type": named}}}},
            {"template": HOT, "environment_files": [named]},
        ):
            assert "not among the files" in str(sim_service.heat("POST", "/validate", body, 400))
        sim_service.heat("POST", "/validate", {"template_url": named}, 403)
        spec = {"type": "os.heat.stack", "version": "1.0", "properties": {"template": named}}
        sim_service.senlin("POST", "/profiles/validate", {"profile": {"spec": spec}}, 400)


def test_urls_are_fetched_only_within_the_allow_list(sim_service, sim):
    visits = []

    def site(path, body):
        visits.append(path)
        if path.startswith("/open/to/"):
            return 302, path.removeprefix("/open/to")
        return 200, json.dumps(HOT | {"description": "fetched"})

    sim.cloud.sites["allowed.test"] = sim.cloud.sites["other.test"] = site
    for url in ("http://allowed.test/open/a.yaml", "http://allowed.test/open/to/open/b.yaml"):
        assert (
            sim_service.heat("POST", "/validate", {"template_url": url})["Description"] == "fetched"
        )
    for url in (
        "other.test/open/a",
        "allowed.test/opened",
        "allowed.test/open/../a",
        "allowed.test/open/to/a",
    ):
        sim_service.heat("POST", "/validate", {"template_url": f"http://{url}"}, 403)
    assert all(path.startswith("/open/") for path in visits)
    polling = {
        "type": "NODE_STATUS_POLL_URL",
        "options": {"poll_url": "http://other.test/{nodename}"},
    }
    spec = {"type": "senlin.policy.health", "version": "1.1", "properties": health(modes=[polling])}
    sim_service.senlin("POST", "/policies", {"policy": {"name": "p", "spec": spec}}, 403)

    sim.apply(NETWORK, name="base")
    visits.clear()
    policy = {"type": "senlin.policy.health-1.1", "properties": spec["properties"]}
    template = {
        "profile": resource("OS::Senlin::Profile", type="os.nova.server-1.0", properties=SERVER),
        "cluster": resource("OS::Senlin::Cluster", profile=ref("profile"), desired_capacity=1),
        "policy": resource("OS::Senlin::Policy", **policy, bindings=[{"cluster": ref("cluster")}]),
    }
    sim_service.wait(sim_service.create(template))
    sim.sleep(400)
    assert (visits, sim.census()["servers"]) == ([], 1)
