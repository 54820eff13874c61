"""Each type that touches the cloud is created, updated and deleted, and its properties work."""

import base64
import email
import uuid

import pytest
from cryptography.hazmat.primitives import serialization
from support.parts import (
    PUBLIC_KEY,
    address,
    attachment,
    attr,
    balancer,
    network,
    port,
    ref,
    resource,
    routed_network,
    server,
    volume,
)

pytestmark = pytest.mark.thorough


def apply(world, resources, *more, **outputs):
    path = world.template(
        resources, outputs={name: {"value": each} for name, each in outputs.items()}
    )
    found = world.apply(path, "--json", "--show-secrets", *more).json()["outputs"]
    if "console_urls" not in str(outputs):
        world.assert_settled(path)
    return found


def test_a_key_pair_a_server_group_and_a_servers_floating_ips(world):
    def stack(policy, target, **key):
        hints = {"group": ref("group")}
        return routed_network() | {
            "key": resource("OS::Nova::KeyPair", name="my key", save_private_key=True, **key),
            "group": resource("OS::Nova::ServerGroup", name="spread", policies=[policy]),
            "first": server(key_name=ref("key"), scheduler_hints=hints),
            "second": server(
                networks=[{"network": ref("network"), "floating_ip": ref("own"), "tag": "nic"}]
            ),
            "address": resource("OS::Nova::FloatingIP"),
            "own": resource("OS::Nova::FloatingIP", pool="public"),
            "third": server(),
            "link": resource(
                "OS::Nova::FloatingIPAssociation", server_id=ref(target), floating_ip=ref("address")
            ),
        }

    def holder(name):
        return world.get("ports", world.get("floatingips", ids[name])["port_id"])["device_id"]

    shown = apply(
        world,
        stack("anti-affinity", "first"),
        private=attr("key", "private_key"),
        ip=attr("address", "ip"),
    )
    ids = world.ids()
    public = serialization.load_pem_private_key(shown["private"].encode(), None).public_key()
    written = public.public_bytes(
        serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    )
    assert world.get("os-keypairs", "my key")["public_key"] == written.decode()
    assert world.get("servers", ids["first"])["key_name"] == "my key"
    assert world.get("os-server-groups", ids["group"])["members"] == [ids["first"]]
    assert world.get("floatingips", ids["address"])["floating_ip_address"] == shown["ip"]
    assert (holder("address"), holder("own")) == (ids["first"], ids["second"])

    apply(world, stack("affinity", "third", public_key=PUBLIC_KEY), "--yes")
    ids = world.ids()
    assert world.get("os-keypairs", "my key")["public_key"] == PUBLIC_KEY
    (group,) = world.all("os-server-groups")
    assert (group["policy"], group["members"]) == ("affinity", [ids["first"]])
    assert holder("address") == ids["third"]
    world.delete()
    assert world.holds() == {}


def test_flavors_aggregates_and_provider_networks(world):
    world.become_admin()
    name = f"test-{uuid.uuid4().hex[:8]}"

    def stack(ram, specs, suffix, hosts, shared, **more):
        return {
            "flavor": resource(
                "OS::Nova::Flavor",
                name=name,
                ram=ram,
                vcpus=1,
                disk=1,
                extra_specs=specs,
                is_public=False,
                **more,
            ),
            "hosts": resource(
                "OS::Nova::HostAggregate", name=name + suffix, hosts=hosts, metadata=specs
            ),
            "net": resource(
                "OS::Neutron::ProviderNet",
                network_type="vxlan",
                shared=False,
                admin_state_up=shared,
            ),
        }

    def access():
        listed = world.call("flavors", "GET", f"/{world.ids()['flavor']}/os-flavor-access")
        return {each["tenant_id"] for each in listed["flavor_access"]}

    apply(world, stack(64, {"a": 1, "b": "x"}, "", ["host1", "host2"], True))
    ids = world.ids()
    assert access() == {world.project_id}
    assert world.get("networks", ids["net"])["provider:network_type"] == "vxlan"
    assert sorted(world.get("os-aggregates", ids["hosts"])["hosts"]) == ["host1", "host2"]

    apply(world, stack(64, {"a": 2}, "-new", ["host2", "host3"], False, tenants=["other"]))
    assert world.ids() == ids
    assert world.get("flavors", ids["flavor"])["extra_specs"] == {"a": "2"}
    assert len(access()) == 1 and world.project_id not in access()
    hosts = world.get("os-aggregates", ids["hosts"])
    assert (hosts["name"], sorted(hosts["hosts"]), hosts["metadata"]) == (
        f"{name}-new",
        ["host2", "host3"],
        {"a": "2"},
    )
    assert world.get("networks", ids["net"])["admin_state_up"] is False

    apply(world, stack(128, {}, "-new", [], False), "--yes")
    later = world.ids()["flavor"]
    assert (world.get("flavors", ids["flavor"]), world.get("flavors", later)["ram"]) == (None, 128)
    world.delete()
    assert (
        world.get("flavors", later),
        world.get("os-aggregates", ids["hosts"]),
        world.holds(),
    ) == (None, None, {})


