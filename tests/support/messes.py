"""A project that holds every kind, all tangled together."""

from support.clusters import Fleet
from support.heats import heat_of
from support.parts import balancer, port, volume


def image(world, **fields):
    return world.call("images", "POST", body={"name": "golden"} | fields)["id"]


def own_images(world):
    listed = world.call("images", "GET", "?visibility=all")["images"]
    return [each["id"] for each in listed if each["owner"] == world.project_id]


def tangle(world):
    """By hand. It gives the ids by name."""
    make, ids = world.make, {}
    (public,) = world.call("networks", "GET", "?name=public")["networks"]
    ids["pool"] = make("subnetpools", name="pool", prefixes=["10.50.0.0/16"], default_prefixlen=24)
    ids["network"] = make("networks", name="home")
    on = {"network_id": ids["network"]}
    ids["subnet"] = make("subnets", name="home", subnetpool_id=ids["pool"], ip_version=4, **on)
    ids["router"] = make("routers", name="gate", external_gateway_info={"network_id": public["id"]})
    world.call(
        "routers", "PUT", f"/{ids['router']}/add_router_interface", {"subnet_id": ids["subnet"]}
    )
    world.change(
        "routers", ids["router"], routes=[{"destination": "10.8.0.0/24", "nexthop": "10.50.0.9"}]
    )
    groups = ids["group"], ids["peer"] = [make("security-groups", name=name) for name in "ab"]
    for home, remote in (groups, groups[::-1]):
        make(
            "security-group-rules",
            security_group_id=home,
            remote_group_id=remote,
            direction="ingress",
        )
    ids["port"], ids["subport"] = (
        make("ports", name=n, security_groups=groups[:1], **on) for n in "pq"
    )
    child = {"port_id": ids["subport"], "segmentation_type": "vlan", "segmentation_id": 7}
    ids["trunk"] = make("trunks", name="trunk", port_id=ids["port"], sub_ports=[child])
    ids["server group"] = make("os-server-groups", name="apart", policy="soft-anti-affinity")
    ids["server"] = world.boot(port=ids["port"])
    ids["address"] = make("floatingips", floating_network_id=public["id"], port_id=ids["port"])
    ids["volume"] = make("volumes", name="data", size=1)
    ids["snapshot"] = make("snapshots", name="nightly", volume_id=ids["volume"])
    ids["clone"] = make("volumes", name="clone", snapshot_id=ids["snapshot"], size=1)
    for is_incremental in (False, True):
        make("backups", volume_id=ids["clone"], incremental=is_incremental)
    world.attach(ids["server"], ids["volume"])
    ids["balancer"] = make("loadbalancers", name="front", vip_subnet_id=ids["subnet"])
    make("pools", loadbalancer_id=ids["balancer"], protocol="TCP", lb_algorithm="ROUND_ROBIN")
    ids["image"] = image(world)
    return ids


def add_owners(world):
    """A stack of Heat's, one of Stoker's and a cluster, tied to what was made by hand."""
    heat_of(world).create(balancer() | {"reach": port(network="home")}, name="heats")
    world.apply({"data": volume(deletion_policy="Retain"), "reach": port(network="home")})
    fleet = Fleet(world)
    world.cluster("apply", *fleet.arguments(1)).expect(0)
    world.boot(uuid=world.ids("base")["net"])


def share(world, neighbour):
    """It gives a network of the first, and the port that the second has on it."""
    network = world.make("networks", name="joint")
    world.make("subnets", network_id=network, cidr="10.60.0.0/24", ip_version=4)
    terms = {"object_type": "network", "action": "access_as_shared", "object_id": network}
    body = {"rbac_policy": terms | {"target_tenant": neighbour.project_id}}
    world.call("rbac-policies", "POST", body=body)
    return network, neighbour.make("ports", network_id=network)
