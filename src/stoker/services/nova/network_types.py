"""The old types for floating IPs. Nova has dropped their API, so they use Neutron's drivers."""

from stoker.base.values import EXTERNAL_NETWORK, Named
from stoker.drivers.hot_type import ResourceType
from stoker.schema.properties import link
from stoker.schema.samples import example_of

HOT_TYPES = [
    ResourceType(
        "OS::Nova::FloatingIP",
        {
            "pool": link(
                "network",
                api="floating_network_id",
                fixed=True,
                samples=["public"],
                doc="The external network. By default, the only one.",
            )
        },
        {"pool": "floating_network_id", "ip": "floating_ip_address"},
        lambda fields, expansion: {"floating_network_id": Named(EXTERNAL_NETWORK, "")} | fields,
        can_be_external=True,
        kind="floating ip",
        doc="A floating IP. `OS::Neutron::FloatingIP` has more properties.",
        example={"pool": "public"},
    ),
    ResourceType(
        "OS::Nova::FloatingIPAssociation",
        {
            "server_id": link(
                "server",
                required=True,
                fixed=True,
                doc="The server, whose first IPv4 address is used.",
            ),
            "floating_ip": link(
                "floating ip",
                api="floatingip_id",
                required=True,
                fixed=True,
                doc="The floating IP.",
            ),
        },
        kind="floating ip association",
        doc="Points a floating IP at a server.",
        example={
            "server_id": example_of("server"),
            "floating_ip": example_of("floating ip"),
            "depends_on": [example_of("router interface")],
        },
    ),
]
