"""Every later release opens the states of earlier ones, whole, and finishes their work."""

import json
import shutil
from pathlib import Path

import pytest
from released import clouds
from support.clusters import Fleet
from support.leases import HOSTS
from support.services import Service

from stoker.store.schema import REVISION

RELEASED = Path(__file__).parents[1] / "released"


def test_there_is_a_state_of_todays_format():
    assert (RELEASED / REVISION / "state.db").exists(), "see tests/released/record.py"


@pytest.mark.parametrize("revision", ["0003", "0004", "0005"])
def test_a_state_of_each_format_opens_whole_and_is_finished(sim, revision):
    for name in ("state.db", "state.db.key"):
        shutil.copy(RELEASED / revision / name, sim.folder)
    (sim.folder / "state.db.key").chmod(0o600)
    clouds.restore(sim, json.loads((RELEASED / revision / "cloud.json").read_text()))
    before = {each["id"] for each in (*sim.all("servers"), *sim.all("subnets"))}

    def statuses():
        return {each["name"]: each["status"] for each in sim.stack("list", "--json").json()}

    def pools():
        listed = sim.call("os-aggregates", "GET", by="admin")["aggregates"]
        return sorted(sorted(each["hosts"]) for each in listed)

    assert statuses() == {
        **dict.fromkeys(("base", "done"), "CREATE_COMPLETE"),
        **dict.fromkeys(("coming", "served"), "CREATE_IN_PROGRESS"),
        "going": "DELETE_IN_PROGRESS",
    }
    fleet = Fleet(sim, on_own_network=False)
    assert fleet.show()["status"] == "CREATING"
    assert (
        sim.run(sim.words("show", ["short", "--json"], sort="lease")).json()["status"] == "STARTING"
    )

    with Service(sim) as service, sim.running(sim.worker_words()):
        sim.until(lambda: set(statuses().values()) == {"CREATE_COMPLETE"})
        fleet.await_health(2)
        assert [each["name"] for each in service.senlin("GET", "/profiles")] == ["profile"]
        assert pools() == [HOSTS[:2], HOSTS[2:]]
        sim.until(lambda: pools() == [HOSTS])

    assert sim.census() == {"networks": 2, "subnets": 2, "routers": 2} | {
        "servers": 2,
        "ports": 3,
        "volumes": 1,
    }
    kept = {each["id"] for each in (*sim.all("servers"), *sim.all("subnets"))}
    assert kept < before, "what had landed unanswered is adopted, not made again"
    assert sim.show("done")["outputs"]["made"] == sim.all("volumes")[0]["metadata"]["made"]
    fleet.do("delete")
    for name in statuses():
        sim.delete(name=name)
    assert sim.census() == {}


def test_the_ports_and_volumes_of_a_server_in_format_0003_keep_their_paths_and_terms(sim):
    """It has a given port and two of its own, and three volumes that differ only in their terms."""
    folder = RELEASED / "0003" / "server"
    shutil.copy(folder / "state.db", sim.folder)
    clouds.restore(sim, json.loads((folder / "cloud.json").read_text()))
    sim.assert_settled(folder / "template.yaml")
    sim.delete()
    assert sim.census() == {"volumes": 1}
    assert sim.all("volumes")[0]["name"].endswith("-volume-1")


def test_a_stack_of_format_0003_is_recovered_from_its_markers(sim):
    folder = RELEASED / "0003" / "server"
    clouds.restore(sim, json.loads((folder / "cloud.json").read_text()))
    sim.stack("recover", *sim.apply_arguments(folder / "template.yaml")).expect(0)
    sim.assert_settled(folder / "template.yaml")
    sim.delete()
    assert sim.census() == {"volumes": 1}
