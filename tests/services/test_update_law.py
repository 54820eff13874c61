"""After A and then B, the cloud is what B alone gives, for every declared property.

`make test` tries a seeded share. `UPDATE_LAW=all` tries every property alone, and then those of
each type together. The lab tries them together.
"""

import json
import os
import random
from contextlib import closing

import pytest
from support.example_stacks import ExampleStack, Refusal
from support.examples import (
    DECLARED,
    DRIVER_OF,
    DROPPED,
    SUBJECT,
    cloud_drivers,
    is_valid,
    properties_of,
    stack_of,
    without_subject,
)
from support.lab_world import LabWorld

SEED, SHARE = 0, 4
STEPS = ("set", "reordered", "shortened", "changed", "null", "set", "dropped")
BEYOND_THE_LAB = {
    "OS::Cinder::Volume.volume_type",  # Its storage cannot retype.
    "OS::Nova::Server.block_device_mapping_v2.volume_type",
    "OS::Neutron::IKEPolicy.auth_algorithm",  # Its Neutron fails on the default, SHA-1.
    "OS::Neutron::IPsecPolicy.auth_algorithm",
    "OS::Nova::Server.networks.port_extra_properties.binding:vnic_type",  # It has no PCI devices.
    "OS::Nova::Server.networks.port_extra_properties.no_fixed_ips",  # Its Nova needs an address.
}
TYPES = [each for each in DECLARED if each.example is not None]
PROPERTIES = [each for resource_type in TYPES for each in properties_of(resource_type)]


def templates_for(properties):
    """A template for each step. All have the same prerequisites, so that those are made once."""
    resource_type = properties[0].type
    templates = {}
    for step in dict.fromkeys(STEPS):
        written = resource_type.example
        for each in properties:
            value = each.states()[step]
            changed = each.written(written, value)
            if value in (None, DROPPED) and not is_valid(stack_of(resource_type, changed)):
                changed = each.written(written, each.states()["changed"])  # It is required.
            written = changed
        templates[step] = stack_of(resource_type, written)
    shared = {k: v for each in templates.values() for k, v in without_subject(each).items()}
    return {step: shared | each for step, each in templates.items()}


def fresh_snapshots(stack, templates):
    """What each template gives when its resource is new. The last one is left standing."""
    by_text, found = {}, {}
    for step, resources in templates.items():
        if (text := json.dumps(resources)) not in by_text:
            if by_text:
                stack.apply(without_subject(resources))
            try:
                by_text[text] = stack.apply(resources)
            except Refusal as refusal:
                written = resources[SUBJECT]["properties"]
                raise Refusal(f"cannot create {written}: {refusal}") from None
        found[step] = by_text[text]
    return found


def assert_plan_was_true(changes, ids_before, ids_after, before, after, has_written):
    actions = {change["path"]: change["action"] for change in changes}
    for path, new_id in ids_after.items():
        if new_id != ids_before[path]:
            assert actions.get(path) == "replace", f"{path} has a new id, but the plan is {actions}"
        assert path == SUBJECT or actions.get(path) != "replace", f"{path} was to stay"
    destroyed = {change["id"] for change in changes if change["action"] in ("replace", "delete")}
    # A setting with no id of its own goes by that of the resource that it is set on.
    destroyed -= {each for path, each in ids_after.items() if path not in actions}
    for kind, object_id in before.objects.keys() - after.objects.keys():
        # A service deletes its own parts, such as a router's ports. No plan lists those.
        is_ours = before.markers[kind, object_id] and not DRIVER_OF[kind].expendable
        is_ours = is_ours and not before.objects[kind, object_id].get(
            "device_owner", ""
        ).startswith("network:")
        # The objects of a cluster, and the secrets of an order, are not listed one by one.
        is_unlisted = "cluster_id" in before.objects[kind, object_id].get("metadata", ())
        is_unlisted |= kind == "secret" and ("secret order", ids_before[SUBJECT]) in before.objects
        is_announced = is_unlisted and any(change["loses_data"] for change in changes)
        assert object_id in destroyed or is_announced or not is_ours, (
            f"a {kind} went, but the plan is {actions}"
        )
    for kind, object_id in before.objects.keys() & after.objects.keys():
        is_chosen = object_id == before.objects[kind, object_id].get("id", object_id)  # By a user.
        assert object_id not in destroyed or is_chosen, f"a {kind} was to go, but it stays"
    assert changes or not has_written, "it wrote, but the plan was empty"
    assert changes or not after.differences(before), "the cloud changed, but the plan was empty"


