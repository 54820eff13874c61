"""OS::Heat:: types for plain values and trials. Groups are in `stacks.group_types`."""

import string
from collections.abc import Sequence
from typing import Any, ClassVar

from stoker.base.values import Json, is_known
from stoker.drivers.base import Item
from stoker.drivers.hot_type import Expansion, ResourceType, same
from stoker.drivers.records import Generated, TimedRecord
from stoker.schema import coerce
from stoker.schema.properties import (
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


def _value(fields: Json, expansion: Expansion) -> Json:
    value = fields.get("value")
    if "type" in fields and value is not None and is_known(fields):
        try:
            value = _typed(value, fields["type"])
        except ValueError as error:
            raise PropertyError(["value"], str(error)) from None
    return {"value": value}


def _typed(value: Any, type_name: str) -> Any:
    """Heat only checks the type. So only a value that Heat would refuse is converted."""
    match type_name, value:
        case ("string" | "number", int()) | ("comma_delimited_list", list()):
            return value
        case "boolean", str() if value.lower() in ("true", "false"):
            return value
    converted = coerce.BY_TYPE[type_name](value)
    return value if type_name == "number" else converted


def _random_string(fields: Json, expansion: Expansion) -> Json:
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

HOT_TYPES = [
    ResourceType(
        "OS::Heat::Value",
        {
            "value": Prop(anything, required=True, blank_counts=True),
            "type": one_of(*coerce.BY_TYPE),
        },
        same("value"),
        _value,
        kind="record",
    ),
    ResourceType("OS::Heat::None", None, other_attributes="none", kind="record"),
    ResourceType(
        "OS::Heat::RandomString",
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
        kind="random string",
    ),
    ResourceType(
        "OS::Heat::TestResource",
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
        kind="trial",
    ),
]


class RandomString(Generated):
    name = "random string"
    secret = ("value",)
    CLASSES: ClassVar[dict[str, str]] = {
        "lettersdigits": string.ascii_letters + string.digits,
        "letters": string.ascii_letters,
        "lowercase": string.ascii_lowercase,
        "uppercase": string.ascii_uppercase,
        "digits": string.digits,
        "hexdigits": string.digits + "ABCDEF",
        "octdigits": string.octdigits,
    }

    async def start(self, item: Item, wanted: Json, signals: Sequence[Json]) -> Json:
        dice = self.cloud.clock.dice
        pools = [(self.CLASSES[each["class"]], each["min"]) for each in wanted["character_classes"]]
        pools += [(each["sequence"], each["min"]) for each in wanted.get("character_sequences", [])]
        picked = [dice.choice(pool) for pool, least in pools for _ in range(least)]
        any_of_them = sorted({character for pool, _ in pools for character in pool})
        picked += [dice.choice(any_of_them) for _ in range(wanted["length"] - len(picked))]
        dice.shuffle(picked)
        return {"value": "".join(picked)}


class TestResource(TimedRecord):
    """It is as slow as it is told to be, or fails, so that people can try out their templates."""

    name = "trial"

    def forcing(self, sent: Json, wanted: Json) -> list[str]:
        fixed = ["update_replace_value", *["value"] * (wanted["update_replace"] is not False)]
        return [name for name in fixed if sent.get(name) != wanted.get(name)]

    def _begun(self, fields: Json, action: str, **more: Any) -> Json:
        seconds = fields.get("action_wait_secs", {}).get(action, fields["wait_secs"])
        return self.begun("taking its time", seconds=seconds, value=fields["value"], **more)

    async def start(self, item: Item, wanted: Json, signals: Sequence[Json]) -> Json:
        return self._begun(wanted, "update" if item.seen else "create")

    async def leave(self, item: Item, signals: Sequence[Json]) -> Json | None:
        seen = self._begun(item.fields, "delete", leaving=True)
        return seen if seen["seconds"] > 0 else None

    def follow(self, item: Item, signals: Sequence[Json]) -> Json:
        if not 0 <= item.seen["seconds"] <= self.waited(item):  # Less than none is for ever.
            return item.seen
        fails = item.fields["fail"] and not item.seen.get("leaving")
        return self.ended(item, "it was told to fail" if fails else "")
