"""`stack recover`: a lost state is rebuilt from the markers and the template."""

import pytest
from support.example_stacks import ExampleStack
from support.examples import DECLARED, cloud_drivers, stack_of
from support.parts import (
    attachment,
    attr,
    group,
    hinted,
    network,
    port,
    ref,
    resource,
    routed_network,
    server,
    volume,
)
from support.worlds import TEMPLATES

from stoker.drivers.registry import TYPES

WORKLOADS = [
    each.name
    for each in sorted(TEMPLATES.glob("*.yaml"))
    if each.stem not in ("web-node", "values")
]


def lose_state(world):
    ids = world.ids()
    world.state = world.folder / "new.db"
    return ids


def recover(world, template, *more, code=0, **parameters):
    start = len(world.log())
    ran = world.stack("recover", *world.apply_arguments(template, "--json", *more, **parameters))
    assert [w for w in world.writes(start) if "tokens" not in w[1]] == []
    return ran.json() if code == 0 else " ".join(ran.expect(code).err.split())


def objects(ids):
    """Without the ids of resources that have no cloud object, which follow from the stack's."""
    return {path: each for path, each in ids.items() if each and each[14:15] != "5"}


@pytest.mark.thorough
@pytest.mark.parametrize("workload", WORKLOADS)
def test_a_workload_is_recovered_with_an_empty_plan_and_deletes_whole(world, workload):
    world.apply(workload)
    ids = lose_state(world)
    assert "stack recover" in world.apply(workload, "--yes", code=2).err
    assert recover(world, workload)["warnings"] == []
    assert objects(world.ids()) == objects(ids)
    world.assert_settled(workload)
    world.delete()
    assert world.holds() == {}


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", [each.name for each in DECLARED if cloud_drivers(each)])
def test_every_type_is_recovered(sim, name):
    stack, resources = ExampleStack(sim), stack_of(TYPES[name], TYPES[name].example)
    resources |= {"anchor": volume()}  # A key pair alone carries no marker.
    stack.apply(resources)
    ids = lose_state(sim)
    sim.stack("recover", *stack.arguments(resources)).expect(0)
    assert objects(sim.ids()) == objects(ids)
    stack.assert_settled(resources)
    stack.delete()


def test_objects_that_are_alike_are_told_apart_by_what_they_are_joined_to(sim):
    template = routed_network()
    for n in "abc":
        ends = {"floatingip_id": ref(f"address_{n}"), "port_id": ref(f"port_{n}")}
        template |= {
            f"port_{n}": port(),
            f"address_{n}": resource("OS::Neutron::FloatingIP", floating_network="public"),
            f"join_{n}": resource(
                "OS::Neutron::FloatingIPAssociation", **ends, depends_on="uplink"
            ),
            f"server_{n}": server(name="web", networks=[{"port": ref(f"port_{n}")}]),
            f"disk_{n}": volume(name="disk"),
            f"attached_{n}": attachment(f"server_{n}", f"disk_{n}"),
        }
    sim.apply(template)
    ids = lose_state(sim)
    sim.fault("reject", service="heat", status=502)  # It has no say in this.
    recover(sim, template)
    assert sim.ids() == ids


def test_what_is_in_doubt_is_refused_until_the_user_says(sim):
    template = {"data": volume(name="disk"), "logs": volume(name="disk")}
    sim.apply(template)
    ids = lose_state(sim)
    refusal = recover(sim, template, code=2)
    assert "--match PATH=ID" in refusal and all(each in refusal for each in ids.values())
    assert sim.stack("list", "--json").json() == []
    assert "no resource 'dat'" in recover(sim, template, "--match", f"dat={ids['data']}", code=2)
    recover(sim, template, "--match", f"data={ids['data']}")
    assert sim.ids() == ids
    assert "already" in recover(sim, template, code=2)


def test_a_renamed_resource_is_found_by_its_hint_and_is_not_guessed_without(sim):
    sim.apply({"old": volume(), "gone": volume()})
    renamed = {"new": hinted(volume(), moved_from="old"), "gone": volume()}
    sim.apply(renamed)
    ids = lose_state(sim)
    sim.destroy("volumes", ids.pop("gone"))
    assert "not certain" in recover(sim, {"new": volume()}, code=2)
    done = recover(sim, renamed)
    assert [(c["action"], c["path"]) for c in done["plan"]["changes"]] == [("create", "gone")]
    assert sim.ids() == ids


def test_an_object_that_the_template_lacks_is_reported_and_left_alone(sim):
    sim.apply(network() | {"extra": volume()})
    ids = lose_state(sim)
    (warning,) = recover(sim, network())["warnings"]
    assert ids["extra"] in warning
    sim.apply(network())
    sim.delete()
    assert sim.holds() == {"volumes": 1}


def test_groups_get_the_members_that_they_had(sim):
    def template(size, **more):
        limits = {"min_size": 1, "max_size": 9, "desired_capacity": size}
        scaling = resource("OS::Heat::AutoScalingGroup", resource=volume(), **limits)
        return {"scaling": scaling, "numbered": group(2, volume(), **more)}

    sim.apply(template(4, removal_policies=[{"resource_list": ["0"]}]))
    sim.apply(template(2), "--yes")
    ids = lose_state(sim)
    recover(sim, template(2))
    assert objects(sim.ids()) == objects(ids)
    sim.assert_settled(template(2))


def test_it_says_which_secrets_are_lost_and_replaces_nothing_for_them(sim):
    resources = network() | {name: resource("OS::Heat::RandomString") for name in ("a", "b", "c")}
    resources["key"] = resource("OS::Nova::KeyPair", name="key", save_private_key=True)
    script = {"list_join": [" ", [ref("a"), ref("b")]]}
    resources["server"] = server(user_data=script, metadata={"c": ref("c")}, key_name=ref("key"))
    template = sim.template(resources, outputs={n: {"value": attr(n, "value")} for n in "abc"})
    sim.apply(template)
    before = sim.show()["outputs"]
    lose_state(sim)
    done = recover(sim, template, "--secret", f"b={before['b']}")
    assert done["lost_secrets"] == ["a", "key"]
    assert [sim.show()["outputs"][n] == before[n] for n in "abc"] == [False, True, True]
    sim.assert_settled(template)


def test_a_hidden_parameter_that_was_given_wrongly_is_corrected_without_a_replacement(sim):
    template = sim.template(
        network() | {"server": server(user_data={"get_param": "password"})},
        parameters={"password": {"type": "string", "hidden": True}},
    )
    sim.apply(template, password="opensesame")
    ids = lose_state(sim)
    recover(sim, template, password="mistyped")
    assert "all along" in sim.apply(template, password="opensesame").err
    assert sim.ids() == ids
    sim.assert_settled(template, password="opensesame")


def test_of_two_stacks_with_the_name_the_user_chooses(sim):
    sim.apply({"data": volume()})
    first, own = sim.show()["id"], lose_state(sim)
    sim.apply({"data": volume()}, "--allow-duplicate")
    sim.state = sim.folder / "third.db"
    assert "--marked" in recover(sim, {"data": volume()}, code=2)
    recover(sim, {"data": volume()}, "--marked", first)
    assert sim.ids() == own
    assert "no object" in recover(sim, {"data": volume()}, name="other", code=2)
