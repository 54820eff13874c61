"""Evaluates expressions. What is computed from an unknown value is unknown."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from stoker.base.errors import suggestion
from stoker.base.masking import Secrets
from stoker.base.values import UNKNOWN, NotKnownYet, Unknown, is_known, shaping
from stoker.hot.budget import Budget
from stoker.hot.environment import beside
from stoker.hot.findings import Malformed, Place, TemplateError, TooMuch
from stoker.hot.functions import CLOUDFORMATION, EQUALS, SPANS, Function, functions_of, query
from stoker.hot.source import Map
from stoker.hot.template import Template
from stoker.hot.versions import JUNO, LIBERTY, PIKE, WALLABY
from stoker.schema import limits
from stoker.schema.coerce import describe

_OMITTED = object()  # What a two-part `if` gives when its condition is false.
_FACADES = {
    "metadata": "Metadata",
    "deletion_policy": "DeletionPolicy",
    "update_policy": "UpdatePolicy",
}


class Surroundings(Protocol):
    """What an expression can refer to. A name that is not there raises `ValueError`."""

    secrets: Secrets
    budget: Budget

    def parameter(self, name: str) -> Any: ...

    def reference(self, resource: str, place: Place) -> Any: ...

    def attribute(self, resource: str, path: Sequence[Any], place: Place) -> Any: ...

    def file(self, name: str) -> Any: ...

    def facade(self, key: str) -> Any:
        """A part of the definition of the resource that this template stands for."""

    def zones(self) -> Any: ...

    @property
    def lacks_parameters(self) -> bool:
        """Whether the template is being checked without values for some of its parameters."""

    def report(self, error: TemplateError) -> None:
        """Raise it, or note it. Evaluation then goes on, with an unknown value in its place."""

    def warn(self, warning: TemplateError) -> None: ...


def dig(value: Any, path: Sequence[Any], *, loosely: bool = False) -> Any:
    """The part of a value at a path of keys and indexes, or None.

    Loosely, as `get_param` does it, "0" is an index too, and what is not there is an empty string.
    """
    for step in path:
        if isinstance(value, Unknown):
            return UNKNOWN
        try:
            is_index = loosely and isinstance(value, list | str) and isinstance(step, str)
            value = value[int(step) if is_index else step]
        except (LookupError, TypeError, ValueError):
            return "" if loosely else None
    return value


def is_call(expression: Any) -> bool:
    return isinstance(expression, Map) and len(expression) == 1 and next(iter(expression)) in SPANS


class Evaluator:
    def __init__(self, template: Template, surroundings: Surroundings) -> None:
        self._template = template
        self._version = template.version
        self._functions = functions_of(template.version)
        if template.is_cloudformation:
            self._functions = self._functions | CLOUDFORMATION
        self._surroundings = surroundings
        self._deciding: list[str] = []
        self._decided: dict[str, bool] = {}

    def value(self, expression: Any) -> Any:
        result = self._value(expression)
        return None if result is _OMITTED else result

    def _value(self, expression: Any) -> Any:
        if isinstance(expression, list):
            return [value for item in expression if (value := self._value(item)) is not _OMITTED]
        if not isinstance(expression, Map):
            return expression
        if name := self._function_in(expression):
            try:
                return self._call(name, expression, self.value)
            except TemplateError as error:
                self._surroundings.report(error)
                return UNKNOWN
            except NotKnownYet:
                if not self._surroundings.lacks_parameters:
                    raise
                return UNKNOWN
        values = {key: self._value(part) for key, part in expression.items()}
        return {key: value for key, value in values.items() if value is not _OMITTED}

    def _function_in(self, expression: Map) -> str:
        if not is_call(expression):
            return ""
        name: str = next(iter(expression))
        since, _ = SPANS[name]
        if since <= self._version or self._template.is_cloudformation:
            return name
        if since == "9":  # No version of HOT has it.
            return ""
        message = f"{name} is plain data here: as a function it needs heat_template_version {since}"
        self._surroundings.warn(TemplateError(expression.place, message))
        return ""

    def _call(self, name: str, call: Map, evaluate: Callable[[Any], Any]) -> Any:
        function = EQUALS if name == EQUALS.name else self._functions.get(name)
        if fault := self._fault_in(name, function, call[name]):
            raise Malformed(call.place, f"{name}: {fault}")
        try:
            with self._surroundings.budget.computing():
                if function:
                    return self._compute(function, evaluate(call[name]))
                if name == "get_param":
                    return self._get_param(evaluate(call[name]))
                return _FORMS[name](self, call[name], call.place)
        except ValueError as error:
            raise TemplateError(call.place, f"{name}: {error}") from None
        except limits.Excess as excess:
            raise TooMuch(call.place, f"{name} {excess}") from None
        except RecursionError:  # Conditions and names chain values that are each within limits.
            raise TooMuch(call.place, f"{name} builds on itself, or on too many others") from None

    def _fault_in(self, name: str, function: Function | None, written: Any) -> str:
        """What is wrong with a call as it is written."""
        if function:
            return "" if function.fits(written) else f"it takes {function.usage}"
        if self._template.is_cloudformation:
            return ""
        if name in SPANS and (until := SPANS[name][1]) <= self._version:
            return f"heat_template_version {until} and later no longer have it"
        return ""

    def _compute(self, function: Function, argument: Any) -> Any:
        misuse, secrets = ValueError(f"it takes {function.usage}"), self._surroundings.secrets
        if not function.fits(argument):
            raise misuse
        limits.weigh(argument)
        is_query = function.name == "yaql"
        try:
            if not (function.takes_holes or is_known(argument)):
                if is_query and isinstance(argument["expression"], str):
                    query.parse(argument["expression"])
                return UNKNOWN
            answers = self._template.answers
            result = query.recall(answers, argument) if is_query else function.compute(argument)
        except TypeError:
            raise misuse from None
        except NotKnownYet:
            return UNKNOWN
        except ValueError:
            if is_query and secrets.taint(argument):  # The library quotes what it has made of it.
                raise ValueError("it fails on a secret value, so no details are shown") from None
            raise
        if function.disguises and secrets.taint(argument):
            secrets.add_derived(result, argument)
        elif function.edits and (edited := secrets.found_in(argument[function.edits])):
            if edited - secrets.found_in(result):  # A placeholder was inside a secret.
                secrets.add_derived(result, argument)
        return result

    # Conditions

    def holds(self, condition: Any, place: Place) -> bool:
        """A condition shapes the stack, so it cannot be left unknown."""
        value = shaping(self._in_condition(condition))
        if isinstance(value, str):
            return self._named_condition(value, place)
        if not isinstance(value, bool | None):
            message = f"a condition must be true, false or the name of one, not {describe(value)}"
            raise TemplateError(place, message)
        return value is not False

    def _named_condition(self, name: str, place: Place) -> bool:
        conditions = self._template.conditions
        if name not in conditions:
            hint = suggestion(name, map(str, conditions))
            raise TemplateError(place, f"there is no condition {name!r}{hint}")
        if name in self._deciding:
            cycle = " -> ".join([*self._deciding, name])
            raise TemplateError(place, f"these conditions form a cycle: {cycle}")
        if name not in self._decided:
            if len(self._deciding) >= limits.DEEPEST_VALUE:
                raise TooMuch(place, f"conditions build on more than {limits.DEEPEST_VALUE} others")
            self._deciding.append(name)
            try:
                verdict = shaping(self._in_condition(conditions[name]))
            finally:
                self._deciding.pop()
            if not isinstance(verdict, bool):
                message = f"condition {name!r} must be true or false, not {describe(verdict)}"
                raise TemplateError(conditions.at(name), message)
            self._decided[name] = verdict
        return self._decided[name]

    def check_condition(self, name: Any) -> None:
        written, place = self._template.conditions[name], self._template.conditions.at(name)
        if not isinstance(written, bool) and not self._condition_function_in(written):
            raise TemplateError(place, f"condition {name!r} must be true, false or a function")

    def _condition_function_in(self, expression: Any) -> str:
        if not (isinstance(expression, Map) and len(expression) == 1):
            return ""
        name = next(iter(expression))
        later = ("yaql", "contains") if self._version >= PIKE else ()
        if name in ("get_param", "equals", "not", "and", "or", *later):
            return str(name)
        if self._template.is_cloudformation and name in ("Ref", "Fn::FindInMap"):
            return str(name)
        if self._function_in(expression):
            raise TemplateError(expression.place, f"a condition cannot use {name} in this version")
        return ""

    def _in_condition(self, expression: Any) -> Any:
        if isinstance(expression, list):
            return list(map(self._in_condition, expression))
        if name := self._condition_function_in(expression):
            return self._call(name, expression, self._in_condition)
        if isinstance(expression, Map):
            return {key: self._in_condition(part) for key, part in expression.items()}
        return expression

    def _not(self, argument: Any, place: Place) -> bool:
        if argument is None:
            raise ValueError("it takes a condition")
        return not self.holds(argument, place)

    def _verdicts(self, argument: Any, place: Place) -> Any:
        if not isinstance(argument, list) or len(argument) < 2:
            raise ValueError("it takes a list of two or more conditions")
        return (self.holds(part, place) for part in self._in_condition(argument))

    def _if(self, argument: Any, place: Place) -> Any:
        match argument:
            case [condition, then, otherwise]:
                return self._value(then if self.holds(condition, place) else otherwise)
            case [condition, then] if self._version >= WALLABY:
                return self._value(then) if self.holds(condition, place) else _OMITTED
        raise ValueError("it takes [condition, value if true, value if false]")

    # Functions that look outside their argument

    def _get_param(self, argument: Any) -> Any:
        name, *path = argument if isinstance(argument, list) and argument else [argument]
        if isinstance(name, Unknown):
            return UNKNOWN
        value = self._surroundings.parameter(_name(name))
        part = dig(value, path, loosely=True) if is_known(path) else UNKNOWN
        if path and isinstance(value, str):  # An index picks one character.
            self._surroundings.secrets.add_pieces(part, value)
        return part

    def _get_resource(self, argument: Any, place: Place) -> Any:
        return self._surroundings.reference(_name(self.value(argument)), place)

    def _ref(self, argument: Any, place: Place) -> Any:
        if _name(argument) in self._template.resources:
            return self._surroundings.reference(argument, place)
        return self._surroundings.parameter(argument)

    def _get_attr(self, argument: Any, place: Place) -> Any:
        if not isinstance(argument, list) or len(argument) < (1 if self._version >= LIBERTY else 2):
            raise ValueError("it takes [resource, attribute, ...]")
        name, *path = map(self.value, argument)
        if not is_known(path):
            self._surroundings.reference(_name(name), place)
            return UNKNOWN
        if path and not isinstance(path[0], str):
            raise ValueError(f"an attribute's name cannot be {describe(path[0])}")
        if self._version < JUNO:  # A group then gets only the name, and the path picks a member.
            return dig(self._surroundings.attribute(_name(name), path[:1], place), path[1:])
        return self._surroundings.attribute(_name(name), path, place)

    def _get_file(self, argument: Any, place: Place) -> Any:
        if not isinstance(argument, str):
            raise ValueError("it takes the plain name of a file")
        return self._surroundings.file(beside(self._template.file, argument))

    def _facade(self, argument: Any, spellings: dict[str, str]) -> Any:
        if argument not in list(spellings):
            raise ValueError(f"it takes one of {', '.join(spellings)}")
        return self._surroundings.facade(spellings[argument])


def _name(value: Any) -> str:
    if not isinstance(shaping(value), str):
        raise ValueError(f"it needs a name, not {describe(value)}")
    return str(value)


# These get their argument as it was written.
_FORMS: dict[str, Callable[[Evaluator, Any, Place], Any]] = {
    "get_resource": Evaluator._get_resource,
    "get_attr": Evaluator._get_attr,
    "get_file": Evaluator._get_file,
    "Ref": Evaluator._ref,
    "if": Evaluator._if,
    "not": Evaluator._not,
    "and": lambda self, argument, place: all(self._verdicts(argument, place)),
    "or": lambda self, argument, place: any(self._verdicts(argument, place)),
    "resource_facade": lambda self, key, _: self._facade(key, {key: key for key in _FACADES}),
    "Fn::ResourceFacade": lambda self, key, _: self._facade(
        key, {v: k for k, v in _FACADES.items()}
    ),
    "Fn::GetAZs": lambda self, *_: self._surroundings.zones(),
}
