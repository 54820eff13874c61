"""Evaluates expressions. What is computed from an unknown value is unknown."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from stoker.errors import suggestion
from stoker.hot.bundle import beside
from stoker.hot.functions import CONDITION_FUNCTIONS, FUNCTIONS, UNSUPPORTED, Function
from stoker.hot.source import Map, Place, TemplateError, describe
from stoker.hot.template import Template
from stoker.values import UNKNOWN, NotKnownYet, Unknown, is_known

_OMITTED = object()  # What a two-part `if` gives when its condition is false.


class Surroundings(Protocol):
    """What an expression can refer to. A name that is not there raises `ValueError`."""

    def parameter(self, name: str) -> Any: ...

    def reference(self, resource: str) -> Any: ...

    def attribute(self, resource: str, path: Sequence[Any]) -> Any: ...

    def file(self, name: str) -> str: ...


def dig(value: Any, path: Sequence[Any]) -> Any:
    """The part of a value at a path of keys and indexes, or None."""
    for step in path:
        if isinstance(value, Unknown):
            return UNKNOWN
        try:
            value = value[int(step)] if isinstance(value, list | str) else value[step]
        except (LookupError, TypeError, ValueError):
            return None
    return value


def is_call(expression: Map) -> bool:
    names = ("get_param", "get_resource", "get_attr", "get_file", "if", *FUNCTIONS)
    return len(expression) == 1 and next(iter(expression)) in names


class Evaluator:
    def __init__(self, template: Template, surroundings: Surroundings) -> None:
        self._template = template
        self._surroundings = surroundings
        self._deciding: list[str] = []
        self._decided: dict[str, bool] = {}
        # These look outside their argument, or do not evaluate all of it.
        self._forms: dict[str, Callable[[Any, Place], Any]] = {
            "get_param": self._get_param,
            "get_resource": self._get_resource,
            "get_attr": self._get_attr,
            "get_file": self._get_file,
        } | ({"if": self._if} if template.version >= "2016-10-14" else {})

    def value(self, expression: Any) -> Any:
        result = self._value(expression)
        return None if result is _OMITTED else result

    def _value(self, expression: Any) -> Any:
        if isinstance(expression, list):
            return [value for item in expression if (value := self._value(item)) is not _OMITTED]
        if not isinstance(expression, Map):
            return expression
        name = next(iter(expression)) if len(expression) == 1 else None
        if name in self._forms:
            try:
                return self._forms[name](expression[name], expression.place)
            except ValueError as error:
                raise TemplateError(expression.place, f"{name}: {error}") from None
        if name in UNSUPPORTED:
            raise TemplateError(expression.place, f"the function {name} is not supported")
        if name in FUNCTIONS and FUNCTIONS[name].since <= self._template.version:
            return self._call(name, FUNCTIONS[name], expression)
        values = {key: self._value(part) for key, part in expression.items()}
        return {key: value for key, value in values.items() if value is not _OMITTED}

    def _call(self, name: str, function: Function, call: Map) -> Any:
        argument = self.value(call[name])
        if not is_known(argument):
            return UNKNOWN
        try:
            return function.compute(argument)
        except TypeError:
            raise TemplateError(call.place, f"{name} takes {function.usage}") from None
        except ValueError as error:
            raise TemplateError(call.place, f"{name}: {error}") from None

    def holds(self, condition: Any, place: Place) -> bool:
        """A condition shapes the stack, so it cannot be left unknown."""
        if isinstance(condition, bool):
            return condition
        if isinstance(condition, str):
            return self._named_condition(condition, place)
        if isinstance(condition, Map) and len(condition) == 1:
            ((name, argument),), place = condition.items(), condition.place
            if name == "not":
                return not self.holds(argument, place)
            if name in ("and", "or") and isinstance(argument, list) and len(argument) > 1:
                return {"and": all, "or": any}[name]([self.holds(part, place) for part in argument])
            function = CONDITION_FUNCTIONS.get(name)
            result = self._call(name, function, condition) if function else self.value(condition)
            if isinstance(result, Unknown):
                raise NotKnownYet(place)
            if isinstance(result, bool):
                return result
        raise TemplateError(place, f"a condition must be true or false, not {describe(condition)}")

    def _named_condition(self, name: str, place: Place) -> bool:
        conditions = self._template.conditions
        if name not in conditions:
            hint = suggestion(name, map(str, conditions))
            raise TemplateError(place, f"there is no condition {name!r}{hint}")
        if name in self._deciding:
            cycle = " -> ".join([*self._deciding, name])
            raise TemplateError(place, f"these conditions form a cycle: {cycle}")
        if name not in self._decided:
            self._deciding.append(name)
            try:
                self._decided[name] = self.holds(conditions[name], conditions.at(name))
            finally:
                self._deciding.pop()
        return self._decided[name]

    def _if(self, argument: Any, place: Place) -> Any:
        match argument:
            case [condition, then, otherwise]:
                return self._value(then if self.holds(condition, place) else otherwise)
            case [condition, then] if self._template.version >= "2021-04-16":
                return self._value(then) if self.holds(condition, place) else _OMITTED
        raise ValueError("it takes [condition, value if true, value if false]")

    def _name_and_path(self, argument: Any, place: Place) -> tuple[str, list[Any]]:
        value = self.value(argument)
        name, *path = value if isinstance(value, list) and value else [value]
        if isinstance(name, Unknown):
            raise NotKnownYet(place)
        if isinstance(name, dict | list | None):
            raise ValueError(f"it needs a name, not {describe(name)}")
        return str(name), path

    def _get_param(self, argument: Any, place: Place) -> Any:
        name, path = self._name_and_path(argument, place)
        value = self._surroundings.parameter(name)
        if not is_known(path):
            return UNKNOWN
        found = dig(value, path)
        return "" if found is None and path else found  # As in Heat.

    def _get_resource(self, argument: Any, place: Place) -> Any:
        return self._surroundings.reference(self._name_and_path(argument, place)[0])

    def _get_attr(self, argument: Any, place: Place) -> Any:
        if not isinstance(argument, list):
            raise ValueError("it takes [resource, attribute, ...]")
        name, path = self._name_and_path(argument, place)
        if not is_known(path):
            self._surroundings.reference(name)
            return UNKNOWN
        return self._surroundings.attribute(name, path)

    def _get_file(self, argument: Any, place: Place) -> str:
        if not isinstance(argument, str):
            raise ValueError("it takes the plain name of a file")
        return self._surroundings.file(beside(self._template.file, argument))
