"""A template's parameters: their types, defaults and constraints."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from stoker.errors import suggestion
from stoker.hot import coerce
from stoker.hot.source import Map, Place, TemplateError
from stoker.values import is_known

_KEYS = ("type", "label", "description", "default", "hidden", "constraints", "immutable", "tags")


def _within(size: float, bounds: Map, what: str) -> str | None:
    low, high = (
        None if bounds.get(k) is None else coerce.number(bounds[k]) for k in ("min", "max")
    )
    if low is not None and size < low:
        return f"{what}must be at least {low}"
    return f"{what}must be at most {high}" if high is not None and size > high else None


def _allowed(value: Any, choices: list[Any]) -> str | None:
    words = [str(choice) for choice in choices]
    values = value if isinstance(value, list) else [value]
    fine = all(each in choices or str(each) in words for each in values)
    return None if fine else f"must be one of {', '.join(words)}"


def _modulo(value: float, rule: Map) -> str | None:
    step, offset = coerce.number(rule["step"]), coerce.number(rule["offset"])
    return None if value % step == offset % step else f"must be {offset} plus a multiple of {step}"


# Each gives its objection to a value, if it has one.
_CONSTRAINTS: dict[str, Callable[[Any, Any], str | None]] = {
    "length": lambda value, bounds: _within(len(value), bounds, "in length "),
    "range": lambda value, bounds: _within(value, bounds, ""),
    "modulo": _modulo,
    "allowed_values": _allowed,
    "allowed_pattern": lambda value, rule: (
        None if re.fullmatch(rule, value) else f"must match {rule}"
    ),
    # The names that these are about get looked up where a property uses them.
    "custom_constraint": lambda value, name: None,
}


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    default: Any
    hidden: bool
    immutable: bool
    constraints: list[Map]
    place: Place

    @classmethod
    def parse(cls, name: str, body: Map) -> Self:
        body.allow_only(_KEYS, f"key in parameter {name!r}:")
        sort = body.get("type")
        if not isinstance(sort, str) or sort not in coerce.BY_TYPE:
            hint = suggestion(sort, coerce.BY_TYPE) or f": one of {', '.join(coerce.BY_TYPE)}"
            raise TemplateError(body.at("type"), f"parameter {name!r} needs a known type{hint}")
        constraints = body.get("constraints") or []
        if not isinstance(constraints, list) or not all(isinstance(c, Map) for c in constraints):
            raise TemplateError(body.at("constraints"), "constraints must be a list of mappings")
        for constraint in constraints:
            constraint.allow_only([*_CONSTRAINTS, "description"], "constraint")
        hidden, immutable = (str(body.get(k)).lower() == "true" for k in ("hidden", "immutable"))
        return cls(name, sort, body.get("default"), hidden, immutable, constraints, body.place)

    def accept(self, value: Any) -> Any:
        """The value in the parameter's type. A message never repeats it, as it may be hidden."""
        if not is_known(value):
            return value
        try:
            value = coerce.BY_TYPE[self.type](value)
        except ValueError as error:
            raise TemplateError(self.place, f"parameter {self.name!r} {error}") from None
        for constraint in self.constraints:
            for name in constraint.keys() & _CONSTRAINTS:
                try:
                    objection = _CONSTRAINTS[name](value, constraint[name])
                except (
                    TypeError,
                    ValueError,
                    LookupError,
                    ArithmeticError,
                    AttributeError,
                    re.error,
                ):
                    objection = (
                        f"has a {name} constraint that is malformed or does not fit its type"
                    )
                if objection:
                    why = f" ({constraint['description']})" if "description" in constraint else ""
                    raise TemplateError(
                        constraint.place, f"parameter {self.name!r} {objection}{why}"
                    )
        return value
