"""OS::Heat:: types for plain values and trials. Groups are in `stacks.group_types`."""

from stoker.hot import coerce
from stoker.hot.properties import (
    REQUIRED,
    TEXT,
    Prop,
    PropertyError,
    Unsupported,
    anything,
    between,
    flag,
    one_of,
)
from stoker.stacks.schema import ResourceType, Site, same
from stoker.values import Json, is_known


def _value(fields: Json, site: Site) -> Json:
    if not (fields.keys() == {"type", "value"} and is_known(fields)):
        return {"value": fields.get("value")}
    try:
        return {"value": coerce.BY_TYPE[fields["type"]](fields["value"])}
    except ValueError as error:
        raise PropertyError(["value"], str(error)) from None


def _random_string(fields: Json, site: Site) -> Json:
    if old_style := fields.pop("sequence", None):
        fields["character_classes"] = [{"class": old_style, "min": 1}]
    if is_known(fields):
        pools = [*fields["character_classes"], *fields.get("character_sequences", [])]
        if not pools:
            raise PropertyError(["character_classes"], "cannot be empty")
        if sum(pool["min"] for pool in pools) > fields["length"]:
            raise PropertyError(["length"], "is less than its classes and sequences need")
    return fields


_COUNT = between(1, 512, default=1)
_CLASSES = (
    "lettersdigits",
    "letters",
    "lowercase",
    "uppercase",
    "digits",
    "hexdigits",
    "octdigits",
)
_SECONDS = Prop(coerce.number)
_LOAD_TEST = Unsupported("it only puts load on Heat's own engine")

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
    ),
    ResourceType("OS::Heat::None", "record", None, other_attributes="none"),
    ResourceType(
        "OS::Heat::RandomString",
        "random string",
        {
            "length": between(1, 512, default=32),
            "sequence": one_of(*_CLASSES),
            "character_classes": Prop(
                items=Prop(keys={"class": one_of(*_CLASSES, default=_CLASSES[0]), "min": _COUNT}),
                default=[{}],
            ),
            "character_sequences": Prop(items=Prop(keys={"sequence": REQUIRED, "min": _COUNT})),
            "salt": TEXT,
        },
        same("value"),
        _random_string,
        reference="value",
    ),
    ResourceType(
        "OS::Heat::TestResource",
        "trial",
        {
            "value": Prop(default="test_string", blank_counts=True),
            "update_replace_value": TEXT,
            "update_replace": flag(False),
            "fail": flag(False),
            "wait_secs": Prop(coerce.number, default=0),
            "action_wait_secs": Prop(keys=dict.fromkeys(("create", "update", "delete"), _SECONDS)),
            **dict.fromkeys(
                ("constraint_prop_secs", "attr_wait_secs", "client_name", "entity_name"), _LOAD_TEST
            ),
        },
        {"output": "value"},
    ),
]
