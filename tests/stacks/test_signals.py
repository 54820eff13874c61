"""Wait conditions, deployments and scaling policies. The tests play the servers and the alarms."""

import json

import pytest
import yaml
from support.parts import attr, network, ref, resource, server, volume
from support.signals import URL, send, told_url

from stoker.base.errors import BadInput
from stoker.engine.run.context import Context
from stoker.stacks.signals import NoSuchAddress, NotNow, Target, deployed_to
from stoker.store.store import Store


def waiting(sim, count=2, timeout=100):
    resources = network() | {
        "handle": resource("OS::Heat::WaitConditionHandle"),
        "server": server(user_data=attr("handle", "curl_cli")),
        "wait": resource(
            "OS::Heat::WaitCondition", handle=ref("handle"), count=count, timeout=timeout
        ),
        "after": volume(depends_on="wait"),
    }
    return sim.template(resources, outputs={"data": {"value": attr("wait", "data")}})


def test_apply_needs_an_address_or_leave_to_skip(world):
    refusal = world.apply(waiting(world), code=2).err
    assert "handle, wait" in refusal and "--signal-url" in refusal and "--skip-signals" in refusal
    assert world.writes() == []
    assert world.apply(waiting(world), "--skip-signals", "--json").json()["outputs"] == {
        "data": "{}"
    }
    world.assert_settled(waiting(world), "--skip-signals")
    world.delete()
    assert world.holds() == {}


def test_a_wait_condition_holds_back_what_follows_until_enough_signals_have_come(sim):
    for at, body in ((20, {"id": "a", "data": 1}), (30, {"id": "a", "data": 2}), (40, None)):
        sim.later(at, lambda body=body: send(sim, told_url(sim, "handle"), body))
    started = sim.now()
    ran = sim.apply(waiting(sim), *URL, "--json")
    assert json.loads(ran.json()["outputs"]["data"]) == {"a": 2, "2": None}
    assert (
        next(e["at"] for e in sim.log() if e["method"] == "POST" and e["path"].endswith("/volumes"))
        > started + 40
    )
    assert (
        told_url(sim, "handle").rpartition("/")[2] not in ran.err + sim.stack("events", "web").out
    )
    sim.assert_settled(waiting(sim), *URL)


def test_a_failure_or_a_time_out_fails_it_and_another_apply_waits_again(sim):
    assert "timed out after 100 s: 0 of 1" in sim.apply(waiting(sim, 1), *URL, code=1).out
    url = told_url(sim, "handle")
    sim.later(
        5, lambda: send(sim, url, {"Status": "FAILURE", "Reason": "disk full", "UniqueId": "x"})
    )
    assert "disk full" in sim.apply(waiting(sim, 1), *URL, code=1).out
    assert "volumes" not in sim.census()
    sim.later(5, lambda: send(sim, url, {}))
    sim.apply(waiting(sim, 1), *URL)
    assert sim.census()["volumes"] == 1


def test_a_signal_that_comes_while_nothing_runs_is_not_lost(sim):
    started = sim.now()
    sim.kill(
        lambda: sim.now() > started + 20,
        sim.words("apply", sim.apply_arguments(waiting(sim, 1), *URL)),
    )
    send(sim, told_url(sim, "handle"), {"data": "early"})
    sim.sleep(500)
    assert "early" in sim.apply(waiting(sim, 1), *URL, "--json").json()["outputs"]["data"]


def test_an_address_is_good_for_one_resource_and_one_form_of_signal(sim):
    sim.apply(waiting(sim, timeout=10), *URL, code=1)
    url = told_url(sim, "handle")
    for wrong in (
        url[:-1] + ("0" if url[-1] != "0" else "1"),
        url.replace("/handle/", "/wait/"),
        url[:-8],
    ):
        with pytest.raises(NoSuchAddress):
            send(sim, wrong, {})
    for body in ([], {"status": "FINE"}, {"other": 1}):
        with pytest.raises(BadInput, match="a signal"):
            send(sim, url, body)
    sim.delete()
    with pytest.raises(NoSuchAddress):
        send(sim, url, {})


