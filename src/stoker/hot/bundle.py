"""A template with every file and value that it needs. The state keeps one, whole."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from stoker.base.errors import suggestion
from stoker.base.masking import Secrets
from stoker.base.values import Json, leaves
from stoker.hot.environment import Environment, Registry, beside, is_template
from stoker.hot.evaluate import dig
from stoker.hot.files import DISK, Files
from stoker.hot.findings import Findings, Place, TemplateError
from stoker.hot.parameters import Parameter
from stoker.hot.source import Map, load
from stoker.hot.template import Template

ANY_ATTRIBUTE = "*"


@dataclass
class Bundle:
    root: str
    templates: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # For `get_file`.
    parameters: Json = field(default_factory=dict)
    parameter_defaults: Json = field(default_factory=dict)
    registry: dict[str, str] = field(default_factory=dict)
    resource_registry: Json = field(default_factory=dict)  # The entries for single resources.
    event_sinks: list[Json] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.findings = Findings(Secrets())
        self._parsed: dict[str, tuple[Template | None, Findings]] = {}
        self._inline: dict[str, str] = {}

    def to_json(self) -> Json:
        """A stored digest is made from this, so a field that was added later counts only if set."""
        found = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in found.items() if value or name != "event_sinks"}

    def given(self, parameters: Mapping[str, Any]) -> Self:
        """The same, but for these parameters."""
        bundle = replace(self, parameters=self.parameters | dict(parameters))
        bundle._check_names(dict.fromkeys(parameters, Place("--parameter")))
        return bundle

    def _check_names(self, places: Mapping[str, Place]) -> None:
        root = self.template(self.root)
        for name, place in places.items():
            if root and name not in root.parameters:
                message = f"there is no parameter {name!r}{suggestion(name, root.parameters)}"
                self.findings.error(TemplateError(place, message))

    @property
    def root_registry(self) -> Registry:
        return Registry(self.registry, self.resource_registry)

    def template(self, file: str, through: Sequence[Place] = ()) -> Template | None:
        """None if it is beyond reading. A template's faults count only once it is used."""
        if not (file in self.templates or file in self._parsed or file in self._inline):
            raise TemplateError(through[-1], f"a template's name cannot be computed: {file}")
        template, own = self._parse(file)
        self.findings.include(own, through)
        return template

    def add_inline(self, text: str, beside_file: str) -> str:
        """The name of a template that a property holds. It is that of its file, if it has one."""
        usual = f"{beside_file} (inner {hashlib.sha256(text.encode()).hexdigest()[:8]})"
        file = next((name for name, content in self.files.items() if content == text), usual)
        if file not in self._parsed:
            self._inline[file] = text
        return file

    def text_of(self, file: str) -> str:
        return self._inline.get(file) or self.templates[file]

    def _parse(self, file: str) -> tuple[Template | None, Findings]:
        if file not in self._parsed:
            template, own = None, Findings(self.findings.secrets)
            with own.noting():
                template = Template.parse(self.text_of(file), file, own)
            self._parsed[file] = template, own
        return self._parsed[file]

    def root_values(self) -> dict[str, tuple[Parameter, Any]]:
        root, given = self.template(self.root), self.parameter_defaults | self.parameters
        declared = root.parameters.items() if root else ()
        return {name: (each, given.get(name, each.default)) for name, each in declared}

    def note_secrets(self) -> None:
        """A value for a hidden parameter is secret even if its template is not used just now."""
        for template in filter(None, (self._parse(file)[0] for file in self.templates)):
            hidden = (name for name, each in template.parameters.items() if each.hidden)
            self.findings.secrets.add([self.parameter_defaults.get(name) for name in hidden])

    @cached_property
    def mentions(self) -> set[str]:
        """The attributes that may be asked for, and `Fn::GetAZs`. Some cost a call each."""
        found = set()
        for file in self.templates:
            for written in _maps_of(self._parse(file)[0]):
                match list(written.items()):
                    case [("get_attr", [_, *path])]:
                        found |= {word for step in path for word in str(step).split(".")}
                        if not path or not isinstance(path[0], str):
                            found.add(ANY_ATTRIBUTE)
                    case [("Fn::GetAZs", _)]:
                        found.add("Fn::GetAZs")
        return found

    @classmethod
    def read(
        cls,
        template: Path | str,
        environments: Sequence[Path | str],
        parameters: Mapping[str, Any],
        files: Files = DISK,
    ) -> Self:
        """What is wrong inside the files is noted in `findings`."""
        bundle, environment = cls(_name(template)), Environment()
        findings = bundle.findings
        bundle._gather(files, bundle.root, None)
        root = bundle.template(bundle.root)
        declared = root.parameters if root else {}
        for file in map(_name, environments):
            with findings.noting():
                environment.add(load(files.read(file), file, findings), declared, findings)
        bundle.parameters = environment.parameters | dict(parameters)
        bundle.parameter_defaults = environment.parameter_defaults
        bundle.registry, bundle.resource_registry = environment.types, environment.resources
        bundle.event_sinks = environment.event_sinks
        places = environment.places | dict.fromkeys(parameters, Place("--parameter"))
        bundle._check_names({name: places[name] for name in bundle.parameters})
        for target in leaves([bundle.registry, bundle.resource_registry]):
            if target and is_template(target):
                bundle._gather(files, target, environment.places[target])
        return bundle

    def _gather(self, files: Files, first: str, wanted_at: Place | None) -> None:
        unread = [(first, wanted_at)]
        while unread:
            file, wanted_at = unread.pop()
            if file in self._parsed:
                continue
            try:
                self.templates[file] = files.read(file, wanted_at)
            except TemplateError as error:
                self._parsed[file] = None, Findings(self.findings.secrets)
                self._parsed[file][1].error(error)
                continue
            template, own = self._parse(file)
            for written in _maps_of(template):
                unread += [(beside(file, name), at) for name, at in _templates_named_in(written)]
                if len(written) == 1 and isinstance(name := written.get("get_file"), str):
                    if (name := beside(file, name)) not in self.files:
                        with own.noting():
                            self.files[name] = files.read(name, written.place, any_bytes=True)


def _templates_named_in(written: Map) -> Iterator[tuple[str, Place]]:
    """As a resource's or a member's type, or in a chain's list."""
    if isinstance(url := written.get("TemplateURL"), str):
        yield url, written.at("TemplateURL")
    if written.get("type") == "OS::Heat::Stack":
        if isinstance(name := dig(written, ["properties", "template", "get_file"]), str):
            yield name, written.place  # So that the files which that one names are read too.
    for key in ("type", "resources"):
        for name in leaves(written.get(key)):
            if isinstance(name, str) and is_template(name):
                yield name, written.at(key)


def _maps_of(template: Template | None) -> Iterator[Map]:
    unvisited: list[Any] = []
    if template:
        unvisited = [each.body for each in template.resources.values()]
        unvisited += template.outputs.values()
    while unvisited:
        if isinstance(value := unvisited.pop(), Map):
            yield value
            unvisited += value.values()
        elif isinstance(value, list):
            unvisited += value


def _name(path: Path | str) -> str:
    return path if isinstance(path, str) else Path(os.path.normpath(path)).as_posix()
