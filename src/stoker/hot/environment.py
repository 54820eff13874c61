"""Environment files: parameter values, how those of several files merge, and the registry."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urljoin

from stoker.base.errors import BadInput, suggestion
from stoker.base.values import Json
from stoker.hot.findings import Findings, Place, TemplateError
from stoker.hot.parameters import Parameter
from stoker.hot.source import Map
from stoker.schema import coerce
from stoker.schema.coerce import describe
from stoker.schema.properties import REQUIRED, Prop, Schema, at_least, checked, one_of

_STRATEGIES = ("overwrite", "merge", "deep_merge")
_SECTIONS = ("parameters", "parameter_defaults", "parameter_merge_strategies", "resource_registry")
_SECTIONS_OF_LISTS = ("event_sinks", "encrypted_param_names")
_RESTRICTED, _HOOKS = "restricted_actions", "hooks"
HOOKS = [f"{when}-{what}" for what in ("create", "update", "delete") for when in ("pre", "post")]
_CHOICES = {_RESTRICTED: ["update", "replace"], _HOOKS: HOOKS}
MOST_SINKS = 10
_SINK: Schema = {
    "type": one_of("zaqar-queue", required=True),
    "target": REQUIRED,
    "ttl": at_least(60, default=3600),
}
_BUILT_IN = {"OS::Quantum*": "OS::Neutron*"}


def is_template(type_name: str) -> bool:
    return "://" in type_name or type_name.endswith((".yaml", ".yml", ".template", ".json"))


def beside(file: str, reference: str) -> str:
    """The name of a file that another refers to."""
    if "://" in file:  # A template from the web must not name a file of this machine.
        return urljoin(file, reference.removeprefix("file://"))
    if "://" in (reference := reference.removeprefix("file://")):
        return reference
    return posixpath.normpath(posixpath.join(posixpath.dirname(file), reference))


@dataclass(frozen=True)
class Registry:
    """The registry as one template sees it."""

    types: Mapping[str, str]  # A type or a pattern -> another, or a file.
    resources: Json  # A resource's name or a pattern -> its own types, and its members' entries.

    def resolve(self, type_name: str, resource: str, file: str) -> tuple[str, "Registry"]:
        """A built-in type or a file, and the registry for the resources inside that."""
        own = self._entries_for(resource)
        if is_template(type_name):
            return beside(file, type_name), Registry(self.types, own) if self.resources else self
        types = {**_BUILT_IN, **self.types, **{k: v for k, v in own.items() if isinstance(v, str)}}
        key = None
        while not is_template(type_name) and (key := _best_key(types, type_name)):
            target = types.pop(key)  # Each serves once, so that a ring of names comes to an end.
            is_prefix = key.endswith("*") and target.endswith("*")
            type_name = target[:-1] + type_name[len(key) - 1 :] if is_prefix else target
        # A template that stands in for a type may use the real one.
        rest = {k: v for k, v in self.types.items() if k != key} if key else self.types
        return type_name, Registry(rest, own)

    def restricted_actions(self, resource: str) -> list[str]:
        actions = self._entries_for(resource).get(_RESTRICTED)
        return actions if isinstance(actions, list) else []

    def hooks(self, above: str = "") -> Iterator[tuple[str, list[str]]]:
        """Each pattern for a path that has hooks, with those."""
        for pattern, entries in self.resources.items():
            if isinstance(entries, dict):
                if isinstance(names := entries.get(_HOOKS), list):
                    yield above + pattern, names
                yield from Registry({}, entries).hooks(f"{above}{pattern}/")

    def _entries_for(self, resource: str) -> Json:
        own: Json = {}
        for pattern in sorted(self.resources, key=lambda pattern: pattern == resource):
            if isinstance(self.resources[pattern], dict) and fnmatchcase(resource, pattern):
                own |= self.resources[pattern]
        return own


def _best_key(types: Mapping[str, str], name: str) -> str | None:
    """As in Heat, of those that match, the first in the alphabet wins."""
    patterns = (
        k for k, to in types.items() if k.endswith("*") and name.startswith(k[:-1]) and to != name
    )
    return min([*patterns, *([name] if name in types else [])], default=None)


@dataclass
class Environment:
    parameters: Json = field(default_factory=dict)
    parameter_defaults: Json = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)
    resources: Json = field(default_factory=dict)
    event_sinks: list[Json] = field(default_factory=list)
    places: dict[str, Place] = field(default_factory=dict)  # Of each parameter and each file.
    _strategies: dict[str, str] = field(default_factory=dict)

    def add(self, top: Map, declared: Mapping[str, Parameter], findings: Findings) -> None:
        """Lay one more file over those before it."""
        top.allow_only(_SECTIONS + _SECTIONS_OF_LISTS, "environment section", findings)
        if top.get("encrypted_param_names"):
            message = "encrypted_param_names is not supported: only Heat can decrypt those"
            findings.error(TemplateError(top.at("encrypted_param_names"), message))
        with findings.noting():
            self._add_sinks(top)
        with findings.noting():
            self._add_values(self.parameters, top, "parameters", declared, findings)
            section = top.section("parameters")
            self.places |= {name: section.at(name) for name in section}
        with findings.noting():
            self._add_values(self.parameter_defaults, top, "parameter_defaults", declared, findings)
        with findings.noting():
            self._add_registry(top.section("resource_registry"), findings)

    def _add_sinks(self, top: Map) -> None:
        try:
            given = checked({"event_sinks": Prop(items=Prop(keys=_SINK))}, top, strict=False)
        except BadInput as error:
            raise TemplateError(top.at("event_sinks"), str(error)) from None
        self.event_sinks += [e for e in given.get("event_sinks", ()) if e not in self.event_sinks]
        if len(self.event_sinks) > MOST_SINKS:
            raise TemplateError(top.at("event_sinks"), f"a stack may have {MOST_SINKS} event sinks")

    def _add_values(
        self,
        values: Json,
        top: Map,
        key: str,
        declared: Mapping[str, Parameter],
        findings: Findings,
    ) -> None:
        strategies, section = top.section("parameter_merge_strategies"), top.section(key)
        for name, value in section.items():
            with findings.noting():
                self._set(values, name, value, declared.get(name), strategies, section.at(name))

    def _add_registry(self, registry: Map, findings: Findings) -> None:
        for name, target in self._entries(registry, findings).items():
            if name == "resources" and isinstance(target, dict):
                self.resources |= target
            elif isinstance(target, dict | list):
                message = f"{name!r} must map to a type or a file, not to {describe(target)}"
                findings.error(TemplateError(registry.at(name), message))
            elif target:
                self.types[name] = target
            else:
                self.types.pop(name, None)

    def _entries(self, registry: Map, findings: Findings) -> Json:
        entries: Json = {}
        for name, target in registry.items():
            if name == "base_url" and not isinstance(target, Map):
                findings.error(TemplateError(registry.at(name), f"{name} is not supported"))
            elif name in _CHOICES and not isinstance(target, Map):
                entries[name] = actions = target if isinstance(target, list) else [target]
                if not all(action in _CHOICES[name] for action in actions):
                    message = f"{name} must be {', '.join(_CHOICES[name])}, or a list of these"
                    findings.error(TemplateError(registry.at(name), message))
            elif isinstance(target, Map):
                entries[name] = self._entries(target, findings)
            elif not isinstance(target, str | None):
                message = f"{name!r} must map to a type or a file, not to {describe(target)}"
                findings.error(TemplateError(registry.at(name), message))
            elif target and is_template(target):
                entries[name] = file = beside(registry.place.file, target)
                self.places[file] = registry.at(name)
            else:
                entries[name] = target
        return entries

    def _set(
        self,
        values: Json,
        name: str,
        value: Any,
        parameter: Parameter | None,
        strategies: Map,
        place: Place,
    ) -> None:
        earlier = self._strategies.get(name)
        strategy = strategies.get(name) or earlier or strategies.get("default") or "overwrite"
        if strategy not in _STRATEGIES:
            message = f"unknown merge strategy {strategy!r}{suggestion(strategy, _STRATEGIES)}"
            raise TemplateError(strategies.at(name if name in strategies else "default"), message)
        if value is None:
            return
        if earlier not in (None, strategy):
            message = f"an earlier file gave parameter {name!r} the merge strategy {earlier}"
            raise TemplateError(place, message)
        self._strategies[name] = strategy
        if name not in values or strategy == "overwrite":
            values[name] = value
            return
        read = coerce.BY_TYPE.get(parameter.type if parameter else "", lambda value: value)
        try:
            values[name] = _merged(read(values[name]), read(value), strategy == "deep_merge")
        except ValueError as error:
            raise TemplateError(place, f"parameter {name!r} {error}") from None


def _merged(old: Any, new: Any, deep: bool) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        given = {key: part for key, part in new.items() if part is not None}
        return old | {
            key: _merged(old[key], part, deep)
            if deep and old.get(key) and isinstance(part, dict | list | str)
            else part
            for key, part in given.items()
        }
    if describe(old) != describe(new) or isinstance(new, bool):
        raise ValueError(f"cannot be merged: it is {describe(old)}, and then {describe(new)}")
    return old + new