def assert_same_objects_stay(before, after):
    """Unless its resource was replaced, no object gives way to one that is just like it."""
    new = [found for key, found in after.objects.items() if key not in before.objects]
    for key, found in before.objects.items():
        assert key in after.objects or found not in new, f"a {key[0]} was made again: {found}"


def needs_dns(declared):
    return declared.name in ("dns_name", "dns_domain")


def assert_law(stack, properties):
    templates = templates_for(properties)
    if not all(map(is_valid, templates.values())):
        raise Refusal(f"these do not go together: {', '.join(map(str, properties))}")
    if any(map(needs_dns, properties)):
        stack.world.require("dns")
    fresh = fresh_snapshots(stack, templates)
    previous = None
    for step in STEPS:
        resources, ids = templates[step], stack.ids
        if resources == previous:
            continue
        before = stack.snapshot(resources)  # Which addresses count as chosen depends on those.
        changes, start = stack.plan(resources), len(stack.world.log())
        try:
            after = stack.apply(resources)
            has_written = bool(stack.world.writes(start))
            assert not (unequal := after.differences(fresh[step])), "; ".join(unequal)
            assert_plan_was_true(changes, ids, stack.ids, before, after, has_written)
            is_node_replaced = any(
                c["path"] == f"{SUBJECT}/node" and c["loses_data"] for c in changes
            )
            # A port whose given MAC address is dropped looks just like its successor.
            drops_mac = step in ("null", "dropped") and "mac_address" in str(properties[0])
            if stack.ids[SUBJECT] == ids[SUBJECT] and not (is_node_replaced or drops_mac):
                assert_same_objects_stay(before, after)
            stack.assert_settled(resources)
        except AssertionError as failure:
            old = previous[SUBJECT]["properties"] if previous else "the last new one"
            new = resources[SUBJECT]["properties"]
            pytest.fail(f"{step}: {str(failure)[:900]}\n  A: {old}\n  B: {new}", pytrace=False)
        previous = resources
    stack.delete()


def groups_of(resource_type):
    """Its properties, in as few sets as can be varied at once.

    Those that replace the object go apart, as a replacement would hide a faulty update.
    """
    groups = {}
    for each in properties_of(resource_type):
        terms = json.dumps([p.prop.sampled_with for p in (*each.parents, each)], sort_keys=True)
        sets = groups.setdefault((each.outermost.prop.fixed, terms, needs_dns(each)), [])
        fitting = (s for s in sets if all(p.outermost != each.outermost for p in s))
        if (chosen := next(fitting, None)) is None:
            sets.append(chosen := [])
        chosen.append(each)
    return [each for sets in groups.values() for each in sets]


def assert_law_together(stack, properties):
    """Values that the cloud does not take together are tried in halves."""
    try:
        assert_law(stack, properties)
    except Refusal:
        if len(properties) == 1:
            raise
        stack.world.stack("delete", "web", "--yes")
        for half in (properties[::2], properties[1::2]):
            assert_law_together(stack, half)


def share_of(cases):
    return (
        cases if os.environ.get("UPDATE_LAW") == "all" else random.Random(SEED).sample(cases, SHARE)
    )


def named(group):
    return f"{group[0]}+{len(group) - 1}"


GROUPS = [group for each in TYPES for group in groups_of(each)]


@pytest.mark.parametrize("declared", share_of(PROPERTIES), ids=str)
def test_one_property(sim, declared):
    assert_law(ExampleStack(sim), [declared])


@pytest.mark.parametrize("group", share_of([g for g in GROUPS if len(g) > 1]), ids=named)
@pytest.mark.exhaustive
def test_many_properties_at_once(sim, group):
    assert_law_together(ExampleStack(sim), group)


@pytest.mark.lab
@pytest.mark.thorough
@pytest.mark.parametrize("group", [g for g in GROUPS if cloud_drivers(g[0].type)], ids=named)
def test_on_the_lab(tmp_path, group):
    if not (group := [each for each in group if str(each) not in BEYOND_THE_LAB]):
        pytest.skip("the lab cannot do it")
    with closing(LabWorld(tmp_path)) as lab:
        try:
            assert_law_together(ExampleStack(lab), group)
        finally:  # What an admin leaves is in the way of the next test.
            lab.stack("delete", "web", "--yes")
