"""The sections of a template, checked for shape but not yet evaluated."""

from dataclasses import dataclass, field
from typing import Any, Self

from stoker.base.errors import suggestion
from stoker.hot import cloudformation
from stoker.hot.findings import Findings, Place, TemplateError
from stoker.hot.parameters import Parameter
from stoker.hot.source import Map, load
from stoker.hot.versions import NEWTON, VERSIONS

_SECTIONS = (
    *("heat_template_version", "description", "parameter_groups", "parameters"),
    *("resources", "outputs", "conditions"),
)
_RESOURCE_KEYS = (
    *("type", "properties", "metadata", "depends_on", "deletion_policy", "update_policy"),
    *("description", "condition", "external_id"),
)
_SINCE_NEWTON = ("conditions", "condition", "external_id")


@dataclass(frozen=True)
class Resource:
    name: str
    type: str  # Empty if it has none, which has been noted.
    depends_on: list[str]
    body: Map  # The rest of it is expressions.


@dataclass(frozen=True)
class Template:
    file: str
    version: str
    parameters: dict[str, Parameter]
    conditions: Map
    resources: dict[str, Resource]
    outputs: dict[str, Map]
    description: str
    is_cloudformation: bool
    # What its costly calls have come to. Drafts, final values and members repeat the same ones.
    answers: dict[bytes, Any] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def parse(cls, text: str, file: str, findings: Findings) -> Self:
        """It raises only if nothing at all can be made of the text."""
        top = load(text, file, findings)
        if is_aws := cloudformation.is_cloudformation(top):
            top = cloudformation.as_hot(top, findings)
        parser = _Parser(_version(top), findings)
        parser.allow_only(top, _SECTIONS, "section")
        parameters = {
            name: Parameter.parse(name, body, parser.version, findings)
            for name, body in top.named("parameters", "parameter", findings).items()
        }
        conditions = Map(top.place)
        with findings.noting():
            conditions = top.section("conditions")
        parser.check_groups(top, parameters)
        resources, outputs = (
            top.named(f"{what}s", what, findings) for what in ("resource", "output")
        )
        return cls(
            file,
            parser.version,
            parameters,
            conditions,
            {name: parser.resource(name, body) for name, body in resources.items()},
            {name: parser.output(name, body) for name, body in outputs.items()},
            str(top.get("description") or ""),
            is_aws,
        )


def _version(top: Map) -> str:
    if "heat_template_version" not in top:
        message = "it is not a HOT template: heat_template_version is missing"
        raise TemplateError(Place(top.place.file), message)
    version = str(top["heat_template_version"])
    if version not in VERSIONS:
        message = f"unknown heat_template_version {version!r}: use one of {', '.join(VERSIONS)}"
        raise TemplateError(top.at("heat_template_version"), message)
    return VERSIONS[version]


@dataclass(frozen=True)
class _Parser:
    version: str
    findings: Findings

    def _note(self, place: Place, message: str) -> None:
        self.findings.error(TemplateError(place, message))

    def allow_only(self, body: Map, keys: tuple[str, ...], what: str) -> None:
        body.allow_only(keys, what, self.findings)
        for key in _SINCE_NEWTON if self.version < NEWTON else ():
            if key in body and key in keys:
                self._note(body.at(key), f"{key} needs heat_template_version {NEWTON} or later")

    def resource(self, name: str, body: Map) -> Resource:
        if "/" in name or not name:
            self._note(body.place, f"a resource cannot be called {name!r}")
        self.allow_only(body, _RESOURCE_KEYS, f"key in resource {name!r}:")
        for key in ("properties", "metadata", "update_policy"):
            if not isinstance(body.get(key) or None, Map | None):
                self._note(body.at(key), f"the {key} of resource {name!r} must be a mapping")
                del body[key]
        type_name = body.get("type")
        if not (type_name and isinstance(type_name, str)):
            self._note(body.at("type"), f"resource {name!r} needs a type")
            type_name = ""
        depends_on: Any = body.get("depends_on") or []
        others = depends_on if isinstance(depends_on, list) else [depends_on]
        if any(isinstance(other, dict | list) for other in others):
            self._note(body.at("depends_on"), "depends_on takes the plain names of resources")
            others = []
        return Resource(name, type_name, list(map(str, others)), body)

    def output(self, name: str, body: Map) -> Map:
        self.allow_only(body, ("value", "description", "condition"), f"key in output {name!r}:")
        if "value" not in body:
            self._note(body.place, f"output {name!r} needs a value")
        return body

    def check_groups(self, top: Map, parameters: dict[str, Parameter]) -> None:
        groups, grouped = top.get("parameter_groups") or [], set()
        for group in groups if isinstance(groups, list) else [None]:
            if not (isinstance(group, Map) and isinstance(group.get("parameters"), list)):
                message = "parameter_groups must be a list of mappings, each with its parameters"
                self._note(top.at("parameter_groups"), message)
                continue
            for name in map(str, group["parameters"]):
                if name not in parameters:
                    hint = suggestion(name, parameters)
                    self._note(group.at("parameters"), f"there is no parameter {name!r}{hint}")
                elif name in grouped:
                    self._note(group.at("parameters"), f"parameter {name!r} is in two groups")
                grouped.add(name)
