"""Segments of a network."""

from stoker.cloud.service import Query
from stoker.drivers.hot_type import ResourceType, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.purge_rules import GoesWith
from stoker.schema.properties import Prop, at_least, link, one_of
from stoker.schema.samples import example_of
from stoker.services.neutron.base import NeutronDriver
from stoker.services.neutron.properties import DESCRIPTION, NAME


class Segment(NeutronDriver):
    name, path, key, cli = "segment", "/segments", "segment", "network segment"
    hot_types = (
        ResourceType(
            "OS::Neutron::Segment",
            {
                "name": NAME,
                "description": DESCRIPTION,
                "network": link(
                    "network", api="network_id", required=True, fixed=True, doc="Its network."
                ),
                "network_type": one_of(
                    *("local", "vlan", "vxlan", "gre", "geneve", "flat"),
                    required=True,
                    fixed=True,
                    samples=["vlan"],
                    doc="How it is carried.",
                ),
                "physical_network": Prop(
                    fixed=True,
                    untested="a VLAN needs it",
                    doc="The physical network that carries it.",
                ),
                "segmentation_id": at_least(
                    1, fixed=True, samples=[3901, 3902], doc="Its VLAN or tunnel."
                ),
            },
            finish=with_name,
            doc="One more layer-2 segment of a routed network.",
            example={
                "network": example_of("network"),
                "network_type": "vlan",
                "physical_network": "physnet1",
            },
            is_for_admins=True,
        ),
    )
    lookup = Lookup(("neutron.segment",))
    purge = GoesWith("network")

    def project_query(self) -> Query:
        return {}  # It has no project.
