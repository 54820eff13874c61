"""The state, on both databases, and the markers: the two things that must outlive a release."""

import itertools
import math
import stat
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import asdict, replace

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st
from support.owners import stack, submit

from stoker.base.errors import BadInput
from stoker.base.status import Status
from stoker.drivers.marker import Marker, unmarked
from stoker.store import schema
from stoker.store.book import Book, Booking, Host, Lease, Reservation
from stoker.store.documents import Document, Documents
from stoker.store.errors import Fenced, Stale
from stoker.store.records import Entry, Event, Phase
from stoker.store.retention import prune_events
from stoker.store.specs import OwnerSpec
from stoker.store.store import Store

MARKER = Marker.of(
    "0a1b2c3d-0000-4000-8000-000000000000",
    "stack/web",
    "11111111-2222-4000-8000-000000000000",
    "33333333-4444-4000-8000-000000000000",
    1,
)


@pytest.fixture
def store(location):
    with Store(location) as store:
        yield store


@pytest.fixture
def other(store, location):
    """The same state, as another process has it."""
    with Store(location) as other:
        yield other


def test_the_migrations_make_the_schema(store):
    with store.write() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION


def test_a_file_has_a_log_and_only_its_user_can_read_either(tmp_path):
    with Store(str(tmp_path / "new" / "state.db")) as store:
        submit(store)
        assert store.rows(sa.text("PRAGMA journal_mode")) == [("wal",)]
        modes = {stat.S_IMODE(path.stat().st_mode) for path in store.path.parent.iterdir()}
    assert modes == {0o600}


def test_a_state_of_a_newer_release_is_refused(store, location):
    with store.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(BadInput, match="from a newer release"):
        Store(location)


def test_a_name_is_taken_within_a_project_and_only_while_its_owner_lives(store, other):
    first = submit(store)
    submit(other, stack(owner_id="elsewhere", project="another"))
    with pytest.raises(Stale):
        submit(other, stack(owner_id="namesake"))
    first.deleted_at = 1.0
    store.commit(first, conclude=True)
    with pytest.raises(Stale):
        submit(other, first)
    submit(other, replace(stack(owner_id="heir"), created_at=2.0))
    assert [each.id for each in store.owners("stack", "web", "project")] == ["id", "heir"]
    assert [each.id for each in store.outlines("project")] == ["heir"]


def test_a_write_is_whole_or_nothing_and_unseen_until_it_ends(store, other):
    with pytest.raises(ZeroDivisionError), store.write():
        owner = submit(store)
        store.commit(owner, [Entry("entry", owner.id, "path", "network")])
        assert (len(store.entries("id")), other.owner("id")) == (1, None)
        raise ZeroDivisionError
    assert (store.owner("id"), store.entries("id"), store.events("id")) == (None, [], [])


def test_a_write_that_takes_no_lock_sees_one_moment(store, other):
    submit(store)
    with store.write(locks=False):
        before = store.last_event("id")
        other.add_event(Event("id", 0, "", "", ""))
        assert store.last_event("id") == before
    assert store.last_event("id") > before


def test_entries_events_and_signals(store, other):
    owner = submit(store)
    late = Entry("late", "id", "a_b/c", "port", phase=Phase.TOMBSTONE, sent_at=1_800_000_000.123456)
    told = [Event("id", 1, path, "", "") for path in ("a_b", "a_b/c", "axb/c", "a_bc")]
    store.commit(owner, [late, Entry("plain", "id", "d", "network")], happened=told)
    for number in range(2):
        other.add_signal("late", {"number": number})
    assert [asdict(each) for each in other.entries_in("project", "port")] == [asdict(late)]
    assert [each.path for each in other.events("id", "a_b")] == ["a_b", "a_b/c"]
    assert store.signals("late") == [{"number": 0}, {"number": 1}]
    assert [each.id for each in other.owners_to_sweep()] == ["id"]

    store.commit(owner, dropped=["late"])
    prune_events(other, 0, 2)
    assert (other.owners_to_sweep(), other.signals("late")) == ([], [])
    assert [each.path for each in store.events_in("project", "stack", 9)] == ["axb/c", "a_bc"]