def test_pools_trunks_gateways_routes_and_associations(world):
    def stack(prefixes, vlan, routes, target):
        return {
            "pool": resource(
                "OS::Neutron::SubnetPool", prefixes=prefixes, default_prefixlen=24, min_prefixlen=16
            ),
            "network": resource("OS::Neutron::Net", tenant_id={"get_param": "OS::project_id"}),
            "subnet": resource(
                "OS::Neutron::Subnet", network_id=ref("network"), subnetpool=ref("pool")
            ),
            "router": resource("OS::Neutron::Router"),
            "gateway": resource(
                "OS::Neutron::RouterGateway", router_id=ref("router"), network_id="public"
            ),
            "uplink": resource(
                "OS::Neutron::RouterInterface", router_id=ref("router"), subnet_id=ref("subnet")
            ),
            "route": resource(
                "OS::Neutron::ExtraRoute",
                router_id=ref("router"),
                destination=f"10.{vlan}.0.0/16",
                nexthop="10.1.0.9",
            ),
            "routes": resource(
                "OS::Neutron::ExtraRouteSet",
                router=ref("router"),
                routes=[{"destination": each, "nexthop": "10.1.0.8"} for each in routes],
            ),
            **{name: port() for name in ("parent", "a", "b")},
            "trunk": resource(
                "OS::Neutron::Trunk",
                port=ref("parent"),
                admin_state_up=False,
                sub_ports=[
                    {"port": ref(target), "segmentation_type": "vlan", "segmentation_id": vlan}
                ],
            ),
            "address": resource("OS::Neutron::FloatingIP", floating_network_id="public"),
            "link": resource(
                "OS::Neutron::FloatingIPAssociation",
                floatingip_id=ref("address"),
                port_id=ref(target),
            ),
        }

    def state():
        routes = {each["destination"] for each in world.get("routers", ids["router"])["routes"]}
        ((sub,), address) = (
            world.get("trunks", ids["trunk"])["sub_ports"],
            world.get("floatingips", ids["address"]),
        )
        return routes, sub["port_id"], sub["segmentation_id"], address["port_id"]

    shown = apply(
        world,
        stack(["10.1.0.0/24"], 5, ["10.20.0.0/16", "10.21.0.0/16"], "a"),
        cidr=attr("a", "subnets", 0, "cidr"),
        network=attr("a", "network", "id"),
        port=attr("address", "port_id"),
    )
    ids = world.ids()
    assert shown == {"cidr": "10.1.0.0/24", "network": ids["network"], "port": ids["a"]}
    assert state() == ({"10.5.0.0/16", "10.20.0.0/16", "10.21.0.0/16"}, ids["a"], 5, ids["a"])

    later = stack(["10.1.0.0/24", "10.1.1.0/24"], 6, ["10.21.0.0/16", "10.22.0.0/16"], "b")
    apply(world, later)
    assert state() == ({"10.6.0.0/16", "10.21.0.0/16", "10.22.0.0/16"}, ids["b"], 6, ids["b"])
    assert world.get("subnetpools", ids["pool"])["prefixes"] == ["10.1.0.0/23"]

    apply(world, {name: body for name, body in later.items() if name not in ("gateway", "link")})
    assert world.get("routers", ids["router"])["external_gateway_info"] is None
    assert world.get("floatingips", ids["address"])["port_id"] is None
    world.delete()
    assert world.holds() == {}


