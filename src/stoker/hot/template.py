"""The sections of a template, checked for shape but not yet evaluated."""

from dataclasses import dataclass
from typing import Any, Self

from stoker.hot.parameters import Parameter
from stoker.hot.source import Map, Place, TemplateError, load

VERSIONS = {
    **{
        date: date
        for date in ("2013-05-23", "2014-10-16", "2015-04-30", "2015-10-15", "2016-04-08")
    },
    **{
        spelling: date
        for date, name in {
            "2016-10-14": "newton",
            "2017-02-24": "ocata",
            "2017-09-01": "pike",
            "2018-03-02": "queens",
            "2018-08-31": "rocky",
            "2021-04-16": "wallaby",
        }.items()
        for spelling in (date, name)
    },
}
_SECTIONS = (
    *("heat_template_version", "description", "parameter_groups", "parameters"),
    *("resources", "outputs", "conditions"),
)
_RESOURCE_KEYS = ("type", "properties", "depends_on", "condition", "deletion_policy", "description")
_UNSUPPORTED_RESOURCE_KEYS = ("external_id", "update_policy", "metadata")


@dataclass(frozen=True)
class Resource:
    name: str
    type: str
    properties: Any  # An expression, as are the next two.
    condition: Any
    deletion_policy: Any
    depends_on: list[str]
    body: Map

    @classmethod
    def parse(cls, name: str, body: Map) -> Self:
        if "/" in name or not name:
            raise TemplateError(body.place, f"a resource cannot be called {name!r}")
        for key in _UNSUPPORTED_RESOURCE_KEYS:
            if body.get(key):
                raise TemplateError(body.at(key), f"resource {name!r}: {key} is not supported")
        body.allow_only(_RESOURCE_KEYS + _UNSUPPORTED_RESOURCE_KEYS, f"key in resource {name!r}:")
        if not isinstance(body.get("type"), str):
            raise TemplateError(body.at("type"), f"resource {name!r} needs a type")
        depends_on = body.get("depends_on") or []
        return cls(
            name,
            body["type"],
            body.section("properties"),
            body.get("condition", True),
            body.get("deletion_policy"),
            [
                str(other)
                for other in (depends_on if isinstance(depends_on, list) else [depends_on])
            ],
            body,
        )


@dataclass(frozen=True)
class Output:
    value: Any
    condition: Any
    place: Place


@dataclass(frozen=True)
class Template:
    file: str
    version: str
    parameters: dict[str, Parameter]
    conditions: Map
    resources: dict[str, Resource]
    outputs: dict[str, Output]

    @classmethod
    def parse(cls, text: str, file: str) -> Self:
        top = load(text, file)
        if "heat_template_version" not in top:
            raise TemplateError(
                Place(file), "it is not a HOT template: heat_template_version is missing"
            )
        version = str(top["heat_template_version"])
        if version not in VERSIONS:
            message = f"unknown heat_template_version {version!r}: use one of {', '.join(VERSIONS)}"
            raise TemplateError(top.at("heat_template_version"), message)
        top.allow_only(_SECTIONS, "section")
        return cls(
            file,
            VERSIONS[version],
            {name: Parameter.parse(name, body) for name, body in _items(top, "parameter")},
            top.section("conditions"),
            {name: Resource.parse(name, body) for name, body in _items(top, "resource")},
            {name: _output(name, body) for name, body in _items(top, "output")},
        )


def _items(top: Map, what: str) -> list[tuple[str, Map]]:
    section = top.section(f"{what}s")
    items = [(str(name), section.section(name, f"{what} {name!r}")) for name in section]
    for name, (_, body) in zip(section, items, strict=True):
        body.place = section.at(name)
    return items


def _output(name: str, body: Map) -> Output:
    body.allow_only(("value", "description", "condition"), f"key in output {name!r}:")
    if "value" not in body:
        raise TemplateError(body.place, f"output {name!r} needs a value")
    return Output(body["value"], body.get("condition", True), body.place)
