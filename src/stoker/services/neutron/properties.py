"""Properties that several Neutron types share."""

import ipaddress
from dataclasses import replace
from typing import Any

from stoker.base.values import Json, shaping
from stoker.drivers.hot_type import Expansion, with_name
from stoker.schema import coerce
from stoker.schema.properties import (
    TENANT,
    TEXT,
    Prop,
    PropertyError,
    Schema,
    Unsupported,
    flag,
    formatted,
    link,
    mapping,
)


def address_range(value: Any) -> str:
    try:
        ipaddress.ip_network(coerce.text(value), strict=False)
    except ValueError:
        raise ValueError("must be a CIDR, such as 10.0.0.0/24") from None
    return str(value)


def id_link(kind: str, doc: str, *, field: str = "", **more: Any) -> Prop:
    """A link whose API field and deprecated spelling both end in `_id`."""
    api = f"{field or kind}_id"
    return link(kind, api=api, old_name=api, doc=doc, **more)


def fixed_ips(doc: str, **more: Any) -> Prop:
    keys = {
        "subnet": id_link("subnet", "The subnet to take an address from."),
        "ip_address": formatted("ip_addr", doc="The address. Neutron chooses one by default."),
    }
    return Prop(items=Prop(keys=keys), doc=doc, **more)


def route_keys(**more: Any) -> Schema:
    return {
        "destination": Prop(
            address_range,
            required=True,
            doc="The addresses that the route leads to.",
            samples=["10.8.0.0/24", "10.9.0.0/24"],
            **more,
        ),
        "nexthop": formatted(
            "ip_addr",
            required=True,
            doc="The address that their traffic is sent to.",
            samples=["10.1.0.8", "10.1.0.9"],
            **more,
        ),
    }


def qos_policy(**more: Any) -> Prop:
    return Prop(
        api="qos_policy_id",
        names="QoS policy",
        unset=None,
        doc="The QoS policy that applies to it.",
        untested="Stoker has no type that makes a QoS policy",
        **more,
    )


def lower_cased(fields: Json, name: str) -> Json:
    """Neutron keeps DNS names in lower case."""
    return fields | {name: fields[name].lower()} if isinstance(fields.get(name), str) else fields


def with_value_specs(fields: Json, expansion: Expansion) -> Json:
    extras = shaping(fields.pop("value_specs", {}))
    for name in extras.keys() & {"project_id", "tenant_id"}:
        raise PropertyError(["value_specs", name], "is not supported: a stack has one project")
    return {**fields, **extras}


def with_defaults(fields: Json, expansion: Expansion) -> Json:
    return with_name(with_value_specs(fields, expansion), expansion)


NAME = Prop(doc="Its name. By default one is made from the names of the stack and the resource.")
DESCRIPTION = Prop(unset="", doc="Free text about it.")
TAGS = Prop(items=TEXT, unset=[], doc="Its tags. Those that others add are left alone.")
PROJECT = replace(
    TENANT,
    names="project",
    doc="Its project. Only an admin can give another than the stack's own.",
    untested="a test knows no other project by name",
)
ENABLED = flag(True, doc="Whether it is switched on.")
VALUE_SPECS = Prop(
    mapping,
    doc="More fields for Neutron, which are sent as they are.",
    samples=[{"description": "first"}, {"description": "second"}],
)
ZONE_HINTS = Prop(
    items=TEXT,
    fixed=True,
    doc="The availability zones that it should be placed in.",
    untested="zones come from Neutron's agents, and the lab runs none",
)
AGENTS = Unsupported("Neutron's own scheduler picks the agents")
COMMON: Schema = {"name": NAME, "tags": TAGS, "value_specs": VALUE_SPECS, "tenant_id": PROJECT}
SAMPLE_ROUTES = [
    [{"destination": f"10.{n}.0.0/24", "nexthop": f"10.1.0.{n}"} for n in numbers]
    for numbers in ((8, 9), (7,))
]
