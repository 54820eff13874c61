"""The standard faults, for every type. They run its example, so a new type needs no line here."""

import re
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from support.example_stacks import ExampleStack
from support.examples import DECLARED, cloud_drivers, stack_of, updated_example, without_subject
from support.snapshots import Snapshot
from support.worlds import WRITES_BY_GET

from stoker.drivers.purge_rules import NotPurged
from stoker.drivers.registry import TYPES

IN_THE_CLOUD = [each.name for each in DECLARED if cloud_drivers(each)]
QUICK = ("OS::Nova::Server", "OS::Cinder::Volume", "OS::Neutron::Port", "OS::Swift::Container")
every_type = pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n in QUICK else pytest.mark.exhaustive) for n in IN_THE_CLOUD],
)
pytestmark = pytest.mark.thorough


@dataclass
class Undisturbed:
    """How a type's example goes when nothing goes wrong."""

    resources: dict
    is_admin: bool
    create: dict  # Matches the request that creates it.
    before: Snapshot
    after: Snapshot


@cache
def undisturbed(world_class, name):
    resources = stack_of(TYPES[name], TYPES[name].example)
    with TemporaryDirectory() as folder, closing(world_class(Path(folder))) as world:
        stack = ExampleStack(world, is_admin=TYPES[name].is_for_admins)
        before, start = stack.apply(without_subject(resources)), len(world.log())
        after = stack.apply(resources)
        assert after.differences(before), "its example changes nothing that these tests can see"
        collection = getattr(cloud_drivers(TYPES[name])[0], "path", "").rpartition("/")[2]
        writes = world.writes(start)
        method, path = next((w for w in writes if w[1].endswith(f"/{collection}")), writes[0])
        pattern = re.sub(r"[0-9a-f-]{32,}|(?<=-)[0-9a-f]{8}$", "[^/]+", path).replace("?", r"\?")
        create = {"method": method, "path": pattern + "$"}
        stack.assert_settled(resources)
        stack.delete()
        return Undisturbed(resources, stack.is_admin, create, before, after)


def prepared(world, name):
    """A stack with all that the example needs, so that a fault meets only the example itself."""
    usual = undisturbed(type(world), name)
    stack = ExampleStack(world, is_admin=usual.is_admin)
    stack.apply(without_subject(usual.resources))
    return stack, usual


def deleting(usual):
    """Matches the request that deletes it."""
    is_by_get = usual.create["method"] == "GET"
    return {"method": "GET", "path": WRITES_BY_GET} if is_by_get else {"method": "DELETE|PUT"}


def apply_despite(stack, resources, action, **rule):
    stack.world.fault(action, times=1, **rule)
    after = stack.apply(resources)
    assert stack.world.fired() == [1], action
    stack.world.heal()
    return after


@pytest.mark.parametrize("name", [each.name for each in DECLARED if each.name not in IN_THE_CLOUD])
def test_one_with_no_cloud_object_of_its_own_is_created_and_deleted(sim, name):
    stack, resources = ExampleStack(sim), stack_of(TYPES[name], TYPES[name].example)
    stack.apply(resources)
    stack.assert_settled(resources)
    stack.delete()


@every_type
def test_each_write_with_no_good_answer_takes_effect_once(world, name):
    stack, usual = prepared(world, name)
    ids, rest = stack.ids, without_subject(usual.resources)
    is_by_get, delete = usual.create["method"] == "GET", deleting(usual)
    for on_create, on_delete in (("drop", "lose_reply"), ("reject", "swallow")):
        created = apply_despite(stack, usual.resources, on_create, **usual.create)
        assert created.differences(usual.after) == [], on_create
        deleted = apply_despite(stack, rest, on_delete, **delete)
        assert (deleted.differences(usual.before), stack.ids) == ([], ids), on_delete

    created = apply_despite(stack, usual.resources, "swallow", **usual.create)
    assert created.differences(usual.after) == []
    if updated := updated_example(TYPES[name]):
        ids, write = stack.ids, delete if is_by_get else {"method": "POST|PUT|PATCH|DELETE"}
        assert apply_despite(stack, updated, "lose_reply", **write).differences(created)
        restored = apply_despite(stack, usual.resources, "swallow", **write)
        assert (restored.differences(created), stack.ids) == ([], ids)
    stack.delete()


@every_type
def test_it_is_made_again_after_a_delete_by_hand_and_a_purge_removes_it(world, name):
    stack, usual = prepared(world, name)
    stack.apply(usual.resources)
    stack.remove_by_hand(usual.resources)
    world.stack("check", "web").expect(4)
    assert stack.apply(usual.resources).differences(usual.after) == []

    if isinstance(cloud_drivers(TYPES[name])[0].purge, NotPurged):
        stack.delete()
    else:
        world.state = world.folder / "empty.db"  # So the purge has only the cloud to go by.
        world.purge("--yes")
        stack.assert_nothing_is_left()


@every_type
def test_a_kill_during_its_create_or_its_delete_leaks_nothing(world, name):
    stack, usual = prepared(world, name)
    # The request is still under way when the command dies, and lands a moment later.
    world.fault("delay", seconds=1, times=1, **usual.create)
    world.kill(lambda: world.fired() == [1], world.words("apply", stack.arguments(usual.resources)))
    assert stack.apply(usual.resources).differences(usual.after) == []
    world.heal()
    world.fault("delay", seconds=1, times=1, **deleting(usual))
    world.kill(lambda: world.fired() == [1], world.words("delete", ["web", "--yes"]))
    stack.delete()


@every_type
def test_a_create_that_lands_long_after_a_kill_leaves_no_duplicate_and_no_leak(sim, name):
    stack, usual = prepared(sim, name)

    def kill_during_a_late_create():
        sim.fault("delay", seconds=200, times=1, **usual.create)
        sim.kill_at(*usual.create.values(), "apply", *stack.arguments(usual.resources))

    kill_during_a_late_create()
    stack.apply(usual.resources)
    sim.sleep(200)
    assert stack.apply(usual.resources).differences(usual.after) == []

    stack.apply(without_subject(usual.resources))
    kill_during_a_late_create()
    sim.delete()
    sim.sleep(200)
    sim.apply({}, name="unrelated")
    assert sim.census() == {}
