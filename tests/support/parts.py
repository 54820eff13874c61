"""Short ways to write resources."""

KEYS = ("depends_on", "deletion_policy", "update_policy", "external_id")
PUBLIC_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPz04jn9BYBaqsIDPM2b5mLOG6Es0t8MhE7qAeP6lAMG"


def ref(name):
    return {"get_resource": name}


def resource(type_name, /, **properties):
    keys = {k: properties.pop(k) for k in KEYS if k in properties}
    return {"type": type_name, "properties": properties, **keys}


def network(cidr="10.1.0.0/24", **properties):
    return {"network": resource("OS::Neutron::Net"), "subnet": subnet(cidr, **properties)}


def subnet(cidr, **properties):
    return resource("OS::Neutron::Subnet", network=ref("network"), cidr=cidr, **properties)


def slaac_subnet(cidr="fd00:1::/64"):
    return subnet(cidr, ip_version=6, ipv6_address_mode="slaac", ipv6_ra_mode="slaac")


def interface(subnet="subnet"):
    return resource("OS::Neutron::RouterInterface", router=ref("router"), subnet=ref(subnet))


def routed_network():
    return network() | {
        "router": resource("OS::Neutron::Router", external_gateway_info={"network": "public"}),
        "uplink": interface(),
    }


def port(**properties):
    return resource("OS::Neutron::Port", **{"network": ref("network")} | properties)


def server(**properties):
    usual = {"image": "cirros", "flavor": "m1.tiny", "networks": [{"network": ref("network")}]}
    return resource("OS::Nova::Server", **usual | properties)


def volume(**properties):
    return resource("OS::Cinder::Volume", **{"size": 1} | properties)


def hinted(definition, **hints):
    return definition | {"metadata": {"stoker": hints}}


def attachment(server="server", volume="volume", **properties):
    ends = {"instance_uuid": ref(server), "volume_id": ref(volume)}
    return resource("OS::Cinder::VolumeAttachment", **ends, **properties)


def address(port="port"):
    return resource("OS::Neutron::FloatingIP", floating_network="public", port_id=ref(port))


def server_with_volume(**properties):
    return network() | {
        "server": server(**properties),
        "volume": volume(),
        "attachment": attachment(),
    }


def balancer(protocol="HTTP", algorithm="ROUND_ROBIN", weight=1, delay=5):
    return network() | {
        "balancer": resource("OS::Octavia::LoadBalancer", vip_subnet=ref("subnet")),
        "listener": resource(
            "OS::Octavia::Listener",
            loadbalancer=ref("balancer"),
            protocol=protocol,
            protocol_port=80,
        ),
        "pool": resource(
            "OS::Octavia::Pool", listener=ref("listener"), protocol=protocol, lb_algorithm=algorithm
        ),
        "member": resource(
            "OS::Octavia::PoolMember",
            pool=ref("pool"),
            address="10.1.0.9",
            protocol_port=80,
            weight=weight,
        ),
        "monitor": resource(
            "OS::Octavia::HealthMonitor",
            pool=ref("pool"),
            type="TCP",
            delay=delay,
            timeout=3,
            max_retries=3,
        ),
    }


def web_tier(count):
    """What the project holds when `web-tier.yaml` stands."""
    singles = ("networks", "subnets", "routers", "security-groups", "loadbalancers", "listeners")
    each = ("servers", "volumes", "attachments", "floatingips")
    return (
        dict.fromkeys((*singles, "pools", "healthmonitors"), 1)
        | dict.fromkeys(each, count)
        | {"ports": count + 2}  # The router and the balancer have one each.
    )


def value(expression, **more):
    return resource("OS::Heat::Value", value=expression) | more


def attr(*path):
    return {"get_attr": list(path)}


def group(count, member, **more):
    return resource("OS::Heat::ResourceGroup", count=count, resource_def=member, **more)
