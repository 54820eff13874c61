"""Rewrites a template in CloudFormation's format as HOT, with the same line numbers."""

from collections.abc import Mapping
from typing import Any

from stoker.hot.findings import Findings, TemplateError
from stoker.hot.source import Map
from stoker.hot.versions import WALLABY
from stoker.schema import coerce

VERSIONS = {"AWSTemplateFormatVersion": "2010-09-09", "HeatTemplateFormatVersion": "2012-12-12"}
PSEUDO = {"AWS::StackName": "OS::stack_name", "AWS::StackId": "OS::stack_id"}
_REGION = "ap-southeast-1"  # Heat gives this one in every region.
_SECTIONS = ("Description", "Parameters", "Mappings", "Conditions", "Resources", "Outputs")
_TYPES = {each.title().replace("_", ""): each for each in coerce.BY_TYPE}
_BOUNDS = {"length": ("MinLength", "MaxLength"), "range": ("MinValue", "MaxValue")}
_PARAMETER = {
    "Default": "default",
    "Description": "description",
    "NoEcho": "hidden",
    "Label": "label",
}
_CHOICES = {"AllowedValues": "allowed_values", "AllowedPattern": "allowed_pattern"}
_RESOURCE = {
    **{
        each: each.lower()
        for each in ("Type", "Properties", "Metadata", "Description", "Condition")
    },
    "DependsOn": "depends_on",
    "DeletionPolicy": "deletion_policy",
    "UpdatePolicy": "update_policy",
}
_OUTPUT = {each: each.lower() for each in ("Value", "Description", "Condition")}
_CALLS = {"Fn::GetAtt": "get_attr"} | {
    f"Fn::{e}": e.lower() for e in ("If", "Equals", "Not", "And", "Or")
}


def is_cloudformation(top: Map) -> bool:
    return "heat_template_version" not in top and not top.keys().isdisjoint(VERSIONS)


def as_hot(top: Map, findings: Findings) -> Map:
    top.allow_only((*VERSIONS, *_SECTIONS), "section", findings)
    for name in top.keys() & VERSIONS.keys():
        if str(top[name]) != VERSIONS[name]:
            raise TemplateError(top.at(name), f"{name} must be {VERSIONS[name]}")
    rewriter = _Rewriter(top.section("Mappings"), findings)
    hot = _renamed(top, {"Description": "description"})
    hot["heat_template_version"] = WALLABY
    hot["conditions"] = rewriter.expression(top.section("Conditions"))
    for name, rewrite in (
        ("Parameters", rewriter.parameter),
        ("Resources", lambda body: rewriter.definition(body, _RESOURCE, "a resource")),
        ("Outputs", lambda body: rewriter.definition(body, _OUTPUT, "an output")),
    ):
        section = _like(top.section(name))
        section.update(
            {k: rewrite(v) for k, v in top.named(name, name[:-1].lower(), findings).items()}
        )
        hot[name.lower()] = section
    return hot


def _like(written: Map, content: Mapping[str, Any] | None = None) -> Map:
    made = Map(written.place)
    made.lines = dict(written.lines)
    made.update(content or {})
    return made


def _renamed(written: Map, names: Mapping[str, str]) -> Map:
    made = _like(written, {new: written[old] for old, new in names.items() if old in written})
    made.lines = {new: written.at(old).line for old, new in names.items()}
    return made


class _Rewriter:
    def __init__(self, mappings: Map, findings: Findings) -> None:
        self._mappings, self._findings = mappings, findings

    def parameter(self, body: Map) -> Map:
        bounds = [name for pair in _BOUNDS.values() for name in pair]
        known = ("Type", "ConstraintDescription", *_PARAMETER, *_CHOICES, *bounds)
        body.allow_only(known, "key in a parameter:", self._findings)
        checks = {new: body[old] for old, new in _CHOICES.items() if old in body}
        for name, ends in _BOUNDS.items():
            if given := {end[:3].lower(): body[end] for end in ends if end in body}:
                checks[name] = _like(body, given)
        why = _renamed(body, {"ConstraintDescription": "description"})
        made = _renamed(body, _PARAMETER)
        made["type"] = _TYPES.get(str(body.get("Type")), body.get("Type"))
        made["constraints"] = [_like(body, {name: check, **why}) for name, check in checks.items()]
        return made

    def definition(self, body: Map, names: Mapping[str, str], noun: str) -> Map:
        body.allow_only(names, f"key in {noun}:", self._findings)
        made = _renamed(body, names)
        made.update({key: self.expression(value) for key, value in made.items()})
        return made

    def expression(self, written: Any) -> Any:
        if isinstance(written, list):
            return list(map(self.expression, written))
        if not isinstance(written, Map):
            return written
        inner = {key: self.expression(value) for key, value in written.items()}
        match list(inner.items()):
            case [("Ref", "AWS::Region")]:
                return _REGION
            case [("Ref", str(name))] if name in PSEUDO:
                inner = {"get_param": PSEUDO[name]}
            case [("Fn::FindInMap", list(keys))]:
                inner = {"Fn::FindInMap": [self._mappings, *keys]}
            case [("Fn::Not", [condition])]:
                inner = {"not": condition}
            case [("Fn::And" | "Fn::Or" as name, list(parts))]:
                named = (p.get("Condition", p) if isinstance(p, Map) else p for p in parts)
                inner = {_CALLS[name]: list(named)}
            case [(name, argument)] if name in _CALLS:
                inner = {_CALLS[name]: argument}
        return _like(written, inner)
