"""Senlin's API."""

import pytest
from support.api_bodies import SERVER, create
from support.clusters import BALANCING, NETWORK, health
from support.services import HOT


@pytest.fixture
def api(sim_service):
    sim_service.world.apply(NETWORK, name="base")
    sim_service.profile = sim_service.spec("profile", "os.nova.server", **SERVER)
    return sim_service


def act(api, cluster="web", **body):
    return api.order("POST", f"/clusters/{cluster}/actions", body)


def servers(api):
    return {each["id"]: each for each in api.world.all("servers")}


def nodes(api, query=""):
    return {each["name"]: each for each in api.senlin("GET", f"/nodes{query}")}


def test_a_cluster_scales_heals_and_goes(api, sim):
    key = create(api, max_size=4)
    act(api, scale_out={"count": "1"})
    act(
        api, key[:8], resize={"adjustment_type": "CHANGE_IN_CAPACITY", "number": 5, "strict": False}
    )
    assert len(servers(api)) == 4
    api.senlin("POST", "/clusters/web/actions", {"scale_out": {}}, 400)
    policy = api.spec("policy", "senlin.policy.health", **health())
    act(api, policy_attach={"policy_id": policy})
    sim.destroy("servers", lost := next(iter(servers(api))))
    sim.sleep(40)
    assert {node["physical_id"] for node in nodes(api).values()} == servers(api).keys() - {lost}
    assert len(servers(api)) == 4
    assert "NODE" in {each["otype"] for each in api.senlin("GET", f"/events?cluster_id={key}")}
    api.senlin("DELETE", f"/profiles/{api.profile}", status=409)
    api.senlin("DELETE", f"/policies/{policy}", status=409)
    api.order("DELETE", "/clusters/web")
    api.senlin("GET", f"/clusters/{key}", status=404)
    api.senlin("DELETE", f"/profiles/{api.profile}", status=204)
    assert not servers(api) and sim.census()["ports"] == 1


def test_nodes_move_between_clusters_with_their_servers(api, sim):
    create(api, desired_capacity=1, min_size=1, max_size=2)
    lone = [
        api.order("POST", "/nodes", {"node": {"name": name, "profile_id": api.profile}})["id"]
        for name in ("a", "b")
    ]
    before = servers(api).keys()
    assert [each["name"] for each in api.senlin("GET", "/clusters")] == ["web"]
    api.senlin("POST", "/clusters/web/actions", {"add_nodes": {"nodes": lone}}, 400)
    assert list(nodes(api, "?cluster_id=web")) == ["web-1"]
    act(api, add_nodes={"nodes": ["a"]})
    act(api, replace_nodes={"nodes": {"web-1": "b"}})
    act(api, del_nodes={"nodes": ["a"]})
    shown = api.senlin("GET", "/clusters/web")
    assert (shown["nodes"], shown["desired_capacity"], shown["max_size"]) == (lone[1:], 1, 2)
    sim.sleep(10)
    assert servers(api).keys() == before
    assert {node["profile_id"] for node in nodes(api).values()} == {api.profile}
    api.order("DELETE", "/clusters/web")
    assert {node["physical_id"] for node in nodes(api).values()} == servers(api).keys()
    for name in ("a", "web-1"):
        api.order("DELETE", f"/nodes/{name}")
    assert not servers(api) and sim.census()["ports"] == 1


def test_a_new_profile_reaches_the_nodes_unless_it_is_for_new_ones_only(api, sim):
    create(api, desired_capacity=1)
    larger = api.spec("profile", "os.nova.server", "larger", **SERVER | {"flavor": "m1.small"})
    api.order("PATCH", "/clusters/web", {"cluster": {"profile_id": larger, "profile_only": True}})
    act(api, scale_out=None)
    assert [node["profile_id"] for node in nodes(api).values()] == [api.profile, larger]
    assert sorted(map(sim.flavor_of, servers(api))) == ["m1.small", "m1.tiny"]
    api.order("PATCH", "/clusters/web", {"cluster": {"profile_id": larger, "name": "shop"}})
    assert set(map(sim.flavor_of, servers(api))) == {"m1.small"}
    assert api.senlin("GET", "/clusters/shop/attrs/profile_name")[0]["value"] == "larger"
    stacks = api.spec("profile", "os.heat.stack", "stacks", template=HOT)
    api.senlin("PATCH", "/clusters/shop", {"cluster": {"profile_id": stacks}}, 400)


