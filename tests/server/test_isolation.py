"""No tenant's request or stack takes the service down for the others."""

import json
import os
import resource as limits
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from support.parts import attr, resource, volume
from support.real_service import RealService
from support.services import HOT

from stoker.store.store import Store


def value(content):
    return resource("OS::Heat::Value", value=content)


def group(count, member):
    return {"all": resource("OS::Heat::ResourceGroup", count=count, resource_def=member)}


def large(megabytes, letter="y"):
    return {"str_replace": {"template": "x" * 1000, "params": {"x": letter * megabytes * 1000}}}


def test_a_stack_has_a_budget_of_bytes_in_the_commands_too(sim):
    said = sim.apply(group(200, value(large(30))), code=2).err
    assert "all/2" in said and "the stack's values to more than 64 MB" in said
    outputs = {f"o{n}": {"value": large(30)} for n in range(3)}
    assert "64 MB" in sim.stack("validate", "-t", sim.template({}, outputs=outputs)).expect(2).err


def test_a_stack_has_a_budget_of_time(sim, monkeypatch):
    monkeypatch.setattr("stoker.schema.limits.STACK_CPU_SECONDS", 0)
    calls = ({"yaql": {"expression": f"range({n}, 500).sum()"}} for n in range(50))
    said = sim.apply({"all": value(list(calls))}, code=2).err
    assert "brings the stack's computing to more than 0 s" in said


def test_checking_ends_after_a_hundred_mistakes(sim):
    said = sim.apply({f"v{n}": value({"get_resource": f"w{n}"}) for n in range(400)}, code=2).err
    assert "more than 100 things are wrong" in said and said.count("there is no resource") == 100


def test_a_clusters_nodes_share_the_limit_on_resources(sim_service):
    template = HOT | {"resources": group(99, value(1))}
    profile = sim_service.spec("profile", "os.heat.stack", template=template)
    body = {"cluster": {"name": "big", "profile_id": profile, "desired_capacity": 501}}
    assert "50000 resources" in str(sim_service.senlin("POST", "/clusters", body, 400))


def test_any_number_of_locks_takes_one_file_descriptor(tmp_path):
    with Store(str(tmp_path / "state.db")) as store, Store(str(tmp_path / "state.db")) as other:
        store.locks.take("first")
        before = len(list(Path("/proc/self/fd").iterdir()))
        names = [f"cluster-{n}" for n in range(50)]
        assert all(map(store.locks.take, names)) and other.locks.taken(names) == set(names)
        assert len(list(Path("/proc/self/fd").iterdir())) == before
        store.locks.close()
        assert other.locks.taken(names) == set() and other.locks.take(names[0])


@pytest.mark.exhaustive
class TestRealProcesses:
    @pytest.fixture
    def api(self, served):
        return RealService(served, processes={"megabytes": 256, "seconds": 3})

    def test_a_request_that_takes_too_much_memory_is_refused_alone(self, api):
        # Each is within the limit for one value, and together they are never stored.
        digests = {"digest": ["md5", {"list_join": ["", [large(30, c) for c in "abcdefghijkl"]]}]}
        body = {"template": HOT | {"resources": {"v": value(digests)}}}
        assert "256 MB of memory" in str(api.heat("POST", "/validate", body, 413))
        api.wait(api.create({"disk": volume()}, by="other"), by="other")

    def test_a_run_that_kills_its_process_fails_once(self, api, served):
        letter = attr("late", "value", 0)  # So that the plan cannot know how large it gets.
        texts = [
            {"str_replace": {"template": "x" * 30 + "y", "params": {"x": large(1, c), "y": letter}}}
            for c in "abcdefghijkl"
        ]
        url = api.create({"late": resource("OS::Heat::RandomString"), "v": value(texts)})
        assert "memory" in api.wait(url, "CREATE_FAILED")["stack_status_reason"]
        api.restart()
        api.wait(api.create({"disk": volume()}, name="next"))
        events = api.heat("GET", f"{url}/events?resource_name=web")["events"]
        assert [each["resource_status"] for each in events] == [
            "CREATE_IN_PROGRESS",
            "CREATE_FAILED",
        ]
        api.delete(url)

    def test_work_goes_on_when_a_child_is_killed_and_ends_with_the_parent(self, api, served):
        url = api.create({"disk": volume(metadata={"lab_slow_create": "2"})})
        served.until(lambda: served.census() == {"volumes": 1})
        for pid in api.workers():
            os.kill(pid, signal.SIGKILL)
        api.wait(url)
        assert served.census() == {"volumes": 1}
        children = api.workers()
        api.process.kill()
        served.until(lambda: not any(map(api.is_alive, children)))

    def test_a_write_that_waits_for_sqlite_holds_up_no_other_tenants_read(self, api, served):
        api.wait(api.create({}, by="other"), by="other")
        with closing(sqlite3.connect(served.state)) as database, ThreadPoolExecutor() as threads:
            database.execute("BEGIN IMMEDIATE")
            write = threads.submit(api.create, {})
            for _ in range(20):
                assert len(api.heat("GET", "/stacks", by="other")["stacks"]) == 1
                assert api.send("GET", "/healthz", by=None).status == 200
            assert not write.done()
            database.rollback()
            api.wait(write.result())

    def test_health_fails_without_file_descriptors(self, api):
        api.keep_connection()
        before = limits.prlimit(api.process.pid, limits.RLIMIT_NOFILE)
        limits.prlimit(api.process.pid, limits.RLIMIT_NOFILE, (3, before[1]))
        assert "can open no file" in json.dumps(api.send("GET", "/healthz", by=None).expect(503))