ODD = ["nul\0nul", "half \ud800 pair", "\uffff0000", "\\u0000 %s %(a)s :b $1 '\"", "é🔥", "\r\n"]


def test_any_text_and_any_number_come_back_as_they_went_in(store):
    documents = Documents(store, "profile")
    for text in ODD:
        values = {text: [text, math.inf, 10**30, 1.0, None], "a": {}}
        owner = replace(
            stack(text, text), spec=OwnerSpec(details=values), outputs={"stoker:json": text}
        )
        submit(store, replace(owner, status_reason=text))
        entry = Entry(text, text, text, "port", fields={text: text}, seen=values, reason=text)
        store.commit(owner, [entry], happened=[Event(text, 0, text, "", text)])
        documents.save(Document(text, "profile", text, text, 0, values))

        (found,) = store.owners("stack", text)
        assert (found.name, found.status_reason, found.outputs) == (text, text, owner.outputs)
        assert repr(found.spec.details) == repr(values)  # With the order of its keys.
        assert [asdict(each) for each in store.entries(text, text)] == [asdict(entry)]
        assert [each.reason for each in store.events(text, text)] == [text]
        assert documents.one(name=text).body == values


def test_documents(store, other):
    profiles, policies = Documents(store, "profile"), Documents(other, "policy")
    for number in range(3):
        profiles.save(Document(str(number), "profile", f"p{number % 2}", "same", number))
    policies.save(Document("3", "policy", "p0", "same", 0))
    profiles.save(Document("2", "profile", "p0", "renamed", 2, {"a": 1}))
    found = Documents(other, "profile").all(project_id="p0")
    assert [(each.name, each.body) for each in found] == [("same", {}), ("renamed", {"a": 1})]
    profiles.remove(before=2)
    assert (profiles.count(), profiles.one(id="3"), policies.count()) == (1, None, 1)


def test_a_lock_has_one_holder_at_a_time(store, other):
    lock = store.locks.take("one")
    assert other.locks.take("one") is None
    assert other.locks.is_taken("one") and other.locks.taken(["one", "two"]) == {"one"}
    lock.release()
    other.locks.take("one").release()
    with store.locks.as_worker("project"), other.locks.as_worker("project"):
        assert other.locks.has_worker("project") and not other.locks.has_worker("pro_ect")
    assert not other.locks.has_worker("project")


def add_host(book, name):
    book.add(Host(name=name, facts={}, status="FREE", created_at=0, updated_at=0))
    return book.hosts(name)[0]


def test_the_book_never_gives_a_hosts_id_again(store):
    book, times = Book(store), {"start": 1.5, "end": 9, "created_at": 0, "updated_at": 0}
    host = add_host(book, "first")
    whose = {"project_id": "p", "project_name": "p"}
    lease = Lease(id="lease", name="a", reservations=[Reservation(1, 2)], **whose, **times)
    book.add(lease)
    book.add(Booking(host.id, lease.id, "", 1.5, 9))
    lease.status = "ACTIVE"
    book.save(lease)
    assert [asdict(each) for each in book.under_way(2)] == [asdict(lease)]
    assert book.occupancy(0, 2, "another") == [(host.id, 1.5, 9)]
    book.remove(host)
    assert book.bookings_of(lease) == []
    assert add_host(book, "second").id > host.id


