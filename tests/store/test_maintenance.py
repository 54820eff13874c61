"""`stoker state`, and that reading a state never migrates it."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.parts import attr, resource, volume
from support.services import Service

from stoker.store import rotation
from stoker.store.store import Store

RELEASED = Path(__file__).parents[1] / "released" / "0003"
PASSWORD = "hunter2-hunter2"


def state(sim, *words, at=None):
    return sim.run(["state", *map(str, words), "--state", str(at or sim.state)])


def with_secrets(sim):
    hidden = {"password": {"type": "string", "hidden": True, "default": PASSWORD}}
    disk = volume(metadata={"a": {"get_param": "password"}, "b": attr("made", "value")})
    return sim.template(
        {"made": resource("OS::Heat::RandomString"), "disk": disk}, parameters=hidden
    )


def die(*_):
    raise SystemError


def drop_old_keys(key_file):
    key_file.write_text(key_file.read_text().split()[0])


@pytest.fixture
def at_location(sim, location, monkeypatch):
    monkeypatch.setenv("STOKER_KEY_FILE", str(key_file := sim.folder / "key"))
    sim.state = location
    return key_file


def test_a_rotation_needs_no_stop_and_leaves_nothing_under_the_old_key(sim, at_location):
    sim.apply(template := with_secrets(sim))
    with Store(sim.state) as running:
        (owner,) = running.living("stack")
        old = at_location.read_text()
        assert state(sim, "rotate-key", "--json").json()["encrypted"] > 0
        running.submit(owner, None)  # It has only the old key in memory.
    drop_old_keys(at_location)
    state(sim, "check").expect(0)
    sim.assert_settled(template)
    at_location.write_text(old)
    assert "is not the key" in sim.stack("show", "web").expect(2).err


@pytest.mark.parametrize("step", ["switch_key", "reseal", "_drop_old_copies"])
def test_a_rotation_that_is_killed_loses_nothing_and_is_carried_on(sim, monkeypatch, step):
    with Service(sim) as api:
        api.wait(url := api.create(with_secrets(sim)))
        with monkeypatch.context() as patches, pytest.raises(SystemError):
            patches.setattr(rotation, step, die)
            state(sim, "rotate-key")
        assert ("cut short" in state(sim, "check").out) == (step != "switch_key")
        api.wait(api.create(with_secrets(sim), name="next"))
        state(sim, "rotate-key").expect(0)
        key_file = Path(f"{sim.state}.key")
        assert len(key_file.read_text().split()) == 2
        drop_old_keys(key_file)
        state(sim, "check").expect(0)
        api.delete(url)


def test_a_rotation_encrypts_what_was_stored_in_the_clear(sim):
    sim.apply(with_secrets(sim))
    with Store(str(sim.state)) as store, closing(sqlite3.connect(sim.state)) as database, database:
        for key, sealed in database.execute("SELECT id, fields FROM entries").fetchall():
            plain = json.dumps(store.vault.open(json.loads(sealed)))
            database.execute("UPDATE entries SET fields = ? WHERE id = ?", [plain, key])
    assert "in the clear" in state(sim, "check").expect(1).out
    state(sim, "rotate-key").expect(0)
    assert not any(
        PASSWORD.encode() in f.read_bytes() for f in sim.folder.glob("state.db*") if f.is_file()
    )


def test_a_backup_is_restored_whole(sim, at_location, request):
    sim.apply(template := with_secrets(sim))
    state(sim, "backup", backup := sim.folder / "backup.db").expect(0)
    assert backup.stat().st_mode & 0o077 == 0
    assert "exists already" in state(sim, "backup", backup).expect(2).err
    assert "holds a state already" in state(sim, "restore", backup).expect(2).err
    events, is_file = sim.stack("events", "web", "--json").json(), "://" not in sim.state
    sim.state = (
        sim.folder / "restored.db"
        if is_file
        else request.getfixturevalue("postgres").new_database()
    )
    state(sim, "restore", backup).expect(0)
    assert sim.stack("events", "web", "--json").json() == events
    sim.assert_settled(template)
    sim.delete()
    assert sim.census() == {}


def test_the_check_names_damage(sim):
    assert "no state" in state(sim, "check").expect(2).err
    sim.apply(with_secrets(sim))
    with closing(sqlite3.connect(sim.state)) as database, database:
        database.execute("UPDATE history SET spec = '\"sealed:AAAA\"'")
        database.execute("UPDATE entries SET kind = 'teapot' WHERE path = 'disk'")
        database.execute("UPDATE events SET owner_id = 'nobody' WHERE id = 1")
    problems = "\n".join(state(sim, "check", "--json").json(1)["problems"])
    assert all(each in problems for each in ("teapot", "in history cannot be", "1 rows of events"))


def test_commands_that_only_read_leave_an_older_state_as_it_is(sim, at_location):
    shutil.copy(RELEASED / "state.db.key", at_location)
    shutil.copy(RELEASED / "state.db", old := sim.folder / "old.db")
    state(sim, "restore", old).expect(0)
    assert (
        "done" in sim.stack("list").out
        and "web" in sim.run(["cluster", "list", "--state", sim.state]).out
    )
    for words in (["show", "done"], ["history", "done"], ["events", "done"], ["watch", "done"]):
        sim.stack(*words).expect(0)
    state(sim, "check").expect(0)
    state(sim, "backup", backup := sim.folder / "backup.db").expect(0)
    with closing(sqlite3.connect(backup)) as database:
        assert database.execute("SELECT * FROM alembic_version").fetchall() == [("0003",)]
