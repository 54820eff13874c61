"""A template with every file and value that it needs. The state keeps one, whole."""

import io
import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from stoker.errors import BadInput
from stoker.hot.source import Map, Place, TemplateError, load
from stoker.hot.template import Template
from stoker.values import Json

LARGEST_FILE = 16 * 2**20
_TEMPLATE_ENDINGS = (".yaml", ".yml", ".template", ".json")
_ENVIRONMENT_SECTIONS = ("parameters", "parameter_defaults", "resource_registry")


def is_template(type_name: str) -> bool:
    return type_name.endswith(_TEMPLATE_ENDINGS)


def beside(file: str, reference: str) -> str:
    """The name of a file that another refers to."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(file), reference))


@dataclass
class Bundle:
    root: str
    files: dict[str, str]
    parameters: Json = field(default_factory=dict)
    parameter_defaults: Json = field(default_factory=dict)
    registry: dict[str, str] = field(default_factory=dict)  # A type -> another, or a file.

    def __post_init__(self) -> None:
        self._templates: dict[str, Template] = {}

    def template(self, file: str) -> Template:
        if file not in self._templates:
            self._templates[file] = Template.parse(self.files[file], file)
        return self._templates[file]

    def resolve_type(self, name: str, file: str) -> str:
        """A built-in type's name, or the name of a template in `files`."""
        if is_template(name):
            return beside(file, name)
        for _ in self.registry:
            name = self.registry.get(name, name)
        return name

    @classmethod
    def read(
        cls, template: Path, environments: Sequence[Path], parameters: Mapping[str, str]
    ) -> Self:
        bundle = cls(_name(template), {})
        for path in environments:
            bundle._merge_environment(load(_read_text(_name(path), None), _name(path)))
        bundle.parameters |= parameters
        bundle._gather(bundle.root, None)
        return bundle

    def _merge_environment(self, top: Map) -> None:
        top.allow_only(_ENVIRONMENT_SECTIONS, "or unsupported environment section")
        self.parameters |= {str(k): v for k, v in top.section("parameters").items()}
        self.parameter_defaults |= {str(k): v for k, v in top.section("parameter_defaults").items()}
        registry = top.section("resource_registry")
        for name, target in registry.items():
            if not isinstance(target, str) or "*" in str(name):
                message = f"{name!r}: only a plain mapping to a type or a file is supported"
                raise TemplateError(registry.at(name), message)
            self.registry[name] = beside(top.place.file, target) if is_template(target) else target

    def _gather(self, file: str, wanted_at: Place | None) -> None:
        if file in self._templates:
            return
        self.files[file] = _read_text(file, wanted_at)
        template = self.template(file)
        for resource in template.resources.values():
            for definition in _definitions(resource.body):
                if is_template(target := self.resolve_type(definition["type"], file)):
                    _refuse_url(definition["type"], definition.at("type"))
                    self._gather(target, definition.at("type"))
        bodies = [resource.body for resource in template.resources.values()]
        for call in _maps([*bodies, *(output.value for output in template.outputs.values())]):
            if len(call) == 1 and isinstance(name := call.get("get_file"), str):
                _refuse_url(name, call.place)
                self.files[beside(file, name)] = _read_text(beside(file, name), call.place)


def _definitions(body: Any) -> Iterator[Map]:
    """A resource, and the members' definition if it is a group."""
    while isinstance(body, Map) and isinstance(body.get("type"), str):
        yield body
        properties = body.get("properties")
        body = properties.get("resource_def") if isinstance(properties, Map) else None


def _maps(value: Any) -> Iterator[Map]:
    if isinstance(value, Map):
        yield value
    for part in (
        value.values() if isinstance(value, Map) else value if isinstance(value, list) else ()
    ):
        yield from _maps(part)


def _name(path: Path) -> str:
    return Path(os.path.normpath(path)).as_posix()


def _refuse_url(name: str, place: Place) -> None:
    if "://" in name:
        raise TemplateError(place, f"{name} is a URL, and only local files are read")


def _read_text(file: str, wanted_at: Place | None) -> str:
    try:
        with Path(file).open("rb") as stream:
            content = stream.read(LARGEST_FILE + 1)
        if len(content) <= LARGEST_FILE:
            # YAML's own rule: UTF-16 if it starts with that mark, and otherwise UTF-8.
            encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
            return io.TextIOWrapper(io.BytesIO(content), encoding).read()
        problem = f"it is larger than {LARGEST_FILE // 2**20} MB"
    except UnicodeError:
        problem = "it is not text in UTF-8 or UTF-16"
    except (OSError, ValueError) as error:
        problem = getattr(error, "strerror", None) or str(error)
    message = f"cannot read {file}: {problem}"
    raise TemplateError(wanted_at, message) if wanted_at else BadInput(message)