RACER = """
import sys
from types import SimpleNamespace

import alembic.command

from stoker.base.clock import Clock
from stoker.engine.run.context import Context
from stoker.leases import booking, operations
from stoker.leases import site as sites
from stoker.store.book import Reservation
from stoker.store.records import Event
from stoker.store.store import Store

def line_up():
    print("ready", flush=True)
    input()

location, name = sys.argv[1:]
line_up()
store = Store(location)
place = SimpleNamespace(label="c", region="r", project_id="p", project_name="p", user_id="")
cloud = SimpleNamespace(identity=place, clock=Clock(lambda: 0.0), acting_on=lambda _: cloud)
context = Context(store, cloud, 0)
site = sites.ensure_site(context)
print(store.id, site.id, store.vault.seal({"by": name}))
line_up()

def count(owner):
    owner.spec.details["count"] = owner.spec.details.get("count", 0) + 1
    return Event(owner.id, 0, "", owner.status, "")

for hour in range(1, 16):
    start, asked = hour * 3600, [Reservation(1, 1)]
    terms = operations.Terms(f"{name}-{hour}", start, start + 3600, reservations=asked)
    try:
        operations.create(context, ("p", "p"), terms, name)
    except booking.NoRoom:
        pass
    store.edit(site.id, count)
"""


def test_processes_that_race_share_one_state_one_key_and_never_a_host(location):
    """They open an empty state at once, then ask for two hosts between the three of them."""

    def set_off():
        assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 3
        for racer in racers:
            print(file=racer.stdin, flush=True)

    with ExitStack() as cleanup:
        racers, pipes = [], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        for name in "abc":
            racer = subprocess.Popen([sys.executable, "-c", RACER, location, name], **pipes)
            racers.append(cleanup.enter_context(racer))
            cleanup.callback(racer.kill)
        set_off()
        ids, sites, sealed = zip(*(each.stdout.readline().split() for each in racers), strict=True)
        book = Book(store := cleanup.enter_context(Store(location)))
        assert set(ids) == {store.id} and len(set(sites)) == 1
        assert [store.vault.open(each)["by"] for each in sealed] == ["a", "b", "c"]
        add_host(book, "first")
        add_host(book, "second")
        set_off()
        assert [racer.wait() for racer in racers] == [0] * 3

        bookings = book.bookings_between(0, math.inf)
        assert len(bookings) == len(book.leases()) == 2 * 15
        for one, later in itertools.combinations(bookings, 2):
            assert one.host_id != later.host_id or one.end <= later.start
        assert store.owner(sites[0]).spec.details["count"] == 3 * 15


def test_a_holder_that_wakes_up_cannot_overwrite_its_successor(store):
    sleeper = submit(store)
    store.fence(sleeper)
    successor = submit(store, store.owners("stack")[0])
    assert store.commit(sleeper) is False
    store.fence(successor)
    with pytest.raises(Fenced):
        store.commit(sleeper, [Entry("entry", sleeper.id, "path", "network")])
    assert store.entries(sleeper.id) == []


def test_an_earlier_wish_cannot_set_the_status_of_a_later_one(store):
    earlier = submit(store)
    store.fence(earlier)
    later = store.owners("stack")[0]
    later.status = Status("DELETE_IN_PROGRESS")
    submit(store, later)
    earlier.status = Status("CREATE_COMPLETE")
    store.commit(earlier, conclude=True)
    assert store.owners("stack")[0].status == "DELETE_IN_PROGRESS"


def test_the_markers_text_is_fixed():
    assert str(MARKER) == "stoker:0a1b2c3d:c76cf9:111111112222:333333334444:1"
    assert MARKER.in_tags(["mine"]) == ["mine", "stoker:111111112222", str(MARKER)]
    assert MARKER.in_description("mine") == f"mine [{MARKER}]"
    assert MARKER.in_metadata({}) == {
        "stoker_owner": MARKER.owner_tag,
        "stoker_marker": str(MARKER),
    }


OWN_TEXT = st.text(max_size=200).filter(lambda text: "stoker" not in text)  # That word is ours.


@given(OWN_TEXT, st.lists(OWN_TEXT), st.dictionaries(OWN_TEXT, st.text()))
def test_a_marker_can_be_found_and_taken_off_without_a_trace(description, tags, metadata):
    for field, plain, marked in [
        ("description", description, MARKER.in_description(description)),
        ("tags", tags, MARKER.in_tags(tags)),
        ("metadata", metadata, MARKER.in_metadata(metadata)),
    ]:
        assert Marker.on({field: marked}) == MARKER
        assert unmarked({field: marked}) == {field: plain}
