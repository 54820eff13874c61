"""What is the same whether a command or the API asks for it."""

import pytest
from support.parts import hinted, network, port, server_with_volume, volume
from support.services import Service, as_template

FAILING = {"failing": volume(metadata={"lab_fail_create": 99})}


class Commands:
    def __init__(self, world):
        self.world = world

    def apply(self, resources, *, rollback=False):
        """It gives whether the request was taken on."""
        more = ["--yes", *["--rollback"] * rollback]
        return self.world.stack("apply", *self.world.apply_arguments(resources, *more)).code != 2

    def delete(self):
        return self.world.stack("delete", "web", "--yes").code != 2

    def has_drifted(self):
        return self.world.stack("check", "web").code == 4


class Api:
    def __init__(self, service):
        self.service, self.world, self.url = service, service.world, None

    def _ask(self, method, tail="", body=None):
        answer = self.service.send(method, self.url + tail, body)
        assert answer.status < 500, answer.text
        self.world.until(lambda: not self.status().endswith("_IN_PROGRESS"))
        return answer.status < 400

    def status(self):
        return self.service.stack(self.url)["stack_status"]

    def apply(self, resources, *, rollback=False):
        body = {"template": as_template(resources), "disable_rollback": not rollback}
        if self.url:
            return self._ask("PUT", body=body)
        self.url = self.service.create(**body)
        return self._ask("GET")

    def delete(self):
        return self._ask("DELETE")

    def has_drifted(self):
        self._ask("POST", "/actions", {"check": None})
        return self.status() == "CHECK_FAILED"


@pytest.fixture(params=["commands", "api"])
def front(request, sim):
    if request.param == "commands":
        yield Commands(sim)
    else:
        with Service(sim) as service:
            yield Api(service)


def test_a_stack_is_created_repaired_and_deleted(front, sim):
    front.apply(template := server_with_volume())
    held, ids = sim.holds(), sim.ids()
    assert not front.has_drifted()
    sim.destroy("servers", ids["server"])
    assert front.has_drifted()
    front.apply(template)
    assert (sim.holds(), sim.ids()["volume"], front.has_drifted()) == (held, ids["volume"], False)
    assert front.delete() and sim.holds() == {}


def test_an_addition_is_drift_that_an_apply_leaves(front, sim):
    front.apply(template := {"data": volume()})
    sim.set_metadata("volumes", sim.ids()["data"], added="by hand")
    front.apply(template)
    assert front.has_drifted() and "added" in sim.all("volumes")[0]["metadata"]


def test_a_rename_keeps_the_object(front, sim):
    front.apply({"old": volume()})
    own = sim.ids()["old"]
    front.apply({"new": hinted(volume(), moved_from="old")})
    assert sim.ids() == {"new": own}


def test_protection_refuses_a_removal_and_a_delete(front, sim):
    front.apply({"data": hinted(volume(), protect=True)})
    assert (front.apply(network()), front.delete(), sim.holds()) == (False, False, {"volumes": 1})


def test_a_rollback_keeps_what_the_last_template_had(front, sim):
    front.apply({"data": volume()})
    ids = sim.ids()
    front.apply(network() | {"data": volume()} | FAILING, rollback=True)
    assert (sim.show()["status"], sim.ids()) == ("ROLLBACK_COMPLETE", ids)
    assert sim.holds() == {"volumes": 1}


def test_a_strangers_server_blocks_the_delete_and_stays(front, sim):
    front.apply(network() | {"port": port()})
    stranger = sim.boot(uuid=sim.ids()["network"])
    front.delete()
    assert sim.get("servers", stranger) and sim.show()["blockers"][0]["id"] == stranger


def test_each_change_is_in_the_history(front, sim):
    front.apply({"data": volume()})
    front.apply({"data": volume(size=2)})
    statuses = [each["status"] for each in sim.stack("history", "web", "--json").json()]
    assert statuses == ["CREATE_COMPLETE", "UPDATE_COMPLETE"]
