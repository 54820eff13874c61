"""The state file and the markers: the two things that must outlive a release."""

import stat

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st

from stoker.kinds.marker import Marker, unmarked
from stoker.store import schema
from stoker.store.records import Entry, Event, Owner
from stoker.store.store import Fenced, Store

MARKER = Marker.of(
    "0a1b2c3d-0000-4000-8000-000000000000",
    "stack/web",
    "11111111-2222-4000-8000-000000000000",
    "33333333-4444-4000-8000-000000000000",
    1,
)


@pytest.fixture
def store(tmp_path):
    with Store(str(tmp_path / "new" / "state.db")) as store:
        yield store


def wish(store, owner=None):
    owner = owner or Owner("id", "stack", "web", "cloud", "region", "project", "demo", 0, 0)
    store.wish(owner, Event(owner.id, 0, "", owner.status, ""))
    return owner


def test_the_migrations_make_the_schema(store):
    engine = sa.create_engine(f"sqlite:///{store.path}")
    with engine.connect() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
    engine.dispose()


def test_only_its_user_can_read_the_state(store):
    wish(store)
    modes = {stat.S_IMODE(path.stat().st_mode) for path in store.path.parent.iterdir()}
    assert modes == {0o600}


def test_a_holder_that_wakes_up_cannot_overwrite_its_successor(store):
    sleeper = wish(store)
    store.fence(sleeper)
    successor = wish(store, store.owners("stack")[0])
    assert store.commit(sleeper) is False
    store.fence(successor)
    with pytest.raises(Fenced):
        store.commit(sleeper, [Entry("entry", sleeper.id, "path", "network")])
    assert store.entries(sleeper.id) == []


def test_an_earlier_wish_cannot_set_the_status_of_a_later_one(store):
    earlier = wish(store)
    store.fence(earlier)
    later = store.owners("stack")[0]
    later.status = "DELETE_IN_PROGRESS"
    wish(store, later)
    earlier.status = "CREATE_COMPLETE"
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


@given(st.text(max_size=200), st.lists(st.text()), st.dictionaries(st.text(), st.text()))
def test_a_marker_can_be_found_and_taken_off_without_a_trace(description, tags, metadata):
    for field, plain, marked in [
        ("description", description, MARKER.in_description(description)),
        ("tags", tags, MARKER.in_tags(tags)),
        ("metadata", metadata, MARKER.in_metadata(metadata)),
    ]:
        assert Marker.on({field: marked}) == MARKER
        assert unmarked({field: marked}) == {field: plain}
