"""YAML as Heat reads it (1.1, dates as text), with line numbers and a bound on aliases."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import yaml
from yaml.constructor import SafeConstructor

from stoker.errors import BadInput, suggestion

MOST_VALUES = 2_000_000  # After aliases are expanded.
DEEPEST = 100
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    _TAG + name: getattr(SafeConstructor(), f"construct_yaml_{name}")
    for name in ("null", "bool", "int", "float")
}
_TEXT_TAGS = {_TAG + name for name in ("str", "timestamp", "value", "merge")}


@dataclass(frozen=True, slots=True)
class Place:
    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class TemplateError(BadInput):
    def __init__(self, place: Place, message: str) -> None:
        super().__init__(f"{place}: {message}")
        self.place = place
        self.message = message


class Map(dict[Any, Any]):
    """A mapping that remembers where it and each of its keys were written."""

    __slots__ = ("lines", "place")

    def __init__(self, place: Place) -> None:
        super().__init__()
        self.place = place
        self.lines: dict[Any, int] = {}

    def at(self, key: Any) -> Place:
        return Place(self.place.file, self.lines.get(key, self.place.line))

    def section(self, key: Any, what: str = "") -> "Map":
        """The mapping under a key. An empty or absent one is fine."""
        value = self.get(key)
        if value is None:
            return Map(self.at(key))
        if not isinstance(value, Map):
            message = f"{what or key} must be a mapping, not {describe(value)}"
            raise TemplateError(self.at(key), message)
        return value

    def allow_only(self, keys: Iterable[str], what: str) -> None:
        for key in self:
            if key not in keys:
                raise TemplateError(self.at(key), f"unknown {what} {key!r}{suggestion(key, keys)}")


def describe(value: Any) -> str:
    """A value's sort, for a message. The value itself may be a secret."""
    sorts = {dict: "a mapping", list: "a list", str: "a string", bool: "a boolean"}
    named = (name for sort, name in sorts.items() if isinstance(value, sort))
    return next(named, "nothing" if value is None else "a number")


def load(text: str, file: str) -> Map:
    if text.lstrip().startswith("{"):
        text = _json_as_yaml(text)
    try:
        _check_depth(text, file)
        node = yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = mark.line + 1 if mark else 0
        written = "".join(text.split("\n")[line - 1 : line])
        tab = "\t" in written[: len(written) - len(written.lstrip())]
        problem = "a tab is used for indentation; use spaces" if tab else error.problem
        raise TemplateError(Place(file, line), f"broken YAML: {problem}") from None
    except yaml.YAMLError as error:
        raise TemplateError(Place(file), f"broken YAML: {str(error).splitlines()[0]}") from None
    value = _Builder(file).build(node, 0) if node else None
    if value is None:
        return Map(Place(file))
    if not isinstance(value, Map):
        raise TemplateError(Place(file, 1), f"it must hold a mapping, not {describe(value)}")
    return value


def _json_as_yaml(text: str) -> str:
    """JSON is YAML, but for tabs as indentation and for characters escaped in two halves."""

    def whole(escape: re.Match[str]) -> str:
        return escape[0] if escape[0] == "\\\\" else str(json.loads(f'"{escape[0]}"'))

    text = re.sub(r"(?m)^[ \t]+", " ", text)
    return re.sub(r"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}", whole, text)


def _check_depth(text: str, file: str) -> None:
    """The C composer recurses, and would crash the process."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > DEEPEST:
            raise TemplateError(Place(file), f"it is nested more than {DEEPEST} deep")


class _Builder:
    def __init__(self, file: str) -> None:
        self._file = file
        self._budget = MOST_VALUES

    def _place(self, node: yaml.Node) -> Place:
        return Place(self._file, node.start_mark.line + 1)

    def build(self, node: yaml.Node, depth: int) -> Any:
        self._budget -= 1
        if self._budget < 0 or depth > DEEPEST:
            raise TemplateError(self._place(node), "its aliases expand too far")
        if node.tag == _TAG + "map" and isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        if node.tag == _TAG + "seq" and isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.ScalarNode) and node.tag in _TEXT_TAGS:
            return node.value
        try:
            value = _SCALARS[node.tag](node)
        except (KeyError, ValueError, IndexError, yaml.YAMLError):
            raise TemplateError(self._place(node), f"cannot read a value as {node.tag}") from None
        # JSON has no infinity, and all values end up in JSON.
        return node.value if isinstance(value, float) and not math.isfinite(value) else value

    def _mapping(self, node: yaml.MappingNode, depth: int) -> Map:
        result = Map(self._place(node))
        for key_node, value_node in node.value:
            key, value = self.build(key_node, depth + 1), self.build(value_node, depth + 1)
            if isinstance(key, Map | list):
                raise TemplateError(self._place(key_node), f"a key cannot be {describe(key)}")
            if key_node.tag != _TAG + "merge":
                result[key], result.lines[key] = value, key_node.start_mark.line + 1
                continue
            for base in value if isinstance(value, list) else [value]:
                if not isinstance(base, Map):
                    raise TemplateError(self._place(key_node), "only mappings can be merged")
                result.update({k: v for k, v in base.items() if k not in result})
                result.lines = base.lines | result.lines
        return result
