"""OS::Heat:: types that make one entry. Groups are in `stacks.nodes`."""

from stoker.hot import coerce
from stoker.stacks.schema import Prop, PropertyError, ResourceType, Site, anything, one_of, same
from stoker.values import Json, is_known


def _value(fields: Json, site: Site) -> Json:
    if "type" not in fields or not is_known(fields):
        return {"value": fields["value"]}
    try:
        return {"value": coerce.BY_TYPE[fields["type"]](fields["value"])}
    except ValueError as error:
        raise PropertyError(["value"], str(error)) from None


TYPES = [
    ResourceType(
        "OS::Heat::Value",
        "record",
        {
            "value": Prop(anything, required=True, blank_counts=True),
            "type": one_of(*coerce.BY_TYPE),
        },
        same("value"),
        _value,
    )
]
