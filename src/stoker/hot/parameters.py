"""A template's parameters: their types, defaults and constraints."""

from dataclasses import dataclass, field
from typing import Any, Self

from stoker.base.errors import suggestion
from stoker.base.values import UNKNOWN, is_known, leaves
from stoker.hot.constraints import CONSTRAINTS, Check
from stoker.hot.findings import Findings, Place, TemplateError, TooMuch
from stoker.hot.source import Map
from stoker.hot.versions import OCATA, QUEENS
from stoker.schema import coerce, formats
from stoker.schema.limits import Excess

_KEYS = ("type", "label", "description", "default", "hidden", "constraints", "immutable", "tags")


@dataclass
class Parameter:
    name: str
    type: str  # Empty if it has none, which has been noted.
    default: Any
    hidden: bool
    immutable: bool
    place: Place
    _checks: list[tuple[Check, Map]] = field(default_factory=list)
    _object_constraints: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, name: str, body: Map, version: str, findings: Findings) -> Self:
        body.allow_only(_KEYS, f"key in parameter {name!r}:", findings)
        if "tags" in body and (version < QUEENS or not isinstance(body["tags"], list)):
            message = f"tags must be a list, and need heat_template_version {QUEENS} or later"
            findings.error(TemplateError(body.at("tags"), message))
        sort = body.get("type")
        if not isinstance(sort, str) or sort not in coerce.BY_TYPE:
            hint = suggestion(sort, coerce.BY_TYPE) or f": one of {', '.join(coerce.BY_TYPE)}"
            findings.error(
                TemplateError(body.at("type"), f"parameter {name!r} needs a known type{hint}")
            )
            sort = ""
        hidden, immutable = (_is_set(body.get(key)) for key in ("hidden", "immutable"))
        parameter = cls(name, sort, body.get("default"), hidden, immutable, body.place)
        if hidden:
            findings.secrets.add(parameter.default)
        constraints = body.get("constraints") or []
        if not isinstance(constraints, list) or not all(isinstance(c, Map) for c in constraints):
            message = "constraints must be a list of mappings"
            findings.error(TemplateError(body.at("constraints"), message))
        elif sort:
            for constraint in constraints:
                with findings.noting():
                    parameter._constrain(constraint, version, findings)
            if parameter.default is not None and parameter._checks and sort != "json":
                with findings.noting():  # As in Heat, it must fit even if it is not used.
                    parameter.accept(parameter.default, custom=False)
        return parameter

    def _constrain(self, constraint: Map, version: str, findings: Findings) -> None:
        constraint.allow_only([*CONSTRAINTS, "description"], "constraint", findings)
        if not constraint.keys() - {"description"}:
            raise TemplateError(constraint.place, f"a constraint of {self.name!r} says nothing")
        for name, (read, sorts) in CONSTRAINTS.items():
            if name not in constraint:
                continue
            try:
                if self.type not in sorts:
                    raise ValueError(f"does not go with the type {self.type}")
                if name == "modulo" and version < OCATA:
                    raise ValueError(f"needs heat_template_version {OCATA} or later")
                self._checks.append((read(constraint[name], self.type), constraint))
            except ValueError as error:
                message = f"parameter {self.name!r}: its {name} {error}"
                raise TemplateError(constraint.at(name), message) from None
        if (custom := constraint.get("custom_constraint")) in formats.OBJECTS:
            self._object_constraints.append(custom)
        elif custom in formats.UNCHECKED:
            message = f"the constraint {custom} of parameter {self.name!r} is not checked"
            findings.warn(TemplateError(constraint.place, message))

    def accept(self, value: Any, *, custom: bool = True) -> Any:
        """The value in the parameter's type. A message never repeats it, as it may be hidden."""
        if not self.type:
            return UNKNOWN
        if not is_known(value):
            return value
        try:
            value = self._coerced(value)
        except ValueError as error:
            raise TemplateError(self.place, f"parameter {self.name!r} {error}") from None
        for check, constraint in self._checks:
            try:
                if custom or "custom_constraint" not in constraint:
                    check(value)
            except ValueError as error:
                why = f" ({constraint['description']})" if "description" in constraint else ""
                message = f"parameter {self.name!r} {error}{why.replace(chr(10), ' ')}"
                raise TemplateError(constraint.place, message) from None
            except Excess as excess:
                message = f"matching the pattern of parameter {self.name!r} {excess}"
                raise TooMuch(constraint.place, message) from None
        return value

    def _coerced(self, value: Any) -> Any:
        """Templates lean on Heat's leniency here, as with `default: []` for a string."""
        if self.type == "string":
            return coerce.encodable(str(value))
        if self.type == "number" and isinstance(value, bool):
            return value
        return coerce.BY_TYPE[self.type](value)

    def names(self, value: Any) -> list[tuple[str, str]]:
        """Each constraint that asks for an existing object, with each name that it applies to."""
        given = [str(each) for each in leaves(value) if is_known(each) and each != ""]
        return [(constraint, name) for constraint in self._object_constraints for name in given]


def _is_set(flag: Any) -> bool:
    try:
        return flag is not None and coerce.boolean(flag)
    except ValueError:
        return True  # The safer reading.
