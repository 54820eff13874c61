"""Port forwardings of a floating IP."""

from stoker.base.values import Json
from stoker.drivers.hot_type import ResourceType
from stoker.drivers.nested import NestedDriver
from stoker.drivers.order import After
from stoker.drivers.purge_rules import GoesWith
from stoker.schema.properties import between, formatted, link, one_of
from stoker.schema.samples import example_of
from stoker.services.neutron.dialect import NEUTRON

_ADDRESS = "10.1.0.9"


def _forwarding(fields: Json, expansion: object) -> Json:
    return {"internal_port": fields["external_port"]} | fields


class PortForwarding(NestedDriver):
    name, key, path = "port forwarding", "port_forwarding", "/floatingips/{}/port_forwardings"
    service, cli, parent_field = NEUTRON, "floating ip port forwarding", "floatingip_id"
    synchronous = is_optional = has_natural_key = True
    created_after = (After("router interface"), After("router gateway"))
    hot_types = (
        ResourceType(
            "OS::Neutron::FloatingIPPortForward",
            {
                "floating_ip": link(
                    "floating ip",
                    api="floatingip_id",
                    required=True,
                    fixed=True,
                    doc="The floating IP.",
                ),
                "protocol": one_of(
                    *("tcp", "udp", "icmp", "icmp6", "sctp", "dccp"),
                    required=True,
                    doc="The protocol.",
                ),
                "external_port": between(
                    1, 65535, required=True, doc="The number on the floating IP."
                ),
                "internal_port": link(
                    "port",
                    api="internal_port_id",
                    required=True,
                    untested="its address has to change with it",
                    doc="The port that gets the traffic.",
                ),
                "internal_ip_address": formatted(
                    "ip_addr",
                    required=True,
                    untested="its port has one",
                    doc="That port's address.",
                ),
                "internal_port_number": between(
                    1, 65535, api="internal_port", doc="The number there. By default the same."
                ),
            },
            finish=_forwarding,
            doc="Forwards one port number of a floating IP to an address inside.",
            example={
                "floating_ip": example_of("floating ip"),
                "protocol": "tcp",
                "external_port": 2222,
                "internal_port": example_of(
                    "port", fixed_ips=[{"subnet": example_of("subnet"), "ip_address": _ADDRESS}]
                ),
                "internal_ip_address": _ADDRESS,
                "depends_on": [
                    example_of(
                        "router interface",
                        router=example_of("router", external_gateway_info={"network": "public"}),
                    )
                ],
            },
        ),
    )
    purge = GoesWith("floating ip")

    def claims(self, fields: Json) -> set[str]:
        return {f"forwarding:{[fields[k] for k in ('floatingip_id', 'protocol', 'external_port')]}"}
