"""OS::Nova:: types, but for the server."""

from stoker.base.values import EXTERNAL_NETWORK, Named
from stoker.drivers.hot_type import ResourceType
from stoker.schema.properties import (
    Prop,
)

HOT_TYPES = [
    ResourceType(
        "OS::Nova::FloatingIP",
        {"pool": Prop(api="floating_network_id", names="network")},
        {"pool": "floating_network_id", "ip": "floating_ip_address"},
        lambda fields, expansion: {"floating_network_id": Named(EXTERNAL_NETWORK, "")} | fields,
        can_be_external=True,
        kind="floating ip",
    ),
    ResourceType(
        "OS::Nova::FloatingIPAssociation",
        {
            "server_id": Prop(names="server", required=True),
            "floating_ip": Prop(api="floatingip_id", names="floating ip", required=True),
        },
        kind="floating ip association",
    ),
]
