"""OS::Neutron:: types."""

import ipaddress
from typing import Any

from stoker.base.values import Json, shaping
from stoker.drivers.hot_type import Expansion, with_name
from stoker.schema import coerce
from stoker.schema.properties import (
    ADDRESS,
    MAPPING,
    TENANT,
    TEXT,
    TEXTS,
    Prop,
    PropertyError,
    Schema,
    Unsupported,
    formatted,
)


def address_range(value: Any) -> str:
    try:
        ipaddress.ip_network(coerce.text(value), strict=False)
    except ValueError:
        raise ValueError("must be a CIDR, such as 10.0.0.0/24") from None
    return str(value)


def id_property(names: str, **more: Any) -> Prop:
    """A reference whose API field and deprecated spelling both end in `_id`."""
    field = more.pop("field", names) + "_id"
    return Prop(api=field, names=names, old_name=field, **more)


def with_value_specs(fields: Json, expansion: Expansion) -> Json:
    extras = shaping(fields.pop("value_specs", {}))
    for name in extras.keys() & {"project_id", "tenant_id"}:
        raise PropertyError(["value_specs", name], "is not supported: a stack has one project")
    return {**fields, **extras}


def with_defaults(fields: Json, expansion: Expansion) -> Json:
    return with_name(with_value_specs(fields, expansion), expansion)


COMMON: Schema = {"name": TEXT, "tags": TEXTS, "value_specs": MAPPING, "tenant_id": TENANT}
AGENTS = Unsupported("Neutron's own scheduler picks the agents")
ROUTE: Schema = {
    "destination": Prop(address_range, required=True),
    "nexthop": formatted("ip_addr", required=True),
}
QOS_POLICY = Prop(api="qos_policy_id", names="QoS policy")
FIXED_IPS = Prop(items=Prop(keys={"subnet": id_property("subnet"), "ip_address": ADDRESS}))
