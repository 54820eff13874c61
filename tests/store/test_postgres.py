"""What only a state in PostgreSQL can meet, and ordinary commands on one."""

import socket
import sys
import time

import pytest
from support.clusters import Fleet
from support.leases import HOSTS, Site
from support.owners import submit
from support.parts import network, server_with_volume
from support.postgres import PASSWORD, database_of

from stoker.store import holds
from stoker.store.database import StoreError
from stoker.store.errors import Fenced
from stoker.store.records import Entry
from stoker.store.store import Store

needs_server = pytest.mark.postgres


def refusal(sim, url):
    ran = sim.stack("list", state=url).expect(2)
    assert "sesame" not in ran.text and len(ran.text.splitlines()) == 1
    return ran.err


def test_a_url_that_cannot_be_used_is_refused_without_its_password(sim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        dead = f"127.0.0.1:{reserved.getsockname()[1]}"
        for url, message in {
            f"postgresql://me:{PASSWORD}@{dead}/db": f"the state postgresql://me:***@{dead}/db: ",
            f"postgres://me@{dead}/db?password={PASSWORD}&sslpassword={PASSWORD}": "refused",
            f"postgresql://me:{PASSWORD}@{dead}/db?colour=red": "colour",
            f"postgresql://me:open@sesame@{dead}/db": "%40",
            f"postgresql://me:{PASSWORD}/db": "cannot be read",
            f"postgresql:/me:{PASSWORD}@{dead}/db": "cannot be read",
            f"mysql://me:{PASSWORD}@{dead}/db": "a file, or a postgresql:// URL",
        }.items():
            assert message in refusal(sim, url)
    assert list(tmp_path.iterdir()) == []


def test_a_missing_driver_is_named(sim, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "pip install 'stoker[postgres]'" in refusal(sim, f"postgresql:///db?host={tmp_path}")


@needs_server
def test_a_database_that_cannot_be_used_is_left_alone(sim, postgres):
    url = postgres.new_database()
    assert "authentication failed" in refusal(sim, url.replace(PASSWORD, "shut-sesame"))
    assert "does not exist" in refusal(sim, url.replace(database_of(url), "missing"))
    postgres.ask("CREATE TABLE theirs ()", database_of(url))
    assert "it holds other tables" in refusal(sim, url)

    url = postgres.new_database(owner="boss")
    postgres.ask("REVOKE CREATE ON SCHEMA public FROM PUBLIC", database_of(url))
    said = sim.stack("protect", "web", state=url).expect(2).err
    assert "permission denied" in said and "damaged" not in said


@needs_server
def test_a_worker_names_the_missing_queue(shared, monkeypatch):
    monkeypatch.setitem(sys.modules, "pgqueuer", None)
    assert "pip install 'stoker[postgres]'" in shared.run(shared.worker_words()).expect(2).err


@needs_server
def test_a_restart_costs_only_what_was_asked_meanwhile(postgres):
    with Store(postgres.new_database()) as store:
        owner = submit(store)
        for first_use in (store.outlines, lambda: store.fence(owner)):
            postgres.stop()
            postgres.start()
            first_use()

        with pytest.raises(StoreError, match="cannot use the state"), store.write():
            store.commit(owner, [Entry("lost", owner.id, "path", "network")])
            postgres.stop()
        for use in (store.outlines, lambda: store.fence(owner), lambda: store.locks.take("a")):
            with pytest.raises(StoreError) as failure:
                use()
            assert PASSWORD not in str(failure.value)
        postgres.start()
        assert (store.entries(owner.id), store.owner(owner.id).epoch) == ([], 1)


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@needs_server
def test_a_hold_lasts_for_as_long_as_it_is_renewed(postgres, monkeypatch):
    monkeypatch.setattr(holds, "HOLD_LIFE", 1.0)
    monkeypatch.setattr(holds, "RENEW_EVERY", 0.1)
    url = postgres.new_database()

    def expiry():
        return postgres.ask("SELECT expires_at FROM holds", database_of(url))

    with Store(url) as first, Store(url) as second:
        old = first.locks.take("owner")
        postgres.stop()
        postgres.start()
        before = expiry()
        until(lambda: expiry() > before)
        first.locks.close()
        until(lambda: second.locks.take("owner"))
        old.release()
        assert expiry()


@needs_server
@pytest.mark.parametrize("moment", ["between statements", "in a batch"])
def test_a_process_that_is_frozen_with_its_locks_is_evicted(postgres, monkeypatch, moment):
    monkeypatch.setattr(holds, "_EVICT", holds._EVICT.bindparams(silence=0.5))
    url = postgres.new_database()
    with Store(url) as frozen, Store(url) as successor:
        frozen.locks.close()
        frozen.fence(owner := submit(frozen))
        with pytest.raises(StoreError), frozen.write() as connection:
            frozen.commit(owner, [Entry("lost", owner.id, "path", "network")])
            driver = connection.connection.driver_connection
            if moment == "in a batch":  # Sent as psycopg sends many rows, but without their end.
                driver.pgconn.enter_pipeline_mode()
                driver.pgconn.send_query_params(b"SELECT 1", None)
                driver.pgconn.send_flush_request()
                driver.pgconn.flush()
            successor.fence(successor.owner(owner.id))
            driver.close()
        with pytest.raises(Fenced):
            frozen.commit(owner, [Entry("late", owner.id, "path", "network")])
        assert successor.entries(owner.id) == []


@pytest.fixture
def shared(sim, postgres):
    sim.state = postgres.new_database()
    return sim


@needs_server
def test_a_stack_is_killed_resumed_updated_and_deleted(shared):
    world, stack = shared, server_with_volume()
    empty = world.stack("list").expect(0).err
    assert "stoker:***@" in empty and PASSWORD not in empty
    world.apply(network())
    world.assert_settled(network())
    world.apply(stack)
    assert world.show()["status"] == "UPDATE_COMPLETE"
    assert world.census()["servers"] == world.census()["attachments"] == 1
    assert "CREATE_COMPLETE" in world.stack("events", "web").expect(0).out
    world.kill_at("DELETE", "/servers/", "delete", "web", "--yes")
    world.delete()
    assert world.census() == {}


@needs_server
def test_a_cluster_and_a_purge(shared):
    fleet = Fleet(shared)
    fleet.apply(2)
    fleet.apply(3)
    assert len(fleet.servers()) == 3 and fleet.show()["status"] == "ACTIVE"
    fleet.assert_deletes_whole()
    fleet.apply(1)
    shared.make("volumes", size=1)
    shared.purge("--yes")
    assert (shared.census(), shared.stack("list", "--json").json()) == ({}, [])


@needs_server
def test_a_lease(shared):
    site = Site(shared).enrol()
    reservation = site.create()
    site.boot(reservation)
    assert site.pools()[reservation] == HOSTS
    assert "would fit" in site.create("second", 1, code=2)
    site.lease("extend", "first", "1h")
    site.lease("calendar")
    site.lease("delete", "first", "--yes")
    site.assert_all_free()
    site.host("remove", *HOSTS)
    assert (site.pools(), site.statuses()) == ({}, {})