def test_a_disabled_policy_does_nothing(api):
    create(api)
    terms = {"event": "CLUSTER_SCALE_OUT", "adjustment": {"number": 3, "cooldown": 600}}
    policy = api.spec("policy", "senlin.policy.scaling", **terms)
    act(api, policy_attach={"policy_id": policy, "enabled": False})
    act(api, scale_out={"count": None})
    act(api, policy_update={"policy_id": policy, "enabled": True})
    act(api, scale_out={})
    assert len(servers(api)) == 6
    api.senlin("POST", "/clusters/web/actions", {"scale_out": {}}, 409)
    act(api, policy_detach={"policy_id": policy})
    assert api.senlin("GET", "/clusters/web/policies") == []


def test_a_webhook_needs_its_signature_and_acts_as_its_maker(api, sim):
    create(api, desired_capacity=0)
    body = {"name": "up", "type": "webhook", "cluster_id": "web", "action": "CLUSTER_SCALE_OUT"}
    sim.colleague("bob")
    made = api.senlin(
        "POST", "/receivers", {"receiver": body | {"params": {"count": 2}}}, 201, by="bob"
    )
    url = made["channel"]["alarm_url"]
    for wrong in (url.partition("&")[0], url[:-1] + "x"):
        api.send("POST", wrong, by=None).expect(404)
    api.order("POST", url, by=None)
    api.order("POST", url, {"count": 1}, by=None)
    assert len(servers(api)) == 3
    act(api, check={})
    sim.dismiss("bob")
    sim.sleep(15)
    assert "needs credentials" in api.send("POST", url, by=None).text
    assert api.senlin("GET", "/clusters/web")["status"] == "ACTIVE"


@pytest.mark.thorough
def test_a_delete_by_command_takes_the_receivers_and_ends_the_actions(world, service):
    world.apply(NETWORK, name="base")
    service.profile = service.spec("profile", "os.nova.server", **SERVER)
    create(service, desired_capacity=1)
    body = {"name": "up", "type": "webhook", "cluster_id": "web", "action": "CLUSTER_SCALE_OUT"}
    url = service.senlin("POST", "/receivers", {"receiver": body}, 201)["channel"]["alarm_url"]
    policy = service.spec("policy", "senlin.policy.deletion", grace_period=3600)
    act(service, policy_attach={"policy_id": policy})
    service.senlin("POST", "/clusters/web/actions", {"scale_in": {}}, 202)

    assert "receivers/up" in world.cluster("delete", "web", "--yes").expect(0).err

    assert service.senlin("GET", "/receivers") == []
    service.send("POST", url, by=None).expect(404)
    statuses = {each["action"]: each["status"] for each in service.senlin("GET", "/actions")}
    assert statuses.pop("CLUSTER_SCALE_IN") == "CANCELLED"
    assert set(statuses.values()) == {"SUCCEEDED"}
    assert not world.all("servers")


def test_someone_who_only_scales_a_cluster_does_not_take_its_healing_with_them(api, sim):
    create(api, desired_capacity=0)
    sim.colleague("bob")
    body = {"name": "up", "type": "webhook", "cluster_id": "web", "action": "CLUSTER_SCALE_OUT"}
    made = api.senlin("POST", "/receivers", {"receiver": body}, 201, by="bob")
    api.order("POST", "/clusters/web/actions", {"scale_out": {}}, by="bob")
    api.order("POST", made["channel"]["alarm_url"], by=None)
    sim.dismiss("bob")
    sim.destroy("servers", next(iter(servers(api))))
    sim.sleep(60)
    assert len(servers(api)) == 2


def test_a_server_is_adopted_rebooted_and_deleted(api, sim):
    own = sim.boot(uuid=sim.ids("base")["net"])
    node = api.senlin("POST", "/nodes/adopt", {"identity": own, "type": "os.nova.server-1.0"})
    sim.sleep(10)
    api.senlin("POST", "/nodes/adopt", {"identity": own, "type": "os.nova.server-1.0"}, 400)
    start = len(sim.log())
    api.order("POST", f"/nodes/{node['id']}/ops", {"reboot": {"type": "HARD"}})
    assert sim.writes(start) == [("POST", f"/v2.1/servers/{own}/action")]
    assert api.senlin("GET", f"/nodes/{node['id']}?show_details=True")["details"]["id"] == own
    api.order("DELETE", f"/nodes/{node['id']}")
    assert not servers(api)


