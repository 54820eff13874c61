"""YAML as Heat reads it (1.1, dates as text), with line numbers and a bound on aliases."""

import json
import math
import re
from collections.abc import Collection
from typing import Any

import yaml
from yaml.constructor import SafeConstructor

from stoker.base.errors import suggestion
from stoker.hot.findings import Findings, Place, TemplateError, TooMuch
from stoker.schema.coerce import describe
from stoker.schema.limits import DEEPEST_VALUE, LONGEST_NUMERAL, MOST_VALUES, Excess, weigh

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    _TAG + name: getattr(SafeConstructor(), f"construct_yaml_{name}")
    for name in ("null", "bool", "int", "float")
}
_TEXT_TAGS = {_TAG + name for name in ("str", "timestamp", "value", "merge")}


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

    def allow_only(self, keys: Collection[str], what: str, findings: Findings) -> None:
        for key in self:
            if key not in keys:
                message = f"unknown {what} {key!r}{suggestion(key, keys)}"
                findings.error(TemplateError(self.at(key), message))

    def named(self, key: str, what: str, findings: Findings) -> dict[str, "Map"]:
        """A section's definitions. One that is no mapping is noted, and comes back empty."""
        found = {}
        with findings.noting():
            section = self.section(key)
            for name in section:
                found[str(name)] = body = Map(section.at(name))
                with findings.noting():
                    written = section.section(name, f"{what} {name!r}")
                    body.update(written)
                    body.lines = written.lines
        return found


def load(text: str, file: str, findings: Findings) -> Map:
    if text.lstrip().startswith("{"):
        text = _json_as_yaml(text)
    try:
        _check_depth(text, file)
        node = yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = mark.line + 1 if mark else 0
        problem = _invisible_fault(text.split("\n")[:line]) or str(error.problem)
        problem = re.sub(r"(found [^'\"]*) ['\"].*", r"\1", problem)  # It would quote the file.
        raise TemplateError(Place(file, line), f"broken YAML: {problem}") from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise TemplateError(Place(file), f"broken YAML: {str(error).splitlines()[0]}") from None
    builder = _Builder(file, findings)
    value = builder.build(node) if node else None
    try:
        if builder.has_aliases:
            weigh(value)
    except Excess as excess:
        raise TooMuch(Place(file), f"its aliases expand too far: it {excess}") from None
    if value is None:
        return Map(Place(file))
    if not isinstance(value, Map):
        raise TemplateError(Place(file, 1), f"it must hold a mapping, not {describe(value)}")
    return value


def _invisible_fault(lines: list[str]) -> str:
    """Of the lines up to a syntax error. A key that lacks its space shows on the line after."""
    if lines and re.match(r"[ -]*\t", lines[-1]):
        return "a tab is used for indentation; use spaces"
    for number, written in list(enumerate(lines, 1))[-2:]:
        if re.match(r"[ -]*([\w:.-]+:)?\xa0", written):
            return f"line {number} has a no-break space; use a plain one"
    return ""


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
        if depth > DEEPEST_VALUE:
            raise TooMuch(Place(file), f"it is nested more than {DEEPEST_VALUE} deep")


class _Builder:
    """An alias gives the very value of its anchor, so a file costs no more than its size."""

    def __init__(self, file: str, findings: Findings) -> None:
        self.has_aliases = False
        self._file = file
        self._findings = findings
        self._built: dict[yaml.Node, Any] = {}
        self._merges_left = MOST_VALUES

    def _place(self, node: yaml.Node) -> Place:
        return Place(self._file, node.start_mark.line + 1)

    def _unreadable(self, node: yaml.Node) -> TemplateError:
        """The message leaves out the tag, which may be a password that lacks its quotes."""
        if node.tag in _SCALARS:
            message = f"cannot read a value as {node.tag.removeprefix(_TAG)}"
        else:
            message = "a value that starts with '!' is a tag in YAML: put it in quotes"
        return TemplateError(self._place(node), message)

    def build(self, node: yaml.Node) -> Any:
        if node not in self._built:
            self._built[node] = node
            self._built[node] = self._construct(node)
        elif self._built[node] is node:
            raise TemplateError(self._place(node), "its aliases expand too far: one holds itself")
        else:
            self.has_aliases = True
        return self._built[node]

    def _construct(self, node: yaml.Node) -> Any:
        if node.tag == _TAG + "map" and isinstance(node, yaml.MappingNode):
            return self._mapping(node)
        if node.tag == _TAG + "seq" and isinstance(node, yaml.SequenceNode):
            return [self.build(item) for item in node.value]
        if not isinstance(node, yaml.ScalarNode):
            raise self._unreadable(node)
        if node.tag in _TEXT_TAGS:
            return node.value
        if node.tag == _TAG + "int" and len(node.value) > LONGEST_NUMERAL:
            message = f"a number may have at most {LONGEST_NUMERAL} digits; quote it if it is text"
            raise TemplateError(self._place(node), message)
        try:
            value = _SCALARS[node.tag](node)
        except (LookupError, ValueError, OverflowError, yaml.YAMLError):
            raise self._unreadable(node) from None
        # JSON has no infinity, and all values end up in JSON.
        return node.value if isinstance(value, float) and not math.isfinite(value) else value

    def _mapping(self, node: yaml.MappingNode) -> Map:
        result = Map(self._place(node))
        written: dict[Any, int] = {}
        for key_node, value_node in node.value:
            key, value = self.build(key_node), self.build(value_node)
            if isinstance(key, Map | list):
                raise TemplateError(self._place(key_node), f"a key cannot be {describe(key)}")
            if key_node.tag == _TAG + "merge":
                self._merge(result, value, self._place(key_node))
                continue
            # Heat's clients send a template as JSON, whose keys are all strings.
            key = key if isinstance(key, str) else json.dumps(key)
            line = key_node.start_mark.line + 1
            if key in written:
                message = f"duplicate key {key!r}: line {line} wins over line {written[key]}"
                self._findings.warn(TemplateError(self._place(key_node), message))
            result[key], written[key] = value, line
        result.lines |= written
        return result

    def _merge(self, result: Map, bases: Any, place: Place) -> None:
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, Map):
                raise TemplateError(place, "only mappings can be merged")
            self._merges_left -= len(base)
            if self._merges_left < 0:
                raise TooMuch(place, "its aliases expand too far")
            for key in base.keys() - result.keys():
                result.lines[key] = base.lines[key]
            result.update({key: value for key, value in base.items() if key not in result})