def deploying(sim, greeting="hello", actions=("CREATE", "UPDATE", "DELETE")):
    resources = network() | {
        "server": server(user_data_format="SOFTWARE_CONFIG") | {"metadata": {"role": "web"}},
        "config": resource(
            "OS::Heat::StructuredConfig",
            group="script",
            config={"say": {"get_input": "greeting"}},
            outputs=[{"name": "result"}],
        ),
        "run": resource(
            "OS::Heat::StructuredDeployment",
            server=ref("server"),
            config=ref("config"),
            input_values={"greeting": greeting},
            actions=list(actions),
        ),
    }
    return sim.template(resources, outputs={"result": {"value": attr("run", "result")}})


class Agent:
    """Polls as `os-collect-config` does, and runs each config once."""

    def __init__(self, sim):
        self.sim, self.ran, self.code, self._ids = sim, [], 0, set()
        sim.later(1, self._poll)

    def _poll(self):
        self.sim.later(1, self._poll)
        if [each["status"] for each in self.sim.all("servers")] != ["ACTIVE"] or self.code is None:
            return
        with Store(str(self.sim.state)) as store:
            target = Target.at(store, told_url(self.sim, "server"))
            self.metadata = target.metadata()
            offered = deployed_to(store, self.sim.project_id, target.entry.cloud_id)
        for config in offered:
            if config["id"] not in self._ids:
                self._ids.add(config["id"])
                inputs = {each["name"]: each["value"] for each in config["inputs"]}
                self.ran.append((inputs["deploy_action"], config["config"]["say"]))
                said = {"result": config["config"]["say"].upper(), "deploy_status_code": self.code}
                send(self.sim, inputs["deploy_signal_id"], said)


def deploying_by_id(sim, name="deploys.yaml"):
    ends = {key: {"get_param": key} for key in ("server", "config")}
    run = resource("OS::Heat::StructuredDeployment", **ends, input_values={"greeting": "hello"})
    parameters = {key: {"type": "string"} for key in ends}
    return sim.template({"run": run}, name, parameters=parameters)


def without_deployment(sim):
    resources = yaml.safe_load(deploying(sim).read_text())["resources"]
    return {name: each for name, each in resources.items() if name != "run"}


def test_a_deployment_runs_before_its_server_is_suspended_and_after_it_is_resumed(sim):
    agent = Agent(sim)
    sim.apply(template := deploying(sim, actions=("CREATE", "SUSPEND", "RESUME")), *URL)
    sim.kill_at("POST", "/action$", "suspend", "web")
    for command in ("suspend", "resume", "suspend", "resume"):
        sim.stack(command, "web").expect(0)
    assert [action for action, _ in agent.ran] == ["CREATE", *["SUSPEND", "RESUME"] * 2]
    assert sim.plan(template, *URL) == {}


def test_a_failed_suspend_action_fails_the_command_and_the_stack_can_be_resumed(sim):
    agent = Agent(sim)
    sim.apply(template := deploying(sim, actions=("CREATE", "SUSPEND")), *URL)
    agent.code = 3
    assert "it exited with 3" in sim.stack("suspend", "web").expect(1).out
    sim.stack("resume", "web").expect(0)
    assert [each["status"] for each in sim.all("servers")] == ["ACTIVE"]
    assert sim.plan(template, *URL) == {}


def test_a_deployment_takes_another_stacks_config_and_reaches_its_server(sim):
    agent = Agent(sim)
    sim.apply(without_deployment(sim), *URL)
    ends, template = {key: sim.ids()[key] for key in ("server", "config")}, deploying_by_id(sim)
    wrong = ends | {"config": ends["server"]}
    assert "no software config" in sim.apply(template, *URL, name="app", code=2, **wrong).err
    sim.apply(template, *URL, name="app", **ends)
    assert agent.ran == [("CREATE", "hello")]
    rest = without_deployment(sim)
    sim.apply({name: each for name, each in rest.items() if name != "config"}, *URL)
    assert sim.plan(template, *URL, name="app", **ends) == {}, "it has a copy of the config"


