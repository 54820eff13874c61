"""OS::Heat:: types for plain values and trials. Groups are in `stacks.group_types`."""

import string
from collections.abc import Sequence
from typing import Any

from stoker.base.values import Json, is_known
from stoker.drivers.base import Item
from stoker.drivers.hot_type import Expansion, ResourceType, same
from stoker.drivers.records import Generated, TimedRecord
from stoker.schema import coerce
from stoker.schema.properties import (
    Prop,
    PropertyError,
    anything,
    at_least,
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


_CHARACTERS = {
    "lettersdigits": string.ascii_letters + string.digits,
    "letters": string.ascii_letters,
    "lowercase": string.ascii_lowercase,
    "uppercase": string.ascii_uppercase,
    "digits": string.digits,
    "hexdigits": string.digits + "ABCDEF",
    "octdigits": string.octdigits,
}
_LEAST = between(1, 512, default=1, doc="At least so many characters come from it.")
_CLASS = one_of(*_CHARACTERS, default="lettersdigits", doc="The class of characters.")
_SEQUENCE = Prop(required=True, doc="The characters.")
_LOAD_TEST = "It puts load on Heat's own engine, and has no effect here."

HOT_TYPES = [
    ResourceType(
        "OS::Heat::Value",
        {
            "value": Prop(
                anything, required=True, blank_counts=True, samples=[2, 3], doc="Any value."
            ),
            "type": one_of(
                *coerce.BY_TYPE,
                doc="The type that the value must have.",
                samples=["string", "number"],
            ),
        },
        same("value"),
        _value,
        kind="record",
        doc="A value that is computed once, for other resources and outputs to use.",
        example={"value": 1},
    ),
    ResourceType(
        "OS::Heat::None",
        None,
        other_attributes="none",
        kind="record",
        doc="Does nothing. Map a type to it in the registry to switch that type off.",
        example={},
    ),
]


class RandomString(Generated):
    name = "random string"
    secret = ("value",)
    hot_types = (
        ResourceType(
            "OS::Heat::RandomString",
            {
                "length": between(1, 512, default=32, fixed=True, doc="The number of characters."),
                "sequence": one_of(
                    *_CHARACTERS, fixed=True, doc="One class, in place of `character_classes`."
                ),
                "character_classes": Prop(
                    items=Prop(keys={"class": _CLASS, "min": _LEAST}),
                    default=[{}],
                    fixed=True,
                    doc="The classes that characters are drawn from.",
                ),
                "character_sequences": Prop(
                    items=Prop(keys={"sequence": _SEQUENCE, "min": _LEAST}),
                    fixed=True,
                    doc="More characters to draw from.",
                ),
                "salt": Prop(fixed=True, doc="Change it to get a new string."),
            },
            same("value"),
            _random_string,
            reference="value",
            doc="A secret string, such as a password, that is generated once.",
            example={},
        ),
    )

    async def start(self, item: Item, desired: Json, signals: Sequence[Json]) -> Json:
        dice = self.cloud.clock.dice
        pools = [(_CHARACTERS[each["class"]], each["min"]) for each in desired["character_classes"]]
        pools += [
            (each["sequence"], each["min"]) for each in desired.get("character_sequences", [])
        ]
        picked = [dice.choice(pool) for pool, least in pools for _ in range(least)]
        any_of_them = sorted({character for pool, _ in pools for character in pool})
        picked += [dice.choice(any_of_them) for _ in range(desired["length"] - len(picked))]
        dice.shuffle(picked)
        return {"value": "".join(picked)}


class TestResource(TimedRecord):
    name = "trial"
    hot_types = (
        ResourceType(
            "OS::Heat::TestResource",
            {
                "value": Prop(
                    default="test_string",
                    blank_counts=True,
                    doc="What its attribute `output` gives.",
                    on_change="replaces, with `update_replace`",
                ),
                "update_replace_value": Prop(fixed=True, doc="Change it to force a replacement."),
                "update_replace": flag(False, doc="Whether a new `value` replaces it."),
                "fail": flag(False, doc="Whether its create or update fails.", samples=[False]),
                "wait_secs": Prop(
                    coerce.number, default=0, doc="Seconds that each action takes. -1 is for ever."
                ),
                "action_wait_secs": Prop(
                    keys={
                        action: Prop(coerce.number, doc=f"Seconds that its {action} takes.")
                        for action in ("create", "update", "delete")
                    },
                    doc="Overrides `wait_secs` for single actions.",
                ),
                **dict.fromkeys(("client_name", "entity_name"), Prop(doc=_LOAD_TEST)),
                **dict.fromkeys(
                    ("constraint_prop_secs", "attr_wait_secs"), Prop(coerce.number, doc=_LOAD_TEST)
                ),
            },
            {"output": "value"},
            doc="Takes time or fails on request, for trying out templates.",
            example={},
        ),
    )

    def forcing(self, sent: Json, desired: Json) -> list[str]:
        fixed = self.fixed if desired["update_replace"] is False else (*self.fixed, "value")
        return [name for name in fixed if sent.get(name) != desired.get(name)]

    def _begun(self, fields: Json, action: str, **more: Any) -> Json:
        seconds = fields.get("action_wait_secs", {}).get(action, fields["wait_secs"])
        return self.begun("taking its time", seconds=seconds, value=fields["value"], **more)

    async def start(self, item: Item, desired: Json, signals: Sequence[Json]) -> Json:
        return self._begun(desired, "update" if item.seen else "create")

    async def leave(self, item: Item, signals: Sequence[Json]) -> Json | None:
        seen = self._begun(item.fields, "delete", leaving=True)
        return seen if seen["seconds"] > 0 else None

    def follow(self, item: Item, signals: Sequence[Json]) -> Json:
        if not 0 <= item.seen["seconds"] <= self.waited(item):  # A negative time never ends.
            return item.seen
        fails = item.fields["fail"] and not item.seen.get("leaving")
        return self.ended(item, "it was told to fail" if fails else "")


class Delay(TimedRecord):
    name = "delay"
    hot_types = (
        ResourceType(
            "OS::Heat::Delay",
            {
                "min_wait": at_least(0, coerce.number, default=0, doc="The seconds that it waits."),
                "max_jitter": at_least(
                    0, coerce.number, default=0, doc="Up to so many more, at random."
                ),
                "jitter_multiplier": at_least(
                    0, coerce.number, default=1, doc="A factor for those."
                ),
                "actions": Prop(
                    items=one_of("CREATE", "DELETE", "SUSPEND", "RESUME"),
                    default=["CREATE"],
                    doc="When it waits.",
                ),
            },
            doc="Holds up what depends on it for a while.",
            example={"min_wait": 1},
        ),
    )

    def _begun(self, fields: Json, **more: Any) -> Json:
        jitter = self.cloud.clock.dice.random() * fields["max_jitter"] * fields["jitter_multiplier"]
        seconds = fields["min_wait"] + jitter
        return self.begun(f"waiting for {seconds:.0f} s", seconds=seconds, **more)

    def is_stale(self, item: Item, wanted: Json) -> bool:
        return bool(item.seen.get("leaving"))

    async def start(self, item: Item, desired: Json, signals: Sequence[Json]) -> Json:
        waits = "CREATE" in desired["actions"]
        return self._begun(desired) if waits else {"state": "done", "reason": ""}

    async def leave(self, item: Item, signals: Sequence[Json]) -> Json | None:
        return (
            self._begun(item.fields, leaving=True) if "DELETE" in item.fields["actions"] else None
        )

    def follow(self, item: Item, signals: Sequence[Json]) -> Json:
        return self.ended(item) if self.waited(item) >= item.seen["seconds"] else item.seen