def test_an_action_fails_with_its_cause(api, sim):
    sim.fault(
        "reject",
        service="nova",
        method="POST",
        path="/servers$",
        status=403,
        times=1000,
        reply='{"forbidden": {"code": 403, "message": "Quota exceeded for cores"}}',
    )
    body = {"name": "web", "profile_id": api.profile, "desired_capacity": 1}
    api.order("POST", "/clusters", {"cluster": body}, "FAILED")
    assert "Quota exceeded" in api.senlin("GET", "/actions")[0]["status_reason"]


@pytest.mark.parametrize(
    ("asked", "status", "given"),
    [(None, 200, "1.0"), ("latest", 200, "1.14"), ("1.7", 200, "1.7"), ("1.15", 406, None)],
)
def test_microversions(sim_service, asked, status, given):
    headers = asked and {"OpenStack-API-Version": f"clustering {asked}"}
    answer = sim_service.send("GET", "/clustering/v1/clusters", headers=headers)
    told = answer.headers.get("OpenStack-API-Version")
    assert (answer.status, told) == (status, given and f"clustering {given}")


def test_a_name_may_be_odd_or_taken(api):
    keys = [create(api, name, desired_capacity=1) for name in ("web", "web", "ünï/cöde 1")]
    assert [each["name"] for each in api.senlin("GET", "/clusters?sort=name")][:2] == ["web"] * 2
    api.senlin("DELETE", "/clusters/web", status=409)
    for key in keys:
        api.order("DELETE", f"/clusters/{key}")
    assert not servers(api)


def test_a_cluster_whose_author_is_gone_heals_again_after_a_members_write(api, sim):
    sim.colleague("bob")
    body = {"name": "web", "profile_id": api.profile, "desired_capacity": 1}
    api.order("POST", "/clusters", {"cluster": body}, by="bob")
    sim.dismiss("bob")
    sim.destroy("servers", *servers(api))
    sim.sleep(130)
    assert "needs credentials" in api.senlin("GET", "/clusters/web")["status_reason"]
    assert not servers(api)
    act(api, check={})
    assert len(servers(api)) == 1


def slow_scale_out(api):
    api.world.fault(
        "reject", service="nova", method="POST", path="/servers$", status=503, times=999
    )
    return api.senlin("POST", "/clusters/web/actions", {"scale_out": {"count": 2}}, 202)


def test_a_cancelled_scale_out_leaves_the_old_nodes_and_nothing_else(api, sim):
    create(api)
    before, action = (servers(api).keys(), sim.holds()), slow_scale_out(api)
    sim.sleep(5)
    api.senlin("PATCH", f"/actions/{action}", {"action": {"status": "READY"}}, 400)
    api.senlin("PATCH", f"/actions/{action}", {"action": {"status": "CANCELLED"}}, 202)
    sim.heal()
    sim.until(lambda: api.senlin("GET", "/clusters/web")["status"] == "ACTIVE")
    assert (servers(api).keys(), sim.holds()) == before
    assert api.senlin("GET", f"/actions/{action}")["status"] == "CANCELLED"
    api.senlin("PATCH", f"/actions/{action}", {"action": {"status": "CANCELLED"}}, 409)


def test_an_action_fails_at_its_clusters_timeout(api, sim):
    create(api, timeout=20)
    action = slow_scale_out(api)
    sim.sleep(25)
    assert "timed out" in api.senlin("GET", f"/actions/{action}")["status_reason"]


def test_a_disabled_balancer_stays_and_gets_no_new_member(api, sim):
    create(api)
    policy = api.spec("policy", "senlin.policy.loadbalance", **BALANCING)
    act(api, policy_attach={"policy_id": policy})
    (pool,) = (each["id"] for each in sim.all("pools"))
    act(api, policy_update={"policy_id": policy, "enabled": False})
    act(api, scale_out={"count": 1})
    assert len(sim.members(pool)) == 2
    act(api, policy_update={"policy_id": policy, "enabled": True})
    assert len(sim.members(pool)) == 3
    act(api, policy_update={"policy_id": policy, "enabled": False})
    act(api, policy_detach={"policy_id": policy})
    assert sim.all("loadbalancers") == []