def test_l7_policies_and_rules_under_the_old_names(world):
    def stack(path, **action):
        resources = balancer() | {
            "last": resource(
                "OS::Octavia::L7Policy", listener=ref("listener"), action="REJECT", position=9
            ),
            "policy": resource(
                "OS::Octavia::L7Policy", listener=ref("listener"), position=4, **action
            ),
            "rule": resource(
                "OS::Octavia::L7Rule",
                l7policy=ref("policy"),
                type="PATH",
                compare_type="STARTS_WITH",
                value=path,
            ),
        }
        return {
            k: v | {"type": v["type"].replace("Octavia", "Neutron::LBaaS")}
            for k, v in resources.items()
        }

    def state():
        policy = world.get("l7policies", ids["policy"])
        (rule,) = world.call("l7policies", "GET", f"/{ids['policy']}/rules")["rules"]
        return policy["position"], policy["redirect_pool_id"], policy["redirect_url"], rule["value"]

    apply(world, stack("/a", action="REDIRECT_TO_POOL", redirect_pool=ref("pool")))
    ids = world.ids()
    assert state() == (1, ids["pool"], None, "/a")
    apply(world, stack("/b", action="REDIRECT_TO_URL", redirect_url="http://example.com/"))
    assert (world.ids(), state()) == (ids, (1, None, "http://example.com/", "/b"))
    world.delete()
    assert world.holds() == {}


def test_a_new_image_rebuilds_a_server_once_that_is_agreed_to(world):
    def stack(**properties):
        return network() | {"server": server(user_data_update_policy="REBUILD", **properties)}

    def image():
        return world.api(
            "glance", "GET", f"/images/{world.get('servers', ids['server'])['image']['id']}"
        )["name"]

    shown = apply(
        world,
        stack(user_data="old", admin_pass="first-password"),
        consoles=attr("server", "console_urls"),
    )
    assert "novnc" in shown["consoles"]
    ids, later = (
        world.ids(),
        stack(image="ubuntu", user_data="new", flavor="m1.small", admin_pass="second-password"),
    )
    refusal = world.apply(later, code=2).err
    assert "its data will be lost" in refusal and "-password" not in refusal
    assert image() == "cirros"

    for action in ("rebuild", "changePassword"):  # These only count.
        world.fault("delay", seconds=0, service="nova", method="POST", body=action)
    apply(world, later, "--yes")
    assert (world.ids(), image(), world.flavor_of(ids["server"])) == (ids, "ubuntu", "m1.small")
    assert world.fired() == [1, 1]
    world.delete()
    assert world.holds() == {}


def test_a_servers_update_policies(sim):
    def apply_with(**properties):
        before = sim.ids()["server"]
        apply(sim, network() | {"server": server(**properties)}, "--yes")
        held = sim.cloud.nova.servers[sim.ids()["server"]]
        return held["id"] == before, base64.b64decode(held.get("user_data") or "").decode()

    sim.apply(network() | {"server": server(user_data="a")})
    assert apply_with(user_data="b", user_data_update_policy="IGNORE") == (True, "a")
    assert apply_with(user_data="c", user_data_update_policy="REBUILD") == (True, "c")
    assert apply_with(user_data_update_policy="REBUILD") == (True, "")
    assert apply_with(user_data="d") == (False, "d")
    assert apply_with(user_data="d", image="ubuntu", image_update_policy="REPLACE") == (False, "d")
    assert apply_with(
        user_data="d", image="ubuntu", flavor="m1.small", flavor_update_policy="REPLACE"
    ) == (False, "d")


def test_a_volume_is_made_read_only_and_writable_again(world):
    for properties, flag in (({"read_only": True}, "True"), ({"size": 2}, "False")):
        apply(world, {"volume": volume(**properties)})
        assert [each["metadata"]["readonly"] for each in world.all("volumes")] == [flag]
    world.delete()
    assert world.holds() == {}


def test_a_volume_is_retyped_in_place(sim):  # The lab's storage cannot.
    apply(sim, {"volume": volume()})
    ids = sim.ids()
    apply(sim, {"volume": volume(size=2, volume_type="multiattach")})
    found = sim.get("volumes", ids["volume"])
    assert (found["size"], found["volume_type"]) == (2, "multiattach")


def test_outputs_show_what_later_resources_add(world):
    resources = network() | {"server": server(), "volume": volume(), "attachment": attachment()}
    shown = apply(
        world,
        resources,
        status=attr("volume", "status"),
        on=attr("volume", "attachments_list", 0, "server_id"),
    )
    assert shown == {"status": "in-use", "on": world.ids()["server"]}
    world.delete()


