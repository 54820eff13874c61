"""Metering labels and their rules."""

from collections.abc import Sequence

from stoker.base.ref import Ref
from stoker.base.values import Json
from stoker.cloud.service import Query
from stoker.drivers.base import Item
from stoker.drivers.collection import RestDriver
from stoker.drivers.hot_type import ResourceType, same, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.purge_rules import NotPurged
from stoker.schema.properties import Prop, flag, link, one_of
from stoker.schema.samples import example_of
from stoker.services.neutron.base import where
from stoker.services.neutron.dialect import NEUTRON
from stoker.services.neutron.properties import address_range


class _Unchangeable(RestDriver):
    service, purge = NEUTRON, NotPurged("only an admin manages it")
    synchronous = is_optional = True


class Label(_Unchangeable):
    name, path, key = "metering label", "/metering/metering-labels", "metering_label"
    cli = "network meter"
    hot_types = (
        ResourceType(
            "OS::Neutron::MeteringLabel",
            {
                "name": Prop(fixed=True, doc="Its name."),
                "description": Prop(fixed=True, doc="Free text about it."),
                "shared": flag(False, fixed=True, doc="Whether it counts for all projects."),
            },
            same("name", "description", "shared"),
            with_name,
            doc="A counter of the traffic through a project's routers.",
            example={},
        ),
    )
    lookup = Lookup()


class Rule(_Unchangeable):
    name, path, key = "metering rule", "/metering/metering-label-rules", "metering_label_rule"
    cli, has_natural_key = "network meter rule", True
    hot_types = (
        ResourceType(
            "OS::Neutron::MeteringRule",
            {
                "metering_label_id": link(Label.name, required=True, fixed=True, doc="Its label."),
                "remote_ip_prefix": Prop(
                    address_range,
                    required=True,
                    fixed=True,
                    samples=["192.0.2.0/24", "198.51.100.0/24"],
                    doc="The addresses that it matches.",
                ),
                "direction": one_of(
                    "ingress", "egress", default="ingress", fixed=True, doc="Which way."
                ),
                "excluded": flag(False, fixed=True, doc="Whether what it matches is not counted."),
            },
            same("direction", "excluded", "metering_label_id", "remote_ip_prefix"),
            doc="Says which traffic a label counts.",
            example={
                "metering_label_id": example_of(Label.name),
                "remote_ip_prefix": "10.0.0.0/24",
            },
        ),
    )

    def body(self, item: Item) -> Json:
        return item.fields  # It has no room for a marker.

    def project_query(self) -> Query:
        return {}  # It has no project.

    def claims(self, fields: Json) -> set[str]:
        return {f"metering:{[fields[name] for name in self.fixed]}"}

    def deleted_with(self, fields: Json, seen: Json) -> set[Ref]:
        return self.needs(fields, seen)

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        labels = [item.fields["metering_label_id"] for item in items]
        listed = await where(self.cloud, self.path, "metering_label_id", labels)
        return [[e for e in listed if self.claims(e) == self.claims(i.fields)] for i in items]