def test_a_nested_template_deploys_its_parents_config(sim):
    agent, nested = Agent(sim), deploying_by_id(sim).name
    inner = resource(nested, server=ref("server"), config=ref("config"))
    sim.apply(template := without_deployment(sim) | {"inner": inner}, *URL)
    assert agent.ran == [("CREATE", "hello")]
    sim.assert_settled(template, *URL)


def test_a_deployment_runs_once_for_each_change_and_once_before_its_server_goes(sim):
    agent = Agent(sim)
    for greeting in ("hello", "hello", "again"):
        assert sim.apply(deploying(sim, greeting), *URL, "--json").json()["outputs"] == {
            "result": greeting.upper()
        }
    sim.delete()
    assert agent.ran == [("CREATE", "hello"), ("UPDATE", "again"), ("DELETE", "again")]
    assert (agent.metadata["role"], sim.census()) == ("web", {})


def test_a_failed_deployment_is_tried_again_and_only_its_own_actions_run(sim):
    agent = Agent(sim)
    agent.code = 3
    assert "it exited with 3" in sim.apply(deploying(sim, actions=["CREATE"]), *URL, code=1).out
    agent.code = 0
    for greeting in ("hello", "again"):
        sim.apply(deploying(sim, greeting, actions=["CREATE"]), *URL)
    sim.delete()
    assert agent.ran == [("CREATE", "hello")] * 2


@pytest.mark.parametrize("trouble", ["silent", "failing", "gone", "skipped"])
def test_no_deployment_forbids_a_delete(sim, trouble):
    agent = Agent(sim)
    sim.apply(deploying(sim), *URL)
    agent.code = 1 if trouble == "failing" else None
    if trouble == "gone":
        sim.destroy("servers", sim.ids()["server"])
    started = sim.now()
    sim.delete("--timeout", "1h", *["--skip-signals"] * (trouble == "skipped"))
    assert (sim.census(), sim.now() - started > 60) == ({}, trouble == "silent")


def test_a_scaling_policy_resizes_its_group_and_an_apply_keeps_that(sim):
    def policy(amount, sort, **more):
        return resource(
            "OS::Heat::ScalingPolicy",
            auto_scaling_group_id=ref("all"),
            scaling_adjustment=amount,
            adjustment_type=sort,
            **more,
        )

    resources = {
        "all": resource(
            "OS::Heat::AutoScalingGroup",
            resource=volume(),
            min_size=1,
            max_size=5,
            desired_capacity=2,
        ),
        "up": policy(2, "change_in_capacity", cooldown=60),
        "down": policy(-10, "percent_change_in_capacity"),
    }
    path = sim.template(
        resources, outputs={name: {"value": attr(name, "alarm_url")} for name in ("up", "down")}
    )
    urls = sim.apply(path, *URL, "--json", "--show-secrets").json()["outputs"]

    async def signal(name, body):
        async with sim.simulation.connect(sim.project) as cloud:
            with Store(str(sim.state)) as store:
                await Target.at(store, urls[name]).scale(
                    Context(store, cloud, sim.now() + 600), body
                )

    def size_after(name, body=None):
        sim.simulation.loop.run_until_complete(signal(name, body))
        with sim.worker():
            sim.sleep(20)
        return sim.census()["volumes"]

    assert (size_after("up", {"current": "ok"}), size_after("up")) == (2, 4)
    with pytest.raises(NotNow, match="cooling down"):
        size_after("down")
    sim.assert_settled(path, *URL)
    sim.sleep(60)
    assert (size_after("down"), size_after("up")) == (3, 5)