def test_a_servers_addresses_follow_its_floating_ip_at_once(world):
    def shown(**more):
        resources = routed | {"server": server(networks=[{"subnet": ref("subnet"), **more}])}
        found = apply(world, resources, "--yes", networks=attr("server", "networks"))["networks"]
        return found[world.ids()["network"]][1:]

    public = resource("OS::Neutron::FloatingIP", floating_network="public")
    routed = routed_network() | {"address": public | {"depends_on": "uplink"}}
    assert shown() == []
    assert shown(floating_ip=ref("address")) == [world.all("floatingips")[0]["floating_ip_address"]]
    assert shown() == []


def test_configs_become_user_data(sim):
    resources = network() | {
        "script": resource("OS::Heat::SoftwareConfig", config="#!/bin/sh\necho é"),
        "settings": resource(
            "OS::Heat::CloudConfig", cloud_config={"hostname": attr("network", "name")}
        ),
        "both": resource(
            "OS::Heat::MultipartMime",
            parts=[{"config": ref("script")}, {"config": ref("settings")}],
        ),
        "server": server(
            user_data=ref("both"), user_data_format="SOFTWARE_CONFIG", admin_user="ada"
        ),
    }
    apply(sim, resources)
    sent = email.message_from_bytes(
        base64.b64decode(sim.cloud.nova.servers[sim.ids()["server"]]["user_data"])
    )
    assert [part.get_payload(decode=True).decode() for part in sent.get_payload()] == [
        '#cloud-config\nuser: "ada"\n',
        "#!/bin/sh\necho é",
        f"#cloud-config\nhostname: {sim.all('networks')[0]['name']}\n",
    ]


def test_two_equal_members_are_one(sim):
    resources = balancer()
    resources["twin"] = resources["member"]
    apply(sim, resources)
    apply(sim, {name: body for name, body in resources.items() if name != "member"})
    assert len(sim.members(sim.ids()["pool"])) == 1
    sim.delete()
    assert sim.census() == {}


def test_a_key_pair_that_was_there_before_is_never_taken_for_ours(world):
    world.call("os-keypairs", "POST", body={"keypair": {"name": "mine", "public_key": PUBLIC_KEY}})
    for key in ({"public_key": PUBLIC_KEY}, {}):
        assert (
            "exists"
            in world.apply({"key": resource("OS::Nova::KeyPair", name="mine", **key)}, code=1).out
        )
        world.delete()
        assert world.get("os-keypairs", "mine")["public_key"] == PUBLIC_KEY


def test_a_floating_ip_or_gateway_in_use_is_not_taken_away(sim):
    sim.apply(routed_network() | {"port": port(), "address": address()}, name="theirs")
    theirs = sim.ids("theirs")
    outside = sim.make("networks", by="admin", **{"router:external": True})
    resources = {
        "port": port(network=theirs["network"]),
        "link": resource(
            "OS::Neutron::FloatingIPAssociation",
            floatingip_id=theirs["address"],
            port_id=ref("port"),
        ),
        "gateway": resource(
            "OS::Neutron::RouterGateway", router_id=theirs["router"], network=outside
        ),
    }
    for name, blocker in (("link", "address"), ("gateway", "router")):
        sim.apply({each: resources[each] for each in ("port", name)}, code=3)
        assert [each["id"] for each in sim.show()["blockers"]] == [theirs[blocker]]
    sim.delete()
    sim.stack("check", "theirs").expect(0)


def test_a_strangers_server_in_our_group_blocks_its_delete(sim):
    sim.apply({"group": resource("OS::Nova::ServerGroup")})
    hints = {"group": sim.ids()["group"]}
    sim.apply(network() | {"server": server(scheduler_hints=hints)}, name="theirs")
    assert sim.ids("theirs")["server"] in sim.delete(code=3).out
    sim.delete(name="theirs")
    sim.delete()
    assert sim.census() == {}


def test_an_aggregate_that_loses_its_zone_is_replaced(sim):
    sim.become_admin()
    terms = {"name": "rack", "hosts": ["host1"]}
    sim.apply({"rack": resource("OS::Nova::HostAggregate", availability_zone="east", **terms)})

    sim.apply({"rack": resource("OS::Nova::HostAggregate", **terms)}, "--yes")

    (rack,) = sim.call("os-aggregates", "GET")["aggregates"]
    assert (rack["availability_zone"], rack["hosts"]) == (None, ["host1"])
