"""Whose credentials the service accepts, and which of them it keeps for later work."""

import json
from contextlib import closing

import pytest
from support.lab_world import LabWorld
from support.parts import attr, ref, resource, volume
from support.services import HOT, Service

SCALING = HOT | {
    "resources": {
        "group": resource("OS::Heat::AutoScalingGroup", min_size=1, max_size=9, resource=volume()),
        "grow": resource(
            "OS::Heat::ScalingPolicy",
            auto_scaling_group_id=ref("group"),
            adjustment_type="change_in_capacity",
            scaling_adjustment=1,
        ),
    },
    "outputs": {"alarm": {"value": attr("grow", "alarm_url")}},
}


def scaling(service):
    url = service.create(SCALING)
    service.wait(url)
    return url, service.outputs(url)["alarm"]


def await_size(service, url, size):
    service.world.until(lambda: len(service.world.all("volumes")) == size)
    service.world.until(lambda: service.stack(url)["stack_status"].endswith("_COMPLETE"))


def test_an_alarm_signals_with_a_token_from_an_impersonating_trust(service, world):
    url, _ = scaling(service)
    service.heat("POST", f"{url}/resources/grow/signal", token=world.trust_token())
    await_size(service, url, 2)


def test_a_signal_with_a_restricted_credential_does_not_end_the_autoscaling(sim):
    sim.cloud.keystone.token_life = 100
    with Service(sim) as service:
        url, alarm = scaling(service)
        service.heat("POST", f"{url}/resources/grow/signal", token=sim.credential_token())
        await_size(service, url, 2)
        sim.sleep(200)
        service._tokens.clear()
        service.send("POST", alarm, by=None).expect(200)
        await_size(service, url, 3)


@pytest.mark.lab
@pytest.mark.thorough
def test_nor_does_it_once_that_credential_is_deleted(tmp_path):
    with closing(LabWorld(tmp_path)) as lab, Service(lab) as service:
        url, alarm = scaling(service)
        token = lab.credential_token(name="restricted")
        service.heat("POST", f"{url}/resources/grow/signal", token=token)
        await_size(service, url, 2)
        path = f"/users/{lab.user_id()}/application_credentials"
        (made,) = lab.api("keystone", "GET", f"{path}?name=restricted")["application_credentials"]
        lab.api("keystone", "DELETE", f"{path}/{made['id']}")
        service.send("POST", alarm, by=None).expect(200)
        await_size(service, url, 3)


@pytest.mark.thorough
def test_an_alarms_scale_out_during_a_plan_is_not_overwritten(service, world):
    _, alarm = scaling(service)
    world.fault("delay", service="glance", seconds=15, times=1)  # The plan looks the image up.
    more = SCALING["resources"] | {"boot": volume(image="cirros")}
    file = world.template(more, outputs=SCALING["outputs"])
    options = ["--yes", "--take-over", "--signal-url", service.url]
    slow = world.start(world.words("apply", ["web", "-t", file, *options]))
    world.until(lambda: world.fired() == [1])
    service.send("POST", alarm, by=None).expect(200)
    world.until(lambda: len(world.all("volumes")) == 2)
    members = {each["id"] for each in world.all("volumes")}
    slow.wait().expect(0)
    assert {each["id"] for each in world.all("volumes")} == {*members, world.ids()["boot"]}


@pytest.mark.lab
def test_the_service_finds_endpoints_under_the_old_name_of_an_interface(tmp_path):
    with closing(LabWorld(tmp_path)) as lab:
        settings = json.loads((file := tmp_path / "clouds.yaml").read_text())
        settings["clouds"][lab.admin_cloud]["interface"] = "internalURL"
        file.write_text(json.dumps(settings))
        with Service(lab) as service:
            service.wait(url := service.create({"data": volume()}))
            service.delete(url)
        assert lab.holds() == {}


@pytest.mark.hosts  # Keystone is busy for everyone.
@pytest.mark.thorough
def test_a_keystone_that_is_too_busy_rejects_no_token_and_kills_no_trust(world):
    with (service := Service(world)):
        url, alarm = scaling(service)
    world.colleague("bob")
    with service:  # The trust has to log in again.
        world.fault("reject", service="keystone", status=429, project=None)
        assert service.send("GET", url, by="bob").status == 503
        assert service.send("POST", alarm, by=None).status == 503
        world.heal()
        service.send("POST", alarm, by=None).expect(200)
        await_size(service, url, 2)
        service.delete(url)
