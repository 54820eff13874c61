"""Flavors and availability zones, and the profiles behind them."""

import json
from dataclasses import replace
from typing import Any

from stoker.base.values import Json
from stoker.cloud.service import Query
from stoker.drivers.collection import BrieflyMarkedDriver, DescribedDriver, RestDriver
from stoker.drivers.hot_type import ResourceType, same, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.purge_rules import NotPurged
from stoker.schema import coerce
from stoker.schema.properties import Prop, flag, link
from stoker.schema.samples import example_of
from stoker.services.octavia.dialect import OCTAVIA

_NAME = Prop(
    samples=[{"list_join": ["-", [{"get_param": "OS::stack_id"}, each]]} for each in "ab"],
    doc="Its name.",
)
_OFFERED = {
    "description": Prop(unset="", doc="Free text about it."),
    "enabled": flag(True, doc="Whether new load balancers may use it."),
}


def _json_text(value: Any) -> str:
    try:
        json.loads(text := coerce.text(value))
    except ValueError:
        raise ValueError("must be JSON") from None
    return text


class _OperatorsDriver(RestDriver):
    service, synchronous, passing_refusals = OCTAVIA, True, ()
    purge = NotPurged("it belongs to the whole cloud")

    def project_query(self) -> Query:
        return {}


def _profile_type(title: str, field: str, samples: list[str]) -> tuple[ResourceType]:
    return (
        ResourceType(
            f"OS::Octavia::{title}Profile",
            {
                "name": _NAME,
                field: Prop(
                    _json_text, required=True, samples=samples, doc="Its settings, as JSON."
                ),
                "provider_name": Prop(
                    default="amphora", samples=["amphora"], doc="Their provider."
                ),
            },
            finish=with_name,
            doc=f"The provider's settings behind an `OS::Octavia::{title}`.",
            example={field: "{}"},
            is_for_admins=True,
        ),
    )


class FlavorProfile(_OperatorsDriver, BrieflyMarkedDriver):
    name, path, key = "load balancer flavor profile", "/lbaas/flavorprofiles", "flavorprofile"
    cli = "loadbalancer flavorprofile"
    hot_types = _profile_type(
        "Flavor", "flavor_data", ['{"loadbalancer_topology": "SINGLE"}', "{}"]
    )
    lookup = Lookup(("octavia.flavorprofile",))


class ZoneProfile(_OperatorsDriver, BrieflyMarkedDriver):
    name, path = "load balancer zone profile", "/lbaas/availabilityzoneprofiles"
    key, cli = "availability_zone_profile", "loadbalancer availabilityzoneprofile"
    hot_types = _profile_type("AvailabilityZone", "availability_zone_data", ["{ }", "{}"])
    lookup = Lookup(("octavia.availabilityzoneprofile",))


class Flavor(_OperatorsDriver, DescribedDriver):
    name, path, key, cli = "load balancer flavor", "/lbaas/flavors", "flavor", "loadbalancer flavor"
    marker_field = "description"
    hot_types = (
        ResourceType(
            "OS::Octavia::Flavor",
            {
                "name": _NAME,
                **_OFFERED,
                "flavor_profile": link(
                    FlavorProfile.name,
                    api="flavor_profile_id",
                    required=True,
                    fixed=True,
                    doc="Its profile.",
                ),
            },
            same("flavor_profile_id"),
            with_name,
            doc="A sort of load balancer.",
            example={"flavor_profile": example_of(FlavorProfile.name)},
            is_for_admins=True,
        ),
    )
    lookup = Lookup(("octavia.flavor",))

    def claims(self, fields: Json) -> set[str]:
        return {f"{self.name}:{fields['name']}"}


class Zone(_OperatorsDriver, DescribedDriver):
    """Its name is its id."""

    name, path, key = "load balancer zone", "/lbaas/availabilityzones", "availability_zone"
    cli, marker_field = "loadbalancer availabilityzone", "description"
    hot_types = (
        ResourceType(
            "OS::Octavia::AvailabilityZone",
            {
                "name": replace(_NAME, fixed=True),
                **_OFFERED,
                "availability_zone_profile": link(
                    ZoneProfile.name,
                    api="availability_zone_profile_id",
                    required=True,
                    fixed=True,
                    doc="Its profile.",
                ),
            },
            same("availability_zone_profile_id"),
            with_name,
            doc="A place for load balancers.",
            example={"availability_zone_profile": example_of(ZoneProfile.name)},
            is_for_admins=True,
        ),
    )

    def claims(self, fields: Json) -> set[str]:
        return {f"{self.name}:{fields['name']}"}

    async def one(self, object_id: str, path: str = "") -> Json | None:
        self._gone.discard(object_id)  # Users choose these ids, so one can come back.
        return await super().one(object_id, path)
